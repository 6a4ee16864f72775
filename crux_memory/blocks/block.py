"""The base class of blocks that keep entries."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Unpack, cast

from crux_memory.blocks.base import BaseBlock
from crux_memory.blocks.shelf import Shelf
from crux_memory.entries import E, Entry, EntryFields, Hit, new_entry
from crux_memory.errors import Conflict, InvalidInput, NotFound
from crux_memory.recall.query import Filters
from crux_memory.stores import codec
from crux_memory.times import When, to_duration, to_utc
from crux_memory.twins import twin
from crux_memory.values import check_count, check_name, check_text

if TYPE_CHECKING:
    from crux_memory.scope import Scope

_FIELDS = frozenset(EntryFields.__annotations__)
_SWEEP_BATCH = 500


class Block(BaseBlock, Generic[E]):
    """Records, recalls and evicts entries. Bulk writes, imports and sweeps go through what you override."""

    entry_type: ClassVar[type[Entry]] = Entry

    def shelf(self, scope: Scope, kind: str = codec.ENTRIES) -> Shelf[E]:
        return self.shelf_of(scope, kind, cast("type[E]", self.entry_type))

    def record(self, scope: Scope, content: str, **fields: Unpack[EntryFields]) -> E:
        """Keep `content`, with any of `metadata`, `at`, `role`, `name`, `tags`, `sources` and `id`.

        The same `id` again writes nothing and returns the first entry; with other content it is a `Conflict`.
        """
        return self._record(scope, self._new(scope, content, fields), fields, self.shelf(scope).add)

    def _new(self, scope: Scope, content: str, fields: Mapping[str, Any], **own: Any) -> E:
        if not fields.keys() <= _FIELDS:
            raise InvalidInput(f"record takes no {min(fields.keys() - _FIELDS)!r}; put your own fields in metadata")
        kind = self.shelf(scope).entry_type
        return new_entry(kind, content, scope.now(), scope.thread, {**fields, **own})

    def _record(self, scope: Scope, entry: E, fields: Mapping[str, Any], write: Callable[[E], E | None]) -> E:
        """`write` an entry, unless it is a retry. `write` may return another entry that stands in for it."""
        sources_seen: set[str] = set()

        def step() -> E:
            if fields.get("id") is not None and (known := self._lookup(scope, entry.id)):
                if known.content != entry.content:
                    raise Conflict(f"{self!r} already has other content under the id {entry.id!r}")
                return known
            if entry.sources:  # a rerun must not bring back what was drawn from something just removed
                present = scope.present(entry.sources)
                if not sources_seen <= present:
                    raise Conflict("a source of this entry was removed while it was being written")
                sources_seen.update(present)
            kept = write(entry) or entry
            if kept.id == entry.id:
                self.report(scope, "record", [entry.id])
            return kept

        return scope.atomically(step)

    def record_many(self, scope: Scope, items: Iterable[str | Mapping[str, Any]]) -> Sequence[E]:
        """Record all of `items` or none. Each is a string, or a mapping of `record`'s arguments."""
        if isinstance(items, str | Mapping) or not isinstance(items, Iterable):
            raise InvalidInput("record_many takes a list of items; for one, use record")
        entries = []
        with scope.transaction():
            for position, item in enumerate(items):
                fields = dict(item) if isinstance(item, Mapping) else {"content": item}
                try:
                    if misplaced := [name for name in fields if name in ("self", "scope") or not isinstance(name, str)]:
                        raise InvalidInput(f"record takes no {misplaced[0]!r}; put your own fields in metadata")
                    entries.append(self.record(scope, fields.pop("content", None), **fields))  # type: ignore[arg-type]
                except InvalidInput as error:
                    raise InvalidInput(f"item {position}: {error}") from None
        return entries

    def recall(
        self,
        scope: Scope,
        query: str | None = None,
        *,
        limit: int = 10,
        where: Mapping[str, Any] | None = None,
        tags: Iterable[str] | None = None,
        since: When | None = None,
        until: When | None = None,
        now: When | None = None,
    ) -> Sequence[Hit[E]]:
        """The best matches among the entries that pass the filters. With no match, the most recent, at score 0."""
        started = time.perf_counter()
        filters = Filters.parse(where, tags, since, until)
        text = "" if query is None else check_text(query, "the query")
        hits = self.shelf(scope).search(text, filters, check_count(limit, "limit"))
        self.report(scope, "recall", (hit.entry.id for hit in hits), started)
        return hits

    def get(self, scope: Scope, id: str) -> E:
        started = time.perf_counter()
        entry = self._require(scope, id)
        self.report(scope, "get", [id], started)
        return entry

    def _lookup(self, scope: Scope, id: str) -> E | None:
        return self.shelf(scope).get(id)

    def _require(self, scope: Scope, id: str) -> E:
        entry = self._lookup(scope, check_name(id, "id"))
        if entry is None:
            raise NotFound(f"{self!r} has no entry {id!r} in this namespace")
        return entry

    def list(self, scope: Scope, *, limit: int | None = None, offset: int = 0) -> Sequence[E]:
        """Entries, newest first."""
        started = time.perf_counter()
        limit = None if limit is None else check_count(limit, "limit")
        entries = self.shelf(scope).newest(limit, check_count(offset, "offset"))
        self.report(scope, "list", (entry.id for entry in entries), started)
        return entries

    def count(self, scope: Scope) -> int:
        started = time.perf_counter()
        count = self.shelf(scope).count()
        self.report(scope, "count", (), started)
        return count

    def update(self, scope: Scope, id: str, change: Callable[[E], E]) -> E:
        """Replace an entry by `change(entry)`, atomically. `change` runs again if another writer gets in first."""

        def step() -> E:
            old = self._require(scope, id)
            new = change(old) if callable(change) else None
            if type(new) is not type(old) or (new.id, new.created_at) != (old.id, old.created_at):
                raise InvalidInput("change must be a function that returns entry.replace(...), with the same id")
            new = new.checked()
            self._rewrite(scope, new)
            self.report(scope, "update", [id])
            return new

        return scope.atomically(step)

    def _rewrite(self, scope: Scope, entry: E) -> None:
        self.shelf(scope).put(entry)

    def delete(self, scope: Scope, id: str) -> None:
        """Remove an entry, and what was derived from it."""

        def step() -> None:
            self._remove(scope, self._require(scope, id))
            self.report(scope, "delete", [id])
            scope.delete_derived(id, self)

        scope.atomically(step)

    def evict(self, scope: Scope, id: str, *, evicted_count: int = 1, gc_at: When | None = None) -> None:
        """Remove an entry as garbage collection. What was derived from it stays."""
        when = scope.now() if gc_at is None else to_utc(gc_at, "gc_at")
        count = check_count(evicted_count, "evicted_count")

        def step() -> None:
            self._remove(scope, self._require(scope, id))
            self.report(scope, "evict", [id], last_gc_at=when, last_gc_evicted=count)

        scope.atomically(step)

    def _remove(self, scope: Scope, entry: E) -> None:
        self.shelf(scope).remove(entry.id)

    def overdue(self, scope: Scope) -> Sequence[E]:
        """The entries that a sweep would evict: those past `retention`, and the oldest beyond `max_entries`."""
        if self.retention is None and self.max_entries is None:
            return []
        now, entries = scope.now(), self._evictable(scope)
        fresh = [entry.id for entry in entries if not self._expired(entry, now)]
        kept = set(fresh[: self.max_entries])
        return [entry for entry in entries if entry.id not in kept]

    def _evictable(self, scope: Scope) -> Sequence[E]:
        return self.shelf(scope).newest()

    def _expired(self, entry: Entry, now: datetime) -> bool:
        return self.retention is not None and now - entry.created_at > to_duration(self.retention, "retention")

    def sweep(self, scope: Scope, *, dry_run: bool = False) -> int:
        overdue, now = self.overdue(scope), scope.now()
        if dry_run:
            return len(overdue)

        def evict_batch(start: int) -> int:
            def step() -> int:
                unchanged = [old for old in overdue[start : start + _SWEEP_BATCH] if self._lookup(scope, old.id) == old]
                for entry in unchanged:
                    self.evict(scope, entry.id, evicted_count=len(overdue), gc_at=now)
                return sum(self._lookup(scope, entry.id) is None for entry in unchanged)  # an override may spare some

            return scope.atomically(step)

        return sum(map(evict_batch, range(0, len(overdue), _SWEEP_BATCH)))

    def section(self, scope: Scope, query: str) -> Iterable[Entry]:
        return self._relevant(scope, query) if query and self.render == "relevant" else self._recent(scope)

    def _relevant(self, scope: Scope, query: str) -> Iterator[Entry]:
        return _widening(lambda limit: [hit.entry for hit in self.recall(scope, query, limit=limit)], self.limit)

    def _recent(self, scope: Scope) -> Iterator[Entry]:
        return _widening(lambda limit: self.list(scope, limit=limit), self.limit)

    arecord = twin(record)
    arecord_many = twin(record_many)
    arecall = twin(recall)
    aget = twin(get)
    alist = twin(list)
    acount = twin(count)
    aupdate = twin(update)
    adelete = twin(delete)
    aevict = twin(evict)
    aoverdue = twin(overdue)
    asweep = twin(sweep)


def _widening(fetch: Callable[[int], Sequence[Entry]], needed: int) -> Iterator[Entry]:
    """Entries for as long as the renderer wants them: it passes over some as repeats, or as too large."""
    limit = 2 * needed + 1
    while True:
        entries = fetch(limit)
        yield from entries
        if len(entries) < limit:
            return
        limit *= 4
