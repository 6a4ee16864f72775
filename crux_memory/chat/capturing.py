"""From a provider's messages to the turn that blocks are handed."""

import contextlib
import functools
import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import attrs
import msgspec

from crux_memory import limits
from crux_memory.blocks.workspace import Workspace
from crux_memory.chat import exchanges, receipts
from crux_memory.chat.injection import without_memory
from crux_memory.chat.open_turns import OpenTurns
from crux_memory.errors import Declined, InvalidInput
from crux_memory.llm.reading import read_message
from crux_memory.llm.tools import RESULT_START
from crux_memory.model.messages import Message
from crux_memory.model.turns import Turn
from crux_memory.records.fence import Fence

CUT_MARK = "… [cut]"
_MOST_CALLS = 500  # that are kept of a message which is too long
_CALL_BYTES = 2048  # room for a call's name


@attrs.frozen
class Capture:
    workspace: Workspace
    #: The prompts that this process has rendered for the namespace, which the app may have pasted into a message.
    rendered: Sequence[str]
    open_turns: OpenTurns
    turn_id: str | None

    def of_messages(self, raw: Sequence[Any]) -> Sequence[Message]:
        return self._fenced(raw, exchange=range(0))

    def of_reply(self, transcript: list[Any], reply: object) -> Sequence[Message]:
        return self._fenced(*exchanges.with_reply(transcript, reply, self.workspace.now()))

    def storable(self, raw: Sequence[Any]) -> Sequence[Message]:
        """The messages as a capture would hand them to blocks, but for their ids."""
        return self._storable_from(raw, 0, len(raw))

    def _fenced(self, raw: Sequence[Any], exchange: range) -> Sequence[Message]:
        """Capture `raw` from the start of `exchange` on, less what an earlier capture took of that exchange."""
        workspace = self.workspace
        turn = raw[exchange.start :]
        self.open_turns.before_capture(workspace, turn)
        fence = Fence.around(workspace.store, workspace.memory_id, workspace.namespace)
        try:
            fresh = fence.enclose(lambda: self._store(raw, exchange))
            fence.check()  # slow work has run since the commit
            is_over = exchanges.ends_with_an_answer(turn, workspace.now())
            self.open_turns.after_capture(workspace, turn, (message.id for message in fresh), is_over)
            return fresh
        finally:
            fence.release()

    def _store(self, raw: Sequence[Any], exchange: range) -> Sequence[Message]:
        workspace = self.workspace

        @functools.cache
        def identified_from(start: int) -> list[receipts.Identified]:
            """If the step runs again, its messages keep their ids, and do not go through the policy again."""
            new = self._storable_from(raw, start, len(raw))
            # Under one `turn_id`, a later round may say just what an earlier one did, and is no retry.
            before = self._storable_from(raw, exchange.start, start) if self.turn_id else []
            return receipts.identify([*before, *new], workspace.thread, self.turn_id)[len(before) :]

        def step() -> Sequence[Message]:
            start = exchanges.resume_at(workspace, raw, exchange)
            fresh = receipts.new_messages(workspace, identified_from(start))
            exchanges.leave_bookmark(workspace, raw, start)
            if fresh:
                self._hand_to_blocks(Turn(fresh))
            return fresh

        return workspace.atomically(step)

    def _storable_from(self, raw: Sequence[Any], start: int, end: int) -> list[Message]:
        calls_before = self._read(raw[exchanges.run_start(raw, start) : start])
        return list(self._storable(calls_before, self._read(raw[start:end])))

    def _hand_to_blocks(self, turn: Turn) -> None:
        """The turn is stored first, so no embedder can lose it."""
        transaction, scope = self.workspace.transaction(), self.workspace.scope
        before, transaction.embeds_later = transaction.embeds_later, True
        try:
            for block in self.workspace.environment.blocks:
                if block.namespace is None:
                    with contextlib.suppress(Declined):  # which must not cost the other blocks their turn
                        _refuse_async(block, block.capture(scope, turn))
        finally:
            transaction.embeds_later = before

    def _read(self, raw: Sequence[Any]) -> list[Message]:
        now = self.workspace.now()
        return [message for item in raw for message in read_message(item, now)]

    def _storable(self, earlier: list[Message], messages: list[Message]) -> Iterator[Message]:
        """The messages less our own memory and tools, redacted and within the limit."""
        policy = self.workspace.environment.policy
        calls = [call for message in earlier + messages for call in message.calls]
        tools = self.workspace.scope.tools() if calls else ()
        ours = {call.id for call in calls if call.name in tools}
        for message in messages:
            if message.role == "tool" and (message.answers in ours or message.content.startswith(RESULT_START)):
                continue
            text = without_memory(message.text)
            if message.role == "user":
                text = self._without_rendered(text)
            message = message.saying(text, (call for call in message.calls if call.id not in ours))
            if message.content:
                with contextlib.suppress(Declined):
                    message = _within_limit(policy.redacted(message)).replace(thread=self.workspace.thread)
                    policy.judge(message)
                    yield message

    def _without_rendered(self, text: str) -> str:
        for prompt in sorted((prompt for prompt in self.rendered if prompt in text), key=len, reverse=True):
            text = text.replace(prompt, "").strip()
        return text


def _refuse_async(block: object, result: object) -> None:
    if inspect.iscoroutine(result):
        result.close()
        raise InvalidInput(f"the capture of {block!r} is async; make it plain, and queue async work for process")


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
