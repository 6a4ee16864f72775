import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from crux_memory import episodes, export_store, facts, task_episodes, working_state
from crux_memory.records import removal_log

SAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "sample_store.py"))
HOSTILE = (
    """'"></textarea></style><img src=x onerror="document.title='owned'"><script>document.title='owned'</script>"""
)
history, profile, tasks = episodes("history"), facts("profile"), task_episodes("tasks")


@pytest.fixture
def app(path):
    with SAMPLE["fill"](path) as filled:
        yield filled


@pytest.fixture
def url(app, path):
    command = [Path(sys.executable).with_name("crux-memory"), "inspect", "--store", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield re.search(r"http://127\.0\.0\.1:\d+/\?token=\S+", server.stdout.readline())[0]
        server.terminate()


@pytest.fixture
def page(url):
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        opened = browser.new_page(viewport={"width": 390, "height": 800})
        opened.goto(url)
        yield opened
        browser.close()


def follow(page, *names):
    for name in names:
        page.get_by_role("link", name=name).first.click()
    return page.locator("main")


def test_the_playground_shows_the_prompt_its_reasons_and_what_did_not_fit(page, app):
    main = follow(page, "user:mara", "Playground")
    page.get_by_label("Query").fill("How many loaves can the oven do?")
    page.get_by_label("Budget").fill("150")
    page.get_by_role("button", name="Render").click()
    expect(main).to_contain_text("of 150 tokens")
    assert (
        main.locator("pre").inner_text()
        == app.scope(id="mara").render("How many loaves can the oven do?", budget=150).text
    )
    expect(main.locator(".dropped").first).to_contain_text("did not fit")
    numbers = main.locator(".numbers:visible", has_text="sitting_words").first
    numbers.locator("summary").click()
    expect(numbers.get_by_text("sitting_words")).to_be_visible()


def test_proposals_are_edited_approved_and_rejected(page, app):
    main, mara = follow(page, "user:mara", "Proposals"), app.scope(id="mara")
    for text, button, notice in (
        ("Sells out", "Save edit", "Saved"),
        ("Sells out on Saturdays", "Approve", "Approved"),
        (None, "Reject", "Rejected"),
    ):
        card = main.locator("article", has_text="sell out" if text else "three-deck")
        if text:
            card.get_by_label("Text").fill(text)
        card.get_by_role("button", name=button).click()
        expect(page.get_by_role("status")).to_contain_text(notice)
    assert mara.proposals.list() == [] and profile.list(mara)[0].content == "Sells out on Saturdays"


def test_history_tasks_retention_removals_paging_correcting_and_deleting(page, app):
    history.record_many(app.scope(id="mara"), [f"Loaf number {number}" for number in range(30)])
    main = follow(page, "user:mara")
    expect(main.locator(".card", has_text="history")).to_contain_text(
        re.compile(r"kept for 30d.*4 overdue.*evicted 2", re.DOTALL)
    )
    expect(follow(page, "Removals").locator(".chip")).to_have_text(["deleted with its source", "deleted", "evicted"])
    expect(follow(page, "profile", "Can bake 150")).to_contain_text(
        re.compile("about 60 loaves.*three-deck one", re.DOTALL)
    )
    expect(follow(page, "tasks")).to_contain_text("editor → tests")
    expect(follow(page, "Fix orders").locator(".peak")).to_contain_text("Store the cart")
    expect(follow(page, "history", "Next")).to_contain_text("Loaf number 0")
    page.get_by_role("searchbox").fill("sesame")
    page.keyboard.press("Enter")
    expect(main.locator(".row").first).to_contain_text("sesame")

    main.locator(".row a").first.click()
    expect(follow(page, "Read on from here").locator("#here")).to_contain_text("sesame")
    follow(page, "profile", "Runs a small bakery")
    page.get_by_label("Text").fill("Runs two bakeries")
    assert page.get_by_label("Subject").bounding_box()["width"] > 180
    page.get_by_role("button", name="Save correction").click()
    expect(page.get_by_role("status")).to_contain_text("Corrected")
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to the content")).to_be_in_viewport()
    expect(follow(page, "I run a small", "Delete")).to_contain_text("Runs two bakeries")
    page.get_by_role("button", name="Delete for good").click()
    expect(page.get_by_role("status")).to_contain_text("Deleted")
    assert [fact.content for fact in profile.list(app.scope(id="mara"))] == ["Can bake 150 loaves a day"]


def test_hostile_text_stays_text_on_every_page_and_nothing_changes(page, app, url):
    eve = app.scope(id=HOSTILE, thread=HOSTILE)
    source = history.record(eve, HOSTILE, id=HOSTILE, name=HOSTILE, tags=[HOSTILE], metadata={HOSTILE: HOSTILE})
    for text in (HOSTILE, f"{HOSTILE}!"):
        profile.record(eve, text, subject=HOSTILE, sources=[source.id])
    profile.propose(eve, f"{HOSTILE}?", subject=HOSTILE, sources=[source.id])
    working_state("state").set(eve, {HOSTILE: HOSTILE})
    tasks.log_step(eve, tasks.start(eve, HOSTILE, context={HOSTILE: 1}).id, HOSTILE, tool=HOSTILE, output=HOSTILE)
    history.delete(eve, history.record(eve, "x", id=f"{HOSTILE}2").id)
    before, requests = list(export_store(app.store)), []
    page.on("request", lambda request: requests.append(request.url))
    page.reload()
    follow(page, "onerror")
    pending, seen = [page.url], set()
    while pending:
        page.goto(pending.pop())
        assert (
            page.locator("img, script").count() == 0
            and "owned" not in page.title()
            and HOSTILE in page.inner_text("body")
        )
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        links = set(page.eval_on_selector_all("nav a, main a", "links => links.map(link => link.href)")) - seen
        pending += links
        seen |= links
    assert len(seen) > 14 and all(request.startswith((url.partition("/?")[0], "data:")) for request in requests)
    assert list(export_store(app.store)) == before


def test_it_refuses_a_request_that_is_not_its_own(url, app):
    base, _, token = url.partition("/?")
    address = f"{base}/proposals?memory=shop-assistant&namespace=user:mara"
    with httpx.Client(trust_env=False) as client:
        queue = client.get(f"{address}&{token}").text
        form = dict(re.findall(r'name="([\w-]+-0|form_token)" value="(.*?)"', queue)) | {"action": "reject 0"}
        refused = [
            client.get(address),
            client.get(f"{address}&token=é"),
            client.get(url, headers={"Host": "other.example"}),
            client.post(address, data=form),
            client.post(f"{address}&{token}", data=form | {"form_token": "guess"}),
            client.post(f"{address}&{token}", data=form, headers={"Origin": "http://other.example"}),
        ]
        assert [(reply.status_code, "Saturdays" in reply.text) for reply in refused] == [(403, False)] * 6
        client.get(f"{address}&{token}&action=reject&id={form['id-0']}")
        assert len(app.scope(id="mara").proposals.list()) == 2
        assert [client.post(f"{address}&{token}", data=form).status_code for _ in range(2)] == [303, 303]
        assert len(app.scope(id="mara").proposals.list()) == 1
        assert [
            client.get(f"{address}&{token}&{bad}").status_code for bad in ("offset=-1", "namespace=x", "memory=")
        ] == [400, 404, 400]


def test_the_log_of_removals_is_bounded_holds_no_content_and_goes_with_forget(compose, store):
    ann = compose(history).scope(user="ann")
    for entry in history.record_many(ann, ["secret"] * 250):
        history.delete(ann, entry.id)
    with ann.transaction():
        for entry in history.record_many(ann, ["secret"] * 50):
            history.evict(ann, entry.id)
    found = removal_log.removals(store, "app", "ann")
    assert [(one.op, one.count) for one in found[:2]] == [("evict", 50), ("delete", 1)] and "secret" not in repr(found)
    assert [found.size for at, found in store.partitions("app", "ann").items() if at.kind == "removals"] == [
        removal_log.KEPT
    ]
    ann.forget()
    assert not store.partitions("app", "ann")
