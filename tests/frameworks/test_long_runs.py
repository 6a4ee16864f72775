"""Through the frameworks too, each request extends the last and stays within a window."""

import itertools
import json

import anthropic
import pytest
from agents import Agent, RunConfig, Runner
from agents.testing import ScriptedModel, assistant_message
from pydantic_ai import Agent as PydanticAgent
from pydantic_ai import CachePoint
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from strict_model import StrictModel

from crux_memory import episodes, facts, thread_summary
from crux_memory.frameworks.openai_agents import CruxSession, inject_memory
from crux_memory.frameworks.pydantic_ai import CruxMemory

known = facts()


@pytest.mark.parametrize("has_window", [False, True])
def test_pydantic_ai_against_a_server_that_binds_thinking(compose, has_window):
    ann = compose(known, episodes(), *[thread_summary(window=1200)] * has_window).scope(user="ann")
    model = StrictModel(lambda request: "Stir it well. " * 20)
    with model.serve() as server:
        client = anthropic.AsyncAnthropic(base_url=f"http://127.0.0.1:{server.server_port}", api_key="x", max_retries=0)
        claude = AnthropicModel("m", provider=AnthropicProvider(anthropic_client=client), settings={"max_tokens": 99})
        agent = PydanticAgent(claude, system_prompt="Be kind.", capabilities=[CruxMemory(ann)])
        agent.tool_plain(lambda: "found", name="look")
        history = agent.run_sync(["Never suggest dairy.", CachePoint(), "Hello"]).all_messages()
        for number in range(9):
            fact = known.record(ann, f"Owns pan number {number}")
            history = agent.run_sync(
                f"Which pan, {number}?" + " call" * (number == 2), message_history=history
            ).all_messages()
        ann.delete(fact.id)
        history = agent.run_sync("Go on", message_history=history).all_messages()
        server.shutdown()
    assert "Owns pan number 8" in model.text(-2) and "Owns pan number 8" not in model.text()
    assert "<memory>" not in str(history) and "Never suggest dairy." in model.text()
    assert ("earlier part" in model.text()) == has_window
    assert len(model.rewrites) <= 4 if has_window else model.rewrites == [len(model.requests) - 1]


def test_the_agents_sdk(compose):
    ann, sent = compose(known, episodes()).scope(user="ann", thread="t"), []
    inject = inject_memory(ann)

    async def watched(call):
        result = await inject(call)
        sent.append(json.loads(json.dumps(result.input)))
        return result

    agent = Agent(name="Helper", model=ScriptedModel([[assistant_message(f"Reply {n}")] for n in range(4)]))
    for number in range(4):
        known.record(ann, f"Owns pan number {number}")
        config = RunConfig(call_model_input_filter=watched, tracing_disabled=True)
        Runner.run_sync(agent, f"Which pan, {number}?", session=CruxSession(ann), run_config=config)
    assert all(after[: len(before)] == before for before, after in itertools.pairwise(sent))
    assert [str(sent[-1]).count(f"Owns pan number {number}") for number in range(4)] == [1, 1, 1, 1]
