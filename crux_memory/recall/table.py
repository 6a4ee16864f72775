"""An array that grows at its end in constant time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.floating[Any]]


class Table:
    """Appends along the first axis into spare capacity. `rows` is a view of the part in use."""

    def __init__(self, empty: NDArray[Any], order: Any = "C") -> None:
        self.rows = self._buffer = empty
        self._order = order

    def extend(self, count: int) -> NDArray[Any]:
        """Add `count` rows, and return them to be filled in."""
        start, end = len(self.rows), len(self.rows) + count
        if end > len(self._buffer):
            shape = (end + end // 8 + 16, *self.rows.shape[1:])
            self._buffer = np.empty(shape, self.rows.dtype, self._order)
            self._buffer[:start] = self.rows
        self.rows = self._buffer[:end]
        return self.rows[start:]

    @property
    def nbytes(self) -> int:
        return self._buffer.nbytes
