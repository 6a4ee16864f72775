"""Conversations with evidence labels, read from a folder of gzipped JSON. docs/benchmarks.md gives the format."""

import gzip
import json
from pathlib import Path


def load(folder):
    """Each data set's histories, by the name of its file."""
    files = sorted(Path(folder).glob("*.json.gz"))
    if not files:
        raise SystemExit(f"no *.json.gz files in {folder}")
    return {file.name.removesuffix(".json.gz"): json.loads(gzip.decompress(file.read_bytes())) for file in files}


def items(history):
    """A history's turns as arguments of `record`. An id is the turn's position, as in the evidence labels."""
    return [turn | {"id": str(position)} for position, turn in enumerate(history["turns"])]


def named(history):
    """The turns as notes with the speaker's name in the text, which is how a plain search does best."""
    texts = (": ".join(filter(None, [turn.get("name"), turn["content"]])) for turn in history["turns"])
    return history | {
        "turns": [{"content": text, "at": turn["at"]} for text, turn in zip(texts, history["turns"], strict=True)]
    }


def tasks(folder):
    """(data set, history) for each history, and again with the look-up questions that were written for it."""
    lookups = json.loads(Path(__file__).with_name("lookups.json").read_text("utf-8"))
    for name, histories in load(folder).items():
        for history in histories:
            yield name, history
            if questions := lookups.get(history["id"]):
                yield (
                    "look-ups",
                    history | {"questions": [asked | {"after": len(history["turns"])} for asked in questions]},
                )


def replay(history, block, scope):
    """Record the turns, and yield each question when its time comes, with that time."""
    turns, done = items(history), 0
    for asked in sorted(history["questions"], key=lambda asked: asked["after"]):
        block.record_many(scope, turns[done : asked["after"]])
        done = asked["after"]
        yield asked, turns[done - 1]["at"]
