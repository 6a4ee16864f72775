"""A namespace's conversations, and each of them from the top."""

import bisect
from collections.abc import Sequence
from datetime import date

from crux_memory.errors import InvalidInput, NotFound
from crux_memory.inspector.visit import PAGE_SIZE, Values, Visit, page_of
from crux_memory.model.entries import Entry
from crux_memory.recall.index.rosters import Member

_UNNAMED = "Messages with no thread"
_TURNS_AROUND = 3  # on each side


def threads(visit: Visit) -> Values:
    named = visit.scope.threads
    shown = visit.paged(lambda limit, offset: named.list(limit=limit, offset=offset))
    unnamed = {"unnamed": visit.transcripts.members(None), "unnamed_title": _UNNAMED}
    return {**visit.frame(), **shown, **unnamed, "total": named.count()}


def thread(visit: Visit) -> Values:
    """A page of one conversation, which starts at `offset`, on the day `date`, or a little before the id `around`."""
    name = visit.scope.thread
    title, members = _title(visit, name), visit.transcripts.members(name)
    offset, marked, is_past_the_end = visit.number("offset", 0), visit.params.get("around"), False
    if marked:
        position = _position(members, marked)
        if position is None:
            raise NotFound(f"this conversation has no entry {marked!r:.60}; it may have been removed")
        offset = max(position - _TURNS_AROUND, 0)
    elif day := visit.params.get("date"):
        offset = bisect.bisect_left(members, _to_date(day), key=lambda member: member.at.date())
        if is_past_the_end := offset == len(members):
            offset = max(offset - PAGE_SIZE, 0)
    end = offset + PAGE_SIZE
    return {
        **visit.frame(),
        **page_of(visit.transcripts.entries(name, members[offset:end]), offset, end < len(members)),
        "title": title,
        "members": members,
        "total": len(members),
        "is_past_the_end": is_past_the_end,
    }


def surroundings(visit: Visit, entry: Entry) -> Values:
    """An entry among the turns around it; or nothing, if it is not part of a conversation."""
    members = visit.transcripts.members(entry.thread)
    position = _position(members, entry.id)
    if position is None:
        return {}
    nearby = members[max(position - _TURNS_AROUND, 0) : position + _TURNS_AROUND + 1]
    return {
        "nearby": [entry if one.id == entry.id else one for one in visit.transcripts.entries(entry.thread, nearby)],
        "position": position,
        "thread_size": len(members),
        "thread_title": _title(visit, entry.thread),
    }


def _title(visit: Visit, name: str | None) -> str:
    return _UNNAMED if name is None else visit.scope.threads.get(name).title or name


def _position(members: Sequence[Member], id: str) -> int | None:
    return next((position for position, member in enumerate(members) if member.id == id), None)


def _to_date(text: str) -> date:
    try:
        return date.fromisoformat(text.strip())
    except ValueError:
        raise InvalidInput(f"the date must be written as 2026-03-01, not {text!r:.40}") from None
