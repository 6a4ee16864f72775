"""Removing from all of a namespace's blocks, configured or not."""

import contextlib
import logging
import time

from crux_memory.blocks import bookkeeping, folding, removal
from crux_memory.blocks.base import BaseBlock
from crux_memory.blocks.block import Block
from crux_memory.blocks.catalog import Catalog
from crux_memory.blocks.workspace import LacksCode, Workspace
from crux_memory.errors import Conflict, InvalidInput, NotFound
from crux_memory.model.entries import Entry
from crux_memory.recall.index import cache
from crux_memory.records import derivation, sent_log
from crux_memory.stores import Drop, Partition, Summary, paging, protocol
from crux_memory.support.async_bridge import call_back


def catalog_of(workspace: Workspace) -> Catalog:
    return Catalog(workspace.store, workspace.memory_id, workspace.environment.blocks)


def owners(workspace: Workspace) -> dict[str, BaseBlock]:
    """The blocks that have data in this namespace, by id."""
    return catalog_of(workspace).owners(workspace.partitions())


def no_entry(id: str) -> NotFound:
    return NotFound(f"this namespace has no entry {id!r}")


def delete(workspace: Workspace, id: str) -> None:
    scope, home = workspace.scope, workspace.home

    def step() -> None:
        transaction = workspace.transaction()
        partitions = workspace.partitions()
        holders = [partition for partition in partitions if transaction.get(partition, id)]
        blocks = catalog_of(workspace).owners(partitions)
        for block in (blocks[id] for id in dict.fromkeys(partition.block for partition in holders)):
            if isinstance(block, Block) and block.find_entry(scope, id):
                block.delete(scope, id)
        for partition in holders:  # what is left is on side shelves
            blocks[partition.block].shelf_of(scope, partition.kind, Entry).all_threads().delete(id)
        if not removal.delete_derived(workspace, home, id) and not holders:
            workspace.refuse_if_shared("delete from")
            raise missing
        if folding.among(blocks.values()):  # a message that was evicted is still in the app's transcript
            derivation.bury(transaction, home, id, workspace.now())

    missing = no_entry(id)
    if not workspace.partitions():  # a step would put a forgotten namespace's name back in the store's log
        workspace.refuse_if_shared("delete from")
        raise missing
    workspace.atomically(step)


def clear_thread(workspace: Workspace) -> None:
    def step() -> None:
        for block in (*workspace.own_blocks(), bookkeeping.SESSIONS):
            block.clear_thread(workspace.scope)
        sent_log.erase_thread(workspace.transaction(), workspace.thread)

    hooks_of_the_app = any(block.app_code for block in workspace.own_blocks())
    if hooks_of_the_app or workspace.partitions():
        workspace.atomically(step)


def forget(workspace: Workspace) -> int:
    """Erase the namespace, and return how many entries it had."""
    if workspace.thread is not None:
        raise InvalidInput("forget() erases all threads, so its scope has none; see delete_thread() and clear_thread()")
    if workspace.transaction().is_open:
        raise InvalidInput("forget() cannot be undone, so it cannot be part of a transaction")
    started, store, memory, namespace = time.perf_counter(), workspace.store, workspace.memory_id, workspace.namespace
    workspace.refuse_if_shared("erase")
    size = catalog_of(workspace).totals(namespace).total()
    try:
        while True:
            told_of = _tell_blocks(workspace)
            with contextlib.suppress(Conflict):  # one of them has more entries to hear of
                store.commit([Drop(memory, namespace)], told_of)
                break
    finally:
        cache.discard(store, memory, namespace)
    workspace.announce("forget", (), started)
    return size


def _tell_blocks(workspace: Workspace) -> dict[tuple[Partition, str | None], int]:
    """Call the `on_remove` hooks, and return the heads of the partitions that they were told of.

    They come before the erasing, since nothing may be left afterwards with which to try them again.
    """
    store, told_of = workspace.store, dict[tuple[Partition, str | None], int]()
    stored = store.partitions(workspace.memory_id, workspace.namespace)
    configured = {block.id: block for block in workspace.own_blocks()}
    for block in (owners(workspace) | configured).values():
        if not block.hears_removals:
            continue
        shelves = {*block.all_shelves(), *(partition.kind for partition in stored if partition.block == block.id)}
        own = [Partition(workspace.memory_id, workspace.namespace, block.id, kind) for kind in sorted(shelves)]
        told_of |= {(partition, None): stored.get(partition, Summary(0, 0)).head for partition in own}
        pages = (
            page for partition in own if partition in stored for page in paging.pages(store, partition, protocol.PAGE)
        )
        ids = [record.key for page in pages for record in page] + removal.unheard_ids(workspace, block)
        try:
            call_back(block.on_remove, workspace.scope, list(dict.fromkeys(ids)), "forget")
        except LacksCode:
            logging.getLogger("crux_memory").warning("%r hears of a forget only in the app, as with --app", block)
        except Exception as error:
            error.add_note(f"{block!r} failed to act on the forget, so nothing is erased yet; call forget() again")
            raise
    return told_of
