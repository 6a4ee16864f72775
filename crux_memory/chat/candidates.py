"""The messages of a transcript as they would be stored: less our own memory and tools, screened, and within limits."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Self, TypedDict

import attrs
import msgspec

from crux_memory import limits
from crux_memory.blocks.workspace import Workspace
from crux_memory.chat import exchanges, receipts
from crux_memory.chat.injection import without_memory
from crux_memory.errors import Declined, InvalidInput
from crux_memory.llm.cutting import CUT_MARK
from crux_memory.llm.reading import read_message
from crux_memory.llm.tools import RESULT_START
from crux_memory.model.messages import Message
from crux_memory.support.validation import check_json, check_names, optional_name

_MOST_CALLS = 500  # that are kept of a message which is too long
_CALL_BYTES = 2048  # room for a call's name

#: A message, after the position of the item that it was read from.
Placed = tuple[int, receipts.Identified]


class MarkOptions(TypedDict, total=False):
    """The keyword arguments of `capture`, `capture_reply` and `chat`."""

    turn_id: str | None
    tags: Iterable[str] | None
    metadata: Mapping[str, Any] | None


@attrs.frozen
class Marks:
    """What the app says of all the messages of one capture."""

    turn_id: str | None
    tags: tuple[str, ...]
    metadata: dict[str, Any]

    @classmethod
    def checked(
        cls, turn_id: str | None = None, tags: Iterable[str] | None = None, metadata: Mapping[str, Any] | None = None
    ) -> Self:
        if not isinstance(metadata, Mapping | None):
            raise InvalidInput(f"metadata must be a mapping, not {type(metadata).__name__}")
        return cls(
            optional_name(turn_id, "turn_id"),
            () if tags is None else check_names(tags, "tags"),
            check_json(metadata, "metadata", limits.METADATA_BYTES) if metadata else {},
        )


@attrs.define
class Candidates:
    """If a step runs again, its messages keep their ids, and do not go through the policy again."""

    _workspace: Workspace
    _raw: Sequence[Any]
    _rendered: Sequence[str]
    _marks: Marks
    _found: dict[tuple[int, int], list[Placed]] = attrs.field(factory=dict, init=False)
    #: Those that the policy declined, perhaps for the app's tags or metadata, which a transcript does not show.
    declined_with_marks: list[Message] = attrs.field(factory=list, init=False)

    def between(self, start: int, end: int, *, is_of_this_turn: bool = True) -> list[Placed]:
        """Ask for a whole exchange: under one `turn_id`, a round that says what an earlier one did is no retry."""
        if start >= end:
            return []
        if (start, end) not in self._found:
            placed = list(self._storable(start, end))
            turn_id = self._marks.turn_id if is_of_this_turn else None
            identified = receipts.identify([message for _, message in placed], self._workspace.thread, turn_id)
            self._found[start, end] = list(zip((position for position, _ in placed), identified, strict=True))
        return self._found[start, end]

    def _storable(self, start: int, end: int) -> Iterator[tuple[int, Message]]:
        workspace, marks = self._workspace, self._marks
        policy, now = workspace.environment.policy, workspace.now()
        with_calls_before = range(exchanges.run_start(self._raw, start), end)
        read = [(at, message) for at in with_calls_before for message in read_message(self._raw[at], now)]
        calls = [call for _, message in read for call in message.calls]
        tools = workspace.scope.tools() if calls else ()
        ours = {call.id for call in calls if call.name in tools}
        for position, message in read:
            is_our_result = message.role == "tool" and (
                message.answers in ours or message.content.startswith(RESULT_START)
            )
            if position < start or is_our_result:
                continue
            text = without_memory(message.text)
            if message.role == "user":
                text = self._without_rendered(text)
            message = message.saying(text, (call for call in message.calls if call.id not in ours))
            if message.content:
                try:
                    message = message.replace(tags=marks.tags, metadata=marks.metadata, thread=workspace.thread)
                    message = _within_limit(policy.redacted(message))
                    policy.judge(message)
                except Declined:
                    if marks.tags or marks.metadata:
                        self.declined_with_marks.append(message)
                    continue
                yield position, message

    def _without_rendered(self, text: str) -> str:
        for prompt in sorted((prompt for prompt in self._rendered if prompt in text), key=len, reverse=True):
            text = text.replace(prompt, "").strip()
        return text


def _within_limit(message: Message) -> Message:
    if len(message.content.encode()) <= limits.CONTENT_BYTES:
        return message
    calls = message.calls[:_MOST_CALLS]
    share = limits.CONTENT_BYTES // (1 + len(calls))
    if calls:
        share -= _CALL_BYTES
    cut_calls = (msgspec.structs.replace(call, arguments=_cut(call.arguments, share)) for call in calls)
    return message.saying(_cut(message.text, share), cut_calls)


def _cut(text: str, size: int) -> str:
    encoded = text.encode()
    return text if len(encoded) <= size else encoded[: size - len(CUT_MARK.encode())].decode(errors="ignore") + CUT_MARK
