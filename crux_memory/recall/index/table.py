"""An array that grows at its end in constant time."""

import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.floating[Any]]


class Table:
    """Appends along the first axis into spare capacity. `rows` is a view of the part in use."""

    def __init__(self, first: NDArray[Any], order: Any = "C", expected: int = 0) -> None:
        """`order` is NumPy's: "F" keeps each column together. `expected` is how many rows a load will bring."""
        self.rows = self._buffer = first
        self._order, self._expected = order, expected
        self.nbytes = first.nbytes

    def extend(self, count: int) -> NDArray[Any]:
        """Add `count` rows, and return them to be filled in."""
        start, end = len(self.rows), len(self.rows) + count
        if end > len(self._buffer):
            self._buffer = np.empty((self._capacity_for(end), *self.rows.shape[1:]), self.rows.dtype, self._order)
            self._buffer[:start] = self.rows
            self.nbytes = self._buffer.nbytes
        self.rows = self._buffer[:end]
        return self.rows[start:]

    def fork(self, *, shares_rows: bool = True) -> "Table":
        """A table that grows apart from this one. If it `shares_rows`, it is good only until this one grows."""
        other = copy.copy(self)
        if not shares_rows:
            other.rows = other._buffer = self.rows.copy(self._order)
        return other

    def _capacity_for(self, size: int) -> int:
        """Room for all of a load at once, with an eighth to spare. Beyond that, the table grows by half each time."""
        if size <= self._expected + 1:  # an index's tables start with one blank row
            return max(size, self._expected) * 9 // 8 + 16
        return size * 3 // 2
