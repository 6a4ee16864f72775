"""A conversation of any length, with vectors, made from the real turns of the data set with the shortest ones."""

import statistics
import time
from datetime import UTC, datetime, timedelta

import data
import numpy as np
import vectors

from crux_memory import local_embedder
from crux_memory.model import passages


class Corpus:
    """Past the real turns, each entry is half of one and half of another, and its vector is the mean of theirs."""

    def __init__(self, folder, size):
        histories = min(data.load(folder).values(), key=lambda all: sum(len(t["content"]) for t in all[0]["turns"]))
        turns = [turn for history in histories for turn in history["turns"]]
        self.queries = [asked["question"] for history in histories[:2] for asked in history["questions"]][:200]
        cached, rng = vectors.Cached(), np.random.default_rng(0)
        real = cached([turn["content"] for turn in turns])
        self.known = dict(zip(self.queries, cached(self.queries), strict=True))
        cached.save()
        self.items, start = [], datetime(2023, 1, 1, tzinfo=UTC)
        for position in range(size):
            turn, vector = turns[position % len(turns)], real[position % len(turns)]
            text = turn["content"]
            if position >= len(turns):
                other = rng.integers(len(turns))
                first, second = text.split(), turns[other]["content"].split()
                text, vector = " ".join(first[: len(first) // 2 + 1] + second[len(second) // 2 :]), vector + real[other]
            assert len(passages.split(text)) == 1
            self.known.setdefault(text, vector / np.linalg.norm(vector))
            at = start + timedelta(hours=position // 20, seconds=30 * (position % 20))
            self.items.append(
                turn | {"id": str(position), "content": text, "at": at, "metadata": {"group": position % 10}}
            )

    def embed(self, texts):
        if new := [text for text in texts if text not in self.known]:  # mem0 also embeds names that it finds
            self.known.update(zip(new, local_embedder()(new), strict=True))
        return np.array([self.known[text] for text in texts])


def timed(action, *args):
    start = time.perf_counter()
    action(*args)
    return 1000 * (time.perf_counter() - start)


def medians(actions, inputs, seconds=5, pause=0):
    """Each action's median time in ms. They take turns call by call, so none runs on a processor that it has warmed."""
    times = {name: [] for name in actions}
    for item in inputs:
        for name, action in actions.items():
            if sum(times[name]) < 1000 * seconds:
                if pause:
                    time.sleep(pause)
                times[name].append(timed(action, item))
    return {name: statistics.median(found) for name, found in times.items()}


def row(work, ours, theirs, against, unit="ms"):
    print(
        f"| {work} | {_figure(ours)} {unit} | {_figure(theirs)} {unit}, {against} | {ours / theirs:.2f} |", flush=True
    )


def _figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def compare(work, ours, theirs, against, inputs, pause=0):
    """Only the two take turns, so that no third one warms the processor's caches for either."""
    times = medians({"ours": ours, "theirs": theirs}, inputs, pause=pause)
    row(work, times["ours"], times["theirs"], against)


def heading():
    print("| Work | crux_memory | Compared with | Ratio |\n|---|---|---|---|")
