"""Keeping work that began before a `forget` from writing after it, in any process.

Each namespace holds a marker: an empty record that is written once, and that goes with everything else in a forget.
Work notes the marker's version when it begins, and commits only if that version is still there. So a forget leaves
nothing behind, and touches no other user. In a namespace with no marker yet, work stands on a ticket of its own.

Work also notes how many threads had been deleted, and writes nothing to one that is deleted later.
"""

import contextlib
import threading
import uuid
from collections.abc import Callable
from contextvars import ContextVar
from typing import TypeVar

from crux_memory.errors import Conflict, Erased, ReadOnly, StoreError
from crux_memory.records import deleted_threads
from crux_memory.stores import Drop, Expected, Partition, Record, Store, Write
from crux_memory.support.async_bridge import in_thread, with_value

R = TypeVar("R")

_MARKER = "marker"

#: The fences around the calls that are under way in this context.
open_fences: ContextVar[tuple["Fence", ...]] = ContextVar("fences", default=())


def _home(memory: str, namespace: str) -> Partition:
    return Partition(memory, namespace, "", "presence")


def marker_version(store: Store, memory: str, namespace: str) -> int:
    """A number that stays the same until the namespace is forgotten, or 0 if it has no marker yet."""
    marker = store.get(_home(memory, namespace), _MARKER)
    return marker.version if marker else 0


def standing(store: Store, memory: str, namespace: str, thread: str | None) -> int:
    """As `marker_version`, but the number also changes when the thread is deleted."""
    marker = marker_version(store, memory, namespace)
    if not marker or thread is None:
        return marker
    deletion = store.get(deleted_threads.home(memory, namespace), deleted_threads.key_of(thread))
    return marker + (deleted_threads.number_in(deletion) << 64)  # a version has 64 bits


def forgotten() -> Erased:
    return Erased("the namespace was forgotten, or the thread deleted, while this was under way, so none of it is kept")


class Fence:
    """One piece of work in one namespace. Whoever takes it with `around` calls `release` when done."""

    def __init__(self, store: Store, memory: str, namespace: str) -> None:
        self._store, self._home = store, _home(memory, namespace)
        self._lock = threading.Lock()
        self._holders = 1
        latest = store.get(deleted_threads.home(memory, namespace), deleted_threads.LATEST)
        #: How many threads had been deleted when the work began.
        self.deletions = deleted_threads.number_in(latest)
        self._key, self._version = _MARKER, marker_version(store, memory, namespace)
        if not self._version:
            with contextlib.suppress(ReadOnly):  # nothing can be written there, so nothing needs keeping out
                self._take_ticket()

    @classmethod
    def around(cls, store: Store, memory: str, namespace: str) -> "Fence":
        """The fence of the call that this one is part of, or else a new one."""
        for fence in open_fences.get():
            if fence._store is store and fence._home[:2] == (memory, namespace):
                with fence._lock:
                    if fence._holders:
                        fence._holders += 1
                        return fence
        return cls(store, memory, namespace)

    def _take_ticket(self) -> None:
        key = uuid.uuid4().hex
        self._store.commit([Write(self._home, {key: Record(key, b"", b"")})], {})
        ticket = self._store.get(self._home, key)
        if ticket is None:
            raise forgotten()
        self._key, self._version = key, ticket.version

    @property
    def expected(self) -> Expected:
        """What each commit of this work must expect."""
        return {(self._home, self._key): self._version}

    def stands(self) -> bool:
        record = self._store.get(self._home, self._key)
        return not self._version or (record is not None and record.version == self._version)

    def check(self) -> None:
        if not self.stands():
            raise forgotten()

    def enclose(self, work: Callable[[], R]) -> R:
        """Run `work`, with every transaction that it makes in this namespace behind this fence."""
        return with_value(open_fences, (*open_fences.get(), self), work)

    def release(self) -> None:
        with self._lock:
            self._holders -= 1
            is_last = not self._holders
        if is_last and self._key != _MARKER:
            with contextlib.suppress(StoreError):  # the work is done, and a ticket that stays does no harm
                self._return_ticket()

    async def arelease(self) -> None:
        if self._key == _MARKER:
            self.release()
        else:  # that writes to the store
            await in_thread(self.release)

    def _return_ticket(self) -> None:
        """Leave a marker in its place; or no trace of the namespace, if nothing has come to be stored there."""
        memory, namespace = self._home[:2]
        while self.stands():
            partitions = self._store.partitions(memory, namespace)
            if self._home not in partitions:
                return
            write: Write | Drop
            if len(partitions) == 1 and partitions[self._home].size == 1:
                write = Drop(memory, namespace)
            elif len(partitions) == 1 or marker_version(self._store, memory, namespace):
                write = Write(self._home, {self._key: None})
            else:
                write = Write(self._home, {self._key: None, _MARKER: Record(_MARKER, b"", b"")})
            with contextlib.suppress(Conflict):
                self._store.commit([write], {**self.expected, (self._home, None): partitions[self._home].head})
                return


def fenced(store: Store, memory: str, namespace: str, work: Callable[[], R]) -> R:
    """Run `work`, which writes nothing to the namespace once that has been forgotten."""
    fence = Fence.around(store, memory, namespace)
    try:
        return fence.enclose(work)
    finally:
        fence.release()
