"""Drawing again, from their tasks' steps, the lessons that an earlier release stored."""

import contextlib
import functools
from collections.abc import Sequence

from crux_memory.blocks.scope import BlockScope
from crux_memory.blocks.shelf import Shelf
from crux_memory.blocks.tasks.lessons import REVISION, Lesson, lessons
from crux_memory.blocks.tasks.storage import TaskStorage
from crux_memory.errors import Declined, EmbeddingError
from crux_memory.model.entries import Entry

_NOTE = "lessons to redraw"
_BATCH = 100


class Redrawing:
    """Only a lesson that is still stored is drawn again, so one that was deleted does not return."""

    def __init__(self, storage: TaskStorage, notes: Shelf[Entry], scope: BlockScope) -> None:
        self._storage, self._notes, self._scope = storage, notes, scope

    def current(self, stored: Lesson) -> Lesson | None:
        """A lesson as today's rules have it, or None if they would leave none."""
        if stored.revision >= REVISION:
            return stored
        task = self._storage.tasks.get(stored.task)
        if task is None or not task.completed:
            return stored.replace(revision=REVISION)
        drawn = lessons(self._storage.whole(task), stored.created_at)
        lesson = next((lesson for lesson in drawn if lesson.id == stored.id), None)
        if stored.kind == "insight":
            return stored.replace(revision=REVISION, metadata=(lesson or stored).metadata)
        try:
            return self._scope.screen(lesson.replace(at=stored.at)) if lesson else None
        except Declined:
            return None

    def expect(self, arriving: Entry) -> None:
        """Within a step: note an outdated lesson that joins the others. Its steps may come later in an import."""
        if isinstance(arriving, Lesson) and arriving.revision < REVISION and not self._notes.get(_NOTE):
            self._leave_note()

    def _leave_note(self) -> None:
        now = self._scope.now()
        self._notes.rewrite(Entry(id=_NOTE, content=_NOTE, at=now, created_at=now))

    def catch_up(self) -> None:
        """Store the current form of every outdated lesson, if this reader can. With none, it costs three reads."""
        shelf = self._storage.lessons()
        ends = [*shelf.newest(1), *next(shelf.pages(1), [])]
        if all(lesson.revision >= REVISION for lesson in ends) and not self._notes.get(_NOTE):
            return
        if not self._can_write(ends):
            return
        outdated = [lesson.id for lesson in shelf.each() if lesson.revision < REVISION]
        with contextlib.suppress(EmbeddingError):  # the recall that follows meets it too, and reports it
            for start in range(0, len(outdated), _BATCH):
                self._scope.if_writable(functools.partial(self._redraw, outdated[start : start + _BATCH]))
            self._scope.if_writable(lambda: self._notes.remove(_NOTE))

    def _can_write(self, ends: Sequence[Lesson]) -> bool:
        """Writes the note, which keeps the work due until all of it is done."""
        written = []

        def step() -> None:
            if any(self._storage.lessons().get(lesson.id) for lesson in ends) or self._notes.get(_NOTE):
                self._leave_note()
                self._scope.after_commit(lambda: written.append(True))

        self._scope.if_writable(step)
        return bool(written)

    def _redraw(self, ids: Sequence[str]) -> None:
        shelf = self._storage.lessons()
        for stored in filter(None, map(shelf.get, ids)):
            if lesson := self.current(stored):
                shelf.rewrite(lesson)
            else:
                shelf.remove(stored.id)
