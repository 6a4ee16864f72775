"""What a block gives in place of the older part of a conversation."""

from collections.abc import Sequence

import attrs

from crux_memory.model.entries import Entry


@attrs.frozen
class Folded:
    """Everything before a mark, in brief. A mark names a place in one conversation, and all that led up to it."""

    mark: str
    #: What is shown in place of the messages, in order.
    entries: Sequence[Entry]
    #: What went wrong, if the block had to make do without its model.
    failure: Exception | None = None
