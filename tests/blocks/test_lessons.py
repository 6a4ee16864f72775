import json
import runpy
from pathlib import Path

import pytest

from crux_memory import InvalidInput, limits, memory, task_episodes
from crux_memory.stores import InMemoryStore

tasks = task_episodes()
BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "lessons.py"))


@pytest.fixture
def agent():
    return memory("app", store=InMemoryStore(), namespace="repo", blocks=[tasks]).scope()


def work(scope, script, outcome="success", goal="Mend it", **fields):
    """Steps are separated by `;`. One that failed has a `!`, and then any output."""
    id = tasks.start(scope, goal, **fields).id
    for step in filter(None, script.split("; ")):
        action, failed, output = step.partition("!")
        tasks.log_step(scope, id, action, outcome="failure" if failed else "success", output=output.strip() or None)
    return tasks.complete(scope, id, outcome)


def call(scope, name, arguments, output="ok"):
    id = f"call-{len(tasks.active(scope).steps)}"
    return scope.capture(
        [
            {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(arguments)},
            {"type": "function_call_output", "call_id": id, "output": output},
        ]
    )


def advice(scope):
    lines = [line.strip() for line in scope.render("Mend it").text.splitlines()[2:]]
    return " | ".join(line for line in lines if not line.startswith("Error: "))


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("Use round(); Run pytest!; Use Decimal; Run pytest", "What worked: Use Decimal | Avoid: Use round()"),
        ("Run pytest!; Read a.py; Search for x; Pin y; Rerun pytest; Commit", "What worked: Pin y"),
        ("kokeile! vika 1; yksi; kokeile! vika 2; kaksi; kokeile", "What worked: kaksi | Avoid: yksi (gave: vika 2)"),
        ("Deploy! no key; Add a key; Deploy! no role; Add a role; Deploy", "What worked: Add a key → Add a role"),
        (
            "Deploy! slow; Add a cache; Deploy! stale; Revert the cache and add an index; Deploy",
            "What worked: add an index | Avoid: Add a cache (gave: stale)",
        ),
        (
            "Deploy! slow; Restart it; Deploy! slow; Roll back the release; Deploy",
            "What worked: Roll back the release | Avoid: Restart it (gave: slow)",
        ),
        (
            "curl x! expired; Clear the cache; curl x! expired; Renew the cert; curl x! expired; Reload nginx; curl x",
            "What worked: Renew the cert → Reload nginx | Avoid: Clear the cache (gave: expired)",
        ),
        (
            "curl x! 502; Raise the limit; Reload nginx; curl x! 502; Restart the app; curl x",
            "What worked: Restart the app | Avoid: Raise the limit → Reload nginx (gave: 502)",
        ),
        (
            "curl x! 502; Raise the limit; curl x! 502; Revert the limit; Restart the app; curl x",
            "What worked: Restart the app | Avoid: Raise the limit (gave: 502)",
        ),
        (
            "curl x! 502; Raise the limit; curl x! 502; Open port 80; Restart the app; curl x",
            "What worked: Open port 80 → Restart the app | Avoid: Raise the limit (gave: 502)",
        ),
        ("Run pytest!; Patch a! old_string not found; Patch b; Run pytest", "What worked: Patch b"),
        ("Pin y; Run pytest!; Run pytest again", "Passed when run again, with no change: Run pytest"),
        (
            "Run pytest! x; Add a sleep; Run pytest; Run pytest! x; Freeze time; Run pytest",
            "What worked: Freeze time | Avoid: Add a sleep (gave: x)",
        ),
        ("Stop the app; Migrate! locked; Raise the timeout; Migrate", "What worked: Raise the timeout"),
        ("pytest! 3 failed; Fix a; pytest! 1 failed; Fix b; pytest", "What worked: Fix a → Fix b"),
        ("pytest a.py!; Fix a; pytest b.py; pytest a.py!; Fix b; pytest", "What worked: Fix b | Avoid: Fix a"),
        (
            "Query!; Repair the table; Query!; Restore the table; Query",
            "What worked: Restore the table | Avoid: Repair the table",
        ),
        ("pytest!; PYTHONPATH=src pytest", "What worked: PYTHONPATH=src pytest"),
        ("pytest!; pip install rich && pytest", "What worked: pip install rich"),
        (
            "pytest! a; pip install x! b; apt install y; pip install x; pytest",
            "What worked: apt install y → pip install x",
        ),
        ("Run pytest; Inline the helper; Run pytest!; Undo; Run pytest", "Avoid: Inline the helper"),
        ("Run the migration!; Raise the timeout", "What worked: Raise the timeout"),
        ("Read the code; Run the smoke tests", ""),
    ],
)
def test_credit_and_blame_go_to_the_changes_between_checks(agent, script, expected):
    work(agent, script)
    assert advice(agent) == expected


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("Back up the database; Run the migration! locked", ""),
        ("Back up the database; Use round(); Run pytest! off", "Avoid: Use round() (gave: off)"),
        ("Deploy! no key; Add a key; Deploy! no role", ""),
        (
            "mypy!; Add a hint; mypy; Drop the table! denied",
            "Fixed on the way: Add a hint | Avoid: Drop the table (gave: denied)",
        ),
    ],
)
def test_a_failed_task_blames_only_what_was_refuted(agent, script, expected):
    work(agent, script, "failure")
    assert advice(agent) == expected


@pytest.mark.parametrize(
    ("command", "output", "outcome"),
    [
        ("make", "Exit code 2\nno rule", "failure"),
        ("make", "Chunk ID: 1\nWall time: 1 seconds\nProcess exited with code 1\nOutput:\nno", "failure"),
        ("make", '{"stdout": "", "returncode": 3}', "failure"),
        ("make", '[{"stdout": "", "outcome": {"type": "exit", "exit_code": 1}}]', "failure"),
        ("make", '{"success": false}', "failure"),
        ("pytest | tail", "Exit code: 0\n\x1b[31m2 failed\x1b[0m, 3 passed", "failure"),
        ("make", '{"error": null, "exit_code": 0, "stderr": "error: retrying"}', "success"),
        ("pytest", "ValueError: logged\n3 passed, 0 failed", "success"),
        ("cat app.log", "start\nValueError: no\n2 failed", "success"),
    ],
)
def test_a_result_may_report_failure_in_its_text_alone(agent, command, output, outcome):
    tasks.start(agent)
    call(agent, "shell", {"command": command}, output)
    assert tasks.active(agent).steps[0].outcome == outcome


def test_a_file_written_whole_is_shown_by_what_changed_and_an_unknown_reader_is_left_out(agent):
    id, head = tasks.start(agent, "Mend it").id, "import os\n" * 60
    for line, result in (("x = floor(y)", '{"ok": false}'), ("x = ceil(y)", '{"ok": true}')):
        call(agent, "wiki", {"page": line}, "a\nb\nc\nd\ne\nf")
        call(agent, "save", {"path": "a.py", "content": head + line})
        call(agent, "grade", {}, result)
    assert tasks.complete(agent, id, "success").success_pattern == "Edit a.py: write `x = ceil(y)`"


def test_a_complaint_that_a_later_run_lacks_was_a_failure(agent):
    id = tasks.start(agent, "Mend it").id
    for command, output in (
        ("sync", "host unknown"),
        ("flush", ""),
        ("sync", "host unknown"),
        ("dial", ""),
        ("sync", "done"),
    ):
        call(agent, "run", {"cmd": command}, output)
    tasks.complete(agent, id, "success")
    assert advice(agent) == "What worked: dial | Avoid: flush (gave: host unknown)"


def test_a_task_is_found_by_an_error_deep_in_its_output_and_by_a_decision(agent):
    work(agent, "Sand it", goal="Paint a fence")
    noise = "compiling a module\n" * 3000
    with tasks.track(agent, "Set up") as task:
        task.log_step("Install", outcome="failure", output=f"{noise}Error: pg_config executable not found.\n{noise}")
        task.log_decision("Stay with psycopg2", rationale="Pooling needs it", alternatives=["asyncpg"])
    for query in ("pg_config executable not found", "asyncpg", "pooling"):
        assert agent.render(query).text.splitlines()[1:3] == [
            "- Succeeded: Set up",
            "  Error: pg_config executable not found.",
        ]
    tasks.log_step(agent, tasks.start(agent, "Other").id, "Build", outcome="failure", output="pg_config is missing")
    assert "Succeeded: Set up" in agent.render().text


def test_what_a_lesson_holds_of_a_step_or_a_decision_goes_with_it(agent):
    id = tasks.start(agent, "Mend it").id
    _, result = call(agent, "shell", {"command": "cat log"}, "start\nValueError: zebra")
    tasks.complete(agent, id, "success")
    with tasks.track(agent, "Another") as task:
        decision = task.log_decision("Ask the zebra")
    assert len({hit.entry.task for hit in tasks.recall(agent, "zebra") if hit.score}) == 2
    agent.delete(result.id)
    agent.delete(decision.id)
    assert not any(
        b"zebra" in record.body for at in agent.store.partitions("app", "repo") for record in agent.store.scan(at)
    )


def test_recoveries_key_on_the_error_and_shared_runs_rank_last(agent):
    for number, check in enumerate(["pytest", "tox", "make"]):
        with tasks.track(agent, "Mend it") as task:
            for tool in ("peek", "poke"):
                task.log_step("Read it", tool=tool)
            task.log_step(
                check, outcome="failure", output=f"OSError: /tmp/{check}/db locked by {number}07 (job 9f{number}e77ab)"
            )
            task.log_step("Delete the lock", outcome="success", tool="janitor" if number else None)
            task.log_step(check, outcome="success")
    first, *_, last = tasks.patterns(agent)
    assert (first.kind, len(first.tasks)) == ("recovery", 3) and "db locked" in first.steps[0]
    assert last.steps == ("peek", "poke")


def test_filters_reach_the_outcome_and_the_context(agent):
    go = work(agent, "", context={"language": "go", "notes": "x" * (limits.METADATA_BYTES - 100)})
    rust = work(agent, "", "failure", context={"language": "rust"})
    assert tasks.list(agent, outcome="failure") == [rust]
    for where in ({"language": "go"}, {"context.language": "go"}, {"context": {"language": {"$in": ["go"]}}}):
        assert tasks.list(agent, where=where) == [go]
        assert {hit.entry.task for hit in tasks.recall(agent, "mend", where=where)} == {go.id}
    with pytest.raises(InvalidInput, match="outcome"):
        tasks.list(agent, outcome="won")


def test_statistics_and_patterns_follow_deleted_steps(agent):
    id = tasks.start(agent, "Mend it").id
    first, *_ = [call(agent, name, {}, "Error: no") for name in "abc"]
    call(agent, "d", {})
    tasks.complete(agent, id, "success")
    assert tasks.stats(agent).breakthrough_rate == 1
    agent.delete(first[0].id)
    assert tasks.stats(agent).breakthrough_rate == 0
    assert [pattern.steps for pattern in tasks.patterns(agent) if pattern.kind == "sequence"] == [("b", "c", "d")]


def test_a_task_with_no_goal_leaves_only_what_it_learned(agent):
    work(agent, "", goal=None)
    assert tasks.recall(agent) == []
    work(agent, "Deploy! no key; Add a key; Deploy", goal=None)
    tasks.start(agent)
    assert agent.render("key").text.splitlines()[1:] == [
        "- In progress",
        "- Succeeded",
        "  Error: no key",
        "  What worked: Add a key",
    ]


@pytest.mark.parametrize("way", BENCHMARK["WAYS"])
def test_the_sixty_tasks(way):
    figures = BENCHMARK["measure"](way)

    def share(measure):
        met, total = map(sum, zip(*(figures[name, measure] for name in BENCHMARK["SETS"]), strict=True))
        return met / total

    assert sum(figures[name, "first by goal"][1] for name in BENCHMARK["SETS"]) == 60
    assert min(share("first by goal"), share("first by error")) >= 0.9
    assert share("fix shown") >= 0.95 and share("refuted recommended") == 0


def test_an_edit_that_was_left_alone_is_not_blamed(agent):
    id = tasks.start(agent, "Mend it").id
    call(agent, "Edit", {"file_path": "report.py", "old_string": "each(rows)", "new_string": "all(rows)"})
    call(agent, "Bash", {"command": "pytest"}, "Exit code 1\nOperationalError: connection refused")
    call(agent, "Bash", {"command": "docker compose up -d db"})
    call(agent, "Bash", {"command": "pytest"}, "9 passed")
    tasks.complete(agent, id, "success")
    assert advice(agent) == "What worked: docker compose up -d db"


def test_a_narrower_run_that_fails_alike_refutes_an_attempt(agent):
    id, error = tasks.start(agent, "Mend it").id, "Exit code 1\nFAILED tests/test_auth.py::test_login - 401"
    call(agent, "Bash", {"command": "pytest -q"}, error)
    call(agent, "Edit", {"file_path": "auth.py", "old_string": "leeway=0", "new_string": "leeway=60"})
    call(agent, "Bash", {"command": "pytest tests/test_auth.py -x"}, error)
    call(agent, "Edit", {"file_path": "auth.py", "old_string": "HS256", "new_string": "RS256"})
    call(agent, "Bash", {"command": "pytest -q"}, "9 passed")
    tasks.complete(agent, id, "success")
    worked, avoid = advice(agent).split(" | ")
    assert "RS256" in worked and "leeway" not in worked and "leeway=60" in avoid
