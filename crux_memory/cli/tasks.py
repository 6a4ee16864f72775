"""Commands on task episodes."""

from typing import Any, get_args

import attrs
import click

from crux_memory.blocks.tasks.emotions import Emotion
from crux_memory.blocks.tasks.model import Outcome, Step, StepOutcome, Task
from crux_memory.blocks.tasks.tracker import TaskTracker
from crux_memory.cli.command import Session, block_option, command, main, tags_option
from crux_memory.cli.entries import json_value


@main.group()
def episode() -> None:
    """Track tasks from start to outcome."""


def _tasks(session: Session, id: str | None) -> TaskTracker:
    tracker: TaskTracker = session.block(id, "tasks")
    return tracker


def _status(task: Task) -> str:
    return "timed out" if task.timed_out else task.outcome or ("done" if task.completed else "open")


def _step_line(step: Step) -> str:
    return f"{step.number}. {step.action} ({step.outcome})" if step.outcome else f"{step.number}. {step.action}"


@command(episode, "start", creates=True)
@click.argument("goal", required=False)
@block_option
@click.option("--type")
@click.option("--domain")
@click.option("--complexity", type=int, help="From 1 to 10.")
@click.option("--context", callback=json_value, metavar="JSON")
@click.option("--parent", help="Another episode's id.")
@click.option("--emotion", type=click.Choice(get_args(Emotion)))
@tags_option
def start(session: Session, goal: str | None, block: str | None, **fields: Any) -> None:
    """Start an episode, and print its id."""
    task = _tasks(session, block).start(session.scope, goal, **fields)
    session.output.text(task, task.id)


@command(episode, "step")
@click.argument("id")
@click.argument("action")
@block_option
@click.option("--outcome", type=click.Choice(get_args(StepOutcome)))
@click.option("--tool")
@click.option("--output")
@click.option("--reasoning")
@click.option("--latency-ms", type=float)
@click.option("--entropy", type=float)
@click.option("--emotion", type=click.Choice(get_args(Emotion)))
def step(session: Session, id: str, action: str, block: str | None, **fields: Any) -> None:
    """Log a step."""
    logged = _tasks(session, block).log_step(session.scope, id, action, **fields)
    session.output.text(logged, f"Logged step {logged.number}.")


@command(episode, "decide")
@click.argument("id")
@click.argument("choice")
@block_option
@click.option("--rationale")
@click.option("--alternative", "alternatives", multiple=True, help="May be given more than once.")
def decide(session: Session, id: str, choice: str, block: str | None, **fields: Any) -> None:
    """Log a decision."""
    decision = _tasks(session, block).log_decision(session.scope, id, choice, **fields)
    session.output.text(decision, "Logged the decision.")


@command(episode, "complete")
@click.argument("id")
@click.argument("outcome", type=click.Choice(get_args(Outcome)))
@block_option
@click.option("--verdict")
@click.option("--quality", type=float, help="From 0 to 10.")
@click.option("--satisfaction", type=float, help="From 0 to 1.")
@click.option("--insight", "insights", multiple=True)
@click.option("--artifact", "artifacts", multiple=True)
def complete(session: Session, id: str, outcome: Outcome, block: str | None, **fields: Any) -> None:
    """End an episode."""
    task = _tasks(session, block).complete(session.scope, id, outcome, **fields)
    session.output.text(task, f"Completed {id}: {outcome}.")


@command(episode, "list")
@block_option
@click.option("--limit", type=int, help="[default: all]")
@click.option("--offset", type=int, default=0)
@click.option("--completed/--open", default=None)
@click.option("--outcome", type=click.Choice(get_args(Outcome)))
@click.option("--archived", is_flag=True)
@click.option("--type")
@click.option("--domain")
@click.option("--parent")
@tags_option
def list_(session: Session, block: str | None, **filters: Any) -> None:
    """List episodes, newest first."""
    found = _tasks(session, block).list(session.scope, **filters)
    rows = (
        {"id": t.id, "started": t.at, "status": _status(t), "steps": len(t.steps), "goal": t.content} for t in found
    )
    session.output.table(found, rows, f"No episodes in {session.scope.namespace!r}.")


@command(episode, "show")
@click.argument("id")
@block_option
def show(session: Session, id: str, block: str | None) -> None:
    """Print an episode with its steps."""
    _print_task(session, _tasks(session, block).get(session.scope, id))


@command(episode, "active")
@block_option
def active(session: Session, block: str | None) -> None:
    """Print the episode that is under way in the thread, if there is one."""
    if task := _tasks(session, block).active(session.scope):
        _print_task(session, task)
        return
    if session.output.as_json:
        session.output.text(None, "")
    session.output.found_nothing(f"No episode is active in {session.scope.namespace!r}.")


def _print_task(session: Session, task: Task) -> None:
    names = ("id", "goal", "type", "domain", "tags", "parent", "at", "duration", "verdict", "quality", "insights")
    fields = {name: getattr(task, name) for name in names} | {
        "satisfaction": task.satisfaction,
        "status": f"{_status(task)}, archived" if task.archived else _status(task),
        "journey": " → ".join(change.emotion for change in task.journey),
        "decisions": [decision.choice for decision in task.decisions],
        "steps": "\n".join(map(_step_line, task.steps)),
    }
    session.output.fields(task, fields)


@command(episode, "stats")
@block_option
def stats(session: Session, block: str | None) -> None:
    """Count episodes, successes and breakthroughs."""
    found = _tasks(session, block).stats(session.scope)
    session.output.fields(found, attrs.asdict(found))
    if not found.total:
        session.output.found_nothing()


def _change(name: str, done: str, help: str) -> None:
    @click.argument("id")
    @block_option
    def run(session: Session, id: str, block: str | None) -> None:
        tasks = _tasks(session, block)
        goal = tasks.get(session.scope, id).content
        getattr(tasks, name)(session.scope, id)
        message = f"{done} episode {id} ({goal[:60]!r})."
        session.output.text({"success": True, "episode_id": id, "message": message}, message)

    run.__doc__ = help
    command(episode, name)(run)


_change("archive", "Archived", "Take an episode and its lessons out of recall and prompts.")
_change("restore", "Restored", "Bring back an archived episode.")
_change("delete", "Deleted", "Delete an episode for good, with its steps and lessons.")
