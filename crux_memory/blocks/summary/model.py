"""What a thread summary keeps."""

from collections.abc import Iterable
from typing import ClassVar, Literal

from crux_memory.model.entries import Entry
from crux_memory.model.messages import thread_label


class Note(Entry, frozen=True, kw_only=True):
    """A line of a summary: a model's account of the conversation, or some of the user's own words."""

    kind: Literal["account", "statement"] = "statement"
    #: For a statement, how much it matters that it stays.
    weight: int = 0

    verbatim: ClassVar[tuple[str, ...]] = ("kind",)

    @property
    def caption(self) -> str | None:
        """A statement has no `role`, or it would be read as one more message of its thread."""
        return (self.name or "user") if self.kind == "statement" else None

    def labels(self) -> Iterable[str]:
        return (thread_label(self.thread),)


class Fold(Entry, frozen=True, kw_only=True):
    """The notes that stand for a conversation up to a mark, which is its id. It holds no text."""

    #: The mark after the conversation's first exchange, by which its folds are found.
    conversation: str
    account: str | None = None
    statements: tuple[str, ...] = ()

    verbatim: ClassVar[tuple[str, ...]] = ("content", "conversation", "account", "statements")

    def labels(self) -> Iterable[str]:
        return (self.conversation,)


class Seen(Entry, frozen=True, kw_only=True):
    """The ids under which some words were captured. Its own id is a hash of them.

    An app's transcript has no ids, and goes on holding a message that was deleted. So this outlasts the message.
    """

    messages: tuple[str, ...] = ()

    verbatim: ClassVar[tuple[str, ...]] = ("content", "messages")
