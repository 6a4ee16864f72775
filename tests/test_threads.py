"""Listing, reading and naming conversations."""

import asyncio

import pytest

from crux_memory import (
    Block,
    InvalidInput,
    NotFound,
    Policy,
    episodes,
    export_store,
    facts,
    import_store,
    memory,
    recent_messages,
    working_state,
)
from crux_memory.stores import InMemoryStore

log, recent, known, state = episodes(), recent_messages(), facts(), working_state()


def say(scope, text, reply="Noted"):
    return scope.capture([{"role": "user", "content": text}, {"role": "assistant", "content": reply}])


def contents(entries):
    return [entry.content for entry in entries]


@pytest.mark.every_store
def test_threads_are_listed_latest_first_and_read_in_order(compose, clock):
    app = compose(recent, log, known, state)
    ann, start = app.scope(user="ann"), clock.now
    for thread, text in (("a", "Plan\n my  trip"), ("b", "成都" * 50), (None, "Unnamed"), ("a", "To Rome")):
        say(app.scope(user="ann", thread=thread), text)
        clock.advance(days=1)
    say(app.scope(user="ben", thread="c"), "Not Ann's")
    known.record(app.scope(user="ann", thread="only a fact"), "Is tall")
    first, second = ann.threads.list()
    assert (first.id, first.title, first.size, first.first_at) == ("a", "Plan my trip", 4, start)
    assert (first.last_at - start).days == 3 and second.title == "成都" * 30 + "…"
    assert ann.threads.list(offset=1) == [second] and ann.threads.list(limit=1) == [ann.threads.get("a")]
    assert ann.threads.count() == 2
    whole = ann.threads.read("a")
    assert contents(whole) == ["Plan\n my  trip", "Noted", "To Rome", "Noted"]
    assert ann.threads.read("a", offset=1, limit=2) == whole[1:3]
    assert ann.threads.read("a", since=first.last_at) == whole[2:] and ann.threads.read("a", until=start) == whole[:2]
    assert ann.threads.around(whole[1].id, before=5, after=1) == whole[:3]
    assert contents(ann.threads.read(None)) == ["Unnamed", "Noted"] and ann.threads.read("c") == []

    ann.delete(whole[0].id)
    assert (ann.threads.get("a").title, ann.threads.get("a").size) == ("To Rome", 3)
    log.evict(ann, whole[2].id)  # the window still has it
    assert [entry.id for entry in ann.threads.read("a")] == [entry.id for entry in whole[1:]]
    ann.forget()
    assert ann.threads.list() == []


def test_dates_are_read_in_the_users_zone(compose):
    ann = compose(log).scope(user="ann", thread="t", timezone="Asia/Tokyo")
    log.record(ann, "Late", at="2026-03-01T14:00:00Z")
    log.record(ann, "After midnight", at="2026-03-01T16:00:00Z")
    log.record(ann, "Backdated", at="2026-02-01T00:00:00Z")
    assert contents(ann.threads.read("t", until="2026-03-01")) == ["Backdated", "Late"]
    assert contents(ann.threads.read("t", since="2026-03-02")) == ["After midnight"]


def test_custom_and_unconfigured_blocks_are_read_and_shared_ones_are_not(compose):
    notes, shared = Block("notes"), episodes("shared", namespace="everyone")
    ann = compose(log, notes, state, shared).scope(user="ann", thread="t")
    say(ann, "Hello")
    notes.record(ann, "A remark", role="user")
    notes.record(ann, "No part of the talk")
    shared.record(ann, "For all")
    state.set(compose(state).scope(user="ann", thread="state only"), {"goal": "x"})
    later = compose(known).scope(user="ann")
    assert contents(later.threads.read("t")) == ["Hello", "Noted", "A remark"]
    assert {thread.id: thread.size for thread in later.threads.list()} == {"t": 3, "state only": 0}


def test_a_transaction_reads_its_own_threads(compose):
    ann = compose(log).scope(user="ann", thread="t")
    first, _ = say(ann, "One")
    with pytest.raises(KeyError), ann.transaction():
        ann.delete(first.id)
        say(ann, "Two")
        assert contents(ann.threads.read("t")) == ["Noted", "Two", "Noted"]
        raise KeyError
    assert contents(ann.threads.read("t")) == ["One", "Noted"]


def test_a_second_listing_reads_only_what_it_shows(monkeypatch):
    ann = memory("app", store=InMemoryStore(), namespace="ann", blocks=[log]).scope(thread="t")
    log.record_many(ann, map(str, range(300)))
    ann.threads.list()
    log.record(ann, "New")
    changes, read = ann.store.changes, []

    def counted(partition, cursor):
        found = changes(partition, cursor)
        read.extend(records := list(found.records))
        return found._replace(records=records)

    monkeypatch.setattr(ann.store, "changes", counted)
    assert ann.threads.list()[0].size == 301 and len(read) == 1


@pytest.mark.every_store
def test_a_title_is_redacted_exported_and_deleted_with_its_thread(compose, clock, tmp_path):
    policy = Policy(redact=lambda text: text.replace("hunter2", "***"), should_remember=lambda entry: entry.role)
    ann = compose(log, policy=policy).scope(user="ann", thread="t")
    say(ann, "Hello")
    before = ann.threads.get("t")
    clock.advance(days=1)
    ann.threads.rename("t", " My hunter2\nplans ")
    ann.clear_thread()
    assert (ann.threads.get("t").title, ann.threads.get("t").last_at) == ("My *** plans", before.last_at)

    ann.export(tmp_path / "ann.jsonl")
    stricter = Policy(redact=lambda text: text.replace("plans", "###"), should_remember=lambda entry: entry.role)
    copy = memory("copy", store=InMemoryStore(), namespace="ann", blocks=[log], policy=stricter).scope()
    copy.import_file(tmp_path / "ann.jsonl")
    assert copy.threads.get("t").title == "My *** ###"
    copy.threads.rename("t", None)
    assert copy.threads.get("t").title == "Hello"

    assert ann.delete_thread() == 2
    assert "plans" not in "".join(ann.export()) and ann.threads.list() == []


def test_a_title_moves_with_a_whole_store(compose, store, tmp_path):
    compose(log).scope(user="ann").threads.rename("t", "Before the first message")
    export_store(store, tmp_path / "all.jsonl")
    import_store(other := InMemoryStore(), tmp_path / "all.jsonl")
    (thread,) = memory("app", store=other, namespace="ann", blocks=[log]).scope().threads.list()
    assert (thread.title, thread.size) == ("Before the first message", 0)


def test_a_title_does_not_outlast_retention(compose, clock):
    app = compose(episodes(retention="7d"))
    for thread in ("old", "live"):
        say(app.scope(user="ann", thread=thread), "Hello")
        app.scope(user="ann").threads.rename(thread, f"Title of {thread}")
        clock.advance(days=5)
    app.scope(user="ann").threads.rename("new", "Title of new")
    app.sweep()
    assert [thread.title for thread in app.scope(user="ann").threads.list()] == ["Title of new", "Title of live"]


def test_bad_input_is_refused(compose):
    threads = compose(log).scope(user="ann").threads
    for call in (
        lambda: threads.list(limit=-1),
        lambda: threads.read("t", offset="1"),
        lambda: threads.read("t", since="soon"),
        lambda: threads.rename("t", 7),
        lambda: threads.rename("", "Title"),
        lambda: threads.delete(""),
        lambda: threads.preview_delete(None),
    ):
        with pytest.raises(InvalidInput):
            call()
    for call in (threads.get, threads.around, threads.preview_delete_entry):
        with pytest.raises(NotFound):
            call("missing")


def test_async_twins_notebooks_and_frames():
    ann = memory("app", store=InMemoryStore(), namespace="ann", blocks=[log]).scope(thread="<i>")
    assert list(ann.threads.list().to_pandas()) == ["id", "title", "size", "first_at", "last_at"]
    say(ann, "<script>")

    async def main():
        threads = ann.threads
        found = await threads.alist(), await threads.aread("<i>"), await threads.apreview_delete("<i>")
        return *found, await ann.adelete_thread()

    listed, read, due, count = asyncio.run(main())
    assert len(read) == count == 2 and due.counts == {"episodes": 2}
    for shown in (listed, listed[:1], listed[0], due):
        assert "&lt;script&gt;" in shown._repr_html_() and "<i>" not in shown._repr_html_()
    assert list(listed.to_pandas()["size"]) == [2]
    assert list(due.to_pandas().content) == ["<script>", "Noted"]
