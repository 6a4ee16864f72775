"""The half of the task block that reads: tasks, figures, lessons and the prompt's section."""

import itertools
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Unpack, cast

import attrs

from crux_memory.blocks.base import Offer
from crux_memory.blocks.scope import BlockScope
from crux_memory.blocks.settings import setting
from crux_memory.blocks.tasks import lessons
from crux_memory.blocks.tasks import patterns as learning
from crux_memory.blocks.tasks.lessons import Lesson
from crux_memory.blocks.tasks.model import (
    Outcome,
    Step,
    Task,
    check_outcome,
)
from crux_memory.blocks.tasks.redrawing import Redrawing
from crux_memory.blocks.tasks.storage import TaskShelves, TaskStorage
from crux_memory.model.entries import Hit
from crux_memory.model.filters import parse_where
from crux_memory.model.offers import Offered
from crux_memory.model.results import Results
from crux_memory.recall.selection import RecallOptions
from crux_memory.support.async_bridge import twin
from crux_memory.support.times import Duration, When, to_bounds, to_duration
from crux_memory.support.validation import (
    check_count,
    check_name,
    check_names,
    one_of,
)

_SHOWN_STEPS = 5
_RECENT_LESSONS = 10


@attrs.frozen(slots=False, eq=False, repr=False)
class TaskReading(TaskShelves):
    #: How long a task may be idle before it counts as abandoned.
    timeout: Duration = setting("timeout", "30m", to_duration)

    def _storage(self, scope: BlockScope) -> TaskStorage:
        return TaskStorage(self, scope, to_duration(self.timeout, "timeout"))

    def _redrawing(self, scope: BlockScope) -> Redrawing:
        return Redrawing(self._storage(scope), self.redraw_notes(scope), scope)

    def get(self, scope: BlockScope, id: str) -> Task:
        """The whole task."""
        started, storage = time.perf_counter(), self._storage(scope)
        task = storage.whole(storage.settled(storage.require(id)))
        self.report(scope, "get", [id], started)
        return task

    def list(
        self,
        scope: BlockScope,
        *,
        limit: int | None = None,
        offset: int = 0,
        completed: bool | None = None,
        outcome: Outcome | None = None,
        where: Mapping[str, Any] | None = None,
        archived: bool = False,
        parent: str | None = None,
        type: str | None = None,
        domain: str | None = None,
        tags: Iterable[str] | None = None,
        since: When | None = None,
        until: When | None = None,
    ) -> Results[Task]:
        """Whole tasks that pass every filter given, newest first. `since` and `until` bound the start."""
        started, storage, offset = time.perf_counter(), self._storage(scope), check_count(offset, "offset")
        wanted = [
            f"{name} {check_name(value, name)}"
            for name, value in (("parent", parent), ("type", type), ("domain", domain))
            if value
        ]
        one_of(None, True, False)(completed, "completed")
        if outcome is not None:
            check_outcome(outcome, "outcome")
        condition = parse_where(where)
        wanted += [f"tag {tag}" for tag in check_names(tags, "tags")]
        if completed is False and not archived:
            wanted.append("open")
        wanted.append("archived" if archived else "listed")
        first, last = to_bounds(since, until)
        tasks = (
            task
            for task in itertools.takewhile(lambda task: not first or task.at >= first, storage.each(wanted[0]))
            if set(task.labels()).issuperset(wanted)
            and completed in (None, task.completed)
            and outcome in (None, task.outcome)
            and (condition is None or condition.passes(lessons.filter_fields(task)))
            and task.at <= (last or task.at)
        )
        page = itertools.islice(tasks, offset, None if limit is None else offset + check_count(limit, "limit"))
        found = Results(map(storage.whole, page))
        self.report(scope, "list", (task.id for task in found), started)
        return found

    def count(self, scope: BlockScope) -> int:
        started, tasks = time.perf_counter(), self._storage(scope).tasks
        count = tasks.count() - len(tasks.find("archived"))
        self.report(scope, "count", (), started)
        return count

    def before_breakthrough(self, scope: BlockScope, id: str) -> Sequence[Step]:
        """The steps that came before the task's first breakthrough; none if it had none."""
        task = self.get(scope, id)
        change = next((change for change in task.journey if change.emotion == "breakthrough"), None)
        return [step for step in task.steps if change and (change.step is None or step.number < change.step)]

    def stats(self, scope: BlockScope) -> learning.Stats:
        """Over all tasks, archived ones too."""
        started, storage = time.perf_counter(), self._storage(scope)
        tasks = [storage.whole(storage.settled(task)).replace(steps=()) for task in storage.tasks.newest()]
        self.report(scope, "stats", (), started)
        return learning.stats(tasks)

    def patterns(
        self, scope: BlockScope, *, min_tasks: int = 1, limit: int | None = None
    ) -> Sequence[learning.Pattern]:
        """The runs of tools and the recoveries from failure in finished tasks, the best proven first."""
        started = time.perf_counter()
        found = learning.find([*self._storage(scope).current_traces()], check_count(min_tasks, "min_tasks"))
        self.report(scope, "patterns", (), started)
        return found[: None if limit is None else check_count(limit, "limit")]

    def recall(
        self, scope: BlockScope, query: str | None = None, **options: Unpack[RecallOptions]
    ) -> Results[Hit[Any]]:
        """Lessons, by a task's goal, errors or decisions. It takes the options of `Block.recall`."""
        redrawing = self._redrawing(scope)
        redrawing.catch_up()
        hits = super().recall(scope, query, **options)
        current = ((hit, redrawing.current(cast("Lesson", hit.entry))) for hit in hits)
        return Results(attrs.evolve(hit, entry=lesson) for hit, lesson in current if lesson)

    def section(self, scope: BlockScope, query: str) -> Iterator[Offer]:
        """The open task's progress; then, for each similar task, what worked or else its summary, and its insights."""
        storage, redrawing, seen = self._storage(scope), self._redrawing(scope), set[str]()
        if task := storage.active():
            latest = storage.steps.series(task.id, _SHOWN_STEPS)[::-1]
            yield lessons.progress(task, latest)
            query = f"{lessons.clip(task.goal or '', 1000)} {lessons.open_error(latest)} {query[:100_000]}".strip()
        for offer in self._similar(scope, query):
            task_id = offer.entry.sources[0]
            if task_id not in seen:
                seen.add(task_id)
                found = [*filter(None, map(redrawing.current, storage.lessons().find(task_id)[::-1]))]
                main = [lesson for lesson in found if lesson.kind == "pattern"]
                main = main or [lesson for lesson in found if lesson.kind == "summary"]
                for lesson in [*main, *(lesson for lesson in found if lesson.kind == "insight")]:
                    hit = offer.item
                    assert isinstance(hit, Hit)
                    yield Offered(Hit(lesson, hit.score, hit.reasons, explainer=hit.explainer), offer.standing)

    def _similar(self, scope: BlockScope, query: str) -> Iterator[Offered]:
        """A weak match would only be advice on another problem, so there is no background to the matches."""
        if query and self.render != "recent":
            return itertools.takewhile(lambda offer: offer.standing == "match", self.matches(scope, query))
        return (Offered(hit, "background") for hit in self.recall(scope, "", limit=self.limit or _RECENT_LESSONS))

    aget = twin(get)
    alist = twin(list)
    abefore_breakthrough = twin(before_breakthrough)
    astats = twin(stats)
    apatterns = twin(patterns)
    arecall = twin(recall)
