"""A loopback server that speaks three chat APIs, and refuses message lists that the real ones would."""

import itertools
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest


def text_of(content, kinds):
    if isinstance(content, str):
        return content
    assert content and all(part["type"] in kinds for part in content), f"bad parts: {content}"
    assert all(part["text"].strip() for part in content if "text" in part), "empty text part"
    return "".join(part.get("text", "") for part in content)


def read_openai(body):
    owed = set()
    for message in body["messages"]:
        assert message["role"] in ("system", "user", "assistant", "tool")
        if message["role"] == "tool":
            owed.remove(message["tool_call_id"])
            yield "tool", message["content"]
            continue
        assert not owed, "a call has no result"
        owed = {call["id"] for call in message.get("tool_calls") or ()}
        yield message["role"], "" if owed else text_of(message["content"], ("text", "image_url"))
    assert not owed, "a call has no result"


def read_responses(body):
    owed = set()
    for item in body["input"]:
        if item.get("type") == "function_call":
            owed.add(item["call_id"])
        elif item.get("type") == "function_call_output":
            owed.remove(item["call_id"])
            yield "tool", item["output"]
        else:
            yield (
                item["role"],
                text_of(item["content"], ["output_text" if item["role"] == "assistant" else "input_text"]),
            )
    assert not owed, "a call has no result"


def read_anthropic(body):
    owed = []
    for role, message in zip(itertools.cycle(["user", "assistant"]), body["messages"]):
        assert message["role"] == role and message.keys() == {"role", "content"}, "roles must alternate"
        text = text_of(message["content"], ("text", "image", "tool_use", "tool_result"))
        parts = [] if isinstance(message["content"], str) else message["content"]
        results = [part for part in parts if part["type"] == "tool_result"]
        assert parts[: len(results)] == results and [part["tool_use_id"] for part in results] == owed
        owed = [part["id"] for part in parts if part["type"] == "tool_use"]
        yield ("tool", results[-1]["content"]) if results and not text else (role, text)
    assert not owed, "a call has no result"


def write_openai(id, text, call):
    calls = call and [{"id": id, "type": "function", "function": {"name": call[0], "arguments": call[1]}}]
    return {"id": id, "choices": [{"index": 0, "message": {"role": "assistant", "content": text, "tool_calls": calls}}]}


def write_responses(id, text, call):
    said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    item = {"type": "function_call", "call_id": id, "name": call[0], "arguments": call[1]} if call else said
    return {"id": id, "output": [item | {"id": f"i{id}"}]}


def write_anthropic(id, text, call):
    use = call and {"type": "tool_use", "id": id, "name": call[0], "input": json.loads(call[1])}
    return {"id": id, "type": "message", "role": "assistant", "content": [use or {"type": "text", "text": text}]}


APIS = {
    "completions": (read_openai, write_openai),
    "responses": (read_responses, write_responses),
    "messages": (read_anthropic, write_anthropic),
}


class Handler(BaseHTTPRequestHandler):
    """Answers "call NAME {...}" with that tool call, a tool's result with "Done", and the rest with "Noted"."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        read, write = APIS[self.path.rpartition("/")[2]]
        try:
            turns = list(read(body))
            for tool in (tool.get("function", tool) for tool in body.get("tools", ())):
                assert re.fullmatch(r"[\w-]{1,64}", tool["name"], re.ASCII)
                assert tool["input_schema" if read is read_anthropic else "parameters"]["type"] == "object"
        except (AssertionError, KeyError) as error:
            return self.answer(400, "application/json", json.dumps({"error": {"message": repr(error)}}))
        self.server.requests.append(turns)
        role, text = turns[-1]
        if body.get("stream"):
            chunks = [json.dumps({"choices": [{"index": 0, "delta": {"content": part}}]}) for part in ("No", "ted")]
            return self.answer(200, "text/event-stream", "".join(f"data: {data}\n\n" for data in [*chunks, "[DONE]"]))
        call = re.search(r"call (\w+) (\{.*\})$", text) if role == "user" else None
        reply = write(
            f"id{len(self.server.requests)}",
            None if call else "Done" if role == "tool" else "Noted",
            call and call.groups(),
        )
        return self.answer(200, "application/json", json.dumps(reply))

    def answer(self, status, kind, text):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.requests, running.url = [], f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield running
        running.shutdown()
