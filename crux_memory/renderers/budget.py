"""Fitting entries into a budget. Every draft is measured as final text, so any format and tokenizer work."""

import bisect
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from crux_memory.blocks import BaseBlock
from crux_memory.entries import Entry
from crux_memory.renderers.formats import Format
from crux_memory.renderers.prompt import Prompt, Section
from crux_memory.renderers.tokens import Meter

_SPARE_ROUNDS = 6  # each looks at twice as many entries as the last
_SMALLEST_SECTION = 16


class Draft:
    """A prompt that grows a section at a time, and always fits."""

    def __init__(self, format: Format, meter: Meter, budget: int) -> None:
        self._format, self._meter, self._budget = format, meter, budget
        self._sections: list[Section] = []
        self._shown: set[tuple[str, str]] = set()
        self._text = ""

    def prompt(self) -> Prompt:
        return Prompt(self._text, self._sections, self._budget, self._meter)

    def add(self, block: BaseBlock, offered: Iterable[Entry]) -> None:
        """Show up to `block.limit` of the entries offered, preferring the earlier ones."""
        earlier = [section for section in self._sections if section.entries]

        def section(entries: Sequence[Entry], dropped: Sequence[Entry] = ()) -> Section:
            if block.dated:
                entries = sorted(entries, key=lambda entry: (entry.at, entry.created_at), reverse=True)[::-1]
            return Section(block.id, block.title or block.id, entries, dropped, block.dated)

        def fits(entries: Sequence[Entry]) -> bool:
            draft = section(entries)
            if block.budget is not None and not self._meter.fits(self._format([draft]), block.budget):
                return False
            text = self._format([*earlier, draft])
            if fitted := self._meter.fits(text, self._budget):
                texts[len(entries)] = text
            return fitted

        texts = {0: self._text}
        fresh = self._unseen(offered)
        kept, dropped = _pack([], list(itertools.islice(fresh, _count(block))), fits)
        # Entries too large to show must not use up the places of smaller ones behind them.
        for round in range(_SPARE_ROUNDS if dropped else 0):
            if len(kept) == block.limit or (round and not self._is_roomy(texts[len(kept)], block)):
                break
            if not (spare := list(itertools.islice(fresh, _count(block) << round))):
                break
            kept, _ = _pack(kept, spare, fits, block.limit)
        self._text = texts[len(kept)]
        self._shown.update((entry.id, entry.content) for entry in kept)
        if kept or dropped:
            self._sections.append(section(kept, dropped))

    def _is_roomy(self, text: str, block: BaseBlock) -> bool:
        """Whether the section has taken less than half of the room that it was given."""
        before = self._meter.count(self._text)
        room = min(self._budget - before, self._budget if block.budget is None else block.budget)
        return room > _SMALLEST_SECTION and self._meter.count(text) - before < room / 2

    def _unseen(self, offered: Iterable[Entry]) -> Iterator[Entry]:
        seen = set(self._shown)
        for entry in offered:
            if (entry.id, entry.content) not in seen:
                seen.add((entry.id, entry.content))
                yield entry


def _count(block: BaseBlock) -> int:
    return min(block.limit, 1 << 40)


def _pack(
    kept: list[Entry], pending: list[Entry], fits: Callable[[Sequence[Entry]], bool], most: int | None = None
) -> tuple[list[Entry], list[Entry]]:
    """Add to `kept`, in order, each entry that still fits. Runs of entries are tried at once, to save drafts."""
    dropped: list[Entry] = []
    if most is None and pending and fits(kept + pending):
        return kept + pending, dropped
    while pending and len(kept) != most:
        run = _longest_run(kept, pending[: most and most - len(kept)], fits)
        kept, dropped, pending = kept + pending[:run], dropped + pending[run : run + 1], pending[run + 1 :]
    return kept, dropped


def _longest_run(kept: list[Entry], pending: list[Entry], fits: Callable[[Sequence[Entry]], bool]) -> int:
    if not fits(kept + pending[:1]):
        return 0
    return bisect.bisect_left(range(len(pending)), True, 1, key=lambda last: not fits(kept + pending[: last + 1]))
