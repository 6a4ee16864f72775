import json

import pytest
from click.testing import CliRunner

from crux_memory import Scope, episodes, facts, memory
from crux_memory.cli import main


@pytest.fixture
def run(path):
    return lambda command, *args: CliRunner().invoke(
        main, [command, "--store", str(path), "--namespace", "ann", *map(str, args)]
    )


def test_record_recall_render(run):
    run("record", "Asked about \x1b[31mpricing")
    run("record", "Something else")
    assert "\ufffd[31mpricing" in run("recall", "prices").stdout
    assert run("render", "prices", "--budget", 99).stdout.startswith("## Relevant episodes")


def test_it_uses_an_apps_blocks(run, path):
    with memory("app", store=path, namespace="ann", blocks=[facts("profile"), episodes("log", title="Diary")]) as app:
        facts("profile").record(app.scope(), "Keeps bees")
        run("record", "Hello")
        assert run("render").stdout == f"{app.scope().render()}\n" and "Diary" in run("render").stdout


def test_a_read_creates_nothing(run, path):
    assert run("recall", "x").exit_code != 0 and not path.exists()


def test_a_limit_gets_the_same_refusal(run):
    result = run("record", "x" * 2_000_000)
    assert result.exit_code == 1 and "1 MB" in result.stderr


LINES = [
    {"role": "system", "content": "Be brief"},
    {
        "role": "user",
        "name": "Åsa",
        "content": [{"type": "text", "text": "yes"}, {"type": "image_url", "image_url": {"url": "data:AAAA"}}],
    },
    {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": "c", "function": {"name": "track", "arguments": "{}"}}],
    },
    {"role": "user", "name": "Åsa", "content": "yes"},
    {"role": "user", "content": "long ago", "at": "2020-01-01T00:00Z"},
]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_import_adds_only_what_is_new(run, path, tmp_path, encoding):
    file = tmp_path / "chat.jsonl"
    file.write_text("\r\n\r\n".join(json.dumps(line, ensure_ascii=False) for line in LINES), encoding)
    assert "4 added" in run("import", file).stdout and "0 added" in run("import", file).stdout
    entries = episodes().list(Scope(path, "default", "ann"))
    assert [(e.name, e.content) for e in entries] == [
        ("Åsa", "yes"),
        (None, "track({})"),
        ("Åsa", "yes"),
        (None, "long ago"),
    ]


def test_the_same_words_in_another_conversation_are_kept(run, tmp_path):
    for question in ("Tea?", "Coffee?"):
        lines = [{"role": "assistant", "content": question}, {"role": "user", "content": "yes"}]
        (tmp_path / "chat.jsonl").write_text("\n".join(map(json.dumps, lines)))
        assert "2 added" in run("import", tmp_path / "chat.jsonl").stdout


def test_a_bad_line_stops_the_import_and_nothing_is_written(run, tmp_path):
    (tmp_path / "chat.jsonl").write_text('{"role": "user", "content": "fine"}\n{"role": ')
    result = run("import", tmp_path / "chat.jsonl")
    assert result.exit_code == 1 and "line 2" in result.stderr and run("recall", "fine").stdout == ""
