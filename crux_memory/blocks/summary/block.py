"""A summary in place of the part of a conversation that no longer fits."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import attrs

from crux_memory.blocks.base import Offer
from crux_memory.blocks.block import Block
from crux_memory.blocks.scope import BlockScope
from crux_memory.blocks.settings import setting
from crux_memory.blocks.side_shelf import SideShelf
from crux_memory.blocks.summary import accounts, statements
from crux_memory.blocks.summary.model import Fold, Note, Seen
from crux_memory.errors import CruxError, Declined, Erased, InvalidInput
from crux_memory.llm.extraction import Llm
from crux_memory.llm.tools import Tool
from crux_memory.model.entries import Entry
from crux_memory.model.folds import Folded, ToFold
from crux_memory.model.messages import Message, thread_label
from crux_memory.model.turns import Turn
from crux_memory.support import tracing
from crux_memory.support.hashing import digest
from crux_memory.support.validation import check_count, check_function

_SMALLEST_WINDOW = 200
_ACCOUNT_SHARE = 0.65  # of a summary; the rest is for the user's instructions, word for word
#: A model reads at most so many windows in one fold. Of a longer transcript's start, the user's own words are kept.
_MOST_CALLS = 4
_CHARACTERS_PER_TOKEN = 4
_MOST_IDS = 16  # for words that were said again and again


def _check_window(window: object, name: str) -> None:
    check_count(window, name, _SMALLEST_WINDOW)


@attrs.frozen(slots=False, eq=False, repr=False)
class ThreadSummary(Block[Note]):
    """With this block, `prepare` and `chat` keep every request within `window` tokens.

    With an `llm`, older turns become a running summary. Without one, the user's own instructions and statements stay.
    """

    window: int = setting("window", None, _check_window)
    llm: Llm | None = setting("llm", None, check_function)

    title = "Summary"
    ignored_settings = ("embed", "rerank", "ranker", "min_score", "namespace", "budget")

    folds = SideShelf(Fold, per_thread=True)
    seen = SideShelf(Seen, expires=False)

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.window is None:
            raise InvalidInput("thread_summary needs the size of a request in tokens, as in window=8000")

    def section(self, scope: BlockScope, query: str) -> Iterable[Offer]:
        """A summary goes only where its conversation does."""
        return ()

    def tools(self, scope: BlockScope) -> Iterable[Tool]:
        return ()

    def capture(self, scope: BlockScope, turn: Turn) -> None:
        shelf = self.seen(scope)
        for message in turn:
            earlier = shelf.get(_words_id(scope, message))
            alive = [id for id in (earlier.messages if earlier else ()) if not scope.was_deleted(id)]
            ids = (*alive[: _MOST_IDS - 1], message.id)
            at = earlier.at if earlier and alive else message.at
            shelf.put(Seen(id=_words_id(scope, message), content="seen", at=at, created_at=scope.now(), messages=ids))

    def clear_thread(self, scope: BlockScope) -> None:
        shelf = self.shelf(scope)
        scope.atomically(lambda: shelf.clear(shelf.find(thread_label(scope.thread))))
        super().clear_thread(scope)

    # Reading a fold

    def folded(self, scope: BlockScope, marks: Sequence[str]) -> Folded | None:
        """A fold whose account was deleted is passed over, so that it is made again, if the transcript allows that."""
        own = self.folds(scope).get(marks[0])
        if own is None and len(marks) < 2:
            return None
        wanted = set(marks)
        for fold in self.folds(scope).each(own.conversation if own else marks[1]):
            is_whole = fold.id in wanted and (fold.account is None or self.shelf(scope).get(fold.account))
            if is_whole or fold == own:
                return self._read(scope, fold)
        return None

    def _read(self, scope: BlockScope, fold: Fold) -> Folded:
        notes = map(self.shelf(scope).get, filter(None, (*fold.statements, fold.account)))
        return _folded(fold.id, [note for note in notes if note])

    # Making one

    def fold(self, scope: BlockScope, part: ToFold) -> Folded:
        with contextlib.suppress(Erased):  # a message was deleted while the model wrote, so it writes again
            return self._fold(scope, part)
        stored = self.folds(scope).get(part.earlier.mark) if part.earlier else None
        return self._fold(scope, attrs.evolve(part, earlier=self._read(scope, stored) if stored else None))

    def _fold(self, scope: BlockScope, part: ToFold) -> Folded:
        marks, earlier, messages, tokens = part.marks, part.earlier, part.messages, part.tokens
        before = [note for note in (earlier.entries if earlier else ()) if isinstance(note, Note)]
        mark, said = marks[-1], list(self._citing(scope, part, any(note.sources for note in before)))
        account = next((note for note in before if note.kind == "account"), None)
        account, covered, failure = self._account(scope, mark, account, said, int(_ACCOUNT_SHARE * tokens))

        opening = None if earlier else next((message for message in messages if message.role == "user"), None)
        candidates = [note for note in before if note.kind == "statement"]
        accounted_for = set()
        for position, message in enumerate(said):
            is_opening = opening is not None and message.content == opening.content
            found = list(self._statements(scope, mark, message, is_opening))
            candidates += found
            accounted_for |= {note.id for note in found if position in covered}
        candidates = [
            note
            for note in statements.reweighed(candidates)
            if note.id not in accounted_for or note.weight >= statements.INSTRUCTION
        ]
        room = tokens - (scope.count_tokens(account.content) if account else 0)
        kept = statements.chosen(candidates, room, scope.count_tokens)
        notes = [*kept, account] if account else kept

        parent = self.folds(scope).get(earlier.mark) if earlier else None
        fold = Fold(
            id=mark,
            content="fold",
            at=scope.now(),
            created_at=scope.now(),
            conversation=parent.conversation if parent else marks[1],
            account=account.id if account else None,
            statements=tuple(note.id for note in kept),
        )
        carried = {note.id for note in before}

        def step() -> None:
            for note in notes:
                if note.id not in carried:
                    self.shelf(scope).put(note)
                elif self.shelf(scope).get(note.id) is None:
                    raise Erased("a part of the summary was deleted while it was being extended")
            self.folds(scope).remove(fold.id)
            self.folds(scope).add(fold)

        scope.if_writable(step)
        return attrs.evolve(_folded(mark, notes), failure=failure)

    def _citing(self, scope: BlockScope, part: ToFold, is_captured: bool) -> Iterator[Message]:
        """The messages that have not been deleted, each with the time and, as `sources`, the ids of its capture.

        Once a conversation `is_captured`, a user's message of which there is no trace must have been left out.
        """
        messages = part.messages
        seen = [self.seen(scope).get(_words_id(scope, message)) for message in messages]
        stored = {} if all(seen) else _stored_before(scope, messages)
        for message, known in zip(messages, seen, strict=True):
            copies = stored.get((message.role, message.content), [])[-_MOST_IDS:]
            is_captured = is_captured or bool(known or copies)
            if known:
                if not any(map(scope.was_deleted, known.messages)):
                    yield message.replace(at=known.at, sources=known.messages)
            elif copies:
                yield message.replace(at=copies[-1].at, sources=tuple(copy.id for copy in copies))
            elif not (part.only_captured or (is_captured and message.role == "user")):
                yield message

    def _account(
        self, scope: BlockScope, mark: str, earlier: Note | None, said: Sequence[Message], tokens: int
    ) -> tuple[Note | None, range, Exception | None]:
        """The model's account, the positions of the messages that it has added, and any failure."""
        if self.llm is None or not said:
            return earlier, range(0), None
        local = [message.replace(at=scope.local(message.at)) for message in said]
        batches = accounts.batches(local, _CHARACTERS_PER_TOKEN * self.window)[-_MOST_CALLS:]
        covered, text = range(len(said) - sum(map(len, batches)), len(said)), earlier.content if earlier else ""
        sources = [earlier.id] if earlier else []
        sources += dict.fromkeys(id for position in covered for id in said[position].sources)
        try:
            for batch in batches:
                with tracing.span("summarize", self.id) as span:
                    span.count(messages=len(batch), budget=tokens)
                    text = accounts.extended(self.llm, text, batch, tokens, scope.count_tokens)
            id = digest(mark, text).hex()
            account = self.draft_entry(scope, text, id=id, kind="account", at=said[-1].at, sources=sources)
        except CruxError as error:
            return earlier, range(0), error
        return account, covered, None

    def _statements(self, scope: BlockScope, mark: str, message: Message, is_opening: bool) -> Iterator[Note]:
        if message.role != "user":
            return
        for text, weight in statements.statements_in(message.text, is_opening=is_opening):
            fields: dict[str, Any] = {
                "at": message.at,
                "name": message.name,
                "sources": message.sources,
            }
            with contextlib.suppress(Declined):
                yield self.draft_entry(scope, text, id=digest(mark, text).hex(), weight=weight, **fields)


def _folded(mark: str, notes: Sequence[Note]) -> Folded:
    """The account is shown at its date, so that words which the user said later come after it."""
    return Folded(mark, sorted(notes, key=lambda note: note.at))


def _words_id(scope: BlockScope, message: Message) -> str:
    return digest(scope.thread or "", message.role or "", message.content).hex()


def _stored_before(scope: BlockScope, messages: Sequence[Message]) -> dict[tuple[str | None, str], list[Entry]]:
    """Copies of messages that this block never saw, as they were imported, or captured before it was added."""
    found: dict[tuple[str | None, str], list[Entry]] = {(message.role, message.content): [] for message in messages}
    for block in scope.blocks:
        if block.purpose in ("episodes", "window") and block.namespace is None and isinstance(block, Block):
            for entry in block.shelf(scope).each():
                if entry.thread == scope.thread and (entry.role, entry.content) in found:
                    found[entry.role, entry.content].append(entry)
    return found
