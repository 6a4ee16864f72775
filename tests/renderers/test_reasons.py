import pickle

import pytest

from crux_memory import BaseBlock, Offered, episodes, facts, memory, recent_messages, working_state
from crux_memory.recall.reasons.explainer import Explainer

log, known = episodes("log"), facts("known")


def talk(scope, *lines):
    return log.record_many(
        scope, [{"content": line, "role": ["user", "assistant"][number % 2]} for number, line in enumerate(lines)]
    )


def sentences(verdicts):
    return {verdict.entry.content: str(verdict.why) for verdict in verdicts}


def causes(verdicts):
    return {verdict.entry.content: verdict.cause for verdict in verdicts}


@pytest.mark.parametrize(
    ("text", "query", "marks"),
    [
        ("She Keeps bees, 'bees'!", "keeping a bee", ["Keeps", "bees", "bees"]),
        ("I went to Łódź", "go lodz", ["went", "Łódź"]),
        ("My sourdough is flat", "my sourdugh", ["sourdough"]),
        ("Ich habe zwei Katzen", "Katze", ["Katzen"]),
        ("Мы были в Казани", "Казань", ["Казани"]),
        ("下个月搬到成都。", "成都的房子", ["成都"]),
        ("来週、東京タワーへ行く", "タワー", ["タワー"]),
        ("The ﬁrst cafe\u0301 sold ＴＥＡ🍕", "café tea 🍕", ["cafe\u0301", "ＴＥＡ🍕"]),
        ("It cost 1,200.", "1200", ["1,200"]),
        ("Ann said that the oven is hot", "what did she say about the oven?", ["oven"]),
    ],
)
def test_the_words_that_match_are_marked_as_written(compose, text, query, marks):
    ann = compose(log).scope(user="ann")
    log.record(ann, text)
    why = log.recall(ann, query)[0].why
    assert [piece for piece, is_match in why.marked(text) if is_match] == marks
    assert "".join(piece for piece, _ in why.marked(text)) == text and f"“{marks[0]}”" in str(why)


def test_a_neighbour_is_named_only_for_words_that_it_has(compose):
    ann = compose(log).scope(user="ann")
    _, question, answer, _ = talk(ann, "I bake at home", "How many loaves?", "About sixty", "Mind the oven then")
    hits = {hit.entry.id: hit for hit in log.recall(ann, "loaves oven")}
    assert hits[answer.id].why.clauses[0] == "answers a message that mentions “loaves”"
    assert "answers a message that mentions “loaves”" in str(log.explain(ann, "loaves oven", answer.id)).lower()
    log.delete(ann, question.id)
    assert "loaves" not in str(hits[answer.id].why)


def test_meaning_dates_and_no_match(compose):
    notes = episodes("notes", embed=lambda texts: [[1, 0] if "dog" in t or "puppy" in t else [0, 1] for t in texts])
    ann = compose(log, notes).scope(user="ann")
    notes.record_many(ann, ["my dog", "the boiler"])
    assert ["closest in meaning" in str(hit.why) for hit in notes.recall(ann, "puppy")] == [True, False]
    log.record(ann, "Flew a kite", at="2026-03-10T12:00Z")
    assert str(log.recall(ann, "what happened yesterday?")[0].why) == "Is from the time that the query names."
    assert str(log.recall(ann, "zebra")[0].why) == "Is ranked by its age alone, since nothing matches the query."


def test_a_hit_displays_after_pickling_and_after_its_store_has_closed(path):
    with memory("app", store=path, namespace="ann", blocks=[log]) as app:
        entry = log.record(app.scope(), "<b>Bees</b> swarm")
        (hit,) = log.recall(app.scope(), "bee")
    for one in (hit, pickle.loads(pickle.dumps(hit))):
        assert "&lt;b&gt;<mark>Bees</mark>&lt;/b&gt;" in one._repr_html_() and entry.id in one._repr_html_()


def test_nothing_is_put_into_words_unasked(compose, monkeypatch):
    ann = compose(log).scope(user="ann")
    talk(ann, "I keep bees", "Lovely")
    monkeypatch.setattr(Explainer, "_read", None)
    assert "bees" in ann.render("bees").text and log.recall(ann, "bees")


def test_every_shown_entry_has_its_reason(compose):
    class Notices(BaseBlock):
        def section(self, scope, query):
            yield "The shop is shut"
            yield Offered(known.draft_entry(scope, "Pay rent"), reason="is due today")

    state = working_state("state")
    ann = compose(state, known, log, Notices("notices")).scope(user="ann")
    state.set(ann, {"goal": "menu", "step": 2})
    known.record(ann, "Allergic to nuts", pinned=True)
    known.record(ann, "Likes jazz")
    talk(ann, "Which day suits?", "Book the dentist for Monday", "Actually, make it Friday", "Done")
    prompt = ann.render("When is my dentist?")
    found = sentences(prompt.shown())
    assert list(found) == [entry.content for section in prompt.sections for entry in section.entries]
    for content, part in {
        "goal: menu": "working state",
        "step: 2": "working state",
        "Allergic to nuts": "pinned",
        "Likes jazz": "background",
        "The shop is shut": "the block “notices”",
        "Pay rent": "Is due today.",
        "Which day suits?": "the message that “Book the dentist for Monday” answers",
        "Actually, make it Friday": "later change to “Book the dentist for Monday”",
    }.items():
        assert part in found[content]
    assert "due today" not in prompt.text


def test_budget_limit_and_filters(compose):
    few, picky, hidden = facts("few", limit=1), episodes("picky", min_score=50), facts("hidden", render=False)
    ann = compose(few, picky, hidden, known).scope(user="ann")
    few.record_many(ann, ["Likes green tea", "Owns a kettle"])
    picky.record(ann, "Tea at noon")
    secret = hidden.record(ann, "Hoards tea")
    known.propose(ann, "Grows mint")
    prompt = ann.render("tea", budget=60)
    assert causes(prompt.left_out()) == {"Owns a kettle": "limit", "Tea at noon": "filtered"}
    assert causes(ann.render("tea", budget=1).why_not("green")) == {"Likes green tea": "budget"}
    assert "min_score" in sentences(prompt.left_out())["Tea at noon"]
    assert causes(prompt.why_not(secret.id)) == {"Hoards tea": "filtered"}
    assert "Awaits review" in sentences(prompt.why_not("mint"))["Grows mint"]
    assert causes(prompt.why_not("green tea")) == {"Likes green tea": None}
    assert prompt.why_not("zeppelin") == prompt.why_not(" ") == prompt.why_not("a\nb " * 300) == []


def test_repeats_no_match_small_talk_and_the_conversation(compose, clock):
    ann = compose(log).scope(user="ann")
    (boiler,) = talk(ann, "The boiler is old")
    for _ in range(2):
        clock.advance(days=1)
        talk(ann, "I keep bees on the roof")
    assert causes(ann.render("my bees").left_out()) == {"I keep bees on the roof": "repeat"}
    assert causes(ann.render("my bees").why_not(boiler.id)) == {"The boiler is old": "weak"}
    assert "small talk" in str(ann.render("thanks!").why_not("boiler")[0].why)
    messages = [{"role": "user", "content": "The boiler is old"}, {"role": "assistant", "content": "Oh"}]
    prompt = ann.prepare([*messages, {"role": "user", "content": "Should I replace my boiler?"}]).prompt
    assert causes(prompt.why_not("boiler")) == {"The boiler is old": "known"}


def test_a_turn_that_another_section_shows(compose):
    ann = compose(recent_messages("window"), log).scope(user="ann")
    ann.capture([{"role": "user", "content": "I keep bees"}])
    (left_out,) = ann.render("my bees").left_out()
    assert (left_out.block, left_out.cause) == ("log", "repeat") and "“Recent messages”" in str(left_out.why)


def test_displaying_a_prompt_searches_nothing(compose):
    app, events = compose(log), []
    talk(app.scope(user="ann"), "I keep bees", "Lovely")
    prompt = app.scope(user="ann").render("bees")
    app.subscribe(events.append)
    assert "<mark>bees</mark>" in prompt._repr_html_() and not events
