"""Paging through a search. The ranking may change between two clicks, so a search remembers what it has shown."""

import functools
import secrets
import threading
from datetime import datetime
from typing import Any

import attrs

from crux_memory.blocks import Block
from crux_memory.inspector.visit import PAGE_SIZE, Values, Visit, page_of
from crux_memory.model.entries import Hit

_SEARCHES_KEPT = 64


@attrs.define
class _Search:
    #: The ids that have been given a place, in order.
    placed: list[str] = attrs.Factory(list)
    #: When it began. Recency and words such as "yesterday" count from then on every page.
    began: datetime | None = None
    lock: threading.Lock = attrs.Factory(threading.Lock)


@functools.lru_cache(_SEARCHES_KEPT)
def _search_for(*key: str) -> _Search:
    return _Search()


def hits(visit: Visit, block: Block[Any]) -> Values:
    """One page of hits. The pager passes `search_id` on, and a new page takes the best hits that have no place yet."""
    scope, offset = visit.home_of(block), visit.number("offset", 0)
    search_id, end = visit.params.get("search") or secrets.token_hex(6), offset + PAGE_SIZE
    search = _search_for(search_id, scope.memory_id, scope.namespace, block.id, visit.query)
    with search.lock:
        search.began = search.began or scope.local(scope.now())
        # An app's own `recall` need not take `now`.
        options: dict[str, Any] = {"now": search.began} if type(block).recall is Block.recall else {}
        recalled = block.recall(scope, visit.query, limit=max(end, len(search.placed)) + 1, **options)
        by_id = {hit.entry.id: hit for hit in recalled if hit.score}
        placed = set(search.placed)
        in_order = search.placed + [id for id in by_id if id not in placed]
        search.placed = in_order[: max(end, len(placed))]
    shown = []
    for id in in_order[offset:end]:
        if id in by_id:
            shown.append(by_id[id])
        elif entry := block.shelf(scope).get(id):  # it has sunk since it was given this place
            shown.append(Hit(entry, 0.0))
    return page_of(shown, offset, len(in_order) > end) | {"search_id": search_id}
