"""Vectors as stored and searched: a byte per dimension, which is fast enough to compare them all."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crux_memory.recall.table import Floats, Ints, Table

_PREFIX_BYTES = 8
_CACHED_BYTES = 8 << 20  # one kernel is faster on what fits in a processor's cache, and the other beyond


@functools.cache
def _layout(dimensions: int) -> np.dtype[Any]:
    """One passage's vector. Vectors with one `stamp` came from one model; see `embedding`."""
    return np.dtype([("stamp", "<u4"), ("scale", "<f4"), ("values", "i1", (dimensions,))])


def pack(vectors: Floats, stamp: int) -> NDArray[Any]:
    """Each vector's direction, as whole numbers and the scale that gives them length 1."""
    values = np.rint(vectors * (127 / (np.abs(vectors).max(1, keepdims=True) + 1e-30)))
    packed = np.empty(len(vectors), _layout(vectors.shape[1]))
    packed["stamp"], packed["values"] = stamp, values
    packed["scale"] = 1 / np.maximum(np.sqrt(np.vecdot(values, values)), 1)
    return packed


def unpack(blob: bytes, passages: int) -> NDArray[Any]:
    return np.frombuffer(blob, _layout(len(blob) // passages - _PREFIX_BYTES))


def cosines(query: NDArray[Any], values: NDArray[np.int8], scales: Floats) -> Floats:
    import numkong  # it takes a while to load, and is needed only with an embedder

    if values.size < _CACHED_BYTES:
        dots = np.asarray(numkong.dots_packed(values, numkong.dots_pack(query["values"], dtype="int8")))
    else:
        dots = np.asarray(numkong.cdist(query["values"], values, "dot", out_dtype="float32"))
    return np.multiply(dots.ravel(), scales * query["scale"], dtype=np.float32)  # type: ignore[no-any-return]


class Vectors:
    """An index's vectors, one per passage. A stamp of 0 marks a missing one."""

    def __init__(self, expected: int) -> None:
        self._expected = expected
        self._stamps = Table(np.zeros(1, np.uint32))
        self._scales = Table(np.zeros(1, np.float32))
        self._values = Table(np.zeros((1, 0), np.int8))
        #: Every stamp that a passage may still have.
        self.stamps: set[int] = set()
        #: Whether vectors of another size have been pushed out, as happens while a model is changed.
        self.displaced = False

    @property
    def nbytes(self) -> int:
        return 2 * self._stamps.nbytes + self._values.nbytes

    @property
    def dimensions(self) -> int:
        return int(self._values.rows.shape[1])

    def stamped(self, stamp: int) -> Ints:
        return np.flatnonzero(self._stamps.rows == stamp)

    def similarity(self, query: NDArray[Any]) -> Floats:
        return cosines(query, self._values.rows, self._scales.rows)

    def add(self, blobs: Sequence[bytes], passages: Ints) -> None:
        count = int(passages.sum())
        stamps, scales, values = (table.extend(count) for table in (self._stamps, self._scales, self._values))
        widths = np.fromiter(map(len, blobs), np.int64, len(blobs)) // passages
        stamps[:] = scales[:] = 0
        for width in set(widths.tolist()):
            here = widths == width
            chosen = slice(None) if here.all() else here.repeat(passages)
            if not width:
                self.stamps.add(0)
                continue
            if width - _PREFIX_BYTES != self.dimensions:
                self.displaced = self.dimensions > 0
                self._values = Table(
                    np.zeros((len(self._stamps.rows), width - _PREFIX_BYTES), np.int8), "C", self._expected
                )
                values = self._values.rows[-count:]
            joined = b"".join(blobs if here.all() else [blobs[at] for at in np.flatnonzero(here).tolist()])
            packed = np.frombuffer(joined, _layout(self.dimensions))
            stamps[chosen], scales[chosen], values[chosen] = packed["stamp"], packed["scale"], packed["values"]
            self.stamps.update(packed["stamp"].tolist())
