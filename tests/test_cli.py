import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from crux_memory import Scope, episodes, facts, memory
from crux_memory.cli import main

COMMAND = Path(sys.executable).with_name("crux-memory")


@pytest.fixture
def run(path):
    def invoke(*args, input=None, fails=False):
        env = {"CRUX_MEMORY_STORE": str(path), "CRUX_MEMORY_NAMESPACE": "ann"}
        result = CliRunner().invoke(main, list(map(str, args)), input, env, catch_exceptions=False)
        assert bool(result.exit_code) == fails, result.output
        return result.stderr if fails else json.loads(result.stdout) if "--json" in args else result.stdout

    return invoke


def test_from_record_to_delete(run):
    id = run("record", "-", "--metadata", '{"topic": "sales"}', "--tag", "x", input="Asked about pricing\n").strip()
    run("record", "Works at Initech", "--subject", "employer")
    assert [(hit["content"], hit["block"]) for hit in run("recall", "prices", "--json")] == [
        ("Asked about pricing", "episodes")
    ]
    assert "words" in run("recall", "employer", "--explain")
    assert [hit["id"] for hit in run("recall", "--where", '{"topic": "sales"}', "--json")] == [id]
    assert run("render", "prices", "--budget", 99).startswith("## Facts\n- employer: Works at Initech")
    assert [entry["block"] for entry in run("list", "--json")] == ["facts", "episodes"]
    assert '{"topic": "sales"}' in run("show", id) and run("stats", "--json")["blocks"]["facts"] == 1
    assert run("delete", id) == f"Deleted {id} ('Asked about pricing').\n"
    assert run("namespaces", "--json") == [{"memory": "default", "namespace": "ann", "entries": 1}]


def test_an_episode_from_start_to_delete(run):
    id = run("episode", "start", "Fix login", "--type", "bug").strip()
    assert run("episode", "step", id, "Rotate the key", "--outcome", "success") == "Logged step 1.\n"
    assert (
        run("episode", "complete", id, "success", "--insight", "Keys expire", "--json")["success_pattern"]
        == "Rotate the key"
    )
    assert (
        "1. Rotate the key (success)" in run("episode", "show", id)
        and run("episode", "stats", "--json")["successes"] == 1
    )
    run("episode", "archive", id)
    assert run("episode", "list", "--json") == []
    run("episode", "restore", id)
    assert "Fix login" in run("episode", "list", "--completed") and "Keys expire" in run("recall", "keys")
    assert "Fix login" in run("episode", "delete", id)
    assert "was not found" in run("episode", "delete", id, fails=True)


def test_it_opens_an_apps_store_as_it_is(run, path, clock):
    profile, log = facts("profile"), episodes("log", title="Diary", retention="1d")
    clock.advance(days=-9999)
    ann = memory("app", store=path, namespace="ann", blocks=[profile, log], clock=clock).scope()
    log.record(ann, "Long ago")
    one, two = (profile.propose(ann, text).id for text in ("Keeps bees", "Is tall"))
    assert "Keeps bees" in run("proposals", "list")
    run("proposals", "edit", one, "Keeps two hives")
    run("proposals", "approve", one)
    run("proposals", "reject", two)
    run("record", "Hello")
    today = memory("app", store=path, namespace="ann", blocks=[profile, log]).scope()
    assert run("render") == f"{today.render()}\n" and "two hives" in run("render") and "Diary" in run("render")
    assert "1 from log" in run("sweep", input="n\n", fails=True) and log.count(ann) == 2
    assert run("sweep", "--yes", "--json") == {"profile": 0, "log": 1}
    assert "1 from log, 1 from profile" in run("forget", fails=True) and log.count(ann) == 1
    assert "2 entries" in run("forget", input="y\n") and log.count(ann) == 0


def test_moving_data(run, tmp_path):
    assert run("import", Path(__file__).with_name("exports") / "claude.json") == "Added 2.\n"
    (tmp_path / "ann.jsonl").write_text(run("export"), "utf-8")
    assert run("import", tmp_path / "ann.jsonl", "--namespace", "ben", "--json") == {"added": 3, "skipped": {}}
    run("export", tmp_path / "all.jsonl", "--all")
    run("import", tmp_path / "all.jsonl", "--all", "--store", tmp_path / "copy.db")
    run("backup", tmp_path / "backup.db")
    assert (
        run("namespaces")
        == run("namespaces", "--store", tmp_path / "copy.db")
        == run("namespaces", "--store", tmp_path / "backup.db")
    )


def test_several_memories_need_a_choice(run, path, tmp_path):
    for id in ("one", "two"):
        episodes("notes").record(Scope(path, id, "ann"), f"In {id}")
    for args in (["list"], ["import", __file__], ["export"]):
        assert "one, two" in run(*args, fails=True)
    assert "In two" in run("list", "--memory", "two") and len(run("namespaces", "--json")) == 2


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["record", "x" * 2_000_000], "1 MB"),
        (["record", "x", "--block", "nope"], "nope"),
        (["record", "x", "--metadata", "{"], "JSON"),
        (["recall", "x", "--memory", "nope"], "nope"),
        (["recall", "x", "--app", "nope:app"], "nope"),
        (["recall", "--bogus"], "bogus"),
        (["show", "a\x1b"], "control"),
        (["reindex"], "--app"),
        (["sweep", "--namespace", "typo"], "typo"),
        (["import", __file__, "--all", "--user", "ann"], "--all"),
        (["bogus"], "bogus"),
    ],
    ids=range(11),
)
def test_a_failure_is_one_line(run, args, cause):
    run("record", "something")
    (line,) = run(*args, fails=True).splitlines()
    assert cause in line


@pytest.mark.parametrize(
    "command", ["recall", "list", "stats", "export", "forget", "sweep", "episode list", "proposals list"]
)
def test_a_read_on_a_mistyped_path_creates_nothing(run, path, command):
    assert str(path) in run(*command.split(), fails=True) and not list(path.parent.iterdir())


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_stored_text_cannot_drive_a_terminal(run, path):
    import pty

    hostile = "\x1b]0;title\x07 \x9b31m [red]markup[/red] \u202e"
    id = run("record", hostile).strip()
    for args in (["list"], ["recall"], ["show", id], ["render"], ["list", "--json"], ["export"]):
        ours, theirs = pty.openpty()
        subprocess.run([COMMAND, *args, "--store", path, "--namespace", "ann"], stdout=theirs, check=True)
        shown = os.read(ours, 1 << 16).decode()
        assert "[red]markup[/red]" in shown and not any(code in shown for code in ("\x1b]", "\x07", "\x9b", "\u202e"))
    assert run("list", "--json")[0]["content"] == hostile


def shell(*args, cwd, **env):
    return subprocess.run([COMMAND, *args], cwd=cwd, env=os.environ | env, capture_output=True, text=True)


def test_the_default_store_is_the_same_from_any_folder(tmp_path):
    home = {"HOME": str(tmp_path), "XDG_DATA_HOME": str(tmp_path / "data")}
    shell("record", "Hello", cwd=tmp_path, **home)
    assert "Hello" in shell("recall", "hello", cwd=tmp_path.parent, **home).stdout
    assert str(tmp_path) in shell("stats", cwd=tmp_path.parent, **home).stdout


def test_an_app_brings_its_code(tmp_path):
    (tmp_path / "my_app.py").write_text(
        "from crux_memory import *\n"
        "print('starting')\n"
        "log = episodes(embed=lambda texts: print('embedding') or [[1.0]] * len(texts))\n"
        "app = memory('app', store='m.db', namespace='me', blocks=[log], policy=Policy(redact=str.upper))\n"
    )
    assert (
        json.loads(shell("record", "quiet", "--app", "my_app:app", "--json", cwd=tmp_path).stdout)["content"] == "QUIET"
    )
    assert shell("reindex", "--app", "my_app:app", cwd=tmp_path).stdout == "Embedded 1 from episodes.\n"
    assert episodes().count(Scope(tmp_path / "m.db", "app", "me")) == 1
    assert "policy" in shell("record", "quiet", "--store", "m.db", cwd=tmp_path).stderr


def test_shell_completion(tmp_path):
    asked = {"_CRUX_MEMORY_COMPLETE": "bash_complete", "COMP_WORDS": "crux-memory episode ar", "COMP_CWORD": "2"}
    assert shell(cwd=tmp_path, **asked).stdout == "plain,archive\n"


def test_threads_are_listed_read_and_deleted(run, path):
    known = facts(extract=lambda turn: ["Keeps bees"], write="auto")
    with memory("app", store=path, namespace="ann", blocks=[episodes(), known]) as app:
        app.scope(thread="t").capture([{"role": "user", "content": "I keep\nbees\x1b[2J", "id": "m"}])
    run("record", "Other", "--thread", "u")
    assert [(one["id"], one["size"]) for one in run("threads", "list", "--json")] == [("u", 1), ("t", 1)]
    assert run("threads", "list", "--offset", 1).endswith("\tI keep bees\ufffd[2J\n")
    assert run("threads", "read", "t").endswith(" user (m)\n  I keep\n  bees\ufffd[2J\n")
    assert [entry["content"] for entry in run("threads", "read", "--thread", "u", "--json")] == ["Other"]
    assert run("threads", "delete", "t", "--dry-run", "--json")["counts"] == {"episodes": 1, "facts": 1}
    refusal = run("threads", "delete", "t", input="n\n", fails=True)
    assert "1 from episodes, 1 from facts" in refusal and "Keeps bees" in refusal and "nothing was removed" in refusal
    assert run("threads", "delete", "t", "--yes", "--json") == {"thread": "t", "deleted": 2}
    for command in ("read", "delete"):
        assert "not found" in run("threads", command, "t", fails=True)
        assert "name a thread" in run("threads", command, fails=True)


def test_an_episode_takes_decisions_and_can_be_found_while_active(run):
    id = run("episode", "start", "Fix login", "--emotion", "uncertain").strip()
    run("episode", "decide", id, "Rotate", "--rationale", "Old", "--alternative", "Wait")
    active = run("episode", "active", "--json")
    assert (active["id"], active["emotion"], active["decisions"][0]["alternatives"]) == (id, "uncertain", ["Wait"])
    assert "Rotate" in run("episode", "active")
    run("episode", "complete", id, "success", "--satisfaction", 0.5)
    assert run("episode", "active", "--json") is None and "0.50" in run("episode", "show", id)


@pytest.mark.parametrize("as_json", [[], ["--json"]])
@pytest.mark.parametrize(
    "command",
    [
        *("recall x", "render", "list", "show x", "delete x", "export", "forget", "stats --namespace typo"),
        *("threads list", "threads read x", "threads delete x", "proposals list", "proposals approve x"),
        *("episode list", "episode show x", "episode active", "episode stats"),
    ],
)
def test_finding_nothing_names_the_namespaces_with_data(path, command, as_json):
    facts().propose(Scope(path, "default", "m  e\u202e"), "Keeps bees")
    result = CliRunner().invoke(main, [*command.split(), "--store", str(path), *as_json])
    assert "have data: 'm  e\\u202e'." in result.stderr and "have data" not in result.stdout
    assert ("pending in 'm  e" in result.stderr) == (command == "proposals list")
    if result.exit_code:
        assert len(result.stderr.splitlines()) == 1
    elif as_json:
        json.loads(result.stdout)


def test_the_hint_is_short_and_comes_only_when_it_helps(run, path):
    for number in range(12):
        run("record", "Hello", "--namespace", f"user{number:02}")
    assert "'user09' and 2 more." in run("show", "x", fails=True)
    assert "user01" not in run("show", "x", "--namespace", "user00", fails=True)
    assert "not both" in run("mcp", "--review", "--auto-approve", fails=True)
