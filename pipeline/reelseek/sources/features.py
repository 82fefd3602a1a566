"""Read ready-made embeddings: HDF5, .npy and .npz."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from typing import Any

import h5py
import numpy as np

from reelseek.arrays import Floats
from reelseek.errors import BadVideoError, ReelseekError
from reelseek.sources.entries import Entry, printable
from reelseek.storage.addresses import is_remote
from reelseek.storage.files import open_file

HDF5_SUFFIXES = {".h5", ".hdf5", ".hdf"}
FEATURE_SUFFIXES = HDF5_SUFFIXES | {".npy", ".npz"}
MAX_VALUES = 1 << 30  # in one array
MAX_WIDTH = 16_384
MAX_MAGNITUDE = 1e15  # squares must fit float32


def is_hdf5(path: str) -> bool:
    return os.path.splitext(path)[1].lower() in HDF5_SUFFIXES


class FeatureReader(AbstractContextManager["FeatureReader"]):
    """Keeps the last HDF5 file open, since its videos come one after another.

    Methods raise OSError when the file cannot be read just now, and BadVideoError when its content is wrong.
    """

    def __init__(self) -> None:
        self._open: tuple[str, h5py.File] | None = None

    def __exit__(self, *_: object) -> None:
        if self._open:
            self._open[1].close()
            self._open = None

    def hdf5(self, path: str) -> h5py.File:
        if not self._open or self._open[0] != path:
            self.__exit__()
            self._open = path, h5py.File(_readable(path), "r")
        return self._open[1]

    def dataset_names(self, path: str) -> list[str]:
        names: list[str] = []

        def visit(name: bytes, info: Any) -> None:
            if info.type == h5py.h5o.TYPE_DATASET:
                try:
                    names.append(name.decode())
                except UnicodeDecodeError:
                    raise BadVideoError(f"the name {name!r} in it is not UTF-8") from None

        with _reading():
            h5py.h5o.visit(self.hdf5(path).id, visit, info=True)  # `visititems` would open each one
        return names

    def videos_in(self, entry: Entry) -> Iterator[Entry]:
        """Yield one entry per video in the file. A file that will not open stays one entry, to fail when it is read."""
        with suppress(OSError, BadVideoError):
            if entry.problem is None and is_hdf5(entry.path):
                yield from (replace(entry, member=name) for name in self.dataset_names(entry.path))
                return
            if entry.problem is None and entry.path.lower().endswith(".npz"):
                with _reading(), np.load(_readable(entry.path)) as archive:
                    names = _videos_in_archive(archive)
                if len(names) > 1:
                    yield from (replace(entry, member=name) for name in names)
                    return
        yield entry

    def read(self, entry: Entry) -> Floats:
        """Return [frames, width], in the file's own precision."""
        with _reading():
            stored = self._array(entry)
            if stored.dtype.kind not in "fiu" or stored.ndim not in (1, 2) or not stored.size:
                raise BadVideoError(f"expected numbers shaped [frames, width], found {stored.dtype} {stored.shape}")
            if stored.size > MAX_VALUES or stored.shape[-1] > MAX_WIDTH:
                raise BadVideoError(f"{stored.shape} is over the limit of {MAX_VALUES:,} values, {MAX_WIDTH:,} wide")
            frames = np.array(stored[...], np.promote_types(stored.dtype, np.float16), ndmin=2, order="C")
        if not float(np.abs(frames).max()) <= MAX_MAGNITUDE:
            raise BadVideoError("its features hold NaN, infinite or enormous values")
        return frames

    def attribute(self, path: str, name: str) -> Any:
        """Return an HDF5 file's attribute, such as `fps` or `backbone`, or None."""
        try:
            with _reading():
                value = self.hdf5(path).attrs.get(name) if is_hdf5(path) else None
        except (OSError, BadVideoError):
            return None
        value = value.item() if isinstance(value, np.generic | np.ndarray) and value.size == 1 else value
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def _array(self, entry: Entry) -> Any:
        if is_hdf5(entry.path):  # with no member it could not be listed, and listing it again says why
            return self.hdf5(entry.path)[entry.member or self.dataset_names(entry.path)[0]]
        loaded = np.load(_readable(entry.path), mmap_mode=None if is_remote(entry.path) else "r")
        if isinstance(loaded, np.ndarray):
            return loaded
        with loaded:
            return loaded[entry.member or _videos_in_archive(loaded)[0]]


def _readable(path: str) -> Any:
    return open_file(path) if is_remote(path) else path


def _videos_in_archive(archive: Any) -> list[str]:
    """Name the arrays that are videos. Beside a matrix, one-dimensional ones such as frame times are not."""
    if known := [name for name in ("features", "embeddings", "feats") if name in archive.files]:
        return known[:1]
    names = list(archive.files)
    return [name for name in names if len(names) > 1 and archive[name].ndim > 1] or names


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # damage surfaces from h5py, zipfile and NumPy's header parser as almost anything
        if isinstance(error, BadVideoError | ConnectionError) or (isinstance(error, OSError) and error.errno):
            raise
        raise BadVideoError(printable(f"not a readable feature file: {error}")) from error


def read_vectors(path: str) -> tuple[list[str], Floats, Any]:
    """Read an HDF5 file of queries: their ids, one vector each, and the backbone that the file names."""
    ids, vectors = [], []
    with FeatureReader() as reader:
        try:
            for name in reader.dataset_names(path):
                ids.append(name)
                vectors.append(reader.read(Entry(path, path, member=name)))
                if vectors[-1].shape != (1, vectors[0].shape[1]):
                    raise BadVideoError(f"expected one vector {vectors[0].shape[1]} wide, found {vectors[-1].shape}")
        except BadVideoError as error:
            raise ReelseekError(f"{path}, query '{ids[-1]}': {error}" if ids else f"{path}: {error}") from error
        except OSError as error:
            raise ReelseekError(f"cannot read {path} as HDF5: {error}") from error
        return ids, np.concatenate(vectors) if ids else np.zeros((0, 0)), reader.attribute(path, "backbone")
