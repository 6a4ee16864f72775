"""An app's messages, read once and lightly, as a row of exchanges.

Each exchange has a mark: a hash of the thread and of all that was said before it. Marks go by the words of the user
and the model alone, so they are the same with or without memory, reasoning and system prompts, in any provider's shape.
"""

import hashlib
from collections.abc import Sequence
from typing import Any

import msgspec

from crux_memory.chat import injection
from crux_memory.llm import unread
from crux_memory.llm.reading import READ_CHARACTERS
from crux_memory.llm.shapes import RESULTS, field, parts_of, role_of, type_of, unwrapped

_MARK_DIGITS = 24
_HASHED_CHARACTERS = 20_000  # of each message


class Exchange(msgspec.Struct, gc=False):
    """A user's message, and all that follows it up to the next."""

    mark: str
    #: The position of the user's message.
    start: int
    #: The user's own words.
    words: str


class Transcript:
    def __init__(self, messages: Sequence[Any], thread: str | None) -> None:
        #: The app's messages, less any memory that they came with.
        self.messages: list[Any] = []
        self.exchanges: list[Exchange] = []
        #: The positions of the system prompts.
        self.system: list[int] = []
        #: For each message, its words and its tools' results.
        self.texts: list[tuple[str, ...]] = []
        #: Whether it starts where an earlier `prepare` folded it, so that what came before is not at hand.
        self.is_folded = False
        self._thread = thread or ""
        self._read(messages)

    def _read(self, messages: Sequence[Any]) -> None:
        mark, said, first_mark = "", [self._thread], None
        for position, raw in enumerate(messages):
            role, words, results = _skim(raw)
            if role == "user":
                if words.find(injection.TAG, 0, READ_CHARACTERS) >= 0:
                    first_mark = first_mark or injection.summary_mark(words)
                    raw = injection.stripped(raw)
                    _, words, _ = _skim(raw)
                    next_role = role_of(messages[position + 1]) if position + 1 < len(messages) else None
                    if not injection.content_of(raw) and next_role == "user":  # the memory had a message to itself
                        continue
                if not self.exchanges and first_mark:
                    mark, self.is_folded = first_mark, True
                else:
                    mark = _hashed(mark, said)
                said = [words]
                self.exchanges.append(Exchange(mark, len(self.messages), words))
            elif role == "assistant" and words:
                said.append(words)
            elif role == "system":
                self.system.append(len(self.messages))
            self.messages.append(raw)
            self.texts.append((words, *results))

    def end_of(self, index: int) -> int:
        """The position after an exchange's last message."""
        return self.exchanges[index + 1].start if index + 1 < len(self.exchanges) else len(self.messages)

    def replies(self, index: int) -> list[Any]:
        """What follows the user's message in an exchange."""
        return self.messages[self.exchanges[index].start + 1 : self.end_of(index)]

    def request_name(self, index: int) -> str:
        """The name of the request that ended with the user's message of an exchange."""
        exchange = self.exchanges[index]
        return _hashed(exchange.mark, ["asked", exchange.words])

    def is_opening(self, index: int) -> bool:
        return index == 0 and not self.is_folded


def _hashed(mark: str, said: Sequence[str]) -> str:
    text = "\0".join([mark, *[words[:_HASHED_CHARACTERS] for words in said]])
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:_MARK_DIGITS]


def _skim(raw: Any) -> tuple[str | None, str, Sequence[str]]:
    """A message's role, its words, and the results in it. One that holds only results has the role "tool"."""
    if type(raw) is dict:
        role, content = raw.get("role"), raw.get("content")
        if type(content) is str and role in ("user", "assistant", "tool"):
            return role, content, ()
    role, raw = role_of(raw), unwrapped(raw)
    content = field(raw, "content", "output") if role else None
    if isinstance(content, str):
        return role, content, ()
    parts = parts_of(content) if role != "tool" else ()
    texts, results = list[str](), list[Any]()
    for part in parts:
        if type_of(part) in RESULTS:
            results.append(field(part, "content", "output"))
        elif isinstance(text := part if isinstance(part, str) else field(part, "text"), str):
            texts.append(text)
    if role == "user" and len(results) == len(parts):
        role = "tool"
        if not parts:
            unread.check_message(raw, gave_something=False)
    return role, "\n".join(texts), [result for result in results if isinstance(result, str)]
