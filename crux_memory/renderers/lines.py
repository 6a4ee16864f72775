"""One entry on its way into a prompt, and the forms that it may take there."""

import bisect
from collections.abc import Callable, Iterator
from datetime import datetime

from crux_memory.model.entries import Entry, Hit
from crux_memory.model.offers import EXCERPT_CHARACTERS, Offered
from crux_memory.renderers import excerpts

_LONGEST_TOKEN = 16  # characters, on average over all but the oddest line
_SHORTEST_CUT = 20  # characters


class Line:
    """Forms are made when they are first asked for: most offers are never priced."""

    def __init__(self, offered: Offered, at: datetime, query: excerpts.Query, *, may_be_stub: bool) -> None:
        """`at` is the entry's time in the reader's zone."""
        self.whole, self.follows, self.note = offered.entry, offered.follows, offered.note
        self.hit = offered.item if isinstance(offered.item, Hit) else None
        self.written = self.hit.written if self.hit else 0
        self.at, self.day = at, at.date()
        #: The same for each block's copy of an entry. It spares hashing a long text.
        text = self.whole.content
        self.key = (self.whole.id, text if len(text) <= 400 else f"{text[:200]}{len(text)}{text[-200:]}")
        self._offered, self._query, self._may_be_stub = offered, query, may_be_stub
        self._is_long_hit = self.hit is not None and self.hit.passage_number is not None
        #: About how many characters its usual form has.
        self.size = EXCERPT_CHARACTERS if self._is_long_hit else len(text)
        self._usual: Entry | None = None
        self._least: Entry | None = None

    @property
    def reason(self) -> str:
        return self._offered.reason

    @property
    def usual(self) -> Entry:
        if self._usual is None:
            text = self.whole.content
            if self.hit and self._is_long_hit:
                text = excerpts.ending(self.hit) if self._offered.extent == "ending" else self._query.excerpt(self.hit)
            self._usual = self._saying(text)
        return self._usual

    @property
    def least(self) -> Entry:
        """A form for when room is short; or the usual one, if it has no other."""
        if self._least is None:
            if self.hit and self._is_long_hit:
                self._least = self._saying(self._query.snippet(self.hit))
            elif self._may_be_stub and len(self.whole.content) > excerpts.STUB_CHARACTERS:
                self._least = self._saying(excerpts.stub(self.whole.content))
            else:
                self._least = self.usual
        return self._least

    def is_stub(self, form: Entry) -> bool:
        return self._may_be_stub and form is not self.usual

    def longer(self, shown: Entry, room: int) -> Iterator[Entry]:
        """The forms that show more and might fit in `room` more tokens, longest first."""
        if self.hit is None or not self._is_long_hit or self._offered.extent != "growing" or room < _SHORTEST_CUT:
            return
        most = len(shown.content) + 8 * room
        if len(self.whole.content) <= most:
            yield self._saying(self.whole.content)
        for reach in (1, 0):
            text = excerpts.passages_around(self.hit, reach)
            if len(shown.content) < len(text) <= most:
                yield self._saying(text)

    def cut_to(self, fits: Callable[[Entry], bool], room: int) -> Entry | None:
        """The longest start of the entry that fits."""

        def cut(length: int) -> Entry:
            return self._saying(excerpts.start(self.whole.content, length))

        lengths = range(_SHORTEST_CUT, min(len(self.whole.content), _LONGEST_TOKEN * room))
        fitting = bisect.bisect_left(lengths, True, key=lambda length: not fits(cut(length)))
        return cut(lengths[fitting - 1]) if fitting else None

    @staticmethod
    def may_fit(form: Entry, room: int) -> bool:
        return len(form.content) <= _LONGEST_TOKEN * room

    def _saying(self, text: str) -> Entry:
        return self.whole.replace(content=with_note(text, self.note), at=self.at)

    def text_of(self, form: Entry) -> str:
        """What one of its forms says, less the note."""
        return form.content.removesuffix(with_note("", self.note))


def with_note(text: str, note: str) -> str:
    return f"{text} ({note})" if note else text
