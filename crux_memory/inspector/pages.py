"""What each page shows. A page's function gathers the values for the template of the same name."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import attrs

from crux_memory.blocks import BaseBlock, Block, stored_settings
from crux_memory.blocks.catalog import Catalog
from crux_memory.blocks.tasks.model import Task
from crux_memory.blocks.tasks.tracker import TaskTracker
from crux_memory.composer import stored_memory
from crux_memory.composer.scope import Scope
from crux_memory.errors import NotFound
from crux_memory.inspector.playground import playground
from crux_memory.inspector.review import proposals, review
from crux_memory.inspector.visit import PAGE_SIZE, Redirect, Values, Visit, stored_entries
from crux_memory.model.entries import Entry
from crux_memory.records import codec, removal_log

_COUNTS_KEPT = 1000


def home(visit: Visit) -> Values:
    store = visit.given.store
    rows = [
        (id, name, counts)
        for id in stored_settings.memories(store)
        for name, counts in Catalog(store, id).sizes().items()
        if visit.query.casefold() in f"{id} {name}".casefold()
    ]
    return {"store": getattr(store, "path", store), "total": len(rows), **visit.sliced(rows)}


def namespace(visit: Visit) -> Values:
    scope, custom = visit.scope, stored_memory.custom_blocks(visit.memory)
    overdue = {block.id: _count_overdue(scope, block) for block in visit.blocks if block.id not in custom}
    sweeps = removal_log.last_sweeps(scope.store, scope.memory_id)
    return {**visit.frame(), "overdue": overdue, "sweeps": sweeps, "removals": _removals(scope)[:5]}


#: Counting may read every entry, so a count is kept until the namespace changes or the minute is over.
_overdue_counts: dict[object, int] = {}


def _count_overdue(scope: Scope, block: BaseBlock) -> int:
    heads = frozenset(scope.store.partitions(scope.memory_id, scope.namespace).items())
    settings = repr(attrs.asdict(block, recurse=False))
    key = hash((id(scope.store), settings, heads, scope.now().replace(second=0, microsecond=0)))
    if len(_overdue_counts) > _COUNTS_KEPT:
        _overdue_counts.clear()
    count = _overdue_counts.get(key)
    if count is None:
        count = _overdue_counts[key] = block.sweep(scope, dry_run=True)
    return count


def _removals(scope: Scope) -> Sequence[removal_log.Removal]:
    return removal_log.removals(scope.store, scope.memory_id, scope.namespace)


def removals(visit: Visit) -> Values:
    return {**visit.frame(), "kept": removal_log.KEPT, **visit.sliced(_removals(visit.scope))}


def block(visit: Visit) -> Values:
    scope, chosen = visit.scope, next((one for one in visit.blocks if one.id == visit.params.get("block")), None)
    if chosen is None:
        raise NotFound(f"this namespace has no block {visit.params.get('block')!r}")
    stored = scope.store.partitions(scope.memory_id, scope.namespace)
    sizes = {partition.kind: summary.size for partition, summary in stored.items() if partition.block == chosen.id}
    side_shelves = {name: size for name, size in sorted(sizes.items()) if size and name != codec.ENTRIES}
    shelf_name = visit.params.get("shelf") or _main_shelf(chosen, side_shelves, codec.ENTRIES in sizes)
    is_ranked = shelf_name == codec.ENTRIES and isinstance(chosen, Block)
    values = {**visit.frame(), "block": chosen, "searchable": is_ranked, "shelves": side_shelves, "shelf": shelf_name}
    if is_ranked and visit.query:
        return values | visit.paged(functools.partial(_hits, scope, chosen, visit.query))
    if is_ranked and chosen.purpose == "tasks":
        return values | _tasks(visit, cast("TaskTracker", chosen))
    declared = chosen.all_shelves().get(shelf_name)
    shelf = chosen.shelf_of(scope, shelf_name, declared.entry_type if declared else Entry)
    return values | visit.paged(shelf.all_threads().newest)


def _main_shelf(block: BaseBlock, side_shelves: Mapping[str, int], has_ranked: bool) -> str:
    """The shelf that a block's page opens on: the ranked one, or else the first that counts, or else any."""
    counted = [name for name, shelf in block.all_shelves().items() if shelf.counts]
    if has_ranked or block.purpose == "tasks":
        return codec.ENTRIES
    return next((name for name in [*counted, *side_shelves] if name in side_shelves), codec.ENTRIES)


def _hits(scope: Scope, block: Any, query: str, limit: int, offset: int) -> Sequence[Any]:
    return [hit for hit in block.recall(scope, query, limit=offset + limit)[offset:] if hit.score]


def _tasks(visit: Visit, tracker: TaskTracker) -> Values:
    scope, archived = visit.scope, bool(visit.params.get("archived"))
    tasks = visit.paged(lambda limit, offset: tracker.list(scope, limit=limit, offset=offset, archived=archived))
    return tasks | {"stats": tracker.stats(scope), "patterns": tracker.patterns(scope, limit=8)}


def entry(visit: Visit) -> Values:
    scope = visit.scope
    owner, found = stored_memory.find(scope, visit.params.get("id", ""), visit.params.get("block"))
    sources = dict.fromkeys(found.sources[:PAGE_SIZE]) | stored_entries(scope, found.sources[:PAGE_SIZE])
    history = owner.versions(scope, found) if isinstance(owner, Block) else ()
    values = {"block": owner, "entry": found, "is_task": isinstance(found, Task), "sources": sources}
    return {
        **visit.frame(),
        **values,
        "history": history[:100],
        "own_fields": stored_memory.own_fields(scope, owner, found),
    }


PAGES: Mapping[str, Callable[[Visit], Values]] = {
    page.__name__: page for page in (home, namespace, removals, block, entry, playground, proposals)
}
#: What a form that is posted to each page does.
ACTIONS: Mapping[str, Callable[[Visit, Mapping[str, str]], Redirect]] = {"proposals": review}
