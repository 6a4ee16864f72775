"""What a process keeps in memory for each partition, bounded by bytes."""

import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from crux_memory.stores import Partition, Store
from crux_memory.support.threads import after_fork


class _Weighed(Protocol):
    nbytes: int


S = TypeVar("S", bound=_Weighed)


class Cache(Generic[S]):
    """The slots of one store."""

    def __init__(self, new_slot: Callable[[], S]) -> None:
        self._new_slot = new_slot
        self._slots: OrderedDict[Partition, S] = OrderedDict()
        self._nbytes = 0
        self._lock = threading.Lock()

    def slot(self, partition: Partition) -> S:
        with self._lock:
            slot = self._slots[partition] = self._slots.get(partition) or self._new_slot()
            self._slots.move_to_end(partition)
            return slot

    def weigh(self, partition: Partition, slot: S, nbytes: int, most_bytes: int, always_kept: int) -> None:
        """Note a slot's size, and let go of the least recently used until the rest fit."""
        with self._lock:
            if self._slots.get(partition) is slot:
                self._nbytes += nbytes - slot.nbytes
                slot.nbytes = nbytes
            while self._nbytes > most_bytes and len(self._slots) > always_kept:
                self._nbytes -= self._slots.popitem(last=False)[1].nbytes

    def discard(self, memory: str, namespace: str | None) -> None:
        with self._lock:
            for partition in list(self._slots):
                if partition.memory == memory and namespace in (None, partition.namespace):
                    self._nbytes -= self._slots.pop(partition).nbytes


class Slots(Generic[S]):
    """A cache for each store, for as long as the store lives."""

    def __init__(self, new_slot: Callable[[], S]) -> None:
        self._new_slot = new_slot
        self._caches: dict[int, Cache[S]] = {}  # by the store's identity, since a store need not be hashable
        after_fork(self._caches.clear)

    def of(self, store: Store) -> Cache[S]:
        if id(store) not in self._caches:
            weakref.finalize(store, self._caches.pop, id(store), None)
        return self._caches.get(id(store)) or self._caches.setdefault(id(store), Cache(self._new_slot))

    def discard(self, store: Store, memory: str, namespace: str | None) -> None:
        self.of(store).discard(memory, namespace)
