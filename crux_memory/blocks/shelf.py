"""What a block reads and writes through."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Generic

import attrs

from crux_memory.entries import E, Hit
from crux_memory.recall import cache, ranker
from crux_memory.recall.analysis import analyse
from crux_memory.recall.query import Filters
from crux_memory.stores import Partition, Record, codec, links
from crux_memory.stores.transaction import Transaction

if TYPE_CHECKING:
    from crux_memory.blocks.base import BaseBlock
    from crux_memory.scope import Scope


@attrs.define
class Shelf(Generic[E]):
    """One block's entries of one kind, in one namespace. Write inside `scope.atomically`."""

    scope: Scope
    block: BaseBlock
    partition: Partition
    entry_type: type[E]

    @property
    def _transaction(self) -> Transaction:
        return self.scope.current_transaction()

    def _entries(self, records: Iterable[Record]) -> list[E]:
        return [codec.decode(record.body, self.entry_type).entry for record in records]

    def get(self, id: str) -> E | None:
        record = self._transaction.get(self.partition, id)
        return self._entries([record])[0] if record else None

    def newest(self, limit: int | None = None, offset: int = 0) -> list[E]:
        return self._entries(self._transaction.scan(self.partition, b"", limit, offset))

    def find(self, label: str, limit: int | None = None, offset: int = 0) -> list[E]:
        """The entries whose `labels()` hold `label`, newest first."""
        return self._entries(links.labelled(self._transaction, self.partition, label, limit, offset))

    def count(self) -> int:
        return self._transaction.count(self.partition)

    def search(self, query: str, filters: Filters, limit: int) -> list[Hit[E]]:
        with cache.current_index(self._transaction, self.partition, self.entry_type) as index:
            return [
                Hit(codec.decode(index.bodies[row], self.entry_type).entry, score, reasons)
                for row, score, reasons in ranker.rank(index, query, filters.mask(index), limit)
            ]

    def add(self, entry: E) -> None:
        """Write an entry whose id is known to be free."""
        self._write(entry, None)

    def put(self, entry: E) -> None:
        """Write an entry, in place of any that has its id."""
        self._write(entry, self._transaction.get(self.partition, entry.id))

    def _write(self, entry: E, old: Record | None) -> None:
        self.scope.check_writable(self.block)
        transaction = self._transaction
        body = codec.Body(entry, tuple(entry.labels()), entry.needs_one_source)
        terms = analyse(entry) if self.partition.kind == codec.ENTRIES else b""
        record = Record(entry.id, codec.sort_key(entry.at, old.sort if old else None), codec.encode(body), terms)
        links.put(transaction, self.partition, record, links.names_of(self.partition, body.labels, entry.sources), old)

    def remove(self, id: str) -> bool:
        """Remove an entry and nothing else. Returns whether it was there."""
        transaction = self._transaction
        if record := transaction.get(self.partition, id):
            links.remove(transaction, self.partition, record)
        return record is not None
