"""Time grounding against a plain loop that takes one request at a time, on a model with random weights.

On a GPU the model has the real 4B shape. On a CPU it keeps every width and the vocabulary, with fewer layers and a
smaller picture. The loop is spared what is merely wasteful in the official runner: it uses Reelseek's decoder, keeps
its states on the device, and neither stores scores nor clears the CUDA cache.
"""

import argparse
import sys
import tempfile
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import torch
from transformers import AutoModelForImageTextToText

from measure import HERE, clocked
from reelseek.decoding.decoder import Decoder
from reelseek.encoders.hardware import pick_hardware
from reelseek.grounding.model.frames import read_clip
from reelseek.grounding.model.grounder import Grounder
from reelseek.grounding.model.parser import owned_tokens, parse
from reelseek.grounding.model.plain import Plain
from reelseek.grounding.work import Question, Unit
from report import Table, headline, print_only, ratio

sys.path.insert(0, str(HERE.parent / "tests"))

from footage import write_video
from releases import as_model, make_config, make_tokenizer, save_processor

TEXT = {"hidden_size": 2560, "intermediate_size": 9728, "head_dim": 128, "vocab_size": 151_936}
TEXT |= {"num_attention_heads": 32, "num_key_value_heads": 8}
VISION = {"hidden_size": 1024, "intermediate_size": 4096, "num_heads": 16}
REAL_LAYERS, CPU_LAYERS = 36, 2
INTERVALS = 8
CONFIDENCE_TOLERANCE = 0.05  # as in the self-check, for 16-bit arithmetic
QUERIES = [
    "a dog catches a ball",
    "someone pours tea into a white cup",
    "two people shake hands",
    "a truck reverses",
    "a cyclist passes the gate and waves at the camera",
    "the lamp turns on",
    "a child climbs the stairs",
    "rain",
]


def answer_tokens():
    """Return an answer with eight tokens an interval, as the real model's has, and no token twice."""
    digits, tokens = map(str, range(100, 1000)), []
    for second in range(2 * INTERVALS):
        tokens += [f"{',' if second % 2 else '],[' if second else '[['}{second}.", *(next(digits) for _ in range(3))]
    return [*tokens, "]]"]


def random_model(layers, folder):
    """Build a model of random weights that always writes `answer_tokens`.

    Random weights alone would write noise of any length. Here each token of the answer also points to the next, so both
    sides write the same amount, while the states, and so the confidences, still depend on the video and the query.
    """
    torch.manual_seed(0)
    hardware, tokenizer, depth = pick_hardware(), make_tokenizer(answer_tokens()), max(layers * 2 // 3, 1)
    taps = sorted({depth * quarter // 4 - 1 for quarter in (1, 2, 3)} - {-1}) or [0]
    vision = VISION | {"depth": depth, "deepstack_visual_indexes": taps}
    config = make_config(tokenizer, TEXT | {"num_hidden_layers": layers}, vision, tie_word_embeddings=False)
    with hardware.device:
        generator = AutoModelForImageTextToText.from_config(config, dtype=hardware.dtype).requires_grad_(False)
    model = as_model(generator, tokenizer)
    chain = [*model.prompter.encode("\n"), *tokenizer.convert_tokens_to_ids([*answer_tokens(), "<|im_end|>"])]
    for token, following in pairwise(chain):
        embedding = generator.get_input_embeddings().weight[token].normal_(std=0.7 * layers**0.5)
        generator.lm_head.weight[following] = 0.02 * embedding / embedding.std()
    model.head[4].weight.data *= 8  # spreads the confidences, so that a mistake shows
    save_processor(folder, tokenizer)
    config.save_pretrained(folder)
    return model


def one_at_a_time(model, plain, decoder, units):
    results = {}
    for unit in units:
        for question in unit.questions:
            clip, states = read_clip(decoder, unit.path), []
            norm = model.generator.model.language_model.norm
            with norm.register_forward_hook(lambda _, __, output, kept=states: kept.append(output[0, -1].clone())):
                answer = plain.generate(plain.inputs(clip, question.query))
            text = "".join(answer.pieces)
            owned = owned_tokens(answer.pieces, parse(text, clip.duration_s))
            results[question.id] = text, model.confidences(torch.stack(states[1:]), owned)
    return results


def together(grounder, units):
    predictions = list(grounder.run(units))
    if errors := [each.error_message for each in predictions if each.error_type]:
        sys.exit(errors[0])
    return {each.id: (each.response, [c.confidence for c in each.candidates]) for each in predictions}


def make_units(videos, queries):
    return [
        Unit(str(path), tuple(Question(f"{place}:{query}", query) for query in QUERIES[:queries]))
        for place, path in enumerate(videos)
    ]


def compare(ours, theirs):
    """Exit unless the two sides agree. Print their largest difference, and for scale that between two requests."""
    if {text for text, _ in [*ours.values(), *theirs.values()]} != {"".join(answer_tokens())}:
        sys.exit("the answers differ")
    fast, slow = (torch.tensor([side[name][1] for name in theirs]) for side in (ours, theirs))
    if (difference := (fast - slow).abs().max()) > CONFIDENCE_TOLERANCE:
        sys.exit(f"the confidences differ by {difference:.4f}")
    spread = (slow.amax(0) - slow.amin(0)).max()
    print(f"confidences differ by {difference:.4f} between sides, and {spread:.4f} between requests", file=sys.stderr)


def main(folder):
    gpu = pick_hardware().device.type == "cuda"
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layers", type=int, default=REAL_LAYERS if gpu else CPU_LAYERS, help="of the text model")
    parser.add_argument("--seconds", type=int, default=30, help="each video's length, 16 or more")
    options = parser.parse_args()
    if options != parser.parse_args([]):
        print_only()
    model = random_model(options.layers, folder)
    footage = {"rate": 30, "size": (1280, 720) if gpu else (640, 360), "options": {"preset": "veryfast"}}
    videos = [write_video(folder / f"{seed}.mp4", options.seconds, seed, **footage) for seed in range(2)]
    warm_up = videos[0] if gpu else write_video(folder / "small.mp4", 2 * INTERVALS)
    with closing(Grounder(model)) as grounder, Decoder() as decoder:
        plain = Plain(model, folder)
        one_at_a_time(model, plain, decoder, make_units([warm_up], 1))
        together(grounder, make_units([warm_up], 2))
        tokens = len(model.prompter.video(read_clip(decoder, str(videos[0]))))
        shape = f"{options.layers} of {REAL_LAYERS} layers, {tokens:,} video tokens"
        columns = "model", "queries per video", "videos", "plain loop", "Reelseek", "ratio"
        with Table("grounding-gpu" if gpu else "grounding-cpu", *columns) as table:
            for queries, chosen in ((1, videos * 2 if gpu else videos), (8, videos if gpu else videos[:1])):
                units = make_units(chosen, queries)
                fast_s, ours = clocked(together, grounder, units)
                slow_s, theirs = clocked(one_at_a_time, model, plain, decoder, units)
                compare(ours, theirs)
                table.row(shape, queries, len(chosen), f"{slow_s:.1f} s", f"{fast_s:.1f} s", ratio(slow_s, fast_s))
    if gpu:
        job = f"grounding {queries} queries a video, on random weights"
        headline("headline-grounding", job, fast_s, "one request at a time", slow_s)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
