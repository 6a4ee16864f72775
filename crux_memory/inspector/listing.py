"""A block's page: its entries, or the hits of a search."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from crux_memory.blocks import BaseBlock, Block
from crux_memory.composer import stored_memory
from crux_memory.errors import NotFound
from crux_memory.inspector import figures, searching, tasks
from crux_memory.inspector.visit import PAGE_SIZE, Values, Visit
from crux_memory.model import namespaces
from crux_memory.model.entries import Entry
from crux_memory.records import codec


def block(visit: Visit) -> Values:
    chosen = next((one for one in visit.blocks if one.id == visit.params.get("block")), None)
    if chosen is None:
        raise NotFound(f"this namespace has no block {visit.params.get('block')!r}")
    scope = visit.home_of(chosen)
    stored = scope.store.partitions(scope.memory_id, scope.namespace)
    sizes = {partition.kind: summary.size for partition, summary in stored.items() if partition.block == chosen.id}
    side_shelves = {name: size for name, size in sorted(sizes.items()) if size and name != codec.ENTRIES}
    shelf_name = visit.params.get("shelf") or _main_shelf(chosen, side_shelves, codec.ENTRIES in sizes)
    if shelf_name not in (codec.ENTRIES, *sizes, *chosen.all_shelves()):
        raise NotFound(f"the block {chosen.id!r} has no shelf {shelf_name!r:.60}")
    is_ranked = shelf_name == codec.ENTRIES and isinstance(chosen, Block)
    is_tasks = is_ranked and chosen.purpose == "tasks"
    values = {**visit.frame(), "block": chosen, "searchable": is_ranked, "shelves": side_shelves, "shelf": shelf_name}
    values |= {"query": visit.query, "elsewhere": () if sizes else _other_homes(visit, chosen)}
    if is_ranked and visit.query:
        search = tasks.search if is_tasks else searching.hits
        return values | search(visit, cast("Block[Any]", chosen))
    if chosen.id not in stored_memory.custom_blocks(visit.memory):
        values["overdue_ids"] = figures.overdue_ids(scope, chosen, shelf_name)
    if is_tasks:
        return values | tasks.listed(visit, chosen)
    declared = chosen.all_shelves().get(shelf_name)
    shelf = chosen.shelf_of(scope, shelf_name, declared.entry_type if declared else Entry)
    return values | visit.paged(shelf.all_threads().newest) | {"total": sizes.get(shelf_name, 0)}


def _main_shelf(block: BaseBlock, side_shelves: Mapping[str, int], has_ranked: bool) -> str:
    """The shelf that a block's page opens on: the ranked one, or else the first that counts, or else any."""
    counted = [name for name, shelf in block.all_shelves().items() if shelf.counts]
    if has_ranked or block.purpose == "tasks":
        return codec.ENTRIES
    return next((name for name in [*counted, *side_shelves] if name in side_shelves), codec.ENTRIES)


def _other_homes(visit: Visit, block: BaseBlock) -> Sequence[str]:
    """The first namespaces that hold a block which is shared by a rule such as "team:{team_id}"."""
    if block.namespace is None or not namespaces.needs_input(block.namespace):
        return ()
    stored = visit.scope.store.partitions(visit.scope.memory_id)
    return sorted({partition.namespace for partition in stored if partition.block == block.id})[:PAGE_SIZE]
