"""How many tokens a message takes in a request. It errs high, since providers frame messages in their own ways."""

from collections.abc import Iterator, Mapping
from typing import Any

from crux_memory.llm import shapes
from crux_memory.llm.cutting import json_text
from crux_memory.renderers.tokens import Meter

_FRAME_TOKENS = 4  # for a message, a part or a call, and again for each of its fields
#: For a picture, a recording or a file, whose real size only the provider knows. It is about a large picture's.
MEDIA_TOKENS = 1600
_LONGEST_TOKEN = 128  # characters
_SEALED = ("signature", "encrypted_content", "data")
_ARGUMENTS = ("arguments", "input", "args", "action", "operation", "code")
#: What an SDK's object sends of itself. LangChain's also hold metadata, and a second copy of their calls.
_SENT = (
    "id", "name", "content", "text", "refusal", "thinking", "summary", "output", "source", "results",
    "tool_calls", "function", "custom", "call_id", "tool_call_id", "tool_use_id", *_SEALED, *_ARGUMENTS,
)  # fmt: skip


def size_of(message: object, meter: Meter, most: int) -> int:
    """Its size; or some number above `most`, if it is plainly larger than that."""
    size = 0
    for piece in _pieces(shapes.unwrapped(message), most * _LONGEST_TOKEN + 1):
        if isinstance(piece, int):
            size += piece
        elif meter.is_bounded_by_bytes and len(piece) > most * _LONGEST_TOKEN:
            return most + 1
        else:
            size += meter.count_whole(piece)
        if size > most:
            break
    return size


def _pieces(value: Any, characters: int) -> Iterator[str | int]:
    """Texts to count, and numbers of tokens."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _pieces(item, characters)
    elif shapes.is_media(value) and shapes.type_of(shapes.field(value, "source")) not in ("text", "content"):
        yield MEDIA_TOKENS
    elif isinstance(value, Mapping) or hasattr(value, "__dict__"):
        every = value.items() if isinstance(value, Mapping) else ((name, getattr(value, name, None)) for name in _SENT)
        fields = [(name, inner) for name, inner in every if inner is not None]
        yield _FRAME_TOKENS * (1 + len(fields))
        is_text = shapes.type_of(value) == "text"
        for name, inner in fields:
            if name in _SEALED and isinstance(inner, str) and not is_text:
                yield len(inner) // 3
            elif name in _ARGUMENTS:
                yield json_text(inner, characters)
            elif name not in ("role", "type"):
                yield from _pieces(inner, characters)
    elif isinstance(value, int | float):
        yield str(value)
