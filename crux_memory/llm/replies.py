"""Finding the messages in what a model returned."""

import functools
import operator
from collections.abc import AsyncIterable, Iterator, Sequence
from typing import Any

from crux_memory.errors import InvalidInput
from crux_memory.llm.cutting import READ_CHARACTERS
from crux_memory.llm.shapes import HOW_TO_STREAM, described, field, is_media, is_pair, refuse_stream_event, type_of

#: Types that occur only inside a message's content.
_PARTS = (
    "text", "output_text", "input_text", "refusal", "search_result", "non_standard",
    "tool_use", "server_tool_use", "mcp_tool_use", "mcp_tool_result", "server_tool_call", "server_tool_call_chunk",
)  # fmt: skip


def is_stream(reply: object) -> bool:
    """Whether a reply is a stream of chunks, or a context manager that gives one."""
    return isinstance(reply, Iterator | AsyncIterable) or hasattr(reply, "__enter__") or hasattr(reply, "__aenter__")


def reply_messages(reply: object) -> list[Any]:
    """The messages in a reply.

    That may be text, a message, an SDK's response, or a list of messages, of parts, or of LangChain's chunks.
    """
    if is_stream(reply):
        raise InvalidInput(f"the reply is a stream; {HOW_TO_STREAM}")
    if isinstance(reply, str):
        return [{"role": "assistant", "content": reply}]
    if isinstance(reply, tuple) and is_pair(reply):
        return [reply]
    refuse_stream_event(reply)

    choices = field(reply, "choices")
    if isinstance(choices, list):
        return [field(choice, "message") or choice for choice in choices[:1]]
    items = reply if isinstance(reply, list | tuple) else field(reply, "output")
    if isinstance(items, list | tuple) and type_of(reply) in ("", "response"):
        return _from_list(items)
    if not field(reply, "role", "type"):
        raise InvalidInput(f"a reply must be text, a message or an SDK's response, not {described(reply)}")
    return _from_list([reply])


def _from_list(items: Sequence[Any]) -> list[Any]:
    """The one message that these items are the parts of, or else the messages that they are."""
    for item in items:
        refuse_stream_event(item)
    if any(_is_part(item) for item in items):
        return [{"role": "assistant", "content": items}]
    if any(isinstance(item, str) for item in items):
        raise InvalidInput(
            f"the reply is a {type(items).__name__} with text in it; join its pieces, or give ('assistant', '...')"
        )
    return [_summed(run) for run in _runs(items)]


def _is_part(item: object) -> bool:
    return field(item, "role") is None and (type_of(item) in _PARTS or is_media(item))


def _runs(items: Sequence[Any]) -> list[list[Any]]:
    """The items in lists: one for the LangChain chunks of each message, and one for each other item."""
    runs: list[list[Any]] = []
    for item in items:
        if runs and _continues(runs[-1][-1], item):
            runs[-1].append(item)
        else:
            runs.append([item])
    return runs


def _continues(chunk: object, following: object) -> bool:
    """Whether two items are chunks of one message. Their ids cannot tell, since a stream may change its id."""
    kind = type_of(chunk)
    if not kind.endswith("MessageChunk") or field(chunk, "chunk_position") == "last":
        return False
    shared = ("type", "name") if kind == "FunctionMessageChunk" else ("type", "role", "tool_call_id")
    return all(field(chunk, name) == field(following, name) for name in shared)


def _summed(run: list[Any]) -> Any:
    """One message from its chunks. LangChain's own `+` joins them, as it knows how each provider splits a call."""
    if len(run) == 1:
        return run[0]
    try:
        first, *others = _without_excess(run)
        if type_of(first) == "AIMessageChunk":  # it takes a list, and then parses the calls' arguments only once
            return first + others
        return functools.reduce(operator.add, others, first)
    except (AttributeError, TypeError, ValueError) as error:
        raise InvalidInput(
            f"the reply's chunks cannot be joined ({type(error).__name__}); give LangChain's own objects, or their sum"
        ) from error


def _without_excess(chunks: list[Any]) -> Iterator[Any]:
    """The chunks less the text that would be cut anyway. Those that lose their text may still hold calls."""
    room = READ_CHARACTERS + 1
    for chunk in chunks:
        if isinstance(chunk.content, str):
            if len(chunk.content) > room:
                chunk = chunk.model_copy(update={"content": chunk.content[:room]})
            room -= len(chunk.content)
        yield chunk
