"""Facts as the app writes them: each holds until a later one on its subject replaces it."""

import functools
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, ClassVar

import attrs

from crux_memory.blocks.base import ImportAction, Offer, overdue
from crux_memory.blocks.block import Block
from crux_memory.blocks.facts.model import PINNED, Fact, FactFields, Marker, Repeat, label
from crux_memory.blocks.facts.origins import Origins
from crux_memory.blocks.scope import BlockScope
from crux_memory.blocks.side_shelf import SideShelf
from crux_memory.errors import Conflict, InvalidInput
from crux_memory.model.entries import Entry
from crux_memory.model.offers import Offered
from crux_memory.model.results import Results
from crux_memory.support.async_bridge import twin
from crux_memory.support.times import When, to_utc
from crux_memory.support.validation import check_keywords, check_name

_STAYS_CURRENT = timedelta(days=30)


class FactsBySubject(Block[Fact]):
    """The direct writes and the history that facts and procedures share."""

    #: Whether a prompt gives the date of an entry that has not been said for a month.
    shows_age: ClassVar[bool] = True

    # `overdue` and `discard_entry` see to these two.
    replaced = SideShelf(Fact, name="history", expires=False)
    repeats = SideShelf(Repeat, expires=False)
    origins = SideShelf(Marker, expires=False)

    def draft_entry(self, scope: BlockScope, content: str, **fields: Any) -> Fact:
        check_keywords(fields, FactFields)
        fact = super().draft_entry(scope, content, **fields)
        return fact.stated_in([fact.sources])

    def save_entry(self, scope: BlockScope, entry: Fact, given: Mapping[str, Any]) -> Fact:
        """Keep a fact in place of the one on its subject. A repeat returns the fact that it repeats."""
        if given.get("id") and (retried := self._retried(scope, entry)):
            return retried
        if outdated := entry.replaces and self.shelf(scope).get(entry.replaces):
            entry = entry if entry.subject else entry.replace(subject=outdated.subject)
            if outdated != self.current(scope, entry.subject) and outdated.at <= entry.at:
                self._retire(scope, outdated, entry)
                entry = _inheriting_pin(entry, outdated, given)
        if old := self.current(scope, entry.subject):
            if old.content.split() == entry.content.split():  # on one subject, a change of case is a correction
                return self._repeat(scope, old, entry, given)
            if given.get("at") and entry.at < self._last_said(scope, old):
                return self._backdate(scope, old, entry)
            self._retire(scope, old, entry)
            entry = _inheriting_pin(entry, old, given)
        if same := self._same_words(scope, entry):
            return self._repeat(scope, same, entry, given)
        self.shelf(scope).add(entry)
        return entry

    def restate(self, scope: BlockScope, fact: Fact) -> Fact:
        """Within a step: `record` a fact that was kept elsewhere, once for each time that it was stated."""
        fields = {name: getattr(fact, name) for name in FactFields.__annotations__}
        fields["pinned"] = fact.pinned or None  # so that it unpins nothing
        first, *others = fact.statements or [()]
        kept = self.record(scope, fact.content, **fields | {"sources": first})
        for sources in others:
            kept = self.record(scope, fact.content, **fields | {"sources": sources, "id": None})
        return kept

    def _retried(self, scope: BlockScope, new: Fact) -> Fact | None:
        """The fact that an earlier call with this id turned out to repeat."""
        repeat = self.repeats(scope).get(new.id)
        if repeat and repeat.content != new.content:
            raise Conflict(f"{self!r} already has other content under the id {new.id!r}")
        return self.find_entry(scope, repeat.sources[0]) if repeat else None

    def _backdate(self, scope: BlockScope, current: Fact, new: Fact) -> Fact:
        """Put a fact straight into history, since the current one was said after it."""
        history = self.replaced(scope)
        for known in history.find(label("claim", new.subject or "", new.content)):
            if known.at == new.at:
                supported = known.supported_by(new)
                history.put(supported)
                return supported
        ended = new.replace(replaced_at=current.at if new.at < current.at else self._last_said(scope, current))
        history.add(ended)
        return ended

    def _retire(self, scope: BlockScope, old: Fact, new: Fact) -> None:
        self.shelf(scope).remove(old.id)
        self.replaced(scope).rewrite(old.replace(replaced_at=max(new.at, old.at), subject=old.subject or new.subject))

    def _same_words(self, scope: BlockScope, new: Fact) -> Fact | None:
        """A fact with these words, unless both have a subject."""
        wanted = label("claim", "", new.content) if new.subject else label("content", new.content)
        return next(iter(self.shelf(scope).find(wanted, 1)), None)

    def repeated_by(self, scope: BlockScope, fact: Fact) -> Fact | None:
        """The current fact that recording `fact` would repeat, if it would replace none."""
        old = self.current(scope, fact.subject)
        same = old if old else self._same_words(scope, fact)
        if same is None or fact.replaces not in (None, same.id):
            return None
        return same if not old or old.content.split() == fact.content.split() else None

    def _repeat(self, scope: BlockScope, fact: Fact, again: Fact, given: Mapping[str, Any]) -> Fact:
        self.renew(scope, fact, again.at)
        if given.get("id"):
            retry = Repeat(id=again.id, content=again.content, at=again.at, created_at=scope.now(), sources=(fact.id,))
            self.repeats(scope).put(retry)
        merged = fact.supported_by(again)
        if not again.sources:  # now it is stated outright
            merged = merged.stated_in([])
        if given.get("pinned") is not None:
            merged = merged.replace(pinned=again.pinned)
        if merged != fact:
            self.shelf(scope).put(merged)
        return merged

    def renew(self, scope: BlockScope, fact: Fact, at: datetime) -> None:
        """Within a step: note that a fact was said again, so that its retention starts again."""
        Origins(scope, self.origins(scope)).drop(fact)
        said_at = max(at, self._last_said(scope, fact))
        id = label("repeat", fact.id)
        self.repeats(scope).put(Repeat(id=id, content="again", at=said_at, created_at=scope.now(), sources=(fact.id,)))

    def _last_said(self, scope: BlockScope, fact: Fact) -> datetime:
        return max(entry.at for entry in (fact, *self.repeats(scope).find(fact.id, 1)))

    def current(self, scope: BlockScope, subject: str | None) -> Fact | None:
        return next(iter(self.shelf(scope).find(label("subject", subject), 1)), None) if subject else None

    def history(self, scope: BlockScope, subject: str) -> Results[Fact]:
        """What was believed on a subject, newest first. Each fact held from its `at` until its `replaced_at`."""
        started, wanted = time.perf_counter(), label("subject", check_name(subject, "subject"))
        facts = self.replaced(scope).find(wanted)
        # A fact may have been backdated in between two others.
        for position, (later, fact) in enumerate(itertools.pairwise(facts), 1):
            facts[position] = fact.replace(replaced_at=min(fact.replaced_at or later.at, later.at))
        facts = [*self.shelf(scope).find(wanted), *facts]
        self.report(scope, "history", (fact.id for fact in facts), started)
        return Results(facts)

    def versions(self, scope: BlockScope, entry: Entry) -> Sequence[Entry]:
        return self.history(scope, entry.subject) if isinstance(entry, Fact) and entry.subject else ()

    def find_entry(self, scope: BlockScope, id: str) -> Fact | None:
        return self.shelf(scope).get(id) or self.replaced(scope).get(id)

    def update(self, scope: BlockScope, id: str, change: Callable[[Fact], Fact]) -> Fact:
        update_entry = super().update

        def step() -> Fact:
            fact = update_entry(scope, id, change)
            if fact.replaced_at or self.replaced(scope).get(id):
                raise InvalidInput("history cannot be edited; record a new fact, or delete this one")
            if fact.subject and len(self.shelf(scope).find(label("subject", fact.subject), 2)) > 1:
                raise Conflict(f"another fact has the subject {fact.subject!r}; use record to replace it")
            return fact

        return scope.atomically(step)

    def discard_entry(self, scope: BlockScope, entry: Fact) -> None:
        shelf = self.replaced(scope) if entry.replaced_at else self.shelf(scope)
        shelf.remove(entry.id)
        for repeat in self.repeats(scope).find(entry.id):
            self.repeats(scope).remove(repeat.id)
        Origins(scope, self.origins(scope)).drop(entry)

    def drawn_from_thread(self, scope: BlockScope) -> Iterable[str]:
        return Origins(scope, self.origins(scope)).in_this_thread()

    def overdue(self, scope: BlockScope) -> Sequence[Fact]:
        """A fact is as old as the last time that it was said."""
        if self.retention is None and self.max_entries is None:
            return []
        current, past = self.shelf(scope).newest(), self.replaced(scope).newest() if self.retention else []
        facts = {fact.id: fact for fact in (*current, *past)}
        renewed = dict(facts)
        for repeat in self.repeats(scope).each():
            if fact := renewed.get(repeat.sources[0]):
                written = max(fact.created_at, repeat.created_at)
                renewed[fact.id] = fact.replace(at=max(fact.at, repeat.at), created_at=written)
        said_again = {repeat_of for repeat_of, fact in renewed.items() if fact is not facts[repeat_of]}
        by_age = sorted(current, key=lambda fact: (renewed[fact.id].at, fact.id in said_again), reverse=True)
        due = overdue((renewed[fact.id] for fact in by_age), scope.now(), self.retention, self.max_entries)
        due += overdue((renewed[fact.id] for fact in past), scope.now(), self.retention, None)
        return [facts[fact.id] for fact in due]

    def evict(self, scope: BlockScope, id: str, *, evicted_count: int = 1, gc_at: When | None = None) -> None:
        """A fact that was said again after its sweep began is spared."""
        evict_entry = super().evict

        def step() -> None:
            renewal = self.repeats(scope).get(label("repeat", id))
            if gc_at is None or renewal is None or renewal.created_at <= to_utc(gc_at, "gc_at"):
                evict_entry(scope, id, evicted_count=evicted_count, gc_at=gc_at)

        scope.atomically(step)

    def import_items(self, scope: BlockScope, items: Sequence[Mapping[str, Any]]) -> Sequence[Fact]:
        """An item with the source of a known fact is an edit of it, as in mem0."""
        if any(item["sources"] for item in items):
            by_source = {source: fact.id for fact in self.list(scope) for source in fact.sources}
            items = [{**item, "replaces": by_source.get(next(iter(item["sources"]), ""))} for item in items]
        return self.record_many(scope, items)

    def on_import(self, scope: BlockScope, shelf: str, entry: Entry) -> ImportAction:
        if not isinstance(entry, Fact):
            return super().on_import(scope, shelf, entry)
        if self.find_entry(scope, entry.id):  # it may have moved into history since the export
            return "skip"
        if shelf == "entries" and entry.subject and self.history(scope, entry.subject):
            self.restate(scope, entry)  # the later of the two becomes current
            return "done"
        return "write"

    def section(self, scope: BlockScope, query: str) -> Iterable[Offer]:
        """Pins, matches, then the rest: an allergy matters to a question about dinner, though they share no word."""
        pinned = (Offered(fact, "pinned") for fact in self.shelf(scope).find(PINNED))
        renewals = functools.cache(
            lambda: {repeat.sources[0]: repeat.at for repeat in self.repeats(scope).newest()[::-1]}
        )
        long_ago = scope.now() - _STAYS_CURRENT
        for offer in self.best_first(scope, query, pinned):
            fact = offer.entry
            said_at = fact.at if fact.at > long_ago else max(fact.at, renewals().get(fact.id, fact.at))
            is_old = said_at <= long_ago and self.shows_age
            yield attrs.evolve(offer, note=f"as of {scope.local(said_at).date()}") if is_old else offer

    def best_first(self, scope: BlockScope, query: str, first: Iterable[Offered] = ()) -> Iterator[Offered]:
        rest = (Offered(fact, "background") for fact in self.each_listed(scope))
        subjects = set()
        for offer in itertools.chain(first, self.matches(scope, query), rest):
            subject = (offer.entry.caption or offer.entry.id).casefold()
            if subject not in subjects:  # it may be replaced between those reads
                subjects.add(subject)
                yield offer

    ahistory = twin(history)


def _inheriting_pin(new: Fact, old: Fact, given: Mapping[str, Any]) -> Fact:
    return new.replace(pinned=True) if old.pinned and given.get("pinned") is None else new
