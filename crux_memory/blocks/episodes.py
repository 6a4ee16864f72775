"""Things that happened."""

from collections.abc import Callable, Iterable

from crux_memory.blocks.block import Block
from crux_memory.blocks.scope import BlockScope
from crux_memory.errors import InvalidInput
from crux_memory.model.entries import Entry
from crux_memory.model.offers import Offer
from crux_memory.model.turns import Turn


class Episodes(Block):
    """An append-only log. A prompt shows the relevant entries in time order, with date and speaker."""

    priority = 40
    title = "Relevant episodes"
    purpose = "episodes"
    dated = True

    def capture(self, scope: BlockScope, turn: Turn) -> None:
        names = ("content", "id", "at", "role", "name", "tags", "metadata")
        self.record_many(scope, ({name: getattr(message, name) for name in names} for message in turn))

    def section(self, scope: BlockScope, query: str) -> Iterable[Offer]:
        return self.exchanges(scope, query)

    def update(self, scope: BlockScope, id: str, change: Callable[[Entry], Entry]) -> Entry:
        raise InvalidInput("episodes are append-only; record a new one, or delete this one")
