"""From a provider's messages to the turn that blocks are handed."""

import contextlib
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import attrs

from crux_memory.blocks import folding
from crux_memory.blocks.bookkeeping import BOOKKEEPER, Outcome, Step
from crux_memory.blocks.workspace import Workspace
from crux_memory.chat import exchanges, receipts
from crux_memory.chat.absent import Absent
from crux_memory.chat.attempts import Ledger
from crux_memory.chat.candidates import Candidates, Marks
from crux_memory.chat.fingerprints import Question, of_message
from crux_memory.chat.injection import last_user_message
from crux_memory.chat.open_turns import OpenTurns
from crux_memory.chat.sent_requests import SentRequests
from crux_memory.chat.transcripts import Transcript
from crux_memory.errors import CruxError, Declined, InvalidInput
from crux_memory.llm.assembling import Interrupted
from crux_memory.model.messages import Message
from crux_memory.model.turns import Turn
from crux_memory.records import derivation
from crux_memory.records.fence import Fence
from crux_memory.support import tracing


@attrs.frozen
class Capture:
    workspace: Workspace
    #: The prompts that this process has rendered for the namespace, which the app may have pasted into a message.
    rendered: Sequence[str]
    open_turns: OpenTurns
    absent: Absent
    marks: Marks
    #: Which request `prepare` made for this turn, if that is known.
    sent_as: str | None = None

    @tracing.traced("capture")
    def of_messages(self, raw: Sequence[Any]) -> Sequence[Message]:
        return self._fenced(raw, lambda: self._store(raw, range(0)))

    @tracing.traced("capture")
    def of_reply(self, transcript: list[Any], reply: object) -> Sequence[Message]:
        raw, exchange = exchanges.with_reply(transcript, reply, self.workspace.now())
        position = last_user_message(raw[: exchange.stop])
        if position is None:
            return self._fenced(raw[exchange.start :], lambda: self._store(raw, exchange))
        outcome: Outcome = "answered" if exchanges.ends_with_an_answer(raw, self.workspace.now()) else "open"
        if isinstance(reply, Interrupted):
            outcome = "interrupted"
        question = Question(self.workspace, raw, position)
        return self._fenced(raw[exchange.start :], lambda: self._store_answer(question, exchange, outcome))

    def storable(self, raw: Sequence[Any]) -> Sequence[Message]:
        """The messages as a capture would hand them to blocks, but for their ids."""
        messages = [one.message for _, one in self._candidates(raw).between(0, len(raw))]
        if self.workspace.environment.policy.should_remember is None:
            return messages
        return [message for message in messages if not self.workspace.scope.was_deleted(_declined_id(message))]

    def _note_declined(self, candidates: Candidates) -> None:
        """Within a step: a hash of each, so that a summary of the transcript leaves them out too."""
        workspace = self.workspace
        if candidates.declined_with_marks and folding.among(workspace.environment.blocks):
            for message in candidates.declined_with_marks:
                derivation.bury(workspace.transaction(), workspace.home, _declined_id(message), workspace.now())

    def _note_answer(self, question: Question) -> None:
        """Within a step: conversations that open alike are told apart by their first answers."""
        workspace = self.workspace
        if question.previous is None or self.absent.has_requests(workspace.namespace):
            transcript = Transcript(question.raw, workspace.thread)
            if transcript.exchanges:
                SentRequests(workspace, transcript, self.absent).note_answer(
                    len(transcript.exchanges) - 1, self.sent_as
                )

    def of_paid_reply(self, transcript: list[Any], reply: object) -> None:
        """As `of_reply`, for a reply that the caller has not seen yet. An error has it as `.reply`."""
        try:
            self.of_reply(transcript, reply)
        except Exception as error:
            failure = error if isinstance(error, CruxError) else CruxError(f"the capture failed: {error!r}")
            failure.reply = reply
            failure.add_note("The model did answer: its reply is this error's .reply")
            raise failure from (error.__cause__ if failure is error else error)

    def _candidates(self, raw: Sequence[Any]) -> Candidates:
        return Candidates(self.workspace, raw, self.rendered, self.marks)

    def _fenced(self, turn: Sequence[Any], store: Callable[[], Sequence[Message]]) -> Sequence[Message]:
        workspace = self.workspace
        self.open_turns.before_capture(workspace, turn)
        fence = Fence.around(workspace.store, workspace.memory_id, workspace.namespace)
        try:
            fresh = fence.enclose(store)
            tracing.current().count(messages=len(fresh))
            fence.check()  # slow work has run since the commit
            is_over = exchanges.ends_with_an_answer(turn, workspace.now())
            self.open_turns.after_capture(workspace, turn, (message.id for message in fresh), is_over)
            return fresh
        finally:
            fence.release()

    def _store(self, raw: Sequence[Any], exchange: range) -> Sequence[Message]:
        """Capture `raw` from the start of `exchange` on, less what an earlier capture took of that exchange."""
        workspace, candidates = self.workspace, self._candidates(raw)

        def step() -> Sequence[Message]:
            start = exchanges.resume_at(workspace, raw, exchange)
            new = [one for position, one in candidates.between(exchange.start, len(raw)) if position >= start]
            fresh = list(receipts.new_messages(workspace, new).values())
            exchanges.leave_bookmark(workspace, raw, start)
            self._note_declined(candidates)
            self._hand_to_blocks(fresh)
            return fresh

        return workspace.atomically(step)

    def _store_answer(self, question: Question, exchange: range, outcome: Outcome) -> Sequence[Message]:
        """As `_store`, where an earlier attempt at the question may be continued, repeated or replaced."""
        workspace, raw, candidates = self.workspace, question.raw, self._candidates(question.raw)
        first = min(exchange.start, question.position)
        found = candidates.between(first, len(raw))
        asked = [one for position, one in found if position == question.position and one.message.role == "user"]
        answers = [(position, one) for position, one in found if position > question.position]
        sent = [of_message(one.message) for position, one in answers if position < exchange.stop]
        reply = [of_message(one.message) for position, one in answers if position >= exchange.stop]

        def step() -> Sequence[Message]:
            self._note_answer(question)
            self._note_declined(candidates)
            ledger = Ledger(question, self.marks.turn_id)
            match = ledger.match(sent, reply, has_tail=exchange.stop > question.position + 1, outcome=outcome)
            is_from_a_deleted_thread = match is None and any(receipts.was_deleted(workspace, one) for one in asked)
            if is_from_a_deleted_thread or (match and match.is_repeat):
                return []

            start = exchanges.resume_at(workspace, raw, exchange)
            if match is None:
                start = ledger.new_from(start)
                unstored = [*candidates.between(start, first, is_of_this_turn=False), *found]
            else:
                if match.rejected:  # any bookmark is the rejected attempt's
                    start = question.position + 1
                unstored = [answer for number, answer in enumerate(answers) if number not in match.known]
            has_removed = bool(match and self._remove(match.rejected))
            fresh = receipts.new_messages(workspace, [one for position, one in unstored if position >= start])
            exchanges.leave_bookmark(workspace, raw, start)

            asked_again = self._still_stored(asked, match.attempt.question_id) if match and has_removed else []
            self._hand_to_blocks(list(fresh.values()), asked_again)
            if fresh or has_removed:
                question_id = next((fresh[one.own_id].id for one in asked if one.own_id in fresh), "")
                steps = [_step(one, fresh[one.own_id]) for _, one in answers if one.own_id in fresh]
                ledger.note(match, question_id, steps, outcome, has_removed=has_removed)
            return list(fresh.values())

        return workspace.atomically(step)

    def _remove(self, rejected: Sequence[Step]) -> bool:
        """Delete a rejected reply with what was drawn from it. Returns whether any of it was still there."""
        workspace, has_removed = self.workspace, False
        for step in rejected:
            if workspace.present([step.id]):
                workspace.scope.delete(step.id)
                has_removed = True
                if step.receipt:  # a later attempt may say the same again
                    BOOKKEEPER.receipts(workspace.scope).remove(step.receipt)
        self.open_turns.disregard(workspace, (step.id for step in rejected))
        return has_removed

    def _still_stored(self, asked: Sequence[receipts.Identified], id: str) -> list[Message]:
        return [one.message.replace(id=id) for one in asked[-1:] if id and self.workspace.present([id])]

    def _hand_to_blocks(self, fresh: Sequence[Message], asked_again: Sequence[Message] = ()) -> None:
        """The turn is stored first, so no embedder can lose it.

        What was extracted from a question and its rejected answer together went with that answer. So a block that
        extracts gets the question again.
        """
        if not fresh:
            return
        transaction, scope = self.workspace.transaction(), self.workspace.scope
        before, transaction.embeds_later = transaction.embeds_later, True
        try:
            for block in self.workspace.environment.blocks:
                if block.namespace is None:
                    turn = Turn([*asked_again, *fresh] if block.extracts else fresh)
                    with contextlib.suppress(Declined):  # which must not cost the other blocks their turn
                        _refuse_async(block, block.capture(scope, turn))
        finally:
            transaction.embeds_later = before


def _declined_id(message: Message) -> str:
    return f"declined {message.thread or ''} {of_message(message)}"


def _step(identified: receipts.Identified, stored: Message) -> Step:
    receipt = receipts.id_for(identified.own_id) if identified.is_named else ""
    return Step(of_message(stored), stored.id, receipt)


def _refuse_async(block: object, result: object) -> None:
    if inspect.iscoroutine(result):
        result.close()
        raise InvalidInput(f"the capture of {block!r} is async; make it plain, and queue async work for process")
