"""Putting a streamed reply together from its chunks.

The Responses API ends with the whole response, and LangChain sums its own chunks. Other deltas are joined here:
OpenAI's accumulator needs an index on every call, and Anthropic's is private and makes half a call look whole.
"""

import contextlib
import re
from collections import defaultdict
from typing import Any, Protocol

import attrs
import msgspec

from crux_memory.llm.cutting import CUT_MARK
from crux_memory.llm.reading import read_message
from crux_memory.llm.replies import reply_messages
from crux_memory.llm.shapes import field, parts_of, type_of
from crux_memory.support.times import system_clock

_OUT_OF_TOKENS = ("length", "max_tokens", "model_context_window_exceeded")
_ANTHROPIC_EVENT = re.compile(r"(?:message|content_block)_(?:start|delta|stop)|ping")


class Interrupted(list[Any]):
    """The messages of a reply that did not reach its end."""


class _Dialect(Protocol):
    def add(self, chunk: Any) -> None: ...

    def whole(self, is_exhausted: bool) -> list[Any] | None:
        """The reply's messages, or None if it has not reached its end."""

    def so_far(self) -> list[Any]:
        """Messages that have the text which has come."""


class Assembly:
    """Takes a stream's chunks one by one. The first says whose they are."""

    def __init__(self) -> None:
        self._dialect: _Dialect | None = None

    def add(self, chunk: object) -> None:
        if chunk is not None:  # a generator of `delta.content` yields None too
            self._dialect = self._dialect or _dialect_of(chunk)
            self._dialect.add(chunk)

    def reply(self, *, is_exhausted: bool) -> list[Any]:
        """The whole reply; or else its text so far, marked as cut, and none of its calls."""
        if self._dialect is None:
            return Interrupted()
        whole = self._dialect.whole(is_exhausted)
        if whole is not None:
            return whole
        text = _text_of(self._dialect.so_far()).rstrip()
        return Interrupted([_assistant(text + CUT_MARK)] if text else [])


def _dialect_of(chunk: object) -> _Dialect:
    kind = type_of(chunk)
    if isinstance(chunk, str):
        return _Text()
    if kind == "chunk" or field(chunk, "choices") is not None:
        return _Completions()
    if kind.startswith("response."):
        return _Responses()
    if _ANTHROPIC_EVENT.fullmatch(kind):
        return _Anthropic()
    return _Messages()


@attrs.define
class _Text:
    pieces: list[str] = attrs.Factory(list)

    def add(self, chunk: Any) -> None:
        if isinstance(chunk, str):
            self.pieces.append(chunk)

    def whole(self, is_exhausted: bool) -> list[Any] | None:
        return self.so_far() if is_exhausted else None

    def so_far(self) -> list[Any]:
        return [_assistant("".join(self.pieces))]


@attrs.define
class _Call:
    id: str | None = None
    name: str | None = None
    is_custom: bool = False
    pieces: list[str] = attrs.Factory(list)

    def written(self) -> dict[str, Any]:
        kind, arguments = ("custom", "input") if self.is_custom else ("function", "arguments")
        return {"id": self.id, "type": kind, kind: {"name": self.name, arguments: "".join(self.pieces) or "{}"}}


@attrs.define
class _Completions:
    """OpenAI's Chat Completions. As with a whole response, only the first choice is read."""

    text: _Text = attrs.Factory(_Text)
    calls: list[_Call] = attrs.Factory(list)
    calls_by_index: dict[int | None, _Call] = attrs.Factory(dict)
    finish_reason: str | None = None

    def add(self, chunk: Any) -> None:
        chunk = field(chunk, "chunk") or chunk  # the stream helper wraps each chunk in an event
        for choice in field(chunk, "choices") or ():
            if field(choice, "index"):
                continue
            delta = field(choice, "delta")
            self.finish_reason = field(choice, "finish_reason") or self.finish_reason
            content = field(delta, "content") or field(delta, "refusal") or field(field(delta, "audio"), "transcript")
            for part in parts_of(content):
                self.text.add(part if isinstance(part, str) else field(part, "text"))
            for piece in parts_of(field(delta, "tool_calls") or field(delta, "function_call")):
                self._add_to_call(piece)

    def _add_to_call(self, piece: object) -> None:
        index, id = field(piece, "index"), field(piece, "id")
        call = self.calls_by_index.get(index)
        if call is None or (id and call.id and id != call.id):  # some servers give every call the same index, or none
            call = self.calls_by_index[index] = _Call()
            self.calls.append(call)
        inner = field(piece, "function", "custom") or piece
        call.id, call.name = call.id or id, call.name or field(inner, "name")
        call.is_custom |= field(piece, "custom") is not None
        call.pieces.append(field(inner, "arguments", "input") or "")

    def whole(self, is_exhausted: bool) -> list[Any] | None:
        if not (is_exhausted or self.finish_reason):
            return None
        calls = self.calls
        if self.finish_reason in (None, "content_filter", *_OUT_OF_TOKENS):
            calls = [call for call in calls if _parsed(call.pieces) is not None]
        return [self.so_far()[0] | {"tool_calls": [call.written() for call in calls if call.name]}]

    def so_far(self) -> list[Any]:
        return self.text.so_far()


@attrs.define
class _Responses:
    """OpenAI's Responses API, whose last event has the whole response."""

    texts: dict[int, _Text] = attrs.Factory(lambda: defaultdict(_Text))
    done_items: list[Any] = attrs.Factory(list)
    response: Any = None

    def add(self, chunk: Any) -> None:
        kind = type_of(chunk)
        if kind in ("response.output_text.delta", "response.refusal.delta"):
            self.texts[field(chunk, "output_index")].add(field(chunk, "delta"))
        elif kind == "response.output_item.done":
            self.done_items.append(field(chunk, "item"))
        elif kind in ("response.completed", "response.incomplete"):
            self.response = field(chunk, "response")

    def whole(self, is_exhausted: bool) -> list[Any] | None:
        if self.response is None:
            return None
        items = field(self.response, "output") or self.done_items
        unfinished = ("incomplete", "in_progress")
        return [item for item in items if type_of(item) == "message" or field(item, "status") not in unfinished]

    def so_far(self) -> list[Any]:
        return [message for text in self.texts.values() for message in text.so_far()]


@attrs.define
class _Anthropic:
    """Anthropic's Messages API. The events that its stream helper adds repeat the raw ones, and are passed over."""

    id: str | None = None
    blocks: dict[int, dict[str, Any]] = attrs.Factory(dict)
    pieces: dict[int, list[str]] = attrs.Factory(lambda: defaultdict(list))
    stop_reason: str | None = None

    def add(self, chunk: Any) -> None:
        kind, index, delta = type_of(chunk), field(chunk, "index"), field(chunk, "delta")
        if kind == "message_start":
            self.id = field(field(chunk, "message"), "id")
        elif kind == "content_block_start":
            self.blocks[index] = dict(field(chunk, "content_block"))
        elif kind == "content_block_delta" and type_of(delta) == "citations_delta":
            self.blocks[index]["citations"] = [field(delta, "citation")]
        elif kind == "content_block_delta":
            self.pieces[index].append(field(delta, "text", "partial_json") or "")
        elif kind == "message_delta":
            self.stop_reason = field(delta, "stop_reason")

    def whole(self, is_exhausted: bool) -> list[Any] | None:
        return self.so_far() if self.stop_reason else None

    def so_far(self) -> list[Any]:
        blocks = [block for index in self.blocks if (block := self._block(index))]
        return [_assistant(blocks) | {"id": self.id}]

    def _block(self, index: int) -> dict[str, Any] | None:
        """A block with its deltas in it, or None for a call that was cut off."""
        block, pieces = self.blocks[index], self.pieces[index]
        if type_of(block) == "text":
            return block | {"text": "".join([block.get("text") or "", *pieces])}
        if "input" not in block:
            return block
        if any(pieces):
            arguments = _parsed(pieces)
            return None if arguments is None else block | {"input": arguments}
        may_be_cut = index == next(reversed(self.blocks)) and self.stop_reason in (None, "refusal", *_OUT_OF_TOKENS)
        return None if may_be_cut else block


@attrs.define
class _Messages:
    """LangChain's chunks, or whole messages. Anything else is refused when the reply is read."""

    chunks: list[Any] = attrs.Factory(list)

    def add(self, chunk: Any) -> None:
        self.chunks.append(chunk)

    def whole(self, is_exhausted: bool) -> list[Any] | None:
        if not (is_exhausted or field(self.chunks[-1], "chunk_position") == "last"):
            return None
        return [self._without_half_calls(message) for message in self.so_far()]

    def so_far(self) -> list[Any]:
        return reply_messages(self.chunks)

    def _without_half_calls(self, message: object) -> object:
        """LangChain completes arguments that were cut off, so only their text shows it."""
        text = _text_of([message])  # which refuses what is no message
        arguments = [field(call, "args") for call in field(message, "tool_call_chunks") or ()]
        ran_out = field(field(message, "response_metadata"), "finish_reason", "stop_reason") in _OUT_OF_TOKENS
        has_half_a_call = any(_parsed([given]) is None if given else ran_out for given in arguments)
        return _assistant(text) if has_half_a_call else message


def _assistant(content: object) -> dict[str, Any]:
    return {"role": "assistant", "content": content}


def _text_of(raw: list[Any]) -> str:
    now = system_clock()
    texts = (message.text for item in raw for message in read_message(item, now) if message.role == "assistant")
    return "\n".join(filter(None, texts))


def _parsed(pieces: list[str]) -> Any:
    """The JSON that some pieces make, or None if it is not whole."""
    with contextlib.suppress(ValueError, RecursionError):
        return msgspec.json.decode("".join(pieces))
    return None
