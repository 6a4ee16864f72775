"""What a block reads and writes through."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, Generic, TypeVar

import attrs

from crux_memory.blocks import removal
from crux_memory.blocks.shelf_vectors import ShelfVectors
from crux_memory.blocks.workspace import Owner, Workspace
from crux_memory.errors import InvalidInput
from crux_memory.model.entries import E, Entry, as_read_back, new_entry, record_arguments
from crux_memory.model.messages import thread_label
from crux_memory.recall.text.analysis import analyse
from crux_memory.recall.vectors.embedding import Embedder
from crux_memory.records import codec, derivation, links
from crux_memory.records.transaction import Transaction
from crux_memory.stores import Partition, Record, paging, protocol
from crux_memory.support.deepening import deepening
from crux_memory.support.hashing import digest
from crux_memory.support.validation import check_keywords

R = TypeVar("R")


@attrs.define
class Shelf(Generic[E]):
    """One block's entries of one kind, in one namespace. A write outside any step is a step by itself."""

    _workspace: Workspace
    _block: Owner
    _partition: Partition
    _entry_type: type[E]
    _embedder: Embedder | None = None
    _per_thread: bool = False

    # Reading

    def get(self, id: str) -> E | None:
        record = self._workspace.transaction().get(self._partition, id)
        entry = self._entry(record) if record else None
        return entry if entry and self._is_visible(entry) else None

    def read_ahead(self, ids: Iterable[str]) -> None:
        """Within a transaction: say that `get` is about to be called for many ids, which are then read together."""
        self._workspace.transaction().read_ahead(self._partition, ids)

    def newest(self, limit: int | None = None, offset: int = 0) -> list[E]:
        if self._per_thread:
            return self._labelled(thread_label(self._workspace.thread), limit, offset)
        return self._entries(self._workspace.transaction().scan(self._partition, b"", limit, offset))

    def find(self, label: str, limit: int | None = None, offset: int = 0) -> list[E]:
        """The entries whose `labels()` hold `label`, newest first."""
        if not self._per_thread:
            return self._labelled(label, limit, offset)
        return [entry for entry in self._labelled(label, None, 0) if self._is_visible(entry)][offset:][:limit]

    def each(self, label: str | None = None) -> Iterator[E]:
        """As `newest`, or as `find` with a label, reading only as far as you go."""
        if label is not None:
            return deepening(lambda limit: self.find(label, limit), first=2, key=lambda entry: entry.id)
        if self._per_thread or self._workspace.transaction().is_open:
            return iter(self.newest())
        return itertools.chain.from_iterable(self.pages(protocol.PAGE, descending=True))

    def pages(self, size: int, *, descending: bool = False) -> Iterator[list[E]]:
        """The committed entries of all threads, oldest first unless `descending`, a page at a time."""
        self._workspace.transaction().guard(self._partition)
        return map(self._entries, paging.pages(self._workspace.store, self._partition, size, descending=descending))

    def count(self) -> int:
        return len(self.newest()) if self._per_thread else self._workspace.transaction().count(self._partition)

    def series(self, name: str, limit: int | None = None) -> list[E]:
        """The entries placed in a series, last first."""
        return self._entries(self._workspace.transaction().scan(self._partition, links.prefix_for(name), limit))

    def last_number(self, series: str) -> int:
        """About the highest number in a series, or 0. It is unguarded, so `get` the ids that follow to be sure."""
        transaction, prefix = self._workspace.transaction(), links.prefix_for(series)
        staged = transaction.last_staged(self._partition, prefix)
        records = [staged] if staged else transaction.scan(self._partition, prefix, limit=1, guarded=False)
        return int.from_bytes(records[0].sort[len(prefix) :]) if records else 0

    def thread_id(self, *names: str) -> str:
        """An id that is this block's and this thread's alone, for an entry of which each thread has one."""
        return digest(self._block.id, self._workspace.thread or "", *names).hex()

    def all_threads(self) -> "Shelf[E]":
        """A view that has every thread's entries, even if the shelf is per thread."""
        return _AllThreads(self._workspace, self._block, self._partition, self._entry_type, self._embedder)

    def _labelled(self, label: str, limit: int | None, offset: int) -> list[E]:
        return self._entries(links.labelled(self._workspace.transaction(), self._partition, label, limit, offset))

    def _is_visible(self, entry: Entry) -> bool:
        return not self._per_thread or entry.thread == self._workspace.thread

    def _entry(self, record: Record) -> E:
        return codec.decode(record.body, self._entry_type).entry

    def _entries(self, records: Iterable[Record]) -> list[E]:
        return [self._entry(record) for record in records]

    # Writing

    def record(self, content: str, **fields: Any) -> E:
        """Make an entry, pass it through the policy, and `put` it."""
        check_keywords(fields, record_arguments(self._entry_type))
        workspace = self._workspace
        entry = workspace.screen(new_entry(self._entry_type, content, workspace.now(), workspace.thread, fields))

        def step() -> None:
            self._write(entry, self._stored(entry.id))
            namespace, block = self._partition.namespace, self._block
            workspace.announce("record", [entry.id], namespace=namespace, block=block.id, **block.gc_policy)

        self._in_step(step)
        return entry

    def put(self, entry: E) -> None:
        """Write an entry as it is, in place of any that has its id."""
        readable = as_read_back(entry)
        self._in_step(lambda: self._write(readable, self._stored(entry.id)))

    def add(self, entry: E) -> None:
        """As `put`, for an id that is known to be free. It saves a read, and puts the entry after any of its time."""
        readable = entry if type(entry) is Entry else as_read_back(entry)
        self._in_step(lambda: self._write(readable, None))

    def rewrite(self, entry: E) -> None:
        """As `put`, for text that the block already holds. Tools that lack the app's code may do this too."""
        self._in_step(lambda: self._write(entry, self._stored(entry.id), is_new_text=False))

    def place(self, entry: E, series: str, number: int) -> None:
        """As `put`, at a numbered place in a series. It is cheaper than a label, and `newest` does not order these."""
        sort = links.prefix_for(series) + number.to_bytes(4)
        self._in_step(lambda: self._write(entry, self._stored(entry.id), sort=sort))

    def remove(self, id: str) -> bool:
        """Take an entry off the shelf, as when moving it, and tell nobody. Returns whether it was there."""

        def step() -> bool:
            record = self._stored(id)
            if record is None or (self._per_thread and not self.get(id)):
                return False
            links.remove(self._workspace.transaction(), self._partition, record)
            return True

        return self._in_step(step)

    def delete(self, id: str) -> bool:
        """Remove an entry for good, with what was derived from it. Returns whether it was there."""

        def step() -> bool:
            if was_there := self.remove(id):
                self._note_deletion(id)
            return was_there

        return self._in_step(step)

    def evict(self, entries: Sequence[E], *, dry_run: bool = False) -> int:
        """Remove as garbage those of `entries` that have not changed, in batches. Returns how many went."""
        gc: dict[str, datetime | int] = {"last_gc_at": self._workspace.now(), "last_gc_evicted": len(entries)}

        def evict_one(entry: E) -> bool:
            if is_unchanged := self.get(entry.id) == entry:
                self.remove(entry.id)
                self._note_eviction(entry, gc)
            return is_unchanged

        return len(entries) if dry_run else removal.in_batches(self._workspace, entries, evict_one)

    def clear(self, entries: Iterable[E] | None = None) -> None:
        """Remove some entries, or all that `newest` gives. What was derived from them stays."""
        given = None if entries is None else list(entries)

        def step() -> None:
            cleared = [entry for entry in (self.newest() if given is None else given) if self.remove(entry.id)]
            for entry in cleared:
                derivation.leave_stub(self._workspace.transaction(), self._partition, entry)
            if cleared:
                removal.note(self._workspace, self._partition, self._block, "clear", [entry.id for entry in cleared])

        self._in_step(step)

    def _note_deletion(self, id: str) -> None:
        derivation.bury(self._workspace.transaction(), self._partition, id, self._workspace.now())
        removal.note(self._workspace, self._partition, self._block, "delete", [id])
        removal.delete_derived(self._workspace, self._partition, id)

    def _note_eviction(self, entry: Entry, gc: Mapping[str, datetime | int]) -> None:
        derivation.leave_stub(self._workspace.transaction(), self._partition, entry)
        removal.note(self._workspace, self._partition, self._block, "evict", [entry.id], **gc)

    def _in_step(self, write: Callable[[], R]) -> R:
        return self._workspace.atomically(write)

    def _stored(self, id: str) -> Record | None:
        return self._workspace.transaction().get(self._partition, id)

    def _write(self, entry: E, old: Record | None, *, sort: bytes = b"", is_new_text: bool = True) -> None:
        workspace, partition = self._workspace, self._partition
        if not isinstance(entry, self._entry_type):
            raise InvalidInput(f"this shelf holds {self._entry_type.__name__} entries, not {type(entry).__name__}")
        transaction = workspace.transaction()
        if is_new_text:
            workspace.check_writable(self._block)
            if entry.sources:
                workspace.check_sources(partition, entry.sources)
        if workspace.thread is not None and partition.namespace == workspace.namespace:
            self._tie_to_thread(transaction, workspace.thread, entry, old, is_new_text)
        labels = _labels_of(entry)
        if self._per_thread:
            if old and not self._is_visible(self._entry(old)):
                raise InvalidInput(f"another thread has the id {entry.id!r}; make yours with shelf.thread_id(...)")
            entry = entry.replace(thread=workspace.thread)
            labels = tuple(dict.fromkeys((*labels, thread_label(workspace.thread))))
        body = codec.encode(codec.Body(entry, labels, entry.needs_one_source))
        if not isinstance(entry.keywords, str):
            raise InvalidInput(f"{type(entry).__name__}.keywords must be a property that gives text")
        record = Record(entry.id, sort or codec.sort_key(entry.at, old.sort if old else None), body)
        if partition.kind == codec.ENTRIES:
            record.terms = analyse(entry)
            if old and old.terms == record.terms and self._entry(old).content == entry.content:
                record.vectors = old.vectors
        links.put(transaction, partition, record, links.names_of(partition, labels, entry.sources), old)
        vectors = self._vectors() if record.terms and not record.vectors else None
        if vectors:
            vectors.request()

    def _tie_to_thread(
        self, transaction: Transaction, thread: str, entry: E, old: Record | None, is_new_text: bool
    ) -> None:
        """See to it that deleting the thread stops this write, or later finds what it drew from the thread."""
        if is_new_text:
            transaction.check_thread(thread)
        if transaction.is_for_a_turn and entry.needs_one_source:
            cited_before = set(self._entry(old).sources if old else ())
            if cited := [source for source in entry.sources if source not in cited_before]:
                derivation.trace_to_thread(transaction, self._partition, cited, thread, self._workspace.now())

    def _vectors(self) -> ShelfVectors | None:
        if self._embedder is None:
            return None
        return ShelfVectors(self._workspace, self._block, self._partition, self._entry_type, self._embedder)


def _labels_of(entry: Entry) -> tuple[str, ...]:
    labels = entry.labels()
    return (labels,) if isinstance(labels, str) else tuple(labels)


class _AllThreads(Shelf[E]):
    def _write(self, entry: E, old: Record | None, **options: Any) -> None:
        raise InvalidInput("a view of all threads can read and remove; write through the shelf itself")
