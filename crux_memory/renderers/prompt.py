"""What rendering returns."""

import functools
from collections.abc import Sequence

import attrs

from crux_memory.entries import Entry
from crux_memory.renderers.tokens import Meter


@attrs.frozen
class Section:
    """One block's part of a prompt. If nothing of it fitted, it is left out of the text and has only `dropped`."""

    block: str
    title: str
    entries: Sequence[Entry]
    dropped: Sequence[Entry] = ()
    dated: bool = False


@attrs.frozen(slots=False)
class Prompt:
    text: str
    sections: Sequence[Section] = attrs.field(repr=False)
    budget: int
    _meter: Meter = attrs.field(repr=False, eq=False)

    def __str__(self) -> str:
        return self.text

    @functools.cached_property
    def tokens(self) -> int:
        """The size of `text`, markup included. Counted on first use, since a vocabulary is slow to load."""
        return self._meter.count(self.text)

    @property
    def tokenizer(self) -> str:
        """What counted `tokens`."""
        return self._meter.tokenizer.name
