"""What rendering returns."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

from crux_memory.model.entries import Entry
from crux_memory.renderers.tokens import Meter
from crux_memory.support import display


@attrs.frozen
class Section:
    """One block's part of a prompt. If nothing of it fitted, it is left out of the text and has only `dropped`."""

    block: str
    title: str
    entries: Sequence[Entry]
    dropped: Sequence[Entry] = ()
    dated: bool = False
    #: For each entry that recall chose, by its id, what its score was made of.
    reasons: Mapping[str, Mapping[str, float]] = attrs.field(factory=dict, repr=False)
    #: What the block raised, if it is left out for that reason.
    error: str | None = None
    #: Whether the block had still more to offer than `entries` and `dropped`.
    has_more: bool = False
    #: The ids of the turns that do not directly follow the entry before them.
    gaps: frozenset[str] = attrs.field(default=frozenset(), repr=False)


@attrs.frozen(slots=False, repr=False)
class Prompt:
    text: str
    sections: Sequence[Section]
    budget: int
    _meter: Meter = attrs.field(eq=False)
    _write: Callable[[Sequence[Section]], str] = attrs.field(eq=False)

    def __repr__(self) -> str:
        shown = ", ".join(f"{section.block}: {len(section.entries)}" for section in self.sections)
        return f"<Prompt of {len(self.text):,} characters ({shown or 'empty'})>"

    def _repr_html_(self) -> str:
        return display.cell("prompt", self)

    def __str__(self) -> str:
        return self.text

    @functools.cached_property
    def tokens(self) -> int:
        """The size of `text`, markup included. Counted on first use, since a vocabulary is slow to load."""
        return self._meter.count(self.text)

    @property
    def section_tokens(self) -> Sequence[int]:
        """What each section adds to `tokens`."""
        sizes = (self._meter.count(self._write(self.sections[:end])) for end in range(len(self.sections) + 1))
        return [after - before for before, after in itertools.pairwise(sizes)]

    @property
    def tokenizer(self) -> str:
        """What counted `tokens`."""
        return self._meter.tokenizer.name


class Prepared(list[Any]):
    """The messages that `prepare` returns. A copy is a plain list."""

    #: The memory that the last user message carries, or None if there is no such message.
    prompt: Prompt | None = None
    #: Tells this request from others that end in the same words.
    _sent_as: str | None = None

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return list, (list(self),)
