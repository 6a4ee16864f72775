"""The filter language of `recall(where=...)` and of LangGraph's `search(filter=...)`."""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from crux_memory import limits
from crux_memory.errors import InvalidInput
from crux_memory.support.validation import check_json

Mask = NDArray[np.bool_]
#: The way to a value within metadata: keys, which may have dots in them, and positions in lists.
Path = tuple[str | int, ...]
Test = Callable[[Any], bool]
#: Applies a test to each entry's `value_at` a path.
Columns = Callable[[Path, Test], Mask]
_Clause = Callable[[Columns], Mask]

_JOINS: dict[str, np.ufunc] = {"$and": np.logical_and, "$or": np.logical_or}
_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}
_OPERATORS = ("$eq", "$ne", *_ORDERINGS, "$in", "$nin")
_MISSING = object()


@attrs.frozen
class Filter:
    """A compiled filter. Two are equal if they were written alike."""

    _written: Any
    mask: _Clause = attrs.field(eq=False, repr=False)

    def passes(self, metadata: Mapping[str, Any]) -> bool:
        """The filter applied to one entry, with no index."""
        return bool(self.mask(lambda path, test: np.array([test(value_at(metadata, path))]))[0])


def parse_where(where: Mapping[str, Any] | None, what: str = "where") -> Filter | None:
    """Compile a filter, or return None if it is empty. Keys side by side must all hold."""
    if where is None:
        return None
    if check_json(where, what, limits.CONTENT_BYTES) == {}:  # this also bounds its size and depth
        return None
    written = _as_json(where, what)
    return Filter(_comparable(written), _clause(written))


# Reading metadata


def value_at(metadata: Mapping[str, Any], path: Path) -> Any:
    """The value at a path, in the hashable form that a `Test` takes. A missing one counts as None."""
    value: Any = metadata
    for step in path:
        if isinstance(step, str):
            value = _under_key(value, step)
        else:
            value = value[step] if isinstance(value, list) and step < len(value) else _MISSING
        if value is _MISSING:
            return None
    return _comparable(value)


def _under_key(value: Any, key: str) -> Any:
    """What a mapping holds under `key`. If it has no such key, the dots in `key` lead into nested mappings."""
    if not isinstance(value, dict):
        return _MISSING
    if key in value or "." not in key:
        return value.get(key, _MISSING)
    starts = [name for name in value if key.startswith(f"{name}.")]
    for start in sorted(starts, key=len, reverse=True):
        found = _under_key(value[start], key.removeprefix(f"{start}."))
        if found is not _MISSING:
            return found
    return _MISSING


def _comparable(value: Any) -> Any:
    """A hashable form of a JSON value, in which `True` is not `1`."""
    if isinstance(value, bool):
        return ("bool", value)
    if isinstance(value, list):
        return ("list", tuple(map(_comparable, value)))
    if isinstance(value, dict):
        return ("dict", frozenset((key, _comparable(inner)) for key, inner in value.items()))
    return value


def _is_mapping(value: Any) -> bool:
    return isinstance(value, tuple) and value[0] == "dict"


def _is_list_of(length: int) -> Test:
    return lambda value: isinstance(value, tuple) and value[0] == "list" and len(value[1]) == length


# Compiling a filter


def _as_json(given: Any, what: str, is_bound: bool = False) -> Any:
    """A filter in the types that metadata is stored in, except that a bound such as `$lt` may be infinite."""
    if isinstance(given, Mapping):
        converted = {}
        for key, inner in given.items():
            (stored_key,) = check_json({key: None}, what, limits.CONTENT_BYTES)
            converted[stored_key] = _as_json(inner, what, stored_key in _ORDERINGS)
        return converted
    if isinstance(given, list | tuple):
        return [_as_json(inner, what) for inner in given]
    if isinstance(given, float | np.floating) and math.isinf(given):
        if not is_bound:
            raise InvalidInput("an infinity is stored as None, so a filter takes one only with $gt, $gte, $lt or $lte")
        return float(given)
    return check_json(given, what, limits.CONTENT_BYTES)


def _clause(where: object) -> _Clause:
    if not isinstance(where, dict) or not where:
        raise InvalidInput(f"a filter must be a mapping such as {{'topic': 'pricing'}}, not {where!r:.60}")
    return _joined([_term(key, wanted) for key, wanted in where.items()])


def _joined(parts: list[_Clause], join: np.ufunc = np.logical_and) -> _Clause:
    return lambda columns: join.reduce([part(columns) for part in parts])


def _on(path: Path, test: Test) -> _Clause:
    return lambda columns: columns(path, test)


def _term(key: str, wanted: Any) -> _Clause:
    if key in _JOINS:
        if not isinstance(wanted, list) or not wanted:
            raise InvalidInput(f"{key} takes a non-empty list of filters")
        return _joined([_clause(part) for part in wanted], _JOINS[key])
    if key.startswith("$"):
        raise InvalidInput(f"unknown operator {key!r:.60}; filters are joined by $and and $or")
    if f"${key.lower()}" in (*_JOINS, "$not") and isinstance(wanted, list) and _holds_a_mapping(wanted):
        raise InvalidInput(f"filters are joined by $and and $or; if {key!r} is a key of yours, compare it with $eq")
    return _matching((key,), wanted)


def _matching(path: Path, wanted: Any) -> _Clause:
    """The clause for one value.

    As in LangGraph, a mapping holds either operators, or keys that the value must match, whatever others it has.
    A list is matched item by item.
    """
    if isinstance(wanted, dict) and any(key.startswith("$") for key in wanted):
        tests = [_test(name, operand) for name, operand in wanted.items()]
        bounds_are_text = {isinstance(operand, str) for name, operand in wanted.items() if name in _ORDERINGS}
        if len(bounds_are_text) > 1:
            raise InvalidInput(f"the bounds of a range must be all numbers or all text, not {wanted!r:.60}")
        return _joined([_on(path, test) for test in tests])
    if isinstance(wanted, dict):
        if wanted and all(f"${key}" in _OPERATORS for key in wanted):
            key = next(iter(wanted))
            dotted = ".".join(map(str, (*path, key)))
            raise InvalidInput(f"write '${key}' for the operator, or {dotted!r:.60} for a nested key of that name")
        by_key = [_matching((*path, key), inner) for key, inner in wanted.items()]
        return _joined([_on(path, _is_mapping), *by_key])
    if isinstance(wanted, list) and _holds_a_mapping(wanted):
        by_item = [_matching((*path, position), inner) for position, inner in enumerate(wanted)]
        return _joined([_on(path, _is_list_of(len(wanted))), *by_item])
    return _on(path, _test("$eq", wanted))


def _holds_a_mapping(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(map(_holds_a_mapping, value)))


def _test(name: str, operand: Any) -> Test:
    if name not in _OPERATORS:
        raise InvalidInput(f"unknown operator {name!r:.60}; use {', '.join(_OPERATORS)}")
    if name in _ORDERINGS:
        if type(operand) not in (int, float, str):
            raise InvalidInput(f"{name} takes a number or text, not {operand!r:.60}")
        kinds = (str,) if isinstance(operand, str) else (int, float)
        compare = _ORDERINGS[name]
        return lambda value: type(value) in kinds and compare(value, operand)
    options = [operand] if name in ("$eq", "$ne") else operand
    if not isinstance(options, list):
        raise InvalidInput(f"{name} takes a list, not {operand!r:.60}")
    wanted = set(map(_comparable, options))
    return wanted.__contains__ if name in ("$eq", "$in") else lambda value: value not in wanted
