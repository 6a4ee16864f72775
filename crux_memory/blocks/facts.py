"""Durable knowledge."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Self, Unpack

from crux_memory.blocks.block import Block
from crux_memory.blocks.shelf import Shelf
from crux_memory.entries import Entry, EntryFields
from crux_memory.errors import Conflict, InvalidInput
from crux_memory.stores.links import digest
from crux_memory.twins import twin
from crux_memory.values import check_name, optional_name

if TYPE_CHECKING:
    from crux_memory.scope import Scope


def _label(field: str, text: str) -> str:
    return digest(field, *text.casefold().split()).hex()


class Fact(Entry, frozen=True, kw_only=True):
    subject: str | None = None
    #: When a later fact on the subject took over. None while this one is believed.
    replaced_at: datetime | None = None

    needs_one_source = True

    @property
    def caption(self) -> str | None:
        return self.subject

    @property
    def keywords(self) -> str:
        return self.subject or ""

    def labels(self) -> Iterable[str]:
        yield _label("content", self.content)
        if self.subject:
            yield _label("subject", self.subject)

    def checked(self) -> Self:
        return super().checked().replace(subject=optional_name(self.subject, "subject"))


class Facts(Block[Fact]):
    """What is known about someone. Each subject has one current fact, and keeps its earlier ones as history."""

    priority = 70
    title = "Facts"
    entry_type = Fact

    def _history(self, scope: Scope) -> Shelf[Fact]:
        return self.shelf(scope, "history")

    def record(self, scope: Scope, content: str, *, subject: str | None = None, **fields: Unpack[EntryFields]) -> Fact:
        """Keep a fact, in place of the one on its `subject`. A repeat returns the fact that it repeats."""
        dated = fields.get("at") is not None
        return self._record(scope, content, {**fields, "subject": subject}, lambda new: self._learn(scope, new, dated))

    def _learn(self, scope: Scope, new: Fact, dated: bool) -> Fact:
        current = self.shelf(scope)
        old = self._current(scope, new.subject)
        if same := self._repeated(scope, new, old):
            # Another source is more support, but a fact that was stated outright must not come to depend on one.
            sources = same.sources and tuple(dict.fromkeys(same.sources + new.sources))
            new = same.replace(sources=sources, subject=same.subject or new.subject)
            if new == same:
                return same
        if old and old.id != new.id:
            if dated and not same and new.at < old.at:
                new = new.replace(replaced_at=old.at)
                earlier = self._history(scope).find(_label("subject", old.subject or ""))
                if twice := [fact for fact in earlier if (fact.content, fact.at) == (new.content, new.at)]:
                    return twice[0]
                self._history(scope).add(new)
                return new
            current.remove(old.id)
            self._history(scope).add(old.replace(replaced_at=max(new.at, old.at)))
        current.put(new)
        return new

    def _current(self, scope: Scope, subject: str | None) -> Fact | None:
        return next(iter(self.shelf(scope).find(_label("subject", subject), 1)), None) if subject else None

    def _repeated(self, scope: Scope, new: Fact, old: Fact | None) -> Fact | None:
        if old and old.content.split() == new.content.split():  # on one subject, a change of case is a correction
            return old
        alike = self.shelf(scope).find(_label("content", new.content))
        return next((fact for fact in alike if not (fact.subject and new.subject)), None)

    def history(self, scope: Scope, subject: str) -> Sequence[Fact]:
        """What was believed on a subject, newest first. Each fact held from its `at` until its `replaced_at`."""
        label = _label("subject", check_name(subject, "subject"))
        return [*self.shelf(scope).find(label), *self._history(scope).find(label)]

    def _lookup(self, scope: Scope, id: str) -> Fact | None:
        return self.shelf(scope).get(id) or self._history(scope).get(id)

    def _rewrite(self, scope: Scope, entry: Fact) -> None:
        if entry.replaced_at or self._history(scope).get(entry.id):
            raise InvalidInput("history cannot be edited; record a new fact, or delete this one")
        if (other := self._current(scope, entry.subject)) and other.id != entry.id:
            raise Conflict(f"another fact has the subject {entry.subject!r}; use record to replace it")
        self.shelf(scope).put(entry)

    def _remove(self, scope: Scope, entry: Fact) -> None:
        (self._history(scope) if entry.replaced_at else self.shelf(scope)).remove(entry.id)

    def overdue(self, scope: Scope) -> Sequence[Fact]:
        now, history = scope.now(), self._history(scope).newest() if self.retention else []
        return [*super().overdue(scope), *(fact for fact in history if self._expired(fact, now))]

    def section(self, scope: Scope, query: str) -> Iterable[Entry]:
        """Matches, then the rest: an allergy matters to a question about dinner, though they share no word."""
        return itertools.chain(super().section(scope, query), self._recent(scope))

    ahistory = twin(history)
    arecord = twin(record)
