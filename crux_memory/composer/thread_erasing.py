"""Deleting a thread from every shelf of a namespace, and working out beforehand what a delete would take."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from crux_memory.blocks import BaseBlock, Block, Shelf, bookkeeping, removal
from crux_memory.blocks.workspace import Workspace
from crux_memory.composer import erasing
from crux_memory.model.entries import Entry
from crux_memory.model.results import Results
from crux_memory.model.threads import Deletion
from crux_memory.recall.index import rosters
from crux_memory.records import codec, derivation, links, sent_log
from crux_memory.stores import Partition, Record

#: A thread with no more entries than this goes in one commit. A larger one goes in several, to bound the memory used.
ONE_COMMIT = 2000

#: For each id, the partitions from which it is to go.
Holders = Mapping[str, Sequence[Partition]]


def delete(workspace: Workspace) -> int:
    """Delete the workspace's thread, and return how many entries went from the shelves that count."""
    if workspace.transaction().is_open:
        return workspace.atomically(lambda: _delete_in_transaction(workspace))
    if not workspace.store.partitions(workspace.memory_id, workspace.namespace):
        return 0  # a step would put a forgotten namespace's name back in the store's log
    # Once this has committed, no work that is under way can add to the thread, so what is found next is all of it.
    workspace.atomically(lambda: _end(workspace))
    return _delete_entries(workspace)


def _end(workspace: Workspace) -> None:
    workspace.transaction().end_thread(workspace.thread or "")
    sent_log.erase_thread(workspace.transaction(), workspace.thread)


def _delete_in_transaction(workspace: Workspace) -> int:
    """Others can add to the thread until the caller's transaction commits. If they do, this step runs again."""
    _end(workspace)
    guard_shelves(workspace)
    return _delete_entries(workspace)


def guard_shelves(workspace: Workspace) -> None:
    """Within a step: have it run again if anyone writes to a shelf of the namespace before it commits."""
    declared = [
        Partition(workspace.memory_id, workspace.namespace, block.id, shelf)
        for block in workspace.own_blocks()
        for shelf in block.all_shelves()
    ]
    for partition in {*workspace.partitions(), *declared}:
        workspace.transaction().guard(partition)


def _delete_entries(workspace: Workspace) -> int:
    blocks = erasing.owners(workspace)
    holders = _entries_of_thread(workspace, blocks)
    stubs = _stubs(workspace)

    def delete_one(id: str) -> int:
        draft = workspace.transaction().draft
        start = draft.savepoint()
        for partition in holders[id]:
            if partition != stubs:
                _delete_from(workspace, blocks[partition.block], partition, id)
        _delete_stub(workspace, id)  # it may have been evicted since it was found
        gone = (partition for partition, key in draft.changed_since(start) if draft.staged[partition][key] is None)
        return sum(_counts(blocks, partition) for partition in gone)

    return removal.in_batches(workspace, holders, delete_one, ONE_COMMIT)


def _entries_of_thread(workspace: Workspace, blocks: Mapping[str, BaseBlock]) -> Holders:
    """The thread's own entries on every shelf, and those that a block says it drew from the thread."""
    transaction, holders = workspace.transaction(), dict[str, list[Partition]]()
    partitions = [partition for partition in workspace.partitions() if not _outlasts_threads(partition)]
    # Ranked shelves come first, so that what was drawn from a message is reported as derived from it.
    for partition in sorted(partitions, key=lambda partition: (partition.kind != codec.ENTRIES, partition)):
        for member in rosters.by_thread(transaction, partition).get(workspace.thread, ()):
            holders.setdefault(member.id, []).append(partition)
    for block in blocks.values():
        if workspace.namespace_of(block) == workspace.namespace:
            own = [partition for partition in partitions if partition.block == block.id]
            for id in block.drawn_from_thread(workspace.scope):
                holders.setdefault(id, []).extend(partition for partition in own if transaction.get(partition, id))
    return holders


def _outlasts_threads(partition: Partition) -> bool:
    """Receipts and tombstones are hashes. They stay, or a retry would bring a deleted message back."""
    kinds = (bookkeeping.Bookkeeper.receipts.name, derivation.TOMBSTONES)
    return partition.block == derivation.BOOKKEEPER and partition.kind in kinds


def _delete_from(workspace: Workspace, block: BaseBlock, partition: Partition, id: str) -> None:
    """Through the block's own `delete` if it knows the entry, since that also removes the entry's parts."""
    scope, shelf = workspace.scope, Shelf(workspace, block, partition, Entry)
    stored = shelf.get(id)
    if stored is None:
        return
    if isinstance(block, Block) and workspace.namespace_of(block) == workspace.namespace:
        known = block.find_entry(scope, id)
        if known and known.thread == stored.thread:
            block.delete(scope, id)
    shelf.delete(id)


def _stubs(workspace: Workspace) -> Partition:
    return Partition(workspace.memory_id, workspace.namespace, derivation.BOOKKEEPER, derivation.STUBS)


def _delete_stub(workspace: Workspace, id: str) -> None:
    stubs = bookkeeping.BOOKKEEPER.stubs(workspace.scope)
    stub = stubs.get(id)
    if stub is None or stub.thread != workspace.thread:
        return
    if workspace.present([id]):  # the id has been used again elsewhere, and what cites it now is not this thread's
        stubs.remove(id)
    else:
        stubs.delete(id)


def _counts(blocks: Mapping[str, BaseBlock], partition: Partition) -> bool:
    """Whether a partition's entries count towards a block's size."""
    block = blocks.get(partition.block)
    shelf = block.all_shelves().get(partition.kind) if block else None
    return shelf is not None and shelf.counts


def preview_thread(workspace: Workspace) -> Deletion:
    blocks = erasing.owners(workspace)
    holders, stubs = _entries_of_thread(workspace, blocks), [_stubs(workspace)]
    used_again = workspace.present(id for id, partitions in holders.items() if partitions == stubs)
    return _rehearse(workspace, blocks, {id: found for id, found in holders.items() if id not in used_again})


def preview_entry(workspace: Workspace, id: str) -> Deletion:
    transaction, partitions = workspace.transaction(), workspace.partitions()
    holders = [partition for partition in partitions if transaction.get(partition, id)]
    if not holders and not derivation.has_dependants(transaction, _stubs(workspace), id):
        raise erasing.no_entry(id)
    return _rehearse(workspace, erasing.owners(workspace), {id: holders})


def _rehearse(workspace: Workspace, blocks: Mapping[str, BaseBlock], holders: Holders) -> Deletion:
    """Stage the removals, note what changed, and take them back. No block's `delete` runs: it may act elsewhere."""

    def step() -> Deletion:
        transaction, home, now = workspace.transaction(), _stubs(workspace), workspace.now()
        draft = transaction.draft
        start = draft.savepoint()
        for id, partitions in holders.items():
            for partition in partitions:
                if record := transaction.get(partition, id):
                    links.remove(transaction, partition, record)
            derivation.remove_derived(transaction, home, id, now, workspace.may_touch)
        after = {
            (partition, key): draft.get(partition, key)
            for partition, key in draft.changed_since(start)
            if partition.block in blocks and not derivation.is_trace(partition)
        }
        draft.roll_back(start)
        removed = [(place[0], draft.get(*place)) for place, record in after.items() if record is None]
        kept = [(place[0], draft.get(*place)) for place, record in after.items() if record]
        counts = Counter(partition.block for partition, _ in removed if _counts(blocks, partition))
        return Deletion(dict(counts), _by_shelf(blocks, removed), _by_shelf(blocks, kept))

    return workspace.atomically(step) if holders else Deletion({}, {}, {})


def _by_shelf(
    blocks: Mapping[str, BaseBlock], records: Iterable[tuple[Partition, Record | None]]
) -> dict[tuple[str, str], Results[Entry]]:
    found: dict[tuple[str, str], list[Entry]] = {}
    for partition, record in records:
        if record:
            shelf = blocks[partition.block].all_shelves().get(partition.kind)
            entry = codec.decode(record.body, shelf.entry_type if shelf else Entry).entry
            found.setdefault((partition.block, partition.kind), []).append(entry)
    return {place: Results(entries) for place, entries in found.items()}
