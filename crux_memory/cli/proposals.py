"""Commands that review proposals."""

import click

from crux_memory.cli.command import Session, command, main


@main.group()
def proposals() -> None:
    """Review what models want to remember."""


@command(proposals, "list")
def list_(session: Session) -> None:
    """List pending proposals, oldest first."""
    found = session.scope.proposals.list()
    rows = ({"id": one.id, "block": one.block, "subject": one.subject, "content": one.content} for one in found)
    session.output.table(found, rows, f"No proposals are pending in {session.scope.namespace!r}.")


@command(proposals, "approve")
@click.argument("ids", nargs=-1, required=True)
def approve(session: Session, ids: tuple[str, ...]) -> None:
    """Turn proposals into facts."""
    with session.scope.transaction():
        facts = [session.scope.proposals.approve(id) for id in ids]
    session.output.text(facts, "\n".join(f"Approved {fact.content!r}." for fact in facts))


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
