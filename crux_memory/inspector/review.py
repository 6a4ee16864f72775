"""The queue of proposals, and the page that follows a decision."""

import secrets
import threading
from collections.abc import Mapping

from crux_memory.inspector.cards import Card
from crux_memory.inspector.decisions import Outcome, carry_out
from crux_memory.inspector.visit import PAGE_SIZE, Redirect, Values, Visit, stored_entries
from crux_memory.support.hashing import digest

_OUTCOMES_KEPT = 32

#: What came of the latest forms, by memory, namespace and a hash of the form. A notice quotes proposals, so it waits
#: here and not in the URL. It also lets a form that a double click sends twice be carried out once.
_outcomes: dict[tuple[str, str, str], Outcome] = {}
_one_form_at_a_time = threading.Lock()


def proposals(visit: Visit) -> Values:
    scope = visit.scope
    pending = scope.proposals.list()
    outcome = _outcomes.get((scope.memory_id, scope.namespace, visit.params.get("done", "")), Outcome())
    last_page = max(len(pending) - 1, 0) // PAGE_SIZE * PAGE_SIZE
    offset = min(visit.number("offset", 0), last_page)
    items = pending[offset : offset + PAGE_SIZE]
    # A card with text that is not saved yet stays in view, even if the queue has moved.
    shown = [*items, *(one for one in pending if one.id in outcome.drafts and one not in items)]
    ids = {proposal.id for proposal in shown}
    return {
        **visit.frame(),
        "items": items,
        "offset": offset,
        "more": offset < last_page,
        "page_size": PAGE_SIZE,
        "total": len(pending),
        "cards": [Card.of(scope, proposal) for proposal in shown],
        "sources": stored_entries(scope, [id for proposal in shown for id in proposal.sources[:2]]),
        "outcome": outcome,
        "departed": {id: notice for id, notice in outcome.notices.items() if id not in ids},
        "page_id": secrets.token_hex(8),
    }


def review(visit: Visit, form: Mapping[str, str]) -> Redirect:
    scope, offset = visit.scope, visit.number("offset", 0)
    form_id = digest(repr(sorted(form.items()))).hex()
    key = (scope.memory_id, scope.namespace, form_id)
    with _one_form_at_a_time:
        if key not in _outcomes:
            _outcomes[key] = carry_out(scope, form)
        if len(_outcomes) > _OUTCOMES_KEPT:
            del _outcomes[next(iter(_outcomes))]
    return "proposals", {"done": form_id, "offset": offset or None}
