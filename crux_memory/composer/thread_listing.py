"""A namespace's threads, put together from the rosters of its shelves."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from crux_memory.blocks.titles import TITLES
from crux_memory.blocks.workspace import Workspace
from crux_memory.composer import erasing
from crux_memory.model.entries import Entry
from crux_memory.recall.index import rosters
from crux_memory.recall.index.rosters import ByThread, Member
from crux_memory.records import codec
from crux_memory.stores import Partition

#: The purposes of the blocks whose entries are all part of the conversation, the one to read from first.
_LOGS = ("episodes", "window")


class _Source(NamedTuple):
    """A ranked shelf that may hold messages."""

    partition: Partition
    entry_type: type[Entry]
    is_log: bool
    members: ByThread


class Transcripts:
    """What the namespace's own blocks, configured or not, hold of each thread at one moment."""

    def __init__(self, workspace: Workspace) -> None:
        self._transaction = transaction = workspace.transaction()
        self._sources: list[_Source] = []
        self._activity: list[ByThread] = []
        self._titles: ByThread = {}
        partitions = workspace.partitions()
        blocks = erasing.catalog_of(workspace).owners(partitions)

        def logs_first(partition: Partition) -> tuple[int, Partition]:
            purpose = blocks[partition.block].purpose
            return _LOGS.index(purpose) if purpose in _LOGS else len(_LOGS), partition

        for partition in sorted(partitions, key=logs_first):
            block = blocks[partition.block]
            shelf = block.all_shelves().get(partition.kind)
            if block is TITLES:
                self._titles = rosters.by_thread(transaction, partition)
            elif shelf and shelf.counts and not shelf.entry_type.needs_one_source:
                members = rosters.by_thread(transaction, partition)
                self._activity.append(members)
                if partition.kind == codec.ENTRIES:
                    self._sources.append(_Source(partition, shelf.entry_type, block.purpose in _LOGS, members))

    def latest_first(self) -> list[str]:
        """The named threads."""
        names = {name for members in (*self._activity, self._titles) for name in members if name is not None}
        return sorted(names, key=lambda name: max(members[-1] for members in self._activity_of(name)), reverse=True)

    def span(self, thread: str) -> tuple[datetime, datetime] | None:
        """A thread's first and last activity, or None if there is no such thread."""
        found = self._activity_of(thread)
        return (min(members[0].at for members in found), max(members[-1].at for members in found)) if found else None

    def _activity_of(self, thread: str) -> list[Sequence[Member]]:
        """Giving a thread a title counts as activity only if it has nothing else."""
        found = [members[thread] for members in self._activity if thread in members]
        return found or ([self._titles[thread]] if thread in self._titles else [])

    def members(self, thread: str | None) -> Sequence[Member]:
        """What a thread reads as, oldest first. A message that several blocks keep is there once."""
        found: Sequence[Member] = ()
        for source in self._sources:
            members = source.members.get(thread, ())
            if not source.is_log:
                members = [member for member in members if member.has_role]
            if found and members:
                known = {member.id for member in found}
                members = sorted([*found, *(member for member in members if member.id not in known)])
            found = members or found
        return found

    def entries(self, thread: str | None, members: Iterable[Member]) -> list[Entry]:
        """The entries themselves, less any that have been removed since."""
        found = (next((one for one in self.copies(member.id) if one.thread == thread), None) for member in members)
        return [entry for entry in found if entry]

    def copies(self, id: str) -> Iterable[Entry]:
        """The entry with this id from each block that has one, read only as far as you go."""
        for source in self._sources:
            if record := self._transaction.get(source.partition, id):
                yield codec.decode(record.body, source.entry_type).entry
