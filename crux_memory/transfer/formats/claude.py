"""Claude's export. A conversation lists every message, with the earlier forms of those that were edited."""

from collections.abc import Iterator
from typing import Any

from crux_memory.llm.cutting import UNLIMITED
from crux_memory.llm.reading import text_of
from crux_memory.llm.shapes import FromFile, field, is_reasoning, parts_of, type_of
from crux_memory.transfer.formats import messages
from crux_memory.transfer.formats.said import (
    Place,
    Said,
    Wording,
    as_text,
    conversation,
    described_conversation,
    objects,
    time_of,
)
from crux_memory.transfer.report import ABANDONED, Report

_ROOT = "00000000-0000-4000-8000-000000000000"  # the parent of a first message
_NOT_SPOKEN = ("tool_use", "tool_result", "token_budget", "flag")
#: What a message's `text` has in place of a tool's call or result.
_PLACEHOLDER = "```\nThis block is not supported on your current device yet.\n```"


def read(data: dict[str, Any], place: Place, report: Report) -> Iterator[Said]:
    listed = objects(data["chat_messages"])
    shown = _shown_branch(data, listed, place.position, report)
    report.skip(ABANDONED, len(listed) - len(shown))
    wordings = (_wording(message, place.position, report) for message in shown)
    yield from conversation(data, filter(None, wordings), place, data.get("name"))


def _shown_branch(
    data: dict[str, Any], listed: list[dict[str, Any]], position: str, report: Report
) -> list[dict[str, Any]]:
    """The messages that lead to the current one, or else to the newest. Older exports name no parents."""
    if not any(message.get("parent_message_uuid") for message in listed):
        return listed
    index_of = {str(message.get("uuid")): index for index, message in enumerate(listed)}
    index = index_of.get(str(data.get("current_leaf_message_uuid")))
    if index is None:
        index = _newest_leaf(listed)
    branch: dict[int, dict[str, Any]] = {}
    while index >= 0 and index not in branch:
        message = branch[index] = listed[index]
        parent = as_text(message.get("parent_message_uuid"))
        is_first = parent == _ROOT or (parent is None and "parent_message_uuid" in message)
        if is_first or (parent not in index_of and parent == listed[0].get("parent_message_uuid") is not None):
            break
        if parent is not None and parent not in index_of:
            report.warn(position, f"{described_conversation(data)} has a message whose parent is missing")
        index = index_of.get(parent or "", index - 1)  # across a gap, the message listed before is the best guess
    return list(branch.values())[::-1]


def _newest_leaf(listed: list[dict[str, Any]]) -> int:
    parents = {as_text(message.get("parent_message_uuid")) for message in listed}
    leaves = [index for index, message in enumerate(listed) if str(message.get("uuid")) not in parents]

    def order(index: int) -> tuple[float, int]:
        at = time_of(listed[index])
        return at.timestamp() if at else 0, index

    return max(leaves or range(len(listed)), key=order)


def _wording(message: dict[str, Any], position: str, report: Report) -> Wording | None:
    report.skip("attachments", len(parts_of(message.get("attachments"))))
    parts = parts_of(message.get("content"))
    plain_parts = [part for part in parts if field(part, "type") in ("text", "voice_note")]
    plain = (text_of(plain_parts, UNLIMITED) if plain_parts else "") or message.get("text")
    original = FromFile(role=message.get("sender"), content=plain, id=message.get("uuid"), at=message.get("created_at"))
    if plain and all(type_of(part) == "text" and isinstance(field(part, "text"), str) for part in parts):
        return Wording(original)
    spoken = messages.readable_parts([part for part in parts if type_of(part) not in _NOT_SPOKEN], position, report)
    if not text_of(spoken, UNLIMITED).strip():
        spoken.append(_less_its_work(message.get("text") or message.get("transcript"), parts))
    if not (plain or any(spoken)) and any(type_of(part) in _NOT_SPOKEN or is_reasoning(part) for part in parts):
        report.skip("messages of tool traffic or reasoning alone")
        return None
    return Wording(FromFile(original, content=spoken), original)


def _less_its_work(text: object, parts: Any) -> str:
    """A message's `text`, which runs all its parts together, less the reasoning and the traces of tools."""
    if not isinstance(text, str):
        return ""
    for part in filter(is_reasoning, parts):
        text = text.replace(str(field(part, "thinking") or ""), "", 1)
    return text.replace(_PLACEHOLDER, "").strip()
