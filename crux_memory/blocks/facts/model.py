"""Facts, and what is kept beside them."""

from collections.abc import Iterable
from datetime import datetime
from typing import ClassVar, Literal, Self

from crux_memory import limits
from crux_memory.model.entries import Entry, EntryFields
from crux_memory.model.supports import Support, in_stored_form, supports_of
from crux_memory.support.hashing import digest
from crux_memory.support.validation import check_number, optional_name

#: The label of pinned facts.
PINNED = "pinned"
_MOST_SUPPORTS = 100


def label(*parts: str) -> str:
    """A hash of some texts, in which case and spacing make no difference."""
    return digest(*(" ".join(part.casefold().split()) for part in parts)).hex()


class Fact(Entry, frozen=True, kw_only=True):
    subject: str | None = None
    #: When a later fact on the subject took over. None while this one is believed.
    replaced_at: datetime | None = None
    #: The id of the fact that took over, if that is known.
    replaced_by: str | None = None
    #: The id of a fact that this one outdates, if their subjects do not say so.
    replaces: str | None = None
    #: Whether it holds together with the other facts on its subject, and so replaces only the one that it names.
    alongside: bool = False
    confidence: float = 1.0
    #: Whether it comes first in every prompt.
    pinned: bool = False
    #: `sources` in groups, one for each time that it was stated. Empty if each source is such a group by itself.
    supports: tuple[Support, ...] = ()

    needs_one_source = True
    verbatim: ClassVar[tuple[str, ...]] = ("replaces", "replaced_by", "supports")

    @property
    def caption(self) -> str | None:
        return self.subject

    @property
    def keywords(self) -> str:
        return self.subject or ""

    @property
    def statements(self) -> list[Support]:
        """For each time that it was stated, the sources that it was drawn from. Empty if it depends on none."""
        return supports_of(self.sources, self.supports)

    def labels(self) -> Iterable[str]:
        yield label("content", self.content)
        yield label("claim", self.subject or "", self.content)
        if self.subject:
            yield label("subject", self.subject)
        if self.pinned:
            yield PINNED

    def checked(self) -> Self:
        fact = super().checked()
        return fact.stated_in(fact.statements).replace(
            subject=optional_name(self.subject, "subject"),
            replaces=optional_name(self.replaces, "replaces"),
            confidence=check_number(self.confidence, "confidence", 0, 1),
        )

    def stated_in(self, statements: list[Support]) -> Self:
        sources, supports = in_stored_form(statements)
        return self.replace(sources=sources, supports=supports)

    def supported_by(self, repeat: "Fact") -> Self:
        """With the support of a repeat. A fact that was stated outright must not come to depend on one."""
        fact = self.replace(subject=self.subject or repeat.subject)
        is_full = len(self.statements) >= _MOST_SUPPORTS or len(self.sources + repeat.sources) > limits.NAMES_PER_ENTRY
        return fact if is_full or not self.sources else fact.stated_in(self.statements + repeat.statements)


class FactFields(EntryFields, total=False):
    subject: str | None
    replaces: str | None
    alongside: bool
    confidence: float
    pinned: bool | None


class Proposal(Fact, frozen=True, kw_only=True):
    """A fact that awaits review, or a request to pin or retract one. It is never recalled or rendered."""

    block: str = ""
    action: Literal["add", "pin", "retract"] = "add"
    #: The id of the fact that it would pin or retract.
    target: str | None = None
    #: The current facts that approving it would move into history. It is worked out on reading, and never stored.
    outdates: tuple[Fact, ...] = ()
    #: A current fact that was said later, so that approving would put this one straight into history. Never stored.
    outdated_by: Fact | None = None
    #: A hash of each wording that it had before an edit, so that rejecting it rejects those too.
    earlier_wordings: tuple[str, ...] = ()

    verbatim: ClassVar[tuple[str, ...]] = ("block", "target", "earlier_wordings")

    def labels(self) -> Iterable[str]:
        yield from super().labels()
        if self.target:
            yield label("target", self.target)


class Repeat(Entry, frozen=True, kw_only=True):
    """When a fact, its one source, was said again. That renews it, and lets a retry or a late rival change nothing."""

    def labels(self) -> Iterable[str]:
        return self.sources


class Marker(Entry, frozen=True, kw_only=True):
    """An entry whose id is all that it has to say."""

    verbatim: ClassVar[tuple[str, ...]] = ("content",)


class Unattributed(Marker, frozen=True, kw_only=True):
    """A fact that a model saved through a tool, in a turn that may not have been captured yet."""

    fact: str
    #: The messages that it seemed to come from at the time.
    support: Support = ()
    #: Whether the tool made the fact, which then has no source only for want of one.
    is_new: bool = False

    verbatim: ClassVar[tuple[str, ...]] = ("fact", "support")
