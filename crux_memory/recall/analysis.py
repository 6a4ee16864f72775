"""An entry's analysed terms, stored beside it so that loading an index is one scan and one sort."""

import struct
from collections import Counter

from crux_memory.entries import Entry
from crux_memory.recall import words

VERSION = 1
COUNT_BITS = 5
MAX_COUNT = (1 << COUNT_BITS) - 1


def analyse(entry: Entry) -> bytes:
    counts = Counter(words.terms(words.split(f"{entry.keywords} {entry.content}")))
    postings = [term << 32 | min(count, MAX_COUNT) for term, count in counts.items()]
    return struct.pack(f"<{2 + len(postings)}Q", VERSION, counts.total(), *postings)
