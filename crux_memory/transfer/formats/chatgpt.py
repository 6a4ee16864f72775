"""ChatGPT's export. A conversation is a tree, which branches wherever a message was edited or regenerated."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from crux_memory.llm import unread
from crux_memory.llm.cutting import UNLIMITED
from crux_memory.llm.reading import text_of
from crux_memory.llm.shapes import FromFile, field, parts_of
from crux_memory.transfer.formats import messages
from crux_memory.transfer.formats.said import (
    Place,
    Said,
    Wording,
    as_text,
    conversation,
    described_conversation,
    time_of,
)
from crux_memory.transfer.report import ABANDONED, NO_TURN, NOT_TO_REMEMBER, REASONING, UNREAD_MESSAGES, Report

_REASONING_TYPES = ("thoughts", "reasoning_recap")
_CONTEXT_TYPES = ("user_editable_context", "model_editable_context")
# A marker is its kind and its fields, between characters of private use. Older ones look like 【3†source】.
_MARKER = re.compile(" ?\ue200([^\ue200\ue201]*)\ue201| ?【[^【】†\n]{1,40}†[^【】\n]{0,300}】|[\ue200-\ue206]")
_FIELD_SEPARATOR = "\ue202"


class _Node(msgspec.Struct):
    message: dict[str, Any] | None = None
    parent: str | None = None


def lacks_its_messages(data: dict[str, Any]) -> bool:
    """Whether a record that is nothing else has the outline of a conversation."""
    has_an_identity = any(key in data for key in ("create_time", "update_time", "conversation_id", "id"))
    return "current_node" in data or ("title" in data and has_an_identity)


def read(data: dict[str, Any], place: Place, report: Report) -> Iterator[Said]:
    """The messages of the branch that was last shown."""
    if data.get("is_do_not_remember"):
        report.skip(NOT_TO_REMEMBER)
        return
    try:
        nodes = msgspec.convert(data.get("mapping"), dict[str, _Node])
    except msgspec.ValidationError:
        nodes = {}
    if not nodes:
        warning = f"{described_conversation(data)} has no mapping of messages that can be read"
        report.lose("conversations with no mapping", place.position, warning)
        return
    branch = _shown_branch(data, nodes, place.position, report)
    wordings = (_wording(node.message, place.position, report) for node in branch if node.message)
    yield from conversation(data, filter(None, wordings), place, data.get("title"), in_order=True)


def _shown_branch(data: dict[str, Any], nodes: dict[str, _Node], position: str, report: Report) -> list[_Node]:
    """The nodes down to the current one, from the root or else from as far up as the parents lead."""
    id = as_text(data.get("current_node"))
    if id not in nodes:
        id = _latest_leaf(nodes)
    branch = []
    while id in nodes:  # each is taken out, so a loop ends as a missing parent does
        branch.append(nodes.pop(id))
        id = branch[-1].parent
        if id is not None and id not in nodes:
            id = _lister_of(id, data["mapping"], nodes) or id
            report.warn(position, f"{described_conversation(data)} has a message whose parent is missing")
    others = sum(node.message is not None for node in nodes.values())
    report.skip(ABANDONED if id is None else "messages cut off by a missing parent", others)
    return branch[::-1]


def _lister_of(missing: str, mapping: dict[str, Any], nodes: dict[str, _Node]) -> str | None:
    """The node that has a missing one among its children, which bridges the gap."""
    for id in nodes:
        children = mapping[id].get("children")
        if isinstance(children, list) and missing in children:
            return id
    return None


def _latest_leaf(nodes: dict[str, _Node]) -> str:
    """The id of the newest node that has no child."""
    leaves = sorted(nodes.keys() - {node.parent for node in nodes.values()} or nodes)

    def seconds(leaf: str) -> float:
        at = time_of(nodes[leaf].message)
        return at.timestamp() if at else 0

    return max(leaves, key=seconds)


def _wording(message: dict[str, Any], position: str, report: Report) -> Wording | None:
    """What the user or the assistant said. Anything else is counted, and gives None."""
    author, content = message.get("author"), message.get("content")
    role, kind = str(field(author, "role")).lower(), field(content, "content_type")
    if field(message.get("metadata"), "is_visually_hidden_from_conversation") or kind in _CONTEXT_TYPES:
        report.skip("hidden messages")
    elif role == "tool" or message.get("recipient") not in (None, "all"):
        report.skip("messages to or from tools")
    elif role == "system":
        report.skip(NO_TURN)
    elif kind in _REASONING_TYPES or message.get("channel") == "analysis":
        report.skip(REASONING)
    elif (parts := field(content, "parts", "text")) or not unread.part_has_words(_less_its_labels(content)):
        said = FromFile(role=role, id=message.get("id"), name=field(author, "name"), at=message.get("create_time"))
        return _with_parts(said, list(parts_of(parts)), position, report)
    else:
        report.lose(UNREAD_MESSAGES, position, f"cannot read the text of a message (type {kind!r:.60})")
    return None


def _less_its_labels(content: Any) -> Any:
    return content | {"content_type": None, "language": None} if isinstance(content, dict) else [content]


def _with_parts(said: FromFile, parts: list[Any], position: str, report: Report) -> Wording | None:
    original = None
    if all(type(part) is str for part in parts):
        said["content"] = text = "\n".join(filter(None, parts))
        if not text.strip():
            report.skip(NO_TURN)
            return None
    else:
        original = FromFile(said, content=text_of(parts, UNLIMITED))
        spoken = [_typed(part) for part in parts if field(part, "content_type") not in _REASONING_TYPES]
        said["content"] = messages.readable_parts(spoken, position, report)
        text = original["content"]
        if not spoken:
            report.skip(REASONING)
            return None
    has_markers = not text.isascii() and ("†" in text or any(mark in text for mark in "\ue200\ue203"))
    return Wording(said, original, _without_markers if has_markers and said["role"] == "assistant" else None)


def _typed(part: Any) -> Any:
    """A part with its kind under `type`, as others have it. A pointer to a file is media."""
    kind = field(part, "content_type")
    if not isinstance(kind, str):
        return part
    return part | {"content_type": None, "direction": None, "type": "file" if kind.endswith("asset_pointer") else kind}


def _without_markers(text: str) -> str:
    return _MARKER.sub(_shown_for, text)


def _shown_for(marker: re.Match[str]) -> str:
    """The words that a marker stands for in its sentence. A citation or a widget has none."""
    kind, *fields = (marker[1] or "").split(_FIELD_SEPARATOR)
    if kind not in ("entity", "product_entity", "product", "url", "link_title", "video") or not fields:
        return ""
    space = " " if marker[0].startswith(" ") else ""
    try:
        _, name, *_ = msgspec.json.decode(fields[0], type=list[Any])  # a category, a name, and maybe a description
    except ValueError:
        name = fields[0]
    address = f" ({fields[1]})" if fields[1:] and fields[1].startswith("http") else ""
    return f"{space}{name}{address}"
