"""Why one entry did or did not rank for a query."""

from collections.abc import Mapping, Sequence
from datetime import datetime

import attrs
import msgspec

from crux_memory.model.entries import Entry
from crux_memory.model.why import Why
from crux_memory.recall.index.index import Index
from crux_memory.recall.ranking.matching import WordMatch
from crux_memory.recall.ranking.question import Question
from crux_memory.recall.reasons.marking import Marker
from crux_memory.records import codec

_SHOWN_CHARACTERS = 60


@attrs.frozen(repr=False)
class Explanation:
    entry: Entry
    #: Its place among all hits, from 1. None if a filter excludes it or nothing about it matches.
    rank: int | None
    score: float | None
    #: What each signal adds to the score, largest first.
    reasons: Mapping[str, float]
    #: The entry's own words that the query matches.
    words: Sequence[str]
    #: The arguments of `recall` that keep it out of the result: filters, `min_score` or `limit`.
    excluded_by: Sequence[str]
    #: What there is to say for it, or against it, as a sentence.
    why: Why

    def __str__(self) -> str:
        return f"{self._headline()}. {self.why}"

    def __repr__(self) -> str:
        lines = [self._headline(), f"  {self.why}", f"  matched words: {', '.join(self.words) or 'none'}"]
        lines += [f"  {amount:.3f} {reason}" for reason, amount in self.reasons.items()]
        return "\n".join(lines)

    def _headline(self) -> str:
        text = " ".join(self.entry.content[: _SHOWN_CHARACTERS + 1].split())
        if len(self.entry.content) > _SHOWN_CHARACTERS:
            text = f"{text[:_SHOWN_CHARACTERS]}…"
        return f"{text!r} {self._verdict()}"

    def _verdict(self) -> str:
        excluded = f"is excluded by {' and '.join(f'{name}=' for name in self.excluded_by)}"
        if self.rank is None:
            return excluded if self.excluded_by else "does not rank"
        ranks = f"ranks {self.rank} with a score of {self.score:.3f}"
        if "recent" in self.reasons:
            ranks = f"ranks {self.rank} by age alone, since nothing matches"
        return f"{ranks}, and {excluded}" if self.excluded_by else ranks


def row_of(index: Index, id: str) -> int | None:
    """The index keeps no ids, so this looks for the id's text in the bodies before it decodes any."""
    quoted = msgspec.json.encode(id)
    for row, body in enumerate(index.bodies):
        if quoted in body and codec.decode(body, Entry).entry.id == id:
            return row
    return None


def marker_for(index: Index, row: int, query: str, now: datetime) -> Marker:
    """Finds the words that give a row its score by words."""
    match = WordMatch(index, Question(query, index, now).terms)
    return Marker(match.terms[position] for position in match.term[match.row == row].tolist())
