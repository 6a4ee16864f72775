"""Reads OpenAI (Chat Completions and Responses) and Anthropic messages, as dicts or SDK objects."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import attrs
import msgspec

from crux_memory import limits
from crux_memory.errors import InvalidInput
from crux_memory.values import check_json, whole_characters

CUT_MARK = "… [cut]"

_ROLES = {"human": "user", "gpt": "assistant", "ai": "assistant", "model": "assistant", "function": "tool"}
_CALLS = ("tool_use", "function_call", "custom_tool_call")
_RESULTS = ("tool_result", "function_call_output", "custom_tool_call_output")


class ToolCall(msgspec.Struct, frozen=True):
    id: str
    name: str
    arguments: str  # JSON text, unless the model wrote something else

    def __str__(self) -> str:
        return f"{self.name}({self.arguments})"


@attrs.frozen
class Message:
    """One turn, whatever its provider. A tool's result is a message of its own, with the role "tool"."""

    role: str
    text: str = ""
    id: str | None = None
    name: str | None = None
    calls: tuple[ToolCall, ...] = ()
    answers: str | None = None  # the id of the call whose result this is
    failed: bool = False

    @property
    def content(self) -> str:
        """The text and the calls, as a block should keep them."""
        return whole_characters("\n".join(filter(None, [self.text, *map(str, self.calls)])))


def cut(text: str, max_bytes: int = limits.CONTENT_BYTES) -> str:
    """`text`, cut and marked if it is past the limit."""
    encoded = whole_characters(text[: max_bytes + 1]).encode()
    if len(encoded) <= max_bytes:
        return encoded.decode()
    return encoded[: max_bytes - len(CUT_MARK.encode())].decode(errors="ignore") + CUT_MARK


def field(source: object, *names: str) -> Any:
    """The first of these fields that a dict or an object has."""
    for name in names:
        value = source.get(name) if type(source) is dict or isinstance(source, Mapping) else getattr(source, name, None)
        if value is not None:
            return value
    return None


def role_of(raw: object) -> str | None:
    """A message's role, or the role that a Responses item implies. None for an item that is not a turn."""
    role, kind = field(raw, "role"), field(raw, "type")
    if isinstance(role, str) and role.strip():
        role = role.strip().lower()
        return "system" if role == "developer" else _ROLES.get(role, role)
    if role is not None or not isinstance(kind, str) or kind == "message" or kind in _ROLES:
        raise InvalidInput("a message needs a role, as in {'role': 'user', 'content': '...'}")
    return "assistant" if kind in _CALLS else "tool" if kind in _RESULTS else None


def read_message(raw: object) -> Iterator[Message]:
    """The turns in one message. System prompts, reasoning and media give none."""
    role = role_of(raw)
    if role is None or role == "system":
        return
    id, name = _name(field(raw, "id")), _name(field(raw, "name"))
    if field(raw, "type") in _CALLS:
        yield Message(role, id=id, calls=(_call(raw),))
    elif role == "tool":
        yield attrs.evolve(_result(raw), id=id, name=name)
    else:
        content = field(raw, "content", "refusal") or field(field(raw, "audio"), "transcript")
        parts = _parts(content)
        yield from (_result(part) for part in parts if field(part, "type") in _RESULTS)
        calls = [part for part in parts if field(part, "type") in _CALLS] + _parts(
            field(raw, "tool_calls", "function_call")
        )
        message = Message(role, _text(parts), id, name, tuple(map(_call, calls)))
        if message.text.strip() or message.calls:
            yield message


def _parts(content: object) -> list[object]:
    if content is None:
        return []
    if isinstance(content, int | float | bytes):
        raise InvalidInput(f"a message's content must be text or a list of parts, not {type(content).__name__}")
    one = isinstance(content, str | Mapping) or hasattr(content, "model_dump") or not isinstance(content, Iterable)
    return [content] if one else list(content)  # type: ignore[call-overload]


def _text(parts: list[object]) -> str:
    texts = (part if isinstance(part, str) else field(part, "text", "refusal") for part in parts)
    return "\n".join(text for text in texts if isinstance(text, str) and text)


def _call(raw: object) -> ToolCall:
    inner = field(raw, "function", "custom") or raw
    name, arguments = _name(field(inner, "name")), field(inner, "arguments", "input", "args")
    if name is None:
        raise InvalidInput("a tool call needs a name")
    return ToolCall(_name(field(raw, "call_id", "id")) or name, name, "{}" if arguments is None else _json(arguments))


def _result(raw: object) -> Message:
    output = field(raw, "content", "output")
    has_parts = isinstance(output, list | tuple) and all(field(part, "type") for part in output)
    text = _text(list(output)) if has_parts else "" if output is None else _json(output)
    call = _name(field(raw, "tool_call_id", "tool_use_id", "call_id", "name"))
    return Message("tool", text if text.strip() else "(no text)", answers=call, failed=field(raw, "is_error") is True)


def _json(value: object) -> str:
    if isinstance(value, str):
        return whole_characters(value)
    return msgspec.json.encode(check_json(value, "a tool's input or output", 1 << 30)).decode()


def _name(value: object) -> str | None:
    """A speaker or id as one short line, so that an odd one does not cost the turn."""
    if value is None:
        return None
    printable = "".join(c if c.isprintable() else " " for c in str(value)[: limits.NAME_CHARACTERS])
    return " ".join(printable.split()) or None
