"""A real OpenAI-compatible server on loopback, with scripted replies and faults.

    with Upstream("Hello.", Status(429), Reply(tool_calls=[...])) as upstream:
        settings = load_settings(openai_base_url=upstream.url, chat_model="m")
        ...
        upstream.bodies  # the chat requests as JSON; `.requests` has every request's path, headers and bytes

Replies are used in order and the last repeats. A function is called with the request's JSON and returns a reply.
"""

import hashlib
import json
import re
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}


@dataclass
class Reply:
    """A well-formed answer, whole or streamed as the request asks."""

    text: str | None = None
    tool_calls: list = field(default_factory=list)
    extra: dict = field(default_factory=dict)
    """Further fields of the message, such as reasoning_content."""
    pieces: list | None = None
    """How the text is cut when streamed; by default into words."""
    finish_reason: str | None = None
    delay: float = 0.0
    die_after: int | None = None
    """Drop the connection after this many pieces."""
    stall_after: int | None = None
    """Send nothing more after this many pieces."""


@dataclass
class Raw:
    body: bytes
    content_type: str = "application/json"
    status: int = 200
    headers: dict = field(default_factory=dict)


def Status(status, message="scripted failure", retry_after=None, **details):
    headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
    return Raw(json.dumps({"error": {"message": message, **details}}).encode(), status=status, headers=headers)


GARBAGE = Raw(b"<html>\xff not a completion</html>", "text/html")
EMPTY = Reply("")
HANG = Reply("too late", delay=3600)
DIES = Reply("This reply never reaches its end.", die_after=2)


@dataclass
class Recorded:
    method: str
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Upstream(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, *replies, models=("upstream-model",), dimensions=8):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.models = models
        self.dimensions = dimensions
        self.requests = []
        self.stopping = threading.Event()
        self._lock = threading.Lock()
        self.script(*replies)

    def script(self, *replies):
        self._replies = list(replies or ["An upstream reply."])

    @property
    def chats(self):
        return [request for request in self.requests if request.path.endswith("/chat/completions")]

    @property
    def bodies(self):
        return [request.json for request in self.chats]

    def next_reply(self, body):
        with self._lock:
            reply = self._replies.pop(0) if len(self._replies) > 1 else self._replies[0]
        reply = reply(body) if callable(reply) else reply
        return Reply(reply) if isinstance(reply, str) else reply

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        self._record()
        if self.server.models is None:
            return self._send(Status(404))
        return self._json({"object": "list", "data": [{"id": name, "object": "model"} for name in self.server.models]})

    def do_POST(self):
        body = self._record().json
        if self.path.endswith("/embeddings"):
            return self._embed(body)
        reply = self.server.next_reply(body)
        if isinstance(reply, Raw):
            return self._send(reply)
        if self.server.stopping.wait(reply.delay):
            return None
        return self._stream(reply, body) if body.get("stream") else self._whole(reply, body)

    def _record(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Recorded(self.command, self.path, headers, body)
        self.server.requests.append(request)
        return request

    def _start(self, status, headers):
        self.send_response(status)
        # No connection is kept, so a client that outlives its event loop leaves no socket open.
        for name, value in {**headers, "Connection": "close"}.items():
            self.send_header(name, value)
        self.end_headers()

    def _send(self, raw, cut=None):
        self._start(raw.status, {"Content-Type": raw.content_type, "Content-Length": len(raw.body), **raw.headers})
        self.wfile.write(raw.body[:cut])

    def _json(self, body, cut=None):
        self._send(Raw(json.dumps(body).encode()), cut)

    def _embed(self, body):
        texts = body["input"] if isinstance(body["input"], list) else [body["input"]]
        digests = [hashlib.shake_128(str(text).encode()).digest(self.server.dimensions) for text in texts]
        data = [
            {"object": "embedding", "index": index, "embedding": [byte / 128 - 1 for byte in digest]}
            for index, digest in enumerate(digests)
        ]
        self._json({"object": "list", "model": body.get("model"), "data": data, "usage": USAGE})

    def _whole(self, reply, body):
        message = {"role": "assistant", "content": "".join(reply.pieces) if reply.pieces else reply.text, **reply.extra}
        if reply.tool_calls:
            message["tool_calls"] = reply.tool_calls
        choices = [{"index": 0, "message": message, "finish_reason": _finish_reason(reply)}]
        self._json(_envelope(body, "chat.completion", choices=choices, usage=USAGE), reply.die_after)

    def _stream(self, reply, body):
        self._start(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})

        def send(**fields):
            self._event(json.dumps(_envelope(body, "chat.completion.chunk", **fields), ensure_ascii=False))

        for number, delta in enumerate(_deltas(reply)):
            if number - 1 == reply.stall_after:
                self.server.stopping.wait()
            if number - 1 in (reply.die_after, reply.stall_after):
                return
            send(choices=[{"index": 0, "delta": delta, "finish_reason": None}])
        send(choices=[{"index": 0, "delta": {}, "finish_reason": _finish_reason(reply)}])
        if (body.get("stream_options") or {}).get("include_usage"):
            send(choices=[], usage=USAGE)
        self._event("[DONE]")
        self.wfile.write(b"0\r\n\r\n")

    def _event(self, data):
        event = f"data: {data}\n\n".encode()
        self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))


def _envelope(body, kind, **fields):
    return {"id": "chatcmpl-1", "object": kind, "created": 1, "model": body.get("model"), **fields}


def _finish_reason(reply):
    return reply.finish_reason or ("tool_calls" if reply.tool_calls else "stop")


def _deltas(reply):
    yield {"role": "assistant", **reply.extra}
    for piece in reply.pieces or re.findall(r"\s*\S+|\s+", reply.text or ""):
        yield {"content": piece}
    for index, call in enumerate(reply.tool_calls):
        arguments = call["function"]["arguments"]
        yield {"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": arguments[:3]}}]}
        yield {"tool_calls": [{"index": index, "function": {"arguments": arguments[3:]}}]}
