"""Turns that wait for a block's `process`: on disk until it has succeeded, and claimed by one process at a time."""

import functools
import os
import socket
import threading
import time
import uuid
import weakref
from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import timedelta, timezone
from typing import Any, ClassVar, Protocol

import attrs
import msgspec

from crux_memory.blocks.shelf import Shelf
from crux_memory.blocks.workspace import LacksCode, Owner, Workspace
from crux_memory.errors import Declined, Erased
from crux_memory.model.messages import Message, thread_label
from crux_memory.model.turns import Turn
from crux_memory.records.transaction import Stale
from crux_memory.support import tracing
from crux_memory.support.async_bridge import call_back
from crux_memory.support.background import raise_first
from crux_memory.support.hashing import digest
from crux_memory.support.threads import after_fork, waiting

#: How long a claim holds against processes that cannot tell whether its holder is alive.
CLAIM_SECONDS = 600
#: How often captures try a turn, before they leave it for `flush`.
ATTEMPTS = 4
_QUICK_SECONDS = 2  # a failure that took less is tried again at once; after a time-out, the user has waited enough
_MOST_RERUNS = 100  # on a conflict, each of which means that another turn got through
_MOST_ERASURES = 5
_TURN_MESSAGES = 1000  # a larger capture is handed over in parts
_LOOK_BACK = 200  # how many queued messages a capture looks through for earlier turns
_EARLIER_TURNS = 4  # how many of those it takes on
_LONGEST_EXCHANGE = timedelta(hours=1)  # after which a capture in any thread stops waiting for its end


class Claim(msgspec.Struct, frozen=True):
    machine: str
    process: int
    token: str
    made_at: float

    def is_held(self) -> bool:
        if self.machine == _machine() and self.process == os.getpid():
            job = _jobs.get(self.token)
            return job is not None and job.is_live()
        if time.time() - self.made_at > CLAIM_SECONDS:
            return False
        return self.machine != _machine() or _is_alive(self.process)


@functools.cache
def _machine() -> str:
    """A name that processes share only if their process ids mean the same. Containers may share a host name."""
    ids = "/proc/self/ns/pid"
    return digest(socket.gethostname(), os.readlink(ids) if os.path.islink(ids) else "").hex()  # noqa: PTH114, PTH115


def _is_alive(process: int) -> bool:
    try:
        if os.name == "posix":  # on Windows, this call would end the process
            os.kill(process, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True


class Queued(Message, frozen=True, kw_only=True):
    """A copy of a message. It has that message as its source, so the two are deleted together."""

    turn: str = ""  # the id of the turn's first message
    #: The user's zone at the time, in seconds. Whoever takes the turn over may not know it.
    utc_offset: int = 0
    attempts: int = 0
    claim: Claim | None = None
    #: Whether it waits for the rest of its exchange.
    is_open: bool = False
    #: The ids of the messages that came just before its turn.
    follows: tuple[str, ...] = ()

    verbatim: ClassVar[tuple[str, ...]] = ("turn", "claim", "follows")

    @property
    def turn_id(self) -> str:
        return self.turn or str(self.metadata.get("turn"))  # where 0.1.0 stored it

    def labels(self) -> Iterable[str]:
        return (thread_label(self.thread),) if self.is_open else ()


class Worker(Owner, Protocol):
    """As much of a block as its slow work needs."""

    @property
    def queued(self) -> Callable[[Any], Shelf[Queued]]: ...
    def process(self, scope: Any, turn: Turn) -> Awaitable[None] | None: ...


#: This process's jobs by their tokens.
_jobs: "weakref.WeakValueDictionary[str, _Job]" = weakref.WeakValueDictionary()

_lines: "weakref.WeakValueDictionary[tuple[str, str], threading.RLock]" = weakref.WeakValueDictionary()
after_fork(_lines.clear)


def queue(workspace: Workspace, block: Worker, messages: Sequence[Message], follows: Sequence[str] = ()) -> None:
    """Within a step: keep messages for `block.process`, which is called once the step has committed."""
    for start in range(0, len(messages), _TURN_MESSAGES):
        part = messages[start : start + _TURN_MESSAGES]
        job = _Job(workspace, block, [message.id for message in part])
        for message in part:
            job.shelf.put(copy_of(workspace, message).replace(turn=part[0].id, claim=job.claim, follows=tuple(follows)))
        job.is_on_its_way = workspace.later(job.run_and_catch_up)


def copy_of(workspace: Workspace, message: Message) -> Queued:
    fields = {name: getattr(message, name) for name in Message.__struct_fields__}
    offset = int((workspace.local(message.at).utcoffset() or timedelta()).total_seconds())
    return Queued(**fields, utc_offset=offset).replace(sources=(message.id,))


def finish(workspace: Workspace, block: Worker, ids: Iterable[str] | None = None) -> None:
    """Try once more each queued turn that nobody is working on, or those of some messages. Raises what failed."""
    shelf = block.queued(workspace.scope)
    queued = shelf.newest()[::-1] if ids is None else [one for one in map(shelf.get, ids) if one]
    failures = [job.take_over() for job in _unclaimed(workspace, block, queued)]
    raise_first([failure for failure in failures if failure])


def _unclaimed(workspace: Workspace, block: Worker, queued: Sequence[Queued]) -> list["_Job"]:
    turns: dict[str, list[Queued]] = {}
    for message in queued:
        if not (message.claim and message.claim.is_held()):
            turns.setdefault(message.turn_id, []).append(message)
    return [_Job(workspace.in_thread(turn[0].thread), block, [one.id for one in turn]) for turn in turns.values()]


@attrs.define(eq=False)
class _Job:
    """One process's go at one turn."""

    workspace: Workspace
    block: Worker
    ids: Sequence[str]
    claim: Claim = attrs.field(init=False)
    is_on_its_way: Callable[[], bool] = lambda: False
    has_started: bool = False
    is_over: bool = False

    def __attrs_post_init__(self) -> None:
        self.claim = Claim(_machine(), os.getpid(), uuid.uuid4().hex, time.time())
        _jobs[self.claim.token] = self

    def is_live(self) -> bool:
        return not self.is_over if self.has_started else self.is_on_its_way()

    @property
    def shelf(self) -> Shelf[Queued]:
        return self.block.queued(self.workspace.scope)

    def _messages(self) -> list[Queued]:
        """Those that have been neither deleted nor taken over."""
        return [message for message in map(self.shelf.get, self.ids) if message and message.claim == self.claim]

    def run_and_catch_up(self) -> None:
        """Process a turn that was just captured, after any earlier ones that a failure or a crash has left."""
        started = time.monotonic()
        for job in self._earlier()[:_EARLIER_TURNS]:
            if job.take_over():
                if time.monotonic() - started > _QUICK_SECONDS:  # one time-out is enough for the user to wait
                    self._give_up(attempts=0)
                    return
                break
        if failure := self._run(may_repeat=True):
            raise failure

    def _earlier(self) -> list["_Job"]:
        latest = self.shelf.newest(_LOOK_BACK)[::-1]
        left_out = {self.ids[0]}
        if len(latest) == _LOOK_BACK:  # then the oldest turn may be here only in part
            left_out.add(latest[0].turn_id)
        long_ago = self.workspace.now() - _LONGEST_EXCHANGE
        left_out |= {message.turn_id for message in latest if message.is_open and message.created_at > long_ago}
        due = [message for message in latest if message.attempts < ATTEMPTS and message.turn_id not in left_out]
        return _unclaimed(self.workspace, self.block, due)

    def take_over(self) -> Exception | None:
        """Claim a turn that nobody holds, and process it. Returns the error, if that fails."""

        def step() -> None:
            messages = [message for message in map(self.shelf.get, self.ids) if message]
            if not any(message.claim and message.claim.is_held() for message in messages):
                for message in messages:
                    self.shelf.rewrite(message.replace(claim=self.claim, is_open=False))

        try:
            self.has_started = True
            if any(map(self.shelf.get, self.ids)):
                self.workspace.atomically(step)
            return self._run(may_repeat=False)
        finally:
            self.is_over = True

    def _run(self, *, may_repeat: bool) -> Exception | None:
        """Process the turn, or else give up the claim on it and return the error."""
        attempts, started = 1, time.monotonic()
        try:
            self.has_started = True
            failure = self._attempt()
            if failure and may_repeat and time.monotonic() - started < _QUICK_SECONDS:
                attempts, failure = 2, self._attempt()
            if isinstance(failure, LacksCode):
                self._give_up(attempts=0)
                return None
            if failure:
                outcome = "failed to process a stored turn, which stays queued for later captures and flush()"
                self.workspace.report_failure(self.block, outcome, failure, self.ids)
                self._give_up(attempts)
                failure.add_note(
                    f"{self.block!r} keeps the message {self.ids[0]!r} of {self.workspace.namespace!r} queued"
                )
            return failure
        finally:
            self.is_over = True

    def _attempt(self) -> Exception | None:
        with tracing.span("extract", self.block.id) as span:
            span.count(messages=len(self.ids))
            try:
                self._process_until_it_holds()
            except Exception as error:
                if not isinstance(error, LacksCode):
                    span.fail(error)
                return error
        return None

    def _process_until_it_holds(self) -> None:
        reruns = erasures = 0
        while self._messages():
            try:
                return self._process_in_line() if reruns else self._process()
            except Stale:
                reruns += 1
                if reruns > _MOST_RERUNS:
                    raise
            except Erased:  # what it drew on has been deleted, so it starts again without that
                erasures += 1
                if erasures > _MOST_ERASURES:
                    raise
        return None

    def _process_in_line(self) -> None:
        """Turns that have lost a race go one at a time, or each would call the model again for every other."""
        line = _lines.setdefault((self.workspace.namespace, self.block.id), threading.RLock())

        def in_line() -> None:
            with line:
                self._process()

        waiting(in_line)

    def _process(self) -> None:
        """What `process` writes commits together with taking the turn off the queue."""
        with self.workspace.with_block():
            transaction = self.workspace.transaction()
            transaction.guards_all_reads = transaction.embeds_later = True
            if not (messages := self._messages()):
                return
            turn = Turn([self._as_captured(message) for message in messages])
            try:
                call_back(self.block.process, self.workspace.scope, turn)
            except Declined:  # that is the policy's answer, and asking again would not change it
                pass
            except Exception:
                transaction.confirm_reads()
                raise
            for message in messages:
                self.shelf.remove(message.id)

    def _as_captured(self, queued: Queued) -> Message:
        fields = {name: getattr(queued, name) for name in Message.__struct_fields__}
        zone = timezone(timedelta(seconds=queued.utc_offset))  # "tomorrow" depends on the speaker's date
        metadata = queued.metadata if queued.turn else {}
        return Message(**fields).replace(at=queued.at.astimezone(zone), sources=(), metadata=metadata)

    def _give_up(self, attempts: int) -> None:
        def step() -> None:
            for message in self._messages():
                self.shelf.rewrite(message.replace(claim=None, attempts=message.attempts + attempts))

        if self._messages():
            self.workspace.atomically(step)
