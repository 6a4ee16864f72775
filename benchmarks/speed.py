"""Times public calls on SQLite beside the peers. Usage: python benchmarks/speed.py DATA [PART...]

A part is a size (600, 10000, 100000), "long", "users", "tasks", "inspector" or "end-to-end". With none, all run.
"""

import contextlib
import functools
import itertools
import pickle
import sqlite3
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import data
import numpy as np
import peers
import vectors
from corpus import Corpus, compare, heading, medians, row, timed

from crux_memory import episodes, facts, local_embedder, memory, recent_messages, task_episodes, working_state
from crux_memory.model import passages

# The largest size that each peer loads in a few minutes.
PEERS = {peers.Chroma: 100_000, peers.LangGraph: 10_000, peers.Mem0: 600}
WRITES = 200
# A model's threads keep a core busy for about half this long after a call, which would slow the other system.
SPINNING_SECONDS = 0.07


def in_new_process(code, *args):
    command = [sys.executable, "-c", code, *map(str, args)]
    return subprocess.run(command, check=True, cwd=Path(__file__).parent, capture_output=True, text=True).stdout


def at_size(corpus, size, scratch):
    items, extra, where = corpus.items[:size], corpus.items[size : size + WRITES], {"group": 3}
    Path(f"{scratch}/words").mkdir()
    systems = {"words": peers.Crux(f"{scratch}/words", None), "vectors": peers.Crux(scratch, corpus.embed)}
    systems |= {peer.__name__: peer(scratch, corpus.embed) for peer, most in PEERS.items() if size <= most}
    loads = {name: timed(system.load, items) for name, system in systems.items()}
    row(f"bulk load of {size:,} with vectors", loads["vectors"] / 1000, loads["Chroma"] / 1000, "Chroma", "s")

    pairs = [("words", "Chroma"), *(("vectors", peer.__name__) for peer in PEERS if peer.__name__ in systems)]
    for mode, peer in pairs:
        compare(f"recall at {size:,}, {mode}", systems[mode].recall, systems[peer].recall, peer, corpus.queries)
    if size > 10_000:
        ours, theirs = (functools.partial(systems[name].recall, where=where) for name in ("vectors", "Chroma"))
        compare(f"recall at {size:,}, vectors and a filter", ours, theirs, "Chroma", corpus.queries)
        exactness(corpus, systems["vectors"], items)
    if size == 600:
        rendering(corpus, systems["Chroma"], scratch)
        replies = [item["content"] for item in extra]
        chatting("at 600", items, corpus.queries, replies, corpus.embed, f"{scratch}/chatting")
    for mode in ("words", "vectors"):
        system, after, warm = systems[mode], [], []
        for item, query in zip(extra, corpus.queries, strict=True):
            warm.append(timed(system.recall, query))
            system.write(item)
            after.append(timed(system.recall, query))
        row(f"recall after a write at {size:,}, {mode}", statistics.median(after), statistics.median(warm), "warm")
    for system in systems.values():
        system.close()
    if size == 600:
        writing(corpus, extra, f"{scratch}/writing")
    if size != 10_000:
        first_hit(corpus, size, scratch)


def long_turns(folder, scratch):
    """RealMem's turns and messages as they are. Chroma gets one vector for each turn, that of its first passage."""
    histories, cached = data.load(folder)["realmem"], vectors.Cached()
    turns = [turn for history in histories for turn in history["turns"]]
    queries = [asked["question"] for history in histories for asked in history["questions"]][:200]
    items = [turn | {"id": str(at), "metadata": {"group": at % 10}} for at, turn in enumerate(turns)]
    texts = [*(turn["content"] for turn in turns), *queries]
    known = dict(zip(texts, cached([passages.split(text)[0] for text in texts]), strict=True))
    cached.save()

    def embed(asked):
        return [known[text] for text in asked]

    for size in (600, 5000):
        Path(home := f"{scratch}/{size}").mkdir()
        with (
            contextlib.closing(peers.Crux(home, None)) as crux,
            contextlib.closing(peers.Chroma(home, embed)) as chroma,
        ):
            crux.load(items[:size])
            chroma.load(items[:size])
            compare(f"recall at {size:,} long turns, words", crux.recall, chroma.recall, "Chroma", queries)
    replies = [turn["content"] for turn in turns[600:] if turn["role"] == "assistant"]
    chatting("at 600 long turns", items[:600], queries, replies, embed, f"{scratch}/chatting", modes=["words"])


def exactness(corpus, crux, items):
    """How much of the exact top ten by cosine survives rounding. A query of one stop word matches by vector alone."""
    matrix, shares = corpus.embed([item["content"] for item in items]), []
    notes = episodes("notes", embed=corpus.embed)
    notes.record_many(
        crux.scope, [{"content": item["content"], "id": item["id"], "at": items[0]["at"]} for item in items]
    )
    for query in corpus.queries:
        corpus.known["the"] = corpus.known[query]
        cosines = matrix @ corpus.known[query]
        found = [int(hit.entry.id) for hit in notes.recall(crux.scope, "the")]
        shares.append(np.mean(cosines[found] >= np.partition(cosines, -10)[-10] - 1e-6))
    print(f"| exact top ten kept at {len(items):,} | {np.mean(shares):.1%} | | |")


def rendering(corpus, chroma, scratch):
    state, known, log = working_state(), facts(), episodes()
    scope = memory("render", store=f"{scratch}/render.db", namespace="one", blocks=[state, known, log]).scope()
    state.set(scope, {"goal": "plan the week", "step": 2})
    known.record_many(scope, [item["content"] for item in corpus.items[600:630]])
    log.record_many(scope, corpus.items[:600])
    for budget in (2000, 500):
        render = functools.partial(scope.render, budget=budget)
        compare(
            f"three-block render at 600, {budget:,} tokens", render, chroma.recall, "Chroma's query", corpus.queries
        )


def chatting(where, items, queries, replies, embed, scratch, modes=("words", "vectors")):
    """What memory adds to a turn, with a model that answers at once. Each turn fills the default 2,000 tokens."""
    for mode in modes:
        our_embed = embed if mode == "vectors" else None
        known, log = facts(embed=our_embed), episodes(embed=our_embed)
        blocks = [known, recent_messages(), log]
        scope = memory("chat", store=f"{scratch}/{mode}/chat.db", namespace="one", blocks=blocks).scope()
        known.record_many(scope, [reply[:400] for reply in replies[:30]])
        log.record_many(scope, items)
        chroma = peers.Chroma(f"{scratch}/{mode}", embed)
        chroma.load(items)

        def chat(n, scope=scope):
            scope.chat(lambda _: replies[n], [{"role": "user", "content": queries[n]}])

        def query_and_add(n, chroma=chroma):
            chroma.recall(queries[n])
            said = (queries[n], replies[n])
            chroma.load([{"id": f"{n} {at}", "content": text, "metadata": {"n": n}} for at, text in enumerate(said)])

        work = f"a three-block chat turn {where}, {mode}"
        compare(work, chat, query_and_add, "Chroma's query and add", range(len(queries)))
        chroma.close()


def writing(corpus, items, scratch):
    Path(scratch).mkdir()
    systems = {"words": peers.Crux(f"{scratch}/words", None), "vectors": peers.Crux(scratch, corpus.embed)}
    systems |= {peer.__name__: peer(scratch, corpus.embed) for peer in PEERS}
    with contextlib.closing(sqlite3.connect(f"{scratch}/bare.db", isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE t (id PRIMARY KEY, text)")

        def insert(item):
            db.execute("INSERT INTO t VALUES (?, ?)", (item["id"], item["content"]))

        for number in range(1000):  # a sync is slower while a log file still grows, so fill each first
            for write in (insert, *(systems[name].write for name in ("words", "vectors", "LangGraph"))):
                write(items[0] | {"id": f"filler {number}"})
        compare("one durable write, words", systems["words"].write, insert, "a bare synced insert", items)
    for name in (peer.__name__ for peer in PEERS):
        compare("one durable write, vectors", systems["vectors"].write, systems[name].write, name, items)
    for system in systems.values():
        system.close()


FIRST_HIT = """
import pickle, sys, peers
system, folder, embeds, query = sys.argv[1:]
known = embeds == "yes" and pickle.loads(open(f"{folder}/known", "rb").read())
embed = (lambda texts: [known[text] for text in texts]) if known else None
assert getattr(peers, system)(folder, embed).recall(query)
"""


def first_hit(corpus, size, scratch):
    query, asked = corpus.queries[0], {}

    def noting(texts):  # a new process also embeds a stored entry, to check the model
        return [asked.setdefault(text, corpus.known[text]) for text in texts]

    with contextlib.closing(peers.Crux(scratch, noting)) as crux:
        crux.recall(query)
    Path(f"{scratch}/known").write_bytes(pickle.dumps(asked))
    runs = {
        "words": ("Crux", f"{scratch}/words", "no"),
        "vectors": ("Crux", scratch, "yes"),
        "Chroma": ("Chroma", scratch, "yes"),
    }
    actions = {name: lambda _, a=args: in_new_process(FIRST_HIT, *a, query) for name, args in runs.items()}
    options = ("recall", query, "--store", f"{scratch}/words/crux.db", "--namespace", "one")
    actions["command"] = lambda _: in_new_process("from crux_memory.cli import main; main()", *options)
    times = medians(actions, range(7))
    for mode in ("words", "vectors"):
        row(f"new process to first hit at {size:,}, {mode}", times[mode], times["Chroma"], "Chroma")
    row(f"crux-memory recall from a cold start at {size:,}", times["command"], times["Chroma"], "Chroma")


VISIT_ALL = """
import re, sys, peers
crux = peers.Crux(sys.argv[1], None)
for scope in crux.app.scopes():
    assert crux.block.recall(scope, "camping with the kids")
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def among_users(corpus, scratch):
    folders = {"alone": f"{scratch}/alone", "among": f"{scratch}/among"}
    for name, folder in folders.items():
        with contextlib.closing(peers.Crux(folder, corpus.embed)) as crux:
            for start in range(0, 600, 100):  # interleaved, as real users' writes are
                for user in ["one", *(range(999) if name == "among" else ())]:
                    crux.block.record_many(crux.app.scope(user=user), corpus.items[start : start + 100])

    def cold(folder, query):
        with contextlib.closing(peers.Crux(folder, corpus.embed)) as crux:
            crux.recall(query)

    warm = medians({name: peers.Crux(folder, corpus.embed).recall for name, folder in folders.items()}, corpus.queries)
    first = medians({name: lambda query, f=folder: cold(f, query) for name, folder in folders.items()}, corpus.queries)
    for label, times in (("warm", warm), ("cold", first)):
        row(f"one user of 600 among 1,000, {label}", times["among"], times["alone"], "that user alone")
    peak = int(in_new_process(VISIT_ALL, folders["among"])) / 1024
    print(f"| peak memory while all 1,000 are visited | {peak:.0f} MB | | |")


def tasks(corpus, scratch):
    block, log, texts = task_episodes(), episodes(), [item["content"] for item in corpus.items]
    scopes = {
        size: memory("bench", store=f"{scratch}/{size}.db", namespace="one", blocks=[block, log]).scope()
        for size in (100, 10_000)
    }
    for size, scope in scopes.items():
        with scope.transaction():
            for number in range(size):
                id = block.start(scope, texts[number % 600], type="chore", tags=["bench"]).id
                for outcome in ("failure", "success"):
                    block.log_step(scope, id, texts[number % 599], outcome=outcome, tool=outcome)
                block.complete(scope, id, "success")
    open_ids = {size: [block.start(scope, text).id for text in texts[:60]] for size, scope in scopes.items()}
    for work, action in {
        "active": lambda size, _: block.active(scopes[size]),
        "complete": lambda size, number: block.complete(
            scopes[size], open_ids[size][number], "success", insights=["Check first"]
        ),
        "a page of list": lambda size, _: block.list(scopes[size], limit=20, offset=60),
    }.items():
        times = medians({size: functools.partial(action, size) for size in scopes}, range(60))
        row(f"{work} with 10,000 tasks", times[10_000], times[100], "with 100")
    scope = scopes[100]
    long, short = (block.start(scope, goal).id for goal in ("long", "short"))
    for _ in range(5000):
        block.log_step(scope, long, "step")
    actions = {
        id: functools.partial(block.log_step, scope, id, outcome="success", tool="shell") for id in (long, short)
    }
    times = medians(actions | {"record": functools.partial(log.record, scope)}, texts[:400])
    row("log_step", times[short], times["record"], "an episode write")
    row("log_step past step 5,000", times[long], times[short], "a new task")


def inspector(corpus, scratch):
    from starlette.testclient import TestClient

    from crux_memory.inspector import make_app

    clients, log = {}, episodes(retention="30d")
    for size in (1000, 100_000):
        app = memory("bench", store=f"{scratch}/{size}.db", namespace="one", blocks=[facts(), log])
        log.record_many(app.scope(), corpus.items[:size])
        clients[size] = TestClient(make_app(app, "token", 8000), "http://127.0.0.1:8000")
    pages = {
        "namespaces": "?",
        "overview": "namespace?",
        "entries": "block?block=episodes&offset=500",
        "an entry": "entry?id=7",
    }
    pages |= {"search": "block?block=episodes&q={}", "playground": "playground?q={}"}
    for name, page in pages.items():
        address = f"/{page}&memory=bench&namespace=one&token=token"
        actions = {
            size: lambda q, c=client, a=address: c.get(a.format(q)).raise_for_status()
            for size, client in clients.items()
        }
        times = medians(actions, corpus.queries[:60])
        row(f"inspector page at 100,000: {name}", times[100_000], times[1000], "at 1,000")


def end_to_end(corpus, scratch):
    """Chroma's own MiniLM has the full weights. It is also given the 8-bit ones, which `local_embedder` uses."""
    full = vectors.with_full_weights()
    systems = {
        "words": peers.Crux(f"{scratch}/words", None),
        "`local_embedder`": peers.Crux(scratch, local_embedder()),
        "Chroma with MiniLM": peers.Chroma(f"{scratch}/full", full),
        "Chroma with our 8-bit MiniLM": peers.Chroma(scratch, local_embedder()),
    }
    for system in systems.values():
        system.load(corpus.items[:600])
    for mode, peer in itertools.product(list(systems)[:2], list(systems)[2:]):
        work = f"recall at 600, embedding included, {mode}"
        compare(work, systems[mode].recall, systems[peer].recall, peer, corpus.queries, pause=SPINNING_SECONDS)


def main(folder, *parts):
    parts = parts or ("600", "10000", "100000", "long", "users", "tasks", "inspector", "end-to-end")
    corpus = Corpus(
        folder, max(int(part) if part.isdigit() else 100_000 if part == "inspector" else 600 for part in parts) + WRITES
    )
    heading()
    for part in parts:
        with tempfile.TemporaryDirectory() as scratch:
            if part.isdigit():
                at_size(corpus, int(part), scratch)
            elif part == "long":
                long_turns(folder, scratch)
            else:
                {"users": among_users, "tasks": tasks, "inspector": inspector, "end-to-end": end_to_end}[part](
                    corpus, scratch
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
