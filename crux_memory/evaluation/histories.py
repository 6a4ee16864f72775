"""Histories with labelled questions, and playing one back into a memory of its own."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

import attrs

from crux_memory.blocks import BaseBlock, Block
from crux_memory.blocks.items import as_name
from crux_memory.composer.memory import memory
from crux_memory.composer.scope import Scope
from crux_memory.errors import InvalidInput
from crux_memory.model.entries import new_entry
from crux_memory.model.messages import Message
from crux_memory.model.turns import Turn
from crux_memory.stores import InMemoryStore
from crux_memory.support.hashing import digest
from crux_memory.support.progress import Progress, no_progress
from crux_memory.support.times import system_clock, to_aware
from crux_memory.support.validation import check_count, check_text, is_missing

_TURNS_AT_A_TIME = 256  # so that progress moves while a long history is embedded
_TURNS_PER_QUESTION = 20  # a question takes about as long as recording so many turns


@attrs.frozen
class Question:
    text: str
    #: The positions of the turns that answer it.
    evidence: tuple[int, ...]
    #: How many turns have been recorded when it is asked.
    after: int
    kind: str | None
    #: The number of its history, and its own among that history's questions.
    place: tuple[int, int]


@attrs.frozen(slots=False)
class History:
    id: str
    #: Each has its position as its id.
    turns: Sequence[Message]
    #: Each turn's time, in the zone that it was given in.
    times: Sequence[datetime]
    questions: Sequence[Question]
    #: Each turn's own id, or else its position.
    ids: Sequence[str]

    def as_given(self, position: int) -> Message:
        return self.turns[position].replace(id=self.ids[position])

    def key_of(self, question: Question) -> str:
        """The same for the same question about the same turns, and for no other."""
        return digest(self._digest, question.text, str(sorted(question.evidence)), str(question.after)).hex()

    @functools.cached_property
    def _digest(self) -> str:
        return digest(*(turn.content for turn in self.turns)).hex()


class Tally:
    """Turns the work of replaying some histories into the share that is done."""

    def __init__(self, histories: Sequence[History], progress: Progress) -> None:
        turns = sum(max((question.after for question in history.questions), default=0) for history in histories)
        self._total = turns + _TURNS_PER_QUESTION * sum(len(history.questions) for history in histories)
        self._done, self._progress = 0, progress

    def add(self, *, turns: int = 0, questions: int = 0) -> None:
        self._done += turns + _TURNS_PER_QUESTION * questions
        self._progress(self._done / self._total)


def read_histories(histories: Iterable[Mapping[str, Any]]) -> list[History]:
    if isinstance(histories, str | Mapping) or not isinstance(histories, Iterable):
        raise InvalidInput("histories must be a list of mappings, each with 'turns' and 'questions'")
    read = [_history(given, number) for number, given in enumerate(histories)]
    if not any(history.questions for history in read):
        raise InvalidInput("the histories have no questions")
    return read


def _history(given: Any, number: int) -> History:
    place = f"history {number}"
    try:
        turns, times, questions, ids = list[Message](), list[datetime](), [], []
        for position, turn in enumerate(given["turns"]):
            place = f"history {number}, turn {position}"
            fields = {name: turn.get(name) for name in ("id", "role", "name", "thread")}
            fields = {name: as_name(value, name) for name, value in fields.items() if not is_missing(value)}
            ids.append(str(fields.pop("id", position)))
            undated = times[-1] if times else system_clock()
            times.append(to_aware(undated if is_missing(turn.get("at")) else turn["at"], "at"))
            thread = fields.pop("thread", None)
            turns.append(
                new_entry(Message, turn["content"], times[-1], thread, fields | {"id": str(position)}).checked()
            )
        place = f"history {number}"
        for position, asked in enumerate(given["questions"]):
            place = f"history {number}, question {position}"
            questions.append(_question(asked, len(turns), (number, position)))
        return History(str(given.get("id", number)), turns, times, questions, ids)
    except KeyError as error:
        raise InvalidInput(f"{place} has no {error}") from None
    except (InvalidInput, TypeError, AttributeError) as error:
        raise InvalidInput(f"{place}: {error}") from None


def _question(asked: Mapping[str, Any], turns: int, place: tuple[int, int]) -> Question:
    after = turns if is_missing(asked.get("after")) else check_count(asked["after"], "after", 1)
    evidence = tuple(dict.fromkeys(check_count(position, "each of evidence") for position in asked["evidence"]))
    if after > turns:
        raise InvalidInput(f"after is {after}, and there are only {turns} turns")
    if not evidence or max(evidence) >= after:
        raise InvalidInput(f"evidence must list positions, from 0, among the {after} turns before the question")
    kind = None if is_missing(asked.get("kind")) else str(asked["kind"])
    return Question(check_text(asked["question"], "question"), evidence, after, kind, place)


def replay(
    history: History, blocks: Sequence[BaseBlock], tally: Tally | None = None, **options: Any
) -> Iterator[tuple[Question, Scope]]:
    """Each question when its time comes, with a scope that holds the turns before it. `options` go to `memory`."""
    recorded, tally = 0, tally or Tally([history], no_progress)

    def clock() -> datetime:
        return history.times[max(recorded - 1, 0)]

    with memory("evaluation", store=InMemoryStore(), namespace="history", blocks=blocks, clock=clock, **options) as app:
        scope = app.scope()
        for question in sorted(history.questions, key=lambda question: question.after):
            new, recorded = history.turns[recorded : question.after], question.after
            for thread, turns in itertools.groupby(new, lambda turn: turn.thread):
                scope = app.scope(thread=thread)
                for batch in _batches(list(turns)):
                    _hand_over(scope, batch)
                    tally.add(turns=len(batch))
            app.flush()  # a model that has failed must not pass for a poor memory
            yield question, scope
            tally.add(questions=1)


def _batches(turns: Sequence[Message]) -> list[list[Message]]:
    """The turns in runs of whole exchanges."""
    batches: list[list[Message]] = []
    for exchange in _exchanges(turns):
        if not batches or len(batches[-1]) >= _TURNS_AT_A_TIME:
            batches.append([])
        batches[-1] += exchange
    return batches


def _hand_over(scope: Scope, turns: Sequence[Message]) -> None:
    """A block that captures nothing by itself is given the turns to record."""
    for block in scope.blocks:
        if isinstance(block, Block) and type(block).capture is BaseBlock.capture:
            names = ("content", "id", "at", "role", "name")
            block.record_many(scope, [{name: getattr(turn, name) for name in names} for turn in turns])
            continue
        for part in [turns] if block.purpose == "episodes" else _exchanges(turns):
            scope.atomically(lambda: block.capture(scope, Turn(part)))  # noqa: B023 (it is called at once)


def _exchanges(turns: Sequence[Message]) -> list[list[Message]]:
    exchanges: list[list[Message]] = []
    for turn in turns:
        if not exchanges or turn.role not in ("assistant", "tool"):
            exchanges.append([])
        exchanges[-1].append(turn)
    return exchanges
