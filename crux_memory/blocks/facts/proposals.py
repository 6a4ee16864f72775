"""Reviewing what models want to remember, in all of a scope's blocks."""

from collections.abc import Callable, Iterable, Sequence
from types import EllipsisType

from crux_memory.blocks.facts.model import Fact, Proposal
from crux_memory.blocks.facts.review import ReviewedFacts, no_proposal
from crux_memory.blocks.scope import BlockScope
from crux_memory.model.results import Results
from crux_memory.support.async_bridge import twin
from crux_memory.support.validation import check_name


class Proposals:
    """The pending proposals of a scope's blocks. No tool approves, rejects or edits one."""

    def __init__(self, scope: BlockScope, blocks: Callable[[], Iterable[object]]) -> None:
        self._scope, self._blocks = scope, blocks

    def _reviewed(self) -> Sequence[ReviewedFacts]:
        return [block for block in self._blocks() if isinstance(block, ReviewedFacts)]

    def _holder(self, id: str) -> ReviewedFacts:
        check_name(id, "id")
        for block in self._reviewed():
            if block.proposed(self._scope).get(id):
                return block
        raise no_proposal(id)

    def list(self) -> Results[Proposal]:
        """Oldest first."""
        found = [proposal for block in self._reviewed() for proposal in block.pending_proposals(self._scope)]
        return Results(sorted(found, key=lambda proposal: proposal.at))

    def get(self, id: str) -> Proposal:
        """One pending proposal, with what approving it would do as things stand."""
        return self._holder(id).pending_proposal(self._scope, id)

    def count(self) -> int:
        return sum(block.proposed(self._scope).count() for block in self._reviewed())

    def approve(self, id: str) -> Fact:
        """Write, pin or retract the fact, and return it. If it has `replaced_at`, it is in history.

        Of two racing approvals, the later gets `NotFound`.
        """
        return self._holder(id).approve_proposal(self._scope, id)

    def reject(self, id: str) -> None:
        """Discard a proposal. The same text will not be proposed again."""
        self._holder(id).reject_proposal(self._scope, id)

    def edit(self, id: str, content: str | None = None, *, subject: str | EllipsisType | None = ...) -> Proposal:
        """Change a proposal, which stays pending."""
        return self._holder(id).edit_proposal(self._scope, id, content, subject)

    alist = twin(list)
    aget = twin(get)
    acount = twin(count)
    aapprove = twin(approve)
    areject = twin(reject)
    aedit = twin(edit)
