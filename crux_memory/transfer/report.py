"""What an import tells of itself: how much it added, what it left out, and what its user should look into."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

import attrs

NO_TURN = "system prompts or empty messages"
REASONING = "messages of reasoning alone"
ABANDONED = "messages on abandoned branches"
NOT_TO_REMEMBER = "conversations marked do not remember"
UNREAD_MESSAGES = "unread messages"
UNREAD_PARTS = "unread parts of messages"

_MOST_WARNINGS = 200


@attrs.frozen
class Imported:
    added: int
    #: How many were left out, by the reason.
    skipped: Mapping[str, int]
    #: Names what was left out through no choice of ours, such as text in a form that we cannot read.
    warnings: Sequence[str] = ()
    #: How many were added to each namespace, where each user got their own.
    namespaces: Mapping[str, int] = attrs.field(factory=dict)

    @classmethod
    def of(cls, counts: Counter[str]) -> Imported:
        return cls(counts["added"], {reason: count for reason, count in counts.items() if count and reason != "added"})

    def __str__(self) -> str:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.skipped.items())
        summary = f"Added {self.added:,}." + (f" Skipped {reasons}." if reasons else "")
        shares = [f"Into {namespace!r}: {count:,}" for namespace, count in self.namespaces.items()]
        return "\n".join([summary, *shares, *(f"Warning: {warning}" for warning in self.warnings)])


class Report:
    """Gathers an `Imported` while files are read."""

    def __init__(self) -> None:
        self.counts = Counter[str]()
        self.namespaces = Counter[str]()
        self._times = Counter[str]()
        self._first_at: dict[str, str] = {}
        self._unlisted = 0

    def skip(self, reason: str, count: int = 1) -> None:
        """Count what is left out on purpose."""
        self.counts[reason] += count

    def lose(self, reason: str, position: str, warning: str, count: int = 1) -> None:
        """Count and name what the user would have wanted."""
        self.skip(reason, count)
        self.warn(position, warning)

    def warn(self, position: str, warning: str) -> None:
        """A warning that comes many times is listed once, with its first position."""
        if warning not in self._times and len(self._times) >= _MOST_WARNINGS:
            self._unlisted += 1
            return
        self._times[warning] += 1
        self._first_at.setdefault(warning, position)

    @property
    def has_warnings(self) -> bool:
        return bool(self._times)

    def result(self) -> Imported:
        warnings = [
            f"{self._first_at[warning]}: {warning}" + (f" (and {times - 1:,} more like it)" if times > 1 else "")
            for warning, times in self._times.items()
        ]
        if self._unlisted:
            warnings.append(f"{self._unlisted:,} more are not listed")
        return attrs.evolve(Imported.of(self.counts), warnings=tuple(warnings), namespaces=dict(self.namespaces))
