"""How much of a conversation a message deserves."""

from datetime import datetime
from typing import NamedTuple

import numpy as np

from crux_memory.recall.evidence import cues, messages
from crux_memory.recall.index.index import Index
from crux_memory.recall.ranking.matching import WordMatch
from crux_memory.recall.ranking.question import Question
from crux_memory.recall.ranking.reading import read
from crux_memory.recall.text import traits

#: For a message that shows no sign of being about its writer: the characters that it gets, by how much of it the
#: user's own best turn covers. Past the last of these, it gets all that the budget has room for.
_ALLOWANCES = ((0.45, 400), (0.6, 1200), (0.8, 2200))
_ENOUGH_TERMS = 6  # no turn has all of a long message's terms, so it need only cover so many
_TELLING_TERMS = 3  # with fewer, as in "What is machine learning?", one turn has them all by chance
_RESUMING_TOPIC_WORDS = 5  # with more, "continue" is part of a message about something
_READ_CHARACTERS = 2000

#: How many hits to ask for at first: enough to fill a usual budget, and fewer of entries that take long to read.
_DEPTH, _SHALLOW_DEPTH = 64, 40
_LARGE_PASSAGES = 20


class Need(NamedTuple):
    #: The most characters to offer, or None for as many as fit.
    allowance: int | None
    #: Whether it asks where the conversation stopped, and whether it asks for nothing else.
    resumes: bool
    only_resumes: bool
    #: The query's terms.
    terms: list[int]
    depth: int


def need_of(query: str, index: Index, now: datetime) -> Need:
    question, match = read(query, index, now)
    phrasing = query[-_READ_CHARACTERS:].lower()
    resumes = only_resumes = False
    if cues.RESUMING.search(phrasing):
        resumes = len(messages.topic_words(phrasing)) <= _RESUMING_TOPIC_WORDS
        only_resumes = resumes and not messages.topic_words(cues.RESUMING.sub(" ", phrasing)) and not question.periods
    is_about_self = cues.PERSONAL.search(cues.ASKING.sub(" ", phrasing))
    is_personal = resumes or question.speakers or question.periods or is_about_self
    allowance = None if is_personal else _allowance(index, question, match, phrasing)
    are_large = index.total_passages > _LARGE_PASSAGES * index.count
    depth = _SHALLOW_DEPTH if are_large or allowance is not None else _DEPTH
    return Need(allowance, resumes, only_resumes, list(question.terms), depth)


def _allowance(index: Index, question: Question, match: WordMatch, phrasing: str) -> int | None:
    """An assistant's long replies have most words somewhere, so they count for less as a sign of a shared past."""
    if not question.terms or not match.ideal:
        return _ALLOWANCES[0][1]
    weight = np.where(index.traits[:, traits.USER] > 0, 1, 0.75)
    coverage = float((match.by_entry * weight).max()) / match.ideal * max(len(question.terms) / _ENOUGH_TERMS, 1)
    is_specific = len(question.terms) >= _TELLING_TERMS or question.is_keywords or " the " in phrasing
    beyond = None if is_specific else _ALLOWANCES[-1][1]
    return next((characters for least, characters in _ALLOWANCES if coverage < least), beyond)
