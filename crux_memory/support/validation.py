"""Checks that turn callers' values into ones that every store can hold."""

import dataclasses
import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime
from numbers import Integral, Real
from typing import Any

import msgspec
import numpy as np

from crux_memory import limits
from crux_memory.errors import InvalidInput

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def whole_characters(text: str) -> str:
    """`text` with each half of a broken surrogate pair, which UTF-8 cannot hold, replaced by U+FFFD."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def is_missing(value: object) -> bool:
    """None, NaN, or pandas' NaT or NA."""
    return (
        value is None or (isinstance(value, float) and value != value) or type(value).__name__ in ("NaTType", "NAType")
    )


def check_text(value: object, what: str) -> str:
    """Free text within the content limit."""
    if not isinstance(value, str):
        raise InvalidInput(f"{what} must be text, not {type(value).__name__}")
    if len(value) <= limits.CONTENT_BYTES:
        text = whole_characters(str.__str__(value))
        if len(text.encode()) <= limits.CONTENT_BYTES:
            return text
    raise InvalidInput(f"{what} is past the limit of 1 MB ({limits.CONTENT_BYTES:,} bytes); split it up")


def check_name(value: object, what: str) -> str:
    """One short line. It is refused rather than repaired, since a repair could make two names one."""
    if not isinstance(value, str) or not value.strip():
        raise InvalidInput(f"{what} must be non-empty text, not {value!r:.60}")
    if len(value) > limits.NAME_CHARACTERS:
        raise InvalidInput(f"{what} is past the limit of {limits.NAME_CHARACTERS} characters")
    if not value.isprintable() and _UNPRINTABLE.search(value):  # the first test is the quicker, and stricter
        raise InvalidInput(f"{what} must be one line without control characters, not {value!r:.60}")
    return str.__str__(value)


def optional_name(value: object, what: str) -> str | None:
    return None if value is None else check_name(value, what)


def check_names(values: Iterable[str] | None, what: str) -> tuple[str, ...]:
    """Distinct names in their given order. A lone string is one name."""
    if values is None or (type(values) is tuple and not values):
        return ()
    if isinstance(values, str):
        values = [values]
    if not isinstance(values, Iterable):
        raise InvalidInput(f"{what} must be a list of text, not {type(values).__name__}")
    names = {}
    for count, value in enumerate(values, 1):
        if count > limits.NAMES_PER_ENTRY:
            raise InvalidInput(f"{what} are past the limit of {limits.NAMES_PER_ENTRY:,}")
        names[check_name(value, f"each of {what}")] = count
    return tuple(names)


def check_count(value: object, what: str, least: int = 0) -> int:
    if isinstance(value, bool) or not isinstance(value, int | Integral) or int(value) < least:
        raise InvalidInput(f"{what} must be a whole number, {least} or more, not {value!r:.60}")
    return min(int(value), 1 << 60)


def check_number(value: Any, what: str, least: float = -math.inf, most: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not abs(value) < 1e300:  # type: ignore[operator]
        raise InvalidInput(f"{what} must be a finite number, not {value!r:.60}")
    if not least <= float(value) <= most:
        raise InvalidInput(f"{what} must be from {least} to {most}, not {value}")
    return float(value)


def one_of(*options: object) -> Callable[[Any, str], None]:
    def check(value: object, what: str) -> None:
        if value not in options:
            raise InvalidInput(f"{what} must be one of {', '.join(map(repr, options))}, not {value!r:.60}")

    return check


def check_keywords(given: Mapping[str, Any], allowed: type | Collection[str]) -> None:
    """Refuse keyword arguments that are not among some names, or the keys of a TypedDict."""
    names = allowed.__annotations__ if isinstance(allowed, type) else allowed
    for name in given:
        if name not in names:
            raise InvalidInput(f"there is no argument {name!r}; there are {', '.join(names)}")


def check_function(value: object, what: str) -> None:
    if not callable(value):
        raise InvalidInput(f"{what} must be a function, not {value!r:.60}")


def check_json(value: object, what: str, max_bytes: int, levels: int = limits.JSON_DEPTH) -> Any:
    """A private copy of `value` made of JSON's types. NaN and the infinities become None."""
    try:
        encoded = msgspec.json.encode(_plain(value, levels, [max_bytes]))
    except OverflowError:
        encoded = None
    except RecursionError:
        raise InvalidInput(f"{what} is nested past the limit of {levels} levels") from None
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"{what} must be JSON: {error}") from None
    if encoded is None or len(encoded) > max_bytes:
        raise InvalidInput(f"{what} is past the limit of {max_bytes:,} bytes")
    return msgspec.json.decode(encoded)


def _plain(item: Any, levels: int, room: list[int]) -> Any:
    """`room` holds the bytes left, counted down as we go so that a huge value is refused before it is copied."""
    room[0] -= len(item) if isinstance(item, str) else 1
    if room[0] < 0:
        raise OverflowError
    if isinstance(item, str):
        return whole_characters(str.__str__(item))
    if item is None or type(item) in (bool, int):
        return item
    if isinstance(item, float):
        return float(item) if math.isfinite(item) else None
    if not isinstance(item, (dict, list, tuple, Mapping)):
        if is_missing(item):
            return None
        if isinstance(item, datetime):  # a subclass too, such as pandas' Timestamp
            return msgspec.to_builtins(datetime.combine(item.date(), item.timetz()))
        if dataclasses.is_dataclass(item):  # msgspec would leave out the defaults of one that it decoded
            return _plain({field.name: getattr(item, field.name) for field in dataclasses.fields(item)}, levels, room)
        return _plain(msgspec.to_builtins(item, enc_hook=from_numpy), levels, room)
    if not levels:
        raise RecursionError
    if isinstance(item, (list, tuple)):
        return [_plain(inner, levels - 1, room) for inner in item]
    return {_plain(key, levels - 1, room): _plain(inner, levels - 1, room) for key, inner in item.items()}


def from_numpy(item: object) -> Any:
    """For msgspec's `enc_hook`."""
    if isinstance(item, np.datetime64):
        return item.astype("datetime64[us]").item()
    if isinstance(item, np.generic | np.ndarray):
        return item.tolist()
    raise TypeError(f"a {type(item).__name__} has no JSON form")
