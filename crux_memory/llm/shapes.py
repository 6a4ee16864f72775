"""The shapes that messages come in: their fields, roles and types, whether they are dicts or an SDK's objects."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from crux_memory import limits
from crux_memory.errors import InvalidInput
from crux_memory.llm import built_in_tools

WHAT_WE_TAKE = (
    "a message is {'role': 'user', 'content': '...'}, ('user', '...'), or one of OpenAI's, Anthropic's or LangChain's"
)
HOW_TO_STREAM = (
    "return the stream itself to scope.chat, or give the finished reply to scope.capture_reply(messages, reply)"
)

CALLS = ("tool_use", "function_call", "custom_tool_call")
RESULTS = ("tool_result", "function_call_output", "custom_tool_call_output")
LANGCHAIN_CALLS = ("tool_call", "tool_call_chunk", "invalid_tool_call")

#: Each name for a role, and the one that we use.
_ROLES = {
    **dict.fromkeys(["user", "human"], "user"),
    **dict.fromkeys(["assistant", "gpt", "ai", "chatgpt", "bot", "model"], "assistant"),
    **dict.fromkeys(["tool", "observation", "function"], "tool"),
    **dict.fromkeys(["system", "developer"], "system"),
}
#: The role of an item that has only a type.
_ROLE_OF_TYPE = {**_ROLES, **dict.fromkeys([*CALLS, "mcp_call"], "assistant"), **dict.fromkeys(RESULTS, "tool")}
#: The same for types that we read from a running app, but not from files.
_ROLE_OF_LIVE_TYPE = {
    **dict.fromkeys(["AIMessageChunk", "agent_message", *LANGCHAIN_CALLS], "assistant"),
    **dict.fromkeys(["ToolMessageChunk", "FunctionMessageChunk"], "tool"),
    **dict.fromkeys(built_in_tools.ARGUMENTS, "assistant"),
    **dict.fromkeys(built_in_tools.RESULTS, "tool"),
    "HumanMessageChunk": "user",
    "SystemMessageChunk": "system",
}

# What follows is left out of memory on purpose, whether it comes as an item or as a part of a message.
_MEDIA = re.compile(
    r"(?:input_|output_)?(?:image|audio|video|file|document|media)(?:_url|_file|_reference)?"
    r"|\w+_video_reference|computer_screenshot|container_upload|text-plain"
)
_REASONING = re.compile(r"reasoning\w*|(?:redacted_)?thinking|encrypted_content")
_BOOKKEEPING = re.compile(
    r"compaction(?:_trigger)?|item_reference|configuration_update|current_time_reminder|fallback|remove"
    r"|additional_tools|tool_(?:addition|removal|reference|search_output|approval_item)|browser_state"
    r"|mcp_(?:list_tools|tool_listing|approval_request|approval_response)"
    r"|program(?:_output)?|\w+_tool_result"
)
#: Providers often add tools that they run themselves, and name their items all in this way.
_PROVIDERS_TOOL = re.compile(r"\w+_call(?:_output)?")
_STREAM_EVENT = re.compile(
    r"response\..+|\w+_delta|(?:message|content.block)[_-](?:start|stop|delta|finish)|\w+_event|input_json|ping"
)


class FromFile(dict[str, Any]):
    """A message from a file that is being imported.

    It is read whole, and what cannot be read in it is passed over, since the importer does its own checking.
    """


def field(source: object, *names: str) -> Any:
    """The first of these fields that a dict or an object has."""
    if source is None or type(source) is str:  # these are common, and telling that they are no Mapping is slow
        return None
    for name in names:
        value = source.get(name) if isinstance(source, (dict, Mapping)) else getattr(source, name, None)
        if value is not None:
            return value
    return None


def type_of(source: object) -> str:
    """The `type` of an item or a part, or "" if it has none."""
    kind = field(source, "type")
    return kind[: limits.NAME_CHARACTERS] if isinstance(kind, str) else ""


def short_name(value: object) -> str | None:
    """A speaker or id as one short line, so that an odd one does not cost the turn."""
    if value is None:
        return None
    name = str(value)[: limits.NAME_CHARACTERS]
    if not name.isprintable():
        name = "".join(character if character.isprintable() else " " for character in name)
    return " ".join(name.split()) or None


def check_messages(messages: Iterable[Any]) -> list[Any]:
    if isinstance(messages, (str, bytes, Mapping)) or not isinstance(messages, Iterable) or field(messages, "role"):
        raise InvalidInput("messages must be a list, as in [{'role': 'user', 'content': '...'}]")
    return list(messages)


def is_pair(raw: Any) -> bool:
    """Whether it is a role and a content, as in ("user", "Hi"). JSON turns such a tuple into a list."""
    return type(raw) in (tuple, list) and len(raw) == 2 and isinstance(raw[0], str) and raw[0] in _ROLES


def unwrapped(raw: Any) -> Any:
    """A pair as a dict, and an item of an Agents SDK run as the provider's item in it. Others stay as they are."""
    if is_pair(raw):
        return {"role": raw[0], "content": raw[1]}
    inner = getattr(raw, "raw_item", None)
    # A request for approval wraps a call that has an item of its own too.
    if inner is None or type_of(raw) == "tool_approval_item":
        return raw
    return inner


def role_of(raw: object) -> str | None:
    """A message's role, or the role that its type implies. None for an item that is not a turn.

    An item that is neither a message nor of a type that we leave out on purpose is refused.
    """
    raw = unwrapped(raw)
    role, kind = field(raw, "role"), field(raw, "type")
    if role is None and isinstance(kind, str) and kind != "message":
        return _role_of_item(raw)
    if role is None and is_reference(raw):
        return None
    name = short_name(role) if isinstance(role, str) else None
    if name is None:
        refuse_stream_event(raw)
        raise InvalidInput(f"a message needs a role, and {described(raw)} has none; {WHAT_WE_TAKE}")
    name = name.lower()[: limits.NAME_CHARACTERS]
    return _ROLES.get(name, name)


def _role_of_item(raw: object) -> str | None:
    kind = type_of(raw)
    if kind in _ROLE_OF_TYPE or isinstance(raw, FromFile):
        return _ROLE_OF_TYPE.get(kind)
    if kind in _ROLE_OF_LIVE_TYPE:
        return _ROLE_OF_LIVE_TYPE[kind]
    if is_left_out(raw):
        return None
    refuse_stream_event(raw)
    raise InvalidInput(f"cannot read {described(raw)}; {WHAT_WE_TAKE}")


def is_left_out(item: object) -> bool:
    """Whether an item or a part is media, reasoning, or a provider's record of its own work."""
    kind = type_of(item)
    if _PROVIDERS_TOOL.fullmatch(kind):
        return field(item, "content", "text") is None  # a provider's have neither, unlike an app's "phone_call"
    return is_media(item) or bool(_REASONING.fullmatch(kind) or _BOOKKEEPING.fullmatch(kind))


def is_reference(item: object) -> bool:
    """Whether it stands for an item that the Responses API has stored. Its type may be left out."""
    if type_of(item):
        return type_of(item) == "item_reference"
    return isinstance(item, Mapping) and "id" in item and item.keys() <= {"id", "type"}


def is_cited(part: object) -> bool:
    """Whether a piece of text has citations: Anthropic's, or those of LangChain's standard blocks."""
    annotations = field(part, "annotations")
    has_standard = isinstance(annotations, list) and any(type_of(one) == "citation" for one in annotations)
    return has_standard or bool(field(part, "citations"))


def is_reasoning(part: object) -> bool:
    """Gemini marks its reasoning with a flag, and others with a type."""
    return bool(_REASONING.fullmatch(type_of(part))) or field(part, "thought") is True


def is_media(part: object) -> bool:
    return bool(_MEDIA.fullmatch(type_of(part)))


def is_result(part: object) -> bool:
    return type_of(part) in RESULTS


def refuse_stream_event(raw: object) -> None:
    """Raise if this is one event or delta of OpenAI's or Anthropic's streams, which holds only a piece of a reply."""
    is_event = (
        _STREAM_EVENT.fullmatch(type_of(raw))
        or field(raw, "object") == "chat.completion.chunk"
        or field(raw, "delta", "snapshot") is not None
        or type(raw).__name__.endswith("Delta")  # OpenAI's first delta has a role, and looks like a whole message
    )
    if is_event:
        raise InvalidInput(f"{described(raw)} is a piece of a stream; {HOW_TO_STREAM}")


def parts_of(content: object) -> Sequence[Any]:
    """A message's content as a list of parts. It may be the caller's own list, so it must not be changed."""
    if isinstance(content, int | float | bytes | Iterator):  # reading an iterator would empty the caller's message
        raise InvalidInput(f"a message's content must be text or a list of parts, not {type(content).__name__}")
    if content is None:
        return []
    return content if isinstance(content, list | tuple) else [content]


def described(raw: object) -> str:
    """What something is, for an error. It names no value but the type, since errors end up in logs."""
    what = f"this {type(raw).__name__}"
    if kind := type_of(raw):
        return f"{what} of the type {kind!r:.60}"
    if isinstance(raw, Mapping) and raw:
        return f"{what} with the fields {', '.join(map(str, raw)):.100}"
    return what
