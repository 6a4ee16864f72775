import asyncio

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from langgraph.store.base import GetOp, InvalidNamespaceError, ListNamespacesOp, MatchCondition, PutOp, SearchOp
from langgraph.store.memory import InMemoryStore as Theirs

from crux_memory import InvalidInput
from crux_memory.frameworks.langgraph import CruxStore
from crux_memory.stores import InMemoryStore

paths = st.lists(st.sampled_from(["a", "a-b", "%2E", "a.b"]), min_size=1, max_size=2).map(tuple)
keys = st.sampled_from(["k", "K", "", "k\n" * 400])
values = st.fixed_dictionaries({"n": st.integers(0, 2), "inner": st.sampled_from([{"x": 1, "y": [2]}, {"x": 2}, None])})
filters = st.sampled_from(
    [None, {"n": 1}, {"n": {"$gt": 0, "$lte": 1}}, {"n": {"$ne": 0}}, {"inner": {"x": 1}}, {"inner": {"y": [2]}}]
)
conditions = st.builds(MatchCondition, st.sampled_from(["prefix", "suffix"]), paths | st.just(("*", "a")))
ops = st.one_of(
    st.builds(PutOp, paths, keys, values),
    st.builds(PutOp, paths, keys, values | st.none()),
    st.builds(GetOp, paths, keys),
    st.builds(SearchOp, paths | st.just(()), filters, st.just(99), st.just(0)),
    st.builds(
        ListNamespacesOp, st.tuples(conditions), st.sampled_from([None, 1]), st.integers(1, 3), st.integers(0, 1)
    ),
)


def comparable(result):
    if isinstance(result, list):
        return sorted(map(comparable, result), key=str)
    return (result.namespace, result.key, result.value) if hasattr(result, "key") else result


@given(st.lists(st.lists(ops, min_size=1, max_size=4), max_size=12))
def test_each_operation_agrees_with_langgraphs_own_store(batches):
    ours, theirs = CruxStore(InMemoryStore()), Theirs()
    for batch in batches:
        for op in batch:  # theirs goes on listing a namespace that is empty, or was only read
            for path in [path for path, items in theirs._data.items() if not items]:
                del theirs._data[path]
            assert comparable(ours.batch([op])[0]) == comparable(theirs.batch([op])[0])


def test_order_paging_and_reads_within_a_batch_agree_too():
    results = []
    for store in (CruxStore(InMemoryStore()), Theirs()):
        for path, key in [("b", "2"), ("a", "1"), ("b", "1"), ("b", "2")]:
            store.put(("users", path), key, {"n": 0})
        put_then_get = asyncio.run(store.abatch([PutOp(("x",), "k", {}), GetOp(("x",), "k")]))
        results.append((put_then_get, [(item.namespace, item.key) for item in store.search(("users",), offset=1)]))
    assert results[0] == results[1]


def test_search_ranks_with_no_model_and_a_namespace_can_be_forgotten(path):
    store = CruxStore(path)
    for key, text, index in (("1", "Likes tea", None), ("2", "Keeps bees", ["text"]), ("3", "Fears bees", False)):
        store.put(("users", "ann"), key, {"text": text}, index)
    found = store.search(("users",), query="bee")
    assert [(item.key, item.score is not None) for item in found] == [("2", True), ("1", False), ("3", False)]
    assert store.scope(("users", "ann")).forget() == 3 and store.list_namespaces() == []


def test_a_filter_reaches_items_far_down():
    store = CruxStore(InMemoryStore())
    store.batch([PutOp(("a",), str(n), {"text": "tea", "n": n}) for n in range(700)])
    for query in (None, "tea"):
        found = store.search(("a",), query=query, filter={"n": {"$in": [0, 300, 699]}}, limit=3)
        assert {item.key for item in found} == {"0", "300", "699"}


NESTED = [
    None,
    1,
    {},
    {"x": 1},
    {"x": 1, "y": {"z": 2}},
    {"x": None},
    [],
    [1],
    [{"x": 1, "y": 2}],
    [{"x": 2}, [{"x": 1}]],
]


@pytest.mark.parametrize(
    "wanted",
    [*NESTED, {"$eq": {"x": 1}}, {"$ne": {}}, {"x": {"$ne": 1}}, {"y": {}}, [{"x": 1}], [{"$ne": 1}], ({}, [{}])],
    ids=str,
)
def test_nested_filters_agree_with_langgraphs_own_store(wanted):
    found = []
    for store in (CruxStore(InMemoryStore()), Theirs()):
        store.batch([PutOp(("a",), str(key), {"inner": inner}) for key, inner in enumerate(NESTED)])
        store.put(("a",), "bare", {})
        found.append([item.key for item in store.search(("a",), filter={"inner": wanted}, limit=99)])
    assert found[0] == found[1] != []


@pytest.mark.parametrize("query", [None, "tea"])
def test_a_filter_is_the_language_of_where(query):
    store = CruxStore(InMemoryStore())
    store.batch([PutOp(("a",), str(n), {"text": "tea", "who": {"age": n}}) for n in range(4)])
    where = {"$and": [{"who.age": {"$lt": float("inf")}}, {"$or": [{"who": {"age": 0}}, {"who.age": {"$gt": 2}}]}]}
    assert {item.key for item in store.search(("a",), query=query, filter=where)} == {"0", "3"}


@pytest.mark.parametrize("malformed", [{"$and": {"n": 1}}, {"$nor": [{"n": 1}]}, {"who": {"age": {"$gtee": 1}}}, []])
def test_a_malformed_filter_raises_even_with_nothing_to_return(malformed):
    with pytest.raises(InvalidInput):
        CruxStore(InMemoryStore()).search(("a",), filter=malformed, limit=0)


def test_pages_by_meaning_hold_each_item_once():
    def embed(texts):
        return [np.random.default_rng(list(text.encode())).normal(size=8) for text in texts]

    store = CruxStore(InMemoryStore(), embed=embed)
    store.batch([PutOp(("a", str(n % 2)), str(n), {"text": f"{'apple' * (n % 3)} {n}"}) for n in range(300)])
    keys = [item.key for start in range(0, 310, 10) for item in store.search(("a",), query="apple", offset=start)]
    assert sorted(map(int, keys)) == list(range(300))


def test_labels_that_our_names_cannot_hold_stay_apart(path):
    labels = ["ann", "ann\n", "ann%0A", "a\tb", " ", "%20", "\u3000", "\u2028", "\x85", "\ud83d", "成都"]
    namespaces = [(label,) for label in labels] + [("users", label) for label in labels]
    store = CruxStore(path)
    for number, namespace in enumerate(namespaces):
        store.put(namespace, "k", {"n": number})
    assert store.list_namespaces() == sorted(namespaces)
    for number, namespace in enumerate(namespaces):
        assert [item.value for item in store.search(namespace)] == [{"n": number}]
    assert store.scope(("a.b", "5% é")).namespace == "a%2Eb.5%25 é"  # as 0.1.0 stored it


@pytest.mark.parametrize(
    "bad",
    [
        GetOp(("users", 7), "k"),
        PutOp(("users", 7), "k", {}),
        SearchOp(("users", 7)),
        ListNamespacesOp((MatchCondition("suffix", (7,)),)),
    ],
)
def test_a_label_that_is_not_text_stops_the_whole_batch(bad):
    store = CruxStore(InMemoryStore())
    with pytest.raises(InvalidNamespaceError, match="must be text"):
        store.batch([PutOp(("fine",), "k", {}), bad])
    assert store.list_namespaces() == []
