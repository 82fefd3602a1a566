"""Load a release's generator, tokenizer and confidence head."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from transformers import AutoTokenizer, Qwen3VLForConditionalGeneration
from transformers.utils import logging

from reelseek.encoders.hardware import pick_hardware
from reelseek.errors import ReelseekError
from reelseek.grounding.model.frames import VideoFrames
from reelseek.grounding.model.prompt import Prompter
from reelseek.grounding.model.release import open_release
from reelseek.grounding.model.sampling import FRAMES_PER_PATCH, MERGE, PATCH
from reelseek.grounding.work import ModelSpec


@dataclass(frozen=True)
class LoadedRelease:
    generator: Any  # a Qwen3VLForConditionalGeneration
    head: nn.Module
    prompter: Prompter
    mean_and_std: tuple[list[float], list[float]]

    def patches(self, clip: VideoFrames) -> Tensor:
        """Return what the video processor makes, but on the device, which receives 8-bit pixels."""
        device, (pairs, rows, columns) = self.generator.device, clip.grid
        pixels = torch.from_numpy(clip.pixels).to(device)
        pixels = pixels.view(pairs, FRAMES_PER_PATCH, rows // MERGE, MERGE, PATCH, columns // MERGE, MERGE, PATCH, 3)
        pixels = pixels.permute(0, 2, 5, 3, 6, 8, 1, 4, 7).reshape(pairs * rows * columns, 3, -1)
        mean, std = torch.tensor(self.mean_and_std, device=device)[..., None] * 255
        return pixels.float().sub_(mean).div_(std).flatten(1)

    @torch.inference_mode()
    def confidences(self, states: Tensor, owned: list[list[int]]) -> list[float]:
        """Return a confidence for each list of positions in `states`."""
        if not all(owned):
            raise ReelseekError("the model wrote an interval that has no token of its own, so it cannot be scored")
        if not owned:
            return []
        scores = self.head(torch.stack([states[tokens].float().mean(0) for tokens in owned])).sigmoid()
        if not scores.isfinite().all():
            raise ReelseekError(f"the model's states overflowed in {states.dtype}; set REELSEEK_PRECISION=float32")
        return scores.flatten().tolist()


def make_head(width: int, hidden: int) -> nn.Module:
    return nn.Sequential(nn.LayerNorm(width), nn.Linear(width, hidden), nn.GELU(), nn.Identity(), nn.Linear(hidden, 1))


def load_model(spec: ModelSpec) -> LoadedRelease:
    release, hardware = open_release(spec), pick_hardware(mps_dtype=torch.bfloat16)  # float32 would take 18 GB
    try:
        with quietly():
            loaded: Any = Qwen3VLForConditionalGeneration.from_pretrained(
                release.folder,
                dtype=hardware.dtype,
                device_map=hardware.device,
                attn_implementation=spec.attention_backend,
                use_safetensors=True,
                output_loading_info=True,
            )
            prompter = Prompter(AutoTokenizer.from_pretrained(release.folder, trust_remote_code=False))
        generator, report = loaded
        if report["missing_keys"]:
            raise ValueError(f"its weights lack {min(report['missing_keys'])}")
        if (width := generator.config.text_config.hidden_size) != release.head_widths[0]:
            raise ValueError(f"its head takes states {release.head_widths[0]} wide, and its generator's are {width}")
        head = make_head(*release.head_widths)
        head.load_state_dict(load_file(release.head_weights))
        video = json.loads((release.folder / "video_preprocessor_config.json").read_bytes())
        return LoadedRelease(generator, head.to(hardware.device), prompter, (video["image_mean"], video["image_std"]))
    except Exception as error:  # transformers, tokenizers and safetensors each raise their own
        raise ReelseekError(f"cannot load model {spec.model}: {error}") from error


@contextmanager
def quietly() -> Iterator[None]:
    """Turn off transformers' progress bars and advice within the block."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
