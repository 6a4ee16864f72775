"""Which entries each thread has on a shelf, kept up to date as an index is. A roster holds no text."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec

from crux_memory.model.messages import thread_label
from crux_memory.recall.index.slots import Slots
from crux_memory.records import codec
from crux_memory.records.transaction import Transaction
from crux_memory.stores import Partition, Record, Store, protocol

_CACHE_BYTES = 64 << 20
_ALWAYS_KEPT = 32  # about as many shelves as one namespace has
_ROSTER_BYTES = 1 << 10
_MEMBER_BYTES = 400


class Member(NamedTuple):
    """An entry of a thread. Members sort in the order in which they happened."""

    at: datetime
    sort: bytes
    id: str
    has_role: bool
    is_users: bool


#: Each thread's members, oldest first. None is the unnamed thread.
ByThread = Mapping[str | None, Sequence[Member]]


class _Origin(msgspec.Struct, gc=False):
    at: datetime
    thread: str | None = None
    role: str | None = None


def membership(record: Record) -> tuple[str | None, Member] | None:
    """An entry's thread, and its place there.

    An entry that stands on its supports, as a fact does, belongs to no thread, wherever it was first written. The
    exception is one on a shelf that is per thread, which has that thread's label.
    """
    body = codec.decode(record.body, _Origin)
    origin = body.entry
    if body.needs_one_source and thread_label(origin.thread) not in body.labels:
        return None
    return origin.thread, Member(origin.at, record.sort, record.key, origin.role is not None, origin.role == "user")


class _Roster:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.nbytes = 0
        self._start_again()

    def _start_again(self) -> None:
        self._cursor = 0
        self._by_version: dict[str | None, dict[int, Member]] = {}
        self._thread_of: dict[int, str | None] = {}
        self._in_order: dict[str | None, Sequence[Member]] = {}

    @property
    def size(self) -> int:
        return len(self._thread_of)

    def current(self, store: Store, partition: Partition) -> ByThread:
        """What is committed now. The result does not change afterwards."""
        cursor, self._cursor = self._cursor, 0  # if this fails halfway, the next read starts again
        changed: set[str | None] = set()
        while True:
            changes = store.changes(partition, cursor)
            if changes.restart or not cursor:
                self._start_again()
            self._remove(changes.removed, changed)
            cursor, count = changes.cursor, self._add(changes.records, changed)
            if count < protocol.PAGE:
                break
        if changed:
            self._put_in_order(changed)
        self._cursor = cursor
        return self._in_order

    def _remove(self, versions: Iterable[int], changed: set[str | None]) -> None:
        for version in versions:
            if version in self._thread_of:
                thread = self._thread_of.pop(version)
                del self._by_version[thread][version]
                changed.add(thread)

    def _add(self, records: Iterable[Record], changed: set[str | None]) -> int:
        """Returns how many records there were."""
        count = 0
        for record in records:
            count += 1
            if found := membership(record):
                thread, member = found
                self._by_version.setdefault(thread, {})[record.version] = member
                self._thread_of[record.version] = thread
                changed.add(thread)
        return count

    def _put_in_order(self, threads: Iterable[str | None]) -> None:
        in_order = dict(self._in_order)
        for thread in threads:
            if members := self._by_version.get(thread):
                in_order[thread] = sorted(members.values())
            else:
                self._by_version.pop(thread, None)
                in_order.pop(thread, None)
        self._in_order = in_order


_rosters = Slots(_Roster)
discard = _rosters.discard


def by_thread(transaction: Transaction, partition: Partition) -> ByThread:
    """A partition's entries as `transaction` sees them. Only the first call reads them all."""
    cache = _rosters.of(transaction.store)
    roster = cache.slot(partition)
    with roster.lock:
        committed = roster.current(transaction.store, partition)
        cache.weigh(partition, roster, _ROSTER_BYTES + _MEMBER_BYTES * roster.size, _CACHE_BYTES, _ALWAYS_KEPT)
    staged = transaction.staged(partition)
    if not staged:
        return committed
    seen = {thread: [one for one in members if one.id not in staged] for thread, members in committed.items()}
    for thread, member in filter(None, map(membership, filter(None, staged.values()))):
        seen.setdefault(thread, []).append(member)
    return {thread: sorted(members) for thread, members in seen.items() if members}
