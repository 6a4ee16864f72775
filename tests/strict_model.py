"""A model that keeps Anthropic's rules on order and on thinking, and has a prompt cache. It also runs as a server."""

import hashlib
import itertools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Refused(Exception):
    pass


def blocks_of(message):
    content = message["content"]
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [
        {name: value for name, value in part.items() if name != "cache_control" and value is not None} for part in parts
    ]


def plain(messages):
    return [(message["role"], blocks_of(message)) for message in messages]


def binding(earlier):
    return hashlib.sha256(json.dumps(plain(earlier), sort_keys=True).encode()).hexdigest()


class StrictModel:
    """Answers "call" in the user's last words with a tool call, and anything else with `answer(request)`."""

    def __init__(self, answer=None):
        self.requests = []
        self.answer = answer or (lambda request: f"Reply {len(self.requests)}")

    def __call__(self, messages):
        request = json.loads(json.dumps([message for message in messages if message["role"] != "system"]))
        self.check(request)
        self.requests.append(request)
        thinking = {"type": "thinking", "thinking": "Let me see.", "signature": binding(request)}
        last = blocks_of(request[-1])[-1]
        if last.get("text", "").endswith("call") or last.get("content") == "again":
            said = {"type": "tool_use", "id": f"call_{len(self.requests)}", "name": "look", "input": {}}
        else:
            said = {"type": "text", "text": self.answer(request)}
        return {"role": "assistant", "content": [thinking, said]}

    def check(self, request):
        owed = []
        for position, (role, message) in enumerate(zip(itertools.cycle(["user", "assistant"]), request)):
            blocks = blocks_of(message)
            if message["role"] != role or not blocks:
                raise Refused(f"message {position} is empty or out of turn")
            if [block.get("tool_use_id") for block in blocks if block["type"] == "tool_result"] != owed:
                raise Refused(f"message {position} does not answer the calls before it")
            owed = [block["id"] for block in blocks if block["type"] == "tool_use"]
            if any(
                block["type"] == "thinking" and block["signature"] != binding(request[:position]) for block in blocks
            ):
                raise Refused(f"the thinking block in message {position} is bound to other messages")

    @property
    def rewrites(self):
        """The numbers of the requests that do not extend the one before."""
        pairs = enumerate(itertools.pairwise(map(plain, self.requests)), 1)
        return [number for number, (before, after) in pairs if after[: len(before)] != before]

    def text(self, number=-1):
        return json.dumps(self.requests[number], ensure_ascii=False)

    def newest(self):
        """The last message of the last request, as text."""
        return json.dumps(self.requests[-1][-1], ensure_ascii=False)

    def serve(self):
        model = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                usage = {"input_tokens": 1, "output_tokens": 1}
                try:
                    reply = model(body["messages"])
                    stop = "tool_use" if reply["content"][-1]["type"] == "tool_use" else "end_turn"
                    more = {"id": f"m{len(model.requests)}", "type": "message", "model": "m", "usage": usage}
                    status, answer = 200, reply | more | {"stop_reason": stop}
                except Refused as error:
                    status, answer = (
                        400,
                        {"type": "error", "error": {"type": "invalid_request_error", "message": str(error)}},
                    )
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(answer).encode())

            def log_message(self, *args):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        return server


class App:
    """Keeps its own transcript; or, if it `keeps_prepared`, what `prepare` returned."""

    def __init__(self, scope, model=None, keeps_prepared=False, messages=()):
        self.scope, self.model, self.keeps_prepared = scope, model or StrictModel(), keeps_prepared
        self.messages = list(messages)

    def say(self, content, results=("found",)):
        self.messages.append({"role": "user", "content": content})
        results = iter(results)
        while True:
            sent = []
            reply = self.scope.chat(
                lambda request, sent=sent: sent.extend(request) or self.model(request), self.messages
            )
            self.messages = [*(sent if self.keeps_prepared else self.messages), reply]
            if reply["content"][-1]["type"] != "tool_use":
                return reply
            result = {"type": "tool_result", "tool_use_id": reply["content"][-1]["id"], "content": next(results)}
            self.messages.append({"role": "user", "content": [result]})
