"""The JSON values in a file or a zip, a record at a time, so that a large export need not fit in memory.

The standard library parses each record, and this module only finds where the next one starts. A streaming parser such
as ijson would refuse byte-order marks, control characters and NaN, which real exports have, and names no line.
"""

import codecs
import contextlib
import functools
import io
import json
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from pathlib import Path, PurePosixPath
from types import TracebackType
from typing import IO, Any, NamedTuple, cast

import msgspec

from crux_memory import limits
from crux_memory.errors import InvalidInput
from crux_memory.support.files import check_path
from crux_memory.support.progress import Progress, no_progress

_CHUNK = 1 << 20  # characters that are read at a time
_NOT_SPACE = re.compile(r"[^\s\ufeff]")  # files that were joined keep their byte-order marks, which count as space
_JSON_FILE = re.compile(r"[^.].*\.jsonl?")  # macOS adds files of its own to a zip, with names that start with a dot
_DECODER = json.JSONDecoder(strict=False)  # allows raw control characters in strings
_LONGEST_TOKEN = 16  # "-Infinity" and a pair of \u escapes are shorter than this


class Value(NamedTuple):
    data: Any
    position: str
    #: Which top-level list it stands in, counted from 1; or 0 if it is at the top level itself.
    list_number: int


class _Member(NamedTuple):
    """A file to read, on disk or in a zip."""

    name: str
    size: int
    open: Callable[[], IO[bytes]]


def values(
    path: str | os.PathLike[str],
    progress: Progress = no_progress,
    *,
    limited: bool = True,
    skips_bad_lines: bool = False,
) -> Generator[Value, None, None]:
    """Each top-level value of JSON or JSON Lines; of a list, each item.

    With `limited=False` a plain file may be of any size. What a zip unpacks to is always limited.
    With `skips_bad_lines`, a line that is not JSON gives the value None.
    """
    file = check_path(path)
    with complaints(file), contextlib.ExitStack() as stack:
        members = _members(file, stack)
        total = sum(member.size for member in members)
        _check_size(file, total, limited)
        done = 0
        for member in members:
            raw = stack.enter_context(member.open())
            encoding = _encoding(raw)
            # A log may end halfway through a character, which a stream reader passes over.
            decoded = codecs.getreader(encoding)(raw) if skips_bad_lines else io.TextIOWrapper(raw, encoding)
            for value in _Reader(member.name, cast("IO[str]", decoded), skips_bad_lines):
                yield value
                progress((done + raw.tell()) / total)
            done += member.size


@contextlib.contextmanager
def text(file: Path) -> Iterator[IO[str]]:
    """A plain file as text, with "\\n" at the end of each line."""
    with complaints(file):
        _check_is_a_file(file)
        _check_size(file, file.stat().st_size, limited=True)
        with file.open("rb") as raw:
            yield io.TextIOWrapper(raw, _encoding(raw))


def first_character(file: Path) -> str:
    """The first that is not white space, or "" if there is none near the start."""
    with complaints(file):
        _check_is_a_file(file)
        with file.open("rb") as raw:
            start = raw.read(4096)
    found = _NOT_SPACE.search(start.decode(json.detect_encoding(start), "replace"))
    return found[0] if found else ""


def is_zip(file: Path) -> bool:
    with complaints(file):
        _check_is_a_file(file)
        return file.suffix.lower() == ".zip" or zipfile.is_zipfile(file)


def names_in_zip(file: Path) -> list[str]:
    """Nothing, for a folder or a plain file."""
    if file.is_dir() or not is_zip(file):
        return []
    with complaints(file), zipfile.ZipFile(file) as archive:
        return archive.namelist()


def _encoding(raw: IO[bytes]) -> str:
    encoding = json.detect_encoding(raw.read(4))
    raw.seek(0)
    return encoding


def _check_is_a_file(file: Path) -> None:
    if file.exists() and not file.is_file():
        raise InvalidInput(f"{file} is a folder or a pipe; give a file, which can be read twice")


@contextlib.contextmanager
def complaints(file: Path) -> Iterator[None]:
    """Turn a failure to read a file into an error that names it."""
    try:
        yield
    except UnicodeDecodeError:
        raise InvalidInput(f"{file.name} is not UTF-8 or UTF-16 text; save it as UTF-8") from None
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InvalidInput(f"cannot read {file}: {getattr(error, 'strerror', None) or error}") from None


def _check_size(file: Path, size: int, limited: bool) -> None:
    if size > limits.IMPORT_BYTES and (limited or zipfile.is_zipfile(file)):
        raise InvalidInput(f"{file.name} holds {size:,} bytes, past the limit of {limits.IMPORT_BYTES:,}; split it")
    if not size:
        raise InvalidInput(f"{file.name} is empty; export or download it again")


def _members(file: Path, stack: contextlib.ExitStack) -> list[_Member]:
    """The file itself; or of a zip, its `conversations*.json` files, or else its only JSON file."""
    if not is_zip(file):
        return [_Member(file.name, file.stat().st_size, lambda: file.open("rb"))]

    archive = stack.enter_context(zipfile.ZipFile(file))
    json_files = [info for info in archive.infolist() if _JSON_FILE.fullmatch(_base_name(info))]
    conversations = [info for info in json_files if _base_name(info).startswith("conversations")]
    if not conversations and len(json_files) != 1:
        raise InvalidInput(f"{file.name} has no conversations.json, nor just one other JSON file")
    chosen = sorted(conversations or json_files, key=lambda info: info.filename)
    return [_Member(info.filename, info.file_size, functools.partial(archive.open, info)) for info in chosen]


def _base_name(info: zipfile.ZipInfo) -> str:
    return PurePosixPath(info.filename).name


class _Reader:
    """Walks through one file's text, holding little more than the current record."""

    def __init__(self, name: str, text: IO[str], skips_bad_lines: bool) -> None:
        self._name, self._text, self._skips_bad_lines = name, text, skips_bad_lines
        self._buffer = ""
        self._at = 0  # where in the buffer the unread text starts
        self._line = 1  # the line of the file that it starts on

    def __iter__(self) -> Iterator[Value]:
        list_number = 0
        while character := self._peek():
            if character == "[":
                list_number += 1
                yield from self._items(list_number)
            else:
                position = self._position()
                yield Value(self._parse_or_skip(position), position, 0)

    def _parse_or_skip(self, position: str) -> Any:
        try:
            return self._parse(position)
        except InvalidInput:
            if not self._skips_bad_lines:
                raise
        while (end := self._buffer.find("\n", self._at)) < 0:
            self._advance(len(self._buffer))
            if not self._read_more():
                return None
        self._advance(end)
        return None

    def _items(self, list_number: int) -> Iterator[Value]:
        """The items of the list that opens here."""
        self._skip_character()
        count = 0
        while self._peek() != "]":
            count += 1
            position = f"{self._position()}, item {count}"
            yield Value(self._parse(position), position, list_number)
            following = self._peek()
            if following == ",":
                self._skip_character()
            elif following != "]":
                raise InvalidInput(f"{self._position()}: the list is cut short, or lacks a comma")
        self._skip_character()

    def _position(self) -> str:
        return f"{self._name}, line {self._line}"

    def _peek(self) -> str:
        """Move to the next character that is not white space, and return it. At the end of the file, return ""."""
        while True:
            found = _NOT_SPACE.search(self._buffer, self._at)
            if found:
                self._advance(found.start())
                return found[0]
            self._advance(len(self._buffer))
            if not self._read_more():
                return ""

    def _skip_character(self) -> None:
        self._advance(self._at + 1)

    def _advance(self, to: int) -> None:
        self._line += self._buffer.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        """Drop the text that has been read and add more. Returns False at the end of the file."""
        unread = self._buffer[self._at :]
        most = limits.IMPORT_RECORD_CHARACTERS
        if len(unread) > most:
            raise InvalidInput(f"{self._position()}: one record is past the limit of {most:,} characters")
        # A record is parsed from its start after each read. Doubling the buffer keeps the total time linear.
        more = self._text.read(max(_CHUNK, len(unread)))
        self._buffer, self._at = unread + more, 0
        return bool(more)

    def _parse(self, position: str) -> Any:
        """The value that starts here, with as much more of the file read as it needs."""
        while True:
            try:
                value, end = _DECODER.raw_decode(self._buffer, self._at)
            except json.JSONDecodeError as error:
                complaint = self._complaint(error)  # made first, since reading more moves the buffer
                ran_out = error.pos > len(self._buffer) - _LONGEST_TOKEN or error.msg.startswith("Unterminated")
                if not (ran_out and self._read_more()):
                    raise InvalidInput(f"{position}: {complaint}") from None
            except (ValueError, RecursionError) as error:
                raise InvalidInput(f"{position}: {error}") from None
            else:
                self._advance(end)
                return value

    def _complaint(self, error: json.JSONDecodeError) -> str:
        cause = error.msg.removesuffix(" at")
        lines_on = self._buffer.count("\n", self._at, error.pos)
        if lines_on:
            cause += f" in line {self._line + lines_on}"
        near = self._buffer[max(error.pos - 20, self._at) : error.pos + 20]
        return f"not JSON ({cause}), near {near!r}"


class blamed_on:
    """Turn a complaint about a record into one that says where it is."""

    def __init__(self, position: str) -> None:
        self._position = position

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        if error is not None and isinstance(error, InvalidInput | msgspec.DecodeError | UnicodeError):
            raise InvalidInput(f"{self._position}: {error}") from None
