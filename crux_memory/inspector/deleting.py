"""Deleting an entry or a thread, after a page that shows what goes with it."""

import functools
from collections.abc import Callable, Mapping, Sequence

import attrs

from crux_memory.blocks import Block
from crux_memory.blocks.facts.context import Trail
from crux_memory.blocks.facts.model import Marker, Repeat
from crux_memory.blocks.tasks.model import Task
from crux_memory.blocks.titles import TITLES
from crux_memory.composer import erasing, thread_erasing
from crux_memory.composer.scope import Scope
from crux_memory.errors import InvalidInput
from crux_memory.inspector.visit import Redirect, Values, Visit
from crux_memory.model.entries import Entry
from crux_memory.model.threads import Deletion
from crux_memory.records import codec
from crux_memory.support.hashing import digest

_SHOWN = 10  # from each shelf, unless the reader asks for all of one
_FOLLOWED = 200  # entries of each block, whose history is looked up


@attrs.frozen
class _Preview:
    due: Deletion
    #: The tasks that would go, with their steps and decisions, which `due` may lack.
    tasks: Sequence[Task]

    @classmethod
    def of(cls, scope: Scope, due: Deletion) -> "_Preview":
        owners, tasks = erasing.owners(scope._workspace), []
        for (block_id, _), entries in due.removed.items():
            if isinstance(block := owners[block_id], Block):
                tasks += [block.get(scope, entry.id) for entry in entries if isinstance(entry, Task)]
        return cls(due, tasks)

    @property
    def stamp(self) -> str:
        """A hash of all that would go, by which a confirmation that has gone stale is known."""
        going = [(*place, one.id, one.content) for place, entries in self.due.removed.items() for one in entries]
        going += [(task.id, "", one.id, one.content) for task in self.tasks for one in (*task.steps, *task.decisions)]
        return digest(*sorted(digest(*parts).hex() for parts in going)).hex()


def delete(visit: Visit) -> Values:
    """What a delete would take: of the entry `id`, or else of the thread."""
    values: Values = visit.frame()
    if "id" in visit.params:
        scope, block, entry = visit.find()
        due = scope.threads.preview_delete_entry(entry.id)
        going = {one.id for entries in due.removed.values() for one in entries}
        versions = block.versions(scope, entry) if isinstance(block, Block) else ()
        values |= {"block": block, "entry": entry, "versions_left": sum(one.id not in going for one in versions)}
    else:
        scope, name = visit.scope, _thread(visit)
        values["thread"] = scope.threads.get(name)
        due = scope.threads.preview_delete(name)
        values["older_versions"] = _versions_left(scope, due)
    preview = _Preview.of(scope, due)
    removed, kept = _readable(due.removed), _readable(due.kept)
    bookkeeping = sum(map(len, due.removed.values())) - sum(map(len, removed.values()))
    opened = visit.params.get("shelf")
    values |= visit.sliced(removed.get(opened or "", ()))
    values |= {"removed": removed, "kept": kept, "bookkeeping": bookkeeping, "opened": opened, "shown": _SHOWN}
    return values | {"tasks": preview.tasks, "stamp": preview.stamp}


def _versions_left(scope: Scope, due: Deletion) -> list[Entry]:
    """What the first of the entries that go had replaced, and so stays in history."""
    owners, going = erasing.owners(scope._workspace), {one.id for entries in due.removed.values() for one in entries}
    left: dict[str, Entry] = {}
    for (block_id, shelf), entries in due.removed.items():
        if shelf == codec.ENTRIES and isinstance(block := owners[block_id], Block):
            versions = (version for entry in entries[:_FOLLOWED] for version in block.versions(scope, entry))
            left |= {one.id: one for one in versions if one.id not in going and not block.shelf(scope).get(one.id)}
    return list(left.values())


def _thread(visit: Visit) -> str:
    if visit.scope.thread is None:
        raise InvalidInput("name an entry or a thread; messages with no thread are deleted one at a time")
    return visit.scope.thread


def _readable(by_shelf: Mapping[tuple[str, str], Sequence[Entry]]) -> dict[str, Sequence[Entry]]:
    """The entries under a heading for each shelf, oldest first, without the marks that blocks keep for themselves."""
    found: dict[str, Sequence[Entry]] = {}
    for (block_id, shelf), entries in by_shelf.items():
        if isinstance(entries[0], Marker | Repeat | Trail):
            continue
        heading = "title" if block_id == TITLES.id else block_id if shelf == codec.ENTRIES else f"{block_id} · {shelf}"
        found[heading] = sorted([*found.get(heading, ()), *entries], key=lambda entry: entry.at)
    return found


def delete_as_shown(visit: Visit, form: Mapping[str, str]) -> Redirect:
    """Delete in one step with a fresh preview. If that differs from the one that was confirmed, show it instead."""
    if "id" in visit.params:
        scope, block, entry = visit.find()
        preview = functools.partial(scope.threads.preview_delete_entry, entry.id)
        remove: Callable[[], object] = functools.partial(scope.delete, entry.id)
        again: dict[str, object] = {"id": entry.id, "block": block.id}
        is_listed = any(one.id == block.id for one in visit.scope.blocks)
        afterwards: Redirect = ("block", {"block": block.id}) if is_listed else ("namespace", {})
    else:
        scope, name = visit.scope, _thread(visit)
        scope.threads.get(name)  # a second click finds it gone
        preview, remove = functools.partial(scope.threads.preview_delete, name), scope.delete_thread
        again, afterwards = {"thread": name}, ("threads", {})

    def step() -> bool:
        thread_erasing.guard_shelves(scope._workspace)
        is_as_shown = _Preview.of(scope, preview()).stamp == form.get("stamp")
        if is_as_shown:
            remove()
        return is_as_shown

    if not scope.atomically(step):
        return "delete", again | {"changed": 1}
    page, params = afterwards
    return page, {**params, "notice": "deleted"}
