"""Which part of a transcript is new.

An exchange runs from a user's message to the model's final answer, with any number of rounds of tool calls between.
The model's messages within it may or may not have been captured, so a capture that ends inside one leaves a bookmark.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from crux_memory.blocks.bookkeeping import BOOKKEEPER, Receipt
from crux_memory.blocks.workspace import Workspace
from crux_memory.chat.injection import last_user_message, without_memory
from crux_memory.llm import built_in_tools
from crux_memory.llm.reading import field, read_message, reply_messages, role_of
from crux_memory.llm.shapes import is_reference, parts_of, type_of, unwrapped
from crux_memory.support.hashing import digest

_ANY_OPENING = "any"
_OPENING_CHARACTERS = 10_000


def with_reply(transcript: list[Any], reply: object, now: datetime) -> tuple[list[Any], range]:
    """The transcript with the reply, and the positions of the reply's exchange up to where the reply starts."""
    answer = reply_messages(reply)
    ending = transcript[-len(answer) :] if answer else []
    said = _said(answer, now)
    is_added_already = _said(ending, now) == said if said else ending == answer
    if ending and is_added_already:
        transcript = transcript[: -len(answer)]
    last_roles = [role_of(message) for message in transcript[-2:]]
    is_prefilled = last_roles == ["user", "assistant"]
    start = after_last_answer(transcript[:-1] if is_prefilled else transcript, now)
    return transcript + answer, range(start, len(transcript))


def _said(raw: Sequence[Any], now: datetime) -> list[tuple[str | None, str]]:
    return [(message.role, message.content) for item in raw for message in read_message(item, now)]


def ends_with_an_answer(raw: Sequence[Any], now: datetime) -> bool:
    return after_last_answer(raw, now) == len(raw)


def after_last_answer(transcript: Sequence[Any], now: datetime) -> int:
    """The position after the last run of the model's items that waits for no tool."""
    end = len(transcript)
    while end:
        if is_reference(transcript[end - 1]) and end < len(transcript) and role_of(transcript[end]) == "user":
            return end  # what a user replies to is an answer
        if not _is_models(transcript[end - 1]):
            end -= 1
            continue
        start = run_start(transcript, end)
        run = [item for item in transcript[start:end] if _is_models(item)]
        has_calls = any(message.calls for item in run for message in read_message(item, now))
        if not has_calls and role_of(run[-1]) == "assistant" and not _paused_at(run[-1]):
            return end
        end = start
    return 0


def run_start(raw: Sequence[Any], end: int) -> int:
    """Where the run of the model's items that ends at `end` begins."""
    while end and (_is_models(raw[end - 1]) or field(unwrapped(raw[end - 1]), "type") == "reasoning"):
        end -= 1
    return end


def _is_models(raw: object) -> bool:
    """Whether the model wrote it. Calls of a provider's own tools, such as `computer_call`, have no role."""
    return role_of(raw) == "assistant" or type_of(unwrapped(raw)).endswith(("_call", "_approval_request"))


def _paused_at(raw: object) -> str | None:
    """The id of the call at which a reply stops in the middle of the provider's own work, as with `pause_turn`."""
    item = unwrapped(raw)
    if type_of(item) in built_in_tools.HOSTED:
        return str(field(item, "id"))
    for last in parts_of(field(item, "content"))[-1:]:
        if type_of(last).endswith(("_tool_use", "_tool_result")):
            return str(field(last, "id", "tool_use_id"))
    return None


def resume_at(workspace: Workspace, raw: Sequence[Any], exchange: range) -> int:
    """The position after the last call or result of an exchange that has been captured, or else its start."""
    receipts = BOOKKEEPER.receipts(workspace.scope)
    for position in reversed(exchange):
        id = _bookmark_id(workspace, raw[position])
        bookmark = receipts.get(id) if id else None
        if bookmark is None:
            continue
        opening = _opening(workspace, raw[:position])
        if _ANY_OPENING in (opening, bookmark.content) or opening == bookmark.content:
            while _is_models(raw[position]) and position + 1 in exchange and _is_models(raw[position + 1]):
                position += 1  # what the model said after a call came in the same reply
            return position + 1
    return exchange.start


def leave_bookmark(workspace: Workspace, raw: Sequence[Any], start: int) -> None:
    """Within a capture of `raw[start:]`: if that ends inside an exchange, note its last call or result."""
    now = workspace.now()
    for position in reversed(range(max(start, after_last_answer(raw, now)), len(raw))):
        if id := _bookmark_id(workspace, raw[position]):
            opening = _opening(workspace, raw[:position])
            bookmark = Receipt(id=id, content=opening, at=now, created_at=now, tombstone="none")
            BOOKKEEPER.receipts(workspace.scope).put(bookmark)
            return


def _bookmark_id(workspace: Workspace, raw: object) -> str | None:
    """A name for a message that has calls or results, which is the same in whatever shape the app keeps it."""
    messages = list(read_message(raw, workspace.now()))
    names = [f"call {call.id} {call.name}" for message in messages for call in message.calls]
    names += [f"result {message.answers}" for message in messages if message.role == "tool"]
    if not names and _is_models(raw) and role_of(raw) is None:
        names = [f"call {field(unwrapped(raw), 'call_id', 'id')}"]
    elif not names and _is_models(raw) and (paused_at := _paused_at(raw)):
        names = [f"paused {paused_at}"]
    return digest("bookmark", workspace.thread or "", *names).hex() if names else None


def _opening(workspace: Workspace, earlier: Sequence[Any]) -> str:
    """A hash of the user's last words. Some servers number their calls from 0 in every exchange."""
    position = last_user_message(earlier)
    if position is None:
        return _ANY_OPENING
    said = [message.content for message in read_message(earlier[position], workspace.now())]
    words = without_memory("".join(said[-1:]))[:_OPENING_CHARACTERS]
    return digest(workspace.environment.policy.redacted(words)).hex()
