"""Commands that review proposals."""

import click

from crux_memory.blocks.facts.model import Fact, Proposal
from crux_memory.blocks.facts.review import ReviewedFacts
from crux_memory.cli.command import Session, command, main
from crux_memory.cli.output import some_names


@main.group()
def proposals() -> None:
    """Review what models want to remember."""


@command(proposals, "list")
def list_(session: Session) -> None:
    """List pending proposals, oldest first."""
    found = session.scope.proposals.list()
    shared = {block.id: f"{block.id} (shared)" for block in session.scope.blocks if block.namespace is not None}
    rows = (
        {
            "id": one.id,
            "block": shared.get(one.block, one.block),
            "subject": one.subject,
            "effect": _effect(one),
            "content": one.content,
        }
        for one in found
    )
    session.output.table(found, rows, f"No proposals are pending in {session.scope.namespace!r}.")
    if not found and (elsewhere := _namespaces_with_proposals(session)):
        click.echo(f"Proposals are pending in {some_names(elsewhere)}.", err=True)


def _namespaces_with_proposals(session: Session) -> list[str]:
    stored = session.memory.store.partitions(session.memory.id).items()
    return sorted({at.namespace for at, summary in stored if at.kind == ReviewedFacts.proposed.name and summary.size})


def _effect(proposal: Proposal) -> str:
    """What approving would do. Pins come before any quoted text, since a long cell is cut."""
    if proposal.outdated_by:
        return f"add to history, behind the later {proposal.outdated_by.content!r:.100}"
    unseats_a_pin = any(fact.pinned for fact in proposal.outdates)
    if proposal.action != "add":
        return "retract a pinned fact" if unseats_a_pin else proposal.action
    effect = "add and pin" if proposal.pinned or unseats_a_pin else "add"
    replaced = ", ".join(f"{'pinned ' * fact.pinned}{fact.content!r:.100}" for fact in proposal.outdates)
    return f"{effect}, replacing {replaced}" if replaced else effect


@command(proposals, "approve")
@click.argument("ids", nargs=-1, required=True)
def approve(session: Session, ids: tuple[str, ...]) -> None:
    """Turn proposals into facts, or pin or retract the facts that they name."""
    pending = session.scope.proposals
    with session.scope.transaction():
        facts = [pending.approve(id) for id in ids]
    session.output.text(facts, "\n".join(f"Approved{_standing(fact)}." for fact in facts))


def _standing(fact: Fact) -> str:
    if fact.replaced_at:
        return f": {fact.content!r} is in history"
    return f": {fact.content!r} is pinned" if fact.pinned else f" {fact.content!r}"


@command(proposals, "reject")
@click.argument("ids", nargs=-1, required=True)
def reject(session: Session, ids: tuple[str, ...]) -> None:
    """Discard proposals, so that they are not made again."""
    with session.scope.transaction():
        for id in ids:
            session.scope.proposals.reject(id)
    session.output.text({"rejected": ids}, f"Rejected {', '.join(ids)}.")


@command(proposals, "edit")
@click.argument("id")
@click.argument("content", required=False)
@click.option("--subject", help="An empty one removes it.")
def edit(session: Session, id: str, content: str | None, subject: str | None) -> None:
    """Change a proposal, which stays pending."""
    proposal = session.scope.proposals.edit(id, content, subject=... if subject is None else subject or None)
    session.output.text(proposal, f"It now reads {proposal.content!r}.")
