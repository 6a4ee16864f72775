"""Entries that a block never offered to a prompt: finding them, and saying why. This searches the block again."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from crux_memory.blocks import BaseBlock, Block, BlockScope
from crux_memory.blocks.explaining import ANY_SCORE
from crux_memory.model.entries import Entry, Hit
from crux_memory.model.why import Why, quoted
from crux_memory.recall.evidence.arranging import LEAST_SHARE
from crux_memory.recall.evidence.messages import is_small_talk
from crux_memory.recall.reasons.explainer import Explainer
from crux_memory.recall.reasons.marking import Marker
from crux_memory.recall.text import words
from crux_memory.renderers.offers import Part
from crux_memory.renderers.verdicts import Cause, Verdict
from crux_memory.support.deepening import deepening

_BEST = 30  # so many of a block's hits are accounted for unasked
_MOST_NAMED = 5  # entries that some words may stand for
_PUT_ASIDE_READ = 1000  # side shelves have no index, so only their newest entries are searched


def _recall(block: BaseBlock, scope: BlockScope, query: str, limit: int) -> list[Hit[Any]]:
    """The matches, whatever the block's `min_score`. As in a prompt, a failing model is done without."""
    if not isinstance(block, Block) or not query.strip():
        return []
    hits = scope.unguarded(lambda: block.recall(scope, query, limit=limit, min_score=ANY_SCORE))
    return [hit for hit in hits if "recent" not in hit.reasons]


def best_matches(part: Part) -> list[Entry]:
    """The entries that a reader might have expected of a section that goes by the query."""
    if part.blank.error or part.block.purpose == "window" or part.block.render == "recent":
        return []
    return [hit.entry for hit in _recall(part.block, part.scope, part.query, _BEST)]


def named_by(scope: BlockScope, wanted: str, settled: Sequence[Verdict]) -> list[tuple[str, Entry]]:
    """The entry with this id, or else those that have the most of these words. Each comes with its block's id."""
    found = [(verdict.block, verdict.entry) for verdict in settled]
    for block in scope.blocks:
        found += [(block.id, entry) for _, entry in _put_aside(block, scope)]
        if isinstance(block, Block) and wanted.isprintable() and (entry := block.find_entry(scope, wanted)):
            found.append((block.id, entry))
    if with_the_id := {block: entry for block, entry in found if entry.id == wanted}:
        return list(with_the_id.items())

    marker = Marker(words.terms(words.split(wanted)))

    def closeness(entry: Entry, matched: Sequence[str]) -> tuple[bool, int]:
        return _plain(wanted) in _plain(entry.content), len(matched)

    scored = [(closeness(entry, marker.words(entry.content)), block, entry) for block, entry in found]
    for block in scope.blocks:  # recall also knows other forms and spellings of the words
        hits = _recall(block, scope, wanted, _BEST)
        scored += [(closeness(hit.entry, hit.why.words), block.id, hit.entry) for hit in hits]
    best = max((score for score, _, _ in scored), default=(False, 0))
    # Of a shown entry's forms, the one in the prompt comes first and is kept.
    closest: dict[tuple[str, str], Entry] = {}
    for score, block_id, entry in scored:
        if score == best and any(best):
            closest.setdefault((block_id, entry.id), entry)
    return [(block_id, entry) for (block_id, _), entry in closest.items()][:_MOST_NAMED]


def _put_aside(block: BaseBlock, scope: BlockScope) -> Iterator[tuple[str, Entry]]:
    """Entries of the block's own type on its side shelves, such as past facts, each with its shelf's name."""
    if isinstance(block, Block) and block.entry_type is not Entry:
        for name, shelf in block.side_shelves().items():
            if issubclass(shelf.entry_type, block.entry_type):
                yield from (
                    (name, one) for one in block.shelf_of(scope, name, shelf.entry_type).newest(_PUT_ASIDE_READ)
                )


def _plain(text: str) -> str:
    return " ".join(text.casefold().split()).rstrip(".!?。！？")


class Ranking:
    """One block's hits for a prompt's query, read only as far as they are needed."""

    def __init__(self, part: Part) -> None:
        self._part = part
        recall = functools.partial(_recall, part.block, part.scope, part.query)
        self._unread = deepening(recall, _BEST, lambda hit: hit.entry.id)
        self._places: dict[str, tuple[int, Hit[Any]]] = {}

    def verdict(self, entry: Entry, shown: int) -> Verdict:
        """`shown` is how many entries the block's section has."""
        block = self._part.blank.block
        if clause := self._barred(entry):
            return Verdict(entry, block, "filtered", Why((clause,)))
        rank, hit = self._place_of(entry)
        cause, clause = self._obstacle(entry, rank, hit, shown)
        if hit is None:
            return Verdict(entry, block, cause, Why((clause,)))
        why = hit.why
        return Verdict(entry, block, cause, why.saying(clause, *why.clauses[:1]), hit.reasons)

    def _place_of(self, entry: Entry) -> tuple[int, Hit[Any] | None]:
        while entry.id not in self._places and (hit := next(self._unread, None)):
            self._places[hit.entry.id] = (len(self._places) + 1, hit)
        return self._places.get(entry.id, (0, None))

    def _barred(self, entry: Entry) -> str | None:
        """What keeps it out of this scope's prompts whatever the query is."""
        block, scope = self._part.block, self._part.scope
        if self._part.blank.error:
            return "is in a block that failed to make its section"
        if isinstance(block, Block) and block.shelf(scope).get(entry.id) is None:
            if successor := block.successor(scope, entry):
                return f"was replaced by {quoted(successor.content)}"
            shelf = next((name for name, other in _put_aside(block, scope) if other.id == entry.id), None)
            if shelf == "proposals":
                return "awaits review"
            return f"is kept in the block's {shelf or 'other records'}, which prompts do not draw on"
        if block.purpose == "window" and entry.thread != scope.thread:
            return "belongs to another thread"
        return None

    def _obstacle(self, entry: Entry, rank: int, hit: Hit[Any] | None, shown: int) -> tuple[Cause, str]:
        part, block = self._part, self._part.block
        is_conversation = block.purpose == "episodes"
        offered = [line.whole for bid in part.lot.bids for line in bid.lines]
        said = (entry.caption, _plain(entry.content))
        if any((other.caption, _plain(other.content)) == said for other in offered):
            return "repeat", "repeats another entry, which stands for both"
        if block.purpose == "window" or block.render == "recent" or not part.query.strip():
            is_cut_by_budget = part.blank.has_more and shown != block.limit
            return "budget" if is_cut_by_budget else "limit", "is older than the latest entries, which this block shows"
        if is_conversation and is_small_talk(part.query):
            return "filtered", "is not looked for, since the message is small talk"
        if hit is None:
            if type(block).recall is not Block.recall:  # type: ignore[attr-defined]
                return "filtered", "is not among what the block's own search returns"
            return "weak", "does not match the query"
        if block.min_score is not None and hit.score < block.min_score:
            return "filtered", f"scores {hit.score:.2f}, below the block's min_score of {block.min_score:g}"
        _, best = next(iter(self._places.values()))
        if hit.score < LEAST_SHARE * best.score:
            return "weak", f"is too weak a match, with {hit.score / best.score:.0%} of the best score"
        if is_conversation and isinstance(hit.explainer, Explainer) and (clause := hit.explainer.held_back(hit)):
            return "weak", clause
        if part.blank.has_more:
            if shown == block.limit:
                return "limit", f"ranks {rank:,}, past the block's limit of {shown:,}"
            return "budget", f"ranks {rank:,}, and better matches used up the budget"
        return "filtered", f"ranks {rank:,}, but its block did not offer it"
