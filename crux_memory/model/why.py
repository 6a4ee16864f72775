"""A reason in words."""

from collections.abc import Callable, Iterable, Sequence

import attrs

#: Where a match starts and ends in a text.
Span = tuple[int, int]

_QUOTED_CHARACTERS = 60


def _no_spans(text: str) -> Sequence[Span]:
    return ()


@attrs.frozen
class Why:
    """Why an entry was found, shown or left out. `str` gives the sentence."""

    #: What is true of the entry, each with the entry as its unspoken subject: "mentions “loaves”".
    clauses: tuple[str, ...]
    #: The entry's own words that the query matches, as it spells them.
    words: tuple[str, ...] = ()
    find_spans: Callable[[str], Sequence[Span]] = attrs.field(default=_no_spans, repr=False, eq=False)

    def __str__(self) -> str:
        sentence = "; ".join(self.clauses)
        return f"{sentence[:1].upper()}{sentence[1:]}."

    def marked(self, text: str) -> list[tuple[str, bool]]:
        """The entry's text, or a part of it, in pieces. Each comes with whether the query matches it."""
        pieces, done = [], 0
        for start, end in self.find_spans(text):
            pieces += [(text[done:start], False), (text[start:end], True)]
            done = end
        return [piece for piece in (*pieces, (text[done:], False)) if piece[0]]

    def saying(self, *clauses: str) -> "Why":
        """Another sentence about the same entry and query."""
        return attrs.evolve(self, clauses=clauses)


def quoted(text: str) -> str:
    """The start of a text on one line, in quotation marks. Control characters could steer a terminal, so they go."""
    printable = "".join(one if one.isprintable() else " " for one in text[:_QUOTED_CHARACTERS])
    return f"“{' '.join(printable.split())}{'…' if len(text) > _QUOTED_CHARACTERS else ''}”"


def listed(items: Iterable[str]) -> str:
    """As in "a, b and c"."""
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last
