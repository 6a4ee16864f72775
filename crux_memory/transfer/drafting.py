"""From what a reader gives to the messages that are stored."""

from collections.abc import Hashable
from datetime import MAXYEAR, MINYEAR, datetime
from typing import cast

from crux_memory import limits
from crux_memory.blocks.workspace import Workspace
from crux_memory.chat.injection import without_memory
from crux_memory.llm.cutting import cut
from crux_memory.llm.reading import read_message
from crux_memory.llm.reasoning import without_reasoning
from crux_memory.llm.shapes import FromFile
from crux_memory.model.messages import Message, ToolCall
from crux_memory.model.policy import Policy
from crux_memory.model.secrets import redact_secrets
from crux_memory.support.times import in_zone, to_utc
from crux_memory.support.validation import whole_characters
from crux_memory.transfer.formats import messages
from crux_memory.transfer.formats.said import Said
from crux_memory.transfer.naming import Names
from crux_memory.transfer.report import NO_TURN, REASONING, Report

_SECRETS = Policy(redact=redact_secrets)
_SURE_TO_FIT = limits.CONTENT_BYTES // 4  # characters, each of four bytes at most


def likeness(said: Said) -> Hashable:
    """What decides whether a message can be stored where there is no policy; or None if any part of it may.

    A plain message's text, id and name are mended and never refused, and its reader has already checked its time.
    """
    message = said.wording.message
    is_at_calendars_edge = said.at is not None and said.at.year in (MINYEAR, MAXYEAR)  # a zone may push it over
    if not said.wording.is_plain or said.fact or is_at_calendars_edge or len(message["content"]) > _SURE_TO_FIT:
        return None
    return message["role"], said.thread, said.user


class Drafter:
    """Drafts the messages of one file that go to one namespace."""

    def __init__(self, workspace: Workspace, report: Report, keep_secrets: bool) -> None:
        self._names, self._now, self._zone = Names(workspace.thread), workspace.now(), workspace.timezone
        self._report, self._keep_secrets = report, keep_secrets

    def messages(self, said: Said) -> list[Message]:
        """What to store, named and dated. If that is nothing, the report is told why."""
        raw, original, _ = said.wording
        read = self._read(raw)
        originals = read if original is None else self._read(original)
        if not read:
            messages.account_for(said.wording, said.position, self._report)
        if not (read or originals):
            return []
        thread = self._names.thread((originals or read)[0], said)
        # Tools' results come first and the turn last, so the two readings line up.
        ids = [self._names.id(message, said) for message in originals]
        ids += [self._names.id(message, said, only_mended=True) for message in read[len(ids) :]]

        at = to_utc(cast("datetime", in_zone(said.at, self._zone)), "the date") if said.at else self._now
        fields = {"thread": thread, "at": at, "metadata": raw.get("metadata") or {}, "tags": raw.get("tags") or ()}
        if said.fact:
            has_an_id = bool(said.fact.partition(":")[2])
            fields |= {"role": None, "sources": (said.fact,) if has_an_id else ()}
        cleaned = [self._cleaned(message, said) for message in read]
        return [message.replace(id=id, **fields) for id, message in zip(ids, cleaned, strict=False) if message.content]

    def title(self, said: Said) -> str | None:
        if said.title is None:
            return None
        title = said.title if self._keep_secrets or not said.is_logged else redact_secrets(said.title)
        return cut(whole_characters(title), _SURE_TO_FIT)

    def _read(self, raw: FromFile) -> list[Message]:
        read = (_saying(one, without_memory(one.text)) for one in read_message(raw, self._now))
        return [message for message in read if message.content]

    def _cleaned(self, message: Message, said: Said) -> Message:
        if said.wording.tidy:
            message = _saying(message, said.wording.tidy(message.text))
            self._report.skip(NO_TURN, not message.content)
        if message.role == "assistant" and "<" in message.content:
            message = _saying(message, without_reasoning(message.text))
            self._report.skip(REASONING, not message.content)
        if not said.is_logged:
            return message
        if not self._keep_secrets:
            message = message.saying(redact_secrets(message.text), map(_without_secrets, message.calls))
        if len(message.content) > _SURE_TO_FIT and len(message.content.encode()) > limits.CONTENT_BYTES:
            self._report.warn(said.position, f"a message of over 1 MB is cut to {_SURE_TO_FIT:,} characters")
            message = message.saying(cut(message.content, _SURE_TO_FIT), ())
        return message


def _saying(message: Message, text: str) -> Message:
    return message if text == message.content and not message.calls else message.saying(text, message.calls)


def _without_secrets(call: ToolCall) -> ToolCall:
    """Each string is redacted with its escapes undone; and then the whole, where a field's name tells of its value."""
    return ToolCall(call.id, call.name, redact_secrets(_SECRETS.redacted_json(call.arguments)))
