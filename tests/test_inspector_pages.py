"""The inspector's pages and forms, served in this process. `test_inspector.py` has them in a browser."""

import html
import re
from datetime import timedelta

import pytest
from starlette.testclient import TestClient

from crux_memory import EmbeddingError, NotFound, episodes, export_store, facts, local_embedder, memory, task_episodes
from crux_memory.inspector import make_app
from crux_memory.records import removal_log

log, profile, tasks = episodes("log"), facts("profile"), task_episodes("tasks")


class Page:
    def __init__(self, client, reply):
        self.client, self.status, self.html = client, reply.status_code, reply.text
        self.main = self.html.partition("<main")[2]
        self.text = " ".join(html.unescape(re.sub("<[^>]*>", " ", self.main)).split())

    def follow(self, name):
        links = re.findall(r'<a [^>]*href="([^"]*)"[^>]*>(.*?)</a>', self.html, re.DOTALL)
        address = next(address for address, label in links if name in label)
        return Page(self.client, self.client.get(html.unescape(address)))

    def submit(self, **fields):
        address = re.search(r'method="post" action="([^"]*)"', self.main)[1]
        hidden = dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', self.main))
        return Page(self.client, self.client.post(html.unescape(address), data=hidden | fields))

    def numbers(self, word):
        return [int(number) for number in re.findall(rf"{word} (\d+)", self.text)]


def browse(app):
    client = TestClient(make_app(app, "secret", 80), "http://localhost")
    here = {"token": "secret", "memory": "app", "namespace": "ann"}
    return lambda page, **params: Page(client, client.get(f"/{page}", params=here | params))


def chat(scope, count, start):
    roles = ["user", "assistant"]
    turns = [{"content": f"Turn {n}", "role": roles[n % 2], "at": start + timedelta(hours=n)} for n in range(count)]
    return log.record_many(scope, turns)


@pytest.mark.every_store
def test_every_page_reads_and_every_form_writes(compose, clock, store):
    app = compose(log, profile, tasks)
    ann, visit = app.scope(user="ann", thread="trip"), browse(app)
    turns = chat(ann, 4, clock.now)
    drawn = profile.record(ann, "Likes kites", sources=[turns[0].id])
    for turn in (turns[0], turns[2]):
        profile.record(ann, "Has a dog", sources=[turn.id])
    profile.propose(ann, "Has a cat")
    task = tasks.start(ann, "Mend the kite")
    clock.advance(hours=9)
    app.sweep()
    before = list(export_store(store))
    for page, params, expected in (
        ("", {}, "ann"),
        ("namespace", {}, "Last sweep"),
        ("threads", {}, "Turn 0"),
        ("thread", {"thread": "trip"}, "4 messages"),
        ("block", {"block": "log", "q": "turn"}, "Turn 3"),
        ("block", {"block": "tasks"}, "timed out"),
        ("entry", {"id": task.id}, "Mend the kite"),
        ("playground", {"q": "kites"}, "Likes kites"),
        ("proposals", {}, "Has a cat"),
        ("removals", {}, "Nothing has been removed"),
        ("delete", {"thread": "trip"}, "Mend the kite"),
    ):
        shown = visit(page, **params)
        assert (shown.status, expected in shown.text) == (200, True), page
    assert [visit("block", block="log", **{name: "\0"}).status for name in ("memory", "shelf")] == [400, 404]
    assert list(export_store(store)) == before

    corrected = visit("entry", id=drawn.id).submit(action="correct", content="Likes botes", subject="hobby")
    assert "Pinned." in corrected.submit(action="pin", content=" Likes\r\nboats ", subject="hobby").text
    fact = profile.get(ann, drawn.id)
    assert (fact.content, fact.subject, fact.pinned) == ("Likes\nboats", "hobby", True)

    preview = visit("entry", id=turns[0].id).follow("Delete")
    assert re.search("What goes.*Likes boats.*What stays.*Has a dog", preview.text)
    assert "Deleted" in preview.submit().text and preview.submit().status == 404
    assert [fact.content for fact in profile.list(ann)] == ["Has a dog"]
    assert "Deleted" in visit("thread", thread="trip").follow("Delete").submit().text
    assert (log.count(ann), profile.count(ann), tasks.count(ann)) == (0, 0, 0)
    ann = app.scope(user="ann")
    ann.forget()
    assert not store.partitions("app", "ann")


@pytest.mark.parametrize("change", ["message", "fact", "step", "text"])
def test_a_stale_confirmation_deletes_nothing(compose, clock, change):
    app = compose(log, profile, tasks)
    ann, visit = app.scope(user="ann", thread="trip"), browse(app)
    first, task = chat(ann, 2, clock.now)[0], tasks.start(ann, "Pack")
    fact = profile.record(ann, "Older")
    target, write, expected = {
        "message": ({"thread": "trip"}, lambda: log.record(ann, "Newer"), "Newer"),
        "fact": ({"id": first.id}, lambda: profile.record(ann, "Newer", sources=[first.id]), "Newer"),
        "step": ({"id": task.id}, lambda: tasks.log_step(ann, task.id, "Fold"), "1 step and 0 decisions"),
        "text": ({"id": fact.id}, lambda: profile.update(ann, fact.id, lambda e: e.replace(content="Newer")), "Newer"),
    }[change]
    stale = visit("delete", **target)
    write()
    before = list(export_store(app.store))
    again = stale.submit()
    assert "Nothing was deleted" in again.text and expected in again.text and list(export_store(app.store)) == before
    log.record(app.scope(user="ann", thread="other"), "This has no bearing on it")
    assert "Deleted" in again.submit().text


def test_a_message_that_arrives_during_the_delete_is_not_taken(compose, clock, store, monkeypatch):
    app = compose(log)
    ann, commit = app.scope(user="ann", thread="trip"), store.commit
    chat(ann, 2, clock.now)
    preview = browse(app)("delete", thread="trip")

    def commit_after_a_rival(*arguments):
        monkeypatch.undo()
        ann.unguarded(lambda: log.record(ann, "Just in time"))
        return commit(*arguments)

    monkeypatch.setattr(store, "commit", commit_after_a_rival)
    assert "Nothing was deleted" in preview.submit().text and log.count(ann) == 3


def test_a_correction_that_is_stale_blank_or_clashing_is_refused_and_its_text_given_back(compose):
    app = compose(profile)
    ann, visit = app.scope(user="ann"), browse(app)
    fact = profile.record(ann, "Lives in Rome", subject="city")
    profile.record(ann, "Is a nurse", subject="job")
    stale = visit("entry", id=fact.id)
    fresh = stale.submit(action="correct", content="Lives in Oslo", subject="city")
    refused = stale.submit(action="correct", content="Lives in Lima", subject="city")
    assert refused.status == 409 and "Oslo" in refused.text and "Lives in Lima" in refused.text
    assert stale.submit(action="pin").status == 409
    assert fresh.submit(action="correct", content=" \r\n").status == 400
    assert fresh.submit(action="correct", content="Is a cook", subject="job").status == 409
    assert profile.get(ann, fact.id) == fact.replace(content="Lives in Oslo")
    profile.record(ann, "Lives in Bern", subject="city")
    assert fresh.submit(action="correct", content="Lives in Lima").status == 409
    assert "Save correction" not in visit("entry", id=fact.id).text


@pytest.mark.parametrize("thread", ["trip", None])
def test_a_conversation_reads_from_the_top_with_a_total_a_jump_and_hits_in_place(compose, clock, thread):
    app = compose(log)
    turns, visit = chat(app.scope(user="ann", thread=thread), 60, clock.now), browse(app)
    log.record(app.scope(user="ann", thread="other"), "Elsewhere", role="user", at=turns[30].at)
    top = visit("threads").follow("Turn 0" if thread else "no thread")
    assert top.numbers("Turn")[-25:] == [*range(25)] and "1 to 25 of 60" in top.text
    assert top.follow("Last").numbers("Turn")[-10:] == [*range(50, 60)]
    assert "13 to 37 of 60" in visit("thread", thread=thread or "", date="2026-03-12").text
    assert "Nothing was said" in visit("thread", thread=thread or "", date="9999-12-31").text
    hit = visit("block", block="log", q="30").follow("30")
    assert hit.numbers("Turn")[-7:] == [*range(27, 34)] and "Elsewhere" not in hit.text
    assert "28 to 52 of 60" in hit.follow("Read on").text


def hits_page_by_page(page, between=lambda: None):
    found = page.numbers("number")
    while "Next" in page.text:
        between()
        page = page.follow("Next")
        found += page.numbers("number")
    return found


def test_a_search_shows_each_hit_once_though_the_ranking_changes_between_pages(compose, clock):
    app = compose(log)
    ann = app.scope(user="ann")
    log.record_many(ann, [f"Kite {'red ' * (n % 7)}number {n}" for n in range(130)])

    def meanwhile():
        clock.advance(days=3)
        log.record(ann, f"Red kite red kite number {log.count(ann)}")

    found = hits_page_by_page(browse(app)("block", block="log", q="red kite"), meanwhile)
    assert len(found) == len(set(found)) and set(found) >= set(range(130))


@pytest.mark.parametrize("kind", ["sqlite", "postgres", "chroma"])
def test_the_pages_with_a_real_embedder(locate, kind):
    notes = facts("notes", embed=local_embedder())
    with memory("app", store=locate(kind), namespace="ann", blocks=[notes]) as app:
        try:
            pet, *_ = notes.record_many(app.scope(), ["I adopted a beagle", *(f"Bill number {n}" for n in range(30))])
        except EmbeddingError as error:
            pytest.skip(f"the model cannot be downloaded: {error}")
        visit = browse(app)
        assert "beagle" in visit("block", block="notes", q="What pet do I have?").text.partition("Bill")[0]
        assert sorted(hits_page_by_page(visit("block", block="notes", q="bill"))) == [*range(30)]
        visit("entry", id=pet.id).submit(action="correct", content="I play the violin")
        assert "violin" in visit("block", block="notes", q="musical instrument").text.partition("Bill")[0]
        assert "violin" in visit("playground", q="musical instrument", budget=40).text


def test_each_namespace_has_its_own_last_sweep_and_overdue_entries_are_marked(compose, clock, store):
    app = compose(episodes("log", retention="1d"))
    for user in ("ann", "cy"):
        log.record(app.scope(user=user), "Old")
    clock.advance(days=2)
    log.record(app.scope(user="ann"), "New")
    app.sweep(namespace="cy")
    app.sweep(dry_run=True)
    app.sweep(namespace="nobody")
    visit = browse(app)
    assert "No sweep recorded" in visit("namespace").text and "evicted 1" in visit("namespace", namespace="cy").text
    assert re.findall("New|Old|overdue", visit("block", block="log").text) == ["New", "Old", "overdue"]
    assert not store.partitions("app", "nobody")


def test_a_sweep_does_not_bring_back_a_user_who_is_forgotten_as_it_is_noted(compose, store, monkeypatch):
    app, commit = compose(log), store.commit
    for user in ("ann", "cy"):
        log.record(app.scope(user=user), "Hello")

    def commit_after_a_forget(*arguments):
        monkeypatch.undo()
        app.scope(user="cy").forget()
        return commit(*arguments)

    monkeypatch.setattr(store, "commit", commit_after_a_forget)
    app.sweep()
    assert not store.partitions("app", "cy") and removal_log.last_sweeps(store, "app", "ann")["log"].evicted == 0


def test_a_history_follows_replaces_from_any_of_its_facts(compose, clock):
    app = compose(profile)
    ann, chain = app.scope(user="ann"), []
    for number, subject in enumerate([None, None, "city", "home"]):
        clock.advance(days=1)
        chain.append(profile.record(ann, f"Home {number}", subject=subject, replaces=chain[-1].id if chain else None))
    for fact in chain:
        assert re.findall(r"Home (\d)", browse(app)("entry", id=fact.id).text.partition("History")[2]) == [*"3210"]
    old, kept = profile.record_many(ann, ["Drives a van", "Cycles"])
    assert profile.versions(ann, kept) == []
    profile.record(ann, "Cycles", replaces=old.id)
    assert [fact.id for fact in profile.versions(ann, kept)] == [kept.id, old.id]


@pytest.mark.parametrize("rule", ["company", "team:{team}"])
def test_a_shared_block_is_in_the_menu_and_its_entries_open(compose, rule):
    rules = facts("rules", namespace=rule)
    app = compose(log, rules)
    ann, visit = app.scope(user="ann", **({"team": "red"} if "{" in rule else {})), browse(app)
    log.record(ann, "Hello")
    fact = rules.record(ann, "Prices are in euros")
    listed = visit("namespace").follow("rules")
    opened = (listed.follow("team:red") if "{" in rule else listed).follow("euros")
    assert "shared" in opened.text and ("{" in rule or visit("entry", id=fact.id).status == 200)
    opened.submit(action="correct", content="Prices are in francs")
    assert rules.get(ann, fact.id).content == "Prices are in francs"
    opened.follow("Delete").submit()
    with pytest.raises(NotFound):
        rules.get(ann, fact.id)


def test_a_task_is_shown_in_full(compose):
    app = compose(tasks)
    ann, visit = app.scope(user="ann"), browse(app)
    parent = tasks.start(ann, "Move house")
    task = tasks.start(ann, "Pack", parent=parent.id)
    tasks.archive(ann, tasks.start(ann, "Find boxes", parent=task.id).id)
    with ann.transaction():
        tasks.log_step(ann, task.id, "Box 1", output=f"{'x' * 500} middle {'x' * 30_000} end")
        for number in range(2, 206):
            tasks.log_step(ann, task.id, f"Box {number}")
    tasks.log_decision(ann, task.id, "A van", alternatives=["A cart"])
    tasks.complete(ann, task.id, "success", artifacts=["list.txt"])
    page = visit("entry", id=task.id)
    assert all(text in page.text for text in ("Move house", "Find boxes", "A cart", "list.txt", "middle"))
    assert "x end" in page.follow("Read the rest").text
    assert page.follow("Next").numbers("Box") == [*range(101, 201)]
    assert "205 steps and 1 decision" in page.follow("Delete").text


def test_a_search_finds_timed_out_and_archived_tasks(compose, clock):
    app = compose(tasks)
    ann, visit = app.scope(user="ann"), browse(app)
    ids = [tasks.start(ann, f"Mend kites number {number}").id for number in range(8)]
    tasks.start(ann, "Bake the bread")
    for id in ids[:2]:
        tasks.complete(ann, id, "success")
    tasks.archive(ann, ids[0])
    clock.advance(hours=2)
    tasks.list(ann, limit=4)  # this stores some of the time-outs
    page = visit("block", block="tasks", q="the kite")
    assert 1 in page.numbers("number") and "bread" not in page.text
    assert sorted(page.follow("Show all").numbers("number")) == [0, *range(2, 8)]


def test_no_parameter_gives_a_server_error_and_errors_keep_the_menu(locate, clock, monkeypatch):
    with memory("app", store=locate("sqlite"), namespace="ann", blocks=[log, tasks], clock=clock) as app:
        (turn,), visit = chat(app.scope(thread="trip"), 1, clock.now), browse(app)
        for page, given, names in (
            ("block", {"block": "log"}, "q offset shelf block memory namespace notice"),
            ("block", {"block": "tasks", "q": "kite"}, "q offset unranked search"),
            ("thread", {"thread": "trip"}, "thread date around offset"),
            ("threads", {}, "offset"),
            ("entry", {"id": turn.id}, "id block"),
            ("delete", {"thread": "trip"}, "id thread shelf"),
            ("playground", {}, "q budget"),
        ):
            for name in names.split():
                for value in (" ", "\0", "999999999", "0001-01-01", "é" * 600):
                    assert visit(page, **given | {name: value}).status < 500, (page, name, value)
        assert "past the end" in visit("block", block="log", offset=500).text
        monkeypatch.setattr(removal_log, "removals", lambda *arguments: 1 / 0)
        for page, status in ((visit("entry", id="gone"), 404), (visit("a/b"), 404), (visit("removals"), 500)):
            assert page.status == status and "Conversations" in page.html


def test_a_threads_preview_names_the_history_that_stays(compose):
    known, said = facts(), episodes()
    app = compose(known, said)
    ann = app.scope(user="ann", thread="move")
    known.record(app.scope(user="ann"), "Lives in Berlin", subject="home", at="2020-01-01")
    known.record(ann, "Lives in Paris", subject="home", sources=[said.record(ann, "I moved", role="user").id])
    preview = browse(app)("delete", thread="move").text
    assert re.search("What goes.*Lives in Paris.*What stays.*Lives in Berlin", preview)
