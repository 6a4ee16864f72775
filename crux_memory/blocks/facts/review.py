"""Facts that wait for a person to approve them."""

import functools
import time
import unicodedata
from collections.abc import Callable, Sequence
from datetime import datetime
from types import EllipsisType
from typing import Any, Literal, Unpack

import msgspec

from crux_memory.blocks.base import ImportAction
from crux_memory.blocks.facts.model import Fact, FactFields, Marker, Proposal, label
from crux_memory.blocks.facts.subjects import FactsBySubject
from crux_memory.blocks.scope import BlockScope
from crux_memory.blocks.side_shelf import SideShelf
from crux_memory.errors import InvalidInput, NotFound
from crux_memory.model.entries import E, Entry
from crux_memory.support.async_bridge import twin

_QUOTED_CHARACTERS = 2000  # of a fact, in a request to pin or retract it


class ReviewedFacts(FactsBySubject):
    """The proposals that `scope.proposals` lists, approves, edits and rejects."""

    proposed = SideShelf(Proposal, name="proposals")
    #: A hash of each text that was rejected, and not the text.
    rejections = SideShelf(Marker, expires=False)

    def draft_entry(self, scope: BlockScope, content: str, **fields: Any) -> Fact:
        return _with_words(super().draft_entry(scope, content, **fields))

    def update(self, scope: BlockScope, id: str, change: Callable[[Fact], Fact]) -> Fact:
        update_fact = super().update
        return scope.atomically(lambda: _with_words(update_fact(scope, id, change)))

    def propose(self, scope: BlockScope, content: str, **fields: Unpack[FactFields]) -> Proposal | None:
        """Hold a fact for review. Returns None if it is already known, or was rejected before."""
        drafted = functools.cache(lambda: self.draft_entry(scope, content, **fields))  # a rerun keeps its id

        def step() -> Proposal | None:
            new = Proposal(**msgspec.structs.asdict(drafted()), block=self.id)
            if self.was_rejected(scope, new.content):
                return None
            if known := self.repeated_by(scope, new):
                if new.sources:  # this adds its support
                    self.record(scope, content, **fields | {"pinned": None})
                else:
                    self.renew(scope, known, new.at)
                return self.request(scope, "pin", known) if new.pinned else None
            return self._hold(scope, new)

        return scope.atomically(step)

    def request(
        self, scope: BlockScope, action: Literal["pin", "retract"], fact: Fact, sources: Sequence[str] = ()
    ) -> Proposal | None:
        """Within a step: ask a person to pin or retract a fact. Returns None if that is done, or was rejected.

        Its text says what is asked, so that no list of proposals can show it as a new fact.
        """
        text = f"{action.capitalize()}: {fact.content[:_QUOTED_CHARACTERS]}"
        if (action == "pin" and fact.pinned) or self.was_rejected(scope, text):
            return None
        drafted = self.draft_entry(scope, text, subject=fact.subject, sources=[*sources, fact.id])
        return self._hold(
            scope, Proposal(**msgspec.structs.asdict(drafted), block=self.id, action=action, target=fact.id)
        )

    def _hold(self, scope: BlockScope, new: Proposal) -> Proposal:
        shelf = self.proposed(scope)
        for same in shelf.find(label("claim", new.subject or "", new.content)):
            if same.target == new.target:
                new = _merged(same, new)
                shelf.remove(same.id)  # said again, it moves behind any rival that came in between
        shelf.remove(new.id)
        shelf.add(new)
        self.report(scope, "propose", [new.id])
        return self._with_outdated(scope, new)

    def _with_outdated(self, scope: BlockScope, proposal: Proposal) -> Proposal:
        if proposal.action == "add":
            return self._with_rivals(scope, proposal)
        retracted = self.shelf(scope).get(proposal.target or "") if proposal.action == "retract" else None
        return proposal.replace(outdates=(retracted,) if retracted else ())

    def _with_rivals(self, scope: BlockScope, proposal: Proposal) -> Proposal:
        """Foresee what `save_entry` will do with a new fact: it keeps its own date, so later ones outlast it."""
        proposal, is_overtaken = self._brought_up_to_date(scope, proposal)
        if is_overtaken:
            return proposal.replace(outdated_by=self.shelf(scope).get(proposal.replaces or ""))
        rivals = self.outdated_by(scope, proposal)
        if not rivals:
            return proposal
        new = self._with_subject(scope, proposal)
        later = [old for old in rivals if self._outlasts(scope, old, new, {"at": new.at})]
        on_its_subject = [old for old in later if old in self.on_subject(scope, new.subject)]
        same = self._same_words(scope, new)
        if on_its_subject and not (same and same.subject):
            return proposal.replace(outdated_by=on_its_subject[-1])
        return proposal.replace(outdates=tuple(old for old in rivals if old not in later))

    def _brought_up_to_date(self, scope: BlockScope, proposal: Proposal) -> tuple[Proposal, bool]:
        """A correction whose fact was replaced while it waited stands against the fact that took over.

        Returns the proposal, naming that fact, and whether that fact is the later of the two.
        """
        corrected = self.replaced(scope).get(proposal.replaces) if proposal.replaces else None
        current = self.successor(scope, corrected) if corrected else None
        if current is None or _were_said_together(proposal, current):
            return proposal, False
        proposal = proposal.replace(replaces=current.id)
        is_news = self._same_words(scope, self._with_subject(scope, proposal)) is None
        return proposal, is_news and proposal.at < current.at

    def was_rejected(self, scope: BlockScope, content: str) -> bool:
        """Only hashes are kept, so each way of ending the sentence is tried."""
        bare = content.strip().rstrip(".!。！")
        wordings = dict.fromkeys([content, bare, f"{bare}.", f"{bare}!", f"{bare}。"])
        return any(self.rejections(scope).get(label("content", wording)) for wording in wordings)

    def pending_proposals(self, scope: BlockScope) -> Sequence[Proposal]:
        """Oldest first."""
        started, proposals = time.perf_counter(), self.proposed(scope).newest()[::-1]
        self.report(scope, "proposals", (proposal.id for proposal in proposals), started)
        return [self._with_outdated(scope, proposal) for proposal in proposals]

    def pending_proposal(self, scope: BlockScope, id: str) -> Proposal:
        proposal = self.proposed(scope).get(id)
        if proposal is None:
            raise no_proposal(id)
        return self._with_outdated(scope, proposal)

    def approve_proposal(self, scope: BlockScope, id: str) -> Fact:
        def step() -> Fact:
            proposal = self._take(scope, id, "approve")
            return self._add(scope, proposal) if proposal.action == "add" else self._grant(scope, proposal)

        return scope.atomically(step)

    def _add(self, scope: BlockScope, proposal: Proposal) -> Fact:
        proposal = self._with_rivals(scope, proposal)
        fact, later = self.restate(scope, proposal), proposal.outdated_by
        if later and not fact.replaced_at:  # no subject joins the two, so `record` has kept both
            return self.retire(scope, fact.replace(replaced_by=later.id), later.at)
        return fact

    def _grant(self, scope: BlockScope, request: Proposal) -> Fact:
        fact = self.find_entry(scope, request.target or "")
        if fact is None:
            raise NotFound(f"the fact that the proposal {request.id!r} is about is gone; reject the proposal")
        if fact.replaced_at:  # it went into history while the request waited
            return fact
        if request.action == "retract":
            return self.retract_now(scope, fact, request.at)
        pinned = fact.replace(pinned=True)
        self.shelf(scope).rewrite(pinned)
        self.report(scope, "update", [fact.id])
        return pinned

    def retract_now(self, scope: BlockScope, fact: Fact, at: datetime) -> Fact:
        """Within a step: move a fact into history, with none in its place."""
        self.report(scope, "update", [fact.id])
        return self.retire(scope, fact, at)

    def discard_entry(self, scope: BlockScope, entry: Fact) -> None:
        super().discard_entry(scope, entry)
        for request in self.proposed(scope).find(label("target", entry.id)):  # it quotes the fact
            self.proposed(scope).remove(request.id)

    def reject_proposal(self, scope: BlockScope, id: str) -> None:
        """Other proposals of the same text go too, and so do those of a text that it had before an edit."""

        def step() -> None:
            proposal, now = self._take(scope, id, "reject"), scope.now()
            for words in dict.fromkeys([label("content", proposal.content), *proposal.earlier_wordings]):
                for same in self.proposed(scope).find(words):
                    self.proposed(scope).remove(same.id)
                self.rejections(scope).put(Marker(id=words, content="rejected", at=now, created_at=now))

        scope.atomically(step)

    def edit_proposal(
        self, scope: BlockScope, id: str, content: str | None, subject: str | EllipsisType | None
    ) -> Proposal:
        def step() -> Proposal:
            proposal = edited = self._take(scope, id, "edit")
            if content is not None:
                edited = edited.replace(content=content)
            if subject is not ...:
                edited = edited.replace(subject=subject)
            edited = _with_words(scope.screen(edited))
            if proposal.action != "add" and _wording(edited) != _wording(proposal):
                raise InvalidInput(f"a request to {proposal.action} a fact cannot be edited; approve it or reject it")
            if edited.content != proposal.content:
                wordings = dict.fromkeys([*proposal.earlier_wordings, label("content", proposal.content)])
                edited = edited.replace(earlier_wordings=tuple(wordings))
            self.proposed(scope).put(edited)
            return self._with_outdated(scope, edited)

        return scope.atomically(step)

    def _take(self, scope: BlockScope, id: str, op: str) -> Proposal:
        proposal = self.proposed(scope).get(id)
        if proposal is None:
            raise no_proposal(id)
        self.proposed(scope).remove(id)
        self.report(scope, op, [id])
        return proposal

    def admit_import(self, scope: BlockScope, shelf: str, entry: E) -> E:
        return entry if isinstance(entry, Marker) else scope.screen(entry)  # a marker has no text to judge

    def on_import(self, scope: BlockScope, shelf: str, entry: Entry) -> ImportAction:
        is_pending = isinstance(entry, Fact) and self.proposed(scope).get(entry.id)
        if is_pending or (isinstance(entry, Proposal) and self.was_rejected(scope, entry.content)):
            return "skip"
        return super().on_import(scope, shelf, entry)

    apropose = twin(propose)


def _with_words(fact: E) -> E:
    """Refuse a text of nothing but spaces and invisible characters."""
    if all(character.isspace() or unicodedata.category(character) in ("Cc", "Cf") for character in fact.content):
        raise InvalidInput("the text is blank; there is nothing to remember")
    return fact


def _merged(pending: Proposal, again: Proposal) -> Proposal:
    """One proposal for two of the same words. If it now asks for more it gets a new id, which nobody has reviewed."""
    effect = {
        "replaces": again.replaces or pending.replaces,
        "pinned": again.pinned or pending.pinned,
        "alongside": again.alongside and pending.alongside,
    }
    id = pending.id if pending.replace(**effect) == pending else again.id
    return pending.supported_by(again).replace(
        id=id, at=max(pending.at, again.at), created_at=again.created_at, **effect
    )


def _were_said_together(proposal: Proposal, fact: Fact) -> bool:
    """Whether one turn gave both, as when it splits a fact in two. Then neither corrects the other."""
    shared_sources = set(proposal.sources) & set(fact.sources) - {proposal.replaces}
    return proposal.at == fact.at and bool(shared_sources)


def _wording(proposal: Proposal) -> str:
    return label(proposal.subject or "", proposal.content)


def no_proposal(id: str) -> NotFound:
    return NotFound(f"there is no pending proposal {id!r}; it may have been reviewed already")
