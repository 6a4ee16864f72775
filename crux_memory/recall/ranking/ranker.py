"""The one ranker: a weighted sum of signals, with weights that suit the entries and the query."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crux_memory.model.filters import Mask
from crux_memory.recall.index.index import Index
from crux_memory.recall.index.table import Floats, Ints
from crux_memory.recall.ranking import signals
from crux_memory.recall.ranking.candidates import Candidates
from crux_memory.recall.ranking.match import Match
from crux_memory.recall.ranking.seeds import best, highest, ordered
from crux_memory.recall.ranking.signals import Signal
from crux_memory.recall.ranking.situations import Situation, situation
from crux_memory.recall.ranking.weighting import DEFAULT, Weights

#: The first round of candidates fills so many places. Each later one is `_GROWTH` times as wide and as deep.
FIRST_PLACES = 100
_GROWTH = 4
_WEIGHT_SCALE = 10  # the weights are written ten times as large as they count

#: A row, its score, its reasons, and its best passage if it has several.
Ranked = tuple[int, float, dict[str, float], int | None]


def rank(
    index: Index,
    query: str,
    vector: NDArray[Any] | None,
    allowed: Mask,
    limit: int,
    now: datetime,
    weights: Weights = DEFAULT,
) -> list[Ranked]:
    """The best rows; if nothing matches, the most recent ones.

    Signals compare candidates with one another, so the candidates must not depend on `limit`, or the order would too.
    They come in rounds of fixed sizes, and a round only fills the places that the earlier ones have left.
    """
    if not index.count or not limit:
        return []
    match = Match(index, query, vector, allowed, now)
    weighed = _weighed_signals(weights, match)
    ranked: list[Ranked] = []
    width = 1
    while True:
        found = Candidates(match, width)
        if not len(found.rows):
            return _most_recent(index, allowed, limit)
        places = limit if found.are_all else min(limit, FIRST_PLACES * width)
        ranked += list(_next_best(found, weighed, ranked, places - len(ranked)))
        if len(ranked) == limit or found.are_all:
            return ranked
        width *= _GROWTH


def _weighed_signals(weights: Weights, match: Match) -> Sequence[tuple[Signal, float]]:
    index, trust = match.index, match.vectors.trust if match.vectors else 0
    applies = (bool(len(match.words.term)), match.vectors is not None, index.is_dialogue)
    return _blended(weights, situation(index, match.question), trust, applies)


@functools.lru_cache(256)
def _blended(
    weights: Weights, shares: Situation, trust: float, applies: tuple[bool, bool, bool]
) -> Sequence[tuple[Signal, float]]:
    """The signals that count, with their weights. The less the vectors are trusted, the more words count alone."""
    blended = weights.words_only.dot(shares)
    if trust:
        blended += trust * (weights.with_vectors.dot(shares) - blended)
    wanted = set(signals.applicable(*applies))
    return [pair for pair in zip(signals.ALL, blended.tolist(), strict=True) if pair[1] > 0 and pair[0] in wanted]


def _most_recent(index: Index, allowed: Mask, limit: int) -> list[Ranked]:
    rows = highest(index, allowed, index.at, limit)
    newest_first = rows[ordered(index, rows, index.at[rows])]
    return [(row, 0.0, {"recent": 0.0}, None) for row in newest_first.tolist()]


def _next_best(
    found: Candidates, weighed: Sequence[tuple[Signal, float]], placed: list[Ranked], count: int
) -> Iterator[Ranked]:
    """The `count` best candidates that have no place yet."""
    measured = [
        (signal.__name__, weight, values) for signal, weight in weighed if (values := signal(found)) is not None
    ]
    names, weights, lines = zip(*measured, strict=True) if measured else ((), (), ())
    values = np.array(lines, float).reshape(len(lines), len(found.rows))
    scale = np.array(weights) * (_strength(found) / _WEIGHT_SCALE)
    scores = np.einsum("s,sc->c", scale, values)  # unlike `dot`, this gives equal candidates exactly equal scores
    top = _best_unplaced(found, scores, placed, count)
    rows, earned = found.rows[top], values.T[top] * scale
    ceiling = placed[-1][1] if placed else float("inf")
    sizes = found.index.passages[rows].tolist()
    for row, score, amounts, size in zip(rows.tolist(), scores[top].tolist(), earned.tolist(), sizes, strict=True):
        if score > ceiling:  # it was found late, and scores must never rise down the list
            amounts, score = [amount * ceiling / score for amount in amounts], ceiling
        reasons = dict(itertools.compress(zip(names, amounts, strict=True), amounts))  # those that are not 0
        yield row, score, reasons, _best_passage(found, row, size) if size > 1 else None


def _best_unplaced(found: Candidates, scores: Floats, placed: list[Ranked], count: int) -> Ints:
    """Positions among the candidates, best first."""
    index, rows = found.index, found.rows
    if placed:
        unplaced = np.isin(rows, [row for row, *_ in placed], invert=True).nonzero()[0]
        top = unplaced[best(index, rows[unplaced], scores[unplaced], count)]
    else:
        top = best(index, rows, scores, count)
    return top[ordered(index, rows[top], scores[top])]


def _strength(found: Candidates) -> float:
    """How well the best entry matches at all.

    Signals measure each entry against the best one. Scaling them by this lets the scores of two queries be compared.
    """
    by_words = min(found.coverage, 1)
    by_meaning = float(found.vectors.by_entry[found.rows].max()) if found.vectors else 0
    at_least = 0.3 if found.question.periods or found.question.speakers else 0.01
    return max(by_words, by_meaning, at_least)


def _best_passage(found: Candidates, row: int, count: int) -> int:
    """The number of the passage that matches best, among the row's `count`."""
    first = found.index.first_passage.item(row)
    passages = slice(first, first + count)
    scores: Floats = found.words.by_passage[passages]
    if found.vectors:
        scores = scores / found.best_words + found.vectors.standing(found.vectors.by_passage[passages])
    return int(scores.argmax())
