"""What `evaluate` returns."""

from collections import Counter
from collections.abc import Sequence
from statistics import fmean
from typing import Any, Literal

import attrs

from crux_memory.evaluation import chart, intervals
from crux_memory.evaluation.intervals import Estimate
from crux_memory.evaluation.misses import Miss
from crux_memory.model.results import data_frame
from crux_memory.support import display
from crux_memory.support.validation import check_count, one_of

Measure = Literal["recall", "in_prompt", "tokens"]
MEASURES: tuple[Measure, ...] = ("recall", "in_prompt", "tokens")

#: So many of the worst questions are displayed.
WORST = 10
_NO_KIND = "(no kind)"


@attrs.frozen
class Answer:
    """How one question fared."""

    history: str
    question: str
    kind: str | None
    #: The share of its evidence among the first ten hits.
    recall: float
    #: The share of its evidence that the prompt holds.
    in_prompt: float
    tokens: int
    #: The positions of the evidence that the prompt lacks.
    missed: tuple[int, ...]
    #: Each of those, with why.
    misses: tuple[Miss, ...] = attrs.field(repr=False)
    #: A hash of the question, its evidence and its history's turns, by which a comparison pairs answers.
    key: str = attrs.field(repr=False)

    def _repr_html_(self) -> str:
        return display.report("answer", self, True)


@attrs.frozen(repr=False)
class Evaluation:
    answers: Sequence[Answer]

    def __repr__(self) -> str:
        means = f"recall {self.recall:.3f}, in the prompt {self.in_prompt:.3f}, {self.tokens:,.0f} tokens"
        count = len(self.answers)
        return f"<Evaluation of {count:,} question{'s' * (count != 1)}: {means}>"

    def _repr_html_(self) -> str:
        kinds = self.by_kind()
        rows = [("All questions", self), *(kinds.items() if len(kinds) > 1 else ())]
        plotted = chart.plot(
            [(name, part.interval("tokens"), part.interval("in_prompt")) for name, part in rows],
            [(answer.tokens, answer.in_prompt) for answer in self.answers],
        )
        causes = Counter(miss.cause for answer in self.answers for miss in answer.misses)
        return display.report("evaluation", self, rows, plotted, causes.most_common())

    @property
    def recall(self) -> float:
        return fmean(answer.recall for answer in self.answers)

    @property
    def in_prompt(self) -> float:
        return fmean(answer.in_prompt for answer in self.answers)

    @property
    def tokens(self) -> float:
        return fmean(answer.tokens for answer in self.answers)

    def interval(self, measure: Measure = "in_prompt") -> Estimate:
        """A mean, with its 95% interval."""
        one_of(*MEASURES)(measure, "measure")
        values = [getattr(answer, measure) for answer in self.answers]
        histories = [answer.history for answer in self.answers]
        if measure == "tokens":
            return intervals.of_amounts(values, histories, least=0)
        return intervals.of_shares(values, histories)

    def by_kind(self) -> dict[str, "Evaluation"]:
        """The result for each kind of question."""
        groups: dict[str, list[Answer]] = {}
        for answer in self.answers:
            groups.setdefault(_NO_KIND if answer.kind is None else answer.kind, []).append(answer)
        return {kind: Evaluation(groups[kind]) for kind in sorted(groups)}

    def worst(self, limit: int = WORST) -> list[Answer]:
        """The questions whose prompts lack evidence, those with the least of it first."""
        lacking = [answer for answer in self.answers if answer.missed]
        return sorted(lacking, key=lambda answer: (answer.in_prompt, answer.recall))[: check_count(limit, "limit")]

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each question."""
        return data_frame([_row(answer) for answer in self.answers])


def _row(answer: Answer) -> dict[str, Any]:
    figures = attrs.asdict(answer, recurse=False, filter=attrs.filters.exclude("misses", "key"))
    causes, whys = tuple(miss.cause for miss in answer.misses), tuple(miss.why for miss in answer.misses)
    return figures | {"causes": causes, "why": whys}
