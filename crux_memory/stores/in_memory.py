"""A store that lasts as long as the process."""

import bisect
import itertools
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence

import msgspec

from crux_memory.errors import Conflict
from crux_memory.stores import protocol
from crux_memory.stores.protocol import Changes, Drop, Expected, Partition, Record, Store, Summary, Write


class _Log:
    """One partition."""

    def __init__(self, start: int) -> None:
        self.records: dict[str, Record] = {}  # in version order
        self.order: list[tuple[bytes, str]] = []
        self.removed: deque[tuple[int, int]] = deque()  # (when, the removed record's version)
        self.floor = self.head = start

    def write(self, records: Mapping[str, Record | None], versions: Iterator[int]) -> None:
        for (key, record), version in zip(records.items(), versions, strict=False):
            self.head = version
            if old := self.records.pop(key, None):
                del self.order[bisect.bisect_left(self.order, (old.sort, key))]
                self.removed.append((version, old.version))
            if record:
                self.records[key] = msgspec.structs.replace(record, version=version)
                bisect.insort(self.order, (record.sort, key))
        while len(self.removed) > protocol.REMOVALS_KEPT:
            self.floor = self.removed.popleft()[0]


class InMemoryStore(Store):
    """Keeps everything in this process, for tests and experiments."""

    def __init__(self) -> None:
        self._namespaces: dict[tuple[str, str], dict[Partition, _Log]] = {}
        self._versions = itertools.count(1)
        self._lock = threading.RLock()

    def __repr__(self) -> str:
        return "InMemoryStore()"

    def _log(self, partition: Partition) -> _Log:
        return self._namespaces.get(partition[:2], {}).get(partition) or _Log(0)

    def get(self, partition: Partition, key: str) -> Record | None:
        with self._lock:
            return self._log(partition).records.get(key)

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
        with self._lock:
            log = self._log(partition)
            span = range(bisect.bisect_left(log.order, (low,)), bisect.bisect_left(log.order, (high,)))
            return [log.records[log.order[at][1]] for at in span[:: -1 if descending else 1][offset:][:limit]]

    def changes(self, partition: Partition, cursor: int) -> Changes:
        with self._lock:
            log = self._log(partition)
            if not 0 < log.floor <= cursor <= log.head:
                return Changes(log.head, True, list(log.records.values()))
            records = itertools.takewhile(lambda new: new.version > cursor, reversed(log.records.values()))
            removed = itertools.takewhile(lambda gone: gone[0] > cursor, reversed(log.removed))
            return Changes(log.head, False, list(records)[::-1], [version for _, version in removed])

    def commit(self, writes: Iterable[Write | Drop], expected: Expected) -> None:
        writes = list(writes)  # a stream that fails must do so before anything has changed
        with self._lock:
            for (partition, key), version in expected.items():
                if self._version(partition, key) != version:
                    raise Conflict("another writer changed what this write had read; try again")
            for write in writes:
                if isinstance(write, Drop):
                    self._namespaces.pop(write, None)
                    continue
                logs = self._namespaces.setdefault(write.partition[:2], {})
                if write.partition not in logs:
                    logs[write.partition] = _Log(next(self._versions))
                logs[write.partition].write(write.records, self._versions)

    def _version(self, partition: Partition, key: str | None) -> int:
        if key is None:
            return self._log(partition).head
        record = self.get(partition, key)
        return record.version if record else 0

    def partitions(self, memory: str | None = None, namespace: str | None = None) -> Mapping[Partition, Summary]:
        with self._lock:
            if memory is not None and namespace is not None:
                groups = [self._namespaces.get((memory, namespace), {})]
            else:
                groups = [logs for (owner, _), logs in self._namespaces.items() if memory in (None, owner)]
            return {at: Summary(len(log.records), log.head) for logs in groups for at, log in logs.items()}

    def compact(self) -> None:
        """Nothing lingers, so there is nothing to scrub."""

    def close(self) -> None:
        """There is nothing to release, and the data stays."""
