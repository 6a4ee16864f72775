"""Claude Code's logs, `~/.claude/projects/<project>/<session>.jsonl`.

Each line names its parent. A reply has a line for each of its blocks, and each becomes an entry of its own, so a log
that is imported halfway through a reply gives the rest the next time.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from crux_memory.llm.shapes import field, is_result, type_of
from crux_memory.transfer.formats import logs
from crux_memory.transfer.formats.said import Said, as_text, as_title
from crux_memory.transfer.report import ABANDONED, UNREAD_MESSAGES, Report

_ADDED_BY_THE_HARNESS = re.compile(
    r"(?:^|(?<=>))[ \t]*<(system-reminder|local-command-\w+|command-message|bash-std(?:out|err)|ide_\w+"
    r"|task-notification|user-prompt-submit-hook)>",
    re.MULTILINE,
)
_COMMAND = re.compile(r"<command-name>([^<]*)</command-name>\s*(?:<command-args>(.*)</command-args>)?", re.DOTALL)
_SHELL_COMMAND = re.compile(r"<bash-input>(.*)</bash-input>", re.DOTALL)
_INTERRUPTED = re.compile(r"\[Request interrupted by user[^\]]*\]")
#: The kinds of line that hold a title, and its field. A later one is the better title.
_TITLE_FIELDS = {"summary": "summary", "ai-title": "aiTitle", "custom-title": "customTitle"}


def is_a_line(data: dict[str, Any]) -> bool:
    kind = type_of(data).lower()
    if "content" in data:
        return False
    is_message = kind in ("user", "assistant") and isinstance(data.get("message"), dict)
    return is_message or kind == "file-history-snapshot" or (kind == "summary" and "leafUuid" in data)


def read(file: Path, report: Report) -> Iterator[Said]:
    outline = _Outline(file)
    rewound = outline.rewound()
    for line, position in logs.lines(file, report):
        message = _message_of(line)
        if message is None:
            if type_of(line) not in ("system", "progress") and isinstance(line.get("message"), dict | str):
                report.lose(UNREAD_MESSAGES, position, f"cannot read a line (type {type_of(line)!r:.60})")
        elif line.get("isSidechain"):
            report.skip(logs.SUB_AGENTS)
        elif line.get("isCompactSummary"):
            report.skip(logs.SUMMARIES)
        elif as_text(line.get("uuid")) in rewound:
            report.skip(ABANDONED)
        elif (spoken := _spoken(line, message)) is None:
            report.skip(logs.HARNESS)
        else:
            session = _session_of(line, file)
            spoken["id"] = f"claude-code {line.get('uuid') or session} {line.get('timestamp')}"
            yield logs.said(spoken, line, position, session, outline.title(session), report)


def _session_of(line: dict[str, Any], file: Path) -> str:
    return as_text(field(line, "sessionId", "session_id")) or file.stem


def _message_of(line: dict[str, Any]) -> dict[str, Any] | None:
    kind, message, attachment = type_of(line).lower(), line.get("message"), line.get("attachment")
    if kind in ("user", "assistant") and isinstance(message, dict):
        return {"role": kind, "content": message.get("content")}
    if type_of(attachment) == "queued_command":  # typed while the agent was at work
        return {"role": "user", "content": field(attachment, "prompt")}
    return None


def _spoken(line: dict[str, Any], message: dict[str, Any]) -> dict[str, Any] | None:
    """A message less what the harness put into it, or None if that was all."""
    if line.get("isMeta") or line.get("isApiErrorMessage") or field(line.get("message"), "model") == "<synthetic>":
        return None
    if message["role"] == "assistant" or not message["content"]:
        return message
    content = _cleaned(message["content"], is_typed=True)
    return message | {"content": content} if content else None


def _cleaned(content: Any, *, is_typed: bool) -> Any:
    """Text, a part or a list of parts, less the harness's elements. A part that has nothing else becomes None."""
    if isinstance(content, str):
        text = logs.without_elements(content, _ADDED_BY_THE_HARNESS)
        return _as_typed(text) if is_typed else text
    if isinstance(content, list):
        return [cleaned for part in content if (cleaned := _cleaned(part, is_typed=is_typed))]
    if is_result(content):
        return content | {"content": _cleaned(content.get("content"), is_typed=False) or ""}
    if type_of(content) == "text" and isinstance(content.get("text"), str):
        text = _cleaned(content["text"], is_typed=is_typed)
        return content | {"text": text} if text else None
    return content


def _as_typed(text: str) -> str:
    """What the user typed. A slash command counts only if it has words after it."""
    if command := _COMMAND.fullmatch(text.strip()):
        arguments = (command[2] or "").strip()
        return f"{command[1]} {arguments}" if arguments else ""
    if shell_command := _SHELL_COMMAND.fullmatch(text):
        return f"! {shell_command[1]}"
    return "" if _INTERRUPTED.fullmatch(text) else text


class _Outline:
    """A log's tree and titles."""

    def __init__(self, file: Path) -> None:
        #: In the order of the file. A line that opens its session has "" for its parent.
        self._parents: dict[str, str] = {}
        self._prompts: set[str] = set()
        #: Whether the lines really name their parents. If none does, a prompt with no parent is no new start.
        self._is_chained = False
        self._last_lines: dict[str, str] = {}
        self._titles: dict[tuple[str, str], str] = {}
        sessions: dict[str, str] = {}
        summaries: list[tuple[str, str]] = []
        for line, _ in logs.lines(file, Report()):
            kind, id, session = type_of(line).lower(), as_text(line.get("uuid")), _session_of(line, file)
            if kind in _TITLE_FIELDS and (title := as_title(line.get(_TITLE_FIELDS[kind]))):
                if kind == "summary":
                    summaries.append((str(line.get("leafUuid")), title))
                else:
                    self._titles[session, kind] = title
            elif id and not line.get("isSidechain"):
                sessions[id] = session
                self._add(line, id, session)
        # A summary may be that of another session, so it goes by the line that it names.
        self._titles |= {(sessions[leaf], "summary"): title for leaf, title in summaries if leaf in sessions}

    def _add(self, line: dict[str, Any], id: str, session: str) -> None:
        if id in self._parents:  # a compaction may write earlier lines again
            return
        previous = self._last_lines.get(session)
        parent = as_text(line.get("parentUuid") or line.get("logicalParentUuid"))
        message = _message_of(line)
        content = message and message["content"]
        has_results = isinstance(content, list) and any(map(is_result, content))
        is_users = message is not None and message["role"] == "user" and not has_results
        is_prompt = is_users and not line.get("isMeta") and not line.get("isCompactSummary")
        if is_prompt and type_of(line) != "attachment":
            self._prompts.add(id)
        if parent not in self._parents:
            starts_over = is_prompt and parent is None and "parentUuid" in line
            parent = None if starts_over else previous  # a gap in the chain takes nothing back
        elif message is not None and message["role"] == "assistant":
            self._is_chained = True
        self._parents[id] = parent or ""
        if message is not None or previous is None or parent == previous:
            self._last_lines[session] = id

    def rewound(self) -> set[str]:
        """The lines that a rewind took back: each prompt that does not lead to the last line, and all below it.

        Other lines off that path stay, since the results of calls that were made together are siblings.
        """
        current: set[str] = set()
        for last in self._last_lines.values():
            id = last
            while id in self._parents and id not in current:
                current.add(id)
                id = self._parents[id]
        rewound: set[str] = set()
        for id, parent in self._parents.items():
            if id not in current and (id in self._prompts or parent in rewound):
                rewound.add(id)
        return rewound if self._is_chained else set()

    def title(self, session: str) -> str | None:
        titles = (self._titles.get((session, kind)) for kind in reversed(_TITLE_FIELDS))
        return next(filter(None, titles), None)
