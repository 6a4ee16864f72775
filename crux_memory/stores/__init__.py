"""Stores: small transactional record logs, which know nothing of ranking, blocks or prompts."""

import os

from crux_memory.errors import InvalidInput
from crux_memory.stores.in_memory import InMemoryStore
from crux_memory.stores.protocol import Changes, Drop, Expected, Partition, Record, Store, Summary, Write
from crux_memory.stores.sqlite import SQLiteStore

__all__ = [
    "Changes",
    "Drop",
    "Expected",
    "InMemoryStore",
    "Partition",
    "Record",
    "SQLiteStore",
    "Store",
    "Summary",
    "Write",
    "open_store",
]

StoreLike = Store | str | os.PathLike[str]


def open_store(store: StoreLike) -> Store:
    """The store that a path stands for. A store is returned as it is."""
    if isinstance(store, str) and "://" in store:
        raise InvalidInput(f"no store handles {store.partition('://')[0]!r:.30} URLs; give a file's path")
    if isinstance(store, str | os.PathLike):
        return SQLiteStore(store)
    if not isinstance(store, Store):
        raise InvalidInput(f"store must be a path or a Store, not {type(store).__name__}")
    return store
