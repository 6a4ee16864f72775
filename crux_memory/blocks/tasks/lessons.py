"""The memories that a finished task leaves for recall and the prompt."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import ClassVar, Literal

from crux_memory.blocks.tasks.model import Step, Task
from crux_memory.model.entries import Entry
from crux_memory.support.hashing import digest

_QUOTED_STEPS = 20
_HEADINGS = {"success": "Succeeded", "partial": "Partly done", "failure": "FAILED", "abandoned": "Abandoned"}
_MARKS = {"failure": " (failed)", "partial": " (partly)"}


class Lesson(Entry, frozen=True, kw_only=True):
    """A summary, which has its task's id, an insight, or the pattern that worked."""

    kind: Literal["summary", "insight", "pattern"] = "summary"
    task: str = ""
    about: str = ""  # the task's goal, type, domain and context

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


def clip(text: str, most: int = 240) -> str:
    text = " ".join(text[: 2 * most].split())
    return text if len(text) <= most else f"{text[:most]}…"


def quoted(steps: Sequence[Step]) -> Sequence[Step]:
    """The steps that a lesson names: of a long task, the first few and the last."""
    return steps if len(steps) <= _QUOTED_STEPS else [*steps[:5], *steps[5 - _QUOTED_STEPS :]]


def sequence(steps: Sequence[Step], marked: bool = True) -> str:
    parts = [_described(step) + (_MARKS.get(step.outcome or "", "") if marked else "") for step in quoted(steps)]
    if len(steps) > len(parts):
        parts.insert(5, f"({len(steps) - len(parts)} more)")
    return " → ".join(parts)


def _described(step: Step) -> str:
    return clip(step.action) + (f" [{step.tool}]" if step.tool and not step.action.startswith(step.tool) else "")


def sources(task: Task, *groups: Sequence[Step]) -> tuple[str, ...]:
    """The task, and the captured messages behind these steps: text that quotes a message must go with it.

    A step that was logged in another thread is a source too, since it can be deleted without the task.
    """
    steps = [step for group in groups for step in group]
    messages = [id for step in steps for id in step.sources]
    from_elsewhere = [step.id for step in steps if step.thread not in (None, task.thread)]
    return tuple(dict.fromkeys([task.id, *messages, *from_elsewhere]))


def lessons(task: Task, now: datetime) -> Iterator[Lesson]:
    goal, worked = clip(task.content, 1000), task.working_steps
    fine = {step.action for step in worked}  # such as a test that failed, and later passed
    failed = [step for step in task.failed_attempts if step.action not in fine]
    about = clip(" ".join(map(str, filter(None, [task.type, task.domain, *task.context.values(), *task.tags]))), 1000)
    described = {"task_id": task.id, "outcome": task.outcome, "type": task.type, "domain": task.domain}
    base = Lesson(id=task.id, content=task.content, at=task.ended_at or now, created_at=now, thread=task.thread)

    def lesson(
        kind: str, number: int, lines: Iterable[object], tags: Iterable[object], *drawn: Sequence[Step]
    ) -> Lesson:
        return base.replace(
            id=task.id if kind == "summary" else digest(task.id, kind, str(number)).hex(),
            content="\n".join(map(str, filter(None, lines))),
            metadata={**task.metadata, **{key: value for key, value in described.items() if value}, "kind": kind},
            tags=tuple(dict.fromkeys(filter(None, [*task.tags, *tags]))),
            sources=sources(task, *map(quoted, drawn)),
            kind=kind,
            task=task.id,
            about=f"{goal} {about}" if kind == "insight" else about,
        )

    heading = f"{_HEADINGS[task.outcome]}: {goal}" if task.outcome else task.content
    verdict = task.verdict and f"Verdict: {clip(task.verdict, 1000)}"
    steps = task.steps and f"{'Avoid repeating' if task.outcome == 'failure' else 'Steps'}: {sequence(task.steps)}"
    yield lesson("summary", 0, [heading, verdict, steps], (), task.steps)
    for number, insight in enumerate(task.insights):
        yield lesson("insight", number, [insight], [task.final_emotion])
    if task.outcome == "success":
        lines = [
            heading,
            verdict,
            worked and f"What worked: {sequence(worked)}",
            failed and f"Avoid: {sequence(failed, False)}",
        ]
        yield lesson("pattern", 0, lines, [task.breakthrough_at and "breakthrough"], worked, failed)


def progress(task: Task, latest: Sequence[Step]) -> Entry:
    """An open task, for the prompt."""
    steps = f"\nLatest steps, up to number {latest[-1].number}: {sequence(latest)}" if latest else ""
    return Entry(
        id=task.id, content=f"In progress: {clip(task.content, 1000)}{steps}", at=task.at, created_at=task.created_at
    )
