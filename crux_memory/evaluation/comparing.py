"""Several results on the same questions, side by side."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import attrs

from crux_memory.errors import InvalidInput
from crux_memory.evaluation import chart, intervals
from crux_memory.evaluation.intervals import Estimate
from crux_memory.evaluation.results import MEASURES, Answer, Evaluation, Measure
from crux_memory.model.results import data_frame
from crux_memory.support import display
from crux_memory.support.validation import one_of


@attrs.frozen(repr=False)
class Comparison:
    """Made by `compare`."""

    results: Mapping[Any, Evaluation]

    def __repr__(self) -> str:
        lines = [f"Evidence in the prompt, and its change from {self._first!r} with a 95% interval:"]
        for name, result in self.results.items():
            line = f"  {name}: {result.in_prompt:.3f} for {result.tokens:,.0f} tokens"
            if name != self._first:
                mean, low, high = self.difference(name)
                interval = "one history gives no interval" if low is None else f"{low:+.3f} to {high:+.3f}"
                line += f", {mean:+.3f} ({interval})"
            lines.append(line)
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        points = [(name, one.interval("tokens"), one.interval("in_prompt")) for name, one in self.results.items()]
        kinds = {name: result.by_kind() for name, result in self.results.items()}
        return display.report("comparison", self, self._first, kinds, chart.plot(points))

    @property
    def _first(self) -> Any:
        return next(iter(self.results))

    def difference(self, name: Any, measure: Measure = "in_prompt") -> Estimate:
        """How far a result is above the first, question by question, with a 95% interval."""
        one_of(*self.results)(name, "name")
        one_of(*MEASURES)(measure, "measure")
        pairs = list(zip(_by_key(self.results[self._first]), _by_key(self.results[name]), strict=True))
        changes = [getattr(other, measure) - getattr(first, measure) for first, other in pairs]
        histories = [first.history for first, _ in pairs]
        return (intervals.of_amounts if measure == "tokens" else intervals.of_changes)(changes, histories)

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each result: each mean, its change from the first, and their intervals."""
        return data_frame([self._row(name) for name in self.results])

    def _row(self, name: Any) -> dict[str, Any]:
        row = {"name": name}
        for measure in MEASURES:
            change = Estimate(0.0) if name == self._first else self.difference(name, measure)
            for column, estimate in ((measure, self.results[name].interval(measure)), (f"{measure}_change", change)):
                row |= {column: estimate.mean, f"{column}_low": estimate.low, f"{column}_high": estimate.high}
        return row


def _by_key(result: Evaluation) -> list[Answer]:
    return sorted(result.answers, key=lambda answer: (answer.key, answer.history))


def compare(results: Mapping[Any, Evaluation]) -> Comparison:
    """Results of `evaluate` by name, each set against the first. They must be of the same questions."""
    is_by_name = isinstance(results, Mapping) and all(isinstance(result, Evaluation) for result in results.values())
    if not is_by_name or len(results) < 2:
        raise InvalidInput("compare takes two or more results of evaluate by name, as in {'old': old, 'new': new}")
    keys = {name: Counter(answer.key for answer in result.answers) for name, result in results.items()}
    first, *others = results
    for name in others:
        if keys[name] != keys[first]:
            unpaired = (keys[name] - keys[first]) + (keys[first] - keys[name])
            example = next(one for one in (*results[first].answers, *results[name].answers) if one.key in unpaired)
            raise InvalidInput(
                f"{first!r} and {name!r} are results of different questions, evidence or turns, as for "
                f"{example.question!r:.80} in the history {example.history!r}; evaluate both on the same histories"
            )
    return Comparison(dict(results))
