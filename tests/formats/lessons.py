"""Tasks with the lessons of release 0.1.0. That release ran this, with a folder, to make the `lessons-1` fixtures."""

import json
import sys
from datetime import UTC, datetime

from crux_memory import export_store, memory, task_episodes


def embed(texts):
    embed.calls += texts
    return [[text.count(letter) for letter in "aeiost"] for text in texts]


embed.calls = []


def open_app(store, tasks):
    now = datetime(2026, 3, 11, 12, tzinfo=UTC)
    return memory("app", store=store, namespace="repo", blocks=[tasks], clock=lambda: now)


def fill(scope, tasks):
    def work(goal, outcome="success", insights=()):
        id = tasks.start(scope, goal, context={"language": "python"}).id
        tasks.log_step(scope, id, "Back up the database", outcome="success")
        tasks.log_step(scope, id, "Use round()", outcome="success")
        tasks.log_step(scope, id, "Run pytest", outcome="failure", output="AssertionError: a cent is missing")
        if outcome == "success":
            tasks.log_step(scope, id, "Use Decimal", outcome="success")
            tasks.log_step(scope, id, "Run pytest", outcome="success")
        return tasks.complete(scope, id, outcome, insights=insights).id

    work("Fix the totals", insights=["Money is no float"])
    work("Migrate the ledger", "failure")
    tasks.archive(scope, work("Archived chore"))
    tasks.evict(scope, work("Evicted errand"))
    pruned = work("Pruned job", insights=["Regretted remark"])
    for hit in tasks.recall(scope, "", where={"task_id": pruned}):
        if hit.entry.kind != "summary":
            scope.delete(hit.entry.id)
    tasks.complete(scope, tasks.start(scope).id, "success")

    id = tasks.start(scope, "Set up the API").id
    failure = "Exit code 1\npg_config executable not found"
    calls = [("pip install psycopg2", failure), ("apt install libpq-dev", "ok"), ("pip install psycopg2", "ok")]
    for number, (command, output) in enumerate(calls):
        call = {"type": "function_call", "name": "shell", "arguments": json.dumps({"command": command})}
        result = {"type": "function_call_output", "output": output}
        scope.capture([{**item, "call_id": str(number)} for item in (call, result)])
    tasks.complete(scope, id, "success")


if __name__ == "__main__":
    block = task_episodes(embed=embed)
    with open_app(f"{sys.argv[1]}/lessons-1.sqlite", block) as app:
        fill(app.scope(), block)
        export_store(app.store, f"{sys.argv[1]}/lessons-1.jsonl")
        app.store.compact()
