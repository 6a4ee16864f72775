"""What a request points at, and what every page needs of it."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

from crux_memory.blocks import BaseBlock
from crux_memory.composer import erasing, stored_memory
from crux_memory.composer.memory import Memory
from crux_memory.composer.scope import Scope
from crux_memory.composer.thread_listing import Transcripts
from crux_memory.errors import InvalidInput, NotFound
from crux_memory.model.entries import Entry
from crux_memory.support.validation import check_name

PAGE_SIZE = 25

Values = dict[str, Any]
#: The page to go to after a form, and its parameters.
Redirect = tuple[str, Mapping[str, object]]


class Visit:
    """What a request's parameters point at."""

    def __init__(self, given: Memory, params: Mapping[str, str]) -> None:
        self.given, self.params, self.query = given, params, params.get("q", "").strip()

    def open(self, id: str) -> Memory:
        check_name(id, "the memory's id")
        is_given = id == self.given.id and self.given.config.is_app
        return self.given if is_given else stored_memory.stored_memory(self.given.store, id)

    @functools.cached_property
    def memory(self) -> Memory:
        return self.open(self.params.get("memory", ""))

    @functools.cached_property
    def _onlooker(self) -> Memory:
        memory = self.memory
        return Memory(memory.id, memory.store, memory.namespace, attrs.evolve(memory.config, is_onlooker=True))

    @functools.cached_property
    def scope(self) -> Scope:
        memory, name = self.memory, self.params.get("namespace", "")
        scope = self._onlooker.scope_named(name, self.params.get("thread") or None)
        if not memory.store.partitions(memory.id, name):
            raise NotFound(f"the memory {memory.id!r} has no namespace {name!r}; it may have been forgotten")
        return scope

    @functools.cached_property
    def transcripts(self) -> Transcripts:
        return Transcripts(self.scope._workspace)

    @functools.cached_property
    def shared(self) -> Mapping[str, Scope]:
        """For each block that this namespace reads from another, a scope of that other one."""
        homes = {block.id: self.scope._workspace.namespace_of(block) for block in self.scope.blocks}
        return {id: self._onlooker.scope_named(name) for id, name in homes.items() if name != self.scope.namespace}

    def home_of(self, block: BaseBlock) -> Scope:
        """The scope of the namespace in which a block keeps its entries."""
        return self.shared.get(block.id, self.scope)

    @functools.cached_property
    def sizes(self) -> Mapping[str, int]:
        catalog, name = erasing.catalog_of(self.scope._workspace), self.scope.namespace
        shared = {id: catalog.totals(home.namespace)[id] for id, home in self.shared.items()}
        return catalog.sizes(name).get(name, {}) | shared

    @functools.cached_property
    def blocks(self) -> Sequence[BaseBlock]:
        """By priority, shared ones too; then any that have data here and are no longer configured."""
        configured = sorted(self.scope.blocks, key=lambda block: -block.priority)
        owners = erasing.owners(self.scope._workspace)
        return [*configured, *(owners[id] for id in sorted(self.sizes.keys() - {block.id for block in configured}))]

    def find(self) -> tuple[Scope, BaseBlock, Entry]:
        """The entry that `id` names, here or in a shared block, with its block and the scope that holds it."""
        id, preferred = self.params.get("id", ""), self.params.get("block", "")
        places = [(self.scope, preferred), *((home, block_id) for block_id, home in self.shared.items())]
        if preferred in self.shared:
            places.insert(0, (self.shared[preferred], preferred))
        for home, block_id in places:
            with contextlib.suppress(NotFound):
                block, entry = stored_memory.find(home, id, block_id)
                if home is self.scope or block.id == block_id:
                    return home, block, entry
        raise NotFound(f"the entry {id!r} was not found in {self.scope.namespace!r}; it may have been removed")

    def number(self, name: str, default: int) -> int:
        text = self.params.get(name) or str(default)
        if not (text.isdecimal() and len(text) < 10):
            raise InvalidInput(f"{name} must be a whole number, not {text!r:.40}")
        return int(text)

    def paged(self, fetch: Callable[[int, int], Sequence[Any]], size: int = PAGE_SIZE) -> Values:
        """`fetch` takes a limit and an offset."""
        offset = self.number("offset", 0)
        found = fetch(size + 1, offset)
        return page_of(found[:size], offset, len(found) > size, size)

    def sliced(self, items: Sequence[Any], size: int = PAGE_SIZE) -> Values:
        return self.paged(lambda limit, offset: items[offset : offset + limit], size) | {"total": len(items)}

    def frame(self) -> Values:
        """What the navigation of every page within a namespace needs."""
        values = {"scope": self.scope, "blocks": self.blocks, "sizes": self.sizes, "shared_homes": self.shared}
        return values | {"pending": self.scope.proposals.count()}


def page_of(items: Sequence[Any], offset: int, more: bool, size: int = PAGE_SIZE) -> Values:
    """What a list and the pager below it need."""
    return {"items": items, "offset": offset, "more": more, "page_size": size}


def stored_entries(scope: Scope, ids: Sequence[str]) -> dict[str, Entry]:
    return {id: stored_memory.find(scope, id)[1] for id in scope._workspace.present(ids)}
