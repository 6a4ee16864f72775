"""Which rows are worth ranking in full: the best by each way of matching."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crux_memory.model.filters import Mask
from crux_memory.recall.index.index import Index
from crux_memory.recall.index.table import Ints
from crux_memory.recall.ranking.closeness import VectorMatch
from crux_memory.recall.ranking.matching import WordMatch
from crux_memory.recall.ranking.question import Question

DAY = 86_400 * 10**6  # in microseconds
_FEW = 32  # with fewer matches than this, a speaker's name is enough to be found by
_VARIETY = 8  # different scores
_NONE = np.empty(0, np.int64)


def best(index: Index, rows: Ints, scores: NDArray[Any], count: int) -> Ints:
    """The positions of the `count` highest scores, unordered. Between equals, the newer row wins."""
    if len(rows) <= count:
        return np.arange(len(rows))
    partitioned = scores.copy()
    partitioned.partition(-count)
    lowest_chosen = partitioned[-count]
    chosen = (scores >= lowest_chosen).nonzero()[0]
    if len(chosen) > count:  # several are tied for the last place
        chosen = chosen[ordered(index, rows[chosen], scores[chosen])[:count]]
    return chosen  # type: ignore[no-any-return]


def _best_past_repeats(index: Index, rows: Ints, scores: NDArray[Any], count: int) -> Ints:
    """As `best`; but if those are mostly repeats, which score alike, also one for each of the next few scores."""
    chosen = best(index, rows, scores, count)
    if len(rows) <= count or len(set(scores[chosen].tolist())) >= _VARIETY:
        return chosen
    lower = (scores < scores[chosen].min()).nonzero()[0]
    newest_first = lower[ordered(index, rows[lower], scores[lower])]
    _, firsts = np.unique(scores[newest_first], return_index=True)
    return np.concatenate([chosen, newest_first[firsts[-_VARIETY:]]])


def highest(index: Index, pool: Mask, values: NDArray[Any], count: int) -> Ints:
    """The `count` rows of `pool` with the highest values, unordered."""
    rows = _NONE
    if len(values) > 256 * count:
        # Few rows reach the `count`th highest value of a sample, and only those need to be compared.
        bar = np.partition(values[::32], -count)[-count]
        rows = (pool & (values >= bar)).nonzero()[0]
    if len(rows) < count:
        rows = pool.nonzero()[0]
    return rows[best(index, rows, values[rows], count)]


def ordered(index: Index, rows: Ints, scores: NDArray[Any]) -> Ints:
    """The positions of `rows`, from the highest score down. Between equals, the newer row comes first."""
    return np.lexsort((index.tick[rows], index.at[rows], scores))[::-1]


def seeds(
    index: Index, question: Question, words: WordMatch, vectors: VectorMatch | None, allowed: Mask, count: int
) -> list[Ints]:
    """The `count` best rows by each way of matching. A row may be in several of the lists."""
    # People tell of things in the days after they happen, so each period's pool takes in one more week.
    period_pools = [
        allowed & (index.at >= period.start) & (index.at < period.end + 7 * DAY) for period in question.periods
    ]
    found = []
    for pool in (allowed, *period_pools):
        rows = (pool & words.has_any).nonzero()[0]
        scores = words.by_entry[rows]
        if question.speakers:
            scores[index.speaker[rows] == question.speakers[0]] *= 1.5
        found.append(rows[_best_past_repeats(index, rows, scores, count)])
        if vectors and vectors.is_rough:
            rows = vectors.shortlist(pool, count)
            found.append(rows[best(index, rows, vectors.by_entry[rows], count)])
        elif vectors:
            found.append(highest(index, pool, vectors.by_entry, count))
    # The latest rows of each period, whether they match or not.
    for pool, period in zip(period_pools, question.periods, strict=True):
        found.append(highest(index, pool & (index.at < period.end), index.at, count))
    # If that is too few, the latest rows of each speaker whom the query names.
    if question.speakers and sum(map(len, found)) < min(count, _FEW):
        found += [highest(index, allowed & (index.speaker == name), index.at, count) for name in question.speakers]
    return found
