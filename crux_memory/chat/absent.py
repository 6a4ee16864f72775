"""What this process knows of namespaces that the store has nothing of.

A read must not put a forgotten user's name back in the store. So a request for such a namespace is noted here, until a
capture creates the namespace.
"""

import threading
from collections import OrderedDict, deque

_KEPT = 1024

#: A namespace, a thread, and a request's name.
Key = tuple[str, str | None, str]


class Absent:
    def __init__(self) -> None:
        self._requests: OrderedDict[Key, bytes] = OrderedDict()
        self._forgotten: deque[int] = deque(maxlen=_KEPT)
        self._lock = threading.Lock()

    def request(self, key: Key) -> bytes | None:
        return self._requests.get(key)

    def put_request(self, key: Key, body: bytes) -> None:
        with self._lock:
            self._requests[key] = body
            if len(self._requests) > _KEPT:
                self._requests.popitem(last=False)

    def drop_request(self, key: Key) -> None:
        with self._lock:
            self._requests.pop(key, None)

    def has_requests(self, namespace: str) -> bool:
        with self._lock:
            return any(key[0] == namespace for key in self._requests)

    def forget(self, namespace: str) -> None:
        with self._lock:
            self._forgotten.append(hash(namespace))
            for key in [key for key in self._requests if key[0] == namespace]:
                del self._requests[key]

    def was_forgotten(self, namespace: str) -> bool:
        with self._lock:
            return hash(namespace) in self._forgotten
