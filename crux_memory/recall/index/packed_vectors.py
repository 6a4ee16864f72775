"""Vectors as stored and searched: a byte per dimension."""

import copy
import itertools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crux_memory.recall.index.signs import Signs
from crux_memory.recall.index.table import Floats, Ints, Table
from crux_memory.stores import vector_layout

#: With a store that searches vectors itself, only so many passages of a partition keep theirs in memory.
KEPT_BESIDE_A_SOURCE = 4096
#: Up to this size, vectors fit in a processor's cache and numkong's `dots_packed` is faster. Beyond it, `cdist` is.
_CACHED_BYTES = 8 << 20
_COMPARED_IN_FULL = 8 << 20  # bytes
_FEWEST_SIGNS = 256  # dimensions; fewer signs say too little of a vector


def pack(vectors: Floats, stamp: int) -> NDArray[Any]:
    """Each vector's direction, as whole numbers and the scale that gives them length 1."""
    count, dimensions = vectors.shape
    largest = np.abs(vectors).max(1, keepdims=True) + 1e-30  # never 0, even for a vector of zeros
    values = np.rint(vectors * (127 / largest))
    packed = np.empty(count, vector_layout.of_size(dimensions))
    packed["dimensions"], packed["stamp"], packed["values"] = dimensions, stamp, values
    packed["scale"] = 1 / np.maximum(np.sqrt(np.vecdot(values, values)), 1)
    return packed


def cosines(query: NDArray[Any], values: NDArray[np.int8], scales: Floats) -> Floats:
    """The cosine of one packed vector with each line of `values`."""
    import numkong  # it takes a while to load, and is needed only with an embedder

    if values.size < _CACHED_BYTES:
        dots = np.asarray(numkong.dots_packed(values, numkong.dots_pack(query["values"], dtype="int8")))
    else:
        dots = np.asarray(numkong.cdist(query["values"], values, "dot", out_dtype="float32"))
    return np.multiply(dots.ravel(), scales * query["scale"], dtype=np.float32)  # type: ignore[no-any-return]


class Vectors:
    """An index's vectors, one per passage. A vector's stamp tells which model made it, and is 0 if it is missing."""

    def __init__(self, expected: int, has_source: bool) -> None:
        self._most = KEPT_BESIDE_A_SOURCE if has_source else sys.maxsize
        self._expected = min(expected, self._most)
        self._stamps = Table(np.zeros(1, np.uint32))
        self._scales = Table(np.zeros(1, np.float32))
        self._values = Table(np.zeros((1, 0), np.int8))
        self._signs: Signs | None = None
        #: Every stamp that a passage may still have.
        self.stamps: set[int] = set()
        #: Whether vectors of another size have been pushed out, as happens while a model is changed.
        self.displaced = False

    @property
    def nbytes(self) -> int:
        return (
            self._stamps.nbytes + self._scales.nbytes + self._values.nbytes + (self._signs.nbytes if self._signs else 0)
        )

    @property
    def dimensions(self) -> int:
        return int(self._values.rows.shape[1])

    def stamped(self, stamp: int) -> Ints:
        """The passages that have this stamp."""
        return np.flatnonzero(self._stamps.rows == stamp)

    def similarity(self, query: NDArray[Any]) -> Floats:
        """The cosines of the passages whose vectors are in memory, which are the first ones."""
        return cosines(query, self._values.rows, self._scales.rows[: len(self._values.rows)])

    def similarity_of(self, query: NDArray[Any], passages: Ints) -> Floats:
        return cosines(query, self._values.rows.take(passages, 0), self._scales.rows[passages])

    @property
    def are_many(self) -> bool:
        """Whether all are in memory, and so many that a rough first pass saves time."""
        is_whole = len(self._values.rows) == len(self._scales.rows)
        return is_whole and self._values.rows.size > _COMPARED_IN_FULL and self.dimensions >= _FEWEST_SIGNS

    def estimates(self, query: NDArray[Any], sampled: Ints) -> Floats:
        """A cosine for each passage, from its signs alone. The `sampled` ones are exact, and set the scale."""
        values, scales = self._values.rows, self._scales.rows
        if self._signs is None or self._signs.is_outgrown_by(len(values)):
            self._signs = Signs(values, scales)
        self._signs.catch_up(values, scales)
        distances = self._signs.distances(query["values"], query["scale"]).astype(np.float32)
        exact, rough = self.similarity_of(query, sampled), distances[sampled]
        distances -= rough.mean()
        distances *= -exact.std() / (rough.std() + 1e-6)
        distances += exact.mean()
        distances[sampled] = exact
        return distances

    def fork(self) -> "Vectors":
        other = copy.copy(self)
        other._stamps, other._scales, other._values = self._stamps.fork(), self._scales.fork(), self._values.fork()
        other._signs, other.stamps = self._signs.fork() if self._signs else None, self.stamps.copy()
        return other

    def add(self, blobs: Sequence[bytes], passages: Ints) -> None:
        """Take the stored vectors of new entries. `passages` says how many passages each entry has."""
        first, count = len(self._stamps.rows), int(passages.sum())
        stamps, scales = self._stamps.extend(count), self._scales.extend(count)
        stamps[:] = scales[:] = 0
        room = self._most - first
        self._values.extend(max(min(count, room), 0))

        # Entries may have vectors of different sizes, or none. Those of each size are unpacked together.
        bytes_per_vector = np.fromiter(map(len, blobs), np.int64, len(blobs)) // passages
        for size in dict.fromkeys(bytes_per_vector.tolist()):
            if not size:
                self.stamps.add(0)
                continue
            has_size = bytes_per_vector == size
            places = has_size.repeat(passages).nonzero()[0]  # among the new passages
            packed = vector_layout.unpack(b"".join(itertools.compress(blobs, has_size.tolist())))
            dimensions = packed["values"].shape[1]
            if dimensions != self.dimensions:
                self.displaced, self._signs = self.dimensions > 0, None
                self._values = Table(np.zeros((len(self._values.rows), dimensions), np.int8), "C", self._expected)
            stamps[places], scales[places] = packed["stamp"], packed["scale"]
            kept = places[places < room]
            self._values.rows[first + kept] = packed["values"][: len(kept)]
            self.stamps.update(packed["stamp"].tolist())
