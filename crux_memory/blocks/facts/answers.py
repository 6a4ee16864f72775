"""What the facts tools tell a model."""

import json
from collections.abc import Sequence

from crux_memory.blocks.facts.model import Fact, Proposal
from crux_memory.blocks.facts.model_writes import Outcome
from crux_memory.llm.tools import Answer

_MOST_QUOTED, _QUOTED_CHARACTERS = 20, 300


def remembered(
    outcome: Outcome, known: Fact | None, outdated: Sequence[Fact], later: Sequence[Fact], others: Sequence[Fact]
) -> Answer:
    """Says what became of a fact, and what else holds on its subject, so that the model can put that right.

    `outdated` are the facts that it replaces, and `later` those that it cannot, since it is dated before them.
    """
    written, waiting = outcome
    if written:
        status, said = "saved", ["Saved as history." if written.replaced_at else "Saved."]
        said.append(f"It replaced: {quoted(outdated)}." if outdated else "")
    elif waiting and waiting.action == "add":
        status, said = "proposed", ["Saved for a person to review."]
        said.append(f"If approved, it replaces: {quoted(outdated)}." if outdated else "")
    elif known:
        status, said = "known", ["It is already known."]
    else:
        status, said = "rejected", ["Not saved: a person has rejected that before."]
    if later and (written or waiting):
        said.append(f"It is dated before {quoted(later)}, which stays. To replace that, call again without at.")
    if waiting and (waiting.pinned or waiting.action == "pin"):
        said.append("The pin waits for a person to review.")
    if others:
        said.append(f"Also known on this subject: {quoted(others)}. Retract any that is no longer true.")
    return _answer(" ".join(filter(None, said)), status, written or known or waiting, waiting)


def retracted(outcome: Outcome, fact: Fact) -> Answer:
    if outcome.written:
        return _answer(f"Retracted: {quoted([fact])}.", "retracted", fact)
    if outcome.waiting:
        text = f"The retraction waits for a person to review. Until then this stays: {quoted([fact])}."
        return _answer(text, "proposed", fact, outcome.waiting)
    return _answer("Not retracted: a person has rejected that before.", "rejected", fact)


def _answer(text: str, status: str, fact: Fact | None, waiting: Proposal | None = None) -> Answer:
    fields = {"status": status, "id": fact and fact.id, "proposal_id": waiting and waiting.id}
    return Answer(text, {name: value for name, value in fields.items() if value})


def quoted(facts: Sequence[Fact]) -> str:
    shown = [
        f"{json.dumps(fact.content[:_QUOTED_CHARACTERS], ensure_ascii=False)} (id {fact.id})"
        for fact in facts[:_MOST_QUOTED]
    ]
    return ", ".join(shown) + (f" and {len(facts) - len(shown)} more" if len(facts) > len(shown) else "")
