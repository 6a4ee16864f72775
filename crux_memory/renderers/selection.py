"""Choosing what goes into a prompt. It is a pure function of the offers, their prices and the budget."""

import itertools
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple, Protocol

import attrs

from crux_memory.model.entries import Entry
from crux_memory.model.offers import Standing
from crux_memory.renderers.lines import Line

#: The most of the budget that pinned entries take ahead of everything else.
PINNED_SHARE = 0.5
#: What is held back from matches for entries that do not match, if they need it.
BACKGROUND_SHARE = 0.25
#: The most of the remaining room that one section's ranked matches take while lower sections' matches wait.
_MATCHES_SHARE = 0.5
_BEST_LINES = 3  # a scrap of any later one is not worth its tokens
_SMALLEST_LINE = 3  # tokens
_MISSES_AT_THE_END = 12  # once the room is nearly gone, so many offers that do not fit end the search
_NEARLY_GONE = 0.02

_Forms = Sequence[tuple[Line, Entry]]


class Bid(NamedTuple):
    """Lines that go in together or not at all. The first is the one that was offered."""

    lines: tuple[Line, ...]
    standing: Standing
    is_ranked: bool


@attrs.frozen(eq=False)
class Lot:
    """One section's bids, best first."""

    bids: Sequence[Bid]
    limit: int | None = None
    budget: int | None = None
    #: Whether the section ends at the first bid that does not fit.
    is_unbroken: bool = False
    #: Whether a line that does not fit may be cut to the room that is left.
    cuts_to_fit: bool = False


class Prices(Protocol):
    def heading(self, lot: Lot, sample: Entry) -> int: ...
    def line(self, lot: Lot, line: Line, form: Entry) -> int: ...
    def day(self, lot: Lot, form: Entry) -> int: ...
    def gap(self) -> int: ...


class Choice(NamedTuple):
    """Lines that are shown in these forms. A later choice may give one of them a longer form."""

    lot: Lot
    bid: Bid
    forms: tuple[tuple[Line, Entry], ...]


def choose(lots: Sequence[Lot], budget: int, prices: Prices, *, fills_with_background: bool = True) -> list[Choice]:
    """The choices for sections given in order of priority, the most important first."""
    room = _Room(lots, budget, prices)
    for lot in itertools.takewhile(_is_plain, lots):  # such as working state
        room.take(lot, "match", budget)

    pinned_until = room.spent + int(PINNED_SHARE * budget)
    for lot in lots:
        room.take(lot, "pinned", pinned_until)

    hold, held = int(BACKGROUND_SHARE * budget), 0
    for position, lot in enumerate(lots):
        held += room.price_of_background(lot, at_most=hold - held)
        until = budget - held
        if _has(lot, "match", ranked=True) and any(_has(lower, "match") for lower in lots[position + 1 :]):
            until = room.spent + int(_MATCHES_SHARE * (until - room.spent))
        room.take(lot, "match", until)

    room.take_in_turns(lots, until=room.spent + hold)
    for lot in lots:
        room.take(lot, "match", budget)
    room.lengthen()
    for lot in lots if fills_with_background else ():
        room.take(lot, "pinned", budget)
        room.take(lot, "background", budget)
    return room.choices


def _is_plain(lot: Lot) -> bool:
    return all(bid.standing == "match" and not bid.is_ranked for bid in lot.bids)


def _has(lot: Lot, standing: Standing, ranked: bool = False) -> bool:
    return any(bid.standing == standing and (bid.is_ranked or not ranked) for bid in lot.bids)


@attrs.define
class _Tally:
    """What one section has so far."""

    spent: int = 0
    lines: int = 0
    #: The keys of the lines that it must not show again.
    shown: set[Hashable] = attrs.Factory(set)
    days: set[Hashable] = attrs.Factory(set)
    standings: set[Standing] = attrs.Factory(set)


class _Room:
    def __init__(self, lots: Sequence[Lot], budget: int, prices: Prices) -> None:
        self.choices: list[Choice] = []
        self.spent = 0
        self._budget, self._prices = budget, prices
        self._tallies = {lot: _Tally() for lot in lots}
        self._turns_shown: set[int] = set()

    def _waiting(self, lot: Lot, *standings: Standing) -> Iterator[Bid]:
        shown = self._tallies[lot].shown
        return (bid for bid in lot.bids if bid.standing in standings and bid.lines[0].key not in shown)

    def take(self, lot: Lot, standing: Standing, until: int) -> None:
        """Add each of a section's bids that fits, in order. Its best match may use room that is held for others."""
        misses, tally = 0, self._tallies[lot]
        for bid in self._waiting(lot, standing):
            is_best_match = standing == "match" and standing not in tally.standings
            left = self._left(lot, self._budget if is_best_match else until)
            if left < _SMALLEST_LINE or tally.lines == lot.limit:
                return
            if not self._add(lot, bid, left):
                misses += left < _NEARLY_GONE * self._budget
                if lot.is_unbroken or misses > _MISSES_AT_THE_END:
                    return

    def take_in_turns(self, lots: Sequence[Lot], until: int) -> None:
        """Share some room between the sections' background, a bid from each at a time."""
        queues = [zip(itertools.repeat(lot), self._waiting(lot, "pinned", "background")) for lot in lots]
        misses = 0
        for lot, bid in filter(None, itertools.chain.from_iterable(itertools.zip_longest(*queues))):
            is_first = not self.choices  # with room for one alone, it goes to the highest priority
            misses += not self._add(lot, bid, self._left(lot, self._budget if is_first else until))
            if misses > _MISSES_AT_THE_END:
                return

    def price_of_background(self, lot: Lot, at_most: int) -> int:
        total = 0
        for bid in itertools.islice(self._waiting(lot, "pinned", "background"), lot.limit):
            if total >= at_most:
                break
            price = self._price(lot, [(line, line.usual) for line in bid.lines], with_heading=not total)
            total += price if price <= at_most else 0
        return min(total, at_most)

    def lengthen(self) -> None:
        """Spend what is left on the rest of the entries that were cut."""
        for choice in list(self.choices):
            for line, form in choice.forms:
                left = self._left(choice.lot, self._budget)
                for longer in line.longer(form, room=left):
                    extra = self._prices.line(choice.lot, line, longer) - self._prices.line(choice.lot, line, form)
                    if extra <= left:
                        self._record(Choice(choice.lot, choice.bid, ((line, longer),)), extra)
                        break

    def _left(self, lot: Lot, until: int) -> int:
        left = min(until, self._budget) - self.spent
        return left if lot.budget is None else min(left, lot.budget - self._tallies[lot].spent)

    def _add(self, lot: Lot, bid: Bid, left: int) -> bool:
        tally = self._tallies[lot]
        lines = [line for line in bid.lines if line.key not in tally.shown]
        if lot.limit is not None and tally.lines + len(lines) > lot.limit:
            if tally.lines or not bid.is_ranked or not lot.limit:
                return False
            lines = lines[: lot.limit]  # a limit this small cannot hold a whole exchange
        for forms in self._ways_to_show(lot, lines, left):
            price = self._price(lot, forms)
            if price <= left:
                self._record(Choice(lot, bid, tuple(forms)), price)
                tally.lines += len(lines)
                tally.standings.add(bid.standing)
                return True
        return False

    def _ways_to_show(self, lot: Lot, lines: Sequence[Line], left: int) -> Iterator[_Forms]:
        """From the longest to the shortest. What plainly cannot fit is not priced, since counting takes time."""
        if all(line.may_fit(line.usual, left) for line in lines):
            yield [(line, line.usual) for line in lines]
        is_best = self._tallies[lot].lines < _BEST_LINES
        may_shorten = (is_best or lot.is_unbroken) and any(line.least is not line.usual for line in lines)
        if may_shorten and all(line.may_fit(line.least, left) for line in lines):
            yield [(line, line.least) for line in lines]
        if lot.cuts_to_fit and len(lines) == 1:
            cut = lines[0].cut_to(lambda form: self._price(lot, [(lines[0], form)]) <= left, room=left)
            if cut:
                yield [(lines[0], cut)]

    def _price(self, lot: Lot, forms: _Forms, with_heading: bool = True) -> int:
        tally, prices = self._tallies[lot], self._prices
        price = prices.heading(lot, forms[0][1]) if with_heading and not tally.lines else 0
        turns = {line.written for line, _ in forms}
        days = set[Hashable]()
        for line, form in forms:
            price += prices.line(lot, line, form)
            if line.day not in tally.days and line.day not in days:
                days.add(line.day)
                price += prices.day(lot, form)
            elif line.follows is not None and line.follows not in self._turns_shown and line.follows not in turns:
                price += prices.gap()
        return price

    def _record(self, choice: Choice, price: int) -> None:
        tally = self._tallies[choice.lot]
        self.choices.append(choice)
        self.spent += price
        tally.spent += price
        for line, form in choice.forms:
            # A stub only marks a place, so another section may still show what matches.
            for affected in [tally] if line.is_stub(form) else self._tallies.values():
                affected.shown.add(line.key)
            self._turns_shown.add(line.written)
            tally.days.add(line.day)
