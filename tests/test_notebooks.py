import re
from datetime import UTC, datetime
from html.parser import HTMLParser
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient

from crux_memory import InvalidInput, episodes, facts, task_episodes

log, known, tasks = episodes(), facts(), task_episodes()
HOSTILE = '<img src=x onerror="alert(1)"></style>{{ 7 * 7 }}'


def test_the_tour_runs_in_a_real_kernel():
    notebook = nbformat.read(Path(__file__).parents[1] / "examples" / "tour.ipynb", 4)
    NotebookClient(notebook, timeout=120).execute()
    shown = [cell.outputs[-1].data["text/html"] for cell in notebook.cells if cell.cell_type == "code"]
    wanted = ["kept for 90d", "4 stored", "answers_words", "did not fit", "★ breakthrough", "<table", "Bought seeds"]
    assert [text for text, html in zip(wanted, shown, strict=True) if text not in html] == []
    assert shown[2].index("Every single day") < shown[2].index("The leaves")


def test_choosing_settings_runs_in_a_real_kernel():
    notebook = nbformat.read(Path(__file__).parents[1] / "examples" / "choosing_settings.ipynb", 4)
    long_job = "from crux_memory.support import progress\nprogress._QUIET_SECONDS = 0\n"
    long_job += "with progress.shown('Job') as advance:\n    advance(0.5)"
    notebook.cells.append(nbformat.v4.new_code_cell(long_job))
    NotebookClient(notebook, timeout=120).execute()
    *cells, job = [cell for cell in notebook.cells if cell.cell_type == "code"]
    shown = [cell.outputs[-1].data["text/html"] for cell in cells]
    wanted = ["channel", "evidence", "<svg", "did not fit", "no match", "more evidence", "<svg", "puppy", "reason_"]
    assert [text for text, html in zip(wanted, shown, strict=True) if text not in html] == []
    assert not [output for cell in cells for output in cell.outputs if output.output_type == "stream"]
    assert [output.data["text/html"] for output in job.outputs] == [""]  # a bar was drawn, and then cleared


def test_every_view_escapes_stored_text_and_has_a_short_repr(compose):
    app = compose(log, known, tasks, id=HOSTILE)
    ann, long = app.scope(user=HOSTILE, thread=HOSTILE), f"{HOSTILE} " * 50
    log.record_many(ann, [{"content": long, "name": HOSTILE, "tags": [HOSTILE]}] * 60)
    known.record(ann, HOSTILE, subject=HOSTILE)
    with tasks.track(ann, long, type=HOSTILE, tags=[HOSTILE]) as task:
        task.log_step(HOSTILE, tool=HOSTILE, output=HOSTILE)
        task.log_decision(HOSTILE, rationale=HOSTILE)
        task.complete("failure", verdict=HOSTILE, insights=[HOSTILE])
    hits = log.recall(ann, "alert", limit=60)
    for value in (
        app,
        ann,
        hits,
        hits[:2],
        hits[0],
        log.list(ann),
        known.list(ann)[0],
        ann.render("alert", budget=400),
        tasks.get(ann, task.id),
    ):
        tags, parser = set(), HTMLParser()
        parser.handle_starttag = lambda tag, attributes, tags=tags: tags.add(tag)
        parser.feed(html := value._repr_html_())
        assert "img" not in tags and "&lt;img" in html and html.count("</style>") == 1
        assert len(repr(value)) < 500 and not re.search(r"https?:", html)


def test_to_and_from_pandas(compose, clock):
    ann = compose(log).scope(user="ann")
    stamp = pd.Timestamp("2026-03-01 10:00:00.000000001+01:00")
    frame = pd.DataFrame(
        {
            "content": ["Repotted the fig", "Bought seeds"],
            "at": [stamp, pd.NaT],
            "name": pd.array(["Ann", None], "string"),
            "role": ["user", float("nan")],
            "metadata": [{"on": stamp, "none": pd.NaT, "unknown": pd.NA}, None],
        }
    )
    for items in (frame, frame.to_dict("records")):
        first, second = log.record_many(ann, items)
        assert (first.at, second.at, second.name, second.role) == (
            datetime(2026, 3, 1, 9, tzinfo=UTC),
            clock.now,
            None,
            None,
        )
        assert first.metadata == {"on": "2026-03-01T10:00:00+01:00", "none": None, "unknown": None}
    found = log.recall(ann, "fig").to_pandas()
    assert (
        list(found.content) == ["Repotted the fig"] * 2 and found.score.min() > 0 and found["at"].dt.year.max() == 2026
    )
    assert len(log.list(ann).to_pandas()) == 4 and "content" in log.list(ann, limit=0).to_pandas()
    with pytest.raises(InvalidInput, match=r"item 1.*content"):
        log.record_many(ann, pd.DataFrame({"content": ["x", None]}))


def test_past_facts_and_proposals_do_not_look_current(compose):
    ann = compose(known).scope(user="ann")
    for employer in ("Initech", "Globex"):
        known.record(ann, f"Works at {employer}", subject="employer", pinned=True)
    proposal = known.propose(ann, "Works at Hooli", subject="employer")
    current, past = known.history(ann, "employer")
    assert ("Held until" in current._repr_html_(), "Held until" in past._repr_html_()) == (False, True)
    shown = ann.proposals.list()._repr_html_()
    assert proposal.id in shown and "retire the pinned “<bdi>Works at Globex" in shown
