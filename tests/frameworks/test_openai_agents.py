import asyncio
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest
from agents import Agent, OpenAIResponsesCompactionSession, RunConfig, Runner, Session, SessionSettings, SQLiteSession
from agents.testing import ScriptedModel, assistant_message, function_call
from hypothesis import given
from hypothesis import strategies as st
from openai import AsyncOpenAI

from crux_memory import Policy, episodes, facts, memory, recent_messages
from crux_memory.frameworks.openai_agents import CruxSession, function_tools, inject_memory
from crux_memory.stores import InMemoryStore

log, known = episodes(), facts()
items = st.sampled_from(
    [
        {"role": "user", "content": "yes"},
        {"role": "user", "content": [{"type": "input_image", "image_url": "data:AAAA"}]},
        {"role": "system", "content": "Be brief"},
        {"type": "reasoning", "id": "r", "summary": []},
        {"type": "function_call", "id": "i", "call_id": "c", "name": "f", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": "成都"},
    ]
)
calls = st.one_of(
    st.tuples(st.just("add_items"), st.lists(items, max_size=3)),
    st.tuples(st.just("get_items"), st.sampled_from([None, -1, 0, 1, 3])),
    st.sampled_from([("pop_item",), ("pop_item",), ("clear_session",)]),
)


@given(st.lists(st.tuples(st.integers(0, 1), calls), max_size=15))
def test_each_call_agrees_with_the_sdks_own_session(history):
    app = memory("app", store=InMemoryStore(), namespace="ann", blocks=[log])
    pairs = [(CruxSession(app.scope(thread=n)), SQLiteSession(str(n))) for n in range(2)]

    async def main():
        for thread, (name, *args) in [*history, (0, ("get_items",)), (1, ("get_items",))]:
            ours, theirs = [await getattr(session, name)(*args) for session in pairs[thread]]
            assert ours == theirs

    asyncio.run(main())
    assert isinstance(pairs[0][0], Session)


def test_a_run_gets_memory_and_tools_and_is_captured(compose):
    ann = compose(known, log).scope(user="ann", thread="t")
    known.record(ann, "Allergic to nuts")
    remember = function_call("remember_facts", {"content": "Keeps bees"}, call_id="c")
    model, session = (
        ScriptedModel([[remember], [assistant_message("Noted")], [assistant_message("Soup")]]),
        CruxSession(ann),
    )
    agent = Agent(name="a", model=model, tools=function_tools(ann))
    config = RunConfig(call_model_input_filter=inject_memory(ann), tracing_disabled=True)
    for text in ("I keep bees", "Dinner?"):
        asyncio.run(Runner.run(agent, text, session=session, run_config=config))
    assert [str(call.input).count("Allergic to nuts") for call in model.calls] == [1, 1, 1]
    assert "I keep bees" in str(model.last_call.input) and "Allergic" not in str(asyncio.run(session.get_items()))
    assert [proposal.content for proposal in ann.proposals.list()] == ["Keeps bees"]
    asyncio.run(session.pop_item())
    assert [entry.content for entry in log.list(ann)] == ["Dinner?", "Noted", "I keep bees"]


def test_redaction_keeps_items_valid_and_clear_thread_empties_the_session(compose):
    ann = compose(log, policy=Policy(redact=lambda text: re.sub(r"\d{4,}", "[n]", text))).scope(user="ann", thread="t")
    call, session = {"type": "function_call", "call_id": "call_12345", "name": "pay"}, CruxSession(ann)
    asyncio.run(session.add_items([call | {"arguments": '{"card": 4111111111111111}'}]))
    assert asyncio.run(session.get_items()) == [call | {"arguments": '{"card":"[n]"}'}]
    ann.clear_thread()
    assert asyncio.run(session.get_items()) == []


def test_settings_may_be_a_dict(compose):
    session = CruxSession(compose(log).scope(user="ann", thread="t"), session_settings={"limit": 2})
    model = ScriptedModel([[assistant_message("Noted")], [assistant_message("Soup")]])
    for text in ("I keep bees", "Dinner?"):
        Runner.run_sync(
            Agent(name="a", model=model), text, session=session, run_config=RunConfig(tracing_disabled=True)
        )
    assert len(asyncio.run(session.get_items())) == 2


class Compacting(BaseHTTPRequestHandler):
    """Answers as `/responses/compact` does: with the user's messages, and then one item for all the rest."""

    def do_POST(self):
        given = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        said = [item["content"] for item in given if item.get("role") == "user"]
        parts = [[{"type": "input_text", "text": one}] if isinstance(one, str) else one for one in said]
        output = [{"type": "message", "id": "m", "role": "user", "content": content} for content in parts]
        output.append({"type": "compaction", "id": "c", "encrypted_content": "AAAA"})
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"id": "r", "output": output}).encode())


def test_compactions_leave_one_copy_and_the_threads_state(compose):
    recent = recent_messages()
    ann = compose(log, recent).scope(user="ann", thread="t")

    async def main(port):
        client = AsyncOpenAI(base_url=f"http://127.0.0.1:{port}", api_key="unused")
        session = OpenAIResponsesCompactionSession("s", CruxSession(ann), client=client, compaction_mode="input")
        for text in ("I keep bees", "yes", "yes"):
            await session.add_items([{"role": "user", "content": text}, {"role": "assistant", "content": "Noted"}])
            await session.run_compaction({"force": True})
        return await session.get_items()

    with HTTPServer(("127.0.0.1", 0), Compacting) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            assert [item["type"] for item in asyncio.run(main(server.server_port))] == ["message"] * 3 + ["compaction"]
        finally:
            server.shutdown()
    for block in (log, recent):
        assert [entry.content for entry in block.list(ann)][::-1] == ["I keep bees", "Noted", *["yes", "Noted"] * 2]
    ann.delete(log.list(ann)[-1].id)
    assert "bees" not in str(asyncio.run(CruxSession(ann).get_items()))


def test_a_rewritten_history_is_not_captured_again_but_a_new_run_is(compose):
    ann = compose(log).scope(user="ann", thread="t")
    session, turn = CruxSession(ann), [{"role": "user", "content": "yes"}, {"role": "assistant", "content": "Noted"}]

    async def main():
        for _ in range(3):
            await session.add_items(turn)
            await session.clear_session()
        assert log.count(ann) == 2
        await session.get_items()
        await session.add_items(turn)
        assert log.count(ann) == 4

    asyncio.run(main())


SUMMARY = {"type": "compaction", "id": "c", "encrypted_content": "AAAA"}


def said(*texts):
    return [{"role": "user", "content": text} for text in texts]


def compacting(session, *, meanwhile=(), trigger=True):
    """Wraps a session in one that compacts to `SUMMARY`, while another writer adds the items `meanwhile`."""

    async def compact(**request):
        if meanwhile:
            await CruxSession(session.scope).add_items(meanwhile)
        return SimpleNamespace(output=[SUMMARY])

    client = SimpleNamespace(responses=SimpleNamespace(compact=compact))
    return OpenAIResponsesCompactionSession(
        "s", session, client=client, compaction_mode="input", should_trigger_compaction=lambda _: trigger
    )


def ask(session, text):
    """Runs one turn, and returns the model's input."""
    model = ScriptedModel([[assistant_message("Soup")]])
    config = RunConfig(tracing_disabled=True)
    asyncio.run(Runner.run(Agent(name="a", model=model), text, session=session, run_config=config))
    return model.last_call.input


def test_settings_can_be_changed_on_a_session_that_was_given_none(compose):
    session = CruxSession(compose(log).scope(user="ann", thread="t"))
    assert session.session_settings == SessionSettings()
    session.session_settings.limit = 1
    asyncio.run(session.add_items(said("one", "two")))
    assert asyncio.run(session.get_items()) == said("two")


def test_a_limit_under_a_wrapper_sends_no_output_without_its_call(compose):
    session = CruxSession(compose(log).scope(user="ann", thread="t"), {"limit": 2})
    call = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
    output = {"type": "function_call_output", "call_id": "c", "output": "Leeks"}
    asyncio.run(session.add_items([call, output, *said("Thanks")]))
    assert ask(compacting(session, trigger=False), "Dinner?") == said("Thanks", "Dinner?")


def test_a_session_with_a_limit_compacts_what_the_model_saw(compose):
    ann = compose(log).scope(user="ann", thread="t")
    session = CruxSession(ann, {"limit": 1})
    asyncio.run(session.add_items(said("one", "two", "three")))
    ask(compacting(session), "Dinner?")
    assert asyncio.run(session.get_items(99)) == [*said("one", "two"), SUMMARY]
    assert [entry.content for entry in log.list(ann)] == ["Soup", "Dinner?", "three", "two", "one"]


def test_an_item_added_during_an_automatic_compaction_is_kept(compose):
    session = CruxSession(compose(log).scope(user="ann", thread="t"))
    ask(compacting(session, meanwhile=said("No nuts")), "Dinner?")
    first, _, last = asyncio.run(session.get_items())
    assert [first, last] == said("Dinner?", "No nuts")


@pytest.mark.parametrize("expired, left", [("one", ["two"]), ("two", ["one", "two"])])
def test_a_compaction_removes_expired_items_only_from_the_start(compose, expired, left):
    session = CruxSession(compose(log).scope(user="ann", thread="t"))

    async def main():
        await session.add_items(said("one", "two", "three"))
        snapshot = await session._get_compaction_snapshot(1, prune_prefix=lambda item: item["content"] == expired)
        assert not snapshot.complete and await snapshot.replace_suffix(0, [SUMMARY])
        return await session.get_items()

    assert asyncio.run(main()) == [*said(*left), SUMMARY]


def test_a_compaction_writes_through_a_subclass(compose):
    added = []

    class Audited(CruxSession):
        async def add_items(self, items):
            added.extend(items)
            await super().add_items(items)

    session = Audited(compose(log).scope(user="ann", thread="t"))
    ask(compacting(session), "Dinner?")
    assert asyncio.run(session.get_items()) == [SUMMARY] == added[-1:]
