"""Recall from end to end: bring the vectors up to date, rank, and rerank."""

import functools
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from datetime import datetime
from typing import Any, Generic, TypeVar

import attrs
from numpy.typing import NDArray

from crux_memory.errors import CruxError, EmbeddingError
from crux_memory.model.entries import E, Hit
from crux_memory.recall.index import cache, renewal
from crux_memory.recall.index.index import Index
from crux_memory.recall.ranking import ranker
from crux_memory.recall.ranking.reading import sharing_readings
from crux_memory.recall.ranking.weighting import Weights
from crux_memory.recall.reasons.explainer import Explainer
from crux_memory.recall.reranking import RERANKED, Rerank, reranked, sharing_reranks
from crux_memory.recall.selection import Selection
from crux_memory.recall.vectors import backfill
from crux_memory.recall.vectors.backfill import Chores
from crux_memory.recall.vectors.embedding import Embedder, changed_model, sharing_queries
from crux_memory.records import codec
from crux_memory.records.transaction import Transaction
from crux_memory.stores import Partition
from crux_memory.support.async_bridge import with_value

R = TypeVar("R")

_BACKFILL_ROUNDS = 3  # a writer with no embedder could otherwise keep a reader backfilling for ever

#: Within a prompt, the failures that have been reported, each with its partition. Otherwise None.
_reported: ContextVar[list[tuple[Partition, Exception]] | None] = ContextVar("reported", default=None)


def for_a_prompt(action: Callable[[], R]) -> R:
    """Run `action`, within which a failing embedder or reranker is reported and done without.

    Neither is asked the same thing twice there, however often a section deepens its recall.
    """
    if _reported.get() is not None:
        return action()
    return with_value(_reported, [], lambda: sharing_queries(lambda: sharing_reranks(lambda: sharing_readings(action))))


@attrs.frozen
class Search(Generic[E]):
    """One recall from one partition."""

    transaction: Transaction
    partition: Partition
    kind: type[E]
    query: str
    selection: Selection
    now: datetime
    #: Told of each failure that the search outlives, and of the ids of any entries that it concerns.
    report_failure: Callable[[Exception, Iterable[str]], None]
    weights: Weights

    def hits(self, limit: int, embedder: Embedder | None, rerank: Rerank | None) -> list[Hit[E]]:
        if not self.query.strip():
            return self._by_words(limit)
        if rerank is None or not limit:
            return self._ranked(limit, embedder)
        hits = self._ranked(max(limit, RERANKED), embedder)
        try:
            return reranked(rerank, self.query, hits, (self.partition, self.query, self.selection))[:limit]
        except CruxError as error:
            self._forgive(error)
            return hits[:limit]

    def _ranked(self, limit: int, embedder: Embedder | None) -> list[Hit[E]]:
        if embedder:
            try:
                return self._with_vectors(limit, embedder)
            except EmbeddingError as error:
                self._forgive(error)
        return self._by_words(limit)

    def _forgive(self, error: Exception) -> None:
        reported = _reported.get()
        if reported is None:
            raise error
        if (self.partition, error) not in reported:
            reported.append((self.partition, error))
            self.report_failure(error, ())

    def _by_words(self, limit: int) -> list[Hit[E]]:
        return self._with_index(lambda index: self._rank(index, limit))

    def _with_index(self, use: Callable[[Index], R]) -> R:
        return renewal.with_index(self.transaction, self.partition, self.kind, use)

    def _with_vectors(self, limit: int, embedder: Embedder) -> list[Hit[E]]:
        # The query's vector, by whether it is from the embedder's plain call. If the embedder has met vectors from
        # that call, the index must first say which is needed.
        vectors = {} if embedder.plain_stamps else {False: embedder.query(self.query)}
        self.transaction.finish()
        rounds_left = _BACKFILL_ROUNDS

        def rank_if_ready(index: Index) -> list[Hit[E]] | Chores:
            chores = backfill.chores(index, self.partition, embedder)
            vector = vectors.get(chores.plain_stamp is not None)
            if vector is None or chores.samples or (chores.missing and rounds_left > 0):
                return chores
            if not index.count or not index.vectors.dimensions:
                return self._rank(index, limit)
            if index.vectors.dimensions != vector["values"].size:
                raise changed_model()
            return self._rank(index, limit, vector)

        while True:
            found = self._with_index(rank_if_ready)
            if not isinstance(found, Chores):
                return found
            # The embedder is the caller's code, so it runs here, with no lock held.
            is_plain = found.plain_stamp is not None
            if is_plain not in vectors:
                vectors[is_plain] = embedder.query(self.query, plain=is_plain)
                continue
            refused = self._do(found, embedder)
            for id, error in refused.items():
                self.report_failure(error, [id])
            rounds_left = 0 if refused else rounds_left - 1

    def _do(self, chores: Chores, embedder: Embedder) -> dict[str, EmbeddingError]:
        store = self.transaction.store
        samples = [store.get(self.partition, id) for id in chores.samples]
        stamps = [embedder.verify(record) for record in samples if record and record.vectors]
        stamp = chores.plain_stamp or min(stamps, default=embedder.stamp)
        return backfill.fill(store, self.partition, self.kind, chores.missing, embedder, stamp)

    def _rank(self, index: Index, limit: int, vector: NDArray[Any] | None = None) -> list[Hit[E]]:
        ranked = ranker.rank(index, self.query, vector, self.selection.mask(index), limit, self.now, self.weights)
        with_index = functools.partial(cache.with_index, self.transaction, self.partition, self.kind)
        explainer = Explainer(self.query, self.now, with_index, ranked)
        return [
            Hit(
                codec.decode(index.bodies[row], self.kind).entry,
                score,
                reasons,
                passage,
                index.tick.item(row),
                index.version.item(row),
                explainer,
            )
            for row, score, reasons, passage in ranked
        ]
