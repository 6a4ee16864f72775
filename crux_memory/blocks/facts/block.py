"""Facts and procedures: durable knowledge, which a model may find in a turn or save through a tool."""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, ClassVar, Literal, Self

import attrs

from crux_memory.blocks.base import Purpose
from crux_memory.blocks.facts import attribution
from crux_memory.blocks.facts.model import Fact, Proposal, Unattributed
from crux_memory.blocks.facts.origins import Origins
from crux_memory.blocks.facts.review import ReviewedFacts
from crux_memory.blocks.items import each_item
from crux_memory.blocks.scope import BlockScope
from crux_memory.blocks.settings import setting
from crux_memory.blocks.side_shelf import SideShelf
from crux_memory.blocks.slow_work import Queued
from crux_memory.errors import CruxError, Declined, Erased, ExtractionError, InvalidInput
from crux_memory.llm.extraction import Extract
from crux_memory.llm.tools import Tool
from crux_memory.model.entries import Entry
from crux_memory.model.turns import Turn
from crux_memory.support.async_bridge import call_back
from crux_memory.support.validation import check_function, one_of

_RELATED = 20  # facts that an extractor is shown
_EARLIER_MESSAGES = 50  # that a fact saved through a tool is traced to
_LONGEST_TURN = timedelta(hours=1)  # from such a save to the capture of its turn


@attrs.frozen(slots=False, eq=False, repr=False)
class Facts(ReviewedFacts):
    """What is known about someone. Each subject has one current fact, and keeps its earlier ones as history."""

    extract: Extract | None = setting("extract", None, check_function)
    #: What a model finds is held for review, written at once, or (with "manual") never extracted.
    write: Literal["propose", "auto", "manual"] = setting("write", "propose", one_of("propose", "auto", "manual"))

    priority = 70
    title = "Facts"
    purpose: ClassVar[Purpose] = "facts"
    wanted: ClassVar[str] = "lasting facts about the user: who they are, what they have, want and prefer"

    queued = SideShelf(Queued, name="waiting")
    unattributed = SideShelf(Unattributed, per_thread=True, expires=False)

    @property
    def extracts(self) -> bool:
        return self.extract is not None and self.write != "manual"

    def clear_thread(self, scope: BlockScope) -> None:
        """Facts span threads, so the turns that wait for the extractor stay."""
        self.clear_shelves(scope)

    def unattended(self) -> Self:
        return attrs.evolve(self, write="auto") if self.write == "propose" else self

    def _offer(self, scope: BlockScope, content: str, fields: Mapping[str, Any]) -> Fact | None:
        """Within a step: take what a model found, as `write` says. Returns None if it is known, or was rejected."""
        if self.write != "auto":
            return self.propose(scope, content, **fields)
        fact = self.draft_entry(scope, content, **fields)
        if self.was_rejected(scope, fact.content):
            return None
        if self.repeated_by(scope, fact):
            return self.propose(scope, content, **fields)  # which supports or renews the known one
        return self.record(scope, content, **fields)

    # Extraction

    def capture(self, scope: BlockScope, turn: Turn) -> None:
        self._attribute_saved_facts(scope, turn)
        if self.extracts:
            self.queue(scope, turn)

    def process(self, scope: BlockScope, turn: Turn) -> None:
        if not self.extracts:
            super().process(scope, turn)
        # Other turns add facts all the time, and that is no reason to call the model again.
        found, shown = scope.unguarded(lambda: self._extract(scope, turn))

        def step() -> None:
            if not all(self.find_entry(scope, fact.id) for fact in shown):
                raise Erased("a fact that the extractor had read was removed meanwhile")
            for content, fields in found:
                with contextlib.suppress(Declined):
                    support = self._support(scope, content, fields, turn, shown)
                    self._offer(scope, content, {"at": turn[-1].at, **fields, "sources": support})

        scope.atomically(step)

    def _extract(self, scope: BlockScope, turn: Turn) -> tuple[list[tuple[str, dict[str, Any]]], list[Entry]]:
        """The extractor's candidates, and the known facts that it asked to see."""
        shown: list[Entry] = []

        def related() -> list[Entry]:
            offers = self.best_first(scope, "\n".join(message.content[:2000] for message in turn.messages[-20:]))
            shown.extend(offer.entry for offer in itertools.islice(offers, _RELATED))
            return shown

        def checked(content: str, fields: dict[str, Any]) -> tuple[str, dict[str, Any]]:
            fact = self.draft_entry(scope, content, **fields)
            return content, fields | {"sources": fact.sources, "tags": fact.tags}

        assert self.extract
        try:
            return each_item(call_back(self.extract, Turn(turn.messages, self.wanted, related)), checked), shown
        except InvalidInput as error:
            raise ExtractionError(f"the extractor of {self!r} gave what cannot be stored: {error}") from error
        except CruxError:
            raise
        except Exception as error:
            raise ExtractionError(f"the extractor of {self!r} failed: {type(error).__name__}: {error}") from error

    def _support(
        self, scope: BlockScope, content: str, fields: Mapping[str, Any], turn: Turn, shown: Sequence[Entry]
    ) -> list[str]:
        """The ids of the messages and facts that an extracted fact needs, all of them."""
        fact = self.draft_entry(scope, content, **fields)
        cited: list[Entry] = [message for message in turn if message.id in fact.sources]
        sources = list(fact.sources)
        if not cited and set(sources) <= {known.id for known in shown}:
            cited = attribution.in_turn(fact.content, turn.messages)
            sources += [message.id for message in cited]
        if known := self.repeated_by(scope, fact):
            is_parroted = known in shown and not attribution.shares_words(fact.content, turn.messages)
            needed = known.statements[0] if is_parroted and known.statements else ()
            return [source for source in (*sources, *needed) if source != known.id]
        merged = attribution.merged_from(fact.content, cited, [*self._outdated_by(scope, fact), *shown])
        return sources + [part.id for part in merged]

    def _outdated_by(self, scope: BlockScope, fact: Fact) -> list[Fact]:
        named = self.shelf(scope).get(fact.replaces) if fact.replaces else None
        return [old for old in (named, self.current(scope, fact.subject)) if old]

    # The tool

    def tools(self, scope: BlockScope) -> Iterable[Tool]:
        def remember(content: str, subject: str | None = None) -> str:
            kept = scope.atomically(functools.partial(self._save_for_model, scope, content, subject or None))
            if kept is None:
                return "Not saved: it is already known, or was rejected before."
            return "Saved for a person to review." if isinstance(kept, Proposal) else "Saved."

        remember.__doc__ = (
            f"Save one short sentence for later conversations. This memory is for {self.wanted}."
            " Give a subject, such as 'employer', to replace what was known on it."
        )
        return [*super().tools(scope), Tool(self.tool_name("remember"), remember, writes=True)]

    def _save_for_model(self, scope: BlockScope, content: str, subject: str | None) -> Fact | None:
        """The turn that it came from may not be stored yet, so the next capture has another look at its support."""
        fact, messages = self.draft_entry(scope, content, subject=subject), self._thread_messages(scope)
        known = self.repeated_by(scope, fact)
        last_turn = _last_turn(messages)
        drawn_from = attribution.in_thread(fact.content, messages[len(last_turn) :], last_turn)
        if not known:
            drawn_from += attribution.merged_from(fact.content, drawn_from, self._outdated_by(scope, fact))
        support = tuple(entry.id for entry in drawn_from)
        origins = Origins(scope, self.origins(scope))
        is_only_from_here = not known or origins.is_this_thread(known)
        kept = self._offer(scope, content, {"subject": subject, "sources": support})
        if saved := kept or known:
            if is_only_from_here:
                origins.note(saved)
            shelf, now = self.unattributed(scope), scope.now()
            for old in shelf.newest():
                if now - old.at > _LONGEST_TURN:
                    shelf.remove(old.id)
            fields: dict[str, Any] = {"fact": saved.id, "support": support, "is_new": not known}
            shelf.put(Unattributed(id=shelf.thread_id(saved.id), content="saved", at=now, created_at=now, **fields))
        return kept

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
        logs = [block for block in scope.blocks if block.purpose in ("episodes", "window") and block.namespace is None]
        latest = {entry.id: entry for block in logs for entry in block.list(scope, limit=_EARLIER_MESSAGES)}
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


class Procedures(Facts):
    """Learned ways of working."""

    priority = 80
    title = "Operating memory"
    purpose = "procedures"
    shows_age = False
    wanted = "standing instructions on how the assistant should work, and methods that proved to work"
