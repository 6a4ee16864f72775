"""Deleting a conversation."""

import asyncio
import contextlib
import shutil
from pathlib import Path

import pytest
from formats import sample
from gates import Gate, in_a_task

from crux_memory import (
    BaseBlock,
    Block,
    Entry,
    Erased,
    Fact,
    InvalidInput,
    SideShelf,
    episodes,
    facts,
    memory,
    recent_messages,
    task_episodes,
    working_state,
)
from crux_memory.composer import thread_erasing
from crux_memory.records import removal_log


def extract(turn):
    return [f"Likes {message.content[7:]}" for message in turn if message.content.startswith("I like ")]


def embed(texts):
    return [[1 + text.count(letter) for letter in "aeiouz"] for text in texts]


log, recent, state, tasks = episodes(), recent_messages(), working_state(), task_episodes()
known, reviewed = facts(extract=extract, write="auto"), facts("reviewed", extract=extract)


class Notebook(Block):
    margins = SideShelf(Entry)
    summaries = SideShelf(Fact, per_thread=True)


def say(scope, text, **options):
    return scope.capture([{"role": "user", "content": text}, {"role": "assistant", "content": "Noted"}], **options)


def contents(entries):
    return sorted(entry.content for entry in entries)


def stored(scope):
    """Every record of the namespace, as text."""
    store = scope.store
    records = (record for at in store.partitions(scope.memory_id, scope.namespace) for record in store.scan(at))
    return "\n".join(record.body.decode() for record in records)


@pytest.mark.every_store
def test_a_thread_goes_from_every_shelf_and_the_rest_stays(compose):
    notebook, shared, log = Notebook(), episodes("shared", namespace="everyone"), episodes(embed=embed)
    app = compose(log, recent, known, reviewed, state, tasks, notebook, shared)
    gone, other, bens = (app.scope(user=user, thread=name) for user, name in (("ann", "t"), ("ann", "u"), ("ben", "t")))
    for scope, word in ((gone, "zebra"), (other, "yak"), (bens, "zebra")):
        say(scope, f"I like {word}")
        say(scope, "I like tea")
        state.set(scope, {"goal": word})
        notebook.record(scope, word)
        notebook.margins(scope).record(word)
        notebook.summaries(scope).record(word)
        notebook.shelf_of(scope, "undeclared", Entry).record(word)
        with tasks.track(scope, f"Feed the {word}") as task:
            task.log_step(f"Find the {word}", outcome="success")
            task.log_decision(f"Trust the {word}")
        tasks.log_step(scope, tasks.start(scope, f"Wash the {word}").id, f"Soap the {word}")
    tasks.archive(gone, tasks.record(gone, "An old zebra").id)
    known.record(gone, "Has a subscription")
    known.record(gone, "Is a customer", sources=["crm:1"])
    shared.record(gone, "A zebra for all")
    bens_before, before = stored(bens), stored(gone)

    due = gone.threads.preview_delete("t")
    assert stored(gone) == before
    assert (
        contents(due.removed["facts", "entries"]) == contents(due.removed["reviewed", "proposals"]) == ["Likes zebra"]
    )
    assert contents(due.kept["facts", "entries"]) == ["Likes tea"]
    sizes = {"episodes": 4, "recent_messages": 4, "facts": 1, "working_state": 1, "task_episodes": 3, "notebook": 1}
    assert due.counts == sizes and gone.delete_thread() == sum(sizes.values())

    assert "zebra" not in stored(gone) and stored(bens) == bens_before and shared.count(gone) == 1
    assert contents(known.list(other)) == ["Has a subscription", "Is a customer", "Likes tea", "Likes yak"]
    assert contents(other.proposals.list()) == ["Likes tea", "Likes yak"]
    assert {hit.entry.thread for hit in log.recall(other, "zebra")} == {"u"}
    assert state.get(other) == {"goal": "yak"} and [len(task.steps) for task in tasks.list(other)] == [1, 1]
    assert [thread.id for thread in other.threads.list()] == ["u"] and gone.delete_thread() == 0
    lines = {(line.op, line.block): line.count for line in removal_log.removals(gone.store, "app", "ann")}
    assert (lines["delete", "episodes"], lines["derived", "facts"]) == (4, 1)
    other.delete_thread()
    assert contents(known.list(other)) == ["Has a subscription", "Is a customer"]


def test_a_scope_with_no_thread_is_refused_and_an_empty_namespace_stays_empty(compose, store):
    app = compose(log)
    assert app.scope(user="ann", thread="t").delete_thread() == 0 and not store.partitions("app", "ann")
    say(app.scope(user="ann"), "Hello")
    with pytest.raises(InvalidInput, match="thread"):
        app.scope(user="ann").delete_thread()
    assert log.count(app.scope(user="ann")) == 2


def test_blocks_that_are_no_longer_configured_lose_it_too(compose):
    old = compose(log, known, state, tasks, Notebook()).scope(user="ann", thread="t")
    say(old, "I like zebra")
    state.set(old, {"goal": "zebra"})
    Notebook().summaries(old).record("zebra")
    tasks.log_step(old, tasks.start(old, "zebra").id, "zebra")
    assert compose(recent).scope(user="ann", thread="t").delete_thread() == 5
    assert "zebra" not in stored(old)


def test_a_custom_block_hears_of_it_and_a_preview_runs_none_of_its_code(compose):
    calls = []

    class Mirror(Block):
        def delete(self, scope, id):
            calls.append(("delete", id))
            super().delete(scope, id)

        def on_remove(self, scope, ids, reason):
            calls.append((reason, list(ids)))

    mirror = Mirror()
    app = compose(log, mirror)
    ann = app.scope(user="ann", thread="t")
    message, _ = say(ann, "Hello")
    mirror.record(ann, "Own", id="own")
    mirror.record(app.scope(user="ann"), "Drawn", id="drawn", sources=[message.id])
    assert ann.threads.preview_delete("t").counts == {"episodes": 2, "mirror": 2}
    assert ann.threads.preview_delete_entry(message.id).counts == {"episodes": 1, "mirror": 1} and not calls
    ann.delete_thread()
    assert calls == [("delete", "own"), ("derived", ["drawn"]), ("delete", ["own"])]


@pytest.mark.parametrize("kept_by", ["nothing", "evicted episodes", "a cleared window"])
def test_facts_go_though_their_messages_are_no_longer_kept(compose, kept_by):
    blocks = {"nothing": [], "evicted episodes": [episodes(max_entries=0)], "a cleared window": [recent]}[kept_by]
    app = compose(known, reviewed, *blocks)
    first, second = app.scope(user="ann", thread="t"), app.scope(user="ann", thread="u")
    known.record(first, "Likes jam", sources=["crm:1"])
    for scope, text in ((first, "zebra"), (first, "tea"), (second, "tea"), (first, "jam")):
        say(scope, f"I like {text}")
    for proposal in second.proposals.list():
        second.proposals.approve(proposal.id)
    first.clear_thread(), second.clear_thread(), app.sweep()
    assert first.threads.preview_delete("t").counts == {"facts": 1, "reviewed": 2} and first.delete_thread() == 3
    assert contents(known.list(first)) == ["Likes jam", "Likes tea"] and "zebra" not in stored(first)
    second.delete_thread()
    assert contents(known.list(first)) == ["Likes jam"] and not reviewed.count(first)


@pytest.mark.parametrize("write", ["auto", "propose"])
@pytest.mark.parametrize("is_captured", [False, True])
def test_what_a_model_saved_through_a_tool_goes(compose, clock, write, is_captured):
    block = facts(write=write)
    app = compose(block)
    first, second = app.scope(user="ann", thread="t"), app.scope(user="ann", thread="u")
    for text in ("Owns a zebra", "Owns a zebra", "Owns a cat", "Owns a dog"):
        first.tools().call("remember_facts", {"content": text})
    if is_captured:
        say(first, "I own a zebra, a cat and a dog")
    for proposal in second.proposals.list():
        second.proposals.approve(proposal.id)
    clock.advance(days=1)
    block.record(first, "Owns a cat")
    second.tools().call("remember_facts", {"content": "Owns a dog"})
    say(second, "I own a dog")
    first.delete_thread()
    assert contents(block.list(first)) == ["Owns a cat", "Owns a dog"] and "zebra" not in stored(first)


def test_a_replaced_fact_stays_in_history_and_one_from_the_thread_leaves_it(compose):
    block = facts(extract=lambda turn: [{"content": turn[0].content, "subject": "city"}], write="auto")
    app = compose(block, log)
    ann = app.scope(user="ann", thread="t")
    block.record(ann, "Oslo", subject="city")
    say(ann, "Rome")
    say(ann, "Lima")
    ann.delete_thread()
    assert contents(block.history(ann, "city")) == ["Oslo"] and not block.count(ann)


def test_a_step_in_another_threads_task_goes_with_the_lessons_that_quote_it(compose):
    app = compose(tasks)
    first, second = app.scope(user="ann", thread="t"), app.scope(user="ann", thread="u")
    parent = tasks.start(first, "The zebra plan")
    task = tasks.start(second, "Feed the animals", parent=parent.id)
    tasks.log_step(second, task.id, "Buy hay", outcome="success")
    tasks.log_step(first, task.id, "Find the zebra", outcome="success")
    tasks.complete(second, task.id, "success")
    first.delete_thread()
    left = tasks.get(second, task.id)
    assert "zebra" not in stored(first) and (left.parent, contents(left.steps)) == (None, ["Buy hay"])


def test_an_agents_session_goes(compose):
    from crux_memory.frameworks.openai_agents import CruxSession

    ann = compose(log).scope(user="ann", thread="t")
    session = CruxSession(ann)
    asyncio.run(session.add_items([{"role": "user", "content": "zebra"}, {"type": "reasoning", "id": "zebra"}]))
    ann.delete_thread()
    assert asyncio.run(session.get_items()) == [] and "zebra" not in stored(ann)
    asyncio.run(session.add_items([{"role": "user", "content": "Again"}]))
    assert contents(ann.threads.read("t")) == ["Again"]


@pytest.mark.every_store
@pytest.mark.parametrize("is_first_turn", [False, True])
def test_a_chat_in_flight_does_not_bring_it_back(compose, is_first_turn):
    app = compose(log, known)
    gone, other = app.scope(user="ann", thread="t"), app.scope(user="ann", thread="u")
    if not is_first_turn:
        say(gone, "Hello")
    gates = [Gate(lambda messages: "Noted") for _ in range(2)]
    late = in_a_task(lambda: gone.chat(gates[0], [{"role": "user", "content": "I like zebra"}]))
    unaffected = in_a_task(lambda: other.chat(gates[1], [{"role": "user", "content": "I like yak"}]))
    assert all(gate.reached.wait(20) for gate in gates)
    compose(log, known).scope(user="ann", thread="t").delete_thread()
    say(gone, "A new start")
    for gate in gates:
        gate.opened.set()
    with pytest.raises(Erased) as raised:
        late.result()
    assert raised.value.reply == unaffected.result() == "Noted" and "zebra" not in stored(gone)
    assert contents(gone.threads.read("t")) == ["A new start", "Noted"] and known.count(gone) == 1


def test_slow_work_in_flight_or_queued_does_not_bring_it_back(compose):
    gate = Gate()

    class Slow(BaseBlock):
        notes = SideShelf(Entry)

        def capture(self, scope, turn):
            self.queue(scope, turn)

        def process(self, scope, turn):
            gate()
            self.notes(scope).record(turn.text)

    app = compose(Slow(), known, capture="deferred")
    ann = app.scope(user="ann", thread="t")
    say(ann, "I like zebra")
    say(ann, "I like zebra foals")
    assert gate.reached.wait(20)
    ann.delete_thread()
    gate.opened.set()
    app.flush()
    assert "zebra" not in stored(ann)


def test_a_retry_stays_out_and_the_name_starts_afresh(compose):
    ann = compose(log, state, known).scope(user="ann", thread="t")
    for text in ("I like zebra", "I like yak"):
        ann.delete_thread()
        assert state.get(ann) is None
        state.set(ann, {"said": text})
        assert len(ann.capture([{"role": "user", "content": text, "id": "1"}])) == 1
    assert ann.capture([{"role": "user", "content": "I like zebra", "id": "1"}]) == []
    assert ann.threads.get("t").title == "I like yak" and contents(known.list(ann)) == ["Likes yak"]


def test_in_a_transaction_it_can_be_undone_and_takes_in_what_arrives_meanwhile(compose):
    app = compose(log, recent)
    ann = app.scope(user="ann", thread="t")
    log.record(ann, "Hello")
    with pytest.raises(KeyError), ann.transaction():
        assert ann.delete_thread() == 1
        raise KeyError
    assert log.count(ann) == 1
    with ann.transaction():
        ann.delete_thread()
        log.record(ann, "A new start")
        ann.unguarded(lambda: recent.record(ann, "Late", role="user"))
    assert contents(ann.threads.read("t")) == ["A new start"]


def test_it_is_all_or_nothing_unless_it_is_very_large(compose, monkeypatch):
    refused = {"7"}

    class Stubborn(Block):
        def discard_entry(self, scope, entry):
            if entry.content in refused:
                raise OSError
            super().discard_entry(scope, entry)

    block = Stubborn()
    ann = compose(block).scope(user="ann", thread="t")
    block.record_many(ann, map(str, range(10)))
    for most, left in ((10, 10), (3, 4)):
        monkeypatch.setattr(thread_erasing, "ONE_COMMIT", most)
        with pytest.raises(OSError):
            ann.delete_thread()
        assert block.count(ann) == left and ann.threads.count() == 1
    refused.clear()
    assert ann.delete_thread() == 4


def test_the_text_leaves_the_sqlite_file(path):
    with memory("app", store=path, namespace="ann", blocks=[log, known, recent]) as app:
        for number in range(20):
            say(app.scope(thread="zebra talk"), f"I like zebra {number}")
            say(app.scope(thread="u"), f"I like yak {number}")
        app.scope().threads.rename("zebra talk", "On the zebra")
        app.scope(thread="zebra talk").delete_thread()
        app.store.compact()
    data = b"".join(file.read_bytes() for file in path.parent.iterdir())
    assert b"zebra" not in data and b"yak" in data


def test_what_the_first_release_stored_is_listed_previewed_and_deleted(path):
    shutil.copy(Path(sample.__file__).with_name("store-1.sqlite"), path)
    with sample.open_app(path) as app:
        ann = app.scope(user="ann", thread="t")
        assert [(thread.id, thread.title, thread.size) for thread in ann.threads.list()] == [("t", "I keep bees", 2)]
        due = ann.threads.preview_delete("t")
        assert ann.delete_thread() == sum(due.counts.values()) == 9
        assert not [word for word in ("bees", "honey", "swarm", "chore", "smoke", "Look") if word in stored(ann)]
        assert contents(sample.known.history(ann, "city")) == ["Oslo", "Rome"] and ann.threads.list() == []


@pytest.mark.parametrize("is_first_turn", [False, True])
def test_a_turn_that_prepare_began_does_not_bring_it_back(compose, is_first_turn):
    ann = compose(log, known).scope(user="ann", thread="t")
    deleter = ann if is_first_turn else compose(log, known).scope(user="ann", thread="t")
    if not is_first_turn:
        say(ann, "Hello")
    messages = [{"role": "user", "content": "I like zebra"}]
    ann.prepare(messages)
    deleter.delete_thread()
    with contextlib.suppress(Erased):
        ann.tools().call("remember_facts", {"content": "Likes zebra"})
    with pytest.raises(Erased):
        ann.capture_reply(messages, "Noted")
    assert "zebra" not in stored(ann)
    ann.chat(lambda prepared: "Noted", messages)
    assert ann.threads.get("t").size == 2


def test_an_agents_run_in_flight_does_not_bring_it_back(compose):
    from crux_memory.frameworks.openai_agents import CruxSession

    ann = compose(log).scope(user="ann", thread="t")
    session = CruxSession(ann)
    asyncio.run(session.get_items())
    asyncio.run(session.add_items([{"role": "user", "content": "Name an animal"}]))
    ann.delete_thread()
    with pytest.raises(Erased):
        asyncio.run(session.add_items([{"role": "assistant", "content": "zebra"}]))
    assert "zebra" not in stored(ann)
