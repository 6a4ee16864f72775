"""The thread in which a model saved a fact, for a fact that has no message to cite, as under an MCP host."""

from crux_memory.blocks.facts.model import Fact, Marker, label
from crux_memory.blocks.scope import BlockScope
from crux_memory.blocks.shelf import Shelf


class Origins:
    """Without this, such a fact would pass for one that the app recorded, and outlive its thread."""

    def __init__(self, scope: BlockScope, shelf: Shelf[Marker]) -> None:
        self._scope, self._shelf = scope, shelf

    def is_this_thread(self, fact: Fact) -> bool:
        marker = self._shelf.get(label("origin", fact.id))
        return marker is not None and marker.thread == self._scope.thread

    def note(self, fact: Fact) -> None:
        """Within a step: say that only a model in this thread has stated the fact."""
        now, thread = self._scope.now(), self._scope.thread
        if thread is not None and not fact.sources:
            id = label("origin", fact.id)
            self._shelf.put(Marker(id=id, content="saved", at=now, created_at=now, thread=thread, sources=(fact.id,)))

    def drop(self, fact: Fact) -> None:
        """Within a step: the fact has been stated again, or now has sources to say where it came from."""
        self._shelf.remove(label("origin", fact.id))

    def in_this_thread(self) -> list[str]:
        return [marker.sources[0] for marker in self._shelf.each() if marker.thread == self._scope.thread]
