"""Commands on entries."""

import json
import re
import sys
from collections.abc import Iterable
from typing import Any

import click
import msgspec

from crux_memory import limits
from crux_memory.blocks import BaseBlock, Block
from crux_memory.cli.command import Session, block_option, command, main, tags_option
from crux_memory.cli.output import one_line
from crux_memory.composer.scope import Scope
from crux_memory.composer.stored_memory import delete_whole, find, own_fields
from crux_memory.model.entries import Entry
from crux_memory.model.json_form import plain


def json_value(context: click.Context, option: click.Parameter, text: str | None) -> Any:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"it must be JSON: {error}.") from None


def _readable(session: Session, id: str | None) -> list[Block[Any]]:
    """Recent messages are left out unless asked for, since they repeat episodes."""
    return [block for block in session.blocks(id, _is_ranked) if id or block.purpose != "window"]


def _is_ranked(block: BaseBlock) -> bool:
    return isinstance(block, Block)


def _listed(block: BaseBlock, scope: Scope, limit: int | None) -> Iterable[Entry]:
    """A block's ranked entries, and those on the side shelves that count."""
    if block.purpose == "state":
        return [offer for offer in block.section(scope, "") if isinstance(offer, Entry)]
    entries: list[Entry] = []
    if isinstance(block, Block):
        is_for_all_threads = block.purpose == "window" and not scope.thread
        entries += block.shelf(scope).newest(limit) if is_for_all_threads else block.list(scope, limit=limit)
        if not block.counts_entries:  # then `list` gives what counts
            return entries
    for side in block.side_shelves().values():
        if side.counts:
            shelf = block.shelf_of(scope, side.name, side.entry_type)
            entries += (shelf if scope.thread else shelf.all_threads()).newest(limit)
    return entries


def _row(block: BaseBlock, entry: Entry, text: str) -> dict[str, object]:
    return {
        "id": entry.id,
        "when": entry.at,
        "block": block.id,
        "content": ": ".join(filter(None, [entry.caption, text])),
    }


@command(main, "record", creates=True)
@click.argument("content")
@block_option
@click.option("--subject", help="Record a fact on this subject.")
@click.option("--at", help="When it happened, as ISO text.")
@click.option("--role")
@click.option("--name", help="Who said it.")
@click.option("--metadata", callback=json_value, metavar="JSON")
@click.option("--id", help="Makes a retry harmless.")
@tags_option
def record(session: Session, content: str, block: str | None, subject: str | None, **fields: Any) -> None:
    """Keep CONTENT, or standard input if it is -, and print its id. It goes to episodes by default."""
    text = content
    if content == "-":  # enough is read for the limit to refuse it, if it is too long
        text = re.sub(r"\r?\n\Z", "", sys.stdin.buffer.read(limits.CONTENT_BYTES + 3).decode(errors="replace"))
    if subject:
        target = session.block(block, "facts", "procedures")
        fields["subject"] = subject
    else:
        target = session.blocks(block, _is_ranked)[0] if block else session.block(None, "episodes")
    entry = target.record(session.scope, text, **fields)
    session.output.text(entry, entry.id)


@command(main, "recall")
@click.argument("query", default="")
@block_option
@click.option("--limit", type=click.IntRange(0), default=10, show_default=True)
@click.option("--where", callback=json_value, metavar="JSON", help='A filter on metadata, such as {"topic": "bees"}.')
@tags_option
@click.option("--in-thread", "threads", multiple=True, help='Only this thread, or "" for the unnamed one. Repeatable.')
@click.option("--role", "roles", multiple=True, help='Only this role, or "" for none. Repeatable.')
@click.option("--name", "names", multiple=True, help='Only this speaker, or "" for none. Repeatable.')
@click.option("--since")
@click.option("--until")
@click.option("--min-score", type=float)
@click.option("--explain", is_flag=True, help="Show what each score is made of.")
def recall(session: Session, query: str, block: str | None, explain: bool, **options: Any) -> None:
    """Find the entries that best match QUERY, in all blocks or one. It spans threads, whatever --thread says."""
    for argument, option in (("thread", "threads"), ("role", "roles"), ("name", "names")):
        if values := options.pop(option):
            options[argument] = [value or None for value in values]
    found = [(one, hit) for one in _readable(session, block) for hit in one.recall(session.scope, query, **options)]
    found = [pair for pair in found if pair[1].score] or found
    found = sorted(found, key=lambda pair: (pair[1].score, pair[1].entry.at), reverse=True)[: options["limit"]]
    if query.strip() and found and not found[0][1].score:
        session.output.found_nothing("Nothing matches; these are the latest entries.")
    rows = []
    for one, hit in found:
        reasons = [
            f"{name}={part:.2f}"
            for name, part in sorted(hit.reasons.items(), key=lambda pair: -pair[1])
            if abs(part) >= 0.005
        ]
        rows.append(
            {"score": hit.score, **_row(one, hit.entry, hit.passage)} | ({"reasons": reasons} if explain else {})
        )
    session.output.table(
        [plain(hit) | {"block": one.id} for one, hit in found], rows, f"Nothing found in {session.scope.namespace!r}."
    )


@command(main, "render")
@click.argument("query", required=False)
@click.option("--budget", type=int, help="The most tokens to use.")
def render(session: Session, query: str | None, budget: int | None) -> None:
    """Print the prompt for QUERY."""
    prompt = session.scope.render(query, budget=budget)
    counted = {"tokens": prompt.tokens, "tokenizer": prompt.tokenizer} if session.output.as_json else {}
    session.output.text({"text": prompt.text, **counted, "sections": prompt.sections}, prompt.text)
    if not prompt.sections:
        session.output.found_nothing()


@command(main, "list")
@block_option
@click.option("--limit", type=click.IntRange(0), help="[default: all]")
@click.option("--offset", type=click.IntRange(0), default=0)
def list_(session: Session, block: str | None, limit: int | None, offset: int) -> None:
    """List entries, newest first."""
    scope, most = session.scope, None if limit is None else offset + limit
    blocks = session.blocks(block, lambda one: bool(block) or one.purpose != "window")
    found = [(one, entry) for one in blocks for entry in _listed(one, scope, most)]
    found = sorted(found, key=lambda pair: pair[1].at, reverse=True)[offset:most]
    values = [plain(entry) | {"block": one.id} for one, entry in found] if session.output.as_json else []
    session.output.table(
        values, (_row(one, entry, entry.content) for one, entry in found), f"No entries in {scope.namespace!r}."
    )


@command(main, "show")
@click.argument("id")
def show(session: Session, id: str) -> None:
    """Print one entry in full."""
    block, entry = find(session.scope, id)
    fields = {
        name: value
        for name, value in msgspec.structs.asdict(entry).items()
        if name not in ("steps", "decisions", "journey")
    }
    own = own_fields(session.scope, block, entry)
    session.output.fields(plain(entry) | own | {"block": block.id}, {"block": block.id, **fields, **own})


@command(main, "delete")
@click.argument("id")
@click.option("--with-history", is_flag=True, help="Also a fact's earlier versions and pending proposals.")
def delete(session: Session, id: str, with_history: bool) -> None:
    """Delete an entry from every block, with what was derived from it."""
    (block, entry), removed = find(session.scope, id), set[str]()
    session.memory.subscribe(lambda event: removed.update(event.ids if event.op == "delete" else ()))
    if with_history:
        delete_whole(session.scope, [block], id)
    else:
        session.scope.delete(id)
    derived = sorted(removed - {id})
    also = f", and {len(derived)} {'that went with' if with_history else 'derived from'} it" if derived else ""
    session.output.text({"deleted": id, "derived": derived}, f"Deleted {id} ({one_line(entry.content[:60])!r}){also}.")
