"""A reviewer can tell from the command line and the inspector what approving would do."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from playwright.sync_api import expect, sync_playwright

from crux_memory import facts, memory
from crux_memory.cli import main

known = facts(write="auto")


@pytest.fixture
def ann(path):
    with memory("app", store=path, namespace="ann", blocks=[known]) as app:
        scope = app.scope()
        known.record_many(scope, [{"content": text, "pinned": True} for text in ("Is vegan", "Lives in <Oslo>")])
        scope.tools().result("retract_facts", {"fact": "Is vegan"})
        scope.tools().result("remember_facts", {"content": "Lives in Rome", "replaces": "Lives in <Oslo>"})
        scope.tools().result("remember_facts", {"content": "Has asthma", "pin": True})
        yield scope


def test_the_command_line(ann, path):
    def run(*arguments):
        return CliRunner().invoke(main, ["proposals", *arguments, "--store", str(path), "--namespace", "ann"]).stdout

    rows = [line.split("\t") for line in run("list").splitlines()[1:]]
    assert [row[-2:] for row in rows] == [
        ["retract a pinned fact", "Retract: Is vegan"],
        ["add and pin, replacing pinned 'Lives in <Oslo>'", "Lives in Rome"],
        ["pin", "Pin: Has asthma"],
    ]
    assert "Lives in <Oslo>" in run("list", "--json")
    assert run("approve", rows[0][0], rows[2][0]).splitlines() == [
        "Approved: 'Is vegan' is in history.",
        "Approved: 'Has asthma' is pinned.",
    ]


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on the PATH")
def test_the_inspector(ann, path):
    command = [Path(sys.executable).with_name("crux-memory"), "inspect", "--store", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
        try:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.goto(re.search(r"http://127\.0\.0\.1:\d+/\?token=\S+", server.stdout.readline())[0])
            for link in ("ann", "Proposals"):
                page.get_by_role("link", name=link).first.click()
            expect(page.locator("main")).to_contain_text(
                "replaces the pinned fact “Lives in <Oslo>”, and pins this one"
            )
            card = page.locator("article", has_text="retracts the pinned fact “Is vegan”")
            expect(card.get_by_label("Text")).not_to_be_editable()
            card.get_by_role("button", name="Approve").click()
            expect(page.get_by_role("status")).to_contain_text("Approved")
        finally:
            server.terminate()
    assert sorted(fact.content for fact in known.list(ann)) == ["Has asthma", "Lives in <Oslo>"]
