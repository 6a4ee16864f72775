"""The inverted index: which passages hold a term, and how often."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from crux_memory.recall.index.table import Ints
from crux_memory.recall.text.analysis import BELOW_TERM, COUNT_BITS, MAX_COUNT, TERM_SHIFT

Packed = NDArray[np.uint64]

_TERM_SHIFT, _BELOW_TERM = np.uint64(TERM_SHIFT), np.uint64(BELOW_TERM)
_LOWEST_AND_HIGHEST = np.array([0, BELOW_TERM], np.uint64)
_RECENT_POSTINGS = 4096
_AS_WRITTEN_BONUS = 2  # the form that the query has counts as so many more occurrences than any other form


class LooseTerm(int):
    """A term that also finds the passages which have any of some `others`, though those match less well."""

    others: list[int]

    def __new__(cls, term: int, others: list[int]) -> Self:
        loose = super().__new__(cls, term)
        loose.others = others
        return loose


class Postings:
    """Sorted numbers of 64 bits, each a term's hash, then a passage, then a count. So a term's postings lie together.

    New ones go to a small run of their own, so that a write does not cost a sort of everything.
    """

    def __init__(self) -> None:
        self._settled = self._recent = np.empty(0, np.uint64)
        self._unsorted: list[Packed] = []

    @property
    def nbytes(self) -> int:
        return sum(run.nbytes for run in (self._settled, self._recent, *self._unsorted))

    def add(self, postings: Packed) -> None:
        self._unsorted.append(postings)

    def fork(self) -> "Postings":
        """The two share their runs, which are replaced and never changed."""
        if self._unsorted:
            self._sort()
        other = Postings()
        other._settled, other._recent = self._settled, self._recent
        return other

    def _sort(self) -> None:
        new = np.concatenate(self._unsorted)
        self._unsorted = []
        new.sort()
        self._recent = _merge(self._recent, new)
        if len(self._recent) > _RECENT_POSTINGS + len(self._settled) // 256:
            self._settled, self._recent = _merge(self._settled, self._recent), np.empty(0, np.uint64)

    def find(self, terms: list[int]) -> tuple[Ints, Ints, Ints]:
        """For each posting of `terms`: its term's position in that list, its passage, and its count."""
        if LooseTerm not in map(type, terms):
            return self._find_as_written(terms)
        found = [self._find_forms(term) for term in terms]
        passages, counts = zip(*found, strict=True)
        term_of_posting = np.arange(len(terms)).repeat(list(map(len, passages)))
        return term_of_posting, np.concatenate(passages), np.concatenate(counts)

    def held(self, terms: list[int]) -> dict[int, int]:
        """Those of `terms` that have postings, each with the newest passage that has it."""
        if self._unsorted:
            self._sort()
        wanted = np.array(terms, np.uint64)
        highest_possible = wanted << _TERM_SHIFT | _BELOW_TERM
        found: dict[int, int] = {}
        for run in (self._settled, self._recent):
            if len(run):
                nearest = run[run.searchsorted(highest_possible) - 1]
                for posting in nearest[nearest >> _TERM_SHIFT == wanted].tolist():
                    found[posting >> TERM_SHIFT] = (posting & BELOW_TERM) >> COUNT_BITS
        return found

    def _find_forms(self, term: int) -> tuple[Ints, Ints]:
        """The passages that have a term in any of its forms, each once, and their counts."""
        _, passages, counts = self._find_as_written([term])
        if not isinstance(term, LooseTerm):
            return passages, counts
        _, with_other_form, _ = self._find_as_written(term.others)
        all_passages = np.union1d(passages, with_other_form)
        all_counts = np.ones(len(all_passages), np.int64)
        all_counts[all_passages.searchsorted(passages)] = np.minimum(counts + _AS_WRITTEN_BONUS, MAX_COUNT)
        return all_passages, all_counts

    def _find_as_written(self, terms: list[int]) -> tuple[Ints, Ints, Ints]:
        if self._unsorted:
            self._sort()
        # The lowest and the highest posting that each term could have.
        bounds = np.array(terms, np.uint64)[:, None] << _TERM_SHIFT | _LOWEST_AND_HIGHEST
        runs = [run for run in (self._settled, self._recent) if len(run)] or [self._recent]
        slices = [run[start:end] for run in runs for start, end in run.searchsorted(bounds).tolist()]
        term_of_slice = np.array(list(range(len(terms))) * len(runs))
        term_of_posting = term_of_slice.repeat(list(map(len, slices)))
        passage_and_count = np.concatenate(slices).view(np.int64) & BELOW_TERM
        return term_of_posting, passage_and_count >> COUNT_BITS, passage_and_count & MAX_COUNT


def _merge(first: Packed, second: Packed) -> Packed:
    """Two sorted runs as one."""
    if not len(first):
        return second
    merged = np.concatenate((first, second))
    merged.sort(kind="stable")  # takes linear time on two sorted runs
    return merged
