"""Numbering a namespace's deletions of threads, so that work can tell whether its thread went after it began.

A name may be used again, so it is not enough to know that a thread was once deleted. No record here holds a name.
"""

from crux_memory.stores import Partition, Record
from crux_memory.support.hashing import digest

#: The key of the number of the namespace's latest deletion.
LATEST = "latest"


def home(memory: str, namespace: str) -> Partition:
    return Partition(memory, namespace, "", "deleted threads")


def key_of(thread: str) -> str:
    """The key of the number of that thread's latest deletion."""
    return digest(thread).hex()


def number_in(record: Record | None) -> int:
    return int(record.body) if record else 0


def numbered(key: str, number: int) -> Record:
    return Record(key, key.encode(), str(number).encode())
