"""A ranker as users hold it, which is plain data, and as the arrays that scoring needs."""

import difflib
from collections.abc import Collection, Mapping
from typing import Any

import attrs
import numpy as np

from crux_memory.errors import InvalidInput
from crux_memory.recall.index.table import Floats
from crux_memory.recall.ranking import signals, weights
from crux_memory.recall.ranking.situations import SITUATIONS

#: By table, then by signal, then by situation: a weight. What is left out has its default.
Ranker = Mapping[str, Mapping[str, Mapping[str, float]]]

_HEAVIEST = 1000


@attrs.frozen(eq=False)
class Weights:
    """Each table has a line for each of `signals.NAMES`, and a column for each situation."""

    words_only: Floats
    with_vectors: Floats


def _table(lines: Mapping[str, tuple[float, ...]]) -> Floats:
    return np.array([lines.get(name, (0.0,) * len(SITUATIONS)) for name in signals.NAMES])


DEFAULT = Weights(_table(weights.WORDS_ONLY), _table(weights.WITH_VECTORS))


def read_ranker(ranker: Any, name: str = "ranker") -> Weights:
    """The weights that a ranker stands for. Raises `InvalidInput` if it is not one."""
    if ranker is None:
        return DEFAULT
    tables = _checked_keys(ranker, name, attrs.fields_dict(Weights))
    words_only = _overlaid(DEFAULT.words_only, tables.get("words_only", {}), f"{name}['words_only']")
    if "with_vectors" not in tables:  # what was learnt without vectors is still the best guess with them
        return Weights(words_only, np.maximum(DEFAULT.with_vectors + (words_only - DEFAULT.words_only), 0))
    return Weights(words_only, _overlaid(DEFAULT.with_vectors, tables["with_vectors"], f"{name}['with_vectors']"))


def as_data(table: Floats) -> dict[str, dict[str, float]]:
    """One table of a ranker."""
    lines = zip(signals.NAMES, table.tolist(), strict=True)
    return {signal: dict(zip(SITUATIONS, line, strict=True)) for signal, line in lines}


def plain_copy(ranker: Mapping[str, Any]) -> dict[str, Any]:
    """A ranker made of dicts and floats alone, whatever kinds of mapping and number it came in."""
    return {key: plain_copy(value) if isinstance(value, Mapping) else float(value) for key, value in ranker.items()}


def _overlaid(defaults: Floats, given: Any, place: str) -> Floats:
    table = defaults.copy()
    for signal, line in _checked_keys(given, place, signals.NAMES).items():
        for situation, weight in _checked_keys(line, f"{place}[{signal!r}]", SITUATIONS).items():
            is_number = isinstance(weight, int | float) and not isinstance(weight, bool)
            if not is_number or not 0 <= weight <= _HEAVIEST:
                wanted = f"a number from 0 to {_HEAVIEST}"
                raise InvalidInput(f"{place}[{signal!r}][{situation!r}] must be {wanted}, not {weight!r}")
            table[signals.NAMES.index(signal), SITUATIONS.index(situation)] = weight
    return table


def _checked_keys(given: Any, place: str, known: Collection[str]) -> Mapping[str, Any]:
    if not isinstance(given, Mapping):
        raise InvalidInput(f"{place} must be a mapping, as in what tune() returns, not {type(given).__name__}")
    for key in given:
        if key not in known:
            close = difflib.get_close_matches(str(key), known, 1)
            hint = f"did you mean {close[0]!r}?" if close else f"it takes {', '.join(known)}"
            raise InvalidInput(f"{place} has the unknown key {key!r}; {hint}")
    return given
