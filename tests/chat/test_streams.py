"""Streams of the real SDKs, from a loopback server that sends the events which the providers document."""

import asyncio
import gc
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import anthropic
import openai
import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessageChunk

from crux_memory import Erased, InvalidInput, episodes, memory
from crux_memory.stores import InMemoryStore

log = episodes()
QUESTION = [{"role": "user", "content": "Where?"}]
TEXT, ARGUMENTS = ["<think>hm</th", "ink>Look", "ing"], ['{"ord', 'er":7}']


def completions(is_cut):
    calls = [{"id": "c", "type": "function", "function": {"name": "track", "arguments": ""}}]
    calls += [{"function": {"arguments": piece}} for piece in ARGUMENTS[: 2 - is_cut]]
    deltas = [{"role": "assistant"}, *({"content": piece} for piece in TEXT)]
    deltas += [{"tool_calls": [{"index": 0, **call}]} for call in calls]
    choices = [{"delta": delta} for delta in deltas]
    choices.append({"delta": {}, "finish_reason": "length" if is_cut else "tool_calls"})
    return [{"id": "r", "object": "chat.completion.chunk", "choices": [{"index": 0, **one}]} for one in choices]


def responses(is_cut):
    status = "incomplete" if is_cut else "completed"
    part = {"type": "output_text", "text": "", "annotations": []}
    message = {"type": "message", "id": "m", "role": "assistant", "content": []}
    call = {"type": "function_call", "id": "f", "call_id": "c", "name": "track", "arguments": ""}
    pieces, in_text = ARGUMENTS[: 2 - is_cut], {"output_index": 0, "content_index": 0, "item_id": "m", "logprobs": []}
    output = [message | {"content": [part | {"text": "".join(TEXT)}]}]
    output.append(call | {"arguments": "".join(pieces), "status": status})
    events = [
        ("created", {"response": {"id": "r", "output": []}}),
        ("output_item.added", {"output_index": 0, "item": message}),
        ("content_part.added", {"part": part, **in_text}),
        *(("output_text.delta", {"delta": piece, **in_text}) for piece in TEXT),
        ("output_item.added", {"output_index": 1, "item": call}),
        *(("function_call_arguments.delta", {"output_index": 1, "item_id": "f", "delta": piece}) for piece in pieces),
        (status, {"response": {"id": "r", "output": output}}),
    ]
    return [{"type": f"response.{kind}", "sequence_number": n, **more} for n, (kind, more) in enumerate(events)]


def messages(is_cut):
    usage = {"input_tokens": 1, "output_tokens": 1}
    call = {"type": "tool_use", "id": "c", "name": "track", "input": {}}
    pieces = [{"type": "input_json_delta", "partial_json": piece} for piece in ARGUMENTS[: 2 - is_cut]]
    events = [
        ("message_start", {"message": {"id": "m", "role": "assistant", "content": [], "usage": usage}}),
        ("content_block_start", {"index": 0, "content_block": {"type": "text", "text": ""}}),
        *(("content_block_delta", {"index": 0, "delta": {"type": "text_delta", "text": piece}}) for piece in TEXT),
        ("content_block_stop", {"index": 0}),
        ("content_block_start", {"index": 1, "content_block": call}),
        *(("content_block_delta", {"index": 1, "delta": delta}) for delta in pieces),
        ("content_block_stop", {"index": 1}),
        ("message_delta", {"delta": {"stop_reason": "max_tokens" if is_cut else "tool_use"}, "usage": usage}),
        ("message_stop", {}),
    ]
    return [{"type": kind, **more} for kind, more in events]


APIS = {"completions": completions, "responses": responses, "messages": messages}


class Handler(BaseHTTPRequestHandler):
    """The model "cut" runs out of tokens in its call, and "failing" sends an error there."""

    def do_POST(self):
        model = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["model"]
        events = APIS[self.path.rpartition("/")[2]](is_cut=model == "cut")
        if model == "failing":
            last = next(number for number, event in enumerate(events) if is_in_the_call(event))
            events[last + 1 :] = [{"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}]
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        names = [f"event: {event['type']}\n" if "type" in event else "" for event in events]
        self.wfile.write("".join(f"{n}data: {json.dumps(e)}\n\n" for n, e in zip(names, events, strict=True)).encode())

    def log_message(self, *args):
        pass


def is_in_the_call(chunk):
    return ARGUMENTS[0] in str(chunk)


@pytest.fixture(scope="module")
def url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()


@pytest.fixture
def ann():
    return memory("app", store=InMemoryStore(), namespace="ann", blocks=[log]).scope()


def stored(scope):
    return [entry.content for entry in log.list(scope)][::-1]


def model_of(url, api, *, is_async, is_helper, model="m"):
    options = {"base_url": url, "api_key": "unused", "max_retries": 0}
    if api == "messages":
        resource = (anthropic.AsyncAnthropic if is_async else anthropic.Anthropic)(**options).messages
    else:
        client = (openai.AsyncOpenAI if is_async else openai.OpenAI)(**options)
        resource = client.responses if api == "responses" else client.chat.completions

    def llm(prepared):
        request = {"input": prepared} if api == "responses" else {"messages": prepared, "max_tokens": 9}
        return (
            resource.stream(model=model, **request)
            if is_helper
            else resource.create(model=model, stream=True, **request)
        )

    return llm


def read(scope, llm, is_async, stops_at=lambda chunk: False):
    """The chunks of one chat. Nothing may be stored while they come."""
    chunks = []

    def takes_more(chunk):
        assert stored(scope) == []
        chunks.append(chunk)
        return not stops_at(chunk)

    async def main():
        async with await scope.achat(llm, QUESTION) as stream:
            async for chunk in stream:
                if not takes_more(chunk):
                    break

    if is_async:
        asyncio.run(main())
    else:
        with scope.chat(llm, QUESTION) as stream:
            all(map(takes_more, stream))
    return chunks


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("is_helper", [False, True])
class TestEachSdk:
    def test_a_whole_stream(self, ann, url, api, is_async, is_helper):
        chunks = read(ann, model_of(url, api, is_async=is_async, is_helper=is_helper), is_async)
        assert "\n".join(stored(ann)) == 'Where?\nLooking\ntrack({"order":7})'
        assert is_helper or [chunk.to_dict() for chunk in chunks] == APIS[api](is_cut=False)

    def test_one_that_is_left_in_the_middle_of_a_call(self, ann, url, api, is_async, is_helper):
        read(ann, model_of(url, api, is_async=is_async, is_helper=is_helper), is_async, stops_at=is_in_the_call)
        assert stored(ann) == ["Where?", "Looking… [cut]"]


@pytest.mark.parametrize("api", APIS)
def test_a_call_that_runs_out_of_tokens_is_left_out(ann, url, api):
    read(ann, model_of(url, api, is_async=False, is_helper=False, model="cut"), is_async=False)
    assert stored(ann) == ["Where?", "Looking"]


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("is_async", [False, True])
def test_a_failure_keeps_the_question_and_the_retry_stores_it_once(ann, url, api, is_async):
    with pytest.raises((openai.APIError, anthropic.APIError), match="Overloaded"):
        read(ann, model_of(url, api, is_async=is_async, is_helper=False, model="failing"), is_async)
    assert stored(ann) == ["Where?", "Looking… [cut]"]
    ann.chat(lambda messages: "In Leeds", QUESTION)
    assert stored(ann) == ["Where?", "In Leeds"]


@pytest.mark.parametrize(
    ("api", "use"),
    [
        ("messages", lambda stream: "".join(stream.text_stream) == "".join(TEXT)),
        ("messages", lambda stream: stream.get_final_message().stop_reason == "tool_use"),
        ("responses", lambda stream: stream.get_final_response().id == "r"),
        ("completions", lambda stream: stream.get_final_completion().id == "r"),
    ],
)
def test_the_helpers_own_ways_of_reading(ann, url, api, use):
    with ann.chat(model_of(url, api, is_async=False, is_helper=True), QUESTION) as stream:
        assert use(stream)
    assert "\n".join(stored(ann)) == 'Where?\nLooking\ntrack({"order":7})'


def test_the_async_helpers_ways_of_reading(ann, url):
    async def main():
        async with await ann.achat(model_of(url, "messages", is_async=True, is_helper=True), QUESTION) as stream:
            assert await anext(stream.text_stream) == TEXT[0]
            assert (await stream.get_final_message()).stop_reason == "tool_use"

    asyncio.run(main())
    assert stored(ann) == ["Where?", 'Looking\ntrack({"order":7})']


@pytest.mark.parametrize("is_async", [False, True])
def test_langchain(ann, is_async):
    model = GenericFakeChatModel(messages=iter(["It is in Leeds."]))
    assert len(read(ann, model.astream if is_async else model.stream, is_async)) > 3
    assert stored(ann) == ["Where?", "It is in Leeds."]


def test_half_a_call_from_langchain_is_left_out(ann):
    chunk = AIMessageChunk(
        "Looking", tool_call_chunks=[{"name": "track", "id": "c", "args": '{"order": 7', "index": 0}]
    )
    read(ann, lambda messages: iter([chunk]), is_async=False)
    assert stored(ann) == ["Where?", "Looking"]


def test_a_generator_is_read_lazily_and_closed(ann):
    events = []

    def llm(messages):
        try:
            for piece in ("In ", None, "Leeds", "!"):
                events.append(piece)
                yield piece
        finally:
            events.append("closed")

    stream = ann.chat(llm, QUESTION, tags=["web"])
    assert events == [] and [next(stream) for _ in range(3)] == events
    stream.close(), stream.close()
    assert events[3:] == ["closed"] and stored(ann) == ["Where?", "In Leeds… [cut]"]
    assert {entry.tags for entry in log.list(ann)} == {("web",)}


def test_a_stream_that_is_dropped_unread_keeps_the_question_once(ann):
    ann.chat(lambda messages: iter(["In Leeds"]), QUESTION)
    gc.collect()
    assert stored(ann) == ["Where?"]
    ann.chat(lambda messages: "Yes", [*QUESTION, ("user", "Hello?")])
    assert stored(ann) == ["Where?", "Hello?", "Yes"]


def test_a_regeneration_that_breaks_off_leaves_the_answer(ann):
    ann.chat(lambda messages: "In Leeds", QUESTION)
    with ann.chat(lambda messages: iter(["In ", "York"]), QUESTION) as stream:
        next(stream)
    assert stored(ann) == ["Where?", "In Leeds"]


def test_a_cancelled_task_keeps_the_turn(ann):
    async def llm(messages):
        yield "In "
        asyncio.current_task().cancel()
        await asyncio.Event().wait()

    with pytest.raises(asyncio.CancelledError):
        read(ann, llm, is_async=True)
    assert stored(ann) == ["Where?", "In… [cut]"]


def test_unknown_chunks_pass_through_and_are_then_refused(ann):
    stream = ann.chat(lambda messages: iter([b"In Leeds"]), QUESTION)
    assert next(stream) == b"In Leeds"
    with pytest.raises(InvalidInput):
        next(stream)
    assert stored(ann) == ["Where?"]


@pytest.mark.parametrize("is_new_user", [False, True])
@pytest.mark.parametrize("end", [list, lambda stream: stream.close()])
def test_a_forget_from_elsewhere_holds(compose, store, is_new_user, end):
    ann = compose(log).scope(user="ann")
    if not is_new_user:
        log.record(ann, "Earlier")
    stream = ann.chat(lambda messages: iter(["In ", "Leeds"]), QUESTION)
    next(stream)
    compose(log).scope(user="ann").forget()
    with pytest.raises(Erased):
        end(stream)
    assert not store.partitions("app", "ann")
