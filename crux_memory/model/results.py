"""The lists that `recall` and `list` return. They are plain lists that also show well in a notebook."""

import importlib
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar, overload

import msgspec
import numpy as np

from crux_memory.errors import CruxError
from crux_memory.model.entries import Entry, Hit
from crux_memory.support import display

T = TypeVar("T", covariant=True)
R = TypeVar("R", bound=msgspec.Struct | Hit[Any], covariant=True)

_SHOWN = 3
#: What a reason's column starts with, since a reason such as "role" has the name of an entry's field.
REASON_PREFIX = "reason_"
EXACT_FLOATS = 2**53  # from here on, neighbouring integers are the same float

if TYPE_CHECKING:  # to a type checker it is read-only, so that results of tasks are results of entries

    class SlicingList(Sequence[T]):
        def __init__(self, items: Iterable[T]) -> None: ...
        def __len__(self) -> int: ...
        @overload
        def __getitem__(self, at: int) -> T: ...
        @overload
        def __getitem__(self, at: slice) -> Self: ...
        def __getitem__(self, at: int | slice) -> T | Self: ...
else:

    class SlicingList(list[T]):
        def __getitem__(self, at):
            return type(self)(super().__getitem__(at)) if isinstance(at, slice) else super().__getitem__(at)


class Results(SlicingList[R]):
    def __repr__(self) -> str:
        more = [f"… {len(self) - _SHOWN:,} more"] if len(self) > _SHOWN else []
        return f"[{', '.join([*map(repr, self[:_SHOWN]), *more])}]"

    def _repr_html_(self) -> str:
        return display.cell("hits" if self and isinstance(self[0], Hit) else "entries", self)

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each, and a column for each field. Hits have one for each reason too."""
        hits = [item for item in self if isinstance(item, Hit)]
        reasons = list(dict.fromkeys(reason for hit in hits for reason in hit.reasons))
        rows = [_row(item, reasons) for item in self]
        frame = data_frame(rows or {name: [] for name in Entry.__struct_fields__})
        for column in frame.select_dtypes(float):  # one None turns a column of integers into floats
            values = [row.get(column) for row in rows]
            if any(type(value) is int and abs(value) >= EXACT_FLOATS for value in values):
                frame[column] = np.array(values, object)
        return frame


def data_frame(rows: object) -> Any:
    try:
        pandas = importlib.import_module("pandas")
    except ImportError:
        raise CruxError("to_pandas needs pandas: pip install pandas") from None
    return pandas.DataFrame(rows)


def _row(item: msgspec.Struct | Hit[Any], reasons: Sequence[str] = ()) -> dict[str, Any]:
    if isinstance(item, Hit):
        fields = _row(item.entry)  # these win, should one have the name of a hit's column
        parts = {f"{REASON_PREFIX}{reason}": item.reasons.get(reason, 0.0) for reason in reasons}
        return {"score": item.score, **fields, "reasons": dict(item.reasons), **parts} | fields
    return msgspec.structs.asdict(item)
