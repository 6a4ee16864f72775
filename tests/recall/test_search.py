import itertools
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from crux_memory import Scope, episodes, facts
from crux_memory.recall.index import cache, index
from crux_memory.recall.text import analysis
from crux_memory.stores import SQLiteStore, protocol

log = episodes()


@pytest.fixture
def ann(compose):
    return compose(log).scope(user="ann")


def found(scope, query, **options):
    return [hit.entry.content for hit in log.recall(scope, query, **options)]


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("prices", "Asked about pricing tiers"),
        ("CAFE malmo", "It stands by the café in Malmö"),
        ("Ann’s", "Ann called"),
        ("école", "Elle va à l'école"),
        ("成都", "我下个月要搬到成都。"),
        ("猫", "我家的猫生病了"),
        ("iphone", "我买了iPhone15和iPhone手机"),
        ("東京", "来月東京に引っ越します"),
        ("ｶﾒﾗ", "カメラを買った"),
        ("서울", "다음 달에 서울로 이사해요"),
        ("เชียงใหม่", "ฉันจะย้ายไปเชียงใหม่เดือนหน้า"),
        ("МОСКВА", "Москва большая"),
        ("किताब", "मैंने किताब पढ़ी"),
        ("4417", "order #4417"),
        ("🐝", "I keep🐝"),
        ("timeout", "set request_timeout=5"),
    ],
)
def test_words_are_found_in_any_script(ann, query, text):
    log.record_many(ann, [text, "Something else entirely", "今天天气很好", "कुत्ता"])
    best = log.recall(ann, query)[0]
    assert best.entry.content == text and best.score > 0
    assert sum(best.reasons.values()) == pytest.approx(best.score)


def test_rare_words_count_for_more(ann):
    log.record_many(ann, ["quince jam", *(f"apple pie {n}" for n in range(9))])
    assert found(ann, "apple quince")[0] == "quince jam"


@pytest.mark.parametrize(
    "query", ["", None, "   ", "zebra", 'a:"b" AND (c*) NEAR [d] OR -e \\', "the", "z " * 500_000], ids=range(7)
)
def test_with_no_match_the_most_recent_come_back_at_score_zero(ann, query):
    log.record_many(ann, ["one", "two", "three"])
    hits = log.recall(ann, query, limit=2)
    assert [(hit.entry.content, hit.score, hit.reasons) for hit in hits] == [
        (text, 0, {"recent": 0}) for text in ("three", "two")
    ]


def test_filters_apply_before_the_limit(ann):
    log.record_many(ann, ["tea tea"] * 2000)
    rare = {
        "content": "tea and many other words",
        "tags": ["x", "y"],
        "metadata": {"on": datetime(2020, 1, 1, tzinfo=UTC)},
    }
    log.record_many(ann, [rare | {"at": f"2020-01-{day:02}T00:00Z"} for day in range(1, 13)])
    for filters in ({"tags": ["x", "y"]}, {"where": {"on": datetime(2020, 1, 1, tzinfo=UTC)}}, {"until": "2021-01-01"}):
        assert found(ann, "tea", **filters) == [rare["content"]] * 10
    assert len(found(ann, "tea", since="2020-01-02T00:00Z", until="2020-01-04T00:00Z")) == 3
    assert found(ann, "tea", tags=["x", "z"]) == found(ann, "tea", limit=0) == []
    assert len(found(ann, "tea", limit=5000)) == 2012


def test_one_users_words_do_not_affect_anothers_scores(compose, ann):
    log.record_many(ann, ["green tea", "black coffee"])
    before = log.recall(ann, "tea")
    log.record_many(compose(log).scope(user="ben"), ["tea"] * 500)
    assert log.recall(ann, "tea") == before


def test_terms_of_another_analyser_version_are_made_again(ann, monkeypatch):
    with monkeypatch.context() as old:
        old.setattr(analysis, "VERSION", analysis.VERSION + 1)
        old.setattr(analysis.words, "terms", lambda words: iter([1]))
        log.record(ann, "green tea")
    assert log.recall(ann, "tea")[0].score > 0


def test_the_cache_is_bounded(compose, store, monkeypatch):
    monkeypatch.setattr(cache, "CACHE_BYTES", 200_000)
    app = compose(log)
    for user in [*range(60), 0]:
        log.record(app.scope(user=user), f"user {user}")
        assert set(found(app.scope(user=user), "user")) == {f"user {user}"}
    held = [slot.index for slot in cache._indexes.of(store)._slots.values()]
    assert 8 <= len(held) < 30 and all(isinstance(one, index.Index) for one in held)


texts = st.lists(st.sampled_from(["tea", "milk", "bees", "honey", "成都", "the", "when?"]), min_size=1, max_size=5).map(
    " ".join
)
steps = st.tuples(
    st.sampled_from(["record"] * 5 + ["many", "fact", "delete", "delete", "forget", "recall", "recall"]),
    st.integers(0, 1),
    texts,
    st.integers(0, 9),
)


@settings(max_examples=60)
@given(st.lists(steps, min_size=5, max_size=40))
def test_a_warm_index_answers_as_a_cold_one(tmp_path_factory, monkeypatch, history):
    monkeypatch.setattr(protocol, "REMOVALS_KEPT", 2)
    monkeypatch.setattr(protocol, "PAGE", 4)
    path, known, ticks = tmp_path_factory.mktemp("warm") / "m.db", facts(), itertools.count()
    hybrid = episodes(embed=lambda texts: [[text.count(letter) for letter in "abehkt成"] for text in texts])
    handles = [SQLiteStore(path), SQLiteStore(path)]
    start = datetime(2026, 1, 1, tzinfo=UTC)
    for op, handle, text, n in [*history, ("recall", 0, "tea bees", 0), ("recall", 1, "honey Ann", 1)]:
        scope = Scope(handles[handle], "app", "ann", [None, "t"][n == 3])
        at = start + timedelta(minutes=20 * next(ticks) - (300 if n == 9 else 0))
        fields = {"at": at, "metadata": {"n": n}, "name": ["Ann", "Ben", None][n % 3]}
        if op == "record":
            log.record(scope, text, **fields)
        elif op == "many":
            hybrid.record_many(scope, [{"content": f"{text}. " * (1 + 30 * k * n), **fields} for k in range(3)])
        elif op == "fact":
            known.record(scope, text, subject=f"subject {n % 3}")
        elif op == "delete":
            for entry in log.list(scope, limit=2, offset=n % 3):
                log.delete(scope, entry.id)
        elif op == "forget":
            Scope(handles[handle], "app", "ann").forget(scrub=False)
        elif op == "recall":
            cold = Scope(path, "app", "ann")
            for block, where in itertools.product([hybrid, log, known], [None, {"n": {"$gt": n}}]):
                asked = {"query": text, "where": where, "now": start}
                assert block.recall(scope, **asked) == block.recall(cold, **asked)


def test_a_bare_date_as_until_takes_in_its_day(ann):
    log.record_many(ann, [{"content": "tea", "at": at} for at in ("2020-03-31T23:59", "2020-04-01T00:00")])
    for until in ("2020-03-31", datetime(2020, 3, 31).date()):
        assert len(log.recall(ann, "tea", until=until)) == 1
    assert not log.recall(ann, "tea", until="2020-03-31T00:00")


def test_another_stemmer_costs_no_embedding(ann, monkeypatch):
    embedded = []
    notes = episodes(embed=lambda texts: embedded.extend(texts) or [[1.0, len(text)] for text in texts])
    with monkeypatch.context() as old:
        old.setattr(analysis, "VERSION", analysis.VERSION ^ 1)
        notes.record(ann, "green tea")
    assert notes.recall(ann, "tea") and embedded.count("green tea") == 1
