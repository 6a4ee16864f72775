"""A Pydantic AI capability that injects memory, offers the tools and captures each run."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from crux_memory.composer.scope import Scope
from crux_memory.errors import require
from crux_memory.llm.reading import field
from crux_memory.llm.tools import Tool, Tools

require("pydantic_ai", "pydantic-ai")
import pydantic_ai as ai  # noqa: E402
from pydantic_ai.capabilities import AbstractCapability  # noqa: E402
from pydantic_ai.models import ModelRequestContext  # noqa: E402

from crux_memory.frameworks import pydantic_requests  # noqa: E402

#: How the results begin that Pydantic AI writes itself, for an output tool of any name or a call that it did not run.
_FORMALITIES = (
    "Final result processed.",
    "Output tool processed, but ",
    "Output tool not used - ",
    "Output not used as the final result - ",
    "Tool not executed - ",
    "Tool call deferred - ",
)


@dataclasses.dataclass
class CruxMemory(AbstractCapability[Any]):
    """`scope` is a scope, or a function from a run's context to one, so that one agent can serve many users."""

    scope: Scope | Callable[[ai.RunContext[Any]], Scope]
    budget: int | None = None
    tools: bool = True

    def _scope(self, ctx: ai.RunContext[Any]) -> Scope:
        return self.scope(ctx) if callable(self.scope) else self.scope

    def get_toolset(self) -> Callable[[ai.RunContext[Any]], ai.FunctionToolset[Any]] | None:
        def toolset(ctx: ai.RunContext[Any]) -> ai.FunctionToolset[Any]:
            tools = self._scope(ctx).tools()
            return ai.FunctionToolset([_adapted(tools, tool) for tool in tools])

        return toolset if self.tools else None

    async def prepare_model_request(
        self, ctx: ai.RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        """Changes this request alone, so memory never enters the history that the app keeps."""
        messages = request_context.messages
        items = pydantic_requests.as_items(messages, _is_users)
        prepared = await self._scope(ctx).aprepare(items, budget=self.budget)
        return dataclasses.replace(request_context, messages=pydantic_requests.rebuilt(messages, items, prepared))

    async def after_run(self, ctx: ai.RunContext[Any], *, result: ai.AgentRunResult[Any]) -> ai.AgentRunResult[Any]:
        """A run that opens a conversation, or follows an answer, is captured as a reply, which a rerun can replace."""
        scope, everything, new = self._scope(ctx), _as_dicts(result.all_messages()), _as_dicts(result.new_messages())
        asked = len(everything) - len(new)
        follows_an_answer = not asked or everything[asked - 1].get("role") == "assistant"
        if follows_an_answer and new and new[0].get("role") == "user":
            await scope.acapture_reply(everything[: asked + 1], new[1:], turn_id=ctx.run_id)
        else:
            await scope.acapture(new, turn_id=ctx.run_id)
        return result


def _adapted(tools: Tools, tool: Tool) -> ai.Tool[Any]:
    async def call(**arguments: Any) -> str:
        return (await tools.acall(tool.name, arguments)).text

    return ai.Tool.from_schema(call, tool.name, tool.description, tool.parameters)


def _is_users(part: object, message: ai.ModelMessage) -> bool:
    """What a tool hands the model, beside its result, comes as a user's prompt too."""
    from_tools = any(isinstance(other, ai.ToolReturnPart) and not _is_formality(other) for other in message.parts)
    return isinstance(part, ai.UserPromptPart) and not from_tools


def _is_formality(result: ai.ToolReturnPart) -> bool:
    return isinstance(result.content, str) and result.content.startswith(_FORMALITIES)


def _as_dicts(messages: Iterable[ai.ModelMessage]) -> list[dict[str, Any]]:
    return [converted for message in messages for part in message.parts for converted in _converted(part, message)]


def _converted(part: object, message: ai.ModelMessage) -> Iterator[dict[str, Any]]:
    if isinstance(part, ai.UserPromptPart):
        pieces = [part.content] if isinstance(part.content, str) else part.content
        texts = (piece if isinstance(piece, str) else field(piece, "content") for piece in pieces)
        yield {
            "role": "user" if _is_users(part, message) else "tool",
            "content": "\n".join(text for text in texts if isinstance(text, str)),
        }
    elif isinstance(part, ai.TextPart):
        yield {"role": "assistant", "content": part.content}
    elif isinstance(part, ai.ToolCallPart):
        yield {"type": "function_call", "call_id": part.tool_call_id, "name": part.tool_name, "arguments": part.args}
    elif isinstance(part, ai.ToolReturnPart) and not _is_formality(part):
        yield {"role": "tool", "tool_call_id": part.tool_call_id, "content": part.model_response_str()}
    elif isinstance(part, ai.RetryPromptPart) and part.tool_name:
        yield {"role": "tool", "tool_call_id": part.tool_call_id, "content": part.model_response(), "is_error": True}
