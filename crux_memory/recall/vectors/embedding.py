"""Calling a block's embedder, and making sure that it is the one that made the stored vectors.

A model has no reliable name, so it is known by its results. Each vector carries a random stamp. On meeting a new
stamp we embed one passage that has it, and compare. Writers adopt the stamp that they find, so there are few.

A stamp also tells how the model was called. Where its plain call made the stored vectors, new entries and queries go
through that call too, since vectors made in two ways do not compare well. `reindex` moves on to its call for documents.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from crux_memory.errors import EmbeddingError
from crux_memory.model import passages
from crux_memory.model.entries import Entry
from crux_memory.recall.index import packed_vectors
from crux_memory.recall.vectors.adapters import Embed, EmbedFunction, calls_of
from crux_memory.records import codec
from crux_memory.stores import Record, vector_layout
from crux_memory.support import tracing
from crux_memory.support.async_bridge import call_back, with_value

R = TypeVar("R")

BATCH = 256
_QUERY_CHARACTERS = 2000
#: The least cosine between two runs of one model. With 8-bit weights, one word such as "Thanks" can fall to 0.91.
_SAME_MODEL = 0.85
_SAME_CALL = 0.001  # cosines that differ by less than this are noise, and do not tell one call from another

#: An embedder, a query, and whether it goes through the plain call.
_Question = tuple[Embed, str, bool]
#: A question, and its vector or the error that came instead.
_Answer = tuple[_Question, NDArray[Any] | EmbeddingError]

_answers: ContextVar[list[_Answer] | None] = ContextVar("answers", default=None)


def sharing_queries(action: Callable[[], R]) -> R:
    """Run `action`, within which blocks that have the same embedder embed a query once between them."""
    return with_value(_answers, [], action)


def passages_of(record: Record) -> list[str]:
    return passages.split(codec.decode(record.body, Entry).entry.content)


class Embedder:
    def __init__(self, embed: Embed) -> None:
        self._embed = embed
        self.calls = calls_of(embed)
        self.stamp = int.from_bytes(os.urandom(4)) or 1
        self.trusted = {self.stamp}
        #: The trusted stamps whose vectors came from the plain call.
        self.plain_stamps = set[int]()
        #: How often it has failed on a stored entry, by a hash of the entry's place.
        self.failures = Counter[int]()
        self._dimensions = 0

    def query(self, text: str, *, plain: bool = False) -> NDArray[Any]:
        """A query's vector. `plain` is for comparing it with vectors that have one of the `plain_stamps`."""
        text, answers = text[:_QUERY_CHARACTERS], _answers.get()
        question = (self._embed, text, plain)
        answer = next((found for known, found in answers or () if known == question), None)
        if answer is None:
            call = self.calls.plain if plain and self.calls.plain else self.calls.queries
            try:
                answer = self._pack(call, [text], 0)
            except EmbeddingError as error:  # the next block must not wait for the same time-out
                answer = error
            if answers is not None:
                answers.append((question, answer))
        if isinstance(answer, EmbeddingError):
            raise answer
        return answer

    def fill(self, records: Sequence[Record], stamp: int, known: dict[str, bytes] | None = None) -> None:
        """Give each record its vectors. `known` holds those made so far, by passage."""
        known = {} if known is None else known
        texts = [passages_of(record) for record in records]
        new = list(dict.fromkeys(text for parts in texts for text in parts if text not in known))
        call = self.calls.plain if stamp in self.plain_stamps and self.calls.plain else self.calls.documents
        for start in range(0, len(new), BATCH):
            packed = self._pack(call, batch := new[start : start + BATCH], stamp)
            blob, size = packed.tobytes(), packed.itemsize
            known.update((text, blob[at * size : (at + 1) * size]) for at, text in enumerate(batch))
        for record, parts in zip(records, texts, strict=True):
            record.vectors = b"".join([known[text] for text in parts])

    def verify(self, record: Record) -> int:
        """The stamp of a record's vectors, once it is known that this embedder makes the same ones."""
        stamp = int.from_bytes(record.vectors[4:8], "little")
        if stamp not in self.trusted:
            for_documents = self._likeness(self.calls.documents, record)
            for_plain = 0.0
            if self.calls.plain and for_documents < 1 - _SAME_CALL:
                for_plain = self._likeness(self.calls.plain, record)
            if max(for_documents, for_plain) <= _SAME_MODEL:
                raise changed_model()
            if for_plain > for_documents + _SAME_CALL:
                self.plain_stamps.add(stamp)
            self.trusted.add(stamp)
        return stamp

    def _likeness(self, call: EmbedFunction, record: Record) -> float:
        """The cosine between the stored vector of a record's first passage and the one that `call` makes."""
        stored = vector_layout.unpack(record.vectors)[:1]
        fresh = self._pack(call, passages_of(record)[:1], 0)
        if stored.dtype != fresh.dtype:  # they differ in size
            return 0.0
        if np.array_equal(stored["values"], fresh["values"]):  # a zero vector has no cosine, even with itself
            return 1.0
        return float(packed_vectors.cosines(fresh, stored["values"], stored["scale"])[0])

    @tracing.traced("embed")
    def _pack(self, call: EmbedFunction, texts: list[str], stamp: int) -> NDArray[Any]:
        tracing.current().count(texts=len(texts))
        try:
            result = call_back(call, texts)
            found = np.asarray(list(result) if isinstance(result, Iterator) else result, np.float32)
        except EmbeddingError:
            raise
        except Exception as error:
            raise EmbeddingError(f"the embedder failed: {type(error).__name__}: {error}") from error
        if found.ndim != 2 or len(found) != len(texts) or not found.size:
            raise EmbeddingError(f"for {len(texts)} texts the embedder must return as many vectors, not {found.shape}")
        if not np.isfinite(found).all():
            raise EmbeddingError("the embedder returned NaN or an infinity")
        self._dimensions = self._dimensions or found.shape[1]
        if found.shape[1] != self._dimensions:
            raise EmbeddingError(f"the embedder returned {self._dimensions} dimensions, then {found.shape[1]}")
        tracing.current().count(dimensions=self._dimensions)
        return packed_vectors.pack(found, stamp)


def changed_model() -> EmbeddingError:
    return EmbeddingError(
        "the stored vectors were made by another model; go back to it, or call memory.reindex() to replace them"
    )
