"""From an app's transcript to the request that the model gets.

Each request extends the one before, byte for byte: earlier messages get the memory that they were sent with, and only
the newest gets more. Three things break that: erasing, the bound on the memory in one request, and a fold.
"""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from crux_memory.blocks import folding
from crux_memory.blocks.workspace import Workspace
from crux_memory.chat import injection, stale_reasoning, trimming
from crux_memory.chat.additions import Additions
from crux_memory.chat.sent_memory import Memories, Restored, SentMemory, name_of
from crux_memory.chat.sent_requests import Outset, Request, SentRequests
from crux_memory.chat.stale_reasoning import Stale
from crux_memory.chat.transcripts import Transcript
from crux_memory.chat.windows import PART_TOKENS, Window
from crux_memory.composer import prompting
from crux_memory.composer.config import Config
from crux_memory.errors import Erased, InvalidInput
from crux_memory.llm.shapes import field, is_result, parts_of, role_of, type_of, unwrapped
from crux_memory.model.messages import Message
from crux_memory.recall.evidence.messages import is_small_talk
from crux_memory.renderers import Prompt, formats
from crux_memory.renderers.fitting import Fitting
from crux_memory.renderers.lines import Line
from crux_memory.renderers.offers import Part
from crux_memory.renderers.prompt import Prepared
from crux_memory.renderers.tokens import Meter
from crux_memory.support import tracing

#: One request holds at most so many budgets of memory.
MOST_BUDGETS = 4

#: From an app's messages to those that may be stored, as they would be.
Storable = Callable[[Sequence[Any]], Sequence[Message]]


@tracing.traced("prepare")
def prepare(
    workspace: Workspace, config: Config, messages: list[Any], budget: int | None, storable: Storable
) -> Prepared:
    transcript, tokens = Transcript(messages, workspace.thread), prompting.budget_of(config, budget)
    if not transcript.exchanges:
        return Prepared(messages)
    config.open_turns.begin(workspace, messages)
    return _Preparation(workspace, config, transcript, tokens, storable).request()


class _Preparation:
    def __init__(
        self, workspace: Workspace, config: Config, transcript: Transcript, budget: int, storable: Storable
    ) -> None:
        self._started = time.perf_counter()
        self._outset = Outset.of(workspace)
        self._workspace, self._transcript, self._storable = workspace, transcript, storable
        self._last = len(transcript.exchanges) - 1
        self._index_of = {exchange.mark: index for index, exchange in enumerate(transcript.exchanges)}
        self._fitting = Fitting(config.format(), Meter(config.tokenizer), budget, injection.delimited)
        self._has_own_format = config.format not in formats.BUILT_IN.values()
        self._memories = Memories(workspace, self._fitting.text, self._on_offer)
        self._parts_from = functools.cache(self._gather)
        block = next(iter(folding.among(config.blocks)), None)
        self._window = (
            Window(workspace, block, transcript, self._fitting.format, self._fitting.meter) if block else None
        )

        self._requests = SentRequests(workspace, transcript, config.absent)
        self._absent = config.absent
        is_in_a_loop = any(map(_is_work, transcript.replies(self._last)))
        self._previous = self._requests.previous(self._last if is_in_a_loop else self._last - 1)
        #: The previous request, if it was an earlier round of this same turn.
        self._this_turn = self._previous if self._previous and self._previous.exchange == self._last else None
        #: The memory that is sent again, oldest first.
        self._earlier: list[Restored] = []
        #: The first exchange that is not, or may not be, as the model last saw it.
        self._changed = 0

    @property
    def _start(self) -> int:
        """The first exchange that is sent."""
        return self._window.start if self._window else 0

    @property
    def _summary(self) -> str:
        return self._window.summary if self._window else ""

    def request(self) -> Prepared:
        self._restore()
        if self._window:
            self._make_room(self._window)
        prompt, added = self._newest_memory()
        carried = [(one.sent, one.text) for one in self._earlier] + ([(added, prompt.text)] if added else [])
        replies = self._replies([text for _, text in carried])

        earlier_stale = self._previous.request.stale if self._previous else Stale()
        stale = earlier_stale.updated(self._transcript, self._index_of, self._start, self._changed)
        request = Request([sent for sent, _ in carried], stale, name_of(self._summary), replies.name)
        is_noted = self._this_turn and self._this_turn.request == request and not self._this_turn.needs_answer
        if not is_noted or self._memories.to_keep:
            with contextlib.suppress(Erased):  # the namespace has just been forgotten, and a capture will say so
                self._requests.note(request, self._previous, self._memories.to_keep, self._outset)

        prepared = Prepared(self._messages(carried, replies.messages, stale))
        prepared.prompt, prepared._sent_as = prompt, request.name
        prompting.announce(self._workspace, prompt, self._started)
        return prepared

    # What was sent before

    def _restore(self) -> None:
        previous = self._previous
        if previous is None or previous.request.summary != name_of(self._summary):
            return
        sent = previous.request.memories
        if any(memory.mark not in self._index_of for memory in sent):  # the app has cut its transcript's start
            return
        self._earlier = self._memories.restored(sent)
        is_its_own = self._earlier and self._earlier[-1].sent.mark == self._transcript.exchanges[-1].mark
        if is_its_own and not self._fitting.meter.fits(self._earlier[-1].text, self._fitting.budget):
            self._earlier.pop()  # the app has lowered the budget within a tool loop
        self._changed = previous.exchange + 1 if previous.is_sure else previous.exchange
        if len(self._earlier) < len(sent):
            self._changed = min(self._changed, self._index_of[sent[len(self._earlier)].mark])
        if previous.request.trimmed and previous.exchange < self._last:
            self._changed = min(self._changed, previous.exchange)

    def _drop_memory(self) -> None:
        if self._earlier:
            self._changed = min(self._changed, self._index_of[self._earlier[0].sent.mark])
        self._earlier = []

    @property
    def _keeps_its_memory(self) -> bool:
        """Whether the last user message has been sent before, in this tool loop, and still has what it had then."""
        sent = self._this_turn.request if self._this_turn else None
        return sent is not None and sent.summary == name_of(self._summary) and len(self._earlier) == len(sent.memories)

    # The window

    def _make_room(self, window: Window) -> None:
        """If the next turn does not fit, drop the old memory and fold, both at once."""
        free = window.free([one.text for one in self._earlier])
        needed = 0 if self._keeps_its_memory else min(self._allowance(window, free), self._fitting.budget) + PART_TOKENS
        if free >= needed or window.start == self._last:
            return
        start = window.start
        self._drop_memory()
        needed = min(window.memory_allowance(free, 0), self._fitting.budget) + PART_TOKENS
        only_captured = self._absent.was_forgotten(self._workspace.namespace)
        window.fold(self._storable, only_captured)
        if window.free([]) < needed:
            window.fold(self._storable, only_captured, keeps_latest=False)
        if window.start != start:
            self._changed = 0

    def _allowance(self, window: Window, free: int) -> int:
        turns = self._last - self._index_of[self._earlier[0].sent.mark] if self._earlier else 0
        return window.memory_allowance(free, turns)

    def _room_after_the_question(self, window: Window, memories: Sequence[str]) -> int:
        question = self._transcript.messages[self._transcript.exchanges[-1].start]
        added = sum(map(window.text_size, [window.summary, *memories]))
        return window.tokens - window.size([*window.head, question]) - added

    def _replies(self, memories: Sequence[str]) -> trimming.Trimmed:
        """What follows the last user message, as far as it fits."""
        replies, window = self._transcript.replies(self._last), self._window
        if window is None or window.free(memories) >= 0:
            fitted = trimming.Trimmed(replies, self._trimmed_before)
        elif (room := self._room_after_the_question(window, memories)) >= 0:
            fitted = trimming.trimmed(replies, room, window.size)
        else:
            raise InvalidInput(
                f"the system prompt and the last user message do not fit in the window of {window.tokens:,} tokens;"
                " shorten the message, or raise window="
            )
        if fitted.name not in (self._trimmed_before, trimming.ONLY_CUT):
            self._changed = min(self._changed, self._last)
        return fitted

    @property
    def _trimmed_before(self) -> str:
        return self._this_turn.request.trimmed if self._this_turn else ""

    # The newest message's memory

    def _newest_memory(self) -> tuple[Prompt, SentMemory | None]:
        fitting, exchange = self._fitting, self._transcript.exchanges[-1]
        if self._keeps_its_memory:
            own = [one for one in self._earlier if one.sent.mark == exchange.mark]
            text, sections = (own[0].text, own[0].sections) if own else ("", [])
            return Prompt(text, sections, fitting.budget, fitting.meter, fitting.text), None

        self._changed = min(self._changed, self._last)
        prompt, added = self._addition()
        everything = "".join([*(one.text for one in self._earlier), prompt.text])
        if self._earlier and not fitting.meter.fits(everything, MOST_BUDGETS * fitting.budget):
            self._drop_memory()
            prompt, added = self._addition()
        return prompt, added

    def _addition(self) -> tuple[Prompt, SentMemory | None]:
        fitting, window, exchange = self._fitting, self._window, self._transcript.exchanges[-1]
        most = fitting.budget
        if window:
            texts = [one.text for one in self._earlier]
            room = self._room_after_the_question(window, texts) - PART_TOKENS
            most = max(min(most, self._allowance(window, window.free(texts)), room), 0)
        if not self._earlier:
            fitting = Fitting(fitting.format, fitting.meter, most, fitting.frame)
        additions = Additions(self._workspace, self._memories, self._earlier)
        prompt = additions.prompt(
            fitting, self._parts_from(self._start), most, fills_with_background=not is_small_talk(self._query)
        )
        if not prompt.text:
            return prompt, None
        sent = additions.noted(prompt, exchange.mark, injection.place_in(self._question(self._last)))
        if self._has_own_format:
            self._memories.keep_whole_if_needed(sent, prompt.text)
        return prompt, sent

    @functools.cached_property
    def _query(self) -> str:
        return prompting.query_of(self._workspace, self._transcript)

    def _gather(self, start: int) -> list[Part]:
        transcript = self._transcript
        first = transcript.exchanges[start].start if start else 0
        given = "".join(f"{transcript.texts[position][0]}\n" for position in transcript.system) + self._summary
        known = prompting.known_in(self._workspace, transcript, first, given)
        return prompting.parts_for(self._workspace, self._query, self._fitting.budget, known)

    def _on_offer(self) -> Iterator[tuple[str, Line]]:
        parts = self._parts_from(self._start)
        return ((part.blank.block, line) for part in parts for bid in part.lot.bids for line in bid.lines)

    # The messages

    def _question(self, index: int) -> Any:
        """An exchange's user message. Anthropic's may also hold results, which go if their calls are folded."""
        message = self._transcript.messages[self._transcript.exchanges[index].start]
        content = injection.content_of(message) if index == self._start and self._summary else None
        if isinstance(content, list) and any(map(is_result, content)):
            return injection.with_content(message, [part for part in content if not is_result(part)])
        return message

    def _messages(self, carried: Sequence[tuple[SentMemory, str]], last_replies: list[Any], stale: Stale) -> list[Any]:
        transcript, stale_in = self._transcript, stale.tests(self._index_of)
        memories = {self._index_of[sent.mark]: [(text, sent.place)] for sent, text in carried}
        if self._summary:
            place = None if injection.place_in(self._question(self._start)) is None else 0
            memories.setdefault(self._start, []).append((self._summary, place))

        messages = list(self._window.head if self._window else transcript.messages[: transcript.exchanges[0].start])
        copied_to = transcript.exchanges[self._start].start
        for index in sorted({*memories, *stale_in, self._last}):
            start = transcript.exchanges[index].start
            question = [self._question(index)]
            for text, place in memories.get(index, ()):
                text_type = None if place is None else injection.text_type_in(transcript.messages[: start + 1])
                question[:1] = injection.with_memory(question[0], text, place, text_type)
            replies = last_replies if index == self._last else transcript.replies(index)
            messages += transcript.messages[copied_to:start] + question
            messages += stale_reasoning.without(replies, stale_in[index]) if index in stale_in else replies
            copied_to = transcript.end_of(index)
        return messages


def _is_work(message: object) -> bool:
    """Whether a message after the user's shows that the model has begun on it. Plain words there are a prefill."""
    role, item = role_of(message), unwrapped(message)
    if role != "assistant":
        return role != "system"
    is_call = type_of(item).endswith("_call") or field(item, "tool_calls") or field(item, "function_call")
    kinds = {type_of(part) for part in parts_of(field(item, "content"))}
    return bool(is_call or kinds - {"", "text", "output_text"})
