"""Answer one request with the release's own processor and chat template, and transformers' `generate`."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from transformers import AutoProcessor

from reelseek.grounding.model.answers import Answer
from reelseek.grounding.model.frames import VideoFrames
from reelseek.grounding.model.loading import LoadedRelease, quietly
from reelseek.grounding.model.prompt import MAX_NEW_TOKENS, task


class Plain:
    def __init__(self, model: LoadedRelease, folder: Path) -> None:
        self._model = model
        with quietly():
            self._processor = AutoProcessor.from_pretrained(folder, trust_remote_code=False)

    def inputs(self, clip: VideoFrames, query: str) -> Any:
        turn = {"role": "user", "content": [{"type": "video"}, {"type": "text", "text": task(query)}]}
        text = self._processor.apply_chat_template([turn], tokenize=False, add_generation_prompt=True)
        # The model was trained with no wrapper around the whole video, which transformers 5.17 would leave in.
        text = text.replace("<|vision_start|><|video_pad|><|vision_end|>", "<|video_pad|>", 1)
        # The processor divides each index by the rate, so at one frame a second the indices are the true times.
        metadata = {"fps": 1.0, "frames_indices": list(clip.times_s), "total_num_frames": len(clip.times_s)}
        with quietly():
            inputs = self._processor(
                text=[text],
                videos=[torch.from_numpy(clip.pixels).permute(0, 3, 1, 2)],
                video_metadata=[metadata],
                do_resize=False,
                do_sample_frames=False,
                return_tensors="pt",
            )
        return inputs.to(self._model.generator.device)

    @torch.inference_mode()
    def generate(self, inputs: Any) -> Answer:
        answer = Answer(self._model.prompter)

        def close_early(_: Tensor, scores: Tensor) -> Tensor:
            if answer.forced_id is not None:
                scores[0, answer.forced_id] = torch.inf
            answer.write(int(scores.argmax()))
            return scores

        with quietly():
            self._model.generator.generate(
                **inputs,
                do_sample=False,
                repetition_penalty=1.0,
                max_new_tokens=MAX_NEW_TOKENS,
                eos_token_id=self._model.prompter.end_ids,
                logits_processor=[close_early],
            )
        return answer

    @torch.inference_mode()
    def states(self, inputs: Any, ids: list[int]) -> Tensor:
        """Return the final norm's output at the prompt's last token and at each of `ids`, from one uncached pass."""
        added = inputs["input_ids"].new_tensor([ids])
        tails = {"input_ids": added, "attention_mask": added * 0 + 1, "mm_token_type_ids": added * 0}
        whole = dict(inputs) | {name: torch.cat([inputs[name], tail], 1) for name, tail in tails.items()}
        return self._model.generator.model(**whole, use_cache=False).last_hidden_state[0, -len(ids) - 1 :]
