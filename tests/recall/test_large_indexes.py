"""The two short cuts for large indexes give the answers of the long way."""

import zlib

import numpy as np
import pytest

from crux_memory import episodes, memory
from crux_memory.recall.index import packed_vectors
from crux_memory.recall.index.index import Index
from crux_memory.stores import InMemoryStore

TOPICS = np.random.default_rng(0).normal(size=(40, 256))


def embed(texts):
    """Vectors in clusters, all on one side of zero, as some models' are."""
    seeds = [zlib.crc32(text.encode()) for text in texts]
    return np.array([3 + TOPICS[seed % 40] + np.random.default_rng(seed).normal(size=256) for seed in seeds])


def filled(block, count, **fields):
    scope = memory("app", store=InMemoryStore(), namespace="ann", blocks=[block]).scope()
    items = (
        {"content": f"note{n} " * (1 if n % 50 else 400), "id": str(n), "metadata": {"g": n % 7}} for n in range(count)
    )
    block.record_many(scope, (item | {name: make(n) for name, make in fields.items()} for n, item in enumerate(items)))
    return scope


def ids(hits):
    return [hit.entry.id for hit in hits]


@pytest.mark.parametrize("fields", [{}, {"role": lambda n: ("user", "assistant")[n % 2]}], ids=["notes", "turns"])
def test_a_first_pass_by_signs_keeps_the_top_ten(monkeypatch, fields):
    block = episodes(embed=embed)
    scope = filled(block, 4000, **fields)
    block.delete(scope, "7")
    asked = [(f"query{n}", {"where": {"g": 3}} if n % 2 else {}) for n in range(20)]
    exact = [ids(block.recall(scope, query, **options)) for query, options in asked]
    monkeypatch.setattr(packed_vectors, "_COMPARED_IN_FULL", 0)
    monkeypatch.setattr(packed_vectors.Vectors, "similarity", None)
    rough = [ids(block.recall(scope, query, **options)) for query, options in asked]
    assert np.mean([len(set(one) & set(other)) for one, other in zip(exact, rough, strict=True)]) >= 9.8
    added = block.record(scope, "the newest")
    assert block.recall(scope, "the newest")[0].entry.id == added.id


@pytest.mark.parametrize("embedder", [None, embed])
def test_a_recall_after_a_staged_write_reads_only_that_and_leaves_no_trace(monkeypatch, embedder):
    block = episodes(embed=embedder)
    scope = filled(block, 200, role=lambda n: ("user", "assistant")[n % 2])
    before, added, add = block.recall(scope, "note5 note9 quince"), [], Index.add
    monkeypatch.setattr(Index, "add", lambda self, records: added.append(len(records)) or add(self, records))

    def change():
        block.delete(scope, "5")
        block.record(scope, "quince jam", id="new", role="user", at="2030-01-01")
        return block.recall(scope, "note5 note9 quince")

    with pytest.raises(ZeroDivisionError), scope.transaction():
        inside = change()
        raise ZeroDivisionError
    assert added == [1] and "new" in ids(inside) and "5" not in ids(inside)
    assert block.recall(scope, "note5 note9 quince") == before
    scope.atomically(change)
    assert ids(block.recall(scope, "note5 note9 quince")) == ids(inside)
