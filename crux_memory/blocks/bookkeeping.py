"""Two blocks that every memory has without asking. They offer nothing to a prompt."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, Literal

import msgspec

from crux_memory.blocks import removal
from crux_memory.blocks.base import BaseBlock, overdue
from crux_memory.blocks.scope import BlockScope, workspace_of
from crux_memory.blocks.side_shelf import SideShelf
from crux_memory.model.entries import E, Entry
from crux_memory.model.messages import thread_label
from crux_memory.records import derivation


class Receipt(Entry, frozen=True, kw_only=True):
    """Says that something was captured. Its id and its content are hashes."""

    #: The id that its message's tombstone would have. Receipts from 0.1.0 lack it.
    tombstone: str | None = None


#: How a capture ended: with a final answer, with the model waiting for a tool, or with a stream that broke off.
Outcome = Literal["answered", "open", "interrupted"]


class Step(msgspec.Struct, frozen=True, array_like=True):
    """A message that was stored in answer to a question."""

    hash: str
    id: str
    #: The id of its receipt, if it has one.
    receipt: str = ""


class Attempt(msgspec.Struct, frozen=True, omit_defaults=True):
    """A question and what has been stored in answer to it. `chat/fingerprints.py` makes the hashes."""

    at: datetime
    words: str
    place: str
    follows: str
    #: The question with its answer, which is what the next one `follows`.
    exchange: str
    outcome: Outcome
    name: str = ""
    question_id: str = ""
    steps: tuple[Step, ...] = ()
    #: What `exchange` was with each of the answers that have been removed.
    rejected: tuple[str, ...] = ()


class Attempts(Entry, frozen=True, kw_only=True):
    """A thread's latest exchanges, oldest first, by which a regenerated reply is known."""

    attempts: tuple[Attempt, ...] = ()


class Bookkeeper(BaseBlock):
    """Keeps what the framework must know of entries, and none of their text. `retention` is for the receipts."""

    receipts = SideShelf(Receipt, expires=False)
    attempts = SideShelf(Attempts, expires=False)
    tombstones = SideShelf(Entry, name=derivation.TOMBSTONES, expires=False)
    stubs = SideShelf(Entry, name=derivation.STUBS, expires=False)

    def admit_import(self, scope: BlockScope, shelf: str, entry: E) -> E:
        return entry

    def sweep(self, scope: BlockScope, *, dry_run: bool = False) -> int:
        if not dry_run:
            self._remove_loose_stubs(scope)
        if self.retention is None:
            return 0
        receipts, tombstones = self.receipts(scope), self.tombstones(scope)
        attempts = self.attempts(scope)
        attempts.evict(overdue(attempts.each(), scope.now(), self.retention, None), dry_run=dry_run)
        needed = {receipt.tombstone for receipt in receipts.each()}
        old_stones = overdue(tombstones.each(), scope.now(), self.retention, None)
        tombstones.evict([stone for stone in old_stones if stone.id not in needed], dry_run=dry_run)
        # The receipt of a deleted message stays, or a retry would bring the message back.
        expired = overdue(receipts.each(), scope.now(), self.retention, None)
        due = [receipt for receipt in expired if receipt.tombstone and not tombstones.get(receipt.tombstone)]
        return receipts.evict(due, dry_run=dry_run)

    def _remove_loose_stubs(self, scope: BlockScope) -> None:
        """A stub is needed only while something is drawn from it."""
        workspace, stubs = workspace_of(scope), self.stubs(scope)

        def is_loose(id: str) -> bool:
            return not derivation.has_dependants(workspace.transaction(), stubs._partition, id)

        def remove_if_loose(id: str) -> bool:
            return is_loose(id) and stubs.remove(id)

        loose = [stub.id for stub in stubs.each() if is_loose(stub.id)]
        removal.in_batches(workspace, loose, remove_if_loose)


class SessionItem(Entry, frozen=True, kw_only=True):
    """An item as a framework gave it. It has the id of the message captured from it, so the two go together."""

    item: dict[str, Any] = {}

    def labels(self) -> Iterable[str]:
        return (thread_label(self.thread),)


_OPAQUE = ("id", "type", "role", "name", "status", "encrypted_content", "signature", "image_url", "file_data", "result")


class Sessions(BaseBlock):
    """Keeps a framework's sessions, one for each thread. `retention` counts from a session's last item."""

    items = SideShelf(SessionItem, name="per thread", per_thread=True, expires=False)

    def redacted(self, scope: BlockScope, value: Any, key: str = "") -> Any:
        """An item with its words redacted, and all that the provider needs back left as it is."""
        if isinstance(value, dict):
            return {name: self.redacted(scope, inner, name) for name, inner in value.items()}
        if isinstance(value, list):
            return [self.redacted(scope, inner, key) for inner in value]
        if key in _OPAQUE or key.endswith("_id") or not isinstance(value, str):
            return value
        policy = workspace_of(scope).environment.policy
        return policy.redacted_json(value) if key == "arguments" else policy.redacted(value)

    def admit_import(self, scope: BlockScope, shelf: str, entry: E) -> E:
        return entry.replace(item=self.redacted(scope, entry.item)) if isinstance(entry, SessionItem) else entry

    def sweep(self, scope: BlockScope, *, dry_run: bool = False) -> int:
        """A session goes whole, since one with a gap can be invalid."""
        if self.retention is None:
            return 0
        last_items: dict[str | None, SessionItem] = {}
        for item in self.items(scope).all_threads().each():
            last_items.setdefault(item.thread, item.replace(item={}))
        idle = overdue(last_items.values(), scope.now(), self.retention, None)
        workspace = workspace_of(scope)
        return sum(self._evict_session(workspace.in_thread(last.thread).scope, last.id, dry_run) for last in idle)

    def _evict_session(self, scope: BlockScope, last_id: str, dry_run: bool) -> int:
        def step() -> int:
            items: Sequence[SessionItem] = self.items(scope).newest()
            is_still_idle = items and items[0].id == last_id
            return self.items(scope).evict(items, dry_run=dry_run) if is_still_idle else 0

        return step() if dry_run else scope.atomically(step)


BOOKKEEPER, SESSIONS = Bookkeeper(derivation.BOOKKEEPER), Sessions("agent_sessions")
BY_ID: dict[str, BaseBlock] = {block.id: block for block in (BOOKKEEPER, SESSIONS)}


def with_retention(receipts: Any, sessions: Any) -> tuple[Bookkeeper, Sessions]:
    return Bookkeeper(BOOKKEEPER.id, retention=receipts), Sessions(SESSIONS.id, retention=sessions)
