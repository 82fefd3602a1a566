"""Real Qwen3-VL releases in CTVG's layout, made from nothing: no download is needed."""

import hashlib
import json

import numpy as np
import torch
from safetensors.torch import save_file
from tokenizers import pre_tokenizers, trainers
from transformers import Qwen2Tokenizer, Qwen3VLConfig, Qwen3VLForConditionalGeneration

from reelseek.grounding.model import release
from reelseek.grounding.model.frames import VideoFrames
from reelseek.grounding.model.loading import LoadedRelease, make_head, quietly
from reelseek.grounding.model.prompt import TASK, Prompter

SPECIAL = "endoftext im_start im_end vision_start vision_end image_pad video_pad"
TEMPLATE = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{% for part in message.content %}"
    "{{ part.text if part.type == 'text' else '<|vision_start|><|video_pad|><|vision_end|>' }}{% endfor %}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
PIXELS = {"patch_size": 16, "temporal_patch_size": 2, "merge_size": 2, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}

TINY_TEXT = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "head_dim": 16}
TINY_TEXT |= {"num_attention_heads": 4, "num_key_value_heads": 2}
TINY_VISION = {"depth": 2, "hidden_size": 32, "intermediate_size": 64, "num_heads": 2, "deepstack_visual_indexes": [0]}

# What the tiny model learns to write for each query, whatever the video.
LESSONS = {
    "dog": "[[0.5,2.0],[0.6,2.1],[2.25,3.0]]",
    "cat": "[[1.0,2.5]]",
    "unicorn": "[]",
    "echo": "[[1,2],[1,2],[1,2],[1,2],[1,2],[1,2]]",
    "late": "[[0,1],[3,4.5],[9,8]]",
    "nonsense": "Output only one",
}


def make_tokenizer(extra_tokens=()):
    """Qwen's kind, which like the real one has a token for each word of the prompt, each digit and `],[`."""
    backend = Qwen2Tokenizer().backend_tokenizer
    texts = [TASK.format(query=query) + f"\n{answer}" for query, answer in LESSONS.items()]
    trainer = trainers.BpeTrainer(initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False)
    backend.train_from_iterator([*texts, "user\n", "assistant\n", "<0.5 seconds>"], trainer)
    trained = json.loads(backend.to_str())["model"]
    vocabulary = {token: place for place, token in enumerate(dict.fromkeys([*trained["vocab"], *extra_tokens]))}
    tokenizer = Qwen2Tokenizer(vocab=vocabulary, merges=list(map(tuple, trained["merges"])))
    tokenizer.add_special_tokens({"additional_special_tokens": [f"<|{name}|>" for name in SPECIAL.split()]})
    tokenizer.add_tokens(["<think>"])
    return tokenizer


def make_config(tokenizer, text, vision, **options):
    pairs = text["head_dim"] // 2
    sections = [pairs - 2 * (pairs * 5 // 16), pairs * 5 // 16, pairs * 5 // 16]
    rope = {"rope_type": "default", "rope_theta": 5e6, "mrope_section": sections, "mrope_interleaved": True}
    names = {"image": "image_pad", "video": "video_pad", "vision_start": "vision_start", "vision_end": "vision_end"}
    return Qwen3VLConfig(
        text_config={"vocab_size": len(tokenizer), "rope_parameters": rope} | text,
        vision_config={"out_hidden_size": text["hidden_size"]} | vision,
        **{f"{role}_token_id": tokenizer.convert_tokens_to_ids(f"<|{name}|>") for role, name in names.items()},
        **options,
    )


def save_processor(folder, tokenizer):
    tokenizer.save_pretrained(folder)
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    common = PIXELS | {"processor_class": "Qwen3VLProcessor"}
    for name, kind in (
        ("", {"image_processor_type": "Qwen2VLImageProcessor"}),
        ("video_", {"video_processor_type": "Qwen3VLVideoProcessor"}),
    ):
        (folder / f"{name}preprocessor_config.json").write_text(json.dumps(common | kind))


def as_model(generator, tokenizer):
    head = make_head(generator.config.text_config.hidden_size, 256).to(generator.device)
    return LoadedRelease(generator.eval(), head, Prompter(tokenizer), (PIXELS["image_mean"], PIXELS["image_std"]))


def teach(model, steps):
    """Every step shows noise of another length and size, with each query and its answer."""
    generator, prompter, random = model.generator, model.prompter, np.random.default_rng(0)
    optimiser = torch.optim.AdamW(generator.model.language_model.parameters(), 4e-3, betas=(0.9, 0.95))
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.1, steps)
    generator.model.visual.requires_grad_(False)
    for _ in range(steps):
        frames = 2 * int(random.integers(2, 6))
        pixels = random.integers(0, 256, (frames, 64, 64, 3), np.uint8)
        clip = VideoFrames(pixels, (np.arange(frames) * random.uniform(0.5, 0.6)).tolist(), frames / 2)
        video = prompter.video(clip)
        prompts = [video + prompter.question(query, len(video)) for query in LESSONS]
        answers = [[*prompter.encode(answer), prompter.end_ids[0]] for answer in LESSONS.values()]
        ids = torch.zeros(len(prompts), max(map(len, prompts)) + max(map(len, answers)), dtype=torch.long)
        taught = torch.zeros_like(ids, dtype=torch.bool)
        for row, (prompt, answer) in enumerate(zip(prompts, answers, strict=True)):
            ids[row, : len(prompt + answer)] = torch.tensor(prompt + answer)
            taught[row, len(prompt) : len(prompt + answer)] = True
        states = generator.model(
            input_ids=ids,
            mm_token_type_ids=(ids == generator.config.video_token_id) * 2,
            pixel_values_videos=model.patches(clip).repeat(len(ids), 1),
            video_grid_thw=torch.tensor([clip.grid] * len(ids)),
            use_cache=False,
        ).last_hidden_state
        loss = torch.nn.functional.cross_entropy(generator.lm_head(states[taught.roll(-1, 1)]), ids[taught])
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(generator.parameters(), 1.0)
        optimiser.step()
        schedule.step()
    return loss.item()


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def seal(folder, **head_changes):
    """Write the head's config and release.json for the files as they are."""
    weights, config = folder / "span-confidence-head.safetensors", folder / "span-head-config.json"
    identity = {"step": 200, "checkpoint_marker_sha256": "0" * 64}
    described = release.HEAD_CONTRACT | {
        "semantic_roles": release.SEMANTIC_ROLES[::-1],
        "head_architecture": {
            "input_dim": TINY_TEXT["hidden_size"],
            "hidden_dim": 256,
            "output_dim": 1,
            "dropout": 0.1,
        },
        "generator_identity": identity,
        "head_sha256": sha256(weights),
        "head_updates": 150,
        "bootstrap_step": 50,
    }
    config.write_text(json.dumps(described | head_changes))
    files = {path.name: sha256(path) for path in folder.iterdir() if not path.name.startswith(("span-", "release"))}
    head = {"weights": weights.name, "config": config.name, "sha256": sha256(weights), "config_sha256": sha256(config)}
    manifest = release.RELEASE_CONTRACT | identity | {"model_files": files, "head": head | {"updates": 150}}
    (folder / "release.json").write_text(json.dumps(manifest))
    return folder


def save_tiny_release(folder, steps=200):
    torch.manual_seed(0)
    tokenizer = make_tokenizer()
    config = make_config(tokenizer, TINY_TEXT | {"initializer_range": 0.05}, TINY_VISION, tie_word_embeddings=True)
    model = as_model(Qwen3VLForConditionalGeneration(config), tokenizer)
    with torch.no_grad():  # a fresh norm is all ones, which would hide a state taken from before it
        model.generator.model.language_model.norm.weight.uniform_(0.5, 2.5)
        model.head[0].weight.uniform_(0.5, 4)
    if steps:
        teach(model, steps)
    model.generator.generation_config.update(do_sample=True, temperature=5.0)  # the real release samples too
    with quietly():
        model.generator.save_pretrained(folder, max_shard_size="400KB")
    save_processor(folder, tokenizer)
    save_file(model.head.state_dict(), folder / "span-confidence-head.safetensors")
    return seal(folder)
