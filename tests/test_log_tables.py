"""`record_many` takes real log tables, and what `to_pandas` gives."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

from crux_memory import Block, Entry, InvalidInput, episodes, facts, task_episodes

log, known, tasks = episodes(), facts(), task_episodes()


@pytest.mark.parametrize("block", [log, known, tasks], ids=repr)
def test_a_log_with_numbers_gaps_and_other_columns(compose, block):
    ann = compose(block).scope(user="ann", thread="own")
    table = pd.DataFrame({"id": [1, 2], "content": ["a", "b"], "thread": [7, None], "score": [None, 4]})
    with pytest.raises(InvalidInput, match=r"\['score'\].*to_metadata=True"):
        block.record_many(ann, table)
    assert block.count(ann) == 0
    first, second = block.record_many(ann, table.set_index("id"), to_metadata=True)
    assert (first.id, first.thread, second.thread, str(second.metadata)) == ("1", "7", "own", "{'score': 4}")


def test_numpy_values_and_ids_that_have_lost_digits(compose):
    ann = compose(log).scope(user="ann")
    row = {"content": "a", "id": np.int32(5), "at": np.datetime64("2026-03-15", "ns"), "name": np.float32("nan")}
    (entry,) = log.record_many(ann, [row])
    assert (entry.id, entry.at.month, entry.name) == ("5", 3, None)
    with pytest.raises(InvalidInput, match="lost digits"):
        log.record_many(ann, [{"content": "b", "id": float(2**60)}])


def test_entries_hits_and_facts_come_back_whole(compose, clock):
    app = compose(log, known)
    ann, ben, cy = (app.scope(user=name) for name in ("ann", "ben", "cy"))
    log.record_many(ann, [{"content": f"fig {n}", "thread": "t", "tags": ["x"], "metadata": {"n": n}} for n in (1, 2)])
    known.record(ann, "Lives in Paris", subject="home", pinned=True)
    clock.advance(days=1)
    for source in log.list(ann):
        known.record(ann, "Lives in Berlin", subject="home", sources=[source.id])
    clock.advance(days=1)
    assert log.record_many(ben, log.list(ann).to_pandas()) == log.list(ben) == log.list(ann)
    known.record_many(ben, known.history(ann, "home").to_pandas())
    assert known.history(ben, "home") == known.history(ann, "home") and known.count(ben) == 1
    hits = log.recall(ann, "fig")
    table = hits.to_pandas()
    assert list(table.filter(like="reason_").sum(axis=1)) == pytest.approx(list(table.score))
    assert log.record_many(cy, table) == [hit.entry for hit in hits]


def test_task_figures_are_tables_without_ids(compose):
    ann = compose(tasks).scope(user="ann")
    with tasks.track(ann, "Fix it") as task:
        task.log_step("Look", tool="<grep>")
        task.complete("success")
    patterns = tasks.patterns(ann, limit=3)
    assert "&lt;grep&gt;" in patterns._repr_html_() and task.id not in patterns._repr_html_() + repr(patterns)
    assert list(patterns.to_pandas().success_rate) == [1] and "<td>1</td>" in tasks.stats(ann)._repr_html_()


class Loan(Entry, frozen=True, kw_only=True):
    book: str = ""
    returned_at: datetime | None = None


class Loans(Block[Loan]):
    name_fields = (*Block.name_fields, "book")
    state_fields = ("returned_at",)


def test_a_block_says_which_columns_are_names_and_which_are_state(compose):
    loans = Loans()
    ann = compose(loans).scope(user="ann", timezone="Asia/Tokyo")
    (loan,) = loans.record_many(ann, [{"content": "Emma", "book": 7, "returned_at": "2026-03-15T09:00:00"}])
    assert (loan.book, loan.returned_at) == ("7", datetime(2026, 3, 15, tzinfo=UTC))


class Bill(Entry, frozen=True, kw_only=True):
    due: datetime | None = None
    grace: timedelta | None = None
    receipt: int | None = None
    is_paid: bool | None = True
    copies: int | None = 1
    reasons: str = ""


class Bills(Block[Bill]):
    pass


@pytest.mark.parametrize("read", [lambda bills, ann: bills.list(ann), lambda bills, ann: bills.recall(ann, "bill")])
def test_custom_fields_come_back_from_a_table_as_they_were(compose, read):
    bills = Bills()
    ann, ben = (compose(bills).scope(user=user) for user in ("ann", "ben"))
    due = datetime(2026, 5, 1, tzinfo=UTC)
    bills.record(ann, "Gas bill", due=due, grace=timedelta(3), receipt=2**53 + 1, copies=np.int64(2), reasons="winter")
    unknown = bills.record(ann, "Water bill", is_paid=None, copies=None)
    assert (unknown.is_paid, unknown.copies) == (None, None)
    bills.record_many(ben, read(bills, ann).to_pandas())
    assert {bill.id: bill for bill in bills.list(ben)} == {bill.id: bill for bill in bills.list(ann)}
