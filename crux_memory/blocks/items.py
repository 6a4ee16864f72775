"""Reading the items of `record_many`, which may be the rows of a table, and those of an extractor's answer."""

import functools
import inspect
import itertools
import uuid
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from datetime import datetime
from numbers import Integral
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np

from crux_memory.blocks.scope import BlockScope, workspace_of
from crux_memory.errors import Declined, InvalidInput
from crux_memory.model.entries import E, Entry, may_be_none, validated
from crux_memory.model.results import EXACT_FLOATS, REASON_PREFIX
from crux_memory.support.times import in_zone, to_utc
from crux_memory.support.validation import check_names, is_missing, optional_name

T = TypeVar("T")
Row = dict[Any, Any]

#: Which columns go into `metadata`: those named, or with True all that are not an entry's fields.
ToMetadata = bool | Iterable[str]

_LISTS_OF_NAMES = ("sources", "tags")
#: The usual types of a value, which need no closer look.
_PLAIN_TYPES = frozenset({str, int, datetime, dict, list, tuple})


def each_item(items: Iterable[str | Mapping[str, Any]], action: Callable[[Any, dict[str, Any]], T]) -> list[T]:
    """`action(content, other fields)` for each item, less those that the policy declines."""

    def act(row: Row) -> T:
        if not _are_keywords(row):
            raise InvalidInput("its keys must be record's arguments; put your own fields in metadata")
        return action(row.pop("content", None), row)

    return _each(enumerate(rows_of(items)), act)


def _are_keywords(row: Row) -> bool:
    """Whether a row's keys can be passed to a block's method as keyword arguments."""
    return "scope" not in row and "self" not in row and all(map(isinstance, row, itertools.repeat(str)))


def _each(numbered: Iterable[tuple[int, Row]], action: Callable[[Row], T]) -> list[T]:
    results = []
    for position, row in numbered:
        try:
            results.append(action(row))
        except Declined:
            continue
        except InvalidInput as error:
            raise InvalidInput(f"item {position}: {error}") from None
    return results


# Tables


def rows_of(items: Any, keeps_none: Collection[str] = ()) -> list[Row]:
    """A DataFrame or a list of items, as rows of Python's own values.

    A missing value is left out of its row, or becomes None in the columns of `keeps_none`.
    """
    if hasattr(items, "columns") and hasattr(items, "to_dict"):  # iterating a DataFrame would give its column names
        items = _records(items)
    if isinstance(items, str | Mapping) or not isinstance(items, Iterable):
        raise InvalidInput(f"expected a list of items, not {type(items).__name__}")
    rows, with_gaps = list[Row](), set[Any]()
    for item in items:
        row = {}
        for column, value in item.items() if isinstance(item, (dict, Mapping)) else [("content", item)]:
            if type(value) not in _PLAIN_TYPES:
                value = _from_numpy(value)
            if not is_missing(value):
                row[column] = value
                continue
            if isinstance(value, float):
                with_gaps.add(column)
            if column in keeps_none:
                row[column] = None
        rows.append(row)
    for column in with_gaps:  # one NaN turns a column of integers into floats
        filled = [row for row in rows if row.get(column) is not None]
        if all(_is_whole(row[column]) for row in filled):
            for row in filled:
                row[column] = int(row[column])
    return rows


def _records(frame: Any) -> Any:
    if len(set(frame.columns)) < len(frame.columns):
        raise InvalidInput("two columns have the same name; rename or drop one")
    named_levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return (frame.reset_index(named_levels) if named_levels else frame).to_dict("records")


def _from_numpy(value: Any) -> Any:
    if not isinstance(value, np.generic | np.ndarray):
        return value
    return (value.astype("datetime64[us]") if value.dtype.kind == "M" else value).tolist()


def _is_whole(value: object) -> bool:
    return isinstance(value, float) and value.is_integer() and abs(value) < EXACT_FLOATS


def as_name(value: Any, what: str) -> Any:
    """An integer or a UUID as text, so that 7, 7.0 and "7" are one id. Any other value is left for its own check."""
    if type(value) is str or isinstance(value, bool):
        return value
    value = _from_numpy(value)
    if isinstance(value, Integral) or _is_whole(value):
        return str(int(value))
    if isinstance(value, float) and value.is_integer():
        raise InvalidInput(f"{what} is the float {value!r}, which has lost digits; read its column as text or Int64")
    return str(value) if isinstance(value, uuid.UUID) else value


def is_newest_first(times: Sequence[Any], roles: Sequence[str | None]) -> bool:
    """Whether rows are in the order of `list`, so that of two with the same time the first is the later."""
    if len(times) < 2 or any(earlier < later for earlier, later in itertools.pairwise(times)):
        return False
    is_one_exchange_in_order = times[0] == times[-1] and (roles[0], roles[-1]) == ("user", "assistant")
    return not is_one_exchange_in_order


# Recording rows


class Item(NamedTuple):
    """A row, ready to be recorded."""

    #: The caller's scope, in the row's thread.
    scope: Any
    content: Any
    #: The keyword arguments for `record`.
    fields: dict[str, Any]
    #: What `record` does not take, and an entry that has been stored before must get back.
    state: dict[str, Any]

    def restored(self, draft: E) -> E:
        return validated(draft.replace(**self.state)) if self.state else draft


class Table:
    """The items of one call of `record_many`."""

    def __init__(self, block: Any, scope: BlockScope, items: Any, to_metadata: ToMetadata) -> None:
        self._scope, self._kind = scope, block.entry_type
        self._rows = rows_of(items, keeps_none=may_be_none(self._kind))
        self._known = set(self._kind.__struct_fields__)
        for row in self._rows:
            if "score" in row and "created_at" in row:
                self._drop_ranking(row)
        if to_metadata is True:
            arguments = set(inspect.signature(block.record).parameters) - {"scope", "unnamed", "fields"}
            self._for_metadata: Collection[Any] = self._unknown_columns(self._known | arguments)
        else:
            self._for_metadata = check_names(to_metadata or (), "to_metadata")
        self._names, self._state_names = block.name_fields, ("created_at", *block.state_fields)
        self._is_reversed = False

    def each(self, action: Callable[[Item], T]) -> list[T]:
        """`action` for each row that the policy does not decline, in the order in which to write them."""
        numbered = list(enumerate(self._rows))
        self._is_reversed = self._came_from_list()
        return _each(reversed(numbered) if self._is_reversed else numbered, lambda row: self._act(dict(row), action))

    def in_given_order(self, written: Sequence[T]) -> Sequence[T]:
        return written[::-1] if self._is_reversed else written

    def _came_from_list(self) -> bool:
        if not all(row.keys() >= {"id", "at", "created_at"} for row in self._rows):
            return False
        times = _each(enumerate(self._rows), lambda row: to_utc(row["at"], "at"))
        return is_newest_first(times, [row.get("role") for row in self._rows])

    def _drop_ranking(self, row: Row) -> None:
        """A hit's score and reasons belong to one query, and not to its entry."""
        if ranking := [name for name in row if name == "reasons" or str(name).startswith(REASON_PREFIX)]:
            for name in {"score", *ranking} - self._known:
                del row[name]

    def _unknown_columns(self, known: Collection[str]) -> dict[Any, None]:
        return dict.fromkeys(column for row in self._rows for column in row if column not in known)

    def _act(self, row: Row, action: Callable[[Item], T]) -> T:
        if self._for_metadata:
            self._move_to_metadata(row)
        if not _are_keywords(row):
            raise self._unknown_columns_error()
        item = self._item(row)
        try:
            return action(item)
        except (InvalidInput, TypeError) as error:
            # A block's own `record` may take more than an entry's fields, so only its refusal shows what is unknown.
            if any(f"argument {name!r}" in str(error) for name in item.fields.keys() - self._known):
                raise self._unknown_columns_error() from None
            raise

    def _unknown_columns_error(self) -> InvalidInput:
        unknown = list(self._unknown_columns({*self._known, *self._for_metadata}))
        return InvalidInput(
            f"there is no argument for the columns {unknown!r:.300}. To keep them in metadata, pass to_metadata=True "
            f"or a list of their names; or else drop them, or rename them to {', '.join(self._kind.__struct_fields__)}"
        )

    def _move_to_metadata(self, row: Row) -> None:
        moved = {str(column): row.pop(column) for column in self._for_metadata if column in row}
        metadata = row.get("metadata", {})
        if moved and isinstance(metadata, Mapping):  # any other metadata is about to be refused
            if clashes := [name for name in moved if name in metadata and metadata[name] != moved[name]]:
                raise InvalidInput(f"its metadata already has another {clashes[0]!r}; rename that column")
            row["metadata"] = {**metadata, **moved}

    def _item(self, row: Row) -> Item:
        for name in self._names:
            if name in row:
                row[name] = as_name(row[name], name)
        for name in _LISTS_OF_NAMES:
            if isinstance(row.get(name), (list, tuple)):
                row[name] = tuple([as_name(value, f"one of {name}") for value in row[name]]) if row[name] else ()
            elif name in row:
                row[name] = as_name(row[name], name)
        if "created_at" in row and "at" not in row:  # many logs have that name for the time of a message
            row["at"] = row.pop("created_at")

        state = {name: row.pop(name) for name in self._state_names if name in row}
        for name in state:
            if name in _time_fields(self._kind):
                state[name] = to_utc(in_zone(state[name], workspace_of(self._scope).timezone) or "", name)
        thread = optional_name(row.pop("thread", self._scope.thread), "thread")
        return Item(in_thread(self._scope, thread), row.pop("content", None), row, state)


@functools.cache
def _time_fields(kind: type[Entry]) -> set[str]:
    return {field.name for field in msgspec.structs.fields(kind) if field.type in (datetime, datetime | None)}


def in_thread(scope: BlockScope, thread: str | None) -> Any:
    return scope if thread == scope.thread else workspace_of(scope).in_thread(thread).scope
