"""Printing: tables for people, JSON for scripts, and in both, stored text that cannot drive the terminal."""

import contextlib
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, TextIO

import click

from crux_memory.model.json_form import plain

_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_CELL_CHARACTERS = 300
_MOST_NAMED = 10
_UNBROKEN = ("id", "when", "started", "last", "score")


def inert(text: str) -> str:
    return _UNSAFE.sub("\ufffd", text)


def escaped_json(text: str) -> str:
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def one_line(text: str) -> str:
    return inert(" ".join(text.split()))


def counted(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} from {block}" for block, count in counts.items() if count) or "no entries"


def some_names(names: Sequence[str]) -> str:
    """The first few, quoted, with whatever cannot be printed as an escape."""
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(map(repr, names[:_MOST_NAMED])) + more


def _shown(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat(" ", "minutes")[:16]
    if isinstance(value, timedelta):
        return str(timedelta(seconds=round(value.total_seconds())))
    if isinstance(value, float):
        return f"{value:.2f}"
    if isinstance(value, list | tuple):
        return ", ".join(map(_shown, value))
    return "" if value is None else json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else str(value)


class Output:
    """Each method takes the value for `--json` first, then what to show a person."""

    def __init__(self, as_json: bool, stream: TextIO, where_else: Callable[[], str]) -> None:
        self.as_json, self.stream, self._where_else = as_json, stream, where_else

    def found_nothing(self, note: str = "") -> None:
        """Tell a person so, and where else there is data. It goes to standard error, which scripts do not parse."""
        for line in filter(None, (note, self._where_else())):
            click.echo(inert(line), err=True)

    def line(self, text: str) -> None:
        with contextlib.redirect_stdout(self.stream):  # for click, which mends a stream set to ASCII
            click.echo(text)

    def text(self, value: Any, text: str) -> None:
        if self.as_json:
            self.line(escaped_json(json.dumps(plain(value), ensure_ascii=False)))
        else:
            self.line(inert(text))

    def fields(self, value: Any, fields: Mapping[str, object]) -> None:
        shown = {name: text for name, one in fields.items() if one != {} and (text := _shown(one))}
        width = 2 + max(map(len, shown), default=0)
        self.text(
            value, "\n".join(name.ljust(width) + text.replace("\n", "\n" + " " * width) for name, text in shown.items())
        )

    def table(self, value: Any, rows: Iterable[Mapping[str, object]], empty: str) -> None:
        if self.as_json:
            self.text(value, "")
            if not value:
                self.found_nothing()
        elif cells := [{name: _cell(one) for name, one in row.items()} for row in rows]:
            self.line(_for_terminal(cells, self.stream) if self.stream.isatty() else _for_pipe(cells))
        else:
            self.found_nothing(empty)


def _cell(value: object) -> str:
    text = one_line(_shown(value)[: 4 * _CELL_CHARACTERS])
    return text if len(text) <= _CELL_CHARACTERS else f"{text[:_CELL_CHARACTERS]}…"


def _for_pipe(rows: Sequence[Mapping[str, str]]) -> str:
    return "\n".join("\t".join(line) for line in [[*rows[0]], *([*row.values()] for row in rows)])


def _for_terminal(rows: Sequence[Mapping[str, str]], stream: TextIO) -> str:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    console = Console(file=stream)
    # These go under the text, where an id can still be copied whole.
    below = [name for name in ("reasons", "id" if console.width < 120 else "") if name in rows[0]]
    names = [name for name in rows[0] if name not in below and any(row[name] for row in rows)]
    table = Table(
        *(Column(name, no_wrap=name in _UNBROKEN, overflow="fold") for name in names), box=None, pad_edge=False
    )
    for row in rows:
        cells = [Text(row[name]) for name in names]
        for name in below:
            cells[-1].append(f"\n{row[name]}", "dim")
        table.add_row(*cells)
    with console.capture() as captured:
        console.print(table)
    return captured.get().rstrip("\n")


@contextlib.contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Gives a function to tell the share that is done. Shown only on a terminal."""
    with click.progressbar(length=1000, label=label, file=sys.stderr, hidden=not sys.stderr.isatty()) as bar:
        yield lambda share: bar.update(int(1000 * share) - bar.pos) if int(1000 * share) > bar.pos else None
