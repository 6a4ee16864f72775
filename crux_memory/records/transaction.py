"""Optimistic transactions: writes are staged, and commit only if what they read still holds."""

import functools
import threading
import time
import uuid
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

import attrs

from crux_memory.errors import Conflict, InvalidInput
from crux_memory.records import deleted_threads, frames
from crux_memory.records.draft import Draft, Savepoint, Staged
from crux_memory.records.fence import Fence, forgotten
from crux_memory.records.observations import Look, Observations
from crux_memory.records.retries import Retries
from crux_memory.stores import Partition, Record, Store
from crux_memory.stores.protocol import get_many
from crux_memory.support.async_bridge import off_callers_loop, raise_if_cancelled, with_value

R = TypeVar("R")
Frame = frames.Frame["Transaction"]
#: Completes a partition's staged records, with their vectors, just before they commit.
Finisher = Callable[[Sequence[Record]], None]


class Stale(Conflict):
    """Code outside any step has acted on a read that no longer holds. Only its caller can run it again."""


@attrs.define
class _Step:
    function: Callable[[], object]
    block: Frame
    #: Where the draft stood before it.
    start: Savepoint


class Transaction:
    """A view of a store with staged writes on top. One that is not open just reads the store.

    Writes are made by steps. When another writer gets in first, the steps run again on fresh data, so no
    caller's code ever runs under a store's lock.
    """

    def __init__(self, store: Store, memory: str, namespace: str) -> None:
        self.store, self.memory, self.namespace = store, memory, namespace
        self.started = time.perf_counter()
        self.finishers: dict[Partition, Finisher] = {}
        #: Whether new entries get their vectors after the commit, and not before it.
        self.embeds_later = False
        #: Whether all reads outside steps are guarded. Otherwise only `get` is.
        self.guards_all_reads = False
        #: True from the start of the commit until the actions that follow it have been called, or never will be.
        self.is_finishing = False
        self._draft = Draft(store)
        self._outermost: Frame | None = None
        self._thread: int | None = None  # the one that opened the `with` block
        self._steps: list[_Step] = []
        self._observations = Observations()
        self._fences: dict[str, Fence] = {}
        self._lock = threading.RLock()  # the tasks started inside a `with` block share its transaction

    @classmethod
    def current(cls, store: Store, memory: str, namespace: str) -> "Transaction":
        """The namespace's transaction that this context is part of, or else a new one."""
        for frame in frames.entered.get():
            found: Transaction = frame.transaction
            if frame.is_running and found.store is store and found.namespace == namespace and found.memory == memory:
                return found
        return cls(store, memory, namespace)

    @functools.cached_property
    def id(self) -> str:
        return uuid.uuid4().hex

    @property
    def is_open(self) -> bool:
        return self._outermost is not None and self._outermost.is_running

    def frame(self) -> Frame | None:
        """The innermost block or step of this transaction that the caller is in."""
        for frame in frames.entered.get():
            if frame.transaction is self and frame.is_running:
                return frame
        return self._outermost if self.is_open else None

    @property
    def in_step(self) -> bool:
        frame = self.frame()
        return frame is not None and frame.in_step

    # Reading

    def get(self, partition: Partition, key: str) -> Record | None:
        if self.in_step:
            return self._draft.get(partition, key)
        if not self.is_open:
            return self.store.get(partition, key)
        with self._lock:
            record = self._draft.get(partition, key)
            if key not in self._draft.staged.get(partition, ()):
                self._observations.note_record(partition, key, record)
            return record

    def get_each(self, partition: Partition, keys: Sequence[str]) -> Iterable[Record | None]:
        """As `get` for each key. Where nothing is staged or guarded, that takes one call of the store."""
        if self.in_step or self.is_open:
            return (self.get(partition, key) for key in keys)
        return map(get_many(self.store, partition, keys).get, keys)

    def read_ahead(self, partition: Partition, keys: Iterable[str]) -> None:
        """Within a transaction: say that `get` is about to be called for many keys."""
        self._read(lambda draft: draft.read_ahead(partition, keys))

    def scan(
        self, partition: Partition, prefix: bytes = b"", limit: int | None = None, offset: int = 0, guarded: bool = True
    ) -> Sequence[Record]:
        """The records whose sort key starts with `prefix`, last first.

        A step that makes a `guarded` scan runs again if anything in the partition changes.
        """

        def committed(draft: Draft) -> object:
            draft.guard(partition)
            return [record.body for record in draft.scan_stored(partition, prefix, limit and limit + offset, 0)]

        if guarded:
            self.guard(partition, committed)
        return self._read(lambda draft: draft.scan(partition, prefix, limit, offset))

    def count(self, partition: Partition) -> int:
        self.guard(partition, lambda draft: draft.guard(partition).size)
        return self._read(lambda draft: draft.count(partition))

    def guard(self, partition: Partition, look: Look | None = None) -> None:
        """Note that what the caller does next depends on a whole partition, or on the part that `look` reads."""
        if self.in_step:
            self._draft.guard(partition)
        elif self.guards_all_reads:
            with self._lock:
                self._observations.note(look or (lambda draft: draft.guard(partition).head), self._draft)

    def staged(self, partition: Partition) -> Staged:
        return self._read(lambda draft: dict(draft.staged.get(partition, {})))

    def staged_partitions(self) -> list[Partition]:
        return self._read(lambda draft: list(draft.staged))

    def last_staged(self, partition: Partition, prefix: bytes) -> Record | None:
        return self._read(lambda draft: draft.last_staged(partition, prefix))

    def _read(self, read: Callable[[Draft], R]) -> R:
        if self.in_step:  # the step holds the lock, perhaps on another thread while a callback of its runs on this one
            return read(self._draft)
        with self._lock:
            return read(self._draft)

    # Writing, which only steps do

    def stage(self, partition: Partition, key: str, record: Record | None, prefix: bytes = b"") -> None:
        """Put a record, or delete it with None. `prefix` is the one by which `scan` will be asked for it."""
        if not self.in_step:
            raise InvalidInput("writes belong inside scope.atomically()")
        self.fence_off(partition.namespace)
        self._draft.stage(partition, key, record, prefix)

    def after_commit(self, action: Callable[[], object], key: Hashable = None) -> None:
        """Call `action` if this step's writes commit. Of the actions that share a `key`, only the first is called."""
        self._read(lambda draft: draft.afterwards.setdefault(action if key is None else key, action))

    def fence_off(self, namespace: str) -> None:
        """From now on, commit nothing if that namespace is forgotten."""
        if namespace not in self._fences:
            self._fences[namespace] = Fence.around(self.store, self.memory, namespace)

    def end_thread(self, thread: str) -> None:
        """Within a step: once this commits, work that began earlier writes nothing to the thread."""
        home = deleted_threads.home(self.memory, self.namespace)
        number = deleted_threads.number_in(self.get(home, deleted_threads.LATEST)) + 1
        for key in (deleted_threads.LATEST, deleted_threads.key_of(thread)):
            self.stage(home, key, deleted_threads.numbered(key, number))

    def check_thread(self, thread: str) -> None:
        """Within a step: commit nothing if someone else has deleted the thread since this work began."""
        home, key = deleted_threads.home(self.memory, self.namespace), deleted_threads.key_of(thread)
        if deleted_threads.number_in(self._draft.stored(home, key)) > self._fences[self.namespace].deletions:
            raise forgotten()

    @property
    def is_for_a_turn(self) -> bool:
        """Whether blocks are writing what they take from a captured turn. Only that is embedded after the commit."""
        return self.embeds_later

    def run(self, step: Callable[[], R]) -> R:
        """Stage all that `step` writes, or nothing. Outside a transaction, commit it too."""
        frame = self.frame()
        if frame is None:
            return (Transaction(self.store, self.memory, self.namespace) if self._outermost else self)._run_alone(step)
        if frame.in_step:  # the step around this one already marks the context
            return self._all_or_nothing(step)
        with self._lock:  # this waits for a commit that is under way
            if self.is_open:
                if threading.get_ident() == self._thread:
                    return self._settle(step, frame)
                return off_callers_loop(lambda: self._settle(step, frame))  # that loop may be waiting for the lock
        if frame.parent is not None:
            raise outlived()
        return self.run(step)

    def _run_alone(self, step: Callable[[], R]) -> R:
        self._outermost = outermost = Frame(self, None, is_step=False)
        try:
            self.fence_off(self.namespace)
            retries = Retries()
            while True:
                result = self._settle(step, outermost)
                if self._try_commit():
                    break
                retries.pause()
                self._steps.clear()
                self._restart()
            outermost.has_succeeded = True
        finally:
            outermost.has_ended = True
            try:
                self.close()
            finally:
                self.is_finishing = False
        return result

    def _settle(self, step: Callable[[], R], block: Frame) -> R:
        """Perform a step. If it raises because others changed the data under it, perform it again."""
        retries = Retries()
        while True:
            start = self._draft.savepoint()
            try:
                result = self._perform(step, block)
                self._steps.append(_Step(step, block, start))
                return result
            except BaseException as error:
                self._draft.roll_back(start)
                if not isinstance(error, Exception) or not self._draft.is_stale():
                    raise
            retries.pause()
            self._restart()

    def _perform(self, step: Callable[[], R], parent: Frame | None) -> R:
        frame = Frame(self, parent, is_step=True)
        try:
            return with_value(frames.entered, (frame, *frames.entered.get()), lambda: self._all_or_nothing(step))
        finally:
            frame.has_ended = True

    def _all_or_nothing(self, step: Callable[[], R]) -> R:
        savepoint = self._draft.savepoint()
        try:
            return step()
        except BaseException:
            self._draft.roll_back(savepoint)
            raise

    def _restart(self) -> None:
        """Stage the steps again on fresh data. If that raises, the transaction stays as it was."""
        for fence in self._fences.values():
            fence.check()
        earlier, self._draft = self._draft, self._confirmed_draft()
        replayed = []
        try:
            for step in self._steps:
                replayed.append(_Step(step.function, step.block, self._draft.savepoint()))
                self._perform(step.function, None)
            self._steps = replayed
        except BaseException:
            self._draft = earlier
            raise

    def _confirmed_draft(self) -> Draft:
        """A new draft in which the reads made outside steps have been made again, with the same results."""
        fresh = Draft(self.store)
        if not self._observations.hold_in(fresh):
            raise Stale("another writer changed what this transaction had read; try again")
        return fresh

    def confirm_reads(self) -> None:
        """Raise `Stale` if a read made outside any step would now give something else."""
        self._confirmed_draft()

    def finish(self) -> None:
        """Complete the staged records."""
        for partition, finisher in list(self.finishers.items()):
            finisher([record for record in self.staged(partition).values() if record])

    def _try_commit(self) -> bool:
        writes = self._draft.writes()
        if not writes:
            return True
        if self.finishers:
            outside_transactions(self.finish)
        expected = dict(self._draft.expected)
        for fence in self._fences.values():
            expected.update(fence.expected)
        raise_if_cancelled()
        self.is_finishing = True
        try:
            self.store.commit(writes, expected)
        except Conflict:
            return False
        return True

    def close(self) -> None:
        """Let go of everything, and call the actions that were waiting for the commit, if there was one."""
        actions = self._draft.afterwards.values() if self._outermost and self._outermost.has_succeeded else ()
        self._draft, self._steps, self._observations, self.finishers = Draft(self.store), [], Observations(), {}
        while self._fences:
            self._fences.popitem()[1].release()
        for action in actions:
            action()

    # `with` blocks

    def begin(self, outermost: Frame) -> None:
        self._outermost, self._thread = outermost, threading.get_ident()
        self.fence_off(self.namespace)

    def commit(self) -> None:
        """End the outermost block, and commit the steps of all the blocks within it that have come to their ends."""
        assert self._outermost
        with self._lock:
            self._keep_steps(lambda block: block.is_complete)
            if self._steps and not self._draft.writes():
                self._fences[self.namespace].check()
            retries = Retries()
            while not self._try_commit():
                retries.pause()
                self._restart()
            self._outermost.has_ended = self._outermost.has_succeeded = True

    def end(self, block: Frame, *, has_succeeded: bool) -> None:
        """End a block outside any step. If it failed, its writes go, and those of other tasks stay."""
        with self._lock:
            block.has_ended, block.has_succeeded = True, has_succeeded
            if block.parent is None:
                return
            if not self.is_open and has_succeeded:
                raise outlived()
            if self.is_open and not has_succeeded:
                self._keep_steps(lambda block: not block.has_failed)

    def _keep_steps(self, is_kept: Callable[[Frame], bool]) -> None:
        kept = [step for step in self._steps if is_kept(step.block)]
        if len(kept) == len(self._steps):
            return
        last_ones = self._steps[len(kept) :]
        if not any(is_kept(step.block) for step in last_ones):
            self._draft.roll_back(last_ones[0].start)
            self._steps = kept
            return
        everything, self._steps = self._steps, kept  # other tasks wrote in between, so theirs are staged again
        try:
            self._restart()
        except BaseException:
            self._steps = everything  # so that the commit tries again, and does not take what should have gone
            raise

    @property
    def draft(self) -> Draft:
        """For a step, which may work on it without the lock."""
        return self._draft


def outlived() -> Conflict:
    return Conflict("the transaction around this one ended first, so nothing of this one is kept")


def outside_transactions(action: Callable[[], R]) -> R:
    """Run `action` as if no transaction were open."""
    return with_value(frames.entered, (), action)
