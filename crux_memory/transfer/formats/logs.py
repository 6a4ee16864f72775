"""What the readers of coding agents' logs share.

A log is read twice: first for what its later lines take back, and then for its messages. So only ids are held.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from crux_memory.llm.shapes import FromFile
from crux_memory.transfer import reading
from crux_memory.transfer.formats import messages
from crux_memory.transfer.formats.said import Said, Wording, time_of
from crux_memory.transfer.report import Report

SUB_AGENTS = "messages of sub-agents"
SUMMARIES = "compaction summaries"
HARNESS = "messages that the coding agent wrote for itself"


def lines(file: Path, report: Report) -> Iterator[tuple[dict[str, Any], str]]:
    """Each line with its position. A log that is being written, or whose writer crashed, has lines that are torn."""
    for data, position, _ in reading.values(file, skips_bad_lines=True):
        if isinstance(data, dict):
            yield data, position
        else:
            report.lose("unread lines", position, "a line is cut short, or is no JSON object")


def without_elements(text: str, opening: re.Pattern[str]) -> str:
    """`text` less the elements that `opening` finds, whose one group is the tag's name. An unclosed one stays."""
    kept, position = [], 0
    while found := opening.search(text, position):
        closing = f"</{found[1]}>"
        end = text.find(closing, found.end())
        if end < 0:
            break
        kept.append(text[position : found.start()])
        position = end + len(closing)
    return "".join([*kept, text[position:]]).strip() if kept else text


def said(message: dict[str, Any], dated: object, position: str, thread: str, title: str | None, report: Report) -> Said:
    with reading.blamed_on(position):
        mended = messages.wording(message, position, report)
        at = time_of(dated)
    # The original would only give the id, and a log's message has one of its own. It does tell why one is empty.
    wording = mended if not mended.message.get("content") else Wording(FromFile(mended.message))
    return Said(wording, at, position, thread, title=title, is_logged=True)
