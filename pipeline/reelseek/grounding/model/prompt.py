"""Build the prompt as tokens. The video comes first, so all queries about it share that part."""

from typing import Any

from tokenizers import Tokenizer

from reelseek.errors import ReelseekError
from reelseek.grounding.model.frames import VideoFrames
from reelseek.grounding.model.sampling import MERGE
from reelseek.sources.entries import printable

CONTEXT_TOKENS = 16_384
MAX_NEW_TOKENS = 512
MAX_QUERY_CHARACTERS = 100_000
END_TOKENS = ("<|im_end|>", "<|endoftext|>")

# The model was trained on exactly these words.
TASK = (
    "You are given a video.\n"
    "Task: temporal retrieval candidate generation.\n"
    'Find time spans in which the query "{query}" occurs.\n'
    "Build a high-recall candidate pool for a later confidence selector. First cover distinct occurrences throughout "
    "the video. Then include a few plausible alternative boundaries when useful. Overlapping alternatives are "
    "allowed, but avoid near-identical intervals and never repeat identical coordinates. Return at most 32 "
    "candidates in seconds. Do not fill the budget with unrelated intervals. Close the array after the useful "
    "candidates.\n"
    "Output only one JSON array: [[start, end], ...]."
)


def task(query: str) -> str:
    return TASK.format(query=printable(query).strip())


def timestamps(times_s: list[float]) -> list[str]:
    return [f"<{(a + b) / 2:.1f} seconds>" for a, b in zip(times_s[::2], times_s[1::2], strict=True)]


class Prompter:
    def __init__(self, tokenizer: Any) -> None:
        self._full: Tokenizer = tokenizer.backend_tokenizer
        # Without the added tokens, so that `<|im_end|>` in a query is ten characters and not the end of the turn.
        self._plain = Tokenizer(self._full.model)
        self._plain.normalizer, self._plain.pre_tokenizer = self._full.normalizer, self._full.pre_tokenizer
        self.end_ids = [self._full.token_to_id(name) for name in END_TOKENS]
        self.closing_ids = self.encode("]<|im_end|>")

    def video(self, clip: VideoFrames) -> list[int]:
        _, rows, columns = clip.grid
        start, pad, end = self.encode("<|vision_start|><|video_pad|><|vision_end|>")
        ids = []
        for index, stamp in enumerate(timestamps(clip.times_s)):
            ids += self.encode(stamp if index else f"<|im_start|>user\n{stamp}")
            ids += [start, *[pad] * (rows * columns // MERGE**2), end]
        return ids

    def question(self, query: str, video_tokens: int) -> list[int]:
        if len(query) > MAX_QUERY_CHARACTERS:
            raise ReelseekError(f"the query is longer than the limit of {MAX_QUERY_CHARACTERS:,} characters")
        ids = self._plain.encode(task(query)).ids + self.encode("<|im_end|>\n<|im_start|>assistant\n")
        if (needed := video_tokens + len(ids) + MAX_NEW_TOKENS) > CONTEXT_TOKENS:
            raise ReelseekError(f"the query is too long: it needs {needed:,} tokens of the model's {CONTEXT_TOKENS:,}")
        return ids

    def text(self, ids: list[int]) -> str:
        return self._full.decode(ids, skip_special_tokens=True)

    def encode(self, text: str) -> list[int]:
        return self._full.encode(text, add_special_tokens=False).ids
