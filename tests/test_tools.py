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


def test_an_update_keeps_what_it_does_not_name(compose):
    state = working_state("state")
    ann = compose(state).scope(user="ann")
    state.set(ann, {"trip": {"city": "Oslo", "stops": ["a"], "hotel": "Grand"}, "goal": "pack"})
    ann.tools().call("update_state", {"changes": {"trip": {"days": 3, "stops": ["b"], "hotel": None}, "goal": None}})
    assert state.get(ann) == {"trip": {"city": "Oslo", "stops": ["b"], "days": 3}}
    assert state.patch(ann, {"trip": {"days": 4}}) == {"trip": {"days": 4}}
    assert all("later conversations" in tool.description for tool in ann.tools())


def test_null_clears_a_field_of_a_schema(compose):
    @dataclass
    class Plan:
        costs: dict[str, int]
        nights: int = 1
        note: str | None = "none yet"

    state = working_state("plan", schema=Plan)
    ann = compose(state).scope(user="ann")
    state.set(ann, Plan({"bed": 1, "bus": 2}, 5))
    for changes in ({"note": None}, {"nights": None, "costs": {"bus": None, "tea": 3}}):
        assert not ann.tools().call("update_plan", {"changes": changes}).failed
    assert state.get(ann) == Plan({"bed": 1, "tea": 3}, 1, None)
    assert ann.tools().call("update_plan", {"changes": {"night": 2}}).failed


def test_a_dated_fact_is_answered_truly(compose):
    known = facts(write="auto")
    ann = compose(known).scope(user="ann")
    known.record(ann, "Lives in Oslo", subject="home")
    earlier = {"content": "Lives in Riga", "replaces": "Lives in Oslo", "at": "2001-01-01"}
    answer = ann.tools().result("remember_facts", earlier)
    assert answer.startswith('Saved as history. It is dated before "Lives in Oslo"')
    for at, hint in (("2999-01-01", "future"), ("last May", "ISO")):
        assert hint in ann.tools().call("remember_facts", {"content": "Flies", "at": at}).text
    assert [fact.content for fact in known.list(ann)] == ["Lives in Oslo"]
