"""The last messages of a thread, which an extractor needs in order to understand the next."""

import contextlib
from collections.abc import Sequence
from datetime import timedelta
from typing import Any, ClassVar

import attrs

from crux_memory.blocks.base import overdue
from crux_memory.blocks.facts.model import Marker
from crux_memory.blocks.scope import BlockScope
from crux_memory.blocks.shelf import Shelf
from crux_memory.blocks.slow_work import Queued
from crux_memory.errors import Declined, InvalidInput
from crux_memory.model.entries import Entry
from crux_memory.model.messages import Message
from crux_memory.support.times import Duration

_MESSAGES = 4
_COPIED_CHARACTERS = 2000  # from the end of a message, where its question is
_COPIES_LAST = timedelta(days=7)
_QUEUE_READ = 200  # queued messages, whose context is kept for them


class Trail(Marker, frozen=True, kw_only=True):
    """The ids of a thread's last messages, oldest first."""

    messages: tuple[str, ...] = ()

    verbatim: ClassVar[tuple[str, ...]] = ("messages",)


def message_logs(scope: BlockScope) -> list[Any]:
    """The blocks that keep this user's messages."""
    return [block for block in scope.blocks if block.purpose in ("episodes", "window") and block.namespace is None]


@attrs.frozen
class Context:
    """Messages are read from the blocks that keep them, so one that is removed there is gone here too.

    Only a memory with no such block needs copies.
    """

    _scope: BlockScope
    _trails: Shelf[Trail]
    _copies: Shelf[Entry]
    _queue: Shelf[Queued]

    def latest_ids(self) -> tuple[str, ...]:
        trail = self._trails.get(self._trails.thread_id("trail"))
        return trail.messages if trail else ()

    def find(self, id: str) -> Entry | None:
        kept = (log.find_entry(self._scope, id) for log in message_logs(self._scope))
        message = next(filter(None, kept), None) or self._copies.get(id)
        return message if message and message.thread == self._scope.thread else None

    def read(self, ids: Sequence[str]) -> list[Entry]:
        """Those of the messages that are still kept, as today's policy would let them be stored."""
        messages = []
        for message in filter(None, map(self.find, ids)):
            with contextlib.suppress(Declined, InvalidInput):
                messages.append(self._scope.screen(message))
        return messages

    def add(self, messages: Sequence[Message]) -> None:
        """Within a capture: note what was said, leaving out the tools' calls and results."""
        spoken = [message for message in messages if message.role != "tool" and not message.calls][-_MESSAGES:]
        if not spoken:
            return
        every_id = dict.fromkeys([*self.latest_ids(), *(message.id for message in spoken)])
        ids, now = tuple(every_id)[-_MESSAGES:], self._scope.now()
        self._trails.put(
            Trail(id=self._trails.thread_id("trail"), content="trail", at=now, created_at=now, messages=ids)
        )
        if not message_logs(self._scope):
            self._drop_old_copies(keep=ids)
            for message in spoken:
                text, speaker = message.content[-_COPIED_CHARACTERS:], {"role": message.role, "name": message.name}
                copy = Entry(id=message.id, content=text, at=message.at, created_at=now, sources=(message.id,))
                self._copies.put(copy.replace(**speaker))  # its source is the message, so the two are deleted together

    def sweep(self, retention: Duration | None) -> None:
        """Remove what is older than the block's retention, and the copies from threads that have gone quiet."""
        trails, copies = self._trails.all_threads(), self._copies.all_threads()
        limits: list[tuple[Shelf[Any], Duration | None]] = [
            (trails, retention),
            (copies, retention),
            (copies, _COPIES_LAST),
        ]
        for shelf, longest in limits:
            for entry in overdue(shelf.each(), self._scope.now(), longest, None) if longest is not None else ():
                shelf.remove(entry.id)

    def _drop_old_copies(self, keep: Sequence[str]) -> None:
        """Those that this thread has moved past, and a few from threads that have gone quiet."""
        everywhere, long_ago = self._copies.all_threads(), self._scope.now() - _COPIES_LAST
        oldest = next(everywhere.pages(2 * _MESSAGES), [])
        needed = {*keep, *(id for queued in self._queue.newest(_QUEUE_READ) for id in queued.follows)}
        for copy in (*self._copies.newest(), *(copy for copy in oldest if copy.created_at < long_ago)):
            if copy.id not in needed:
                everywhere.remove(copy.id)
