"""`Block.explain`. It asks the block's own `recall`, so it agrees with a reranker and with an override."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from crux_memory.blocks.scope import BlockScope, workspace_of
from crux_memory.model.entries import Entry, Hit
from crux_memory.model.why import Why, listed, quoted
from crux_memory.recall import explaining
from crux_memory.recall.explaining import Explanation
from crux_memory.recall.index import cache
from crux_memory.recall.index.index import Index
from crux_memory.recall.reasons.marking import Marker
from crux_memory.recall.selection import RecallOptions, Selection
from crux_memory.stores import Partition
from crux_memory.support.deepening import deepening
from crux_memory.support.validation import check_count, check_keywords, check_number, check_text

_FIRST_DEPTH = 100
ANY_SCORE = -1e15  # as `min_score`, it sets aside the block's own


def explain(
    scope: BlockScope,
    recall: Callable[..., Sequence[Hit[Any]]],
    partition: Partition,
    kind: type[Entry],
    entry: Entry,
    query: str | None,
    options: Mapping[str, Any],
    block_min_score: float | None,
) -> Explanation:
    check_keywords(options, tuple(RecallOptions.__annotations__))
    workspace = workspace_of(scope)
    text = "" if query is None else scope.redact(check_text(query, "the query"))
    # A filter is read more than once, so one that is a generator must be kept.
    filters: dict[str, Any]
    filters = {name: list(value) if isinstance(value, Iterator) else value for name, value in options.items()}
    limit = check_count(filters.pop("limit", 10), "limit")
    given_now, min_score = filters.pop("now", None), filters.pop("min_score", None)
    now = workspace.local_now(given_now)
    if min_score is not None:
        min_score = check_number(min_score, "min_score")
    elif text:
        min_score = block_min_score

    selection = Selection.parse(**filters, zone=workspace.timezone)

    def inspect(index: Index) -> tuple[list[str], Marker | None]:
        row = explaining.row_of(index, entry.id)
        if row is None:  # it is kept on another shelf, as a fact that has been replaced is
            return [], None
        failed = [name for name, passing in selection.masks(index).items() if not passing[row]]
        return failed, explaining.marker_for(index, row, text, now)

    def top(depth: int) -> Sequence[Hit[Any]]:
        return recall(scope, query, limit=depth, now=now, min_score=ANY_SCORE, **filters)

    excluded_by, marker = cache.with_index(workspace.transaction(), partition, kind, inspect)
    spellings = marker.words(f"{entry.content} {entry.keywords or ''}") if marker else ()
    words = [word.lower() for word in spellings]
    hits = () if excluded_by else deepening(top, _FIRST_DEPTH, lambda hit: hit.entry.id)
    for rank, hit in enumerate(hits, 1):
        if hit.entry.id == entry.id:
            if min_score is not None and hit.score < min_score:
                excluded_by.append("min_score")
            if rank > limit:
                excluded_by.append("limit")
            reasons = dict(sorted(hit.reasons.items(), key=lambda reason: -reason[1]))
            return Explanation(entry, rank, hit.score, reasons, words, excluded_by, hit.why)
    return Explanation(entry, None, None, {}, words, excluded_by, _why_unranked(marker, spellings, bool(excluded_by)))


def _why_unranked(marker: Marker | None, words: tuple[str, ...], is_filtered: bool) -> Why:
    if marker is None:
        return Why(("has been put aside, as a replaced fact is, and recall does not search there",))
    if words:
        mentions = f"mentions {listed(map(quoted, words))}"
        clause = mentions if is_filtered else f"{mentions}, but the block's own search does not return it"
    else:
        clause = "has none of the query's words" + ("" if is_filtered else ", and nothing else makes it a match")
    return Why((clause,), words, marker.spans)
