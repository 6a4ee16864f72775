"""Reading a whole partition without holding it all in memory."""

from collections.abc import Iterator, Sequence

from crux_memory.stores.protocol import Partition, Record, Store


def pages(store: Store, partition: Partition, size: int, *, descending: bool = False) -> Iterator[Sequence[Record]]:
    """Imports can make two sort keys equal, so a full page also takes in all that share its last one."""
    low, high = b"", b"\xff"
    while page := store.scan(partition, low, high, descending=descending, limit=size):
        if len(page) < size:
            yield page
            return
        last = page[-1].sort
        yield [*(record for record in page if record.sort != last), *store.scan(partition, last, last + b"\0")]
        low, high = (low, last) if descending else (last + b"\0", high)
