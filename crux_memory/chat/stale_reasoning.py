"""Leaving out reasoning that was done on other messages than those now before it.

Anthropic binds a thinking block to all that precedes it, and refuses one whose past has changed. Any provider's
reasoning may also repeat memory that has since been erased.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from crux_memory.chat import injection
from crux_memory.chat.sent_memory import name_of
from crux_memory.chat.transcripts import Transcript
from crux_memory.llm.shapes import field, role_of, type_of, unwrapped

_KINDS = ("thinking", "redacted_thinking", "reasoning")
_MOST_RUNS = 8


class Stale(msgspec.Struct, array_like=True):
    """What was left out of a request, and so must stay out of the later ones."""

    #: Runs of exchanges, each from its first mark up to, but not with, its second.
    runs: list[tuple[str, str]] = []
    #: Single blocks, by the mark of their exchange: its tool loop went on after they went stale.
    blocks: dict[str, list[str]] = {}

    def updated(self, transcript: Transcript, index_of: Mapping[str, int], start: int, changed: int) -> "Stale":
        """For a request that begins with the exchange `start`, and differs from the last from `changed` on."""
        marks, last = [exchange.mark for exchange in transcript.exchanges], len(transcript.exchanges) - 1
        spans = [(max(index_of.get(low, 0), start), min(index_of.get(high, 0), changed)) for low, high in self.runs]
        spans = [(low, high) for low, high in [*spans, (max(changed, start), last)] if low < high]
        if len(spans) > _MOST_RUNS:
            return self.updated(transcript, index_of, start, spans[0][0])
        blocks = {mark: names for mark, names in self.blocks.items() if start <= index_of.get(mark, -1) < changed}
        if changed <= last and (names := list(names_in(transcript.replies(last)))):
            blocks[marks[last]] = names
        return Stale([(marks[low], marks[high]) for low, high in spans], blocks)

    def tests(self, index_of: Mapping[str, int]) -> dict[int, Callable[[object], bool]]:
        """For each exchange that has stale reasoning, a function that tells whether a block is."""
        tests = {index_of[mark]: _is_among(set(names)) for mark, names in self.blocks.items()}
        for low, high in self.runs:
            tests |= dict.fromkeys(range(index_of[low], index_of[high]), lambda block: True)
        return tests


def _is_among(names: set[str]) -> Callable[[object], bool]:
    return lambda block: _name(block) in names


def _name(block: object) -> str:
    return name_of(str(field(block, "signature", "data", "encrypted_content", "id", "thinking", "reasoning"))[:2000])


def names_in(messages: Sequence[Any]) -> Iterator[str]:
    """A name for each block of reasoning."""
    for message in map(unwrapped, messages):
        content = field(message, "content")
        blocks = [message, *(content if isinstance(content, list) else ()), *(field(message, "thinking_blocks") or ())]
        yield from (_name(block) for block in blocks if type_of(block) in _KINDS)


def without(messages: Sequence[Any], is_stale: Callable[[object], bool]) -> Iterator[Any]:
    has_lost_reasoning = False
    for message in messages:
        if type(message) is dict and len(message) == 2 and type(message.get("content")) is str:
            yield message
        elif type_of(unwrapped(message)) == "reasoning":
            has_lost_reasoning = is_stale(unwrapped(message))
            if not has_lost_reasoning:
                yield message
        elif has_lost_reasoning:
            yield from _standing_alone(message)
        else:
            yield from _without_parts(message, is_stale)


def _without_parts(message: Any, is_stale: Callable[[object], bool]) -> Iterator[Any]:
    if isinstance(message, Mapping) and message.get("thinking_blocks"):  # where LiteLLM keeps Anthropic's
        fresh = [block for block in message["thinking_blocks"] if not is_stale(block)]
        message = {name: value for name, value in message.items() if fresh or name != "thinking_blocks"}
        message |= {"thinking_blocks": fresh} if fresh else {}
    content = injection.content_of(message)
    if not isinstance(content, list):
        yield message
        return
    kept = [part for part in content if not (type_of(part) in _KINDS and is_stale(part))]
    if len(kept) == len(content):
        yield message
    elif kept or field(message, "tool_calls"):
        yield injection.with_content(message, kept, "assistant")


def _standing_alone(message: Any) -> Iterator[Any]:
    """An item of the Responses API without its id, by which the server would ask for the reasoning that led to it."""
    item = unwrapped(message)
    kind = type_of(item)
    if field(item, "id") is None or not (role_of(item) == "assistant" or kind.endswith("_call")):
        yield message
    elif kind == "message":
        content = field(item, "content")
        words = (
            content if isinstance(content, str) else "".join(field(part, "text", "refusal") or "" for part in content)
        )
        phase = field(item, "phase")
        yield {"role": "assistant", "content": words} | ({"phase": phase} if phase else {})
    elif field(item, "call_id"):  # the others are of tools that the provider ran, and are nothing without an id
        fields = item if isinstance(item, Mapping) else item.model_dump(exclude_none=True)
        yield {name: value for name, value in fields.items() if name != "id"}
