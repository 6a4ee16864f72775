"""A bit for each dimension of each vector, by which the near ones among very many are found quickly."""

import copy

import numpy as np
from numpy.typing import NDArray

from crux_memory.recall.index.table import Floats, Table

_WORD_BITS = 64
_SAMPLE = 2048  # vectors that give the centre
_AT_A_TIME = 2048  # vectors, so that they stay in the processor's cache


class Signs:
    """A bit says on which side of the centre a vector lies. Some models put all vectors on one side of zero."""

    def __init__(self, values: NDArray[np.int8], scales: Floats) -> None:
        sampled = scales.nonzero()[0][:: max(len(scales) // _SAMPLE, 1)]
        self._centre = (values[sampled] * scales[sampled, None]).sum(0) / max(len(sampled), 1)
        self._made_for = len(values)
        self._bits = Table(np.zeros((0, values.shape[1] // _WORD_BITS), np.uint64), "F", len(values))

    @property
    def nbytes(self) -> int:
        return self._bits.nbytes

    def is_outgrown_by(self, count: int) -> bool:
        return count > 2 * self._made_for

    def catch_up(self, values: NDArray[np.int8], scales: Floats) -> None:
        """Add the bits of the vectors that have come since."""
        for start in range(len(self._bits.rows), len(values), _AT_A_TIME):
            bits = self._of(values[start : start + _AT_A_TIME], scales[start : start + _AT_A_TIME])
            self._bits.extend(len(bits))[:] = bits

    def _of(self, values: NDArray[np.int8], scales: Floats) -> NDArray[np.uint64]:
        """Dimensions past the last whole word of bits are left out."""
        is_above = values * scales[:, None] > self._centre
        return np.packbits(is_above[:, : self._bits.rows.shape[1] * _WORD_BITS], axis=1).view(np.uint64)

    def distances(self, values: NDArray[np.int8], scale: Floats) -> NDArray[np.uint16]:
        """In how many bits each vector differs from one more."""
        total, differing = np.zeros(len(self._bits.rows), np.uint16), np.empty(len(self._bits.rows), np.uint64)
        for column, word in zip(self._bits.rows.T, self._of(values, scale)[0], strict=True):
            total += np.bitwise_count(np.bitwise_xor(column, word, out=differing))
        return total

    def fork(self) -> "Signs":
        other = copy.copy(self)
        other._bits = self._bits.fork()
        return other
