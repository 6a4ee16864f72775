"""Asking a scope's blocks for their sections, and fitting those into a prompt."""

import contextlib
import time
from collections.abc import Callable, Iterable, Sequence

import attrs

from crux_memory import limits
from crux_memory.blocks import BaseBlock
from crux_memory.blocks.settings import default_for
from crux_memory.blocks.workspace import Workspace
from crux_memory.chat import injection
from crux_memory.chat.attempts import Ledger
from crux_memory.chat.fingerprints import Question
from crux_memory.chat.transcripts import Transcript
from crux_memory.composer.config import Config
from crux_memory.errors import StoreError
from crux_memory.llm.reading import read_message
from crux_memory.model.entries import Entry
from crux_memory.model.messages import Message
from crux_memory.recall.evidence.messages import is_small_talk, query_for
from crux_memory.recall.search import for_a_prompt
from crux_memory.renderers import Prompt, Section
from crux_memory.renderers.escaping import contained
from crux_memory.renderers.fitting import Fitting
from crux_memory.renderers.offers import Part, gather
from crux_memory.renderers.selection import Lot
from crux_memory.renderers.tokens import Meter
from crux_memory.support import tracing
from crux_memory.support.validation import check_count, check_text

Known = Callable[[Entry], bool]

_TURNS_BEFORE = 8  # messages, among which to find the last two that were spoken
#: So many of the latest messages are read as a capture would read them. Of the others, only the words are compared.
_READ_IN_FULL = 16
_SHORTEST_PASTED = 16  # a shorter prompt may be something that the user would say anyway


@tracing.traced("render")
def render(workspace: Workspace, config: Config, query: str | None, budget: int | None) -> Prompt:
    prompt = prompt_for_query(workspace, config, query, budget)
    if len(prompt.text) > _SHORTEST_PASTED:
        config.rendered.append((workspace.namespace, prompt.text))
    return prompt


def prompt_for_query(workspace: Workspace, config: Config, query: str | None, budget: int | None) -> Prompt:
    """As `render`, but the memory does not remember having made it."""
    text = "" if query is None else check_text(query, "the query")
    return _prompt(workspace, config, text, budget, frame=str, known=_is_never_known)


def _is_never_known(entry: Entry) -> bool:
    return False


@tracing.traced("render")
def memory_for(workspace: Workspace, config: Config, messages: Sequence[object], budget: int | None) -> str:
    """The delimited memory for the last user message, less what the messages already hold."""
    transcript = Transcript(messages, workspace.thread)
    if not transcript.exchanges:
        return ""
    config.open_turns.begin(workspace, messages)
    return prompt_for_transcript(workspace, config, transcript, budget).text


def prompt_for_transcript(workspace: Workspace, config: Config, transcript: Transcript, budget: int | None) -> Prompt:
    """The memory for a transcript that has a user's message. No turn is begun, no request noted, and nothing folded."""
    messages = transcript.messages
    position = injection.last_user_message(messages) or 0
    given = injection.already_given([*messages[:position], *messages[position + 1 :]])
    known = known_in(workspace, transcript, 0, given)
    return _prompt(workspace, config, query_of(workspace, transcript), budget, injection.delimited, known)


def query_of(workspace: Workspace, transcript: Transcript) -> str:
    position = transcript.exchanges[-1].start
    said = _read(workspace, [transcript.messages[position]])
    last_words = "".join(message.content for message in said[-1:])
    last_words = last_words[-limits.CONTENT_BYTES // 4 :]  # a character is at most four bytes
    before = _read(workspace, transcript.messages[max(position - _TURNS_BEFORE, 0) : position])
    return check_text(query_for(last_words, before), "the query")


def known_in(workspace: Workspace, transcript: Transcript, first: int, given: str) -> Known:
    """A test for the entries that the messages from `first` on already hold, or that are among the lines of `given`.

    An answer that is being regenerated counts too, with what was drawn from it, since it is about to be deleted.
    """
    latest = _read(workspace, transcript.messages[max(first, len(transcript.messages) - _READ_IN_FULL) :])
    held = {text for texts in transcript.texts[first:] for text in texts}
    held.update(workspace.environment.policy.redacted(message.content) for message in latest)
    rejected = Ledger(Question(workspace, transcript.messages, transcript.exchanges[-1].start), None).answer_at_stake()

    def is_known(entry: Entry) -> bool:
        if entry.content in held or (rejected and not rejected.isdisjoint((entry.id, *entry.sources))):
            return True
        return bool(given) and f" {contained(entry.content)}\n" in given

    return is_known


def _read(workspace: Workspace, messages: Iterable[object]) -> list[Message]:
    now = workspace.now()
    return [message for raw in messages for message in read_message(raw, now)]


def budget_of(config: Config, budget: int | None) -> int:
    return config.budget if budget is None else check_count(budget, "budget")


def _prompt(
    workspace: Workspace, config: Config, query: str, budget: int | None, frame: Callable[[str], str], known: Known
) -> Prompt:
    started, tokens = time.perf_counter(), budget_of(config, budget)
    parts = parts_for(workspace, query, tokens, known)
    fitting = Fitting(config.format(), Meter(config.tokenizer), tokens, frame)
    prompt = fitting.prompt(parts, fitting.choose(parts, fills_with_background=not is_small_talk(query)))
    announce(workspace, prompt, started)
    return prompt


def announce(workspace: Workspace, prompt: Prompt, started: float) -> None:
    """Tell the current span and any subscribers of a prompt."""
    if (span := tracing.current()).is_recording:
        span.count(budget=prompt.budget, entries=sum(len(section.entries) for section in prompt.sections))
        with contextlib.suppress(Exception):  # a short prompt needs no tokenizer, so a broken one must not fail it
            span.count(tokens=prompt.tokens)
    if workspace.environment.subscribers:
        ids = (entry.id for section in prompt.sections for entry in section.entries)
        workspace.announce("render", ids, started, tokens=prompt.tokens, budget=prompt.budget)


def parts_for(workspace: Workspace, query: str, budget: int, known: Known) -> list[Part]:
    """What each block offers, in order of priority."""
    blocks = sorted(
        (block for block in workspace.environment.blocks if block.render), key=lambda block: -block.priority
    )
    return for_a_prompt(lambda: [_part(workspace, block, query, budget, known) for block in blocks])


def _part(workspace: Workspace, block: BaseBlock, query: str, budget: int, known: Known) -> Part:
    blank = Section(block.id, _title(block, workspace.environment.blocks), [], dated=block.dated)
    scope = workspace.scope
    try:
        lot, has_more, held = gather(block, scope, query, budget, known)
    except StoreError:  # a prompt made while the store is down would only look like an empty memory
        raise
    except Exception as error:
        workspace.report_failure(block, "failed to make its section, which is left out", error)
        tracing.current().note_failure(block.id, error)
        failed = attrs.evolve(blank, error=f"{type(error).__name__}: {error}")
        return Part(failed, Lot([]), block, scope, query, known)
    return Part(attrs.evolve(blank, has_more=has_more), lot, block, scope, query, known, held)


def _title(block: BaseBlock, blocks: Sequence[BaseBlock]) -> str:
    """A shared block says that it is, unless the app has given it a title that sets it apart."""
    title = block.title or block.id
    if block.render == "recent":
        title = title.replace("Relevant", "Recent")
    if block.namespace is None:
        return title
    alike = [other for other in blocks if other.title == block.title and other is not block]
    if not alike and block.title != default_for(type(block), "title", None):
        return title
    return f"{title} (shared: {block.id})" if any(other.namespace for other in alike) else f"{title} (shared)"
