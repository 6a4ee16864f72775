"""Ids and threads that come out the same when a file, or a later export, is imported again.

Stores hold these ids, so the way that they are made is part of the stored format.
"""

import uuid

from crux_memory.model.messages import Message
from crux_memory.support.hashing import digest
from crux_memory.transfer.formats.said import Said, as_instant

_REMEMBERED = 1_000_000  # two identical messages further apart than this count as one


class Names:
    """Names the messages of one file that go to one namespace."""

    def __init__(self, default_thread: str | None) -> None:
        self._default, self._unnamed = default_thread, (0, "")
        #: By thread, a digest of the messages so far.
        self._previous: dict[str | int | None, str] = {}
        #: The same, carried on through the latest messages that could be read only once mended.
        self._previous_mended: dict[str | int | None, str] = {}
        self._seen = dict[bytes, int]()

    def id(self, message: Message, said: Said, *, only_mended: bool = False) -> str:
        """A message that is there `only_mended` has no bearing on the ids of those that could always be read."""
        named = said.thread if isinstance(said.thread, str) else self._default or ""
        words = (named, message.role or "", message.name or "", message.content)
        if said.is_logged:  # the thread is left out, since a resumed session repeats lines under a new name
            return _as_id(digest(message.id, *words[1:]))
        if said.fact:  # an edit may bring back earlier words
            return _as_id(digest(said.fact, str(as_instant(said.at)), *words))
        if message.id:
            return _as_id(digest(message.id, *words))
        if said.at:  # a row's date with no zone counts as it is written, whichever zone it is read in
            return self._unique(str(said.at if said.is_row and not said.at.tzinfo else as_instant(said.at)), *words)
        # It is known by all that came before it, since "yes" can be said twice.
        before, mended_before = self._previous.get(said.thread, ""), self._previous_mended.pop(said.thread, None)
        if only_mended:
            so_far = self._previous_mended[said.thread] = digest("mended", mended_before or before, *words).hex()
        else:
            so_far = self._previous[said.thread] = digest(before, *words).hex()
        return self._unique(so_far)

    def thread(self, message: Message, said: Said) -> str | None:
        if not isinstance(said.thread, int):
            return said.thread or self._default
        if not self._unnamed[1] or said.thread != self._unnamed[0]:
            self._previous.pop(self._unnamed[0], None)
            self._previous_mended.pop(self._unnamed[0], None)
            self._unnamed = (said.thread, self._unique("thread", said.opening or message.content))
        return self._unnamed[1]

    def _unique(self, *parts: str) -> str:
        if len(self._seen) > _REMEMBERED:
            self._seen.clear()
        key = digest(*parts)
        count = self._seen[key] = self._seen.get(key, 0) + 1
        return _as_id(digest(key.hex(), str(count)))


def _as_id(key: bytes) -> str:
    return str(uuid.UUID(bytes=key))
