"""Each request extends the one before, unless something in it has been erased."""

import json
import random
from datetime import UTC, datetime, timedelta

import anthropic
import pytest
from strict_model import App, StrictModel

from crux_memory import BaseBlock, episodes, facts, memory, working_state
from crux_memory.records import sent_log
from crux_memory.stores import InMemoryStore

TOPICS = {
    "fig": "My fig tree has yellow leaves",
    "violin": "My violin needs a new bridge",
    "passport": "My passport runs out in June",
    "sourdough": "My sourdough starter is called Herbert",
}


def opened(store=None, blocks=None, **settings):
    blocks = blocks or [working_state(), facts(), episodes()]
    return memory("app", store=store or InMemoryStore(), namespace="user:{user}", blocks=blocks, **settings)


def seeded(scope):
    return {
        word: episodes().record(scope, text, role="user", at=f"2026-03-0{day}T10:00Z")
        for day, (word, text) in enumerate(TOPICS.items(), 1)
    }


@pytest.fixture
def ann():
    return opened().scope(user="ann")


def stored_bytes(store):
    return b"".join(record.body for partition in store.partitions() for record in store.scan(partition))


@pytest.mark.parametrize("renderer", ["markdown", "xml"])
def test_requests_extend_one_another_across_restarts_and_tool_loops(tmp_path, renderer):
    app = App(None)
    for number, words in enumerate(["About my fig?", "My violin? Please call", "thanks", "\n\nAnd my passport?"]):
        with opened(tmp_path / "m.db", renderer=renderer) as assistant:
            app.scope = assistant.scope(user="ann", timezone="Asia/Tokyo" if number % 2 else "America/Denver")
            if not number:
                seeded(app.scope)
            app.say(words, results=["again", "found"])
    assert len(app.model.requests) == 6 and app.model.rewrites == []
    assert app.model.text().count('thinking": "Let me see') == 5
    assert [app.model.text().count(TOPICS[word]) for word in ("fig", "violin", "passport")] == [1, 1, 1]


def test_it_holds_on_every_store(store):
    app = App(opened(store).scope(user="ann"))
    entries = seeded(app.scope)
    for word in TOPICS:
        app.say(f"What about my {word}?")
    assert app.model.rewrites == []
    app.scope.delete(entries["fig"].id)
    app.say("Go on")
    assert TOPICS["fig"] not in app.model.text()


def test_the_real_client_is_never_refused(ann):
    seeded(ann)
    model, messages = StrictModel(), []
    with model.serve() as server:
        client = anthropic.Anthropic(base_url=f"http://127.0.0.1:{server.server_port}", api_key="none", max_retries=0)
        for word in TOPICS:
            messages.append({"role": "user", "content": f"What about my {word}?"})
            reply = ann.chat(
                lambda request: client.messages.create(model="m", max_tokens=9, messages=request), messages
            )
            messages.append({"role": "assistant", "content": reply.content})
        with pytest.raises(anthropic.BadRequestError, match="bound to other messages"):
            client.messages.create(model="m", max_tokens=9, messages=[*messages, {"role": "user", "content": "Hi"}])
        server.shutdown()
    assert model.rewrites == [] and model.text().count("Let me see") == 3


def test_a_thread_on_one_topic_adds_nothing(ann):
    seeded(ann)
    facts().record(ann, "Gardens on a balcony")
    app = App(ann)
    app.say("Why is my fig yellow?")
    app.say("How do I save my fig?")
    assert app.model.requests[-1][-1]["content"] == "How do I save my fig?"


def test_a_changed_fact_is_sent_again_and_says_so(ann):
    facts().record(ann, "Lives in Paris", subject="home")
    app = App(ann)
    app.say("Where do I live?")
    facts().record(ann, "Lives in Berlin", subject="home")
    app.say("What is a good violin?")
    assert (
        "Lives in Berlin (changed since it was sent above)" in app.model.newest() and "Paris" not in app.model.newest()
    )
    app.say("Where do I live now?")
    assert "memory" not in app.model.newest()
    facts().record(ann, "Lives in Paris", subject="home")
    app.say("And now?")
    assert "Lives in Paris (changed" in app.model.newest() and app.model.rewrites == []


def test_changed_state_is_sent_again_whole(ann):
    app = App(ann)
    for state in ({"goal": "pack", "bag": "red"}, {"goal": "fly", "bag": "red"}, {"goal": "pack"}):
        working_state().set(ann, state)
        app.say("What is next?")
        assert all(f"{key}: {value}" in app.model.newest() for key, value in state.items())
    assert "Working state (changed since it was sent above)" in app.model.newest()
    app.say("And then?")
    assert "Working state" not in app.model.newest() and app.model.rewrites == []


def test_a_custom_blocks_changing_text_stays_put():
    class Weather(BaseBlock):
        def section(self, scope, query):
            return [next(skies)]

    skies = iter(["It rains", "It snows", "It rains", "It rains"])
    app = App(opened(blocks=[Weather()]).scope(user="ann"))
    for expected in ("It rains", "It snows", "It rains", None):
        app.say("Do I need a coat?")
        assert expected in app.model.newest() if expected else "memory" not in app.model.newest()
    assert app.model.rewrites == []


def test_a_template_that_shows_more_than_the_text_stays_put():
    template = "{% for s in sections %}{% for e in s.entries %}{{ e.content }} {{ e.thread }}\n{% endfor %}{% endfor %}"
    app = App(opened(renderer=template).scope(user="ann", thread="t"))
    working_state().set(app.scope, {"goal": "pack"})
    seeded(app.scope)
    for word in TOPICS:
        app.say(f"What about my {word}?")
    assert app.model.rewrites == []


ERASINGS = {
    "delete": lambda scope, entry: scope.delete(entry.id),
    "evict": lambda scope, entry: episodes().evict(scope, entry.id),
    "forget": lambda scope, entry: scope.forget(),
}


@pytest.mark.parametrize("keeps_prepared", [False, True])
@pytest.mark.parametrize("erase", ERASINGS.values(), ids=ERASINGS)
def test_what_is_erased_is_never_sent_again(ann, erase, keeps_prepared):
    entries, app = seeded(ann), App(ann, keeps_prepared=keeps_prepared)
    for word in TOPICS:
        app.say(f"What about my {word}?")
    erase(ann, entries["passport"])
    assert TOPICS["passport"].encode() not in stored_bytes(ann.store)
    app.say("Please call", results=["again", "found"])
    app.say("Go on")
    assert all(TOPICS["passport"] not in app.model.text(number) for number in range(4, 8))
    assert app.model.rewrites == [4]


def test_messages_before_an_erased_one_keep_their_memory_and_reasoning(ann):
    app = App(ann)
    for word, text in TOPICS.items():
        last = facts().record(ann, text)
        app.say(f"What about my {word}?")
    ann.delete(last.id)
    app.say("Go on")
    assert app.model.requests[-1][:6] == app.model.requests[-2][:6] and app.model.text().count("Let me see") == 3


@pytest.mark.parametrize("how", ["clear", "ttl"])
def test_state_that_is_gone_is_not_sent_again(how):
    now = [datetime(2026, 5, 1, tzinfo=UTC)]
    state = working_state(ttl="1h")
    app = App(opened(blocks=[state], clock=lambda: now[0]).scope(user="ann"))
    for goal in ("rob the bank", "flee"):
        state.set(app.scope, {"goal": goal})
        app.say("What is next?")
    if how == "clear":
        state.clear(app.scope)
        assert b"bank" not in stored_bytes(app.scope.store)
        state.set(app.scope, {"goal": "repent"})
    else:
        now[0] += timedelta(hours=2)
    app.say("And then?")
    assert "bank" not in app.model.text() and "flee" not in app.model.text()


def test_a_shared_entry_leaves_no_copy_with_its_readers():
    handbook = facts("handbook", namespace="team")
    app = App(opened(blocks=[handbook, episodes()]).scope(user="ann"))
    code = handbook.record(app.scope, "The door code is zinnia")
    app.say("What is the door code?")
    handbook.delete(app.scope, code.id)
    assert b"zinnia" not in stored_bytes(app.scope.store)
    app.say("Go on")
    assert "zinnia" in app.model.text(0) and "zinnia" not in app.model.text()


def test_a_request_stores_no_second_copy_and_reads_store_nothing(ann):
    seeded(ann)
    before = ann.store.partitions()
    ann.render("fig")
    ann.memory_for([("user", "About my fig?")])
    assert ann.store.partitions() == before
    ann.prepare([("user", "About my fig?")])
    assert stored_bytes(ann.store).count(b"yellow leaves") == 1


def test_a_message_that_nothing_follows_gets_fresh_memory(ann):
    for home in ("Paris", "Berlin"):
        facts().record(ann, f"Lives in {home}", subject="home")
        assert home in ann.prepare([("user", "Where do I live?")])[0][1]
        assert home in ann.prepare([("user", "Where do I live?"), ("assistant", "In")])[0][1]


@pytest.mark.parametrize("answer", [None, lambda request: "Hello"], ids=["other words", "the same words"])
def test_conversations_that_open_alike_share_nothing(ann, answer):
    apps = [App(ann, StrictModel(answer or (lambda request, n=n: f"Hello {n}"))) for n in range(3)]
    for number, app in enumerate(apps):
        facts().record(ann, f"Owns {number} goats", subject="goats")
        app.say("How many goats do I own?")
    for number, app in enumerate(apps):
        app.say(f"And sheep, number {number}?")
        assert app.model.rewrites == [] and "Let me see" in app.model.text()


def test_prepare_alone_is_enough(ann):
    seeded(ann)
    model, messages = StrictModel(), []
    for word in TOPICS:
        messages.append({"role": "user", "content": f"What about my {word}?"})
        messages.append(model(ann.prepare(messages)))
    assert model.rewrites == [] and model.text().count("Let me see") == 3


def test_memory_goes_after_a_cache_mark_and_stays_there_when_the_mark_moves(ann):
    seeded(ann)
    model, messages = StrictModel(), []
    for word in TOPICS:
        marked = {"type": "text", "text": f"What about my {word}?", "cache_control": {"type": "ephemeral"}}
        reply = ann.chat(model, [*messages, {"role": "user", "content": [marked]}])
        messages += [{"role": "user", "content": marked["text"]}, reply]
    first = model.requests[0][0]["content"]
    assert "cache_control" in first[0] and first[1]["text"].startswith("<memory>") and model.rewrites == []


def test_audio_alone_is_valid_in_either_of_openais_apis(ann):
    facts().record(ann, "Is deaf in one ear")
    audio = {"role": "user", "content": [{"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}]}
    memory_message, same = prepared = ann.prepare([audio])
    assert same == audio and "one ear" in memory_message["content"]
    later = [{"role": "assistant", "content": "Yes"}, {"role": "user", "content": "More?"}]
    assert ann.prepare([audio, *later])[:2] == ann.prepare([*prepared, *later])[:2] == prepared
    assert ann.prepare([audio | {"type": "message"}])[0]["content"][0]["type"] == "input_text"


def test_stale_reasoning_of_the_responses_api_goes_with_the_ids_that_ask_for_it(ann):
    entry = seeded(ann)["fig"]
    messages = [{"role": "user", "content": "About my fig?"}]
    ann.prepare(messages)
    messages += [
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "x"},
        {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "look", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c1", "output": "Yellow"},
        {
            "type": "message",
            "id": "msg_1",
            "role": "assistant",
            "content": [{"type": "output_text", "text": "Water it"}],
        },
        {"role": "user", "content": "Thanks"},
    ]
    assert ann.prepare(messages)[1:] == messages[1:]
    ann.delete(entry.id)
    call = {"type": "function_call", "call_id": "c1", "name": "look", "arguments": "{}"}
    assert ann.prepare(messages) == [
        messages[0],
        call,
        messages[3],
        {"role": "assistant", "content": "Water it"},
        messages[5],
    ]


def test_the_memory_in_a_request_is_bounded_and_goes_all_at_once():
    app = App(opened(budget=60).scope(user="ann"))
    things = [f"gadget{letter}{other}" for letter in "abcde" for other in "vwxyz"]
    for number, thing in enumerate(things):
        episodes().record(
            app.scope, f"My {thing} is kept in the cellar, on shelf {number}", at=f"2026-01-{number + 1:02}T10:00Z"
        )
    for thing in things:
        app.say(f"Where is my {thing}?")
    for number, request in enumerate(app.model.requests):
        held = [one["content"].partition("</memory>")[0] for one in request if "</memory>" in one["content"]]
        assert sum(map(app.scope.count_tokens, held)) <= 4 * 60
        assert number not in app.model.rewrites or len(held) == 1
    assert 0 < len(app.model.rewrites) <= len(things) // 4


def test_the_records_are_bounded_and_go_with_their_thread(monkeypatch):
    monkeypatch.setattr(sent_log, "KEPT", 10)
    assistant = opened()

    def noted():
        return sum(found.size for at, found in assistant.store.partitions().items() if at.kind == "sent requests")

    app = App(assistant.scope(user="ann", thread="long"))
    for number in range(12):
        app.say(f"Point {number}")
    assert noted() == 3
    app.scope.delete_thread()
    assert noted() == 0
    for number in range(300):
        assistant.scope(user="ann").prepare([("user", f"Question {number}")])
    assert noted() < 100


@pytest.mark.parametrize("seed", range(6))
def test_any_run_is_valid_and_the_same_for_an_app_that_keeps_what_was_prepared(seed):
    def run(keeps_prepared):
        rng, clock = random.Random(seed), lambda: datetime(2026, 5, 1, tzinfo=UTC)
        app = App(opened(budget=80, clock=clock).scope(user="ann"), keeps_prepared=keeps_prepared)
        entries, erased = list(seeded(app.scope).values()), []
        for number in range(25):
            action = rng.choice(["talk", "talk", "call", "fact", "state", "delete"])
            if action == "fact":
                facts().record(app.scope, f"Owns {number} goats", subject="goats")
            elif action == "state":
                working_state().patch(app.scope, {"step": number})
            elif action == "delete" and entries:
                erased.append(entries.pop(rng.randrange(len(entries))))
                app.scope.delete(erased[-1].id)
            app.say(f"My {rng.choice(list(TOPICS))}, part {number}" + " call" * (action == "call"))
            assert not any(entry.content in app.model.text() for entry in erased)
        return app.model.requests

    assert json.dumps(run(False)) == json.dumps(run(True))


def test_a_reply_that_is_made_again_is_not_shown_the_rejected_one(ann):
    seeded(ann)
    app = App(ann, StrictModel(lambda request: f"Feed the fig guano, {len(app.model.requests)}"))
    app.say("Hello")
    app.say("What does my fig need?")
    del app.messages[-2:]
    app.say("What does my fig need?")
    app.say("Go on")
    assert (
        "guano, 2" not in app.model.text(2) and app.model.rewrites == [] and app.model.text().count("Let me see") == 2
    )


def test_a_new_users_first_reasoning_is_kept_by_the_next_process(tmp_path):
    app = App(None)
    for words in ("Hello", "Go on"):
        with opened(tmp_path / "m.db") as assistant:
            app.scope = assistant.scope(user="ann")
            app.say(words)
    assert "Let me see" in app.model.text()


def test_a_change_names_the_old_fact_where_the_subject_does_not_say_which(ann):
    nuts, bees = (
        facts().record(ann, f"Allergic to {what}", subject="allergy", alongside=True) for what in ("nuts", "bees")
    )
    app = App(ann)
    app.say("What am I allergic to?")
    facts().record(ann, "Allergic to wasps", replaces=bees.id, alongside=True)
    app.say("Go on")
    assert "bees (sent above, but no longer true)" in app.model.newest() and "wasps (changed" in app.model.newest()
    assert nuts.content not in app.model.newest() and app.model.rewrites == []


def test_an_extractor_gets_a_question_once_when_its_answer_is_made_again():
    shown = []
    known = facts(extract=lambda turn: shown.append([one.content for one in (*turn.earlier, *turn)]) or [])
    ann = opened(blocks=[known, episodes()]).scope(user="ann")
    for answer in ("Porto is lovely", "Good for her"):
        ann.chat(lambda request, answer=answer: answer, [("user", "My sister moved to Porto")])
    assert shown[-1] == ["My sister moved to Porto", "Good for her"]
