"""Finding what later changed a statement, with no model."""

import itertools
import math

import numpy as np

from crux_memory.model.filters import Mask
from crux_memory.recall.evidence import cues
from crux_memory.recall.evidence.turns import Turns
from crux_memory.recall.index.table import Floats, Ints
from crux_memory.recall.text import traits, words

_SITTING_REACH = 10  # turns within which a change of mind need not say what it is about
_MOST_CHANGES, _MOST_READ = 2, 6
_READ_CHARACTERS = 400
_RARE_SHARE = 0.02  # a word that no more of the passages have ties two turns to one subject


def in_its_sitting(turns: Turns, row: int) -> list[int]:
    """The turns soon after one that open with something like "wait" or "actually"."""
    if turns.sitting.item(row) not in turns.sittings_with_a_change:
        return []
    found = []
    later: int = turns.after.item(row)
    for _ in range(_SITTING_REACH):
        if not later:
            break
        if later in turns.clear_cues and turns.may_change(row, later) and turns.takes_back(later):
            found.append(later)
        later = turns.after.item(later)
    return found[-_MOST_CHANGES:]


def at_any_time(turns: Turns, row: int) -> list[int]:
    """Later turns that sound like a change and share a rare word with this one."""
    index = turns.index
    own_terms = set(words.terms(words.split(turns.entry(row).content[:_READ_CHARACTERS])))
    rare_enough = -math.log(max(_RARE_SHARE, 4 / (index.total_passages + 4)))
    shared = turns.rows_with(sorted(own_terms - cues.change_terms()), by_rarity=True)
    likelihood = np.minimum(turns.change, 1) * np.minimum(shared / rare_enough, 2)
    candidates = turns.is_after(row) & (likelihood >= 1)
    if turns.has(row, traits.USER):
        candidates &= index.speaker == index.speaker[row]
    return list(itertools.islice(filter(turns.takes_back, _likeliest(turns, candidates, likelihood)), _MOST_CHANGES))


def in_the_topic(turns: Turns, query_terms: list[int]) -> list[int]:
    """The user's turns that tell of a change in what a query is about, as "we moved" does for where one lives."""
    terms = cues.changes_of_topic(set(query_terms))
    if not terms:
        return []
    has = turns.index.traits > 0
    is_short = np.minimum(1, 12 / (turns.index.length + 1))
    likelihood = is_short * (1 + 0.5 * has[:, traits.PERSONAL] + 0.5 * has[:, traits.NAMES] - 0.5 * has[:, traits.ASKS])
    candidates = turns.by_user & (turns.rows_with(sorted(terms)) > 0) & (likelihood >= 1)
    return _likeliest(turns, candidates, likelihood)[:_MOST_CHANGES]


def _likeliest(turns: Turns, candidates: Mask, likelihood: Floats) -> list[int]:
    """A few rows, the likeliest first, and of equals the latest."""
    rows = turns.in_order(candidates.nonzero()[0])
    return [int(row) for row in rows[np.argsort(likelihood[rows].round(1), kind="stable")[::-1][:_MOST_READ]]]


def later_statements(turns: Turns, after_row: int, query_terms: list[int], most: int) -> Ints:
    """What the user has said since a turn, or at any time with row 0: the likeliest to be news first."""
    index = turns.index
    is_wanted = turns.by_user & (index.length > 0)
    rows = turns.in_order((is_wanted & turns.is_after(after_row) if after_row else is_wanted).nonzero()[0])
    has = index.traits[rows] > 0
    on_topic = turns.rows_with(sorted(cues.changes_of_topic(set(query_terms))))[rows] > 0
    news = 2.0 * on_topic + np.minimum(turns.change[rows], 1) - 1.5 * has[:, traits.ASKS]
    news += 0.7 * has[:, traits.PERSONAL] + 0.7 * has[:, traits.NAMES] + 0.3 * has[:, traits.TIMELY]
    news += np.linspace(0, 0.5, len(rows))  # the later, the likelier to hold still
    for place in np.argsort(-news, kind="stable")[:_MOST_READ]:  # the first go in ahead of weak matches, so read them
        if turns.change.item(rows[place]) and not turns.takes_back(rows.item(place)):
            news[place] -= 1
    return rows[np.argsort(-news, kind="stable")[:most]]
