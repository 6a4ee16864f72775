import contextlib
import os
import sqlite3
import stat

import pytest

from crux_memory import Conflict, InvalidInput, Scope, StoreError, episodes, working_state
from crux_memory.stores import Partition, Record, SQLiteStore, Write
from crux_memory.stores.sqlite import connection
from crux_memory.stores.sqlite import file as sqlite_file

log = episodes()
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and file modes")


def sql(path, statement):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


def fill(path, count=1):
    with contextlib.closing(SQLiteStore(path)) as store:
        log.record_many(Scope(store, "app", "ann"), [f"entry {n}" for n in range(count)])


@posix
def test_the_files_are_private_and_fully_synced(tmp_path):
    store = SQLiteStore(tmp_path / "new folder?#%41" / "m.db")
    log.record(Scope(store, "app", "ann"), "x")
    assert [stat.S_IMODE(file.stat().st_mode) for file in store.path.parent.iterdir()] == [0o600] * 3
    assert store._writer.rows("SELECT * FROM pragma_journal_mode, pragma_synchronous") == [("wal", 2)]


def newer(path):
    fill(path)
    sql(path, "PRAGMA user_version = 99")


def truncated(path):
    fill(path, 500)
    path.write_bytes(path.read_bytes()[:20_000])


def scribbled(path):
    fill(path, 500)
    data = path.read_bytes()
    path.write_bytes(data[:4096] + b"\xa5" * (len(data) - 4096))


def garbled(path):
    fill(path)
    path.write_bytes(path.read_bytes().replace(b'"content"', b'"conte\xff\xff\xff'))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (newer, "newer format 99"),
        (lambda path: sql(path, "CREATE TABLE theirs (x)"), "another program's"),
        (lambda path: path.write_text("a shopping list\n" * 99), "not a crux_memory store"),
        (lambda path: path.write_text("\n"), "not a crux_memory store"),
        (truncated, "damaged"),
        (scribbled, "damaged"),
        (garbled, "damaged"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_and_untouched(path, spoil, message):
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=message), contextlib.closing(SQLiteStore(path)) as store:
        log.list(Scope(store, "app", "ann"))
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_a_foreign_databases_log_is_not_folded_in(path, python):
    python(
        """
        import os, sqlite3, sys
        db = sqlite3.connect(sys.argv[1], isolation_level=None)
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE theirs (x)")
        os._exit(0)
        """,
        path,
    )
    before = path.read_bytes()
    with pytest.raises(StoreError, match="another program's"):
        SQLiteStore(path)
    assert path.read_bytes() == before


def test_it_connects_with_keywords_as_python_3_15_requires(path, monkeypatch):
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda database, /, **options: connect(database, **options))
    fill(path)
    assert log.count(Scope(path, "app", "ann")) == 1


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(StoreError):
        SQLiteStore(tmp_path)


def test_a_migration_runs_once_and_all_or_nothing(path, monkeypatch):
    fill(path)
    released = sqlite_file.MIGRATIONS
    monkeypatch.setattr(sqlite_file, "MIGRATIONS", (*released, ("CREATE TABLE extra (x)", "nonsense")))
    with pytest.raises(StoreError):
        SQLiteStore(path)
    monkeypatch.setattr(sqlite_file, "MIGRATIONS", (*released, ("CREATE TABLE extra (x)",)))
    assert [log.count(Scope(path, "app", "ann")) for _ in range(2)] == [1, 1]
    assert sql(path, "PRAGMA user_version") == [(len(released) + 1,)]


WORK = """
    import multiprocessing, sys, threading
    from concurrent.futures import ThreadPoolExecutor
    from crux_memory import episodes, memory, working_state

    log, state = episodes(), working_state()

    def open_scope(_=None):
        return memory("app", store=sys.argv[1], namespace="ann", blocks=[log, state]).scope()

    def write(scope):
        for _ in range(10):
            log.record(scope, "entry")
            state.patch(scope, lambda old: {"n": (old or {"n": 0})["n"] + 1})
            assert log.recall(scope, "entry")

    def in_threads(get_scope):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: write(get_scope()), range(4)))

    def in_processes(get_scope, meanwhile=lambda: None):
        children = [multiprocessing.get_context("fork").Process(target=in_threads, args=[get_scope]) for _ in range(4)]
        for child in children:
            child.start()
        meanwhile()
        for child in children:
            child.join()
            assert child.exitcode == 0
"""


def totals(path):
    scope = Scope(path, "app", "ann")
    return log.count(scope), working_state().get(scope)["n"], sql(path, "PRAGMA integrity_check")


@posix
def test_threads_and_processes_open_a_new_file_at_once(path, python):
    python(WORK + "    in_processes(open_scope)", path)
    assert totals(path) == (160, 160, [("ok",)])


@posix
def test_a_store_in_use_can_be_forked(path, python):
    code = """
    scope = open_scope()
    write(scope)
    busy = threading.Thread(target=write, args=[scope])
    busy.start()
    in_processes(lambda: scope, lambda: (busy.join(), scope.store.close()))
    """
    python(WORK + code, path)
    assert totals(path) == (180, 180, [("ok",)])


@posix
def test_no_commit_overlaps_another_connections_checkpoint(path, monkeypatch):
    monkeypatch.setattr(connection, "BUSY_SECONDS", 0)
    first, second = SQLiteStore(path), SQLiteStore(path)
    with pytest.raises(StoreError, match="busy"):
        first._writer.write(lambda db: second.commit([], {}))
    log.record(Scope(second, "app", "ann"), "x")


def test_postgres_settings_are_not_taken_for_a_path():
    with pytest.raises(InvalidInput, match="postgresql://"):
        Scope("host=db dbname=app password=secret", "app", "ann")


@posix
def test_a_store_stays_where_its_link_first_pointed(tmp_path):
    (link := tmp_path / "link.db").symlink_to(tmp_path / "first.db")
    store = SQLiteStore(link)
    link.unlink()
    store._writer.disconnect()  # as before a fork
    log.record(Scope(store, "app", "ann"), "x")
    assert log.count(Scope(tmp_path / "first.db", "app", "ann")) == 1


def test_many_keys_are_read_expected_and_replaced_together(tmp_path):
    home, keys = Partition("app", "ann", "log", "entries"), [str(number) for number in range(1200)]
    with contextlib.closing(SQLiteStore(tmp_path / "m.db")) as store:
        store.commit([Write(home, {key: Record(key, b"", b"old") for key in keys[::2]})], {})
        found, cursor = store.get_many(home, keys), store.changes(home, 0).cursor
        assert found == {key: store.get(home, key) for key in keys[::2]}
        assert store.get_many(home._replace(namespace="bob"), keys) == {}

        versions = {(home, key): found[key].version if key in found else 0 for key in keys}
        replace_all = [Write(home, {key: Record(key, b"", b"new") for key in keys})]
        for wrong in ({(home, "1198"): 0}, {(home, "1199"): 5}):
            with pytest.raises(Conflict):
                store.commit(replace_all, versions | wrong)
        store.commit(replace_all, versions)
        assert sorted(store.changes(home, cursor).removed) == sorted(old.version for old in found.values())
        assert store.partitions()[home].size == 1200
