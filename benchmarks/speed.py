"""Times write, recall and render beside Chroma. Usage: python benchmarks/speed.py DATA"""

import statistics
import sys
import tempfile
import time

import chromadb
import data
import numpy as np

from crux_memory import episodes, memory


def median_ms(action, inputs):
    times = []
    for item in inputs:
        start = time.perf_counter()
        action(item)
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def main(folder, scratch):
    history = next(h for histories in data.load(folder).values() for h in histories if len(h["turns"]) >= 600)
    turns, questions = data.items(history)[:600], [asked["question"] for asked in history["questions"]]
    vectors = np.random.default_rng(0).normal(size=(600, 384)).astype(np.float32)
    log = episodes()
    scope = memory("bench", store=f"{scratch}/m.db", namespace="one", blocks=[log]).scope()
    client = chromadb.PersistentClient(f"{scratch}/chroma", chromadb.Settings(anonymized_telemetry=False))
    chroma = client.create_collection("bench", embedding_function=None)
    add = median_ms(lambda n: chroma.add(str(n), vectors[n], documents=turns[n]["content"]), range(600))
    query = median_ms(lambda vector: chroma.query(vector, n_results=10), vectors[: len(questions)])
    for work, ours, theirs in (
        ("write", median_ms(lambda turn: log.record(scope, **turn), turns), add),
        ("recall", median_ms(lambda question: log.recall(scope, question), questions), query),
        ("render", median_ms(scope.render, questions), query),
    ):
        print(f"{work}: {ours:.3f} ms, Chroma {theirs:.3f} ms, ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], scratch)
