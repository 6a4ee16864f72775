"""Links: a durable index from labels and sources to entries, kept in step with every put and removal."""

import itertools
from collections.abc import Iterator, Sequence

import msgspec

from crux_memory.records import codec
from crux_memory.records.transaction import Transaction
from crux_memory.stores.protocol import Partition, Record
from crux_memory.support.hashing import digest

KIND = "links"
_PREFIX_BYTES = 17  # a "#" and a digest
_READ_TOGETHER = 100  # linked records

#: What a record is linked under: (block, kind, label) for a label, and (id,) for a source.
Names = set[tuple[str, ...]]


def put(transaction: Transaction, partition: Partition, record: Record, names: Names, old: Record | None) -> None:
    """Stage a record in place of `old`, with a link for each of its labels and sources."""
    transaction.stage(partition, record.key, record, series_of(record))
    if not (old or names):
        return
    before = _names_in(partition, old) if old else set()
    _unlink(transaction, partition, record.key, before - names)
    has_moved = old is None or old.sort != record.sort  # a link sorts as its record does
    for name in names if has_moved else names - before:
        key, prefix = _link(partition, record.key, name)
        target = codec.encode((partition.block, partition.kind, record.key))
        transaction.stage(_links_of(partition), key, Record(key, prefix + record.sort, target), prefix)


def remove(transaction: Transaction, partition: Partition, record: Record) -> None:
    transaction.stage(partition, record.key, None, series_of(record))
    _unlink(transaction, partition, record.key, _names_in(partition, record))


def _unlink(transaction: Transaction, partition: Partition, target: str, names: Names) -> None:
    for name in names:
        key, prefix = _link(partition, target, name)
        transaction.stage(_links_of(partition), key, None, prefix)


def names_of(partition: Partition, labels: Sequence[str], sources: Sequence[str]) -> Names:
    if not (labels or sources):
        return set()
    by_label: Names = {(partition.block, partition.kind, label) for label in labels}
    return by_label | {(source,) for source in sources}


def _names_in(partition: Partition, record: Record) -> Names:
    body = codec.decode(record.body, dict)
    return names_of(partition, body.labels, body.entry.get("sources", ()))


def labelled(
    transaction: Transaction, partition: Partition, label: str, limit: int | None, offset: int
) -> Iterator[Record]:
    """The partition's records that carry `label`, newest first."""
    prefix = prefix_for(partition.block, partition.kind, label)
    return (record for _, record in follow(transaction, partition, prefix, limit, offset))


def follow(
    transaction: Transaction, home: Partition, prefix: bytes, limit: int | None = None, offset: int = 0
) -> Iterator[tuple[Partition, Record]]:
    """The records that are linked under a prefix in the namespace of `home`, newest first."""
    targets = [msgspec.json.decode(link.body) for link in transaction.scan(_links_of(home), prefix, limit, offset)]
    for start in range(0, len(targets), _READ_TOGETHER):
        for (block, kind), run in itertools.groupby(targets[start : start + _READ_TOGETHER], lambda target: target[:2]):
            partition = Partition(home.memory, home.namespace, block, kind)
            for record in filter(None, transaction.get_each(partition, [key for _, _, key in run])):
                yield partition, record


def has_any(transaction: Transaction, home: Partition, prefix: bytes) -> bool:
    return bool(transaction.scan(_links_of(home), prefix, limit=1))


def _links_of(partition: Partition) -> Partition:
    return Partition(partition.memory, partition.namespace, "", KIND)


def _link(partition: Partition, target: str, name: tuple[str, ...]) -> tuple[str, bytes]:
    """A link's key, and the prefix of its sort key."""
    prefix = prefix_for(*name)
    return prefix.hex() + digest(partition.block, partition.kind, target).hex(), prefix


def series_of(record: Record) -> bytes:
    """The prefix that a record's sort key has, if it is one of a numbered series."""
    is_in_series = record.sort.startswith(b"#") and len(record.sort) >= _PREFIX_BYTES
    return record.sort[:_PREFIX_BYTES] if is_in_series else b""


def prefix_for(*name: str) -> bytes:
    return b"#" + digest(*name)
