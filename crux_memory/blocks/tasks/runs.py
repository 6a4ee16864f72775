"""Which of a task's moves are checks, and which are runs of the same one."""

from collections.abc import Sequence

import attrs

from crux_memory.blocks.tasks import comparing
from crux_memory.blocks.tasks import vocabulary as known
from crux_memory.blocks.tasks.moves import Move

#: How many other moves one is compared with, so that a long task costs no more for each step.
REACH = 50


def with_unflagged_failures(moves: Sequence[Move]) -> list[Move]:
    """Some tools give no exit code. Such a run failed if it complained, and a later run of it did not."""
    last_run = {move.key: move for move in moves}

    def reread(move: Move) -> Move:
        last = last_run[move.key]
        if not move.step.call or move.role in ("look", "edit") or last is move or move.has_failed:
            return move
        if last.has_passed and not move.output.reports_success and move.error and not last.error:
            return attrs.evolve(move, step=move.step.replace(outcome="failure"))
        return move

    return [reread(move) for move in moves]


class Runs:
    def __init__(self, moves: Sequence[Move]) -> None:
        self._last_run = {move.key: move for move in moves}
        #: For a command that failed and came back only as a variant, that variant.
        self._variants: dict[str, str] = {}
        failures = []
        for place, move in enumerate(moves):
            if move.has_failed and not move.was_not_applied and move.role != "edit":
                failures.append(move)
                later = () if self.is_run_again(move) else moves[place + 1 : place + REACH]
                if variant := next((run for run in later if comparing.is_variant(run, move)), None):
                    self._variants[move.key] = variant.key

        checks = [move for move in failures if self.is_run_again(move) or move.key in self._variants or _judges(move)]
        # A search that finds nothing fails too, so a step that looks is a check only where there is no other.
        if any(move.role != "look" for move in checks):
            checks = [move for move in checks if move.role != "look" or _judges(move)]
        self._names = {self.name_of(move) for move in checks}

    def name_of(self, run: Move) -> str:
        return self._variants.get(run.key, run.key)

    def is_run_again(self, move: Move) -> bool:
        return self._last_run[move.key] is not move

    def is_check(self, move: Move) -> bool:
        return move.role == "test" or self.name_of(move) in self._names


def _judges(failure: Move) -> bool:
    """Whether a step that failed is a check by its wording. "Skip the slow test" is an attempt, and no check."""
    if failure.role == "test":
        return True
    if failure.role == "look":
        return not failure.step.call and bool(known.JUDGING.search(failure.key))
    opening = failure.key if failure.is_command or known.RUNNING.search(failure.step.action) else failure.key.split()[0]
    return bool(known.JUDGING.search(opening)) and failure.key.split()[0] not in known.CHANGING
