"""The tools with which a model saves and retracts facts."""

import functools
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any, ClassVar

from crux_memory.blocks.facts import answers, attribution, naming
from crux_memory.blocks.facts.context import message_logs
from crux_memory.blocks.facts.model import Fact, Proposal, Unattributed, label
from crux_memory.blocks.facts.model_writes import ModelWrites
from crux_memory.blocks.facts.origins import Origins
from crux_memory.blocks.scope import BlockScope
from crux_memory.blocks.shelf import Shelf
from crux_memory.blocks.side_shelf import SideShelf
from crux_memory.errors import InvalidInput, NotFound
from crux_memory.llm.tools import Answer, Tool
from crux_memory.model.entries import Entry
from crux_memory.model.turns import Turn

_EARLIER_MESSAGES = 50  # that a fact saved through a tool is traced to
_LONGEST_TURN = timedelta(hours=1)  # from such a save to the capture of its turn
_ZONES_APART = timedelta(days=1)  # by so much, a model's today may be ahead of the clock


class FactTools(ModelWrites):
    """A model's fact stands beside the others on its subject, unless it names one to replace."""

    wanted: ClassVar[str] = "lasting facts about the user: who they are, what they have, want and prefer"

    unattributed = SideShelf(Unattributed, per_thread=True, expires=False)

    def tools(self, scope: BlockScope) -> Iterable[Tool]:
        def remember(
            content: str,
            subject: str | None = None,
            replaces: str | None = None,
            pin: bool = False,
            at: str | None = None,
        ) -> Answer:
            fields: dict[str, Any] = {"subject": subject or None, "alongside": True, "pinned": pin or None}
            if at:
                fields["at"] = self._past_time(scope, content, at)
            return scope.atomically(functools.partial(self._remember, scope, content, replaces, fields))

        def retract(fact: str) -> Answer:
            """Withdraw a memory that is wrong or no longer true; it stays in history. Give its id or exact text."""
            return scope.atomically(functools.partial(self._retract, scope, fact))

        remember.__doc__ = (
            f"Save one short sentence for later conversations. This memory is for {self.wanted}."
            " A subject, such as 'allergy', groups memories and replaces none. If this makes a saved memory untrue,"
            " give that one's id or exact text as replaces. Set pin to ask that a new or saved memory, which must"
            " never be missed, comes first in every conversation; a person decides."
            " at is the ISO date when it became true, if that was in the past."
        )
        return [
            *super().tools(scope),
            Tool(self.tool_name("remember"), remember, writes=True),
            Tool(self.tool_name("retract"), retract, writes=True),
        ]

    def _past_time(self, scope: BlockScope, content: str, at: str) -> datetime:
        """A fact dated in the future would outrank every correction until then."""
        instant, now = self.draft_entry(scope, content, at=at).at, scope.now()
        if instant - now > _ZONES_APART:
            raise InvalidInput("at is when it became true, so it cannot be in the future; put that date in the content")
        return min(instant, now)

    def _remember(self, scope: BlockScope, content: str, replaces: str | None, given: dict[str, Any]) -> Answer:
        # A proposal keeps its id when it is approved, so a model can correct what is still waiting.
        named = self._named(scope, replaces, [self.shelf(scope), self.proposed(scope)]) if replaces else None
        fields = given | {"replaces": named and named.id}
        fact = self.draft_entry(scope, content, **fields)
        known, outdated = self.repeated_by(scope, fact), self.outdated_by(scope, fact)
        later = [old for old in outdated if self._outlasts(scope, old, fact, fields)]
        replaced = [old for old in outdated if old not in later]
        same_before = {same.id for same in self.shelf(scope).find(label("content", fact.content))}
        support = self._thread_support(scope, fact, replaced)
        origins = Origins(scope, self.origins(scope))
        is_only_from_here = not known or origins.is_this_thread(known)
        outcome = self._offer(scope, content, fields | {"sources": support})
        if outcome.written:
            replaced += self._settle_proposals(scope, outcome.written, named)
        saved = known or outcome.written or outcome.waiting
        if saved:
            if is_only_from_here and (known or saved.id not in same_before):
                origins.note(saved)
            is_new = not known and (outcome.written is None or outcome.written.id not in same_before)
            self._look_again_at_capture(scope, saved, support, is_new)
        on_subject = self.on_subject(scope, (saved or fact).subject)
        others = [other for other in on_subject if other not in outdated and not (saved and other.id == saved.id)]
        return answers.remembered(outcome, known, replaced, later, others)

    def _settle_proposals(self, scope: BlockScope, written: Fact, named: Fact | None) -> list[Fact]:
        """Drop the proposals that a fact saved at once repeats or corrects, and return the one that it corrects."""
        shelf = self.proposed(scope)
        same = [one for one in shelf.find(label("content", written.content)) if self.repeated_by(scope, one)]
        corrected = [named] if isinstance(named, Proposal) else []
        settled = [one for one in (*same, *corrected) if one.action == "add" and not one.pinned]
        for proposal in settled:
            shelf.remove(proposal.id)
        return [proposal for proposal in settled if proposal not in same]

    def _retract(self, scope: BlockScope, name: str) -> Answer:
        fact = self._named(scope, name, [self.shelf(scope), self.proposed(scope)])
        if isinstance(fact, Proposal):
            raise NotFound(f"nothing was changed, since this is only a proposal so far: {answers.quoted([fact])}")
        return answers.retracted(self._offer_retraction(scope, fact, scope.now()), fact)

    def _named(self, scope: BlockScope, name: str, shelves: Sequence[Shelf[Any]]) -> Fact:
        if fact := naming.named(name, shelves):
            return fact
        raise NotFound(
            f"nothing was changed, since no current memory has the id or text {name!r:.200};"
            f" {self.tool_name('search')} finds memories with their ids"
        )

    def to_forget(self, scope: BlockScope, name: str) -> Sequence[Entry]:
        """A fact goes with its earlier versions, and with the proposals that repeat it or would change it."""
        shelves: list[Shelf[Any]] = [self.shelf(scope), self.proposed(scope), self.replaced(scope)]
        everything = [fact for shelf in shelves for fact in shelf.newest()]
        if fact := naming.named(name, shelves):
            going = naming.with_its_traces(fact, everything)
            current = [one for one in going if not (one.replaced_at or isinstance(one, Proposal))]
            if current and fact not in current:  # whoever names an old version may well want to keep its correction
                raise InvalidInput(
                    f"Nothing was deleted, since what is known now was drawn from that one: {answers.quoted(current)}."
                    " Delete that to erase both, and save again whatever should stay."
                )
            return going
        if alike := naming.closest(name, everything):
            raise NotFound(f"The closest in {self.id}, with its history and proposals: {answers.quoted(alike)}.")
        return ()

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
