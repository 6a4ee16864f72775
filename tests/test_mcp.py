import asyncio
import json
import os
import subprocess
from importlib.metadata import version

import pytest
from hosts import COMMAND, call, connect, fields, launch, paste
from mcp import Client

from crux_memory import Scope, episodes, facts, memory
from crux_memory.cli.shell import ShellCommands, without_passwords
from crux_memory.composer.stored_memory import stored_memory
from crux_memory.mcp_server import make_server


def test_two_servers_share_one_store(path):
    async def main():
        async with (
            connect(path, "ann", "--review") as one,
            connect(path, "ann") as two,
            connect(path, "ben") as ben,
        ):
            tools = {tool.name: tool.annotations for tool in (await one.list_tools()).tools}
            own = stored_memory(Scope(path, "default", "ann").store, "default").scope(namespace="ann").tools()
            assert {tool.name for tool in own} < tools.keys() and tools["get_context"].read_only_hint
            assert [name for name, hints in tools.items() if hints.destructive_hint] == [
                "update_working_state",
                "delete_entry",
                "delete_episode",
            ]

            await call(one, "remember_facts", content="Is tall")
            await call(two, "remember_facts", content="Keeps bees")
            id = (await call(one, "start_episode", goal="Fix login"))["episode_id"]
            await asyncio.gather(*(call(client, "log_step", episode_id=id, action="Try") for client in [one, two] * 5))
            await call(two, "complete_episode", episode_id=id, outcome="success", insights=["Keys expire"])
            context = await call(one, "get_context", query="login")
            assert "Keeps bees" in context and "Keys expire" in context and "tall" not in context
            assert await call(ben, "get_context") == "Nothing is remembered yet."

            page = await call(one, "get_episode", episode_id=id, limit=4, offset=4)
            assert ([step["number"] for step in page["steps"]], page["next_offset"]) == ([5, 6, 7, 8], 8)
            await call(one, "start_episode", goal="Another")
            assert (await call(two, "list_episodes", limit=1))["next_offset"] == 1
            await call(one, "archive_episode", episode_id=id)
            assert len((await call(two, "list_episodes"))["episodes"]) == 1
            await call(two, "restore_episode", episode_id=id)

            assert not (await call(ben, "delete_episode", fails=True, episode_id=id))["success"]
            deleted = await call(two, "delete_episode", episode_id=id)
            assert deleted == {"success": True, "episode_id": id, "message": "Episode deleted permanently"}
            for name, arguments, cause in [
                ("get_episode", {"episode_id": id}, "not found"),
                ("get_context", {"namespace": "ben"}, "namespace"),
                ("remember_facts", {"content": "x" * 2_000_000}, "1 MB"),
                ("nope", {}, "get_context"),
            ]:
                assert cause in (await call(one, name, fails=True, **arguments))["message"]

    asyncio.run(main())


def test_standard_output_carries_only_the_protocol(tmp_path):
    (tmp_path / "noisy.py").write_text(
        "from crux_memory import *\n"
        "print('loading')\n"
        "class Noisy(Block):\n"
        "    def tools(self, scope): return print('listing') or ()\n"
        "    def section(self, scope, query): return print('rendering') or ()\n"
        "app = memory('app', store='m.db', namespace='x', blocks=[Noisy()])\n"
    )
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen([COMMAND, "mcp", "--app", "noisy:app"], cwd=tmp_path, text=True, **pipes) as server:
        for id, method, params in (
            (1, "initialize", hello),
            (None, "notifications/initialized", {}),
            (2, "tools/call", {"name": "get_context"}),
        ):
            print(
                json.dumps({"jsonrpc": "2.0", "method": method, "params": params} | ({"id": id} if id else {})),
                file=server.stdin,
                flush=True,
            )
            assert not id or "result" in json.loads(server.stdout.readline())
        assert server.communicate() == ("", "loading\nlisting\nrendering\n")


def test_the_documented_configuration_remembers_corrects_and_forgets(tmp_path):
    home = {"HOME": str(tmp_path), "XDG_DATA_HOME": str(tmp_path / "data")}

    async def main():
        async with launch("mcp", "--namespace", "me", **home) as host:
            assert host.server_info.version == version("crux-memory")
            assert all(name in host.instructions for name in ("get_context", "remember_facts", "delete_entry"))
            saved = await fields(host, "remember_facts", content="My dog is called Biscuit", at="2020-03-01")
            assert saved["status"] == "saved" and saved["message"] == f"Saved. Its id is {saved['id']}."
        async with launch("mcp", "--namespace", "me", **home) as host:
            line = (await call(host, "get_context")).splitlines()[-1]
            assert line == "- My dog is called Biscuit (as of 2020-03-01)"
            found = await fields(host, "search_facts", query="dog", since="2020-03-01", until="2020-03-01")
            assert [hit["id"] for hit in found["result"]] == [saved["id"]]
            assert await call(host, "search_facts", query="dog", since="2020-03-02", until=None) == []
            assert "ISO" in (await call(host, "search_facts", fails=True, query="dog", since="May"))["message"]

            await call(host, "remember_facts", content="My dog is called Cookie", replaces=line)
            assert await call(host, "get_context") == "## Facts\n- My dog is called Cookie"
            assert "Cookie" in (await call(host, "delete_entry", fails=True, id=saved["id"]))["message"]
            assert saved["id"] in (await fields(host, "delete_entry", id="My dog is called Cookie"))["deleted"]
            assert await call(host, "get_context") == "Nothing is remembered yet."

    asyncio.run(main())
    (store,) = tmp_path.rglob("memory.db")
    assert "dog" not in "".join(Scope(store, "default", "me").export())


@pytest.mark.skipif(os.name != "posix", reason="these names are for a POSIX shell")
@pytest.mark.parametrize("has_app", [False, True])
def test_the_commands_in_answers_run_as_they_are(tmp_path, has_app):
    folder = tmp_path / "Ann's $HOME `x` é"
    (folder / "code").mkdir(parents=True)
    (folder / "code" / "my_app.py").write_text(
        "from crux_memory import *\n"
        "app = memory('my app', store='m.db', namespace='{u}', blocks=[facts()], policy=Policy(redact=str.strip))\n"
    )
    options = ["--app", "my_app:app"] if has_app else ["--review", "--store", "my store.db"]
    env = {
        "CRUX_MEMORY_NAMESPACE": """--user: "a"  b's; $(exit 1) * 日本""",
        "PYTHONPATH": os.pathsep.join(["code", os.environ.get("PYTHONPATH", "")]),
    }

    async def main():
        async with launch("mcp", *options, cwd=folder, **env) as host:
            answer = await call(host, "remember_facts", content="Is allergic to nuts", pin=True)
            assert "nuts" not in await call(host, "get_context")
            assert "is pinned" in paste(answer)
            refusal = await call(host, "delete_entry", fails=True, id="Is allergic to nuts")
            assert "nuts" in await call(host, "get_context")
            assert "Deleted" in paste(refusal["message"])
            assert await call(host, "get_context") == "Nothing is remembered yet."

    asyncio.run(main())


@pytest.mark.parametrize(
    ("write", "options", "status"),
    [("auto", [], "saved"), ("auto", ["--review"], "proposed"), ("manual", ["--auto-approve"], "saved")],
)
def test_an_apps_memory_keeps_its_own_write_unless_told(path, write, options, status):
    memory("default", store=path, namespace="me", blocks=[facts(write=write)]).close()

    async def main():
        async with connect(path, "me", *options) as host:
            assert (await fields(host, "remember_facts", content="Keeps bees"))["status"] == status
            assert "start_episode" not in host.instructions
            assert (await fields(host, "remember_facts", content="Has asthma", pin=True))["approve_command"]

    asyncio.run(main())


def test_proposals_from_earlier_launches_can_be_found(path):
    for text in ("Keeps bees", "Is tall", "Likes rye", "Rows"):
        facts().propose(Scope(path, "default", "me"), text, id=f"-{text}")

    async def main():
        async with connect(path, "me") as host:
            assert "review: 4. list_proposals" in await call(host, "get_context")
            assert "only a proposal" in (await call(host, "retract_facts", fails=True, fact="Is tall"))["message"]
            await call(host, "delete_entry", id="Is tall")
            await call(host, "remember_facts", content="Likes spelt", replaces="Likes rye")
            await call(host, "remember_facts", content="Rows")
            listed = await fields(host, "list_proposals")
            assert [one["text"] for one in listed["proposals"]] == ["Keeps bees"]
            paste(listed["approve_command"])
            context = await call(host, "get_context")
            assert sorted(context.splitlines()) == ["## Facts", "- Keeps bees", "- Likes spelt", "- Rows"]

    asyncio.run(main())


def in_process(scope, use):
    """For what does not depend on how the server is launched."""

    async def main():
        async with Client(make_server(scope, ShellCommands(scope, None, None))) as host:
            await use(host)

    asyncio.run(main())


@pytest.mark.every_store
def test_forgetting_takes_a_facts_traces_and_no_other_fact(compose, clock):
    known, log, team = facts(), episodes(), facts("team", namespace="team:{team}")
    app = compose(known, log, team)
    ann = app.scope(user="ann", team="a")
    for city in ("Berlin", "Paris", "Oslo"):
        clock.advance(days=1)
        home = known.record(ann, f"Lives in {city}", subject="home")
    known.record(ann, "Lives in Riga", subject="home", at="2001-01-01")
    known.record(ann, "Has a cabin", subject="home", alongside=True)
    known.propose(ann, "Lives in Rome", replaces=home.id)
    known.propose(ann, "Keeps bees")
    ann.tools().call("retract_facts", {"fact": home.id})
    said, shared = log.record(ann, "No nuts for me"), team.record(ann, "Ships on Fridays")
    known.record(ann, "Is allergic to nuts", sources=[said.id], pinned=True)
    note, others = log.record(ann, "A secret"), known.record(app.scope(user="ben", team="a"), "Is tall")

    async def use(host):
        assert home.id in (await call(host, "delete_entry", fails=True, id="that I live in Oslo"))["message"]
        assert len((await fields(host, "delete_entry", id=home.id))["deleted"]) == 6
        await call(host, "delete_entry", id=note.id)
        assert "pinned" in (await call(host, "delete_entry", fails=True, id=said.id))["message"]
        for name in (shared.id, others.id, "", "a\x00b"):
            await call(host, "delete_entry", fails=True, id=name)
        assert "review: 1." in await call(host, "get_context")

    in_process(app.scope_named("ann"), use)
    left = "".join(ann.export())
    assert "Lives in" not in left and "secret" not in left
    assert all(text in left for text in ("cabin", "bees", "No nuts", "allergic"))
    assert not [tool.name for tool in ann.tools() if "delete" in tool.name]


def test_task_tools_take_every_field(path):
    async def use(host):
        assert (await call(host, "get_episode"))["episode_id"] is None
        id = (await call(host, "start_episode", goal="Fix login", emotion="uncertain"))["episode_id"]
        await call(host, "log_step", episode_id=id, action="Try", latency_ms=12.5, entropy=0.25, tool=None)
        await call(host, "log_decision", episode_id=id, choice="Rotate", rationale="Old", alternatives=["Wait"])
        active = await fields(host, "get_episode")
        (step,), (decision,) = active["steps"], active["decisions"]
        assert (active["emotion"], step["latency_ms"], step["entropy"]) == ("uncertain", 12.5, 0.25)
        assert (decision["choice"], decision["rationale"], decision["alternatives"]) == ("Rotate", "Old", ["Wait"])
        await call(host, "complete_episode", episode_id=id, outcome="success", satisfaction=0.5)
        assert (await fields(host, "get_episode", episode_id=id))["satisfaction"] == 0.5
        assert (await fields(host, "get_episode_stats"))["successes"] == 1

    in_process(stored_memory(Scope(path, "default", "me").store, "default").scope_named("me"), use)


def test_the_tool_list_is_short(path, real_tokens):
    def size(value):
        return real_tokens(json.dumps(value, separators=(",", ":")))

    async def use(host):
        listed = (await host.list_tools()).tools
        tools = [tool.model_dump(mode="json", by_alias=True, exclude_none=True) for tool in listed]
        bare = [{key: tool[key] for key in ("name", "description", "inputSchema")} for tool in tools]
        print(f"{size(tools)} tokens, {size(bare)} without annotations; instructions {real_tokens(host.instructions)}")
        assert size(tools) < 2100 and real_tokens(host.instructions) < 200

    in_process(stored_memory(Scope(path, "default", "me").store, "default").scope_named("me"), use)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgresql://ann:p?w#d@a:1,b:2/db", "postgresql://ann@a:1,b:2/db"),
        ("postgres://db:5432/x?password=p&sslmode=require&sslpassword=q", "postgres://db:5432/x?sslmode=require"),
        ("postgresql:///x?%70assword=p", "postgresql:///x"),
    ],
)
def test_a_command_has_no_password(url, shown):
    assert without_passwords(url) == shown
