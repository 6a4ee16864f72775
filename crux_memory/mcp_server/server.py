"""The protocol's side of the server: listing tools, calling them, and the form of their results."""

import contextlib
import importlib.metadata
import sys
from collections.abc import Mapping
from typing import Any

import anyio
import msgspec
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from crux_memory.composer.scope import Scope
from crux_memory.errors import CruxError
from crux_memory.llm.tools import Answer
from crux_memory.mcp_server.describing import described, instructions
from crux_memory.mcp_server.tools import CommandFor, tools_for
from crux_memory.support.async_bridge import in_thread
from crux_memory.support.validation import whole_characters


def make_server(scope: Scope, command_for: CommandFor) -> Server[Any]:
    tools = tools_for(scope, command_for)

    async def list_tools(context: object, request: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[*map(described, tools)])

    async def call_tool(context: object, request: types.CallToolRequestParams) -> types.CallToolResult:
        arguments = request.arguments or {}
        try:
            result = await in_thread(tools.answer, request.name, arguments)
        except Exception as error:
            return _failure(error, arguments)
        if isinstance(result, Answer):
            return _answered(result, command_for)
        text = result if isinstance(result, str) else msgspec.json.encode(result).decode()
        return _result(text, result if isinstance(result, dict) else {"result": result})

    return Server(
        "crux-memory",
        version=importlib.metadata.version("crux-memory"),
        instructions=instructions(scope, tools),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def _answered(answer: Answer, command_for: CommandFor) -> types.CallToolResult:
    """A host may show its model only the text or only the fields, so each of them says everything."""
    text, fields = answer.text, dict(answer.fields)
    if fields.get("id") and fields["id"] not in text:
        text += f" Its id is {fields['id']}."
    if proposal_id := fields.get("proposal_id"):
        fields["approve_command"] = command_for("proposals approve", proposal_id)
        text += f" Tell the user that this command approves it; do not run it yourself:\n{fields['approve_command']}"
    return _result(text, {"success": True, **fields, "message": text})


def _failure(error: Exception, arguments: Mapping[str, Any]) -> types.CallToolResult:
    message = str(error) if isinstance(error, CruxError) else f"{type(error).__name__}: {error}"
    about = {"episode_id": whole_characters(str(arguments["episode_id"])[:512])} if "episode_id" in arguments else {}
    fields = {"success": False, **about, "message": whole_characters(message)}
    return _result(msgspec.json.encode(fields).decode(), fields, failed=True)


def _result(text: str, fields: dict[str, Any], *, failed: bool = False) -> types.CallToolResult:
    content = types.TextContent(type="text", text=text)
    return types.CallToolResult(content=[content], structured_content=fields, is_error=failed)


def serve(scope: Scope, command_for: CommandFor) -> None:
    """Serve on standard input and output until the client goes."""

    async def run() -> None:
        async with stdio_server() as (reading, writing):
            with contextlib.redirect_stdout(sys.stderr):  # a block's print, once buffered, would come out at exit
                await server.run(reading, writing, server.create_initialization_options())

    with contextlib.redirect_stdout(sys.stderr):
        server = make_server(scope, command_for)
    anyio.run(run)
