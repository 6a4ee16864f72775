"""What follows when an entry is removed: the log, the event, the block's hook, and the entries drawn from it."""

import functools
import itertools
import uuid
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, Literal, TypeVar

import msgspec

from crux_memory.blocks.workspace import LacksCode, Owner, Workspace
from crux_memory.records import codec, derivation, removal_log
from crux_memory.stores import Partition, Record
from crux_memory.support.async_bridge import call_back

T = TypeVar("T")
#: Why entries were removed. "derived" is a delete that followed from another.
Reason = Literal["delete", "derived", "evict", "clear", "forget"]

#: The kind of partition that holds the removals which a block has yet to hear of.
NOTICES = "notices"
_BATCH = 500


class _Notice(msgspec.Struct):
    block: str
    reason: Reason
    ids: list[str]


def note(
    workspace: Workspace, home: Partition, block: Owner | None, reason: Reason, ids: list[str], **more: Any
) -> None:
    """Within a step: say that entries have been removed from the block of `home`."""
    if home.block == derivation.BOOKKEEPER:  # its records are not entries that anyone would miss
        return
    transaction = workspace.transaction()
    removal = removal_log.Removal(reason, home.block, workspace.now(), len(ids), ids)
    removal_log.note_removal(transaction, home.memory, home.namespace, removal)
    limits = block.gc_policy if block else {}
    op = "delete" if reason == "derived" else reason
    workspace.announce(op, ids, namespace=home.namespace, block=home.block, **limits, **more)

    listeners = [one for one in (workspace.block(home.block), block) if one and one.hears_removals]
    if listeners:
        notices, key = home._replace(block="", kind=NOTICES), uuid.uuid4().hex
        body = codec.encode(_Notice(home.block, reason, ids))
        transaction.stage(notices, key, Record(key, codec.sort_key(removal.at), body))
        staged = transaction.draft.staged[notices]  # by the commit, it has this transaction's later notices too
        workspace.later(lambda: deliver(workspace, listeners[0], staged), key=(notices, home.block))


def _notices(workspace: Workspace, block: Owner, keys: Collection[str] | None = None) -> dict[str, _Notice]:
    """A block's notices by key, oldest first: those with these keys, or all."""
    store, home = workspace.store, _home(workspace, block)
    records = store.scan(home) if keys is None else filter(None, (store.get(home, key) for key in keys))
    notices = {record.key: msgspec.json.decode(record.body, type=_Notice) for record in records}
    return {key: notice for key, notice in notices.items() if notice.block == block.id}


def _home(workspace: Workspace, block: Owner) -> Partition:
    return Partition(workspace.memory_id, workspace.namespace_of(block), "", NOTICES)


def unheard_ids(workspace: Workspace, block: Owner) -> list[str]:
    return [id for notice in _notices(workspace, block).values() for id in notice.ids]


def deliver(workspace: Workspace, block: Owner, keys: Collection[str] | None = None) -> None:
    """Call a block's `on_remove` for these notices, or for all of its own. One that fails stays for `flush`."""
    home, notices = _home(workspace, block), _notices(workspace, block, keys)

    def strike_off(heard: Sequence[str]) -> None:
        transaction = workspace.transaction()
        for key in heard:
            if transaction.get(home, key):
                transaction.stage(home, key, None)

    for reason, run in itertools.groupby(notices, lambda key: notices[key].reason):
        heard = list(run)
        ids = [id for key in heard for id in notices[key].ids]
        if keys is None:  # these are old, and an id may have been written again since
            ids = [id for id in ids if not _holds(workspace, block, id)]
        try:
            call_back(block.on_remove, workspace.scope, ids, reason)
        except LacksCode:
            return
        except Exception as error:
            workspace.report_failure(block, "failed to act on a removal, which flush() will tell it again", error, ids)
            raise
        if workspace.store.get(home, heard[0]):
            workspace.atomically(functools.partial(strike_off, heard))


def _holds(workspace: Workspace, block: Owner, id: str) -> bool:
    partitions = workspace.store.partitions(workspace.memory_id, workspace.namespace_of(block))
    return any(workspace.store.get(partition, id) for partition in partitions if partition.block == block.id)


def delete_derived(workspace: Workspace, home: Partition, id: str) -> bool:
    """Within a step: remove what was drawn from an entry in the namespace of `home`. Returns whether there was any."""
    removed = derivation.remove_derived(workspace.transaction(), home, id, workspace.now(), workspace.may_touch)
    for partition, ids in removed.items():
        note(workspace, partition, workspace.block(partition.block), "derived", ids)
    return bool(removed)


def in_batches(workspace: Workspace, items: Iterable[T], remove: Callable[[T], int], most: int = _BATCH) -> int:
    """Call `remove` on each item, in steps of up to `most` at a time. Returns how many it said that it had removed."""
    pending, total, size = list(items), 0, most
    if pending and workspace.transaction().is_open:  # it may be staged again, and must then do all that it did before
        return workspace.atomically(lambda: sum(map(remove, pending)))
    pending.reverse()
    while pending:
        removed, looked_at = workspace.atomically(_Batch(pending[-size:][::-1], remove).step)
        del pending[-looked_at:]
        size = min(2 * looked_at, most)
        total += removed
    return total


class _Batch:
    """A step that takes fewer items each time that it loses a race, so that a busy user cannot starve it."""

    def __init__(self, items: list[T], remove: Callable[[T], int]) -> None:
        self._items, self._remove, self._size = items, remove, len(items)

    def step(self) -> tuple[int, int]:
        items = self._items[: self._size]
        self._size = max(self._size // 4, 1)
        return sum(map(self._remove, items)), len(items)
