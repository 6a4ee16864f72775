"""Waiting before a write is tried again."""

import random
import time

from crux_memory.errors import Conflict

RETRY_SECONDS = 60


class Retries:
    """Pauses that grow, until it is time to give up."""

    def __init__(self) -> None:
        self._longest, self._deadline = 0.001, 0.0

    def pause(self) -> None:
        self._deadline = self._deadline or time.monotonic() + RETRY_SECONDS
        if time.monotonic() > self._deadline:
            raise Conflict("other writers kept changing what this write had read; try again")
        time.sleep(random.uniform(0, self._longest))
        self._longest = min(2 * self._longest, 0.05)
