"""The reads that code makes in a transaction but outside any step. It cannot run again, so they must still hold."""

from collections.abc import Callable

from crux_memory.records.draft import Draft
from crux_memory.stores import Partition, Record

Look = Callable[[Draft], object]


class Observations:
    def __init__(self) -> None:
        self._looks: list[tuple[Look, object]] = []
        #: A body or None, by partition and key. An import reads so many keys that a function for each would be costly.
        self._bodies: dict[Partition, dict[str, bytes | None]] = {}

    def note(self, look: Look, draft: Draft) -> None:
        self._looks.append((look, look(draft)))

    def note_record(self, partition: Partition, key: str, record: Record | None) -> None:
        self._bodies.setdefault(partition, {})[key] = _body(record)

    def hold_in(self, draft: Draft) -> bool:
        """Make each read again, and say whether all give what they gave before."""
        return all(look(draft) == seen for look, seen in self._looks) and all(
            _body(draft.stored(partition, key)) == body
            for partition, bodies in self._bodies.items()
            for key, body in bodies.items()
        )


def _body(record: Record | None) -> bytes | None:
    return record.body if record else None
