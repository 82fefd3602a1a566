"""Find a release's files, downloading them the first time, and verify them. Nothing here runs a model."""

import hashlib
import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reelseek.errors import ReelseekError, UsageError
from reelseek.grounding.work import ModelSpec
from reelseek.storage.addresses import cache_folder

MANIFEST = "release.json"
RELEASE_CONTRACT = {"format_version": 1, "base_model_revision": "ddbb6cb944f13ce21e59e85da23c5f356107260e"}
HEAD_CONTRACT = {
    "protocol_version": "timelens2_v13_grpo_online_span_head_v1",
    "target": "max_GT_IoU_ge_0.5",
    "pooling": "mean over exact semantic consumed interval tokens",
    "generator_confidence_stop_gradient": True,
    "generator_frozen_during_training": False,
}
SEMANTIC_ROLES = ["end_value", "pair_delimiter", "span_close", "span_open", "start_value"]


@dataclass(frozen=True)
class Release:
    folder: Path
    head_weights: Path
    head_widths: tuple[int, int]  # of its input and its hidden layer
    digest: str  # identifies every verified file


def open_release(spec: ModelSpec) -> Release:
    """Find and verify a release. Once its files are on this machine, no network is touched."""
    folder = Path(spec.model)
    try:
        if not os.path.isdir(spec.model):
            folder = _download(spec)
        elif spec.revision:
            raise UsageError(f"a revision goes with a Hub id, and {spec.model} is a folder")
        return _verify(folder)
    except UsageError:
        raise
    except KeyError as error:
        raise ReelseekError(f"model {spec.model}: {MANIFEST} or the head's config lacks {error}") from error
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise ReelseekError(f"model {spec.model} is not a usable CTVG release: {error}") from error


def _download(spec: ModelSpec) -> Path:
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", spec.model):
        raise ReelseekError(f"model '{spec.model}' is neither a folder nor a Hub id such as OWNER/NAME")

    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    def fetch(name: str, revision: str | None) -> Path:
        try:
            cached = try_to_load_from_cache(spec.model, name, revision=revision)
            return Path(cached if isinstance(cached, str) else hf_hub_download(spec.model, name, revision=revision))
        except Exception as error:  # the Hub's client raises its own errors, and those of its HTTP library
            message = f"model {spec.model} is not a folder, and its {name} cannot be downloaded: {error}"
            raise ReelseekError(message) from error

    folder = fetch(MANIFEST, spec.revision).parent
    for name in _listed(_read(folder / MANIFEST)):
        fetch(name, folder.name)  # the folder is named after the commit
    return folder


def _read(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path.name} is not JSON ({error})") from error


def _expect(found: dict[str, Any], wanted: dict[str, Any]) -> None:
    for key, value in wanted.items():
        if found[key] != value:
            raise ValueError(f"{key} is {found[key]!r}, and must be {value!r}")


def _listed(manifest: dict[str, Any]) -> dict[str, str]:
    """Return the names of the files to verify, and their hashes."""
    _expect(manifest, RELEASE_CONTRACT)
    if not manifest["model_files"]:
        raise ValueError("model_files is empty")
    head = manifest["head"]
    files = manifest["model_files"] | {head["weights"]: head["sha256"], head["config"]: head["config_sha256"]}
    for name in files:
        if name in ("", ".", "..") or re.search(r"[/\\]", name):
            raise ValueError(f"'{name}' is not a plain file name")
    return files


def _verify(folder: Path) -> Release:
    manifest = _read(folder / MANIFEST)
    files, head = _listed(manifest), manifest["head"]
    if missing := [name for name in files if not (folder / name).is_file()]:
        raise ValueError(f"{', '.join(missing)} is missing")
    if extra := {path.name for path in folder.glob("model*.safetensors")} - set(manifest["model_files"]):
        raise ValueError(f"{MANIFEST} does not list {', '.join(sorted(extra))}")
    if (folder / "adapter_config.json").exists():
        raise ValueError("it holds an adapter_config.json, which would change the generator")
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(_check_hash, (folder / name for name in files), files.values()))

    config = _read(folder / head["config"])
    _expect(config, HEAD_CONTRACT | {"head_sha256": head["sha256"], "head_updates": head["updates"]})
    _expect({"semantic_roles": sorted(config["semantic_roles"])}, {"semantic_roles": SEMANTIC_ROLES})
    _expect(config["generator_identity"], {key: manifest[key] for key in ("step", "checkpoint_marker_sha256")})
    _expect(manifest, {"step": config["head_updates"] + config["bootstrap_step"]})
    if config["head_updates"] <= 0:
        raise ValueError("the head is untrained: head_updates must be above 0")
    _expect(shape := config["head_architecture"], {"output_dim": 1, "dropout": 0.1})
    digest = hashlib.sha256(json.dumps(files, sort_keys=True).encode()).hexdigest()
    return Release(folder, folder / head["weights"], (shape["input_dim"], shape["hidden_dim"]), digest)


def _check_hash(path: Path, expected: str) -> None:
    """Check a file's SHA-256. One that passed is remembered, until anything about it changes."""
    status = path.stat()
    identity = [os.path.realpath(path), expected, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    cache = Path(cache_folder(), "verified")
    marker = cache / hashlib.sha256(json.dumps(identity).encode()).hexdigest()
    if os.path.exists(marker):
        return
    with path.open("rb") as file:
        found = hashlib.file_digest(file, "sha256").hexdigest()
    if found != expected:
        raise ValueError(f"{path.name} has the SHA-256 {found}, and {MANIFEST} says {expected}")
    with suppress(OSError):  # a read-only home only costs the time to hash again
        cache.mkdir(parents=True, exist_ok=True)
        marker.touch()
