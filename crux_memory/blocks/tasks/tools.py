"""A task's whole lifecycle as tools, for a model that tracks its own work."""

from collections.abc import Sequence
from typing import Annotated, Any

import msgspec

from crux_memory.blocks.scope import BlockScope
from crux_memory.blocks.tasks.emotions import Emotion
from crux_memory.blocks.tasks.lessons import clip
from crux_memory.blocks.tasks.model import Outcome, StepOutcome, Task
from crux_memory.blocks.tasks.tracker import TaskTracker
from crux_memory.llm.tools import Tool
from crux_memory.model.json_form import plain

Limit = Annotated[int, msgspec.Meta(ge=1, le=100)]
Offset = Annotated[int, msgspec.Meta(ge=0)]


def _brief(task: Task) -> dict[str, Any]:
    fields = {"goal": clip(task.content, 1000), "started_at": task.at, "outcome": task.outcome, "tags": task.tags}
    return {"episode_id": task.id, **fields, "step_count": len(task.steps), "final_emotion": task.final_emotion}


def _done(episode_id: str, message: str) -> dict[str, Any]:
    return {"success": True, "episode_id": episode_id, "message": message}


def task_tools(block: TaskTracker, scope: BlockScope) -> Sequence[Tool]:
    def start_episode(
        goal: str,
        type: str | None = None,
        domain: str | None = None,
        complexity: int | None = None,
        context: dict[str, Any] | None = None,
        tags: list[str] | None = None,
        parent: str | None = None,
        emotion: Emotion | None = None,
    ) -> object:
        """Start tracking a task, so that later tasks can learn from it. Complexity is 1 to 10."""
        task = block.start(
            scope,
            goal,
            type=type,
            domain=domain,
            complexity=complexity,
            context=context,
            tags=tags,
            parent=parent,
            emotion=emotion,
        )
        return _done(task.id, "Episode started")

    def log_step(
        episode_id: str,
        action: str,
        outcome: StepOutcome | None = None,
        tool: str | None = None,
        output: str | None = None,
        reasoning: str | None = None,
        emotion: Emotion | None = None,
        latency_ms: float | None = None,
        entropy: float | None = None,
    ) -> object:
        """Note one thing that you tried in an episode, and how it went. Put any error in output.
        Entropy is how unsure you were, 0 to 1.
        """
        step = block.log_step(
            scope,
            episode_id,
            action,
            outcome=outcome,
            tool=tool,
            output=output,
            reasoning=reasoning,
            emotion=emotion,
            latency_ms=latency_ms,
            entropy=entropy,
        )
        return _done(episode_id, f"Step {step.number} logged")

    def log_decision(
        episode_id: str, choice: str, rationale: str | None = None, alternatives: list[str] | None = None
    ) -> object:
        """Note a choice that you made in an episode."""
        block.log_decision(scope, episode_id, choice, rationale=rationale, alternatives=alternatives or ())
        return _done(episode_id, "Decision logged")

    def complete_episode(
        episode_id: str,
        outcome: Outcome,
        verdict: str | None = None,
        insights: list[str] | None = None,
        artifacts: list[str] | None = None,
        quality: float | None = None,
        satisfaction: float | None = None,
    ) -> object:
        """End an episode. Insights are lessons for similar tasks. Quality is 0 to 10, and satisfaction 0 to 1."""
        task = block.complete(
            scope,
            episode_id,
            outcome,
            verdict=verdict,
            insights=insights,
            artifacts=artifacts,
            quality=quality,
            satisfaction=satisfaction,
        )
        return _done(episode_id, "Episode completed") | _brief(task)

    def get_episode(episode_id: str | None = None, limit: Limit = 50, offset: Offset = 0) -> object:
        """Read an episode, with a page of its steps. With no id, the active one."""
        task = block.get(scope, episode_id) if episode_id else block.active(scope)
        if task is None:
            return {"episode_id": None, "message": "No episode is active"}
        page = plain(
            task.replace(
                steps=task.steps[offset : offset + limit],
                decisions=task.decisions[-limit:],
                journey=task.journey[-limit:],
            )
        )
        page["success_pattern"] = task.success_pattern
        return _clipped(page) | _brief(task) | {"next_offset": _next(offset + limit, len(task.steps))}

    def list_episodes(
        limit: Limit = 20,
        offset: Offset = 0,
        completed: bool | None = None,
        outcome: Outcome | None = None,
        archived: bool = False,
    ) -> object:
        """List episodes, newest first, a page at a time."""
        found = block.list(
            scope, limit=limit + 1, offset=offset, completed=completed, outcome=outcome, archived=archived
        )
        return {"episodes": [*map(_brief, found[:limit])], "next_offset": _next(offset + limit, offset + len(found))}

    def get_episode_stats() -> object:
        """Count episodes, successes and breakthroughs. Durations are in seconds."""
        return plain(block.stats(scope))

    def archive_episode(episode_id: str) -> object:
        """Hide an episode and its lessons until it is restored."""
        block.archive(scope, episode_id)
        return _done(episode_id, "Episode archived")

    def restore_episode(episode_id: str) -> object:
        """Bring back an archived episode."""
        block.restore(scope, episode_id)
        return _done(episode_id, "Episode restored")

    def delete_episode(episode_id: str) -> object:
        """Delete an episode and all that was learned from it. This cannot be undone."""
        block.delete(scope, episode_id)
        return _done(episode_id, "Episode deleted permanently")

    writers = (start_episode, log_step, log_decision, complete_episode, archive_episode, restore_episode)
    return [
        *(Tool(function.__name__, function, writes=True) for function in writers),
        *(Tool(function.__name__, function) for function in (get_episode, list_episodes, get_episode_stats)),
        Tool("delete_episode", delete_episode, writes=True, destroys=True),
    ]


def _clipped(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            key: _clipped(inner) for key, inner in value.items() if key != "content" and inner not in (None, [], {})
        }
    if isinstance(value, list):
        return [*map(_clipped, value)]
    return clip(value, 1000) if isinstance(value, str) else value


def _next(offset: int, total: int) -> int | None:
    return offset if offset < total else None
