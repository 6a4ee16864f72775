"""What becomes of a model's wish to save, replace, pin or retract a fact."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, NamedTuple, Self

import attrs

from crux_memory.blocks.facts.model import Fact, Proposal
from crux_memory.blocks.facts.review import ReviewedFacts
from crux_memory.blocks.scope import BlockScope
from crux_memory.blocks.settings import setting
from crux_memory.llm.extraction import Extract
from crux_memory.support.validation import check_function, one_of


class Outcome(NamedTuple):
    #: The fact that was written, or the proposal that waits. Neither, if it is known or was rejected.
    written: Fact | None = None
    waiting: Proposal | None = None


@attrs.frozen(slots=False, eq=False, repr=False)
class ModelWrites(ReviewedFacts):
    """Text that a model has read could be steering it, so whatever touches a pin waits for a person in every mode."""

    extract: Extract | None = setting("extract", None, check_function)
    #: What a model finds is held for review, written at once, or (with "manual") never extracted.
    write: Literal["propose", "auto", "manual"] = setting("write", "propose", one_of("propose", "auto", "manual"))

    def unattended(self) -> Self:
        return attrs.evolve(self, write="auto", extract=None if self.write == "manual" else self.extract)

    def attended(self) -> Self:
        return attrs.evolve(self, write="propose") if self.write == "auto" else self

    def _offer(self, scope: BlockScope, content: str, fields: Mapping[str, Any]) -> Outcome:
        """Within a step: take a fact that a model found, as `write` says."""
        fact = self.draft_entry(scope, content, **fields)
        if self.was_rejected(scope, fact.content):
            return Outcome()
        is_automatic = self.write == "auto"
        if known := self.repeated_by(scope, fact):
            if known.pinned or (fact.alongside and not is_automatic):  # a new subject would reach prompts unreviewed
                fields = {**fields, "subject": known.subject, "alongside": True}
            return Outcome(waiting=self.propose(scope, content, **fields))  # which supports or renews the known one
        if not is_automatic or self._touches_a_pin(scope, fact):
            return Outcome(waiting=self.propose(scope, content, **fields))
        written = self.record(scope, content, **{**fields, "pinned": None})
        wants_a_pin = fact.pinned and not written.replaced_at
        return Outcome(written, self.request(scope, "pin", written) if wants_a_pin else None)

    def _touches_a_pin(self, scope: BlockScope, fact: Fact) -> bool:
        """Whether writing it would replace a pinned fact, or give one a subject."""
        changed = [*self.outdated_by(scope, fact), self._same_words(scope, fact)]
        return any(old and old.pinned for old in changed)

    def _offer_retraction(self, scope: BlockScope, fact: Fact, at: datetime, sources: Sequence[str] = ()) -> Outcome:
        """Within a step: take a model's word that a current fact no longer holds, as `write` says."""
        if self.write == "auto" and not fact.pinned:
            return Outcome(written=self.retract_now(scope, fact, at))
        return Outcome(waiting=self.request(scope, "retract", fact, sources))
