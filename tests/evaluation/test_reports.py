"""Why questions fail, how sure a figure is, and how a long run shows its progress."""

import pickle
import sys

import numpy as np
import pandas as pd
import pytest

from crux_memory import InvalidInput, episodes, facts
from crux_memory.evaluation import compare, evaluate, histories_from, intervals
from crux_memory.support import progress

SAID = [*(f"My goats ate hay in barn {n}" for n in range(120)), "I saw a barn", "The boiler is <img> fixed"]


def asking(question, position):
    turns = [{"role": "user", "content": text, "at": "2026-03-01T10:00Z"} for text in SAID]
    return [{"turns": turns, "questions": [{"question": question, "evidence": [position], "kind": "<img>"}]}]


@pytest.mark.parametrize(
    ("question", "position", "block", "cause"),
    [
        ("Is my boiler fixed?", 121, episodes(), "did not fit"),
        ("Which hay did my goats eat in the barn?", 120, episodes(), "ranked too low"),
        ("Where is my zebra?", 121, episodes(), "no match"),
        ("Is my boiler fixed?", 121, episodes(render=False), "passed over"),
        ("Is my boiler fixed?", 121, facts(), "not kept"),
    ],
)
def test_a_miss_keeps_its_cause(question, position, block, cause):
    result = pickle.loads(pickle.dumps(evaluate(asking(question, position), [block], budget=5)))
    (miss,) = result.worst()[0].misses
    assert (miss.cause, miss.entry.content) == (cause, SAID[position])
    html = result._repr_html_()
    assert cause in html and "<svg" in html and "no intervals" in html and "<img" not in html


def test_comparing_pairs_the_same_questions_and_refuses_others():
    first, second = asking("Is my boiler fixed?", 121), asking("Did I see a barn?", 120)
    none, some = evaluate(first + second, [episodes()], budget=0), evaluate(second + first, [episodes()])
    compared = compare({"none": none, "<img>": some})
    assert compared.difference("<img>").mean == 1 and list(compared.to_pandas().in_prompt) == [0, 1]
    assert "no clear difference" in compared._repr_html_() and "<img" not in compared._repr_html_()
    with pytest.raises(InvalidInput, match="different questions"):
        compare({"both": none, "one": evaluate(first, [episodes()])})


def test_intervals_cover_the_truth_when_a_history_passes_or_fails_together():
    rng, histories = np.random.default_rng(1), [str(n // 20) for n in range(160)]
    shares, changes = [], []
    for _ in range(300):
        one, other = (rng.random((2, 160)) < rng.beta(1, 1, (2, 8)).repeat(20, 1)).astype(float)
        shares.append(intervals.of_shares(one.tolist(), histories))
        changes.append(intervals.of_changes((one - other).tolist(), histories))
    assert 0.92 < np.mean([low <= 0.5 <= high for _, low, high in shares]) < 0.995
    assert 0.92 < np.mean([low <= 0 <= high for _, low, high in changes]) < 0.995


def test_histories_from_tables():
    at = pd.to_datetime(["2026-03-03", "2026-03-01", "2026-03-02", "2026-03-01"])
    log = pd.DataFrame({"id": [3, 1, 2, 1], "user": [5, 5, 5, 6], "content": list("cabd"), "at": at})
    questions = pd.DataFrame({"user": [5, 6], "question": "q", "evidence": ["[1, 2]", 1.0], "at": [at[2], None]})
    first, second = histories_from(log, questions, by="user")
    assert [turn["content"] for turn in first["turns"]] == list("abc") and second["questions"][0]["evidence"] == [0]
    assert first["questions"] == [{"question": "q", "evidence": [0, 1], "after": 2}]
    with pytest.raises(InvalidInput, match="by="):
        histories_from(log, questions)
    with pytest.raises(InvalidInput, match="row 0 of the questions: the log has no id '9'"):
        histories_from(log, questions.assign(evidence=9), by="user")


@pytest.mark.parametrize(("is_terminal", "quiet", "is_shown"), [(True, 0, True), (False, 0, False), (True, 999, False)])
def test_progress_is_for_long_runs_on_a_terminal(monkeypatch, capsys, is_terminal, quiet, is_shown):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", quiet)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    evaluate(asking("boiler", 121), [episodes()])
    printed = capsys.readouterr()
    assert bool(printed.err) == ("Evaluating" in printed.err) == is_shown and not printed.out


def test_a_logs_usual_headings_give_dates_and_threads():
    log = [{"id": 1, "content": "Rye", "speaker": "Åsa", "timestamp": "2020-01-05T10:00Z", "conversation_id": "c"}]
    (turn,) = histories_from(log, [{"question": "Bread?", "evidence": 1}])[0]["turns"]
    assert (turn["name"], turn["at"].year, turn["thread"]) == ("Åsa", 2020, "c")
