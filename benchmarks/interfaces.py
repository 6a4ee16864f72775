"""Times each interface on each store, at 600 entries and at ten times that.

Usage: python benchmarks/interfaces.py DATA"""

import asyncio
import contextlib
import subprocess
import sys
import tempfile
from pathlib import Path

import mcp
import pydantic_ai
from agents import Agent, RunConfig, Runner
from agents.testing import ScriptedModel, assistant_message
from anyio.from_thread import start_blocking_portal
from corpus import Corpus, medians
from pydantic_ai.models.test import TestModel
from starlette.testclient import TestClient

from crux_memory import episodes, facts, memory
from crux_memory.frameworks import langgraph, openai_agents
from crux_memory.frameworks.pydantic_ai import CruxMemory
from crux_memory.inspector import make_app
from crux_memory.stores import ChromaStore

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import servers

COMMAND = str(Path(sys.executable).with_name("crux-memory"))


def in_process(app, graph, run):
    scope, log = app.scope(), app.blocks[1]
    page = TestClient(make_app(app, "token", 8000), "http://127.0.0.1:8000")
    agent = pydantic_ai.Agent(TestModel(call_tools=[], custom_output_text="Noted"), capabilities=[CruxMemory(scope)])
    config = RunConfig(call_model_input_filter=openai_agents.inject_memory(scope), tracing_disabled=True)

    def agents_run(query):
        one = Agent(name="a", model=ScriptedModel([[assistant_message("Noted")]]))
        return run(
            Runner.run(one, query, session=openai_agents.CruxSession(app.scope(thread=query)), run_config=config)
        )

    return {
        "`recall`": lambda query: log.recall(scope, query),
        "`arecall`": lambda query: run(log.arecall(scope, query)),
        "`render`": scope.render,
        "`record`": lambda query: log.record(scope, query),
        "`arecord`": lambda query: run(log.arecord(scope, query)),
        "`chat`": lambda query: scope.chat(lambda _: "Noted", [{"role": "user", "content": query}]),
        "LangGraph `search`": lambda query: graph.search(("one",), query=query),
        "LangGraph `search`, no query": lambda _: graph.search(("one",)),
        "LangGraph `put`": lambda query: graph.put(("one",), query, {"text": query}),
        "Agents SDK run, its own time included": agents_run,
        "Pydantic AI run, its own time included": lambda query: run(agent.run(query)),
        "inspector playground": lambda query: page.get(
            f"/playground?memory=app&namespace=one&token=token&q={query}"
        ).raise_for_status(),
    }


def measure(place, corpus, size):
    embed = corpus.embed if isinstance(place, ChromaStore) else None
    with contextlib.ExitStack() as stack:
        app = stack.enter_context(memory("app", store=place, namespace="one", blocks=[facts(), episodes(embed=embed)]))
        app.blocks[1].record_many(app.scope(), corpus.items[:size])
        graph = langgraph.CruxStore(app.store)
        graph.batch(
            [langgraph.base.PutOp(("one",), item["id"], {"text": item["content"]}) for item in corpus.items[:size]]
        )
        actions = in_process(app, graph, stack.enter_context(asyncio.Runner()).run)
        if not embed:  # an embedded Chroma admits no second process
            options = ["--store", place, "--memory", "app", "--namespace", "one"]
            portal = stack.enter_context(start_blocking_portal())
            server = mcp.StdioServerParameters(command=COMMAND, args=["mcp", *options])
            client = stack.enter_context(portal.wrap_async_context_manager(mcp.Client(server)))
            actions["MCP `search_episodes`"] = lambda query: portal.call(
                client.call_tool, "search_episodes", {"query": query}
            )
            actions["`crux-memory recall`"] = lambda query: subprocess.run(
                [COMMAND, "recall", query, *options], check=True, capture_output=True
            )
        return medians(actions, corpus.queries[:60], seconds=1)


if __name__ == "__main__":
    corpus = Corpus(sys.argv[1], 6000)
    with tempfile.TemporaryDirectory() as scratch, servers.Postgres() as postgres:
        places = {
            "SQLite": lambda size: f"{scratch}/{size}.db",
            "Postgres": lambda size: postgres.new_url(),
            "Chroma, with vectors": lambda size: ChromaStore(f"{scratch}/{size}"),
        }
        found = {name: [measure(place(size), corpus, size) for size in (600, 6000)] for name, place in places.items()}
    print(f"| ms at 600 / 6,000 | {' | '.join(found)} |\n|---|---|---|---|")
    for work in found["SQLite"][0]:
        cells = (" / ".join(f"{times[work]:.3g}" for times in pair if work in times) for pair in found.values())
        print(f"| {work} | {' | '.join(cells)} |")
