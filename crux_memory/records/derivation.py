"""What was drawn from what: deleting along `sources`, and keeping those chains whole.

Two kinds of record serve this, and neither holds any content. A tombstone says that an id was deleted, so that nothing
drawn from it is written afterwards. A stub stands in for an entry that others were drawn from, and that was
evicted or never kept. It has that entry's thread, so that deleting the thread still reaches them.
"""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any

import msgspec

from crux_memory.model.entries import Entry
from crux_memory.model.supports import in_stored_form, supports_of
from crux_memory.records import codec, links
from crux_memory.records.transaction import Transaction
from crux_memory.stores import Partition, Record
from crux_memory.support.hashing import digest

#: The block under which the framework keeps records of its own.
BOOKKEEPER = "crux_memory"
TOMBSTONES, STUBS = "tombstones", "stubs"


class _Stub(Entry, frozen=True, kw_only=True):
    supports: tuple[tuple[str, ...], ...] = ()


def is_trace(partition: Partition) -> bool:
    """Whether the partition only tells of entries that are gone."""
    return partition.block == BOOKKEEPER and partition.kind in (TOMBSTONES, STUBS)


def _beside(home: Partition, kind: str) -> Partition:
    return Partition(home.memory, home.namespace, BOOKKEEPER, kind)


def tombstone_id(id: str) -> str:
    return digest("deleted", id).hex()


def bury(transaction: Transaction, home: Partition, id: str, now: datetime) -> None:
    """Note that `id` was deleted in the namespace of `home`."""
    stone = Entry(id=tombstone_id(id), content="deleted", at=now, created_at=now)
    record = Record(stone.id, codec.sort_key(now), codec.encode(codec.Body(stone, (), False)))
    transaction.stage(_beside(home, TOMBSTONES), stone.id, record)


def was_deleted(transaction: Transaction, home: Partition, id: str) -> bool:
    return transaction.get(_beside(home, TOMBSTONES), tombstone_id(id)) is not None


def has_dependants(transaction: Transaction, home: Partition, id: str) -> bool:
    return links.has_any(transaction, home, links.prefix_for(id))


def leave_stub(transaction: Transaction, home: Partition, evicted: Entry) -> None:
    """If an entry that was just evicted links others to its sources or its thread, keep its place in the chain."""
    is_copy = evicted.id in evicted.sources
    thread = None if evicted.needs_one_source else evicted.thread
    if not (evicted.sources or thread) or is_copy or not has_dependants(transaction, home, evicted.id):
        return
    stub = _Stub(
        id=evicted.id,
        content="evicted",
        at=evicted.at,
        created_at=evicted.created_at,
        thread=thread,
        sources=evicted.sources,
        supports=getattr(evicted, "supports", ()) if evicted.needs_one_source else (),
    )
    _put_stub(transaction, home, stub, evicted.needs_one_source)


def trace_to_thread(
    transaction: Transaction, home: Partition, sources: Iterable[str], thread: str, now: datetime
) -> None:
    """Leave a stub in `thread` for each source that the store knows nothing of, such as a message not kept."""
    committed = Transaction(transaction.store, home.memory, home.namespace)
    partitions = [one for one in transaction.store.partitions(home.memory, home.namespace) if one.block]

    def is_known(id: str) -> bool:
        """A copy, such as a queued message, does not count: it will soon be gone."""
        held = filter(None, (committed.get(partition, id) for partition in partitions))
        if any(id not in codec.decode(record.body, _Supported).entry.sources for record in held):
            return True
        return any(record.key != id for _, record in links.follow(committed, home, links.prefix_for(id)))

    for id in sources:
        if not is_known(id):
            _put_stub(transaction, home, _Stub(id=id, content="not kept", at=now, created_at=now, thread=thread), False)


def _put_stub(transaction: Transaction, home: Partition, stub: _Stub, needs_one_source: bool) -> None:
    stubs = _beside(home, STUBS)
    record = Record(stub.id, codec.sort_key(stub.at), codec.encode(codec.Body(stub, (), needs_one_source)))
    links.put(transaction, stubs, record, links.names_of(stubs, (), stub.sources), transaction.get(stubs, stub.id))


def remove_derived(
    transaction: Transaction, home: Partition, source: str, now: datetime, may_touch: Callable[[Partition], bool]
) -> dict[Partition, list[str]]:
    """Remove what was drawn from `source`, and from that in turn, in the namespace of `home`."""
    removed: dict[Partition, list[str]] = {}
    pending = [source]
    while pending:
        source = pending.pop()
        for partition, record in links.follow(transaction, home, links.prefix_for(source)):
            if not may_touch(partition):
                continue
            body = codec.decode(record.body, dict)
            is_copy = record.key in body.entry["sources"]  # it shares the id of an entry that may well stay
            if body.needs_one_source and _keep_other_supports(body, source):
                rest = msgspec.structs.replace(record, body=codec.encode(body))
                names = links.names_of(partition, body.labels, body.entry["sources"])
                links.put(transaction, partition, rest, names, record)
                continue
            links.remove(transaction, partition, record)
            removed.setdefault(partition, []).append(record.key)
            if not is_copy:
                bury(transaction, home, record.key, now)
                pending.append(record.key)
    return removed


def _keep_other_supports(body: codec.Body[dict[Any, Any]], source: str) -> bool:
    """Take each support that needs `source` out of an entry. Returns whether any is left."""
    stored = msgspec.convert(body.entry, _Supported)
    left = [support for support in supports_of(stored.sources, stored.supports) if source not in support]
    body.entry["sources"], body.entry["supports"] = in_stored_form(left)
    return bool(left)


class _Supported(msgspec.Struct):
    sources: tuple[str, ...] = ()
    supports: tuple[tuple[str, ...], ...] = ()
