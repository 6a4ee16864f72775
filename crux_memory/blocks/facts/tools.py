"""The tools with which a model saves and retracts facts."""

import functools
import json
import re
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any, ClassVar

from crux_memory.blocks.facts import attribution
from crux_memory.blocks.facts.context import message_logs
from crux_memory.blocks.facts.model import Fact, Unattributed, label
from crux_memory.blocks.facts.model_writes import ModelWrites, Outcome
from crux_memory.blocks.facts.origins import Origins
from crux_memory.blocks.scope import BlockScope
from crux_memory.blocks.shelf import Shelf
from crux_memory.blocks.side_shelf import SideShelf
from crux_memory.errors import InvalidInput, NotFound
from crux_memory.llm.tools import Tool
from crux_memory.model.entries import Entry
from crux_memory.model.turns import Turn
from crux_memory.support.validation import check_text

_EARLIER_MESSAGES = 50  # that a fact saved through a tool is traced to
_LONGEST_TURN = timedelta(hours=1)  # from such a save to the capture of its turn
_MOST_QUOTED, _QUOTED_CHARACTERS = 20, 300  # facts in a tool's answer
_AGE_NOTE = re.compile(r" \(as of [\d-]+\)$")


class FactTools(ModelWrites):
    """A model's fact stands beside the others on its subject, unless it names one to replace."""

    wanted: ClassVar[str] = "lasting facts about the user: who they are, what they have, want and prefer"

    unattributed = SideShelf(Unattributed, per_thread=True, expires=False)

    def tools(self, scope: BlockScope) -> Iterable[Tool]:
        def remember(content: str, subject: str | None = None, replaces: str | None = None, pin: bool = False) -> str:
            return scope.atomically(functools.partial(self._remember, scope, content, subject or None, replaces, pin))

        def retract(fact: str) -> str:
            """Withdraw a saved memory that is wrong or no longer true. Give its id or its exact text."""
            return scope.atomically(functools.partial(self._retract, scope, fact))

        remember.__doc__ = (
            f"Save one short sentence for later conversations. This memory is for {self.wanted}."
            " A subject, such as 'allergy', groups memories and replaces none. If this makes a saved memory untrue,"
            " give that one's id or exact text as replaces. Set pin to ask that a new or saved memory, which must"
            " never be missed, comes first in every conversation; a person decides."
        )
        return [
            *super().tools(scope),
            Tool(self.tool_name("remember"), remember, writes=True),
            Tool(self.tool_name("retract"), retract, writes=True),
        ]

    def _remember(self, scope: BlockScope, content: str, subject: str | None, replaces: str | None, pin: bool) -> str:
        # A proposal keeps its id when it is approved, so a model can correct what is still waiting.
        named = self._named(scope, replaces, [self.shelf(scope), self.proposed(scope)]) if replaces else None
        fields = {"subject": subject, "replaces": named and named.id, "alongside": True, "pinned": pin or None}
        fact = self.draft_entry(scope, content, **fields)
        known, outdated = self.repeated_by(scope, fact), self.outdated_by(scope, fact)
        same_before = {same.id for same in self.shelf(scope).find(label("content", fact.content))}
        support = self._thread_support(scope, fact, outdated)
        origins = Origins(scope, self.origins(scope))
        is_only_from_here = not known or origins.is_this_thread(known)
        outcome = self._offer(scope, content, fields | {"sources": support})
        saved = known or outcome.written or outcome.waiting
        if saved:
            if is_only_from_here and (known or saved.id not in same_before):
                origins.note(saved)
            is_new = not known and (outcome.written is None or outcome.written.id not in same_before)
            self._look_again_at_capture(scope, saved, support, is_new)
        on_subject = self.on_subject(scope, (saved or fact).subject)
        others = [other for other in on_subject if other not in outdated and not (saved and other.id == saved.id)]
        return _answer(outcome, outdated, others)

    def _retract(self, scope: BlockScope, name: str) -> str:
        fact = self._named(scope, name, [self.shelf(scope)])
        outcome = self._offer_retraction(scope, fact, scope.now())
        if outcome.written:
            return f"Retracted: {_quoted([fact])}."
        if outcome.waiting:
            return f"The retraction waits for a person to review. Until then this stays: {_quoted([fact])}."
        return "Not retracted: a person has rejected that before."

    def _named(self, scope: BlockScope, name: str, shelves: Sequence[Shelf[Any]]) -> Fact:
        """The fact that a model means by an id, or by its text as it was saved or as a prompt shows it."""
        name = check_text(name, "the memory's id or text").strip()
        for shelf in shelves:
            by_id: Fact | None = shelf.get(name) if name.isprintable() else None
            found = [by_id] if by_id else next(filter(None, map(shelf.find, _labels_for(name))), [])
            if len(found) > 1:
                raise InvalidInput(f"several memories have that text, so give the id of one: {_quoted(found)}")
            if found:
                return found[0]
        raise NotFound(
            f"nothing was changed, since no current memory has the id or text {name!r:.200};"
            f" {self.tool_name('search')} finds memories with their ids"
        )

    # What a saved fact depends on

    def _thread_support(self, scope: BlockScope, fact: Fact, outdated: Sequence[Fact]) -> tuple[str, ...]:
        messages = self._thread_messages(scope)
        last_turn = _last_turn(messages)
        drawn_from = attribution.in_thread(fact.content, messages[len(last_turn) :], last_turn)
        drawn_from += attribution.merged_from(fact.content, drawn_from, outdated)
        return tuple(entry.id for entry in drawn_from)

    def _look_again_at_capture(self, scope: BlockScope, saved: Fact, support: tuple[str, ...], is_new: bool) -> None:
        """The turn that a fact came from may not be stored yet, so the next capture has another look at its support."""
        shelf, now = self.unattributed(scope), scope.now()
        for old in shelf.newest():
            if now - old.at > _LONGEST_TURN:
                shelf.remove(old.id)
        id = shelf.thread_id(saved.id)
        before = shelf.get(id)  # a model may save a fact and then, in the same turn, ask to pin it
        fields: dict[str, Any] = {
            "fact": saved.id,
            "support": support,
            "is_new": is_new or bool(before and before.is_new),
        }
        shelf.put(Unattributed(id=id, content="saved", at=now, created_at=now, **fields))

    def _attribute_saved_facts(self, scope: BlockScope, turn: Turn) -> None:
        shelf = self.unattributed(scope)
        if not shelf.all_threads().count():
            return
        in_turn = {message.id for message in turn}
        earlier = [message for message in self._thread_messages(scope) if message.id not in in_turn]
        for saved in shelf.newest():
            shelf.remove(saved.id)
            for facts in (self.shelf(scope), self.proposed(scope), self.replaced(scope)):
                fact = facts.get(saved.fact)
                if fact and (fact.sources or saved.is_new) and scope.now() - saved.at <= _LONGEST_TURN:
                    facts.rewrite(_attributed(fact, saved, earlier, turn.messages))  # type: ignore[arg-type]
                    Origins(scope, self.origins(scope)).drop(fact)

    def _thread_messages(self, scope: BlockScope) -> list[Entry]:
        """The latest messages of this thread that the scope's other blocks keep, newest first."""
        latest = {
            entry.id: entry for block in message_logs(scope) for entry in block.list(scope, limit=_EARLIER_MESSAGES)
        }
        messages = [entry for entry in latest.values() if entry.role and entry.thread == scope.thread]
        return sorted(messages, key=lambda message: message.at, reverse=True)


def _last_turn(messages: Sequence[Entry]) -> list[Entry]:
    """Of messages given newest first, those back to the user's last."""
    for position, message in enumerate(messages):
        if message.role == "user":
            return list(messages[: position + 1])
    return list(messages)


def _attributed(fact: Fact, saved: Unattributed, earlier: Sequence[Entry], turn: Sequence[Entry]) -> Fact:
    """A fact with the support that it was saved with replaced by one that knows of the turn it was saved in."""
    opens_a_turn = any(message.role == "user" for message in turn)
    if not opens_a_turn:  # the app captured the start of this turn before the tool was called
        start = _last_turn(earlier)
        earlier, turn = earlier[len(start) :], [*start, *turn]
    messages = attribution.in_thread(fact.content, earlier, turn)
    support = [message.id for message in messages]
    looked_at = (
        {message.id for message in (*earlier, *turn)} if attribution.shares_words(fact.content, messages) else ()
    )
    support += [source for source in saved.support if source not in looked_at]
    others = [statement for statement in fact.statements if statement != saved.support]
    if saved.support and len(others) == len(fact.statements):  # that support has gone with a deleted message
        return fact
    return fact.stated_in([*others, tuple(dict.fromkeys(support))])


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


def _answer(outcome: Outcome, outdated: Sequence[Fact], others: Sequence[Fact]) -> str:
    """Tells a model what became of its fact, and what else holds on the subject, so that it can put that right."""
    written, waiting = outcome
    if written:
        said = ["Saved.", f"It replaced: {_quoted(outdated)}." if outdated else ""]
    elif waiting and waiting.action == "add":
        said = ["Saved for a person to review.", f"If approved, it replaces: {_quoted(outdated)}." if outdated else ""]
    else:
        said = ["It is already known." if waiting else "Not saved: it is already known, or was rejected before."]
    if waiting and (waiting.pinned or waiting.action == "pin"):
        said.append("The pin waits for a person to review.")
    if others:
        said.append(f"Also known on this subject: {_quoted(others)}. Retract any that is no longer true.")
    return " ".join(filter(None, said))


def _quoted(facts: Sequence[Fact]) -> str:
    shown = [
        f"{json.dumps(fact.content[:_QUOTED_CHARACTERS], ensure_ascii=False)} (id {fact.id})"
        for fact in facts[:_MOST_QUOTED]
    ]
    return ", ".join(shown) + (f" and {len(facts) - len(shown)} more" if len(facts) > len(shown) else "")
