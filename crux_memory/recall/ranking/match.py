"""What is known of a query against a whole index, before any candidates are chosen."""

from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crux_memory.model.filters import Mask
from crux_memory.recall.index.index import Index
from crux_memory.recall.index.table import Floats, Ints
from crux_memory.recall.ranking.closeness import VectorMatch
from crux_memory.recall.ranking.lazy import lazy
from crux_memory.recall.ranking.matching import distinct, rarity, saturated
from crux_memory.recall.ranking.reading import read
from crux_memory.recall.ranking.seeds import highest, seeds
from crux_memory.recall.text import analysis
from crux_memory.support.times import to_micros

NEAR = 2  # a seed's neighbours up to so many turns away are candidates too
_LIKELY = 48  # so many of the best matches by words get exact cosines from a store that holds the vectors
_CHATTY = 0.5  # three sentences or more
_NARROW = 2000  # a filter that allows at most so many rows is narrow
_SITTING_BITS = 32
_SITTING_MASK = (1 << _SITTING_BITS) - 1


class Match:
    """One query against every entry. All rounds of candidates share it."""

    def __init__(self, index: Index, query: str, vector: NDArray[Any] | None, allowed: Mask, now: datetime) -> None:
        self.index, self.allowed, self.now = index, allowed, to_micros(now)
        question, self.words = read(query, index, now)
        self.question = question
        self.vectors: VectorMatch | None = None
        if vector is not None:
            self.vectors = VectorMatch(index, vector, question.speakers, self._likely, allowed)
            if not question.is_latin and len(self.words.term):
                self.vectors.trust_as_far_as(self.words.by_entry)

    def _likely(self) -> Ints:
        """The rows that may become candidates whatever their vectors are.

        Those are all that a narrow filter allows, or else the best matches by words with their neighbours and openers.
        """
        if np.count_nonzero(self.allowed) <= _NARROW:
            return self.allowed.nonzero()[0]
        rows = highest(self.index, self.allowed & (self.words.by_entry > 0), self.words.by_entry, _LIKELY)
        conversation = self.index.conversation
        return np.union1d(conversation.around(rows, NEAR), conversation.sitting[rows])

    def seeds(self, pool: Mask, count: int) -> list[Ints]:
        return seeds(self.index, self.question, self.words, self.vectors, pool, count)

    @lazy
    def side(self) -> Mask:
        """The rows of the side that the query is about: the user's, unless it asks about the assistant or names it."""
        index, question = self.index, self.question
        # A long message says "as you suggested" in passing, and is still about the user's own affairs.
        about_assistant = question.about_assistant and question.chattiness < _CHATTY
        side = ~index.is_user if about_assistant and index.assistant_turns else index.is_user
        if question.speakers and index.assistant_turns:
            return side | (index.speaker == question.speakers[0])  # type: ignore[no-any-return]
        return side

    @lazy
    def by_sitting(self) -> Floats:
        """BM25 of each whole sitting, at its first row. A term is rare here if few sittings have it."""
        conversation = self.index.conversation
        term, sitting, counts = self._counts_by_sitting()
        mean_length = self.index.total_length / conversation.sittings
        weights = saturated(counts, conversation.sitting_length[sitting], mean_length)
        sittings_with_term = np.bincount(term)
        weights *= rarity(sittings_with_term, conversation.sittings)[term]
        return np.bincount(sitting, weights, len(conversation.sitting))  # type: ignore[return-value]

    def _counts_by_sitting(self) -> tuple[Ints, Ints, Ints]:
        """For each query term and each sitting that has it: the term, the sitting, and how often it occurs there."""
        sitting_of_posting = self.index.conversation.sitting[self.words.row]
        # With term, sitting and count packed into one number, a plain sort brings each pair's postings together.
        pair_of_posting = self.words.term << _SITTING_BITS | sitting_of_posting
        packed = np.sort(pair_of_posting << analysis.COUNT_BITS | self.words.count)
        sorted_pairs = packed >> analysis.COUNT_BITS
        starts = distinct(sorted_pairs)
        pairs = sorted_pairs[starts]
        counts = np.add.reduceat(packed & analysis.MAX_COUNT, starts)
        return pairs >> _SITTING_BITS, pairs & _SITTING_MASK, counts
