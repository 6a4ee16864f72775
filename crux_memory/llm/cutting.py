"""Building text and JSON up to a size, so that the rest of a huge value is never copied."""

import dataclasses
import io
import sys
from collections.abc import Mapping
from typing import Any

import msgspec

from crux_memory import limits
from crux_memory.errors import InvalidInput
from crux_memory.support.validation import check_json, whole_characters

#: So much is read of a message's text, of a tool's result, and of a message's calls. It is well past the limit on
#: content, so whatever is cut here is still too long, and a secret that lies across that limit is redacted whole.
READ_CHARACTERS = 2 * limits.CONTENT_BYTES
UNLIMITED = sys.maxsize

#: Ends what was cut, in case redaction later shortens it so much that nothing else marks it.
CUT_MARK = "… [cut]"
_JSON_LEVELS = 200
_TOOL_DATA = "a tool's input or output"


def cut(text: str, size: int) -> str:
    """`text` itself if it fits, or else `size` characters that end with a mark."""
    if len(text) <= size:
        return text
    return text[: max(size - len(CUT_MARK), 0)] + CUT_MARK


class CutText:
    """Text that is written piece by piece, and takes no more once it is past `size` characters."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._buffer = io.StringIO()
        #: How many more characters it takes. One more than the size is taken, to tell that there was too much.
        self.room = size + 1

    def write(self, piece: str) -> None:
        self.room -= self._buffer.write(piece[: self.room])

    def write_line(self, line: str) -> None:
        """Write `line` on a line of its own, unless it is empty."""
        if line and self.room <= self._size:
            self.write("\n")
        self.write(line)

    def __str__(self) -> str:
        return cut(self._buffer.getvalue(), self._size)


def json_text(value: object, size: int) -> str:
    """A tool's input or output, cut to `size`. Text stays as it is, and anything else becomes JSON."""
    if isinstance(value, str):
        return whole_characters(cut(value, size))
    text = CutText(size)
    _write_json(value, text, _JSON_LEVELS)
    return str(text)


def _write_json(value: Any, text: CutText, levels: int) -> None:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if not isinstance(value, (dict, list, tuple, Mapping)):
        text.write(_scalar(value, text.room, levels))
        return
    if not levels:
        raise InvalidInput(f"{_TOOL_DATA} is nested past the limit of {_JSON_LEVELS} levels")

    is_array = isinstance(value, (list, tuple))
    text.write("[" if is_array else "{")
    for number, item in enumerate(value):
        if not text.room:
            return
        if number:
            text.write(",")
        if not is_array:
            text.write(_key(item, text.room) + ":")
        _write_json(item if is_array else value[item], text, levels - 1)
    text.write("]" if is_array else "}")


def _key(key: object, room: int) -> str:
    if not isinstance(key, str):  # JSON's keys are text, so a number or a date is spelt out
        (key,) = check_json({key: None}, _TOOL_DATA, UNLIMITED)
    return _scalar(key, room, 0)


def _scalar(value: object, room: int, levels: int) -> str:
    """The JSON of anything but a list or a mapping. Of text and bytes, only what can fit in `room` is encoded."""
    if isinstance(value, str):
        value = whole_characters(str.__str__(value)[:room])
    elif isinstance(value, (bytes, bytearray)):
        value = value[:room]
    elif not (type(value) is float or (type(value) is int and value.bit_length() < 64)):
        value = check_json(value, _TOOL_DATA, 1 << 30, levels)
    return msgspec.json.encode(value).decode()
