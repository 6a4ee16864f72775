"""A CSV of messages, a row for each, under a header that names the columns."""

import contextlib
import csv
import itertools
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from crux_memory import limits
from crux_memory.errors import InvalidInput
from crux_memory.llm.shapes import FromFile
from crux_memory.transfer import reading
from crux_memory.transfer.formats.messages import SPEAKERS
from crux_memory.transfer.formats.said import KNOWN_FORMATS, Said, Wording
from crux_memory.transfer.formats.table_dates import DateColumn
from crux_memory.transfer.report import UNREAD_MESSAGES, Report

_SEPARATORS = ",;\t|"
_LINES_ABOVE_THE_HEADER = 20
#: The headings of each column, in lower case and with letters alone. Of several, the first listed is taken.
_HEADINGS = {
    "content": "content text messagetext messagecontent body message utterance",
    "role": "role messagerole authorrole senderrole",
    "name": "name speaker sender author from speakername sendername authorname username user",
    "at": "at timestamp createdat createtime datetime sentat created date",
    "time": "time",
    "thread": "thread threadid conversationid sessionid chatid conversation session chat",
    "title": "title conversationtitle threadtitle chattitle",
    "id": "messageid id",
    "user": "userid",
    "tags": "tags",
}


class _Header(NamedTuple):
    separator: str
    lines_above: int
    cells: list[str]
    #: The index of each column that is there.
    columns: dict[str, int]


def has_header(file: Path) -> bool:
    return _header(file) is not None


def read(file: Path, report: Report) -> Iterator[Said]:
    header = _header(file)
    if header is None:
        raise InvalidInput(_why_no_header(file))
    others = [cell for index, cell in enumerate(header.cells) if cell.strip() and index not in header.columns.values()]
    if others:
        report.warn(file.name, f"the columns {', '.join(others)!r:.200} are not read")
    dates = DateColumn(_date_of(row) for row, _ in _rows(file, header))
    for row, position in _rows(file, header):
        if "content" not in row:
            report.lose(UNREAD_MESSAGES, position, "the row ends before its message")
            continue
        with reading.blamed_on(position):
            thread, title = row.get("thread"), row.get("title")
            wording, at = Wording(_message(row)), dates.read(_date_of(row))
        yield Said(wording, at, position, thread or title, row.get("user"), title=title, is_row=True)


def _why_no_header(file: Path) -> str:
    with reading.text(file) as text:
        first_line = text.readline(10_000)
    columns = _columns(re.split(f"[{_SEPARATORS}]", first_line))
    if len(columns) < 2:
        return f"{file.name} is not JSON, and has no header with a role and a content; {KNOWN_FORMATS}"
    missing = "role or speaker" if "content" in columns else "content or text"
    return f"the header of {file.name} has no column called {missing}; rename one of {first_line.strip()!r:.200}"


def _date_of(row: dict[str, str]) -> str:
    day, time = row.get("at", ""), row.get("time", "")
    return day if ":" in day else f"{day} {time}".strip()


def _message(row: dict[str, str]) -> FromFile:
    role, name = row.get("role"), row.get("name")
    if role is None and name is not None:
        role, name = (known, None) if (known := _known_role(name)) else ("user", name)
    if role is None and row["content"]:
        raise InvalidInput("the row has a message but no role or speaker")
    role = _known_role(role or "user") or role
    tags = [tag.strip() for tag in re.split("[,;]", row.get("tags", "")) if tag.strip()]
    # Outside a thread, a number is likely the row's own, which other files have too.
    is_row_number = row.get("id", "").isdigit() and not (row.get("thread") or row.get("title"))
    id = None if is_row_number else row.get("id")
    return FromFile(role=role, name=name, content=row["content"], id=id, tags=tags)


def _known_role(cell: str) -> str | None:
    """The role that a cell names, however it was typed, as in "User:"."""
    return SPEAKERS.get(unicodedata.normalize("NFKC", cell).lower().rstrip(".:"))


def _header(file: Path) -> _Header | None:
    """The first line that names a content and who said it. A title, or Excel's `sep=`, may stand above it."""
    with reading.text(file) as text:
        for lines_above in range(_LINES_ABOVE_THE_HEADER):
            line = text.readline(10_000)
            for separator in _SEPARATORS:
                with contextlib.suppress(csv.Error):
                    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                    columns = _columns(cells)
                    if "content" in columns and ("role" in columns or "name" in columns):
                        return _Header(separator, lines_above, cells, columns)
    return None


def _columns(cells: list[str]) -> dict[str, int]:
    headings = [re.sub(r"[\W_]", "", cell).lower() for cell in cells]
    columns = {}
    for column, known in _HEADINGS.items():
        if indexes := [headings.index(heading) for heading in known.split() if heading in headings]:
            columns[column] = indexes[0]
    return columns


def _rows(file: Path, header: _Header) -> Iterator[tuple[dict[str, str], str]]:
    """Each row's content and its other cells that are not blank, by their column; and the row's position."""
    # The limit is one for the whole process, and by default it is lower than that on a message.
    csv.field_size_limit(max(csv.field_size_limit(), limits.IMPORT_RECORD_CHARACTERS))
    width = max(index for index, cell in enumerate(header.cells, 1) if cell.strip())
    above = header.lines_above + 1
    with reading.text(file) as text:
        lines = itertools.islice(text, above, None)
        rows = csv.reader(lines, delimiter=header.separator, skipinitialspace=True, strict=True)
        while True:
            position = f"{file.name}, line {above + rows.line_num + 1}"
            try:
                cells = [cell.strip() for cell in next(rows)]
            except StopIteration:
                return
            except csv.Error as error:
                raise InvalidInput(f"{position}: a quotation mark is not closed or not doubled ({error})") from None
            if any(cells[width:]):
                raise InvalidInput(
                    f"{position}: the row has more cells than the header; put quotation marks around text"
                    f" that holds {header.separator!r}"
                )
            is_the_header_again = [cell.lstrip("\ufeff") for cell in cells] == [cell.strip() for cell in header.cells]
            if any(cells) and not is_the_header_again:
                present = ((column, index) for column, index in header.columns.items() if index < len(cells))
                yield (
                    {column: cells[index] for column, index in present if cells[index] or column == "content"},
                    position,
                )
