"""Searching the records' own copies of the vectors, where Chroma cannot be kept up to date or gives too few results."""

from collections.abc import Iterator, Sequence

import numpy as np

from crux_memory.stores import vector_layout
from crux_memory.stores.protocol import Partition, Passage, Store


def cosines(records: Store, partition: Partition, vector: Sequence[float]) -> Iterator[tuple[Passage, float]]:
    """Every passage of the partition that has a vector of this size, and its cosine with it."""
    direction = np.array(vector, np.float32)
    direction /= np.linalg.norm(direction) or 1
    for record in records.changes(partition, 0).records:
        if record.dimensions == len(vector):
            passages = vector_layout.unpack(record.vectors)
            found = (passages["values"] @ direction) * passages["scale"]
            for number, cosine in enumerate(found.tolist()):
                yield (record.version, number), cosine
