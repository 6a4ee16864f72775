"""How one scope's tasks are stored, and when they time out."""

import contextlib
import functools
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any, cast

from crux_memory import limits
from crux_memory.blocks.base import overdue
from crux_memory.blocks.block import Block
from crux_memory.blocks.scope import BlockScope
from crux_memory.blocks.shelf import Shelf
from crux_memory.blocks.side_shelf import SideShelf
from crux_memory.blocks.tasks import lessons, patterns
from crux_memory.blocks.tasks.lessons import Lesson
from crux_memory.blocks.tasks.model import Decision, Step, Task
from crux_memory.blocks.tasks.patterns import Trace
from crux_memory.errors import Conflict, Declined, InvalidInput, NotFound
from crux_memory.model.entries import E, Entry
from crux_memory.support.hashing import digest
from crux_memory.support.times import Duration
from crux_memory.support.validation import check_name


class TaskShelves(Block):
    """The storage of a task block. The ranked entries are the lessons. The block's own sweep sees to all of these."""

    entry_type = Lesson
    counts_entries = False

    task_shelf = SideShelf(Task, name="tasks", counts=True, expires=False)
    step_shelf = SideShelf(Step, name="steps", expires=False)
    decision_shelf = SideShelf(Decision, name="decisions", expires=False)
    trace_shelf = SideShelf(Trace, name="traces", expires=False)
    archived_traces = SideShelf(Trace, name="archived traces", expires=False)
    archived_lessons = SideShelf(Lesson, name="archived lessons", expires=False)
    #: Holds one note from when an import brings outdated lessons until they have been drawn again.
    redraw_notes = SideShelf(Entry, name="lessons to redraw", expires=False)


class TaskStorage:
    """Tasks pass through here without their steps, unless a method says "whole"."""

    def __init__(self, block: TaskShelves, scope: BlockScope, timeout: timedelta) -> None:
        self._block, self._scope, self._timeout = block, scope, timeout
        self.tasks, self.steps = block.task_shelf(scope), block.step_shelf(scope)

    @property
    def decisions(self) -> Shelf[Decision]:
        return self._block.decision_shelf(self._scope)

    def lessons(self, archived: bool = False) -> Shelf[Lesson]:
        if archived:
            return self._block.archived_lessons(self._scope)
        return cast("Shelf[Lesson]", self._block.shelf(self._scope))

    def traces(self, archived: bool = False) -> Shelf[Trace]:
        return self._block.archived_traces(self._scope) if archived else self._block.trace_shelf(self._scope)

    def require(self, id: str) -> Task:
        if task := self.tasks.get(check_name(id, "id")):
            return task
        raise NotFound(f"the task episode {id!r} was not found in this namespace")

    def whole(self, task: Task) -> Task:
        decisions = tuple(self.decisions.find(task.id)[::-1])
        return task.with_steps(self.steps.series(task.id)[::-1]).replace(decisions=decisions)

    def save(self, task: Task, *, is_new_content: bool = False) -> None:
        write = self.tasks.put if is_new_content else self.tasks.rewrite
        write(task.replace(steps=(), decisions=(), journey=()))

    def settled(self, task: Task) -> Task:
        """The task as it stands now: abandoned, if it has been idle for too long."""
        last = None if task.completed else self._idle_since(task)
        if last is None:
            return task
        return task.replace(ended_at=last, outcome="abandoned", timed_out=True)

    def _idle_since(self, task: Task) -> datetime | None:
        """Its last activity, if that is too long ago. Work on a child is work on the parent."""
        last, family, cutoff = task.at, [task], self._scope.now() - self._timeout
        while family and last <= cutoff:
            member = family.pop()
            last = max(last, member.touched_at or member.at, member.ended_at or member.at)
            if last <= cutoff and not member.completed:
                last = max([last, *(step.at for step in self.steps.series(member.id, 1))])
                family += self.tasks.find(f"parent {member.id}")
        return last if last <= cutoff else None

    def each(self, label: str) -> Iterator[Task]:
        """The settled tasks that have a label, newest first. Time-outs met on the way are stored."""
        for stored in self.tasks.each(label):
            task = self.settled(stored)
            if task.completed and not stored.completed:
                self._scope.if_writable(functools.partial(self._store_time_out, task.id))
            yield task

    def _store_time_out(self, id: str) -> None:
        stored = self.tasks.get(id)
        if stored and not stored.completed and self.settled(stored).completed:
            self.save(self.whole(self.settled(stored)))
            self._block.report(self._scope, "time_out", [id])

    def active(self) -> Task | None:
        """A child starts after its parent, so the newest open task is the innermost."""
        return next((task for task in self.each(f"open in {self._scope.thread or ''}") if not task.completed), None)

    def resume(self, id: str) -> Task:
        """An open task, for more work on it. That takes back a time-out, and those of its ancestors."""
        task = self.require(id)
        if task.archived:
            raise Conflict(f"the task {id!r} is archived; restore it first")
        if task.completed and not task.timed_out:
            raise Conflict(f"the task {id!r} is already complete")
        parent = self.tasks.get(task.parent) if task.parent else None
        return self.touch(task) if task.timed_out or (parent and parent.timed_out) else task

    def touch(self, task: Task) -> Task:
        """Note activity on a task that is open or timed out, and return it open."""
        now, touched = self._scope.now(), []
        member: Task | None = task
        while member and (not member.completed or member.timed_out):
            touched.append(
                member.replace(touched_at=now, ended_at=None, outcome=None, timed_out=False, final_emotion=None)
            )
            self.save(touched[-1])
            parent = self.tasks.get(member.parent) if member.parent else None
            member = parent if parent and parent.timed_out else None
        return touched[0] if touched else task

    def _step_id(self, task: Task, number: int) -> str:
        return f"{digest(task.id).hex()}:{number}"

    def next_number(self, task: Task) -> int:
        """Whoever asks expects that number to stay free, so a racing step makes their write run again."""
        number = self.steps.last_number(task.id) + 1
        while self.steps.get(self._step_id(task, number)):
            number += 1
        return number

    def add_step(self, task: Task, step: Step) -> Step:
        if (number := self.next_number(task)) > limits.STEPS:
            raise InvalidInput(f"a task is limited to {limits.STEPS:,} steps; complete this one and start another")
        step = step.replace(id=self._step_id(task, number), number=number)
        self.steps.place(step, task.id, number)
        return step

    def finish(self, task: Task) -> None:
        """Store a whole task that has ended, with what it teaches."""
        self.save(task, is_new_content=True)
        for lesson in lessons.lessons(task, self._scope.now()):
            with contextlib.suppress(Declined):
                self.lessons().put(self._scope.screen(lesson))
        if task.outcome not in (None, "abandoned"):
            self.traces().put(patterns.trace(task, self._scope.now()))

    def current_traces(self) -> Iterator[Trace]:
        """The traces, each drawn afresh if its task has other steps than it was drawn from."""
        for trace in self.traces().newest():
            task = self.tasks.get(trace.task)
            steps = self.steps.series(task.id)[::-1] if task else []
            is_stale = task is not None and len(steps) != trace.step_count
            yield patterns.trace(task.replace(steps=tuple(steps)), trace.at) if task and is_stale else trace

    def set_archived(self, task: Task, archived: bool) -> None:
        self.save(task.replace(archived=archived))
        _move(task.id, self.lessons(task.archived), self.lessons(archived))
        _move(task.id, self.traces(task.archived), self.traces(archived))

    def remove(self, task: Task) -> None:
        """Remove a task with its steps, decisions and summary. Its children lose their parent."""
        for step in self.steps.series(task.id):
            self.steps.remove(step.id)
        for decision in self.decisions.find(task.id):
            self.decisions.remove(decision.id)
        for child in self.tasks.find(f"parent {task.id}"):
            self.save(child.replace(parent=None))
        self.lessons(task.archived).remove(task.id)
        self.tasks.remove(task.id)

    def evict_orphans(self, retention: Duration, *, dry_run: bool) -> int:
        """Evict what evicted tasks have left, once it is older than `retention`. Returns the count of lessons."""

        def evict_from(shelf: Shelf[Lesson] | Shelf[Trace]) -> int:
            expired: list[Any] = overdue(shelf.each(), self._scope.now(), retention, None)
            return shelf.evict([entry for entry in expired if not self.tasks.get(entry.task)], dry_run=dry_run)

        for archived in (False, True):
            evict_from(self.traces(archived))
        return evict_from(self.lessons()) + evict_from(self.lessons(archived=True))

    def has_moved_on(self, exported: Entry) -> bool:
        """Whether an exported task or step has ended since an earlier import stored it."""
        if isinstance(exported, Task):
            task = self.tasks.get(exported.id)
            has_ended = exported.completed and not exported.timed_out
            return task is not None and has_ended and (not task.completed or task.timed_out)
        if isinstance(exported, Step):
            step = self.steps.get(exported.id)
            return step is not None and step.outcome is None and exported.outcome is not None
        return False

    def has_archived_or_not(self, exported: Entry) -> bool:
        """Whether a lesson or a trace is here, on either side of the archive."""
        if isinstance(exported, Lesson):
            return any(self.lessons(archived).get(exported.id) for archived in (False, True))
        return isinstance(exported, Trace) and any(self.traces(archived).get(exported.id) for archived in (False, True))


def _move(task: str, source: Shelf[E], target: Shelf[E]) -> None:
    for entry in source.find(task)[::-1]:
        source.remove(entry.id)
        target.rewrite(entry)
