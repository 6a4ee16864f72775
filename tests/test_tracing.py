import asyncio
import json
from types import SimpleNamespace

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

from crux_memory import Block, InvalidInput, episodes, facts, llm_extractor, thread_summary

ANSWER = json.dumps({"memories": [{"content": "Keeps secret bees", "sources": [1]}]})
SAID = [{"role": "user", "content": "I keep secret bees"}]


class Traces:
    def __init__(self, **options):
        self.exporter, self.provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False, **options)
        self.provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.span = self.provider.get_tracer("app").start_as_current_span

    def named(self, name):
        return [span for span in self.exporter.get_finished_spans() if span.name == name]

    def paths(self):
        spans = {span.context.span_id: span for span in self.exporter.get_finished_spans()}

        def path(span):
            name = span.name.removeprefix("crux_memory.")
            return f"{path(spans[span.parent.span_id])}/{name}" if span.parent else name

        return {path(span) for span in spans.values()}


@pytest.fixture
def traces(monkeypatch):
    """All that a user says or is called in these tests has the word "secret" in it, and no span may."""
    traces = Traces()
    # A global provider can be set only once, and would stay for every other test. The manual's example sets one.
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: traces.provider)
    yield traces
    for span in traces.exporter.get_finished_spans():
        exported = json.loads(span.to_json())
        del exported["resource"]
        assert "secret" not in json.dumps(exported)


@pytest.fixture
def ann_with(compose):
    return lambda *blocks, **options: compose(*blocks, **{"tokenizer": "bytes"} | options).scope(user="secret-ann")


def embed(texts):
    return [[1.0, len(text), 0.5] for text in texts]


def broken(*args):
    raise TimeoutError(f"secret: {args}")


def replying(text, **fields):
    return lambda messages: {"role": "assistant", "content": text, **fields}


def failure_of(span):
    assert span.status.status_code == trace.StatusCode.ERROR
    return span.attributes["error.type"], span.attributes.get("crux_memory.error.cause")


@pytest.mark.parametrize("capture", [{}, {"capture": "deferred"}], ids=["inline", "deferred"])
@pytest.mark.parametrize("is_async", [False, True])
def test_spans_nest_in_the_callers(traces, compose, capture, is_async):
    async def extract(turn):
        with traces.span("model"):
            return ["Keeps secret bees"]

    app = compose(episodes(embed=embed), facts(extract=extract, write="auto"), tokenizer="bytes", **capture)

    async def request(name):
        scope = app.scope(user=f"secret-{name}", thread="secret-thread")
        with traces.span(name):
            await scope.acapture(SAID) if is_async else scope.capture(SAID)
            await app.aflush()
            await scope.arender("secret bees") if is_async else scope.render("secret bees")

    async def both():
        await asyncio.gather(request("one"), request("two"))

    asyncio.run(both())
    inner = ["capture/embeddings", "capture/extract/model", "render/retrieval episodes/embeddings"]
    assert traces.paths() >= {f"{name}/{path}" for name in ("one", "two") for path in inner}
    assert {path.split("/")[0] for path in traces.paths()} == {"one", "two"}


def test_counts(traces, ann_with):
    ann = ann_with(log := episodes(embed=embed))
    ann.capture(SAID)
    log.recall(ann, "secret bees", limit=3)
    assert dict(traces.named("retrieval episodes")[0].attributes) == {
        "gen_ai.operation.name": "retrieval",
        "gen_ai.data_source.id": "episodes",
        "gen_ai.request.top_k": 3,
        "crux_memory.operation": "recall",
        "crux_memory.block": "episodes",
        "crux_memory.hits": 1,
    }
    assert traces.named("embeddings")[0].attributes["gen_ai.embeddings.dimension.count"] == 3
    assert traces.named("crux_memory.capture")[0].attributes["crux_memory.messages"] == 1

    question = [{"role": "user", "content": "Where are my secret bees?"}]
    texts = [ann.render("secret bees").text, ann.memory_for(question), ann.prepare(question).prompt.text]
    spans = traces.named("crux_memory.render") + traces.named("crux_memory.prepare")
    assert [span.attributes["crux_memory.tokens"] for span in spans] == [len(text.encode()) for text in texts]
    assert [span.attributes["crux_memory.entries"] for span in spans] == [1, 1, 1]


@pytest.mark.parametrize(
    ("fields", "counts"),
    [
        ({"usage": SimpleNamespace(prompt_tokens=90, completion_tokens=7)}, (90, 7)),
        ({"usage": {"input_tokens": 10, "cache_read_input_tokens": 80, "output_tokens": 7}}, (90, 7)),
        ({"usage": {"prompt_tokens": 90, "cache_read_input_tokens": 80, "completion_tokens": 7}}, (90, 7)),
        ({"usage_metadata": {"input_tokens": 90, "output_tokens": 7}}, (90, 7)),
        ({"usage": {"input_tokens": "secret"}}, (None, None)),
        ({}, (None, None)),
    ],
)
def test_extraction_has_the_models_own_token_counts(traces, ann_with, fields, counts):
    ann_with(facts(extract=llm_extractor(replying(ANSWER, **fields)))).capture(SAID)
    (span,) = traces.named("crux_memory.extract")
    assert span.status.is_ok
    assert tuple(span.attributes.get(f"gen_ai.usage.{side}_tokens") for side in ("input", "output")) == counts


def test_the_summarys_model_call(traces, ann_with):
    chat = [{"role": role, "content": f"secret {n} " * 20} for n in range(9) for role in ("user", "assistant")]
    for llm in (replying("A secret summary", usage={"input_tokens": 50, "output_tokens": 4}), broken):
        traces.exporter.clear()
        ann_with(thread_summary(window=2000, llm=llm), id=llm.__name__.strip("<>")).prepare(chat + SAID)
        span = traces.named("crux_memory.summarize")[0]
        assert "prepare/summarize" in traces.paths()
        if llm is broken:
            assert failure_of(span) == ("ExtractionError", "TimeoutError")
        else:
            assert span.attributes["gen_ai.usage.output_tokens"] == 4


def test_failures_that_the_call_gets_over(traces, ann_with):
    class Faulty(Block):
        section = broken

    ann = ann_with(episodes(embed=broken), facts(extract=broken), Faulty("faulty"))
    ann.capture(SAID)
    assert "bees" in ann.render("secret bees").text
    assert {failure_of(span) for span in traces.named("embeddings")} == {("EmbeddingError", "TimeoutError")}
    assert {failure_of(span) for span in traces.named("crux_memory.extract")} == {("ExtractionError", "TimeoutError")}
    for name, error in (("crux_memory.render", "TimeoutError"), ("retrieval episodes", "EmbeddingError")):
        span = traces.named(name)[0]
        assert span.status.is_ok and {event.attributes["error.type"] for event in span.events} == {error}


def test_a_failure_that_is_raised(traces, ann_with):
    with pytest.raises(InvalidInput):
        ann_with(episodes()).render("secret", budget="secret")
    assert failure_of(traces.named("crux_memory.render")[0])[0] == "InvalidInput"


def test_the_apps_own_span_and_model_call_are_left_alone(traces, ann_with):
    with traces.span("request"):
        ann_with(episodes()).chat(replying("Hi", usage={"input_tokens": 5}), SAID)
    assert traces.paths() >= {"request/prepare", "request/capture"}
    assert not any("gen_ai.usage.input_tokens" in span.attributes for span in traces.exporter.get_finished_spans())


def test_tokens_are_counted_only_for_a_sampled_span(monkeypatch, ann_with):
    counted = []
    ann = ann_with(episodes(), tokenizer=lambda text: counted.append(text) or len(text))
    ann.capture(SAID)
    ann.render("bees")
    untraced, counted[:] = len(counted), []
    unsampled = Traces(sampler=ALWAYS_OFF)
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: unsampled.provider)
    assert "bees" in ann.render("bees").text
    assert len(counted) == untraced and not unsampled.paths()


def test_an_app_without_tracing_does_not_import_it(python):
    code = """
        import sys
        from crux_memory import episodes, memory
        with memory("app", store="app.db", namespace="{user}", blocks=[episodes()], capture="deferred") as app:
            app.scope(user="ann").capture([{"role": "user", "content": "I keep bees"}])
            app.scope(user="ann").render("bees")
        print([name for name in sys.modules if name.startswith("opentelemetry")])
    """
    assert python(code) == "[]\n"
