"""The block that tracks tasks."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Unpack, cast

import attrs

from crux_memory.blocks.base import ImportAction, overdue
from crux_memory.blocks.scope import BlockScope
from crux_memory.blocks.settings import setting
from crux_memory.blocks.tasks import calls, lessons
from crux_memory.blocks.tasks.model import (
    NO_GOAL,
    Decision,
    EndFields,
    Outcome,
    Step,
    StepFields,
    Task,
    TaskFields,
    check_outcome,
)
from crux_memory.blocks.tasks.reading import TaskReading
from crux_memory.blocks.tasks.tools import task_tools
from crux_memory.blocks.tasks.tracking import Tracked
from crux_memory.errors import Declined, InvalidInput
from crux_memory.llm.tools import Tool
from crux_memory.model.entries import Entry, EntryFields, new_entry
from crux_memory.model.turns import Turn
from crux_memory.support.async_bridge import twin
from crux_memory.support.times import Duration, to_duration
from crux_memory.support.validation import (
    check_keywords,
    check_names,
)


@attrs.frozen(slots=False, eq=False, repr=False)
class TaskEpisodes(TaskReading):
    """Whole tasks, so that an agent facing a similar one is told what worked and what did not.

    `get`, `list` and `count` deal in tasks. `recall` deals in the lessons that finished tasks leave.
    """

    #: How long after a task ended its lessons stay, once the task itself has been evicted.
    lesson_retention: Duration | None = setting("lesson_retention", None, to_duration)

    priority = 45
    title = "Relevant past tasks"
    purpose = "tasks"

    def start(self, scope: BlockScope, goal: str | None = None, **fields: Unpack[TaskFields]) -> Task:
        """Open a task, with any of `type`, `domain`, `complexity`, `context`, `tags`, `emotion` and `parent`."""
        storage, new = self._storage(scope), _new_task(scope, goal, fields)

        def step() -> Task:
            task = scope.screen(new)
            if task.parent:
                storage.touch(storage.require(task.parent))
            storage.save(task, is_new_content=True)
            self.report(scope, "start", [task.id])
            return task.with_steps(())

        return scope.atomically(step)

    def active(self, scope: BlockScope) -> Task | None:
        """The thread's innermost open task."""
        started, storage = time.perf_counter(), self._storage(scope)
        task = storage.active()
        self.report(scope, "active", [task.id] if task else [], started)
        return storage.whole(task) if task else None

    def ensure(self, scope: BlockScope, goal: str | None = None, **fields: Unpack[TaskFields]) -> Task:
        """The active task, or else a new one. Racing callers get the same."""
        self._storage(scope)  # these two refuse bad arguments, even if there is an active task
        _new_task(scope, goal, fields)
        return scope.atomically(lambda: self.active(scope) or self.start(scope, goal, **fields))

    def track(self, scope: BlockScope, goal: str | None = None, **fields: Unpack[TaskFields]) -> Tracked:
        """A task for the length of a `with` block. An exception ends it as a failure."""
        return Tracked(self, scope, lambda: self.start(scope, goal, **fields))

    def log_step(self, scope: BlockScope, id: str, action: str, **fields: Unpack[StepFields]) -> Step:
        """Add a step, with any of `outcome`, `tool`, `output`, `reasoning`, `latency_ms`, `entropy` and `emotion`."""
        storage = self._storage(scope)
        check_keywords(fields, StepFields)
        new = scope.screen(new_entry(Step, action, scope.now(), scope.thread, {**fields, "id": "new"}))

        def step() -> Step:
            self.report(scope, "log_step", [id])
            return storage.add_step(storage.resume(id), new)

        return scope.atomically(step)

    def log_decision(
        self, scope: BlockScope, id: str, choice: str, *, rationale: str | None = None, alternatives: Iterable[str] = ()
    ) -> Decision:
        storage, fields = self._storage(scope), {"rationale": rationale, "alternatives": alternatives, "sources": [id]}
        decision = scope.screen(new_entry(Decision, choice, scope.now(), scope.thread, fields))

        def step() -> Decision:
            storage.touch(storage.resume(id))
            storage.decisions.add(decision)
            self.report(scope, "log_decision", [id])
            return decision

        return scope.atomically(step)

    def complete(self, scope: BlockScope, id: str, outcome: Outcome, **fields: Unpack[EndFields]) -> Task:
        """End a task, with any of `verdict`, `artifacts`, `quality`, `satisfaction` and `insights`."""
        storage, now = self._storage(scope), scope.now()
        check_outcome(outcome, "outcome")
        check_keywords(fields, EndFields)
        given = {
            name: [*value] if isinstance(value, Iterator) else value
            for name, value in fields.items()
            if value is not None
        }

        def step() -> Task:
            task = storage.resume(id)
            storage.next_number(task)
            ended = scope.screen(task.replace(ended_at=max(now, task.at), outcome=outcome, **given))
            ended = storage.whole(ended)
            storage.finish(ended)
            self.report(scope, "complete", [id])
            return ended

        return scope.atomically(step)

    def record(self, /, scope: BlockScope, content: str, *unnamed: Any, **fields: Any) -> Task:
        """Keep a task that is already over, and whose steps and outcome are not known."""
        check_keywords(fields, EntryFields)
        return self._storage(scope).whole(cast("Task", super().record(scope, content, *unnamed, **fields)))

    def draft_entry(self, scope: BlockScope, content: str, **fields: Any) -> Task:
        entry = super().draft_entry(scope, content, **fields)
        # A task stands alone: deleting a source must not take it without its steps.
        common = {name: getattr(entry, name) for name in Entry.__struct_fields__ if name != "sources"}
        return Task(**common, ended_at=entry.at).with_steps(())

    def save_entry(self, scope: BlockScope, entry: Entry, given: Mapping[str, Any]) -> Entry:
        self._storage(scope).finish(cast("Task", entry))
        return entry

    def capture(self, scope: BlockScope, turn: Turn) -> None:
        storage = self._storage(scope)
        task = storage.active() if any(message.calls or message.answers for message in turn) else None
        if task and calls.log_calls(scope, storage, task, turn):
            self.report(scope, "log_step", [task.id])

    def tag(self, scope: BlockScope, id: str, *, add: Iterable[str] = (), remove: Iterable[str] = ()) -> Task:
        added, removed = check_names(add, "tags"), check_names(remove, "tags")
        return self.update(
            scope, id, lambda task: task.replace(tags=[t for t in task.tags + added if t not in removed])
        )

    def update(self, scope: BlockScope, id: str, change: Callable[[Task], Entry]) -> Task:
        """Change a task's tags or metadata. The rest is a record of what happened."""
        storage = self._storage(scope)

        def step() -> Task:
            old = storage.require(id)
            new: Any = change(old) if callable(change) else None
            if not isinstance(new, Task) or new.replace(tags=old.tags, metadata=old.metadata) != old:
                raise InvalidInput("change must return task.replace(...) with other tags or metadata, and no more")
            new = scope.screen(new)
            storage.save(new, is_new_content=True)
            whole, shelf = storage.whole(storage.settled(new)), storage.lessons(old.archived)
            for lesson in lessons.lessons(whole, scope.now()):
                if stored := shelf.get(lesson.id):
                    with contextlib.suppress(Declined):
                        shelf.put(scope.screen(lesson.replace(at=stored.at, created_at=stored.created_at)))
            self.report(scope, "update", [id])
            return whole

        return scope.atomically(step)

    def archive(self, scope: BlockScope, id: str) -> None:
        """Take a task and its lessons out of recall, prompts, patterns and default lists."""
        self._set_archived(scope, id, True)

    def restore(self, scope: BlockScope, id: str) -> None:
        self._set_archived(scope, id, False)

    def _set_archived(self, scope: BlockScope, id: str, archived: bool) -> None:
        storage = self._storage(scope)

        def step() -> None:
            task = storage.require(id)
            if task.archived != archived:
                storage.set_archived(task, archived)
                for lesson in storage.lessons().find(id):
                    self._redrawing(scope).expect(lesson)
                self.report(scope, "archive" if archived else "restore", [id])

        scope.atomically(step)

    def find_entry(self, scope: BlockScope, id: str) -> Task | None:
        storage = self._storage(scope)
        task = storage.tasks.get(id)
        return storage.settled(task) if task else None

    def discard_entry(self, scope: BlockScope, entry: Entry) -> None:
        storage = self._storage(scope)
        storage.remove(storage.require(entry.id))

    def overdue(self, scope: BlockScope) -> Sequence[Task]:
        """Open and archived tasks are never evicted."""
        if self.retention is None and self.max_entries is None:
            return []
        storage = self._storage(scope)
        ended = [task for task in map(storage.settled, storage.tasks.find("listed")) if task.completed]
        return overdue(ended, scope.now(), self.retention, self.max_entries)

    def sweep(self, scope: BlockScope, *, dry_run: bool = False) -> int:
        evicted = super().sweep(scope, dry_run=dry_run)
        if self.lesson_retention is not None:
            evicted += self._storage(scope).evict_orphans(self.lesson_retention, dry_run=dry_run)
        return evicted

    def on_import(self, scope: BlockScope, shelf: str, entry: Entry) -> ImportAction:
        storage = self._storage(scope)
        if storage.has_moved_on(entry):
            return "write"
        if storage.has_archived_or_not(entry):
            return "skip"
        self._redrawing(scope).expect(entry)
        return super().on_import(scope, shelf, entry)

    def host_tools(self, scope: BlockScope) -> Iterable[Tool]:
        return task_tools(self, scope)

    astart = twin(start)
    aactive = twin(active)
    aensure = twin(ensure)
    alog_step = twin(log_step)
    alog_decision = twin(log_decision)
    acomplete = twin(complete)
    arecord = twin(record)
    atag = twin(tag)
    aupdate = twin(update)
    aarchive = twin(archive)
    arestore = twin(restore)


def _new_task(scope: BlockScope, goal: str | None, fields: TaskFields) -> Task:
    check_keywords(fields, TaskFields)
    return new_entry(Task, NO_GOAL if goal is None else goal, scope.now(), scope.thread, fields).checked()
