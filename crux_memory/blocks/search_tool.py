"""The tool with which a model searches one block."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

import msgspec

from crux_memory.blocks.base import BaseBlock
from crux_memory.blocks.scope import BlockScope
from crux_memory.llm.tools import Tool
from crux_memory.model.entries import Hit

#: The titles alone do not tell a model these two kinds of episode apart.
_HOLDS = {"episodes": " (past messages and notes)", "tasks": " (their lessons)"}


def search_tool(block: BaseBlock, scope: BlockScope, recall: Callable[..., Sequence[Hit[Any]]]) -> Tool:
    def search(
        query: str,
        limit: Annotated[int, msgspec.Meta(ge=1, le=50)] = 5,
        since: str | None = None,
        until: str | None = None,
    ) -> object:
        # A block's own `recall` need not take bounds that nobody has given.
        bounds = {name: bound for name, bound in (("since", since), ("until", until)) if bound}
        return [
            {
                "id": hit.entry.id,
                "date": scope.local(hit.entry.at).date(),
                "label": hit.entry.caption,
                "text": hit.passage,
            }
            for hit in recall(scope, query, limit=limit, **bounds)
            if hit.score or not query.strip()
        ]

    search.__doc__ = (
        f"Search the memory '{block.title or block.id}'{_HOLDS.get(block.purpose or '', '')}."
        " An empty query gives the latest. since and until are ISO dates, inclusive."
    )
    return Tool(block.tool_name("search"), search)
