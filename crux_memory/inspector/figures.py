"""Figures that may take a read of a whole block. Each is kept until the block changes or the minute is over."""

from collections.abc import Callable, Collection
from typing import Any, TypeVar, cast

import attrs

from crux_memory.blocks import BaseBlock, Block
from crux_memory.blocks.base import overdue
from crux_memory.composer.scope import Scope
from crux_memory.model.entries import Entry
from crux_memory.stores import Store

R = TypeVar("R")

_MOST_KEPT = 64
#: Each figure comes with its store, so that no other store can be given the `id` in its key.
_kept: dict[object, tuple[Store, Any]] = {}


def kept(scope: Scope, block: BaseBlock, name: str, work_out: Callable[[], R]) -> R:
    """What `work_out` gives for a block. `name` tells one figure from another."""
    stored = scope.store.partitions(scope.memory_id, scope.namespace)
    heads = frozenset(item for item in stored.items() if item[0].block == block.id)
    settings = repr(attrs.asdict(block, recurse=False))
    key = (id(scope.store), name, settings, heads, scope.now().replace(second=0, microsecond=0))
    found = _kept.get(key)
    if found is None:
        if len(_kept) >= _MOST_KEPT:
            _kept.clear()
        found = _kept[key] = scope.store, work_out()
    return cast("R", found[1])


def overdue_count(scope: Scope, block: BaseBlock) -> int:
    return kept(scope, block, "overdue", lambda: block.sweep(scope, dry_run=True))


def overdue_ids(scope: Scope, block: BaseBlock, shelf_name: str) -> Collection[str]:
    """The ids that a sweep would evict from a shelf."""

    def work_out() -> Collection[str]:
        side = block.side_shelves().get(shelf_name)
        if side is None or not side.expires:
            return {entry.id for entry in block.overdue(scope)} if isinstance(block, Block) else ()
        max_entries = block.max_entries if side.counts else None
        if block.retention is None and max_entries is None:
            return ()
        entries = block.shelf_of(scope, shelf_name, Entry).all_threads().each()
        return {entry.id for entry in overdue(entries, scope.now(), block.retention, max_entries)}

    return kept(scope, block, f"overdue in {shelf_name}", work_out)
