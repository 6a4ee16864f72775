"""A pool of connections that Ctrl-C cannot drain, or leave in the middle of a transaction.

An interrupt can land at the start of any Python function, even an `__exit__` or a helper in a `finally`. So
`psycopg_pool` can lose a connection to one, and the clean-up here uses only functions that are written in C.
"""

import contextlib
import queue
import sys
import threading
import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import psycopg

R = TypeVar("R")
Connection = psycopg.Connection[Any]

#: No Postgres server can be set to accept more connections than this.
_MOST_CONNECTIONS = 1 << 18
#: The wait after a refused connection.
_PAUSE_SECONDS = 0.05
#: How often a direct connection runs a statement before it prepares it. This is psycopg's default.
_RUNS_BEFORE_PREPARING = 5


class Busy(Exception):
    """Every connection stayed in use."""


class Disconnected(Exception):
    """A connection broke, or could not be made. Another try may work."""

    def __init__(self, error: psycopg.Error) -> None:
        self.error = error


class Pool:
    """Opens connections as they are needed, up to `size`. It belongs to one process."""

    def __init__(self, settings: Mapping[str, Any], size: int) -> None:
        self._settings = settings
        self._is_closed = False
        self._refusal: psycopg.Error | None = None
        self._refused_at = 0.0
        self._idle = queue.SimpleQueue[Connection]()
        # A thread needs a permit to hold a connection.
        self._permits = queue.SimpleQueue[None]()
        for _ in range(min(size, _MOST_CONNECTIONS)):
            self._permits.put(None)
        # Threads line up at these locks. Otherwise a busy one would take back what it has just returned, for ever.
        self._line_for_permits = threading.Lock()
        self._line_for_idle = threading.Lock()

    def run(self, action: Callable[[Connection], R], wait_seconds: float) -> R:
        """Lend a connection to `action`, which must end any transaction that it begins unless it raises."""
        asked_at = time.monotonic()
        permits: list[None] = []
        try:
            with self._line_for_permits:
                seconds_left = max(asked_at + wait_seconds - time.monotonic(), 0)
                # This is `permits.append(get(True, seconds_left))`, with no gap for a signal between the two calls.
                permits.extend(map(self._permits.get, [True], [seconds_left]))
            return self._lend(self._connection(asked_at), action)
        except queue.Empty:
            raise Busy from None
        finally:
            if permits:
                self._permits.put(None)

    def _lend(self, db: Connection, action: Callable[[Connection], R]) -> R:
        callers_error = sys.exception()
        is_reusable = False
        try:
            result = action(db)
            is_reusable = True
            return result
        except Exception as error:
            if interrupt := _interrupt_behind(error, callers_error):
                raise interrupt from None
            if isinstance(error, psycopg.Error) and db.closed:
                raise Disconnected(error) from None
            raise
        finally:
            if is_reusable and not self._is_closed:
                self._idle.put(db)
            else:
                # We cannot know what state it was left in. Hanging up makes the server roll back and unlock.
                db.pgconn.finish()

    def _connection(self, asked_at: float) -> Connection:
        with contextlib.suppress(queue.Empty), self._line_for_idle:
            return self._idle.get_nowait()
        # A refusal that came while we queued answers for us too, or each thread in turn would wait for a time-out.
        if self._refusal is None or self._refused_at < asked_at:
            callers_error = sys.exception()
            try:
                return self._connect()
            except psycopg.Error as error:
                if interrupt := _interrupt_behind(error, callers_error):
                    raise interrupt from None
                if not isinstance(error, psycopg.OperationalError):
                    raise
                self._refusal, self._refused_at = error, time.monotonic()
        # The server may only be full, and then one of the connections that we have will do.
        pause_until = time.monotonic() + _PAUSE_SECONDS
        with contextlib.suppress(queue.Empty), self._line_for_idle:
            return self._idle.get(timeout=max(pause_until - time.monotonic(), 0))
        raise Disconnected(self._refusal)

    def _connect(self) -> Connection:
        """Open a connection, which prepares statements only if it has a server process to itself.

        A pooler may give each transaction to another process, where a prepared statement is missing, or its name
        means another client's statement. Having no one process to name, it greets us with an id that it made up.
        """
        db = psycopg.connect(**self._settings, prepare_threshold=None)
        is_ready = False
        try:
            [(process,)] = db.execute("SELECT pg_backend_pid()").fetchall()
            if process == db.info.backend_pid:
                db.prepare_threshold = _RUNS_BEFORE_PREPARING
            is_ready = True
            return db
        finally:
            if not is_ready:
                db.pgconn.finish()

    def close(self) -> None:
        """Close the idle connections now, and the others when they come back."""
        self._is_closed = True
        with contextlib.suppress(queue.Empty):
            while True:
                self._idle.get_nowait().pgconn.finish()


def _interrupt_behind(error: Exception, callers_error: BaseException | None) -> BaseException | None:
    """The interrupt that psycopg was cleaning up after when it failed with `error`, if there was one.

    One that our caller was already handling does not count.
    """
    earlier = error.__context__
    while earlier is not None and earlier is not callers_error:
        if isinstance(earlier, KeyboardInterrupt | SystemExit):
            return earlier
        earlier = earlier.__context__
    return None
