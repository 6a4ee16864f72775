"""The calls that we make on Chroma. A collection holds one vector for each passage, under "version:passage"."""

import contextlib
import functools
import itertools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from crux_memory.errors import StoreError
from crux_memory.stores import vector_layout
from crux_memory.stores.chroma.shield import shielded
from crux_memory.stores.protocol import Changes, Passage

ANSWER_SECONDS = 5
#: The most records that Chroma Cloud writes or returns at once, though `get_max_batch_size` says more.
_PAGE = 300
_NAMES_PAGE = 100


@contextlib.contextmanager
def _as_store_error() -> Iterator[None]:
    try:
        yield
    except StoreError:
        raise
    except Exception as error:  # its own, its HTTP client's, and plain ValueErrors
        raise StoreError(f"cannot use Chroma: {type(error).__name__}: {error}") from error


def _passage(id: str) -> Passage:
    version, _, number = id.partition(":")
    return int(version), int(number)


class State(NamedTuple):
    """A collection's id, and the cursor that it was last told."""

    id: str
    cursor: int


def _state(collection: Any) -> State:
    return State(str(collection.id), int((collection.metadata or {}).get("cursor", 0)))


class ChromaIndex:
    def __init__(self, client: Any, *, is_remote: bool) -> None:
        self._client = client
        self._is_remote = is_remote
        self._silent_until = 0.0

    def _ask(self, method: str, *args: Any, **options: Any) -> Any:
        """Every operation starts with one of these. Chroma's client has no time-out, so it waits in a thread."""
        call = functools.partial(getattr(self._client, method), *args, **options)
        if not self._is_remote:
            return call()
        if time.monotonic() > self._silent_until:
            with contextlib.suppress(TimeoutError):
                return shielded(call, ANSWER_SECONDS)
            self._silent_until = time.monotonic() + ANSWER_SECONDS
        raise StoreError("cannot use Chroma: the server does not answer")

    def _call(self, method: Callable[..., Any], *args: Any, **options: Any) -> Any:
        """The rest of an operation. An interrupt inside the HTTP client could leave its pool locked."""
        call = functools.partial(method, *args, **options)
        return shielded(call) if self._is_remote else call()

    @functools.cached_property
    def _batch(self) -> int:
        return int(self._call(self._client.get_max_batch_size))

    def _collection(self, name: str) -> Any:
        cosine = {"hnsw": {"space": "cosine"}}
        return self._ask("get_or_create_collection", name, configuration=cosine, embedding_function=None)

    @_as_store_error()
    def open(self, name: str) -> State:
        """The state of a collection, which is made if need be."""
        return _state(self._collection(name))

    @_as_store_error()
    def note(self, name: str, cursor: int) -> None:
        self._call(self._collection(name).modify, metadata={"cursor": str(cursor)})

    @_as_store_error()
    def drop(self, name: str) -> None:
        from chromadb.errors import NotFoundError

        with contextlib.suppress(NotFoundError):
            self._ask("delete_collection", name)

    @_as_store_error()
    def names(self, prefix: str) -> dict[str, State]:
        """The collections whose names start with `prefix`, each with its state."""
        found: list[Any] = []
        while page := self._ask("list_collections", _NAMES_PAGE, len(found)):
            found += page
        return {collection.name: _state(collection) for collection in found if collection.name.startswith(prefix)}

    def _ids(self, collection: Any) -> set[str]:
        found: list[str] = []
        while page := self._call(collection.get, limit=_PAGE, offset=len(found), include=[])["ids"]:
            found += page
        return set(found)

    @_as_store_error()
    def apply(self, name: str, changes: Changes, dimensions: int) -> None:
        """Add the changes' vectors, and delete those that they removed or, on a restart, do not have."""
        collection = self._collection(name)
        stale = self._ids(collection) if changes.restart else set()
        vectors = (
            (f"{record.version}:{number}", vector, {"version": str(record.version)})
            for record in changes.records
            if record.dimensions == dimensions
            for number, vector in enumerate(vector_layout.unpack(record.vectors)["values"])
        )
        # Any server may be Chroma Cloud, whichever client class reaches it.
        per_write = min(self._batch, _PAGE) if self._is_remote else self._batch
        while batch := list(itertools.islice(vectors, per_write)):
            ids, values, versions = zip(*batch, strict=True)
            self._call(collection.upsert, list(ids), np.array(values, np.float32), list(versions))
            stale.difference_update(ids)
        stale_versions = {_passage(id)[0] for id in stale}
        gone = [str(version) for version in sorted(stale_versions.union(changes.removed))]
        for start in range(0, len(gone), per_write):
            self._delete(collection, gone[start : start + per_write], per_write)

    def _delete(self, collection: Any, versions: list[str], per_write: int) -> None:
        """A version can have any number of passages, so only a delete by ids has a size that we can bound."""
        where = {"version": {"$in": versions}}
        while True:
            ids = self._call(collection.get, where=where, limit=per_write, include=[])["ids"]
            if ids:
                self._call(collection.delete, ids)
            if len(ids) < per_write:
                return

    def _existing(self, name: str) -> Any:
        from chromadb.errors import NotFoundError

        with contextlib.suppress(NotFoundError):  # it was forgotten a moment ago
            return self._ask("get_collection", name, embedding_function=None)

    @_as_store_error()
    def nearest(self, name: str, vector: Sequence[float], count: int) -> Mapping[Passage, float] | None:
        """Returns None if the server will not give that many results. A query has no offset to page by."""
        collection = self._existing(name)
        if not collection:
            return {}
        count = min(count, self._batch)
        if count <= _PAGE or not self._is_remote:
            return self._query(collection, vector, count)
        try:
            found = self._query(collection, vector, count)
        except Exception:
            # If the size was not the cause, this smaller query fails too, and its error is raised.
            found = self._query(collection, vector, _PAGE)
        may_be_cut_short = len(found) == _PAGE
        return None if may_be_cut_short else found

    def _query(self, collection: Any, vector: Sequence[float], count: int) -> Mapping[Passage, float]:
        found = self._call(collection.query, [list(vector)], n_results=count, include=["distances"])
        return {_passage(id): 1 - far for id, far in zip(found["ids"][0], found["distances"][0], strict=True)}

    @_as_store_error()
    def cosines(self, name: str, vector: Sequence[float], of: Sequence[Passage]) -> Mapping[Passage, float]:
        """A query limited to these ids would be faster, but it fails if one of them has just been deleted."""
        collection = self._existing(name)
        if not collection:
            return {}
        cosines: dict[Passage, float] = {}
        for start in range(0, len(of), _PAGE):
            ids = [f"{version}:{number}" for version, number in of[start : start + _PAGE]]
            found = self._call(collection.get, ids, include=["embeddings"])
            if found["ids"]:
                lengths = np.linalg.norm(found["embeddings"], axis=1) * np.linalg.norm(vector) + 1e-9
                cosines.update(zip(map(_passage, found["ids"]), found["embeddings"] @ vector / lengths, strict=True))
        return cosines
