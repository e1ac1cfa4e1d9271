import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.process import client_of, started
from tests.support.upstream import Status, Upstream

TRACE, CALLER = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"


@pytest.fixture
def collector():
    """A real receiver of OTLP over HTTP."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.exports.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.exports = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def attributes(span):
    return {each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes}


def test_a_turn_its_hooks_and_its_calls_join_the_callers_trace_without_anybodys_words(collector):
    body = {"user": "ursula", "messages": [{"role": "user", "content": "What is a zebulon?"}], "max_tokens": 9}
    endpoint = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}"}
    with (
        Upstream("A zebulon is a bird.", Status(400, "no zebulon here")) as upstream,
        started(OPENAI_BASE_URL=upstream.url, CHAT_MODEL="m", **endpoint) as server,
        client_of(server) as client,
    ):
        answer = client.post("/v1/chat/completions", json=body, headers={"traceparent": f"00-{TRACE}-{CALLER}-01"})
        client.post("/v1/chat/completions", json=body)
        client.get("/user/ursula/export")
        server.terminate()
        server.wait(60)

    exports = map(ExportTraceServiceRequest.FromString, collector.exports)
    scopes = [scope for export in exports for each in export.resource_spans for scope in each.scope_spans]
    spans = [span for scope in scopes for span in scope.spans]
    joined = {span.name: span for span in spans if span.trace_id.hex() == TRACE}
    request, turn, hook, call = map(
        joined.get, ["POST /v1/chat/completions", "invoke_agent default", "govern governor", "chat m"]
    )
    assert (request.parent_span_id.hex(), turn.parent_span_id) == (CALLER, request.span_id)
    assert hook.parent_span_id == call.parent_span_id == turn.span_id
    assert attributes(turn)["rag.trace_id"] == answer.headers["X-Trace-Id"]
    expected = {"operation.name": "chat", "request.max_tokens": 9, "usage.input_tokens": 7, "usage.output_tokens": 3}
    assert {name: attributes(call)[f"gen_ai.{name}"] for name in expected} == expected
    assert upstream.chats[0].headers["traceparent"].startswith(f"00-{TRACE}-{call.span_id.hex()}-")

    failed = [span.name for span in spans if attributes(span).get("error.type") == "model_unavailable"]
    assert sorted(failed) == ["chat m", "invoke_agent default"]
    assert not any(word in export for export in collector.exports for word in (b"zebulon", b"ursula"))
