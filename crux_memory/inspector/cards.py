"""A proposal as the review queue shows it, and how to tell later whether it is still as it was shown."""

import re
from typing import NamedTuple

import attrs

from crux_memory.blocks import Block
from crux_memory.blocks.facts.model import Fact, Proposal
from crux_memory.composer.scope import Scope
from crux_memory.support.hashing import digest


class Wording(NamedTuple):
    content: str
    subject: str

    @classmethod
    def typed(cls, content: str, subject: str | None) -> "Wording":
        """Without the changes that a browser makes to a field's text by itself, so that those are no edit."""
        return cls(re.sub(r"\r\n?", "\n", content).replace("\0", "\ufffd"), (subject or "").strip())

    @property
    def stamp(self) -> str:
        return digest(*self).hex()


@attrs.frozen
class Card:
    proposal: Proposal
    #: The namespace of its block, if that is a shared one.
    shared_in: str | None
    #: Whether it asks to pin or retract a fact that no longer holds.
    is_moot: bool

    @classmethod
    def of(cls, scope: Scope, proposal: Proposal) -> "Card":
        block = scope._workspace.block(proposal.block)
        shared_in = scope._workspace.namespace_of(block) if block and block.namespace is not None else None
        is_moot = bool(proposal.target and isinstance(block, Block) and not block.shelf(scope).get(proposal.target))
        return cls(proposal, shared_in, is_moot)

    @property
    def wording(self) -> Wording:
        return Wording.typed(self.proposal.content, self.proposal.subject)

    @property
    def effect_stamp(self) -> str:
        """It changes whenever approving would do something else to other facts."""
        proposal = self.proposal
        facts: list[Fact | None] = [proposal.outdated_by, *proposal.outdates]
        return digest(repr([self.is_moot, *(fact and (fact.id, fact.content, fact.pinned) for fact in facts)])).hex()
