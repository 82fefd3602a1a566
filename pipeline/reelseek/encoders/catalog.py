"""Find a model's files, downloading them the first time. Nothing here runs a model."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash

from reelseek.decoding.framing import Framing
from reelseek.errors import ReelseekError, UsageError

DEFAULT_MODEL = "clip-b32"
SHORT_NAMES = {
    "clip-b32": "hf-hub:timm/vit_base_patch32_clip_224.openai",
    "clip-l14": "hf-hub:timm/vit_large_patch14_clip_224.openai",
    "siglip-b16": "hf-hub:timm/ViT-B-16-SigLIP",
}
WIDTHS = {"clip-b32": 512, "clip-l14": 768, "siglip-b16": 768}  # so that features are checked with no download
CONFIG_FILE = "open_clip_config.json"
WEIGHT_FILES = ("open_clip_model.safetensors", "open_clip_pytorch_model.bin")
TOKENIZER_FILES = ("tokenizer_config.json", "tokenizer.json", "special_tokens_map.json")
CLIP_MEAN, CLIP_STD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)
QUICK_GELU = 1.702  # QuickGELU(x) is swish(1.702 x) / 1.702
_PLAIN_SETTINGS = {
    "vision_cfg": {"image_size", "layers", "width", "head_width", "mlp_ratio", "patch_size", "patch_dropout"},
    "text_cfg": {"context_length", "vocab_size", "width", "heads", "layers", "mlp_ratio"},
}


@dataclass(frozen=True)
class Model:
    name: str
    open_clip_name: str  # `local-dir:...` or a built-in architecture: neither needs the network
    config: dict[str, Any]
    preprocess: dict[str, Any]
    weights: Path

    @property
    def width(self) -> int:
        return self.config["embed_dim"]

    @property
    def is_plain_clip(self) -> bool:
        """Tell whether it uses no setting beyond those that Reelseek's own towers implement."""
        return (
            self.weights.suffix == ".safetensors"
            and self.config.keys() - {"quick_gelu"} == {"embed_dim", *_PLAIN_SETTINGS}
            and all(self.config[tower].keys() <= known for tower, known in _PLAIN_SETTINGS.items())
            and isinstance(self.config["vision_cfg"].get("layers", 12), int)
        )

    @property
    def framing(self) -> Framing:
        size = self.config["vision_cfg"].get("image_size", 224)
        height, width = (size, size) if isinstance(size, int) else size
        given = {k: v for k, v in self.preprocess.items() if k in ("resize_mode", "interpolation", "fill_color") and v}
        return Framing(height, width, **given)

    @property
    def mean_and_std(self) -> tuple[Any, Any]:
        return self.preprocess.get("mean") or CLIP_MEAN, self.preprocess.get("std") or CLIP_STD

    @property
    def digest(self) -> str:
        """Hash the weights and the preprocessing. Training moves every tensor, so samples are enough."""
        size = self.weights.stat().st_size
        about = [size, self.config.get("quick_gelu", False), vars(self.framing), self.mean_and_std]
        digest = xxhash.xxh3_128(json.dumps(about).encode())
        with self.weights.open("rb") as file:
            for sample in range(512):
                file.seek(size * sample // 512)
                digest.update(file.read(4096))
        return digest.hexdigest()


@contextmanager
def loading(model: Model) -> Iterator[None]:
    try:
        yield
    except UsageError:
        raise
    except Exception as error:  # torch, safetensors, timm and transformers each have their own
        raise ReelseekError(f"cannot load model {model.name}: {type(error).__name__}: {error}") from error


def canonical_name(name: str | os.PathLike[str]) -> str:
    """Return one spelling per model: the short name if there is one, and a folder's absolute path."""
    text = os.fspath(name)
    for short, long in SHORT_NAMES.items():
        if text.lower() in (short, long.lower(), long.lower().removeprefix("hf-hub:")):
            return short
    folder = os.path.expanduser(text.removeprefix("local-dir:"))
    return os.path.abspath(folder) if text.startswith("local-dir:") or os.path.isdir(folder) else text


def find_model(name: str) -> Model:
    """Find a model by its canonical name. Once its files are on this machine, no network is touched."""
    location = SHORT_NAMES.get(name, name)
    if os.path.isabs(location):
        return _from_folder(name, Path(location))
    if location.startswith("hf-hub:"):
        return _from_folder(name, _download(name, location.removeprefix("hf-hub:")))
    return _from_registry(name)


def _from_folder(name: str, folder: Path) -> Model:
    try:
        described = json.loads((folder / CONFIG_FILE).read_bytes())
        config = described["model_cfg"]
        config["embed_dim"], config["vision_cfg"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ReelseekError(f"model {name}: no usable {CONFIG_FILE} in {folder} ({error})") from error
    others = [path for suffix in ("safetensors", "bin", "pth") for path in sorted(folder.glob(f"*.{suffix}"))]
    weights = next((path for path in [*(folder / file for file in WEIGHT_FILES), *others] if path.is_file()), None)
    if weights is None:
        raise ReelseekError(f"model {name}: {folder} holds no weights, such as {WEIGHT_FILES[0]}")
    return Model(name, f"local-dir:{folder}", config, described.get("preprocess_cfg", {}), weights)


def _cached(repository: str, *files: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    paths = (try_to_load_from_cache(repository, file) for file in files)
    return next((Path(path) for path in paths if isinstance(path, str)), None)


def _download(name: str, repository: str) -> Path:
    """Download the repository's files if need be, and return their folder in the Hugging Face cache."""
    try:
        config, weights = _cached(repository, CONFIG_FILE), _cached(repository, *WEIGHT_FILES)
        if config and weights and (_cached(repository, TOKENIZER_FILES[0]) or not _has_own_tokenizer(config)):
            return config.parent

        from huggingface_hub import hf_hub_download
        from huggingface_hub.errors import EntryNotFoundError

        config = Path(hf_hub_download(repository, CONFIG_FILE))
        for file in TOKENIZER_FILES if _has_own_tokenizer(config) else ():
            with suppress(EntryNotFoundError):
                hf_hub_download(repository, file)
        try:
            hf_hub_download(repository, WEIGHT_FILES[0])
        except EntryNotFoundError:
            hf_hub_download(repository, WEIGHT_FILES[1])
    except Exception as error:  # the Hub's client raises its own errors, and those of its HTTP library
        raise ReelseekError(f"cannot download model {name} from {repository}: {error}") from error
    return config.parent


def _has_own_tokenizer(config: Path) -> bool:
    return bool(json.loads(config.read_bytes()).get("model_cfg", {}).get("text_cfg", {}).get("hf_tokenizer_name"))


def _from_registry(name: str) -> Model:
    """Find one of open_clip's built-in models, named as ARCHITECTURE:TAG."""
    import open_clip

    architecture, _, tag = name.partition(":")
    architecture = architecture.replace("/", "-")
    config = open_clip.get_model_config(architecture)
    if config is None or "vision_cfg" not in config:
        raise UsageError(
            f"unknown model '{name}': give {', '.join(SHORT_NAMES)}, hf-hub:OWNER/REPOSITORY, an open_clip "
            "ARCHITECTURE:TAG such as ViT-B-32:laion2b_s34b_b79k, or a folder"
        )
    pretrained = open_clip.get_pretrained_cfg(architecture, tag)
    if not pretrained:
        tags = ", ".join(open_clip.list_pretrained_tags_by_model(architecture)) or "none are published"
        raise UsageError(f"model '{name}' names no weights: give {architecture}:TAG ({tags}), or a folder")
    repository, file = os.path.split(pretrained.get("hf_hub", ""))
    files = [file] if file else WEIGHT_FILES
    try:
        weights = (repository and _cached(repository, *files)) or Path(open_clip.download_pretrained(pretrained))
    except (OSError, RuntimeError) as error:
        raise ReelseekError(f"cannot download model {name}: {error}") from error
    # OpenAI's weights need QuickGELU, and open_clip only warns when the architecture's name lacks it.
    if bool(config.get("quick_gelu")) != bool(pretrained.get("quick_gelu")):
        architecture, config = f"{architecture}-quickgelu", config | {"quick_gelu": True}
    return Model(name, architecture, config, pretrained, weights)
