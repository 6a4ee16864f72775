"""Telling a question that is asked again from one whose answer goes on, or is being regenerated.

Each thread has a record of its latest exchanges, as hashes and ids. Where that leaves doubt, the question is taken to
be new, since a message that is stored twice costs less than one that is lost.
"""

from collections.abc import Sequence
from datetime import timedelta

import attrs
import msgspec

from crux_memory.blocks.bookkeeping import BOOKKEEPER, Attempt, Attempts, Outcome, Step
from crux_memory.chat.fingerprints import Question
from crux_memory.chat.injection import last_user_message

_KEPT = 16  # exchanges of a thread, and rejected answers of an exchange
#: With nothing else to go by, the same opening message is a regeneration only for so long.
_SOON = timedelta(minutes=10)


@attrs.frozen
class Match:
    """How a capture relates to an earlier attempt at the same question."""

    attempt: Attempt
    #: The positions, among the messages that follow the question, of those that are not to be stored.
    known: frozenset[int]
    kept: Sequence[Step]
    rejected: Sequence[Step] = ()
    #: Whether the reply changes nothing, so that the attempt's answer stays.
    is_repeat: bool = False


class Ledger:
    """Within a step: the thread's record, as it bears on one question."""

    def __init__(self, question: Question, turn_id: str | None) -> None:
        self._question, self._name = question, question.name(turn_id)
        self._workspace = question.workspace
        self._shelf = BOOKKEEPER.attempts(self._workspace.scope)
        self._id = self._shelf.thread_id("attempts")
        stored = self._shelf.get(self._id)
        self._attempts = list(stored.attempts) if stored else []

    def match(self, sent: Sequence[str], reply: Sequence[str], *, has_tail: bool, outcome: Outcome) -> Match | None:
        """None if the question is new. `sent` has the hashes of the transcript's messages that follow it.

        `has_tail` says that some item follows it, even if that is not one to store.
        """
        attempt = self._candidate()
        if attempt is None:
            return None
        known, passed = _found_in_order(sent, attempt.steps)
        kept, rest = attempt.steps[:passed], attempt.steps[passed:]
        has_news = len(known) < len(sent)
        is_mid_loop = attempt.outcome == "open" and has_tail and (has_news or not rest)
        if (known and not rest) or (is_mid_loop and self._is_recent(attempt)):
            return Match(attempt, known, attempt.steps)
        if not self._may_be_regenerated(attempt):
            return None

        says_the_same = [step.hash for step in rest[: len(reply)]] == list(reply)
        if reply and says_the_same and not has_tail and attempt.outcome == "answered" and not self._is_sure(attempt):
            return None  # nothing was rejected, so this may as well be the same thing said twice
        ids = {step.id for step in rest[: len(reply)]}
        is_stored = says_the_same and self._workspace.present(ids) == ids
        completes_it = attempt.outcome == "interrupted" and outcome != "interrupted"
        is_worse = outcome == "interrupted" and attempt.outcome == "answered"
        if is_worse or (is_stored and not has_news and not completes_it):
            return Match(attempt, frozenset(range(len(sent) + len(reply))), attempt.steps, is_repeat=True)
        return Match(attempt, known, kept, rest)

    def answer_at_stake(self) -> set[str]:
        """The ids of the earlier answer that a new reply to the question would replace."""
        attempt = self._candidate() if self._attempts else None
        return {step.id for step in attempt.steps} if attempt and self._may_be_regenerated(attempt) else set()

    def _candidate(self) -> Attempt | None:
        """The latest attempt at this question, unless the exchange that the question follows came no earlier."""
        for attempt in reversed(self._attempts):
            if self._name and attempt.name == self._name:
                return attempt
            if attempt.exchange == self._question.follows:
                return None
            if attempt.place == self._question.place:
                return attempt
        return None

    def _is_sure(self, attempt: Attempt) -> bool:
        """Whether the app has named the turn, or the transcript goes on from an exchange that was captured here."""
        is_named = bool(self._name) and attempt.name == self._name
        return is_named or any(earlier.exchange == self._question.follows for earlier in self._attempts)

    def _is_recent(self, attempt: Attempt) -> bool:
        return abs(self._workspace.now() - attempt.at) <= _SOON

    def _may_be_regenerated(self, attempt: Attempt) -> bool:
        if self._is_sure(attempt):
            return True
        if attempt is not self._attempts[-1] or not self._is_recent(attempt):
            return False
        if attempt.question_id and not self._workspace.present([attempt.question_id]):
            return False
        if attempt.outcome == "interrupted":
            return True
        # An app that sends each message alone sends the same transcript when its user says "go on" twice.
        sends_single_messages = len(self._attempts) > 1 and self._attempts[-2].follows == attempt.follows
        is_named_otherwise = attempt.name != self._name and not attempt.follows
        return not (sends_single_messages or is_named_otherwise)

    def new_from(self, start: int) -> int:
        """Where a new question's capture begins, if the transcript alone says `start`.

        That is later if an unanswered message before it is stored. It is earlier if the transcript goes on from an
        answer that was removed as rejected: the user went back to it, or two conversations had opened alike.
        """
        question = self._question
        unanswered = last_user_message(question.raw[start : question.position])
        if unanswered is not None and self._attempts:
            earlier, latest = Question(self._workspace, question.raw, start + unanswered), self._attempts[-1]
            if (latest.words, latest.follows) == (earlier.words, earlier.follows):
                return earlier.position + 1
        if question.previous is None or any(attempt.exchange == question.follows for attempt in self._attempts):
            return start
        for number, attempt in enumerate(self._attempts):
            if question.follows in attempt.rejected:
                others = tuple(exchange for exchange in attempt.rejected if exchange != question.follows)
                self._attempts[number] = msgspec.structs.replace(attempt, rejected=others)
                restored = Attempt(self._workspace.now(), "", "", attempt.follows, question.follows, "answered")
                self._attempts.append(restored)
                is_another_conversation = self._workspace.thread is None and not (attempt.follows or attempt.name)
                asks_again = is_another_conversation and self._workspace.present([attempt.question_id])
                return question.previous.position + (0 if asks_again else 1)
        return start

    def note(
        self, match: Match | None, question_id: str, steps: Sequence[Step], outcome: Outcome, *, has_removed: bool
    ) -> None:
        """Record what a capture has stored after the question, and whether it removed the attempt's answer."""
        question, now = self._question, self._workspace.now()
        rejected: tuple[str, ...] = ()
        if match:
            self._attempts.remove(match.attempt)
            question_id, steps, rejected = match.attempt.question_id, [*match.kept, *steps], match.attempt.rejected
            if has_removed:
                rejected = (*rejected, match.attempt.exchange)[-_KEPT:]
        attempt = Attempt(
            at=now,
            words=question.words,
            place=question.place,
            follows=question.follows,
            exchange=question.with_answer(len(question.raw)),
            outcome=outcome,
            name=self._name,
            question_id=question_id,
            steps=tuple(steps),
            rejected=rejected,
        )
        attempts, thread = (*self._attempts, attempt)[-_KEPT:], self._workspace.thread
        self._shelf.put(
            Attempts(id=self._id, content="attempts", at=now, created_at=now, thread=thread, attempts=attempts)
        )


def _found_in_order(hashes: Sequence[str], steps: Sequence[Step]) -> tuple[frozenset[int], int]:
    """The positions of the hashes that are among the steps, and how many steps it takes to pass the last of those."""
    stored, found, passed = [step.hash for step in steps], set(), 0
    for position, wanted in enumerate(hashes):
        try:
            passed = stored.index(wanted, passed) + 1
        except ValueError:
            continue
        found.add(position)
    return frozenset(found), passed
