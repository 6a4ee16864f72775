"""The queue of proposals, and what a person decides about them."""

from collections.abc import Mapping

from crux_memory.errors import InvalidInput
from crux_memory.inspector.visit import Redirect, Values, Visit, stored_entries


def proposals(visit: Visit) -> Values:
    shown = visit.sliced(visit.scope.proposals.list())
    sources = stored_entries(visit.scope, [id for proposal in shown["items"] for id in proposal.sources[:2]])
    return {**visit.frame(), **shown, "sources": sources}


def review(visit: Visit, form: Mapping[str, str]) -> Redirect:
    """Approving takes the text as it stands in the form."""
    action, id, pending = form.get("action"), form.get("id", ""), visit.scope.proposals
    if action not in ("approve", "edit", "reject"):
        raise InvalidInput("the action must be approve, edit or reject")
    with visit.scope.transaction():
        if action == "reject":
            pending.reject(id)
        else:
            pending.edit(
                id, form.get("content", "").replace("\r\n", "\n"), subject=form.get("subject", "").strip() or None
            )
        if action == "approve":
            pending.approve(id)
    return "proposals", {"done": action}
