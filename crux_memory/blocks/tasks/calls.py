"""Captured tool calls as steps."""

import contextlib

from crux_memory.blocks.scope import BlockScope
from crux_memory.blocks.tasks.model import Step, Task
from crux_memory.blocks.tasks.moves import moves_of
from crux_memory.blocks.tasks.storage import TaskStorage
from crux_memory.errors import InvalidInput
from crux_memory.model.messages import Message
from crux_memory.model.turns import Turn

_UNANSWERED = 200  # how many steps back a result's call may be


def log_calls(scope: BlockScope, storage: TaskStorage, task: Task, turn: Turn) -> list[Step]:
    """Add a step for each call, and give it its outcome when the result comes, which may be in a later turn."""
    changed = []
    for message in turn:
        for call in message.calls:
            step = Step(id="new", content=str(call), at=message.at, created_at=scope.now(), thread=scope.thread)
            with contextlib.suppress(InvalidInput):  # a full task must not cost the turn
                changed.append(
                    storage.add_step(task, step.replace(tool=call.name, call=call.id, sources=(message.id,)))
                )
        found = _call_of(storage, task, message) if message.answers else None
        if found:
            owner, asked = found
            step = asked.replace(output=message.content, sources=(*asked.sources, message.id))
            # OpenAI's format has no flag for a failed call, and few tools set Anthropic's for a command that fails.
            has_failed = message.failed or moves_of(step)[-1].has_failed
            step = step.replace(outcome="failure" if has_failed else "success")
            storage.steps.place(step, owner.id, step.number)
            changed.append(step)
    return changed


def _call_of(storage: TaskStorage, task: Task | None, result: Message) -> tuple[Task, Step] | None:
    """The step that awaits this result, in the task or, if the call started a child, in an ancestor."""
    while task and not task.completed:
        for step in (step for limit in (8, _UNANSWERED) for step in storage.steps.series(task.id, limit)):
            if step.call == result.answers and not step.outcome:
                return task, step
        task = storage.tasks.get(task.parent) if task.parent else None
    return None
