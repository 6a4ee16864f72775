"""Whether past tasks are found, and whether their lessons give the right advice.

    python benchmarks/lessons.py [--show]

In the data files a blank line separates tasks, and ` :: ` separates fields. A task's first line has its outcome, its
goal, a look-up by goal and a look-up by error. Each other line is a step: a label and a kind, what a person would log,
the tool's argument, and its output. The label is `+` for part of the fix, `-` for a refuted attempt, and `.` for
neither. A kind that ends in `!` failed. `again` repeats the last step that failed, and may give another output.
"""

import json
import sys
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from crux_memory import memory, task_episodes
from crux_memory.stores import InMemoryStore

NOW = datetime(2026, 3, 11, 12, tzinfo=UTC)  # so that no task wins by being a moment newer
SETS = ("tuning", "held-out")
WAYS = ("direct", "claude", "codex", "functions")


class Step(NamedTuple):
    label: str
    kind: str
    failed: bool
    prose: str
    argument: str
    output: str = ""

    def mark(self, way):
        """The text by which a lesson would name it."""
        return self.prose if way == "direct" else self.argument.split(" | ")[-1]


class Case(NamedTuple):
    outcome: str
    goal: str
    by_goal: str
    by_error: str
    steps: list


def read(name):
    text = Path(__file__).with_name(f"tasks-{name}.txt").read_text("utf-8")
    for paragraph in text.strip().split("\n\n")[1:]:
        first, *lines = paragraph.splitlines()
        steps = []
        for line in lines:
            head, *fields = line.replace("\\n", "\n").split(" :: ")
            label, kind = head.split()
            failed = kind.endswith("!")
            if kind.startswith("again"):
                check = next(step for step in reversed(steps) if step.failed and step.kind == "run")
                output = fields[0] if fields else check.output if failed else "ok"
                steps.append(check._replace(label=label, failed=failed, output=output))
            else:
                steps.append(Step(label, kind.rstrip("!"), failed, *fields))
        yield Case(*first.split(" :: "), steps)


def call_of(step, way):
    """A tool's name and arguments, as one kind of agent would call it."""
    if step.kind == "edit":
        path, old, new = step.argument.split(" | ")
        patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch"
        return {
            "claude": ("Edit", {"file_path": path, "old_string": old, "new_string": new}),
            "codex": ("apply_patch", {"input": patch}),
            "functions": ("replace_in_file", {"path": path, "old": old, "new": new}),
        }[way]
    if way == "codex":
        program = {"read": "cat ", "grep": "rg -n ", "run": ""}[step.kind]
        return "shell", {"command": ["bash", "-lc", program + step.argument]}
    name, key = {
        "claude": {"read": ("Read", "file_path"), "grep": ("Grep", "pattern"), "run": ("Bash", "command")},
        "functions": {"read": ("read_file", "path"), "grep": ("search_code", "query"), "run": ("run", "cmd")},
    }[way][step.kind]
    return name, {key: step.argument}


def messages_of(step, way, id):
    """Claude's results flag a failure, Codex's hold an exit code, and plain functions give only their text."""
    name, arguments = call_of(step, way)
    if way == "claude":
        result = {"type": "tool_result", "tool_use_id": id, "content": step.output, "is_error": step.failed}
        call = {"type": "tool_use", "id": id, "name": name, "input": arguments}
        return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    output = step.output
    if way == "codex":
        output = json.dumps({"output": output, "metadata": {"exit_code": int(step.failed)}})
    return [
        {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(arguments)},
        {"type": "function_call_output", "call_id": id, "output": output},
    ]


def log(tasks, scope, case, way):
    id = tasks.start(scope, case.goal).id
    for number, step in enumerate(case.steps):
        if way == "direct":
            tasks.log_step(scope, id, step.prose, outcome="failure" if step.failed else "success", output=step.output)
        else:
            scope.capture(messages_of(step, way, f"{id[:8]}-{number}"))
    tasks.complete(scope, id, case.outcome)


def line_of(lesson, *starts):
    return "".join(line for line in lesson.splitlines() if line.strip().startswith(starts))


def judge(case, lesson, way):
    """For each measure that applies to the task, whether its lesson meets it."""
    worked, avoided = line_of(lesson, "What worked", "Fixed on the way"), line_of(lesson, "Avoid")
    fix, refuted = ([step for step in case.steps if step.label == label] for label in "+-")

    def names(line, step):
        mark = step.mark(way)
        if step.kind == "run" or way == "direct":
            return mark in line
        if step.kind == "edit":
            return f"to `{mark}`" in line or f"write `{mark}`" in line
        return any(form in line for form in (f'"{mark}"', f"cat {mark}", f"rg -n {mark}"))

    if fix:
        yield "fix shown", all(names(worked, step) for step in fix)
    if refuted:
        yield "refuted recommended", any(names(worked, step) for step in refuted)
        yield "refuted avoided", all(names(avoided, step) for step in refuted)
    yield "other step named", any(names(worked + avoided, step) for step in case.steps if step.label == ".")


def measure(way, show=False):
    """By set and measure, how many tasks it holds for and how many it applies to. All tasks share one memory."""
    tasks = task_episodes()
    scope = memory("agent", store=InMemoryStore(), namespace="repo", blocks=[tasks], clock=lambda: NOW).scope()
    cases = [(name, case) for name in SETS for case in read(name)]
    for _, case in cases:
        log(tasks, scope, case, way)
    met, total = Counter(), Counter()
    for name, case in cases:
        results = {}
        for measured, query in (("first by goal", case.by_goal), ("first by error", case.by_error)):
            shown = scope.render(query).text.split("\n- ")[1:]
            results[measured] = bool(shown) and case.goal in shown[0]
        lesson = next(shown for shown in scope.render(case.goal).text.split("\n- ") if case.goal in shown)
        results |= judge(case, lesson, way)
        for measured, holds in results.items():
            met[name, measured] += holds
            total[name, measured] += 1
        if show:
            print(f"[{way}] {lesson}\n  {results}")
    return {key: (met[key], total[key]) for key in total}


if __name__ == "__main__":
    measures = (
        "first by goal",
        "first by error",
        "fix shown",
        "refuted recommended",
        "refuted avoided",
        "other step named",
    )
    figures = {way: measure(way, "--show" in sys.argv) for way in WAYS}
    print(f"| Tasks | Logged | {' | '.join(map(str.capitalize, measures))} |\n|{'---|' * (len(measures) + 2)}")
    for name in SETS:
        for way in WAYS:
            cells = ["{}/{}".format(*figures[way].get((name, measured), (0, 0))) for measured in measures]
            print(f"| {name} | {way} | {' | '.join(cells)} |")
