"""Read ready-made embeddings: HDF5, .npy and .npz."""

import os
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Self

import h5py
import numpy as np

from reelseek.arrays import Floats
from reelseek.errors import BadVideoError, ReelseekError
from reelseek.media.entries import Entry

HDF5_SUFFIXES = {".h5", ".hdf5", ".hdf"}
FEATURE_SUFFIXES = HDF5_SUFFIXES | {".npy", ".npz"}
MAX_VALUES = 1 << 30  # in one array
MAX_WIDTH = 16_384

_FORMAT_ERRORS = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error)


def is_hdf5(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in HDF5_SUFFIXES


class FeatureReader:
    """Keeps the last HDF5 file open, since its videos come one after another.

    Methods raise OSError when the file cannot be read just now, and BadVideoError when its content is wrong.
    """

    def __init__(self) -> None:
        self._open: tuple[str, h5py.File] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._open:
            self._open[1].close()
            self._open = None

    def hdf5(self, path: str) -> h5py.File:
        if not self._open or self._open[0] != path:
            self.__exit__()
            self._open = path, h5py.File(path, "r")
        return self._open[1]

    def dataset_names(self, path: str) -> list[str]:
        names: list[str] = []
        self.hdf5(path).visititems(lambda name, node: names.append(name) if isinstance(node, h5py.Dataset) else None)
        return names

    def videos_in(self, entry: Entry) -> Iterator[Entry]:
        """One entry per video in the file. A file that will not open stays one entry, to fail when it is read."""
        try:
            if entry.problem is None and is_hdf5(entry.path):
                yield from (replace(entry, member=name) for name in self.dataset_names(entry.path))
                return
            if entry.problem is None and entry.path.lower().endswith(".npz"):
                with np.load(entry.path) as archive:
                    if _only_video(archive) is None:
                        yield from (replace(entry, member=name) for name in archive.files)
                        return
        except (*_FORMAT_ERRORS, TypeError):
            pass
        yield entry

    def read(self, entry: Entry) -> Floats:
        """[frames, width], in the file's own precision."""
        try:
            stored = self._array(entry)
            if stored.dtype.kind not in "fiu" or stored.ndim not in (1, 2) or not stored.size:
                raise BadVideoError(f"expected numbers shaped [frames, width], found {stored.dtype} {stored.shape}")
            if stored.size > MAX_VALUES or stored.shape[-1] > MAX_WIDTH:
                raise BadVideoError(f"{stored.shape} is over the limit of {MAX_VALUES:,} values, {MAX_WIDTH:,} wide")
            frames = np.array(stored[...], np.promote_types(stored.dtype, np.float16), ndmin=2, order="C")
        except _FORMAT_ERRORS as error:
            if isinstance(error, OSError) and error.errno:
                raise
            raise BadVideoError(f"not a readable feature file: {error}") from error
        if not np.isfinite(frames).all():
            raise BadVideoError("its features hold NaN or infinite values")
        return frames

    def attribute(self, path: str, name: str) -> Any:
        """An HDF5 file's attribute, such as `fps` or `backbone`, or None."""
        try:
            value = self.hdf5(path).attrs.get(name) if is_hdf5(path) else None
        except OSError:
            return None
        value = value.item() if isinstance(value, np.generic | np.ndarray) and value.size == 1 else value
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def _array(self, entry: Entry) -> Any:
        if is_hdf5(entry.path):
            return self.hdf5(entry.path)[entry.member or ""]
        loaded = np.load(entry.path, mmap_mode="r")
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            return loaded[entry.member or _only_video(loaded)]


def _only_video(archive: Any) -> str | None:
    """The array that makes an .npz file one video, if there is one."""
    if len(archive.files) == 1:
        return archive.files[0]
    return next((name for name in ("features", "embeddings", "feats") if name in archive.files), None)


def read_vectors(path: str) -> tuple[list[str], Floats, Any]:
    """An HDF5 file of queries: their ids, one vector each, and the backbone that the file names."""
    ids, vectors = [], []
    with FeatureReader() as reader:
        try:
            for name in reader.dataset_names(path):
                ids.append(name)
                vectors.append(reader.read(Entry(path, path, path, member=name)))
                if vectors[-1].shape != (1, vectors[0].shape[1]):
                    raise BadVideoError(f"expected one vector {vectors[0].shape[1]} wide, found {vectors[-1].shape}")
        except BadVideoError as error:
            raise ReelseekError(f"{path}, query '{ids[-1]}': {error}") from error
        except OSError as error:
            raise ReelseekError(f"cannot read {path} as HDF5: {error}") from error
        return ids, np.concatenate(vectors) if ids else np.zeros((0, 0)), reader.attribute(path, "backbone")
