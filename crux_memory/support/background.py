"""Work that a deferred capture leaves for later."""

import contextvars
import functools
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable

from crux_memory.support import tracing
from crux_memory.support.threads import Pool

Job = Callable[[], object]


class Background:
    """Runs jobs in order within a lane, and lanes side by side. A program does not end before they have."""

    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._process = os.getpid()
        self._pool = Pool("crux-memory-background", 8, linger=0.01, daemon=False)
        self._lock = threading.Lock()
        self._lanes: dict[Hashable, deque[Job]] = {}
        self._running: set[Hashable] = set()
        self._failures: deque[Exception] = deque(maxlen=100)

    def _reset_if_forked(self) -> None:
        if self._process != os.getpid():  # a forked child has none of the threads, and the parent does their work
            self._reset()

    def submit(self, lane: Hashable, job: Job) -> None:
        self._reset_if_forked()
        job = tracing.in_this_trace(job)
        with self._lock:
            self._lanes.setdefault(lane, deque()).append(job)
        self._pool.submit(functools.partial(self._run_lane, lane))

    def _run_lane(self, lane: Hashable) -> None:
        """Run a lane's jobs until it is empty, unless another thread is already doing that."""
        with self._lock:
            if lane in self._running or lane not in self._lanes:
                return
            self._running.add(lane)
        while True:
            with self._lock:
                if not self._lanes[lane]:
                    del self._lanes[lane]
                    self._running.remove(lane)
                    return
                job = self._lanes[lane].popleft()
            try:
                contextvars.Context().run(job)
            except BaseException as error:
                self._failures.append(error if isinstance(error, Exception) else RuntimeError(repr(error)))

    def wait(self) -> list[Exception]:
        """Wait for all jobs, and return what has failed since the last wait."""
        self._reset_if_forked()
        with self._lock:
            not_started = self._lanes.keys() - self._running
        for lane in not_started:  # an interrupt may have cut its `submit` short
            self._pool.submit(functools.partial(self._run_lane, lane))
        while self._lanes:
            time.sleep(0.001)
        return [self._failures.popleft() for _ in range(len(self._failures))]


def raise_first(failures: list[Exception]) -> None:
    """Raise the first of some failures, each of which has been logged, if there are any."""
    if len(failures) > 1:
        failures[0].add_note(f"There were {len(failures) - 1} more failures; each was logged")
    if failures:
        raise failures[0]
