"""The first pass: how well every entry matches on its own, by its words."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crux_memory.model.filters import Mask
from crux_memory.recall.index.index import Index
from crux_memory.recall.index.table import Floats, Ints

MOST_TERMS = 32  # a long query is cut to its rarest terms
_MOST_POSTINGS = 40_000  # and so is one whose terms occur more often than this
_FEWEST_TERMS = 8  # but so many terms stay, however common they are
_UNKNOWN_TERMS = 2  # so many terms that no entry has count towards the ideal score
_NOTHING = np.empty(0, np.int64)


def rarity(holders: NDArray[Any], total: int) -> Floats:
    """BM25's inverse document frequency."""
    return np.log((total + 1) / (holders + 0.5))  # type: ignore[no-any-return]


def saturated(counts: NDArray[Any], lengths: NDArray[Any], mean_length: float, b: float = 0.75) -> Floats:
    """BM25's weight for a term's count in a text of some length. `b` is how much the length matters."""
    return counts / (counts + (lengths * (b / max(mean_length, 1)) + (1 - b)))  # type: ignore[no-any-return]


def distinct(ordered: Ints) -> Ints:
    """Where each run of equal values starts."""
    starts = np.empty(len(ordered), bool)
    starts[:1] = True
    np.not_equal(ordered[1:], ordered[:-1], out=starts[1:])
    return starts.nonzero()[0]


class WordMatch:
    """BM25 over passages.

    `term`, `row` and `count` describe each posting of the query's terms. A term is known by its position in `terms`.
    """

    def __init__(self, index: Index, terms: list[int]) -> None:
        term, passage, count = index.postings.find(terms) if terms else (_NOTHING, _NOTHING, _NOTHING)
        if index.removed:
            alive = index.alive[index.owner[passage]]
            term, passage, count = term[alive], passage[alive], count[alive]
        holders = np.bincount(term, minlength=len(terms))  # how many passages have each term
        rarities = rarity(holders, index.total_passages)
        #: The score of a passage of usual length that has each term once.
        self.ideal = _ideal_score(holders, rarities, index.total_passages)

        if len(terms) > MOST_TERMS or len(term) > _MOST_POSTINGS:
            kept = _rarest(holders)
            new_position = np.full(len(terms), -1)
            new_position[kept] = np.arange(len(kept))
            term = new_position[term]
            is_kept = term >= 0
            term, passage, count = term[is_kept], passage[is_kept], count[is_kept]
            rarities, holders = rarities[kept], holders[kept]
            terms = [terms[position] for position in kept.tolist()]

        self.term, self.row, self.count = term, index.owner[passage], count
        self.terms, self.rarity, self.holders = terms, rarities, holders
        mean_length = index.total_length / index.total_passages
        weight = saturated(count, index.passage_length[passage], mean_length, b=0.5)
        scores = np.bincount(passage, self.rarity[term] * weight, len(index.owner))
        self.by_passage: Floats = scores.astype(float, copy=False)  # with no postings, NumPy gives integers
        self.by_entry = index.by_entry(self.by_passage)
        self.has_any: Mask = np.zeros(len(index.alive), bool)
        self.has_any[self.row] = True


def _ideal_score(holders: Ints, rarities: Floats, total_passages: int) -> float:
    """Small talk is full of terms that no entry has. Only a few of those count, or no match would seem good."""
    unknown_terms = holders.tolist().count(0)
    rarity_of_unknown = math.log(2 * total_passages + 2)
    excess = max(unknown_terms - _UNKNOWN_TERMS, 0) * rarity_of_unknown
    return (
        math.fsum(rarities.tolist()) - excess
    ) / 2  # `saturated` gives a half for one occurrence at the usual length


def _rarest(holders: Ints) -> Ints:
    """The positions of the terms to keep, in their given order. Terms that no passage has are not among them."""
    rarest_first = holders.argsort(kind="stable")
    rarest_first = rarest_first[holders[rarest_first] > 0][:MOST_TERMS]
    affordable = int(holders[rarest_first].cumsum().searchsorted(_MOST_POSTINGS))
    return np.sort(rarest_first[: max(_FEWEST_TERMS, affordable)])
