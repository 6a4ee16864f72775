"""The settings and hooks that every block has."""

import functools
import re
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, ClassVar, Generic, Literal, Self

import attrs
from typing_extensions import TypeVar

from crux_memory.blocks import settings, slow_work
from crux_memory.blocks.removal import Reason
from crux_memory.blocks.scope import BlockScope, workspace_of
from crux_memory.blocks.settings import setting
from crux_memory.blocks.shelf import Shelf
from crux_memory.blocks.side_shelf import SideShelf
from crux_memory.blocks.stored_settings import CUSTOM_CLASS
from crux_memory.blocks.workspace import LacksCode
from crux_memory.errors import InvalidInput
from crux_memory.llm.tools import Tool
from crux_memory.model.entries import E, Entry
from crux_memory.model.messages import Message
from crux_memory.model.namespaces import NamespaceRule
from crux_memory.model.offers import Offer as Offer
from crux_memory.model.turns import Turn
from crux_memory.recall.ranking.weighting import Ranker, Weights, read_ranker
from crux_memory.recall.reranking import Rerank
from crux_memory.recall.vectors.adapters import Embed, calls_of
from crux_memory.recall.vectors.embedding import Embedder
from crux_memory.stores import Partition
from crux_memory.support.hashing import digest
from crux_memory.support.times import Duration, duration_text, to_duration
from crux_memory.support.validation import check_count, check_function, check_name, check_number, one_of

#: The scope that a block's methods take. It is left open, so that an override may ask for `Scope` or `BlockScope`.
S = TypeVar("S", bound=BlockScope, default=Any)

#: What a block is for. Imports, the command line and other blocks choose a block by this.
Purpose = Literal["episodes", "facts", "procedures", "state", "window", "tasks"]
#: What an import does with an entry: write it to its shelf, leave it out, or nothing more since the block has acted.
ImportAction = Literal["write", "skip", "done"]


def _check_limit(limit: object, name: str) -> None:
    if limit is not None:
        check_count(limit, name)


@attrs.frozen(slots=False, eq=False, repr=False)
class BaseBlock(Generic[S]):
    """Frozen settings that hold no data. Every method takes the scope first, so one block serves everyone."""

    id: str = attrs.field(default=attrs.Factory(lambda block: settings.default_id(type(block)), takes_self=True))
    priority: float = setting("priority", 30, check_number)
    title: str | None = setting("title", None, check_name)
    #: The most tokens that its section may take.
    budget: int | None = setting("budget", None, check_count)
    #: The most entries that its section shows.
    limit: int | None = setting("limit", 10, _check_limit)
    render: Literal["relevant", "recent", False] = setting("render", "relevant", one_of("relevant", "recent", False))
    #: A namespace of its own, shared by all scopes that resolve to it.
    namespace: NamespaceRule | None = setting("namespace", None)
    embed: Embed | None = setting("embed", None, calls_of)
    rerank: Rerank | None = setting("rerank", None, check_function)
    #: Weights for the signals, as `crux_memory.evaluation.tune` gives them.
    ranker: Ranker | None = setting("ranker", None, read_ranker)
    #: Recall leaves out hits that score less.
    min_score: float | None = setting("min_score", None, check_number)
    retention: Duration | None = setting("retention", None, to_duration)
    max_entries: int | None = setting("max_entries", None, check_count)

    #: The settings that would do nothing for this class, and are refused.
    ignored_settings: ClassVar[tuple[str, ...]] = ("embed", "rerank", "ranker", "min_score")
    purpose: ClassVar[Purpose | None] = None
    #: Whether the section shows its entries in time order, with their dates.
    dated: ClassVar[bool] = False
    #: Whether an entry that is too large for the budget is shown cut, and not left out.
    cuts_to_fit: ClassVar[bool] = False
    #: Whether the section must skip nothing. A large entry is shown by its start, and it ends where that cannot fit.
    is_unbroken: ClassVar[bool] = False

    #: The messages that wait for `process`.
    queued = SideShelf(slow_work.Queued, name="queued turns")

    __signature__ = settings.Signature()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        settings.keep_defaults(cls)

    @classmethod
    def __attrs_init_subclass__(cls) -> None:
        settings.hide_init_defaults(cls)
        if settings.is_generated(vars(cls).get("__repr__")):  # it would put every setting, keys too, into logs
            del cls.__repr__
        for field in attrs.fields(cls):
            if isinstance(field.default, SideShelf):
                raise InvalidInput(
                    f"declare {field.name} = SideShelf(...) with no annotation, which makes it a setting"
                )

    def __attrs_post_init__(self) -> None:
        check_name(self.id, "a block's id")

    def __repr__(self) -> str:
        return f"{settings.default_id(type(self))}({self.id!r})"

    # Hooks

    def section(self, scope: S, query: str) -> Iterable[Offer]:
        """What to offer a prompt, best first. The renderer takes as many as it needs."""
        return ()

    def capture(self, scope: S, turn: Turn) -> None:
        """Take what this block wants from new messages. It is a step, so it may run again: `queue` what is slow."""

    def process(self, scope: S, turn: Turn) -> Awaitable[None] | None:
        """Do slow work, such as a model call, for messages given to `queue`. Its writes commit once, together."""
        raise LacksCode

    def on_remove(self, scope: S, ids: Sequence[str], reason: Reason) -> Awaitable[None] | None:
        """Hear that entries are gone, however that came about. It may be told of one more than once."""
        return None

    def on_import(self, scope: S, shelf: str, entry: Entry) -> ImportAction:
        """Decide what becomes of an exported entry that has passed `admit_import`. It is part of a step."""
        return "skip" if self.shelf_of(scope, shelf, Entry).all_threads().get(entry.id) else "write"

    def admit_import(self, scope: S, shelf: str, entry: E) -> E:
        """An exported entry as it may be stored here. Raises `Declined` to leave it out."""
        return scope.screen(entry)

    def tools(self, scope: S) -> Iterable[Tool]:
        """What a model may do with this block."""
        return ()

    def host_tools(self, scope: S) -> Iterable[Tool]:
        """More tools for an MCP host, where no app is there to call the block's methods."""
        return ()

    def unattended(self) -> Self:
        """This block as it should be when nobody reviews what a model writes."""
        return self

    def attended(self) -> Self:
        """This block as it should be when a person reviews all that a model writes."""
        return self

    def to_forget(self, scope: S, name: str) -> Sequence[Entry]:
        """The entry that a user means by an id or a text, then any others that would still tell of it.

        If there is none, it may raise `NotFound` to say what comes close.
        """
        return ()

    def sweep(self, scope: S, *, dry_run: bool = False) -> int:
        """Evict what `retention` and `max_entries` no longer allow, and return how many that is."""
        if self.retention is None and self.max_entries is None:
            return 0
        evicted = 0
        for side in self._side_shelves_in(scope):
            max_entries = self.max_entries if side.counts else None
            if side.expires and (self.retention is not None or max_entries is not None):
                shelf = self.shelf_of(scope, side.name, side.entry_type).all_threads()
                evicted += shelf.evict(overdue(shelf.each(), scope.now(), self.retention, max_entries), dry_run=dry_run)
        return evicted

    def clear_thread(self, scope: S) -> None:
        """Remove what belongs to the scope's thread alone, and the queued turns that would bring it back."""
        if self.clear_shelves(scope):
            queue = self.queued(scope)
            for message in queue.newest():
                if message.thread == scope.thread:
                    queue.remove(message.id)

    def drawn_from_thread(self, scope: S) -> Iterable[str]:
        """The ids of entries that must go when the scope's thread is deleted, though no source or field says so."""
        return ()

    # For hooks to call

    def clear_shelves(self, scope: S) -> bool:
        """Empty this thread's part of the shelves that are per thread. Returns whether the block has any."""
        per_thread = [side for side in self.side_shelves().values() if side.per_thread]
        for side in per_thread:
            self.shelf_of(scope, side.name, side.entry_type).clear()
        return bool(per_thread)

    def queue(self, scope: S, messages: Iterable[Message]) -> None:
        """Have `process` called with these captured messages, once they are on disk."""
        if type(self).process is BaseBlock.process:
            raise InvalidInput(f"{self!r} queues a turn, so it needs a method process(scope, turn)")
        workspace, turn = workspace_of(scope), list(messages)
        if not all(isinstance(message, Message) for message in turn):
            raise InvalidInput("queue takes the turn, or a list of some of its messages")
        workspace.atomically(lambda: slow_work.queue(workspace, self, turn))

    def shelf_of(self, scope: S, kind: str, entry_type: type[E]) -> Shelf[E]:
        """The shelf with that name. One that no `SideShelf` declares has that class's defaults."""
        workspace, declared = workspace_of(scope), self.side_shelves().get(kind)
        partition = Partition(workspace.memory_id, workspace.namespace_of(self), self.id, kind)
        return Shelf(workspace, self, partition, entry_type, self._embedder, bool(declared and declared.per_thread))

    def tool_name(self, verb: str) -> str:
        """A name that providers accept, whatever the block's id."""
        name = f"{verb}_{self.id}"
        if re.fullmatch(r"[\w-]{,64}", name, re.ASCII):
            return name
        return f"{re.sub('[^A-Za-z0-9]+', '_', name)[:55]}_{digest(self.id).hex()[:8]}"

    def report(self, scope: S, op: str, ids: Iterable[str] = (), started: float | None = None) -> None:
        """Tell subscribers of a read that began at `time.perf_counter()`'s `started`, or else of a write."""
        workspace = workspace_of(scope)
        if workspace.environment.subscribers:
            namespace = workspace.namespace_of(self)
            workspace.announce(op, ids, started, namespace=namespace, block=self.id, **self.gc_policy)

    # What the framework asks of a block

    @classmethod
    @functools.cache
    def side_shelves(cls) -> Mapping[str, SideShelf[Any]]:
        """The declared shelves, by name."""
        attributes = {name: value for base in reversed(cls.__mro__) for name, value in vars(base).items()}
        return {value.name: value for value in attributes.values() if isinstance(value, SideShelf)}

    @classmethod
    def all_shelves(cls) -> Mapping[str, SideShelf[Any]]:
        """As `side_shelves`, with a `Block`'s ranked shelf too."""
        return cls.side_shelves()

    def _side_shelves_in(self, scope: S) -> list[SideShelf[Any]]:
        """The side shelves that exist in a scope, declared or not."""
        workspace, declared = workspace_of(scope), self.side_shelves()
        names = [at.kind for at in workspace.partitions(workspace.namespace_of(self)) if at.block == self.id]
        undeclared = [SideShelf(Entry, name=name) for name in names if name not in self.all_shelves()]
        return [*(declared[name] for name in names if name in declared), *undeclared]

    @property
    def extracts(self) -> bool:
        """Whether `import_file(extract=True)` hands it the imported turns."""
        return False

    @property
    def app_code(self) -> tuple[str, ...]:
        """Names for the app's own code in this block, without which nobody may write to it."""
        return () if type(self).__module__.startswith("crux_memory.blocks.") else (CUSTOM_CLASS,)

    @property
    def hears_removals(self) -> bool:
        return type(self).on_remove is not BaseBlock.on_remove

    @property
    def gc_policy(self) -> dict[str, Any]:
        return {"retention": duration_text(self.retention), "max_entries": self.max_entries}

    @functools.cached_property
    def _embedder(self) -> Embedder | None:
        return None if self.embed is None else Embedder(self.embed)

    @functools.cached_property
    def _weights(self) -> Weights:
        return read_ranker(self.ranker)


settings.hide_init_defaults(BaseBlock)


def overdue(entries: Iterable[E], now: datetime, retention: Duration | None, max_entries: int | None) -> list[E]:
    """Of entries given newest first: those written longer ago than `retention`, and the rest past `max_entries`."""
    longest = None if retention is None else to_duration(retention, "retention")
    found, kept = [], 0
    for entry in entries:
        is_expired = longest is not None and now - entry.created_at > longest
        if is_expired or kept == max_entries:
            found.append(entry)
        else:
            kept += 1
    return found
