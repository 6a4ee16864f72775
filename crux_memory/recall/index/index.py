"""One partition's entries in memory, ready for ranking."""

import copy
import weakref
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from crux_memory.model.entries import Entry
from crux_memory.model.filters import Mask
from crux_memory.recall.index.conversation import NOTE, Conversation
from crux_memory.recall.index.fields import Fields
from crux_memory.recall.index.packed_vectors import Vectors
from crux_memory.recall.index.postings import Postings
from crux_memory.recall.index.table import Floats, Ints, Table
from crux_memory.recall.text import analysis, traits
from crux_memory.records import codec
from crux_memory.stores import Partition, Record
from crux_memory.stores.protocol import VectorSource

_SKETCH_WORDS = analysis.SKETCH_BITS // 64
#: `analysis.HEADER`, for reading many at once.
_HEADER = np.dtype(
    [
        ("version", "<u2"),
        ("passage_revision", "u1"),
        ("passages", "<u2"),
        ("characters", "<u4"),
        ("speaker", "<u4"),
        ("thread", "<u4"),
        ("sketch", "<u8", (_SKETCH_WORDS,)),
        ("traits", "u1", (traits.COUNT,)),
    ]
)
_POSTING_BYTES = 8
_BODY_OVERHEAD = 41  # what a bytes object and its place in a list take, beside its content
_LINKED_ONE_BY_ONE = 64  # with more new rows than this, it is faster to link the whole conversation anew
_BEFORE_ALL_TIME = -(1 << 62)

# The columns of the table of rows. `_TURN_CHARACTERS` is the size of a turn's text, and is 0 for a note.
_ROW_COLUMNS = range(9)
_VERSION, _AT, _TICK, _FIRST_PASSAGE, _SPEAKER, _THREAD, _PASSAGES, _LENGTH, _TURN_CHARACTERS = _ROW_COLUMNS
# The columns of the table of passages.
_PASSAGE_COLUMNS = range(2)
_OWNER, _PASSAGE_LENGTH = _PASSAGE_COLUMNS

#: The store that searches this partition's vectors, weakly, since the cache of indexes must not keep it alive.
Source = tuple["weakref.ref[VectorSource]", Partition]


class Index:
    """A row for each entry, and one or more passages for each row.

    Rows are appended in version order and only masked when removed, so an index that has been kept up to date gives
    the same answers as one that was just loaded. Row 0 and passage 0 are blank, and stand for "none".
    """

    # A value for each row.
    version: Ints
    at: Ints
    tick: Ints  # orders rows with the same `at`
    speaker: Ints
    first_passage: Ints
    passages: Ints  # how many it has
    length: Ints  # in terms
    alive: Mask
    traits: NDArray[np.uint8]
    sketch: NDArray[np.uint64]
    is_user: Mask  # true of a note too
    # A value for each passage.
    owner: Ints  # its row
    passage_length: Ints  # in terms

    def __init__(self, kind: type[Entry], expected: int = 0, source: Source | None = None) -> None:
        self.source = source
        self.kind = kind
        self.bodies: list[bytes] = [b""]
        self.postings = Postings()
        self.fields = Fields(self.bodies)
        self.vectors = Vectors(expected, has_source=source is not None)
        # These describe the living rows alone.
        self.count = self.total_passages = self.total_length = self.turns = self.turn_characters = 0
        self.assistant_turns = 0
        self.speakers = Counter[int]()  # turns by speaker; one with no name goes by role
        self.newest = _BEFORE_ALL_TIME
        #: The ids of entries whose stored analysis is an earlier release's, until someone takes them to write back.
        self.outdated: list[str] = []
        #: For rows whose text has been read for it: whether it takes something back.
        self.takes_back: dict[int, bool] = {}
        self._body_bytes = 0
        self._rows = Table(np.zeros((1, len(_ROW_COLUMNS)), np.int64), "F", expected)
        self._passages = Table(np.zeros((1, len(_PASSAGE_COLUMNS)), np.int64), "F", expected)
        self._traits = Table(np.zeros((1, traits.COUNT), np.uint8))
        self._sketches = Table(np.zeros((1, _SKETCH_WORDS), np.uint64), "C", expected)
        self._is_user = Table(np.zeros(1, bool))
        self._alive = Table(np.zeros(1, bool))
        self._conversation: Conversation | None = None
        self._name_columns()

    def _name_columns(self) -> None:
        """Point the attributes at the tables' columns. That is needed whenever the tables have grown."""
        rows, passages = self._rows.rows.T, self._passages.rows.T
        self.version = rows[_VERSION]
        self.at = rows[_AT]
        self.tick = rows[_TICK]
        self.first_passage = rows[_FIRST_PASSAGE]
        self.speaker = rows[_SPEAKER]
        self._thread = rows[_THREAD]
        self.passages = rows[_PASSAGES]
        self.length = rows[_LENGTH]
        self.owner = passages[_OWNER]
        self.passage_length = passages[_PASSAGE_LENGTH]
        self.traits, self.alive = self._traits.rows, self._alive.rows
        self.sketch, self.is_user = self._sketches.rows, self._is_user.rows

    @property
    def nbytes(self) -> int:
        tables = (self._rows, self._passages, self._traits, self._sketches)
        parts = (*tables, self.postings, self.fields, self.vectors, self._conversation)
        return self._body_bytes + sum(part.nbytes for part in parts if part)

    @property
    def removed(self) -> int:
        """How many rows are masked."""
        return len(self.bodies) - 1 - self.count

    @property
    def is_dialogue(self) -> bool:
        """Whether entries can answer one another. What a lone speaker says ranks as independent notes."""
        return len(self.speakers) > 1

    @property
    def conversation(self) -> Conversation:
        if self._conversation is None:
            rows = np.flatnonzero(self.alive)
            self._conversation = Conversation(len(self.alive), rows, self._thread, self.at, self.tick, self.length)
        return self._conversation

    def bodies_of(self, versions: Sequence[int]) -> list[bytes | None]:
        """The body of the record with each version, if that is still stored."""
        rows = np.minimum(self.version.searchsorted(versions), len(self.bodies) - 1)
        is_there = (self.version[rows] == versions) & self.alive[rows]
        return [
            self.bodies[row] if there else None for row, there in zip(rows.tolist(), is_there.tolist(), strict=True)
        ]

    def passages_of(self, rows: Ints) -> Ints:
        if len(self.owner) == len(self.alive):  # every row has just one
            return rows
        sizes = self.passages[rows]
        offsets: Ints = (self.first_passage[rows] - (sizes.cumsum() - sizes)).repeat(sizes)
        return offsets + np.arange(len(offsets))

    def by_entry(self, by_passage: Floats) -> Floats:
        """Each row's best value, from a value for each passage."""
        if len(by_passage) == len(self.alive):  # every row has just one passage
            return by_passage
        best = by_passage[self.first_passage]
        np.maximum.at(best, self.owner, by_passage)
        return best

    def fork(self) -> "Index":
        """An index to which more can be done while this one is locked, leaving this one as it is."""
        other = copy.copy(self)
        other.bodies, other.speakers, other.outdated = self.bodies.copy(), self.speakers.copy(), []
        other.takes_back = {}
        other.fields, other.postings, other.vectors = Fields(other.bodies), self.postings.fork(), self.vectors.fork()
        for name in ("_rows", "_passages", "_traits", "_sketches", "_is_user"):
            setattr(other, name, getattr(self, name).fork())
        other._alive = self._alive.fork(shares_rows=False)
        other._conversation = self.conversation.fork() if self.is_dialogue else None
        other._name_columns()
        return other

    def remove(self, versions: Sequence[int]) -> None:
        """Mask the rows that have these versions. Versions that the index never held are ignored."""
        if not versions:
            return
        nearest = np.minimum(self.version.searchsorted(versions), len(self.alive) - 1)
        rows = nearest[(self.version[nearest] == versions) & self.alive[nearest]]
        if not len(rows):
            return
        for row in rows.tolist():
            self._body_bytes -= len(self.bodies[row])
            self.bodies[row] = b""
        self.alive[rows] = False
        self._tally(self._rows.rows[rows], self.traits[rows], -1)
        self.newest = int(self.at.max(where=self.alive, initial=_BEFORE_ALL_TIME))
        self._conversation = None

    def add(self, records: Sequence[Record]) -> None:
        """Append records, whose versions must rise from the last row's."""
        if not all(map(analysis.is_current, records)):
            self.outdated += [record.key for record in records if analysis.is_outdated(record)]
            records = [old if analysis.is_current(old) else analysis.renewed(old, self.kind) for old in records]
        analyses = [record.terms for record in records]
        header_size = _HEADER.itemsize
        headers = np.frombuffer(b"".join([blob[:header_size] for blob in analyses]), _HEADER)
        is_note = headers["traits"][:, traits.TURN] == 0
        # A sort key is a time, shifted so that it is never negative, and then a tick.
        sort_keys = np.frombuffer(b"".join([record.sort for record in records]), ">i8").reshape(-1, 2)
        first_row = len(self.bodies)

        new = self._rows.extend(len(records))
        new[:, _VERSION] = [record.version for record in records]
        new[:, _AT], new[:, _TICK] = sort_keys.T
        new[:, _AT] -= codec.TIME_SHIFT
        new[:, _SPEAKER] = headers["speaker"]
        new[:, _THREAD] = headers["thread"]
        new[:, _PASSAGES] = headers["passages"]
        new[:, _TURN_CHARACTERS] = headers["characters"]
        new[is_note, _THREAD] = NOTE
        new[is_note, _TURN_CHARACTERS] = 0

        passage_counts = new[:, _PASSAGES]
        passage_starts = passage_counts.cumsum() - passage_counts  # among the new passages
        new[:, _FIRST_PASSAGE] = len(self.owner) + passage_starts
        passage_lengths = self._add_passages(analyses, first_row, passage_starts, passage_counts)
        new[:, _LENGTH] = np.add.reduceat(passage_lengths, passage_starts)

        self._traits.extend(len(records))[:] = headers["traits"]
        self._sketches.extend(len(records))[:] = headers["sketch"]
        self._is_user.extend(len(records))[:] = headers["traits"][:, traits.USER]
        self._alive.extend(len(records))[:] = True
        self.vectors.add([record.vectors for record in records], passage_counts)
        self.bodies += [record.body for record in records]
        self._body_bytes += sum(map(len, self.bodies[first_row:])) + _BODY_OVERHEAD * len(records)
        self.newest = max(self.newest, int(new[:, _AT].max()))
        self._tally(new, headers["traits"], 1)
        self._name_columns()
        self._link(new)

    def _add_passages(self, analyses: list[bytes], first_row: int, starts: Ints, counts: Ints) -> Ints:
        """Index the postings of new rows, and return the length of each of their passages."""
        stored_postings = [blob[_HEADER.itemsize :] for blob in analyses]
        postings_per_row = np.fromiter(map(len, stored_postings), np.int64, len(analyses)) // _POSTING_BYTES
        # A stored posting numbers its passage within its entry. Number it among all the new passages instead.
        offsets = (starts << analysis.COUNT_BITS).repeat(postings_per_row)
        postings = np.frombuffer(b"".join(stored_postings), "<i8") + offsets
        passage_of_posting = (postings & analysis.BELOW_TERM) >> analysis.COUNT_BITS

        first_passage = len(self.owner)
        new = self._passages.extend(int(starts[-1] + counts[-1]))
        new[:, _OWNER] = np.arange(first_row, first_row + len(analyses)).repeat(counts)
        new[:, _PASSAGE_LENGTH] = np.bincount(passage_of_posting, postings & analysis.MAX_COUNT, len(new))

        postings += first_passage << analysis.COUNT_BITS  # and now among all the passages of the index
        self.postings.add(postings.view(np.uint64))
        return new[:, _PASSAGE_LENGTH]

    def _link(self, new: Ints) -> None:
        """Add new rows to the conversation, or drop it, so that it is made anew when it is next needed."""
        if self._conversation is None or len(new) > _LINKED_ONE_BY_ONE:
            self._conversation = None
            return
        for row in new.tolist():
            if not self._conversation.append(row[_THREAD], row[_AT], row[_TICK], row[_LENGTH]):
                self._conversation = None
                return

    def _tally(self, rows: Ints, their_traits: NDArray[np.uint8], sign: int) -> None:
        """Count rows into the totals, with a `sign` of 1, or out of them, with -1."""
        totals = rows.sum(0).tolist()
        self.count += sign * len(rows)
        self.total_passages += sign * totals[_PASSAGES]
        self.total_length += sign * totals[_LENGTH]
        self.turn_characters += sign * totals[_TURN_CHARACTERS]
        self.assistant_turns += sign * int(np.count_nonzero(their_traits[:, traits.ASSISTANT]))
        is_turn = rows[:, _TURN_CHARACTERS] > 0
        turns_by_speaker = Counter(rows[is_turn, _SPEAKER].tolist())
        self.turns += sign * turns_by_speaker.total()
        for speaker, turns in turns_by_speaker.items():
            self.speakers[speaker] += sign * turns
            if not self.speakers[speaker]:
                del self.speakers[speaker]
