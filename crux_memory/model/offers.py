"""What a block's `section` offers to a prompt."""

from typing import Any, Literal

import attrs

from crux_memory.model.entries import Entry, Hit

#: Pinned entries come first, then what matches the message, then what is worth having whatever the message.
Standing = Literal["pinned", "match", "background"]
#: How much of a long hit to show: its best sentences; those and more if room is left; or its last sentences.
Extent = Literal["brief", "growing", "ending"]
#: About how much of a long hit a prompt shows, for estimates that are made before it is cut.
EXCERPT_CHARACTERS = 450


@attrs.frozen
class Offered:
    """An entry or a hit, with more to say about when and how it is shown."""

    item: Entry | Hit[Any]
    standing: Standing = "match"
    #: What it must not be shown without, such as the question that it answers.
    needs: tuple["Offered", ...] = ()
    #: Shown in brackets after it.
    note: str = ""
    extent: Extent = "growing"
    #: For a turn, the `written` of the turn before it, or 0 if it opens a sitting. Gaps are marked by this.
    follows: int | None = None
    #: Why it is offered, for people and never for the model: "is due today". In `needs`, "{}" quotes what needs it.
    reason: str = ""

    @property
    def entry(self) -> Entry:
        return self.item.entry if isinstance(self.item, Hit) else self.item


#: Plain text, an entry, a hit (which may be cut to what matches), an `Offered`, or entries that stay or go together.
Offer = str | Entry | Hit | Offered | tuple[Entry, ...]
