"""Commands on whole namespaces and stores."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import click

from crux_memory.blocks import stored_settings
from crux_memory.blocks.catalog import Catalog
from crux_memory.cli.command import Session, command, confirm, main, yes_option
from crux_memory.cli.output import counted, escaped_json, inert, progress_bar
from crux_memory.composer import stored_memory
from crux_memory.composer.memory import Memory
from crux_memory.composer.store_import import import_store
from crux_memory.errors import InvalidInput, NotFound
from crux_memory.model.namespaces import needs_input
from crux_memory.stores import SQLiteStore
from crux_memory.transfer.exporting import export_store


def _is_typed(option: str) -> bool:
    return click.get_current_context().get_parameter_source(option) == click.core.ParameterSource.COMMANDLINE


def _require_namespace(session: Session) -> None:
    if not session.memory.store.partitions(session.memory.id, session.scope.namespace):
        raise NotFound(f"the namespace {session.scope.namespace!r} was not found; `crux-memory namespaces` lists them")


@command(main, "namespaces", any_memory=True)
def namespaces(session: Session) -> None:
    """List the store's memories and their namespaces."""
    store, chosen = session.memory.store, click.get_current_context().params["memory"]
    rows = [
        {"memory": id, "namespace": name, "entries": sum(counts.values())}
        for id in ([chosen] if chosen else stored_settings.memories(store))
        for name, counts in Catalog(store, id).sizes().items()
    ]
    session.output.table(rows, rows, "The store is empty.")


@command(main, "stats")
def stats(session: Session) -> None:
    """Say where the store is, and count each block's entries: in one namespace, or else in all."""
    memory, sizes = session.memory, session.catalog.sizes(session.given_namespace)
    counts = {block.id: 0 for block in memory.blocks} | session.catalog.totals(session.given_namespace)
    about = {"store": str(getattr(memory.store, "path", memory.store)), "memory": memory.id, "namespaces": len(sizes)}
    session.output.fields(about | {"blocks": counts}, about | {f"block {id}": count for id, count in counts.items()})
    if session.given_namespace and not sizes:
        session.output.found_nothing()


@command(main, "forget")
@yes_option
def forget(session: Session, yes: bool) -> None:
    """Erase a whole namespace, and scrub it from the store's files."""
    if session.scope.thread:
        raise InvalidInput("forget erases every thread of a namespace; leave out --thread, or use `threads delete`")
    scope, sizes = session.scope, session.catalog.sizes(session.scope.namespace)
    if not scope.store.partitions(scope.memory_id, scope.namespace):
        scope.store.compact()  # an earlier forget may have been cut short while it scrubbed
        raise NotFound(f"the namespace {scope.namespace!r} was not found in the memory {scope.memory_id!r}")
    click.echo(
        inert(f"This erases all of {scope.namespace!r} for good: {counted(sizes.get(scope.namespace, {}))}."), err=True
    )
    confirm("Go on?", yes)
    count = scope.forget()
    session.output.text(
        {"namespace": scope.namespace, "forgotten": count}, f"Forgot {scope.namespace!r}: {count:,} entries."
    )


@command(main, "sweep")
@yes_option
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
def sweep(session: Session, yes: bool, dry_run: bool) -> None:
    """Evict what retention no longer allows: in one namespace, or else in all."""
    if session.given_namespace:
        _require_namespace(session)
    memory, custom = session.memory, stored_memory.custom_blocks(session.memory)
    if custom:
        click.echo(inert(f"Leaving {', '.join(custom)}: a custom block is swept only with --app."), err=True)
    config = attrs.evolve(memory.config, blocks=[block for block in memory.blocks if block.id not in custom])

    def run(dry_run: bool) -> Mapping[str, int]:
        with progress_bar("Checking" if dry_run else "Sweeping") as progress:
            sweeper = Memory(memory.id, memory.store, memory.namespace, config)
            return sweeper.sweep(dry_run=dry_run, namespace=session.given_namespace, progress=progress)

    due = run(dry_run=True)
    if dry_run:
        session.output.text(due, f"A sweep would evict {counted(due)}.")
        return
    if any(due.values()):
        click.echo(inert(f"This evicts {counted(due)}."), err=True)
        confirm("Go on?", yes)
    gone = run(dry_run=False)
    session.output.text(gone, f"Evicted {counted(gone)}.")


@command(main, "reindex")
def reindex(session: Session) -> None:
    """Embed everything again, after a change of model: in one namespace, or else in all."""
    if not any(block.embed for block in session.memory.blocks):
        raise InvalidInput("no block has an embedder here; give your app's with --app module:name")
    with progress_bar("Embedding") as progress:
        counts = session.memory.reindex(namespace=session.given_namespace, progress=progress)
    session.output.text(counts, f"Embedded {counted(counts)}.")
    if session.given_namespace and not any(counts.values()):
        session.output.found_nothing()


@command(main, "import", creates=True)
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@click.option("--into", help="A block's id.  [default: episodes; for mem0 and memory.jsonl, facts]")
@click.option("--extract", is_flag=True, help="Also run the extractors of your --app.")
@click.option("--user", help="Whose records to take, if the file holds several users'.")
@click.option("--each-user", is_flag=True, help="A namespace for each user, as in --namespace 'user:{user_id}'.")
@click.option("--keep-secrets", is_flag=True, help="Do not redact the keys in coding logs.")
@click.option("--all", "everything", is_flag=True, help="Restore one of our exports under its own names.")
def import_(session: Session, file: Path, everything: bool, each_user: bool, **options: Any) -> None:
    """Import a FILE or folder: ChatGPT, Claude, Claude Code, Codex, mem0, memory.jsonl, JSON or CSV, or our export."""
    if everything and (each_user or any(options.values()) or _is_typed("namespace")):
        raise InvalidInput("--all restores everything under its own names; leave out --namespace and the other options")
    if each_user and (options["user"] or options["keep_secrets"] or session.scope.thread):
        raise InvalidInput("--each-user takes every user's records; leave out --user, --thread and --keep-secrets")
    with progress_bar("Importing") as progress:
        if everything:
            result = import_store(session.memory.store, file, progress=progress)
        elif each_user:
            result = _by_user(session).import_users(file, options["into"], options["extract"], progress=progress)
        else:
            result = session.scope.import_file(file, progress=progress, **options)
    details = {name: value for name in ("warnings", "namespaces") if (value := getattr(result, name))}
    session.output.text({"added": result.added, "skipped": result.skipped} | details, str(result))


def _by_user(session: Session) -> Memory:
    """The memory under the template given as --namespace, or else under the app's own, or else the bare user's id."""
    memory = session.memory
    own_rule = memory.namespace if needs_input(memory.namespace) else "{user_id}"
    rule = session.given_namespace if _is_typed("namespace") else None
    return Memory(memory.id, memory.store, rule or own_rule, memory.config)


@command(main, "export")
@click.argument("file", required=False, type=click.Path(dir_okay=False))
@click.option("--all", "everything", is_flag=True, help="The whole store, not one namespace.")
def export(session: Session, file: str | None, everything: bool) -> None:
    """Write a namespace as JSON Lines, to a new FILE or to standard output."""
    if not everything:
        _require_namespace(session)
    lines = export_store(session.memory.store, file) if everything else session.scope.export(file)
    session.output.stream.buffer.writelines(escaped_json(line).encode() for line in lines)
    if file:
        session.output.text({"file": file}, f"Exported to {file}.")


@command(main, "backup", any_memory=True)
@click.argument("file", type=click.Path(dir_okay=False))
def backup(session: Session, file: str) -> None:
    """Copy a SQLite store, which may be in use, to a new FILE."""
    if not isinstance(store := getattr(session.memory.store, "records", session.memory.store), SQLiteStore):
        raise InvalidInput("backup copies SQLite stores; for this one, use export --all")
    store.backup(file)
    session.output.text({"file": file}, f"Backed up to {file}.")
