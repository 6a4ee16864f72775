"""Importing a whole store."""

import functools
import itertools
import os
from collections import Counter
from collections.abc import Iterable

import attrs

from crux_memory.blocks import stored_settings
from crux_memory.blocks.workspace import Workspace
from crux_memory.composer.config import Config
from crux_memory.composer.scope import Scope
from crux_memory.stores import Store, StoreLike, opened_store
from crux_memory.support.progress import Progress, no_progress
from crux_memory.transfer.exporting import Line
from crux_memory.transfer.importing import batches
from crux_memory.transfer.reading import values
from crux_memory.transfer.report import Imported
from crux_memory.transfer.restoring import Export, restore, size


def import_store(store: StoreLike, path: str | os.PathLike[str], *, progress: Progress = no_progress) -> Imported:
    """Put an export's memories and namespaces into a store, under their own names.

    The whole file is checked first. It then commits in batches; if that is cut short, run it again.
    """
    export, counts = Export(), Counter[str]()
    for _ in export.lines(values(path, lambda share: progress(share / 4), limited=False)):
        pass  # reading a line checks it
    lines = export.lines(values(path, lambda share: progress(0.25 + 0.75 * share), limited=False))
    with opened_store(store) as opened:
        _take_settings(opened, export)
        for (memory, namespace), own in itertools.groupby(lines, lambda line: (line.memory, line.namespace)):
            config = attrs.evolve(Config.stored(opened, memory, Scope._of), meets_guards=True)
            workspace = Workspace(opened, memory, namespace, None, config)
            counts += workspace.fenced(functools.partial(_restore_all, workspace, export, own))
    return Imported.of(counts)


def _take_settings(store: Store, export: Export) -> None:
    """Refuse entries that have not been through the code which guards their block. A new memory gets the export's."""
    for memory, block in export.blocks_with_data:
        if stored_settings.load(store, memory) != export.settings.get(memory):  # else the same code has passed them
            stored_settings.check_writable(store, memory, block, code=())
    for memory, settings in export.settings.items():
        stored_settings.change(store, memory, lambda stored: stored or settings)  # noqa: B023 (it is called at once)


def _restore_all(workspace: Workspace, export: Export, lines: Iterable[Line]) -> Counter[str]:
    return sum((restore(workspace, export, batch) for batch in batches(lines, size)), Counter())
