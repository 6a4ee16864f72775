"""From sections' bids to a prompt. Choices go by prices, and the result is measured as final text."""

import bisect
import itertools
from collections.abc import Callable, Sequence

import attrs

from crux_memory.model.entries import Entry
from crux_memory.renderers import selection
from crux_memory.renderers.accounting import Account
from crux_memory.renderers.formats import Format
from crux_memory.renderers.lines import Line
from crux_memory.renderers.offers import Part
from crux_memory.renderers.prompt import Prompt, Section
from crux_memory.renderers.selection import Choice, Lot
from crux_memory.renderers.tokens import Meter


class _Prices:
    """What each piece of a prompt costs in a format."""

    def __init__(self, format: Format, count: Callable[[str], int], parts: Sequence[Part]) -> None:
        self._format, self._count = format, count
        self._blanks = {part.lot: part.blank for part in parts}
        self._headings: dict[Lot, int] = {}
        self._lines: dict[tuple[Line, int], int] = {}
        self._day: int | None = None
        self._gap: int | None = None

    def heading(self, lot: Lot, sample: Entry) -> int:
        if lot not in self._headings:
            self._headings[lot] = self._format.heading_price(self._blanks[lot], sample, self._count)
        return self._headings[lot]

    def line(self, lot: Lot, line: Line, form: Entry) -> int:
        key = (line, len(form.content))
        if key not in self._lines:
            self._lines[key] = self._format.line_price(self._blanks[lot], form, self._count, self.heading(lot, form))
        return self._lines[key]

    def day(self, lot: Lot, form: Entry) -> int:
        if not self._blanks[lot].dated:
            return 0
        if self._day is None:
            self._day = self._format.day_price(form, self._count)
        return self._day

    def gap(self) -> int:
        if self._gap is None:
            self._gap = self._format.gap_price(self._count)
        return self._gap


@attrs.frozen
class Fitting:
    format: Format
    meter: Meter
    budget: int
    #: Wraps the whole text.
    frame: Callable[[str], str]
    #: The keys of lines that the model has been given elsewhere, and so are not reported as dropped.
    given: frozenset[object] = frozenset()

    def choose(self, parts: Sequence[Part], *, fills_with_background: bool) -> list[Choice]:
        """What is worth the budget, the most important first. `parts` are in order of priority."""
        count = _bytes if self._all_fits_as_bytes(parts) else self.meter.count
        # Each price has a line break in it, and the last line has none.
        room = self.budget + count("\n\n") - (count(self.frame("x")) - count("x"))
        lots, prices = [part.lot for part in parts], _Prices(self.format, count, parts)
        return selection.choose(lots, room, prices, fills_with_background=fills_with_background)

    def prompt(self, parts: Sequence[Part], choices: Sequence[Choice]) -> Prompt:
        """The prompt with as many of the choices as the budget holds."""
        sections = self._sections(parts, choices)
        text = self.text(sections)
        if not self._holds(parts, sections, text):
            sections = self._longest_that_holds(parts, choices)
            text = self.text(sections)
        account = Account(parts, choices, sections, self.budget, self.given)
        return Prompt(text, sections, self.budget, self.meter, self.text, account)

    def _all_fits_as_bytes(self, parts: Sequence[Part]) -> bool:
        """Whether everything offered has fewer bytes than the budget has tokens. Then no vocabulary is needed."""
        lines = [line for part in parts for bid in part.lot.bids for line in bid.lines]
        if not self.meter.is_bounded_by_bytes or any(part.lot.budget is not None for part in parts):
            return False
        if sum(len(line.whole.content) for line in {line.key: line for line in lines}.values()) > self.budget:
            return False
        everything = selection.choose([part.lot for part in parts], 1 << 30, _Prices(self.format, _bytes, parts))
        # Prices err high, and some room is held back at first, so leave a margin.
        return 4 * _bytes(self.text(self._sections(parts, everything))) <= 3 * self.budget

    def _sections(self, parts: Sequence[Part], choices: Sequence[Choice]) -> list[Section]:
        """The sections that show, drop or report anything."""
        shown_anywhere = {*self.given, *(line.key for choice in choices for line, _ in choice.forms)}
        sections = [_section(part, [one for one in choices if one.lot is part.lot], shown_anywhere) for part in parts]
        return [section for section in sections if section.entries or section.dropped or section.error]

    def text(self, sections: Sequence[Section]) -> str:
        shown = [section for section in sections if section.entries]
        return self.frame(self.format(shown)) if shown else ""

    def _holds(self, parts: Sequence[Part], sections: Sequence[Section], text: str) -> bool:
        budgets = {part.blank.block: part.lot.budget for part in parts}
        for section in sections:
            own = budgets[section.block]
            if section.entries and own is not None and not self.meter.fits(self.format([section]), own):
                return False
        return self.meter.fits(text, self.budget)

    def _longest_that_holds(self, parts: Sequence[Part], choices: Sequence[Choice]) -> list[Section]:
        """Prices are only near the truth for a template, or a tokenizer that does not add up. Drop the last choices."""
        best = self._sections(parts, [])

        def is_too_many(count: int) -> bool:
            nonlocal best
            sections = self._sections(parts, choices[:count])
            holds = self._holds(parts, sections, self.text(sections))
            best = sections if holds else best
            return not holds

        if is_too_many(len(choices) - 1):
            bisect.bisect_left(range(1, len(choices) - 1), True, key=is_too_many)
        return best


def _bytes(text: str) -> int:
    return len(text.encode())


def _section(part: Part, choices: Sequence[Choice], shown_anywhere: set[object]) -> Section:
    blank = part.blank
    forms = {line: form for choice in choices for line, form in choice.forms}
    place = {line: position for position, line in enumerate(line for bid in part.lot.bids for line in bid.lines)}
    if blank.dated:  # of entries from one instant and of unknown order, the later were offered first
        lines = sorted(forms, key=lambda line: (line.whole.at, line.written, -place[line]))
    else:
        lines = sorted(forms, key=place.__getitem__)
    offered = [bid.lines[0] for bid in part.lot.bids]
    left_out = [line for bid in part.lot.bids for line in (bid.lines[:1] if bid.is_ranked else bid.lines)]
    has_match = not choices or any(choice.bid.standing == "match" for choice in choices)
    return attrs.evolve(
        blank,
        title=blank.title if has_match else blank.title.replace("Relevant", "Recent"),
        entries=[forms[line] for line in lines],
        dropped=[line.whole for line in left_out if line.key not in shown_anywhere],
        reasons={line.whole.id: line.hit.reasons for line in (*lines, *offered) if line.hit and line.hit.reasons},
        gaps=frozenset(
            line.whole.id for before, line in itertools.pairwise(lines) if line.follows not in (None, before.written)
        ),
    )
