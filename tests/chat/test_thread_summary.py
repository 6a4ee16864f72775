"""A conversation of any length, within a window."""

import json
import logging
import re
from datetime import UTC, datetime

import pytest
from strict_model import App, StrictModel

from crux_memory import InvalidInput, Policy, episodes, facts, memory, redact_secrets, thread_summary
from crux_memory.blocks.summary.statements import INSTRUCTION, statements_in
from crux_memory.stores import InMemoryStore

RULE = "Never suggest dairy, it makes me ill."
SYSTEM = {"role": "system", "content": "You help with cooking."}
DISHES = ["soup", "risotto", "curry", "bread", "salad", "stew", "noodles", "pie", "tacos", "dumplings", "paella"]


def long_answer(request):
    return f"Here is step {len(str(request)) % 997}. " + "Chop it, salt it and stir it slowly over a low flame. " * 8


def app_with(window=1500, llm=None, thread="t", keeps_prepared=False, store=None, **settings):
    blocks = [facts(), episodes(), thread_summary(window=window, llm=llm)]
    settings.setdefault("clock", lambda: datetime(2026, 5, 1, 12, tzinfo=UTC))
    assistant = memory("app", store=store or InMemoryStore(), namespace="ann", blocks=blocks, **settings)
    return App(assistant.scope(thread=thread), StrictModel(long_answer), keeps_prepared, [SYSTEM])


def chat_on(app, turns):
    for _ in range(turns):
        number = len(app.model.requests)
        app.say(f"How long does {DISHES[number % len(DISHES)]} number {number} take?" + " call" * (number % 7 == 3))


def summary_of(app):
    first = app.model.requests[-1][0]["content"]
    assert "The earlier part of this conversation" in first
    return first.partition("</memory>")[0]


def size(app, request):
    return app.scope.count_tokens(re.sub("[0-9a-f]{64}", "", json.dumps([SYSTEM, *request], ensure_ascii=False)))


def id_of(app, text):
    return next(entry.id for entry in episodes().list(app.scope) if entry.content == text)


def test_a_long_conversation_fits_seldom_changes_and_keeps_its_opening_rule():
    app = app_with(window=8000)
    app.say(RULE)
    chat_on(app, 150)
    assert max(size(app, request) for request in app.model.requests) <= 8000
    assert 0 < len(app.model.rewrites) <= len(app.model.requests) // 5
    assert f"[Fri 2026-05-01] user: {RULE}" in summary_of(app)


@pytest.mark.parametrize("llm", [None, lambda messages: "They cook."], ids=["no model", "model"])
def test_an_app_that_keeps_what_was_prepared_gets_the_same_requests(llm):
    apps = [app_with(llm=llm, keeps_prepared=keeps) for keeps in (False, True)]
    for app in apps:
        app.say(RULE)
        chat_on(app, 25)
    assert apps[0].model.requests == apps[1].model.requests and len(apps[1].messages) < 20


def test_a_short_conversation_is_left_whole():
    app = app_with()
    chat_on(app, 2)
    assert "earlier part" not in app.model.text() and thread_summary(window=1500).count(app.scope) == 0


def test_a_model_keeps_a_running_dated_account(store):
    asked = []

    def llm(messages):
        asked.append(json.loads(messages[0]["content"].partition("\n\n")[2]))
        return f"<think>hm</think>Account {len(asked)}"

    app = app_with(llm=llm, store=store)
    app.say(RULE)
    chat_on(app, 20)
    assert [one["summary"] for one in asked] == ["", *(f"Account {number}" for number in range(1, len(asked)))]
    assert len(asked) > 1 and asked[0]["messages"][0] == {"date": "2026-05-01", "speaker": "user", "text": RULE}
    assert f"Account {len(asked)}" in summary_of(app) and RULE in summary_of(app) and "hm" not in summary_of(app)
    first = next(note for note in thread_summary(window=1500).list(app.scope) if note.content == "Account 1")
    assert id_of(app, RULE) in first.sources


@pytest.mark.parametrize("llm", [lambda messages: 1 / 0, lambda messages: " ", lambda messages: "word " * 9000])
def test_a_bad_model_costs_no_turn_and_no_rule(llm, caplog):
    app = app_with(llm=llm)
    app.say(RULE)
    with caplog.at_level(logging.WARNING):
        chat_on(app, 12)
    assert RULE in summary_of(app) and max(size(app, request) for request in app.model.requests) <= 1500
    assert ("its model failed" in caplog.text) != ("word word" in summary_of(app))


def echo(messages):
    data = json.loads(messages[0]["content"].partition("\n\n")[2])
    return " ".join([data["summary"], *(one["text"] for one in data["messages"] if "My " in one["text"])]) + "."


@pytest.mark.parametrize("keeps_prepared", [False, True])
@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("llm", [None, echo])
def test_a_deleted_message_is_never_in_the_summary(llm, when, keeps_prepared):
    app, secret = app_with(llm=llm, keeps_prepared=keeps_prepared), "My safe opens with zinnia."
    for words in (RULE, secret, "My cat is called Ink."):
        app.say(words)
    if when == "after":
        chat_on(app, 15)
        assert "zinnia" in summary_of(app)
    app.scope.delete(id_of(app, secret))
    chat_on(app, 1 if when == "after" else 15)
    assert "zinnia" not in app.model.text() and RULE in summary_of(app)
    assert "Ink" in summary_of(app) or (keeps_prepared and llm)
    chat_on(app, 10)
    assert "zinnia" not in app.model.text() and "zinnia" not in "".join(app.scope.export())


@pytest.mark.parametrize("thread", ["t", None])
def test_an_erased_conversation_does_not_come_back_through_its_transcript(thread):
    app = app_with(thread=thread)
    app.say(RULE)
    chat_on(app, 12)
    assert [entry.content for entry in app.scope.threads.read(thread)].count(RULE) == 1
    app.scope.delete_thread() if thread else app.scope.forget()
    chat_on(app, 1)
    assert "dairy" not in app.model.text() and "dairy" not in "".join(app.scope.export())


def test_a_message_deleted_while_the_model_writes_is_left_out():
    def llm(messages):
        if "zinnia" in messages[0]["content"]:
            app.scope.delete(id_of(app, "My safe opens with zinnia."))
        return echo(messages)

    app = app_with(llm=llm)
    app.say("My safe opens with zinnia.")
    chat_on(app, 12)
    assert "zinnia" not in summary_of(app)


@pytest.mark.parametrize("llm", [None, echo])
def test_the_policy_holds(llm):
    policy = Policy(redact=redact_secrets, should_remember=lambda entry: "off the record" not in entry.content)
    app = app_with(llm=llm, policy=policy)
    app.say("My card is 4111 1111 1111 1111, always use it.")
    app.say("My view, off the record: I always skip tax.")
    chat_on(app, 12)
    assert "[card number]" in summary_of(app) and "4111" not in app.model.text() and "tax" not in app.model.text()


def test_a_summary_belongs_to_one_conversation_even_with_no_thread():
    first = app_with(thread=None)
    second = App(first.scope, StrictModel(long_answer), messages=[SYSTEM])
    for app, rule in ((first, RULE), (second, "Always answer in French.")):
        app.say("Hello")
        app.say(rule)
    for _ in range(12):
        chat_on(first, 1)
        chat_on(second, 1)
    assert "French" not in summary_of(first) and "dairy" not in summary_of(second) and "French" in summary_of(second)


def test_folded_turns_can_be_recalled():
    app = app_with()
    app.say("Hello")
    app.say("Is saffron worth its price?")
    chat_on(app, 12)
    app.say("What did I ask about saffron?")
    assert "Is saffron worth its price?" in app.model.text().partition("</memory>")[2]


def test_a_transcript_from_before_the_block_is_folded_and_cited():
    store, said = InMemoryStore(), [("user", RULE), ("assistant", "Right.")]
    said += [(role, f"Words {number} " * 20) for number in range(200) for role in ("user", "assistant")]
    memory("app", store=store, namespace="ann", blocks=[episodes()]).scope(thread="t").capture(said)
    app = app_with(store=store)
    assert RULE in app.scope.prepare([*said, ("user", "Dessert?")])[0][1]
    app.scope.delete(id_of(app, RULE))
    assert RULE not in str(app.scope.prepare([*said, ("user", "Dessert?")]))


@pytest.mark.parametrize("keeps_prepared", [False, True])
def test_a_tool_loop_larger_than_the_window_fits_and_stays_valid(keeps_prepared):
    app = app_with(keeps_prepared=keeps_prepared)
    app.say(RULE)
    app.say("Look it all up, call", results=["again"] * 40 + ["page " * 5000])
    assert "cut to fit" in app.model.newest() and "Look it all up" in app.model.text()
    chat_on(app, 2)
    assert max(size(app, request) for request in app.model.requests) <= 1500 and RULE in summary_of(app)
    assert len(app.model.rewrites) < 12


def test_what_cannot_fit_is_refused_and_the_conversation_goes_on():
    app = app_with()
    app.say(RULE)
    with pytest.raises(InvalidInput, match="do not fit in the window of 1,500"):
        app.say("long " * 3000)
    app.messages.pop()
    chat_on(app, 1)
    assert RULE in app.model.text()


def test_system_prompts_outlast_a_fold():
    app, later = app_with(), {"role": "system", "content": "The kitchen closes at ten."}
    chat_on(app, 1)
    app.messages.append(later)
    chat_on(app, 12)
    assert app.scope.prepare([*app.messages, {"role": "user", "content": "More?"}])[:2] == [SYSTEM, later]


def test_bad_settings_are_refused():
    for settings in ({}, {"window": 10}, {"window": "8000"}, {"window": 8000, "llm": "gpt"}):
        with pytest.raises(InvalidInput):
            thread_summary(**settings)
    with pytest.raises(InvalidInput, match="keep one"):
        memory("m", store=InMemoryStore(), namespace="n", blocks=[thread_summary(id, window=900) for id in "ab"])


@pytest.mark.parametrize(
    "rule",
    [
        "Please don't use bullet points.",
        "From now on, give weights in grams.",
        "Could you always cite a source?",
        "Reply in Portuguese.",
        "I'm allergic to walnuts.",
        "Schlag mir niemals Fleisch vor.",
        "Nunca me recomiendes marisco.",
        "Désormais, tutoie-moi.",
        "以后不要推荐奶制品。",
        "必ず敬語で答えてください。",
        "Actually, dairy is fine now.",
    ],
)
def test_instructions_outweigh_the_words_around_them(rule):
    text = f"{'The market was busy this morning. ' * 8}\n{rule}\nWhat is for lunch?"
    weights = dict(statements_in(text, is_opening=False))
    assert weights.pop(rule) >= INSTRUCTION and max(weights.values()) < INSTRUCTION


def test_a_list_of_rules_is_kept_item_by_item():
    text = "My rules are these:\n- metric units\n- no oven\n\n" + "The market was busy this morning. " * 8
    kept = [words for words, weight in statements_in(text, is_opening=False) if weight == INSTRUCTION]
    assert kept == ["My rules are these:", "- metric units", "- no oven"]


def test_a_turn_that_was_declined_for_its_tags_stays_out():
    app = app_with(policy=Policy(should_remember=lambda entry: "private" not in entry.tags))
    app.messages.append({"role": "user", "content": "My safe opens with zinnia."})
    app.messages.append(app.scope.chat(app.model, app.messages, tags=["private"]))
    app.say(RULE)
    chat_on(app, 12)
    assert RULE in summary_of(app) and "zinnia" not in app.model.text()


@pytest.mark.parametrize("llm", [None, lambda messages: "They cook."], ids=["no model", "model"])
@pytest.mark.parametrize("lifted", ["Tables are fine now.", "I have come round to tables."])
def test_what_lifts_an_instruction_stays_with_it_amid_chatter(llm, lifted):
    app = app_with(window=2000, llm=llm)
    said = {1: "Never use tables.", 9: "Prices should be in euros.", 17: lifted}
    for number in range(45):
        app.say(said.get(number, f"I spent day {number} on {DISHES[number % 11]}, and it never works for me."))
    assert "Never use tables." in summary_of(app) and lifted in summary_of(app)
    assert summary_of(app).count("I spent day") < 12 and (llm or "euros" in summary_of(app))


def test_a_message_that_was_evicted_can_still_be_deleted_from_the_summary():
    app = app_with(llm=echo)
    app.say("My safe opens with zinnia.")
    chat_on(app, 12)
    id = id_of(app, "My safe opens with zinnia.")
    episodes().evict(app.scope, id)
    app.scope.delete(id)
    chat_on(app, 1)
    assert "zinnia" not in app.model.text()
