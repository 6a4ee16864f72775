"""A LangGraph `BaseStore` on any of our stores, with search that needs no model."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar
from urllib.parse import quote, unquote

import numpy as np

from crux_memory import limits
from crux_memory.blocks import Block
from crux_memory.composer.memory import memory
from crux_memory.composer.scope import Scope
from crux_memory.errors import require
from crux_memory.model import filters
from crux_memory.model.entries import Entry, new_entry
from crux_memory.model.filters import Filter
from crux_memory.model.policy import Policy
from crux_memory.recall.vectors.adapters import Embed
from crux_memory.recall.vectors.embedding import sharing_queries
from crux_memory.stores import StoreLike
from crux_memory.support.async_bridge import in_thread
from crux_memory.support.deepening import deepening
from crux_memory.support.hashing import digest
from crux_memory.support.validation import check_json, whole_characters

require("langgraph", "langgraph")
from langgraph.store import base  # noqa: E402

_UNINDEXED = "-"
# A label may hold any text. These are the escape sign, the separator, and what our namespaces cannot hold.
_TO_ESCAPE = re.compile("[%.\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")

Path = tuple[str, ...]


class _Item(Entry, frozen=True, kw_only=True):
    """`content` is the text to search, and `created_at` the time of the last write."""

    key: str = ""
    value: dict[str, Any] = {}

    verbatim: ClassVar[tuple[str, ...]] = ("key",)


_Found = tuple[Path, _Item, float | None]


class _Items(Block[_Item]):
    """LangGraph's items, ranked by their text."""


class CruxStore(base.BaseStore):
    """The namespace ("users", "ann") is our namespace "users.ann" of the memory `id`."""

    def __init__(
        self, store: StoreLike, *, id: str = "langgraph", embed: Embed | None = None, policy: Policy | None = None
    ) -> None:
        self._items = _Items("items", embed=embed)
        self.memory = memory(id, store=store, namespace="{name}", blocks=[self._items], policy=policy)

    def scope(self, namespace: Path) -> Scope:
        """Our scope for a namespace, to `render`, `export` or `forget` it."""
        return self.memory.scope(name=_name(namespace))

    def batch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        """As in LangGraph's own stores, reads see what was there before the batch. Each namespace commits alone."""
        ops, puts = list(ops), dict[Path, list[base.PutOp]]()
        results = [self._read(op) for op in ops]
        for op in ops:
            if isinstance(op, base.PutOp):
                puts.setdefault(tuple(op.namespace), []).append(op)
        scopes = {namespace: self.scope(namespace) for namespace in puts}  # a bad one raises before any write
        for namespace, scope in scopes.items():
            with scope.transaction():
                for op in puts[namespace]:
                    self._put(scope, op)
        return results

    async def abatch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        return await in_thread(self.batch, ops)

    def _read(self, op: base.Op) -> base.Result:
        if isinstance(op, base.GetOp):
            found = self._items.shelf(self.scope(op.namespace)).get(_id(op.key))
            return base.Item(**_fields(op.namespace, found)) if found else None
        if isinstance(op, base.SearchOp):
            return self._search(op)
        if isinstance(op, base.ListNamespacesOp):
            conditions = [one._replace(path=_checked(one.path)) for one in op.match_conditions or ()]
            paths = (path for path in self._paths() if all(_matches(path, one) for one in conditions))
            return sorted({path[: op.max_depth] for path in paths})[op.offset : op.offset + op.limit]
        return None

    def _put(self, scope: Scope, op: base.PutOp) -> None:
        shelf, id = self._items.shelf(scope), _id(op.key)
        if op.value is None:
            scope.atomically(lambda: self._items.delete(scope, id) if shelf.get(id) else None)
            return
        value = check_json(op.value, "the value", limits.CONTENT_BYTES)
        texts = (
            _strings(value)
            if op.index is None
            else (t for path in op.index or () for t in base.get_text_at_path(value, path))
        )
        fields = {"id": id, "key": whole_characters(op.key), "value": value}
        item = scope.screen(new_entry(_Item, "\n".join(texts) or _UNINDEXED, scope.now(), None, fields))
        scope.atomically(lambda: shelf.put(item.replace(at=(shelf.get(id) or item).at)))

    def _paths(self) -> list[Path]:
        return [_path(scope.namespace) for scope in self.memory.scopes()]

    def _search(self, op: base.SearchOp) -> list[base.SearchItem]:
        """Matches for the query, best first; then the rest, in the order in which they were first put."""
        prefix, end = _checked(op.namespace_prefix), op.offset + op.limit
        where = filters.parse_where(op.filter, "filter")
        scopes = {path: self.scope(path) for path in self._paths() if path[: len(prefix)] == prefix}
        matched = set[tuple[Path, str]]()
        best = self._best(scopes if op.query else {}, op.query, where, matched)
        rest = (one for one in self._in_order(scopes, where, end) if (one[0], one[1].id) not in matched)
        page = sharing_queries(lambda: list(itertools.islice(itertools.chain(best, rest), op.offset, end)))
        return [base.SearchItem(**_fields(path, item), score=score) for path, item, score in page]

    def _best(
        self, scopes: Mapping[Path, Scope], query: str | None, where: Filter | None, seen: set[tuple[Path, str]]
    ) -> Iterator[_Found]:
        """A deeper recall may rank differently, so every page is cut from the same run of depths."""

        def top(depth: int) -> list[_Found]:
            hits = (
                (path, hit) for path, scope in scopes.items() for hit in self._items.recall(scope, query, limit=depth)
            )
            matches: list[_Found] = [(path, hit.entry, hit.score) for path, hit in hits if hit.score]
            return sorted(matches, key=lambda match: -(match[2] or 0))[:depth]

        for path, item, score in deepening(top, first=16, key=lambda match: (match[0], match[1].id)):
            if item.content != _UNINDEXED:
                seen.add((path, item.id))
                yield from _passing(where, [(path, item, score)])

    def _in_order(self, scopes: Mapping[Path, Scope], where: Filter | None, size: int) -> Iterator[_Found]:
        shelves = {path: self._items.shelf(scope) for path, scope in scopes.items()}
        oldest = {path: next(shelf.pages(1), None) for path, shelf in shelves.items()}
        starts = {path: page[0].at for path, page in oldest.items() if page}
        for path in sorted(starts, key=starts.__getitem__):
            for page in shelves[path].pages(max(size, 256) if where else size):
                yield from _passing(where, [(path, item, None) for item in page])


def _checked(labels: Iterable[str]) -> Path:
    path = tuple(labels)
    if not all(isinstance(label, str) for label in path):
        raise base.InvalidNamespaceError(f"a namespace's labels must be text, not {path!r:.60}")
    return path


def _name(path: Path) -> str:
    """Our namespace for one of LangGraph's. No two paths share a name."""

    def escaped(found: re.Match[str]) -> str:
        return "".join(f"%{byte:02X}" for byte in found[0].encode(errors="surrogatepass"))

    name = ".".join(_TO_ESCAPE.sub(escaped, label) for label in _checked(path))
    return quote(name) if name.isspace() else name  # a blank name would be refused


def _path(name: str) -> Path:
    return tuple(unquote(label, errors="surrogatepass") for label in name.split("."))


def _id(key: str) -> str:
    return digest(whole_characters(key)).hex()


def _fields(path: Path, item: _Item) -> dict[str, Any]:
    return {
        "namespace": path,
        "key": item.key,
        "value": item.value,
        "created_at": item.at,
        "updated_at": item.created_at,
    }


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        yield from (
            text for inner in (value.values() if isinstance(value, dict) else value) for text in _strings(inner)
        )
    elif value is not None:
        yield str(value)


def _matches(path: Path, condition: base.MatchCondition) -> bool:
    wanted = condition.path
    part = path[: len(wanted)] if condition.match_type == "prefix" else path[max(len(path) - len(wanted), 0) :]
    return len(part) == len(wanted) and all(one in ("*", label) for one, label in zip(wanted, part, strict=True))


def _passing(where: Filter | None, found: list[_Found]) -> list[_Found]:
    """The items whose values pass a filter."""
    if where is None:
        return found

    def column(path: filters.Path, test: filters.Test) -> filters.Mask:
        return np.array([test(filters.value_at(item.value, path)) for _, item, _ in found], bool)

    return list(itertools.compress(found, where.mask(column)))
