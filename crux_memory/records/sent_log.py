"""Where the requests that `prepare` made are noted, so that the next one can extend them.

A request's record refers to entries, and holds none of their text. Text that no stored entry holds, such as an earlier
value of the working state, is kept apart, and only until anything in the namespace is removed.
"""

from collections.abc import Iterable, Mapping
from datetime import datetime

import msgspec

from crux_memory.records import codec
from crux_memory.records.transaction import Transaction
from crux_memory.stores.protocol import Partition, Record
from crux_memory.support.hashing import digest

#: About so many requests are noted in each namespace. A conversation takes up to three.
KEPT = 500
_KEPT_CHARACTERS = 200_000
_TEXTS = "texts"


def _requests(transaction: Transaction) -> Partition:
    return Partition(transaction.memory, transaction.namespace, "", "sent requests")


def _texts(memory: str, namespace: str) -> Partition:
    return Partition(memory, namespace, "", "sent texts")


def _key(thread: str | None, name: str) -> str:
    return digest(thread or "").hex()[:16] + name


def request(transaction: Transaction, thread: str | None, name: str) -> bytes | None:
    record = transaction.get(_requests(transaction), _key(thread, name))
    return record.body if record else None


def put_request(transaction: Transaction, thread: str | None, name: str, body: bytes, now: datetime) -> None:
    """`name` is a hash in hex. One in sixteen also makes room, which is enough to keep the log near its bound."""
    home, key = _requests(transaction), _key(thread, name)
    if name.startswith("0"):
        for oldest in transaction.scan(home, offset=KEPT, guarded=False):
            transaction.stage(home, oldest.key, None)
    transaction.stage(home, key, Record(key, codec.sort_key(now), body))


def remove_requests(transaction: Transaction, thread: str | None, names: Iterable[str]) -> None:
    for name in names:
        transaction.stage(_requests(transaction), _key(thread, name), None)


def erase_thread(transaction: Transaction, thread: str | None) -> None:
    home, prefix = _requests(transaction), _key(thread, "")
    for record in transaction.scan(home, guarded=False):
        if record.key.startswith(prefix):
            transaction.stage(home, record.key, None)
    erase_texts(transaction, transaction.memory, transaction.namespace)


def texts(transaction: Transaction) -> dict[str, str]:
    """The kept texts by their names, oldest first."""
    record = transaction.get(_texts(transaction.memory, transaction.namespace), _TEXTS)
    return msgspec.json.decode(record.body, type=dict[str, str]) if record else {}


def keep_texts(transaction: Transaction, new: Mapping[str, str]) -> None:
    old = texts(transaction)
    if new.keys() <= old.keys():
        return
    kept = {name: text for name, text in old.items() if name not in new} | dict(new)
    excess = sum(len(name) + len(text) for name, text in kept.items()) - _KEPT_CHARACTERS
    for name in list(kept):
        if excess <= 0:
            break
        excess -= len(name) + len(kept.pop(name))
    home = _texts(transaction.memory, transaction.namespace)
    transaction.stage(home, _TEXTS, Record(_TEXTS, b"", codec.encode(kept)))


def erase_texts(transaction: Transaction, memory: str, namespace: str) -> None:
    """Within a removal's step. Any of the texts may have been drawn from what is going."""
    if transaction.get(_texts(memory, namespace), _TEXTS):
        transaction.stage(_texts(memory, namespace), _TEXTS, None)
