"""Facts and procedures: durable knowledge, which a model may find in a turn or save through a tool."""

import contextlib
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from crux_memory.blocks.base import Purpose
from crux_memory.blocks.exchange_queue import queue_exchange
from crux_memory.blocks.facts import attribution
from crux_memory.blocks.facts.context import Context, Trail
from crux_memory.blocks.facts.tools import FactTools
from crux_memory.blocks.items import each_item
from crux_memory.blocks.scope import BlockScope
from crux_memory.blocks.side_shelf import SideShelf
from crux_memory.blocks.slow_work import Queued
from crux_memory.errors import CruxError, Declined, Erased, ExtractionError, InvalidInput
from crux_memory.model.entries import Entry
from crux_memory.model.turns import Turn, is_from_user
from crux_memory.recall.evidence import small_talk
from crux_memory.support.async_bridge import call_back
from crux_memory.support.validation import check_name, check_names

_RELATED = 20  # facts that an extractor is shown

#: A fact's text and fields; or, for a retraction, no text and the field "retracts".
_Candidate = tuple[str, dict[str, Any]]


class Facts(FactTools):
    """What is known about someone. A fact that is replaced or retracted stays as history."""

    priority = 70
    title = "Facts"
    purpose: ClassVar[Purpose] = "facts"

    queued = SideShelf(Queued, name="waiting")
    # These two are bookkeeping, so `sweep` tidies them without counting them as evicted.
    trails = SideShelf(Trail, per_thread=True, expires=False)
    last_messages = SideShelf(Entry, per_thread=True, expires=False)

    @property
    def extracts(self) -> bool:
        return self.extract is not None and self.write != "manual"

    def clear_thread(self, scope: BlockScope) -> None:
        """Facts span threads, so the turns that wait for the extractor stay."""
        self.clear_shelves(scope)

    def sweep(self, scope: BlockScope, *, dry_run: bool = False) -> int:
        if not dry_run:
            self._context(scope).sweep(self.retention)
        return super().sweep(scope, dry_run=dry_run)

    def _context(self, scope: BlockScope) -> Context:
        return Context(scope, self.trails(scope), self.last_messages(scope), self.queued(scope))

    def capture(self, scope: BlockScope, turn: Turn) -> None:
        self._attribute_saved_facts(scope, turn)
        if not self.extracts:
            return
        context = self._context(scope)
        in_turn = {message.id for message in turn}  # a question comes again when its answer is regenerated
        follows = [id for id in context.latest_ids() if id not in in_turn]

        def is_worth_a_call(messages: Sequence[Entry]) -> bool:
            return small_talk.says_something(messages, lambda: context.read(follows))

        queue_exchange(self, scope, turn, follows=follows, is_wanted=is_worth_a_call)
        context.add(turn.messages)

    def process(self, scope: BlockScope, turn: Turn) -> None:
        if not self.extracts:
            super().process(scope, turn)
        if not any(map(is_from_user, turn)):  # what the user said was deleted while it waited
            return
        context, queued = self._context(scope), self.queued(scope).get(turn[0].id)
        # Other turns add facts all the time, and that is no reason to call the model again.
        earlier = scope.unguarded(lambda: context.read(queued.follows if queued else ()))
        found, shown = scope.unguarded(lambda: self._extract(scope, turn, earlier))

        def step() -> None:
            is_all_there = all(self.find_entry(scope, fact.id) for fact in shown)
            if not (is_all_there and all(context.find(message.id) for message in earlier)):
                raise Erased("a fact or message that the extractor had read was removed meanwhile")
            for content, fields in found:
                with contextlib.suppress(Declined):
                    if "retracts" in fields:
                        self._take_retraction(scope, fields, turn)
                    elif not self._is_from_context(content, fields, turn, earlier):
                        support = self._support(scope, content, fields, turn, earlier, shown)
                        self._offer(scope, content, {"at": turn[-1].at, **fields, "sources": support})

        scope.atomically(step)

    def _extract(self, scope: BlockScope, turn: Turn, earlier: Sequence[Entry]) -> tuple[list[_Candidate], list[Entry]]:
        """The extractor's candidates, and the known facts that it asked to see."""
        shown: list[Entry] = []

        def related() -> list[Entry]:
            texts = [question.content[-500:] for question in _question_before(turn, earlier)]
            texts += [message.content[:2000] for message in turn.messages[-20:]]
            shown.extend(offer.entry for offer in itertools.islice(self.best_first(scope, "\n".join(texts)), _RELATED))
            return shown

        def checked(content: str, fields: dict[str, Any]) -> _Candidate:
            if "retracts" in fields:
                if content is not None or not fields.keys() <= {"retracts", "sources"}:
                    raise InvalidInput("a retraction takes only retracts and sources; for a new fact, use replaces")
                sources = check_names(fields.get("sources") or (), "sources")
                return "", {"retracts": check_name(fields["retracts"], "retracts"), "sources": sources}
            fact = self.draft_entry(scope, content, **fields)
            return content, fields | {"sources": fact.sources, "tags": fact.tags}

        assert self.extract
        in_users_zone = [message.replace(at=message.at.astimezone(turn[0].at.tzinfo)) for message in earlier]
        try:
            candidates = call_back(self.extract, Turn(turn.messages, self.wanted, related, in_users_zone))
            return each_item(candidates, checked), shown
        except InvalidInput as error:
            raise ExtractionError(f"the extractor of {self!r} gave what cannot be stored: {error}") from error
        except CruxError:
            raise
        except Exception as error:
            raise ExtractionError(f"the extractor of {self!r} failed: {type(error).__name__}: {error}") from error

    def _take_retraction(self, scope: BlockScope, fields: Mapping[str, Any], turn: Turn) -> None:
        fact = self.shelf(scope).get(fields["retracts"])
        if fact and self._last_said(scope, fact) <= turn[-1].at:  # a turn that waited in the queue may be out of date
            sources = fields["sources"] or [message.id for message in turn if is_from_user(message)][-1:]
            self._offer_retraction(scope, fact, turn[-1].at, sources)

    def _is_from_context(self, content: str, fields: Mapping[str, Any], turn: Turn, earlier: Sequence[Entry]) -> bool:
        """Whether a model has only read again what the user said before, whose facts may since have been removed."""
        told_before = [message for message in earlier if is_from_user(message)]
        if not fields.get("alongside") or not attribution.is_only_in(content, told_before, turn.messages):
            return False
        return not any(attribution.shares_words(content, [one]) for one in _question_before(turn, earlier))

    def _support(
        self,
        scope: BlockScope,
        content: str,
        fields: Mapping[str, Any],
        turn: Turn,
        earlier: Sequence[Entry],
        shown: Sequence[Entry],
    ) -> list[str]:
        """The ids of the messages and facts that an extracted fact needs, all of them."""
        fact = self.draft_entry(scope, content, **fields)
        cited: list[Entry] = [message for message in turn if message.id in fact.sources]
        sources = list(fact.sources)
        if not cited and set(sources) <= {read.id for read in (*shown, *earlier)}:
            cited = attribution.in_turn(fact.content, turn.messages)
            sources += [message.id for message in cited]
        if cited:
            sources += [message.id for message in _needed_context(fact.content, cited, turn, earlier)]
        if known := self.repeated_by(scope, fact):
            is_parroted = known in shown and not attribution.shares_words(fact.content, turn.messages)
            needed = known.statements[0] if is_parroted and known.statements else ()
            return [source for source in dict.fromkeys((*sources, *needed)) if source != known.id]
        merged = attribution.merged_from(fact.content, cited, [*self.outdated_by(scope, fact), *shown])
        return list(dict.fromkeys(sources + [part.id for part in merged]))


def _question_before(turn: Turn, earlier: Sequence[Entry]) -> list[Entry]:
    """The earlier message that the turn answers, if there is one."""
    return small_talk.open_question(earlier) if is_from_user(turn[0]) else []


def _needed_context(text: str, cited: Sequence[Entry], turn: Turn, earlier: Sequence[Entry]) -> list[Entry]:
    """The earlier messages that a fact takes words from. One drawn from a bare "yes" needs its question in any case."""
    is_bare_answer = all(small_talk.is_only_courtesy(message.content) for message in cited if is_from_user(message))
    question = _question_before(turn, earlier) if is_bare_answer else []
    return question + attribution.in_context(text, [*cited, *question], earlier)


class Procedures(Facts):
    """Learned ways of working."""

    priority = 80
    title = "Operating memory"
    purpose = "procedures"
    shows_age = False
    wanted = "standing instructions on how the assistant should work, and methods that proved to work"
