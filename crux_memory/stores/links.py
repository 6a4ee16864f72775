"""Links: a durable index from labels and sources to entries, kept in step with every put and removal."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from crux_memory.stores import codec
from crux_memory.stores.codec import Body
from crux_memory.stores.protocol import Partition, Record
from crux_memory.stores.transaction import Transaction

KIND = "links"


def put(
    transaction: Transaction, partition: Partition, record: Record, body: Body[Any], sources: Iterable[str]
) -> None:
    """Stage a record under a key that holds none, with its links."""
    transaction.stage(partition, record.key, record)
    for key, prefix in _links(partition, record.key, body.labels, sources):
        target = codec.encode((partition.block, partition.kind, record.key))
        transaction.stage(_links_of(partition), key, Record(key, prefix + record.sort, target), prefix)


def remove(transaction: Transaction, partition: Partition, record: Record) -> None:
    transaction.stage(partition, record.key, None)
    body = codec.decode(record.body, dict)
    for key, prefix in _links(partition, record.key, body.labels, body.entry.get("sources", ())):
        transaction.stage(_links_of(partition), key, None, prefix)


def labelled(
    transaction: Transaction, partition: Partition, label: str, limit: int | None, offset: int
) -> Iterator[Record]:
    """The partition's records that carry `label`, newest first."""
    prefix = _prefix(partition.block, partition.kind, label)
    return (record for _, record in _follow(transaction, partition, prefix, limit, offset))


def remove_derived(transaction: Transaction, home: Partition, source: str) -> dict[Partition, list[str]]:
    """Remove what was drawn from `source`, and from that in turn, anywhere in the namespace of `home`."""
    removed: dict[Partition, list[str]] = {}
    pending = [source]
    while pending:
        source = pending.pop()
        for partition, record in _follow(transaction, home, _prefix(source)):
            remove(transaction, partition, record)
            body = codec.decode(record.body, dict)
            others = [other for other in body.entry.get("sources", ()) if other != source]
            if others and body.needs_one_source:
                body.entry["sources"] = others
                put(
                    transaction,
                    partition,
                    msgspec.structs.replace(record, body=codec.encode(body)),
                    body,
                    others,
                )
            else:
                removed.setdefault(partition, []).append(record.key)
                pending.append(record.key)
    return removed


def _follow(
    transaction: Transaction, home: Partition, prefix: bytes, limit: int | None = None, offset: int = 0
) -> Iterator[tuple[Partition, Record]]:
    for link in transaction.scan(_links_of(home), prefix, limit, offset):
        block, kind, key = msgspec.json.decode(link.body)
        partition = Partition(home.memory, home.namespace, block, kind)
        if record := transaction.get(partition, key):
            yield partition, record


def _links_of(partition: Partition) -> Partition:
    return Partition(partition.memory, partition.namespace, "", KIND)


def _links(
    partition: Partition, key: str, labels: Iterable[str], sources: Iterable[str]
) -> Iterator[tuple[str, bytes]]:
    """The key and the sort prefix of each link to one record."""
    for name in [*((partition.block, partition.kind, label) for label in labels), *zip(sources)]:
        prefix = _prefix(*name)
        yield prefix.hex() + digest(partition.block, partition.kind, key).hex(), prefix


def _prefix(*name: str) -> bytes:
    return b"#" + digest(*name)


def digest(*parts: str) -> bytes:
    return hashlib.blake2b(codec.encode(parts), digest_size=16).digest()
