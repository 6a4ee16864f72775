"""What every store must do."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from crux_memory.errors import Conflict
from crux_memory.stores import Drop, Partition, Record, Store, Write
from crux_memory.stores.protocol import get_many
from crux_memory.testing.suite import expect, raises, run

HOME = Partition("memory", "ann", "block", "entries")


def _put(store: Store, *keys: str, partition: Partition = HOME) -> None:
    store.commit([Write(partition, {key: Record(key, key.encode(), b"body") for key in keys})], {})


def _keys(records: Iterable[Record]) -> list[str]:
    return [record.key for record in records]


def _version(store: Store, key: str) -> int:
    record = store.get(HOME, key)
    return record.version if record else 0


def a_record_comes_back_as_it_was_put(store: Store) -> None:
    key, odd = "é'%_\\\"😀" * 70, bytes(range(255))
    for body in (b"old", odd * 5000):
        store.commit([Write(HOME, {key: Record(key, odd, body, b"terms\0")})], {})
    found = store.get(HOME, key)
    expect(found and (found.key, found.sort, found.body, found.terms), (key, odd, odd * 5000, b"terms\0"))
    expect((store.get(HOME, key.upper()), store.partitions()[HOME].size), (None, 1))


def many_keys_read_as_each_does_alone(store: Store) -> None:
    keys = ["é'%_\\\"😀", "NULL", "{a,b}", *map(str, range(1200))]
    store.commit([Write(HOME, {key: Record(key, key.encode(), key.encode()) for key in keys})], {})
    found = get_many(store, HOME, [*keys, "absent", keys[0]])
    expect((set(found), [found[key] for key in keys[:9]]), (set(keys), [store.get(HOME, key) for key in keys[:9]]))
    expect(get_many(store, HOME._replace(namespace="other"), keys), {})


def partitions_are_kept_apart(store: Store) -> None:
    names = ["a", "A", "a ", "a:b", "a_b", "a-b", "%", "😀" * 512]
    partitions = [Partition(*parts) for name in names for parts in ((name, "n", "b", "k"), ("m", name, "b", "k"))]
    partitions += [
        Partition("m", "a", "b:b", "k"),
        Partition("m", "a", "b", "b:k"),
        Partition(names[-1], names[-1], names[-1], "k"),
    ]
    for number, partition in enumerate(partitions):
        _put(store, str(number), partition=partition)
    expect([_keys(store.scan(partition)) for partition in partitions], [[str(n)] for n in range(len(partitions))])
    expect(set(store.partitions()), set(partitions))
    expect((len(store.partitions("m")), len(store.partitions("m", "a"))), (len(names) + 2, 3))


def scan_follows_the_order_of_bytes(store: Store) -> None:
    _put(store, "b", "é", "B", "a", "ab")
    expect(_keys(store.scan(HOME)), ["B", "a", "ab", "b", "é"])
    expect(_keys(store.scan(HOME, b"a", b"b")), ["a", "ab"])
    expect(_keys(store.scan(HOME, descending=True, limit=2, offset=1)), ["b", "ab"])
    expect(_keys(store.scan(HOME, limit=0)), [])


def a_commit_is_all_or_nothing(store: Store) -> None:
    def stream() -> Iterator[Write | Drop]:
        yield Write(HOME, {"new": Record("new", b"", b"")})
        yield Drop("memory", "ann")
        raise ZeroDivisionError

    _put(store, "old")
    with raises(ZeroDivisionError):
        store.commit(stream(), {})
    expect(_keys(store.scan(HOME)), ["old"])


def expectations_are_checked(store: Store) -> None:
    _put(store, "a")
    version, head = _version(store, "a"), store.partitions()[HOME].head
    write = [Write(HOME, {"a": None})]
    for key, wrong in (("a", 0), ("a", version + 1), ("b", version), (None, 0), (None, head + 1)):
        with raises(Conflict):
            store.commit(write, {(HOME, key): wrong})
    store.commit(write, {(HOME, "a"): version, (HOME, "b"): 0, (HOME, None): head, (HOME._replace(kind="x"), None): 0})
    expect((store.get(HOME, "a"), store.partitions()[HOME].head > head), (None, True))


def changes_tell_what_happened_after_a_cursor(store: Store) -> None:
    expect(store.changes(HOME, 0).restart, True)
    _put(store, "c", "b", "a")
    first = store.changes(HOME, 0)
    removed = {_version(store, "a"), _version(store, "b")}
    expect((first.restart, _keys(first.records)), (True, ["c", "b", "a"]))
    store.commit([Write(HOME, {"a": None, "missing": None})], {})
    _put(store, "d", "b")
    second = store.changes(HOME, first.cursor)
    expect((second.restart, _keys(second.records), set(second.removed)), (False, ["d", "b"], removed))
    third = store.changes(HOME, second.cursor)
    expect((third.restart, _keys(third.records), list(third.removed)), (False, [], []))


def a_drop_removes_one_namespace_and_ends_its_cursors(store: Store) -> None:
    others = [HOME._replace(namespace="anna"), HOME._replace(memory="other")]
    for partition in (HOME, HOME._replace(kind="side"), *others):
        _put(store, "a", partition=partition)
    cursor, version = store.changes(HOME, 0).cursor, _version(store, "a")
    store.commit([Drop("memory", "ann")], {})
    store.compact()
    expect((set(store.partitions()), store.changes(HOME, cursor).restart), (set(others), True))
    _put(store, "a", "b", "c")
    expect((store.changes(HOME, cursor).restart, _version(store, "a") == version), (True, False))


def large_reads_are_complete(store: Store) -> None:
    keys = [f"{number:05}" for number in range(6000)]
    _put(store, *keys)
    expect((_keys(store.scan(HOME)) == keys, _keys(store.changes(HOME, 0).records) == keys), (True, True))


def racing_writers_lose_no_update(store: Store) -> None:
    def add_one(_: int) -> None:
        while True:
            old = store.get(HOME, "count") or Record("count", b"", b"")
            with contextlib.suppress(Conflict):
                new = Record("count", b"", old.body + b"x")
                return store.commit([Write(HOME, {"count": new})], {(HOME, "count"): old.version})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_one, range(60)))
    expect([len(record.body) for record in store.scan(HOME)], [60])


STORE_CHECKS = (
    a_record_comes_back_as_it_was_put,
    many_keys_read_as_each_does_alone,
    partitions_are_kept_apart,
    scan_follows_the_order_of_bytes,
    a_commit_is_all_or_nothing,
    expectations_are_checked,
    changes_tell_what_happened_after_a_cursor,
    a_drop_removes_one_namespace_and_ends_its_cursors,
    large_reads_are_complete,
    racing_writers_lose_no_update,
)


def check_store(new_store: Callable[[], Store]) -> None:
    """Raise `AssertionError` unless the stores conform. `new_store` makes an empty one at each call."""
    run(STORE_CHECKS, lambda: contextlib.closing(new_store()))
