"""Imports a large export with the command line.

Usage: python benchmarks/large_import.py DATA [--megabytes 500] [--against CHECKOUT]

The export is in Claude's layout and nearly all text, which is the hardest case for memory.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import data


def write_export(path, data_folder, megabytes):
    turns = [turn for histories in data.load(data_folder).values() for one in histories for turn in one["turns"]]
    cycle = itertools.cycle(turns)
    with path.open("w") as file:
        for number in itertools.count():
            said = [{"sender": turn["role"], "text": turn["content"]} for turn in itertools.islice(cycle, 20)]
            file.write(("," if number else "[") + json.dumps({"uuid": str(number), "chat_messages": said}))
            if file.tell() > megabytes * 1e6:
                break
        file.write("]")


def import_with(checkout, export):
    """The seconds and the peak of memory in MB that a checkout's command line takes to import into a new store."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-c", "from crux_memory.cli import main; main()", "import", export]
        start = time.perf_counter()
        # `python -c` imports from the current folder before anywhere else.
        process = subprocess.Popen([*command, "--store", f"{scratch}/m.db"], cwd=checkout)
        _, status, usage = os.wait4(process.pid, 0)  # unlike getrusage, it gives this child's own peak
        seconds = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        sys.exit(f"the import with {checkout} failed")
    return seconds, usage.ru_maxrss / 1024


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Times the import of a large export.")
    parser.add_argument("data")
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="another checkout to import the same file")
    options = parser.parse_args()
    if options.against and not (options.against / "crux_memory").is_dir():
        parser.error(f"{options.against} has no folder crux_memory")

    with tempfile.TemporaryDirectory() as scratch:
        export = Path(scratch, "export.json")
        # A child's peak starts from its parent's, so the data set is loaded in a process of its own.
        with ProcessPoolExecutor(1) as writer:
            writer.submit(write_export, export, options.data, options.megabytes).result()
        seconds, peak = import_with(Path(__file__).resolve().parents[1], export)
        print(f"{options.megabytes} MB in {seconds:.1f} s, with a peak of {peak:.0f} MB", flush=True)
        if options.against:
            other_seconds, other_peak = import_with(options.against, export)
            print(f"{options.against}: {other_seconds:.1f} s, with a peak of {other_peak:.0f} MB")
            print(f"Ratio to that checkout: time {seconds / other_seconds:.2f}, memory {peak / other_peak:.2f}")
