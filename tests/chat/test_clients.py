import asyncio
import runpy
from pathlib import Path

import anthropic
import openai
import pytest
from fastapi.testclient import TestClient

from crux_memory import episodes, facts, recent_messages, working_state

EXAMPLES = Path(__file__).parents[2] / "examples"
log, known, recent, state = episodes(), facts("用户 facts"), recent_messages(limit=20), working_state()


def connect(api, url, is_async, tools):
    """The model as a function, and a function from its reply to the messages and the calls in it."""
    options = {"base_url": url, "api_key": "unused", "max_retries": 0}
    if api == "anthropic":
        create = (anthropic.AsyncAnthropic if is_async else anthropic.Anthropic)(**options).messages.create
        return (
            lambda messages: create(model="m", max_tokens=9, messages=messages, tools=tools.anthropic()),
            lambda r: ([{"role": "assistant", "content": r.content}], [p for p in r.content if p.type == "tool_use"]),
        )
    client = (openai.AsyncOpenAI if is_async else openai.OpenAI)(**options)
    if api == "responses":
        return (
            lambda messages: client.responses.create(model="m", input=messages, tools=tools.responses()),
            lambda reply: (reply.output, [item for item in reply.output if item.type == "function_call"]),
        )
    return (
        lambda messages: client.chat.completions.create(model="m", messages=messages, tools=tools.openai()),
        lambda reply: ([reply.choices[0].message], reply.choices[0].message.tool_calls or []),
    )


def weather(api, call):
    if api == "anthropic":
        return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call.id, "content": "Sleet"}]}
    if api == "responses":
        return {"type": "function_call_output", "call_id": call.call_id, "output": "Sleet"}
    return {"role": "tool", "tool_call_id": call.id, "content": "Sleet"}


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("api", ["openai", "responses", "anthropic"])
def test_a_conversation_with_tool_calls(compose, server, api, is_async):
    ann = compose(log, known, recent, state).scope(user="ann", thread="now")
    known.record(ann, "Allergic to nuts")
    tools = ann.tools()
    llm, read = connect(api, server.url, is_async, tools)
    remember = f'call {known.tool_name("remember")} {{"content": "Keeps bees"}}'
    lines = ["yes", 'call weather {"city": "Malmö"}', "yes", remember]

    async def converse(transcript, lines):
        for line in lines:
            transcript.append({"role": "user", "content": line})
            while True:
                said, calls = read(await ann.achat(llm, transcript) if is_async else ann.chat(llm, transcript))
                transcript += said
                if not calls:
                    break
                transcript += [weather(api, call) if "weather" in line else tools.run(call) for call in calls]

    async def main():
        await converse([], lines)
        stored = [entry.content.replace('": ', '":') for entry in log.list(ann)][::-1]
        await converse(recent.messages(ann, api), ["after a restart"])
        return stored

    assert asyncio.run(main()) == [
        *["yes", "Noted", 'call weather {"city":"Malmö"}', 'weather({"city":"Malmö"})', "Sleet", "Done"],
        *["yes", "Noted", remember.replace('": ', '":'), "Done"],
    ]
    assert [proposal.content for proposal in ann.proposals.list()] == ["Keeps bees"]
    for turns in server.requests:
        with_memory = [text for _, text in turns if "<memory>" in text]
        assert with_memory == [text for role, text in turns if role == "user"][:1] or turns is server.requests[-1]
        assert "Allergic to nuts" in with_memory[0] and "Noted" not in with_memory[0]
    assert ("tool", "Sleet") in server.requests[-1]


def test_the_server_refuses_a_result_with_no_call(server):
    client = openai.OpenAI(base_url=server.url, api_key="unused")
    with pytest.raises(openai.BadRequestError):
        client.chat.completions.create(model="m", messages=[{"role": "tool", "tool_call_id": "x", "content": "y"}])


@pytest.fixture
def as_example(server, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    monkeypatch.chdir(tmp_path)
    return lambda name: runpy.run_path(str(EXAMPLES / name), run_name="__main__")


def test_the_chat_loop_example(as_example, server, monkeypatch, capsys):
    for typed in (['call remember_facts {"content": "Keeps bees"}', "y", ""], ["Hello", ""]):
        monkeypatch.setattr("builtins.input", lambda prompt, typed=typed: typed.pop(0))
        as_example("chat_loop.py")
    assert capsys.readouterr().out == "Done\nNoted\n" and "- Keeps bees" in server.requests[-1][-1][1]


def test_the_streaming_bot_example(as_example, server):
    with TestClient(as_example("streaming_bot.py")["app"]) as client:
        for user, thread, text in (
            ("ann", 1, "My order is 4417"),
            ("ann", 2, "Which order?"),
            ("ben", 1, "Which order?"),
        ):
            assert client.post(f"/threads/{thread}", json={"text": text}, headers={"X-User": user}).text == "Noted"
    assert ["4417" in str(turns) for turns in server.requests] == [True, True, False]
