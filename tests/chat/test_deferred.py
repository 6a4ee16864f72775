import threading

import pytest

from crux_memory import ExtractionError, episodes, facts, memory
from crux_memory.blocks import slow_work

log = episodes()


def say(scope, *texts):
    return scope.capture([{"role": "user", "content": text} for text in texts])


def echo(turn):
    return [{"content": f"Said {' and '.join(message.content for message in turn)}"}]


def contents(block, scope):
    return sorted(entry.content for entry in block.list(scope))


class Held:
    """An extractor that waits to be let go."""

    def __init__(self):
        self.started, self.go = threading.Event(), threading.Event()

    def __call__(self, turn):
        self.started.set()
        assert self.go.wait(30)
        return echo(turn)


def test_the_turn_is_written_at_once_and_the_slow_work_follows(compose):
    held, embedded = Held(), []
    known = facts(extract=held, write="auto")
    hybrid = episodes(embed=lambda texts: embedded.append(threading.current_thread().name) or [[1.0]] * len(texts))
    with compose(known, hybrid, capture="deferred") as app:
        ann = app.scope(user="ann")
        say(ann, "bees")
        assert (contents(log, ann), contents(known, ann), embedded) == (["bees"], [], [])
        held.go.set()
    assert (contents(known, ann), embedded) == (["Said bees"], ["crux-memory-background"])


@pytest.mark.parametrize(("forget", "left"), [(True, []), (False, ["Said weather"])])
def test_background_work_cannot_bring_anything_back(compose, forget, left):
    known = facts(extract=(held := Held()), write="auto")
    app = compose(log, known, capture="deferred")
    ann = app.scope(user="ann")
    secret, _ = say(ann, "secret", "weather")
    assert held.started.wait(30)
    ann.forget() if forget else log.delete(ann, secret.id)
    held.go.set()
    app.flush()
    assert contents(known, ann) == left and bool(app.scopes()) != forget


def test_flush_raises_what_failed_and_then_tries_again(compose):
    broken = {"six"}
    known = facts(extract=lambda turn: 1 / 0 if turn[0].content in broken else echo(turn), write="auto")
    app = compose(known, capture="deferred")
    ann = app.scope(user="ann")
    say(ann, "six")
    say(ann, "two")
    with pytest.raises(ExtractionError, match="ZeroDivisionError"):
        app.flush()
    assert contents(known, ann) == ["Said two"]
    broken.clear()
    app.flush()
    assert contents(known, ann) == ["Said six", "Said two"]


def test_calls_to_models_grow_no_faster_than_the_turns(compose):
    extracted, batches = [], []
    hybrid = episodes(embed=lambda texts: batches.append(texts) or [[1.0]] * len(texts))
    app = compose(hybrid, facts(extract=extracted.append), capture="deferred")  # which returns no list, and so fails
    for number in range(10):
        say(app.scope(user="ann"), f"one {number}", f"two {number}")
    with pytest.raises(ExtractionError):
        app.flush()
    assert len(batches) == 10 and len(extracted) <= 10 * (slow_work.ATTEMPTS + 1)  # the last is by flush


def test_work_cut_off_by_a_crash_is_picked_up_unless_its_source_is_gone(python, path):
    code = """
        import os, sys, threading
        from crux_memory import episodes, facts, memory
        blocks = [episodes(), facts(extract=lambda turn: threading.Event().wait())]
        ann = memory("app", store=sys.argv[1], namespace="ann", blocks=blocks, capture="deferred").scope()
        for text in ("kept", "deleted"):
            ann.capture([{"role": "user", "content": text, "id": text}])
        os._exit(0)
    """
    python(code, path)
    with memory("app", store=path, namespace="ann", blocks=[log, facts(extract=echo)], capture="deferred") as app:
        app.scope().delete("deleted")
        app.flush()
        assert [proposal.content for proposal in app.scope().proposals.list()] == ["Said kept"]
