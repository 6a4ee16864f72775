"""Finding words in the fields that we do not read, so that they are refused and not silently lost."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from crux_memory import limits
from crux_memory.errors import InvalidInput
from crux_memory.llm.shapes import WHAT_WE_TAKE, described, field

#: Fields whose text is about a message or a part, or is its media or reasoning. No one said it.
_NOT_SPEECH = re.compile(
    r"role|type|name|author|recipient|agent|caller|namespace|created_by|model|object|status|phase|index|tools"
    r"|(?:\w+_)?ids?|\w+Id|(?:\w+_)?at|\w+At|timestamp|time|date|thread|tags|\w*metadata|usage|stop_\w+|finish_reason"
    r"|annotations|citations|extras|cache\w+|prompt_cache\w+|provider_\w+|additional_kwargs|artifact|chunk_position"
    r"|(?:reasoning|thinking|thought)\w*|signature|(?:image|audio|video|file|document)(?:s|_url|_data)?"
    r"|inline_?[dD]ata|fileData|mime_type|_\w*"
)
#: Where other programs put what was said.
_USUAL_FIELDS = ("parts", "text", "contents", "message", "body", "value")


def check_message(raw: object, *, gave_something: bool) -> None:
    """Raise if a message with no text in its `content` has words somewhere else.

    Apps add fields of their own to messages. So if one `gave_something`, such as a call or an image, we take it to be
    in a shape that we know, and look only where other programs keep their words.
    """
    if gave_something:
        # LangChain's `text` is a view of the content, so only fields that are really held count.
        fields: Iterable[tuple[Any, Any]] = (pair for pair in _fields(raw) if pair[0] in _USUAL_FIELDS)
    else:
        fields = _fields(raw)
    if (name := _first_with_words(fields)) is not None:
        raise InvalidInput(f"{described(raw)} has words under {name!r:.60}, where we do not read; {WHAT_WE_TAKE}")


def check_part(part: object) -> None:
    """Raise if a part in which we found no text has words."""
    if isinstance(part, (Sequence, set, frozenset, Iterator)):
        where = "in it" if _has_words(part, limits.JSON_DEPTH) else None
    else:
        name = _first_with_words(_fields(part))
        where = None if name is None else f"under {name!r:.60}"
    if where:
        raise InvalidInput(
            f"cannot read a part of a message: {described(part)} has words {where}; a part is text,"
            " {'type': 'text', 'text': '...'}, a tool's call or result, media or reasoning"
        )


def part_has_words(part: object) -> bool:
    """Whether `check_part` would refuse it."""
    try:
        check_part(part)
    except InvalidInput:
        return True
    return False


def check_call(call: object) -> None:
    """Raise if a tool call in which we found no arguments has words."""
    name = _first_with_words(_fields(field(call, "function", "custom") or call))
    if name not in (None, "error", "server_name", "server_label", "toolset_name"):
        raise InvalidInput(f"a tool call has words under {name!r:.60}; its arguments go under 'arguments' or 'input'")


def _first_with_words(fields: Iterable[tuple[Any, Any]]) -> str | None:
    for name, value in fields:
        if not _NOT_SPEECH.fullmatch(str(name)) and _has_words(value, limits.JSON_DEPTH):
            return str(name)
    return None


def _has_words(value: object, levels: int, seen: set[int] | None = None) -> bool:
    """Whether there is text anywhere in a value. What lies deeper than `levels` is taken to have some."""
    if isinstance(value, str):
        return len(value) > 1000 or bool(value.strip())
    if value is None or isinstance(value, (int, float, bytes, bytearray)):
        return False
    if not levels or isinstance(value, Iterator):  # looking into an iterator would empty it
        return True
    seen = set() if seen is None else seen
    if id(value) in seen:
        return False
    seen.add(id(value))
    if isinstance(value, (Sequence, set, frozenset)):
        inner: Iterable[Any] = value
    else:
        inner = (held for name, held in _fields(value) if name != "type")
    return any(_has_words(held, levels - 1, seen) for held in inner)


def _fields(source: object) -> Iterator[tuple[Any, Any]]:
    """The names and values that a dict or an object holds."""
    if isinstance(source, Mapping):
        yield from source.items()
        return
    yield from getattr(source, "__dict__", {}).items()
    yield from (getattr(source, "__pydantic_extra__", None) or {}).items()
    for name in (*getattr(source, "__slots__", ()), *getattr(source, "_fields", ())):
        if not name.startswith("_"):
            yield name, getattr(source, name, None)
