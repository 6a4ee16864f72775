"""The hooks by which a block keeps a conversation within a model's window."""

from collections.abc import Iterable, Sequence
from typing import Any, Protocol, runtime_checkable

from crux_memory.model.folds import Folded, ToFold


@runtime_checkable
class Folding(Protocol):
    """With a block that has these, `prepare` returns at most `window` tokens. It chooses where to fold."""

    @property
    def window(self) -> int: ...

    def folded(self, scope: Any, marks: Sequence[str]) -> Folded | None:
        """The furthest fold at any of a conversation's `marks`. The first of them is where its transcript starts."""

    def fold(self, scope: Any, part: ToFold) -> Folded:
        """Make and store a fold at the last of the part's marks."""


def among(blocks: Iterable[object]) -> list[Folding]:
    # Checking a protocol is slow, and this is asked on every turn.
    return [block for block in blocks if hasattr(block, "fold") and isinstance(block, Folding)]
