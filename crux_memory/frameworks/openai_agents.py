"""The OpenAI Agents SDK: a `Session`, recalled memory in the model's input, and our tools."""

import itertools
import uuid
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from crux_memory.blocks import Shelf
from crux_memory.blocks.bookkeeping import BOOKKEEPER, SESSIONS, SessionItem
from crux_memory.chat.fingerprints import of_message
from crux_memory.chat.injection import stripped
from crux_memory.composer.scope import Scope
from crux_memory.errors import require
from crux_memory.llm.reading import read_message
from crux_memory.model.entries import Entry, new_entry
from crux_memory.records import fence
from crux_memory.support.async_bridge import in_thread
from crux_memory.support.validation import check_json

require("agents", "openai-agents")
from agents import FunctionTool, SessionABC, SessionSettings, TResponseInputItem  # noqa: E402
from agents import Tool as AgentTool  # noqa: E402
from agents.memory.session_settings import coerce_session_settings  # noqa: E402
from agents.run import CallModelData, ModelInputData  # noqa: E402

if TYPE_CHECKING:
    from agents.memory.session import _CompactionSnapshot

_ITEM_BYTES = 64 << 20  # an item may hold an image
_IdsByWords = dict[str, list[str]]
_IsExpired = Callable[[Any], bool]


class CruxSession(SessionABC):
    """The scope's thread as a session. What is added to it is also captured by the memory's blocks."""

    def __init__(self, scope: Scope, session_settings: SessionSettings | dict[str, Any] | None = None) -> None:
        self.scope = scope
        self.session_settings = coerce_session_settings({} if session_settings is None else session_settings)
        self.session_id = f"{scope.namespace}/{scope.thread or ''}"
        self._shelf = SESSIONS.items(scope)
        # A run starts with `get_items`. If the namespace is forgotten after that, the run's items must not land.
        self._marker_at_start = 0
        # The ids of the items that were just cleared. Adding some back, before any run starts, rewrites the history.
        self._just_cleared: _IdsByWords = {}

    def _marker(self) -> int:
        return fence.standing(self.scope.store, self.scope.memory_id, self.scope.namespace, self.scope.thread)

    def _latest(self, limit: int | None) -> list[SessionItem]:
        self._marker_at_start, self._just_cleared = self._marker(), {}
        return self._shelf.newest(limit)

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        if limit is None and self.session_settings:
            limit = self.session_settings.limit
        # Told of the limit, the runner drops a tool's output whose call was cut off. The hook is private, so it may go.
        take_window = getattr(self, "_take_history_window", None)
        if take_window and (window := take_window()):
            window.limit = limit
        found: list[Any] = [one.item for one in await in_thread(self._latest, None if (limit or 0) < 0 else limit)]
        return found[::-1]

    _windowed_get_items = get_items

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        await in_thread(self._add, items)

    async def _atomic_replace_items(self, items: list[TResponseInputItem]) -> bool:
        """The SDK's compaction uses this if it is there. Unlike clearing, it leaves the thread's state and window."""
        if self._is_customised():
            return False

        def replace() -> None:
            with self.scope.transaction():
                self._write(items, self.scope.atomically(self._take_all))

        await in_thread(replace)
        return True

    async def _get_compaction_snapshot(
        self, limit: int, *, prune_prefix: _IsExpired | None = None
    ) -> "_CompactionSnapshot | None":
        """The last items, and a way to replace them. Without it, the SDK compacts only what a model saw whole."""
        from agents.memory.session import _CompactionSnapshot

        if self._is_customised():
            return None
        newest = await in_thread(self._shelf.newest, limit + 1)
        latest = newest[:limit][::-1]

        async def replace_suffix(start: int, items: list[TResponseInputItem]) -> bool:
            return await in_thread(self._replace_suffix, latest[start:], items, prune_prefix)

        found: list[Any] = [one.item for one in latest]
        return _CompactionSnapshot(items=found, complete=len(newest) <= limit, replace_suffix=replace_suffix)

    def _is_customised(self) -> bool:
        """Whether a subclass has its own way to read or write, such as encrypting, that a compaction must not skip."""
        methods = ("get_items", "add_items", "clear_session")
        return any(getattr(type(self), name) is not getattr(CruxSession, name) for name in methods)

    def _replace_suffix(self, suffix: list[SessionItem], items: list[Any], is_expired: _IsExpired | None) -> bool:
        """Put `items` in the place of `suffix`, unless the session no longer ends with it."""

        def take_suffix() -> _IdsByWords:
            if self._shelf.newest(len(suffix))[::-1] != suffix:
                return {}
            ids = self._take(suffix)
            if is_expired:  # the SDK's `EncryptedSession` has its expired items removed here
                oldest_first = reversed(self._shelf.newest())
                self._shelf.clear(itertools.takewhile(lambda one: is_expired(one.item), oldest_first))
            return ids

        with self.scope.transaction():
            if replaced := self.scope.atomically(take_suffix):
                self._write(items, replaced)
        return bool(replaced)

    def _take_all(self) -> _IdsByWords:
        return self._take(self._shelf.newest()[::-1])

    def _take(self, oldest_first: list[SessionItem]) -> _IdsByWords:
        """Within a step: remove items from the session, and leave the blocks as they are."""
        ids: _IdsByWords = {}
        for one in oldest_first:
            ids.setdefault(_words(one), []).append(one.id)
        self._shelf.clear(oldest_first)
        return ids

    def _add(self, given: list[Any]) -> None:
        self._write(given, self._just_cleared if len(given) > 1 else {})  # a lone message is somebody speaking
        self._just_cleared = {}

    def _write(self, given: list[Any], replaced: _IdsByWords) -> None:
        """An item that says what a `replaced` one did takes over its id, and is not captured a second time."""
        scope = self.scope
        with scope.transaction():
            if self._marker_at_start not in (0, self._marker()):
                self._marker_at_start = 0
                raise fence.forgotten()
            self._clearings.get(self._clearing_id)  # so that this commits only if no `clear_session` comes first
            items = [check_json(item, "an item", _ITEM_BYTES, levels=200) for item in given]
            items = [stripped(item) if item.get("role") == "user" else item for item in items]
            kept = [
                new_entry(SessionItem, "item", scope.now(), scope.thread, {"item": SESSIONS.redacted(scope, item)})
                for item in items
            ]
            old_ids = {words: iter(ids) for words, ids in replaced.items()}
            new = []
            for position, (item, one) in enumerate(zip(items, kept, strict=True)):
                words = _words(one) if replaced else ""
                if words and words in old_ids and (old_id := next(old_ids[words], None)):
                    kept[position] = one.replace(id=old_id)
                elif item.keys() & {"role", "type"}:
                    new.append(item | {"id": one.id})
            # The provider compacts its own copy, which still has the messages that were deleted here.
            is_compacted = replaced and any(item.get("type") == "compaction" for item in items)
            if begins_a_run := bool(items) and items[-1].get("role") == "user" and not replaced:
                scope._config.open_turns.begin(scope._workspace, items)  # the same words may have begun an earlier one
            scope.capture([] if is_compacted else new)
            for one in kept:
                self._shelf.add(one)
        self._marker_at_start = self._marker_at_start or self._marker()
        if begins_a_run:  # its tools must notice an erasing
            scope._config.open_turns.begin(scope._workspace, items, captured=[one.id for one in kept])

    @property
    def _clearings(self) -> Shelf[Entry]:
        return BOOKKEEPER.tombstones(self.scope)

    @property
    def _clearing_id(self) -> str:
        return self._shelf.thread_id("cleared")

    async def pop_item(self) -> TResponseInputItem | None:
        """Take back the last item, from the memory's blocks too."""

        def step() -> Any:
            for last in self._shelf.newest(1):
                self.scope.delete(last.id)
                return last.item
            return None

        item: TResponseInputItem | None = await in_thread(self.scope.atomically, step)
        return item

    async def clear_session(self) -> None:
        """Empty the thread. Episodes and facts stay."""
        await in_thread(self._clear)

    def _clear(self) -> None:
        def step() -> _IdsByWords:
            cleared = self._take_all()
            self.scope.clear_thread()
            now = self.scope.now()
            self._clearings.put(Entry(id=self._clearing_id, content=uuid.uuid4().hex, at=now, created_at=now))
            return cleared

        self._marker_at_start = 0
        if self.scope.store.partitions(self.scope.memory_id, self.scope.namespace):
            self._just_cleared = self.scope.atomically(step) or self._just_cleared


def _words(kept: SessionItem) -> str:
    """What an item says, which is the same after a compaction has given it another shape."""
    is_readable = kept.item.keys() & {"role", "type"}
    return " ".join(map(of_message, read_message(kept.item, kept.at))) if is_readable else ""


def inject_memory(
    scope: Scope, *, budget: int | None = None
) -> Callable[[CallModelData[Any]], Awaitable[ModelInputData]]:
    """A `call_model_input_filter` for `RunConfig`, which puts recalled memory into the last user message."""

    async def inject(call: CallModelData[Any]) -> ModelInputData:
        return ModelInputData(await scope.aprepare(call.model_data.input, budget=budget), call.model_data.instructions)

    return inject


def function_tools(scope: Scope) -> list[AgentTool]:
    """`scope.tools()`, for an `Agent`."""
    tools = scope.tools()

    def invoker(name: str) -> Callable[[object, str], Awaitable[str]]:
        async def invoke(context: object, arguments: str) -> str:
            return (await tools.acall(name, arguments)).text

        return invoke

    return [
        FunctionTool(tool.name, tool.description, tool.parameters, invoker(tool.name), strict_json_schema=False)
        for tool in tools
    ]
