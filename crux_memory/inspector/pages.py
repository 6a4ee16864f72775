"""What each page shows. A page's function gathers the values for the template of the same name."""

from collections.abc import Callable, Mapping, Sequence

from crux_memory.blocks import stored_settings
from crux_memory.blocks.catalog import Catalog
from crux_memory.composer import stored_memory
from crux_memory.composer.scope import Scope
from crux_memory.inspector import figures
from crux_memory.inspector.conversations import thread, threads
from crux_memory.inspector.deleting import delete, delete_as_shown
from crux_memory.inspector.entries import change_fact, entry
from crux_memory.inspector.listing import block
from crux_memory.inspector.playground import playground
from crux_memory.inspector.review import proposals, review
from crux_memory.inspector.visit import Redirect, Values, Visit
from crux_memory.records import removal_log


def home(visit: Visit) -> Values:
    store = visit.given.store
    rows = [
        (id, name, counts)
        for id in stored_settings.memories(store)
        for name, counts in Catalog(store, id).sizes().items()
        if visit.query.casefold() in f"{id} {name}".casefold()
    ]
    return {"store": getattr(store, "path", store), **visit.sliced(rows)}


def namespace(visit: Visit) -> Values:
    custom, overdue, sweeps = stored_memory.custom_blocks(visit.memory), {}, {}
    for one in visit.blocks:
        home = visit.home_of(one)
        sweeps[one.id] = removal_log.last_sweeps(home.store, home.memory_id, home.namespace).get(one.id)
        if one.id not in custom:
            overdue[one.id] = figures.overdue_count(home, one)
    return {**visit.frame(), "overdue": overdue, "sweeps": sweeps, "removals": _removals(visit.scope)[:5]}


def _removals(scope: Scope) -> Sequence[removal_log.Removal]:
    return removal_log.removals(scope.store, scope.memory_id, scope.namespace)


def removals(visit: Visit) -> Values:
    return {**visit.frame(), "kept": removal_log.KEPT, **visit.sliced(_removals(visit.scope))}


PAGES: Mapping[str, Callable[[Visit], Values]] = {
    page.__name__: page
    for page in (home, namespace, removals, block, entry, threads, thread, delete, playground, proposals)
}
#: What a form that is posted to each page does.
ACTIONS: Mapping[str, Callable[[Visit, Mapping[str, str]], Redirect]] = {
    "entry": change_fact,
    "delete": delete_as_shown,
    "proposals": review,
}
