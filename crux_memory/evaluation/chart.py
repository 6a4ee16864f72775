"""Where things go in the chart of evidence against tokens. A template draws it as SVG."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from crux_memory.evaluation.intervals import Estimate

_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 470, 14, 234
_LINE_HEIGHT = 17
_MOST_POINTS = (_BOTTOM - _TOP) // _LINE_HEIGHT + 1  # as many as there is room to label
_GRAIN = 4  # questions within so many pixels share a dot, so that the drawing's size has a bound


class Point(NamedTuple):
    name: str
    #: Its place among the given points, which decides its colour.
    number: int
    tokens: float
    share: float
    x: float
    y: float
    #: The heights of its interval's ends, if it has one.
    ends: tuple[float, ...]
    label_y: float = 0


class Chart(NamedTuple):
    points: list[Point]
    #: The x, y and radius of a dot for the questions that lie there.
    dots: list[tuple[float, float, float]]
    #: A value and its position.
    x_ticks: list[tuple[int, float]]
    y_ticks: list[tuple[float, float]]
    #: How many points there was no room for.
    left_out: int
    frame: tuple[int, int, int, int] = (_LEFT, _RIGHT, _TOP, _BOTTOM)


def plot(means: Sequence[tuple[object, Estimate, Estimate]], questions: Sequence[tuple[int, float]] = ()) -> Chart:
    """`means` has a name, the tokens and the share of evidence for each point; `questions`, those two for each dot."""
    most = max(1, *(tokens.mean for _, tokens, _ in means), *(tokens for tokens, _ in questions))
    step = _round_step(most / 5)
    end = math.ceil(most / step) * step

    def x_of(tokens: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * tokens / end, 1)

    def y_of(share: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * share, 1)

    points = []
    for number, (name, tokens, share) in enumerate(means[:_MOST_POINTS]):
        ends = tuple(y_of(bound) for bound in (share.low, share.high) if bound is not None)
        points.append(Point(str(name), number, tokens.mean, share.mean, x_of(tokens.mean), y_of(share.mean), ends))
    crowds = Counter((round(x_of(tokens) / _GRAIN) * _GRAIN, round(y_of(share))) for tokens, share in questions)
    return Chart(
        points=_with_labels_apart(points),
        dots=[(x, y, round(min(2 * math.sqrt(count), 9), 1)) for (x, y), count in crowds.items()],
        x_ticks=[(tokens, x_of(tokens)) for tokens in range(0, end + 1, step)],
        y_ticks=[(quarter / 4, y_of(quarter / 4)) for quarter in range(5)],
        left_out=len(means) - len(points),
    )


def _round_step(least: float) -> int:
    """The next of 1, 2, 5, 10, 20 and so on."""
    power: int = 10 ** max(math.floor(math.log10(least)), 0)
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)


def _with_labels_apart(points: Sequence[Point]) -> list[Point]:
    """Each label is level with its point, unless it must give way to the one above or leave room for those below."""
    placed: list[Point] = []
    for point in sorted(points, key=lambda point: point.y):
        highest = placed[-1].label_y + _LINE_HEIGHT if placed else _TOP
        lowest = _BOTTOM - _LINE_HEIGHT * (len(points) - len(placed) - 1)
        placed.append(point._replace(label_y=min(max(point.y, highest), lowest)))
    return placed
