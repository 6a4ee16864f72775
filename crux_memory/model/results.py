"""The lists that `recall` and `list` return. They are plain lists that also show well in a notebook."""

import importlib
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

import msgspec

from crux_memory.errors import CruxError
from crux_memory.model.entries import Entry, Hit
from crux_memory.support import display

T = TypeVar("T", bound=msgspec.Struct | Hit[Any], covariant=True)

_SHOWN = 3

if TYPE_CHECKING:  # to a type checker it is read-only, so that results of tasks are results of entries

    class _List(Sequence[T]):
        def __init__(self, items: Iterable[T]) -> None: ...
        def __len__(self) -> int: ...
        @overload
        def __getitem__(self, at: int) -> T: ...
        @overload
        def __getitem__(self, at: slice) -> Self: ...
        def __getitem__(self, at: int | slice) -> T | Self: ...
else:

    class _List(list[T]):
        def __getitem__(self, at):
            return type(self)(super().__getitem__(at)) if isinstance(at, slice) else super().__getitem__(at)


class Results(_List[T]):
    def __repr__(self) -> str:
        more = [f"… {len(self) - _SHOWN:,} more"] if len(self) > _SHOWN else []
        return f"[{', '.join([*map(repr, self[:_SHOWN]), *more])}]"

    def _repr_html_(self) -> str:
        return display.cell("hits" if self and isinstance(self[0], Hit) else "entries", self)

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each, and a column for each field."""
        return data_frame([*map(_row, self)] or {name: [] for name in Entry.__struct_fields__})


def data_frame(rows: object) -> Any:
    try:
        pandas = importlib.import_module("pandas")
    except ImportError:
        raise CruxError("to_pandas needs pandas: pip install pandas") from None
    return pandas.DataFrame(rows)


def _row(item: msgspec.Struct | Hit[Any]) -> dict[str, Any]:
    if isinstance(item, Hit):
        return {"score": item.score, **_row(item.entry), "reasons": dict(item.reasons)}
    return msgspec.structs.asdict(item)
