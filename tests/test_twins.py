import asyncio
import inspect

import pytest

import crux_memory
from crux_memory import NotFound, episodes, working_state


def test_twins_do_what_their_methods_do_overrides_included(compose):
    class Shouting(episodes):
        def record(self, scope, content, **fields):
            return super().record(scope, content.upper(), **fields)

    log, state = Shouting(), working_state()
    ann = compose(log, state).scope(user="ann")

    async def main():
        await asyncio.gather(*(log.arecord(ann, f"note {n}") for n in range(50)))
        await asyncio.gather(*(state.apatch(ann, {f"k{n}": n}) for n in range(50)))
        log.record(ann, "sync inside a loop")
        with pytest.raises(NotFound):
            await log.aget(ann, "nope")
        with pytest.raises(KeyError), ann.transaction():
            await log.arecord(ann, "undone")
            raise KeyError
        return await log.acount(ann), len(await state.aget(ann)), (await ann.arender("loop")).text

    count, fields, text = asyncio.run(main())
    assert (count, fields) == (51, 50) and "SYNC INSIDE A LOOP" in text


@pytest.mark.parametrize("name", ["episodes", "facts", "working_state", "Scope", "Memory"])
def test_a_twin_shows_its_methods_signature(name):
    cls = getattr(crux_memory, name)
    twins = [name for name, _ in inspect.getmembers(cls, inspect.iscoroutinefunction) if name[0] == "a"]
    assert twins
    for twin in twins:
        assert list(inspect.signature(getattr(cls, twin)).parameters) == list(
            inspect.signature(getattr(cls, twin[1:])).parameters
        )
