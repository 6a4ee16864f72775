"""Commands on conversations."""

from typing import Any

import click

from crux_memory.cli.command import Session, command, confirm, main, yes_option
from crux_memory.cli.output import counted, inert, one_line
from crux_memory.errors import InvalidInput, NotFound

_NAMED_BEFORE_ASKING = 10

name_argument = click.argument("name", required=False)
limit_option = click.option("--limit", type=click.IntRange(0), help="[default: all]")
offset_option = click.option("--offset", type=click.IntRange(0), default=0)


@main.group()
def threads() -> None:
    """List, read and delete conversations."""


def _chosen(session: Session, name: str | None) -> str:
    thread = session.scope.thread if name is None else name
    if thread is None:
        raise InvalidInput("name a thread; `crux-memory threads list` shows them")
    return thread


@command(threads, "list")
@limit_option
@offset_option
def list_(session: Session, **page: Any) -> None:
    """List the namespace's threads, the most recently active first."""
    found = session.scope.threads.list(**page)
    rows = (
        {"thread": one.id, "size": one.size, "started": one.first_at, "last": one.last_at, "title": one.title}
        for one in found
    )
    session.output.table(found, rows, f"No threads in {session.scope.namespace!r}.")


@command(threads, "read")
@name_argument
@limit_option
@offset_option
@click.option("--since")
@click.option("--until")
def read(session: Session, name: str | None, **options: Any) -> None:
    """Print the thread NAME, or that of --thread, in full and oldest first."""
    thread = session.scope.threads.get(_chosen(session, name))
    entries = session.scope.threads.read(thread.id, **options)
    parts = []
    for entry in entries:
        heading = one_line(f"{entry.at:%Y-%m-%d %H:%M} {entry.caption or 'note'} ({entry.id})")
        # The indent keeps stored text from passing for a heading.
        parts.append("\n  ".join([heading, *entry.content.splitlines()]))
    session.output.text(entries, "\n\n".join(parts))


@command(threads, "delete")
@name_argument
@yes_option
@click.option("--dry-run", is_flag=True, help="Only say what would go.")
def delete(session: Session, name: str | None, yes: bool, dry_run: bool) -> None:
    """Delete the thread NAME, or that of --thread, from every block, with what was derived from it."""
    thread, scope = _chosen(session, name), session.scope
    due = scope.threads.preview_delete(thread)
    if not (due.removed or due.kept):
        raise NotFound(f"the thread {thread!r} was not found in {scope.namespace!r}")
    facts = [entry for entries in due.removed.values() for entry in entries if entry.needs_one_source]
    lines = [f"{thread!r} for good: {counted(due.counts)}."]
    lines += [f"  With it goes {one_line(fact.content[:100])!r}." for fact in facts[:_NAMED_BEFORE_ASKING]]
    if len(facts) > _NAMED_BEFORE_ASKING:
        lines.append(f"  So do {len(facts) - _NAMED_BEFORE_ASKING:,} more that were drawn from it.")
    summary = "\n".join(lines)
    if dry_run:
        session.output.text({"thread": thread, "counts": due.counts, "facts": facts}, f"This would delete {summary}")
        return
    click.echo(inert(f"This deletes {summary}"), err=True)
    confirm("Go on?", yes)
    count = scope.threads.delete(thread)
    session.output.text({"thread": thread, "deleted": count}, f"Deleted {thread!r}: {count:,} entries.")
