"""What a search leaves with its hits, so that each can be put into words later."""

import contextlib
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, TypeVar

import numpy as np

from crux_memory.errors import CruxError
from crux_memory.model.entries import Entry, Hit
from crux_memory.model.why import Why
from crux_memory.recall.evidence.need import need_of
from crux_memory.recall.evidence.turns import Turns
from crux_memory.recall.index.index import Index
from crux_memory.recall.ranking.matching import WordMatch
from crux_memory.recall.ranking.question import Question
from crux_memory.recall.ranking.ranker import Ranked
from crux_memory.recall.reasons import sentences
from crux_memory.recall.reasons.marking import Marker
from crux_memory.recall.reasons.sentences import Mentions
from crux_memory.recall.text import words
from crux_memory.records import codec

R = TypeVar("R")


class Explainer:
    """Making one costs next to nothing. The index is read again when a reason is asked for.

    Without an index, as after pickling or once the store has closed, it goes by the entry's own text alone.
    """

    def __init__(
        self,
        query: str,
        now: datetime,
        with_index: Callable[[Callable[[Index], Any]], Any] | None = None,
        ranked: Sequence[Ranked] = (),
    ) -> None:
        self._query, self._now, self._with_index, self._ranked = query, now, with_index, ranked
        self._terms: list[int] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Explainer, (self._query, self._now, None, self._ranked), {"_terms": self._plain_terms()}

    def __call__(self, hit: Hit[Any]) -> Why:
        around = self._read(hit, self._around) or Mentions()
        marker, entry = Marker(self._terms or self._plain_terms()), hit.entry
        own = marker.words(hit.passage) or marker.words(entry.content)
        mentions = around._replace(own=own, keywords=marker.words(entry.keywords or ""))
        best_meaning = max((reasons.get("meaning", 0) for _, _, reasons, _ in self._ranked), default=0)
        said = sentences.clauses(hit, mentions, best_meaning, has_query=bool(self._query.strip()))
        return Why(said, tuple(dict.fromkeys([*own, *mentions.keywords])), marker.spans)

    def held_back(self, hit: Hit[Any]) -> str | None:
        """What would keep a turn out of a prompt though it ranks well, as a clause."""

        def judge(index: Index, row: int) -> str | None:
            turns = Turns(index, {})
            if turns.is_a_blank(row):
                return "is an “I don't know”, or a question that got one"
            if turns.says_nothing(row):
                return "is only a pleasantry"
            if need_of(self._query, index, self._now).allowance is not None:
                return "is not among the best few, which are all that a message gets unless it seems to need more"
            return None

        return self._read(hit, judge)

    def _plain_terms(self) -> list[int]:
        if self._terms is None:
            return words.terms(words.split(self._query))
        return [int(term) for term in self._terms]

    def _read(self, hit: Hit[Any], use: Callable[[Index, int], R]) -> R | None:
        """What `use` makes of the hit's row, or None if that cannot be read."""

        def on_its_row(index: Index) -> R | None:
            if not index.count:
                return None
            if self._terms is None:
                self._terms = WordMatch(index, Question(self._query, index, self._now).terms).terms
            row = _row_of(index, hit)
            return None if row is None else use(index, row)

        if self._with_index and self._query.strip():
            with contextlib.suppress(CruxError):  # a hit must still display after its store has closed
                found: R | None = self._with_index(on_its_row)
                return found
        return None

    def _around(self, index: Index, row: int) -> Mentions:
        if not index.is_dialogue:
            return Mentions()
        match, turns = WordMatch(index, self._terms or []), Turns(index, {})

        def words_of(other: int) -> tuple[str, ...]:
            held = [match.terms[position] for position in match.term[match.row == other].tolist()]
            return Marker(held).words(turns.entry(other).content) if held else ()

        before = turns.before.item(row)
        others = match.row[(turns.sitting[match.row] == turns.sitting[row]) & (match.row != row)]
        return Mentions(
            before=words_of(before),
            two_before=words_of(turns.before.item(before)),
            after=words_of(turns.after.item(row)),
            nearest=words_of(others.item(np.abs(others - row).argmin())) if len(others) else (),
            is_own_question=bool(index.speaker[before] == index.speaker[row]),
        )


def _row_of(index: Index, hit: Hit[Any]) -> int | None:
    """The hit's row, unless its entry has been changed or removed since."""
    for row in (index.alive & (index.tick == hit.written)).nonzero()[0].tolist():
        if codec.decode(index.bodies[row], Entry).entry.id == hit.entry.id:
            return int(row)
    return None
