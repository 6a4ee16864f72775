"""`memory()`: blocks over a store, with a namespace for each user."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import tzinfo
from typing import Any, Literal, Self

import attrs

from crux_memory.blocks import BaseBlock, Block, bookkeeping, catalog, folding, stored_settings
from crux_memory.blocks.stored_settings import Settings
from crux_memory.blocks.titles import TITLES
from crux_memory.blocks.workspace import Workspace
from crux_memory.composer import leftovers
from crux_memory.composer.config import Config
from crux_memory.composer.scope import Scope
from crux_memory.errors import InvalidInput, ReadOnly, StoreError
from crux_memory.model import namespaces
from crux_memory.model.events import Subscriber
from crux_memory.model.namespaces import NamespaceRule
from crux_memory.model.policy import NO_POLICY, Policy
from crux_memory.recall.index import cache
from crux_memory.records import removal_log
from crux_memory.renderers import formats
from crux_memory.renderers.formats import RendererChoice
from crux_memory.renderers.tokens import TokenizerChoice, check_tokenizer
from crux_memory.stores import Store, StoreLike, open_store
from crux_memory.support import display
from crux_memory.support.async_bridge import twin
from crux_memory.support.background import Background, raise_first
from crux_memory.support.progress import Progress, no_progress
from crux_memory.support.times import Clock, Duration, duration_text, system_clock, to_duration, to_zone
from crux_memory.support.validation import check_count, check_function, check_name, one_of, optional_name
from crux_memory.transfer import importing
from crux_memory.transfer.report import Imported

_FLUSH_LANES = 8  # a long queue must not reach a model all at once
_SWEEPS_PER_NOTE = 100  # namespaces; a commit for each would slow a sweep that has little to evict


class Memory:
    """Made by `memory()`. Closing it closes the store too, if it was opened from a path."""

    def __init__(self, id: str, store: StoreLike, namespace: NamespaceRule, config: Config) -> None:
        self.id = check_name(id, "the memory's id")
        self.namespace, self.config = namespace, config
        self._shared = [block for block in config.blocks if block.namespace is not None]
        for rule in (namespace, *(block.namespace for block in config.blocks if block.namespace is not None)):
            namespaces.fields(rule)
        self.store: Store = open_store(store)
        self._owns_store = self.store is not store
        self._settings: Settings | None = None

    def __repr__(self) -> str:
        return f"Memory({self.id!r}, store={self.store!r}, blocks={list(self.blocks)})"

    def _repr_html_(self) -> str:
        count = len(self.scopes())
        note = f"{count:,} namespace{'s' * (count != 1)} in {self.store!r}"
        return display.cell(
            "blocks", self.id, note, self.blocks, catalog.Catalog(self.store, self.id, self.blocks).totals()
        )

    @property
    def blocks(self) -> Sequence[BaseBlock]:
        return self.config.blocks

    def scope(self, *, thread: object = None, timezone: str | tzinfo | None = None, **input: Any) -> Scope:
        """The scope for one user. `thread` separates that user's conversations, and `timezone` gives their dates."""
        used = namespaces.fields(self.namespace)
        if timezone is not None and (used is None or "timezone" in used):  # the namespace may depend on it as well
            input["timezone"] = timezone
        namespaces.check_input(input, self.namespace, [block.namespace or "" for block in self._shared])
        name = namespaces.resolve(self.namespace, input)
        thread = None if thread is None else namespaces.to_text(thread, "thread")
        workspace = Workspace(self.store, self.id, name, thread, self.config, input, to_zone(timezone))
        for block in self._shared:
            if workspace.namespace_of(block) == name and block.namespace != self.namespace:
                raise InvalidInput(f"{name!r} is the shared namespace of {block!r}, so it cannot be a user's")
        return Scope._of(workspace)

    def scopes(self) -> Sequence[Scope]:
        """A scope for each namespace that holds anything."""
        return [self.scope_named(name) for name in catalog.namespaces_in_use(self.store, self.id)]

    def scope_named(self, namespace: str, thread: str | None = None) -> Scope:
        """The scope for a namespace as it is stored. It is for an administrator: it reaches shared blocks' data too."""
        names = check_name(namespace, "the namespace"), optional_name(thread, "thread")
        return Scope._of(Workspace(self.store, self.id, *names, self.config))

    def sweep(
        self, *, dry_run: bool = False, namespace: str | None = None, progress: Progress = no_progress
    ) -> Mapping[str, int]:
        """Apply `retention`, `max_entries` and `ttl`, in every namespace or one. Returns the count for each block.

        It commits in batches. If one block fails in one namespace, it sweeps all the rest before it raises.
        """
        scopes, failures = self._chosen(namespace), list[Exception]()
        counts = Counter(dict.fromkeys((block.id for block in self.blocks), 0))
        unnoted: dict[str, Mapping[str, removal_log.Sweep]] = {}
        for done, scope in enumerate(scopes, 1):
            swept = unnoted[scope.namespace] = self._sweep_one(scope, dry_run, failures)
            counts.update({id: sweep.evicted for id, sweep in swept.items() if sweep.evicted})
            if len(unnoted) == _SWEEPS_PER_NOTE or done == len(scopes):
                try:
                    removal_log.note_sweeps(self.store, self.id, {} if dry_run else unnoted)
                except StoreError as error:
                    failures.append(error)
                unnoted = {}
            progress(done / len(scopes))
        raise_first(failures)
        return dict(counts)

    def _sweep_one(self, scope: Scope, dry_run: bool, failures: list[Exception]) -> Mapping[str, removal_log.Sweep]:
        """Sweep one namespace, and return what each block did. A block that fails adds to `failures` instead."""
        swept, own = {}, scope._workspace.own_blocks()
        for block in (*own, *self.config.bookkeeping, TITLES):
            try:
                evicted = block.sweep(scope, dry_run=dry_run)
            except Exception as error:
                scope._workspace.report_failure(block, "could not be swept in one namespace", error)
                failures.append(error)
            else:
                if evicted or block in own:
                    swept[block.id] = removal_log.Sweep(scope.now(), evicted)
        return swept

    def reindex(self, *, namespace: str | None = None, progress: Progress = no_progress) -> Mapping[str, int]:
        """Embed everything again, as a change of model needs. Returns the count for each block.

        It commits in batches. If it raises, call it again.
        """
        scopes, counts = self._chosen(namespace), dict.fromkeys((block.id for block in self.blocks), 0)
        for done, scope in enumerate(scopes, 1):
            for block in scope._workspace.own_blocks():
                vectors = block.shelf(scope)._vectors() if isinstance(block, Block) else None
                counts[block.id] += vectors.reindex() if vectors else 0
            progress(done / len(scopes))
        return counts

    def import_users(
        self,
        path: str | os.PathLike[str],
        into: Block[Any] | str | None = None,
        extract: bool = False,
        *,
        progress: Progress = no_progress,
    ) -> Imported:
        """As `Scope.import_file`, but each `user_id` in the file goes to that user's own namespace."""
        fields = namespaces.fields(self.namespace)
        if fields is not None and len(fields) != 1:
            raise InvalidInput(
                f"the namespace {self.namespace!r} must have one field for the user, as 'user:{{user_id}}' has"
            )
        (field,) = fields or ["user_id"]

        def workspace_of(user: str) -> Workspace:
            input: dict[str, Any] = {field: user}
            return self.scope(**input)._workspace

        return importing.import_users(workspace_of, path, importing.Options(into, extract, False, progress))

    def _chosen(self, namespace: str | None) -> Sequence[Scope]:
        if namespace is not None:
            return [self.scope_named(namespace)]
        stored = self.store.partitions(self.id).items()
        names = {partition.namespace for partition, summary in stored if summary.size and partition.block}
        return [self.scope_named(name) for name in sorted(names)]

    def subscribe(self, callback: Subscriber) -> Callable[[], None]:
        """Send `callback` an `Event` for each read and write. Returns a function that ends this."""
        check_function(callback, "a subscriber")
        subscribers = self.config.subscribers
        subscribers.append(callback)
        return lambda: subscribers.remove(callback) if callback in subscribers else None

    def remove_guards(self) -> None:
        """Say that this is the app, and has given up any policy, schema or custom block that it lacks.

        Until then, the store refuses to be written to without that code.
        """
        if self._settings is None:
            raise InvalidInput("only the app's own memory() can remove guards")
        settings = self._settings
        stored_settings.change(self.store, self.id, lambda stored: settings)

    def flush(self) -> None:
        """Wait for deferred work, then try again whatever a failure or a crash has left, and raise what fails."""
        background = self._background or Background()
        background.wait()  # what has failed so far is still queued, so it is about to be tried again
        for number, job in enumerate(leftovers.jobs(self.store, self.id, self.config)):
            background.submit(number % _FLUSH_LANES, job)
        raise_first(background.wait())

    @property
    def _background(self) -> Background | None:
        return self.config.background if isinstance(self.config.background, Background) else None

    def close(self) -> None:
        """Wait for deferred work, close, and raise what failed."""
        try:
            if self._background:
                raise_first(self._background.wait())
        finally:
            cache.discard(self.store, self.id)
            if self._owns_store:
                self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.aclose()

    ascopes = twin(scopes)
    asweep = twin(sweep)
    areindex = twin(reindex)
    aimport_users = twin(import_users)
    aflush = twin(flush)
    aclose = twin(close)


def memory(
    id: str,
    *,
    store: StoreLike,
    namespace: NamespaceRule,
    blocks: Iterable[BaseBlock],
    budget: int = 2000,
    renderer: RendererChoice = "markdown",
    tokenizer: TokenizerChoice = None,
    policy: Policy | Mapping[str, Any] | None = None,
    capture: Literal["inline", "deferred"] = "inline",
    clock: Clock | None = None,
    receipt_retention: Duration | None = None,
    session_retention: Duration | None = None,
) -> Memory:
    """Compose blocks over a store.

    `store` is a path or a `Store`. `namespace` is a fixed string, a template such as "user:{user_id}", or a
    function of the mapping given to `scope`. `budget` is the size of a prompt, in tokens. With
    `capture="deferred"`, embedding and extraction run in the background. The two retentions are for what `sweep`
    otherwise keeps for ever: the receipts by which a retried capture is known, and frameworks' sessions.
    """
    clock = clock or system_clock
    check_function(clock, "clock")
    for name, span in (("receipt_retention", receipt_retention), ("session_retention", session_retention)):
        if span is not None:
            to_duration(span, name)
    one_of("inline", "deferred")(capture, "capture")
    config = Config(
        scope_of=Scope._of,
        blocks=_check_blocks(blocks),
        budget=check_count(budget, "budget"),
        format=formats.make_format(renderer),
        tokenizer=check_tokenizer(tokenizer),
        clock=clock,
        policy=NO_POLICY if policy is None else Policy.of(policy),
        background=Background() if capture == "deferred" else None,
        bookkeeping=bookkeeping.with_retention(receipt_retention, session_retention),
        is_app=True,
    )
    settings = Settings(
        blocks={block.id: catalog.describe(block) for block in config.blocks},
        budget=config.budget,
        renderer="xml" if renderer == "xml" else "markdown",
        tokenizer=config.tokenizer if isinstance(config.tokenizer, str) else None,
        policy=bool(stored_settings.policy_code(config.policy)),
        redacts=config.policy.redact is not None,
        receipt_retention=duration_text(receipt_retention),
        session_retention=duration_text(session_retention),
    )
    composed = Memory(id, store, namespace, config)
    composed._settings = settings
    try:
        stored = stored_settings.change(composed.store, id, lambda old: stored_settings.keeping_guards(old, settings))
    except ReadOnly:
        return composed
    composed.config = attrs.evolve(config, meets_guards=stored.is_met_by(settings))
    return composed


def _check_blocks(given: Iterable[BaseBlock]) -> Sequence[BaseBlock]:
    blocks = tuple(given) if isinstance(given, Iterable) else ()
    if not blocks or not all(isinstance(block, BaseBlock) for block in blocks):
        raise InvalidInput("blocks must be a list of blocks, such as [facts(), episodes()]")
    id, count = Counter(block.id for block in blocks).most_common(1)[0]
    if count > 1:
        raise InvalidInput(f"{count} blocks have the id {id!r}; give each its own, as in episodes('history')")
    if len(folders := folding.among(blocks)) > 1:
        raise InvalidInput(f"{folders[0]!r} and {folders[1]!r} would both fold the conversation; keep one")
    for block in blocks:
        if block.id in bookkeeping.BY_ID:
            raise InvalidInput(f"the id {block.id!r} is taken by the framework's own records; choose another")
    return blocks
