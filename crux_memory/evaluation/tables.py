"""From a table of messages and a table of labelled questions to histories."""

import bisect
import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from crux_memory.blocks.items import Row, as_name, is_newest_first, rows_of
from crux_memory.errors import InvalidInput
from crux_memory.support.times import to_aware
from crux_memory.support.validation import check_name

#: Each field of a turn, and the columns that may hold it. The first that a row has is taken.
_TURN_COLUMNS = {
    "content": ("content",),
    "role": ("role",),
    "name": ("name", "speaker"),
    "thread": ("thread", "thread_id", "conversation_id", "session_id"),
    "at": ("at", "created_at", "timestamp", "sent_at", "date"),
}
_ONLY_HISTORY = "log"
#: One id in text such as "3, 5" or "['a', 'b']", which is how a list comes back from a CSV file.
_LISTED_ID = re.compile(r"""[^\s,;\[\]()'"]+""")


def histories_from(
    log: Iterable[Mapping[str, Any]], questions: Iterable[Mapping[str, Any]], *, by: str | None = None
) -> list[dict[str, Any]]:
    """Histories for `evaluate` and `tune`, from two DataFrames or lists of rows.

    `log` has `id` and `content`, and may have `role`, `name`, `at` and `thread`. `by` is its column that says whose
    history a row is. `questions` has `question`, and `evidence` as ids of the log. It may have `kind`, `at` and `by`.
    """
    turns_of: dict[str, list[Row]] = {}
    for number, row in enumerate(rows_of(log)):
        try:
            owner = _ONLY_HISTORY if by is None else _name(row, by)
            turns_of.setdefault(owner, []).append(_turn(row))
        except InvalidInput as error:
            raise InvalidInput(f"row {number} of the log: {error}") from None
    logs = {owner: _Log(owner, turns) for owner, turns in turns_of.items()}
    owners_of: dict[str, list[str]] = {}
    for owner, one in logs.items():
        for id in one.positions:
            owners_of.setdefault(id, []).append(owner)

    for number, row in enumerate(rows_of(questions)):
        try:
            ids = _evidence(row, owners_of)
            owners = [_name(row, by)] if by is not None and by in row else owners_of[ids[0]]
            if len(owners) > 1:
                raise InvalidInput(f"several histories have the id {ids[0]!r}, so the question needs its {by!r}")
            if owners[0] not in logs:
                raise InvalidInput(f"the log has no {by} {owners[0]!r}")
            logs[owners[0]].ask(row, ids)
        except InvalidInput as error:
            raise InvalidInput(f"row {number} of the questions: {error}") from None
    return [{"id": owner, "turns": one.turns, "questions": one.questions} for owner, one in logs.items()]


def _required(row: Row, column: str) -> Any:
    if column not in row:
        raise InvalidInput(f"it has no {column!r}; it has values for {list(row)!r:.200}")
    return row[column]


def _name(row: Row, column: str) -> str:
    return check_name(as_name(_required(row, column), column), column)


def _turn(row: Row) -> Row:
    _required(row, "content")
    turn: Row = {"id": _name(row, "id")}
    for field, columns in _TURN_COLUMNS.items():
        if values := [row[column] for column in columns if column in row]:
            turn[field] = values[0]
    return turn | {"at": to_aware(turn["at"], "at")} if "at" in turn else turn


def _evidence(row: Row, known: Mapping[str, object]) -> list[str]:
    given = _required(row, "evidence")
    if isinstance(given, str) and given not in known:
        given = _LISTED_ID.findall(given)
    listed = given if isinstance(given, list | tuple | set) else [given]
    ids = [check_name(as_name(id, "evidence"), "each id of evidence") for id in listed]
    if not ids:
        raise InvalidInput("its evidence is empty")
    if unknown := [id for id in ids if id not in known]:
        raise InvalidInput(f"the log has no id {unknown[0]!r}")
    return ids


class _Log:
    """One history, with its turns in time order."""

    def __init__(self, owner: str, turns: list[Row]) -> None:
        self._owner = owner
        self.questions: list[Row] = []
        dated = [turn for turn in turns if "at" in turn]
        times = [turn["at"] for turn in dated]
        if len(set(times)) > 1 and is_newest_first(times, [turn.get("role") for turn in dated]):
            turns, dated = turns[::-1], dated[::-1]
        if dated:
            latest = dated[0]["at"]
            for turn in turns:  # a turn with no time stays behind the one before it
                latest = turn.setdefault("at", latest)
            turns = sorted(turns, key=lambda turn: turn["at"])
        self.turns = turns
        self._times: list[datetime] = [turn["at"] for turn in turns if "at" in turn]
        self.positions: dict[str, int] = {}
        for position, turn in enumerate(turns):
            if self.positions.setdefault(turn["id"], position) != position:
                raise InvalidInput(
                    f"the history {owner!r} has the id {turn['id']!r} twice; if the log is of several users, name "
                    "their column in by="
                )

    def ask(self, row: Row, ids: list[str]) -> None:
        if strangers := [id for id in ids if id not in self.positions]:
            raise InvalidInput(f"the id {strangers[0]!r} is not in the history {self._owner!r}")
        evidence = [self.positions[id] for id in ids]
        after = row.get("after")
        if "at" in row:
            if not self._times:
                raise InvalidInput("it has an 'at', and the log has no times to set that against")
            after = bisect.bisect_right(self._times, to_aware(row["at"], "at"))
            if max(evidence) >= after:
                raise InvalidInput("it is asked before its evidence was said")
        asked = {"question": _required(row, "question"), "evidence": evidence, "kind": row.get("kind"), "after": after}
        self.questions.append({name: value for name, value in asked.items() if value is not None})
