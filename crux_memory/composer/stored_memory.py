"""A memory as the command line and the inspector find it in a store, without the app's code."""

import contextlib
from collections.abc import Sequence
from typing import Any

import attrs

from crux_memory.blocks import BaseBlock, Block, catalog, stored_settings
from crux_memory.blocks.titles import TITLES
from crux_memory.composer import erasing
from crux_memory.composer.config import Config
from crux_memory.composer.memory import Memory
from crux_memory.composer.scope import Scope
from crux_memory.errors import NotFound
from crux_memory.model.entries import Entry
from crux_memory.records import codec, derivation
from crux_memory.stores import Store
from crux_memory.support.validation import check_name, check_text


def stored_memory(store: Store, id: str) -> Memory:
    """With the blocks that its app left in the store; or else a default set, and any others that have data."""
    config = Config.stored(store, id, Scope._of)
    if not config.blocks:
        defaults = catalog.default_blocks()
        known = {block.id for block in (*defaults, *config.bookkeeping, TITLES)}
        found = catalog.Catalog(store, id, defaults).owners(store.partitions(id))
        others = [block for block in found.values() if block.id not in known]
        config = attrs.evolve(config, blocks=(*defaults, *map(_shown_as_episodes, others)))
    return Memory(id, store, "{namespace}", config)


def _shown_as_episodes(block: BaseBlock) -> BaseBlock:
    """Entries of which nothing is known read best in time order, with their dates."""
    return block if block.purpose else type(catalog.default_for("episodes"))(block.id)


def default_block_ids(memory: Memory) -> Sequence[str]:
    """The ids of the blocks whose settings no app has chosen."""
    if memory.config.is_app or stored_settings.load(memory.store, memory.id):
        return []
    return [block.id for block in catalog.default_blocks()]


def custom_blocks(memory: Memory) -> Sequence[str]:
    """The ids of blocks that only stand in for a class of the app's."""
    return [] if memory.config.is_app else catalog.custom_ids(memory.store, memory.id)


def find(scope: Scope, id: str, prefer: str | None = None) -> tuple[BaseBlock, Entry]:
    """An entry with its block, wherever in the namespace it is."""
    check_name(id, "id")
    blocks = erasing.owners(scope._workspace)
    order = sorted(blocks.values(), key=lambda block: (block.id != prefer, block.purpose == "window"))
    for block in order:
        if isinstance(block, Block) and block.find_entry(scope, id):
            return block, block.get(scope, id)
    for partition in scope._workspace.partitions():  # on a side shelf
        block = blocks[partition.block]
        shelf = block.all_shelves().get(partition.kind)
        entry = block.shelf_of(scope, partition.kind, shelf.entry_type if shelf else Entry).all_threads().get(id)
        if entry and not derivation.is_trace(partition):
            return block, entry
    raise NotFound(f"the entry {id!r} was not found in {scope.namespace!r}")


def delete_whole(scope: Scope, blocks: Sequence[BaseBlock], name: str) -> Sequence[Entry]:
    """Delete what a user means by an id or a text, with its history. Returns those entries, the named one first."""
    name = check_text(name, "the id").strip()

    def step() -> Sequence[Entry]:
        found, hints = dict[str, Entry](), []
        for block in blocks:
            try:
                found |= {entry.id: entry for entry in block.to_forget(scope, name)}
            except NotFound as near_miss:
                hints.append(str(near_miss))
        if not found:
            hint = " ".join(hints) or "A search gives ids."
            raise NotFound(f"Nothing was deleted, since nothing has the id or exact text {name!r:.200}. {hint}")
        for id in found:
            with contextlib.suppress(NotFound):  # it was drawn from one before it, and went with that
                scope.delete(id)
        return list(found.values())

    return scope.atomically(step)


def own_fields(scope: Scope, block: BaseBlock, entry: Entry) -> dict[str, Any]:
    """The fields that an app's own entry type adds, as JSON's values. They can be read without the app's code."""
    is_ours = type(entry).__module__.startswith("crux_memory.")
    common = type(entry).__struct_fields__ if is_ours else Entry.__struct_fields__
    for partition in scope._workspace.partitions():
        record = scope.store.get(partition, entry.id) if partition.block == block.id else None
        stored = codec.decode(record.body, dict).entry if record else {}
        if stored.get("content") == entry.content:
            return {name: value for name, value in stored.items() if name not in common}
    return {}
