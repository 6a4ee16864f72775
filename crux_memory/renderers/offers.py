"""Reading a block's `section`, as far as a budget could have any use for."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import attrs

from crux_memory.blocks import BaseBlock, BlockScope
from crux_memory.errors import InvalidInput
from crux_memory.model.entries import Entry, Hit
from crux_memory.model.offers import Offered
from crux_memory.renderers import excerpts
from crux_memory.renderers.lines import Line
from crux_memory.renderers.prompt import Section
from crux_memory.renderers.selection import Bid, Lot
from crux_memory.support.hashing import digest
from crux_memory.support.validation import whole_characters

#: Matches are read until they have this many characters for each token of the budget, which is more than fits.
_CHARACTERS_PER_TOKEN = 5.5
_LINE_OVERHEAD = 12  # characters
#: At least so many matches are read, and so many other offers, so that what is left out can be reported.
_FEWEST_MATCHES, _FEWEST_OTHERS = 16, 200
_MOST_UNUSABLE = 1000  # offers that are too large, or that the messages already hold
#: If the messages hold so many of a conversation's best turns, the model has more than a budget's worth already.
_MOST_KNOWN_TURNS = 96


@attrs.frozen
class Part:
    """One block's place in a prompt: its section with no entries yet, and what it offers."""

    blank: Section
    lot: Lot
    # The rest is what the offers were made from, kept so that the prompt can give its reasons.
    block: BaseBlock
    scope: BlockScope
    query: str
    is_known: Callable[[Entry], bool]
    known: Sequence[Entry] = ()


class Gathered(NamedTuple):
    lot: Lot
    #: Whether the block had more to offer than was read.
    has_more: bool
    #: What was offered, and that the messages already hold.
    known: Sequence[Entry]


def gather(block: BaseBlock, scope: BlockScope, query: str, budget: int, is_known: Callable[[Entry], bool]) -> Gathered:
    """A block's bids. Entries that are known are left out."""
    room = int(_CHARACTERS_PER_TOKEN * (budget if block.budget is None else min(budget, block.budget)))
    bids, keys, wanted = list[Bid](), set[object](), excerpts.Query(query)
    sizes = {"match": 0, "other": 0}
    counts = {"match": 0, "other": 0, "unusable": 0, "known turns": 0}

    def line_of(offered: Offered) -> Line:
        return Line(offered, scope.local(offered.entry.at), wanted, may_be_stub=block.is_unbroken)

    def is_full(kind: str, fewest: int) -> bool:
        is_past_limit = block.limit is not None and counts[kind] > 2 * block.limit
        return (sizes[kind] > room or is_past_limit) and counts[kind] >= fewest

    has_more, known = False, list[Entry]()
    for offered, is_tuple in _offers(block, scope, query):
        kind = "match" if offered.standing == "match" else "other"
        is_in_vain = counts["unusable"] > _MOST_UNUSABLE or counts["known turns"] > _MOST_KNOWN_TURNS
        if is_in_vain or is_full(kind, _FEWEST_MATCHES if kind == "match" else _FEWEST_OTHERS):
            has_more = True
            break
        first = line_of(offered)
        if first.key in keys:
            counts["unusable"] += 1
            continue
        needs = [line_of(needed) for needed in offered.needs if not is_known(needed.entry)]
        if is_known(first.whole) or (is_tuple and len(needs) < len(offered.needs)):
            known.append(first.whole)
            counts["unusable"] += 1
            counts["known turns"] += offered.follows is not None
            continue
        keys.add(first.key)
        lines = tuple({line.key: line for line in (first, *needs)}.values()) if needs else (first,)
        bids.append(Bid(lines, offered.standing, is_ranked=first.hit is not None))
        if first.size > room and not (block.cuts_to_fit or block.is_unbroken):
            counts["unusable"] += 1
        else:
            counts[kind] += 1
            sizes[kind] += min(first.size, room // 4) + _LINE_OVERHEAD
    return Gathered(Lot(bids, block.limit, block.budget, block.is_unbroken, block.cuts_to_fit), has_more, known)


def _offers(block: BaseBlock, scope: BlockScope, query: str) -> Iterator[tuple[Offered, bool]]:
    """Each offer as an `Offered`, and whether it was a tuple, which is not shown in part."""

    def as_offered(item: object) -> Offered:
        if isinstance(item, Offered):
            return item
        if isinstance(item, Hit):
            return Offered(item, "match" if item.score else "background")
        if isinstance(item, str):
            text = whole_characters(item)
            return Offered(Entry(id=digest(block.id, text).hex(), content=text, at=scope.now(), created_at=scope.now()))
        if not isinstance(item, Entry):
            raise InvalidInput(f"a section offers text, entries, hits or tuples of entries, not {type(item).__name__}")
        return Offered(item)

    offered = block.section(scope, query)
    for item in [offered] if isinstance(offered, str) else offered:
        if isinstance(item, tuple) and item:
            first, *others = map(as_offered, item)
            yield Offered(first.item, needs=tuple(others)), True
        elif item or not isinstance(item, str | tuple):
            yield as_offered(item), False
