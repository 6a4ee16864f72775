"""Blocks as a store describes them, for tools that lack the app's code: the one place that knows every built-in."""

import contextlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any

import attrs
import msgspec

from crux_memory.blocks import bookkeeping, stored_settings
from crux_memory.blocks.base import BaseBlock, Purpose
from crux_memory.blocks.block import Block
from crux_memory.blocks.episodes import Episodes
from crux_memory.blocks.facts.block import Facts, Procedures
from crux_memory.blocks.recent_messages import RecentMessages
from crux_memory.blocks.reflections import Reflections
from crux_memory.blocks.side_shelf import SideShelf
from crux_memory.blocks.stored_settings import CUSTOM_CLASS, BlockSettings, Settings, ShelfSettings
from crux_memory.blocks.summary.block import ThreadSummary
from crux_memory.blocks.tasks.block import TaskEpisodes
from crux_memory.blocks.titles import TITLES
from crux_memory.blocks.working_state import WorkingState
from crux_memory.blocks.workspace import LacksCode
from crux_memory.errors import InvalidInput, StoreError
from crux_memory.model import namespaces
from crux_memory.model.entries import Entry
from crux_memory.recall.ranking.weighting import plain_copy
from crux_memory.records import codec, derivation
from crux_memory.stores import Partition, Store
from crux_memory.support.hashing import digest
from crux_memory.support.times import duration_text

#: The names are part of the stored format.
_TYPES: dict[str, type[BaseBlock]] = {
    "episodes": Episodes,
    "procedures": Procedures,
    "facts": Facts,
    "recent_messages": RecentMessages,
    "reflections": Reflections,
    "task_episodes": TaskEpisodes,
    "thread_summary": ThreadSummary,
    "working_state": WorkingState,
}


def default_blocks() -> list[BaseBlock]:
    """The blocks of a memory that no app has configured."""
    return [WorkingState(), Facts(), TaskEpisodes(), Episodes()]


def default_for(purpose: Purpose) -> Any:
    return next(kind() for kind in _TYPES.values() if kind.purpose == purpose)


def describe(block: BaseBlock) -> BlockSettings:
    name, base = next(((name, kind) for name, kind in _TYPES.items() if isinstance(block, kind)), ("custom", BaseBlock))
    settings: dict[str, Any] = {}
    for field in attrs.fields(base)[1:]:
        value = getattr(block, field.name)
        if isinstance(value, timedelta):
            value = duration_text(value)
        if value is None or isinstance(value, str | int | float):
            settings[field.name] = value
    if block.ranker is not None:
        settings["ranker"] = plain_copy(block.ranker)
    if block.namespace is not None and namespaces.needs_input(block.namespace):
        settings["render"] = False  # only the app knows which namespace goes with which user
    shelves = {
        shelf.name: ShelfSettings(shelf.per_thread, shelf.counts, shelf.expires)
        for shelf in block.side_shelves().values()
        if shelf.name not in base.side_shelves()
    }
    return BlockSettings(name, settings, list(block.app_code), shelves, block.hears_removals)


def rebuild(settings: Settings) -> Sequence[BaseBlock]:
    """The stored blocks, as far as they can be had without the app."""
    return [_stand_in(id, block) for id, block in settings.blocks.items()]


def _stand_in(id: str, stored: BlockSettings) -> BaseBlock:
    """A custom block comes back as the built-in that it extends, or as a plain `Block`, with its shelves."""
    kind = _TYPES.get(stored.type, Block)
    extras: dict[str, object] = {
        f"shelf {name}": SideShelf(Entry, name=name, **msgspec.structs.asdict(shelf))
        for name, shelf in stored.shelves.items()
    }
    if stored.hears_removals:
        extras["on_remove"] = _lacks_code
    if extras:
        kind = type(kind.__name__, (kind,), {"__module__": __name__, **extras})
    try:
        return kind(id, **{name: value for name, value in stored.settings.items() if name not in kind.ignored_settings})
    except TypeError as error:
        raise InvalidInput(f"cannot use these settings ({error}); a newer crux-memory may have made them") from None


def _lacks_code(*arguments: object) -> None:
    raise LacksCode


def custom_ids(store: Store, memory: str) -> Sequence[str]:
    """The ids of the blocks for which the store can give only a stand-in."""
    settings = stored_settings.load(store, memory)
    return [id for id, block in settings.blocks.items() if CUSTOM_CLASS in block.code] if settings else []


class Catalog:
    """Finds the block behind any partition of a memory: a configured one, or else a stand-in."""

    def __init__(self, store: Store, memory: str, configured: Iterable[BaseBlock] | None = None) -> None:
        self._store, self._memory = store, memory
        self._settings = stored_settings.load(store, memory)
        if configured is None:
            configured = rebuild(self._settings) if self._settings else ()
        self._blocks = bookkeeping.BY_ID | {block.id: block for block in (TITLES, *configured)}

    def owners(self, partitions: Iterable[Partition]) -> dict[str, BaseBlock]:
        """The blocks that these partitions belong to, by id."""
        by_block: dict[str, list[Partition]] = {}
        for partition in partitions:
            if partition.block:
                by_block.setdefault(partition.block, []).append(partition)
        return {id: self._owner(id, own) for id, own in by_block.items()}

    def _owner(self, id: str, partitions: Sequence[Partition]) -> BaseBlock:
        if id not in self._blocks and self._settings and id in self._settings.known_blocks:
            self._blocks[id] = _stand_in(id, self._settings.known_blocks[id])
        if id in self._blocks:
            return self._blocks[id]
        samples = (
            (partition.kind, record.body) for partition in partitions for record in self._store.scan(partition, limit=1)
        )
        return next(filter(None, (recognised(id, kind, body) for kind, body in samples)), None) or Block(id)

    def sizes(self, namespace: str | None = None) -> dict[str, dict[str, int]]:
        """For each namespace that holds anything, how many entries each block has on the shelves that count."""
        stored: dict[str, dict[Partition, int]] = {}
        for partition, summary in sorted(self._store.partitions(self._memory, namespace).items()):
            if partition.namespace and partition.block:
                stored.setdefault(partition.namespace, {})[partition] = summary.size
        return {name: self._counted(sizes) for name, sizes in stored.items()}

    def _counted(self, sizes: Mapping[Partition, int]) -> dict[str, int]:
        owners, counts = self.owners(sizes), Counter[str]()
        for partition, size in sizes.items():
            shelf = owners[partition.block].all_shelves().get(partition.kind)
            if shelf and shelf.counts:
                counts[partition.block] += size
        return dict(counts)

    def totals(self, namespace: str | None = None) -> Counter[str]:
        return sum(map(Counter, self.sizes(namespace).values()), Counter())


def recognised(id: str, kind: str, body: bytes) -> BaseBlock | None:
    """The built-in block that wrote a record, if the record shows that. A custom shelf may have the same name."""
    if id == TITLES.id:
        return TITLES
    with contextlib.suppress(StoreError):
        stored = codec.decode(body, dict)
        if kind == WorkingState.states.name and stored.entry["id"] == digest(id, stored.entry.get("thread", "")).hex():
            return WorkingState(id)
        if kind in Facts.all_shelves() and stored.needs_one_source:
            return Facts(id)
        if kind == TaskEpisodes.task_shelf.name and {"listed", "archived"} & set(stored.labels):
            return TaskEpisodes(id)
    return None


def namespaces_in_use(store: Store, memory: str) -> list[str]:
    """Those that hold more than traces of what has been removed."""
    stored = store.partitions(memory).items()
    return sorted({at.namespace for at, found in stored if found.size and at.block and not derivation.is_trace(at)})
