import itertools
import runpy
import warnings
from pathlib import Path

import attrs
import pytest

from crux_memory import (
    BaseBlock,
    Block,
    Entry,
    SideShelf,
    episodes,
    facts,
    procedures,
    recent_messages,
    reflections,
    task_episodes,
    working_state,
)
from crux_memory.stores import Drop, InMemoryStore, SQLiteStore
from crux_memory.testing import STORE_CHECKS, check_block, check_store


@pytest.mark.parametrize(
    "kind", [Block, BaseBlock, episodes, facts, procedures, recent_messages, reflections, task_episodes, working_state]
)
@pytest.mark.filterwarnings("ignore:.* captured nothing")  # facts and tasks capture only what a model gives them
def test_our_blocks_conform(kind):
    check_block(kind())


@pytest.mark.parametrize("write", ["auto", "propose"])
def test_facts_conform_with_an_extractor(write):
    check_block(facts(extract=lambda turn: [f"Said that {turn[0].content}"], write=write))


def test_the_example_block_conforms_and_captures(capsys):
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "custom_block.py"), run_name="__main__")
    check_block(
        example["Promises"](), [f"I will {deed}." for deed in ("descale kettles", "count hives", "book trains")]
    )
    assert capsys.readouterr().out == "## Promises made\n- I'll send the invoice on Friday.\n"


@pytest.mark.every_store
@pytest.mark.parametrize("check", STORE_CHECKS)
def test_our_stores_conform(store, check):
    check(store)


def test_check_store_takes_a_factory(tmp_path):
    numbers = itertools.count()
    check_store(lambda: SQLiteStore(tmp_path / f"{next(numbers)}.db"))


class Caching(Block):
    hits = {}

    def recall(self, scope, query=None, **options):
        return self.hits.setdefault(query, super().recall(scope, query, **options))


class Unfiltered(Block):
    def recall(self, scope, query=None, *, limit=10, **options):
        return super().recall(scope, query, limit=limit)


class Anonymous(Block):
    def record(self, scope, content, *, id=None, **fields):
        return super().record(scope, content, **fields)


class Sourceless(Block):
    def capture(self, scope, turn):
        self.record(scope, turn.text)


class Hoarding(Block):
    def evict(self, scope, id, **gc):
        self.get(scope, id)


class Tally(BaseBlock):
    counts = SideShelf(Entry)

    def read(self, scope):
        return self.counts(scope).get("turns")

    def capture(self, scope, turn):
        old = self.read(scope)
        self.counts(scope).record(str(int(old.content if old else 0) + 1), id="turns")


class Racy(Tally):
    def read(self, scope):
        return scope.unguarded(lambda: self.counts(scope).get("turns"))


class Immortal(BaseBlock):
    copies = SideShelf(Entry, expires=False)

    def capture(self, scope, turn):
        self.copies(scope).record(turn.text, sources=[message.id for message in turn])


class Unscreened(Block):
    copies = SideShelf(Entry)

    def record(self, scope, content, **fields):
        with scope.transaction():
            entry = super().record(scope, content, **fields)
            self.copies(scope).put(entry.replace(content=content))
        return entry


class Picky(Block):
    def on_import(self, scope, shelf, entry):
        return "skip" if "Bees" in entry.content else "write"


class Mute(BaseBlock):
    def section(self, scope, query):
        raise KeyError


class Stalled(BaseBlock):
    def capture(self, scope, turn):
        self.queue(scope, turn)

    def process(self, scope, turn):
        raise KeyError


class Unchained(BaseBlock):
    summaries = SideShelf(Entry)

    def capture(self, scope, turn):
        old = self.summaries(scope).get("summary")
        text = f"{old.content if old else ''} {turn.text}"
        self.summaries(scope).record(text, id="summary", sources=[message.id for message in turn])


def test_a_block_that_reads_and_writes_in_its_capture_conforms():
    check_block(Tally())


@pytest.mark.parametrize(
    ("kind", "complaint"),
    [
        (Unchained, "lacks it among its sources"),
        (Racy, "racing captures"),
        (Immortal, "keeps to retention"),
        (Unscreened, "policy runs before storing"),
        (Picky, "export imports whole"),
        (Mute, "section raised KeyError"),
        (Stalled, "slow work"),
        (Caching, "never sees another"),
        (Unfiltered, "applies filters"),
        (Anonymous, "retry"),
        (Hoarding, "evict remove"),
        (Sourceless, "deleting a message"),
    ],
)
def test_a_broken_block_is_caught(kind, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_block(kind())


class Trusting(InMemoryStore):
    def commit(self, writes, expected):
        super().commit(writes, {})


class Piecemeal(InMemoryStore):
    def commit(self, writes, expected):
        for write in writes:
            super().commit([write], expected)


class Clinging(InMemoryStore):
    def commit(self, writes, expected):
        super().commit([write for write in writes if not isinstance(write, Drop)], expected)


class Forgetful(InMemoryStore):
    def changes(self, partition, cursor):
        return super().changes(partition, cursor)._replace(removed=())


@pytest.mark.parametrize(
    ("kind", "complaint"),
    [(Trusting, "expectations"), (Piecemeal, "all or nothing"), (Clinging, "a drop"), (Forgetful, "changes tell")],
)
def test_a_broken_store_is_caught(kind, complaint):
    with pytest.raises(AssertionError, match=complaint):
        check_store(kind)


def test_a_slotted_block_keeps_its_class_defaults():
    @attrs.frozen(kw_only=True)
    class Own(episodes):
        most: int = 3
        priority = 55

    assert (Own().priority, Own().title, Own(priority=1).priority) == (55, "Relevant episodes", 1)

    class Both(attrs.frozen(slots=False)(type("Mixin", (Block,), {})), facts):
        pass

    assert (Both().priority, Both(title=None).title) == (70, None)
    Both.priority = 7
    assert Both().priority == 7


def test_samples_that_a_block_captures_nothing_of_are_reported():
    class Questions(Block):
        def capture(self, scope, turn):
            self.record_many(scope, [{"content": one.content, "sources": [one.id]} for one in turn if "?" in one.text])

    with pytest.warns(UserWarning, match="captured nothing"):
        check_block(Questions())
    with warnings.catch_warnings(action="error", category=UserWarning):
        check_block(Questions(), ["Is the shop open?", "Do parcels fly?", "Which plan suits bakers?"])
