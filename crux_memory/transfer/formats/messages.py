"""Plain messages: OpenAI's, Anthropic's, ShareGPT's, and the many that are nearly one of those."""

import re
from typing import Any

from crux_memory.errors import InvalidInput
from crux_memory.llm import shapes, unread
from crux_memory.llm.reading import text_of
from crux_memory.llm.shapes import FromFile, described, field, role_of, type_of
from crux_memory.transfer.formats.said import Wording
from crux_memory.transfer.report import NO_TURN, REASONING, UNREAD_MESSAGES, UNREAD_PARTS, Report

_USERS = ("user", "human")
_ASSISTANTS = ("assistant", "ai", "bot", "model", "gpt", "chatgpt", "gemini", "bard", "claude", "copilot", "qwen")
#: The role that goes with the name of a speaker, where a file gives no role.
SPEAKERS = {**dict.fromkeys(_USERS, "user"), **dict.fromkeys(_ASSISTANTS, "assistant"), "system": "system"}
SPEAKERS |= {"developer": "system", "tool": "tool"}

_WORDLESS_ITEM = re.compile(r"reasoning|compaction|item_reference|mcp_\w+|\w+_call(?:_output)?")
_TEXT_TYPES = ("", "text", "input_text", "output_text", "markdown")
#: Where some programs put what was said or done, beside a `content` that we do read.
_UNREAD_FIELDS = ("toolCalls", "toolInvocations")
#: Stands in for a part that has been reported, so that its message is not then counted as empty.
_UNREAD_MARK = "crux_memory unread"


def wording(given: dict[str, Any], position: str, report: Report) -> Wording:
    """A message with its role and its words where `read_message` looks for them."""
    message = FromFile(_from_sharegpt(given))
    mended: dict[str, Any] = {}
    if message.get("role") is None and (role := SPEAKERS.get(type_of(message).strip().lower())):
        mended["role"] = role
    content = message.get("content") or message.get("parts") or _speech(message)
    role = mended.get("role") or message.get("role")
    is_tools_data = role == "tool" and not (isinstance(content, list) and any(map(_is_text_part, content)))
    if role and role not in ("system", "developer") and not is_tools_data:
        if isinstance(content, list):
            content = readable_parts(content, position, report)
        if content != message.get("content") and (content or message.get("content")):
            mended["content"] = content
    for name in _UNREAD_FIELDS:
        if message.get(name):
            report.lose(UNREAD_PARTS, position, f"cannot read a message's {name!r}")
    return Wording(FromFile(message | mended), message) if mended else Wording(message)


def _speech(message: dict[str, Any]) -> object:
    return field(message.get("audio"), "transcript") or message.get("transcript")


def _is_text_part(part: object) -> bool:
    return type_of(part) == "text"


def _from_sharegpt(message: dict[str, Any]) -> dict[str, Any]:
    """A message with ShareGPT's `from` and `value` also under `role` and `content`. Others stay as they are."""
    if "from" not in message or "role" in message:
        return message
    converted = message | {"role": message["from"]}
    if "value" in message:
        converted["content"] = message["value"]
    elif "text" in message:
        converted["content"] = message["text"]
    return converted


def readable_parts(parts: list[Any], position: str, report: Report) -> list[Any]:
    """The parts less reasoning, with words from rarer places as plain text. Those that stay unread are reported."""
    readable = []
    for part in parts:
        kind = type_of(part)
        if shapes.is_reasoning(part):
            continue
        if isinstance(part, str) or kind in shapes.CALLS or kind in shapes.RESULTS or text_of([part], 100):
            readable.append(part)
        elif words := _rare_words(part):
            readable.append({"type": "text", "text": words})
        elif not shapes.is_left_out(part) and unread.part_has_words(part):
            report.lose(UNREAD_PARTS, position, f"cannot read the text of a part ({_kind(part)})")
            readable.append({"type": _UNREAD_MARK})
        else:
            readable.append(part)
    return readable


def _rare_words(part: object) -> str | None:
    places = [field(part, "transcript")]
    if type_of(part).lower() in _TEXT_TYPES:  # OpenAI's Assistants API has {"text": {"value": ...}}
        places += [field(part, "value"), field(field(part, "text"), "value"), field(part, "content")]
    return next((words for words in places if isinstance(words, str) and words), None)


def _kind(item: object) -> str:
    kind = field(item, "type", "content_type")
    return f"type {kind!r:.60}" if kind else described(item).removeprefix("this ")


def account_for(wording: Wording, position: str, report: Report) -> None:
    """Say why a message gave no turn. One that has no content in any form that we know is refused."""
    message = wording.message
    content, role = message.get("content"), role_of(message)
    given_content = (wording.original or message).get("content")
    parts = content if isinstance(content, list) else []
    given_parts = given_content if isinstance(given_content, list) else []
    is_known_item = "role" not in message and _WORDLESS_ITEM.fullmatch(type_of(message))
    if role is not None and not is_known_item and not ("content" in message and isinstance(content, str | list | None)):
        raise InvalidInput(f"the message has no content that can be read; its fields are {', '.join(message)!r:.100}")

    if role == "system":
        report.skip(NO_TURN)
    elif any(type_of(part) == _UNREAD_MARK for part in parts):
        report.skip(UNREAD_PARTS, -sum(type_of(part) == _UNREAD_MARK for part in parts))
        report.skip(UNREAD_MESSAGES)
    elif shapes.is_reasoning(message) or any(map(shapes.is_reasoning, given_parts)):
        report.skip(REASONING)
    elif role is None and shapes.is_left_out(message):
        report.skip("records of a provider's own work")
    elif unread.part_has_words(message if role is None else message | {"content": None, "from": None}):
        report.lose(UNREAD_MESSAGES, position, f"cannot read the text of a message ({_kind(message)})")
    elif any(map(shapes.is_media, parts)):
        report.skip("messages of media alone")
    else:
        report.skip(NO_TURN)
