"""Ranks an index's rows against a query."""

import numpy as np

from crux_memory.filters import Mask
from crux_memory.recall import words
from crux_memory.recall.index import Index

Ranked = list[tuple[int, float, dict[str, float]]]

K1, B = 1.2, 0.75


def rank(index: Index, query: str, allowed: Mask, limit: int) -> Ranked:
    """The best rows with their scores and reasons; if nothing matches, the most recent ones."""
    scores: np.ndarray = np.zeros(len(index.alive))
    if index.count and (terms := sorted(set(words.terms(words.split(query))))):
        term, row, count = index.postings.find(terms)
        holders = np.bincount(term, index.alive[row], len(terms))
        rarity = np.log1p((index.count - holders + 0.5) / (holders + 0.5))
        length = index.length[row] / max(index.length[index.alive].mean(), 1)
        scores = np.bincount(row, rarity[term] * count / (count + K1 * (1 - B + B * length)), len(scores))
    matched = np.flatnonzero(allowed & (scores > 0))
    rows = matched if len(matched) else np.flatnonzero(allowed)
    rows = rows[np.lexsort((index.tick[rows], index.at[rows], scores[rows]))[::-1][:limit]]
    reason = "words" if len(matched) else "recent"
    return [(row, score, {reason: score}) for row, score in zip(rows.tolist(), map(float, scores[rows]), strict=True)]
