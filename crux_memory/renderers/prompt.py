"""What rendering returns."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import attrs

from crux_memory.model.entries import Entry
from crux_memory.model.why import Why
from crux_memory.renderers.tokens import Meter
from crux_memory.renderers.verdicts import Verdict
from crux_memory.support import display
from crux_memory.support.validation import check_text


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


class _Account(Protocol):
    def shown(self) -> list[Verdict]: ...
    def left_out(self, search: bool) -> list[Verdict]: ...
    def why_not(self, wanted: str) -> list[Verdict]: ...


@attrs.frozen(slots=False, repr=False)
class Prompt:
    text: str
    sections: Sequence[Section]
    budget: int
    _meter: Meter = attrs.field(eq=False)
    _write: Callable[[Sequence[Section]], str] = attrs.field(eq=False)
    #: None for a copy, and for memory that is sent again within a tool loop.
    _account: _Account | None = attrs.field(default=None, eq=False)

    def __repr__(self) -> str:
        shown = ", ".join(f"{section.block}: {len(section.entries)}" for section in self.sections)
        return f"<Prompt of {len(self.text):,} characters ({shown or 'empty'})>"

    def _repr_html_(self) -> str:
        return display.cell("prompt", self)

    def __str__(self) -> str:
        return self.text

    def shown(self) -> list[Verdict]:
        """Each entry of each section, in order, with why it is there."""
        if self._account:
            return self._account.shown()
        why = Why(("was chosen when this prompt was first made",))
        return [Verdict(entry, section.block, None, why) for section in self.sections for entry in section.entries]

    def left_out(self, *, search: bool = True) -> list[Verdict]:
        """What was offered and is not shown, with why. `search` recalls again, to add hits that were not offered."""
        return self._account.left_out(search) if self._account else []

    def why_not(self, entry: str) -> list[Verdict]:
        """What became of the entry with this id, or else of the few that best fit these words."""
        wanted = check_text(entry, "the entry's id or words").strip()
        return self._account.why_not(wanted) if self._account and wanted else []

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
