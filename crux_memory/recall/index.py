"""One partition's entries in memory, ready for ranking."""

from collections.abc import Sequence

import numpy as np

from crux_memory.entries import Entry
from crux_memory.recall import analysis
from crux_memory.recall.fields import Fields
from crux_memory.recall.postings import Postings
from crux_memory.recall.table import Table
from crux_memory.stores import Record, codec

_CURRENT = analysis.VERSION.to_bytes(8, "little")


class Index:
    """Rows are appended in version order and masked when removed, so a warm index answers as a cold one."""

    def __init__(self, kind: type[Entry]) -> None:
        self.kind = kind
        self.bodies: list[bytes] = []
        self.postings = Postings()
        self.fields = Fields(self.bodies)
        self.count = 0
        self._body_bytes = 0
        self._numbers = Table(np.empty((0, 4), np.int64), "F")
        self._alive = Table(np.empty(0, bool))
        self._name_columns()

    def _name_columns(self) -> None:
        self.version, self.at, self.tick, self.length = self._numbers.rows.T
        self.alive = self._alive.rows

    @property
    def nbytes(self) -> int:
        return self._body_bytes + self._numbers.nbytes + self.postings.nbytes + self.fields.nbytes

    def remove(self, versions: Sequence[int]) -> None:
        for row, version in zip(self.version.searchsorted(versions).tolist(), versions, strict=True):
            if row < len(self.bodies) and self.version[row] == version:
                self._body_bytes -= len(self.bodies[row])
                self.alive[row], self.bodies[row] = False, b""
                self.count -= 1

    def add(self, records: Sequence[Record]) -> None:
        first = len(self.bodies)
        blobs = [
            record.terms
            if record.terms.startswith(_CURRENT)
            else analysis.analyse(codec.decode(record.body, self.kind).entry)
            for record in records
        ]
        packed = np.frombuffer(b"".join(blobs), "<u8")
        sizes = np.fromiter(map(len, blobs), np.int64, len(blobs)) // 8
        starts = sizes.cumsum() - sizes
        new = self._numbers.extend(len(records))
        new[:, 0] = [record.version for record in records]
        new[:, 1:3] = np.frombuffer(b"".join([record.sort for record in records]), ">i8").reshape(-1, 2)
        new[:, 1] -= codec.TIME_SHIFT
        new[:, 3] = packed[starts + 1]
        rows = np.arange(first, first + len(records), dtype=np.uint64).repeat(sizes - 2)
        self.postings.add(np.delete(packed, [starts, starts + 1]) | rows << analysis.COUNT_BITS)
        self._alive.extend(len(records))[:] = True
        self.bodies += [record.body for record in records]
        self._body_bytes += sum(map(len, self.bodies[first:])) + 41 * len(records)
        self.count += len(records)
        self._name_columns()
