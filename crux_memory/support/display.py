"""HTML for notebooks and the inspector, from one set of templates."""

import functools
import json
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import jinja2

#: The groups in which a score's many reasons are shown.
_GROUPS = {
    "words": ("words", "entry_words", "role_words", "whole_query", "focus", "stands_out", "rare_words"),
    "meaning": ("meaning", "rerank"),
    "speaker": ("speaker", "role"),
    "time": ("date", "relative_date", "soon_after_date", "recency"),
    "context": (),
    "style": (
        *("opens_sitting", "statement", "first_person", "about_self", "preference", "instruction"),
        *("proper_names", "substance", "brevity", "time_words", "digits"),
    ),
}
_GROUP_OF = {reason: group for group, reasons in _GROUPS.items() for reason in reasons}


def _grouped(reasons: Mapping[str, float]) -> list[tuple[str, float, list[tuple[str, float]]]]:
    """Each group with its total and its reasons."""
    found: dict[str, list[tuple[str, float]]] = {group: [] for group in _GROUPS}
    for reason, part in reasons.items():
        if part:
            found[_GROUP_OF.get(reason, "context")].append((reason, part))
    return [(group, sum(part for _, part in parts), parts) for group, parts in found.items() if parts]


def _when(instant: datetime) -> str:
    return instant.isoformat(" ", "minutes")[:16]


def _span(span: timedelta) -> str:
    seconds = span.total_seconds()
    for unit, size in (("d", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 1.5 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} s"


@functools.cache
def environment() -> "jinja2.Environment":
    import jinja2

    loaded = jinja2.Environment(
        loader=jinja2.PackageLoader("crux_memory"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    loaded.filters |= {"grouped": _grouped, "when": _when, "span": _span, "number": "{:,}".format}
    loaded.filters["json"] = functools.partial(json.dumps, ensure_ascii=False)
    return loaded


def cell(view: str, *values: Any) -> str:
    """One of the macros in views.html, with its styles, as a notebook cell's result."""
    return environment().get_template("cell.html").render(view=view, values=values)


def report(view: str, *values: Any) -> str:
    """As `cell`, for one of the macros in reports.html."""
    return environment().get_template("report_cell.html").render(view=view, values=values)
