"""Hashes by which a question, and the messages that answer it, are known when they come again.

They are taken after redaction, and are the same in whatever shape the app keeps its transcript.
"""

import contextlib
import functools
import reprlib
from collections.abc import Sequence
from typing import Any

import attrs
import msgspec

from crux_memory.blocks.workspace import Workspace
from crux_memory.chat import exchanges
from crux_memory.chat.injection import last_user_message, without_memory
from crux_memory.llm.cutting import CUT_MARK
from crux_memory.llm.reading import read_message, text_of
from crux_memory.llm.shapes import field, is_media, parts_of, role_of, unwrapped
from crux_memory.model.messages import Message
from crux_memory.support.hashing import digest

_OPENING_ITEMS = 3  # they tell apart conversations whose latest turns are alike

#: Writes out an image or a file, of which a large one gives its two ends.
_MEDIA = reprlib.Repr()
_MEDIA.maxstring = _MEDIA.maxother = 200_000
_MEDIA.maxdict = 20


def of_message(message: Message) -> str:
    """For a message that is redacted already."""
    calls = [f"{call.id} {call.name} {_same_json(call.arguments)}" for call in message.calls]
    return _hash(message.role or "", message.answers or "", _bare(message.text), *calls)


@attrs.frozen(slots=False)
class Question:
    """The user's message at `position` of a transcript, with any others that came since the model's last answer."""

    workspace: Workspace
    raw: Sequence[Any]
    position: int

    @functools.cached_property
    def start(self) -> int:
        return exchanges.after_last_answer(self.raw[: self.position + 1], self.workspace.now())

    @functools.cached_property
    def previous(self) -> "Question | None":
        """The question that the model's last answer was to."""
        position = last_user_message(self.raw[: self.start])
        return None if position is None else Question(self.workspace, self.raw, position)

    @functools.cached_property
    def follows(self) -> str:
        """The exchange before this one, or "" if the transcript has none."""
        return self.previous.with_answer(self.start) if self.previous else ""

    @functools.cached_property
    def words(self) -> str:
        return self._of_items(self.raw[self.position : self.position + 1])

    @functools.cached_property
    def place(self) -> str:
        """All that leads up to it. A system prompt may hold the time, so it counts only where little else does."""
        opening = self.raw[: min(_OPENING_ITEMS, self.start)]
        before = self.raw[self.start : self.position]
        prompts = [] if self.previous else [text_of(_parts(item)) for item in before if role_of(item) == "system"]
        said = self._of_items([*opening, *before])
        return _hash(str(self.position), self.follows, self.words, said, *map(self._redacted, prompts))

    def name(self, turn_id: str | None) -> str:
        """What the app calls this turn, or "" if it gave neither an id nor a `turn_id`."""
        given = field(unwrapped(self.raw[self.position]), "id") or turn_id
        return _hash(str(given), self.follows, self.words) if given else ""

    def with_answer(self, end: int) -> str:
        """This question together with the last words of the assistant before `end`."""
        for position in reversed(range(self.position + 1, end)):
            for message in read_message(self.raw[position], self.workspace.now()):
                if message.role == "assistant" and message.text:
                    return _hash(self.words, _bare(self._redacted(message.text)))
        return _hash(self.words)

    def _of_items(self, items: Sequence[Any]) -> str:
        now = self.workspace.now()
        messages = (message for item in items for message in read_message(item, now))
        said = [f"{one.role} {one.name} {self._redacted(without_memory(one.content))}" for one in messages]
        media = [_MEDIA.repr(part) for item in items for part in _parts(item) if is_media(part)]
        return _hash(*said, *media)

    def _redacted(self, text: str) -> str:
        redacted: str = self.workspace.environment.policy.redacted(text)
        return redacted


def _parts(item: object) -> Sequence[Any]:
    return parts_of(field(unwrapped(item), "content"))


def _bare(text: str) -> str:
    """Apps trim a reply and join its parts in their own ways, and their copy of a cut one has no mark."""
    return text.removesuffix(CUT_MARK).replace("\n", "").strip()


def _same_json(arguments: str) -> str:
    with contextlib.suppress(ValueError, RecursionError):
        return msgspec.json.encode(msgspec.json.decode(arguments), order="sorted").decode()
    return arguments


def _hash(*parts: str) -> str:
    return digest(*(part.encode(errors="replace").decode() for part in parts)).hex()[:16]
