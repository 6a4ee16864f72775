"""From ranked hits to offers: the most evidence for each token first, and each with what it must not be without."""

import heapq
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime

import attrs
import numpy as np

from crux_memory.model.entries import Entry, Hit
from crux_memory.model.offers import EXCERPT_CHARACTERS, Extent, Offered, Standing
from crux_memory.recall.evidence import changes, roles
from crux_memory.recall.evidence.need import Need
from crux_memory.recall.evidence.turns import Repeats, Turns
from crux_memory.recall.index.index import Index
from crux_memory.recall.ranking.lazy import lazy
from crux_memory.recall.text import traits
from crux_memory.support.times import day_text

#: An entry's worth is its score, with the best at this, less half the logarithm of its size.
_BEST_WORTH = 10
_SIZE_PENALTY = 0.5
#: A few hits whose own words match this many times better than the rest go first, whatever else the ranker weighs.
_CLEAR_LEAD, _FEW = 1.5, 2
LEAST_SHARE = 0.15  # of the best score; a hit below that is noise
_LEADING = 2  # so many of the best hits get all that completes them
#: The worth of what completes a leading hit, as a share of the hit's own.
_ANSWER_SHARE, _REPLY_SHARE, _LATER_TURN_SHARE, _NEWS_SHARE = 0.9, 0.7, 0.55, 0.55
_LATER_TURNS, _EARLY_NEWS, _STATEMENTS = 6, 2, 200
_MOST_OF_A_PATTERN = 2
_LAST_SITTING_TURNS, _SHORTEST_SITTING = 200, 4


class Arranger:
    """Serves one prompt. Its methods are called with the index locked, which may have changed in between."""

    def __init__(self, need: Need, local: Callable[[datetime], datetime], *, sees_all: bool) -> None:
        """Unless it `sees_all`, it offers only the hits that it is given."""
        self._need, self._local, self._sees_all = need, local, sees_all
        self._best_score = 0.0
        self._earliest_leader: Hit[Entry] | None = None
        self._offered: set[object] = set()
        self._patterns = Counter[object]()
        #: The assistant's "I don't know"s and their questions, which come last of all.
        self.blanks: list[Offered] = []

    def is_worth_showing(self, hit: Hit[Entry]) -> bool:
        return hit.score > 0 and hit.score >= LEAST_SHARE * self._best_score

    def matches(self, index: Index, hits: Sequence[Hit[Entry]]) -> list[Offered]:
        """The offers for the next run of hits."""
        if not index.count:  # it was emptied a moment ago
            return []
        rows = _rows_of(index, hits)
        by_row = {row: hit for row, hit in zip(rows, hits, strict=True) if row}
        view = _View(Turns(index, {row: hit.entry for row, hit in by_row.items()}), by_row, self._need, self._local)
        view.notice_repeats(by_row)
        is_first_run, turns = not self._best_score, view.turns
        singled_out = _singled_out(hits) if is_first_run else set()
        worthy: list[tuple[float, int]] = []
        for row, hit in by_row.items():
            if turns.is_a_blank(row):
                self.blanks += self._new(view, [row], "background", roles.BLANK)
                continue
            self._best_score = self._best_score or hit.score
            if self.is_worth_showing(hit) and not turns.says_nothing(row):
                share = hit.score / self._best_score
                if hit.entry.content in singled_out and turns.has(row, traits.USER):
                    share = 1 + share / 10
                worthy.append((_BEST_WORTH * share, row))

        leaders = list({turns.key(row): (worth, row) for worth, row in reversed(worthy)}.values())
        leaders = sorted(leaders, reverse=True)[:_LEADING] if is_first_run and self._sees_all else []
        if leaders:
            view.leaders = {view.standing_for(row) for _, row in leaders}
            self._earliest_leader = by_row[min((row for _, row in leaders), key=index.at.item)]
            worthy += self._completions(view, leaders)
        worthy.sort(key=lambda pair: _SIZE_PENALTY * math.log(view.size(pair[1])) - pair[0])
        offers = self._new(view, [row for _, row in worthy], "match")
        unknown = [Offered(hit) for row, hit in zip(rows, hits, strict=True) if not row and hit.score]
        return unknown + offers  # an overriding `recall` may give hits that the index does not hold

    def _completions(self, view: "_View", leaders: Sequence[tuple[float, int]]) -> list[tuple[float, int]]:
        turns, found = view.turns, []
        for worth, row in leaders:
            later = row = view.standing_for(row)
            if reply := turns.reply_to(row):
                found.append((worth * (_ANSWER_SHARE if turns.has(row, traits.ASKS) else _REPLY_SHARE), reply))
                view.roles[reply] = roles.REPLY
            for _ in range(_LATER_TURNS):
                later = turns.after.item(later)
                if later and turns.has(later, traits.USER) and turns.is_terse(later):
                    found.append((worth * _LATER_TURN_SHARE, later))
                    view.roles.setdefault(later, roles.FOLLOW_UP)
        if self._need.allowance is None:
            news = changes.later_statements(turns, leaders[0][1], self._need.terms, _EARLY_NEWS)
            found += [(_BEST_WORTH * _NEWS_SHARE, row) for row in news.tolist()]
            view.roles = dict.fromkeys(news.tolist(), roles.NEWS) | view.roles
        return [(worth, row) for worth, row in found if not turns.is_a_blank(row) and not turns.says_nothing(row)]

    def statements(self, index: Index) -> list[Offered]:
        """What the user has said since the best matches; or, with no match, at any time."""
        leader = self._earliest_leader
        if not self._sees_all or not index.count:
            return []
        view = _View(Turns(index, {}), {}, self._need, self._local)
        (after_row,) = _rows_of(index, [leader]) if leader else [0]
        rows = changes.later_statements(view.turns, after_row, self._need.terms, _STATEMENTS).tolist()
        view.notice_repeats(rows)
        wanted = [row for row in rows if not view.turns.is_a_blank(row)]
        if leader:
            return self._new(view, wanted, "match", roles.NEWS)
        return self._new(view, wanted, "background", roles.STATEMENT)

    def last_sitting(self, index: Index) -> list[Offered]:
        """Newest first. A sitting that has barely begun is no answer, so the one before it comes too."""
        if not index.count:
            return []
        view, rows = _View(Turns(index, {}), {}, self._need, self._local), list[int]()
        turns, unseen = view.turns, index.alive.copy()
        while unseen.any() and len(rows) < _SHORTEST_SITTING:
            latest = turns.in_order((unseen & (index.at == index.at[unseen].max())).nonzero()[0])[-1]
            sitting = unseen & (turns.sitting == turns.sitting[latest])
            rows += turns.in_order(sitting.nonzero()[0])[::-1][:_LAST_SITTING_TURNS].tolist()
            unseen &= ~sitting
            if index.newest - index.at[latest] > 0 and len(rows) > 1:
                break
        view.notice_repeats(rows)
        return self._new(view, rows, "background" if self._need.only_resumes else "match", roles.RESUMED)

    def _new(self, view: "_View", rows: Iterable[int], standing: Standing, reason: str = "") -> list[Offered]:
        offers = []
        for row in rows:
            key = view.turns.key(row)
            if key not in self._offered:
                self._offered.add(key)
                if pattern := view.turns.pattern(row):
                    self._patterns[pattern] += 1
                    if self._patterns[pattern] > _MOST_OF_A_PATTERN:
                        continue
                offers.append(view.offered(row, standing, reason, with_needs=self._sees_all))
        return offers


def _singled_out(hits: Sequence[Hit[Entry]]) -> set[str]:
    """The texts that match by their own words far better than all the rest, if there are only a few."""
    by_text = {hit.entry.content: hit.reasons.get("words", 0.0) for hit in reversed(hits)}
    best = heapq.nlargest(_FEW + 1, [*by_text.values(), 0.0])
    bar = min((score for score, lower in itertools.pairwise(best) if score > _CLEAR_LEAD * lower), default=math.inf)
    return {text for text, score in by_text.items() if score >= bar}


def _rows_of(index: Index, hits: Sequence[Hit[Entry]]) -> list[int]:
    versions = np.array([hit.version for hit in hits], np.int64)
    rows = np.minimum(index.version.searchsorted(versions), len(index.version) - 1)
    return (rows * ((index.version[rows] == versions) & index.alive[rows])).tolist()  # type: ignore[no-any-return]


class _View:
    """Turns rows into offers."""

    def __init__(self, turns: Turns, hits: dict[int, Hit[Entry]], need: Need, local: Callable[[datetime], datetime]):
        self.turns, self._hits, self._need, self._local = turns, hits, need, local
        self.leaders: set[int] = set()
        #: Why the rows that complete the leaders are offered.
        self.roles: dict[int, str] = {}
        self._changes: dict[int, list[int]] = {}
        #: For each turn that is known to be repeated, by its key: how often, and its last row.
        self._repeats: dict[object, Repeats] = {}

    def notice_repeats(self, rows: Iterable[int]) -> None:
        """Count in full those that occur twice among `rows`. Equal turns rank alike, so that finds nearly all."""
        seen = Counter[object]()
        for row in rows:
            key = self.turns.key(row)
            seen[key] += 1
            if seen[key] == 2:
                self._repeats[key] = self.turns.repeats(row)

    def standing_for(self, row: int) -> int:
        """The row that is shown for a turn: itself, or its last repeat."""
        return self._repeats_of(row).last_row if self._repeats else row

    def _repeats_of(self, row: int) -> Repeats:
        return self._repeats.get(self.turns.key(row)) or Repeats(1, row)

    def size(self, row: int) -> int:
        is_long = self.turns.index.passages.item(row) > 1
        return 20 + (EXCERPT_CHARACTERS if is_long else len(self.turns.entry(row).content))

    def offered(self, row: int, standing: Standing, reason: str, *, with_needs: bool) -> Offered:
        shown = self.standing_for(row)
        needs = self._needs(shown) if with_needs and not self._stands_alone(shown) else ()
        extent: Extent = "growing" if self._need.allowance is None else "brief"
        if not reason and row not in self._hits:
            reason = self.roles.get(row, "")
        elif not reason and shown not in self._hits:
            reason = roles.LAST_REPEAT
        return self._turn(shown, reason, extent, standing, needs, like=row)

    def _stands_alone(self, row: int) -> bool:
        """Whether there is plainly nothing that a turn needs beside it, as for most there is not."""
        turns = self.turns
        if turns.index.count == 1:
            return True
        may_be_changed = self._changes_in_the_topic or turns.sitting.item(row) in turns.sittings_with_a_change
        return not (may_be_changed or row in self.leaders or turns.is_terse(row) or turns.own_answer(row))

    def _needs(self, row: int) -> tuple[Offered, ...]:
        turns, is_leader = self.turns, row in self.leaders
        question = turns.prompted_by(row) if is_leader or turns.is_terse(row) else 0
        later = changes.in_its_sitting(turns, row)
        for statement in self.leaders & {row, question}:
            later += self._changes_of(statement)
        if row in self._hits or is_leader:
            later += [change for change in self._changes_in_the_topic if turns.may_change(row, change)]

        # Each row comes with the part that it plays.
        whole = {turns.own_answer(row): roles.OWN_ANSWER, turns.taken_back_by(row): roles.TAKEN_BACK}
        questions = dict.fromkeys(turns.leading_up_to(row), roles.LEADS_UP) if question else {}
        if question in questions:
            questions[question] = roles.QUESTION
        for change in later:
            whole[change] = roles.CHANGE
            whole.setdefault(turns.taken_back_by(change), roles.AROUND_A_CHANGE)
            for asked in turns.leading_up_to(change)[:1] if turns.is_terse(change) else ():
                questions.setdefault(asked, roles.AROUND_A_CHANGE)
            if (reply := turns.reply_to(change)) and turns.has(reply, traits.ASSISTANT) and turns.is_terse(reply):
                whole.setdefault(reply, roles.AROUND_A_CHANGE)
        if not (questions or any(whole)):
            return ()
        if question in whole:
            whole[question] = roles.QUESTION
        needs = [self._turn(one, role, "ending") for one, role in questions.items() if one not in (0, row)]
        return (*needs, *(self._turn(one, role) for one, role in whole.items() if one not in (0, row)))

    @lazy
    def _changes_in_the_topic(self) -> list[int]:
        return changes.in_the_topic(self.turns, self._need.terms)

    def _changes_of(self, leader: int) -> list[int]:
        if leader not in self._changes:
            self._changes[leader] = changes.at_any_time(self.turns, leader)
        return self._changes[leader]

    def _turn(
        self,
        row: int,
        reason: str,
        extent: Extent = "growing",
        standing: Standing = "match",
        needs: tuple[Offered, ...] = (),
        like: int = 0,
    ) -> Offered:
        """`like` is a repeat of it whose hit it takes over."""
        turns, index = self.turns, self.turns.index
        hit = self._hits.get(row) or self._unranked_hit(row, self._hits.get(like))
        count, last = self._repeats_of(row) if self._repeats else (1, row)
        note = f"{count} times, last on {day_text(self._local(hit.entry.at))}" if count > 1 and last == row else ""
        is_turn = index.is_dialogue and turns.has(row, traits.TURN)
        follows = index.tick.item(turns.before.item(row)) if is_turn else None
        return Offered(hit, standing, needs, note, extent, follows, reason)

    def _unranked_hit(self, row: int, of_its_repeat: Hit[Entry] | None) -> Hit[Entry]:
        index, entry = self.turns.index, self.turns.entry(row)
        written, version = index.tick.item(row), index.version.item(row)
        if of_its_repeat:
            return attrs.evolve(of_its_repeat, entry=entry, written=written, version=version)
        is_long = index.passages.item(row) > 1
        return Hit(entry, 0.0, {}, 0 if is_long else None, written, version)
