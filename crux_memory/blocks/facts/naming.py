"""Finding the fact that a model means, and all that goes with it when a user asks to forget it."""

import difflib
import re
from collections.abc import Sequence
from typing import Any

from crux_memory.blocks.facts import attribution
from crux_memory.blocks.facts.answers import quoted
from crux_memory.blocks.facts.model import Fact, Proposal, label
from crux_memory.blocks.shelf import Shelf
from crux_memory.errors import InvalidInput
from crux_memory.support.validation import check_text

_AGE_NOTE = re.compile(r" \(as of [\d-]+\)$")
_MOST_SUGGESTED, _COMPARED_CHARACTERS = 5, 200


def named(name: str, shelves: Sequence[Shelf[Any]]) -> Fact | None:
    """The fact with this id, or with this text as it was saved or as a prompt shows it."""
    name = check_text(name, "the memory's id or text").strip()
    for shelf in shelves:
        by_id: Fact | None = shelf.get(name) if name.isprintable() else None
        found = [by_id] if by_id else next(filter(None, map(shelf.find, _labels_for(name))), [])
        if len(found) > 1:
            raise InvalidInput(f"several memories have that text, so give the id of one: {quoted(found)}")
        if found:
            return found[0]
    return None


def _labels_for(text: str) -> list[str]:
    """The labels of the facts that `text` may quote, likeliest first. A prompt adds a dash, a subject and a date."""
    line = _AGE_NOTE.sub("", text.removeprefix("- "))
    subject, _, rest = line.partition(": ")
    bare = line.rstrip(".。")
    return [
        label("content", text),
        label("claim", subject, rest),
        *(label("content", bare + end) for end in ("", ".", "。")),
    ]


def closest(text: str, facts: Sequence[Fact]) -> list[Fact]:
    """The few facts that a text which names none of them most resembles."""
    start = text[:_COMPARED_CHARACTERS].casefold()

    def likeness(fact: Fact) -> float:
        return difflib.SequenceMatcher(None, start, fact.content[:_COMPARED_CHARACTERS].casefold()).ratio()

    alike = [fact for fact in facts if attribution.shares_words(start, [fact])]
    return sorted(alike, key=likeness, reverse=True)[:_MOST_SUGGESTED]


def with_its_traces(fact: Fact, everything: Sequence[Fact]) -> list[Fact]:
    """A fact, then those of a block's current, past and proposed facts that would still tell of it."""
    # Each fact is filed under the marks by which it would follow another, so that a long history takes one pass.
    followers: dict[tuple[object, ...], list[Fact]] = {}
    for other in everything:
        for mark in _follows(other):
            followers.setdefault(mark, []).append(other)
    found, waiting = {fact.id: fact}, [fact]
    while waiting:
        for mark in _marks(waiting.pop()):
            for other in followers.get(mark, ()) if mark[0] == "source" else followers.pop(mark, ()):
                has_other_support = mark[0] == "source" and any(map(found.keys().isdisjoint, other.statements))
                if other.id not in found and not has_other_support:
                    found[other.id] = other
                    waiting.append(other)
    return list(found.values())


def _marks(fact: Fact) -> list[tuple[object, ...]]:
    subject, words = label(fact.subject or ""), label(fact.content)
    marks: list[tuple[object, ...]] = [("id", fact.id), ("source", fact.id)]
    marks += [("words", words, subject), ("words", words, label(""))]
    if not fact.subject:
        marks.append(("words", words))
    if not isinstance(fact, Proposal):
        marks.append(("began", subject, fact.at))
        if not fact.replaced_at:
            marks.append(("current", subject))
    return marks


def _follows(fact: Fact) -> list[tuple[object, ...]]:
    """The marks of the facts that this one goes with. A current fact goes only with what it was drawn from."""
    subject, words = label(fact.subject or ""), label(fact.content)
    marks: list[tuple[object, ...]] = [("source", source) for source in fact.sources]
    if isinstance(fact, Proposal):
        marks += [("id", fact.replaces), ("id", fact.target)]
        if fact.action == "add" and fact.subject and not fact.alongside:  # it would take over the subject
            marks.append(("current", subject))
    elif not fact.replaced_at:
        return marks
    elif fact.replaced_by:
        marks.append(("id", fact.replaced_by))
    elif fact.subject:  # a backdated fact, or one in an old store, shows its successor only by when it ended
        marks.append(("began", subject, fact.replaced_at))
    return [*marks, ("words", words, subject), ("words", words)]
