"""The last messages of a thread."""

import itertools
import time
from collections.abc import Iterable, Sequence
from typing import Any

from crux_memory.blocks.block import Block
from crux_memory.blocks.scope import BlockScope
from crux_memory.llm.tools import Tool
from crux_memory.llm.writing import Provider, write_messages
from crux_memory.model.entries import record_arguments
from crux_memory.model.messages import Message, thread_label
from crux_memory.model.results import Results
from crux_memory.model.turns import Turn
from crux_memory.support.async_bridge import twin
from crux_memory.support.validation import check_count

_TOKENS_PER_MESSAGE = 4  # what providers add for its role and its ends


class RecentMessages(Block[Message]):
    """A window of `limit` messages and `budget` tokens. A tool call and its results stay or go together."""

    priority = 60
    title = "Recent messages"
    limit = 10
    dated = True
    is_unbroken = True
    purpose = "window"

    def capture(self, scope: BlockScope, turn: Turn) -> None:
        names = ("content", *record_arguments(Message))
        self.record_many(scope, ({name: getattr(message, name) for name in names} for message in turn))

    def list(self, scope: BlockScope, *, limit: int | None = None, offset: int = 0) -> Results[Message]:
        """This thread's messages, newest first."""
        limit = None if limit is None else check_count(limit, "limit")
        started = time.perf_counter()
        messages = self.shelf(scope).find(thread_label(scope.thread), limit, check_count(offset, "offset"))
        self.report(scope, "list", (message.id for message in messages), started)
        return Results(messages)

    def count(self, scope: BlockScope) -> int:
        started = time.perf_counter()
        count = len(self.shelf(scope).find(thread_label(scope.thread)))
        self.report(scope, "count", (), started)
        return count

    def messages(
        self, scope: BlockScope, provider: Provider = "openai", *, limit: int | None = None, budget: int | None = None
    ) -> Any:
        """The window as messages to send, oldest first. The arguments of tool calls count towards `budget`."""
        room = self.budget if budget is None else check_count(budget, "budget")
        window: Sequence[Message] = ()
        for exchange in self._exchanges(scope, self.limit if limit is None else check_count(limit, "limit")):
            if room is not None:
                room -= sum(scope.count_tokens(message.content) + _TOKENS_PER_MESSAGE for message in exchange)
                if room < 0:
                    break
            window = [*exchange, *window]
        if provider == "anthropic" and window:  # its conversations open with the user
            opening = window[0].saying("(Earlier messages are left out.)", ()).replace(role="user")
            from_first_user = list(itertools.dropwhile(lambda message: message.role != "user", window))
            window = from_first_user or [opening, *window]
        return write_messages(window, provider)

    def _exchanges(self, scope: BlockScope, limit: int | None) -> Sequence[Sequence[Message]]:
        """The last `limit` messages or fewer, newest first, in groups that must not be split."""
        return _grouped(self.list(scope, limit=limit))

    def section(self, scope: BlockScope, query: str) -> Iterable[tuple[Message, ...]]:
        """One more than `limit` is read, so that the prompt can report that there are more."""
        exchanges = self._exchanges(scope, None if self.limit is None else self.limit + 1)
        return [tuple(exchange[::-1]) for exchange in exchanges]

    def clear_thread(self, scope: BlockScope) -> None:
        scope.atomically(lambda: self.shelf(scope).clear(self.list(scope)))
        super().clear_thread(scope)

    def tools(self, scope: BlockScope) -> Iterable[Tool]:
        return ()

    amessages = twin(messages)


def _grouped(messages: Sequence[Message]) -> Sequence[Sequence[Message]]:
    """Each message, newest first, with the results of its calls. Providers refuse either alone, so those go."""
    groups, results = [], dict[str | None, Message]()
    for message in messages:
        if message.role == "tool":
            results[message.answers] = message
            continue
        answered = [call for call in message.calls if call.id in results]
        kept = message.saying(message.text, answered)
        if kept.content:
            groups.append([kept, *(results.pop(call.id) for call in answered if call.id in results)])
    return groups
