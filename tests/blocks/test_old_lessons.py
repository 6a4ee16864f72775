"""What release 0.1.0 learned from tasks, in a store and an export that it wrote."""

import shutil
from pathlib import Path

import pytest
from formats.lessons import embed, open_app

from crux_memory import export_store, import_store, task_episodes
from crux_memory.stores.sqlite import store as sqlite_store

FORMATS = Path(__file__).parents[1] / "formats"
FIXED = "What worked: Use Decimal\n  Avoid: Use round() (gave: AssertionError: a cent is missing)"
tasks = task_episodes()


@pytest.fixture
def old(path):
    return shutil.copy(FORMATS / "lessons-1.sqlite", path)


def check_advice(scope, block=tasks):
    shown = {lesson.splitlines()[0]: lesson for lesson in scope.render("python totals ledger API").text.split("\n- ")}
    assert FIXED in scope.render("totals").text and "Money is no float" in scope.render("totals").text
    assert "Back up" not in scope.render("ledger").text.split("\n- ")[1]
    assert "What worked: apt install libpq-dev\n" in scope.render("API").text + "\n"
    assert "Succeeded: (no goal)" not in shown
    lessons = [hit.entry for hit in block.recall(scope, limit=50)]
    assert not [lesson for lesson in lessons if "(no goal)" in lesson.content or "Regretted" in lesson.content]
    assert [lesson.kind for lesson in lessons if "Pruned" in lesson.content] == ["summary"]
    (evicted,) = [lesson for lesson in lessons if "Evicted" in lesson.content]
    assert "Use round() → Use Decimal → Run pytest" in evicted.content
    assert ("pg_config executable not found", "apt install libpq-dev") in [one.steps for one in block.patterns(scope)]


@pytest.mark.parametrize("way", ["store", "export", "export into a store in use"])
def test_lessons_are_drawn_again_once(path, way):
    if way == "store":
        shutil.copy(FORMATS / "lessons-1.sqlite", path)
    with open_app(path, tasks) as app:
        scope = app.scope()
        if way.endswith("in use"):
            for at in ("2020-01-01", "2030-01-01"):
                tasks.record(scope, "Water the plants", at=at)
        if way != "store":
            import_store(app.store, FORMATS / "lessons-1.jsonl")
        assert "Set up the API" in scope.render("pg_config executable not found").text
        written = list(export_store(app.store))
        check_advice(scope)
        assert list(export_store(app.store)) == written
        assert len(tasks.recall(scope, "totals", where={"language": "python", "kind": "insight"})) == 1
        tasks.restore(scope, tasks.list(scope, archived=True)[0].id)
        assert FIXED in scope.render("chore").text


def test_a_read_only_store_gives_the_new_advice(old, monkeypatch):
    monkeypatch.setattr(sqlite_store, "write_obstacle", lambda path: path)  # file modes do not stop root
    before = old.read_bytes()
    with open_app(old, tasks) as app:
        assert app.store.is_read_only
        check_advice(app.scope())
    assert old.read_bytes() == before


def test_only_what_changed_is_embedded_again_and_a_failing_embedder_only_delays_that(old):
    def broken(texts):
        raise OSError("down")

    with open_app(old, task_episodes(embed=broken)) as app:
        assert FIXED in app.scope().render("totals").text
    embed.calls.clear()
    with open_app(old, task_episodes(embed=embed)) as app:
        assert "Set up the API" in app.scope().render("pg_config executable not found").text.splitlines()[1]
    assert any("What worked: Use Decimal" in text for text in embed.calls) and "Money is no float" not in embed.calls
