"""Durable knowledge."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Self, Unpack

from crux_memory.blocks.block import Block
from crux_memory.blocks.shelf import Shelf
from crux_memory.entries import Entry, EntryFields, Hit
from crux_memory.errors import Conflict, InvalidInput
from crux_memory.stores.links import digest
from crux_memory.twins import twin
from crux_memory.values import check_name, optional_name

if TYPE_CHECKING:
    from crux_memory.scope import Scope

_MOST_SOURCES = 100  # repeats add sources up to this many


def _label(*parts: str) -> str:
    return digest(*(" ".join(part.casefold().split()) for part in parts)).hex()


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
        yield _label("claim", self.subject or "", self.content)
        if self.subject:
            yield _label("subject", self.subject)

    def checked(self) -> Self:
        return super().checked().replace(subject=optional_name(self.subject, "subject"))


class _Repeat(Entry, frozen=True, kw_only=True):
    """When a fact, its one source, was said again. It lets a retry, or a backdated rival, change nothing."""

    def labels(self) -> Iterable[str]:
        return self.sources


class Facts(Block[Fact]):
    """What is known about someone. Each subject has one current fact, and keeps its earlier ones as history."""

    priority = 70
    title = "Facts"
    entry_type = Fact

    def _history(self, scope: Scope) -> Shelf[Fact]:
        return self.shelf(scope, "history")

    def _repeats(self, scope: Scope) -> Shelf[_Repeat]:
        return self.shelf_of(scope, "repeats", _Repeat)

    def record(self, scope: Scope, content: str, *, subject: str | None = None, **fields: Unpack[EntryFields]) -> Fact:
        """Keep a fact, in place of the one on its `subject`. A repeat returns the fact that it repeats."""
        fact = self._new(scope, content, fields, subject=subject)
        return self._record(scope, [fact], lambda new: self._learn(scope, new, fields))[0]

    def _learn(self, scope: Scope, new: Fact, given: EntryFields) -> Fact:
        current, history = self.shelf(scope), self._history(scope)
        if given.get("id") and (retry := self._repeats(scope).get(new.id)):
            if retry.content != new.content:
                raise Conflict(f"{self!r} already has other content under the id {new.id!r}")
            return self._require(scope, retry.sources[0])
        old = self._current(scope, new.subject)
        if old and old.content.split() == new.content.split():  # on one subject, a change of case is a correction
            return self._repeat(scope, old, new, given)
        if old and given.get("at") and new.at < (held := self._last_said(scope, old)):
            claims = history.find(_label("claim", new.subject or "", new.content))
            if known := [fact for fact in claims if fact.at == new.at]:
                return known[0]
            history.add(new := new.replace(replaced_at=old.at if new.at < old.at else held))
            return new
        if old:
            current.remove(old.id)
            history.add(old.replace(replaced_at=max(new.at, old.at)))
        label = _label("claim", "", new.content) if new.subject else _label("content", new.content)
        if same := current.find(label, 1):
            return self._repeat(scope, same[0], new, given)
        current.add(new)
        return new

    def _repeat(self, scope: Scope, fact: Fact, again: Fact, given: EntryFields) -> Fact:
        if given.get("id") or (fact.subject and again.at > self._last_said(scope, fact)):
            id = given.get("id") or _label("repeat", fact.id)
            said = _Repeat(id=id, content=again.content, at=again.at, created_at=again.created_at, sources=(fact.id,))
            self._repeats(scope).put(said)
        # Another source is more support, but a fact that was stated outright must not come to depend on one.
        sources = fact.sources and tuple(dict.fromkeys(fact.sources + again.sources))[:_MOST_SOURCES]
        merged = fact.replace(sources=max(sources, fact.sources, key=len), subject=fact.subject or again.subject)
        if merged != fact:
            self.shelf(scope).put(merged)
        return merged

    def _last_said(self, scope: Scope, fact: Fact) -> datetime:
        return max(entry.at for entry in (fact, *self._repeats(scope).find(fact.id, 1)))

    def _current(self, scope: Scope, subject: str | None) -> Fact | None:
        return next(iter(self.shelf(scope).find(_label("subject", subject), 1)), None) if subject else None

    def history(self, scope: Scope, subject: str) -> Sequence[Fact]:
        """What was believed on a subject, newest first. Each fact held from its `at` until its `replaced_at`."""
        label = _label("subject", check_name(subject, "subject"))
        facts = self._history(scope).find(label)
        for position, (later, fact) in enumerate(
            itertools.pairwise(facts), 1
        ):  # one may have been backdated in between
            facts[position] = fact.replace(replaced_at=min(fact.replaced_at or later.at, later.at))
        return [*self.shelf(scope).find(label), *facts]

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
        for repeat in self._repeats(scope).find(entry.id):
            self._repeats(scope).remove(repeat.id)

    def overdue(self, scope: Scope) -> Sequence[Fact]:
        now, history = scope.now(), self._history(scope).newest() if self.retention else []
        return [*super().overdue(scope), *(fact for fact in history if self._expired(fact, now))]

    def section(self, scope: Scope, query: str) -> Iterable[Entry | Hit]:
        """Matches, then the rest: an allergy matters to a question about dinner, though they share no word."""
        subjects = set()
        for offer in itertools.chain(super().section(scope, query), self._recent(scope)):
            fact = offer.entry if isinstance(offer, Hit) else offer
            subject = (fact.caption or fact.id).casefold()
            if subject not in subjects:  # it may be replaced between those two reads
                subjects.add(subject)
                yield offer

    ahistory = twin(history)
    arecord = twin(record)
