"""Codex's rollouts, `~/.codex/sessions/<year>/<month>/<day>/rollout-*.jsonl`.

A line is `{"timestamp", "type", "payload"}`. Until September 2025 the payloads stood bare, after one line about the
session. Messages are read from the response items; the events that repeat them for the screen are passed over.
"""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from crux_memory.llm import built_in_tools
from crux_memory.llm.shapes import field, type_of
from crux_memory.transfer.formats import logs
from crux_memory.transfer.formats.said import Said, as_text, as_title
from crux_memory.transfer.report import ABANDONED, Report

#: The file in Codex's home that has the names of sessions.
INDEX = "session_index.jsonl"

_ADDED_BY_THE_HARNESS = re.compile(
    r"(?:\A|(?<=>))\s{0,20}(?:# AGENTS\.md instructions[^\n]*\s*)?"
    r"<(environment_context|user_instructions|INSTRUCTIONS|skill|turn_aborted|user_shell_command|user_action|subagents"
    r"|subagent_notification|permissions instructions|collaboration_mode|\w+_instructions|recommended_plugins)>"
)
_IMAGE_LABEL = re.compile(r"</?image(?: name=[^>]*)?>")
_IDE_CONTEXT, _REQUEST = "# Context from my IDE setup", "## My request for Codex:"


def is_a_line(data: dict[str, Any]) -> bool:
    is_wrapped = type_of(data) in ("session_meta", "response_item") and isinstance(data.get("payload"), dict)
    return is_wrapped or _opens_a_bare_log(data) or data.keys() == {"record_type"}


def _opens_a_bare_log(line: dict[str, Any]) -> bool:
    return {"id", "timestamp"} <= line.keys() <= {"id", "timestamp", "instructions", "git", "cwd"}


def titles(indexes: Iterable[Path]) -> dict[str, str]:
    """The latest name of each session."""
    lines = (line for index in indexes for line, _ in logs.lines(index, Report()))
    return {str(line.get("id")): title for line in lines if (title := as_title(line.get("thread_name")))}


def read(file: Path, report: Report, indexed_titles: Mapping[str, str]) -> Iterator[Said]:
    rolled_back, own_titles = _outline(file)
    session = _Session(file.stem)
    for number, (line, position) in enumerate(logs.lines(file, report)):
        kind, payload = _unwrapped(line)
        if kind == "session_meta":
            session = session.after(payload)
        elif kind == "compacted" or type_of(payload) in ("compaction", "context_compaction"):
            report.skip(logs.SUMMARIES)
        elif kind == "response_item":
            session.items += 1
            if session.is_a_sub_agents or type_of(payload) == "agent_message":
                report.skip(logs.SUB_AGENTS)
            elif number in rolled_back:
                report.skip(ABANDONED)
            elif (message := _message(payload)) is None:
                report.skip(logs.HARNESS)
            else:
                message["id"] = f"codex {session.origin} {session.items}"
                title = indexed_titles.get(session.id) or own_titles.get(session.id)
                dated = {"at": line.get("timestamp") or session.started}
                yield logs.said(message, dated, position, session.id, title, report)


class _Session:
    def __init__(self, id: str, meta: Mapping[str, Any] | None = None) -> None:
        self.id, self._is_described = id, meta is not None
        #: A fork copies the items of the session that it began as. They get that session's ids, and so are kept once.
        self.origin = as_text(field(meta, "forked_from_id")) or id
        self.started = field(meta, "timestamp")
        self.is_a_sub_agents = field(field(meta, "source"), "subagent", "internal") is not None
        self.items = 0

    def after(self, meta: dict[str, Any]) -> "_Session":
        """The session to which the lines after this description belong."""
        id = as_text(field(meta, "id", "session_id")) or self.id
        if not self._is_described or id not in (self.id, self.origin):
            return _Session(id, meta)
        if not self.items:  # a fork opens with the description of its parent, which may be a fork too
            self.origin = as_text(meta.get("forked_from_id")) or self.origin
        return self


def _unwrapped(line: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """A line's kind and its payload, in either form."""
    if isinstance(line.get("payload"), dict):
        return type_of(line), line["payload"]
    if _opens_a_bare_log(line):
        return "session_meta", line
    return "response_item" if "type" in line else "", line


def _outline(file: Path) -> tuple[set[int], dict[str, str]]:
    """The numbers of the lines that were rolled back, and the names that sessions were given."""
    rolled_back: set[int] = set()
    names: dict[str, str] = {}
    prompts: list[int] = []
    session = _Session(file.stem)
    for number, (line, _) in enumerate(logs.lines(file, Report())):
        kind, payload = _unwrapped(line)
        if kind == "session_meta":
            session = session.after(payload)
        elif kind == "response_item":
            session.items += 1
            if _is_users(payload) and _message(payload):
                prompts.append(number)
        elif type_of(payload) == "thread_name_updated" and (name := as_title(payload.get("thread_name"))):
            names[session.id] = name
        elif type_of(payload) == "thread_rolled_back":
            turns = _count(payload.get("num_turns"))
            if turns > 0 and prompts:
                rolled_back.update(range(prompts[-turns:][0], number))
                del prompts[-turns:]
    return rolled_back, names


def _count(value: object) -> int:
    try:
        return msgspec.convert(value, int, strict=False)
    except msgspec.ValidationError:
        return 0


def _is_users(item: dict[str, Any]) -> bool:
    return str(item.get("role")).lower() == "user"


def _message(item: dict[str, Any]) -> dict[str, Any] | None:
    """An item in a form that `read_message` takes from a file, or None if the harness wrote all of it."""
    kind = type_of(item)
    if kind in built_in_tools.ARGUMENTS:
        arguments = built_in_tools.as_data(item.get(built_in_tools.ARGUMENTS[kind]))
        return {"type": "function_call", "name": built_in_tools.name_of(kind), "arguments": arguments}
    if kind in ("function_call_output", "custom_tool_call_output", *built_in_tools.RESULTS):
        return {"type": "function_call_output", "output": _output(item.get("output"))}
    content = item.get("content")
    if _is_users(item) and content and isinstance(content, str | list):
        parts = [part for part in map(_typed_part, [content] if isinstance(content, str) else content) if part]
        return {"role": "user", "content": parts} if parts else None
    return {name: value for name, value in item.items() if name not in ("metadata", "tags")}


def _typed_part(part: Any) -> Any:
    """A part of a user's message, less what the harness added."""
    text = part if isinstance(part, str) else field(part, "text")
    if not isinstance(text, str):
        return part
    if text.lstrip().startswith(_IDE_CONTEXT) and _REQUEST in text:
        text = text.rpartition(_REQUEST)[2].strip()
    return "" if _IMAGE_LABEL.fullmatch(text) else logs.without_elements(text, _ADDED_BY_THE_HARNESS)


def _output(output: Any) -> Any:
    """A tool's output. The shell's used to come as JSON in a string, with its exit code beside it."""
    if isinstance(output, dict) and isinstance(output.get("content"), str):
        output = output["content"]
    if isinstance(output, str) and output.startswith('{"output"'):
        with contextlib.suppress(ValueError, RecursionError):
            wrapped = msgspec.json.decode(output)
            if wrapped.keys() == {"output", "metadata"} and isinstance(wrapped["output"], str):
                code = field(wrapped["metadata"], "exit_code")
                return f"Exit code: {code}\n{wrapped['output']}" if code else wrapped["output"]
    return output
