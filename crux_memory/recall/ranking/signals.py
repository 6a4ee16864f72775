"""The signals that a score is made of. Each gives every candidate a value near 0 to 1, or None if it does not apply."""

# NumPy's stubs give Any for indexing and arithmetic, which is all that happens here.
# mypy: warn-return-any=False

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crux_memory.recall.index.table import Floats
from crux_memory.recall.ranking import turn_signals
from crux_memory.recall.ranking.candidates import REACH, Candidates, Values
from crux_memory.recall.ranking.match import NEAR
from crux_memory.recall.ranking.matching import saturated
from crux_memory.recall.ranking.seeds import DAY
from crux_memory.recall.text.analysis import SKETCH_BITS

Signal = Callable[[Candidates], Values]

# How much a query term counts when it stands two or one turns before an entry, in it, or one or two turns after.
_NEARNESS = np.array([0.6, 0.7, 1, 0.5, 0.4], np.float32)[:, None, None]
_CROWD = 6  # among so many good matches, each stands out half as much as a lone one
_RARE = 15  # a term that so many passages have is half rare
_SHORT = 4  # terms
_BEST = 10  # so many of the best matches show what the answers have in common
_AGREEING = 3  # a term is common to them if so many have it
_EACH_PART = np.ones(SKETCH_BITS // 64, np.float32)


def _scaled(values: NDArray[Any]) -> NDArray[Any]:
    """Each value as a share of the highest."""
    return values / (values[values.argmax()] or 1)  # on a short array, `max` takes three times as long


def _fourth_power(values: NDArray[Any]) -> NDArray[Any]:
    return np.square(np.square(values))  # `**` takes a slow path for any power but 2


def _weighed_by_rarity(found: Candidates, by_term: NDArray[Any]) -> NDArray[Any]:
    """From a value for each candidate and term, each candidate's sum, in which rarer terms count for more."""
    return by_term.astype(float).dot(found.words.rarity)


def words(found: Candidates) -> Values:
    """BM25 of the entry's best passage. It counts for less when even the best entry has little of the query."""
    return found.own_words * math.sqrt(found.coverage)


def entry_words(found: Candidates) -> Values:
    """BM25 of the whole note, which may have the query's terms in several passages."""
    mean_length = found.index.total_length / found.index.count
    weights = saturated(found.counts_in(found.rows), found.length[:, None], mean_length)
    return _scaled(_weighed_by_rarity(found, weights)) * math.sqrt(found.coverage)


def nearby_words(found: Candidates) -> Values:
    """How much of the query the entry covers, with help from the turns beside it."""
    has = found.has_around[REACH - NEAR : REACH + NEAR + 1]
    presence = (has * _NEARNESS).max(0)  # each term counts where it stands nearest
    covered = _weighed_by_rarity(found, presence)
    # The divisor is the geometric mean of the whole query's rarity and the most that any candidate covers.
    return covered / math.sqrt(2 * found.words.ideal * (covered[covered.argmax()] or 1))


def exchange_words(found: Candidates) -> Values:
    """BM25 of the turns around the entry, taken as one text."""
    index = found.index
    lengths = np.add.reduce(index.length[found.around])[:, None]
    # Roughly how many such texts there are: one for each sitting, and one more for each full window of turns.
    exchanges = min(index.conversation.sittings + index.count / (2 * REACH), index.count)
    weights = saturated(np.add.reduce(found.counts_around), lengths, index.total_length / exchanges)
    return _scaled(_weighed_by_rarity(found, weights))


def sitting_words(found: Candidates) -> Values:
    """BM25 of the whole sitting. A term is rare here if few sittings have it, however much they repeat it."""
    return _scaled(found.match.by_sitting[found.sitting])


def best_words_in_sitting(found: Candidates) -> Values:
    """Some turn of the same sitting matches the words."""
    return found.best_in_sitting(found.own_words)


def answers_words(found: Candidates) -> Values:
    """The turn before is a question that matches. Its answer often repeats none of it."""
    return found.words_around[NEAR - 1] * found.follows_question


def short_answer(found: Candidates) -> Values:
    """A few words in reply to the question that matches best, as "Every day" is. They hold the whole answer."""
    return _fourth_power(found.words_around[NEAR - 1]) * (
        found.follows_question & found.on_side & (found.length <= _SHORT)
    )


def continues_words(found: Candidates) -> Values:
    """The turn two back, usually the same speaker's, matches."""
    return found.words_around[NEAR - 2]


def reply_words(found: Candidates) -> Values:
    """The turn after it matches. A reply often names the topic that the entry only implies."""
    return found.words_around[NEAR + 1]


def role_words(found: Candidates) -> Values:
    """As `words`, but among the turns of the query's side alone, which long replies would otherwise dwarf."""
    return _scaled(found.own_words * found.on_side) if found.index.assistant_turns else None


def whole_query(found: Candidates) -> Values:
    """The entry itself has all of the query's terms, or nearly."""
    return _fourth_power(np.minimum(found.own_rarity / (2 * found.words.ideal), 1))


def focus(found: Candidates) -> Values:
    """The query's terms are a large part of the entry."""
    return _scaled(found.own_rarity / np.sqrt(found.length + 4))


def rare_words(found: Candidates) -> Values:
    """Much of the query is terms that few passages have, and the entry has them.

    In a chat with an assistant, many signals favour the user's turns. This one keeps a search for a name working.
    """
    if not found.index.assistant_turns:
        return None
    rarities, holders = found.words.rarity, found.words.holders
    shares = rarities / ((1 + _fourth_power(holders / _RARE)) * rarities.dot(holders > 0))
    return found.has_around[REACH].astype(float).dot(shares) ** 2


def first_mention(found: Candidates) -> Values:
    """The entry, or the reply to it, brings up query terms that the turns before it lack."""
    has = found.has_around
    is_new = (has[REACH] | has[REACH + 1]) & ~np.logical_or.reduce(has[:REACH])
    return _scaled(_weighed_by_rarity(found, is_new) * found.on_side)


def stands_out(found: Candidates) -> Values:
    """The entry is one of only a few good matches, so it should be shown whoever spoke it and however."""
    if found.question.speakers:  # then it is not the words alone that single an entry out
        return None
    strong = found.own_words**2
    return strong / (1 + (float(found.own_words.dot(found.own_words)) / _CROWD) ** 4)


def leads_sitting(found: Candidates) -> Values:
    """It is the best match of its sitting. The answers to one question are often spread over many sittings."""
    return (found.own_match >= found.best_in_sitting(found.own_match)) & (found.own_match > 0)


def like_best(found: Candidates) -> Values:
    """The entry has terms that the best matches share, whether the query has them or not."""
    best = found.own_match.argsort(kind="stable")[-_BEST:]
    if len(found.rows) <= _BEST or not found.own_match[best[-_AGREEING]]:
        return None
    sketches = found.index.sketch.take(found.rows, 0)
    holders = np.add.reduce(np.unpackbits(sketches.take(best, 0).view(np.uint8), 1), 0, np.uint8)
    is_common = holders >= _AGREEING
    common = np.packbits(is_common).view(np.uint64)
    shared, sizes = _bits_set(sketches & common), _bits_set(sketches)
    by_chance = sizes * (np.count_nonzero(is_common) / SKETCH_BITS)
    return _scaled(np.maximum(shared - by_chance, 0) / np.sqrt(sizes + 3))


def _bits_set(sketches: NDArray[np.uint64]) -> NDArray[Any]:
    return np.bitwise_count(sketches).astype(np.float32).dot(_EACH_PART)  # faster than a sum along so short an axis


def meaning(found: Candidates) -> Values:
    """How close the vector of the entry's best passage is."""
    return found.meaning


def nearby_meaning(found: Candidates) -> Values:
    """The vector of the entry, or of a turn beside it, is close."""
    return found.meaning_around.max(0)


def best_meaning_in_sitting(found: Candidates) -> Values:
    """The vector of some turn of the same sitting is close."""
    return found.best_in_sitting(found.meaning)


def answers_meaning(found: Candidates) -> Values:
    """The turn before is a question whose vector is close."""
    return found.meaning_around[NEAR - 1] * found.follows_question


def continues_meaning(found: Candidates) -> Values:
    """The vector of the turn two back is close."""
    return found.meaning_around[NEAR - 2]


def reply_meaning(found: Candidates) -> Values:
    """The vector of the turn after it is close."""
    return found.meaning_around[NEAR + 1]


def _during(found: Candidates, relative: bool) -> Values:
    """The entry is from one of the query's relative periods, or from one of its others. None if it names none."""
    periods = [period for period in found.question.periods if period.relative == relative]
    if not periods:
        return None
    is_within = np.logical_or.reduce([(found.at >= period.start) & (found.at < period.end) for period in periods])
    # When some entry matches the words well, the time is a detail, and being from that time is not enough.
    discount = 0.6 * min(found.coverage, 1) * (1 - found.own_words)
    return is_within * (1 - discount)


def date(found: Candidates) -> Values:
    """The entry is from a date that the query names."""
    return _during(found, relative=False)


def relative_date(found: Candidates) -> Values:
    """The entry is from "last week" or the like, which unlike a date cannot be quoting the entry's text."""
    return _during(found, relative=True)


def soon_after_date(found: Candidates) -> Values:
    """People tell of things in the days after they happen."""
    if not found.question.periods:
        return None
    by_period = []
    for period in found.question.periods:
        days_after = (found.at - period.end) / DAY
        fading = np.exp(-np.abs(days_after) / 7)
        by_period.append(np.where(days_after >= 0, fading, 0))
    return np.maximum.reduce(by_period)


def recency(found: Candidates) -> Values:
    """1 for the newest entry, and a half for one that is a fortnight older."""
    return 14 * DAY / (14 * DAY + found.index.newest - found.at)


_OWN_WORDS = (role_words, whole_query, focus, stands_out, rare_words, first_mention)
_WORDS_AROUND = (
    *(nearby_words, exchange_words, sitting_words, best_words_in_sitting),
    *(answers_words, short_answer, continues_words, reply_words),
)
_MEANING_AROUND = (nearby_meaning, best_meaning_in_sitting, answers_meaning, continues_meaning, reply_meaning)
_AMONG_MATCHES = (leads_sitting, like_best)
_OF_TIME = (date, relative_date, soon_after_date, recency)

ALL: tuple[Signal, ...] = (
    *(words, entry_words, *_OWN_WORDS, *_WORDS_AROUND),
    *(meaning, *_MEANING_AROUND),
    *(*_AMONG_MATCHES, *turn_signals.ALL, *_OF_TIME),
)
NAMES = tuple(signal.__name__ for signal in ALL)


def measure(found: Candidates) -> Floats:
    """A line for each of `ALL`, with its value for each candidate."""
    values = np.zeros((len(ALL), len(found.rows)))
    for signal in applicable(bool(len(found.words.term)), found.vectors is not None, found.index.is_dialogue):
        if (measured := signal(found)) is not None:
            values[ALL.index(signal)] = measured
    return values


def applicable(has_words: bool, has_vectors: bool, is_dialogue: bool) -> list[Signal]:
    """The signals that have something to work on. Notes have no context to borrow from."""
    signals: list[Signal] = []
    if has_words:
        signals.append(words)
        signals += _OWN_WORDS + _WORDS_AROUND if is_dialogue else (entry_words,)
    if has_vectors:
        signals.append(meaning)
        if is_dialogue:
            signals += _MEANING_AROUND
    if is_dialogue:
        signals += (*_AMONG_MATCHES, *turn_signals.ALL)
    return [*signals, *_OF_TIME]
