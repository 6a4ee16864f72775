"""The memories that a finished task leaves for recall and the prompt."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, ClassVar, Literal

from crux_memory import limits
from crux_memory.blocks.tasks.credit import Findings
from crux_memory.blocks.tasks.model import Decision, Step, Task
from crux_memory.blocks.tasks.moves import Move, moves_of
from crux_memory.blocks.tasks.outputs import clip as clip
from crux_memory.blocks.tasks.outputs import error_key
from crux_memory.errors import InvalidInput
from crux_memory.model.entries import Entry
from crux_memory.support.hashing import digest
from crux_memory.support.validation import check_json

#: Lessons that were stored with an earlier revision of the rules are drawn again.
REVISION = 1

_QUOTED_STEPS, _QUOTED_CHANGES = 20, 8
_SHOWN_ATTEMPTS, _SHOWN_ERRORS, _SHOWN_DECISIONS = 5, 2, 2
_INDEXED_ERRORS, _INDEXED_DECISIONS, _LINES_PER_ERROR = 20, 20, 3
_HEADINGS = {"success": "Succeeded", "partial": "Partly done", "failure": "FAILED", "abandoned": "Abandoned"}
_MARKS = {"failure": " (failed)", "partial": " (partly)"}


class Lesson(Entry, frozen=True, kw_only=True):
    """A summary, which has its task's id, an insight, or the pattern that worked."""

    kind: Literal["summary", "insight", "pattern"] = "summary"
    task: str = ""
    about: str = ""  # the task's goal, type, domain, context, errors and decisions
    revision: int = 0

    verbatim: ClassVar[tuple[str, ...]] = ("task",)

    @property
    def caption(self) -> str | None:
        if self.kind != "insight":
            return None
        return "Insight from a FAILED task" if self.metadata.get("outcome") == "failure" else "Insight"

    @property
    def keywords(self) -> str:
        return self.about

    def labels(self) -> Iterable[str]:
        return (self.task,)


def _ends(moves: Sequence[Move], most: int) -> Sequence[Move]:
    """Those that a lesson names: of many, the first few and the last."""
    return moves if len(moves) <= most else [*moves[: most // 4], *moves[most // 4 - most :]]


def sequence(moves: Sequence[Move], most: int = _QUOTED_CHANGES, refuted: Iterable[Move] | None = None) -> str:
    """Moves in order. If the `refuted` are given, it says which went badly."""
    unhelpful = set(refuted or ())

    def mark(move: Move) -> str:
        if refuted is None or not move.is_last_part:
            return ""
        outcome = "failure" if move.has_failed else move.step.outcome or ""
        return _MARKS.get(outcome, " (did not help)" if move in unhelpful else "")

    parts = [move.text + mark(move) for move in _ends(moves, most)]
    if len(moves) > most:
        parts.insert(most // 4, f"({len(moves) - most} more)")
    return " → ".join(parts)


def sources(task: Task, moves: Iterable[Move], decisions: Iterable[Decision] = ()) -> tuple[str, ...]:
    """The task, the parts of it that a text quotes, and the messages behind those. The text goes with any of them."""
    of_steps = [id for move in moves for id in (*move.step.sources, move.step.id)]
    return tuple(dict.fromkeys([task.id, *of_steps, *(decision.id for decision in decisions)]))


def filter_fields(task: Task) -> dict[str, Any]:
    """What `where` sees of a task. Its context is there both key by key and as `context`."""
    described = {"task_id": task.id, "outcome": task.outcome, "type": task.type, "domain": task.domain}
    context = {**task.context, "context": task.context} if task.context else {}
    return {**context, **task.metadata, **{key: value for key, value in described.items() if value}}


def _metadata(task: Task, kind: str) -> dict[str, Any]:
    """A context may be as large as metadata may, so its largest values are left out until it fits."""
    keys = sorted(task.context, key=lambda key: len(str(task.context[key])))
    while keys:
        fitting = task.replace(context={key: task.context[key] for key in keys})
        with contextlib.suppress(InvalidInput):
            return dict(check_json({**filter_fields(fitting), "kind": kind}, "metadata", limits.METADATA_BYTES))
        keys = keys[: len(keys) * 3 // 4]
    return {**filter_fields(task.replace(context={})), "kind": kind}


def _troubles(found: Findings) -> list[Move]:
    """A move for each different error: those that were fixed, then other failures, then errors that were only seen."""
    fixed = [recovery.failure for recovery in found.recoveries]
    others = sorted(found.moves, key=lambda move: (not _is_setback(move), not move.has_failed))
    by_error: dict[str, Move] = {}
    for move in [*fixed, *others]:
        if len(by_error) < _INDEXED_ERRORS and not move.was_not_applied and not move.path and move.error:
            by_error.setdefault(error_key(move.error), move)
    return list(by_error.values())


def _is_setback(move: Move) -> bool:
    return move.has_failed and move.role != "look"


def _advice(task: Task, found: Findings, troubles: Sequence[Move]) -> tuple[list[str], list[Move]]:
    """The lines that say what to do and what not, and the moves that they quote."""
    fixed = {recovery.failure for recovery in found.recoveries}
    met = [move for move in troubles if move in fixed or _is_setback(move)]
    shown = ([move for move in met if move in fixed] or met)[:_SHOWN_ERRORS]
    lines = ["Error: " + re.sub(r"(?i)^error: ", "", move.error) for move in shown]
    quoted = list(_ends(found.fix, _QUOTED_CHANGES))
    if found.fix:
        lines.append(f"{'What worked' if task.outcome == 'success' else 'Fixed on the way'}: {sequence(found.fix)}")
    elif found.flaky:
        lines.append(f"Passed when run again, with no change: {found.flaky[-1].text}")
        quoted.append(found.flaky[-1])

    attempts = {sequence(moves): (moves, run) for moves, run in found.refuted}
    avoided = []
    for text, (moves, run) in list(attempts.items())[-_SHOWN_ATTEMPTS:]:
        avoided.append(f"{text} (gave: {clip(run.error, 160)})" if run.error else text)
        quoted += [*_ends(moves, _QUOTED_CHANGES), run]
    if avoided:
        lines.append(f"Avoid: {'; '.join(avoided)}")
    for decision in task.decisions[-_SHOWN_DECISIONS:]:
        reason = f" ({clip(decision.rationale, 160)})" if decision.rationale else ""
        lines.append(f"Decided: {clip(decision.choice, 160)}{reason}")
    return lines, quoted


def lessons(task: Task, now: datetime) -> Iterator[Lesson]:
    """What a whole task teaches. One with no goal and nothing to tell leaves only its insights."""
    goal, found = clip(task.goal or "", 1000), task.findings()
    troubles, decisions = _troubles(found), task.decisions[-_INDEXED_DECISIONS:]
    about = clip(" ".join(map(str, filter(None, [task.type, task.domain, *task.context.values(), *task.tags]))), 1000)
    clues = [line for move in troubles for line in move.errors[:_LINES_PER_ERROR]]
    clues += [clip(" ".join([one.choice, one.rationale or "", *one.alternatives]), 400) for one in decisions]
    base = Lesson(id=task.id, content=task.content, at=task.ended_at or now, created_at=now, thread=task.thread)

    def lesson(kind: str, number: int, content: str, tag: str | None = None) -> Lesson:
        return base.replace(
            id=task.id if kind == "summary" else digest(task.id, kind, str(number)).hex(),
            content=content,
            metadata=_metadata(task, kind),
            tags=tuple(dict.fromkeys(filter(None, [*task.tags, tag]))),
            sources=(task.id,),
            kind=kind,
            task=task.id,
            about=f"{goal} {about}",
            revision=REVISION,
        )

    def account(
        kind: str, lines: list[str], quoted: Sequence[Move], unsaid: str = "", tag: str | None = None
    ) -> Iterator[Lesson]:
        heading = ": ".join(filter(None, [_HEADINGS[task.outcome], goal])) if task.outcome else task.content
        lines = [f"Verdict: {clip(task.verdict, 1000)}", *lines] if task.verdict else lines
        if goal or lines or not task.outcome:
            content = "\n".join([heading, *lines])
            keywords = " ".join([about, unsaid, *(clue for clue in clues if clue not in content)]).strip()
            drawn_from = sources(task, [*quoted, *troubles], decisions)
            yield lesson(kind, 0, content, tag).replace(about=keywords, sources=drawn_from)

    advice, advised = _advice(task, found, troubles)
    refuted = [move for moves, _ in found.refuted for move in moves]
    steps, listed = sequence(found.moves, _QUOTED_STEPS, refuted), _ends(found.moves, _QUOTED_STEPS)
    if task.outcome == "failure" or (advice and task.outcome != "success"):
        # The prompt shows this summary, where a list of all the steps would read as advice.
        yield from account("summary", advice, [*advised, *listed], unsaid=steps)
    else:
        yield from account("summary", [f"Steps: {steps}"] if steps else [], listed)
    for number, insight in enumerate(task.insights):
        yield lesson("insight", number, insight, task.final_emotion)
    if task.outcome == "success":
        yield from account("pattern", advice, advised, tag="breakthrough" if task.breakthrough_at else None)


def progress(task: Task, latest: Sequence[Step]) -> Entry:
    """An open task, for the prompt."""
    lines = [f"In progress: {clip(task.goal, 1000)}" if task.goal else "In progress"]
    if latest:
        moves = [move for step in latest for move in moves_of(step)]
        lines.append(f"Latest steps, up to number {latest[-1].number}: {sequence(moves, _QUOTED_STEPS, ())}")
    return Entry(id=task.id, content="\n".join(lines), at=task.at, created_at=task.created_at)


def open_error(latest: Sequence[Step]) -> str:
    """The last error in these steps that no later one has got past."""
    failing: dict[str, str] = {}
    for move in (move for step in latest for move in moves_of(step)):
        failing.pop(move.key, None)
        if _is_setback(move) and not move.was_not_applied:
            failing[move.key] = move.error
    return next(reversed(failing.values()), "")
