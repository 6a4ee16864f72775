"""Queueing an exchange once, in however many captures it arrives.

An exchange runs from a user's message to the model's final answer. It waits for its end only when more is sure to come:
after a call that has no result yet, or in a framework's session. Otherwise it is processed as far as it has been
captured, since an app may capture a user's message and nothing more.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Sequence

from crux_memory.blocks import slow_work
from crux_memory.blocks.base import BaseBlock
from crux_memory.blocks.bookkeeping import SESSIONS
from crux_memory.blocks.scope import BlockScope, workspace_of
from crux_memory.errors import CruxError
from crux_memory.model.messages import Message, thread_label
from crux_memory.model.turns import is_from_user


def queue_exchange(
    block: BaseBlock,
    scope: BlockScope,
    messages: Iterable[Message],
    *,
    follows: Sequence[str] = (),
    is_wanted: Callable[[Sequence[Message]], bool] = lambda messages: True,
) -> None:
    """Within `capture`: as `block.queue`, but `process` is called at most once for an exchange.

    New messages are queued if a user speaks in them and `is_wanted` agrees. `follows` is kept with them.
    """
    new = _continue_open_exchange(block, scope, list(messages))
    if not (any(map(is_from_user, new)) and is_wanted(new)):
        return
    if new[-1].calls:
        _hold(block, scope, new, new[0].id, follows)
        return
    if not _is_final_answer(new[-1]):  # this runs before the job that is queued next
        scope.after_commit(lambda: _hold_if_in_a_session(block, scope, new))
    slow_work.queue(workspace_of(scope), block, new, follows)


def _is_final_answer(message: Message) -> bool:
    return message.role == "assistant" and not message.calls


def _continue_open_exchange(block: BaseBlock, scope: BlockScope, new: list[Message]) -> list[Message]:
    """Add to the exchange that waits in this thread, if one does. Returns the messages that are no part of it."""
    shelf, waiting = block.queued(scope), thread_label(scope.thread)
    last = next(iter(shelf.find(waiting, 1)), None)
    if last is None or not new:
        return new
    rest = list(itertools.takewhile(lambda message: not is_from_user(message), new))
    has_user_moved_on = len(rest) < len(new)
    if has_user_moved_on or _is_final_answer(rest[-1]):
        slow_work.queue(workspace_of(scope), block, [*shelf.find(waiting)[::-1], *rest], last.follows)
    else:
        _hold(block, scope, rest, last.turn_id, last.follows)
    return new[len(rest) :]


def _hold(block: BaseBlock, scope: BlockScope, messages: Sequence[Message], turn: str, follows: Sequence[str]) -> None:
    for message in messages:
        queued = slow_work.copy_of(workspace_of(scope), message)
        block.queued(scope).put(queued.replace(turn=turn, follows=tuple(follows), is_open=True))


def _hold_if_in_a_session(block: BaseBlock, scope: BlockScope, messages: Sequence[Message]) -> None:
    """A session stores its items after capturing them, so this can only be told once they have committed."""

    def step() -> None:
        shelf = block.queued(scope)
        for queued in filter(None, (shelf.get(message.id) for message in messages)):
            shelf.rewrite(queued.replace(claim=None, is_open=True))

    with contextlib.suppress(CruxError):  # the capture has succeeded, and its messages are then processed at once
        if SESSIONS.items(scope).get(messages[-1].id):
            scope.atomically(step)
