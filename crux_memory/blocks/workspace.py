"""What stands behind a scope: its store, transactions, policy and events. Blocks reach it through their base class."""

import contextlib
import copy
import logging
import time
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from datetime import datetime, tzinfo
from typing import Any, Protocol, TypeVar

import attrs

from crux_memory.blocks import stored_settings
from crux_memory.errors import CruxError, Erased, InvalidInput
from crux_memory.model import namespaces
from crux_memory.model.entries import E, validated
from crux_memory.model.events import Event, Subscriber, publish
from crux_memory.model.namespaces import NamespaceRule
from crux_memory.model.policy import NO_POLICY, Policy
from crux_memory.records import derivation, fence
from crux_memory.records.transaction import Transaction
from crux_memory.records.with_block import WithBlock
from crux_memory.stores import Partition, Store
from crux_memory.support.async_bridge import despite_cancelling
from crux_memory.support.times import Clock, When, in_zone, system_clock, to_aware, to_utc

R = TypeVar("R")


class LacksCode(Exception):
    """A hook cannot run here, without the app's code. What it was called for waits for a process that has that."""


class Owner(Protocol):
    """As much of a block as its storage needs to know."""

    @property
    def id(self) -> str: ...
    @property
    def namespace(self) -> NamespaceRule | None: ...
    @property
    def app_code(self) -> tuple[str, ...]: ...
    @property
    def gc_policy(self) -> dict[str, Any]: ...
    @property
    def hears_removals(self) -> bool: ...
    def on_remove(self, scope: Any, ids: Sequence[str], reason: Any) -> object: ...


class Runner(Protocol):
    def submit(self, lane: Hashable, job: Callable[[], object]) -> None: ...


@attrs.frozen(kw_only=True)
class Environment:
    """What all the workspaces of a memory share."""

    #: Makes the scope that hooks are handed.
    scope_of: Callable[["Workspace"], Any]
    blocks: Sequence[Any] = ()
    clock: Clock = system_clock
    policy: Policy = NO_POLICY
    #: Where slow work is left, if it is deferred.
    background: Runner | None = None
    subscribers: list[Subscriber] = attrs.Factory(list)
    #: Whether this came from a `memory()` call, and not from the settings in the store.
    is_app: bool = False
    #: Whether it is known to have all the code that the store's guards ask for.
    meets_guards: bool = False
    #: Whether reads must leave the store as it is, and not note that a task has timed out.
    is_onlooker: bool = False


@attrs.define(eq=False)
class Workspace:
    store: Store
    memory_id: str
    namespace: str
    thread: str | None
    environment: Environment
    #: What the app passed to `Memory.scope`, or None if the namespace was named outright.
    input: Mapping[str, Any] | None = None
    #: The user's time zone, if the app has given it.
    timezone: tzinfo | None = None
    #: The transaction of a generator that has handed this scope to another context. Copies share the list.
    _lent: list[Transaction] = attrs.field(factory=list, init=False)

    def in_thread(self, thread: str | None) -> "Workspace":
        other = copy.copy(self)
        other.thread = thread
        return other

    @property
    def scope(self) -> Any:
        return self.environment.scope_of(self)

    @property
    def home(self) -> Partition:
        """Names the namespace, for calls that take a partition in it."""
        return Partition(self.memory_id, self.namespace, "", "")

    def now(self) -> datetime:
        return to_utc(self.environment.clock(), "the clock's result")

    def local(self, instant: datetime) -> datetime:
        """An instant in the user's zone: the scope's, or else that of the app's clock, or else the machine's."""
        clock = self.environment.clock
        try:
            return instant.astimezone(self.timezone or (None if clock is system_clock else clock().tzinfo))
        except (OverflowError, ValueError, OSError):  # it is at the very edge of the calendar
            return instant

    def local_now(self, given: When | None = None) -> datetime:
        """The time in the user's zone; or a time that the caller gave in its place, in the zone that it names."""
        return self.local(self.now()) if given is None else to_aware(in_zone(given, self.timezone) or given, "now")

    def screen(self, entry: E) -> E:
        entry, policy = validated(entry), self.environment.policy
        return entry if policy is NO_POLICY else policy.screen(entry)

    # Transactions

    def transaction(self) -> Transaction:
        current = Transaction.current(self.store, self.memory_id, self.namespace)
        if self._lent and not current.is_open and self._lent[0].is_open:
            return self._lent[0]
        return current

    def with_block(self) -> WithBlock:
        return WithBlock(self.transaction, self._lend)

    def _lend(self, transaction: Transaction) -> None:
        if self._lent and self._lent[0].is_open:
            raise InvalidInput("another dependency has a transaction open on this scope; make a scope per request")
        self._lent[:] = [transaction]

    def atomically(self, step: Callable[[], R]) -> R:
        return self.transaction().run(step)

    def fenced(self, work: Callable[[], R], block: Owner | None = None) -> R:
        """Run `work`, which writes nothing once this namespace, or that of `block`, has been forgotten."""
        return fence.fenced(self.store, self.memory_id, self.namespace_of(block), work)

    def later(self, job: Callable[[], object], key: Hashable = None) -> Callable[[], bool]:
        """Run slow work once this step has committed: straight away, or in the background if the memory says so.

        A job reports its own failure, and leaves what is needed to try again. The function that is returned says
        whether the job is on its way, which after a rollback or an interrupt it is not.
        """
        transaction, is_submitted = self.transaction(), False

        def start() -> None:
            nonlocal is_submitted
            if background := self.environment.background:
                background.submit(self.namespace, job)
                is_submitted = True
            else:
                with contextlib.suppress(Exception):
                    despite_cancelling(job)

        transaction.after_commit(start, key)
        return lambda: transaction.is_open or transaction.is_finishing or is_submitted

    # Namespaces

    def namespace_of(self, block: Owner | None) -> str:
        """Where a block keeps this scope's data. A scope made with no input cannot fill in a block's template."""
        rule = block.namespace if block else None
        if rule is None or (self.input is None and namespaces.needs_input(rule)):
            return self.namespace
        return namespaces.resolve(rule, self.input or {})

    def block(self, id: str) -> Any:
        """The configured block with this id, or None."""
        return next((block for block in self.environment.blocks if block.id == id), None)

    def own_blocks(self) -> list[Any]:
        return [block for block in self.environment.blocks if self.namespace_of(block) == self.namespace]

    def may_touch(self, partition: Partition) -> bool:
        """False for the data of a shared block whose namespace happens to have a user's name, and the reverse."""
        block = None if self.input is None else self.block(partition.block)
        return block is None or self.namespace_of(block) == partition.namespace

    def refuse_if_shared(self, action: str) -> None:
        """Refuse an action on the whole namespace if some of its data is not this user's."""
        if not all(map(self.may_touch, self.store.partitions(self.memory_id, self.namespace))):
            raise InvalidInput(
                f"{self.namespace!r} is also a shared block's namespace, which a user cannot {action}; to keep them"
                " apart, give users' namespaces a prefix, as in 'user:{user}'"
            )

    def partitions(self, namespace: str | None = None) -> list[Partition]:
        """The partitions of this or another namespace that belong to a block, configured or not."""
        namespace = namespace or self.namespace
        stored = self.store.partitions(self.memory_id, namespace)
        staged = [partition for partition in self.transaction().staged_partitions() if partition.namespace == namespace]
        everything = dict.fromkeys([*stored, *staged])
        return [partition for partition in everything if partition.block and self.may_touch(partition)]

    def present(self, ids: Iterable[str], namespace: str | None = None) -> set[str]:
        """Those of `ids` that some block holds."""
        transaction = self.transaction()
        partitions = [partition for partition in self.partitions(namespace) if partition.block != derivation.BOOKKEEPER]
        return {id for id in ids if any(transaction.get(partition, id) for partition in partitions)}

    # Checks before a write

    def check_writable(self, block: Owner) -> None:
        if self.input is None and block.namespace is not None and namespaces.needs_input(block.namespace):
            raise InvalidInput(f"{block!r} works out its namespace from input; write to it through memory.scope(...)")
        if self.environment.meets_guards:
            return
        code = block.app_code + stored_settings.policy_code(self.environment.policy)
        check, passed = ("guards", block.id, code), self.transaction().draft.passed
        if check not in passed:
            stored_settings.check_writable(self.store, self.memory_id, block.id, code)
            passed.add(check)

    def check_sources(self, home: Partition, sources: Iterable[str]) -> None:
        """Refuse what is drawn from a deleted entry, unless that has been written again since."""
        transaction = self.transaction()
        deleted = {source for source in sources if derivation.was_deleted(transaction, home, source)}
        if deleted and (gone := deleted - self.present(deleted, home.namespace)):
            raise Erased(f"the source {min(gone)!r} has been deleted, so nothing drawn from it can be kept")

    # Events

    def announce(self, op: str, ids: Iterable[str], started: float | None = None, **fields: Any) -> None:
        """Tell subscribers of a read that began at `started`, or else of a write, once it has committed."""
        subscribers = self.environment.subscribers
        if not subscribers:
            return
        transaction = self.transaction()
        fields = {"memory": self.memory_id, "namespace": self.namespace, "block": None, "ids": tuple(ids)} | fields

        def send() -> None:
            elapsed = time.perf_counter() - (started or transaction.started)
            publish(Event(op=op, duration_ms=1000 * elapsed, **fields), subscribers)

        if started is not None or not transaction.is_open:
            send()
        else:
            transaction.run(lambda: transaction.after_commit(send))

    def report_failure(self, block: Owner, outcome: str, error: Exception, ids: Iterable[str] = ()) -> None:
        """Log and announce a failure that does not fail the caller. `outcome` says what happens instead."""
        ids = tuple(ids)
        concerning = f" It concerns {', '.join(ids[:3])}." if ids else ""
        is_explained = isinstance(error, CruxError)  # ours say what went wrong, and others need their traceback
        logging.getLogger("crux_memory").warning(
            "%r %s.%s The cause: %r", block, outcome, concerning, error, exc_info=None if is_explained else error
        )
        where = {"namespace": self.namespace_of(block), "block": block.id}
        self.announce("failure", ids, time.perf_counter(), error=type(error).__name__, **where)
