"""A model's stream, passed through as it is read, and captured when it ends."""

import inspect
import logging
import threading
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, Self, TypeVar, cast

from crux_memory.blocks.workspace import Workspace
from crux_memory.errors import CruxError, Erased, InvalidInput
from crux_memory.llm.assembling import Assembly, Interrupted
from crux_memory.llm.replies import is_stream
from crux_memory.llm.shapes import field, type_of
from crux_memory.records.fence import Fence
from crux_memory.support.async_bridge import despite_cancelling, in_thread

R = TypeVar("R")

#: The methods with which the SDKs' stream helpers read themselves to the end.
_DRAINING = ("until_done", "get_final_message", "get_final_text", "get_final_completion", "get_final_response")
_DROPPED_SECONDS = 1  # how long a finaliser waits for the capture


def captured(workspace: Workspace, reply: R, capture: Callable[[object], object]) -> R:
    """Capture a reply and return it. For a stream, return a stand-in that does so later, behind the caller's fence."""
    if not is_stream(reply):
        capture(reply)
        return reply
    is_sync = hasattr(reply, "__next__") or hasattr(reply, "__enter__")
    ending = _Ending(capture, Fence.around(workspace.store, workspace.memory_id, workspace.namespace))
    return cast("R", Stream(reply, ending) if is_sync else AsyncStream(reply, ending))


class _Ending:
    """What has come of a reply. It holds no reference to the stand-in, so it can act when that is dropped."""

    def __init__(self, capture: Callable[[object], object], fence: Fence) -> None:
        self._capture, self._fence = capture, fence
        self._assembly = Assembly()
        self._unreadable: Exception | None = None
        self._once = threading.Lock()

    @property
    def has_begun(self) -> bool:
        return self._once.locked()

    def add(self, chunk: object) -> None:
        try:
            self._assembly.add(chunk)
        except Exception as error:  # the app still gets its chunks, and hears of this at the end
            self._unreadable = error

    def finish(self, *, is_exhausted: bool = False, may_raise: bool = True) -> None:
        """Capture the turn. Where another error is on its way, or nobody is there to catch ours, ours is logged."""
        if not self._once.acquire(blocking=False):
            return
        try:
            self._fence.enclose(lambda: self._store(is_exhausted))
        except Exception as error:
            if may_raise:
                raise
            if not isinstance(error, Erased):
                logging.getLogger("crux_memory").warning("A stream that ended early was not captured: %r", error)
        finally:
            self._assembly = Assembly()
            self._fence.release()

    def _store(self, is_exhausted: bool) -> None:
        try:
            if self._unreadable:
                raise InvalidInput(f"cannot read a chunk of the stream: {self._unreadable!r}") from self._unreadable
            reply = self._assembly.reply(is_exhausted=is_exhausted)
        except CruxError as error:
            self._capture(Interrupted())
            error.add_note("The user's message is stored, and the streamed reply is not")
            raise
        self._capture(reply)

    async def afinish(self, *, is_exhausted: bool = False, may_raise: bool = True) -> None:
        """A server cancels the task whose client has left, and the turn is stored all the same."""
        import asyncio

        def finish() -> None:
            despite_cancelling(lambda: self.finish(is_exhausted=is_exhausted, may_raise=may_raise))

        if not self.has_begun:
            await asyncio.shield(in_thread(finish))

    def finish_dropped(self) -> None:
        """A finaliser may interrupt code that holds the store's lock, so another thread does the writing."""
        if self.has_begun:
            return
        writer = threading.Thread(target=self.finish, kwargs={"may_raise": False}, name="crux-memory-stream")
        try:
            writer.start()
        except RuntimeError:  # the interpreter is exiting, so nothing is interrupted
            self.finish(may_raise=False)
        else:
            writer.join(_DROPPED_SECONDS)


class _Relay:
    """`_given` is what the model returned. `_source` has the chunks: for a manager, it is what entering that gives."""

    def __init__(self, stream: Any, ending: _Ending) -> None:
        self._given = self._source = stream
        self._chunks: Any = None
        self._ending = ending
        weakref.finalize(self, ending.finish_dropped)

    def __getattr__(self, name: str) -> Any:
        """The source's attribute. One that would read chunks behind our back reads them through us."""
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self._source, name)
        if name == "text_stream":
            return self._texts()
        return self._after_draining(found) if name in _DRAINING else found

    def _texts(self) -> Any:
        raise NotImplementedError

    def _after_draining(self, method: Callable[[], Any]) -> Any:
        raise NotImplementedError


class Stream(_Relay):
    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if self._chunks is None:
            self._chunks = iter(self._source)
        try:
            chunk = next(self._chunks)
        except StopIteration:
            self._ending.finish(is_exhausted=True)
            raise
        except BaseException:
            self._ending.finish(may_raise=False)
            raise
        self._ending.add(chunk)
        return chunk

    def __enter__(self) -> Self:
        try:
            if hasattr(self._given, "__enter__"):
                self._source = self._given.__enter__()
        except BaseException:
            self._ending.finish(may_raise=False)
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> Any:
        try:
            if hasattr(self._given, "__exit__"):
                return self._given.__exit__(kind, *error)
            return self._close_source()
        finally:
            self._ending.finish(may_raise=kind is None)

    def close(self) -> None:
        try:
            self._close_source()
        finally:
            self._ending.finish()

    def _close_source(self) -> None:
        if hasattr(self._source, "close"):
            self._source.close()

    def _texts(self) -> Iterator[str]:
        return (field(chunk, "delta").text for chunk in self if _is_text_delta(chunk))

    def _after_draining(self, method: Callable[[], Any]) -> Any:
        def call() -> Any:
            for _ in self:
                pass
            return method()

        return call


class AsyncStream(_Relay):
    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        if self._chunks is None:
            self._chunks = aiter(self._source)
        try:
            chunk = await anext(self._chunks)
        except StopAsyncIteration:
            await self._ending.afinish(is_exhausted=True)
            raise
        except (Exception, _cancelled()):
            await self._ending.afinish(may_raise=False)
            raise
        self._ending.add(chunk)
        return chunk

    async def __aenter__(self) -> Self:
        try:
            if hasattr(self._given, "__aenter__"):
                self._source = await self._given.__aenter__()
        except (Exception, _cancelled()):
            await self._ending.afinish(may_raise=False)
            raise
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *error: object) -> Any:
        try:
            if hasattr(self._given, "__aexit__"):
                return await self._given.__aexit__(kind, *error)
            return await self._close_source()
        finally:
            await self._ending.afinish(may_raise=kind is None)

    async def close(self) -> None:
        try:
            await self._close_source()
        finally:
            await self._ending.afinish()

    aclose = close

    async def _close_source(self) -> None:
        close = field(self._source, "aclose", "close")
        if close and inspect.isawaitable(closing := close()):
            await closing

    async def _texts(self) -> AsyncIterator[str]:
        async for chunk in self:
            if _is_text_delta(chunk):
                yield chunk.delta.text

    def _after_draining(self, method: Callable[[], Any]) -> Any:
        async def call() -> Any:
            async for _ in self:
                pass
            return await method()

        return call


def _is_text_delta(chunk: object) -> bool:
    return type_of(chunk) == "content_block_delta" and type_of(field(chunk, "delta")) == "text_delta"


def _cancelled() -> type[BaseException]:
    """asyncio is imported late, which spares synchronous programs its start-up time."""
    import asyncio

    return asyncio.CancelledError
