"""The default store: one SQLite file."""

import contextlib
import functools
import itertools
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from crux_memory.errors import Conflict, InvalidInput, ReadOnly
from crux_memory.stores import protocol
from crux_memory.stores.protocol import Changes, Drop, Expected, Partition, Record, Store, Summary, Write
from crux_memory.stores.sqlite import file as sqlite_file
from crux_memory.stores.sqlite import scrub
from crux_memory.stores.sqlite.connection import Connection
from crux_memory.stores.sqlite.read_only import ReadOnlyConnection, write_obstacle
from crux_memory.support.files import check_path, new_file

# A version is its partition's id followed by this many bits of counter. Ids are never used again, so
# neither are versions; and since the version is the row id, a partition's rows lie together on disk.
_COUNTER_BITS = 34
SCRUB_SECONDS = 10
_KEYS_PER_QUERY = 500  # older builds of SQLite take at most 999 parameters

_FIELDS = "key, sort, body, terms, vectors, version"
_IS_PARTITION = "memory = ? AND namespace = ? AND block = ? AND kind = ?"
_IN_PARTITION = f"part = (SELECT id FROM partitions WHERE {_IS_PARTITION})"


class SQLiteStore(Store):
    """A file that any number of threads and processes on one machine can share."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = check_path(path)
        if os.fspath(path) in ("", ":memory:"):
            raise InvalidInput("a SQLite store needs a file's path; for one in memory, use InMemoryStore()")
        self._obstacle = write_obstacle(self.path)
        #: Whether this user lacked the permission to write when the store was opened.
        self.is_read_only = self._obstacle is not None
        # Two connections, so that reads never wait for a write to reach the disk.
        self._reader = self._new_reader(self.path)
        self._writer = Connection(self.path)
        try:
            if self.is_read_only:
                sqlite_file.check_readable(self._reader)
            else:
                sqlite_file.prepare(self._writer)
        except BaseException:
            self.close()
            raise

    def __repr__(self) -> str:
        return f"SQLiteStore({str(self.path)!r})"

    def _new_reader(self, path: Path) -> Connection:
        return ReadOnlyConnection(path) if self.is_read_only else Connection(path)

    def _check_writable(self) -> None:
        if self.is_read_only:
            raise ReadOnly(
                f"the store {self.path} is read-only, since this user cannot write to {self._obstacle};"
                " change that and open the store again, or use a copy"
            )

    def get(self, partition: Partition, key: str) -> Record | None:
        rows = self._reader.rows(f"SELECT {_FIELDS} FROM records WHERE {_IN_PARTITION} AND key = ?", (*partition, key))
        return Record(*rows[0]) if rows else None

    def get_many(self, partition: Partition, keys: Sequence[str]) -> Mapping[str, Record]:
        rows = self._reader.run(lambda db: _select(db, _FIELDS, partition, keys))
        return {record.key: record for record in itertools.starmap(Record, rows)}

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
        query = (
            f"SELECT {_FIELDS} FROM records WHERE {_IN_PARTITION} AND sort >= ? AND sort < ?"
            f" ORDER BY sort {'DESC' if descending else ''} LIMIT ? OFFSET ?"
        )
        values = (*partition, low, high, -1 if limit is None else limit, offset)
        return self._reader.run(lambda db: list(itertools.starmap(Record, db.execute(query, values))))

    def changes(self, partition: Partition, cursor: int) -> Changes:
        return self._reader.run(lambda db: self._changes(db, partition, cursor))

    def _changes(self, db: sqlite3.Connection, partition: Partition, cursor: int) -> Changes:
        if cursor and _head(db, partition) == cursor:  # the usual case needs no snapshot
            return Changes(cursor, False)
        db.execute("BEGIN")
        query = f"SELECT floor, head, size FROM partitions WHERE {_IS_PARTITION}"
        floor, head, size = db.execute(query, partition).fetchone() or (0, 0, 0)
        if not 0 < floor <= cursor <= head:
            part = head >> _COUNTER_BITS
            first_page = _page(db, part << _COUNTER_BITS, head)
            return Changes(head, True, self._pages(first_page, head), size=size)
        query = "SELECT removed FROM removals WHERE version > ? AND version <= ?"
        removed = [version for (version,) in db.execute(query, (cursor, head)).fetchall()]
        return Changes(head, False, self._pages(_page(db, cursor, head), head), removed)

    def _pages(self, page: list[Record], head: int) -> Iterator[Record]:
        """Reading a page at a time keeps memory low, and holds no read open while the caller works."""
        yield from page
        while len(page) == protocol.PAGE:
            page = self._reader.run(functools.partial(_page, after=page[-1].version, head=head))
            yield from page

    def commit(self, writes: Iterable[Write | Drop], expected: Expected) -> None:
        self._check_writable()
        self._writer.write(lambda db: _commit(db, writes, expected))

    def partitions(self, memory: str | None = None, namespace: str | None = None) -> Mapping[Partition, Summary]:
        given = {"memory": memory, "namespace": namespace}
        where = "".join(f" AND {name} = :{name}" for name, value in given.items() if value is not None)
        query = f"SELECT memory, namespace, block, kind, size, head FROM partitions WHERE 1{where}"
        return {Partition(*row[:4]): Summary(*row[4:]) for row in self._reader.rows(query, given)}

    def compact(self) -> None:
        """Rewrite the file and empty its log. If that cannot be finished, the error says what remains."""
        self._check_writable()
        self._writer.write(lambda db: scrub.scrub(db, self.path, SCRUB_SECONDS))

    def backup(self, path: str | os.PathLike[str]) -> None:
        """Copy the store, as of one moment, to a new file. Others may go on writing meanwhile."""
        with new_file(path) as draft, contextlib.closing(self._new_reader(self._reader.file)) as own:
            own.run(lambda db: _copy(db, draft))

    def close(self) -> None:
        self._reader.close()
        self._writer.close()


def _copy(db: sqlite3.Connection, draft: Path) -> None:
    os.truncate(draft, 0)  # a read-only store starts again if a writer arrives
    db.execute("VACUUM INTO ?", [str(draft.absolute())])


def _page(db: sqlite3.Connection, after: int, head: int) -> list[Record]:
    query = f"SELECT {_FIELDS} FROM records WHERE version > ? AND version <= ? ORDER BY version LIMIT ?"
    return list(itertools.starmap(Record, db.execute(query, (after, head, protocol.PAGE))))


def _head(db: sqlite3.Connection, partition: Partition) -> int:
    row = db.execute(f"SELECT head FROM partitions WHERE {_IS_PARTITION}", partition).fetchone()
    return int(row[0]) if row else 0


def _select(db: sqlite3.Connection, columns: str, partition: Partition, keys: Sequence[str]) -> list[Any]:
    """A row for each of the keys that has a record."""
    rows = []
    for start in range(0, len(keys), _KEYS_PER_QUERY):
        some = keys[start : start + _KEYS_PER_QUERY]
        query = f"SELECT {columns} FROM records WHERE {_IN_PARTITION} AND key IN (?{',?' * (len(some) - 1)})"
        rows += db.execute(query, (*partition, *some)).fetchall()
    return rows


def _holds(db: sqlite3.Connection, expected: Expected) -> bool:
    by_partition: dict[Partition, dict[str, int]] = {}
    for (partition, key), version in expected.items():
        if key is not None:
            by_partition.setdefault(partition, {})[key] = version
        elif _head(db, partition) != version:
            return False
    for partition, versions in by_partition.items():
        found = dict.fromkeys(versions, 0)
        found.update(_select(db, "key, version", partition, list(versions)))
        if found != versions:
            return False
    return True


def _commit(db: sqlite3.Connection, writes: Iterable[Write | Drop], expected: Expected) -> None:
    try:
        with db:  # commits at its end, or rolls back
            db.execute("BEGIN IMMEDIATE")
            if not _holds(db, expected):
                raise Conflict("another writer changed what this write had read; try again")
            for write in writes:
                if isinstance(write, Drop):
                    _drop(db, write)
                else:
                    _write(db, *write)
    except sqlite3.Error as error:
        if scrub.lacks_room(error):
            scrub.give_back_room(db)
        raise


def _write(db: sqlite3.Connection, partition: Partition, records: Mapping[str, Record | None]) -> None:
    found = db.execute(f"SELECT id, head, floor FROM partitions WHERE {_IS_PARTITION}", partition).fetchone()
    if found:
        part, head, floor = found
    else:
        part = db.execute("INSERT INTO partitions VALUES (NULL, ?, ?, ?, ?, 0, 0, 0)", partition).lastrowid or 0
        head = floor = part << _COUNTER_BITS
    old_versions = dict(_select(db, "key, version", partition, list(records)))
    if old_versions:
        numbered = enumerate(records, head + 1)
        removals = [(version, old_versions[key]) for version, key in numbered if key in old_versions]
        db.executemany("INSERT INTO removals VALUES (?, ?)", removals)
        db.executemany("DELETE FROM records WHERE version = ?", [(version,) for version in old_versions.values()])
        oldest = head - protocol.REMOVALS_KEPT
        if db.execute("DELETE FROM removals WHERE version > ? AND version <= ?", (floor, oldest)).rowcount:
            floor = oldest
    rows = [
        (version, part, new.key, new.sort, new.body, new.terms, new.vectors)
        for version, new in enumerate(records.values(), head + 1)
        if new
    ]
    db.executemany("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
    db.execute(
        "UPDATE partitions SET size = size + ?, head = ?, floor = ? WHERE id = ?",
        (len(rows) - len(old_versions), head + len(records), floor, part),
    )


def _drop(db: sqlite3.Connection, drop: Drop) -> None:
    where = "WHERE memory = ? AND namespace = ?"
    spans = db.execute(f"SELECT id << {_COUNTER_BITS}, head FROM partitions {where}", drop).fetchall()
    for table in ("records", "removals"):
        db.executemany(f"DELETE FROM {table} WHERE version BETWEEN ? AND ?", spans)
    db.execute(f"DELETE FROM partitions {where}", drop)
