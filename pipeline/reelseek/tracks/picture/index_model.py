"""Tie an index to the model that made its vectors."""

import io
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from importlib.resources import files
from typing import TYPE_CHECKING

import numpy as np
import xxhash

from reelseek.encoders.catalog import SHORT_NAMES, Model, find_model
from reelseek.errors import ReelseekError
from reelseek.method.bank import Bank
from reelseek.storage.addresses import cache_folder
from reelseek.storage.small_objects import read_object, write_object
from reelseek.tracks.picture.settings import AnySettings, Settings

if TYPE_CHECKING:
    from reelseek.encoders.text import TextEncoder


def bind_model(settings: AnySettings) -> tuple[AnySettings, Model]:
    """Find the model that the settings name, and check that it is the one that made the stored vectors."""
    if settings.model is None:
        raise ReelseekError(
            "this index holds features from no named model, so it cannot read text: give query vectors "
            "(an HDF5 file, or arrays in Python), or index the features again with --model"
        )
    model = find_model(settings.model)
    if settings.model_digest not in (None, digest := model.digest):
        raise ReelseekError(f"model {model.name} no longer has the weights or preprocessing that built this index")
    if settings.width not in (None, model.width):
        raise ReelseekError(
            f"model {model.name} gives vectors {model.width} wide, but the index's are {settings.width}"
        )
    return replace(settings, model_digest=digest, width=model.width), model


def text_encoder(settings: Settings, on_cpu: bool) -> "TextEncoder":
    _, model = bind_model(settings)

    from reelseek.encoders.text import TextEncoder

    return TextEncoder(model, on_cpu)


def _bank_text() -> str:
    return (files("reelseek.encoders") / "bank.txt").read_text(encoding="utf-8")


def with_bank(settings: AnySettings) -> AnySettings:
    """Name the bank that new moments are to be made with, after the model and the sentences."""
    model = settings.model_digest or (settings.model if settings.model in SHORT_NAMES else None)
    text = xxhash.xxh3_64_hexdigest(repr((settings.method.prefix, _bank_text())).encode())
    return replace(settings, bank=f"{model}-{text}" if model and settings.method.uses_bank else None)


def bank_path(name: str) -> str:
    return f"_banks/{name}.npy"


def to_bank(content: bytes) -> Bank:
    return Bank(np.load(io.BytesIO(content)).astype(np.float32))


def read_bank(files: Mapping[str, bytes]) -> Bank | None:
    """Read the bank, which is the track's only file, if it has one."""
    return next(map(to_bank, files.values()), None)


def encoded_bank(settings: Settings) -> bytes:
    """Return the content of the bank's file. A machine encodes it once for each model."""
    cached = f"{cache_folder()}/{bank_path(str(with_bank(settings).bank))}"
    with suppress(OSError, ValueError, EOFError):
        to_bank(content := read_object(cached))
        return content
    sentences = [line for line in _bank_text().splitlines() if not line.startswith("#")]
    try:
        encoder = text_encoder(settings, on_cpu=True)
    except ReelseekError as error:
        why = f"method {settings.method.name} needs the model once, also for features; the published ones do not"
        raise ReelseekError(f"{error} ({why})") from error
    np.save(file := io.BytesIO(), encoder.encode(sentences, settings.method.prefix)[0].astype(np.float16))
    with suppress(OSError):
        write_object(cached, file.getvalue())
    return file.getvalue()
