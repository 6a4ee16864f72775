"""The tools that a host gets: those of every block, and those that span the blocks."""

import functools
import itertools
from collections.abc import Sequence
from typing import Annotated, Any, Protocol

import msgspec

from crux_memory.blocks import BaseBlock, Block
from crux_memory.blocks.facts.proposals import Proposals
from crux_memory.composer.scope import Scope
from crux_memory.composer.stored_memory import delete_whole
from crux_memory.errors import InvalidInput
from crux_memory.llm.tools import Answer, Tool, Tools
from crux_memory.model.entries import Entry
from crux_memory.model.offers import Offered

_PAGE = 20
_QUOTED_CHARACTERS = 300


class CommandFor(Protocol):
    def __call__(self, subcommand: str, *ids: str) -> str:
        """The shell command that runs a subcommand of `crux-memory` on the namespace being served."""


def tools_for(scope: Scope, command_for: CommandFor) -> Tools:
    def get_context(query: str = "", budget: Annotated[int, msgspec.Meta(ge=0, le=100_000)] | None = None) -> str:
        """Everything remembered that bears on a query, as text within a budget of tokens."""
        return _context(scope, query, budget)

    def list_proposals(offset: Annotated[int, msgspec.Meta(ge=0)] = 0) -> object:
        """List what waits for the user's review, and is not yet remembered."""
        return _proposals(scope, offset, command_for)

    def delete_entry(id: str) -> Answer:
        """Erase a memory or proposal for good, with its earlier versions and what was drawn from it.
        Give its id, or a fact's text as get_context shows it.
        """
        return scope.atomically(functools.partial(_delete, scope, id, command_for))

    own_blocks = _own_blocks(scope)
    offered = [Tool("get_context", get_context), *scope.tools()]
    if _fact_blocks(scope):
        offered.append(Tool("list_proposals", list_proposals))
    if any(isinstance(block, Block) for block in own_blocks):
        offered.append(Tool("delete_entry", delete_entry, writes=True, destroys=True))
    tools = {tool.name: tool for tool in offered}
    for block in own_blocks:
        for tool in block.host_tools(scope):
            tools.setdefault(tool.name, tool)  # of two blocks of one kind, the first gets the names
    return Tools(tools.values())


def _own_blocks(scope: Scope) -> Sequence[BaseBlock]:
    """A shared block belongs to other users too, so a model only reads it."""
    return [block for block in scope.blocks if block.namespace is None]


def _pending(scope: Scope) -> Proposals:
    return Proposals(scope, lambda: _fact_blocks(scope))


def _fact_blocks(scope: Scope) -> Sequence[BaseBlock]:
    return [block for block in _own_blocks(scope) if block.purpose in ("facts", "procedures")]


def _context(scope: Scope, query: str, budget: int | None) -> str:
    """The prompt, and a count of the proposals if the budget has room. Their text is unreviewed, so it stays out."""
    prompt = scope.render(query, budget=budget)
    text = prompt.text or ("Nothing fits in that budget." if prompt.sections else "Nothing is remembered yet.")
    if pending := _pending(scope).count():
        noted = f"{text}\n\nWaiting for the user's review: {pending:,}. list_proposals shows them, and how to approve."
        return noted if scope.count_tokens(noted) <= prompt.budget else text
    return text


def _proposals(scope: Scope, offset: int, command_for: CommandFor) -> dict[str, Any]:
    pending = _pending(scope).list()
    page = [
        {
            **_brief(proposal),
            "action": proposal.action,
            "pins": proposal.pinned or proposal.action == "pin",
            "outdates": [*map(_brief, proposal.outdates)],
        }
        for proposal in pending[offset : offset + _PAGE]
    ]
    found = {"proposals": page, "next_offset": offset + _PAGE if offset + _PAGE < len(pending) else None}
    if not page:
        return found
    return found | {
        "approve_command": command_for("proposals approve", *(proposal["id"] for proposal in page)),
        "message": "The user can approve all of these with that command, or leave ids out. Do not run it yourself.",
    }


def _delete(scope: Scope, name: str, command_for: CommandFor) -> Answer:
    """Within a step. Text that a model has read could be steering it, so only a person may remove a pinned fact."""
    pinned = _pinned_ids(scope)
    deleted = delete_whole(scope, _own_blocks(scope), name)
    if pinned - _pinned_ids(scope):
        command = command_for("delete --with-history", deleted[0].id)
        raise InvalidInput(  # which undoes the step
            "Nothing was deleted, since a pinned fact would go, and only a person may remove one."
            f" Tell the user that this command does it; do not run it yourself:\n{command}"
        )
    listed = [*map(_brief, deleted[:_PAGE])]
    quoted = ", ".join(msgspec.json.encode(entry["text"]).decode() for entry in listed)
    more = f" and {len(deleted) - _PAGE:,} more" if len(deleted) > _PAGE else ""
    return Answer(f"Deleted for good: {quoted}{more}.", {"deleted": [entry.id for entry in deleted]})


def _pinned_ids(scope: Scope) -> set[str]:
    ids = set()
    for block in _fact_blocks(scope):
        offers = (offer for offer in block.section(scope, "") if isinstance(offer, Offered))
        ids |= {offer.entry.id for offer in itertools.takewhile(lambda offer: offer.standing == "pinned", offers)}
    return ids


def _brief(entry: Entry) -> dict[str, Any]:
    is_cut = len(entry.content) > _QUOTED_CHARACTERS
    return {"id": entry.id, "text": entry.content[:_QUOTED_CHARACTERS] + "…" * is_cut}
