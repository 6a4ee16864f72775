"""Writing messages in each provider's format."""

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import msgspec

from crux_memory.errors import InvalidInput
from crux_memory.llm import built_in_tools
from crux_memory.model.messages import CallForm, Message, ToolCall

#: OpenAI's Chat Completions, OpenAI's Responses, or Anthropic's Messages.
Provider = Literal["openai", "responses", "anthropic"]


def write_messages(messages: Iterable[Message], provider: Provider) -> list[Any]:
    """The messages as that provider's API takes them. For Anthropic, one side's run of messages becomes one."""
    if provider == "openai":
        return [_for_openai(message) for message in messages]
    if provider == "responses":
        return list(_for_responses(messages))
    if provider != "anthropic":
        raise InvalidInput(f"provider must be 'openai', 'responses' or 'anthropic', not {provider!r:.60}")
    return [
        {"role": role, "content": [part for message in run for part in _for_anthropic(message)]}
        for role, run in itertools.groupby(messages, _side)
    ]


def _side(message: Message) -> str:
    """Providers know two sides, and every speaker but the assistant is on the user's."""
    return "assistant" if message.role == "assistant" else "user"


def _for_openai(message: Message) -> dict[str, Any]:
    """A tool's result, or a turn with its calls."""
    if message.answers:
        return {"role": "tool", "tool_call_id": message.answers, "content": message.content}
    written: dict[str, Any] = {"role": _side(message), "content": message.text or None}
    if message.calls:
        written["tool_calls"] = [_call_for_openai(call, message.form_of(call)) for call in message.calls]
    return written


def _call_for_openai(call: ToolCall, form: CallForm) -> dict[str, Any]:
    if form.type == "custom_tool_call":
        return {"id": call.id, "type": "custom", "custom": {"name": call.name, "input": call.arguments}}
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}


def _for_responses(messages: Iterable[Message]) -> Iterator[dict[str, Any]]:
    """Each result has the type that goes with its call's."""
    call_types: dict[str, str] = {}
    for message in messages:
        if message.answers:
            yield _result_for_responses(message, call_types.get(message.answers, "function_call"))
        elif message.text:
            phase = {"phase": message.phase} if message.phase and message.role == "assistant" else {}
            yield {"role": _side(message), "content": message.text, **phase}
        for call in message.calls:
            item = _call_for_responses(call, message.form_of(call))
            call_types[call.id] = item["type"]
            yield item


def _call_for_responses(call: ToolCall, form: CallForm) -> dict[str, Any]:
    item = {"type": form.type, "call_id": call.id}
    if holder := built_in_tools.ANSWERED.get(form.type):
        if (arguments := _decoded(call.arguments, dict[str, Any])) is not None:
            id = {"id": call.id} if form.type == "local_shell_call" else {}  # no other type requires one
            return {**item, **id, holder: arguments, "status": "completed"}
        item["type"] = "function_call"  # its arguments were cut, and only a function's may be any text
    namespace = {"namespace": form.namespace} if form.namespace else {}
    holder = "input" if form.type == "custom_tool_call" else "arguments"
    return {**item, "name": call.name, holder: call.arguments, **namespace}


def _result_for_responses(result: Message, call_type: str) -> dict[str, Any]:
    id_field = "id" if call_type == "local_shell_call" else "call_id"
    item: dict[str, Any] = {"type": f"{call_type}_output", id_field: result.answers, "output": result.content}
    if call_type == "apply_patch_call":
        item["status"] = "failed" if result.failed else "completed"
    elif call_type == "shell_call":
        as_text = {"stdout": result.content, "stderr": "", "outcome": {"type": "exit", "exit_code": int(result.failed)}}
        item["output"] = _decoded(result.content, list[dict[str, Any]]) or [as_text]
    return item


def _for_anthropic(message: Message) -> Iterator[dict[str, Any]]:
    if message.answers:
        result: dict[str, Any] = {
            "type": "tool_result",
            "tool_use_id": _plain_id(message.answers),
            "content": message.content,
        }
        if message.failed:
            result["is_error"] = True
        yield result
    elif message.text:
        yield {"type": "text", "text": message.text}
    for call in message.calls:
        yield {"type": "tool_use", "id": _plain_id(call.id), "name": call.name, "input": _object(call.arguments)}


def _plain_id(id: str) -> str:
    """A call's id in the letters, digits, `_` and `-` that Anthropic allows. Others become their code in hex."""
    return re.sub("[^A-Za-z0-9_-]", lambda match: f"-{ord(match[0]):x}-", id)


def _object(arguments: str) -> dict[str, Any]:
    """A call's arguments as the object that Anthropic requires. Any other text is wrapped in one."""
    decoded: dict[str, Any] | None = _decoded(arguments, dict[str, Any])
    return {"arguments": arguments} if decoded is None else decoded


def _decoded(text: str, kind: Any) -> Any:
    """The value of that type which `text` is the JSON of, or None."""
    with contextlib.suppress(ValueError, RecursionError):
        return msgspec.json.decode(text, type=kind)
    return None
