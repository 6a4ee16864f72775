"""Who follows whom: each turn's neighbours, and the sitting that it belongs to."""

import copy
from typing import NamedTuple

import numpy as np

from crux_memory.recall.index.table import Ints, Table

#: A longer silence, in microseconds, ends a sitting.
SITTING_GAP = 30 * 60 * 10**6
NOTE = -1  # the thread of an entry that no one spoke; it has no neighbours, and is a sitting by itself
_BYTES_PER_THREAD = 200  # roughly what an item of `_latest` takes


class _LatestTurn(NamedTuple):
    at: int
    tick: int
    row: int


class Conversation:
    """Links between an index's rows. Row 0 stands for "none".

    A sitting is a run of turns in one thread with no long silence. It is known by the number of its first row.
    """

    # A value for each row.
    before: Ints  # the previous turn of the same sitting
    after: Ints  # the next one
    sitting: Ints
    sitting_length: Ints  # in terms; set only at a sitting's first row
    sitting_end: Ints  # the time of its last turn; set there too

    def __init__(self, size: int, rows: Ints, thread: Ints, at: Ints, tick: Ints, length: Ints) -> None:
        """Link `rows`, which are the living ones among `size`. The other arguments are whole columns."""
        self._table = Table(np.zeros((size, 5), np.int64), "F")
        self._name_columns()

        # In order of thread and then of time, each turn stands next to its neighbours.
        rows = rows[np.lexsort((tick[rows], at[rows], thread[rows]))]
        thread, at = thread[rows], at[rows]
        earlier, later = rows[:-1], rows[1:]
        same_thread = thread[1:] == thread[:-1]
        same_sitting = same_thread & (thread[1:] != NOTE) & (at[1:] - at[:-1] <= SITTING_GAP)
        self.before[later] = np.where(same_sitting, earlier, 0)
        self.after[earlier] = np.where(same_sitting, later, 0)

        sitting_starts = np.flatnonzero(self.before[rows] == 0)
        first_rows = rows[sitting_starts]
        turns_per_sitting = np.diff(sitting_starts, append=len(rows))
        self.sitting[rows] = first_rows.repeat(turns_per_sitting)
        self.sitting_length[first_rows] = np.add.reduceat(length[rows], sitting_starts)
        self.sitting_end[first_rows] = at[sitting_starts + turns_per_sitting - 1]
        self.sittings = len(first_rows)

        ends_thread = np.append(~same_thread, True)
        last_rows = rows[ends_thread]
        latest_turns = map(_LatestTurn, at[ends_thread].tolist(), tick[last_rows].tolist(), last_rows.tolist())
        #: The latest turn of each thread, which is where the next one is linked.
        self._latest = dict(zip(thread[ends_thread].tolist(), latest_turns, strict=True))

    def _name_columns(self) -> None:
        self.before, self.after, self.sitting, self.sitting_length, self.sitting_end = self._table.rows.T

    @property
    def nbytes(self) -> int:
        return self._table.nbytes + _BYTES_PER_THREAD * len(self._latest)

    def fork(self) -> "Conversation":
        other = copy.copy(self)
        other._table, other._latest = self._table.fork(shares_rows=False), self._latest.copy()
        other._name_columns()
        return other

    def append(self, thread: int, at: int, tick: int, length: int) -> bool:
        """Link one more row. Returns False if it is backdated, in which case the links must be made anew."""
        latest = None if thread == NOTE else self._latest.get(thread)
        if latest and (at, tick) < (latest.at, latest.tick):
            return False
        row = len(self.before)
        self._table.extend(1)[:] = 0
        self._name_columns()
        if latest and at - latest.at <= SITTING_GAP:
            self.before[row] = latest.row
            self.after[latest.row] = row
            self.sitting[row] = self.sitting[latest.row]
        else:
            self.sitting[row] = row
            self.sittings += 1
        self.sitting_length[self.sitting[row]] += length
        self.sitting_end[self.sitting[row]] = at
        self._latest[thread] = _LatestTurn(at, tick, row)
        return True

    def around(self, rows: Ints, reach: int) -> Ints:
        """The rows from `reach` turns before each of `rows` to `reach` turns after it, one line per offset."""
        lines = [rows]
        for _ in range(reach):
            lines = [self.before[lines[0]], *lines, self.after[lines[-1]]]
        return np.array(lines)
