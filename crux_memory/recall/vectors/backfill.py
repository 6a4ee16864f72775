"""Keeping a partition's stored vectors complete, and all from one model."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from crux_memory.errors import Conflict, EmbeddingError, ReadOnly
from crux_memory.model.entries import Entry
from crux_memory.recall.index.index import Index
from crux_memory.recall.index.table import Ints
from crux_memory.recall.text.analysis import renewed
from crux_memory.recall.vectors.embedding import BATCH, Embedder
from crux_memory.records import codec
from crux_memory.stores import Expected, Partition, Store, Write
from crux_memory.support import progress

_ATTEMPTS = 3  # by recalls in one process, for one entry
_MOST_FAILURES = 12  # enough to find one bad entry in a batch by halving; past that, the embedder itself is failing


def stamp_for(store: Store, partition: Partition, embedder: Embedder) -> int:
    """The stamp for new vectors, after checking that they will go with the partition's newest ones."""
    for limit in (1, 16):  # the very newest may still be waiting for theirs
        for record in store.scan(partition, descending=True, limit=limit):
            if record.vectors:
                return embedder.verify(record)
    if embedder.calls.plain:  # older vectors may have come from that call, and new ones must then do so too
        for record in store.scan(partition, descending=False, limit=1):
            if record.vectors:
                return embedder.verify(record)
    return embedder.stamp


class Chores(NamedTuple):
    """What must be done before an index's vectors can be searched."""

    #: The id of one entry for each stamp that is not yet trusted.
    samples: list[str]
    #: The ids of the entries that lack vectors, less those that the embedder keeps failing on.
    missing: list[str]
    #: The stamp of the index's vectors, if they are known to have come from the embedder's plain call.
    plain_stamp: int | None


def chores(index: Index, partition: Partition, embedder: Embedder) -> Chores:
    samples: list[str] = []
    missing: list[str] = []
    for stamp in index.vectors.stamps - embedder.trusted:
        rows = _living_rows(index, stamp)
        if not len(rows):
            index.vectors.stamps.remove(stamp)
        elif stamp:
            samples.append(_id(index, rows[index.length[rows].argmax()]))
        else:
            missing = [_id(index, row) for row in dict.fromkeys(rows.tolist())]
    missing = [id for id in missing if embedder.failures[hash((partition, id))] < _ATTEMPTS]
    plain_stamps = [stamp for stamp in index.vectors.stamps & embedder.plain_stamps if len(_living_rows(index, stamp))]
    return Chores(samples, missing, min(plain_stamps, default=None))


def _living_rows(index: Index, stamp: int) -> Ints:
    """The row of each passage that has this stamp, unless it is removed."""
    rows = index.owner[index.vectors.stamped(stamp)]
    return rows[index.alive[rows]]


def _id(index: Index, row: int) -> str:
    return codec.decode(index.bodies[row], Entry).entry.id


def fill(
    store: Store, partition: Partition, kind: type[Entry], ids: Sequence[str], embedder: Embedder, stamp: int
) -> dict[str, EmbeddingError]:
    """Embed these entries, and return the errors for those that the embedder refuses. They hold up no others."""
    refused: dict[str, EmbeddingError] = {}
    for start in range(0, len(ids), BATCH):
        pending, failures = [ids[start : start + BATCH]], 0
        while pending:
            batch = pending.pop()
            try:
                _embed_again(store, partition, kind, batch, embedder, stamp)
            except ReadOnly:
                embedder.failures.update({hash((partition, id)): _ATTEMPTS for id in ids})
                return refused
            except EmbeddingError as error:
                failures += 1
                if len(batch) > 1:
                    pending += [batch[len(batch) // 2 :], batch[: len(batch) // 2]]
                else:
                    refused[batch[0]] = error
                    embedder.failures[hash((partition, batch[0]))] += 1
                if failures > _MOST_FAILURES:
                    raise
    return refused


def rebuild(
    store: Store, partition: Partition, kind: type[Entry], ids: Sequence[str], embedder: Embedder, stamp: int
) -> None:
    """Analyse and embed these entries again. Each batch commits, so an interrupted run keeps its progress."""
    with progress.shown(f"Embedding {len(ids):,} entries of {partition.block}") as advance:
        for start in range(0, len(ids), BATCH):
            _embed_again(store, partition, kind, ids[start : start + BATCH], embedder, stamp)
            advance(min((start + BATCH) / len(ids), 1))


def _embed_again(
    store: Store, partition: Partition, kind: type[Entry], ids: Sequence[str], embedder: Embedder, stamp: int
) -> None:
    known: dict[str, bytes] = {}
    while True:
        stored = filter(None, (store.get(partition, id) for id in ids))
        records = [renewed(record, kind) for record in stored]
        if not records:
            return
        embedder.fill(records, stamp, known)
        versions: Expected = {(partition, record.key): record.version for record in records}
        with contextlib.suppress(Conflict):  # one was changed or removed meanwhile, and must stay so
            store.commit([Write(partition, {record.key: record for record in records})], versions)
            return
