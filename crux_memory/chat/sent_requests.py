"""Noting each request, and finding the one that a transcript goes on from.

Requests that end in the same words share a record: two conversations that open alike, or a reply that is made again.
The model's answer tells them apart.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import msgspec

from crux_memory.blocks.workspace import Workspace
from crux_memory.chat import stale_reasoning
from crux_memory.chat.absent import Absent, Key
from crux_memory.chat.sent_memory import SentMemory, name_of
from crux_memory.chat.stale_reasoning import Stale
from crux_memory.chat.transcripts import Transcript
from crux_memory.llm.reading import read_message
from crux_memory.llm.shapes import role_of
from crux_memory.records import codec, fence, removal_log, sent_log

_LOOKED_BACK = 4  # exchanges that the app may have added without a `prepare`
_MOST_ALIKE = 16
_MOST_SIGNS = 64
_COMPARED_CHARACTERS = 2000


class Request(msgspec.Struct, array_like=True):
    """All that `prepare` did to a transcript."""

    memories: list[SentMemory]
    stale: Stale
    #: The name of the summary that it began with, or "".
    summary: str
    #: The name of what was left out of its tool loop, or "".
    trimmed: str

    @property
    def name(self) -> str:
        return name_of(self.summary, *(memory.mark + memory.name for memory in self.memories))


class _Attempt(msgspec.Struct, array_like=True):
    request: Request
    #: Names for the reasoning, the calls and the words with which the model is known to have answered.
    answers: list[str] = []
    #: Whether it may yet get an answer that is not among those.
    is_waiting: bool = True


class _Record(msgspec.Struct, array_like=True):
    attempts: list[_Attempt] = []  # the latest first
    #: The name of the conversation's record before this one, unless that is an opening, which others may share.
    parent: str | None = None


class Previous(NamedTuple):
    request: Request
    #: The exchange that it ended with.
    exchange: int
    #: Whether it is the only one that the transcript can have gone on from.
    is_sure: bool
    parent: str | None
    #: Whether the record has yet to learn what answered it.
    needs_answer: bool


class Outset(NamedTuple):
    """How far erasing had got when a request was begun."""

    standing: int  # 0 if the namespace did not exist
    last_removal: int

    @classmethod
    def of(cls, workspace: Workspace) -> Self:
        return cls(_standing(workspace), removal_log.last_change(workspace.transaction()))


def _standing(workspace: Workspace) -> int:
    return fence.standing(workspace.store, workspace.memory_id, workspace.namespace, workspace.thread)


class SentRequests:
    def __init__(self, workspace: Workspace, transcript: Transcript, absent: Absent) -> None:
        self._workspace, self._transcript, self._absent = workspace, transcript, absent

    def previous(self, latest: int) -> Previous | None:
        """The last request that ended with the exchange `latest`, or with one shortly before it."""
        for index in range(latest, max(latest - _LOOKED_BACK, -1), -1):
            record = self._record(index)
            if not record.attempts:
                continue
            if len(record.attempts) == 1 and not self._transcript.is_opening(index):
                return Previous(record.attempts[0].request, index, True, record.parent, False)
            for signs in self._signs(self._transcript.replies(index)):
                if answered := next((one for one in record.attempts if set(signs) & set(one.answers)), None):
                    return Previous(answered.request, index, True, record.parent, False)
            if waiting := [one for one in record.attempts if one.is_waiting]:
                return Previous(waiting[0].request, index, len(waiting) == 1, record.parent, True)
        return None

    def note(self, request: Request, previous: Previous | None, texts: Mapping[str, str], outset: Outset) -> None:
        """Note the request that the transcript has become. Erasing since the `outset` keeps it, or its texts, out."""
        workspace, transcript = self._workspace, self._transcript
        last = len(transcript.exchanges) - 1
        is_same_turn = previous is not None and previous.exchange == last

        def with_request() -> _Record:
            record = self._record(last)
            replaced = previous.request.name if previous and is_same_turn else request.name
            attempt = next((one for one in record.attempts if one.request.name == replaced), _Attempt(request))
            others = [one for one in record.attempts if one is not attempt]
            attempt.request, attempt.is_waiting = request, True
            record.attempts = [attempt, *others[: _MOST_ALIKE - 1]]
            return record

        def step() -> None:
            if outset.standing != _standing(workspace):
                return
            transaction, record = workspace.transaction(), with_request()
            if previous and not is_same_turn and not transcript.is_opening(previous.exchange):
                record.parent = transcript.request_name(previous.exchange)
                sent_log.remove_requests(transaction, workspace.thread, filter(None, [previous.parent]))
            self._put(last, record)
            if previous and (previous.needs_answer or is_same_turn):
                answered = request if is_same_turn else previous.request
                self.note_answer(previous.exchange, answered.name)
            if texts and removal_log.last_change(transaction) == outset.last_removal:
                sent_log.keep_texts(transaction, texts)

        if texts or outset.standing:
            workspace.scope.if_writable(step)
        else:
            self._absent.put_request(self._key(last), codec.encode(with_request()))

    def note_answer(self, index: int, sent_as: str | None) -> None:
        """Within a step: note what answered a request. Without its name, only one may be waiting."""
        record = self._record(index)
        found = [one for one in record.attempts if (one.request.name == sent_as if sent_as else one.is_waiting)]
        signs = [sign for kind in self._signs(self._transcript.replies(index)) for sign in kind]
        if len(found) == 1 and signs:
            found[0].answers = list(dict.fromkeys([*signs[: _MOST_SIGNS // 4], *found[0].answers]))[:_MOST_SIGNS]
            found[0].is_waiting = False
            self._put(index, record)

    def _signs(self, replies: Sequence[Any]) -> tuple[list[str], list[str]]:
        """What to know an answer by: its reasoning, which is unique; or else its calls and words."""
        from_model = [raw for raw in replies if role_of(raw) == "assistant"]
        ends = [*from_model[:1], *from_model[1:][-1:]]  # an app may keep only the final answer
        said = [message for raw in ends for message in read_message(raw, self._workspace.now())]
        words = [name_of("".join(message.text[:_COMPARED_CHARACTERS].split())) for message in said if message.text]
        calls = [name_of(call.id, call.name) for message in said for call in message.calls[:1]]
        return list(stale_reasoning.names_in(replies))[:2], calls + words

    def _record(self, index: int) -> _Record:
        workspace = self._workspace
        key = self._key(index)
        body = sent_log.request(workspace.transaction(), *key[1:]) or self._absent.request(key)
        try:
            return _decode(body) if body else _Record()
        except msgspec.DecodeError:  # another release wrote it; the conversation goes on as if it were unknown
            return _Record()

    def _put(self, index: int, record: _Record) -> None:
        workspace, key = self._workspace, self._key(index)
        sent_log.put_request(workspace.transaction(), *key[1:], codec.encode(record), workspace.now())
        if self._absent.request(key):
            workspace.scope.after_commit(lambda: self._absent.drop_request(key))

    def _key(self, index: int) -> Key:
        return self._workspace.namespace, self._workspace.thread, self._transcript.request_name(index)


_decode = msgspec.json.Decoder(_Record).decode
