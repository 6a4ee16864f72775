"""The base class of blocks that keep ranked entries."""

import functools
import time
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Generic, Unpack, cast

from crux_memory.blocks import explaining, removal, sections
from crux_memory.blocks.base import BaseBlock, Offer, S, overdue
from crux_memory.blocks.items import Item, Table, ToMetadata, in_thread
from crux_memory.blocks.scope import workspace_of
from crux_memory.blocks.search_tool import search_tool
from crux_memory.blocks.shelf import Shelf
from crux_memory.blocks.side_shelf import SideShelf
from crux_memory.errors import Conflict, InvalidInput, NotFound
from crux_memory.llm.tools import Tool
from crux_memory.model.entries import E, Entry, Hit, new_entry, record_arguments
from crux_memory.model.offers import Offered
from crux_memory.model.results import Results
from crux_memory.recall.explaining import Explanation
from crux_memory.recall.index import renewal
from crux_memory.recall.search import Search
from crux_memory.recall.selection import AnyOf, RecallOptions, Selection
from crux_memory.records import codec
from crux_memory.support import tracing
from crux_memory.support.async_bridge import twin
from crux_memory.support.deepening import deepening
from crux_memory.support.times import When, in_zone, to_utc
from crux_memory.support.validation import check_count, check_keywords, check_name, check_number, check_text

#: A screened entry, and the arguments that it was made from.
_Draft = tuple[E, Mapping[str, Any]]

_BULK = 100
_FIRST_LISTED = 32


class Block(BaseBlock[S], Generic[E, S]):
    """Records, recalls and evicts entries. `Block[Loan]` keeps `Loan`s.

    Bulk writes, imports and sweeps go through what you override.
    """

    entry_type: ClassVar[type[Entry]] = Entry
    #: Whether the ranked entries count towards the block's size.
    counts_entries: ClassVar[bool] = True
    #: The entry type's fields that the block works out and `record` does not take. `record_many` gives them back to
    #: an entry that has been stored before, as one from `to_pandas` has.
    state_fields: ClassVar[tuple[str, ...]] = ()
    #: The arguments of `record` that hold a name or an id, for which a table may have a number.
    name_fields: ClassVar[tuple[str, ...]] = ("id", "thread", "name", "role")
    limit: int | None = None
    ignored_settings: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        bases = vars(cls).get("__orig_bases__", ())
        given = [argument for base in bases for argument in typing.get_args(base)]
        entry_types = [argument for argument in given if isinstance(argument, type) and issubclass(argument, Entry)]
        for kind in (typing.get_args(base)[0] for base in bases if typing.get_origin(base) is Block):
            if isinstance(kind, type) and kind is not Any and kind not in entry_types:
                raise InvalidInput(f"{kind.__name__} must be a subclass of Entry for a block to keep it")
        if entry_types and "entry_type" not in vars(cls):
            cls.entry_type = entry_types[0]

    @classmethod
    @functools.cache
    def all_shelves(cls) -> Mapping[str, SideShelf[Any]]:
        ranked = SideShelf(cls.entry_type, name=codec.ENTRIES, counts=cls.counts_entries)
        return {codec.ENTRIES: ranked, **cls.side_shelves()}

    def shelf(self, scope: S) -> Shelf[E]:
        """The ranked entries."""
        return self.shelf_of(scope, codec.ENTRIES, cast("type[E]", self.entry_type))

    # Writing

    def record(self, /, scope: S, content: str, *unnamed: Any, **fields: Any) -> E:
        """Keep `content`, with `metadata`, `at`, `role`, `name`, `tags`, `sources`, `id` or the entry type's fields.

        The same `id` again writes nothing and returns the first entry; with other content it is a `Conflict`.
        """
        if unnamed:  # with this parameter, type checkers let an override take whichever keywords it likes
            raise InvalidInput("record takes a scope, the content, and the rest by keyword")

        def write() -> E:
            return self._keep(scope, [(self.draft_entry(scope, content, **fields), fields)])[0]

        return workspace_of(scope).fenced(write, self)

    def record_many(
        self, scope: S, items: Iterable[str | Mapping[str, Any]], *, to_metadata: ToMetadata = False
    ) -> Results[E]:
        """Record all of `items` or none. Each is a string, or a mapping of `record`'s arguments and `thread`.

        A DataFrame will do. `to_metadata` names the other columns to keep in metadata, or is True for them all.
        """
        workspace = workspace_of(scope)
        if type(self).record is not Block.record:
            with scope.transaction():
                table = Table(self, scope, items, to_metadata)
                recorded = table.each(lambda item: self.record(item.scope, item.content, **item.fields))
                return Results(table.in_given_order(recorded))

        def draft(item: Item) -> _Draft[E]:
            return item.restored(self.draft_entry(item.scope, item.content, **item.fields)), item.fields

        def write() -> Results[E]:
            table = Table(self, scope, items, to_metadata)
            return Results(table.in_given_order(self._keep(scope, table.each(draft))))

        return workspace.fenced(write, self)

    def draft_entry(self, scope: S, content: str, **fields: Any) -> E:
        """The entry that `record` would store: checked, and passed by the policy."""
        check_keywords(fields, record_arguments(self.entry_type))
        if fields.get("at") is not None:
            fields["at"] = in_zone(fields["at"], workspace_of(scope).timezone)
        return cast("E", scope.screen(new_entry(self.entry_type, content, scope.now(), scope.thread, fields)))

    def save_entry(self, scope: S, entry: E, given: Mapping[str, Any]) -> E:
        """Within `record`'s step: store a draft made from the arguments `given`. Returns it, or what it repeats."""
        self.shelf(scope).add(entry)
        return entry

    def _keep(self, scope: S, drafts: Sequence[_Draft[E]]) -> Sequence[E]:
        def step() -> Sequence[E]:
            if len(drafts) > _BULK:
                self.shelf(scope).read_ahead(entry.id for entry, given in drafts if given.get("id") is not None)
            kept, added = [], []
            for entry, given in drafts:
                known = None if given.get("id") is None else self.find_entry(scope, entry.id)
                if known is None:
                    # It goes through its own thread's scope, so that deleting that thread stops the write or finds it.
                    known = self.save_entry(in_thread(scope, entry.thread), entry, given)
                    if known.id == entry.id:
                        added.append(entry.id)
                elif known.content != entry.content:
                    raise Conflict(f"{self!r} already has other content under the id {entry.id!r}")
                kept.append(known)
            if added:
                self.report(scope, "record", added)
            return kept

        return scope.atomically(step)

    def import_items(self, scope: S, items: Sequence[Mapping[str, Any]]) -> Sequence[E]:
        """Record what an import has read from another program's file."""
        return self.record_many(scope, items)

    def update(self, scope: S, id: str, change: Callable[[E], E]) -> E:
        """Replace an entry by `change(entry)`, atomically. `change` runs again if another writer gets in first."""

        def step() -> E:
            old = self._require(scope, id)
            new = change(old) if callable(change) else None
            if type(new) is not type(old) or (new.id, new.created_at) != (old.id, old.created_at):
                raise InvalidInput("change must be a function that returns entry.replace(...), with the same id")
            new = scope.screen(new)
            self.shelf(scope).put(new)
            self.report(scope, "update", [id])
            return new

        return workspace_of(scope).atomically(step)

    # Reading

    def recall(
        self,
        scope: S,
        query: str | None = None,
        *,
        limit: int = 10,
        where: Mapping[str, Any] | None = None,
        tags: Iterable[str] | None = None,
        thread: AnyOf | None = None,
        role: AnyOf | None = None,
        name: AnyOf | None = None,
        since: When | None = None,
        until: When | None = None,
        now: When | None = None,
        min_score: float | None = None,
    ) -> Results[Hit[E]]:
        """The best matches among the entries that pass the filters. With no match, the most recent, at score 0.

        `thread`, `role` and `name` each take one value or a list. `thread=[None]` is the unnamed thread.
        `now` is what "yesterday" in the query counts from, in its own time zone.
        """
        started, workspace, partition = time.perf_counter(), workspace_of(scope), self.shelf(scope)._partition
        limit = check_count(limit, "limit")
        text = "" if query is None else scope.redact(check_text(query, "the query"))
        if min_score is not None:
            min_score = check_number(min_score, "min_score")
        elif text:
            min_score = self.min_score

        def report_failure(error: Exception, ids: Iterable[str]) -> None:
            workspace.report_failure(self, "ranks without a model that has failed", error, ids)
            tracing.current().note_failure(self.id, error)

        with tracing.span("recall", self.id) as span:
            transaction = workspace.transaction()
            transaction.guard(partition)
            search = Search(
                transaction,
                partition,
                cast("type[E]", self.entry_type),
                text,
                Selection.parse(
                    where, tags, since, until, thread=thread, role=role, name=name, zone=workspace.timezone
                ),
                workspace.local_now(now),
                report_failure,
                self._weights,
            )
            hits = search.hits(limit, self._embedder, self.rerank)
            if min_score is not None:
                hits = [hit for hit in hits if hit.score >= min_score]
            span.count(limit=limit, hits=len(hits))
        self.report(scope, "recall", (hit.entry.id for hit in hits), started)
        return Results(hits)

    def explain(self, scope: S, query: str | None, id: str, **options: Unpack[RecallOptions]) -> Explanation:
        """Why an entry is or is not among the hits of `recall(scope, query, **options)`."""
        entry, partition = self._require(scope, id), self.shelf(scope)._partition
        return explaining.explain(scope, self.recall, partition, self.entry_type, entry, query, options, self.min_score)

    def get(self, scope: S, id: str) -> E:
        started = time.perf_counter()
        entry = self._require(scope, id)
        self.report(scope, "get", [id], started)
        return entry

    def find_entry(self, scope: S, id: str) -> E | None:
        """The entry, wherever the block keeps it, or None. It sends no event."""
        return self.shelf(scope).get(id)

    def versions(self, scope: S, entry: Entry) -> Sequence[Entry]:
        """An entry's earlier and later forms, newest first, for the inspector to show beside it."""
        return ()

    def successor(self, scope: S, entry: E) -> E | None:
        """The current entry that took the place of one which the block has put aside, if there is one."""
        return None

    def _require(self, scope: S, id: str) -> E:
        entry = self.find_entry(scope, check_name(id, "id"))
        if entry is None:
            raise NotFound(f"the entry {id!r} of {self!r} was not found in this namespace")
        return entry

    def list(self, scope: S, *, limit: int | None = None, offset: int = 0) -> Results[E]:
        """Entries, newest first."""
        started = time.perf_counter()
        limit = None if limit is None else check_count(limit, "limit")
        entries = self.shelf(scope).newest(limit, check_count(offset, "offset"))
        self.report(scope, "list", (entry.id for entry in entries), started)
        return Results(entries)

    def count(self, scope: S) -> int:
        started = time.perf_counter()
        count = self.shelf(scope).count()
        self.report(scope, "count", (), started)
        return count

    # Removing

    def delete(self, scope: S, id: str) -> None:
        """Remove an entry, and what was derived from it."""

        def step() -> None:
            self.discard_entry(scope, self._require(scope, id))
            self.shelf(scope)._note_deletion(id)

        self._remove(scope, id, step)

    def evict(self, scope: S, id: str, *, evicted_count: int = 1, gc_at: When | None = None) -> None:
        """Remove an entry as garbage collection. What was derived from it stays."""
        when = workspace_of(scope).now() if gc_at is None else to_utc(gc_at, "gc_at")
        count = check_count(evicted_count, "evicted_count")

        def step() -> None:
            entry = self._require(scope, id)
            self.discard_entry(scope, entry)
            self.shelf(scope)._note_eviction(entry, {"last_gc_at": when, "last_gc_evicted": count})

        self._remove(scope, id, step)

    def _remove(self, scope: S, id: str, step: Callable[[], None]) -> None:
        if not workspace_of(scope).transaction().is_open:
            self._require(scope, id)  # a step would put a forgotten namespace's name back in the store's log
        scope.atomically(step)

    def discard_entry(self, scope: S, entry: E) -> None:
        """Within the step of `delete` or `evict`: take an entry off its shelf, with anything that is part of it."""
        self.shelf(scope).remove(entry.id)

    def overdue(self, scope: S) -> Sequence[E]:
        """The entries that a sweep would evict: those past `retention`, and the oldest beyond `max_entries`."""
        if self.retention is None and self.max_entries is None:
            return []
        return overdue(self.shelf(scope).each(), scope.now(), self.retention, self.max_entries)

    def sweep(self, scope: S, *, dry_run: bool = False) -> int:
        now = workspace_of(scope).now()
        due = self.overdue(scope)

        def evict_one(entry: E) -> bool:
            if self.find_entry(scope, entry.id) != entry:
                return False
            self.evict(scope, entry.id, evicted_count=len(due), gc_at=now)
            return self.find_entry(scope, entry.id) is None  # an override may spare it

        evicted = len(due) if dry_run else removal.in_batches(workspace_of(scope), due, evict_one)
        return evicted + super().sweep(scope, dry_run=dry_run)

    # For prompts and models

    def section(self, scope: S, query: str) -> Iterable[Offer]:
        """The hits; or, with no query or no match, the latest entries."""
        has_match = False
        for offer in self.matches(scope, query):
            has_match = True
            yield offer
        if not has_match and not (query and self.min_score and self.render != "recent"):
            yield from sections.recent(self.each_listed(scope), self.limit, is_wanted=self.render == "recent")

    def matches(self, scope: S, query: str) -> Iterator[Offered]:
        """What `recall` gives, reading only as far as you go. Weak hits are offered as background."""
        if not query.strip() or self.render == "recent":
            return iter(())
        return sections.matches(lambda limit: self.recall(scope, query, limit=limit))

    def exchanges(self, scope: S, query: str) -> Iterable[Offer]:
        """A section for a block of turns: as many as the message deserves, each with what completes or changes it.

        If `recall` is overridden, it may be hiding entries, so none is offered but its hits.
        """
        if not query.strip() or self.render == "recent":
            return sections.recent(self.each_listed(scope), self.limit, is_wanted=self.render == "recent")
        workspace, partition = workspace_of(scope), self.shelf(scope)._partition
        workspace.transaction().guard(partition)
        return sections.exchanges(
            scope.redact(query),
            workspace.local_now(),
            lambda limit: self.recall(scope, query, limit=limit),
            lambda use: renewal.with_index(workspace.transaction(), partition, self.entry_type, use),
            workspace.local,
            sees_all=type(self).recall is Block.recall,
            falls_back=not self.min_score,
        )

    def each_listed(self, scope: S) -> Iterator[E]:
        """What `list` gives, reading only as far as you go."""
        return deepening(
            lambda limit: self.list(scope, limit=limit), _FIRST_LISTED, lambda entry: (entry.id, entry.content)
        )

    def tools(self, scope: S) -> Iterable[Tool]:
        return [search_tool(self, scope, self.recall)]

    def to_forget(self, scope: S, name: str) -> Sequence[Entry]:
        entry = self.shelf(scope).get(name) if name.isprintable() else None
        return [entry] if entry else []

    arecord = twin(record)
    arecord_many = twin(record_many)
    arecall = twin(recall)
    aexplain = twin(explain)
    aget = twin(get)
    alist = twin(list)
    acount = twin(count)
    aupdate = twin(update)
    adelete = twin(delete)
    aevict = twin(evict)
    aoverdue = twin(overdue)
    asweep = twin(sweep)
