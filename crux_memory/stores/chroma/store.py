"""Records in a transactional store, and their vectors in Chroma."""

import contextlib
import heapq
import logging
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from crux_memory.errors import Conflict, CruxError, InvalidInput, StoreError, require
from crux_memory.stores.chroma import exact
from crux_memory.stores.chroma.collections import ChromaIndex, State
from crux_memory.stores.chroma.embedded import EmbeddedChroma
from crux_memory.stores.opening import open_records
from crux_memory.stores.protocol import (
    Changes,
    Drop,
    Expected,
    Partition,
    Passage,
    Record,
    Store,
    Summary,
    Write,
    get_many,
)
from crux_memory.stores.sqlite.read_only import write_obstacle
from crux_memory.stores.sqlite.store import SQLiteStore
from crux_memory.support.files import check_path
from crux_memory.support.hashing import digest

RECORDS_FILE = "records.db"

_KIND = "chroma"
_IDENTITY = Partition("", "", "", _KIND)


class _Progress(msgspec.Struct):
    """How far Chroma has followed one partition's vectors of one size."""

    block: str
    kind: str
    dimensions: int
    collection: str = ""  # Chroma's id for it; another one means that its data was lost
    cursor: int = 0

    def cursor_in(self, state: State) -> int:
        """The cursor from which a collection in this state can go on, or 0 if it must be filled again."""
        # Chroma is told last, so it can be ahead only if the records were restored from a backup.
        return self.cursor if self.collection == state.id and state.cursor <= self.cursor else 0


def _home(partition: Partition) -> Partition:
    """Where the progress of a partition's namespace is kept."""
    return partition._replace(block="", kind=_KIND)


def _progress_write(partition: Partition, name: str, progress: _Progress) -> Write:
    return Write(_home(partition), {name: Record(name, name.encode(), msgspec.json.encode(progress))})


def _vector_sizes(write: Write) -> set[int]:
    return {record.dimensions for record in write.records.values() if record and record.vectors}


class ChromaStore(Store):
    """Give a folder, for SQLite and an embedded Chroma; or a store as `records` and a Chroma server's `client`.

    The records are the truth, vectors included. Chroma follows their changes and holds only ids and vectors, so
    whatever a crash or an outage leaves undone there is done at the next write, search or `compact`.
    """

    def __init__(self, path: str | os.PathLike[str] | None = None, *, records: Any = None, client: Any = None) -> None:
        require("chromadb", "chroma")

        has_only_folder = path is not None and records is None and client is None
        has_only_parts = path is None and records is not None and client is not None
        if not (has_only_folder or has_only_parts):
            raise InvalidInput("ChromaStore takes either a folder's path, or both records= and client=")
        if client is not None and not hasattr(client, "get_or_create_collection"):
            raise InvalidInput(f"client must be a Chroma client, such as chromadb.HttpClient(...), not {client!r:.60}")
        self._embedded: EmbeddedChroma | None = None
        self._own_records: Store | None = None
        try:
            if path is not None:
                folder = check_path(path)
                records = folder / RECORDS_FILE
                if write_obstacle(records) is None:  # Chroma cannot open a folder that it cannot write
                    self._embedded = EmbeddedChroma(folder)
                    client = self._embedded.open()
            self.records: Store = open_records(records)
            if self.records is not records:
                self._own_records = self.records
            self._is_read_only = isinstance(self.records, SQLiteStore) and self.records.is_read_only
            self._index = ChromaIndex(client, is_remote=path is None)
            self._prefix = "" if self._is_read_only else f"crux-{self._identity()}-"
        except BaseException:
            self.close()
            raise

    def __repr__(self) -> str:
        return f"ChromaStore(records={self.records!r})"

    def _identity(self) -> str:
        """A random name for these records, so that several stores can share one Chroma."""
        while True:
            found = self.records.get(_IDENTITY, "id")
            if found:
                return found.body.decode()
            with contextlib.suppress(Conflict):  # another process has just chosen one
                new = Record("id", b"", uuid.uuid4().hex[:16].encode())
                self.records.commit([Write(_IDENTITY, {"id": new})], {(_IDENTITY, "id"): 0})

    def get(self, partition: Partition, key: str) -> Record | None:
        return self.records.get(partition, key)

    def get_many(self, partition: Partition, keys: Sequence[str]) -> Mapping[str, Record]:
        return get_many(self.records, partition, keys)

    def scan(self, partition: Partition, low: bytes = b"", high: bytes = b"\xff", **options: Any) -> Sequence[Record]:
        return self.records.scan(partition, low, high, **options)

    def changes(self, partition: Partition, cursor: int) -> Changes:
        return self.records.changes(partition, cursor)

    def partitions(self, memory: str | None = None, namespace: str | None = None) -> Mapping[Partition, Summary]:
        return {at: found for at, found in self.records.partitions(memory, namespace).items() if at.kind != _KIND}

    def commit(self, writes: Iterable[Write | Drop], expected: Expected) -> None:
        self._check_process()
        writes = list(writes)
        dropped = [self._name(*at) for write in writes if isinstance(write, Drop) for at in self._followed(*write)]
        self.records.commit(list(self._with_first_progress(writes)), expected)
        try:
            for name in dropped:
                self._index.drop(name)
        except StoreError as error:
            raise StoreError(
                f"the records are erased, but not their vectors ({error}); call store.compact()"
            ) from error
        try:
            for write in writes:
                if isinstance(write, Write):
                    self._follow_write(write)
        except CruxError as error:  # the write stands, so this must not look like its failure
            logging.getLogger("crux_memory").warning("Chroma is behind, and will catch up later: %s", error)

    def _with_first_progress(self, writes: Sequence[Write | Drop]) -> Iterator[Write | Drop]:
        """Note a new collection in the same commit as its first vectors, so that `compact` knows that it is owed."""
        dropped: set[Drop] = set()
        for write in writes:
            yield write
            if isinstance(write, Drop):
                dropped.add(write)
                continue
            partition = write.partition
            was_dropped = Drop(partition.memory, partition.namespace) in dropped
            for size in _vector_sizes(write):
                name = self._name(partition, size)
                if was_dropped or not self.records.get(_home(partition), name):
                    yield _progress_write(partition, name, _Progress(partition.block, partition.kind, size))

    def _follow_write(self, write: Write) -> None:
        sizes = _vector_sizes(write)
        sizes |= {size for partition, size in self._followed(*write.partition[:2]) if partition == write.partition}
        for size in sizes:
            self._follow(write.partition, size)

    def nearest(self, partition: Partition, vector: Sequence[float], count: int) -> Mapping[Passage, float]:
        if not self._is_read_only:
            found = self._index.nearest(self._follow(partition, len(vector)), vector, count)
            if found is not None:
                return found
        return dict(heapq.nlargest(count, exact.cosines(self.records, partition, vector), key=lambda pair: pair[1]))

    def cosines(self, partition: Partition, vector: Sequence[float], of: Sequence[Passage]) -> Mapping[Passage, float]:
        if self._is_read_only:
            wanted = set(of)
            found = exact.cosines(self.records, partition, vector) if wanted else ()
            return {passage: cosine for passage, cosine in found if passage in wanted}
        return self._index.cosines(self._name(partition, len(vector)), vector, of)

    def _name(self, partition: Partition, dimensions: int) -> str:
        return f"{self._stem(partition)}-{dimensions}"

    def _stem(self, partition: Partition) -> str:
        return f"{self._prefix}{digest(*partition).hex()}"

    def _followed(self, memory: str, namespace: str) -> Iterator[tuple[Partition, int]]:
        for record in self.records.scan(Partition(memory, namespace, "", _KIND)):
            progress = msgspec.json.decode(record.body, type=_Progress)
            yield Partition(memory, namespace, progress.block, progress.kind), progress.dimensions

    def _follow(self, partition: Partition, dimensions: int) -> str:
        """Bring a collection up to date, and return its name.

        Racing processes may apply one change twice or late, so each goes on until it has seen the latest.
        """
        self._check_process()
        name = self._name(partition, dimensions)
        state = self._index.open(name)
        stored = self.records.get(_home(partition), name)
        cursor = msgspec.json.decode(stored.body, type=_Progress).cursor_in(state) if stored else 0
        while True:
            changes = self.records.changes(partition, cursor)
            if changes.cursor == cursor and not changes.restart:
                return name
            if not changes.cursor:  # it has been forgotten
                self._index.drop(name)
                return name
            self._index.apply(name, changes, dimensions)
            cursor = changes.cursor
            progress = _Progress(partition.block, partition.kind, dimensions, state.id, cursor)
            with contextlib.suppress(Conflict):
                self.records.commit([_progress_write(partition, name, progress)], {(partition, None): cursor})
                self._index.note(name, cursor)

    def compact(self) -> None:
        """Scrub the records, and finish whatever a crash or an outage left undone in Chroma. Raises if it cannot."""
        self.records.compact()
        orphans, behind = self._unfinished()
        for name in orphans:
            self._index.drop(name)
        failures: list[StoreError] = []
        for partition, dimensions in behind:
            try:
                self._follow(partition, dimensions)
            except StoreError as error:  # one collection that Chroma refuses must not hold up the others
                failures.append(error)
        if failures:
            raise StoreError(f"Chroma is behind in {len(failures)} of its collections: {failures[0]}") from failures[0]

    def _unfinished(self) -> tuple[list[str], list[tuple[Partition, int]]]:
        """The collections that no partition owns, and the partitions and vector sizes that Chroma is behind on."""
        unclaimed = self._index.names(self._prefix)
        partitions = self.records.partitions()
        behind = []
        for home in (partition for partition in partitions if partition.kind == _KIND and partition != _IDENTITY):
            for record in self.records.scan(home):
                progress = msgspec.json.decode(record.body, type=_Progress)
                followed = home._replace(block=progress.block, kind=progress.kind)
                state = unclaimed.pop(record.key, None)
                if state is None or progress.cursor_in(state) != partitions.get(followed, Summary(0, 0)).head:
                    behind.append((followed, progress.dimensions))
        # Version 0.1.0 noted no progress until a collection was filled, so one that it failed to fill has an owner too.
        owners = {self._stem(partition): partition for partition in partitions} if unclaimed else {}
        orphans = []
        for name in unclaimed:
            stem, _, dimensions = name.rpartition("-")
            if stem in owners:
                behind.append((owners[stem], int(dimensions)))
            else:
                orphans.append(name)
        return orphans, behind

    def _check_process(self) -> None:
        if self._embedded:
            self._embedded.check_process()

    def close(self) -> None:
        if self._own_records is not None:
            self._own_records.close()
        if self._embedded:
            self._embedded.close()
