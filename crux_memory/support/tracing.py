"""OpenTelemetry spans, for an app that has set a tracer provider. For any other, OpenTelemetry is not even imported.

A span holds counts, block ids and the class names of errors. It must never hold text, an error's message, or the name
of a namespace or a thread, since traces go to places that `forget` cannot reach.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

if TYPE_CHECKING:
    from opentelemetry import trace

P = ParamSpec("P")
R = TypeVar("R")

#: Our operations that the GenAI conventions have a name for.
_GEN_AI_OPERATIONS = {"recall": "retrieval", "embed": "embeddings"}
#: Our attributes that they have a name for. The others go under "crux_memory.".
_GEN_AI_ATTRIBUTES = {
    "limit": "gen_ai.request.top_k",
    "dimensions": "gen_ai.embeddings.dimension.count",
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
}
#: The fields of a reply's usage that add up to each count. Anthropic leaves cached tokens out of `input_tokens`.
_USAGE_FIELDS = {
    "input_tokens": ("prompt_tokens", "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"),
    "output_tokens": ("completion_tokens", "output_tokens"),
}
_LARGEST_COUNT = 2**63 - 1  # that an exporter can encode


class Span:
    """What may be said of an operation. If nobody is recording it, the methods do nothing."""

    def __init__(self, recorded: trace.Span | None) -> None:
        self._recorded = recorded
        self._usage = Counter[str]()
        self.is_recording = recorded is not None

    def count(self, **counts: int) -> None:
        if self._recorded is not None:
            for name, count in counts.items():
                attribute = _GEN_AI_ATTRIBUTES.get(name, f"crux_memory.{name}")
                self._recorded.set_attribute(attribute, min(count, _LARGEST_COUNT))

    def count_usage(self, reply: object) -> None:
        """Add the tokens that a model's reply says it took, if it is an OpenAI, Anthropic or LangChain reply."""
        if self._recorded is None:
            return
        with contextlib.suppress(Exception):  # the reply may be any object, and tracing must not fail the call
            usage = _field(reply, "usage") or _field(reply, "usage_metadata")
            for name, fields in _USAGE_FIELDS.items():
                reported = {field: count for field in fields if type(count := _field(usage, field)) is int}
                if reported:
                    # A gateway may give Anthropic's cache counts beside `prompt_tokens`, which includes them.
                    self._usage[name] += reported.get(fields[0], sum(reported.values()))
            self.count(**self._usage)

    def fail(self, error: Exception) -> None:
        """Mark the operation as failed."""
        if self._recorded is not None:
            from opentelemetry import trace

            self._recorded.set_attributes(_classes_of(error))
            self._recorded.set_status(trace.StatusCode.ERROR)

    def note_failure(self, block: str, error: Exception) -> None:
        """Note a failure that the operation gets over."""
        if self._recorded is not None:
            self._recorded.add_event("crux_memory.failure", {"crux_memory.block": block, **_classes_of(error)})


_UNRECORDED = Span(None)
_NO_SPAN = contextlib.nullcontext(_UNRECORDED)
_current = ContextVar("span", default=_UNRECORDED)


def current() -> Span:
    """The innermost of our own spans. It is never one of the app's."""
    return _current.get()


def span(operation: str, block: str | None = None) -> contextlib.AbstractContextManager[Span]:
    """A span around a `with` block, as a child of whichever span is current."""
    tracer = _tracer()
    return _NO_SPAN if tracer is None else _opened(tracer, operation, block)


def traced(operation: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Decorates a function so that each call is a span."""

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            with span(operation):
                return function(*args, **kwargs)

        return call

    return decorate


def in_this_trace(job: Callable[[], R]) -> Callable[[], R]:
    """`job`, made to open its spans under the one that is current now, whenever and wherever it runs."""
    if _tracer() is None:
        return job
    from opentelemetry import context

    parent = context.get_current()

    def run() -> R:
        token = context.attach(parent)
        try:
            return job()
        finally:
            context.detach(token)

    return run


def _tracer() -> trace.Tracer | None:
    """None until the app sets a provider, which it may do at any time, but not without importing OpenTelemetry."""
    if "opentelemetry.trace" not in sys.modules:
        return None
    return _tracer_of(_api().get_tracer_provider())


@functools.cache
def _api() -> Any:
    """An import waits for a thread that is still loading the module, as a look in `sys.modules` would not."""
    from opentelemetry import trace

    return trace


@functools.lru_cache(maxsize=1)
def _tracer_of(provider: trace.TracerProvider) -> trace.Tracer | None:
    is_unset = isinstance(provider, (_api().ProxyTracerProvider, _api().NoOpTracerProvider))
    return None if is_unset else provider.get_tracer("crux_memory")


@contextlib.contextmanager
def _opened(tracer: trace.Tracer, operation: str, block: str | None) -> Iterator[Span]:
    name, attributes = f"crux_memory.{operation}", {"crux_memory.operation": operation}
    if block:
        attributes["crux_memory.block"] = block
    if operation in _GEN_AI_OPERATIONS:
        name = attributes["gen_ai.operation.name"] = _GEN_AI_OPERATIONS[operation]
        if block:
            name, attributes["gen_ai.data_source.id"] = f"{name} {block}", block

    # Left to itself, OpenTelemetry would record an error's message and traceback, which may quote a user.
    with tracer.start_as_current_span(
        name, attributes=attributes, record_exception=False, set_status_on_exception=False
    ) as started:
        opened = Span(started) if started.is_recording() else _UNRECORDED
        token = _current.set(opened)
        try:
            yield opened
        except Exception as error:
            opened.fail(error)
            raise
        finally:
            _current.reset(token)


def _classes_of(error: Exception) -> dict[str, str]:
    """Our errors wrap those of a model's client, whose class tells a time-out from a rate limit."""
    classes = {"error.type": type(error).__qualname__}
    if error.__cause__ is not None:
        classes["crux_memory.error.cause"] = type(error.__cause__).__qualname__
    return classes


def _field(source: object, name: str) -> Any:
    return source.get(name) if isinstance(source, Mapping) else getattr(source, name, None)
