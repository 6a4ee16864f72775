"""What was removed and when sweeps ran, so that no entry vanishes unexplained. None of it holds content."""

import contextlib
from collections.abc import Mapping, Sequence
from datetime import datetime

import msgspec

from crux_memory.errors import Conflict
from crux_memory.records import codec, sent_log
from crux_memory.records.transaction import Transaction
from crux_memory.stores.protocol import Partition, Record, Store, Write
from crux_memory.support.hashing import digest

#: The operations that are noted. "derived" is a delete that followed from another.
OPS = ("delete", "derived", "evict", "clear")
KEPT = 200  # in each namespace
_IDS_KEPT = 10


class Removal(msgspec.Struct):
    """All that one transaction removed from one block in one way."""

    op: str
    block: str
    at: datetime
    count: int = 0
    ids: list[str] = []


class Sweep(msgspec.Struct):
    """What a sweep did to one block in one namespace."""

    at: datetime
    evicted: int


def _removals(memory: str, namespace: str) -> Partition:
    return Partition(memory, namespace, "", "removals")


def note_removal(transaction: Transaction, memory: str, namespace: str, new: Removal) -> None:
    """Add to the line that this transaction has for the same operation and block, or else start one."""
    home = _removals(memory, namespace)
    key = digest(transaction.id, new.op, new.block).hex()
    if earlier := transaction.draft.staged.get(home, {}).get(key):
        line = msgspec.json.decode(earlier.body, type=Removal)
        sort = earlier.sort
    else:
        for oldest in transaction.scan(home, offset=KEPT - 1, guarded=False):
            transaction.stage(home, oldest.key, None)
        sent_log.erase_texts(transaction, memory, namespace)
        line = Removal(new.op, new.block, new.at)
        sort = codec.sort_key(new.at)
    line.count += new.count
    line.ids = (line.ids + new.ids)[:_IDS_KEPT]
    transaction.stage(home, key, Record(key, sort, codec.encode(line)))


def last_change(transaction: Transaction) -> int:
    """A number that changes whenever anything is removed from the transaction's namespace. In a step, it is guarded."""
    home = _removals(transaction.memory, transaction.namespace)
    if transaction.in_step:
        return transaction.draft.guard(home).head
    summary = transaction.store.partitions(home.memory, home.namespace).get(home)
    return summary.head if summary else 0


def removals(store: Store, memory: str, namespace: str) -> Sequence[Removal]:
    """Newest first."""
    records = store.scan(_removals(memory, namespace), descending=True, limit=KEPT)
    return [msgspec.json.decode(record.body, type=Removal) for record in records]


def _sweeps(memory: str, namespace: str) -> Partition:
    """It lies within the namespace, so that a forget takes it along."""
    return Partition(memory, namespace, "", "sweeps")


def note_sweeps(store: Store, memory: str, by_namespace: Mapping[str, Mapping[str, Sweep]]) -> None:
    """Note each block's sweep in some namespaces, in one commit. One that has been forgotten is left out."""
    while True:
        writes, expected = [], dict[tuple[Partition, str | None], int]()
        for namespace, by_block in by_namespace.items():
            stored = store.partitions(memory, namespace)
            if by_block and any(partition.block for partition in stored):
                # A forget changes every partition, so the one that others write least is enough to notice it by.
                quietest, summary = min(stored.items(), key=lambda item: item[1].head)
                expected[quietest, None] = summary.head
                records = {block: Record(block, b"", codec.encode(sweep)) for block, sweep in by_block.items()}
                writes.append(Write(_sweeps(memory, namespace), records))
        with contextlib.suppress(Conflict):
            if writes:
                store.commit(writes, expected)
            return


def last_sweeps(store: Store, memory: str, namespace: str) -> Mapping[str, Sweep]:
    """By the id of the block."""
    records = store.scan(_sweeps(memory, namespace))
    return {record.key: msgspec.json.decode(record.body, type=Sweep) for record in records}
