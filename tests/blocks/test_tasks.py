import asyncio
import contextvars
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from crux_memory import Conflict, InvalidInput, NotFound, Policy, Scope, episodes, limits, task_episodes

tasks, log = task_episodes(), episodes()


@pytest.fixture
def app(compose):
    return compose(tasks, log)


@pytest.fixture
def ann(app):
    return app.scope(user="ann")


def work(scope, goal, steps="", outcome="success", **fields):
    """Steps are words: a tool's name, with a `!` if it fails."""
    id = tasks.start(scope, goal).id
    for word in steps.split():
        tasks.log_step(
            scope, id, f"run {word.strip('!')}", tool=word.strip("!"), outcome="failure" if "!" in word else "success"
        )
    return tasks.complete(scope, id, outcome, **fields)


def goals(found):
    return [task.goal for task in found]


def everything(scope):
    return b"".join(record.body for at in scope.store.partitions("app", "ann") for record in scope.store.scan(at))


def test_a_task_comes_back_whole(ann, clock):
    started = tasks.start(
        ann, "Fix login", type="bug", domain="web", complexity=7, context={"language": "go"}, tags=["p1"]
    )
    assert tasks.get(ann, started.id) == started == tasks.active(ann) and tasks.recall(ann, "login") == []
    for action in "abcd":
        clock.advance(minutes=1)
        tasks.log_step(ann, started.id, action, outcome="failure", tool="sh", output="no", latency_ms=3, entropy=0.1)
    tasks.log_decision(ann, started.id, "Read the source", rationale="Guessing failed", alternatives=["Give up"])
    assert tasks.log_step(ann, started.id, "Rotate the key", outcome="success").number == 5
    task = tasks.complete(
        ann,
        started.id,
        "success",
        verdict="Fixed",
        artifacts=["a.go"],
        quality=9,
        satisfaction=1,
        insights=["Keys expire"],
    )
    assert task == tasks.get(ann, started.id) == tasks.list(ann)[0] and tasks.active(ann) is None
    assert (task.duration, task.breakthrough_at, task.success_pattern) == (
        timedelta(minutes=4),
        clock.now,
        "Rotate the key",
    )
    assert (task.initial_emotion, task.final_emotion) == ("confident", "breakthrough")
    assert task.failed_attempts == tasks.before_breakthrough(ann, task.id) == list(task.steps[:4])
    assert [(one.choice, one.alternatives) for one in task.decisions] == [("Read the source", ("Give up",))]
    found = {hit.entry.kind: hit.entry for hit in tasks.recall(ann, "login")}
    assert found["summary"].id == task.id and "d [sh] (failed) → Rotate the key" in found["summary"].content
    assert (found["insight"].content, found["insight"].tags) == ("Keys expire", ("p1", "breakthrough"))
    assert "breakthrough" in found["pattern"].tags
    for finished in (lambda: tasks.complete(ann, task.id, "failure"), lambda: tasks.log_step(ann, task.id, "more")):
        with pytest.raises(Conflict):
            finished()


@pytest.mark.parametrize(
    ("call", "fields"),
    [
        *(("start", {"complexity": bad}) for bad in (0, 11, 2.5, True)),
        *(("start", bad) for bad in [{"emotion": "sad"}, {"context": "go"}, {"type": ""}, {"outcome": "success"}]),
        *(("log_step", bad) for bad in [{"outcome": "abandoned"}, {"latency_ms": -1}, {"entropy": float("nan")}]),
        ("log_step", {"output": "x" * 2_000_000}),
        *(("complete", bad) for bad in [{"quality": 11}, {"satisfaction": 1.1}, {"insights": [1]}, {"outcome": None}]),
    ],
    ids=range(16),
)
def test_values_out_of_range_write_nothing(ann, call, fields):
    id = tasks.start(ann).id
    before, given = (
        everything(ann),
        {"log_step": {"id": id, "action": "x"}, "complete": {"id": id, "outcome": "success"}},
    )
    with pytest.raises(InvalidInput):
        getattr(tasks, call)(ann, **given.get(call, {}) | fields)
    assert everything(ann) == before


def test_the_limit_on_steps(ann, monkeypatch):
    monkeypatch.setattr(limits, "STEPS", 2)
    with pytest.raises(InvalidInput, match="limited"):
        work(ann, "long", "a b c")
    assert ann.capture([{"type": "function_call", "name": "f"}]) and len(tasks.active(ann).steps) == 2


@pytest.mark.parametrize(
    ("steps", "journey"),
    [
        ("success", "confident"),
        ("failure success", "confident uncertain confident"),
        ("failure failure success success", "confident uncertain confused insight confident"),
        ("failure failure failure failure success", "confident uncertain confused frustrated breakthrough"),
        ("failure failure failure", "confident uncertain confused frustrated breakthrough"),  # it ends in success
        ("failure failure failure partial success", "confident uncertain confused frustrated insight breakthrough"),
        ([{"action": "same"}] * 3, "confident confused insight"),
        (
            [{"action": "same", "outcome": "failure"}] + [{"action": "same"}] * 2,
            "confident uncertain frustrated breakthrough",
        ),
        ([{"entropy": 0.6}, {"entropy": 0.9}], "confident uncertain confused insight"),
        ([{"outcome": "success", "emotion": "confused"}], "confident confused"),
        ([{"emotion": "frustrated"}], "confident frustrated insight"),  # too few attempts for a breakthrough
        ([{"action": "I hate this, so frustrating!", "outcome": "success"}], "confident"),
    ],
)
def test_emotions_follow_signals(ann, steps, journey):
    with tasks.track(ann) as task:
        for number, step in enumerate(
            [{"outcome": word} for word in steps.split()] if isinstance(steps, str) else steps
        ):
            task.log_step(**{"action": str(number)} | step)
    task = tasks.get(ann, task.id)
    assert [change.emotion for change in task.journey] == journey.split()
    assert bool(task.breakthrough_at) == bool(tasks.before_breakthrough(ann, task.id)) == ("breakthrough" in journey)
    assert all(change.trigger and 0 <= change.confidence <= 1 and 0 <= change.intensity <= 1 for change in task.journey)


def test_track_records_an_exception_as_a_failure(ann):
    async def main():
        async with tasks.track(ann, "Deploy the shop") as task:
            await task.alog_step("Push to prod")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        asyncio.run(main())
    assert ann.render("deploy").text.splitlines()[1:] == [
        "- FAILED: Deploy the shop",
        "  Verdict: OSError: disk full",
    ]


def test_the_prompt_shows_progress_then_similar_tasks_only(ann):
    work(ann, "Migrate the database", "dump! replicate", insights=["Dumps lock tables"])
    work(ann, "Paint a fence", "brush")
    tasks.log_step(ann, tasks.start(ann, "Move another database").id, "Look around")
    assert ann.render().text.splitlines()[1:] == [
        *["- In progress: Move another database", "  Latest steps, up to number 1: Look around"],
        *["- Succeeded: Migrate the database", "  What worked: run replicate [replicate]", "  Avoid: run dump [dump]"],
        "- Insight: Dumps lock tables",
    ]


def test_captured_calls_become_steps_of_the_threads_task_and_go_with_their_message(app, ann):
    id, elsewhere = tasks.start(ann, "Find order").id, app.scope(user="ann", thread="other")
    calls = [{"id": id, "function": {"name": "track", "arguments": f'{{"secret": "{id}"}}'}} for id in "ab"]
    (asked,) = ann.capture([{"role": "assistant", "tool_calls": calls}])
    elsewhere.capture([{"role": "assistant", "tool_calls": calls[:1]}])
    ann.capture(
        [{"role": "tool", "tool_call_id": id, "content": text} for id, text in (("b", "Leeds"), ("a", "Error: down"))]
    )
    task = tasks.complete(ann, id, "success")
    assert [(step.tool, step.outcome, step.output) for step in task.steps] == [
        ("track", "failure", "Error: down"),
        ("track", "success", "Leeds"),
    ]
    for message in (asked, log.list(elsewhere)[2]):
        ann.delete(message.id)
    assert b"secret" not in everything(ann) and tasks.get(ann, id).steps == ()


@pytest.mark.parametrize("noticed", [False, True])
def test_an_idle_task_is_abandoned_until_work_resumes(ann, clock, noticed):
    id = tasks.start(ann, "Slow job").id
    clock.advance(minutes=20)
    last = tasks.log_step(ann, id, "try", tool="sh", outcome="failure").at
    clock.advance(minutes=29)
    assert tasks.active(ann).id == id
    clock.advance(minutes=2)
    if noticed:
        assert (tasks.active(ann), tasks.list(ann, completed=False), goals(tasks.list(ann, completed=True))) == (
            None,
            [],
            ["Slow job"],
        )
    assert (tasks.get(ann, id).outcome, tasks.get(ann, id).ended_at, tasks.stats(ann).successes) == (
        "abandoned",
        last,
        0,
    )
    assert tasks.recall(ann, "slow") == tasks.patterns(ann) == []
    tasks.log_step(ann, id, "again")
    assert tasks.active(ann).outcome is None
    clock.advance(hours=1)
    assert tasks.active(ann) is None and tasks.complete(ann, id, "success").duration == timedelta(minutes=111)


def test_the_innermost_task_is_active_and_keeps_its_parent_alive(ann, clock):
    parent = tasks.start(ann, "outer")
    child = tasks.start(ann, "inner", parent=parent.id)
    for _ in range(3):
        clock.advance(minutes=20)
        tasks.log_step(ann, child.id, "busy")
    assert tasks.active(ann).id == child.id and goals(tasks.list(ann, completed=False)) == ["inner", "outer"]
    tasks.complete(ann, child.id, "success")
    assert tasks.active(ann).id == parent.id and goals(tasks.list(ann, parent=parent.id)) == ["inner"]
    tasks.delete(ann, parent.id)
    assert tasks.get(ann, child.id).parent is None
    with pytest.raises(NotFound):
        tasks.start(ann, parent=parent.id)


def test_racing_callers_share_one_task_and_number_their_steps(ann):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: tasks.log_step(ann, tasks.ensure(ann, "shared").id, str(n)), range(40)))
    (task,) = tasks.list(ann)
    with ann.transaction():
        tasks.complete(ann, task.id, "success")
        contextvars.Context().run(tasks.log_step, ann, task.id, "just in time")
    assert [step.number for step in tasks.get(ann, task.id).steps] == list(range(1, 42))
    assert "just in time" in ann.render("shared").text


def test_list_filters_and_tags(ann, clock):
    for number in range(30):
        clock.advance(days=1)
        task = tasks.start(ann, f"t{number}", type=["bug", "chore"][number % 2], domain="web", tags=[f"m{number % 3}"])
        tasks.complete(ann, task.id, "partial")
    assert goals(tasks.list(ann, limit=2, offset=20)) == ["t9", "t8"]
    assert goals(tasks.list(ann, type="bug", tags=["m0"], domain="web", limit=2)) == ["t24", "t18"]
    assert goals(tasks.list(ann, since=clock.now - timedelta(2), until=clock.now - timedelta(1))) == ["t28", "t27"]
    assert tasks.tag(ann, task.id, add=["new"], remove=["m2"]).tags == ("new",)
    assert (
        [one.id for one in tasks.list(ann, tags="new")]
        == [hit.entry.id for hit in tasks.recall(ann, "", tags="new")]
        == [task.id]
    )
    with pytest.raises(InvalidInput):
        tasks.update(ann, task.id, lambda old: old.replace(outcome="success"))


def test_stats(ann, clock):
    assert tasks.stats(ann).breakthrough_rate == 0 and tasks.stats(ann).mean_quality is None
    work(ann, "hard", "a! b! c! d", quality=9)
    id = tasks.start(ann).id
    clock.advance(minutes=10)
    tasks.complete(ann, id, "failure", quality=2)
    tasks.start(ann)
    stats = tasks.stats(ann)
    assert (stats.total, stats.successes, stats.mean_quality, stats.breakthrough_rate) == (3, 1, 5.5, 1 / 3)
    assert stats.mean_duration == timedelta(minutes=5)


def test_nine_of_ten_beats_one_of_one(ann):
    work(ann, "lucky", "guess hope")
    ids = {work(ann, "usual", "test! install test", "success" if n else "failure").id for n in range(10)}
    work(ann, "dropped", "test! install test", "abandoned")
    assert [(p.kind, p.steps, len(p.tasks), p.success_rate) for p in tasks.patterns(ann)] == [
        ("recovery", ("run test", "run install"), 10, 0.9),
        ("sequence", ("test", "install", "test"), 10, 0.9),
        ("sequence", ("guess", "hope"), 1, 1),
    ]
    assert [set(pattern.tasks) for pattern in tasks.patterns(ann, min_tasks=2)] == [ids, ids]


def test_archive_hides_everything_and_restore_brings_it_back(compose, store):
    ann = compose(tasks, policy=Policy(redact=str.strip)).scope(user="ann")
    task = work(ann, "Fix login", "a! b", insights=["Keys expire"])

    def view():
        return (
            tasks.list(ann),
            tasks.count(ann),
            tasks.recall(ann, "login"),
            tasks.patterns(ann),
            ann.render("login").text,
        )

    before, without_the_apps_code = view(), Scope(store, "app", "ann")
    tasks.archive(without_the_apps_code, task.id)
    assert not any(view()) and goals(tasks.list(ann, archived=True)) == ["Fix login"]
    tasks.restore(without_the_apps_code, task.id)
    assert view() == before


@pytest.mark.parametrize("archived", [False, True])
def test_delete_leaves_only_the_patterns_that_other_tasks_support(compose, ann, archived):
    kept, gone = work(ann, "kept", "x y"), tasks.start(ann, "zebra")
    tasks.log_decision(ann, gone.id, "zebra")
    for tool in ("x", "y", "zebra"):
        tasks.log_step(ann, gone.id, "zebra", tool=tool)
    tasks.complete(ann, gone.id, "success", insights=["zebra"])
    if archived:
        tasks.archive(ann, gone.id)
    compose(log).scope(user="ann").delete(gone.id) if archived else tasks.delete(ann, gone.id)
    assert b"zebra" not in everything(ann) and [(p.steps, p.tasks) for p in tasks.patterns(ann)] == [
        (("x", "y"), (kept.id,))
    ]
    with pytest.raises(NotFound, match="not found"):
        tasks.delete(ann, gone.id)


def test_a_sweep_spares_open_and_archived_tasks_and_lessons(compose, clock):
    app = compose(task_episodes(retention="1d", timeout="9d"))
    ann = app.scope(user="ann")
    work(ann, "done", "a", insights=["lesson"])
    tasks.archive(ann, work(ann, "archived").id)
    tasks.start(ann, "open")
    clock.advance(days=2)
    assert app.sweep() == {"task_episodes": 1}
    assert goals(tasks.list(ann)) == ["open"] and tasks.recall(ann, "lesson")[0].entry.content == "lesson"


def test_the_policy_covers_every_field(compose):
    ann = compose(tasks, policy=Policy(redact=lambda text: text.replace("pw", "*"))).scope(user="ann")
    id = tasks.start(ann, "pw", context={"k": "pw"}, type="pw").id
    tasks.log_step(ann, id, "pw", output="pw", reasoning="pw", tool="pw")
    tasks.log_decision(ann, id, "pw", rationale="pw", alternatives=["pw"])
    tasks.complete(ann, id, "success", verdict="pw", artifacts={"pw"}, insights=iter(["pw"]))
    assert b"pw" not in everything(ann)


def test_deleting_a_captured_message_spares_the_rest_of_its_task(ann):
    id = tasks.start(ann, "Find order").id
    (call,) = ann.capture([{"type": "function_call", "name": "track"}])
    tasks.log_decision(ann, id, "Ask the depot")
    tasks.complete(ann, id, "success", insights=["Depots answer"])
    ann.delete(call.id)
    assert len(tasks.get(ann, id).decisions) == 1 and [hit.entry.kind for hit in tasks.recall(ann, "")] == ["insight"]


def test_what_worked_has_the_fix_and_a_test_that_later_passed_is_not_to_be_avoided(ann):
    with tasks.track(ann, "Fix the build") as task:
        for action, outcome in (("Run pytest", "failure"), ("Pin urllib3", None), ("Run pytest", "success")):
            task.log_step(action, outcome=outcome)
    assert ann.render("build").text.endswith("What worked: Pin urllib3")


def test_a_run_is_not_hidden_by_a_longer_one_of_other_tasks(ann):
    work(ann, "good", "grep")
    work(ann, "bad", "grep edit", "failure")
    assert [pattern.steps for pattern in tasks.patterns(ann)] == [("grep",), ("grep", "edit")]


def test_a_result_reaches_its_call_in_the_parent_and_work_on_a_child_revives_it(app, ann, clock):
    parent = tasks.start(ann, "outer").id
    ann.capture([{"type": "function_call", "call_id": "c", "name": "delegate"}])
    tasks.start(ann, "inner", parent=parent)
    ann.capture([{"type": "function_call_output", "call_id": "c", "output": "Error: no"}])
    child = tasks.start(app.scope(user="ann", thread="other"), "elsewhere", parent=parent).id
    clock.advance(hours=1)
    assert tasks.active(ann) is None
    tasks.log_step(ann, child, "resume")
    assert [step.outcome for step in tasks.active(ann).steps] == ["failure"] and ann.forget() == 3 + 2
