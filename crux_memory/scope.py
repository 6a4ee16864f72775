"""One namespace of one memory."""

import contextlib
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, TypeVar

import attrs

from crux_memory import catalog, namespaces
from crux_memory.blocks import BaseBlock, Block
from crux_memory.errors import InvalidInput, NotFound
from crux_memory.events import Event, Subscriber, publish
from crux_memory.recall import cache, embedding
from crux_memory.renderers import Prompt, formats
from crux_memory.renderers.budget import Draft
from crux_memory.renderers.tokens import Meter, TokenizerChoice
from crux_memory.stores import Drop, Partition, Store, StoreLike, codec, links, open_store
from crux_memory.stores.transaction import Transaction
from crux_memory.times import Clock, system_clock, to_utc
from crux_memory.twins import twin
from crux_memory.values import check_count, check_name, check_text, optional_name

R = TypeVar("R")


@attrs.frozen
class Setup:
    """What all the scopes of a memory share."""

    blocks: Sequence[BaseBlock] = ()
    budget: int = 2000
    format: Callable[[], formats.Format] = formats.BUILT_IN["markdown"]
    tokenizer: TokenizerChoice = None
    clock: Clock = system_clock
    subscribers: list[Subscriber] = attrs.Factory(list)
    #: Whether this came from the app's own `memory()` call, and so has all of the app's code.
    is_app: bool = False

    @classmethod
    def stored(cls, store: Store, memory_id: str) -> "Setup":
        """As much of a memory's setup as its store remembers."""
        if (settings := catalog.load(store, memory_id)) is None:
            return cls()
        format = formats.make_format(settings.renderer)
        return cls(catalog.rebuild(settings), settings.budget, format, settings.tokenizer)


class Scope:
    """One user's memory, and optionally one thread of it. Cheap to make, and safe to share between threads.

    Get one from `Memory.scope`, or make one directly to use blocks with no composer.
    """

    def __init__(
        self,
        store: StoreLike,
        memory_id: str,
        namespace: str,
        thread: str | None = None,
        *,
        setup: Setup | None = None,
        input: Mapping[str, Any] | None = None,
    ) -> None:
        self.memory_id = check_name(memory_id, "the memory's id")
        self.namespace = check_name(namespace, "the namespace")
        self.thread = optional_name(thread, "thread")
        self.store: Store = open_store(store) if setup is None else store  # type: ignore[assignment]
        self.setup = setup or Setup.stored(self.store, memory_id)
        self._input = input

    def __repr__(self) -> str:
        thread = f", thread={self.thread!r}" if self.thread else ""
        return f"Scope(memory_id={self.memory_id!r}, namespace={self.namespace!r}{thread})"

    def render(self, query: str | None = None, *, budget: int | None = None) -> Prompt:
        """The memory that matters for `query`, in at most `budget` tokens. Higher priorities are served first."""
        started, setup = time.perf_counter(), self.setup
        text = "" if query is None else check_text(query, "the query")
        budget = setup.budget if budget is None else check_count(budget, "budget")
        draft = Draft(setup.format(), Meter(setup.tokenizer), budget, text)
        with embedding.sharing_queries():
            for block in sorted(setup.blocks, key=lambda block: -block.priority):
                if block.render:
                    draft.add(block, block.section(self, text))
        prompt = draft.prompt()
        self.report("render", (entry.id for section in prompt.sections for entry in section.entries), started)
        return prompt

    def transaction(self) -> contextlib.AbstractContextManager[None]:
        """Commit the writes of a `with` block together, at its end. It nests, and reads its own writes."""
        return self.current_transaction().block()

    def delete(self, id: str) -> None:
        """Remove an entry from every block that keeps it, with what was derived from it."""
        check_name(id, "id")
        blocks = {block.id: block for block in self._own_blocks()}

        def step() -> None:
            transaction = self.current_transaction()
            holders = [partition for partition in self._partitions() if transaction.get(partition, id)]
            for partition in holders:
                if isinstance(block := blocks.get(partition.block), Block):
                    with contextlib.suppress(NotFound):  # it is one of the block's side records
                        block.delete(self, id)
                        continue
                if record := transaction.get(partition, id):
                    links.remove(transaction, partition, record)
                    self.report("delete", [id], block=partition.block)
            if not self.delete_derived(id) and not holders:
                raise NotFound(f"this namespace has no entry {id!r}")

        self.atomically(step)

    def clear_thread(self) -> None:
        """Clear what belongs to this thread alone, such as its working state. Episodes and facts stay."""
        with self.transaction():
            for block in self._own_blocks():
                block.clear_thread(self)

    def forget(self, *, scrub: bool = True) -> int:
        """Erase the whole namespace, and return how many entries it had.

        If the files cannot be scrubbed, the `StoreError` comes after the erasing. For many users in a row,
        pass `scrub=False` and call `store.compact()` once at the end.
        """
        if self.thread is not None:
            raise InvalidInput("forget() erases all threads; use a scope with no thread, or clear_thread() for one")
        if self.current_transaction().is_open:
            raise InvalidInput("forget() cannot be undone, so it cannot be part of a transaction")
        started = time.perf_counter()
        found = self.store.partitions(self.memory_id, self.namespace).items()
        shared = {block.id for block in self.setup.blocks} - {block.id for block in self._own_blocks()}
        if self._input is not None and any(partition.block in shared and rest.size for partition, rest in found):
            raise InvalidInput(f"{self.namespace!r} is also a shared block's namespace, which a user cannot erase")
        self.store.commit([Drop(self.memory_id, self.namespace)], {})
        cache.discard(self.store, self.memory_id, self.namespace)
        self.report("forget", (), started)
        if scrub:
            self.store.compact()
        return sum(summary.size for partition, summary in found if partition.kind in (codec.ENTRIES, "state"))

    arender = twin(render)
    adelete = twin(delete)
    aclear_thread = twin(clear_thread)
    aforget = twin(forget)

    # What follows is for blocks.

    @property
    def subscribers(self) -> Sequence[Subscriber]:
        return self.setup.subscribers

    def now(self) -> datetime:
        return to_utc(self.setup.clock(), "the clock's result")

    def atomically(self, step: Callable[[], R]) -> R:
        """Run a function that reads and writes as one step. If another writer gets in first, it runs again."""
        return self.current_transaction().run(step)

    def current_transaction(self) -> Transaction:
        return Transaction.current(self.store, (self.memory_id, self.namespace))

    def namespace_of(self, block: BaseBlock | None) -> str:
        """Where a block keeps this scope's data. A scope made with no input cannot fill in a block's template."""
        rule = block.namespace if block else None
        if rule is None or (self._input is None and namespaces.fields(rule) != frozenset()):
            return self.namespace
        return namespaces.resolve(rule, self._input or {})

    def check_writable(self, block: BaseBlock) -> None:
        if self._input is None and block.namespace is not None and namespaces.fields(block.namespace) != frozenset():
            raise InvalidInput(f"{block!r} works out its namespace from input; write to it through memory.scope(...)")
        if not self.setup.is_app:
            catalog.check_writable(self.store, self.memory_id, block)

    def present(self, ids: Iterable[str]) -> set[str]:
        """Those of `ids` that some block holds in this namespace."""
        transaction = self.current_transaction()
        partitions = sorted(self._partitions(), key=lambda partition: partition.kind != codec.ENTRIES)
        return {id for id in ids if any(transaction.get(partition, id) for partition in partitions)}

    def delete_derived(self, id: str, block: BaseBlock | None = None) -> bool:
        """Remove what was drawn from an entry. Returns whether there was any."""
        home = Partition(self.memory_id, self.namespace_of(block), "", "")
        removed = links.remove_derived(self.current_transaction(), home, id)
        blocks = {block.id: block for block in self.setup.blocks}
        for partition, ids in removed.items():
            if owner := blocks.get(partition.block):
                owner.report(self, "delete", ids)
            else:
                self.report("delete", ids, namespace=partition.namespace, block=partition.block)
        return bool(removed)

    def report(self, op: str, ids: Iterable[str], started: float | None = None, **fields: Any) -> None:
        """Tell subscribers of a read that began at `started`, or else of a write, once it has committed."""
        if not self.subscribers:
            return
        fields = {
            "memory": self.memory_id,
            "namespace": self.namespace,
            "block": None,
            "ids": tuple(ids),
        } | fields
        transaction = self.current_transaction()

        def send() -> None:
            elapsed = time.perf_counter() - (started or transaction.started)
            publish(Event(op=op, duration_ms=1000 * elapsed, **fields), self.subscribers)

        if started is None and transaction.is_open:
            transaction.afterwards.append(send)
        else:
            send()

    def _own_blocks(self) -> list[BaseBlock]:
        return [block for block in self.setup.blocks if self.namespace_of(block) == self.namespace]

    def _partitions(self) -> list[Partition]:
        """The namespace's partitions that belong to a block, configured or not."""
        stored = self.store.partitions(self.memory_id, self.namespace)
        staged = [at for at in self.current_transaction().staged if at.namespace == self.namespace]
        return [partition for partition in dict.fromkeys([*stored, *staged]) if partition.block]
