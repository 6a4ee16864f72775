"""A memory as the command line and the inspector find it in a store, without the app's code."""

from collections.abc import Mapping, Sequence

import attrs

from crux_memory import catalog
from crux_memory.blocks import BaseBlock, Episodes, Facts, TaskEpisodes, WorkingState
from crux_memory.composer import Memory
from crux_memory.ledger import Setup
from crux_memory.stores import Store, codec

_BY_KIND: dict[str, type[BaseBlock]] = {
    "state": WorkingState,
    "tasks": TaskEpisodes,
    "history": Facts,
    "proposals": Facts,
}


def stored_memory(store: Store, id: str) -> Memory:
    """With the blocks that its app left in the store; or else a default set, and any others that have data."""
    setup = Setup.stored(store, id)
    if not setup.blocks:
        found: dict[str, BaseBlock] = {
            block.id: block for block in (WorkingState(), Facts(), TaskEpisodes(), Episodes())
        }
        for partition in sorted(store.partitions(id), key=lambda partition: partition.kind == codec.ENTRIES):
            if partition.block not in found and (partition.kind in _BY_KIND or partition.kind == codec.ENTRIES):
                found[partition.block] = _BY_KIND.get(partition.kind, Episodes)(partition.block)
        setup = attrs.evolve(setup, blocks=tuple(found.values()))
    return Memory(id, store, "{namespace}", setup)


def custom_blocks(memory: Memory) -> Sequence[str]:
    """The ids of blocks that only stand in for a class of the app's."""
    settings = None if memory.setup.is_app else catalog.load(memory.store, memory.id)
    return [id for id, block in settings.blocks.items() if catalog.CUSTOM in block.code] if settings else []


def sizes(memory: Memory, namespace: str | None = None) -> Mapping[str, Mapping[str, int]]:
    """For each namespace, how many entries, tasks or states each block has."""
    found: dict[str, dict[str, int]] = {}
    partitions = memory.store.partitions(memory.id, namespace)
    for partition, summary in sorted(partitions.items()):
        if partition.block and summary.size:
            counts = found.setdefault(partition.namespace, {})
            if partition.kind in ("tasks", "state") or (
                partition.kind == codec.ENTRIES and partition._replace(kind="tasks") not in partitions
            ):
                counts[partition.block] = summary.size
    return found
