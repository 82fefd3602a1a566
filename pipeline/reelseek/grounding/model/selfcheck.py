"""Check, on the user's own weights and device, that the fast path gives what plain transformers gives."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from reelseek.decoding.decoder import Decoder
from reelseek.errors import BadVideoError, UsageError
from reelseek.grounding.model.frames import VideoFrames, read_clip
from reelseek.grounding.model.parser import owned_tokens, parse
from reelseek.grounding.model.release import open_release
from reelseek.grounding.work import ModelSpec
from reelseek.grounding.worker import require_extra
from reelseek.progress import Progress, silent

if TYPE_CHECKING:
    from reelseek.grounding.model.generation import Completion
    from reelseek.grounding.model.loading import LoadedRelease
    from reelseek.grounding.model.plain import Plain

MAX_QUERIES = 16
# For a state's relative error, a confidence, and the logits between two tokens that count as tied.
TOLERANCES = {4: (1e-3, 1e-3, 1e-3), 2: (0.1, 0.05, 0.5)}  # by the bytes in a number


@dataclass(frozen=True)
class QueryCheck:
    query: str
    response: str
    inputs_equal: bool  # the prompt's tokens and the video's patches
    tokens_equal: bool
    logit_gap: float  # between the two choices, where the answers first differ
    state_error: float  # the largest, relative to the state's length
    confidence_error: float
    passed: bool


@dataclass(frozen=True)
class SelfCheck:
    device: str
    precision: str
    queries: list[QueryCheck]
    passed: bool


def check_grounder(
    model: str | os.PathLike[str],
    video: str | os.PathLike[str],
    queries: Sequence[str],
    *,
    revision: str | None = None,
    attention_backend: str = "sdpa",
    progress: Progress = silent,
) -> SelfCheck:
    """Answer the queries together, then each alone with `generate` and one full forward pass, and compare."""
    if isinstance(queries, str) or not 0 < len(queries) <= MAX_QUERIES or not all(map(str.strip, queries)):
        raise UsageError(f"give a list of 1 to {MAX_QUERIES} queries, none of them empty")
    require_extra()
    try:
        with Decoder() as decoder:
            clip = read_clip(decoder, os.fspath(video))
    except BadVideoError as error:
        raise BadVideoError(f"{os.fspath(video)}: {error}") from error
    spec = ModelSpec.of(model, revision, attention_backend)
    folder = open_release(spec).folder

    from reelseek.grounding.model.generation import PrefilledVideo, room_for
    from reelseek.grounding.model.loading import load_model
    from reelseek.grounding.model.plain import Plain

    loaded = load_model(spec)
    plain, video_ids = Plain(loaded, folder), loaded.prompter.video(clip)
    prompts = [loaded.prompter.question(query, len(video_ids)) for query in queries]
    completions = PrefilledVideo(loaded, clip, video_ids, room_for(prompts)).complete(prompts)
    checks: list[QueryCheck] = []
    for query, prompt, completion in zip(queries, prompts, completions, strict=True):
        progress("checking", len(checks), len(queries))
        checks.append(_compare(loaded, plain, clip, query, video_ids + prompt, completion))
    precision = str(loaded.generator.dtype).removeprefix("torch.")
    return SelfCheck(str(loaded.generator.device), precision, checks, all(check.passed for check in checks))


def _compare(
    model: "LoadedRelease", plain: "Plain", clip: VideoFrames, query: str, prompt: list[int], fast: "Completion"
) -> QueryCheck:
    inputs, answer = plain.inputs(clip, query), fast.answer
    same_pixels = inputs["pixel_values_videos"].allclose(model.patches(clip), atol=1e-6)
    inputs_equal = same_pixels and inputs["input_ids"][0].tolist() == prompt
    ours, theirs = ([*each.ids, model.prompter.end_ids[0]] for each in (answer, plain.generate(inputs)))
    states, gap = plain.states(inputs, answer.ids), 0.0
    if ours != theirs:
        fork = next(index for index, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b)
        choices = model.generator.lm_head.weight[[ours[fork], theirs[fork]]].detach().float()
        a, b = (choices * states[fork]).sum(1).tolist()
        gap = abs(a - b)
    states = states[1:].float()
    state_error = max(((fast.states - states).norm(dim=1) / states.norm(dim=1)).tolist(), default=0.0)
    owned = owned_tokens(answer.pieces, parse("".join(answer.pieces), clip.duration_s, bool(answer.stop_reason)))
    pairs = zip(model.confidences(fast.states, owned), model.confidences(states, owned), strict=True)
    confidence_error = max((abs(a - b) for a, b in pairs), default=0.0)
    limits = TOLERANCES[fast.states.element_size()]
    close = all(error <= limit for error, limit in zip((state_error, confidence_error, gap), limits, strict=True))
    response = model.prompter.text(answer.ids)
    return QueryCheck(
        query, response, inputs_equal, ours == theirs, gap, state_error, confidence_error, inputs_equal and close
    )
