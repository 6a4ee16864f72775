"""A conversation as it is listed, and what a delete would take."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import attrs
import msgspec

from crux_memory.model.entries import Entry
from crux_memory.model.results import Results, data_frame
from crux_memory.support import display


class Thread(msgspec.Struct, frozen=True):
    """One named conversation. `id` is what `memory.scope(thread=)` takes, and `size` counts what `read` gives."""

    id: str
    title: str
    size: int
    first_at: datetime
    last_at: datetime

    def __repr__(self) -> str:
        return f"Thread({self.title!r}, id={self.id!r}, size={self.size})"

    def _repr_html_(self) -> str:
        return display.cell("threads", [self])


class ThreadResults(Results[Thread]):
    def _repr_html_(self) -> str:
        return display.cell("threads", self)

    def to_pandas(self) -> Any:
        return data_frame({name: [getattr(thread, name) for thread in self] for name in Thread.__struct_fields__})


#: Entries by the id of their block and the name of their shelf.
ByShelf = Mapping[tuple[str, str], Results[Entry]]


@attrs.frozen
class Deletion:
    """What a delete would do."""

    #: How many entries each block would lose, as its size is counted.
    counts: Mapping[str, int]
    #: All that would go, from side shelves too.
    removed: ByShelf = attrs.field(repr=False)
    #: What would lose a support, and stay because it has another.
    kept: ByShelf = attrs.field(repr=False)

    def _repr_html_(self) -> str:
        return display.cell("deletion", self)

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each entry that would go or lose a support."""
        rows = [
            (fate, block, shelf, entry.id, entry.at, entry.content)
            for fate, by_shelf in (("removed", self.removed), ("kept", self.kept))
            for (block, shelf), entries in by_shelf.items()
            for entry in entries
        ]
        names = ("fate", "block", "shelf", "id", "at", "content")
        return data_frame({name: [row[column] for row in rows] for column, name in enumerate(names)})
