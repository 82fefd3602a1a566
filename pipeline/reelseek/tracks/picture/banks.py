"""The encoded bank that an index's moments were marked down with, kept beside its tables."""

import io

import numpy as np

from reelseek.errors import DamagedIndexError
from reelseek.method.bank import Bank
from reelseek.storage.small_objects import read_object


def bank_path(folder: str, name: str) -> str:
    return f"{folder}/_banks/{name}.npy"


def read_bank(folder: str, name: str | None) -> Bank | None:
    try:
        return None if name is None else to_bank(read_object(bank_path(folder, name)))
    except (FileNotFoundError, ValueError, EOFError) as error:
        raise DamagedIndexError(folder, f"_banks/{name}.npy cannot be read") from error


def to_bank(content: bytes) -> Bank:
    return Bank(np.load(io.BytesIO(content)).astype(np.float32))
