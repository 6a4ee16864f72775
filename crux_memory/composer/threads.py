"""A namespace's conversations: listing, reading, naming and deleting them."""

import bisect
import time
from collections.abc import Iterable, Sequence

from crux_memory.blocks.titles import TITLES
from crux_memory.blocks.workspace import Workspace
from crux_memory.composer import thread_erasing
from crux_memory.composer.config import Config
from crux_memory.composer.thread_listing import Transcripts
from crux_memory.errors import InvalidInput, NotFound
from crux_memory.model.entries import Entry
from crux_memory.model.results import Results
from crux_memory.model.threads import Deletion, Thread, ThreadResults
from crux_memory.recall.index.rosters import Member
from crux_memory.support.async_bridge import twin
from crux_memory.support.times import When, in_zone, to_bounds
from crux_memory.support.validation import check_count, check_name, check_text, optional_name

_OPENING_CHARACTERS = 60  # of a message that serves as a title


class Threads:
    """The threads of a scope's namespace, whichever thread the scope has. No tool reaches these calls."""

    def __init__(self, workspace: Workspace, config: Config) -> None:
        self._workspace, self._config = workspace, config

    def list(self, *, limit: int | None = None, offset: int = 0) -> Results[Thread]:
        """The named threads, the most recently active first."""
        started, transcripts = time.perf_counter(), Transcripts(self._workspace)
        names = transcripts.latest_first()[_page(limit, offset)]
        found = ThreadResults(self._described(transcripts, name) for name in names)
        self._workspace.announce("list_threads", (), started)
        return found

    def count(self) -> int:
        return len(Transcripts(self._workspace).latest_first())

    def get(self, thread: str) -> Thread:
        """One thread as `list` gives it."""
        return self._described(Transcripts(self._workspace), check_name(thread, "thread"))

    def _described(self, transcripts: Transcripts, thread: str) -> Thread:
        span = transcripts.span(thread)
        if span is None:
            raise NotFound(f"the thread {thread!r} was not found in {self._workspace.namespace!r}")
        members = transcripts.members(thread)
        given = TITLES.get(self._workspace.in_thread(thread).scope)
        title = given.content if given else _opening(transcripts, thread, members)
        return Thread(thread, title, len(members), *span)

    def read(
        self,
        thread: str | None,
        *,
        limit: int | None = None,
        offset: int = 0,
        since: When | None = None,
        until: When | None = None,
    ) -> Results[Entry]:
        """A thread's entries, oldest first. `offset` counts from `since`. None is the unnamed thread."""
        started, thread, zone = time.perf_counter(), optional_name(thread, "thread"), self._workspace.timezone
        first, last = to_bounds(in_zone(since, zone), in_zone(until, zone, ends_its_day=True))
        transcripts = Transcripts(self._workspace)
        members = transcripts.members(thread)
        start = bisect.bisect_left(members, first, key=lambda member: member.at) if first else 0
        end = bisect.bisect_right(members, last, key=lambda member: member.at) if last else len(members)
        return self._read(transcripts, thread, members[start:end][_page(limit, offset)], started)

    def around(self, id: str, *, before: int = 5, after: int = 5) -> Results[Entry]:
        """An entry with its neighbours in its thread, oldest first."""
        started, transcripts = time.perf_counter(), Transcripts(self._workspace)
        before, after = check_count(before, "before"), check_count(after, "after")
        for entry in transcripts.copies(check_name(id, "id")):
            members = transcripts.members(entry.thread)
            for position, member in enumerate(members):
                if member.id == id:
                    nearby = members[max(position - before, 0) : position + after + 1]
                    return self._read(transcripts, entry.thread, nearby, started)
        raise NotFound(f"no conversation in {self._workspace.namespace!r} has the entry {id!r}")

    def _read(
        self, transcripts: Transcripts, thread: str | None, members: Iterable[Member], started: float
    ) -> Results[Entry]:
        entries = transcripts.entries(thread, members)
        self._workspace.announce("read_thread", (entry.id for entry in entries), started)
        return Results(entries)

    def rename(self, thread: str, title: str | None) -> None:
        """Give a thread a title. With None, the start of the user's first message serves again."""
        scope = self._workspace.in_thread(check_name(thread, "thread")).scope
        TITLES.set(scope, "" if title is None else check_text(title, "title"))

    def delete(self, thread: str | None) -> int:
        """Remove a thread's entries from every block, with what was derived from them, and return how many."""
        workspace = self._in_named(thread)
        count = thread_erasing.delete(workspace)
        workspace.scope.after_commit(lambda: self._config.open_turns.forget_thread(workspace))
        return count

    def preview_delete(self, thread: str | None) -> Deletion:
        """What `delete` would take. Nothing is changed."""
        return thread_erasing.preview_thread(self._in_named(thread))

    def preview_delete_entry(self, id: str) -> Deletion:
        """What `scope.delete(id)` would take. Nothing is changed."""
        return thread_erasing.preview_entry(self._workspace, check_name(id, "id"))

    def _in_named(self, thread: str | None) -> Workspace:
        if thread is None:
            raise InvalidInput("name the thread to delete, as in memory.scope(..., thread=); forget() erases them all")
        return self._workspace.in_thread(check_name(thread, "thread"))

    alist = twin(list)
    acount = twin(count)
    aget = twin(get)
    aread = twin(read)
    aaround = twin(around)
    arename = twin(rename)
    adelete = twin(delete)
    apreview_delete = twin(preview_delete)
    apreview_delete_entry = twin(preview_delete_entry)


def _page(limit: int | None, offset: int) -> slice:
    start = check_count(offset, "offset")
    return slice(start, None if limit is None else start + check_count(limit, "limit"))


def _opening(transcripts: Transcripts, thread: str, members: Sequence[Member]) -> str:
    """The start of the user's first message, or else of the thread's first entry."""
    users_first = next((member for member in members if member.is_users), None)
    entries = transcripts.entries(thread, [users_first] if users_first else members[:1])
    words = entries[0].content.split(maxsplit=_OPENING_CHARACTERS) if entries else []
    text = " ".join(words)
    return text if len(text) <= _OPENING_CHARACTERS else f"{text[:_OPENING_CHARACTERS].rstrip()}…"
