import asyncio
import inspect
import threading

import pytest
from gates import Gate

import crux_memory
from crux_memory import NotFound, episodes, working_state
from crux_memory.support.async_bridge import in_thread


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


@pytest.mark.parametrize("is_async", [True, False])
def test_users_who_wait_for_a_callback_hold_up_nobody(compose, is_async):
    users, waiting, release = 200, [], threading.Event()

    def extract(turn):
        waiting.append(turn)
        assert release.wait(60)
        return ["A fact"]

    async def aextract(turn):
        waiting.append(turn)
        while not release.is_set():
            await asyncio.sleep(0.05)
        return ["A fact"]

    known = crux_memory.facts(extract=aextract if is_async else extract, write="auto")
    app = compose(known, episodes(), tokenizer="bytes")

    async def main():
        turn = [{"role": "user", "content": "I keep bees"}]
        captures = asyncio.gather(*(app.scope(user=number).acapture(turn) for number in range(users)))
        try:
            async with asyncio.timeout(40):
                while len(waiting) < users:
                    await asyncio.sleep(0.01)
                await app.scope(user="idle").arender("anything")
        finally:
            release.set()
        await captures

    asyncio.run(main())
    assert [known.count(scope) for scope in app.scopes()] == [1] * users


def test_a_cancelled_call_commits_nothing_afterwards(compose):
    gate = Gate(lambda texts: [[1.0]] * len(texts))
    log = episodes(embed=gate)
    ann = compose(log).scope(user="ann")
    finished = threading.Event()

    def write():
        try:
            log.record(ann, "too late")
        finally:
            finished.set()

    async def main():
        task = asyncio.create_task(in_thread(write))
        await asyncio.to_thread(gate.reached.wait, 20)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)

    asyncio.run(main())
    gate.opened.set()
    assert finished.wait(20) and not ann.store.partitions("app", "ann")
