"""What blocks are handed at a capture."""

import functools
from collections.abc import Callable, Iterator, Sequence

import attrs

from crux_memory.model.entries import Entry
from crux_memory.model.messages import Message


def is_from_user(message: Entry) -> bool:
    """An imported conversation may give its people other roles than "user"."""
    return message.role not in ("assistant", "tool")


@attrs.frozen(slots=False)
class Turn:
    """The new messages of one capture, redacted, each with the id that it has in every block."""

    messages: Sequence[Message]
    #: For an extractor: what the block is looking for.
    wanted: str = ""
    _find_related: Callable[[], Sequence[Entry]] = attrs.field(default=tuple, repr=False)
    #: For an extractor: the messages just before these in their thread, oldest first, by which to understand them.
    earlier: Sequence[Entry] = ()

    def __iter__(self) -> Iterator[Message]:
        return iter(self.messages)

    def __len__(self) -> int:
        return len(self.messages)

    def __getitem__(self, position: int) -> Message:
        return self.messages[position]

    def __str__(self) -> str:
        return self.text

    @property
    def text(self) -> str:
        return "\n".join(f"{message.caption}: {message.content}" for message in self.messages)

    @functools.cached_property
    def related(self) -> Sequence[Entry]:
        """For an extractor: what the block already holds that this turn may repeat or outdate."""
        return self._find_related()
