"""Pydantic AI's messages as items that `prepare` takes, and back. Each item is one part, and says which."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pydantic_ai as ai

_ORIGIN = "origin"  # the positions of an item's message and part; or, within a user's prompt, of the piece
_DESCRIBED_CHARACTERS = 2000


def as_items(messages: Sequence[ai.ModelMessage], is_users: Callable[[object, ai.ModelMessage], bool]) -> list[Any]:
    """The instructions come first, only so that a window leaves room for them."""
    instructions = getattr(messages[-1], "instructions", None) if messages else None
    items: list[Any] = [{"role": "system", "content": instructions}] if instructions else []
    for m, message in enumerate(messages):
        for p, part in enumerate(message.parts):
            item = _from_model(part) if isinstance(message, ai.ModelResponse) else _to_model(part)
            if item["role"] == "user" and not is_users(part, message):
                item["role"] = "tool"
            items.append(item | {_ORIGIN: (m, p)})
    return items


def _to_model(part: object) -> dict[str, Any]:
    if isinstance(part, ai.UserPromptPart):
        content = part.content if isinstance(part.content, str) else list(_pieces(part.content))
        return {"role": "user", "content": content}
    if isinstance(part, ai.ToolReturnPart):
        return {"role": "tool", "tool_call_id": part.tool_call_id, "content": part.model_response_str()}
    if hasattr(part, "model_response"):  # a request to try again
        return {"role": "tool", "content": part.model_response()}
    # Whatever else it is, it sets up the conversation, and so must outlast a fold.
    text = getattr(part, "content", None)
    return {"role": "system", "content": text if isinstance(text, str) else repr(part)[:_DESCRIBED_CHARACTERS]}


def _pieces(content: Sequence[Any]) -> Iterator[dict[str, Any]]:
    for position, piece in enumerate(content):
        text = piece if isinstance(piece, str) else getattr(piece, "content", None)
        if isinstance(piece, ai.CachePoint):
            yield {"type": "text", "text": "", "cache_control": {"type": "ephemeral"}, _ORIGIN: position}
        else:
            yield ({"type": "text", "text": text} if isinstance(text, str) else {"type": "file"}) | {_ORIGIN: position}


def _from_model(part: object) -> dict[str, Any]:
    if isinstance(part, ai.TextPart):
        return {"role": "assistant", "content": part.content}
    block: dict[str, Any] = {"type": "file"}
    if isinstance(part, ai.ThinkingPart):
        block = {"type": "thinking", "thinking": part.content, "signature": part.signature or part.id}
    elif isinstance(part, ai.ToolCallPart | ai.NativeToolCallPart):
        block = {"type": "tool_use", "id": part.tool_call_id, "name": part.tool_name, "input": part.args or {}}
    elif isinstance(part, ai.NativeToolReturnPart):
        block = {"type": "native_tool_result", "content": part.model_response_str()}
    return {"role": "assistant", "content": [block]}


def rebuilt(messages: Sequence[ai.ModelMessage], items: Sequence[Any], prepared: Sequence[Any]) -> list[Any]:
    """The messages with the parts that are in `prepared`, changed as their `items` were."""
    before = {item[_ORIGIN]: item for item in items if _ORIGIN in item}
    kept = (item for item in prepared if _ORIGIN in item)
    result = []
    for m, run in itertools.groupby(kept, lambda item: item[_ORIGIN][0]):
        message: Any = messages[m]
        parts = [_changed(message.parts[item[_ORIGIN][1]], before[item[_ORIGIN]], item) for item in run]
        if len(parts) < len(message.parts) and isinstance(message, ai.ModelResponse):
            # OpenAI would ask, by a part's id, for the reasoning that has been left out.
            parts = [dataclasses.replace(part, id=None) if getattr(part, "id", None) else part for part in parts]
        result.append(dataclasses.replace(message, parts=parts))
    return result


def _changed(part: Any, before: dict[str, Any], after: dict[str, Any]) -> Any:
    content = after["content"]
    if content == before["content"]:
        return part
    if isinstance(content, list):
        was = {piece[_ORIGIN]: piece for piece in before["content"]} if isinstance(before["content"], list) else {}
        content = [
            part.content[piece[_ORIGIN]] if piece == was.get(piece.get(_ORIGIN)) else piece["text"] for piece in content
        ]
    return dataclasses.replace(part, content=content)
