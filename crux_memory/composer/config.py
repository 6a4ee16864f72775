"""A memory's configuration, as its scopes see it."""

from collections import deque
from collections.abc import Callable
from typing import Any

import attrs

from crux_memory.blocks import bookkeeping, catalog, stored_settings
from crux_memory.blocks.base import BaseBlock
from crux_memory.blocks.workspace import Environment, Workspace
from crux_memory.chat.absent import Absent
from crux_memory.chat.open_turns import OpenTurns
from crux_memory.renderers import formats
from crux_memory.renderers.tokens import TokenizerChoice
from crux_memory.stores import Store


@attrs.frozen(kw_only=True)
class Config(Environment):
    """What all the scopes of a memory share."""

    budget: int = 2000
    format: Callable[[], formats.Format] = formats.BUILT_IN["markdown"]
    tokenizer: TokenizerChoice = None
    #: The blocks that keep receipts and sessions, with the retention that the app has set for them.
    bookkeeping: tuple[BaseBlock, ...] = (bookkeeping.BOOKKEEPER, bookkeeping.SESSIONS)
    #: The latest prompts by namespace, so that one pasted into a user's message is not captured.
    rendered: deque[tuple[str, str]] = attrs.Factory(lambda: deque(maxlen=256))
    open_turns: OpenTurns = attrs.Factory(OpenTurns)
    absent: Absent = attrs.Factory(Absent)

    @classmethod
    def stored(cls, store: Store, memory_id: str, scope_of: Callable[[Workspace], Any]) -> "Config":
        """As much of a memory's configuration as its store remembers."""
        settings = stored_settings.load(store, memory_id)
        if settings is None:
            return cls(scope_of=scope_of)
        return cls(
            scope_of=scope_of,
            blocks=catalog.rebuild(settings),
            budget=settings.budget,
            format=formats.make_format(settings.renderer),
            tokenizer=settings.tokenizer,
            bookkeeping=bookkeeping.with_retention(settings.receipt_retention, settings.session_retention),
        )
