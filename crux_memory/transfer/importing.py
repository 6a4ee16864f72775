"""Importing a file or a folder into a scope, or into a scope for each of its users."""

from __future__ import annotations

import contextlib
import copy
import functools
import itertools
import os
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import attrs

from crux_memory.blocks import Block, catalog, slow_work
from crux_memory.blocks.titles import TITLES
from crux_memory.blocks.workspace import Workspace
from crux_memory.errors import Declined, InvalidInput
from crux_memory.model.messages import Message
from crux_memory.model.policy import NO_POLICY
from crux_memory.model.turns import Turn
from crux_memory.support.progress import Progress
from crux_memory.transfer import reading, restoring
from crux_memory.transfer.drafting import Drafter, likeness
from crux_memory.transfer.formats.said import KNOWN_FORMATS, Said
from crux_memory.transfer.reading import blamed_on
from crux_memory.transfer.report import NOT_TO_REMEMBER, Imported, Report
from crux_memory.transfer.sources import Sources

T = TypeVar("T")

#: Larger batches keep the garbage collector busy, and smaller ones rewrite more of a store's index.
_BATCH_BYTES = 4 << 20
_LIKENESSES_KEPT = 1000


class Options(NamedTuple):
    into: Block[Any] | str | None
    extract: bool
    keep_secrets: bool
    progress: Progress

    def checking(self, share: float) -> None:
        self.progress(share / 4)

    def writing(self, share: float) -> None:
        self.progress(0.25 + 0.75 * share)


def batches(items: Iterable[T], size: Callable[[T], int]) -> Iterator[Iterator[T]]:
    """Runs small enough for one transaction to hold in memory."""
    total = 0

    def number(item: T) -> int:
        nonlocal total
        total += size(item) + 1000
        return total // _BATCH_BYTES

    return (batch for _, batch in itertools.groupby(items, number))


def import_file(workspace: Workspace, path: str | os.PathLike[str], user: str | None, options: Options) -> Imported:
    """Reads the file twice: once to check all of it, and once to write."""
    sources = Sources(path)
    if sources.is_our_export:
        return _restore(workspace, path, user, options)
    target, users = _Target(workspace, options), set[str | None]()

    def route(said: Said, report: Report) -> _Target | None:
        users.add(said.user)
        if user is not None and said.user != user:
            report.skip("of other users")
            return None
        if user is None and len(users) > 1 and len(users - {None}) > 1:
            shown = " and ".join(sorted(f"{name!r:.40}" for name in users - {None}))
            raise InvalidInput(
                f"the file holds several users, such as {shown}, who must not be mixed; choose one as user,"
                " or give each a namespace with import_users or --each-user"
            )
        return target

    nothing = _check(sources, route, options)
    if user is not None and user not in users:
        raise InvalidInput(f"the file holds nothing of the user {user!r}")
    if nothing:
        raise nothing
    return attrs.evolve(_write(sources, route, options), namespaces={})


def import_users(workspace_of: Callable[[str], Workspace], path: str | os.PathLike[str], options: Options) -> Imported:
    """As `import_file`, with each record going to the workspace of the user that it names."""
    sources = Sources(path)
    if sources.is_our_export:
        raise InvalidInput("our own export has its namespaces in it; restore them with import_store or --all")
    target_of = functools.cache(lambda user: _Target(workspace_of(user), options))

    def route(said: Said, report: Report) -> _Target | None:
        if said.user is None:
            report.lose("of no user", said.position, "a record has no user_id, and so no namespace")
            return None
        return target_of(said.user)

    if nothing := _check(sources, route, options):
        raise nothing
    return _write(sources, route, options)


def _restore(workspace: Workspace, path: str | os.PathLike[str], user: str | None, options: Options) -> Imported:
    checking = reading.values(path, options.checking, limited=False)
    writing = reading.values(path, options.writing, limited=False)
    if options.into or options.extract:
        raise InvalidInput("our own export goes back into the blocks that it came from; leave out into and extract")
    export = restoring.Export()
    declined = restoring.check(workspace, export, restoring.one_namespace(export.lines(checking), user))
    unknown = {
        id
        for memory, id in export.blocks_with_data
        if memory in export.settings and id in export.settings[memory].blocks and workspace.block(id) is None
    }
    if unknown and workspace.environment.is_app:
        raise InvalidInput(
            f"the export has entries of {', '.join(sorted(unknown))}; add blocks with those ids to take them"
        )
    runs = batches(restoring.one_namespace(export.lines(writing), user), restoring.size)
    return Imported.of(sum((restoring.restore(workspace, export, batch, declined) for batch in runs), Counter()))


class _AtOnce:
    """Stands in for the background, so that an import waits for its slow work, and stops if that fails."""

    def submit(self, lane: Hashable, job: Callable[[], object]) -> None:
        job()


class _Target:
    """A namespace that an import writes to, and the blocks there that take turns and facts."""

    def __init__(self, workspace: Workspace, options: Options) -> None:
        into, extract = options.into, options.extract
        self.workspace = copy.copy(workspace)
        self.workspace.environment = attrs.evolve(workspace.environment, background=_AtOnce())
        blocks = workspace.environment.blocks or [catalog.default_for("episodes"), catalog.default_for("facts")]
        own = [block for block in blocks if isinstance(block, Block) and block.namespace is None]
        target = next((block for block in own if block.id == into), into)
        if not isinstance(target, Block | None):
            raise InvalidInput(f"into must be a block or the id of one, and this memory has {own}")
        self._turns = target or next((block for block in own if block.purpose == "episodes"), None)
        self._facts = target or next((block for block in own if block.purpose == "facts"), self._turns)
        self._extractors = [block for block in own if extract and block.extracts]
        if extract and not self._extractors:
            raise InvalidInput("no block of this memory has extract=, so there is nothing to extract with")

    def block_for(self, said: Said) -> Block[Any]:
        block = self._facts if said.fact else self._turns
        if block is None:
            raise InvalidInput("this memory has no episodes block; say which block to import into")
        return block

    def write(self, items: Sequence[_Item], report: Report) -> None:
        """Write the items in one transaction."""
        added_before = report.counts["added"]
        with self.workspace.with_block():
            for block in {item.block for item in items}:
                block.shelf(self.workspace.scope).read_ahead(item.message.id for item in items if item.block is block)
            for (block, thread), group in itertools.groupby(items, lambda item: (item.block, item.message.thread)):
                run, workspace = list(group), self.workspace.in_thread(thread)
                any_is_stored = self._add(workspace, block, [item.message for item in run], report.counts)
                title = next((item.title for item in run if item.title), None)
                if title and thread and any_is_stored and TITLES.get(workspace.scope) is None:
                    workspace.scope.threads.rename(thread, title)
        report.namespaces[self.workspace.namespace] += report.counts["added"] - added_before

    def _add(self, workspace: Workspace, block: Block[Any], messages: list[Message], counts: Counter[str]) -> bool:
        """Store the messages that are new. Returns whether the block now has any of them."""
        scope = workspace.scope
        before = {message.id for message in messages if block.find_entry(scope, message.id)}
        new = {message.id: message for message in messages if message.id not in before}
        kept = block.import_items(scope, [_as_row(message) for message in new.values()])
        added = [entry for entry in kept if entry.id in new]  # a fact may turn out to repeat another
        counts["added"] += len(added)
        counts["declined by the policy"] += len(new) - len(kept)
        counts["already there"] += len(messages) - len(new) + len(kept) - len(added)
        for extractor in self._extractors:
            if before:  # an earlier import may have stopped when the model failed on these
                scope.unguarded(functools.partial(slow_work.finish, workspace, extractor, before))
            if added:
                turn = Turn([new[entry.id].replace(content=entry.content, calls=()) for entry in added])
                scope.atomically(functools.partial(extractor.capture, scope, turn))
        return bool(before or kept)


def _as_row(message: Message) -> dict[str, Any]:
    return {
        "content": message.content,
        "id": message.id,
        "at": message.at,
        "role": message.role,
        "name": message.name,
        "metadata": message.metadata,
        "tags": message.tags,
        "sources": message.sources,
    }


class _Item(NamedTuple):
    target: _Target
    block: Block[Any]
    message: Message
    title: str | None


#: Says where a record goes. If nowhere, it tells the report why.
_Route = Callable[[Said, Report], _Target | None]


def _items(
    files: Iterable[Iterable[Said]], route: _Route, report: Report, keep_secrets: bool
) -> Iterator[tuple[Said, _Item]]:
    """Each message to store, with the record that it came from."""
    for file in files:
        drafters: dict[_Target, Drafter] = {}
        for said in file:
            with blamed_on(said.position):
                if (target := route(said, report)) is None:
                    continue
                if target not in drafters:
                    drafters[target] = Drafter(target.workspace, report, keep_secrets)
                block, drafter = target.block_for(said), drafters[target]
                messages, title = drafter.messages(said), drafter.title(said)
            for message in messages:
                yield said, _Item(target, block, message, title)


def _check(sources: Sources, route: _Route, options: Options) -> InvalidInput | None:
    """Raise for a record that cannot be stored. Returns the error to raise if there is nothing to store at all."""
    report, is_empty = Report(), True
    # A policy must see every message. Without one, a message that is like one that has passed needs no drafting.
    passed: set[Hashable] = set()

    def in_doubt(file: Iterable[Said]) -> Iterator[Said]:
        return (said for said in file if likeness(said) not in passed)

    files = map(in_doubt, sources.read(report, options.checking))
    for said, item in _items(files, route, report, options.keep_secrets):
        is_empty, workspace = False, item.target.workspace
        with blamed_on(said.position), contextlib.suppress(Declined):
            workspace.screen(item.message)
        if workspace.environment.policy is NO_POLICY and (alike := likeness(said)):
            if len(passed) > _LIKENESSES_KEPT:
                passed.clear()
            passed.add(alike)
    is_as_its_owner_wished = report.counts[NOT_TO_REMEMBER] and not report.has_warnings
    if not is_empty or is_as_its_owner_wished:
        return None
    result = report.result()
    causes = [*(f"{count:,} {reason}" for reason, count in result.skipped.items()), *result.warnings[:3]]
    details = f" ({'; '.join(causes)})" if causes else ""
    return InvalidInput(f"{sources.path.name} has nothing to import{details}; {KNOWN_FORMATS}")


def _write(sources: Sources, route: _Route, options: Options) -> Imported:
    report = Report()
    files = sources.read(report, options.writing)
    items = (item for _, item in _items(files, route, report, options.keep_secrets))
    # With extraction, each exchange commits with what was found in it, so a rerun pays for none twice.
    for batch in _exchanges(items) if options.extract else batches(items, lambda item: len(item.message.content)):
        by_target: dict[_Target, list[_Item]] = {}
        for item in batch:
            by_target.setdefault(item.target, []).append(item)
        for target, own in by_target.items():
            target.workspace.fenced(functools.partial(target.write, own, report))
    return report.result()


def _exchanges(items: Iterable[_Item]) -> Iterator[list[_Item]]:
    exchange: list[_Item] = []
    for item in items:
        if exchange and item.message.role == "user":
            yield exchange
            exchange = []
        exchange.append(item)
    yield exchange
