"""A task's emotional trajectory: heuristics over what happened, never over the words. docs/tasks.md has the table."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime
from typing import Literal, NamedTuple

import msgspec

Emotion = Literal["confident", "uncertain", "confused", "frustrated", "insight", "breakthrough"]

_SEVERAL = 3


class Attempt(NamedTuple):
    at: datetime
    step: int | None  # None for the start and the end of the task
    action: str = ""  # only ever compared with other actions
    outcome: str | None = None
    entropy: float | None = None
    stated: Emotion | None = None


class Transition(msgspec.Struct, frozen=True):
    emotion: Emotion
    at: datetime
    trigger: str
    #: How sure the rule is, and how strong the state, from 0 to 1.
    confidence: float
    intensity: float
    step: int | None = None


def journey(start: Attempt, attempts: Iterable[Attempt]) -> tuple[Transition, ...]:
    """The state at the start, then each change of it."""
    found = [Transition(start.stated or "confident", start.at, "start", 1.0 if start.stated else 0.5, 0.5)]
    was_frustrated, failures, tried = start.stated == "frustrated", 0, Counter[str]()
    for count, attempt in enumerate(attempts, 1):
        if attempt.outcome != "success":
            failures += attempt.outcome == "failure"
            tried[attempt.action] += 1
        verdict = _rule(
            attempt, found[-1].emotion, was_frustrated and count >= _SEVERAL, failures, tried[attempt.action]
        )
        if verdict and verdict[0] != found[-1].emotion:
            emotion, trigger, confidence = verdict
            found.append(
                Transition(emotion, attempt.at, trigger, confidence, min(0.3 + failures / 7, 1.0), attempt.step)
            )
            was_frustrated = emotion == "frustrated" or (was_frustrated and emotion != "breakthrough")
        if attempt.outcome == "success":
            failures, tried = 0, Counter()
    return tuple(found)


def _rule(
    attempt: Attempt, current: Emotion, struggled: bool, failures: int, repeats: int
) -> tuple[Emotion, str, float] | None:
    """The first rule that applies. `failures` and `repeats` count from the last success."""
    outcome, entropy, stuck = attempt.outcome, attempt.entropy or 0, current in ("confused", "frustrated")
    rules: list[tuple[object, Emotion, str, float]] = [
        (attempt.stated, attempt.stated or current, "stated", 1.0),
        (outcome == "success" and struggled, "breakthrough", "success after frustration", 0.9),
        (
            outcome in ("success", "partial") and stuck and repeats < _SEVERAL,
            "insight",
            "progress after being stuck",
            0.7,
        ),
        (outcome == "success" and entropy < 0.5, "confident", "success", 0.8),
        (outcome == "failure" and failures >= _SEVERAL, "frustrated", "a run of failures", 0.9),
        (outcome != "success" and repeats >= _SEVERAL and failures, "frustrated", "the same action again", 0.7),
        (current == "frustrated" and outcome != "success", current, "", 0),
        (outcome == "failure" and failures == 2, "confused", "a second failure", 0.7),
        (outcome != "success" and repeats >= _SEVERAL, "confused", "the same action again", 0.5),
        (outcome != "success" and entropy >= 0.8, "confused", "high entropy", 0.6),
        (outcome in ("failure", "partial") and not stuck, "uncertain", "a setback", 0.6),
        (entropy >= 0.5 and not stuck, "uncertain", "raised entropy", 0.5),
    ]
    return next((rule[1:] for rule in rules if rule[0]), None)
