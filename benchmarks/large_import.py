"""Imports a 500 MB export with the command line. Usage: python benchmarks/large_import.py DATA

The export is in Claude's layout and nearly all text, which is the hardest case for memory.
"""

import itertools
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import data


def write_export(file, turns):
    cycle = itertools.cycle(turns)
    for number in itertools.count():
        said = [{"sender": turn["role"], "text": turn["content"]} for turn in itertools.islice(cycle, 20)]
        file.write(("," if number else "[") + json.dumps({"uuid": str(number), "chat_messages": said}))
        if file.tell() > 500e6:
            return file.write("]")
    return None


if __name__ == "__main__":
    turns = [turn for histories in data.load(sys.argv[1]).values() for one in histories for turn in one["turns"]]
    with tempfile.TemporaryDirectory() as scratch:
        with Path(scratch, "export.json").open("w") as file:
            write_export(file, turns)
        start = time.perf_counter()
        command = [sys.executable, "-c", "from crux_memory.cli import main; main()", "import", file.name]
        subprocess.run([*command, "--store", f"{scratch}/m.db"], check=True)
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
        print(f"500 MB in {time.perf_counter() - start:.0f} s, with a peak of {peak:.0f} MB")
