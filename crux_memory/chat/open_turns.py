"""Turns that this process has begun and not finished, so that erasing holds from one of their calls to the next.

A turn of a streaming app, or one with tools, is many calls: `prepare`, the tools, `prepare` again, `capture_reply`.
"""

import threading
import time
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from typing import Any

import attrs

from crux_memory.blocks.workspace import Workspace
from crux_memory.chat.injection import last_user_message, without_memory
from crux_memory.errors import Erased
from crux_memory.llm.reading import field, read_message, role_of
from crux_memory.records import derivation, fence
from crux_memory.support.times import system_clock

_KEPT = 4096
_COMPARED_CHARACTERS = 1000
_LONGEST_SECONDS = 3600  # from one call of a turn to the next


@attrs.define
class _OpenTurn:
    namespace: int  # a hash of it
    marker: int
    touched: float = attrs.Factory(time.monotonic)
    is_forgotten: bool = False
    #: Whether a capture of it has raised. The same words may then start a new turn, with no `prepare`.
    has_raised: bool = False
    captured: set[str] = attrs.Factory(set)

    def was_forgotten(self, workspace: Workspace) -> bool:
        return self.is_forgotten or bool(self.marker and self.marker != _marker(workspace))


class OpenTurns:
    """A turn is known by hashes of its namespace, its thread and the start of its user's message."""

    def __init__(self) -> None:
        self._turns: OrderedDict[tuple[int, int], _OpenTurn] = OrderedDict()
        self._latest: dict[int, _OpenTurn] = {}  # in each thread
        self._lock = threading.Lock()

    def begin(self, workspace: Workspace, messages: Sequence[Any], captured: Iterable[str] | None = None) -> None:
        """Note a turn, and any of its messages that are stored. One that is in its tool loop stays as it began."""
        key = _key(workspace, messages)
        if key and not (_is_in_a_loop(messages) and self._find(key)):
            turn = _OpenTurn(hash(workspace.namespace), _marker(workspace), captured=set(captured or ()))
            earlier = self._find(key)
            if earlier and captured is None:  # a session stores the user's message before `prepare` sees it
                turn.captured = workspace.present(earlier.captured) if earlier.captured else set()
            with self._lock:
                self._turns[key] = self._latest[key[0]] = turn
                self._turns.move_to_end(key)
                if len(self._turns) > _KEPT:
                    self._drop(next(iter(self._turns)))

    def before_capture(self, workspace: Workspace, messages: Sequence[Any]) -> None:
        turn = self._find(_key(workspace, messages)) if self._turns else None
        if turn and turn.was_forgotten(workspace) and (not turn.has_raised or _is_in_a_loop(messages)):
            turn.has_raised = True
            raise fence.forgotten()

    def after_capture(self, workspace: Workspace, messages: Sequence[Any], ids: Iterable[str], is_over: bool) -> None:
        """`is_over` means that the capture ended with the model's final answer."""
        key = _key(workspace, messages)
        with self._lock:
            was_open = key in self._turns
            earlier = self._latest.get(_thread(workspace))
            if key or is_over:
                self._drop(key)
                self._latest.pop(_thread(workspace), None)
        if is_over:
            return
        if was_open or _is_in_a_loop(messages):
            self.begin(workspace, messages)  # by now the namespace has its marker
        if latest := self._latest.get(_thread(workspace)):
            latest.captured.update(ids, earlier.captured if earlier and was_open else ())

    def disregard(self, workspace: Workspace, ids: Iterable[str]) -> None:
        """These messages were removed with a rejected reply, which is no reason to stop the turn that replaces it."""
        if latest := self._latest.get(_thread(workspace)):
            latest.captured.difference_update(ids)

    def check_writing_tool(self, workspace: Workspace) -> None:
        """Refuse a model's write in a turn that was forgotten, or has lost a message: it may quote what is gone."""
        turn = self._latest.get(_thread(workspace))
        if turn is None or turn.has_raised or time.monotonic() - turn.touched > _LONGEST_SECONDS:
            return
        if turn.was_forgotten(workspace):
            raise fence.forgotten()
        home = workspace.home
        if any(derivation.was_deleted(workspace.transaction(), home, id) for id in list(turn.captured)):
            raise Erased("a message of this turn has been deleted, so nothing more is kept from it")

    def forget(self, namespace: str) -> None:
        """A namespace that had no marker when its turn began can only learn of a forget in this way."""
        with self._lock:
            for turn in self._turns.values():
                turn.is_forgotten |= turn.namespace == hash(namespace)

    def forget_thread(self, workspace: Workspace) -> None:
        """As `forget`, for a thread that has been deleted."""
        deleted = _thread(workspace)
        with self._lock:
            for (thread, _), turn in self._turns.items():
                turn.is_forgotten |= thread == deleted

    def _find(self, key: tuple[int, int] | None) -> _OpenTurn | None:
        turn = self._turns.get(key) if key else None
        if turn is None or time.monotonic() - turn.touched > _LONGEST_SECONDS:
            return None
        turn.touched = time.monotonic()
        return turn

    def _drop(self, key: tuple[int, int] | None) -> None:
        turn = self._turns.pop(key, None) if key else None
        if key and turn and self._latest.get(key[0]) is turn:
            del self._latest[key[0]]


def _thread(workspace: Workspace) -> int:
    return hash((workspace.namespace, workspace.thread))


def _key(workspace: Workspace, messages: Sequence[Any]) -> tuple[int, int] | None:
    position = last_user_message(messages)
    if position is None:
        return None
    said = [message.content for message in read_message(messages[position], workspace.now())]
    return _thread(workspace), hash(without_memory("".join(said[-1:]))[:_COMPARED_CHARACTERS])


def _is_in_a_loop(messages: Sequence[Any]) -> bool:
    """Whether a tool has been called since the user last spoke."""
    position = last_user_message(messages)
    later = messages[0 if position is None else position + 1 :]
    now = system_clock()
    return any(
        role_of(raw) is None or any(message.calls or message.role == "tool" for message in read_message(raw, now))
        for raw in later
        if field(raw, "type") != "reasoning"
    )


def _marker(workspace: Workspace) -> int:
    return fence.standing(workspace.store, workspace.memory_id, workspace.namespace, workspace.thread)
