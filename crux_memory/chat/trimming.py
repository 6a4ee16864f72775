"""Fitting a tool loop that is by itself too large for the window."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from crux_memory.chat import stale_reasoning
from crux_memory.chat.sent_memory import name_of
from crux_memory.llm.reading import read_message
from crux_memory.llm.shapes import field, is_result, role_of, type_of, unwrapped
from crux_memory.support.times import system_clock

CUT_MARK = "… [cut to fit the window]"
#: The name for a loop that has all its rounds, though some results were cut before they were first sent.
ONLY_CUT = "cut"
_SHORTEST_RESULT = 50  # characters

Size = Callable[[Sequence[Any]], int]


class Trimmed(NamedTuple):
    messages: list[Any]
    #: Changes whenever more is left out, which changes what precedes the rest. It is "" if nothing is.
    name: str


def trimmed(replies: Sequence[Any], room: int, size: Size) -> Trimmed:
    """The latest rounds of calls and results that fit. Half go at a time, so that the next few extend the request."""
    kept: list[tuple[list[Any], int]] = []
    has_gap = False
    for whole in _rounds(replies):
        round = _shortened(whole, room, size)
        kept.append((round, size(round)))
        if sum(tokens for _, tokens in kept) > room:
            has_gap = True
            while len(kept) > 1 and sum(tokens for _, tokens in kept) > room // 2:
                del kept[0]
            kept = [one for one in kept if one[1] <= room]
    messages = [message for round, _ in kept for message in round]
    return Trimmed(messages, _name(kept[0][0] if kept else []) if has_gap else ONLY_CUT)


def _name(round: Sequence[Any]) -> str:
    unreasoned = stale_reasoning.without(round, lambda block: True)
    said = [message for raw in unreasoned for message in read_message(raw, system_clock())]
    return name_of(*(f"{message.answers} {message.content[:_SHORTEST_RESULT]}" for message in said))


def _rounds(replies: Sequence[Any]) -> list[list[Any]]:
    """Each round is what the model said at one go, and the results of its calls."""
    rounds: list[list[Any]] = []
    for message in replies:
        if not rounds or (_is_output(rounds[-1][-1]) and not _is_output(message)):
            rounds.append([])
        rounds[-1].append(message)
    return rounds


def _is_output(message: object) -> bool:
    return role_of(message) in ("tool", "user") or type_of(unwrapped(message)).endswith(("_output", "_response"))


def _shortened(round: list[Any], room: int, size: Size) -> list[Any]:
    """A round whose results are cut until it fits, if cutting can do that."""
    shorter, characters = round, 4 * room
    while size(shorter) > room and characters > _SHORTEST_RESULT:
        shorter = [_cut(unwrapped(message), characters) if _is_output(message) else message for message in round]
        characters = characters * 2 // 3
    return shorter


def _cut(value: Any, characters: int) -> Any:
    if isinstance(value, str):
        return value if len(value) <= characters else value[:characters] + CUT_MARK
    if isinstance(value, list):
        share = characters if any(map(is_result, value)) else characters // max(len(value), 1)
        return [_cut(item, max(share, _SHORTEST_RESULT)) for item in value]
    names = [name for name in ("content", "output", "text", "stdout", "stderr") if field(value, name) is not None]
    changes = {name: _cut(field(value, name), characters) for name in names}
    if isinstance(value, Mapping):
        return {**value, **changes}
    return value.model_copy(update=changes) if hasattr(value, "model_copy") else value
