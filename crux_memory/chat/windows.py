"""Keeping a conversation within a window: what takes how much of it, and where to fold."""

from collections.abc import Callable, Sequence
from typing import Any

from crux_memory.blocks.workspace import Workspace
from crux_memory.chat import injection, sizes
from crux_memory.chat.transcripts import Transcript
from crux_memory.model.folds import Folded, ToFold
from crux_memory.model.messages import Message
from crux_memory.renderers import Section
from crux_memory.renderers.formats import Format
from crux_memory.renderers.tokens import Meter

# The shares are of what the system prompts leave of the window. A fold frees over half, so that it is seldom needed.
_SUMMARY_SHARE, _MOST_SUMMARY_TOKENS = 1 / 8, 4000
_KEPT_SHARE = 1 / 8  # for the exchanges that a fold leaves whole
_FIRST_MEMORY_SHARE = 1 / 5
_ADDED_MEMORY_SHARES = (1 / 40, 1 / 10)  # the least and the most that a later message may add
_LEAST_MEMORY_TOKENS = 80
#: Memory is rationed so that about so many turns go by from one fold to the next.
_TURNS_PER_FOLD = 7
_LATER_SYSTEM_SHARE = 1 / 8  # of the window, for system prompts from the folded part
#: What a block of memory costs beyond its text.
PART_TOKENS = 14


class Window:
    """A transcript from its last fold on."""

    def __init__(self, workspace: Workspace, block: Any, transcript: Transcript, format: Format, meter: Meter) -> None:
        """`block` is `Folding`."""
        self._workspace, self._block, self._transcript = workspace, block, transcript
        self._format, self._meter = format, meter
        self.tokens: int = block.window
        self._marks = [exchange.mark for exchange in transcript.exchanges]
        self._sizes: dict[int, int] = {}
        self._take(block.folded(workspace.scope, self._marks))

    def _take(self, folded: Folded | None) -> None:
        transcript, self._folded = self._transcript, folded
        #: The first exchange that is sent.
        self.start = self._marks.index(folded.mark) if folded else 0
        first = transcript.exchanges[self.start].start
        #: The messages that go before it.
        self.head = self._system_before(first) if folded else transcript.messages[:first]
        leading = [
            transcript.messages[position] for position in transcript.system if position < transcript.exchanges[0].start
        ]
        self._usable = self.tokens - self.size(leading)
        self.summary = self._summary_text(folded) if folded else ""

    def _system_before(self, end: int) -> list[Any]:
        """Those that open the transcript, and as many of the later ones as there is room for, each once."""
        transcript, opening = self._transcript, self._transcript.exchanges[0].start
        leading = [position for position in transcript.system if position < opening]
        later, seen, room = (
            list[int](),
            {transcript.texts[position] for position in leading},
            _LATER_SYSTEM_SHARE * self.tokens,
        )
        for position in reversed([position for position in transcript.system if opening < position < end]):
            if transcript.texts[position] not in seen:
                seen.add(transcript.texts[position])
                room -= self.size([transcript.messages[position]])
                if room < 0:
                    break
                later.append(position)
        return [transcript.messages[position] for position in (*leading, *reversed(later))]

    def _summary_text(self, folded: Folded) -> str:
        entries = [entry.replace(at=self._workspace.local(entry.at)) for entry in folded.entries]
        while True:
            section = Section(self._block.id, self._block.title or self._block.id, entries, dated=True)
            text = injection.delimited_summary(self._format([section]) if entries else "", folded.mark)
            # A block can only estimate what the format adds, so it is allowed somewhat more than it was told.
            if not entries or self._meter.fits(text, 3 * self._summary_tokens // 2 + _LEAST_MEMORY_TOKENS):
                return text
            entries = entries[:-1]

    @property
    def _summary_tokens(self) -> int:
        return max(min(int(_SUMMARY_SHARE * self._usable), _MOST_SUMMARY_TOKENS), 0)

    def size(self, messages: Sequence[Any]) -> int:
        return sum(sizes.size_of(message, self._meter, self.tokens) for message in messages)

    def text_size(self, text: str) -> int:
        return self._meter.count_whole(text) + PART_TOKENS if text else 0

    def exchange_size(self, index: int) -> int:
        if index not in self._sizes:
            transcript = self._transcript
            self._sizes[index] = self.size(
                transcript.messages[transcript.exchanges[index].start : transcript.end_of(index)]
            )
        return self._sizes[index]

    def free(self, memories: Sequence[str]) -> int:
        """What is left of the window with these texts in the request. It stops counting once that is below zero."""
        free = self.tokens - self.size(self.head) - sum(map(self.text_size, [self.summary, *memories]))
        for index in reversed(range(self.start, len(self._marks))):
            if free < 0:
                break
            free -= self.exchange_size(index)
        return free

    def memory_allowance(self, free: int, turns_with_memory: int) -> int:
        """How many tokens the newest message may add. `turns_with_memory` counts from the first that carries any."""
        if not turns_with_memory:
            return max(int(_FIRST_MEMORY_SHARE * self._usable), _LEAST_MEMORY_TOKENS)
        turns_to_go = max(_TURNS_PER_FOLD - turns_with_memory, 2)
        recent = range(max(self.start, len(self._marks) - 1 - _TURNS_PER_FOLD), len(self._marks) - 1)
        usual_exchange = sum(map(self.exchange_size, recent)) // max(len(recent), 1)
        least, most = (int(share * self._usable) for share in _ADDED_MEMORY_SHARES)
        return max(min(free // turns_to_go - usual_exchange, most), least, _LEAST_MEMORY_TOKENS)

    def fold(
        self, storable: Callable[[Sequence[Any]], Sequence[Message]], only_captured: bool, *, keeps_latest: bool = True
    ) -> None:
        """Fold all before the last exchange, but for a few whole ones if it `keeps_latest`."""
        transcript, start = self._transcript, len(self._marks) - 1
        room = _KEPT_SHARE * self._usable if keeps_latest else 0
        while start > self.start and (room := room - self.exchange_size(start - 1)) >= 0:
            start -= 1
        if start == self.start:
            return
        first = transcript.exchanges[self.start].start if self._folded else 0
        messages = storable(transcript.messages[first : transcript.exchanges[start].start])
        workspace, marks = self._workspace, self._marks[: start + 1]
        folding = ToFold(marks, self._folded, messages, self._summary_tokens, only_captured)
        folded: Folded = workspace.fenced(lambda: self._block.fold(workspace.scope, folding))
        if folded.failure:
            workspace.report_failure(self._block, "keeps the user's own words, since its model failed", folded.failure)
        self._take(folded)
