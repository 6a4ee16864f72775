"""The first pass by vector: how close every entry is to the query."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crux_memory.model.filters import Mask
from crux_memory.recall.index.index import Index
from crux_memory.recall.index.table import Floats, Ints
from crux_memory.recall.vectors.remote import from_source

_SAMPLE = 1024  # about so many cosines give the mean and the spread
_ENOUGH = 10  # the fewest values that we take a mean of
#: Where cosines are estimated, this share of the roughly nearest gets exact ones; or so many for each wanted.
_SHORTLIST_SHARE, _SHORTLIST_FACTOR = 0.01, 16
_SAMPLE_STEP = 16


class VectorMatch:
    """Cosines with the query. Their range differs between models, so they are judged by their own mean and spread."""

    def __init__(
        self, index: Index, query: NDArray[Any], speakers: list[int], wanted: Callable[[], Ints], allowed: Mask
    ) -> None:
        """`wanted` gives the rows that need their cosines even if they are not among the nearest."""
        self._index, self._query = index, query
        #: Whether the cosines are only estimates, until `make_exact` has seen their rows.
        self.is_rough = index.vectors.are_many
        #: The rows that share a speaker's name with the query, and what each of them loses.
        self._discounts: list[tuple[Mask, float]] = []
        if self.is_rough:
            sampled = _sample_of_rows(index, len(index.owner))
            self.by_passage = index.vectors.estimates(query, index.passages_of(_as_rows(index, sampled)))
        else:
            self.by_passage = index.vectors.similarity(query)
            sampled = _sample_of_rows(index, len(self.by_passage))
            if len(self.by_passage) < len(index.owner):  # the store holds the other vectors
                self.by_passage = from_source(index, query, self.by_passage, wanted(), allowed)
        self.by_entry = index.by_entry(self.by_passage)
        for speaker in speakers[:2]:
            _, passages_with_name, _ = index.postings.find([speaker])
            self._discount(index.owner[passages_with_name], sampled)
        sample = self.by_entry[sampled].astype(float)
        #: From 0 to 1: how far the model seems to understand the query.
        self.trust = 1.0
        self._mean = float(sample.sum()) / len(sample)
        deviations = sample - self._mean
        variance = float((deviations * deviations).sum()) / len(sample)
        self._spread = variance**0.5 + 1e-4  # never 0, since we divide by it

    def _discount(self, rows: Ints, sampled: Ints | slice) -> None:
        """Take from `rows` what they gain, on average, by sharing a speaker's name with the query.

        "Thanks, Ann!" is close to every question about Ann, and answers none.
        """
        has_name = np.zeros(len(self.by_entry), bool)
        has_name[rows] = True
        sample, sample_has_name = self.by_entry[sampled], has_name[sampled]
        count_with = np.count_nonzero(sample_has_name)
        count_without = len(sample) - count_with
        if count_with >= _ENOUGH and count_without >= _ENOUGH:
            sum_with = float(sample[sample_has_name].sum())
            sum_without = float(sample.sum()) - sum_with
            gain = sum_with / count_with - sum_without / count_without
            self.by_entry[rows] -= gain
            self._discounts.append((has_name, gain))

    def shortlist(self, pool: Mask, count: int) -> Ints:
        """Where cosines are rough: rows of `pool`, with exact ones, among which its `count` nearest should be."""
        place = max(_SHORTLIST_FACTOR * count, int(_SHORTLIST_SHARE * len(pool))) // _SAMPLE_STEP
        sample = self.by_entry[::_SAMPLE_STEP][pool[::_SAMPLE_STEP]]
        if len(sample) > place:
            sample.partition(-place)
            pool = pool & (self.by_entry >= sample[-place])
        rows = pool.nonzero()[0]
        self.make_exact(rows)
        return rows

    def make_exact(self, rows: Ints) -> None:
        index = self._index
        if not len(rows):
            return
        passages = index.passages_of(rows)
        self.by_passage[passages] = exact = index.vectors.similarity_of(self._query, passages)
        if len(passages) > len(rows):
            sizes = index.passages[rows]
            exact = np.maximum.reduceat(exact, sizes.cumsum() - sizes)
        for has_name, gain in self._discounts:
            exact = exact - has_name[rows] * np.float32(gain)
        self.by_entry[rows] = exact

    def trust_as_far_as(self, words: Floats) -> None:
        """Trust the cosines only as far as they agree with `words`, which is each row's score by words.

        Many small models know English alone, so this is called for a query in another script.
        """
        best_by_words = (words >= 0.6 * words.max()).nonzero()[0]
        if self.is_rough:
            self.make_exact(best_by_words)
        agreement = (float(self.by_entry[best_by_words].mean()) - self._mean) / self._spread
        self.trust = min(max(agreement / 3, 0.3), 1) ** 2  # full trust at three deviations above the mean

    def standing(self, cosines: Floats) -> Floats:
        """How far cosines stand out: near 0 below the mean, and 1 at four deviations above it."""
        deviations = (cosines - self._mean) * (1 / self._spread)
        ramp = deviations + np.sqrt(deviations * deviations + 2)  # a smooth form of `2 * max(deviations, 0)`
        return ramp * (self.trust / 8)  # type: ignore[no-any-return]


def _sample_of_rows(index: Index, passages_in_memory: int) -> Ints | slice:
    """Evenly spaced rows among those whose vectors are in memory. If that is all of them, only living rows."""
    last_row = int(index.owner[passages_in_memory - 1])
    step = 1 + min(index.count, last_row) // _SAMPLE
    if index.removed and last_row == len(index.alive) - 1:
        return index.alive.nonzero()[0][::step]
    return slice(1, last_row + 1, step)


def _as_rows(index: Index, sampled: Ints | slice) -> Ints:
    return np.arange(*sampled.indices(len(index.alive))) if isinstance(sampled, slice) else sampled
