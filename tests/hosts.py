"""An MCP host and its user's shell."""

import json
import os
import subprocess
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters

COMMAND = str(Path(sys.executable).with_name("crux-memory"))


def launch(*args, cwd=None, **env):
    """The client passes on few variables, and the server must import the same package as the tests."""
    inherited = {name: os.environ[name] for name in ["PYTHONPATH"] if name in os.environ}
    return Client(StdioServerParameters(command=COMMAND, args=[*map(str, args)], cwd=cwd, env=inherited | env))


def connect(path, namespace, *more):
    return launch("mcp", "--store", path, "--namespace", namespace, *more)


async def call(client, name, fails=False, **arguments):
    result = await client.call_tool(name, arguments)
    (item,) = result.content
    assert result.is_error == fails, item.text
    assert isinstance(result.structured_content, dict)
    return json.loads(item.text) if item.text[0] in "{[" else item.text


async def fields(client, name, **arguments):
    result = await client.call_tool(name, arguments)
    assert not result.is_error, result.content
    return result.structured_content


def paste(answer):
    """Run the command that ends an answer, in another folder, in a shell that has no crux-memory on its path."""
    env = os.environ | {"PATH": os.defpath}
    done = subprocess.run(answer.splitlines()[-1], shell=True, cwd=os.sep, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
