import uuid
from datetime import UTC, date, datetime, timedelta, timezone

import numpy as np
import pytest

from crux_memory import Conflict, InvalidInput, NotFound, episodes, limits

pytestmark = pytest.mark.every_store

log = episodes()


@pytest.fixture
def ann(compose):
    return compose(log).scope(user="ann", thread="t")


def test_an_entry_comes_back_as_recorded(ann, clock):
    entry = log.record(ann, "Hi", role="user", name="Ann", tags=["a", "b", "a"], metadata={"n": 1})
    assert uuid.UUID(entry.id) and log.id == "episodes"
    assert (entry.at, entry.created_at, entry.thread, entry.tags) == (clock.now, clock.now, "t", ("a", "b"))
    assert log.get(ann, entry.id) == log.list(ann)[0] == log.recall(ann, "hi")[0].entry == entry
    with pytest.raises(NotFound):
        log.get(ann, "other")


def test_an_id_makes_a_retry_harmless(ann, clock):
    first = log.record(ann, "Hi", id="m1")
    clock.advance(hours=1)
    assert log.record_many(ann, [{"content": "Hi", "id": "m1"}] * 2) == [first, first]
    with pytest.raises(Conflict):
        log.record_many(ann, ["new", {"content": "Bye", "id": "m1"}])
    assert log.list(ann) == [first]


def test_episodes_are_append_only(ann):
    with pytest.raises(InvalidInput, match="append-only"):
        log.update(ann, log.record(ann, "Hi").id, lambda entry: entry)


def test_metadata_is_any_json_and_is_copied(ann):
    plain = {"nested": {"list": [1, "two", None, [], {}]}, "": True, "big": 2**80, "text": "日本語\0"}
    given = plain | {
        "at": datetime(2026, 1, 2, tzinfo=UTC),
        "np": np.float32(0.5),
        "nan": float("nan"),
        3: np.arange(2),
    }
    id = log.record(ann, "Hi", metadata=given).id
    given["np"] = log.get(ann, id).metadata["np"] = log.recall(ann, "Hi")[0].entry.metadata["np"] = "changed"
    wanted = plain | {"at": "2026-01-02T00:00:00Z", "np": 0.5, "nan": None, "3": [0, 1]}
    assert log.get(ann, id).metadata == log.recall(ann, "Hi")[0].entry.metadata == wanted


def test_nul_is_kept_and_half_a_surrogate_pair_is_replaced(ann):
    entry = log.record(ann, "a\0b \ud83d c \ud83d\ude00", metadata={"k\udc00": "\udc00"})
    assert (entry.content, entry.metadata) == ("a\0b \ufffd c 😀", {"k\ufffd": "\ufffd"})
    assert log.recall(ann, "\ud83d b")[0].entry == entry


def test_times_come_back_in_utc(ann, clock):
    tokyo = datetime(1960, 5, 8, 9, tzinfo=timezone(timedelta(hours=9)))
    entries = [log.record(ann, "x", at=at) for at in (tokyo, tokyo.isoformat(), "2020-01-01T00:00Z", date(2021, 1, 1))]
    assert entries[0].at.isoformat() == entries[1].at.isoformat() == "1960-05-08T00:00:00+00:00"
    assert entries[0].created_at == clock.now
    assert log.list(ann) == entries[::-1]


def test_a_naive_time_is_local(python):
    code = """
        from crux_memory import Scope, episodes
        print(episodes().record(Scope("m.db", "app", "ann"), "x", at="2026-01-01T09:00").at)
    """
    assert python(code, TZ="JST-9") == "2026-01-01 00:00:00+00:00\n"


def nested(levels):
    return {"k": nested(levels - 1)} if levels else 1


cycle = {}
cycle["self"] = cycle


@pytest.mark.parametrize(
    "item",
    [
        *({"content": bad} for bad in ["", None, 7, b"x", "é" * (limits.CONTENT_BYTES // 2 + 1)]),
        *({"content": "x", "metadata": bad} for bad in [[1], {"k": object()}, {"k": "x" * 65536}, nested(33), cycle]),
        *({"content": "x", "id": bad} for bad in ["", 7.5, "x" * 513, "a\0"]),
        *({"content": "x", "at": bad} for bad in ["soon", 7, "0001-01-01T00:00+09:00"]),
        {"content": "x", "name": "Ann\n## Facts"},
        {"content": "x", "tags": [1.5]},
        {"content": "x", "topic": "misplaced"},
        {"content": "x", "thread": ""},
        {"content": "x", "scope": "other"},
        {"content": "x", 1: 2},
    ],
)
def test_a_bad_item_refuses_the_whole_batch(ann, item):
    with pytest.raises(InvalidInput, match="item 1"):
        log.record_many(ann, ["fine", item])
    assert log.count(ann) == 0


def test_values_at_the_limits_are_kept(ann):
    entry = log.record(ann, "x" * limits.CONTENT_BYTES, id="i" * 512, metadata=nested(32))
    assert log.get(ann, entry.id) == entry


@pytest.mark.parametrize("setting", [{"retention": "90"}, {"limit": -1}, {"render": True}, {"priority": "high"}])
def test_a_bad_setting_is_refused(setting):
    with pytest.raises(InvalidInput, match=next(iter(setting))):
        episodes(**setting)


def test_a_long_list_is_complete_and_in_stable_order(ann):
    contents = [str(n) for n in range(40_000)]
    log.record_many(ann, contents)
    assert [entry.content for entry in log.list(ann)] == contents[::-1]
    assert [entry.content for entry in log.list(ann, limit=2, offset=39_997)] == ["2", "1"]
    assert log.count(ann) == 40_000
