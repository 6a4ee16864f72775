"""What every reader gives, and what they share in making it."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, date, datetime
from typing import Any, NamedTuple

from crux_memory.errors import InvalidInput
from crux_memory.llm.shapes import FromFile, field
from crux_memory.support.times import to_utc
from crux_memory.transfer.reading import blamed_on

KNOWN_FORMATS = (
    "the formats are ChatGPT and Claude exports, Claude Code and Codex logs, mem0's get_all(), the MCP memory"
    " server's memory.jsonl, OpenAI, Anthropic or ShareGPT messages as JSON, a CSV with role and content columns,"
    " and crux-memory's own exports"
)

_TIME_KEYS = ("at", "timestamp", "created_at", "create_time", "createdAt", "time", "date")
_PLAIN_KEYS = frozenset(["role", "name", "content", "id", *_TIME_KEYS])
_TICKS_PER_SECOND = (1, 10**3, 10**6, 10**9)
# Times are taken to lie between 1973 and the year 5138, so the size of a number tells its unit.
_FIRST_SECOND, _LAST_SECOND = 10**8, 10**11
_OPENING_MESSAGES = 4


class Wording(NamedTuple):
    """A message in OpenAI's or Anthropic's form.

    An entry's id is made from its words, and must never change. So a reader that mends a message keeps what the id
    comes from apart from what is stored.
    """

    message: FromFile
    #: The message before it was mended, if it was.
    original: FromFile | None = None
    #: Takes a program's markup out of the text, once the id is made.
    tidy: Callable[[str], str] | None = None

    @property
    def is_plain(self) -> bool:
        """Whether it is only a speaker and text, with perhaps an id and a time. Nearly all messages are."""
        message = self.message
        has_text = type(message.get("content")) is str and type(message.get("role")) is str
        return has_text and self.original is None and _PLAIN_KEYS.issuperset(message)


class Said(NamedTuple):
    """A message or a fact, with where it belongs."""

    wording: Wording
    #: It has no zone if the file gives none.
    at: datetime | None
    position: str
    #: The conversation's id; or a number if it has none; or None outside any conversation.
    thread: str | int | None = None
    user: str | None = None
    #: How its conversation opens, by which one with no id is named.
    opening: str = ""
    title: str | None = None
    #: For a fact, the other program's name and a colon, and then the fact's id there if it has one.
    fact: str | None = None
    #: Whether it is from a coding agent's log.
    is_logged: bool = False
    #: Whether it is a table's row, whose date seldom has a zone.
    is_row: bool = False


class Place(NamedTuple):
    """Where a record stands in its file."""

    position: str
    #: Differs for each record, so it can stand in for the id of a conversation that has none.
    number: int
    list_number: int
    #: The user that this record names, or that a record around it does.
    user: str | None


def time_of(record: object) -> datetime | None:
    """From ISO text, or from seconds, milliseconds, microseconds or nanoseconds since 1970. None if it has no time."""
    value = field(record, *_TIME_KEYS)
    if value in (None, ""):
        return None
    if isinstance(value, str) and ":" not in value and len(value.strip()) != 8:  # eight digits are an ISO date
        with contextlib.suppress(ValueError):
            value = float(value)
    if type(value) in (int, float):
        for ticks in _TICKS_PER_SECOND:
            if _FIRST_SECOND * ticks <= value < _LAST_SECOND * ticks or value == 0:
                return datetime.fromtimestamp(value / ticks, UTC)
    instant = to_utc(value, "the date")
    written: date = datetime.fromisoformat(value.strip()) if isinstance(value, str) else value
    return written if isinstance(written, datetime) and written.tzinfo is None else instant


def as_instant(at: datetime | None) -> datetime | None:
    """A time in UTC, for comparing and for making ids. One with no zone is read in the machine's."""
    return at and to_utc(at, "the date")


def thread_of(record: object) -> str | None:
    return as_text(field(record, "thread", "thread_id", "conversation_id"))


def as_text(value: object) -> str | None:
    return None if value in (None, "") else str(value)


def as_title(value: object) -> str | None:
    return value if isinstance(value, str) and value.strip() else None


def objects(value: Any) -> list[dict[str, Any]]:
    if value is not None and not (isinstance(value, list) and all(isinstance(item, dict) for item in value)):
        raise InvalidInput(f"expected an array of objects, not {value!r:.40}")
    return value or []


def described_conversation(data: dict[str, Any]) -> str:
    """A conversation's title and id, by which its owner can find it."""
    names = (field(data, "title", "name"), field(data, "conversation_id", "uuid", "id"))
    return " ".join(["the conversation", *(f"{name!r:.80}" for name in names if name)])


def conversation(
    data: dict[str, Any], wordings: Iterable[Wording], place: Place, title: object, in_order: bool = False
) -> Iterator[Said]:
    """A message with no time takes that of the one before. With `in_order`, so does one with an earlier time."""
    own_thread = thread_of(data) or as_text(field(data, "uuid", "id"))
    at, opening, own_title = time_of(data), "", as_title(title)
    if not own_thread:
        wordings = iter(wordings)
        first = list(itertools.islice(wordings, _OPENING_MESSAGES))
        opening = repr([as_instant(at), *((one.original or one.message).get("content") for one in first)])[:100_000]
        wordings = itertools.chain(first, wordings)
    for count, wording in enumerate(wordings, 1):
        message = wording.message
        with blamed_on(f"message {count}"):
            stated = time_of(message)
        is_backdated = in_order and count > 1 and stated and at and stated.timestamp() < at.timestamp()
        if stated and not is_backdated:
            at = stated
        thread = thread_of(message) or own_thread or place.number
        user = as_text(message.get("user_id")) or place.user
        thread_title = own_title if thread in (own_thread, place.number) else None
        yield Said(wording, at, f"{place.position}, message {count}", thread, user, opening, thread_title)
