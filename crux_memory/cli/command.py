"""What every command shares: finding the store, the memory and the scope, and failing in one line."""

import contextlib
import functools
import pkgutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TextIO

import click
import platformdirs

from crux_memory.blocks import BaseBlock, stored_settings
from crux_memory.blocks.base import Purpose
from crux_memory.blocks.catalog import Catalog, default_for, namespaces_in_use
from crux_memory.cli.output import Output, one_line, some_names
from crux_memory.composer.memory import Memory
from crux_memory.composer.stored_memory import stored_memory
from crux_memory.errors import CruxError, InvalidInput, NotFound
from crux_memory.model import namespaces
from crux_memory.stores import opened_store
from crux_memory.support.files import holds_data

Command = Callable[..., None]

DEFAULT = "default"


class _BadUsage(click.ClickException):
    exit_code = 2


@contextlib.contextmanager
def _in_one_line() -> Iterator[None]:
    try:
        yield
    except click.exceptions.NoArgsIsHelpError:
        raise
    except click.UsageError as error:
        raise _BadUsage(one_line(f"{error.format_message()} See --help.")) from None
    except CruxError as error:
        raise click.ClickException(one_line(str(error))) from None
    except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
        raise
    except Exception as error:  # from an app's own code, or a full disk
        raise click.ClickException(one_line(f"{type(error).__name__}: {error}")) from None


class _Main(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _in_one_line():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _in_one_line():
            return super().invoke(ctx)


@click.group(cls=_Main, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="crux-memory")
def main() -> None:
    """Record, recall and manage the memory of LLM apps."""


class Session:
    """One command's view of a memory."""

    def __init__(
        self, memory: Memory, namespace: str | None, thread: str | None, as_json: bool, stream: TextIO
    ) -> None:
        self.memory, self.given_namespace = memory, namespace
        self.output = Output(as_json, stream, self.where_else)
        if namespace is None:
            namespace = (
                DEFAULT if namespaces.needs_input(memory.namespace) else namespaces.resolve(memory.namespace, {})
            )
        self.scope = memory.scope_named(namespace, thread)

    @property
    def catalog(self) -> Catalog:
        return Catalog(self.memory.store, self.memory.id, self.memory.blocks)

    def where_else(self) -> str:
        """For a command that found nothing: the other namespaces with data, unless the user chose one that has some."""
        in_use = namespaces_in_use(self.memory.store, self.memory.id)
        others = [name for name in in_use if name != self.scope.namespace]
        if not others or (self.given_namespace != DEFAULT and self.given_namespace in in_use):
            return ""
        return f"Other namespaces have data: {some_names(others)}. Choose one with --namespace."

    def blocks(self, id: str | None, is_usable: Callable[[BaseBlock], bool]) -> list[Any]:
        """The block with this id; or else all that the command can use, less the shared ones."""
        usable = [block for block in self.memory.blocks if is_usable(block)]
        if id is None:
            return [block for block in self.scope._workspace.own_blocks() if block in usable]
        if found := [block for block in usable if block.id == id]:
            return found
        options = ", ".join(block.id for block in usable)
        raise InvalidInput(f"{id!r} is not a block that this command can use; those are: {options or 'none'}")

    def block(self, id: str | None, *purposes: Purpose) -> Any:
        """The block with this id, which must have one of these purposes; or else the first with the first of them."""
        found = self.blocks(id, lambda block: block.purpose in purposes)
        if not found:
            raise InvalidInput(f"the memory {self.memory.id!r} has no {default_for(purposes[0]).id} block")
        return min(found, key=lambda block: purposes.index(block.purpose))


def _option(name: str, help: str, **more: Any) -> Callable[[Command], Command]:
    return click.option(f"--{name}", envvar=f"CRUX_MEMORY_{name.upper()}", show_envvar=True, help=help, **more)


def command(
    group: click.Group, name: str, *, creates: bool = False, any_memory: bool = False
) -> Callable[[Command], click.Command]:
    """Make a command of a function that takes a `Session` first. Only one that `creates` may make a new store."""

    def decorate(run: Command) -> click.Command:
        @group.command(name)
        @_option(
            "store",
            "A path or a postgresql:// URL.  [default: one in your data folder]",
            type=click.Path(readable=False),
        )
        @_option("namespace", f"Whose memory, such as user:ann.  [default: {DEFAULT}]")
        @_option("memory", "The memory's id, if the store holds several.")
        @_option("thread", "A conversation within the namespace.")
        @_option("app", "Your own memory(), with its blocks, embedders and policy.", metavar="MODULE:NAME")
        @click.option("--json", "as_json", is_flag=True, help="Print JSON.")
        @functools.wraps(run)
        def wrapper(
            store: str | None,
            namespace: str | None,
            memory: str | None,
            thread: str | None,
            app: str | None,
            as_json: bool,
            **options: Any,
        ) -> None:
            with contextlib.ExitStack() as stack:
                stdout = sys.stdout
                stack.enter_context(
                    contextlib.redirect_stdout(sys.stderr)
                )  # what an app prints is no part of our output
                opened = _open(stack, store, memory, app, creates, any_memory or options.get("everything", False))
                session = Session(opened, namespace, thread, as_json, stdout)
                try:
                    run(session, **options)
                except NotFound as error:
                    message, hint = one_line(str(error)), session.where_else()
                    raise click.ClickException(f"{message.rstrip('.')}. {hint}" if hint else message) from None

        return wrapper

    return decorate


def _open(
    stack: contextlib.ExitStack, place: str | None, id: str | None, app: str | None, creates: bool, any_memory: bool
) -> Memory:
    loaded = stack.enter_context(_load(app)) if app else None
    if loaded and id not in (None, loaded.id):
        raise InvalidInput(f"{app} is the memory {loaded.id!r}, not {id!r}")
    if loaded and place is None:
        return loaded
    place = str(platformdirs.user_data_path("crux-memory") / "memory.db") if place is None else place
    if not creates and not holds_data(place):
        raise NotFound(f"the store {place} was not found; check the path, or record something first")
    store = stack.enter_context(opened_store(place))
    if loaded:
        return stack.enter_context(Memory(loaded.id, store, loaded.namespace, loaded.config))
    known = [] if id and creates else stored_settings.memories(store)
    if id is None and len(known) > 1 and not any_memory:
        raise InvalidInput(f"the store holds several memories; choose a --memory from {', '.join(known)}")
    if id and known and id not in known:
        raise NotFound(f"the store has no memory {id!r}; it has {', '.join(known)}")
    return stored_memory(store, id or next(iter(known), DEFAULT))


def _load(app: str) -> Memory:
    sys.path.insert(0, str(Path.cwd()))
    try:
        found = pkgutil.resolve_name(app)
        found = found() if callable(found) else found
    except Exception as error:
        raise InvalidInput(f"cannot load {app}: {type(error).__name__}: {error}") from error
    if not isinstance(found, Memory):
        raise InvalidInput(f"{app} must be a memory(), or a function that returns one")
    return found


def confirm(question: str, yes: bool) -> None:
    if not yes:
        try:
            agreed = click.confirm(question, err=True)
        except click.Abort:
            agreed = False
        if not agreed:
            raise click.ClickException("nothing was removed; answer y, or pass --yes")


block_option = click.option("--block", help="A block's id.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
tags_option = click.option("--tag", "tags", multiple=True, help="May be given more than once.")
