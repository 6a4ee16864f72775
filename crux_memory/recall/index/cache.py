"""Warm indexes: one per partition, caught up before each read, in a cache bounded by bytes."""

import itertools
import threading
import weakref
from collections.abc import Callable
from typing import TypeVar

from crux_memory.errors import CruxError
from crux_memory.model.entries import Entry
from crux_memory.recall.index import rosters
from crux_memory.recall.index.index import Index, Source
from crux_memory.recall.index.slots import Slots
from crux_memory.records.transaction import Transaction
from crux_memory.stores import Partition, Store, protocol
from crux_memory.stores.protocol import VectorSource

R = TypeVar("R")

CACHE_BYTES = 128 << 20
#: So many of the latest indexes stay whatever their size, or one large user's blocks would evict each other.
ALWAYS_KEPT = 8
_SLOT_BYTES = 8 << 10


def _source(store: object, partition: Partition) -> Source | None:
    return (weakref.ref(store), partition) if isinstance(store, VectorSource) else None


class _Slot:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.index: Index | None = None
        self.cursor = self.nbytes = 0

    def catch_up(self, store: Store, partition: Partition, kind: type[Entry]) -> Index:
        index, self.index = self.index, None  # if this fails halfway, the next read starts again
        if index is None or index.removed > index.count + 256 or index.vectors.displaced:
            index, self.cursor = None, 0
        while True:
            changes = store.changes(partition, self.cursor)
            if index is None or changes.restart:
                source = _source(store, partition)
                index = Index(kind, changes.size, source)
            if changes.removed:
                index.remove(changes.removed)
            self.cursor, records, count = changes.cursor, iter(changes.records), 0
            while page := list(itertools.islice(records, protocol.PAGE)):
                index.add(page)
                count += len(page)
            if count < protocol.PAGE:
                self.index = index
                return index


_indexes = Slots(_Slot)


def with_index(transaction: Transaction, partition: Partition, kind: type[Entry], use: Callable[[Index], R]) -> R:
    """Call `use` with the partition's index as `transaction` sees it. The index is locked meanwhile."""
    store = transaction.store
    if staged := transaction.staged(partition):
        index = Index(kind)  # uncommitted writes must stay out of the shared one
        stored = [old for old in store.changes(partition, 0).records if old.key not in staged]
        if records := [*stored, *filter(None, staged.values())]:
            index.add(records)
        return use(index)
    cache = _indexes.of(store)
    slot = cache.slot(partition)
    with slot.lock:
        index = slot.catch_up(store, partition, kind)
        slot.index = None  # a read sorts and links lazily, so an interrupt may leave the index half made
        try:
            result = use(index)
        except CruxError:
            slot.index = index
            raise
        slot.index = index
        cache.weigh(partition, slot, _SLOT_BYTES + index.nbytes, CACHE_BYTES, ALWAYS_KEPT)
    return result


def discard(store: Store, memory: str, namespace: str | None = None) -> None:
    """Let go of the indexes of a memory, or of one namespace of it."""
    _indexes.discard(store, memory, namespace)
    rosters.discard(store, memory, namespace)
