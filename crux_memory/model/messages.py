"""A message, whatever its provider."""

from collections.abc import Iterable
from typing import ClassVar, Literal, Self

import msgspec

from crux_memory.errors import InvalidInput
from crux_memory.model.entries import Entry
from crux_memory.support.validation import optional_name, whole_characters


class ToolCall(msgspec.Struct, frozen=True):
    id: str
    name: str
    arguments: str  # JSON text, unless the model wrote something else

    def __str__(self) -> str:
        return f"{self.name}({self.arguments})"


class CallForm(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a provider needs back with a call that is not a plain function's."""

    #: The type of its item in the Responses API.
    type: Literal["function_call", "custom_tool_call", "shell_call", "local_shell_call", "apply_patch_call"]
    namespace: str | None = None


class Message(Entry, frozen=True, kw_only=True):
    """One message, whatever its provider. `content` is its text, then a line for each call that it makes.

    A tool's result is a message of its own, with the role "tool". Until it is captured, `id` may be empty.
    """

    calls: tuple[ToolCall, ...] = ()
    answers: str | None = None  # the id of the call whose result this is
    failed: bool = False
    #: By the id of a call, for those that need one.
    call_forms: dict[str, CallForm] = {}
    #: The Responses API's label for an assistant's message, such as "commentary".
    phase: str | None = None

    verbatim: ClassVar[tuple[str, ...]] = ("answers", "call_forms", "phase")

    @property
    def text(self) -> str:
        if not self.calls:
            return self.content
        return f"\n{self.content}".removesuffix("".join(f"\n{call}" for call in self.calls))[1:]

    def saying(self, text: str, calls: Iterable[ToolCall]) -> "Message":
        calls = tuple(calls)
        lines = [text] if text.strip() else []
        content = "\n".join([*lines, *map(str, calls)])
        return self.replace(content=whole_characters(content), calls=calls)

    def form_of(self, call: ToolCall) -> CallForm:
        return self.call_forms.get(call.id) or CallForm("function_call")

    def checked(self) -> Self:
        calls, answers = self._checked_calls(), optional_name(self.answers, "answers")
        return super().checked().replace(calls=calls, answers=answers, failed=bool(self.failed))

    def _checked_calls(self) -> tuple[ToolCall, ...]:
        if type(self.calls) is tuple and not self.calls:
            return ()
        try:
            return msgspec.convert(msgspec.to_builtins(self.calls), tuple[ToolCall, ...])
        except (TypeError, ValueError) as error:
            raise InvalidInput(f"calls must be ToolCall objects: {error}") from None

    def labels(self) -> Iterable[str]:
        return (thread_label(self.thread),)


def thread_label(thread: str | None) -> str:
    return f"thread {thread or ''}"
