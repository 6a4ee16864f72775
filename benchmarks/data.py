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
