"""What a reply says is stored as it was said, and comes back in the form that its provider needs."""

import pydantic
import pytest
from openai.types import responses

from crux_memory import Policy, episodes, memory, recent_messages
from crux_memory.llm.reasoning import without_reasoning
from crux_memory.stores import InMemoryStore

log, recent = episodes(), recent_messages(limit=30)


@pytest.fixture
def ann():
    policy = Policy(redact=lambda text: text.replace("hunter2", "[secret]"))
    return memory("app", store=InMemoryStore(), namespace="ann", blocks=[log, recent], policy=policy).scope()


def stored(scope):
    return [entry.content for entry in log.list(scope)][::-1]


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("<think>hm</think>Yes", "Yes"),
        ("\n<Thinking>\nhm ``` \n</Thinking>\n\nYes", "Yes"),
        ("<reasoning>a</reasoning>\n<think></think> Yes", "Yes"),
        ("<think>I end with `</think>` later</think>Yes", "Yes"),
        ("One.\n<thinking>hm</thinking>\nTwo. <think> hm </think> Three.", "One.\nTwo. Three."),
        ("The user asks.\n</think>\n\nYes", "Yes"),
        ("the user asks</think>Yes", "Yes"),
        ("用户在问。</think>是的", "是的"),
        ("</think>Yes", "Yes"),
        ('<think>maybe {"memories":["a guess"]} no wait', ""),
        ("Yes.\n<think>but what if", "Yes."),
        ("<think>hm</think>Write `<think>` first", "Write `<think>` first"),
    ],
)
def test_reasoning_is_taken_out(text, kept):
    assert without_reasoning(text) == kept


@pytest.mark.parametrize(
    "text",
    [
        "Strip `<think>` and `</think>` from it. ",
        "Like so:\n```xml\n<think>\nhm\n</think>\n```\nDone",
        "Like so:\n\n    <think>hm</think>",
        "Models put it in <think>hm</think> tags.",
        "Es endet mit </think> und dann kommt die Antwort.",
        'Split at "</think>".',
        "<think> tags hold reasoning.",
        "Oui. <think> ouvre le bloc.",
        "模型使用<think>标签，以</think>结束",
    ],
)
def test_talk_of_the_tags_is_kept(text):
    assert without_reasoning(text) == text


def test_only_the_assistants_reasoning_is_left_out(ann):
    text = "<think>hm</think>Yes"
    ann.capture([("user", text), ("assistant", text), ("tool", text), ("assistant", "<think>cut")])
    assert stored(ann) == [text, "Yes", text]


def test_citations_do_not_split_a_sentence(ann):
    cited = {"type": "text", "text": "the grass is green", "citations": [{"type": "char_location"}]}
    texts = [{"type": "text", "text": text} for text in ("It says ", ".", "Next")]
    ann.capture_reply([("user", "Colour?")], [texts[0], cited, *texts[1:]])
    assert stored(ann) == ["Colour?", "It says the grass is green.\nNext"]


DONE = {"status": "completed"}
ITEMS = [
    {"role": "user", "content": "Fix it"},
    {"role": "assistant", "content": "Looking", "phase": "commentary"},
    {"type": "shell_call", "call_id": "s", "action": {"commands": ["ls"]}, **DONE},
    {
        "type": "shell_call_output",
        "call_id": "s",
        "output": [{"stdout": "a.py", "stderr": "", "outcome": {"type": "exit", "exit_code": 2}}],
    },
    {"type": "apply_patch_call", "call_id": "p", "operation": {"type": "delete_file", "path": "a.py"}, **DONE},
    {"type": "apply_patch_call_output", "call_id": "p", "output": "Locked", "status": "failed"},
    {"type": "local_shell_call", "call_id": "l", "id": "l", "action": {"type": "exec", "command": ["ls"], "env": {}}}
    | DONE,
    {"type": "local_shell_call_output", "id": "l", "output": "a.py"},
    {"type": "custom_tool_call", "call_id": "c", "name": "sql", "input": "SELECT 1", "namespace": "db"},
    {"type": "custom_tool_call_output", "call_id": "c", "output": "1"},
    {"type": "function_call", "call_id": "f", "name": "find", "arguments": "{}", "namespace": "crm"},
    {"type": "function_call_output", "call_id": "f", "output": "None"},
    {"role": "assistant", "content": "Fixed", "phase": "final_answer"},
]


def test_responses_items_come_back_as_they_were(ann):
    ann.capture_reply(ITEMS[:-1], ITEMS[-1])
    assert recent.messages(ann, "responses") == ITEMS
    pydantic.TypeAdapter(list[responses.ResponseInputItem]).validate_python(ITEMS)
    assert len(recent.messages(ann, "anthropic")) == 12


def test_the_sdks_built_in_calls_are_kept_and_redacted(ann):
    search = {"type": "search", "query": "figs", "sources": [{"type": "url", "url": "https://example.com"}]}
    reply = [
        responses.ResponseFunctionWebSearch(type="web_search_call", id="w", action=search, **DONE),
        responses.ResponseFunctionShellToolCall(
            type="shell_call", id="i", call_id="s", action={"commands": ["login hunter2"]}, **DONE
        ),
    ]
    ann.capture_reply(ITEMS[:1], reply)
    assert stored(ann)[1:] == ['web_search({"type":"search","query":"figs"})', 'shell({"commands":["login [secret]"]})']


def test_a_custom_call_of_chat_completions_comes_back_as_it_was(ann):
    call = {"id": "c", "type": "custom", "custom": {"name": "sql", "input": "SELECT 1"}}
    turn = [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "1"},
    ]
    ann.capture(turn)
    assert recent.messages(ann) == turn
