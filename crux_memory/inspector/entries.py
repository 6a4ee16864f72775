"""An entry's page, and correcting or pinning a fact there."""

from collections.abc import Mapping
from typing import Any

import attrs

from crux_memory.blocks import BaseBlock, Block
from crux_memory.blocks.facts.model import Fact, Proposal
from crux_memory.blocks.tasks.model import Decision, Step, Task
from crux_memory.composer import stored_memory
from crux_memory.errors import Conflict, InvalidInput
from crux_memory.inspector import conversations, tasks
from crux_memory.inspector.visit import PAGE_SIZE, Redirect, Values, Visit, stored_entries
from crux_memory.model import namespaces
from crux_memory.model.entries import Entry
from crux_memory.support.hashing import digest

#: The notice that follows each action of the form.
_NOTICES = {"correct": "corrected", "pin": "pinned", "unpin": "unpinned"}


def entry(visit: Visit) -> Values:
    scope, owner, found = visit.find()
    values = {**visit.frame(), "block": owner, "entry": found}
    values["own_fields"] = stored_memory.own_fields(scope, owner, found)
    if isinstance(found, Task):
        return values | tasks.whole(visit, scope, owner, found)
    if scope is visit.scope and not found.needs_one_source:
        values |= conversations.surroundings(visit, found)
    return {
        **values,
        **visit.sliced(owner.versions(scope, found) if isinstance(owner, Block) else ()),
        "sources": dict.fromkeys(found.sources[:PAGE_SIZE]) | stored_entries(scope, found.sources[:PAGE_SIZE]),
        "seen": _wording(found) if _is_current_fact(found) else None,
        "parts_of_a_task": _parts_of_a_task(found),
    }


def _parts_of_a_task(found: Entry) -> tuple[tuple[str, object], ...]:
    """The details of a step or a decision."""
    if isinstance(found, Step):
        return (
            ("Tool", found.tool),
            ("Outcome", found.outcome),
            ("Reasoning", found.reasoning),
            ("Output", found.output),
        )
    if isinstance(found, Decision):
        return ("Rationale", found.rationale), ("Alternatives", "\n".join(found.alternatives))
    return ()


def _is_current_fact(found: Entry) -> bool:
    return isinstance(found, Fact) and not isinstance(found, Proposal) and not found.replaced_at


def _wording(fact: Entry) -> str:
    """A hash of what the page shows of a fact, by which a form from a stale tab is known."""
    return digest(fact.content, fact.caption or "").hex()


def change_fact(visit: Visit, form: Mapping[str, str]) -> Redirect:
    """Correct, pin or unpin a fact, if it still reads as the page showed it."""
    action = form.get("action", "")
    changes = _changes(action, form)
    scope, owner, found = visit.find()
    if not (isinstance(owner, Block) and isinstance(found, Fact)) or isinstance(found, Proposal):
        raise InvalidInput("only a fact can be corrected or pinned")

    def change(fact: Fact) -> Fact:
        if fact.replaced_at:
            raise Conflict("nothing was saved, since this fact has been replaced, and is now history")
        if _wording(fact) != form.get("seen"):
            raise Conflict(f"nothing was saved, since this fact changed after you opened it, to “{fact.content:.300}”")
        return fact.replace(**changes)

    _fixed_to(owner, scope.namespace).update(scope, found.id, change)
    return "entry", {"id": found.id, "block": owner.id, "notice": _NOTICES[action]}


def _changes(action: str, form: Mapping[str, str]) -> dict[str, object]:
    if action not in _NOTICES:
        raise InvalidInput("the action must be correct, pin or unpin")
    pin: dict[str, object] = {} if action == "correct" else {"pinned": action == "pin"}
    if pin and "content" not in form:
        return pin
    content = form.get("content", "").replace("\r\n", "\n").strip()
    if not content:
        raise InvalidInput("the text is empty; to be rid of the fact, delete it")
    return pin | {"content": content, "subject": form.get("subject", "").strip() or None}


def _fixed_to(block: BaseBlock, namespace: str) -> Any:
    """A block that works out its namespace from the app's input must be told which one the fact was found in."""
    if block.namespace is None or not namespaces.needs_input(block.namespace):
        return block
    return attrs.evolve(block, namespace=namespace.replace("{", "{{").replace("}", "}}"))
