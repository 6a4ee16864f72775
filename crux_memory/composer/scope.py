"""One namespace of one memory."""

import contextlib
import inspect
import os
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, Self, TypeVar, Unpack, cast

from crux_memory.blocks import BaseBlock, Block
from crux_memory.blocks.facts.proposals import Proposals
from crux_memory.blocks.workspace import Workspace
from crux_memory.chat import streams
from crux_memory.chat.candidates import MarkOptions, Marks
from crux_memory.chat.capturing import Capture
from crux_memory.composer import erasing, preparing, prompting
from crux_memory.composer.config import Config
from crux_memory.composer.threads import Threads
from crux_memory.errors import ReadOnly, StoreError
from crux_memory.llm.reading import check_messages
from crux_memory.llm.tools import Tools
from crux_memory.model.entries import E
from crux_memory.model.messages import Message
from crux_memory.recall.search import for_a_prompt
from crux_memory.records import derivation
from crux_memory.records.fence import Fence, open_fences
from crux_memory.records.transaction import outside_transactions
from crux_memory.renderers import Prompt
from crux_memory.renderers.prompt import Prepared
from crux_memory.renderers.tokens import Meter
from crux_memory.stores import Store, StoreLike, open_store
from crux_memory.support import display
from crux_memory.support.async_bridge import call_back, in_thread, twin
from crux_memory.support.progress import Progress, no_progress
from crux_memory.support.threads import waiting
from crux_memory.support.validation import check_function, check_name, optional_name
from crux_memory.transfer import exporting, importing
from crux_memory.transfer.report import Imported

R = TypeVar("R")


class Scope:
    """One user's memory, and optionally one thread of it. Cheap to make, and safe to share between threads.

    Get one from `Memory.scope`, or make one directly to use blocks with no composer.
    """

    def __init__(self, store: StoreLike, memory_id: str, namespace: str, thread: str | None = None) -> None:
        names = check_name(memory_id, "the memory's id"), check_name(namespace, "the namespace")
        thread, opened = optional_name(thread, "thread"), open_store(store)
        self._workspace = Workspace(opened, *names, thread, Config.stored(opened, memory_id, Scope._of))

    @classmethod
    def _of(cls, workspace: Workspace) -> Self:
        scope = cls.__new__(cls)
        scope._workspace = workspace
        return scope

    @property
    def _config(self) -> Config:
        return cast("Config", self._workspace.environment)

    def __repr__(self) -> str:
        thread = f", thread={self.thread!r}" if self.thread else ""
        return f"Scope(memory_id={self.memory_id!r}, namespace={self.namespace!r}{thread})"

    def _repr_html_(self) -> str:
        note = f"in {self.memory_id}, thread {self.thread}" if self.thread else f"in {self.memory_id}"
        sizes = erasing.catalog_of(self._workspace).totals(self.namespace)
        blocks = self._workspace.own_blocks() or [BaseBlock(id) for id in sizes]
        return display.cell("blocks", self.namespace, note, blocks, sizes)

    @property
    def store(self) -> Store:
        return self._workspace.store

    @property
    def memory_id(self) -> str:
        return self._workspace.memory_id

    @property
    def namespace(self) -> str:
        return self._workspace.namespace

    @property
    def thread(self) -> str | None:
        return self._workspace.thread

    @property
    def blocks(self) -> Sequence[BaseBlock]:
        return self._config.blocks

    # Prompts and chat

    def render(self, query: str | None = None, *, budget: int | None = None) -> Prompt:
        """The memory that matters for `query`, in at most `budget` tokens. Higher priorities are served first."""
        return prompting.render(self._workspace, self._config, query, budget)

    def prepare(self, messages: Iterable[Any], *, budget: int | None = None) -> Prepared:
        """The request for a transcript: a new list that extends the last one, with memory for the newest message.

        The list's `.prompt` is that memory.
        """
        storable = self._capture(Marks.checked()).storable
        return preparing.prepare(self._workspace, self._config, check_messages(messages), budget, storable)

    def memory_for(self, messages: Iterable[Any], *, budget: int | None = None) -> str:
        """The delimited memory for the last user message, for an app that places it itself. Nothing is noted."""
        return prompting.memory_for(self._workspace, self._config, check_messages(messages), budget)

    def capture(self, messages: Iterable[Any], **marks: Unpack[MarkOptions]) -> Sequence[Message]:
        """Hand messages to every block, in one transaction, and return the new ones.

        A message's `id`, or a `turn_id` for them all, makes a retry harmless. Each gets the `tags` and `metadata`.
        """
        return self._capture(Marks.checked(**marks)).of_messages(check_messages(messages))

    def capture_reply(self, messages: Iterable[Any], reply: object, **marks: Unpack[MarkOptions]) -> Sequence[Message]:
        """Capture what a transcript has gained since the model's last answer, and then the reply."""
        return self._capture(Marks.checked(**marks)).of_reply(check_messages(messages), reply)

    def _capture(self, marks: Marks, sent_as: str | None = None) -> Capture:
        rendered = [prompt for owner, prompt in list(self._config.rendered) if owner == self.namespace]
        return Capture(self._workspace, rendered, self._config.open_turns, self._config.absent, marks, sent_as)

    def chat(
        self, llm: Callable[[list[Any]], R | Awaitable[R]], messages: Iterable[Any], **marks: Unpack[MarkOptions]
    ) -> R:
        """`prepare`, call `llm`, `capture_reply`, and return the reply. An error in the capture has `.reply`.

        A stream is passed through, and captured when it ends.
        """
        check_function(llm, "llm")
        transcript, checked = check_messages(messages), Marks.checked(**marks)

        def turn() -> R:
            prepared = self.prepare(transcript)
            reply: R = call_back(llm, prepared)
            return self._captured(transcript, reply, checked, prepared._sent_as)

        return self._workspace.fenced(turn)

    async def achat(
        self, llm: Callable[[list[Any]], Awaitable[R] | R], messages: Iterable[Any], **marks: Unpack[MarkOptions]
    ) -> R:
        """As `chat`. No thread is held while an async `llm` works."""
        check_function(llm, "llm")
        transcript, checked = check_messages(messages), Marks.checked(**marks)
        fence = await in_thread(Fence.around, self.store, self.memory_id, self.namespace)
        outer_fences = open_fences.get()
        open_fences.set((*outer_fences, fence))
        try:
            prepared = await self.aprepare(transcript)
            is_async = inspect.iscoroutinefunction(llm)
            result = llm(prepared) if is_async else await in_thread(waiting, lambda: llm(prepared))
            reply: R = await result if isinstance(result, Awaitable) else result
            return await in_thread(self._captured, transcript, reply, checked, prepared._sent_as)
        finally:
            open_fences.set(outer_fences)
            await fence.arelease()

    def _captured(self, messages: list[Any], reply: R, marks: Marks, sent_as: str | None) -> R:
        return streams.captured(
            self._workspace, reply, lambda whole: self._capture(marks, sent_as).of_paid_reply(messages, whole)
        )

    def tools(self) -> Tools:
        """Every block's tools, bound to this scope. A shared block offers none that write."""
        tools = (
            tool for block in self.blocks for tool in block.tools(self) if block.namespace is None or not tool.writes
        )
        return Tools(tools, lambda: self._config.open_turns.check_writing_tool(self._workspace))

    @property
    def proposals(self) -> Proposals:
        def blocks() -> Iterable[BaseBlock]:
            return (erasing.owners(self._workspace) | {block.id: block for block in self.blocks}).values()

        return Proposals(self, blocks)

    @property
    def threads(self) -> Threads:
        """The namespace's conversations, to list and to read."""
        return Threads(self._workspace, self._config)

    # Moving and removing

    def export(self, path: str | os.PathLike[str] | None = None) -> Iterator[str]:
        """The whole namespace, as lines of JSON. With a `path`, they are written there and none is returned."""
        self._workspace.refuse_if_shared("export")
        lines = exporting.lines(self.store, [(self.memory_id, self.namespace)], self._workspace.may_touch)
        return exporting.deliver(lines, path)

    def import_file(
        self,
        path: str | os.PathLike[str],
        into: Block[Any] | str | None = None,
        extract: bool = False,
        *,
        user: str | None = None,
        keep_secrets: bool = False,
        progress: Progress = no_progress,
    ) -> Imported:
        """Add what is new in a file or a folder: an export, a coding agent's log, or messages as JSON or CSV.

        A bad record stops it before anything is written. A large file commits in batches, so if the store or a model
        fails, those made so far stay; import it again to finish.
        """
        workspace, options = self._workspace, importing.Options(into, extract, keep_secrets, progress)
        return workspace.fenced(lambda: importing.import_file(workspace, path, user, options))

    def delete(self, id: str) -> None:
        """Remove an entry from every block that keeps it, with what was derived from it."""
        erasing.delete(self._workspace, check_name(id, "id"))

    def clear_thread(self) -> None:
        """Clear what belongs to this thread alone, such as its working state. Episodes and facts stay."""
        erasing.clear_thread(self._workspace)

    def delete_thread(self) -> int:
        """Remove this thread's entries from every block, with what was derived from them, and return how many."""
        return self.threads.delete(self.thread)

    def forget(self, *, scrub: bool = True) -> int:
        """Erase the whole namespace, and return how many entries it had. Work that is under way there raises `Erased`.

        If the files cannot be scrubbed, the `StoreError` comes after the erasing. For many users in a row,
        pass `scrub=False` and call `store.compact()` once at the end.
        """
        size = erasing.forget(self._workspace)
        self._config.open_turns.forget(self.namespace)
        self._config.absent.forget(self.namespace)
        for prompt in [prompt for prompt in list(self._config.rendered) if prompt[0] == self.namespace]:
            with contextlib.suppress(ValueError):  # a newer one has pushed it out
                self._config.rendered.remove(prompt)
        try:
            if scrub:
                self.store.compact()
        except StoreError as error:
            raise StoreError(f"the namespace is erased, but the store's files are not yet scrubbed: {error}") from error
        return size

    # Transactions, and what else blocks use

    def transaction(self) -> contextlib.AbstractContextManager[None]:
        """Commit the writes of a `with` block together, at its end. It nests, and reads its own writes."""
        return self._workspace.with_block()

    def atomically(self, step: Callable[[], R]) -> R:
        """Run a function that reads and writes as one step. If another writer gets in first, it runs again."""
        return self._workspace.atomically(step)

    def unguarded(self, action: Callable[[], R]) -> R:
        """Run a function outside the open transaction, for reads that may go stale without harm.

        As in a prompt, a recall there falls back to words if its embedder fails.
        """
        return outside_transactions(lambda: for_a_prompt(action))

    def if_writable(self, step: Callable[[], object]) -> None:
        """As `atomically`, for a write that a read would like to make. A reader that may not write skips it."""
        if not self._config.is_onlooker:
            with contextlib.suppress(ReadOnly):
                self.atomically(step)

    def after_commit(self, action: Callable[[], object]) -> None:
        """Call a function once the open step or transaction has committed, if it does; or at once, if none is open."""
        if self._workspace.transaction().is_open:
            self.atomically(lambda: self._workspace.transaction().after_commit(lambda: action()))
        else:
            action()

    def now(self) -> datetime:
        """The time by the memory's clock, in UTC."""
        return self._workspace.now()

    def local(self, instant: datetime) -> datetime:
        """An instant in the user's time zone."""
        return self._workspace.local(instant)

    def was_deleted(self, id: str) -> bool:
        """Whether an entry with this id was deleted here, so that nothing may be drawn from it."""
        return derivation.was_deleted(self._workspace.transaction(), self._workspace.home, id)

    def screen(self, entry: E) -> E:
        """An entry as it may be stored: checked, and passed by the memory's policy."""
        return self._workspace.screen(entry)

    def redact(self, value: R) -> R:
        """Text, or lists and dicts of it, after the policy's `redact`."""
        return cast("R", self._config.policy.redacted(value))

    def count_tokens(self, text: str) -> int:
        return Meter(self._config.tokenizer).count(text)

    arender = twin(render)
    aprepare = twin(prepare)
    amemory_for = twin(memory_for)
    acapture = twin(capture)
    acapture_reply = twin(capture_reply)
    aexport = twin(export)
    aimport_file = twin(import_file)
    adelete = twin(delete)
    aclear_thread = twin(clear_thread)
    adelete_thread = twin(delete_thread)
    aforget = twin(forget)
