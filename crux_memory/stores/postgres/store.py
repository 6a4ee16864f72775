"""A store that any number of machines share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from crux_memory.errors import require
from crux_memory.stores import protocol
from crux_memory.stores.postgres import sql
from crux_memory.stores.postgres.commit import Commit
from crux_memory.stores.postgres.sql import MIGRATIONS, address
from crux_memory.stores.protocol import Changes, Drop, Expected, Partition, Record, Store, Summary, Write
from crux_memory.support.hashing import digest


class PostgresStore(Store):
    """Its tables, `crux_*`, go in the connection's current schema. It needs no extension."""

    def __init__(self, url: str, *, max_connections: int = 10) -> None:
        require("psycopg", "postgres")
        from crux_memory.stores.postgres.server import Server

        self._server = Server(url, max_connections, MIGRATIONS)

    def __repr__(self) -> str:
        return f"PostgresStore({self._server.name!r})"

    def _records(self, query: str, partition: Partition, **values: object) -> list[Record]:
        return [Record(*row) for row in self._server.rows(query, address(partition, **values))]

    def get(self, partition: Partition, key: str) -> Record | None:
        return next(iter(self._records(sql.GET, partition, key=key)), None)

    def get_many(self, partition: Partition, keys: Sequence[str]) -> Mapping[str, Record]:
        return {record.key: record for record in self._records(sql.GET_MANY, partition, keys=list(keys))}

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
        query = sql.SCAN.format(direction="DESC" if descending else "ASC")
        return self._records(query, partition, low=low, high=high, limit=limit, offset=offset)

    def changes(self, partition: Partition, cursor: int) -> Changes:
        if cursor and self._server.rows(sql.HEAD, address(partition)) == [(cursor,)]:
            return Changes(cursor, False)
        rows = self._server.rows(sql.CHANGES, address(partition, cursor=cursor, page=protocol.PAGE))
        states = [state for *_, state in rows if state]
        if not states:
            return Changes(0, True)
        [(head, size, is_known, *removed)] = states
        page = [Record(*fields) for *fields, state in rows if not state]
        page.sort(key=lambda record: record.version)
        if size and not page and not is_known:
            # A restore has loaded the partition and not yet its records. Its head would vouch for an empty index.
            return Changes(0, True)
        return Changes(head, not is_known, self._pages(partition, page, head), removed, size)

    def _pages(self, partition: Partition, page: Sequence[Record], head: int) -> Iterator[Record]:
        while True:
            yield from (record for record in page if record.version <= head)
            if len(page) < protocol.PAGE or page[-1].version >= head:
                return
            page = self._records(sql.PAGE, partition, after=page[-1].version, page=protocol.PAGE)

    def commit(self, writes: Iterable[Write | Drop], expected: Expected) -> None:
        Commit(writes, expected).run(self._server)

    def partitions(self, memory: str | None = None, namespace: str | None = None) -> Mapping[Partition, Summary]:
        if memory is not None and namespace is not None:
            rows = self._server.rows(sql.PARTITIONS_OF_NAMESPACE, {"space": digest(memory, namespace)})
        else:
            rows = self._server.rows(sql.PARTITIONS_OF_MEMORY, {"memory": memory})
        return {Partition(*names): Summary(size, head) for *names, size, head in rows}

    def compact(self) -> None:
        """A plain VACUUM, which blocks nobody. It frees dead rows, and does not overwrite their bytes."""
        self._server.run(lambda session: session.run_script(sql.VACUUM), writes=True)

    def close(self) -> None:
        self._server.close()
