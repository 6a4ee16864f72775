"""A memory with some of everything. Run it, with a folder, to make the fixtures of a new format version."""

import sys
from datetime import UTC, datetime

from crux_memory import episodes, export_store, facts, memory, recent_messages, task_episodes, working_state


def embed(texts):
    embed.calls += texts
    return [[text.count(letter) for letter in "aeiost"] for text in texts]


embed.calls = []
log, known, state, recent, tasks = episodes(embed=embed), facts(), working_state(), recent_messages(), task_episodes()
BLOCKS = [log, known, state, recent, tasks]


def open_app(store, **options):
    now = datetime(2026, 3, 11, 12, tzinfo=UTC)
    return memory(
        "app", store=store, namespace="{user}", blocks=BLOCKS, clock=lambda: now, tokenizer="bytes", **options
    )


def fill(app):
    ann = app.scope(user="ann", thread="t")
    log.record(app.scope(user="ben"), "我养了一只猫", metadata={"n": [1, None]}, tags=["pets"])
    ann.capture([{"role": "user", "content": "I keep bees", "id": "m1"}, {"role": "assistant", "content": "Nice"}])
    known.record(ann, "Keeps bees", sources=["m1"])
    for city in ("Oslo", "Rome"):
        known.record(ann, city, subject="city")
    ann.proposals.reject(known.propose(ann, "Is tall").id)
    known.propose(ann, "Plays cello")
    state.set(ann, {"goal": "honey"})
    for goal in ("Catch a swarm", "Archived chore"):
        with tasks.track(ann, goal) as task:
            task.log_step("Shake the branch", outcome="failure", tool="hands")
            task.log_decision("Use smoke")
            task.log_step("Use a box", outcome="success", tool="box")
    tasks.archive(ann, task.id)
    tasks.log_step(ann, tasks.start(ann, "Still open").id, "Look")
    return app


def check(app):
    """All of it is there, and what ties it together still works."""
    ann, ben = app.scope(user="ann", thread="t"), app.scope(user="ben")
    assert [(hit.entry.metadata, hit.entry.tags) for hit in log.recall(ben, "猫")] == [({"n": [1, None]}, ("pets",))]
    assert [fact.content for fact in known.history(ann, "city")] == ["Rome", "Oslo"]
    assert [proposal.content for proposal in ann.proposals.list()] == ["Plays cello"]
    assert known.propose(ann, "Is tall") is None and state.get(ann) == {"goal": "honey"}
    assert [message["content"] for message in recent.messages(ann)] == ["I keep bees", "Nice"]
    assert ann.capture([{"role": "user", "content": "I keep bees", "id": "m1"}]) == []
    assert "What worked: Use a box" in ann.render("swarm").text and len(tasks.patterns(ann)) == 2
    (archived,) = tasks.list(ann, archived=True)
    assert (len(archived.steps), len(archived.decisions)) == (2, 1)
    assert tasks.log_step(ann, tasks.active(ann).id, "Look again").number == 2
    ann.delete("m1")
    assert "bees" not in ann.render("bees").text


if __name__ == "__main__":
    with fill(open_app(f"{sys.argv[1]}/new.sqlite")) as app:
        export_store(app.store, f"{sys.argv[1]}/new.jsonl")
        app.store.compact()
