"""Generate greedy answers for many queries about one video, which is encoded and prefilled once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor

from reelseek.grounding.model.answers import Answer
from reelseek.grounding.model.frames import VideoFrames
from reelseek.grounding.model.loading import LoadedRelease
from reelseek.grounding.model.prompt import MAX_NEW_TOKENS
from reelseek.grounding.model.shared_cache import VIDEO, SharedCache, using_shared_cache

VIDEO_TOKEN_TYPE = 2


@dataclass(frozen=True)
class Completion:
    answer: Answer
    states: Tensor  # [tokens, width]: the final norm's output where each token is the input, on the device
    log_likelihoods: list[float]  # of the model's own choice at each token's step


def room_for(prompts: Iterable[list[int]]) -> int:
    """Count the tokens that a batch may come to hold, beyond the video's."""
    return sum(len(prompt) + MAX_NEW_TOKENS for prompt in prompts)


class PrefilledVideo:
    """Holds a video in the model's attention cache, with `room` for the tokens of the largest batch to come."""

    def __init__(self, model: LoadedRelease, clip: VideoFrames, video_ids: list[int], room: int) -> None:
        self._model, self._length = model, len(video_ids)
        self._text, self._device = model.generator.model.language_model, model.generator.device
        both, ids, grid = model.generator.model, torch.tensor([video_ids]), torch.tensor([clip.grid])
        types = (ids == both.config.video_token_id) * VIDEO_TOKEN_TYPE
        positions, _ = both.get_rope_index(ids, mm_token_type_ids=types, video_grid_thw=grid)
        self._next_position = int(positions.max()) + 1
        with using_shared_cache(self._text):
            self._cache = SharedCache(self._text, self._length + room)
            self._cache.admit(torch.full((self._length,), VIDEO, device=self._device), masked=False)
            both(
                input_ids=ids.to(self._device),
                position_ids=positions.to(self._device),
                pixel_values_videos=model.patches(clip),
                video_grid_thw=grid.to(self._device),
                use_cache=False,
                shared=self._cache,
            )

    def complete(self, prompts: Sequence[list[int]]) -> list[Completion]:
        """Answer the prompts, which are the tokens that follow the video. An answer leaves the batch when it ends."""
        answers = [Answer(self._model.prompter) for _ in prompts]
        self._cache.rewind(self._length)
        with using_shared_cache(self._text):
            tokens = [(t, row, offset) for row, prompt in enumerate(prompts) for offset, t in enumerate(prompt)]
            latest = self._consume(tokens, masked=True)[[end - 1 for end in accumulate(map(len, prompts))]]
            states = latest.new_empty(len(prompts), MAX_NEW_TOKENS, latest.shape[1])
            likelihoods = torch.zeros(len(prompts), MAX_NEW_TOKENS, device=self._device)
            rows = list(range(len(prompts)))
            for step in range(MAX_NEW_TOKENS):
                logits = self._model.generator.lm_head(latest).float()
                top, best = logits.max(-1)
                likelihoods[rows, step] = top - logits.logsumexp(-1)
                for row, token in zip(rows, best.tolist(), strict=True):
                    answers[row].write(token)
                if not (rows := [row for row in rows if not answers[row].ended]):
                    break
                tokens = [(answers[row].ids[-1], row, len(prompts[row]) + step) for row in rows]
                states[rows, step] = latest = self._consume(tokens, masked=len(prompts) > 1)
        return [
            Completion(answer, states[row, : len(answer.ids)], likelihoods[row, : len(answer.ids)].tolist())
            for row, answer in enumerate(answers)
        ]

    def _consume(self, tokens: list[tuple[int, int, int]], *, masked: bool) -> Tensor:
        """Run one forward pass. Each token comes with its answer's row, and its position after the video."""
        ids, rows, offsets = torch.tensor(tokens, device=self._device).T
        self._cache.admit(rows, masked=masked)
        positions = (offsets + self._next_position).expand(3, 1, -1)
        output = self._text(input_ids=ids[None], position_ids=positions, use_cache=False, shared=self._cache)
        return output.last_hidden_state[0]
