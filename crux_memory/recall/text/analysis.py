"""What the index needs of an entry. It is stored beside the entry, so that a load is one scan and one sort."""

import functools
import struct
import zlib
from collections import Counter

import msgspec
import Stemmer

from crux_memory.model import passages
from crux_memory.model.entries import Entry
from crux_memory.recall.text import inflections, traits, words
from crux_memory.records import codec
from crux_memory.stores import Record

_REVISION = 2
#: Stored analyses of any other version are made again when they are loaded. Stems differ between Snowball's releases.
VERSION = _REVISION << 8 | zlib.crc32(Stemmer.version().encode()) & 0xFF

#: An entry's sketch has a bit set for each term of its first passage, so that entries can be compared without text.
SKETCH_BITS = 256
#: An analysis starts with its version and the revision of its passages. Then come the entry's passages, characters,
#: speaker and thread, its sketch, and a byte for each trait.
HEADER = struct.Struct(f"<HBHIII{SKETCH_BITS // 8}s{traits.COUNT}B")
_CURRENT = struct.pack("<HB", VERSION, passages.REVISION)

# Postings follow the header. Each is 64 bits: a term's hash in the high 32, a passage's number, and in the low 5 how
# often the term occurs in that passage.
TERM_SHIFT = 32
BELOW_TERM = (1 << TERM_SHIFT) - 1  # a mask for the passage and the count
COUNT_BITS = 5
MAX_COUNT = (1 << COUNT_BITS) - 1


def analyse(entry: Entry) -> bytes:
    """An entry's header and postings, as they are stored."""
    words_by_passage = [words.split(passage) for passage in passages.split(entry.content)]
    if entry.keywords:
        words_by_passage[0] += words.split(entry.keywords)
    postings: list[bytes] = []
    for number, passage_words in enumerate(words_by_passage):
        postings.append(_postings(number, Counter(words.terms(passage_words))))
        # Loose terms have a count of 0, so that they add nothing to the passage's length.
        if loose_terms := inflections.stored(passage_words):
            postings.append(_postings(number, dict.fromkeys(sorted(loose_terms), 0)))
    speaker = _speaker(entry.name, entry.role)
    thread = zlib.crc32((entry.thread or "").encode())
    header = HEADER.pack(
        *(VERSION, passages.REVISION, len(words_by_passage), len(entry.content), speaker, thread),
        _sketch(postings[0]),
        *traits.measure(entry, words_by_passage[0]),
    )
    return header + b"".join(postings)


def _postings(passage_number: int, counts: dict[int, int]) -> bytes:
    """A posting for each term. Each is packed as two halves, low and high, which spares arithmetic on large numbers."""
    passage = passage_number << COUNT_BITS
    halves = [0] * (2 * len(counts))
    halves[0::2] = [passage + (count if count < MAX_COUNT else MAX_COUNT) for count in counts.values()]
    halves[1::2] = counts
    return struct.pack(f"<{len(halves)}I", *halves)


def _sketch(postings: bytes) -> bytes:
    """The lowest byte of each term says which bit to set. Setting digits spares arithmetic on a large number."""
    digits, one = bytearray(b"0" * SKETCH_BITS), ord("1")
    for lowest_byte in postings[TERM_SHIFT // 8 :: 8]:
        digits[lowest_byte] = one
    return int(digits[::-1], 2).to_bytes(SKETCH_BITS // 8)


def is_current(record: Record) -> bool:
    return record.terms.startswith(_CURRENT)


def is_outdated(record: Record) -> bool:
    """Whether an earlier release analysed it. A later release, or another stemmer, may still be in use beside us."""
    return _revisions(record) < (_REVISION, passages.REVISION)


def _revisions(record: Record) -> tuple[int, int]:
    """The revisions of a record's terms and of its passages, or zeros if it has no analysis."""
    if not record.terms:
        return 0, 0
    of_terms = record.terms[1]  # the high byte of the version
    return of_terms, 1 if of_terms == 1 else record.terms[2]  # the first revision had no byte for the passages


def renewed(record: Record, kind: type[Entry]) -> Record:
    """A record analysed afresh. It keeps its vectors, unless its passages were cut another way."""
    _, of_passages = _revisions(record)
    vectors = record.vectors if of_passages == passages.REVISION else b""
    entry = codec.decode(record.body, kind).entry
    return msgspec.structs.replace(record, terms=analyse(entry), vectors=vectors)


@functools.lru_cache(1024)
def _speaker(name: str | None, role: str | None) -> int:
    """The term by which a query would name the speaker, or else a hash that no query has.

    That is the term of the first name. In a script without spaces, it is the term of the name's first two characters.
    """
    name_words = words.split(name or "")
    if name_words:
        first_name = name_words[0][:2] if words.is_unspaced(name_words[0]) else name_words[0]
        name_terms = words.terms([first_name])
        if name_terms:
            return name_terms[-1]  # a pair of characters comes after the single ones
    return zlib.crc32(f"{role} {name}".encode())
