"""When the extractor runs, what it is shown, and what is taken from its reply."""

import asyncio
import json

import pytest

from crux_memory import ExtractionError, Policy, episodes, facts, llm_extractor, memory, recent_messages
from crux_memory.stores import InMemoryStore

log = episodes()
CALL = {
    "role": "assistant",
    "tool_calls": [{"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}],
}
RESULT = {"role": "tool", "tool_call_id": "c", "content": "Sunny"}


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


class Model:
    """Gives one reply, and keeps the data of each request."""

    def __init__(self, reply="[]"):
        self.reply, self.requests = reply, []
        self.block = facts(extract=llm_extractor(self), write="auto")

    def __call__(self, messages):
        self.requests.append(json.loads(messages[0]["content"].rpartition("\n\n")[2]))
        return self.reply

    def saw(self, part):
        return [[message["text"] for message in request.get(part, [])] for request in self.requests]

    def alone(self):
        return memory("app", store=InMemoryStore(), namespace="ann", blocks=[self.block])


@pytest.mark.parametrize("logs", [[], [log], [recent_messages()]])
@pytest.mark.parametrize("capture", ["inline", "deferred"])
def test_an_answer_comes_with_its_question_and_its_fact_needs_both(compose, logs, capture):
    model = Model('["Severely allergic to shellfish"]')
    app = compose(model.block, *logs, capture=capture)
    ann = app.scope(user="ann", thread="t")
    _, question = ann.capture([user("Hello"), assistant("Allergic to shellfish?")])
    app.scope(user="ann", thread="other").capture([assistant(f"Line {number}") for number in range(60)])
    (answer,) = ann.capture([user("Yes, severely")])
    ann.capture([assistant(f"Line {number}") for number in range(6)])
    app.flush()
    assert model.saw("earlier") == [["Hello", "Allergic to shellfish?"]] and model.saw("messages") == [
        ["Yes, severely"]
    ]
    assert model.block.list(ann)[0].sources == (answer.id, question.id)
    ann.delete(question.id)
    assert "shellfish" not in "".join(ann.export())


def test_context_that_a_fact_does_not_need_is_not_cited_and_yields_no_fact(compose):
    model = Model()
    ann = compose(model.block, log).scope(user="ann")
    ann.capture([user("Ich habe Lupus"), assistant("Was ist Ihr Beruf?")])
    model.reply = '["Ist Lehrerin", "Lupus"]'
    (answer,) = ann.capture([user("Ich bin Lehrerin")])
    assert [(fact.content, fact.sources) for fact in model.block.list(ann)] == [("Ist Lehrerin", (answer.id,))]


@pytest.mark.parametrize("logs", [[], [log]])
def test_context_is_never_deleted_declined_or_unredacted(compose, logs):
    model = Model()
    policy = Policy(
        redact=lambda text: text.replace("1234", "[pin]"), should_remember=lambda one: "hush" not in one.content
    )
    ann = compose(model.block, *logs, policy=policy).scope(user="ann")
    secret, *_ = ann.capture([user("I have lupus"), user("hush"), assistant("Is it 1234?")])
    ann.delete(secret.id)
    ann.capture([user("yes")])
    assert model.saw("earlier")[-1] == ["Is it [pin]?"]


def test_it_starts_again_if_its_context_is_deleted_meanwhile(compose):
    def extract(turn):
        for message in turn.earlier:
            ann.delete(message.id)
        return [" ".join(message.content for message in (*turn.earlier, *turn))]

    ann = compose(known := facts(extract=extract, write="auto"), log).scope(user="ann")
    ann.capture([assistant("Lupus?")])
    ann.capture([user("Since May")])
    assert [fact.content for fact in known.list(ann)] == ["Since May"]


def test_copies_of_messages_do_not_pile_up(compose, clock):
    app = compose(Model().block)
    ann = app.scope(user="ann", thread="t")
    for number in range(10):
        ann.capture([user(f"Secret {number}")])
    assert "".join(ann.export()).count("Secret") == 5  # the last turn, and the four before it
    clock.advance(days=8)
    app.scope(user="ann", thread="other").capture([user("Private")])
    assert "Secret" not in "".join(ann.export())
    clock.advance(days=8)
    app.sweep()
    assert "Private" not in "".join(ann.export())


@pytest.mark.parametrize("capture", ["inline", "deferred"])
@pytest.mark.parametrize(("sizes", "seen"), [([4], 4), ([2, 2], 4), ([2, 1, 1], 4), ([3, 1], 3), ([1, 1, 1, 1], 1)])
def test_it_runs_once_however_the_exchange_is_captured(compose, capture, sizes, seen):
    model, messages = Model(), iter([user("I fly to Oslo"), CALL, RESULT, assistant("Pack light")])
    app = compose(model.block, log, capture=capture)
    for size in sizes:
        app.scope(user="ann").capture([next(messages) for _ in range(size)])
    app.flush()
    assert model.saw("messages") == [["I fly to Oslo", "f({})", "Sunny", "Pack light"][:seen]]


@pytest.mark.parametrize("capture", ["inline", "deferred"])
def test_an_agents_run_makes_one_call_on_the_whole_exchange(compose, capture):
    from crux_memory.frameworks.openai_agents import CruxSession

    model = Model()
    call = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
    tool_round = [call, {"type": "function_call_output", "call_id": "c", "output": "Sunny"}]
    with compose(model.block, log, capture=capture) as app:
        session = CruxSession(app.scope(user="ann", thread="t"))
        for items in ([user("I fly to Oslo")], tool_round, [assistant("Pack light")]):
            asyncio.run(session.add_items(items))
    assert model.saw("messages") == [["I fly to Oslo", "f({})", "Sunny", "Pack light"]]


@pytest.mark.parametrize("ending", ["flush", "next message", "an hour"])
def test_an_exchange_that_never_ends_is_not_lost(compose, clock, ending):
    model = Model()
    app = compose(model.block, log)
    ann, elsewhere = app.scope(user="ann", thread="t"), app.scope(user="ann", thread="other")
    ann.capture([user("I keep bees"), CALL])
    elsewhere.capture([user("I am tall")])
    assert len(model.requests) == 1
    if ending == "flush":
        app.flush()
    elif ending == "next message":
        ann.capture([user("Hello?")])
    else:
        clock.advance(hours=2)
        elsewhere.capture([user("I am thin")])
    assert model.saw("messages")[1] == ["I keep bees", "f({})"]
    ann.capture([RESULT, assistant("Done")])
    app.flush()
    assert sum("I keep bees" in texts for texts in model.saw("messages")) == 1


@pytest.mark.parametrize(
    "text",
    [
        "Thanks so much!",
        "ok",
        "👍",
        "hi, how are you?",
        "I see, thank you",
        "yes",
        "Vielen Dank, bis später",
        "¡Muchas gracias!",
        "Merci beaucoup",
        "Grazie mille",
        "Muito obrigado",
        "Dank je wel",
        "Спасибо большое",
        "Dziękuję bardzo",
        "Tack så mycket",
        "Teşekkür ederim",
        "شكراً جزيلاً",
        "धन्यवाद",
        "Ευχαριστώ πολύ",
        "好的，谢谢你！",
        "ありがとうございました",
        "감사합니다 ㅋㅋ",
        "ขอบคุณครับ",
        "Cảm ơn bạn",
    ],
)
def test_small_talk_makes_no_call_unless_it_answers_a_question(text):
    model = Model()
    ann = model.alone().scope()
    ann.capture([assistant("See https://example.com/?q=1 for more.")])
    ann.capture([user(text), assistant("Do you smoke? It matters for the dose.")])
    assert not model.requests
    ann.capture([user(text), assistant("Noted")])
    assert len(model.requests) == 1


@pytest.mark.parametrize(
    "text", ["Don't do that again", "I'm not well", "I am a man", "42", "Thanks, I'm vegan", "我不好"]
)
def test_few_and_plain_words_are_not_small_talk(text):
    model = Model()
    model.alone().scope().capture([user(text)])
    assert model.saw("messages") == [[text]]


@pytest.mark.parametrize("question", ["Let me know if you smoke.", "你抽烟吗", "Καπνίζεις;", "هل تدخن؟"])
def test_a_question_needs_no_latin_question_mark(question):
    model = Model()
    model.alone().scope().capture([assistant(question), user("no")])
    assert len(model.requests) == 1


GUESS, ANSWER = '{"memories": ["a guess"]}', '{"memories": ["Uses <think> tags"]}'


def stored(reply):
    """The facts from a reply, or None if it is an error."""
    model = Model(reply)
    app = model.alone()
    app.scope().capture([user("Some news")])
    try:
        app.flush()
    except ExtractionError:
        assert model.block.count(app.scope()) == 0
        return None
    return [fact.content for fact in model.block.list(app.scope())]


@pytest.mark.parametrize(
    ("opens", "closes"),
    [
        ("<think>", "</think>"),
        ("\n<Thinking>", "</Thinking>"),
        ('<reasoning effort="low">', "</reasoning>"),
        ("<seed:think>", "</seed:think>"),
        ("[THINK]", "[/THINK]"),
        ("◁think▷", "◁/think▷"),
        ("<|begin_of_thought|>", "<|end_of_thought|>"),
        ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ],
)
def test_reasoning_is_never_stored(opens, closes):
    assert stored(f"{opens}maybe {GUESS} no wait") is None
    assert stored(f"{opens}maybe {GUESS}{closes}") is None
    assert stored(f"{opens}hm{closes}{GUESS}{opens}no wait") is None
    assert stored(f"{opens}maybe {GUESS}{closes}{ANSWER}") == ["Uses <think> tags"]
    assert stored(f"maybe {GUESS}{closes}{ANSWER}") == ["Uses <think> tags"]


def test_a_reply_that_ran_out_of_tokens_stores_nothing():
    message = assistant(f"maybe {GUESS} no wait")
    assert stored({"choices": [{"message": message, "finish_reason": "length"}]}) is None
    assert stored({**message, "stop_reason": "max_tokens"}) is None
    assert stored({"choices": [{"message": assistant(GUESS), "finish_reason": "stop"}]}) == ["a guess"]
