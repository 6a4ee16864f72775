"""What a long conversation costs. Usage: python benchmarks/threads.py DATA

Each RealMem history's last exchanges are replayed as one thread, over a memory of all that came before them.
"""

import itertools
import statistics
import sys
import tempfile
import time

import data
import tiktoken

from crux_memory import episodes, facts, memory, thread_summary
from crux_memory.stores import InMemoryStore

#: Anthropic's prices for reading and writing its five-minute cache, where plain input costs 1.
READ_PRICE, WRITE_PRICE = 0.1, 1.25
RULE = "Never suggest dairy."

ENCODING = tiktoken.get_encoding("o200k_base")


def tokens(messages):
    return sum(len(ENCODING.encode_ordinary(message["content"])) + 4 for message in messages)


def split(history, count):
    """The turns before the last `count` exchanges, and those exchanges."""
    turns = history["turns"]
    starts = [at for at in range(len(turns) - 1) if (turns[at]["role"], turns[at + 1]["role"]) == ("user", "assistant")]
    chosen = starts[-count:]
    return turns[: chosen[0]], [(turns[at]["content"], turns[at + 1]["content"]) for at in chosen]


def replay(before, exchanges, make_request, blocks=()):
    scope = memory("bench", store=InMemoryStore(), namespace="u", blocks=[facts(), episodes(), *blocks]).scope()
    episodes().record_many(scope, before)
    transcript, requests = [], []
    for question, answer in exchanges:
        transcript.append({"role": "user", "content": question})
        requests.append(make_request(scope, transcript))
        scope.capture_reply(transcript, answer)
        transcript.append({"role": "assistant", "content": answer})
    return requests


def cached(requests):
    """Tokens read and written, when each request caches all of itself, and reads the longest such entry."""
    read = written = 0
    for number, request in enumerate(requests):
        prefixes = [earlier for earlier in requests[:number] if request[: len(earlier)] == earlier]
        hit = tokens(max(prefixes, key=len, default=[]))
        read, written = read + hit, written + tokens(request) - hit
    return read, written


def rewrites(requests):
    return sum(after[: len(before)] != before for before, after in itertools.pairwise(requests))


def in_last_message(scope, transcript):
    memory_text = scope.memory_for(transcript)
    content = "\n\n".join(filter(None, [memory_text, transcript[-1]["content"]]))
    return [*transcript[:-1], {"role": "user", "content": content}]


def prepared(scope, transcript):
    return list(scope.prepare(transcript))


def caching(histories):
    ways = {
        "no memory": (lambda scope, transcript: list(transcript), ()),
        "memory in the last message alone": (in_last_message, ()),
        "`prepare`": (prepared, ()),
        "`prepare`, `window=8000`": (prepared, [thread_summary(window=8000)]),
    }
    print("| 50 turns | Read | Written | Total | Cost | Rewrites |\n|---|---|---|---|---|---|")
    for name, (way, blocks) in ways.items():
        runs = [replay(*split(history, 50), way, blocks) for history in histories]
        read, written = (statistics.mean(column) for column in zip(*map(cached, runs), strict=True))
        figures = [read, written, read + written, READ_PRICE * read + WRITE_PRICE * written]
        cells = " | ".join(f"{figure:,.0f}" for figure in figures)
        print(f"| {name} | {cells} | {statistics.mean(map(rewrites, runs)):.1f} |")


def window(histories):
    runs = []
    for history in histories:
        before, exchanges = split(history, 149)
        runs.append(replay(before, [(RULE, "Understood."), *exchanges], prepared, [thread_summary(window=8000)]))
    largest = max(tokens(request) for run in runs for request in run)
    with_rule = sum(RULE in run[-1][0]["content"] for run in runs)
    print(f"\n150 exchanges at window=8000: rewrites {sorted(map(rewrites, runs))}, largest request {largest:,},")
    print(f"opening rule in the last request of {with_rule} of {len(runs)}")


def length(histories):
    """One `prepare` with a whole transcript, alternating with one for its last message alone."""
    exchanges = [exchange for history in histories for exchange in split(history, 10_000)[1]]
    print("\n| Messages | Alone, ms | Whole, ms | With `window=8000`, ms |\n|---|---|---|---|")
    for count in (50, 500, 5000):
        said = [
            {"role": role, "content": text}
            for pair in exchanges[: count // 2]
            for role, text in zip(("user", "assistant"), pair, strict=True)
        ]
        with tempfile.TemporaryDirectory() as folder:
            blocks = [[episodes()], [episodes()], [episodes(), thread_summary(window=8000)]]
            memories = [
                memory("b", store=f"{folder}/{n}.db", namespace="u", blocks=own) for n, own in enumerate(blocks)
            ]
            scopes, times = [one.scope() for one in memories], [[], [], []]
            for scope in scopes:
                scope.capture(said)
            for question, answer in exchanges[-25:]:
                said.append({"role": "user", "content": question})
                for scope, messages, taken in zip(scopes, (said[-1:], said, said), times, strict=True):
                    started = time.perf_counter()
                    scope.prepare(messages)
                    taken.append(1000 * (time.perf_counter() - started))
                    scope.capture_reply(messages, answer)
                said.append({"role": "assistant", "content": answer})
            for one in memories:
                one.close()
        print(f"| {count:,} | " + " | ".join(f"{statistics.median(taken):.1f}" for taken in times) + " |")


if __name__ == "__main__":
    realmem = data.load(sys.argv[1])["realmem"]
    caching(realmem)
    window(realmem)
    length(realmem)
