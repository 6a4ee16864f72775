"""The seven methods of a store, and the values that pass through them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import msgspec

#: A store keeps at least this many removals per partition for `changes` to report.
REMOVALS_KEPT = 10_000
#: `changes` may read the records past this many lazily, and so miss ones that are removed or replaced meanwhile.
#: Whoever gets this many asks again.
PAGE = 2048


class Partition(NamedTuple):
    """Where a record lives. The parts stay separate values and are never joined into a string."""

    memory: str
    namespace: str
    block: str
    kind: str


class Record(msgspec.Struct, gc=False):
    """Opaque bytes under a key. `terms` and `vectors` are derived from `body`; `sort` is below b"\\xff".

    The store sets `version` at each write. Versions are positive, rise in commit order within a partition,
    and are never used again there, even after a `Drop`. That makes a version a safe cursor too. They fit a signed
    64-bit integer, and need not be consecutive.
    """

    key: str
    sort: bytes
    body: bytes
    terms: bytes = b""
    vectors: bytes = b""
    version: int = 0

    @property
    def dimensions(self) -> int:
        """The size of its vectors, or 0 if it has none."""
        return int.from_bytes(self.vectors[:4], "little")


class Write(NamedTuple):
    """Put these records, in order. None deletes the key, if it is there."""

    partition: Partition
    records: Mapping[str, Record | None]


class Drop(NamedTuple):
    """Remove every partition of a namespace, and every mention of it."""

    memory: str
    namespace: str


#: The version that each key must have, or 0 if it must be absent. The key None means the partition's head.
Expected = Mapping[tuple[Partition, str | None], int]


class Summary(NamedTuple):
    size: int
    head: int  # the version of the last put or removal


class Changes(NamedTuple):
    """What happened after a cursor. With `restart`, discard what you hold: `records` is everything."""

    cursor: int
    restart: bool
    records: Iterable[Record] = ()  # in version order
    removed: Sequence[int] = ()  # the versions of records that were deleted or replaced
    size: int = 0  # about how many records there are, if that is known


@runtime_checkable
class Store(Protocol):
    """Safe to share between threads. A failure is a `StoreError`, and a write that is not allowed is a `ReadOnly`."""

    def get(self, partition: Partition, key: str) -> Record | None:
        """The record under `key`, if there is one."""

    def scan(
        self,
        partition: Partition,
        low: bytes = b"",
        high: bytes = b"\xff",
        *,
        descending: bool = False,
        limit: int | None = None,
        offset: int = 0,
    ) -> Sequence[Record]:
        """The records with `low <= sort < high`, ordered by `sort`."""

    def changes(self, partition: Partition, cursor: int) -> Changes:
        """Everything after `cursor`, from one snapshot. A cursor that is 0, foreign or too old restarts.

        If the store can be restored from a backup while it is open, a cursor from the lost writes is foreign too.
        """

    def commit(self, writes: Iterable[Write | Drop], expected: Expected) -> None:
        """Apply all of `writes` durably, or none. Raise `Conflict` unless `expected` holds beforehand."""

    def partitions(self, memory: str | None = None, namespace: str | None = None) -> Mapping[Partition, Summary]:
        """The partitions of the store, of one memory, or of one namespace of a memory."""

    def compact(self) -> None:
        """Scrub removed data from the storage underneath."""

    def close(self) -> None:
        """Release files and connections. Closing twice is harmless."""


def get_many(store: Store, partition: Partition, keys: Sequence[str]) -> Mapping[str, Record]:
    """The records under those of `keys` that have one. A store may have a method of this name, to read them at once."""
    if len(keys) > 1 and hasattr(store, "get_many"):
        found: Mapping[str, Record] = store.get_many(partition, keys)
        return found
    return {key: record for key in keys if (record := store.get(partition, key))}


#: A record's version, and the number of one of its passages.
Passage = tuple[int, int]


@runtime_checkable
class VectorSource(Protocol):
    """A store that also has these two searches vectors itself, so that a large partition's need not be in memory."""

    def nearest(self, partition: Partition, vector: Sequence[float], count: int) -> Mapping[Passage, float]:
        """About the `count` closest passages, with their cosines."""

    def cosines(self, partition: Partition, vector: Sequence[float], of: Sequence[Passage]) -> Mapping[Passage, float]:
        """The cosines of those of these passages that it has."""
