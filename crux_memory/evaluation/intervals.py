"""95% intervals for a mean over questions.

The questions of one history share its turns, so they tend to pass or fail together. The history is therefore the unit:
the variance is the jackknife's, leaving out one history at a time, and one history alone gives no interval.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

#: Student's t at 97.5%, by degrees of freedom. Beyond these, a series gives it to two decimals.
_T = (12.706, 4.303, 3.182, 2.776, 2.571)
_TAIL = 0.025
_NO_VARIANCE = 1e-18


class Estimate(NamedTuple):
    """A mean and its 95% interval. The ends are None if the questions all come from one history."""

    mean: float
    low: float | None = None
    high: float | None = None


class _Spread(NamedTuple):
    mean: float
    variance: float
    histories: int
    t: float


def _spread(values: Sequence[float], histories: Sequence[str]) -> _Spread | None:
    sizes, totals = Counter(histories), defaultdict[str, float](float)
    if len(sizes) < 2:
        return None
    for history, value in zip(histories, values, strict=True):
        totals[history] += value
    mean, total, count = fmean(values), math.fsum(values), len(values)
    means_without = [(total - totals[history]) / (count - size) for history, size in sizes.items()]
    variance = (1 - 1 / len(sizes)) * sum((without - mean) ** 2 for without in means_without)
    # Where a few histories have most of the questions, there are in effect fewer histories.
    in_effect = count**2 / sum(size**2 for size in sizes.values())
    return _Spread(mean, variance, len(sizes), _t(max(round(in_effect) - 1, 1)))


def _t(freedom: int) -> float:
    return _T[freedom - 1] if freedom <= len(_T) else 1.96 + 2.372 / freedom + 2.823 / freedom**2 + 2.556 / freedom**3


def of_amounts(values: Sequence[float], histories: Sequence[str], least: float = -math.inf) -> Estimate:
    spread = _spread(values, histories)
    if spread is None:
        return Estimate(fmean(values))
    reach = spread.t * math.sqrt(spread.variance)
    return Estimate(spread.mean, max(spread.mean - reach, least), spread.mean + reach)


def of_shares(values: Sequence[float], histories: Sequence[str]) -> Estimate:
    """Wilson's interval, for as many independent questions as would give the same variance."""
    spread = _spread(values, histories)
    if spread is None:
        return Estimate(fmean(values))
    mean = spread.mean
    if spread.variance < _NO_VARIANCE:
        return _where_all_agree(spread, least=0)
    independent = min(mean * (1 - mean) / spread.variance, len(values))
    weight = spread.t**2 / independent
    centre = (mean + weight / 2) / (1 + weight)
    reach = math.sqrt(weight * mean * (1 - mean) + weight**2 / 4) / (1 + weight)
    return Estimate(mean, max(centre - reach, 0), min(centre + reach, 1))


def of_changes(changes: Sequence[float], histories: Sequence[str]) -> Estimate:
    """For the change in a share, question by question."""
    spread = _spread(changes, histories)
    if spread is None:
        return Estimate(fmean(changes))
    if spread.variance < _NO_VARIANCE:
        return _where_all_agree(spread, least=-1)
    # With few changes the variance comes out too small, so it is given that of one more gain and one more loss.
    reach = spread.t * math.sqrt(spread.variance + 2 / len(changes) ** 2)
    return Estimate(spread.mean, max(spread.mean - reach, -1), min(spread.mean + reach, 1))


def _where_all_agree(spread: _Spread, least: float) -> Estimate:
    """A few histories that agree prove little: a share of others, at either extreme, could have been missed."""
    unseen = 1 - _TAIL ** (1 / spread.histories)
    return Estimate(spread.mean, spread.mean - unseen * (spread.mean - least), spread.mean + unseen * (1 - spread.mean))
