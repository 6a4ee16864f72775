"""One attempt at a transaction: its staged writes, and the versions that it relies on."""

from collections.abc import Callable, Hashable, Iterable, Sequence

from crux_memory.stores import Partition, Record, Store, Summary, Write
from crux_memory.stores.protocol import get_many

#: A partition's staged records by key. None stands for a removal.
Staged = dict[str, Record | None]

_ABSENT = Summary(size=0, head=0)


#: How to undo one staged write: its partition and key, whether something was staged there before, and what.
_Change = tuple[Partition, str, bool, Record | None]
#: How many changes and how many actions a draft had. Every write makes both of these, so they are plain tuples.
Savepoint = tuple[int, int]


class Draft:
    """A store as it would be after the staged writes. A guarded read adds what it saw to `expected`."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.staged: dict[Partition, Staged] = {}
        self.expected: dict[tuple[Partition, str | None], int] = {}
        #: What to do once this has committed, in order. Of the actions given under one key, the first stays.
        self.afterwards: dict[Hashable, Callable[[], object]] = {}
        #: Names for the checks that have passed, and that this attempt need not make again.
        self.passed: set[Hashable] = set()
        self._read: dict[tuple[Partition, str], Record | None] = {}
        self._summaries: dict[Partition, Summary] = {}
        self._keys_by_prefix: dict[tuple[Partition, bytes], dict[str, None]] = {}
        self._changes: list[_Change] = []

    def get(self, partition: Partition, key: str) -> Record | None:
        staged = self.staged.get(partition, {})
        return staged[key] if key in staged else self.stored(partition, key)

    def stored(self, partition: Partition, key: str) -> Record | None:
        """The committed record, guarded. A second look agrees with the first."""
        place = partition, key
        if place not in self._read:
            if self._is_expected_absent(partition):
                return None
            self._note(place, self.store.get(partition, key))
        return self._read[place]

    def read_ahead(self, partition: Partition, keys: Iterable[str]) -> None:
        """Do the reading for many calls of `stored` at once, as far as the store allows."""
        if not self.summary(partition).head:
            self.guard(partition)
        if not self._is_expected_absent(partition):
            unread = [key for key in keys if (partition, key) not in self._read]
            found = get_many(self.store, partition, unread)
            for key in unread:
                self._note((partition, key), found.get(key))

    def _is_expected_absent(self, partition: Partition) -> bool:
        """If it is, that one guard covers every key."""
        return self.expected.get((partition, None)) == _ABSENT.head

    def _note(self, place: tuple[Partition, str], record: Record | None) -> None:
        self.expected[place] = record.version if record else 0
        self._read[place] = record

    def guard(self, partition: Partition) -> Summary:
        """Rely on the whole partition staying as it is, and return its committed size and head."""
        if partition not in self._summaries:
            summary = self.summary(partition)
            self.expected[partition, None] = summary.head
            self._summaries[partition] = summary
        return self._summaries[partition]

    def summary(self, partition: Partition) -> Summary:
        return self.store.partitions(partition.memory, partition.namespace).get(partition, _ABSENT)

    def scan(self, partition: Partition, prefix: bytes, limit: int | None, offset: int) -> Sequence[Record]:
        """The records whose sort key starts with `prefix`, last first."""
        staged = self.staged.get(partition, {})
        if prefix:
            staged = {key: staged[key] for key in self._keys_by_prefix.get((partition, prefix), ()) if key in staged}
        if not staged:
            return self.scan_stored(partition, prefix, limit, offset)
        enough = None if limit is None else offset + limit + len(staged)
        records = [old for old in self.scan_stored(partition, prefix, enough, 0) if old.key not in staged]
        records += filter(None, staged.values())
        records.sort(key=lambda record: record.sort, reverse=True)
        return records[offset:][:limit]

    def scan_stored(self, partition: Partition, prefix: bytes, limit: int | None, offset: int) -> Sequence[Record]:
        return self.store.scan(partition, prefix, prefix + b"\xff", descending=True, limit=limit, offset=offset)

    def last_staged(self, partition: Partition, prefix: bytes) -> Record | None:
        """The record most recently added under a prefix. It takes no longer however many are staged."""
        staged = self.staged.get(partition, {})
        keys = reversed(self._keys_by_prefix.get((partition, prefix), {}))
        return next(filter(None, map(staged.get, keys)), None)

    def count(self, partition: Partition) -> int:
        size = (self._summaries.get(partition) or self.summary(partition)).size
        for key, new in self.staged.get(partition, {}).items():
            size += (new is not None) - (self.store.get(partition, key) is not None)
        return size

    def stage(self, partition: Partition, key: str, record: Record | None, prefix: bytes) -> None:
        staged = self.staged.setdefault(partition, {})
        self._changes.append((partition, key, key in staged, staged.get(key)))
        staged[key] = record
        if prefix:
            self._keys_by_prefix.setdefault((partition, prefix), {})[key] = None

    def savepoint(self) -> Savepoint:
        return len(self._changes), len(self.afterwards)

    def changed_since(self, savepoint: Savepoint) -> list[tuple[Partition, str]]:
        """The keys that have been written or removed, each once."""
        changes, _ = savepoint
        return list(dict.fromkeys((partition, key) for partition, key, _, _ in self._changes[changes:]))

    def roll_back(self, savepoint: Savepoint) -> None:
        changes, actions = savepoint
        while len(self._changes) > changes:
            partition, key, was_staged, before = self._changes.pop()
            if was_staged:
                self.staged[partition][key] = before
            else:
                self.staged[partition].pop(key, None)
        while len(self.afterwards) > actions:
            self.afterwards.popitem()

    def writes(self) -> list[Write]:
        return [Write(partition, staged) for partition, staged in self.staged.items() if staged]

    def is_stale(self) -> bool:
        """Whether another writer has changed anything that was read."""
        return any(self._version(*place) != version for place, version in self.expected.items())

    def _version(self, partition: Partition, key: str | None) -> int:
        if key is None:
            return self.summary(partition).head
        record = self.store.get(partition, key)
        return record.version if record else 0
