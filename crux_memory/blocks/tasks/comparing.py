"""How one move bears on another: as the same check, as progress, or as its undoing."""

import re
from collections.abc import Sequence

from crux_memory.blocks.tasks import vocabulary as known
from crux_memory.blocks.tasks.moves import Move, words
from crux_memory.blocks.tasks.outputs import error_key

_CODE_NAME = re.compile(r"['\"`](\w+)['\"`]|(\w+)\(|\b(\w+_\w+)")
_BROKEN_SOURCE = re.compile(r"syntax ?error|indentationerror", re.IGNORECASE)


def covers(run: Move, failure: Move) -> bool:
    """Whether a test run with other arguments stands for one that failed, as the whole suite does for one file."""
    if not run.runner or run.runner != failure.runner:
        return False
    ours, theirs = (_targets(move) for move in (run, failure))
    if not ours:
        return True
    is_wider = any(target.startswith(wider) for target in theirs for wider in ours)
    return is_wider or any(target in line for target in ours for line in failure.output.lines)


def is_variant(run: Move, failure: Move) -> bool:
    """Whether a command is one that failed, with some words more or fewer."""
    fewer, more = sorted((words(run.key), words(failure.key)), key=len)
    return (
        run.is_command and failure.is_command and run.role == failure.role == "act" and len(fewer) > 1 and fewer <= more
    )


def is_only_run(move: Move) -> bool:
    """Whether a step reads as running something, which may fail for any reason, and not as an idea being tried."""
    return bool(move.step.call or known.RUNNING.search(move.step.action))


def is_housekeeping(move: Move) -> bool:
    return move.role != "edit" and bool(known.HOUSEKEEPING.search(move.key))


def puts_into_effect(move: Move) -> bool:
    """Whether a step is a reload, a restart or the like, which an earlier change may have been waiting for."""
    return move.role == "act" and bool(known.TAKING_EFFECT.search(move.key.replace("_", " ")))


def _targets(run: Move) -> list[str]:
    arguments = run.key.lower().partition(run.runner.lower())[2].split()
    return [argument for argument in arguments if not argument.startswith("-")]


def is_same_error(one: Move, other: Move) -> bool:
    return error_key(one.error) == error_key(other.error)


def is_progress(before: Move, after: Move, changes: Sequence[Move]) -> bool:
    """Whether a check that still fails has got further for these changes."""
    counts = before.output.failed_count, after.output.failed_count
    if counts[0] and counts[1] and counts[0] != counts[1] and is_same_error(before, after):
        return counts[1] < counts[0]
    if not before.error or not after.error or is_same_error(before, after):
        return False
    tests = before.output.failed_tests
    if "assert" in before.error.lower() and tests and tests <= after.output.failed_tests:
        return False  # the same test is wrong in another way
    return not _is_caused_by(after, before, changes)


def _is_caused_by(failure: Move, before: Move, changes: Sequence[Move]) -> bool:
    """Whether the new error is about something that the changes brought in."""
    if _BROKEN_SOURCE.search(failure.error) and not _BROKEN_SOURCE.search(before.error):
        return True
    named = {name.lower() for groups in _CODE_NAME.findall(failure.error) for name in groups if name}
    brought = {word for change in changes for word in words(change.new or change.key) - words(change.old)}
    return bool(named & brought - words(before.error))


def undone_by(move: Move, earlier: Sequence[Move]) -> list[Move]:
    """The earlier changes that a move takes back. Rolling back what the task never did is a change like any other."""
    if move.path:
        return [one for one in earlier if one.path == move.path and (one.old, one.new) == (move.new, move.old)]
    if known.UNDO.search(move.key):
        named = words(known.UNDO.sub("", move.key))
        if not named:
            return [one for one in earlier if one.role == "edit"] if move.key.startswith("git") else list(earlier[-1:])
        if move.key.startswith("git"):
            return [one for one in earlier if named <= words(one.text)]
        return [one for one in earlier if 2 * len(named & words(one.text)) >= len(named)][-1:]
    if known.REMOVAL.search(move.key):
        named = words(known.REMOVAL.sub("", move.key)) - {"y"}
        return [one for one in earlier if named and known.ADDITION.search(one.key) and named <= words(one.key)]
    return []


def replaces(move: Move, earlier: Move) -> bool:
    """Whether a change overwrites an earlier one, or sets the same thing to another value."""
    if move.path or earlier.path:
        is_rewritten = bool(earlier.new) and earlier.new in move.old and earlier.new not in move.new
        return move.path == earlier.path and (is_rewritten or (bool(move.old) and move.old == earlier.old))
    return move.key != earlier.key and move.key_without_numbers == earlier.key_without_numbers


def is_alternative(one: Move, other: Move) -> bool:
    """Whether two changes read as two tries at one thing, as "Use floats" and "Use integers" do."""
    if one.is_command and other.is_command:
        return bool(words(one.key) & words(other.key))
    return one.text.lower().split()[:1] == other.text.lower().split()[:1] or bool(known.INSTEAD.search(other.key))


def may_be_looking(move: Move) -> bool:
    """A step that nothing identifies, and that gave back a lot, more likely fetched something than changed it."""
    if move.role != "act":
        return False
    if move.is_command:
        return bool(re.match(r"(?:python[\d.]*|node) (?:-c|-e)\b", move.key))
    return len(move.output.lines) > 4 and not known.CHANGING & words(move.text.replace("_", " "))
