"""The dates in a column of a table, which a spreadsheet writes in the manner of its country."""

import contextlib
import re
from collections.abc import Iterable
from datetime import datetime

from crux_memory.errors import InvalidInput
from crux_memory.transfer.formats.said import time_of

_NUMERIC = re.compile(r"(\d{1,4})([./-])(\d{1,2})\2(\d{1,4})(?!\d)[ ,T]*(.*)")
_WITH_A_MONTH = re.compile(r"(\d{1,2}[ -][^\W\d]+[ -]\d{2,4}|[^\W\d]+ \d{1,2},? \d{4})[ ,]*(.*)")
_MONTH_FORMS = ("%d %b %Y", "%d %B %Y", "%d %b %y", "%b %d %Y", "%B %d %Y")
_CLOCK = re.compile(r"(\d{1,2})(:\d\d(?::\d\d(?:\.\d+)?)?)\s*([AP]M)?\s*(Z|UTC|GMT|[+-][\d:]+)?", re.IGNORECASE)


class DateColumn:
    """Whether 03/04/2025 is in March or in April is told by the column's other dates, or else refused."""

    def __init__(self, cells: Iterable[str]) -> None:
        self._day_first = self._month_first = False
        for found in filter(None, map(_NUMERIC.fullmatch, cells)):
            if len(found[1]) <= 2:
                self._day_first |= int(found[1]) > 12 or found[2] == "."
                self._month_first |= int(found[3]) > 12

    def read(self, cell: str) -> datetime | None:
        try:
            return time_of({"at": cell})
        except InvalidInput:
            if (iso := self._as_iso(cell)) is None:
                raise
        return time_of({"at": iso})

    def _as_iso(self, cell: str) -> str | None:
        if found := _NUMERIC.fullmatch(cell):
            day, clock = self._numeric_day(found), found[5]
        elif found := _WITH_A_MONTH.fullmatch(cell):
            day, clock = _day_in_words(found[1]), found[2]
        else:
            return None
        time = _iso_time(clock or "0:00")
        return day and time and f"{day}T{time}"

    def _numeric_day(self, found: re.Match[str]) -> str | None:
        first, second, last = int(found[1]), int(found[3]), int(found[4])
        if len(found[1]) == 4:
            return f"{first:04}-{second:02}-{last:02}"
        if self._day_first == self._month_first and first != second:
            raise InvalidInput(
                f"the column does not tell whether the date {found[0]!r:.60} has its day or its month first;"
                " write the dates as 2025-03-01 09:00"
            )
        day, month = (first, second) if self._day_first else (second, first)
        return f"{last + 2000 if last < 100 else last}-{month:02}-{day:02}"


def _day_in_words(text: str) -> str | None:
    for form in _MONTH_FORMS:
        with contextlib.suppress(ValueError):
            return datetime.strptime(text.replace("-", " ").replace(",", ""), form).date().isoformat()
    return None


def _iso_time(clock: str) -> str | None:
    if not (found := _CLOCK.fullmatch(clock)):
        return None
    hour, half, zone = int(found[1]), (found[3] or "").upper(), found[4] or ""
    if half:
        hour = hour % 12 + (12 if half == "PM" else 0)
    return f"{hour:02}{found[2]}{'Z' if zone.isalpha() else zone}"
