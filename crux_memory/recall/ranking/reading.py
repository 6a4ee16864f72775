"""Reading a query against an index, once for a whole prompt."""

from collections.abc import Callable
from contextvars import ContextVar
from datetime import datetime
from typing import NamedTuple, TypeVar

from crux_memory.recall.index.index import Index
from crux_memory.recall.ranking.matching import WordMatch
from crux_memory.recall.ranking.question import Question
from crux_memory.support.async_bridge import with_value

R = TypeVar("R")


class Reading(NamedTuple):
    question: Question
    words: WordMatch


_shared: ContextVar[dict[object, Reading] | None] = ContextVar("readings", default=None)


def sharing_readings(action: Callable[[], R]) -> R:
    """Run `action`, within which a query is read again only if the index has changed."""
    return with_value(_shared, {}, action)


def read(query: str, index: Index, now: datetime) -> Reading:
    shared = _shared.get()
    key = (index, len(index.bodies), index.count, query, now.date(), now.utcoffset())
    reading = shared.get(key) if shared else None
    if reading is None:
        question = Question(query, index, now)
        reading = Reading(question, WordMatch(index, question.terms))
        if shared is not None:
            shared[key] = reading
    return reading
