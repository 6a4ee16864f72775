"""What a block gives in place of the older part of a conversation."""

from collections.abc import Sequence

import attrs

from crux_memory.model.entries import Entry
from crux_memory.model.messages import Message


@attrs.frozen
class Folded:
    """Everything before a mark, in brief. A mark names a place in one conversation, and all that led up to it."""

    mark: str
    #: What is shown in place of the messages, in order.
    entries: Sequence[Entry]
    #: What went wrong, if the block had to make do without its model.
    failure: Exception | None = None


@attrs.frozen
class ToFold:
    """The part of a conversation that is leaving the window."""

    #: The conversation's marks, from where its transcript starts to where the new fold ends.
    marks: Sequence[str]
    earlier: Folded | None
    #: Those that follow `earlier`. They have passed the policy, but have no ids, and some may have been deleted.
    messages: Sequence[Message]
    #: About how large the result may be.
    tokens: int
    #: Whether a message that was never captured must be left out, since it may be from before a `forget`.
    only_captured: bool
