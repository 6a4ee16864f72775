"""Why a prompt lacks a turn. It is worked out while the scratch memory is there, and kept as plain text."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import attrs

from crux_memory.blocks import Block
from crux_memory.composer.scope import Scope
from crux_memory.model.entries import Entry, Hit
from crux_memory.renderers import Prompt, Section

#: So many hits count as recalled, and as ranked well.
HITS = 10
#: So many hits are searched for every missed turn.
DEPTH = 100

Cause = Literal["did not fit", "ranked too low", "no match", "passed over", "shown in part", "not kept", "block failed"]


@attrs.frozen
class Miss:
    """A turn of a question's evidence that the prompt lacks."""

    position: int
    #: The turn as it was given, with its own id or else its position.
    entry: Entry
    cause: Cause
    #: Its place among its block's hits, from 1, if it has one and that was found.
    rank: int | None
    #: The cause in a sentence, then what the block's `explain` says.
    why: str = attrs.field(repr=False)


@attrs.frozen(slots=False)
class Inquiry:
    """Looks into the misses of one question."""

    scope: Scope
    query: str
    prompt: Prompt
    #: Each ranked block's first `DEPTH` hits.
    hits: Mapping[Block[Any], Sequence[Hit[Any]]]
    #: Whether to follow a turn beyond those, which can take many times as long as the question did.
    is_thorough: bool

    def miss(self, position: int, turn: Entry) -> Miss:
        for block in self._blocks:
            if entry := self._holder(block, str(position)):
                return Miss(position, turn, *self._look_into(block, entry, is_the_turn=entry.id == str(position)))
        return Miss(position, turn, "not kept", None, "No ranked block kept this turn, or anything drawn from it.")

    @functools.cached_property
    def _blocks(self) -> list[Block[Any]]:
        """Those that are likeliest to show an old turn come first."""
        return sorted(self.hits, key=lambda one: (not one.render, one.purpose == "window", one.purpose != "episodes"))

    def _holder(self, block: Block[Any], id: str) -> Entry | None:
        """The turn itself, or else an entry that was drawn from it."""
        entry: Entry | None = block.find_entry(self.scope, id)
        return entry or next((drawn for drawn in block.shelf(self.scope).each() if id in drawn.sources), None)

    def _look_into(self, block: Block[Any], entry: Entry, is_the_turn: bool) -> tuple[Cause, int | None, str]:
        hits = self.hits[block]
        is_deep = len(hits) == DEPTH and all(hit.entry.id != entry.id for hit in hits)
        if is_deep and not self.is_thorough:
            rank, explained = None, f"It is not among the first {DEPTH} hits. Evaluate it alone for its exact place."
            is_match = "recent" not in hits[0].reasons
        else:
            explanation = block.explain(self.scope, self.query, entry.id)
            is_match = explanation.rank is not None and "recent" not in explanation.reasons
            rank, explained = explanation.rank if is_match else None, str(explanation)
        is_a_hit = any(hit.entry.id == entry.id for hit in hits)
        cause, sentence = self._cause(block, entry, rank if is_a_hit else None, is_match, is_the_turn)
        # Where nothing matches, `explain` speaks of an order by age, which is not why the prompt lacks the turn.
        return cause, rank, sentence if cause == "no match" else f"{sentence}\n{explained}"

    def _cause(
        self, block: Block[Any], entry: Entry, rank: int | None, is_match: bool, is_the_turn: bool
    ) -> tuple[Cause, str]:
        """`rank` is None for an entry that is not among the hits, whether for its place or for `min_score`."""
        blank = Section(block.id, "", ())
        section = next((section for section in self.prompt.sections if section.block == block.id), blank)
        if section.error:
            return "block failed", f"{block!r} could not make its section: {section.error}"
        if any(shown.id == entry.id for shown in section.entries):
            held = "too little of this turn to count" if is_the_turn else "an entry drawn from it, in other words"
            return "shown in part", f"The prompt has {held}."
        if not block.render:
            return "passed over", f"{block!r} has it, and is set to have no section."
        if not is_match:
            return "no match", "Nothing in it matches the question, so recall does not find it."
        if rank is None or rank > max(HITS, len(section.entries)):
            return "ranked too low", "It ranked too low to be chosen."
        if not any(dropped.id == entry.id for dropped in section.dropped):
            return "passed over", f"It ranked {rank}, but {block!r} did not offer it for this message."
        if block.limit is not None and len(section.entries) >= block.limit:
            return "did not fit", f"It ranked {rank}, but did not fit in the block's limit of {block.limit:,} entries."
        budget = self.prompt.budget if block.budget is None else min(self.prompt.budget, block.budget)
        return "did not fit", f"It ranked {rank}, but did not fit in the budget of {budget:,} tokens."
