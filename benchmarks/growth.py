"""How each cost grows when an awkward input is made ten times larger, on SQLite.

Usage: python benchmarks/growth.py DATA [WORD]

With a word, only the cases whose names have it run.
Each case prepares a scope for its size, and returns the call to time.
"""

import random
import statistics
import sys
import tempfile

from corpus import Corpus, timed

from crux_memory import episodes, facts, memory, recent_messages, task_episodes, thread_summary

log, known, recent, tasks = episodes(), facts(), recent_messages(), task_episodes()
CASES = []


def case(name, size, repeats=20):
    return lambda prepare: CASES.append((name, size, repeats, prepare))


def turns(count):
    return (
        {key: value for key, value in corpus.items[n % 20_000].items() if key in ("content", "name")}
        for n in range(count)
    )


def text(length):
    return " ".join(item["content"] for item in random.sample(corpus.items, 1 + length // 100))[:length]


def query():
    return random.choice(corpus.queries)


@case("render, 300 entries of {} characters", 5000)
def _(scope, size):
    log.record_many(scope, [text(size) for _ in range(300)])
    return lambda: scope.render(query())


@case("render, a query of {} characters", 50_000)
def _(scope, size):
    log.record_many(scope, turns(2000))
    asked = text(size)
    return lambda: scope.render(asked)


@case("recall among {} Chinese notes", 5000)
def _(scope, size):
    def note():
        return "".join(chr(0x4E00 + int(random.paretovariate(0.3)) % 3000) for _ in range(30))

    log.record_many(scope, [note() for _ in range(size)])
    return lambda: log.recall(scope, note())


@case("a chat turn among {} threads", 300)
def _(scope, size):
    app = memory("bench", store=scope.store, namespace="one", blocks=scope.blocks)
    for thread in range(size):
        app.scope(thread=thread).capture([{"role": role, "content": text(150)} for role in ("user", "assistant")])
    return lambda: app.scope(thread=random.randrange(size)).chat(
        lambda _: "Noted", [{"role": "user", "content": query()}]
    )


@case("`prepare`, a transcript of {} messages", 200)
def _(scope, size):
    scope.capture(messages := [{"role": ["assistant", "user"][n % 2], "content": text(300)} for n in range(size)])
    return lambda: scope.prepare(messages)


@case("delete, then recall, among {} entries", 10_000)
def _(scope, size):
    ids = [entry.id for entry in log.record_many(scope, turns(size))]
    random.shuffle(ids)
    return lambda: (log.delete(scope, ids.pop()), log.recall(scope, query()))


@case("a backdated write, then recall, among {} entries", 10_000)
def _(scope, size):
    log.record_many(scope, turns(size))
    return lambda: (log.record(scope, query(), name="Ann", at="2020-01-01"), log.recall(scope, query()))


@case("replace a fact, then render, among {} facts", 2000)
def _(scope, size):
    known.record_many(scope, ({"content": text(80), "subject": f"s{n}"} for n in range(size)))
    return lambda: (known.record(scope, query(), subject="s1"), scope.render(query()))


@case("recall among {} entries", 100_000)
def _(scope, size):
    for _ in range(size // 50_000):
        log.record_many(scope, turns(50_000))
    return lambda: log.recall(scope, query())


@case("a sweep that finds nothing among {} entries", 10_000, 3)
def _(scope, size):
    log.record_many(scope, turns(size))
    return lambda: episodes(retention="90d").sweep(scope)


@case("a sweep that evicts {} entries", 2000, 1)
def _(scope, size):
    log.record_many(scope, turns(size))
    return lambda: episodes(max_entries=0).sweep(scope)


@case("export {} entries", 5000, 3)
def _(scope, size):
    log.record_many(scope, turns(size))
    return lambda: list(scope.export())


@case("forget {} entries", 10_000, 1)
def _(scope, size):
    log.record_many(scope, turns(size))
    return scope.forget


@case("complete a task of {} steps", 1000, 1)
def _(scope, size):
    with scope.transaction():
        id = tasks.start(scope, "Long").id
        for number in range(size):
            tasks.log_step(scope, id, query(), tool=f"t{number % 7}", outcome=random.choice(["success", "failure"]))
    return lambda: tasks.complete(scope, id, "success")


def in_threads(scope, count):
    """`count` turns, in threads of 100."""
    log.record_many(scope, (turn | {"thread": f"t{n // 100}"} for n, turn in enumerate(turns(count))))


@case("list the threads of {} entries", 10_000)
def _(scope, size):
    in_threads(scope, size)
    return lambda: scope.threads.list(limit=20)


@case("delete a thread of 100 among {} entries", 10_000, 5)
def _(scope, size):
    in_threads(scope, size)
    threads = iter(range(5))
    return lambda: scope.threads.delete(f"t{next(threads)}")


@case("a chat turn with `thread_summary`, after {} messages", 500, 9)
def _(scope, size):
    blocks = [known, thread_summary(window=8000), log]
    chat = memory("windowed", store=scope.store, namespace="one", blocks=blocks).scope(thread="long")
    chat.capture(messages := [{"role": ["user", "assistant"][n % 2], "content": text(300)} for n in range(size)])

    def turn():
        messages.append({"role": "user", "content": query()})
        messages.append({"role": "assistant", "content": chat.chat(lambda _: text(300), messages)})

    return turn


@case("a prompt's reasons, among {} entries", 10_000)
def _(scope, size):
    log.record_many(scope, turns(size))
    return lambda: ((prompt := scope.render(query())).shown(), prompt.left_out())


@case("`explain` of any entry among {}", 2000, 9)
def _(scope, size):
    ids = [entry.id for entry in log.record_many(scope, turns(size))]
    return lambda: log.explain(scope, query(), random.choice(ids))


@case("approve one of {} proposals", 500, 9)
def _(scope, size):
    with scope.transaction():
        ids = [known.propose(scope, f"{text(80)} {n}", subject=f"s{n}").id for n in range(size)]
    return lambda: scope.proposals.approve(ids.pop())


def completed_tasks(scope, count):
    with scope.transaction():
        for _ in range(count):
            id = tasks.start(scope, query()).id
            for tool, outcome in (("pytest", "failure"), ("edit", "success"), ("pytest", "success")):
                tasks.log_step(scope, id, query(), tool=tool, outcome=outcome)
            tasks.complete(scope, id, "success")


@case("render the lessons of {} tasks", 500)
def _(scope, size):
    completed_tasks(scope, size)
    return lambda: scope.render(query())


@case("`stats` of {} tasks", 500, 3)
def _(scope, size):
    completed_tasks(scope, size)
    return lambda: tasks.stats(scope)


@case("`patterns` of {} tasks", 500, 3)
def _(scope, size):
    completed_tasks(scope, size)
    return lambda: tasks.patterns(scope)


def measure(prepare, size, repeats):
    with (
        tempfile.TemporaryDirectory() as scratch,
        memory("bench", store=f"{scratch}/m.db", namespace="one", blocks=[known, recent, tasks, log]) as app,
    ):
        call = prepare(app.scope(), size)
        return statistics.median(timed(call) for _ in range(repeats))


if __name__ == "__main__":
    random.seed(0)
    corpus = Corpus(sys.argv[1], 20_000)
    print("| Work | ms | ms at ten times the size | Growth |\n|---|---|---|---|")
    for name, size, repeats, prepare in CASES:
        if not all(word in name for word in sys.argv[2:]):
            continue
        small, large = (measure(prepare, count, repeats) for count in (size, 10 * size))
        print(f"| {name.format(f'{size:,}')} | {small:.3g} | {large:.3g} | {large / small:.1f} |", flush=True)
