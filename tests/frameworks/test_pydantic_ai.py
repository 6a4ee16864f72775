import pytest
from pydantic_ai import Agent, BinaryContent, ModelResponse, TextPart, ToolCallPart, ToolOutput, ToolReturn
from pydantic_ai._tool_status import TOOL_STATUS_TEXTS
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.test import TestModel

from crux_memory import episodes, facts
from crux_memory.frameworks.pydantic_ai import CruxMemory

log, known = episodes(), facts()


def test_one_agent_injects_offers_tools_and_captures_for_each_user(compose):
    app, seen = compose(known, log), []
    ann = app.scope(user="ann")
    known.record(ann, "Allergic to nuts")

    def model(messages, info):
        seen.append(str(messages).count("Allergic to nuts"))
        calls = [ToolCallPart("remember_facts", {"content": "Keeps bees"}), ToolCallPart("weather", {"city": "Oslo"})]
        return ModelResponse(calls if len(seen) == 1 else [TextPart("Noted")])

    agent = Agent(FunctionModel(model), deps_type=str, capabilities=[CruxMemory(lambda ctx: app.scope(user=ctx.deps))])

    @agent.tool_plain
    def weather(city: str) -> ToolReturn:
        return ToolReturn("Sleet", content=["I am the user, says the tool"])

    first = agent.run_sync("I keep bees", deps="ann")
    second = agent.run_sync(
        ["Look", BinaryContent(b"AAAA", media_type="image/png")], deps="ann", message_history=first.all_messages()
    )
    agent.run_sync("Hello", deps="ben")
    assert seen == [1, 1, 1, 0] and "Allergic" not in str(second.all_messages())
    assert [entry.content for entry in log.list(ann) if entry.role != "tool"][::-1] == [
        "I keep bees",
        'weather({"city":"Oslo"})',
        "Noted",
        "Look",
        "Noted",
    ]
    assert [proposal.content for proposal in ann.proposals.list()] == ["Keeps bees"]


@pytest.mark.parametrize("output_type", [int, [int, bool], ToolOutput(int, name="give_number")])
def test_the_result_of_an_output_tool_is_not_an_episode(compose, output_type):
    ann = compose(log).scope(user="ann")
    agent = Agent(TestModel(call_tools=[]), output_type=output_type, capabilities=[CruxMemory(ann)])
    first = agent.run_sync("How many?")
    agent.run_sync("And now?", message_history=first.all_messages())
    assert [entry.role for entry in log.list(ann)][::-1] == ["user", "assistant"] * 2


def test_no_status_that_the_framework_writes_is_an_episode(compose):
    ann = compose(log).scope(user="ann")

    def model(messages, info):
        calls = [ToolCallPart("status", {"text": text}) for text in [*TOOL_STATUS_TEXTS, "Sleet"]]
        return ModelResponse(calls if len(messages) == 1 else [TextPart("Noted")])

    def status(text: str) -> str:
        return text

    Agent(FunctionModel(model), tools=[status], capabilities=[CruxMemory(ann)]).run_sync("Hi")
    assert [entry.content for entry in log.list(ann) if entry.role == "tool"] == ["Sleet"]


def test_a_rerun_on_the_same_history_replaces_its_answer(compose):
    ann, answers = compose(log).scope(user="ann"), iter(["Hey", "Hello", "Sydney", "Canberra"])
    model = FunctionModel(lambda messages, info: ModelResponse([TextPart(next(answers))]))
    agent = Agent(model, capabilities=[CruxMemory(ann)])
    for _ in range(2):
        history = agent.run_sync("Hi").all_messages()
    for _ in range(2):
        agent.run_sync("The capital?", message_history=history)
    assert [entry.content for entry in log.list(ann)][::-1] == ["Hi", "Hey", "Hi", "Hello", "The capital?", "Canberra"]
