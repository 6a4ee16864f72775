"""Tasks: their list, a search that also finds those with no lessons to recall, and one task in full."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any, cast

from crux_memory.blocks import BaseBlock, Block, Shelf
from crux_memory.blocks.tasks.model import Task
from crux_memory.blocks.tasks.tracker import TaskTracker
from crux_memory.composer.scope import Scope
from crux_memory.inspector import figures, searching
from crux_memory.inspector.visit import Values, Visit
from crux_memory.recall.text import words

_STEPS_PER_PAGE = 100
_UNRANKED_SHOWN = 5
_PATTERNS_SHOWN = 8


def listed(visit: Visit, block: BaseBlock) -> Values:
    scope, tracker, archived = visit.home_of(block), cast("TaskTracker", block), bool(visit.params.get("archived"))
    tasks = visit.paged(lambda limit, offset: tracker.list(scope, limit=limit, offset=offset, archived=archived))
    stats = figures.kept(scope, block, "stats", lambda: tracker.stats(scope))
    patterns = figures.kept(scope, block, "patterns", lambda: tracker.patterns(scope, limit=_PATTERNS_SHOWN))
    return tasks | {"stats": stats, "patterns": patterns}


def search(visit: Visit, block: Block[Any]) -> Values:
    """The lessons that recall finds, after the first few of the tasks that it cannot; or all of those tasks."""
    scope, wants_all = visit.home_of(block), bool(visit.params.get("unranked"))
    if visit.number("offset", 0) and not wants_all:
        return searching.hits(visit, block)
    ids = _unranked_matches(_tasks_of(scope, block), visit.query)
    if wants_all:
        values = visit.sliced(ids)
        values["items"] = [block.get(scope, id) for id in values["items"]]
    else:
        values = searching.hits(visit, block) | {"unranked": [block.get(scope, id) for id in ids[:_UNRANKED_SHOWN]]}
    return values | {"unranked_total": len(ids)}


def _tasks_of(scope: Scope, block: BaseBlock) -> Shelf[Task]:
    """The tasks as they are stored, without their steps."""
    name = next(name for name, shelf in block.all_shelves().items() if issubclass(shelf.entry_type, Task))
    return block.shelf_of(scope, name, Task)


def _unranked_matches(tasks: Shelf[Task], query: str) -> Sequence[str]:
    """The ids of the open, timed-out and archived tasks that share words with a query, most words first."""
    wanted, shared = _terms([query]), {}
    for task in tasks.each():
        if task.archived or task.timed_out or not task.completed:
            texts = [task.content, task.type, task.domain, task.verdict, *task.tags, *task.insights, *task.artifacts]
            if count := len(wanted & _terms(filter(None, texts))):
                shared[task.id] = count
    return sorted(shared, key=lambda id: -shared[id])


def _terms(texts: Iterable[str]) -> set[int]:
    return set(words.terms(words.split("\n".join(texts))))


def whole(visit: Visit, scope: Scope, block: BaseBlock, task: Task) -> Values:
    """One task with its family, and a page of its steps."""
    tracker = cast("TaskTracker", block)
    children = itertools.chain.from_iterable(
        tracker.list(scope, parent=task.id, archived=archived) for archived in (False, True)
    )
    return {
        "template": "task.html",
        "parent": _tasks_of(scope, block).get(task.parent) if task.parent else None,
        "children": sorted(children, key=lambda child: child.at),
        "changes": {change.step: change for change in task.journey[1:]},
        **visit.sliced(task.steps, _STEPS_PER_PAGE),
    }
