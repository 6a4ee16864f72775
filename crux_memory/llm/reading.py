"""Reading what a message says, from OpenAI (Chat Completions and Responses), Anthropic or LangChain.

Words are read, left out on purpose (system prompts, reasoning, media, and a provider's records of its own work), or
refused. Only the first `READ_CHARACTERS` of a huge message are looked at.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from crux_memory.errors import InvalidInput
from crux_memory.llm import built_in_tools, shapes, unread
from crux_memory.llm.cutting import READ_CHARACTERS, UNLIMITED, CutText, json_text
from crux_memory.llm.reasoning import without_reasoning
from crux_memory.llm.replies import reply_messages
from crux_memory.llm.shapes import FromFile, check_messages, field, is_result, parts_of, role_of, short_name, type_of
from crux_memory.model.messages import CallForm, Message, ToolCall

__all__ = [
    "READ_CHARACTERS",
    "check_messages",
    "field",
    "is_result",
    "parts_of",
    "read_call",
    "read_message",
    "reply_messages",
    "role_of",
    "text_of",
]

#: A tool's output is a list of parts if it has one of these types in it. Any other list is the tool's own data.
_PART = re.compile(r"(?:input_|output_)?(?:text|image|image_url|audio|file|document|search_result)")
#: So many of a message's calls are sure to be read, however long the ones before them are.
_SURE_CALLS = 500


def read_message(raw: object, now: datetime) -> Iterator[Message]:
    """What one message says: each tool result in it, and then its text with its calls."""
    raw = shapes.unwrapped(raw)
    role = role_of(raw)
    if role is None or role == "system":
        return
    blank = Message(id=short_name(field(raw, "id")) or "", content="", at=now, created_at=now, role=role)
    reader = _Reader(UNLIMITED, strict=False) if isinstance(raw, FromFile) else _Reader(READ_CHARACTERS, strict=True)
    yield from reader.messages(raw, blank)


def read_call(raw: object, size: int = UNLIMITED) -> ToolCall:
    """A tool call, with its arguments cut to `size` characters."""
    name = short_name(field(field(raw, "function", "custom") or raw, "name"))
    if type_of(raw) in built_in_tools.ARGUMENTS:
        name = built_in_tools.name_of(type_of(raw))
    if name is None:
        raise InvalidInput("a tool call needs a name")
    arguments = _arguments(raw)
    id = short_name(field(raw, "call_id", "id")) or name
    return ToolCall(id, name, "{}" if arguments is None else json_text(arguments, size))


def text_of(parts: Iterable[Any], size: int = READ_CHARACTERS) -> str:
    """The text of some parts, cut to `size` characters. Parts that have none are passed over, whatever they are."""
    return _Reader(size, strict=False).text(parts)


def _arguments(call: object) -> object:
    if holder := built_in_tools.ARGUMENTS.get(type_of(call)):
        return built_in_tools.as_data(field(call, holder))
    return field(field(call, "function", "custom") or call, "arguments", "input", "args")


class _Reader:
    """Reads up to `size` characters of each thing in a message.

    A `strict` one accounts for every word: it reads the rarer places too, and refuses words that it cannot read.
    """

    def __init__(self, size: int, *, strict: bool) -> None:
        self._size, self._strict = size, strict
        self._call_types = (*shapes.CALLS, *shapes.LANGCHAIN_CALLS) if strict else shapes.CALLS

    def messages(self, raw: object, blank: Message) -> Iterator[Message]:
        kind = type_of(raw)
        if kind in self._call_types or kind in built_in_tools.ANSWERED:
            yield self._calling(blank, "", [raw])
        elif kind in built_in_tools.HOSTED:  # no result is owed, so it is kept as words
            yield blank.saying(str(read_call(raw, self._size)), ())
        elif kind == "mcp_call":  # the provider ran it, so the call and its output are one item
            text = CutText(self._size)
            text.write_line(str(read_call(raw, self._size)))
            text.write_line(str(field(raw, "output", "error") or ""))
            yield blank.saying(str(text).strip(), ())
        elif blank.role == "tool":
            yield self._result(raw, blank)
        else:
            yield from self._turn(raw, blank)

    def _turn(self, raw: object, blank: Message) -> Iterator[Message]:
        # LangChain keeps the fields of a provider's message that it has no place for in `additional_kwargs`.
        extras = field(raw, "additional_kwargs") if self._strict else None
        parts = parts_of(_content(raw) or _content(extras))
        text, results = CutText(self._size), 0
        call_parts: list[Any] = []
        previous: object = None
        for part in parts:
            kind = type_of(part)
            if kind in shapes.RESULTS:
                yield self._result(part, blank.replace(id=blank.id and f"{blank.id[:500]}#{results}"))
                results += 1
            elif kind in self._call_types:
                call_parts.append(part)
            elif blank.role == "assistant" and _continues_a_sentence(previous, part):
                text.write(field(part, "text"))
            elif text.room:
                self._write_part(part, text)
            previous = part

        words = str(text)
        is_live_reply = self._strict and blank.role == "assistant"
        spoken = without_reasoning(words) if is_live_reply else words
        message = self._calling(blank, spoken, self._raw_calls(raw, extras, call_parts))
        if self._strict and not words:
            is_empty_response = type_of(raw) == "message" and field(raw, "content") is not None
            unread.check_message(raw, gave_something=bool(parts or message.calls) or is_empty_response)
        speaker = field(raw, "author" if type_of(raw) == "agent_message" else "name")
        if message.content:
            yield message.replace(name=short_name(speaker), phase=short_name(field(raw, "phase")))

    def _raw_calls(self, raw: object, extras: object, call_parts: list[Any]) -> Iterator[Any]:
        """A message's calls, from its content and from its fields. LangChain has each call in both places."""
        listed = parts_of(field(raw, "tool_calls", "function_call"))
        if not self._strict:
            return itertools.chain(call_parts, listed)
        invalid = parts_of(field(raw, "invalid_tool_calls"))  # LangChain's, with arguments that are not JSON
        if not (listed or invalid or call_parts):
            listed = parts_of(field(raw, "function_call") or field(extras, "tool_calls", "function_call"))
        if call_parts:
            ids = {_call_id(call) for call in itertools.chain(listed, invalid)}
            call_parts = [part for part in call_parts if _call_id(part) not in ids]
        return itertools.chain(call_parts, listed, invalid)

    def _calling(self, blank: Message, text: str, raw_calls: Iterable[Any]) -> Message:
        """A message with this text, and with calls that share one allowance of characters.

        Half of it is set aside in equal shares for the first calls, so that a huge one does not push out the next.
        """
        raw_calls = iter(raw_calls)
        sure = list(itertools.islice(raw_calls, _SURE_CALLS))
        share = self._size // 2 // max(len(sure), 1)
        room = self._size
        calls: list[ToolCall] = []
        forms: dict[str, CallForm] = {}
        for raw in itertools.chain(sure, raw_calls):
            if len(calls) < len(sure):
                set_aside = share * (len(sure) - len(calls) - 1)
                size = max(room - set_aside, share)
            elif room > 0:
                size = room
            else:
                break
            call = read_call(raw, size)
            if self._strict and _arguments(raw) is None:
                unread.check_call(raw)
            calls.append(call)
            if form := _form_of(raw):
                forms[call.id] = form
            room -= len(call.name) + len(call.arguments) + len("()\n")
        return blank.replace(call_forms=forms).saying(text, calls)

    def _result(self, raw: object, blank: Message) -> Message:
        output = field(raw, "content", "output")
        answers = field(raw, "tool_call_id", "tool_use_id", "call_id", "name")
        if type_of(raw) in built_in_tools.RESULTS:
            output, answers = built_in_tools.as_data(output), answers or field(raw, "id")
        if isinstance(output, list | tuple) and self._has_parts(output):
            text = self.text(output)
        else:
            text = "" if output is None else json_text(output, self._size)
        if self._strict and not text:
            unread.check_message(raw, gave_something=output is not None)
        result = blank.replace(
            role="tool",
            answers=short_name(answers),
            failed=field(raw, "is_error") is True or field(raw, "status") in ("failed", "error"),
        )
        return result.saying(text if text.strip() else "(no text)", ())

    def _has_parts(self, output: Sequence[Any]) -> bool:
        within_reach = itertools.islice(output, self._size // 2)  # each takes two characters or more as JSON
        return any(_PART.fullmatch(type_of(part)) for part in within_reach)

    def text(self, parts: Iterable[Any]) -> str:
        text = CutText(self._size)
        self._write_parts(parts, text)
        return str(text)

    def _write_parts(self, parts: Iterable[Any], text: CutText) -> None:
        for part in parts:
            if not text.room:
                break
            self._write_part(part, text)

    def _write_part(self, part: object, text: CutText) -> None:
        if isinstance(part, str):
            text.write_line(part)
            return
        kind = type_of(part)
        if kind in ("mcp_tool_use", "server_tool_use"):  # the provider runs these, so no result is owed
            text.write_line(str(read_call(part, text.room)))
            return
        if kind in ("mcp_tool_result", "search_result"):
            self._write_parts(parts_of(field(part, "content")), text)
            return
        source = field(part, "source") if kind == "document" else None
        words = field(source, "data") if type_of(source) == "text" else field(part, "text", "refusal")
        if isinstance(words, str) and words:
            text.write_line(words)
        elif self._strict:
            self._write_rare_part(part, text)

    def _write_rare_part(self, part: object, text: CutText) -> None:
        """Read a part that has no text in the usual places. Pass over one that has no words, and refuse the rest."""
        kind, source = type_of(part), field(part, "source")
        if kind == "document" and type_of(source) == "content":
            self._write_parts(parts_of(field(source, "content")), text)
        elif kind in ("server_tool_call", "server_tool_call_chunk", *built_in_tools.ARGUMENTS):
            text.write_line(str(read_call(part, text.room)))
        elif kind == "non_standard":  # LangChain's wrapper around a provider's own part
            self._write_part(field(part, "value"), text)
        elif isinstance(transcript := field(part, "transcript"), str):
            text.write_line(transcript)
        elif kind == "input_json_delta":
            pass  # a piece of a call's arguments, which LangChain has also put together in `tool_calls`
        elif not shapes.is_left_out(part):
            unread.check_part(part)


def _continues_a_sentence(previous: object, part: object) -> bool:
    """Anthropic starts a new block of text wherever a citation begins or ends."""
    are_texts = type_of(previous) == type_of(part) == "text" and isinstance(field(part, "text"), str)
    return are_texts and (shapes.is_cited(previous) or shapes.is_cited(part))


def _form_of(call: object) -> CallForm | None:
    """None for a plain function's call."""
    kind: Any = "custom_tool_call" if field(call, "custom") else type_of(call)
    namespace = short_name(field(call, "namespace"))
    if kind == "custom_tool_call" or kind in built_in_tools.ANSWERED:
        return CallForm(kind, namespace)
    return CallForm("function_call", namespace) if namespace else None


def _content(message: object) -> object:
    """What a message says, or its refusal, or the transcript of its speech."""
    return field(message, "content") or field(message, "refusal") or field(field(message, "audio"), "transcript")


def _call_id(call: object) -> str | None:
    return short_name(field(call, "call_id", "id"))
