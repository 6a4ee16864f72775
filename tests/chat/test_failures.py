"""A failing model costs no turn and fails no chat."""

import subprocess
import sys
import textwrap

import pytest

from crux_memory import EmbeddingError, ExtractionError, episodes, facts, llm_extractor, memory
from crux_memory.blocks import slow_work

log, requests = episodes(), []


def chat(scope, text):
    """Each request that the model gets is added to `requests`."""
    return scope.chat(lambda messages: (requests.append(messages[-1]["content"]), "Noted")[1], [user(text)])


def user(text):
    return {"role": "user", "content": text}


def failures(app):
    events = []
    app.subscribe(lambda event: event.op == "failure" and events.append(event))
    return events


class Embedder:
    def __init__(self, refuses):
        self.refuses, self.refusals = refuses, 0

    def __call__(self, texts):
        if any(map(self.refuses, texts)):
            self.refusals += 1
            raise TimeoutError
        return [[1.0, "dog" in text or "puppy" in text] for text in texts]


@pytest.mark.parametrize("capture", ["inline", "deferred"])
def test_a_failing_extractor_is_reported_retried_and_left_for_flush(compose, caplog, capture):
    answer, calls = ["Nothing to remember."], []

    def llm(messages):
        calls.append("bees" in messages[0]["content"].rpartition("messages")[2])
        return answer[0] if calls[-1] else "[]"

    known = facts(extract=llm_extractor(llm), write="auto")
    app = compose(log, known, capture=capture)
    ann, events = app.scope(user="ann"), failures(app)
    for text in ["I keep bees", *["More"] * 6]:
        assert chat(ann, text) == "Noted"
    with pytest.raises(ExtractionError):
        app.flush()
    assert log.count(ann) == 14 and sum(calls) == slow_work.ATTEMPTS + 1
    assert (events[0].block, events[0].error) == ("facts", "ExtractionError") and "flush()" in caplog.text
    answer[0] = '["Keeps bees"]'
    app.flush()
    app.flush()
    assert known.count(ann) == 1 and sum(calls) == slow_work.ATTEMPTS + 2


def test_the_turn_is_on_disk_before_any_model_is_called(path):
    stored = []

    def look(argument):
        with memory("app", store=path, namespace="ann", blocks=[log]) as other:
            stored.append(log.count(other.scope()))
        return [[1.0]] if isinstance(argument, list) else []

    with memory("app", store=path, namespace="ann", blocks=[facts(extract=look), episodes(embed=look)]) as app:
        app.scope().capture([user("I keep bees")])
    assert stored == [1, 1]


def test_with_the_embedder_down_chat_goes_by_words_and_direct_calls_raise(compose):
    embedder = Embedder(lambda text: True)
    hybrid = episodes(embed=embedder)
    app = compose(hybrid, facts(embed=embedder))
    ann, events = app.scope(user="ann"), failures(app)
    chat(ann, "My dog is Rex")
    chat(ann, "Who is Rex?")
    assert "My dog is Rex" in requests[-1] and embedder.refusals == 4  # a query and a turn each time
    assert {event.error for event in events} == {"EmbeddingError"}
    for call in (lambda: hybrid.record(ann, "More"), lambda: hybrid.recall(ann, "Rex"), app.flush):
        with pytest.raises(EmbeddingError):
            call()
    embedder.refuses = lambda text: False
    app.flush()
    assert all(record.vectors for at in app.store.partitions() if at.kind == "entries" for record in app.store.scan(at))
    assert hybrid.recall(ann, "puppy")[0].entry.content == "My dog is Rex"


def test_one_message_that_the_embedder_refuses_holds_up_nothing(compose):
    embedder = Embedder(lambda text: "poison" in text)
    hybrid = episodes(embed=embedder)
    app = compose(hybrid)
    ann = app.scope(user="ann")
    poison, _ = ann.capture([user("Some poison"), user("My dog is Rex")])
    for _ in range(10):
        chat(ann, "A puppy?")
        assert "My dog is Rex" in requests[-1]
    assert embedder.refusals < 8 and "meaning" in hybrid.recall(ann, "puppy")[0].reasons
    with pytest.raises(EmbeddingError) as error:
        app.flush()
    assert poison.id in error.value.__notes__[0]
    ann.delete(poison.id)
    app.flush()


def test_a_failing_reranker_leaves_our_order(compose):
    ann = compose(episodes(rerank=lambda query, texts: 1 / 0)).scope(user="ann")
    log.record(ann, "My dog is Rex")
    assert "Rex" in ann.render("dog").text


WORKER = """
    import os, sys, time
    from pathlib import Path
    from crux_memory import episodes, facts, memory
    place, name, capture, calls = sys.argv[1:]

    def extract(turn):
        with open(calls, "a") as file:
            print(turn[0].content, file=file)
        while len(Path(calls).read_text().split()) < 3:  # so that all three are under way at once
            time.sleep(0.01)
        return [f"Said {turn[0].content} after {len(turn.related)}"]

    blocks = [episodes(), facts(extract=extract, write="auto")]
    with memory("app", store=place, namespace="ann", blocks=blocks, capture=capture) as app:
        app.scope().capture([{"role": "user", "content": name}])
        app.flush()
"""


@pytest.mark.parametrize(("kind", "capture"), [("sqlite", "inline"), ("sqlite", "deferred"), ("postgres", "deferred")])
def test_three_processes_with_a_turn_each_make_three_calls(locate, tmp_path, kind, capture):
    place, calls = locate(kind), tmp_path / "calls"
    workers = [
        subprocess.Popen([sys.executable, "-c", textwrap.dedent(WORKER), place, name, capture, calls]) for name in "xyz"
    ]
    assert [worker.wait(60) for worker in workers] == [0] * 3
    assert sorted(calls.read_text().split()) == ["x", "y", "z"]


def test_a_memory_without_the_extractor_leaves_the_queue_alone(compose):
    broken = compose(facts(extract=lambda turn: 1 / 0))
    broken.scope(user="ann").capture([user("I keep bees")])
    compose(facts()).flush()
    app = compose(facts(extract=lambda turn: [turn[0].content]))
    app.flush()
    assert [proposal.content for proposal in app.scope(user="ann").proposals.list()] == ["I keep bees"]
