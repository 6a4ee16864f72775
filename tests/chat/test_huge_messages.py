"""A huge message is cut before it is copied."""

import dataclasses
import json
import tracemalloc
from datetime import UTC, date, datetime

import pytest

from crux_memory import InvalidInput, Policy, episodes, facts, limits, memory, redact_secrets
from crux_memory.chat import injection
from crux_memory.llm.reading import READ_CHARACTERS, read_message, reply_messages
from crux_memory.stores import InMemoryStore

lc = pytest.importorskip("langchain_core.messages")

log, known = episodes(), facts()
NOW = datetime(2026, 3, 11, tzinfo=UTC)


def scope_of(**options):
    return memory("app", store=InMemoryStore(), namespace="ann", blocks=[log, known], **options).scope()


@pytest.fixture
def ann():
    return scope_of(tokenizer="bytes")


def said(*items):
    return [(message.role, message.content) for item in items for message in read_message(item, NOW)]


def user(content):
    return {"role": "user", "content": content}


def call(arguments, id="c"):
    return {"id": id, "type": "function", "function": {"name": "save", "arguments": arguments}}


def calling(*calls, content=None):
    return {"role": "assistant", "content": content, "tool_calls": list(calls)}


def result(content):
    return {"role": "tool", "tool_call_id": "c", "content": content}


@dataclasses.dataclass(slots=True)
class Slotted:
    role: str
    words: str


HUGE = 100_000_000
PAGE = "x" * 1000
PAGES = HUGE // len(PAGE)
HUGE_MESSAGES = {
    "text": lambda: user("x" * HUGE),
    "text beyond ASCII": lambda: user("é" * HUGE),
    "pair": lambda: ("user", "x" * HUGE),
    "parts": lambda: user([{"type": "text", "text": PAGE}] * PAGES),
    "nested parts": lambda: user([{"type": "search_result", "content": [PAGE] * PAGES}]),
    "document": lambda: user([{"type": "document", "source": {"type": "text", "data": "x" * HUGE}}]),
    "result": lambda: result("é" * HUGE),
    "result in parts": lambda: result([{"type": "text", "text": PAGE}] * PAGES),
    "result as data": lambda: result({"rows": [{"cell": PAGE}] * PAGES}),
    "result as bytes": lambda: result({"file": b"x" * HUGE}),
    "arguments": lambda: calling(call("é" * HUGE)),
    "arguments as a dict": lambda: calling(call({"text": "é" * HUGE})),
    "a key": lambda: calling(call({"x" * HUGE: 1})),
    "a few calls": lambda: calling(*[call("x" * (HUGE // 50))] * 50),
    "many calls": lambda: calling(*[call(PAGE)] * PAGES),
    "a provider's call": lambda: {"type": "mcp_call", "name": "f", "arguments": "{}", "output": "x" * HUGE},
    "a server's tool": lambda: user([{"type": "server_tool_use", "name": "f", "input": {"a": "x" * HUGE}}]),
    "chunks": lambda: [lc.AIMessageChunk("x" * (HUGE // 100))] * 100,
}


def with_peak(function):
    """What a function returns, and the most memory that it held."""
    tracemalloc.start()
    try:
        return function(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("shape", HUGE_MESSAGES)
def test_a_huge_message_is_cut_before_it_is_copied(shape):
    raw = HUGE_MESSAGES[shape]()
    [(_, content)], peak = with_peak(lambda: said(*reply_messages(raw)))
    assert peak < 16 * READ_CHARACTERS < HUGE / 2
    assert READ_CHARACTERS - 2000 < len(content) < READ_CHARACTERS + 2000


def test_looking_for_memory_copies_no_huge_message():
    text = "x" * HUGE
    messages = [("system", text), user(text), user([{"type": "text", "text": injection.delimited("old") + text}])]

    def look():
        injection.already_given(messages)
        injection.stripped(messages[1])
        return injection.with_memory(messages[2], "new", 0, None)[0]

    prepared, peak = with_peak(look)
    assert peak < 16 * READ_CHARACTERS and len(prepared["content"]) == 2


def test_prepare_sends_the_model_all_of_a_huge_message(ann):
    known.record(ann, "Keeps bees")
    text = "bees " * READ_CHARACTERS
    (prepared,) = ann.prepare([user(text)])
    assert prepared["content"].startswith("<memory>") and prepared["content"].endswith(text)


def test_huge_text_or_a_huge_call_does_not_push_out_the_next_call(ann):
    long = "x" * 2 * READ_CHARACTERS
    (message,) = ann.capture([calling(call(long, "a"), call(long, "b"), call('{"n": 1}', "c"), content=long)])
    assert [(one.id, one.arguments[-8:]) for one in message.calls] == [
        ("a", "x… [cut]"),
        ("b", "x… [cut]"),
        ("c", '{"n": 1}'),
    ]


def test_calls_within_the_limit_are_all_read_whole():
    arguments = ["x" * (limits.CONTENT_BYTES - 50_000), *["{}"] * 3000]
    (message,) = read_message(calling(*map(call, arguments)), NOW)
    assert [one.arguments for one in message.calls] == arguments


def test_a_cut_shows_even_if_redaction_shortens_the_text():
    ann = scope_of(policy=Policy(redact=lambda text: text.replace("x", "")))
    assert ann.capture([user("Hi " + "x" * 2 * READ_CHARACTERS + " there")])[0].content == "Hi … [cut]"


def test_a_secret_across_the_limit_is_redacted():
    ann = scope_of(policy=Policy(redact=redact_secrets))
    (message,) = ann.capture([user("." * (limits.CONTENT_BYTES - 22) + "4111 1111 1111 1111" + "." * READ_CHARACTERS)])
    assert "4111" not in message.content and "[card" in message.content


def test_a_tool_is_run_on_its_whole_arguments(ann):
    arguments = json.dumps({"query": "bees"}).replace(" ", " " * 2 * READ_CHARACTERS)
    answer = ann.tools().run({"id": "c", "function": {"name": "search_facts", "arguments": arguments}})
    assert "result" in json.loads(answer["content"])


def test_a_tools_data_becomes_compact_json():
    data = {"a": [1, 2.5, None, True, float("nan"), (), {}], 7: date(2026, 1, 2), "é\ud800": Slotted('"', "\n")}
    wanted = '{"a":[1,2.5,null,true,null,[],{}],"7":"2026-01-02","é\ufffd":{"role":"\\"","words":"\\n"}}'
    assert said(result(data)) == [("tool", wanted)]
    data["a"].append(data)
    with pytest.raises(InvalidInput, match="nested"):
        said(result(data))
