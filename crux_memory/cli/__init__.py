"""The `crux-memory` command."""

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs
import click

from crux_memory import Block, CruxError, InvalidInput, Scope, catalog, episodes, facts, working_state
from crux_memory.importers.jsonl import import_jsonl
from crux_memory.stores import open_store


@click.group()
def main() -> None:
    """Record, recall and render the memory of LLM apps."""


def _command(name: str, *, writes: bool = False) -> Callable[[Callable[..., None]], click.Command]:
    def decorate(run: Callable[..., None]) -> click.Command:
        @main.command(name)
        @click.option("--store", required=True, type=click.Path(exists=not writes, dir_okay=False))
        @click.option("--namespace", required=True, help="Whose memory, such as user:ann.")
        @click.option("--memory", help="The memory's id, if the store holds several.")
        @functools.wraps(run)
        def command(store: str, namespace: str, memory: str | None, **options: Any) -> None:
            try:
                run(_scope(store, namespace, memory), **options)
            except CruxError as error:
                raise click.ClickException(_inert(str(error))) from None

        return command

    return decorate


def _scope(path: str, namespace: str, memory: str | None) -> Scope:
    store = open_store(path)
    known = [memory] if memory else catalog.memories(store) or ["default"]
    if len(known) > 1:
        raise InvalidInput(f"choose a --memory from {', '.join(known)}")
    scope = Scope(store, known[0], namespace)
    scope.setup = attrs.evolve(scope.setup, blocks=scope.setup.blocks or (working_state(), facts(), episodes()))
    return scope


def _episodes(scope: Scope) -> Block[Any]:
    for block in scope.setup.blocks:
        if isinstance(block, episodes):
            return block
    raise InvalidInput(f"the memory {scope.memory_id!r} has no episodes block")


def _inert(text: str) -> str:
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)


@_command("record", writes=True)
@click.argument("content")
def record(scope: Scope, content: str) -> None:
    """Keep CONTENT as an episode, and print its id."""
    click.echo(_episodes(scope).record(scope, content).id)


@_command("recall")
@click.argument("query")
@click.option("--limit", default=10, show_default=True)
def recall(scope: Scope, query: str, limit: int) -> None:
    """Print the episodes that best match QUERY."""
    for hit in _episodes(scope).recall(scope, query, limit=limit):
        click.echo(f"{hit.score:.2f}  {hit.entry.at.date()}  {_inert(' '.join(hit.entry.content.split()))}")


@_command("render")
@click.argument("query", required=False)
@click.option("--budget", type=int, help="The most tokens to use.")
def render(scope: Scope, query: str | None, budget: int | None) -> None:
    """Print the prompt for QUERY."""
    click.echo(scope.render(query, budget=budget).text)


@_command("import", writes=True)
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def import_(scope: Scope, file: Path) -> None:
    """Import FILE, which is JSON Lines of messages."""
    counts = import_jsonl(scope, _episodes(scope), file)
    click.echo(", ".join(f"{count} {what}" for what, count in counts.items() if count or what == "added"))
