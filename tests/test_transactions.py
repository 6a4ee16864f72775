import contextvars
import logging

import attrs
import pytest

from crux_memory import Conflict, InvalidInput, episodes, facts, working_state

pytestmark = pytest.mark.every_store

log, known, state = episodes("log", retention="90d"), facts("known"), working_state("state")


@pytest.fixture
def app(compose):
    return compose(log, known, state)


@pytest.fixture
def ann(app):
    return app.scope(user="ann")


def elsewhere(action, *args, **options):
    """Act as another thread would: outside the open transaction."""
    return contextvars.Context().run(action, *args, **options)


def test_it_reads_its_own_writes_and_hides_them_from_others(ann):
    old = log.record(ann, "old kettle")
    with ann.transaction():
        new = log.record(ann, "new kettle")
        log.delete(ann, old.id)
        known.record(ann, "Lives in Oslo", subject="city")
        known.record(ann, "Lives in Rome", subject="city")
        assert (log.list(ann), log.count(ann), log.get(ann, new.id)) == ([new], 1, new)
        assert [hit.entry for hit in log.recall(ann, "kettle")] == [new]
        assert "Rome" in ann.render().text and "Oslo" not in ann.render().text
        assert [hit.entry for hit in elsewhere(log.recall, ann, "kettle")] == [old]
    assert elsewhere(log.list, ann) == [new]


def test_a_failure_writes_nothing_and_an_inner_one_undoes_only_itself(ann):
    with pytest.raises(ZeroDivisionError), ann.transaction():
        log.record(ann, "lost")
        state.set(ann, {"n": 1})
        raise ZeroDivisionError
    assert (log.count(ann), state.get(ann)) == (0, None)
    with ann.transaction():
        state.set(ann, {"n": 1})
        with pytest.raises(InvalidInput), ann.transaction():
            state.set(ann, {"n": 2})
            log.record_many(ann, ["fine", 7])
        elsewhere(state.set, ann, {"n": 0})  # forces the steps to run again
    assert (log.count(ann), state.get(ann)) == (0, {"n": 1})


def test_another_users_write_is_not_part_of_it(app, ann):
    ben = app.scope(user="ben")
    with pytest.raises(KeyError), ann.transaction():
        log.record(ben, "kept")
        raise KeyError
    assert log.count(ben) == 1


def test_steps_run_again_after_a_conflict(ann):
    with ann.transaction():
        log.record(ann, "once")
        state.patch(ann, {"a": 1})
        known.record(ann, "Lives in Rome", subject="city")
        elsewhere(state.patch, ann, {"b": 2})
        elsewhere(known.record, ann, "Lives in Oslo", subject="city")
    assert (log.count(ann), state.get(ann)) == (1, {"a": 1, "b": 2})
    assert [fact.content for fact in known.list(ann)] == ["Lives in Rome"]


def test_acting_on_a_stale_read_is_a_conflict(ann):
    state.set(ann, {"n": 0})
    with pytest.raises(Conflict), ann.transaction():
        state.set(ann, {"n": state.get(ann)["n"] + 1})
        elsewhere(state.set, ann, {"n": 10})
    assert state.get(ann) == {"n": 10}


def test_events_follow_the_commit_and_carry_no_content(app, ann):
    events = []
    stop = app.subscribe(events.append)
    with ann.transaction():
        entry = log.record(ann, "hush")
        state.patch(ann, {"hush": 1})
        elsewhere(state.patch, ann, {"other": 1})
        assert [event.op for event in events] == ["patch"]
    log.recall(ann, "hush")
    log.delete(ann, entry.id)
    assert [event.op for event in events] == ["patch", "record", "patch", "recall", "delete"]
    assert attrs.astuple(events[1])[:5] == ("record", "app", "ann", "log", (entry.id,))
    assert events[3].retention == "90d" and events[3].duration_ms > 0
    ann.render("hush")
    assert events[-1].op == "render" and "hush" not in repr(events)
    stop()
    log.record(ann, "unheard")
    assert events[-1].op == "render"


def test_a_failing_subscriber_breaks_nothing(app, ann, caplog):
    events = []
    app.subscribe(lambda event: 1 / 0)
    app.subscribe(events.append)
    with caplog.at_level(logging.ERROR):
        log.record(ann, "kept")
    assert len(events) == 1 and "ZeroDivisionError" in caplog.text
