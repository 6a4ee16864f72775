import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from crux_memory import episodes, export_store, facts, memory

known, team, log = facts("known"), facts("team", namespace="everyone"), episodes("log")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One server and one browser for all the tests, each of which has a user of its own."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    path = tmp_path_factory.mktemp("site") / "memory.db"
    command = [Path(sys.executable).with_name("crux-memory"), "inspect", "--store", path]
    with memory("app", store=path, namespace="user:{id}", blocks=[known, team, log]) as app:
        log.record(app.scope(id="first"), "Hello")
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, sync_playwright() as playwright:
            try:
                url = re.search(r"http://127\.0\.0\.1:\d+/\?token=\S+", server.stdout.readline())[0]
                yield app, url, playwright.chromium.launch(executable_path=chromium).new_context()
            finally:
                server.terminate()


@pytest.fixture
def ann(site, request):
    scope = site[0].scope(id=request.node.name)
    log.record(scope, "The boiler is old", at="2020-01-01")
    return scope


@pytest.fixture
def visit(site, ann):
    def open_page(name, more=""):
        page = site[2].new_page()
        page.goto(site[1].replace("/?", f"/{name}?memory=app&namespace={ann.namespace}{more}&"))
        return page

    return open_page


def press(page, number, name):
    """By keyboard, which need not wait for the queue to take clicks again."""
    with page.expect_navigation():
        page.locator("article").nth(number).get_by_role("button", name=name).press("Enter")


def pending(scope):
    return [proposal.content for proposal in scope.proposals.list()]


def test_a_card_and_its_notice_say_what_happens(ann, visit):
    known.propose(ann, "Lives in Berlin", subject="home", at="2024-01-01")
    known.record(ann, "Lives in Paris", subject="home", at="2024-01-02")
    known.propose(ann, "Lives in Rome", subject="home", at="2024-01-03")
    team.propose(ann, "The office shuts at six")
    page = visit("proposals")
    expect(page.locator("article")).to_contain_text(["straight into history", "replaces “Lives in Paris”", "shared"])
    for notice in ("“Lives in Berlin”. It went to history", "in place of “Lives in Paris”", "six”. It is now a fact"):
        press(page, 0, "Approve")
        expect(page.get_by_role("status")).to_contain_text(notice)


def test_a_double_click_decides_one_proposal(ann, visit):
    for number in range(3):
        known.propose(ann, f"Fact {number}")
    page = visit("proposals")
    # Animations are stopped, and the second click finds them at 400 ms, whatever the machine's speed.
    devtools = page.context.new_cdp_session(page)
    devtools.send("Animation.setPlaybackRate", {"playbackRate": 0})
    with page.expect_navigation():
        page.get_by_role("button", name="Approve").first.click()
    assert page.evaluate("document.getAnimations().map(animation => animation.currentTime = 400)") == [400]
    box = page.get_by_role("button", name="Approve").first.bounding_box()
    page.mouse.click(box["x"] + 5, box["y"] + 5)
    page.reload()
    assert pending(ann) == ["Fact 1", "Fact 2"]
    expect(page.get_by_role("status")).to_contain_text("Approved “Fact 0”")


def test_edits_in_other_cards_and_the_page_are_kept(ann, visit):
    for number in range(29):
        known.propose(ann, f"Fact {number}\nof many")
    page = visit("proposals", "&offset=25")
    page.get_by_label("Text").nth(1).fill("Corrected")
    page.get_by_label("Text").nth(2).fill("   ")
    press(page, 0, "Approve")
    expect(page.get_by_role("alert")).to_contain_text("blank")
    assert pending(ann)[25:] == ["Corrected", "Fact 27\nof many", "Fact 28\nof many"] and "offset=25" in page.url
    page.get_by_label("Subject").first.fill("topic")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert (ann.proposals.count(), ann.proposals.list()[25].subject) == (28, "topic")


def test_a_stale_tab_overwrites_and_approves_nothing(ann, visit):
    tea, _, cat = (known.propose(ann, text, subject=text) for text in ("Likes tea", "Likes jazz", "Has a cat"))
    page = visit("proposals")
    ann.proposals.edit(tea.id, "Likes green tea")
    ann.proposals.reject(cat.id)
    known.record(ann, "Hates jazz", subject="Likes jazz", at="2020-01-01")
    page.get_by_label("Text").nth(0).fill("Likes black tea")
    page.get_by_label("Text").nth(2).fill("Has two cats")
    press(page, 1, "Approve")
    expect(page.get_by_role("alert")).to_contain_text(["Likes black tea", "not approved yet", "Has two cats"])
    press(page, 1, "Approve")
    assert pending(ann) == ["Likes green tea"] and [fact.content for fact in known.list(ann)] == ["Likes jazz"]


def test_the_playground_takes_a_conversation_and_answers_why_not(ann, visit):
    log.record(ann, "How many loaves can you bake?", role="assistant")
    log.record(ann, "About sixty", role="user")
    before, page = list(export_store(ann.store)), visit("playground")
    page.get_by_label("Query").fill("And my loaves?")
    page.get_by_text("Add the conversation").click()
    page.get_by_label("Earlier messages").fill("User: The boiler is old\nassistant: Sorry to hear it")
    page.get_by_label("Why not").fill("boiler")
    page.get_by_role("button", name="Ask").click()
    expect(page.get_by_label("Answers")).to_contain_text("Is already in the conversation")
    expect(page.locator(".row", has_text="About sixty").last).to_contain_text("a message that mentions “loaves”")
    expect(page.locator("mark")).to_have_text(["loaves"])
    assert list(export_store(ann.store)) == before


def test_requests_to_pin_and_retract(ann, visit):
    nuts, cat, car = known.record_many(ann, ["Allergic to nuts", "Has a cat", "Has a car"])
    ann.atomically(lambda: [known.request(ann, *one) for one in (("pin", nuts), ("retract", cat), ("pin", car))])
    known.record(ann, "Has a bike", replaces=car.id)
    page = visit("proposals")
    expect(page.locator("article")).to_contain_text(
        ["first in every prompt", "retracts “Has a cat”", "changes nothing"]
    )
    for notice in ("now pinned", "now in history", "nothing changed"):
        press(page, 0, "Approve")
        expect(page.get_by_role("status")).to_contain_text(notice)
    assert {fact.content: fact.pinned for fact in known.list(ann)} == {"Allergic to nuts": True, "Has a bike": False}
