"""Entries, which blocks keep, and hits, which recall returns."""

import functools
import uuid
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from types import NoneType
from typing import Any, ClassVar, Generic, Self, TypedDict, get_args

import attrs
import msgspec
from typing_extensions import TypeVar

from crux_memory import limits
from crux_memory.errors import InvalidInput
from crux_memory.model import passages
from crux_memory.model.why import Why
from crux_memory.support import display
from crux_memory.support.times import When, to_utc
from crux_memory.support.validation import check_json, check_name, check_names, check_text, from_numpy, optional_name


class Entry(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One memory. `at` is when it happened, and `created_at` when it was written."""

    id: str
    content: str
    at: datetime
    created_at: datetime
    metadata: dict[str, Any] = {}
    role: str | None = None
    name: str | None = None
    thread: str | None = None
    tags: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()

    #: Whether the entry stays while it has a source left; or, if it has a field `supports`, a whole one of those
    #: groups of sources. If not, it goes when any source is deleted.
    needs_one_source: ClassVar[bool] = False
    #: The fields that a policy does not redact, since they tie entries together. A subclass adds to these.
    verbatim: ClassVar[tuple[str, ...]] = ("id", "thread", "role", "sources")

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not isinstance(cls.verbatim, tuple):
            raise InvalidInput(f'{cls.__name__}.verbatim must be a tuple with no annotation, as in ("parent_id",)')

    def __repr__(self) -> str:
        content = self.content if len(self.content) <= 60 else f"{self.content[:60]}…"
        return f"{type(self).__name__}({content!r}, id={self.id!r})"

    def _repr_html_(self) -> str:
        return display.cell("entries", [self])

    @property
    def caption(self) -> str | None:
        """What a prompt puts before the content."""
        return self.name or self.role

    @property
    def keywords(self) -> str:
        """Words outside the content that should find this entry."""
        return ""

    def labels(self) -> Iterable[str]:
        """The labels under which `Shelf.find` returns this entry."""
        return ()

    def replace(self, **changes: Any) -> Self:
        """A copy with some fields changed, as `Block.update` wants."""
        return msgspec.structs.replace(self, **changes)

    def checked(self) -> Self:
        """A private copy with every field validated and in its stored form."""
        content = check_text(self.content, "content")
        if not content:
            raise InvalidInput("content is empty; there is nothing to remember")
        if not isinstance(self.metadata, (dict, Mapping)):
            raise InvalidInput(f"metadata must be a mapping, not {type(self.metadata).__name__}")
        return self.replace(
            id=check_name(self.id, "id"),
            content=content,
            at=to_utc(self.at, "at"),
            metadata=check_json(self.metadata, "metadata", limits.METADATA_BYTES) if self.metadata else {},
            role=optional_name(self.role, "role"),
            name=optional_name(self.name, "name"),
            thread=optional_name(self.thread, "thread"),
            tags=check_names(self.tags, "tags"),
            sources=check_names(self.sources, "sources"),
        )


E = TypeVar("E", bound=Entry, default=Entry)
E_co = TypeVar("E_co", bound=Entry, default=Entry, covariant=True)


class EntryFields(TypedDict, total=False):
    """The keyword arguments of `record`."""

    metadata: Mapping[str, Any] | None
    at: When | None
    role: str | None
    name: str | None
    tags: Iterable[str] | None
    sources: Iterable[str] | None
    id: str | None


def new_entry(kind: type[E], content: str, now: datetime, thread: str | None, fields: Mapping[str, Any]) -> E:
    """An entry, not yet checked. Fields that are None take their defaults, unless None is one of their values."""
    given = {name: value for name, value in fields.items() if value is not None or name in may_be_none(kind)}
    if "id" not in given:
        given["id"] = str(uuid.uuid4())
    given.setdefault("at", now)
    try:
        return kind(content=content, created_at=now, thread=thread, **given)
    except TypeError as error:
        raise InvalidInput(f"cannot make a {kind.__name__}: {error}") from None


@functools.cache
def may_be_none(kind: type[Entry]) -> frozenset[str]:
    """The fields whose type allows None though that is not their default, as in `is_paid: bool | None = True`."""
    fields = msgspec.structs.fields(kind)
    return frozenset(field.name for field in fields if field.default is not None and NoneType in get_args(field.type))


@functools.cache
def record_arguments(kind: type[Entry]) -> tuple[str, ...]:
    """The keyword arguments that `record` takes for a type of entry."""
    return tuple(name for name in kind.__struct_fields__ if name not in ("content", "created_at", "thread"))


def validated(entry: E) -> E:
    """An entry checked in full. A type's own fields are checked by their annotations, as reading them back will."""
    entry = entry.checked()
    return entry if entry.__struct_fields__ == Entry.__struct_fields__ else as_read_back(entry)


def as_read_back(entry: E) -> E:
    """An entry as it would come back from a store. One that could not be read there is refused."""
    kind = type(entry)
    try:
        return msgspec.json.decode(msgspec.json.encode(entry, enc_hook=_as_builtin), type=kind)
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise InvalidInput(f"this is not a valid {kind.__name__}: {error}") from None


def _as_builtin(value: Any) -> Any:
    """Python's own form of one of pandas' or NumPy's values, which is what a table's cells hold."""
    for method in ("to_pydatetime", "to_pytimedelta"):
        if hasattr(value, method):
            return getattr(value, method)()
    return from_numpy(value)


@attrs.frozen
class Hit(Generic[E_co]):
    """A recalled entry. `reasons` splits the score by what earned it."""

    entry: E_co
    score: float = attrs.field(repr="{:.3g}".format)
    reasons: Mapping[str, float] = attrs.field(factory=dict, repr=False)
    passage_number: int | None = attrs.field(default=None, repr=False)
    #: Rises with the order in which entries were first written.
    written: int = attrs.field(default=0, repr=False, eq=False)
    #: The version of its record, by which the index finds the turns around it.
    version: int = attrs.field(default=0, repr=False, eq=False)
    #: Puts it into words, for `why`. All the hits of one search share it.
    explainer: "Callable[[Hit[Any]], Why] | None" = attrs.field(default=None, repr=False, eq=False)

    def _repr_html_(self) -> str:
        return display.cell("hits", [self])

    @property
    def why(self) -> Why:
        """Why it was found, as a sentence, with the words that match. It is worked out each time that you ask."""
        return self.explainer(self) if self.explainer else Why(("was chosen by its block's own search",))

    @property
    def passage(self) -> str:
        """The part of a long entry that matched best, or all of a short one."""
        start, end = passages.span(self.entry.content, self.passage_number or 0)
        return self.entry.content[start:end]
