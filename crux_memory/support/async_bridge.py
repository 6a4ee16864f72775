"""Async twins of synchronous methods, and callbacks that may be either.

asyncio is imported where it is used, which spares synchronous programs its start-up time.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import threading
from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar

from crux_memory.errors import CruxError
from crux_memory.support import tracing
from crux_memory.support.threads import Pool, after_fork, waiting

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, Future

P = ParamSpec("P")
R = TypeVar("R")

#: The loop of the async call that this thread works for, and the future that the call awaits.
_callers_loop: contextvars.ContextVar[AbstractEventLoop | None] = contextvars.ContextVar("loop", default=None)
_callers_future: contextvars.ContextVar[Future[Any] | None] = contextvars.ContextVar("future", default=None)
#: An async callback may call us synchronously. Each level of that gets its own loop, so none waits on itself.
_depth = contextvars.ContextVar("depth", default=0)

#: These have threads of their own, so that they do not queue behind writes that wait for the store.
_READS = frozenset(
    ["render", "prepare", "memory_for", "recall", "get", "list", "count", "history", "messages", "read", "around"]
)


def twin(method: Callable[Concatenate[Any, P], R]) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, R]]:
    """The async form of `method`. It looks the method up by name, so a subclass's override holds."""
    pool = "reads" if method.__name__ in _READS else "writes"

    @functools.wraps(method, assigned=("__module__", "__doc__"))
    async def call(self: object, /, *args: P.args, **kwargs: P.kwargs) -> R:
        bound: Callable[P, R] = getattr(self, method.__name__)
        return await _on_pool(pool, functools.partial(bound, *args, **kwargs))

    call.__name__ = call.__qualname__ = f"a{method.__name__}"
    return call


async def in_thread(function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Run `function` on our own pool: on asyncio's, a callback that uses `to_thread` could deadlock."""
    return await _on_pool("writes", functools.partial(function, *args, **kwargs))


async def _on_pool(pool: str, function: Callable[[], R]) -> R:
    import asyncio

    loop = asyncio.get_running_loop()
    outcome: Future[tuple[Any, BaseException | None]] = loop.create_future()
    context = contextvars.copy_context()
    context.run(_callers_loop.set, loop)
    context.run(_callers_future.set, outcome)

    def deliver(result: object, error: BaseException | None) -> None:
        if not outcome.cancelled():
            outcome.set_result((result, error))

    def job() -> None:
        if outcome.cancelled():
            return
        result, failure = None, None
        try:
            result = context.run(function)
        except BaseException as error:
            failure = error
        with contextlib.suppress(RuntimeError):  # the loop has closed, so nobody waits for this
            loop.call_soon_threadsafe(deliver, result, failure)

    _pool(pool).submit(job)
    result: R
    result, error = await outcome
    if error:
        raise error
    return result


def raise_if_cancelled() -> None:
    """A thread cannot be stopped, so one that works for an async call asks this before it commits."""
    future = _callers_future.get()
    if future is not None and future.cancelled():
        raise CruxError("the call was cancelled, and has written nothing")


def despite_cancelling(action: Callable[[], R]) -> R:
    """Run `action` to its end, even if the async call that it is part of is cancelled."""
    return with_value(_callers_future, None, action)


def off_callers_loop(action: Callable[[], R]) -> R:
    """Run `action` with its async callbacks on a loop of ours, since the caller's may be waiting for it."""
    return with_value(_callers_loop, None, action)


def with_value(variable: contextvars.ContextVar[Any], value: object, action: Callable[[], R]) -> R:
    """Run `action` with a context variable set. It runs in a copy of the context, so nothing has to be undone."""
    context = contextvars.copy_context()
    context.run(variable.set, value)
    return context.run(action)


def call_back(callback: Callable[..., R | Awaitable[R]], *args: Any) -> R:
    """The result of a callback, sync or async, that may be slow. If it is a model's reply, its tokens are traced."""
    result: R = waiting(lambda: resolve(callback(*args)))
    tracing.current().count_usage(result)
    return result


def resolve(result: R | Awaitable[R]) -> R:
    """A callback's result. An awaitable runs on the async caller's loop, or else on a loop of ours."""
    if not isinstance(result, Awaitable):
        return result
    import asyncio

    depth = _depth.get()

    async def wait() -> R:
        _callers_loop.set(None)
        _callers_future.set(None)
        _depth.set(depth + 1)
        value: R = await result
        return value

    loop = _callers_loop.get() or _own_loop(depth)
    return waiting(asyncio.run_coroutine_threadsafe(wait(), loop).result)


@functools.cache
def _pool(name: str) -> Pool:
    return Pool(f"crux-memory-{name}", 32, linger=10, daemon=True)


_starting = threading.Lock()


def _own_loop(depth: int) -> AbstractEventLoop:
    with _starting:
        return _started_loop(depth)


@functools.cache
def _started_loop(depth: int) -> AbstractEventLoop:
    """A loop that outlives each call, since async clients tie their connections to the first they meet."""
    import asyncio

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=f"crux-memory-loop-{depth}", daemon=True).start()
    return loop


@after_fork
def _forget_threads() -> None:
    global _starting
    _starting = threading.Lock()
    _pool.cache_clear()
    _started_loop.cache_clear()
    _callers_loop.set(None)
    _callers_future.set(None)
