"""What a request points at, and what every page needs of it."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs

from crux_memory.blocks import BaseBlock
from crux_memory.composer import erasing, stored_memory
from crux_memory.composer.memory import Memory
from crux_memory.composer.scope import Scope
from crux_memory.errors import InvalidInput, NotFound
from crux_memory.model.entries import Entry

PAGE_SIZE = 25

Values = dict[str, Any]
#: The page to go to after a form, and its parameters.
Redirect = tuple[str, Mapping[str, object]]


class Visit:
    """What a request's parameters point at."""

    def __init__(self, given: Memory, params: Mapping[str, str]) -> None:
        self.given, self.params, self.query = given, params, params.get("q", "").strip()

    def open(self, id: str) -> Memory:
        is_given = id == self.given.id and self.given.config.is_app
        return self.given if is_given else stored_memory.stored_memory(self.given.store, id)

    @functools.cached_property
    def memory(self) -> Memory:
        return self.open(self.params.get("memory", ""))

    @functools.cached_property
    def scope(self) -> Scope:
        memory, name = self.memory, self.params.get("namespace", "")
        onlooker = Memory(memory.id, memory.store, memory.namespace, attrs.evolve(memory.config, is_onlooker=True))
        scope = onlooker.scope_named(name, self.params.get("thread") or None)
        if not memory.store.partitions(memory.id, name):
            raise NotFound(f"the memory {memory.id!r} has no namespace {name!r}; it may have been forgotten")
        return scope

    @functools.cached_property
    def sizes(self) -> Mapping[str, int]:
        return erasing.catalog_of(self.scope._workspace).sizes(self.scope.namespace).get(self.scope.namespace, {})

    @functools.cached_property
    def blocks(self) -> Sequence[BaseBlock]:
        """By priority; then any that have data here and are no longer configured."""
        own = sorted(self.scope._workspace.own_blocks(), key=lambda block: -block.priority)
        owners = erasing.owners(self.scope._workspace)
        return [*own, *(owners[id] for id in sorted(self.sizes.keys() - {block.id for block in own}))]

    def number(self, name: str, default: int) -> int:
        text = self.params.get(name) or str(default)
        if not (text.isdecimal() and len(text) < 10):
            raise InvalidInput(f"{name} must be a whole number, not {text!r:.40}")
        return int(text)

    def paged(self, fetch: Callable[[int, int], Sequence[Any]]) -> Values:
        """`fetch` takes a limit and an offset."""
        offset = self.number("offset", 0)
        found = fetch(PAGE_SIZE + 1, offset)
        return {"items": found[:PAGE_SIZE], "offset": offset, "more": len(found) > PAGE_SIZE, "page_size": PAGE_SIZE}

    def sliced(self, items: Sequence[Any]) -> Values:
        return self.paged(lambda limit, offset: items[offset : offset + limit])

    def frame(self) -> Values:
        """What the navigation of every page within a namespace needs."""
        pending = self.scope.proposals.count()
        return {"scope": self.scope, "blocks": self.blocks, "sizes": self.sizes, "pending": pending}


def stored_entries(scope: Scope, ids: Sequence[str]) -> dict[str, Entry]:
    return {id: stored_memory.find(scope, id)[1] for id in scope._workspace.present(ids)}
