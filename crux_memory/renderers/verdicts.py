"""What became of an entry in a prompt."""

from collections.abc import Mapping
from typing import Literal

import attrs

from crux_memory.model.entries import Entry
from crux_memory.model.why import Why, quoted

Cause = Literal["budget", "limit", "repeat", "known", "weak", "filtered"]


@attrs.frozen(repr=False)
class Verdict:
    entry: Entry
    block: str
    #: What kept it out, or None if it is shown.
    cause: Cause | None
    why: Why
    #: What each signal added to its score, if it was ranked.
    reasons: Mapping[str, float] = attrs.field(factory=dict)

    def __repr__(self) -> str:
        return f"{quoted(self.entry.content)} is {'left out' if self.cause else 'shown'}. {self.why}"
