"""Which changes a task's checks bore out, and which they refuted.

A check is a step that failed and was run again, or one that is known to be a test. The changes between two runs of a
check get the credit or the blame for the second.
"""

import bisect
from collections.abc import Iterable, Sequence

import attrs

from crux_memory.blocks.tasks import comparing
from crux_memory.blocks.tasks import vocabulary as known
from crux_memory.blocks.tasks.moves import Move, moves_in, without_old_text, words
from crux_memory.blocks.tasks.runs import REACH, Runs, with_unflagged_failures
from crux_memory.blocks.tasks.steps import Step

_MOST_BLAMED_UNTESTED = 2  # more changes than this before a check's first run are the work itself, and not a guess


@attrs.frozen
class Recovery:
    failure: Move
    fix: Sequence[Move]


@attrs.frozen
class Findings:
    moves: Sequence[Move]
    #: The changes that worked, in order.
    fix: Sequence[Move]
    #: Each attempt that did not work, with the run that showed it. That may be the attempt itself.
    refuted: Sequence[tuple[Sequence[Move], Move]]
    recoveries: Sequence[Recovery]
    #: The checks that failed and then passed, with no change between.
    flaky: Sequence[Move]


@attrs.define
class _Check:
    last_run: Move
    #: How many changes had been made by then.
    changes_seen: int
    #: The changes that altered its error, each with the run after them. They count only if it passes in the end.
    progress: list[tuple[Recovery, Move]] = attrs.Factory(list)
    #: What its last pass was put down to.
    credited: Sequence[Recovery] = ()


def findings(steps: Sequence[Step], goal: str, *, succeeded: bool) -> Findings:
    return _Judge(with_unflagged_failures(list(moves_in(steps))), goal).judge(succeeded)


class _Judge:
    """Goes through a task's moves once, in order."""

    def __init__(self, moves: Sequence[Move], goal: str) -> None:
        self._moves, self._goal = moves, words(goal)
        self._place = {move: place for place, move in enumerate(moves)}
        self._runs = Runs(moves)
        self._checks: dict[str, _Check] = {}
        self._changes: list[Move] = []
        self._undone: set[Move] = set()
        #: The moves that seemed to take back an attempt at a check which was failing before that too.
        self._retreats: set[Move] = set()
        self._replaced: set[Move] = set()
        #: By change, the run that refuted it.
        self._refuted: dict[Move, Move] = {}
        #: The changes that came before a failure which they may not have caused.
        self._suspects: dict[Move, Move] = {}
        self._recoveries: list[Recovery] = []
        self._flaky: list[Move] = []

    def judge(self, succeeded: bool) -> Findings:
        for move in self._moves:
            if move.was_not_applied:
                continue
            if self._runs.is_check(move):
                self._run(move)
            elif move.role == "look" or comparing.is_housekeeping(move):
                continue
            elif move.has_failed:
                self._refuted[move] = move
            else:
                self._change(move)
        closing = self._closing_changes() if succeeded else []
        return self._findings(closing)

    def _change(self, move: Move) -> None:
        earlier = [one for one in self._changes[-REACH:] if one not in self._undone]
        if undone := comparing.undone_by(move, earlier):
            self._undone.update([*undone, move])
            if all(one in self._refuted for one in undone):
                self._retreats.add(move)
        else:
            self._replaced.update(one for one in earlier if comparing.replaces(move, one))
            if earlier and known.INSTEAD.search(move.key) and not move.path:
                self._replaced.add(earlier[-1])
        self._changes.append(move)

    def _standing(self, changes: Sequence[Move]) -> list[Move]:
        standing = [move for move in changes if move not in self._undone]
        return [move for move in standing if not comparing.may_be_looking(move)] or standing

    def _earlier_runs(self, run: Move) -> _Check | None:
        check = self._checks.pop(self._runs.name_of(run), None)
        if check or not run.runner:
            return check
        for key in list(self._checks)[: -REACH - 1 : -1]:
            failure = self._checks[key].last_run
            fails_alike = run.has_failed and comparing.is_same_error(run, failure)
            may_stand_in = fails_alike or not self._runs.is_run_again(failure)
            if failure.has_failed and may_stand_in and comparing.covers(run, failure):
                return self._checks.pop(key)
        return None

    def _run(self, run: Move) -> None:
        if not (run.has_failed or run.step.outcome or run.step.output):
            return
        has_failed = run.has_failed or run.step.outcome == "partial"
        check = self._earlier_runs(run)
        between = self._changes[max(check.changes_seen if check else 0, len(self._changes) - REACH) :]
        before = check.last_run if check else None
        check = check or _Check(run, 0)
        if before and (before.has_failed or before.step.outcome == "partial"):
            if has_failed:
                self._failed_again(check, run, self._standing(between))
            else:
                self._recovered(check, run, between)
        elif has_failed:
            self._first_failure(check, run, self._standing(between))
        check.last_run, check.changes_seen = run, len(self._changes)
        self._checks[self._runs.name_of(run)] = check

    def _first_failure(self, check: _Check, run: Move, changes: Sequence[Move]) -> None:
        if not changes and check.credited and comparing.is_same_error(check.credited[-1].failure, run):
            lucky = check.credited[-1]  # the error is back by itself, so the pass was luck
            self._recoveries = [recovery for recovery in self._recoveries if recovery is not lucky]
            self._refuted.update(dict.fromkeys(lucky.fix, run))
        tried = [move for move in changes if not self._is_groundwork(move)]
        if len(tried) <= _MOST_BLAMED_UNTESTED:
            self._suspects.update({move: run for move in tried if move not in self._suspects})

    def _is_groundwork(self, move: Move) -> bool:
        """Whether a change is what the goal asks for, or a test that is meant to fail at first."""
        said = words(move.key)
        is_the_goal = len(said & self._goal) > max(1, 0.6 * len(said))
        return is_the_goal or bool(known.NEW_TEST.search(move.new or move.key))

    def _failed_again(self, check: _Check, run: Move, changes: Sequence[Move]) -> None:
        for place, (earlier, after) in enumerate(check.progress):
            if comparing.is_same_error(earlier.failure, run) and not comparing.is_same_error(after, run):
                for lost, shown_by in check.progress[place:]:  # an old error is back, so nothing was gained
                    self._refuted.update(dict.fromkeys(lost.fix, shown_by))
                del check.progress[place:]
                self._refuted.update(dict.fromkeys(changes, run))
                return
        is_partly_fixed = not run.has_failed and check.last_run.has_failed
        if changes and (is_partly_fixed or comparing.is_progress(check.last_run, run, changes)):
            check.progress = [*check.progress[-REACH:], (Recovery(check.last_run, changes), run)]
        else:
            self._refuted.update({move: run for move in changes if move not in self._refuted})

    def _recovered(self, check: _Check, run: Move, between: Sequence[Move]) -> None:
        failure, changes = check.last_run, self._standing(between)
        # Another check may have refuted some of them. If it refuted all, they were meant for this one.
        changes = [move for move in changes if move not in self._refuted] or changes
        if not changes:  # going back to a state that failed cannot pass, so such a move did more than that
            changes = [move for move in between if move in self._retreats and move.role != "edit"]
            self._undone.difference_update(changes)
        start, end = self._place[failure] + 1, self._place[run]
        passed_over = self._moves[max(start, end - REACH) : end]
        chores = [move for move in passed_over if comparing.is_housekeeping(move) and not move.has_failed]
        if not between and chores:
            changes = chores  # nothing else explains it, as when a file had not been committed
        elif not between and words(run.key) > words(failure.key):
            changes = [run]  # what was added to the command is the fix
            if run.role != "test":
                self._refuted[failure] = failure
        elif not between and all(move.step.tool or move.role == "test" for move in passed_over):
            # A step with no tool only reads as looking, so with one of those it is not sure that nothing changed.
            self._flaky.append(failure)
            for doubts in (self._refuted, self._suspects):  # a run that may fail by chance refutes nothing
                for move in [move for move in self._changes[-REACH:] if doubts.get(move) is failure]:
                    del doubts[move]

        if changes and all(map(comparing.puts_into_effect, changes)):
            changes = [*self._acquit_pending(failure), *changes]

        credited = []
        for earlier, after in [*check.progress, (Recovery(failure, changes), None)]:
            kept = [move for move in earlier.fix if move not in self._undone and move not in self._replaced]
            if after:
                self._refuted.update({move: after for move in earlier.fix if move not in kept})
            if kept:
                credited.append(Recovery(earlier.failure, kept))
        self._recoveries += credited
        check.progress, check.credited = [], credited
        if run.role == "act" and not known.JUDGING.search(run.key) and self._serves_another_check(failure):
            self._changes.append(run)

    def _acquit_pending(self, failure: Move) -> list[Move]:
        """Take back the blame for the changes that a run refuted before they were in effect, and return them.

        A renewed certificate fails the same check until the server is reloaded.
        """
        blamed = [move for move in self._changes[-REACH:] if self._refuted.get(move) is failure]
        if blamed and comparing.puts_into_effect(blamed[-1]):  # they had their chance
            return []
        pending = [move for move in self._standing(blamed) if move not in self._replaced]
        for move in pending:
            del self._refuted[move]
        return pending

    def _serves_another_check(self, failure: Move) -> bool:
        """Whether a command was first tried while a check was failing, as an install is that a test needs."""
        waiting = (check.last_run for check in self._checks.values())
        return any(run.has_failed and self._place[run] < self._place[failure] for run in waiting)

    def _closing_changes(self) -> list[Move]:
        """Where no check saw the fix, the task's success vouches for the changes after its last failure."""
        failures = [run for run in self._refuted.values() if run in self._refuted]
        failures += [check.last_run for check in self._checks.values() if check.last_run.has_failed]
        if self._recoveries or self._flaky:
            return []
        failure = max(failures, key=self._place.__getitem__, default=None)
        start = self._place[failure] if failure else -1
        passes = [move for move in self._moves[start + 1 :] if move.has_passed]
        tests = [move for move in passes if move.role == "test" and self._changes and self._is_after_a_change(move)]
        end = self._place[(tests or passes or self._moves)[-1]] if self._moves else 0
        changes = self._standing([move for move in self._changes if start < self._place[move] <= end])
        changes = [move for move in changes if move not in self._refuted and move not in self._suspects]
        if failure:
            changes = [move for move in changes if move not in self._replaced]
        if failure and changes:
            self._recoveries.append(Recovery(failure, changes))
        return changes

    def _is_after_a_change(self, move: Move) -> bool:
        return self._place[move] > self._place[self._changes[0]]

    def _findings(self, closing: Sequence[Move]) -> Findings:
        recoveries = [
            Recovery(recovery.failure, kept)
            for recovery in self._recoveries
            if (kept := [move for move in recovery.fix if move not in self._undone])
        ]
        credited = {*closing, *(move for recovery in recoveries for move in recovery.fix)}
        fix = {move.key: move for move in sorted(credited, key=self._place.__getitem__)}
        blamed = {move: run for move, run in self._suspects.items() if self._was_an_attempt(move, run)} | self._refuted
        last_fixes = list(fix.values())[-REACH:]
        attempts: dict[Move, list[Move]] = {}
        for move in sorted(blamed, key=self._place.__getitem__):
            is_explained = blamed[move] is not move or not comparing.is_only_run(move)
            has_stand_in = any(comparing.is_alternative(move, other) for other in last_fixes)
            if move.key not in fix and (is_explained or has_stand_in):
                attempts.setdefault(blamed[move], []).append(move)
        refuted = [([move for move in moves if move is not run] or moves, run) for run, moves in attempts.items()]
        # An edit that overwrites a refuted one must not quote that among what worked.
        spoilt = {move.path for move in blamed if move.path and move.key not in fix}

        def shown(moves: Iterable[Move]) -> list[Move]:
            ordered = sorted(moves, key=self._place.__getitem__)
            return [without_old_text(move) if move.path in spoilt else move for move in ordered]

        recoveries = [Recovery(recovery.failure, shown(recovery.fix)) for recovery in recoveries]
        return Findings(self._moves, shown(fix.values()), refuted, recoveries, self._flaky)

    def _was_an_attempt(self, move: Move, run: Move) -> bool:
        """Whether a change before a check's first failure was a try at passing it, and not a preparation for it."""
        if move in self._undone or move in self._replaced:
            return True
        if move.role == "edit":  # if a command alone mended things, the fault did not lie in the code
            fixes = [fix for recovery in self._recoveries for fix in recovery.fix]
            return not fixes or any(fix.role == "edit" for fix in fixes)
        if move.is_command and move.step.call:  # such as installing the project, to run its tests at all
            return False
        if run.role == "test" or known.JUDGING.search(run.key):
            return True
        following = bisect.bisect(self._changes, self._place[run], key=self._place.__getitem__)
        return any(comparing.is_alternative(move, other) for other in self._changes[following : following + 1])
