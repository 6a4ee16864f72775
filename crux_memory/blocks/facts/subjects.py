"""Facts as they are written: each holds until a later one names it, or takes over its subject."""

import functools
import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, ClassVar

import attrs

from crux_memory.blocks.base import ImportAction, Offer, overdue
from crux_memory.blocks.block import Block
from crux_memory.blocks.facts.lineage import Lineage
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

    state_fields = ("replaced_at", "replaced_by", "supports")
    name_fields = (*Block.name_fields, "subject", "replaces")

    # `overdue` and `discard_entry` see to these two.
    replaced = SideShelf(Fact, name="history", expires=False)
    repeats = SideShelf(Repeat, expires=False)
    origins = SideShelf(Marker, expires=False)

    def draft_entry(self, scope: BlockScope, content: str, **fields: Any) -> Fact:
        check_keywords(fields, FactFields)
        fact = super().draft_entry(scope, content, **fields)
        return fact.stated_in([fact.sources])

    def save_entry(self, scope: BlockScope, entry: Fact, given: Mapping[str, Any]) -> Fact:
        """Keep a fact in place of those that it outdates. A repeat returns the fact that it repeats."""
        if entry.replaced_at:  # it has come back from a table, and must not be believed again
            self.replaced(scope).add(entry)
            return entry
        if given.get("id") and (retried := self._retried(scope, entry)):
            return retried
        outdated, entry = self.outdated_by(scope, entry), self._with_subject(scope, entry)
        same = self._same_words(scope, entry)
        still_holding = [old for old in outdated if self._outlasts(scope, old, entry, given)]
        later_rivals = [old for old in still_holding if _share_a_subject(old, entry)]
        if later_rivals and not (same and same.subject):
            return self._backdate(scope, later_rivals[-1], entry)

        retired = [old for old in outdated if old not in still_holding]
        for old in retired:
            self.retire(
                scope, old.replace(subject=old.subject or entry.subject, replaced_by=(same or entry).id), entry.at
            )
        if given.get("pinned") is None and any(old.pinned for old in retired):
            entry, given = entry.replace(pinned=True), {**given, "pinned": True}
        if same:
            return self._repeat(scope, same, entry, given)
        entry = self._sharing_its_subject(scope, entry)
        self.shelf(scope).add(entry)
        return entry

    def outdated_by(self, scope: BlockScope, fact: Fact) -> list[Fact]:
        """The current facts that `fact` stands against: the one that it names, and any whose subject it takes over."""
        named = self.shelf(scope).get(fact.replaces) if fact.replaces else None
        rivals = [] if fact.alongside else self.on_subject(scope, fact.subject)
        candidates = {old.id: old for old in (named, *rivals) if old}
        same = self._same_words(scope, self._with_subject(scope, fact)) if candidates else None
        return [old for old in candidates.values() if old != same]

    def _with_subject(self, scope: BlockScope, fact: Fact) -> Fact:
        """A fact with no subject takes that of the one that it names."""
        named = self.shelf(scope).get(fact.replaces) if fact.replaces and not fact.subject else None
        return fact.replace(subject=named.subject) if named else fact

    def _outlasts(self, scope: BlockScope, old: Fact, new: Fact, given: Mapping[str, Any]) -> bool:
        """Whether the fact that would be replaced is in truth the later of the two."""
        if _share_a_subject(old, new):
            return bool(given.get("at")) and new.at < self._last_said(scope, old)
        return new.at < old.at

    def _sharing_its_subject(self, scope: BlockScope, fact: Fact) -> Fact:
        """Mark all the current facts on a subject as `alongside`, so that no import lets one replace another."""
        others = [other for other in self.on_subject(scope, fact.subject, limit=2) if other.id != fact.id]
        for other in others:  # any more than these are marked already
            if not other.alongside:
                self.shelf(scope).rewrite(other.replace(alongside=True))
        return fact.replace(alongside=True) if others else fact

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

    def retire(self, scope: BlockScope, fact: Fact, at: datetime) -> Fact:
        """Within a step: move a current fact into history."""
        ended = fact.replace(replaced_at=max(at, fact.at))
        self.shelf(scope).remove(fact.id)
        self.replaced(scope).rewrite(ended)
        return ended

    def _same_words(self, scope: BlockScope, new: Fact) -> Fact | None:
        """A current fact with these words, unless the two have different subjects."""
        shelf = self.shelf(scope)
        if not new.subject:
            return next(iter(shelf.find(label("content", new.content), 1)), None)
        for old in shelf.find(label("claim", new.subject, new.content)):
            may_correct_its_case = not new.alongside or new.replaces == old.id
            if old.content.split() == new.content.split() or not may_correct_its_case:
                return old
        return next(iter(shelf.find(label("claim", "", new.content), 1)), None)

    def repeated_by(self, scope: BlockScope, fact: Fact) -> Fact | None:
        """The current fact that recording `fact` would repeat, if it would replace none."""
        return None if self.outdated_by(scope, fact) else self._same_words(scope, self._with_subject(scope, fact))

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
        if merged.subject != fact.subject:
            merged = self._sharing_its_subject(scope, merged)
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

    def on_subject(self, scope: BlockScope, subject: str | None, limit: int | None = None) -> list[Fact]:
        """The current facts on a subject, newest first."""
        return self.shelf(scope).find(label("subject", subject), limit) if subject else []

    def history(self, scope: BlockScope, subject: str) -> Results[Fact]:
        """The current facts on a subject, then the past ones, newest first. Each held from `at` until `replaced_at`."""
        started, wanted = time.perf_counter(), label("subject", check_name(subject, "subject"))
        facts = self.replaced(scope).find(wanted)
        # A fact may have been backdated in between two others.
        for position, (later, fact) in enumerate(itertools.pairwise(facts), 1):
            if not (fact.alongside or later.alongside):
                facts[position] = fact.replace(replaced_at=min(fact.replaced_at or later.at, later.at))
        facts = [*self.shelf(scope).find(wanted), *facts]
        self.report(scope, "history", (fact.id for fact in facts), started)
        return Results(facts)

    def versions(self, scope: BlockScope, entry: Entry) -> Sequence[Entry]:
        if not isinstance(entry, Fact):
            return ()
        on_subject = self.history(scope, entry.subject) if entry.subject else ()
        return Lineage(self.shelf(scope), self.replaced(scope), self.repeats(scope)).of(entry, on_subject)

    def successor(self, scope: BlockScope, entry: Fact) -> Fact | None:
        later, passed = self.find_entry(scope, entry.replaced_by or ""), {entry.id}
        while later and later.replaced_at and later.id not in passed:
            passed.add(later.id)
            later = self.find_entry(scope, later.replaced_by or "")
        return None if later is None or later.replaced_at else later

    def find_entry(self, scope: BlockScope, id: str) -> Fact | None:
        return self.shelf(scope).get(id) or self.replaced(scope).get(id)

    def update(self, scope: BlockScope, id: str, change: Callable[[Fact], Fact]) -> Fact:
        update_entry = super().update

        def step() -> Fact:
            fact = update_entry(scope, id, change)
            if fact.replaced_at or self.replaced(scope).get(id):
                raise InvalidInput("history cannot be edited; record a new fact, or delete this one")
            if fact.alongside:
                return self._sharing_its_subject(scope, fact)
            if len(self.on_subject(scope, fact.subject, limit=2)) > 1:
                raise Conflict(
                    f"another fact has the subject {fact.subject!r}; choose another, or record a new fact on it"
                )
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
        """A fact is as old as the last time that it was said. No number of newer ones pushes out a pinned one."""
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
        by_age = sorted(
            current, key=lambda fact: (fact.pinned, renewed[fact.id].at, fact.id in said_again), reverse=True
        )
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
            self.restate(scope, entry)  # the later of the two becomes current, unless it holds alongside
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
            is_backdated = fact.created_at - said_at > timedelta(days=1)
            is_old = (said_at <= long_ago or is_backdated) and self.shows_age
            yield attrs.evolve(offer, note=f"as of {scope.local(said_at).date()}") if is_old else offer

    def best_first(self, scope: BlockScope, query: str, first: Iterable[Offered] = ()) -> Iterator[Offered]:
        rest = (Offered(fact, "background") for fact in self.each_listed(scope))
        ids, subjects = set(), set()
        for offer in itertools.chain(first, self.matches(scope, query), rest):
            fact = offer.entry
            subject = (fact.caption or fact.id).casefold()
            was_replaced_between_reads = subject in subjects and not (isinstance(fact, Fact) and fact.alongside)
            if fact.id not in ids and not was_replaced_between_reads:
                ids.add(fact.id)
                subjects.add(subject)
                yield offer

    ahistory = twin(history)


def _share_a_subject(one: Fact, other: Fact) -> bool:
    return bool(one.subject and other.subject and label(one.subject) == label(other.subject))
