"""What the review form does. It holds a whole page of cards, so any of its buttons saves every edit."""

from collections.abc import Mapping

import attrs

from crux_memory.blocks.facts.model import Fact, Proposal
from crux_memory.composer.scope import Scope
from crux_memory.errors import Conflict, Declined, InvalidInput, NotFound
from crux_memory.inspector.cards import Card, Wording
from crux_memory.model.why import listed, quoted


@attrs.frozen
class Notice:
    text: str
    #: The place on the page of the card that it is about.
    position: int
    is_problem: bool = False


@attrs.define
class Outcome:
    """What came of one form, by the ids of its proposals."""

    notices: dict[str, Notice] = attrs.Factory(dict)
    #: What was typed and could not be saved. It goes back into its fields.
    drafts: dict[str, Wording] = attrs.Factory(dict)
    #: The proposal whose button was pressed.
    pressed: str | None = None


@attrs.frozen
class _Posted:
    """One card's fields."""

    id: str
    wording: Wording
    wording_stamp: str
    effect_stamp: str

    @property
    def is_edited(self) -> bool:
        return self.wording.stamp != self.wording_stamp


def carry_out(scope: Scope, form: Mapping[str, str]) -> Outcome:
    """Each card is a step of its own, so that one which fails costs the others nothing."""
    cards = _cards_in(form)
    action, _, pressed = form.get("action", "").partition(" ")
    if action not in ("approve", "edit", "reject") or (action != "edit" and pressed not in cards):
        raise InvalidInput("the action must be to approve, edit or reject a proposal of this page")
    outcome = Outcome(pressed=cards[pressed].id if pressed in cards else None)
    for position, (number, posted) in enumerate(cards.items()):
        if number == pressed or posted.is_edited:
            try:
                text, is_problem = _decide(scope, posted, action if number == pressed else "edit")
            except NotFound:
                text, is_problem = _gone(posted), True
            except (Conflict, Declined, InvalidInput) as error:
                text, is_problem = f"Nothing was done: {error}.", True
                if posted.is_edited:
                    outcome.drafts[posted.id] = posted.wording
            outcome.notices[posted.id] = Notice(text, position, is_problem)
    return outcome


def _cards_in(form: Mapping[str, str]) -> dict[str, _Posted]:
    """By their numbers, which end the names of their fields."""
    cards = {}
    for number in (name.removeprefix("id-") for name in form if name.startswith("id-")):
        names = ("id", "content", "subject", "wording", "effect")
        id, content, subject, *stamps = (form.get(f"{name}-{number}", "") for name in names)
        cards[number] = _Posted(id, Wording.typed(content, subject), *stamps)
    return cards


def _decide(scope: Scope, posted: _Posted, action: str) -> tuple[str, bool]:
    """Do it unless the card is out of date. Returns what happened, and whether that is not what was asked."""
    pending = scope.proposals

    def step() -> tuple[str, bool]:
        card = Card.of(scope, pending.get(posted.id))
        if card.wording.stamp not in (posted.wording_stamp, posted.wording.stamp):
            return _changed_elsewhere(posted, card), True
        if action == "reject":
            pending.reject(posted.id)
            return f"Rejected {quoted(card.proposal.content)}. It will not be proposed again.", False
        if posted.is_edited:
            content, subject = posted.wording
            card = Card.of(scope, pending.edit(posted.id, content, subject=subject or None))
        name = quoted(card.proposal.content)
        if action == "edit":
            return f"Saved {name}. It is still pending.", False
        if card.effect_stamp != posted.effect_stamp:
            saved = "Your edit is saved, but " if posted.is_edited else ""
            return (
                f"{saved}{name} is not approved yet: what that would do has changed. Check it, and approve again.",
                True,
            )
        return f"Approved {name}. {_result(card, pending.approve(posted.id))}", False

    return scope.atomically(step)


def _changed_elsewhere(posted: _Posted, card: Card) -> str:
    """The typed text goes in the notice. Back in its field, the next button would save it over the other edit."""
    news = f"Nothing was done: this was changed elsewhere, and now reads {quoted(card.proposal.content)}."
    return f"{news} Your edit was {_in_full(posted.wording)}." if posted.is_edited else news


def _in_full(wording: Wording) -> str:
    return f"“{wording.content}”, on the subject “{wording.subject}”" if wording.subject else f"“{wording.content}”"


def _gone(posted: _Posted) -> str:
    if posted.is_edited:
        return f"This proposal is no longer pending, so your edit was not saved: {_in_full(posted.wording)}."
    name = quoted(posted.wording.content)
    return f"{name} is no longer pending, so nothing was done. It may have been reviewed elsewhere."


def _result(card: Card, fact: Fact) -> str:
    """What an approval did, going by the fact that it returned."""
    proposal = card.proposal
    if card.is_moot:
        return "That fact was already in history, so nothing changed."
    if proposal.action == "retract":
        return "That fact is now in history."
    if proposal.action == "pin":
        return "That fact is now pinned."
    if fact.replaced_at:
        later = quoted(proposal.outdated_by.content) if proposal.outdated_by else "another fact"
        return f"It went to history, since {later} was said later and still holds."
    return f"{_standing(proposal, fact)}{_replacing(proposal)}."


def _standing(proposal: Proposal, fact: Fact) -> str:
    kind = "a pinned fact" if fact.pinned else "a fact"
    return f"It is now {kind}" if fact.id == proposal.id else f"It was already known, and is {kind}"


def _replacing(proposal: Proposal) -> str:
    return f", in place of {listed(quoted(old.content) for old in proposal.outdates)}" if proposal.outdates else ""
