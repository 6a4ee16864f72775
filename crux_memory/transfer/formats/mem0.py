"""What mem0's `get_all()` returns. Its hosted service gives a page at a time, with the `count` of all pages."""

from typing import Any

from crux_memory.llm.shapes import FromFile
from crux_memory.transfer.formats.said import Place, Said, Wording, objects, time_of
from crux_memory.transfer.report import Report


def read(data: dict[str, Any], place: Place) -> Said:
    message = FromFile(role="user", content=data["memory"], metadata=data.get("metadata"), tags=data.get("categories"))
    at = time_of({"at": data.get("updated_at")}) or time_of(data)
    return Said(Wording(message), at, place.position, user=place.user, fact=f"mem0:{data.get('id') or ''}")


class Pages:
    """Notices when the replies in a file or a folder are not all the pages that there were."""

    def __init__(self, report: Report) -> None:
        self._report = report
        #: By the count of a listing, the position of its first page and the memories seen in it.
        self._listings: dict[int, tuple[str, set[str]]] = {}
        self._goes_on_at: str | None = None

    def note(self, reply: dict[str, Any], key: str, position: str) -> None:
        if isinstance(relations := reply.get("relations"), list) and relations:
            self._report.lose("unread relations", position, "mem0's graph relations are not read", len(relations))
        if type(count := reply.get("count")) is int:
            _, seen = self._listings.setdefault(count, (position, set()))
            seen.update(str(item.get("id") or item) for item in objects(reply[key]))
        else:
            self._goes_on_at = position if reply.get("next") else None

    def finish(self) -> None:
        advice = "save the other pages, and import them too"
        for count, (position, seen) in self._listings.items():
            if len(seen) < count:
                warning = f"this reply is paged, and only {len(seen):,} of its {count:,} memories are here; {advice}"
                self._report.lose("on other pages", position, warning, count - len(seen))
        if self._goes_on_at:
            self._report.warn(self._goes_on_at, f"this reply has a next page; {advice}")
