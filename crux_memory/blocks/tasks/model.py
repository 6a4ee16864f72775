"""Tasks and their decisions."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any, ClassVar, Literal, Self, TypedDict, get_args

from crux_memory import limits
from crux_memory.blocks.tasks import credit, emotions
from crux_memory.blocks.tasks.emotions import Attempt, Emotion, Transition
from crux_memory.blocks.tasks.steps import Step as Step
from crux_memory.blocks.tasks.steps import StepFields as StepFields
from crux_memory.blocks.tasks.steps import StepOutcome as StepOutcome
from crux_memory.blocks.tasks.steps import check_emotion, optional_number, optional_text
from crux_memory.errors import InvalidInput
from crux_memory.model.entries import Entry
from crux_memory.support import display
from crux_memory.support.validation import check_count, check_json, check_number, check_text, one_of, optional_name

Outcome = Literal["success", "partial", "failure", "abandoned"]

NO_GOAL = "(no goal)"

check_outcome = one_of(*get_args(Outcome))


def _texts(values: object, what: str) -> tuple[str, ...]:
    if isinstance(values, str):
        values = [values]
    if not isinstance(values, Iterable) or isinstance(values, Mapping):
        raise InvalidInput(f"{what} must be a list of text, not {type(values).__name__}")
    texts = tuple(check_text(value, f"each of {what}") for value in values)
    check_text("\n".join(texts), what)
    return tuple(filter(str.strip, texts))


class Decision(Entry, frozen=True, kw_only=True):
    rationale: str | None = None
    alternatives: tuple[str, ...] = ()

    @property
    def choice(self) -> str:
        return self.content

    def labels(self) -> Iterable[str]:
        return self.sources  # its task

    def checked(self) -> Self:
        rationale, alternatives = optional_text(self.rationale, "rationale"), _texts(self.alternatives, "alternatives")
        return super().checked().replace(rationale=rationale, alternatives=alternatives)


class Task(Entry, frozen=True, kw_only=True):
    """`content` is the goal, and `at` the start."""

    type: str | None = None
    domain: str | None = None
    complexity: int | None = None
    context: dict[str, Any] = {}
    parent: str | None = None
    emotion: Emotion | None = None  # as stated at the start
    archived: bool = False
    #: The last activity other than a step.
    touched_at: datetime | None = None

    ended_at: datetime | None = None
    outcome: Outcome | None = None
    timed_out: bool = False
    verdict: str | None = None
    artifacts: tuple[str, ...] = ()
    insights: tuple[str, ...] = ()
    quality: float | None = None
    satisfaction: float | None = None
    final_emotion: Emotion | None = None
    breakthrough_at: datetime | None = None

    # These are stored apart, so that a step costs the same however many came before it.
    steps: tuple[Step, ...] = ()
    decisions: tuple[Decision, ...] = ()
    journey: tuple[Transition, ...] = ()

    verbatim: ClassVar[tuple[str, ...]] = ("parent",)

    @property
    def goal(self) -> str | None:
        return None if self.content == NO_GOAL else self.content

    @property
    def completed(self) -> bool:
        return self.ended_at is not None

    @property
    def duration(self) -> timedelta | None:
        return self.ended_at - self.at if self.ended_at else None

    @property
    def initial_emotion(self) -> Emotion:
        return self.emotion or "confident"

    @property
    def failed_attempts(self) -> Sequence[Step]:
        return [step for step in self.steps if step.outcome == "failure"]

    @property
    def success_pattern(self) -> str | None:
        if self.outcome != "success":
            return None
        fix = self.findings().fix
        return " → ".join(move.text.removesuffix(f" [{move.step.tool}]") for move in fix) or None

    def findings(self) -> credit.Findings:
        return credit.findings(self.steps, self.goal or "", succeeded=self.outcome == "success")

    def _repr_html_(self) -> str:
        return display.cell("task", self)

    def with_steps(self, steps: Sequence[Step]) -> Self:
        """With its steps, and with all that follows from them."""
        attempts = [Attempt(s.at, s.number, s.action, s.outcome, s.entropy, s.emotion) for s in steps]
        if self.ended_at and self.outcome != "abandoned" and not (steps and steps[-1].outcome == self.outcome):
            attempts.append(Attempt(self.ended_at, None, outcome=self.outcome))
        journey = emotions.journey(Attempt(self.at, None, stated=self.emotion), attempts)
        return self.replace(
            steps=tuple(steps),
            journey=journey,
            final_emotion=journey[-1].emotion if self.completed else None,
            breakthrough_at=next((change.at for change in journey if change.emotion == "breakthrough"), None),
        )

    def labels(self) -> Iterable[str]:
        yield "archived" if self.archived else "listed"
        if not self.archived:
            yield from ("completed",) if self.completed else ("open", f"open in {self.thread or ''}")
        for name, value in (("parent", self.parent), ("type", self.type), ("domain", self.domain)):
            if value:
                yield f"{name} {value}"
        yield from (f"tag {tag}" for tag in self.tags)

    def checked(self) -> Self:
        check_emotion(self.emotion, "emotion")
        if not isinstance(self.context, Mapping):
            raise InvalidInput(f"context must be a mapping, not {self.context!r:.60}")
        complexity = None if self.complexity is None else check_count(self.complexity, "complexity", 1)
        check_number(complexity or 1, "complexity", 1, 10)
        return (
            super()
            .checked()
            .replace(
                type=optional_name(self.type, "type"),
                domain=optional_name(self.domain, "domain"),
                complexity=complexity,
                context=check_json(self.context, "context", limits.METADATA_BYTES),
                parent=optional_name(self.parent, "parent"),
                verdict=optional_text(self.verdict, "verdict"),
                artifacts=_texts(self.artifacts, "artifacts"),
                insights=_texts(self.insights, "insights"),
                quality=optional_number(self.quality, "quality", 10),
                satisfaction=optional_number(self.satisfaction, "satisfaction", 1),
            )
        )


class TaskFields(TypedDict, total=False):
    type: str | None
    domain: str | None
    complexity: int | None
    context: Mapping[str, Any] | None
    tags: Iterable[str] | None
    emotion: Emotion | None
    parent: str | None


class EndFields(TypedDict, total=False):
    verdict: str | None
    artifacts: Iterable[str] | None
    quality: float | None
    satisfaction: float | None
    insights: Iterable[str] | None
