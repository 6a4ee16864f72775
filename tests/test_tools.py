import json
from dataclasses import dataclass

import pytest

from crux_memory import Block, InvalidInput, Tool, episodes, facts, working_state

log, known = episodes(), facts()


@dataclass
class Stop:
    city: str


@dataclass
class Trip:
    nights: int
    stop: Stop | None = None


@pytest.fixture
def app(compose):
    return compose(log, known, working_state("trip", schema=Trip), facts("team", namespace="team"))


def test_each_block_offers_its_tools_and_a_shared_one_none_that_write(app):
    tools = app.scope(user="ann").tools()
    assert [tool.name for tool in tools] == [
        "search_episodes",
        "search_facts",
        "remember_facts",
        "retract_facts",
        "get_trip",
        "update_trip",
        "search_team",
    ]
    schema = tools.anthropic()[5]["input_schema"]
    assert list(schema["properties"]["changes"]["properties"]) == ["nights", "stop"] and list(schema["$defs"]) == [
        "Stop"
    ]
    assert tools.openai()[0]["function"]["parameters"]["required"] == ["query"]


def test_tools_work_on_the_scope_that_the_app_fixed(app):
    ann, ben = app.scope(user="ann"), app.scope(user="ben")
    log.record(ann, "I keep bees in Malmö")
    assert "Malmö" in ann.tools().call("search_episodes", {"query": "bees"}).text
    assert json.loads(ben.tools().call("search_episodes", '{"query": "bees"}').text)["result"] == []
    assert "review" in ann.tools().call("remember_facts", {"content": "Keeps bees"}).text and known.count(ann) == 0
    ann.tools().call("update_trip", {"changes": {"nights": 2}})
    assert json.loads(ann.tools().call("get_trip", "").text)["result"] == {"nights": 2, "stop": None}


@pytest.mark.parametrize(
    ("name", "arguments", "hint"),
    [
        ("search_episodes", {"query": "x", "namespace": "ben"}, "namespace"),
        ("search_episodes", '{"query": ', "truncated"),
        ("search_episodes", "[]", "object"),
        ("search_episodes", {"query": "x", "limit": 10**6}, "limit"),
        ("remember_facts", {"content": "x" * 2_000_000}, "1 MB"),
        ("update_trip", {"changes": {"nights": "many"}}, "nights"),
        ("approve", {}, "search_facts"),
    ],
    ids=range(7),
)
def test_bad_arguments_come_back_as_an_error(app, name, arguments, hint):
    message = app.scope(user="ann").tools().run({"type": "tool_use", "id": "t", "name": name, "input": arguments})
    assert message["content"][0]["is_error"] and hint in message["content"][0]["content"]


def test_a_name_clash_is_refused(compose):
    class Clashing(Block):
        def tools(self, scope):
            return [Tool("search_episodes", print)]

    with pytest.raises(InvalidInput, match="search_episodes"):
        compose(log, Clashing()).scope(user="ann").tools()
