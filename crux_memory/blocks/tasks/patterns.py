"""What recurs across tasks, found by counting."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from statistics import fmean
from typing import Any, ClassVar, Literal

import attrs

from crux_memory.blocks.tasks import lessons
from crux_memory.blocks.tasks.model import Task
from crux_memory.blocks.tasks.moves import Move, tool_role, tool_words
from crux_memory.blocks.tasks.outputs import error_key
from crux_memory.blocks.tasks.vocabulary import SHELL_TOOLS
from crux_memory.model.entries import Entry
from crux_memory.model.results import SlicingList, data_frame
from crux_memory.support import display
from crux_memory.support.hashing import digest

_LONGEST_SEQUENCE = 6
_MOST_TOOLS, _MOST_RECOVERIES = 200, 20  # per task, from its end
_MOST_CHANGES = 4  # of one recovery
#: A run tells tasks apart no longer once this share of them has it, if they are at least this many.
_SHARED_BY_ALL, _FEWEST_TO_COMPARE = 0.95, 3


class Trace(Entry, frozen=True, kw_only=True):
    """All that patterns need of a finished task. `content` is its outcome."""

    task: str
    tools: tuple[str, ...] = ()
    recoveries: tuple[tuple[str, str], ...] = ()
    #: How many steps it was drawn from. Release 0.1.0 did not say.
    step_count: int | None = None

    verbatim: ClassVar[tuple[str, ...]] = ("content", "task")

    def labels(self) -> Iterable[str]:
        return (self.task,)


def trace(task: Task, now: datetime) -> Trace:
    recoveries = task.findings().recoveries[-_MOST_RECOVERIES:]
    quoted = [move for recovery in recoveries for move in (recovery.failure, *recovery.fix[-_MOST_CHANGES:])]
    return Trace(
        id=digest(task.id, "trace").hex(),
        content=task.outcome or "",
        at=now,
        created_at=now,
        sources=lessons.sources(task, quoted),
        task=task.id,
        tools=tuple(tool for tool, _ in itertools.groupby(step.tool for step in task.steps if step.tool))[
            -_MOST_TOOLS:
        ],
        recoveries=tuple(
            (recovery.failure.error or _gist([recovery.failure]), _gist(recovery.fix[-_MOST_CHANGES:]))
            for recovery in recoveries
        ),
        step_count=len(task.steps),
    )


def _gist(moves: Sequence[Move]) -> str:
    return " → ".join(move.text.removesuffix(f" [{move.step.tool}]") for move in moves)


@attrs.frozen
class Pattern:
    """A run of tools or, for a recovery, the error and what fixed it."""

    kind: Literal["sequence", "recovery"]
    steps: tuple[str, ...]
    tasks: tuple[str, ...] = attrs.field(repr=lambda ids: f"<{len(ids):,} ids>")
    successes: int

    def _repr_html_(self) -> str:
        return display.report("task_patterns", [self])

    @property
    def success_rate(self) -> float:
        return self.successes / len(self.tasks)

    @property
    def score(self) -> float:
        """The lower end of the 95% Wilson interval of the success rate, so that nine of ten beats one of one."""
        count, rate, z = len(self.tasks), self.success_rate, 1.96
        margin = z * math.sqrt(rate * (1 - rate) / count + z * z / (4 * count * count))
        return max((rate + z * z / (2 * count) - margin) / (1 + z * z / count), 0)


class Patterns(SlicingList[Pattern]):
    """A plain list that shows as a table in a notebook."""

    def _repr_html_(self) -> str:
        return display.report("task_patterns", self)

    def to_pandas(self) -> Any:
        columns = ("kind", "steps", "tasks", "successes", "success_rate", "score")
        return data_frame({column: [getattr(pattern, column) for pattern in self] for column in columns})


def _runs(tools: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    for length in range(1 + (len(tools) > 1), _LONGEST_SEQUENCE + 1):
        yield from (tools[start : start + length] for start in range(len(tools) - length + 1))


def find(traces: Sequence[Trace], min_tasks: int) -> Patterns:
    """Best first. A run of tools is left out if a longer one that holds it has the same tasks."""
    support: dict[tuple[Literal["sequence", "recovery"], tuple[str, ...]], dict[str, bool]] = {}
    first_wording: dict[tuple[str, ...], tuple[str, ...]] = {}
    for one in traces:
        for steps in _runs(one.tools):
            support.setdefault(("sequence", steps), {})[one.task] = one.content == "success"
        for recovery in one.recoveries:
            error, fix = recovery
            steps = first_wording.setdefault((error_key(error) or error, error_key(fix) or fix), recovery)
            support.setdefault(("recovery", steps), {})[one.task] = one.content == "success"
    covered = {
        (kind, part)
        for (kind, steps), tasks in support.items()
        for part in (steps[1:], steps[:-1])
        if support.get((kind, part)) == tasks
    }
    found = [
        Pattern(*key, tuple(tasks), sum(tasks.values()))
        for key, tasks in support.items()
        if key not in covered and len(tasks) >= min_tasks
    ]
    with_tools = sum(bool(one.tools) for one in traces)
    found.sort(key=lambda one: (_routine(one, with_tools), -one.score, -len(one.tasks), one.kind, one.steps))
    return Patterns(found)


def _routine(pattern: Pattern, task_count: int) -> int:
    """2 for a run that all tasks share, 1 for one of only reading, editing and the shell, and 0 for the rest."""
    if pattern.kind == "recovery":
        return 0
    if len(pattern.tasks) >= max(_SHARED_BY_ALL * task_count, _FEWEST_TO_COMPARE):
        return 2
    return all(
        tool_role(tool) in ("look", "edit") or SHELL_TOOLS.intersection(tool_words(tool)) for tool in pattern.steps
    )


@attrs.frozen
class Stats:
    total: int
    successes: int
    #: Over the tasks that have one; None if none does.
    mean_duration: timedelta | None
    mean_quality: float | None
    breakthrough_rate: float

    def _repr_html_(self) -> str:
        return display.report("task_stats", self)

    def to_pandas(self) -> Any:
        return data_frame([attrs.asdict(self)])


def stats(tasks: Sequence[Task]) -> Stats:
    seconds = [task.duration.total_seconds() for task in tasks if task.duration is not None]
    qualities = [task.quality for task in tasks if task.quality is not None]
    return Stats(
        total=len(tasks),
        successes=sum(task.outcome == "success" for task in tasks),
        mean_duration=timedelta(seconds=fmean(seconds)) if seconds else None,
        mean_quality=fmean(qualities) if qualities else None,
        breakthrough_rate=sum(task.breakthrough_at is not None for task in tasks) / max(len(tasks), 1),
    )
