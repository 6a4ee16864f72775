"""The turns of an index as a prompt sees them: which repeat one another, which ask, and which take something back."""

import re
from typing import NamedTuple

import numpy as np

from crux_memory.model.entries import Entry
from crux_memory.recall.evidence import cues, messages
from crux_memory.recall.index.index import Index
from crux_memory.recall.index.table import Floats, Ints
from crux_memory.recall.ranking.lazy import lazy
from crux_memory.recall.ranking.matching import rarity
from crux_memory.recall.text import traits
from crux_memory.records import codec

#: A turn of no more terms than this leans on the one before it, as "Yes, two" does.
TERSE = 6
#: A turn whose `change` is at least this plainly takes something back.
CLEAR_CUE = 0.9
_LONGEST_BLANK = 40  # terms
_COMPARED_LOOSELY = 400  # characters; in longer turns, case and punctuation count
_LONGEST_CHAIN = 3  # turns
_OPENING = 40  # characters
_MOST_REPEATS_READ = 5000
_NUMBER = re.compile(r"\d+")
_SENTENCE_END = re.compile(r"[.!。！](?:\s|$)")


class Repeats(NamedTuple):
    times: int
    last_row: int


class Turns:
    """A view of an index, for use while it is locked. Rows are its rows, and 0 stands for none."""

    def __init__(self, index: Index, known: dict[int, Entry]) -> None:
        self.index, self._entries = index, known
        conversation = index.conversation
        self.before, self.after, self.sitting = conversation.before, conversation.after, conversation.sitting
        self._keys: dict[int, object] = {}

    def entry(self, row: int) -> Entry:
        if row not in self._entries:
            self._entries[row] = codec.decode(self.index.bodies[row], self.index.kind).entry
        return self._entries[row]

    def has(self, row: int, trait: int) -> bool:
        return bool(self.index.traits.item(row, trait))

    @lazy
    def by_user(self) -> np.typing.NDArray[np.bool_]:
        return self.index.alive & (self.index.traits[:, traits.USER] > 0)

    def prompted_by(self, row: int) -> int:
        """The turn that a turn answers: another speaker's question, or whatever an assistant replies to."""
        before: int = self.before.item(row)
        if not before or self.index.speaker.item(before) == self.index.speaker.item(row):
            return 0
        if self.has(row, traits.USER) and self._supplies_an_answer(row):
            return self.before.item(before)
        return before if not self.has(row, traits.USER) or self._ends_by_asking(before) else 0

    def _supplies_an_answer(self, row: int) -> bool:
        """Whether a user's turn follows an "I don't know" as "It's 9 April" does."""
        before: int = self.before.item(row)
        if not self.is_terse(row) or self.has(row, traits.ASKS) or not self.has(before, traits.ASSISTANT):
            return False
        return self.is_a_blank(before) and not self._is_small_talk(row)

    def own_answer(self, row: int) -> int:
        """The turn in which a user answers their own question, after the assistant could not."""
        if not self.index.assistant_turns:
            return 0
        later: int = self.after.item(self.after.item(row))
        return later if later and self.has(later, traits.USER) and self._supplies_an_answer(later) else 0

    def taken_back_by(self, row: int) -> int:
        """The turn that a "scratch that" is about."""
        if row not in self.clear_cues:
            return 0
        earlier: int = self.before.item(self.before.item(row))
        if not earlier or not self.may_change(earlier, row):
            return 0
        points_back = cues.POINTING.search(self.entry(row).content[:_OPENING].lower())
        return earlier if points_back and self.takes_back(row) else 0

    def _ends_by_asking(self, row: int) -> bool:
        is_long = self.index.passages.item(row) > 1
        return self.has(row, traits.ASKS) and (
            not is_long or bool(traits.QUESTION_MARK.search(self.entry(row).content[-400:]))
        )

    def reply_to(self, row: int) -> int:
        after: int = self.after.item(row)
        return after if after and self.index.speaker.item(after) != self.index.speaker.item(row) else 0

    def is_terse(self, row: int) -> bool:
        return bool(self.index.length.item(row) <= TERSE)

    def leading_up_to(self, row: int) -> list[int]:
        """What a turn answers, and what that does if it is terse too. The earliest is never a bare "Yes"."""
        chain = [self.prompted_by(row)]
        while chain[-1] and self.is_terse(chain[-1]) and len(chain) < _LONGEST_CHAIN:
            chain.append(self.prompted_by(chain[-1]))
        chain = [earlier for earlier in chain if earlier]
        return chain[:1] if len(chain) == _LONGEST_CHAIN and self.has(chain[0], traits.ASKS) else chain[:2]

    # Repeats

    def key(self, row: int) -> object:
        """The same for turns that say the same. "Yes" to one question does not say what "Yes" to another does."""
        key = self._keys.get(row)
        if key is None:
            question = self.prompted_by(row) if self.is_terse(row) else 0
            asked = self._words(question) if question else ""
            key = self._keys[row] = (self.index.speaker.item(row), self._words(row), asked)
        return key

    def _words(self, row: int) -> str:
        text = self.entry(row).content
        return text if len(text) > _COMPARED_LOOSELY else " ".join(text.casefold().split()).rstrip(".!?。！？")

    def pattern(self, row: int) -> object:
        """The same for an assistant's short replies to one request that differ only in their numbers. Else None."""
        if not self.has(row, traits.ASSISTANT) or self.index.length.item(row) > _LONGEST_BLANK:
            return None
        return _NUMBER.sub("", self._words(row)), self._words(before) if (before := self.before.item(row)) else ""

    def repeats(self, row: int) -> Repeats:
        """How often a turn has been said in all, and where last."""
        index = self.index
        alike = index.alive & (index.length == index.length[row]) & (index.speaker == index.speaker[row])
        rows = alike.nonzero()[0]
        rows = rows[(index.sketch[rows] == index.sketch[row]).all(1)]
        rows = self.in_order(rows)[-_MOST_REPEATS_READ:].tolist()
        key = self.key(row)
        same = [other for other in rows if self.key(other) == key] or [row]
        return Repeats(len(same), same[-1])

    def in_order(self, rows: Ints) -> Ints:
        return rows[np.lexsort((self.index.tick[rows], self.index.at[rows]))]

    # What misleads

    def is_a_blank(self, row: int) -> bool:
        """Whether a turn is the assistant's "I don't know", or the bare question that got it."""
        if self.index.length.item(row) > _LONGEST_BLANK:
            return False
        if self.has(row, traits.ASSISTANT):
            return messages.is_no_answer(self.entry(row).content)
        reply = self.reply_to(row)
        if not reply or not self.has(reply, traits.ASSISTANT):
            return False
        if not self.is_a_blank(reply) or self.own_answer(row):
            return False
        return not _SENTENCE_END.search(self.entry(row).content.rstrip(".!。！ "))

    # Changes

    def rows_with(self, terms: list[int], *, by_rarity: bool = False) -> Floats:
        """For each row, how many of these terms it has, or the sum of their rarities."""
        index = self.index
        if not terms:
            return np.zeros(len(index.alive))
        term, passage, _ = index.postings.find(terms)
        weights = rarity(np.bincount(term, minlength=len(terms)), index.total_passages)[term] if by_rarity else None
        return np.bincount(index.owner[passage], weights, len(index.alive)).astype(float, copy=False)

    @lazy
    def change(self) -> Floats:
        """For each of the user's turns, how much it sounds like taking something back. Cues drown in a long one."""
        cue_count = np.minimum(self.rows_with(sorted(cues.change_terms())), 2)
        return cue_count * self.by_user * np.minimum(1, 12 / (self.index.length + 1))  # type: ignore[no-any-return]

    def may_change(self, row: int, later: int) -> bool:
        """Only the one who said a thing takes it back, but a user also overrules an assistant."""
        at, tick, speaker = self.index.at, self.index.tick, self.index.speaker
        if (at.item(later), tick.item(later)) <= (at.item(row), tick.item(row)):
            return False
        return not self.has(row, traits.USER) or bool(speaker.item(row) == speaker.item(later))

    def takes_back(self, row: int) -> bool:
        if row not in self.index.takes_back:
            self.index.takes_back[row] = messages.takes_back(self.entry(row).content)
        return self.index.takes_back[row]

    def says_nothing(self, row: int) -> bool:
        """Whether a turn is a mere pleasantry, and no answer."""
        return self.is_terse(row) and not self._ends_by_asking(self.before.item(row)) and self._is_small_talk(row)

    def _is_small_talk(self, row: int) -> bool:
        return self.has(row, traits.USER) and messages.is_pleasantry(self.entry(row).content)

    @lazy
    def clear_cues(self) -> set[int]:
        """The rows that plainly sound like taking something back."""
        return set((self.change >= CLEAR_CUE).nonzero()[0].tolist())

    @lazy
    def sittings_with_a_change(self) -> set[int]:
        return set(self.sitting[list(self.clear_cues)].tolist())

    def is_after(self, row: int) -> np.typing.NDArray[np.bool_]:
        at, tick = self.index.at, self.index.tick
        return (at > at[row]) | ((at == at[row]) & (tick > tick[row]))  # type: ignore[no-any-return]
