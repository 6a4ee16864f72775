"""A fact's earlier and later forms, whether a subject joins them or one named the other."""

import functools
from collections.abc import Iterator, Sequence

from crux_memory.blocks.facts.model import Fact, Repeat
from crux_memory.blocks.shelf import Shelf


class Lineage:
    """It follows `replaces` and `replaced_by`, and reads a whole shelf only for a link that is stored at one end."""

    def __init__(self, current: Shelf[Fact], past: Shelf[Fact], repeats: Shelf[Repeat]) -> None:
        self._current, self._past, self._repeats = current, past, repeats

    def of(self, fact: Fact, on_subject: Sequence[Fact]) -> list[Fact]:
        """A fact, those on its subject, and all that are linked to them: the current ones, then the newest first."""
        found = {one.id: one for one in on_subject}
        if stored := self._get(fact.id):  # a proposal is not yet part of any history
            found.setdefault(stored.id, stored)
        waiting = list(found.values())
        while waiting:
            for linked in self._linked(waiting.pop()):
                if linked.id not in found:
                    found[linked.id] = linked
                    waiting.append(linked)
        if not on_subject and len(found) < 2:
            return []
        return sorted(
            found.values(), key=lambda one: (not one.replaced_at, one.at, one.replaced_at or one.at), reverse=True
        )

    def _get(self, id: str | None) -> Fact | None:
        return (self._current.get(id) or self._past.get(id)) if id else None

    def _linked(self, fact: Fact) -> Iterator[Fact]:
        if fact.replaces and (earlier := self._past.get(fact.replaces)):
            yield earlier
        if later := self._get(fact.replaced_by):
            yield later
        if self._repeats.find(fact.id, 1):  # a repeat of it may have replaced a fact, and left no `replaces` here
            yield from self._by_successor.get(fact.id, ())
        if fact.replaced_at and not (fact.replaced_by or fact.subject):  # an old store has no `replaced_by`
            yield from self._by_predecessor.get(fact.id, ())

    @functools.cached_property
    def _by_successor(self) -> dict[str | None, list[Fact]]:
        found: dict[str | None, list[Fact]] = {}
        for fact in self._past.each():
            found.setdefault(fact.replaced_by, []).append(fact)
        return found

    @functools.cached_property
    def _by_predecessor(self) -> dict[str, list[Fact]]:
        found: dict[str, list[Fact]] = {}
        for shelf in (self._current, self._past):
            for fact in shelf.each():
                if fact.replaces:
                    found.setdefault(fact.replaces, []).append(fact)
        return found
