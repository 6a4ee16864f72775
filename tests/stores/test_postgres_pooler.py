import contextlib
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
import servers

from crux_memory import Scope, StoreError, episodes, working_state
from crux_memory.stores import PostgresStore
from crux_memory.stores.postgres.sql import Statement

log, state = episodes(), working_state()


@pytest.fixture(scope="module")
def pooler(postgres):
    with servers.PgBouncer(postgres) as server:
        yield server


@pytest.fixture(scope="module")
def database(postgres):
    return postgres.new_database()


@pytest.fixture
def pooled(pooler, database):
    with contextlib.closing(PostgresStore(pooler.through(database))) as store:
        yield store


def test_stores_share_a_pooler_from_the_first_migration_and_leave_nothing_in_its_sessions(postgres, pooler):
    url = pooler.through(postgres.new_database())

    def work(worker):
        with contextlib.closing(PostgresStore(url)) as store:
            own, shared = Scope(store, "app", f"user{worker}"), Scope(store, "app", "shared")
            for number in range(10):
                log.record(own, f"tea {number}")
                assert len(log.recall(own, "tea", limit=99)) == number + 1
                state.patch(shared, lambda old: {"n": (old or {"n": 0})["n"] + 1})
            assert own.forget() == 10

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(4)))
    with contextlib.closing(PostgresStore(url)) as store:
        assert state.get(Scope(store, "app", "shared")) == {"n": 40}

    left_behind = """SELECT name FROM pg_prepared_statements
        UNION ALL SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'client_encoding'
        UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"""
    # Two open transactions hold both of the pooler's server connections.
    with psycopg.connect(url) as first, psycopg.connect(url) as second:
        assert [db.execute(left_behind).fetchall() for db in (first, second)] == [[], []]


def test_only_a_direct_connection_prepares_statements(pooled, database):
    def prepares(store):
        for number in range(8):
            log.record(Scope(store, "app", "ann"), f"tea {number}")
        [names] = store._server.run(lambda session: session.send([Statement("SELECT 1 FROM pg_prepared_statements")]))
        return bool(names)

    with contextlib.closing(PostgresStore(database)) as direct:
        assert (prepares(direct), prepares(pooled)) == (True, False)


def test_calls_outlast_a_restart_of_the_pooler_and_the_loss_of_its_server_connections(pooler, pooled, database):
    ben = Scope(pooled, "app", "ben")
    log.record(ben, "one")
    pooler.stop()
    pooler.start()
    log.record(ben, "two")
    with psycopg.connect(database) as db:
        db.execute(
            """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE datname = current_database() AND pid <> pg_backend_pid()"""
        )
    log.record(ben, "three")
    assert [entry.content for entry in log.list(ben)] == ["three", "two", "one"]


def test_startup_options_that_the_pooler_refuses_get_an_error_with_the_remedy(postgres, pooler, database):
    with pytest.raises(StoreError, match="ALTER ROLE") as caught:
        PostgresStore(f"{pooler.through(database)}?options=-csearch_path%3Dother")
    assert postgres.PASSWORD not in str(caught.value)
