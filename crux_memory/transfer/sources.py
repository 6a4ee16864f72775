"""The files that a path stands for, and the reader for each."""

import contextlib
import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from crux_memory.errors import InvalidInput
from crux_memory.support.files import check_path
from crux_memory.support.progress import Progress
from crux_memory.transfer import exporting, reading
from crux_memory.transfer.formats import claude_code, codex, records, table
from crux_memory.transfer.formats.said import KNOWN_FORMATS, Said
from crux_memory.transfer.report import Report

Kind = Literal["ours", "claude code", "codex", "table", "records", "unknown"]

_LOGS = ("claude code", "codex")
_TABLE_SUFFIXES = (".csv", ".tsv")
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".zst", *_TABLE_SUFFIXES)
#: The files of Claude's export, beside its conversations, that hold text of the user's.
_WITH_TEXT = ("memories.json", "projects.json")
_OPENING_RECORDS = 50  # a log may open with many lines of bookkeeping


class Sources:
    """A file, or the files in a folder and below it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = check_path(path)
        self._passed_over: list[Path] = []
        self._codex_titles: dict[str, str] = {}
        with reading.complaints(self.path):
            self._kinds = self._in_folder() if self.path.is_dir() else {self.path: _kind_of(self.path)}

    @property
    def is_our_export(self) -> bool:
        return self._kinds.get(self.path) == "ours"

    def _in_folder(self) -> dict[Path, Kind]:
        """A folder's coding logs; or else the conversations of an unpacked export; or else all that we can read."""
        found = [Path(folder, name) for folder, _, names in os.walk(self.path) for name in names if name[0] != "."]
        files = sorted(file for file in found if file.suffix.lower() in _SUFFIXES and file.is_file())
        indexes = [file for file in files if file.name == codex.INDEX and file.stat().st_size]
        self._codex_titles = codex.titles(indexes)
        kinds = {file: _kind_in_a_folder(file) for file in files if file.name != codex.INDEX and file.stat().st_size}

        # A session that was resumed or forked repeats the one before it, which should be the one to get those lines.
        logs = sorted((file for file in kinds if kinds[file] in _LOGS), key=lambda file: file.stat().st_mtime)
        readable = [file for file in kinds if kinds[file] in ("records", "table")]
        conversations = [file for file in readable if file.name.lower().startswith("conversations")]
        chosen = {file: kinds[file] for file in logs or conversations or readable}
        if not chosen:
            raise InvalidInput(f"the folder {self.path} has no file in a format that we know; {KNOWN_FORMATS}")
        # Beside logs and exports, plain JSON files hold settings, which nobody expects to be imported.
        has_settings = bool(logs or conversations)
        others = (file for file in kinds if file not in chosen)
        self._passed_over = [
            file for file in others if not has_settings or file.suffix != ".json" or file.name in _WITH_TEXT
        ]
        return chosen

    def read(self, report: Report, progress: Progress) -> Iterator[Iterator[Said]]:
        """What each file says, a file at a time."""
        for file in self._passed_over:
            advice = "unpack it first" if file.suffix == ".zst" else "import it alone to read it, or to learn why not"
            name = str(file.relative_to(self.path))
            report.lose("unread files", self.path.name, f"{name!r:.200} is not read; {advice}")
        for name in (name for name in reading.names_in_zip(self.path) if Path(name).name in _WITH_TEXT):
            report.lose("unread files", self.path.name, f"{name!r:.200} is not read; only conversations are")
        json_records = records.Records(report)
        for done, (file, kind) in enumerate(self._kinds.items()):

            def advance(share: float, done: int = done) -> None:
                progress((done + share) / len(self._kinds))

            if kind == "claude code":
                yield claude_code.read(file, report)
            elif kind == "codex":
                yield codex.read(file, report, self._codex_titles)
            elif kind == "table":
                yield table.read(file, report)
            else:
                yield json_records.read(reading.values(file, advance))
            advance(1)
        json_records.pages.finish()


def _kind_of(file: Path) -> Kind:
    if not reading.is_zip(file):
        may_be_json = reading.first_character(file) in ("{", "[", "")
        if (file.suffix.lower() in _TABLE_SUFFIXES or not may_be_json) and table.has_header(file):
            return "table"
        if not may_be_json:
            return kind if (kind := _kind_of_json(file)) in _LOGS else "table"  # whose reader lists the formats
    return _kind_of_json(file)


def _kind_of_json(file: Path) -> Kind:
    """Told from the first records. What is wrong with a file is left for its reader to say."""
    values = reading.values(file, limited=False, skips_bad_lines=True)
    with contextlib.closing(values), contextlib.suppress(InvalidInput):
        for data, _, _ in itertools.islice(values, _OPENING_RECORDS):
            if not isinstance(data, dict):
                continue
            if data.get("format") == exporting.FORMAT:
                return "ours"
            if not records.TELLING_KEYS.isdisjoint(data) or "entityType" in data:
                return "records"
            if claude_code.is_a_line(data):
                return "claude code"
            if codex.is_a_line(data):
                return "codex"
    return "unknown"


def _kind_in_a_folder(file: Path) -> Kind:
    with contextlib.suppress(InvalidInput):
        if file.suffix != ".zst" and ((kind := _kind_of(file)) != "table" or table.has_header(file)):
            return kind
    return "unknown"
