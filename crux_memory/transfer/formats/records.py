"""A JSON file whose records each stand alone. A record's fields tell which program wrote it."""

from collections.abc import Iterable, Iterator
from typing import Any

from crux_memory.errors import InvalidInput
from crux_memory.transfer.formats import chatgpt, claude, mcp_memory, mem0, messages
from crux_memory.transfer.formats.said import (
    KNOWN_FORMATS,
    Place,
    Said,
    Wording,
    as_text,
    conversation,
    objects,
    thread_of,
    time_of,
)
from crux_memory.transfer.reading import Value, blamed_on
from crux_memory.transfer.report import Report

_LIST_KEYS = ("conversations", "results", "memories")
#: A record with one of these is in a format of this module.
TELLING_KEYS = frozenset(["mapping", "chat_messages", "messages", "memory", "role", "from", "entities", *_LIST_KEYS])
#: What logs call a message's fields, and what we do. Reading these would change the ids of messages already imported.
_UNREAD_NAMES = {
    **dict.fromkeys(["speaker", "sender", "author", "user", "username"], "name"),
    **dict.fromkeys(["session_id", "chat_id", "session", "conversation"], "thread"),
    **dict.fromkeys(["sent_at", "datetime", "created", "ts"], "at"),
}


class Records:
    def __init__(self, report: Report) -> None:
        self._report = report
        self.pages = mem0.Pages(report)

    def read(self, values: Iterable[Value]) -> Iterator[Said]:
        for number, (data, position, list_number) in enumerate(values):
            with blamed_on(position):
                yield from self._record(data, Place(position, number, list_number, None))

    def _record(self, data: Any, place: Place) -> Iterator[Said]:
        if data is None:
            self._report.lose("null records", place.position, "a record is null")
            return
        if isinstance(data, list):
            data = {"messages": data}
        if not isinstance(data, dict):
            raise InvalidInput(f"expected a message or a conversation, not {data!r:.40}; {KNOWN_FORMATS}")
        place = place._replace(user=as_text(data.get("user_id")) or place.user)
        list_keys = [key for key in _LIST_KEYS if key in data]
        if "mapping" in data:
            yield from chatgpt.read(data, place, self._report)
        elif "chat_messages" in data:
            yield from claude.read(data, place, self._report)
        elif "messages" in data:
            yield from self._conversation(data, objects(data["messages"]), place)
        elif list_keys:
            yield from self._listed(data, list_keys[0], place)
        elif "memory" in data:
            yield mem0.read(data, place)
        elif mcp_memory.holds(data):
            yield from mcp_memory.read(data, place)
        elif "role" in data or "type" in data or "from" in data:
            # In a file of several lists of messages, each list is a conversation. Negative numbers are no record's.
            thread_of_list = -place.list_number if place.list_number > 1 else None
            wording = self._wording(data, place.position)
            yield Said(wording, time_of(data), place.position, thread_of(data) or thread_of_list, place.user)
        elif chatgpt.lacks_its_messages(data):
            yield from chatgpt.read(data, place, self._report)
        else:
            raise InvalidInput(
                f"a record with the fields {', '.join(data)!r:.100} is in no format that we know; {KNOWN_FORMATS}"
            )

    def _wording(self, message: dict[str, Any], position: str) -> Wording:
        for name in filter(_UNREAD_NAMES.__contains__, message):
            if message[name] and _UNREAD_NAMES[name] not in message:
                self._report.warn(position, f"the field {name!r} is not read; rename it to {_UNREAD_NAMES[name]!r}")
        return messages.wording(message, position, self._report)

    def _conversation(self, data: dict[str, Any], listed: list[dict[str, Any]], place: Place) -> Iterator[Said]:
        numbered = enumerate(listed, 1)
        wordings = (self._wording(message, f"{place.position}, message {count}") for count, message in numbered)
        return conversation(data, wordings, place, data.get("title"))

    def _listed(self, data: dict[str, Any], key: str, place: Place) -> Iterator[Said]:
        """The list under `key`, which holds either one conversation's messages or whole records."""
        items = objects(data[key])
        are_messages = any("from" in item or ("role" in item and "memory" not in item) for item in items)
        if are_messages:
            yield from self._conversation(data, items, place)
            return
        if key != "conversations":
            self.pages.note(data, key, place.position)
        for count, item in enumerate(items, 1):
            number = place.number << 32 | count
            with blamed_on(f"{key} {count}"):
                yield from self._record(item, Place(f"{place.position}, {key} {count}", number, 0, place.user))
