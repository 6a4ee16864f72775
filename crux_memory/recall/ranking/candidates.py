"""The second pass: the few hundred entries worth ranking in full, with all that signals need to know of them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from crux_memory.model.filters import Mask
from crux_memory.recall.index.table import Floats, Ints
from crux_memory.recall.ranking.lazy import lazy
from crux_memory.recall.ranking.match import NEAR, Match
from crux_memory.recall.ranking.seeds import best
from crux_memory.recall.text import traits

#: What a signal gives: a value near 0 to 1 for each candidate, or None if it does not apply.
Values = NDArray[Any] | None

# How many of the best matches the first round takes, by words, by vectors and by date.
_SEEDS_OF_NOTES = 100
_SEEDS_OF_PEOPLE = 48
_SEEDS_ON_SIDE, _SEEDS_OFF_SIDE = 48, 20  # an assistant's long replies would otherwise leave no room for the user
_SITTINGS = 16  # the openers of so many of the best sittings are candidates too
REACH = 4  # how many turns of context count, on each side


class Candidates:
    """The seeds, which are the best matches on their own, with their neighbours and the turns that open their sittings.

    Unless it says otherwise, each lazy attribute has a value for each of `rows`.
    """

    def __init__(self, match: Match, width: int = 1) -> None:
        """`width` multiplies the number of seeds."""
        self.match = match
        self.index, self.question, self.words, self.vectors = match.index, match.question, match.words, match.vectors
        #: Whether a wider round would find no more.
        self.are_all = True
        seed_rows = self._seeds(width)
        chosen = np.zeros(len(match.allowed), bool)
        if self.index.is_dialogue:
            chosen[self.index.conversation.around(seed_rows, NEAR)] = True
            chosen[self.index.conversation.sitting[seed_rows]] = True
            if self.question.chattiness and len(self.words.term):
                openers = (match.by_sitting > 0).nonzero()[0]
                chosen[openers[best(self.index, openers, match.by_sitting[openers], _SITTINGS)]] = True
            chosen &= match.allowed
        else:
            chosen[seed_rows] = True
        self.rows = chosen.nonzero()[0]
        if self.vectors and self.vectors.is_rough:
            if self.index.is_dialogue:
                chosen[self.around[REACH - NEAR : REACH + NEAR + 1]] = True
                chosen[0] = False
            self.vectors.make_exact(chosen.nonzero()[0])

    def _seeds(self, width: int) -> Ints:
        match = self.match
        if not self.index.is_dialogue:
            pools = [(match.allowed, _SEEDS_OF_NOTES)]
        elif not self.index.assistant_turns:
            pools = [(match.allowed, _SEEDS_OF_PEOPLE)]
        else:
            pools = [(match.allowed & match.side, _SEEDS_ON_SIDE), (match.allowed & ~match.side, _SEEDS_OFF_SIDE)]
        found: list[Ints] = []
        for pool, count in pools:
            lists = match.seeds(pool, count * width)
            self.are_all &= max(map(len, lists)) < count * width
            found += lists
        return np.concatenate(found)

    @lazy
    def at(self) -> Ints:
        return self.index.at[self.rows]

    @lazy
    def traits(self) -> Floats:
        """One line for each trait in `text/traits.py`, from 0 to 1."""
        return self.index.traits.take(self.rows, 0).T * (1 / traits.FULL)

    @lazy
    def on_side(self) -> Mask:
        """Whether it is of the side that the query is about."""
        return self.match.side[self.rows]

    @lazy
    def traits_on_side(self) -> Floats:
        return self.traits * self.on_side

    @lazy
    def length(self) -> Floats:
        return self.index.length[self.rows].astype(float)

    @lazy
    def sitting(self) -> Ints:
        return self.index.conversation.sitting[self.rows]

    @lazy
    def around(self) -> Ints:
        """Line `REACH + d` holds the row `d` turns after each candidate."""
        return self.index.conversation.around(self.rows, REACH)

    @lazy
    def follows_question(self) -> Mask:
        """Whether the turn before asks something."""
        return self.index.traits[:, traits.ASKS][self.around[REACH - 1]] > 0  # type: ignore[no-any-return]

    @lazy
    def best_words(self) -> float:
        """The highest score by words, or 1 if no word matches, so that it can be divided by."""
        scores = self.words.by_entry[self.rows]
        return scores.item(scores.argmax()) or 1.0

    @lazy
    def own_words(self) -> Floats:
        """The score by words, as a share of the highest."""
        return self.words.by_entry[self.rows] / self.best_words

    @lazy
    def words_around(self) -> Floats:
        """Line `NEAR + d` holds the score by words of the row `d` turns after each candidate, as `own_words` does."""
        scores = self.words.by_entry[self.around[REACH - NEAR : REACH + NEAR + 1]]
        return np.minimum(scores / self.best_words, 1)  # type: ignore[no-any-return]

    @lazy
    def own_match(self) -> Floats:
        """A first guess at how well it matches, by words and meaning. It is 0 off the query's side."""
        guess = self.own_words + 2 * self.meaning if self.vectors else self.own_words
        return guess * self.on_side if self.index.assistant_turns else guess

    @lazy
    def coverage(self) -> float:
        """How much of the query the best entry has, from 0 to about 1."""
        return self.best_words / self.words.ideal if len(self.words.term) else 0

    @lazy
    def counts_around(self) -> NDArray[np.float32]:
        """How often each query term occurs in each row of `around`: offsets × candidates × terms."""
        return self.counts_in(self.around)

    def counts_in(self, rows: Ints) -> NDArray[np.float32]:
        """How often each query term occurs in each of `rows`, along a new last axis."""
        words = self.words
        term_count = len(words.rarity)
        # Give each of `rows` a slot, from 1 up, so that the table of counts has no line for any other row.
        is_wanted = np.zeros(len(self.index.alive), bool)
        is_wanted[rows] = True
        wanted_rows = is_wanted.nonzero()[0]
        slot_of_row = np.zeros(len(is_wanted), np.int32)  # slot 0 collects the postings of all other rows
        slot_of_row[wanted_rows] = np.arange(1, len(wanted_rows) + 1)
        cell_of_posting = slot_of_row[words.row] * term_count + words.term
        counts = np.bincount(cell_of_posting, words.count, (len(wanted_rows) + 1) * term_count)
        counts_by_slot = counts.astype(np.float32).reshape(-1, term_count)
        return counts_by_slot.take(slot_of_row[rows], 0)

    @lazy
    def has_around(self) -> Mask:
        """As `counts_around`, but only whether the term occurs."""
        return self.counts_around > 0

    @lazy
    def own_rarity(self) -> Floats:
        """The summed rarity of the query terms that it has."""
        return self.has_around[REACH].astype(float).dot(self.words.rarity)  # type: ignore[no-any-return]

    @lazy
    def meaning_around(self) -> Floats:
        """Line `NEAR + d` holds the `meaning` of the row `d` turns after each candidate, or 0 if there is none."""
        assert self.vectors
        rows = self.around[REACH - NEAR : REACH + NEAR + 1]
        return self.vectors.standing(self.vectors.by_entry[rows]) * (rows > 0)

    @lazy
    def meaning(self) -> Floats:
        """How far the cosine with the query stands out."""
        assert self.vectors
        return self.vectors.standing(self.vectors.by_entry[self.rows])

    def best_in_sitting(self, values: Floats) -> Floats:
        """For each candidate, the highest of `values` among the candidates of its sitting."""
        best = np.zeros(len(self.rows), values.dtype)
        np.maximum.at(best, self._peer, values)
        return best[self._peer]

    @lazy
    def _peer(self) -> Ints:
        """The position of one candidate of the same sitting, which is the same for all of them."""
        position = np.empty(len(self.index.alive), np.intp)  # only what is written is read
        position[self.sitting] = np.arange(len(self.rows))
        return position[self.sitting]
