"""Does a call cost more in a larger store? Usage: python benchmarks/scale.py DATA

It compares 1,000,000 entries over 2,000 namespaces with a tenth of that, on SQLite and on a Postgres that it starts.
"""

import functools
import statistics
import sys
import tempfile
import tracemalloc
from pathlib import Path

from corpus import Corpus, heading, medians, row

from crux_memory import episodes, memory
from crux_memory.recall.index import cache

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import servers

log = episodes()


def peak_kilobytes(action, inputs):
    peaks = []
    for item in inputs:
        tracemalloc.start()
        action(item)
        peaks.append(tracemalloc.get_traced_memory()[1] / 1024)
        tracemalloc.stop()
    return statistics.median(peaks)


def compare(name, new_store, corpus):
    apps = {users: memory("bench", store=new_store(), namespace="{user}", blocks=[log]) for users in (200, 2000)}
    items = [{key: value for key, value in item.items() if key != "id"} for item in corpus.items]
    for users, app in apps.items():
        for start in (0, 250):
            for user in range(users):
                log.record_many(app.scope(user=user), items[start : start + 250])

    def scope(users, number):
        return apps[users].scope(user=number * users // 200)

    def cold(users, number):
        cache.discard(apps[users].store, "bench")
        log.recall(scope(users, number), corpus.queries[number])

    for work, action in {
        "cold recall": cold,
        "warm recall": lambda users, number: log.recall(scope(users, 0), corpus.queries[number]),
        "write": lambda users, number: log.record(scope(users, number), corpus.queries[number]),
        "a page of list": lambda users, number: log.list(scope(users, number), limit=20),
    }.items():
        actions = {users: functools.partial(action, users) for users in apps}
        times = medians(actions, range(200))
        sizes = {users: peak_kilobytes(action, range(20)) for users, action in actions.items()}
        row(f"{name}, {work}", times[2000], times[200], "at 100,000")
        row(f"{name}, {work}, memory", sizes[2000], sizes[200], "at 100,000", "KB")
    for app in apps.values():
        app.close()


if __name__ == "__main__":
    corpus = Corpus(sys.argv[1], 500)
    heading()
    with tempfile.TemporaryDirectory() as scratch, servers.Postgres() as postgres:
        compare("SQLite", lambda: f"{tempfile.mkdtemp(dir=scratch)}/m.db", corpus)
        compare("Postgres", postgres.new_url, corpus)
