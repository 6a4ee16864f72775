import contextlib
import signal

import numpy as np
import pytest

from crux_memory import InvalidInput, Scope, StoreError, episodes, memory
from crux_memory.recall.index import cache, packed_vectors
from crux_memory.stores import ChromaStore, InMemoryStore, SQLiteStore
from crux_memory.stores.chroma import collections as chroma_index
from crux_memory.testing import STORE_CHECKS

SPACE = np.random.default_rng(0).normal(size=(1000, 24))
log = episodes(embed=lambda texts: [SPACE[int(text.split()[-1].strip("q"))] for text in texts])


def fill(scope, count=300):
    log.record_many(scope, [{"content": f"zelda {n}", "id": str(n), "metadata": {"n": n}} for n in range(count)])


def ids(scope, query, **options):
    return [hit.entry.id for hit in log.recall(scope, query, **options)]


def held(store):
    """What each of the store's collections holds."""
    client = store._index._client
    return [client.get_collection(name).get() for name in store._index.names(store._prefix)]


@pytest.fixture(params=["embedded", "server"])
def chroma(request, path, monkeypatch):
    monkeypatch.setattr(packed_vectors, "KEPT_BESIDE_A_SOURCE", 50)
    if request.param == "embedded":
        opened = ChromaStore(path)
    else:
        opened = ChromaStore(records=path, client=request.getfixturevalue("chroma_server").client())
    with contextlib.closing(opened):
        yield opened


@pytest.mark.parametrize("check", STORE_CHECKS)
def test_it_conforms_on_a_server_with_postgres_records(locate, chroma_server, check):
    with contextlib.closing(ChromaStore(records=locate("postgres"), client=chroma_server.client())) as store:
        check(store)


def test_chroma_supplies_the_candidates_and_they_match_an_exact_search(chroma):
    ann, exact = Scope(chroma, "app", "ann"), Scope(InMemoryStore(), "app", "ann")
    for scope in (ann, exact):
        fill(scope, 900)
    for where in (None, {"n": {"$gte": 880}}):
        shared = [len({*ids(ann, f"q{n}", where=where)} & {*ids(exact, f"q{n}", where=where)}) for n in range(900, 930)]
        assert np.mean(shared) >= 9.9
    (slot,) = cache._indexes.of(chroma)._slots.values()
    assert len(slot.index.vectors._values.rows) == 50


def test_chroma_holds_no_text_and_loses_what_is_deleted_or_forgotten(chroma, path):
    ann = Scope(chroma, "app", "zelda")
    fill(ann)
    log.delete(ann, "200")
    (collection,) = held(chroma)
    assert len(collection["ids"]) == 299 and "zelda" not in str(collection) and "200" not in ids(ann, "q200")
    ann.forget()
    assert held(chroma) == [] and ids(ann, "q1") == []
    assert not any(b"zelda" in file.read_bytes() for file in path.parent.rglob("*") if file.is_file())


def test_a_crash_between_the_two_writes_heals(chroma):
    ann, without_chroma = Scope(chroma, "app", "ann"), Scope(chroma.records, "app", "ann")
    fill(ann)
    log.record(without_chroma, "late 700", id="late")
    log.delete(without_chroma, "200")
    assert ids(ann, "q700")[0] == "late" and "200" not in ids(ann, "q200") and len(held(chroma)[0]["ids"]) == 300
    chroma._index.drop(*chroma._index.names(chroma._prefix))  # as if Chroma's data were lost
    assert ids(ann, "q700")[0] == "late"
    without_chroma.forget()
    chroma.compact()
    assert held(chroma) == []


def test_reindex_to_another_size(chroma):
    fill(Scope(chroma, "app", "ann"))
    smaller = episodes(embed=lambda texts: [vector[:16] for vector in log.embed(texts)])
    app = memory("app", store=chroma, namespace="ann", blocks=[smaller])
    app.reindex()
    assert smaller.recall(app.scope(), "q250")[0].entry.id == "250"
    assert sorted(len(collection["ids"]) for collection in held(chroma)) == [0, 300]


def test_a_dead_server_loses_no_write_and_fails_a_search_or_forget(chroma_server, path, monkeypatch):
    monkeypatch.setattr(packed_vectors, "KEPT_BESIDE_A_SOURCE", 50)
    store = ChromaStore(records=SQLiteStore(path), client=chroma_server.client())
    ann, ben = Scope(store, "app", "ann"), Scope(store, "app", "ben")
    for scope in (ann, ben):
        fill(scope)
    with chroma_server.down():
        log.record(ann, "late 700", id="late")
        for call in (lambda: ids(ann, "q700"), ben.forget):
            with pytest.raises(StoreError, match="Chroma"):
                call()
    store.compact()
    assert ids(ann, "q700")[0] == "late" and len(held(store)) == 1


def test_a_second_process_is_pointed_to_the_server(path, python):
    code = """
        import sys
        from crux_memory import Scope, StoreError
        try:
            print(Scope(sys.argv[1], "app", "ann").store)
        except StoreError as error:
            print(error)
    """
    with contextlib.closing(ChromaStore(path)) as first:
        ChromaStore(path).close()
        fill(Scope(first, "app", "ann"), 3)
        assert "chroma run" in python(code, path) and len(held(first)) == 1
    assert python(code, path).startswith("ChromaStore(")


def test_it_takes_a_folder_or_both_parts(path):
    for options in ({}, {"records": path}, {"path": path, "client": object()}):
        with pytest.raises(InvalidInput):
            ChromaStore(**options)


def test_records_restored_from_a_backup_get_their_vectors_back(chroma, tmp_path):
    fill(ann := Scope(chroma, "app", "ann"))
    chroma.records.backup(tmp_path / "backup")
    log.delete(ann, "200")
    restored = ChromaStore(records=tmp_path / "backup", client=chroma._index._client)
    assert ids(Scope(restored, "app", "ann"), "q200")[0] == "200"


def test_a_hung_server_holds_up_no_write_for_long(chroma_server, path, monkeypatch):
    monkeypatch.setattr(chroma_index, "ANSWER_SECONDS", 0.3)
    fill(ann := Scope(ChromaStore(records=path, client=chroma_server.client()), "app", "ann"), 3)
    chroma_server.process.send_signal(signal.SIGSTOP)
    try:
        assert log.record(ann, "late 700")
        with pytest.raises(StoreError, match="does not answer"):
            ann.forget(scrub=False)
    finally:
        chroma_server.process.send_signal(signal.SIGCONT)
