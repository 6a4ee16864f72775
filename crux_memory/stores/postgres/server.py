"""Talking to a Postgres server: calls that outlast its restarts, and errors that hold no password."""

import contextlib
import os
import re
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.errors import InsufficientPrivilege, ReadOnlySqlTransaction

from crux_memory.errors import InvalidInput, ReadOnly, StoreError
from crux_memory.stores.postgres.pool import Busy, Connection, Disconnected, Pool
from crux_memory.stores.postgres.sql import SETTINGS, Rows, Statement
from crux_memory.support.validation import check_count

R = TypeVar("R")

#: How long a call waits for a server that is down, as it is during a restart.
RECONNECT_SECONDS = 5
_BUSY_SECONDS = 60
# Without these, a server that has vanished is waited for for many minutes. A URL may set others.
_DEFAULTS = {"connect_timeout": 5, "tcp_user_timeout": 15_000, "keepalives_idle": 10, "keepalives_interval": 3}
_MIGRATION_LOCK = 0x43525558
# Each statement must see what was committed while the one before it waited for a lock.
_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED"


class Session:
    """A borrowed connection."""

    def __init__(self, db: Connection) -> None:
        self._db = db

    def send(self, statements: Sequence[Statement]) -> list[Rows]:
        """Run statements in one round trip, and return the rows of each."""
        errors: list[psycopg.Error] = []
        try:
            with self._db.pipeline():
                try:
                    cursors = [self._db.execute(query.encode(), values, binary=True) for query, values in statements]
                except psycopg.Error as error:
                    # If this left the `with`, psycopg would log a warning about the statements that it aborted.
                    errors.append(error)
        except psycopg.Error as error:
            errors.append(error)
        if errors:
            raise errors[0]
        # A statement that returns no rows, such as BEGIN, has no row number and cannot be fetched from.
        return [cursor.fetchall() if cursor.rownumber is not None else [] for cursor in cursors]

    def begin(self, locks: Sequence[int], statements: Sequence[Statement]) -> list[Rows]:
        """Open a transaction, take advisory locks for the length of it, and `send` its first statements."""
        opening = [Statement(_BEGIN), Statement(SETTINGS)]
        # Everyone locks in the same order, so that nobody deadlocks.
        opening += [Statement("SELECT pg_advisory_xact_lock(%(lock)s::bigint)", {"lock": n}) for n in sorted(locks)]
        return self.send([*opening, *statements])[len(opening) :]

    def commit(self) -> None:
        self._db.commit()

    def run_script(self, script: str) -> None:
        """Run what a pipeline does not allow: a VACUUM, or several statements in one string."""
        self._db.execute(script.encode())

    @property
    def encoding(self) -> str | None:
        return self._db.info.parameter_status("server_encoding")


class Server:
    def __init__(self, url: str, max_connections: int, migrations: Sequence[str]) -> None:
        settings = _parse(url)
        self._password = str(settings.get("password") or "")
        self.name = "postgresql://{host}:{port}/{dbname}".format_map(
            {"host": "", "port": 5432, "dbname": ""} | settings
        )
        self._settings: dict[str, Any] = _DEFAULTS | settings | {"autocommit": True, "client_encoding": "utf8"}
        self._size = check_count(max_connections, "max_connections", 1)
        self._is_closed = False
        self._pools: dict[int, Pool] = {}  # by process: a forked child leaves its parent's alone
        weakref.finalize(self, _close, self._pools)
        self._migrate(migrations)

    def _migrate(self, migrations: Sequence[str]) -> None:
        def upgrade(session: Session) -> None:
            version = self._locked_version(session, len(migrations))
            if version is None:
                session.run_script("CREATE TABLE crux_format AS SELECT 0 AS version")
            for migration in migrations[version:]:
                session.run_script(migration)
                session.run_script("UPDATE crux_format SET version = version + 1")
            session.commit()

        def is_current(session: Session) -> bool:
            version = self._locked_version(session, len(migrations))
            session.commit()
            return version == len(migrations)

        # A wrong URL or password should fail at once, so opening does not wait for the server.
        if not self.run(is_current, waits=False):
            self.run(upgrade, writes=True)

    def _locked_version(self, session: Session, newest: int) -> int | None:
        """Keep others from migrating, and return how many migrations have run, or None if there are no tables."""
        if session.encoding != "UTF8":
            raise StoreError(f"{self.name} cannot hold every language; use a database with ENCODING 'UTF8'")
        query = "SELECT 1 FROM pg_tables WHERE tablename = 'crux_format' AND schemaname = current_schema()"
        [tables] = session.begin([_MIGRATION_LOCK], [Statement(query)])
        if not tables:
            return None
        [rows] = session.send([Statement("SELECT version FROM crux_format")])
        if not rows:
            raise StoreError(f"{self.name} has an empty crux_format table; if it is being restored, try again later")
        [(version,)] = rows
        if version > newest:
            raise StoreError(f"{self.name} has the newer format {version}; upgrade crux-memory to open it")
        return int(version)

    def _pool(self) -> Pool:
        if self._is_closed:
            raise StoreError(f"the store {self.name} is closed; open it again")
        process = os.getpid()
        return self._pools.get(process) or self._pools.setdefault(process, Pool(self._settings, self._size))

    def run(self, action: Callable[[Session], R], *, writes: bool = False, waits: bool = True) -> R:
        """Run an action that is safe to repeat, on another connection if its own turns out to be broken.

        An action that `writes` raises `ReadOnly` if it is not allowed to.
        """
        give_up_at = None
        while True:
            try:
                return self._pool().run(lambda db: action(Session(db)), _BUSY_SECONDS)
            except Busy:
                raise StoreError(f"cannot use the store {self.name}: no connection came free; try again") from None
            except Disconnected as lost:
                give_up_at = give_up_at or time.monotonic() + RECONNECT_SECONDS
                if not waits or time.monotonic() > give_up_at:
                    raise StoreError(f"cannot use the store {self.name}: {self._reason(lost.error)}") from None
            except psycopg.Error as error:
                if writes and isinstance(error, ReadOnlySqlTransaction | InsufficientPrivilege):
                    raise ReadOnly(f"cannot write to the store {self.name}: {self._reason(error)}") from None
                raise StoreError(f"cannot use the store {self.name}: {self._reason(error)}") from None

    def rows(self, query: str, values: dict[str, Any]) -> Rows:
        """Read in one round trip. Statements that are sent together share a transaction, and so its settings."""
        _, rows = self.run(lambda session: session.send([Statement(SETTINGS), Statement(query, values)]))
        return rows

    def _reason(self, error: psycopg.Error) -> str:
        reason = " ".join((error.diag.message_primary or str(error)).split())  # the details may quote stored text
        if "unsupported startup parameter" in reason:  # PgBouncer's words
            reason += "; behind a pooler, take `options` out of the URL and PGOPTIONS, and use ALTER ROLE ... SET"
        return reason.replace(self._password, "***") if self._password else reason

    def close(self) -> None:
        self._is_closed = True
        _close(self._pools)


def _close(pools: dict[int, Pool]) -> None:
    if pool := pools.get(os.getpid()):
        pool.close()


def _parse(url: str) -> dict[str, Any]:
    # With a bare @ or / in it, part of a password would be taken for the host or the database, and shown in errors.
    if isinstance(url, str) and not re.match(r"\w+://[^?@]*?(?:/[^?@]*@|@[^?]*@)", url):
        with contextlib.suppress(psycopg.Error, ValueError):
            return conninfo_to_dict(url)
    raise InvalidInput("cannot read the Postgres URL; percent-encode any @, /, % or space in its password")
