"""Why a prompt shows what it does, and why not the rest. It is all worked out on request, after the prompt is made."""

from collections.abc import Iterator, Sequence
from typing import Any

from crux_memory.model.entries import Entry
from crux_memory.model.why import Why, quoted
from crux_memory.recall.evidence.messages import is_small_talk
from crux_memory.recall.reasons.explainer import Explainer
from crux_memory.renderers import unoffered
from crux_memory.renderers.lines import Line
from crux_memory.renderers.offers import Part
from crux_memory.renderers.prompt import Section
from crux_memory.renderers.selection import Bid, Choice
from crux_memory.renderers.verdicts import Cause, Verdict

_KNOWN = "is already in the conversation"


class Account:
    """What went into one prompt. `choices` may have more than the final measuring left in `sections`."""

    def __init__(
        self,
        parts: Sequence[Part],
        choices: Sequence[Choice],
        sections: Sequence[Section],
        budget: int,
        given: frozenset[object],
    ) -> None:
        self._parts, self._choices, self._sections = parts, choices, sections
        self._budget, self._given = budget, given

    def __reduce__(self) -> tuple[Any, ...]:
        """It leads to the store, so a copy of a prompt goes without it."""
        return type(None), ()

    def shown(self) -> list[Verdict]:
        chosen = {id(form): (choice.bid, line) for choice in self._choices for line, form in choice.forms}
        parts = {part.blank.block: part for part in self._parts}
        verdicts = []
        for section in self._sections:
            for form in section.entries:
                bid, line = chosen[id(form)]
                why = _why_offered(parts[section.block], bid, line)
                verdicts.append(Verdict(form, section.block, None, why, line.hit.reasons if line.hit else {}))
        return verdicts

    def left_out(self, search: bool) -> list[Verdict]:
        verdicts: list[Verdict] = []
        for part in self._parts:
            verdicts += self._offered_in_vain(part)
            if search:
                settled = self._ids_shown(part) | {one.entry.id for one in verdicts if one.block == part.blank.block}
                others = [entry for entry in unoffered.best_matches(part) if entry.id not in settled]
                if part.block.purpose == "tasks":  # one lesson stands for the others of its task
                    tasks = {bid.lines[0].whole.sources[:1] for bid in part.lot.bids}
                    others = [entry for entry in others if entry.sources[:1] not in tasks]
                verdicts += self._not_offered(part, others)
        return verdicts

    def why_not(self, wanted: str) -> list[Verdict]:
        if not self._parts:
            return []
        settled, parts = [*self.shown(), *self.left_out(search=False)], {one.blank.block: one for one in self._parts}
        verdicts = []
        for block, entry in unoffered.named_by(self._parts[0].scope, wanted, settled):
            known = [one for one in settled if (one.block, one.entry.id) == (block, entry.id)]
            if known:
                verdicts.append(next((one for one in known if one.entry == entry), known[0]))
            elif block in parts:
                verdicts += self._not_offered(parts[block], [entry])
            else:
                verdicts.append(Verdict(entry, block, "filtered", Why(("is in a block that prompts leave out",))))
        return verdicts

    def _ids_shown(self, part: Part) -> set[str]:
        return {entry.id for entry in self._entries_shown(part)}

    def _entries_shown(self, part: Part) -> Sequence[Entry]:
        return next((section.entries for section in self._sections if section.block == part.blank.block), ())

    def _shown_elsewhere(self, entry: Entry) -> str | None:
        for section in self._sections:
            if any(other.id == entry.id and other.at == entry.at for other in section.entries):
                return f"is already shown under {quoted(section.title)}"
        return None

    def _offered_in_vain(self, part: Part) -> Iterator[Verdict]:
        block, forms = part.blank.block, {id(form) for form in self._entries_shown(part)}
        own = (pair for choice in self._choices if choice.lot is part.lot for pair in choice.forms)
        settled = {line.key for line, form in own if id(form) in forms}
        offered = {bid.lines[0].key for bid in part.lot.bids}
        ids_shown = self._ids_shown(part)
        for bid in part.lot.bids:
            for line in bid.lines:
                if line.key in settled or (line is not bid.lines[0] and line.key in offered):
                    continue
                # The lines of a working state share an id, so one of them does not show another.
                elsewhere = None if line.whole.id in ids_shown else self._shown_elsewhere(line.whole)
                obstacle: tuple[Cause, str] = ("repeat", elsewhere) if elsewhere else self._obstacle(part, bid, line)
                cause, clause = obstacle
                settled.add(line.key)
                why = _why_offered(part, bid, line)
                numbers = line.hit.reasons if line.hit else {}
                yield Verdict(line.whole, block, cause, why.saying(clause, *why.clauses), numbers)
        for entry in {entry.id: entry for entry in part.known}.values():
            yield Verdict(entry, block, "known", Why((_KNOWN,)))

    def _obstacle(self, part: Part, bid: Bid, line: Line) -> tuple[Cause, str]:
        lot, ids_shown = part.lot, self._ids_shown(part)
        if line.key in self._given:
            return "known", "was sent with an earlier message of the conversation"
        wanted = 1 + sum(other.whole.id not in ids_shown for other in bid.lines[1:])
        if lot.limit is not None and len(self._entries_shown(part)) + wanted > lot.limit:
            return "limit", f"would pass the block's limit of {lot.limit:,}"
        if bid.standing == "background" and is_small_talk(part.query):
            return "budget", "did not fit in the share of the budget that small talk gets"
        own_budget = "" if lot.budget is None else f", or the block's own of {lot.budget:,}"
        return "budget", f"did not fit in the budget of {self._budget:,} tokens{own_budget}"

    def _not_offered(self, part: Part, entries: Sequence[Entry]) -> Iterator[Verdict]:
        ranking = unoffered.Ranking(part)
        for entry in entries:
            if elsewhere := self._shown_elsewhere(entry):
                yield Verdict(entry, part.blank.block, "repeat", Why((elsewhere,)))
            elif part.is_known(entry):
                yield Verdict(entry, part.blank.block, "known", Why((_KNOWN,)))
            else:
                yield ranking.verdict(entry, len(self._entries_shown(part)))


def _why_offered(part: Part, bid: Bid, line: Line) -> Why:
    """The reason that its block gave, and what made it a match if it is one."""
    hit, is_first = line.hit, line is bid.lines[0]
    match = Why(())
    if hit and hit.score:
        match = (hit.explainer or Explainer(part.query, part.scope.now()))(hit)
    own_words = match.clauses[:1] if match.words else ()
    if not is_first:
        reason = (line.reason or "goes together with {}").replace("{}", quoted(bid.lines[0].whole.content))
        return match.saying(reason, *own_words)
    if line.reason:
        return match.saying(line.reason, *own_words)
    if bid.standing == "pinned":
        return match.saying("is pinned, so it comes first whatever the message", *match.clauses)
    if match.clauses:
        return match if bid.standing == "match" else match.saying(*match.clauses, "is a weak match, so only background")
    if bid.standing == "background":
        return match.saying("is background, which a prompt takes as room allows, whatever the message")
    return match.saying(_unranked(part))


def _unranked(part: Part) -> str:
    if part.block.purpose == "state":
        return "is working state, which is offered whatever the message"
    if part.block.purpose == "window":
        return "is one of this thread's latest messages"
    if part.block.render == "recent":
        return "is among the latest, which this block is set to show"
    return f"is what the block {quoted(part.block.id)} supplies for this message"
