"""Tools through which a model uses a scope's blocks."""

import functools
import inspect
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import attrs
import msgspec

from crux_memory.errors import Conflict, InvalidInput, NotFound
from crux_memory.llm.reading import field, read_call
from crux_memory.llm.writing import Provider, write_messages
from crux_memory.model.messages import Message
from crux_memory.support.async_bridge import call_back, twin
from crux_memory.support.times import system_clock
from crux_memory.support.validation import check_json, whole_characters

#: Every result starts so, which is how capture knows not to store memory a second time.
RESULT_START = '{"from_memory":true,'


@attrs.frozen(slots=False)
class Tool:
    """A function for a model to call. Its annotations give the schema, and its docstring the description."""

    name: str
    function: Callable[..., object]
    writes: bool = False
    destroys: bool = False
    #: A JSON Schema to show in place of the derived one.
    schema: Mapping[str, Any] | None = None

    @property
    def description(self) -> str:
        return " ".join((self.function.__doc__ or self.name).split())

    @functools.cached_property
    def _arguments(self) -> type[msgspec.Struct]:
        types = typing.get_type_hints(self.function, include_extras=True)
        fields = [
            (name, types.get(name, Any), _default(given))
            for name, given in inspect.signature(self.function).parameters.items()
        ]
        return msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(self.schema or object_schema(self._arguments))

    def __call__(self, arguments: Mapping[str, Any] | str) -> object:
        try:
            given = (
                msgspec.json.decode(whole_characters(arguments) or "{}") if isinstance(arguments, str) else arguments
            )
            checked = msgspec.convert(given, self._arguments, strict=False)
        except (ValueError, RecursionError) as error:
            raise InvalidInput(f"bad arguments for {self.name}: {error}") from None
        return call_back(functools.partial(self.function, **msgspec.structs.asdict(checked)))


def _default(parameter: inspect.Parameter) -> Any:
    if isinstance(parameter.default, list | dict | set):
        return msgspec.field(default_factory=parameter.default.copy)
    return msgspec.NODEFAULT if parameter.default is parameter.empty else parameter.default


def object_schema(kind: Any) -> dict[str, Any]:
    """A type's JSON Schema with the object at the top, where providers want it."""
    (schema,), definitions = msgspec.json.schema_components([kind])
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        is_recursive = schema["$ref"].encode() + b'"' in msgspec.json.encode(definitions)
        schema = dict(definitions[name] if is_recursive else definitions.pop(name))
    schema.pop("title", None)
    return schema | ({"$defs": definitions} if definitions else {})


@attrs.frozen
class Answer:
    """A tool's result as a sentence, with the same as fields for an MCP host. An app's model gets the sentence."""

    text: str
    fields: Mapping[str, Any]


class ToolResult(NamedTuple):
    text: str  # JSON
    failed: bool = False


class Tools:
    """A scope's tools. The scope is fixed: no argument can name another user."""

    def __init__(self, tools: Iterable[Tool], before_writing: Callable[[], None] = lambda: None) -> None:
        self._before_writing = before_writing
        self._tools: dict[str, Tool] = {}
        for tool in tools:
            if self._tools.setdefault(tool.name, tool) is not tool:
                raise InvalidInput(f"two blocks offer a tool named {tool.name!r}; give one of them another id")

    def __repr__(self) -> str:
        return f"Tools({', '.join(self._tools)})"

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools.values())

    def __len__(self) -> int:
        return len(self._tools)

    def __contains__(self, name: object) -> bool:
        return name in self._tools

    def openai(self) -> list[Any]:
        """For `tools=` of Chat Completions."""
        return [{"type": "function", "function": _described(tool, "parameters")} for tool in self]

    def responses(self) -> list[Any]:
        """For `tools=` of OpenAI's Responses API."""
        return [{"type": "function", "strict": False, **_described(tool, "parameters")} for tool in self]

    def anthropic(self) -> list[Any]:
        return [_described(tool, "input_schema") for tool in self]

    def result(self, name: str, arguments: Mapping[str, Any] | str) -> Any:
        """What a tool returns, as JSON's types. A failure is raised."""
        answer = self.answer(name, arguments)
        return answer.text if isinstance(answer, Answer) else answer

    def answer(self, name: str, arguments: Mapping[str, Any] | str) -> Any:
        """As `result`, but an `Answer` keeps its fields."""
        if not isinstance(name, str) or name not in self._tools:
            raise NotFound(f"there is no tool {name!r:.80}; the memory's tools are {', '.join(self._tools)}")
        if self._tools[name].writes:
            self._before_writing()
        returned = self._tools[name](arguments)
        return returned if isinstance(returned, Answer) else check_json(returned, "the result", 1 << 26, levels=64)

    def call(self, name: str, arguments: Mapping[str, Any] | str = "{}") -> ToolResult:
        """Run a tool. A mistake that the model could put right comes back as a result, and is not raised."""
        try:
            outcome = {"result": self.result(name, arguments)}
        except (InvalidInput, NotFound, Conflict) as error:
            outcome = {"error": whole_characters(str(error))}
        return ToolResult(msgspec.json.encode({"from_memory": True, **outcome}).decode(), "error" in outcome)

    def run(self, call: object) -> Any:
        """Run a provider's tool call, and return the message that answers it, in the same provider's format."""
        asked, now = read_call(call), system_clock()
        text, failed = self.call(asked.name, asked.arguments)
        formats: dict[str, Provider] = {"tool_use": "anthropic", "function_call": "responses"}
        answer = Message(id="", content=text, at=now, created_at=now, answers=asked.id, failed=failed)
        return write_messages([answer], formats.get(str(field(call, "type")), "openai"))[0]

    acall = twin(call)
    arun = twin(run)


def _described(tool: Tool, schema_key: str) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description, schema_key: tool.parameters}
