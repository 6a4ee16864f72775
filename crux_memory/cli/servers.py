"""Commands that keep running."""

import contextlib

import attrs
import click

from crux_memory.blocks import BaseBlock
from crux_memory.cli.command import Session, command, main
from crux_memory.cli.shell import ShellCommands
from crux_memory.composer.memory import Memory
from crux_memory.composer.stored_memory import default_block_ids
from crux_memory.errors import require


@command(main, "mcp", creates=True)
@click.option("--auto-approve", is_flag=True, help="Save the model's facts at once, whatever the app's write= says.")
@click.option("--review", is_flag=True, help="Hold the model's facts until you approve them.")
def mcp(session: Session, auto_approve: bool, review: bool) -> None:
    """Serve one namespace to an MCP host, on standard input and output."""
    if auto_approve and review:
        raise click.UsageError("Give --auto-approve or --review, not both.")
    require("mcp", "mcp")
    from crux_memory.mcp_server import serve

    memory, default_ids = session.memory, default_block_ids(session.memory)

    def as_served(block: BaseBlock) -> BaseBlock:
        """A host already asks its user about tool calls, so a block that no app has configured saves at once."""
        if review:
            return block.attended()
        return block.unattended() if auto_approve or block.id in default_ids else block

    config = attrs.evolve(memory.config, blocks=[*map(as_served, memory.blocks)])
    served = Memory(memory.id, memory.store, memory.namespace, config)
    scope = served.scope_named(session.scope.namespace, session.scope.thread)
    given = click.get_current_context().params
    with contextlib.redirect_stdout(session.output.stream):
        serve(scope, ShellCommands(scope, given["store"], given["app"]))


@command(main, "inspect", any_memory=True)
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="[default: any free one]")
def inspect(session: Session, port: int) -> None:
    """Browse the store, try queries and review proposals, in a browser on this machine."""
    for module in ("starlette", "uvicorn"):
        require(module, "inspector")
    from crux_memory.inspector import serve

    with contextlib.suppress(KeyboardInterrupt):
        serve(session.memory, port, lambda url: session.output.text({"url": url}, f"Open {url} (Ctrl-C stops)"))
