"""Chroma Cloud's limits, enforced around a real Chroma server."""

import contextlib
import types

import numpy as np
import pytest
from chromadb.api.models.Collection import Collection
from chromadb.errors import QuotaError

from crux_memory import Scope, StoreError, episodes
from crux_memory.recall.index import packed_vectors
from crux_memory.stores import ChromaStore, Write

LIMIT = 300
SPACE = np.random.default_rng(0).normal(size=(1000, 24))
log = episodes(embed=lambda texts: [SPACE[sum(text.encode()) * len(text) % 1000] for text in texts])


@pytest.fixture
def cloud(monkeypatch):
    """Applies the limits, and has switches for a server that cuts results short or refuses writes."""
    cloud = types.SimpleNamespace(cuts_short=False, refused_collections=set(), refuses_all=False)
    real = {name: getattr(Collection, name) for name in ("upsert", "delete", "get", "query")}

    def check(size):
        if size > LIMIT:
            raise QuotaError(f"Quota exceeded: {size} records")

    def upsert(self, ids, *args, **options):
        check(len(ids))
        if cloud.refuses_all or self.name in cloud.refused_collections:
            raise QuotaError("Quota exceeded: no more writes")
        return real["upsert"](self, ids, *args, **options)

    def delete(self, ids=None, **options):
        check(len(ids or real["get"](self, **options)["ids"]))
        return real["delete"](self, ids, **options)

    def get(self, *args, **options):
        found = real["get"](self, *args, **options)
        check(max(len(found["ids"]), options.get("limit") or 0))
        return found

    def query(self, *args, n_results, **options):
        n_results = min(n_results, LIMIT) if cloud.cuts_short else n_results
        check(n_results)
        return real["query"](self, *args, n_results=n_results, **options)

    for limited in (upsert, delete, get, query):
        monkeypatch.setattr(Collection, limited.__name__, limited)
    return cloud


@pytest.fixture
def chroma(cloud, chroma_server, path, monkeypatch):
    monkeypatch.setattr(packed_vectors, "KEPT_BESIDE_A_SOURCE", 50)
    with contextlib.closing(ChromaStore(records=path, client=chroma_server.client())) as store:
        yield store


def fill(store, count, user="ann"):
    log.record_many(Scope(store, "app", user), [f"note {number}" for number in range(count)])


def sizes(store):
    return sorted(store._index._client.get_collection(name).count() for name in store._index.names(store._prefix))


def entries(store):
    """The partition that has vectors, and its records."""
    partitions = {at: store.scan(at) for at in store.partitions()}
    return next((at, records) for at, records in partitions.items() if any(record.vectors for record in records))


def test_large_writes_and_deletes_reach_chroma(chroma, caplog):
    fill(chroma, 301)
    assert sizes(chroma) == [301]
    long_text = " ".join(f"This is sentence number {number} of a long turn." for number in range(600))
    log.record_many(Scope(chroma, "app", "ann"), [f"{number}. {long_text}" for number in range(25)])
    assert sizes(chroma)[0] > 2 * LIMIT
    partition, records = entries(chroma)
    # These are fewer records than the limit, with more vectors than the limit.
    longest = sorted(records, key=lambda record: len(record.vectors))[-LIMIT:]
    chroma.commit([Write(partition, {record.key: None for record in longest})], {})
    assert sizes(chroma) == [26] and not caplog.records


@pytest.mark.parametrize("cuts_short", [False, True])
def test_a_search_gets_more_candidates_than_the_server_gives(chroma, cloud, cuts_short):
    cloud.cuts_short = cuts_short
    ann = Scope(chroma, "app", "ann")
    numbered = episodes(embed=lambda texts: [SPACE[int(text.strip("qn"))] for text in texts])
    numbered.record_many(ann, [{"content": f"n{n}", "metadata": {"n": n}} for n in range(700)])
    partition, _ = entries(chroma)
    assert len(chroma.nearest(partition, SPACE[0].tolist(), 650)) == 650
    assert numbered.recall(ann, "q690", where={"n": {"$gte": 500}})[0].entry.content == "n690"


@pytest.mark.parametrize("history", ["new", "never reached", "lost", "stalled in 0.1.0"])
def test_compact_raises_until_chroma_has_caught_up(chroma, cloud, history):
    cloud.refuses_all = history != "lost"
    fill(chroma, 5)
    if history in ("never reached", "lost"):
        chroma._index.drop(*chroma._index.names(chroma._prefix))
    if history == "stalled in 0.1.0":
        [home] = [at for at in chroma.records.partitions("app", "ann") if at.kind == "chroma"]
        chroma.records.commit([Write(home, {record.key: None for record in chroma.records.scan(home)})], {})
    cloud.refuses_all = True
    for _ in range(2):
        with pytest.raises(StoreError, match=r"Chroma is behind.*no more writes"):
            chroma.compact()
    cloud.refuses_all = False
    chroma.compact()
    assert sizes(chroma) == [5]


def test_one_refused_collection_holds_up_no_other(chroma, cloud):
    fill(chroma, 1, "cyd")
    Scope(chroma.records, "app", "cyd").forget(scrub=False)
    cloud.refuses_all = True
    fill(chroma, 2, "ann")
    cloud.refused_collections = set(chroma._index.names(chroma._prefix))
    fill(chroma, 3, "ben")
    cloud.refuses_all = False
    with pytest.raises(StoreError, match="behind in 1 of"):
        chroma.compact()
    assert sizes(chroma) == [0, 3]
