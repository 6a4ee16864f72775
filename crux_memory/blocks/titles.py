"""The titles that threads have been given. Every memory has this block, which offers nothing to a prompt."""

from crux_memory.blocks.base import BaseBlock, overdue
from crux_memory.blocks.scope import BlockScope, workspace_of
from crux_memory.blocks.side_shelf import SideShelf
from crux_memory.model.entries import E, Entry
from crux_memory.recall.index import rosters
from crux_memory.records import derivation

_UNUSED_FOR = "1d"  # an app may name a thread before its first message


class Titles(BaseBlock):
    """A title is redacted, but it is no memory, so the policy's other functions do not judge it."""

    titles = SideShelf(Entry, expires=False)

    def get(self, scope: BlockScope) -> Entry | None:
        shelf = self.titles(scope)
        return shelf.get(shelf.thread_id())

    def set(self, scope: BlockScope, title: str) -> None:
        """Give the scope's thread a title, or take it away with an empty one."""
        shelf, now = self.titles(scope), scope.now()
        if text := " ".join(scope.redact(title).split()):
            shelf.put(Entry(id=shelf.thread_id(), content=text, at=now, created_at=now, thread=scope.thread).checked())
        elif self.get(scope):
            shelf.remove(shelf.thread_id())

    def admit_import(self, scope: BlockScope, shelf: str, entry: E) -> E:
        return scope.redact(entry)

    def sweep(self, scope: BlockScope, *, dry_run: bool = False) -> int:
        """A title tells what a thread was about, so it goes once retention has taken all the rest."""
        workspace, shelf = workspace_of(scope), self.titles(scope)
        logs = [block for block in workspace.own_blocks() if block.purpose in ("episodes", "window")]
        if not any(block.retention is not None or block.max_entries is not None for block in logs):
            return 0
        old = overdue(shelf.each(), scope.now(), _UNUSED_FOR, None)
        for partition in workspace.partitions():
            if old and partition.block not in (self.id, derivation.BOOKKEEPER):
                in_use = rosters.by_thread(workspace.transaction(), partition)
                old = [title for title in old if title.thread not in in_use]
        return shelf.evict(old, dry_run=dry_run)


TITLES = Titles("crux_memory titles")
