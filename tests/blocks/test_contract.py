"""What the author of a custom block can count on."""

import contextlib
import contextvars
import dataclasses
import enum
import inspect
import json
import pydoc
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from typing import Literal

import attrs
import pytest
from click.testing import CliRunner
from starlette.testclient import TestClient

from crux_memory import (
    BaseBlock,
    Block,
    Entry,
    InvalidInput,
    Policy,
    Scope,
    SideShelf,
    StoreError,
    episodes,
    facts,
    procedures,
    recent_messages,
    task_episodes,
    working_state,
)
from crux_memory.cli import main
from crux_memory.composer.stored_memory import stored_memory
from crux_memory.inspector import make_app
from crux_memory.stores import SQLiteStore

log = episodes()
HIDING = Policy(redact=lambda text: text.replace("secret", "***"))


def say(scope, text):
    return scope.capture([{"role": "user", "content": text}])[0]


class Mood(enum.StrEnum):
    SECRETIVE = "secretive"


@dataclasses.dataclass(frozen=True)
class Place:
    street: str


class Loan(Entry, frozen=True, kw_only=True):
    task: str = ""
    outcome: str = ""
    due: date | None = None
    places: tuple[Place, ...] = ()
    kind: Literal["open", "secret"] = "open"
    mood: Mood | None = None
    parent_id: str = ""

    verbatim = ("parent_id",)

    def labels(self):
        return [self.task]


class Loans(Block[Loan]):
    returned = SideShelf(Loan)


SECRETS = {"task": "secret task", "outcome": "secret end", "places": [{"street": "secret lane"}]}
HIDDEN = {"task": "*** task", "outcome": "*** end", "places": (Place("*** lane"),)}


def test_a_typed_block_takes_and_returns_its_own_type(compose):
    loans = Loans()
    ann = compose(loans).scope(user="ann")
    (loan,) = loans.record_many(ann, [{"content": "Lent the drill", "task": "shelves", "due": "2026-05-01"}])
    assert type(loan) is Loan and loan.due == date(2026, 5, 1)
    assert loans.list(ann) == [loans.recall(ann, "drill")[0].entry] == [loan]
    for bad in ({"due": "soon"}, {"task": 7}, {"kind": "lost"}, {"colour": "red"}, {"task": object()}):
        with pytest.raises(InvalidInput):
            loans.record(ann, "Lent the saw", **bad)
    with pytest.raises(InvalidInput):
        loans.update(ann, loan.id, lambda loan: loan.replace(task=7))
    assert loans.list(ann) == [loan]


def test_a_policy_redacts_every_text_field_but_those_declared_otherwise(compose):
    ann = compose(Loans(), policy=HIDING).scope(user="ann")
    kept = {"kind": "secret", "mood": Mood.SECRETIVE, "parent_id": "secret-1"}
    for loan in (Loans().record(ann, "x", **SECRETS, **kept), Loans().returned(ann).record("x", **SECRETS, **kept)):
        assert loan == loan.replace(**HIDDEN, **kept)


@pytest.mark.parametrize("shelf", ["entries", "returned", "undeclared", "state", "proposals", "tasks", "history"])
def test_an_import_under_a_policy_keeps_and_redacts_custom_fields(compose, tmp_path, shelf):
    loans = Loans()
    ann = compose(loans).scope(user="ann")
    loans.shelf_of(ann, shelf, Loan).record("A secret loan", due="2026-05-01", **SECRETS)
    ann.export(tmp_path / "file")
    eve = compose(loans, id="careful", policy=HIDING).scope(user="eve")
    assert eve.import_file(tmp_path / "file").added == 1
    (loan,) = loans.shelf_of(eve, shelf, Loan).find("*** task")
    assert loan == loan.replace(content="A *** loan", due=date(2026, 5, 1), **HIDDEN)
    assert "secret" not in "".join(eve.export())


@pytest.mark.parametrize("shelf", ["state", "proposals", "tasks", "waiting", "per thread"])
@pytest.mark.parametrize("is_configured", [True, False])
def test_a_shelf_may_have_the_name_of_one_of_ours(compose, store, shelf, is_configured):
    loans = Loans()
    ann = compose(loans).scope(user="ann") if is_configured else Scope(store, "app", "ann")
    loans.record(ann, "Lent the drill")
    note = loans.shelf_of(ann, shelf, Loan).record("Not JSON")
    found = stored_memory(store, "app")
    found.flush(), ann.clear_thread()
    assert ann.proposals.list() == found.scope_named("ann").proposals.list() == []
    assert "drill" in found.scope_named("ann").render("drill").text
    assert loans.shelf_of(ann, shelf, Loan).newest() == [note] and ann.forget() == 1


class Baskets(BaseBlock):
    items = SideShelf(Entry, per_thread=True, counts=True)
    visits = SideShelf(Entry)
    settings_kept = SideShelf(Entry, name="settings", expires=False)


def test_a_shelf_per_thread(compose, store):
    baskets = Baskets()
    app = compose(baskets)
    monday, friday = (app.scope(user="ann", thread=day) for day in ("monday", "friday"))
    bread, milk = baskets.items(monday).record("Bread"), baskets.items(friday).record("Milk")
    assert (baskets.items(monday).newest(), baskets.items(friday).count()) == ([bread], 1)
    assert baskets.items(friday).get(bread.id) is None and not baskets.items(friday).delete(bread.id)
    with pytest.raises(InvalidInput, match="thread_id"):
        baskets.items(friday).record("Jam", id=bread.id)
    Scope(store, "app", "ann", "monday").clear_thread()  # which knows the block only from the store
    assert baskets.items(monday).all_threads().newest() == [milk]
    app.scope(user="ann").delete(milk.id)
    assert baskets.items(friday).newest() == []


def test_a_sweep_and_the_size_follow_the_declarations(compose, clock):
    baskets = Baskets(retention="1d", max_entries=2)
    app = compose(baskets)
    ann = app.scope(user="ann")
    shelves = [baskets.items(ann), baskets.visits(ann), baskets.settings_kept(ann), baskets.shelf_of(ann, "x", Entry)]
    for shelf in shelves * 3:
        shelf.record("Something")
    assert app.sweep(dry_run=True) == app.sweep() == {"baskets": 1} and "2 stored" in ann._repr_html_()
    clock.advance(days=2)
    assert app.sweep() == {"baskets": 8} and [shelf.count() for shelf in shelves] == [0, 0, 3, 0]


def test_a_write_outside_a_step_is_stored_even_under_optimisation(python, path):
    code = """
        import sys
        from crux_memory import BaseBlock, Entry, Scope
        shelf = lambda: BaseBlock().shelf_of(Scope(sys.argv[1], "app", "ann"), "notes", Entry)
        shelf().put(shelf().record("One", id="1").replace(id="2"))
        print(shelf().remove("1"), shelf().count())
    """
    assert python(code, path, PYTHONOPTIMIZE="1") == "True 1\n"


class Rolling(BaseBlock):
    """Keeps all that was said in one entry, which it reads and writes in its capture or in its slow work."""

    summaries = SideShelf(Entry)
    is_slow = False

    def capture(self, scope, turn):
        self.queue(scope, turn) if self.is_slow else self.process(scope, turn)

    def process(self, scope, turn):
        old = self.summaries(scope).newest(1)
        if not old:
            self.all_have_read.wait(20)
        self.summaries(scope).record(" ".join([*(one.content for one in old), turn[0].content]), id="summary")


@pytest.mark.every_store
@pytest.mark.parametrize("slow", [False, True])
def test_a_rolling_summary_loses_none_of_four_concurrent_turns(compose, slow):
    rolling = type("Rolling", (Rolling,), {"is_slow": slow, "all_have_read": threading.Barrier(4)})()
    ann = compose(log, rolling).scope(user="ann")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda word: say(ann, word), "abcd"))
    assert sorted(rolling.summaries(ann).get("summary").content.split()) == list("abcd") and log.count(ann) == 4


def test_slow_work_may_be_async_and_writes_nothing_if_it_fails(compose):
    class Twice(Block):
        failures = [KeyError, KeyError]

        def capture(self, scope, turn):
            self.queue(scope, turn)

        async def process(self, scope, turn):
            await self.arecord(scope, turn.text)
            if self.failures:
                raise self.failures.pop()

    app = compose(twice := Twice())
    say(ann := app.scope(user="ann"), "Hi")
    assert twice.count(ann) == 0
    app.flush()
    assert twice.count(ann) == 1


def test_work_queued_in_a_transaction_that_fails_never_runs(compose):
    turns = []
    app = compose(facts(extract=lambda turn: turns.append(turn) or []))
    with pytest.raises(KeyError), app.scope(user="ann").transaction():
        say(app.scope(user="ann"), "Some news")
        raise KeyError
    app.flush()
    assert not turns


@pytest.fixture
def mirror():
    class Mirror(Block):
        heard, is_down = [], []
        drafts = SideShelf(Entry, per_thread=True)

        def on_remove(self, scope, ids, reason):
            if self.is_down:
                raise ConnectionError
            self.heard.append((scope.namespace, reason, sorted(ids)))

    return Mirror(max_entries=3)


def test_a_block_hears_of_every_removal(compose, mirror):
    app = compose(log, mirror)
    ann = app.scope(user="ann")
    mirror.record_many(ann, [{"content": id, "id": id} for id in "abcdefg"])
    mirror.record(ann, "Drawn", id="h", sources=[(source := say(ann, "Hi")).id])
    mirror.drafts(ann).record("Draft", id="i")
    with pytest.raises(KeyError), ann.transaction():
        mirror.delete(ann, "a")
        raise KeyError
    with ann.transaction():
        mirror.delete(ann, "a")
        contextvars.Context().run(facts().record, ann, "A rival, so that the step runs again")
    ann.delete("b"), ann.delete(source.id), app.sweep(), ann.clear_thread(), ann.forget()
    reasons = {"a": "delete", "b": "delete", "h": "derived", "cd": "evict", "i": "clear", "efg": "forget"}
    assert mirror.heard == [("ann", reason, list(ids)) for ids, reason in reasons.items()]


def test_what_it_could_not_hear_waits_for_flush(compose, store, mirror):
    app = compose(mirror)
    ann = app.scope(user="ann")
    mirror.record_many(ann, [{"content": id, "id": id} for id in "abcd"])
    Scope(store, "app", "ann").delete("a")
    mirror.is_down.append(True)
    ann.delete("b")
    for call in (app.flush, ann.forget):
        with pytest.raises(ConnectionError):
            call()
    assert mirror.count(ann) == 2
    mirror.is_down.clear()
    app.flush(), app.flush()
    Scope(store, "app", "ann").delete("c")
    ann.forget()
    assert mirror.heard == [("ann", "delete", ["a", "b"]), ("ann", "forget", ["c", "d"])]


def offering(*offers, **attributes):
    def section(self, scope, query):
        for offer in offers:
            if isinstance(offer, Exception):
                raise offer
            yield offer

    return type("Offering", (BaseBlock,), {"section": section, "priority": 99, **attributes})()


@pytest.mark.parametrize("offers", [[KeyError("boom")], ["Shown first", KeyError("boom")], [42]])
def test_a_failing_section_is_logged_reported_and_left_out(compose, caplog, offers):
    ann = compose(offering(*offers), log).scope(user="ann")
    say(ann, "I keep bees")
    prompt = ann.render("bees")
    assert prompt.text.startswith("## Relevant episodes") and "offering" in caplog.text
    assert [bool(section.error) for section in prompt.sections] == [True, False] and prompt.section_tokens[0] == 0
    assert "failed" in prompt._repr_html_()
    with pytest.raises(StoreError):
        compose(offering(StoreError("down"))).scope(user="ann").render()


def test_a_section_may_offer_text_and_have_it_cut(compose):
    long = "word " * 5000
    whole, cut = (compose(offering("## One", long, cuts_to_fit=cuts), tokenizer="bytes") for cuts in (False, True))
    assert whole.scope(user="ann").render(budget=200).text == "## offering\n- \\## One"
    prompt = cut.scope(user="ann").render(budget=200)
    assert prompt.text.endswith("word word …") and 190 < prompt.tokens <= 200


def test_signatures_and_help_show_the_real_defaults():
    @attrs.frozen(kw_only=True)
    class Own(facts):
        most: int = 3
        priority = 55

    def defaults(kind):
        return {name: parameter.default for name, parameter in inspect.signature(kind).parameters.items()}

    for kind in (episodes, procedures, working_state, task_episodes, Own):
        assert defaults(kind) == {name: getattr(kind(), name) for name in defaults(kind)}
        assert f"priority: float = {kind().priority}" in pydoc.render_doc(kind)
        assert "NOTHING" not in pydoc.render_doc(kind)
    assert (defaults(Own)["priority"], defaults(Own)["most"]) == (55, 3) and "embed" not in defaults(working_state)


@pytest.mark.parametrize("kind", [working_state, BaseBlock])
@pytest.mark.parametrize("setting", [{"embed": print}, {"rerank": print}, {"min_score": 1}])
def test_a_setting_that_would_be_ignored_is_refused(kind, setting):
    with pytest.raises(InvalidInput, match="no use for"):
        kind(**setting)


def test_every_read_sends_its_event(compose):
    recent, tasks, known, state = recent_messages(), task_episodes(), facts(), working_state()
    app, events = compose(recent, tasks, known, state), []
    ann = app.scope(user="ann")
    app.subscribe(events.append)
    reads = [recent.list, recent.count, recent.messages, tasks.stats, tasks.patterns, tasks.active, tasks.count]
    reads += [tasks.list, known.list, known.count, known.recall, state.get, lambda scope: known.history(scope, "city")]
    for read in [*reads, lambda scope: scope.proposals.list()]:
        events.clear()
        read(ann)
        assert len(events) == 1, read


def test_a_subclass_of_facts_gets_mem0_imports(compose, tmp_path):
    class Profile(facts):
        pass

    (tmp_path / "mem0.json").write_text(json.dumps({"results": [{"id": "1", "memory": "Keeps bees"}]}))
    ann = compose(log, procedures(), Profile()).scope(user="ann")
    ann.import_file(tmp_path / "mem0.json")
    assert [fact.content for fact in Profile().list(ann)] == ["Keeps bees"]


class Notes(BaseBlock):
    notes = SideShelf(Entry, per_thread=True)

    def capture(self, scope, turn):
        self.queue(scope, turn)

    def process(self, scope, turn):
        self.before(scope, turn)
        self.notes(scope).record(f"A note on {turn[0].content}")


def notes_that(before):
    return type("Notes", (Notes,), {"before": staticmethod(before)})()


def test_clearing_a_thread_stops_its_queued_turns(compose):
    notes = notes_that(lambda scope, turn: contextvars.Context().run(scope.clear_thread))
    app = compose(notes)
    say(ann := app.scope(user="ann", thread="t"), "a secret")
    app.flush()
    assert notes.notes(ann).newest() == []


def test_turns_are_processed_in_order_after_an_outage(compose):
    is_down = [True]
    notes = notes_that(lambda scope, turn: is_down and 1 / 0)
    ann = compose(notes).scope(user="ann")
    say(ann, "Oslo"), is_down.clear(), say(ann, "Rome")
    assert [note.content for note in notes.notes(ann).newest()] == ["A note on Rome", "A note on Oslo"]


def test_a_declined_entry_costs_no_turn_and_jams_no_queue(compose):
    class Tagged(Block):
        def capture(self, scope, turn):
            self.record(scope, f"A note on {turn.text}")

    policy = Policy(should_remember=lambda entry: "note" not in entry.content)
    app = compose(Tagged(), notes_that(print), log, policy=policy)
    say(app.scope(user="ann"), "Hi")
    app.flush()
    assert (log.count(app.scope(user="ann")), Tagged().count(app.scope(user="ann"))) == (1, 0)


def test_after_commit_runs_once_for_what_commits(compose):
    ann, done = compose(log).scope(user="ann"), []
    with pytest.raises(KeyError), ann.transaction():
        ann.after_commit(lambda: done.append("undone"))
        raise KeyError
    with ann.transaction():
        facts().record(ann, "Oslo", subject="city")
        ann.after_commit(lambda: done.append(facts().count(ann)))
        contextvars.Context().run(facts().record, ann, "A rival")
    assert done == [2]


def test_a_late_notice_spares_an_id_that_was_written_again(compose, store, mirror):
    app = compose(mirror)
    mirror.record(ann := app.scope(user="ann"), "Old", id="a")
    Scope(store, "app", "ann").delete("a")
    mirror.record(ann, "New", id="a")
    app.flush()
    assert not any(ids for _, _, ids in mirror.heard)


def test_a_blocks_settings_stay_out_of_logs_and_errors():
    @attrs.frozen(kw_only=True)
    class Keyed(Block):
        key: str = "hunter2"

    assert repr(Keyed()) == "keyed('keyed')"


def test_a_newcomers_mistakes_get_clear_errors(compose):
    class Hasty(Block):
        async def capture(self, scope, turn):
            pass

    ann = compose(Hasty()).scope(user="ann")
    shelf = Loans().returned(ann)
    mistakes = {
        "async": lambda: say(ann, "Hi"),
        "not a valid Loan": lambda: shelf.put(shelf.record("Fine").replace(task=7)),
        "list of some": lambda: notes_that(print).queue(ann, "text"),
        "subclass of Entry": lambda: types.new_class("Odd", (Block[int],)),
        "must be a tuple": lambda: type("Odd", (Entry,), {"verbatim": "parent_id"}),
        "by keyword": lambda: log.record(ann, "Hi", {}),
    }
    for complaint, mistake in mistakes.items():
        with pytest.raises(InvalidInput, match=complaint):
            mistake()


def test_tools_without_the_apps_code_show_its_fields_and_shelves(compose, path):
    with compose(Loans(), store=path) as app:
        loan = Loans().returned(app.scope(user="ann")).record("Lent the drill", task="shelves")
    shown = CliRunner().invoke(main, ["show", loan.id, "--store", str(path), "--namespace", "ann", "--json"])
    assert json.loads(shown.output)["task"] == "shelves"
    with contextlib.closing(SQLiteStore(path)) as opened:
        browser = TestClient(make_app(stored_memory(opened, "app"), "token", 80), base_url="http://localhost")
        place = {"token": "token", "memory": "app", "namespace": "ann", "block": "loans"}
        assert "Lent the drill" in browser.get("/block", params=place | {"shelf": "returned"}).text
        assert "shelves" in browser.get("/entry", params=place | {"id": loan.id}).text
