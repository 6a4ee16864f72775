"""One step of a task."""

from typing import ClassVar, Literal, Self, TypedDict, get_args

from crux_memory.blocks.tasks.emotions import Emotion
from crux_memory.model.entries import Entry
from crux_memory.support.validation import check_number, check_text, one_of, optional_name

StepOutcome = Literal["success", "failure", "partial"]

check_emotion = one_of(None, *get_args(Emotion))
_check_step_outcome = one_of(None, *get_args(StepOutcome))


def optional_text(value: object, what: str) -> str | None:
    return None if value is None else check_text(value, what)


def optional_number(value: object, what: str, most: float = float("inf")) -> float | None:
    return None if value is None else check_number(value, what, 0, most)


class Step(Entry, frozen=True, kw_only=True):
    number: int = 0
    outcome: StepOutcome | None = None
    tool: str | None = None
    output: str | None = None
    reasoning: str | None = None
    latency_ms: float | None = None
    entropy: float | None = None
    emotion: Emotion | None = None  # as stated; the task's `journey` has what was detected
    call: str | None = None  # the id of the captured tool call that this is

    verbatim: ClassVar[tuple[str, ...]] = ("call",)

    @property
    def action(self) -> str:
        return self.content

    def checked(self) -> Self:
        _check_step_outcome(self.outcome, "outcome")
        check_emotion(self.emotion, "emotion")
        return (
            super()
            .checked()
            .replace(
                tool=optional_name(self.tool, "tool"),
                output=optional_text(self.output, "output"),
                reasoning=optional_text(self.reasoning, "reasoning"),
                latency_ms=optional_number(self.latency_ms, "latency_ms"),
                entropy=optional_number(self.entropy, "entropy"),
            )
        )


class StepFields(TypedDict, total=False):
    outcome: StepOutcome | None
    tool: str | None
    output: str | None
    reasoning: str | None
    latency_ms: float | None
    entropy: float | None
    emotion: Emotion | None
