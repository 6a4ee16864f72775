"""One mutable value per thread."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, Generic, Self, cast

import attrs
import msgspec
from typing_extensions import TypeVar

from crux_memory import limits
from crux_memory.blocks.base import BaseBlock, ImportAction, overdue
from crux_memory.blocks.scope import BlockScope
from crux_memory.blocks.settings import setting
from crux_memory.blocks.side_shelf import SideShelf
from crux_memory.errors import InvalidInput
from crux_memory.llm.tools import Tool, object_schema
from crux_memory.model.entries import E, Entry
from crux_memory.support.async_bridge import twin
from crux_memory.support.times import Duration, duration_text, to_duration
from crux_memory.support.validation import check_json

T = TypeVar("T", default=dict[str, Any])


class State(Entry, frozen=True, kw_only=True):
    """`content` is the value as JSON. Redacting that as text could break it, so the value is redacted first."""

    verbatim: ClassVar[tuple[str, ...]] = ("content",)

    def checked(self) -> Self:
        state = super().checked()
        msgspec.json.decode(state.content, type=msgspec.Raw)
        return state


@attrs.frozen(slots=False, eq=False, repr=False)
class WorkingState(BaseBlock, Generic[T]):
    """What the assistant is in the middle of. `schema` is an attrs class, a dataclass or a msgspec Struct."""

    schema: type[T] | None = setting("schema", None)
    #: How long the value lasts after its last write.
    ttl: Duration | None = setting("ttl", None, to_duration)

    priority = 90
    title = "Working state"
    limit = 1000  # each field is shown as an entry
    purpose = "state"

    #: One entry for each thread, under an id made from the thread. `sweep` sees to it, since `ttl` applies too.
    states = SideShelf(State, name="state", counts=True, expires=False)

    @property
    def app_code(self) -> tuple[str, ...]:
        return ("schema", *super().app_code) if self.schema else super().app_code

    def _id(self, scope: BlockScope) -> str:
        return self.states(scope).thread_id()

    def _stored(self, scope: BlockScope) -> State | None:
        entry = self.states(scope).get(self._id(scope))
        return None if entry is None or overdue([entry], scope.now(), self.ttl, None) else entry

    def get(self, scope: BlockScope) -> T | None:
        """The value, or None if there is none or it has outlived `ttl`."""
        started, entry = time.perf_counter(), self._stored(scope)
        self.report(scope, "get", [entry.id] if entry else [], started)
        return self._typed(msgspec.json.decode(entry.content)) if entry else None

    def set(self, scope: BlockScope, value: T | Mapping[str, Any]) -> T:
        """Replace the value, and return it as stored."""
        data = _plain(value)
        return scope.atomically(lambda: self._write(scope, "set", data))

    def patch(self, scope: BlockScope, changes: Mapping[str, Any] | Callable[[T | None], T | Mapping[str, Any]]) -> T:
        """Change some top-level fields, atomically, and return the whole value.

        `changes` may be a function of the current value, which runs again if another writer gets in first.
        """
        fixed = None if callable(changes) else _plain(changes)

        def step() -> T:
            entry = self._stored(scope)
            old = msgspec.json.decode(entry.content) if entry else {}
            new = changes(self._typed(_plain(old)) if entry else None) if callable(changes) else fixed
            if self.schema and type(new) is self.schema and not isinstance(new, Mapping):
                return self._write(scope, "patch", _plain(new))
            new = _plain(new)
            if not isinstance(old, dict) or not isinstance(new, dict):
                raise InvalidInput("patch merges a mapping of fields into another; for other values, use set")
            return self._write(scope, "patch", old | new, given=new)

        return scope.atomically(step)

    def _merge(self, scope: BlockScope, changes: dict[str, Any]) -> T:
        """Within a step: as `patch`, but at every depth, since a model sends only what is new."""
        entry = self._stored(scope)
        old = msgspec.json.decode(entry.content) if entry else {}
        if not isinstance(old, dict):
            raise InvalidInput("this state is a single value, so it has no fields to change")
        if self.schema:
            with contextlib.suppress(InvalidInput):  # a field that cannot be None goes back to its default, below
                return self._write(scope, "patch", _merged(old, changes, keeps_nulls=True), given=changes)
        return self._write(scope, "patch", _merged(old, changes), given=_merged({}, changes))

    def clear(self, scope: BlockScope) -> None:
        shelf = self.states(scope)
        scope.atomically(lambda: shelf.clear(filter(None, [shelf.get(self._id(scope))])))

    def _write(self, scope: BlockScope, op: str, data: Any, given: Any = None) -> T:
        value, content = self._screened(scope, data, given)
        now = scope.now()
        state = State(id=self._id(scope), content=content, at=now, created_at=now, thread=scope.thread)
        self.states(scope).put(scope.screen(state))
        self.report(scope, op, [self._id(scope)])
        return value

    def _screened(self, scope: BlockScope, data: Any, given: Any = None) -> tuple[T, str]:
        """A value that is redacted and fits the schema, and its JSON. `given` is what is new in `data`."""
        value = self._typed(scope.redact(data))
        if unknown := _unknown_field(scope.redact(data if given is None else given), value):
            raise InvalidInput(f"{self!r} has no field {unknown!r} in its schema")
        return value, msgspec.json.encode(_plain(value)).decode()

    def admit_import(self, scope: BlockScope, shelf: str, entry: E) -> E:
        if isinstance(entry, State):
            _, content = self._screened(scope, msgspec.json.decode(entry.content))
            entry = entry.replace(content=content)
        return scope.screen(entry)

    def on_import(self, scope: BlockScope, shelf: str, entry: Entry) -> ImportAction:
        """A newer value replaces the one that an earlier import stored."""
        stored = self.states(scope).get(entry.id)
        return "write" if stored and entry.created_at > stored.created_at else super().on_import(scope, shelf, entry)

    def _typed(self, data: Any) -> T:
        if self.schema is None:
            return cast("T", data)
        try:
            return cast("T", msgspec.json.decode(msgspec.json.encode(data), type=self.schema))
        except (ValueError, TypeError) as error:
            raise InvalidInput(f"the value does not fit the schema of {self!r}: {error}") from None

    def section(self, scope: BlockScope, query: str) -> Iterable[Entry]:
        if entry := self._stored(scope):
            data = msgspec.json.decode(entry.content)
            fields = data.items() if isinstance(data, dict) else [("value", data)]
            for key, value in fields:
                if value is not None:
                    yield entry.replace(content=f"{key}: {_shown(value)}")

    def tools(self, scope: BlockScope) -> Iterable[Tool]:
        def get() -> object:
            return _plain(self.get(scope))

        def update(changes: dict[str, Any]) -> object:
            return _plain(scope.atomically(lambda: self._merge(scope, _plain(changes))))

        lasts = "It carries into later conversations" if scope.thread is None else "It stays with this thread"
        until = f"for {duration_text(self.ttl)} after its last change" if self.ttl else "until it is changed"
        get.__doc__ = f"Read the working state. {lasts} {until}."
        update.__doc__ = (
            "Change fields of the working state, such as the goal or the next step. Objects merge at every depth,"
            f" lists are replaced, and null clears a field. {lasts} {until}, so clear what is finished."
        )
        return [
            Tool(self.tool_name("get"), get),
            Tool(self.tool_name("update"), update, writes=True, destroys=True, schema=self._tool_schema),
        ]

    @functools.cached_property
    def _tool_schema(self) -> Mapping[str, Any] | None:
        if self.schema is None:
            return None
        fields: dict[str, Any] = object_schema(self.schema) | {"required": []}
        definitions = {"$defs": fields.pop("$defs")} if "$defs" in fields else {}
        return {"type": "object", "properties": {"changes": fields}, "required": ["changes"], **definitions}

    def sweep(self, scope: BlockScope, *, dry_run: bool = False) -> int:
        spans = [to_duration(span, "a duration") for span in (self.ttl, self.retention) if span is not None]
        if not spans and self.max_entries is None:
            return 0
        shelf = self.states(scope)
        due = overdue(shelf.each(), scope.now(), min(spans, default=None), self.max_entries)
        return shelf.evict(due, dry_run=dry_run) + super().sweep(scope, dry_run=dry_run)

    def clear_thread(self, scope: BlockScope) -> None:
        self.clear(scope)
        super().clear_thread(scope)

    aget = twin(get)
    aset = twin(set)
    apatch = twin(patch)
    aclear = twin(clear)


def _plain(value: object) -> Any:
    return check_json(value, "the state", limits.CONTENT_BYTES)


def _merged(old: object, changes: Any, *, keeps_nulls: bool = False) -> Any:
    """`old` after a JSON Merge Patch: objects merge, null removes a key, and any other value replaces."""
    if not isinstance(changes, dict):
        return changes
    merged = dict(old) if isinstance(old, dict) else {}
    for key, change in changes.items():
        if change is None and not keeps_nulls:
            merged.pop(key, None)
        else:
            merged[key] = _merged(merged.get(key), change, keeps_nulls=keeps_nulls)
    return merged


def _shown(value: object) -> str:
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def _unknown_field(data: object, value: Any) -> str | None:
    """A key of `data` that validation dropped on the way to `value`; a misspelt field must not just vanish."""
    if data is value:
        return None
    if isinstance(data, list) and isinstance(value, list | tuple):
        return next(filter(None, map(_unknown_field, data, value)), None)
    if not isinstance(data, dict):
        return None
    if isinstance(value, msgspec.Struct):
        fields = {field.encode_name: getattr(value, field.name) for field in msgspec.structs.fields(value)}
        fields[value.__struct_config__.tag_field or ""] = None
    elif isinstance(value, Mapping):
        fields = dict(zip(data, value.values(), strict=True)) if len(data) == len(value) else dict(value)
        fields |= {key: value[key] for key in data if key in value}
    else:
        fields = {key: getattr(value, key) for key in data if hasattr(value, key)}
    unknown = (_unknown_field(inner, fields[key]) if key in fields else key for key, inner in data.items())
    return next(filter(None, unknown), None)
