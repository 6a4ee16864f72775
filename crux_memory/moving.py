"""Importing a whole store."""

import itertools
import os
from collections import Counter

from crux_memory import catalog
from crux_memory.ledger import Setup
from crux_memory.scope import Scope
from crux_memory.stores import StoreLike, opened_store
from crux_memory.transfer.restoring import Export, restore
from crux_memory.transfer.text import numbered_lines


def import_store(store: StoreLike, path: str | os.PathLike[str]) -> Counter[str]:
    """Put an export's memories and namespaces into a store, under their own names, and count what was added.

    The whole file is checked first. Each namespace then commits by itself; if that is cut short, run it again.
    """
    for _ in (checked := Export(numbered_lines(path))):
        pass
    counts = Counter[str]()
    with opened_store(store) as opened:
        for memory, settings in checked.settings.items():
            if catalog.load(opened, memory) is None:
                catalog.save(opened, memory, settings)
        for (memory, namespace), lines in itertools.groupby(
            Export(numbered_lines(path)), lambda pair: (pair[0].memory, pair[0].namespace)
        ):
            scope = Scope(opened, memory, namespace, setup=Setup.stored(opened, memory))
            counts += restore(scope, lines, is_new=catalog.load(opened, memory) == checked.settings.get(memory))
    return counts
