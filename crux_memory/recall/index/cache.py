"""Warm indexes: one per partition, caught up before each read, in a cache bounded by bytes."""

import itertools
import threading
import weakref
from collections.abc import Callable, Mapping
from typing import TypeVar

import msgspec

from crux_memory.errors import CruxError
from crux_memory.model.entries import Entry
from crux_memory.recall.index import rosters
from crux_memory.recall.index.index import Index, Source
from crux_memory.recall.index.slots import Slots
from crux_memory.records.transaction import Transaction
from crux_memory.stores import Partition, Record, Store, protocol
from crux_memory.stores.protocol import VectorSource

R = TypeVar("R")

CACHE_BYTES = 128 << 20
#: So many of the latest indexes stay whatever their size, or one large user's blocks would evict each other.
ALWAYS_KEPT = 8
_SLOT_BYTES = 8 << 10
_READS_PER_WEIGHING = 8  # an index grows a little with reads too, as filters build their columns


def _source(store: object, partition: Partition) -> Source | None:
    return (weakref.ref(store), partition) if isinstance(store, VectorSource) else None


class _Slot:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.index: Index | None = None
        self.cursor = self.nbytes = self.reads = 0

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
    staged = transaction.staged(partition)
    if staged and isinstance(store, VectorSource):  # it could not give the cosines of uncommitted entries
        index = Index(kind)
        stored = [old for old in store.changes(partition, 0).records if old.key not in staged]
        if records := [*stored, *filter(None, staged.values())]:
            index.add(records)
        return use(index)
    cache = _indexes.of(store)
    slot = cache.slot(partition)
    with slot.lock:
        cursor = slot.cursor
        index = slot.catch_up(store, partition, kind)
        slot.index = None  # a read sorts and links lazily, so an interrupt may leave the index half made
        try:
            result = use(_with_staged(index, store, partition, staged) if staged else index)
        except CruxError:
            slot.index = index
            raise
        slot.index = index
        slot.reads += 1
        if cursor != slot.cursor or slot.reads % _READS_PER_WEIGHING == 0:
            cache.weigh(partition, slot, _SLOT_BYTES + index.nbytes, CACHE_BYTES, ALWAYS_KEPT)
    return result


def _with_staged(index: Index, store: Store, partition: Partition, staged: Mapping[str, Record | None]) -> Index:
    """Uncommitted writes must stay out of the shared index, so they go into a fork of it."""
    fork = index.fork()
    if index.count:
        replaced = (store.get(partition, key) for key in staged)
        fork.remove([record.version for record in replaced if record])
    if records := list(filter(None, staged.values())):
        last = fork.version.item(-1)
        fork.add([msgspec.structs.replace(record, version=last + count) for count, record in enumerate(records, 1)])
    return fork


def discard(store: Store, memory: str, namespace: str | None = None) -> None:
    """Let go of the indexes of a memory, or of one namespace of it."""
    _indexes.discard(store, memory, namespace)
    rosters.discard(store, memory, namespace)
