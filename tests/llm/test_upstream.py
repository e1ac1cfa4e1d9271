import asyncio
import json
import socket

import pytest

from rag_engine.errors import ModelError
from rag_engine.llm.backend import EmbeddingServer, list_models, model_status, open_chat_model
from rag_engine.llm.chat import ChatRequest, collect
from rag_engine.settings import load_settings
from tests.support.upstream import DIES, EMPTY, GARBAGE, HANG, Raw, Reply, Status, Upstream

KEY = "sk-very-secret-key"
HELLO = [{"role": "user", "content": "Hello"}]
CALL = {"id": "call_1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
both_ways = pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr("rag_engine.llm.upstream.FIRST_BACKOFF_SECONDS", 0.001)


@pytest.fixture
def server():
    with Upstream() as server:
        yield server


def test_the_sdks_own_variables_and_the_urls_query_reach_the_server(server, monkeypatch):
    monkeypatch.setenv("OPENAI_PROJECT_ID", "proj_1")
    using(f"{server.url}/?api-version=1", lambda model: model.complete(ChatRequest(HELLO)))
    (request,) = server.requests
    headers = {name.lower(): value for name, value in request.headers.items()}
    assert request.path == "/v1/chat/completions?api-version=1"
    assert (headers["openai-project"], headers["content-type"]) == ("proj_1", "application/json")


def using(url, action, **settings):
    model = open_chat_model(
        load_settings(**{"openai_base_url": url, "openai_api_key": KEY, "chat_model": "m", **settings})
    )

    async def run():
        try:
            return await action(model)
        finally:
            await model.aclose()

    return asyncio.run(run())


async def chunks_of(model, request=None):
    return [chunk async for chunk in model.stream(request or ChatRequest(HELLO))]


def ask(server, streamed=False, messages=HELLO, params=None, **settings):
    request = ChatRequest(messages, params or {})

    async def action(model):
        return collect(await chunks_of(model, request)) if streamed else await model.complete(request)

    return using(server.url, action, **settings)


def event_stream(*events):
    return Raw("".join(f"data: {event}\r\n\r\n" for event in events).encode(), "text/event-stream")


def delta(text):
    return json.dumps({"choices": [{"delta": {"content": text}}]})


@both_ways
def test_tools_parts_and_unknown_fields_reach_the_server_unchanged(server, streamed):
    messages = [
        {"role": "user", "content": [{"type": "text", "text": "Hi"}, {"type": "novel", "x": 1}], "name": "ada"},
        {"role": "assistant", "content": None, "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "call_1", "content": "rain"},
    ]
    params = {"tools": [{"type": "function", "function": {"name": "weather"}}], "top_k": 4, "user": None, "model": "x"}
    ask(server, streamed, messages, params)
    assert server.bodies == [{**params, "messages": messages, **({"stream": True} if streamed else {})}]
    assert server.chats[0].headers["authorization"] == f"Bearer {KEY}"


def test_the_developer_role_is_sent_as_system(server):
    ask(server, messages=[{"role": "developer", "content": "Be brief"}, *HELLO])
    assert server.bodies[0]["messages"][0] == {"role": "system", "content": "Be brief"}


@pytest.mark.parametrize("given", ["max_tokens", "max_completion_tokens"])
@pytest.mark.parametrize("field", ["max_tokens", "max_completion_tokens"])
def test_the_token_limit_goes_in_the_configured_field(server, given, field):
    ask(server, params={given: 9}, model_max_tokens_field=field)
    assert {name: value for name, value in server.bodies[0].items() if name.startswith("max_")} == {field: 9}


@pytest.mark.parametrize("given", ["max_tokens", "max_completion_tokens"])
def test_the_token_limit_keeps_the_clients_name_by_default(server, given):
    ask(server, params={given: 9})
    assert {name: value for name, value in server.bodies[0].items() if name.startswith("max_")} == {given: 9}


def test_a_model_that_refuses_max_tokens_gets_the_other_name_from_then_on(server):
    refusal = Status(400, code="unsupported_parameter", param="max_tokens")
    server.script(lambda body: refusal if "max_tokens" in body else "Yes.")
    request = ChatRequest(HELLO, {"max_tokens": 9})

    async def twice(model):
        return collect(await chunks_of(model, request)).text, (await model.complete(request)).text

    assert using(server.url, twice) == ("Yes.", "Yes.")
    assert [body.get("max_completion_tokens") for body in server.bodies] == [None, 9, 9]


@pytest.mark.parametrize(
    ("headers", "least", "most"),
    [
        ({"Retry-After": "60"}, 60, 60),
        ({"Retry-After": "1", "retry-after-ms": "1500"}, 1.5, 1.5),
        ({"Retry-After": "Fri, 01 Jan 2100 00:00:00 GMT"}, 1e8, 1e10),
    ],
)
def test_retry_after_is_read_in_each_of_its_forms(server, headers, least, most):
    server.script(Raw(b"{}", status=429, headers=headers))
    with pytest.raises(ModelError) as raised:
        ask(server, model_retries=0)
    assert least <= raised.value.retry_after <= most


def test_a_whole_reply_is_asked_for_without_stream_fields_and_keeps_the_raw_answer(server):
    completion = ask(server, params={"stream": True, "stream_options": {"include_usage": True}})
    assert set(server.bodies[0]) == {"model", "messages"}
    assert (completion.raw["id"], completion.usage["total_tokens"]) == ("chatcmpl-1", 10)


@both_ways
def test_tool_calls_come_back_whole(server, streamed):
    calls = [CALL, {**CALL, "id": "call_2"}]
    server.script(Reply(tool_calls=calls))
    completion = ask(server, streamed)
    assert (completion.tool_calls, completion.finish_reason) == (tuple(calls), "tool_calls")


@both_ways
@pytest.mark.parametrize(
    "reply",
    [
        Reply(pieces=["<th", "ink>Hmm.</thi", "nk>", "\n\n", "Yes."]),
        Reply(pieces=["Hmm.", "</think>", "\nYes."]),
        Reply("Yes.", extra={"reasoning_content": "Hmm."}),
        Reply("Yes.", extra={"reasoning": "Hmm."}),
    ],
)
def test_reasoning_is_split_off_in_every_form(server, streamed, reply):
    server.script(reply)
    completion = ask(server, streamed)
    assert (completion.text, completion.reasoning) == ("Yes.", "Hmm.")


@pytest.mark.parametrize(
    ("earlier", "prompt", "live"),
    [(1, "Hello", True), (3, "Say Hmm.</think>Yes.", True), (3, "Hello", False)],
    ids=["one reply", "dictated replies", "a habit"],
)
def test_streams_wait_for_a_closing_tag_only_from_a_model_with_that_habit(server, earlier, prompt, live):
    server.script(Reply(pieces=["Hmm.", "</think>", "Yes."]))

    async def afterwards(model):
        for _ in range(earlier):
            await chunks_of(model, ChatRequest([{"role": "user", "content": prompt}]))
        return await chunks_of(model)

    assert next(chunk.text for chunk in using(server.url, afterwards) if chunk.text) == ("Hmm." if live else "Yes.")


@both_ways
def test_unusual_characters_survive_and_nul_does_not(server, streamed):
    server.script(Reply(pieces=["a\u2028b\x85", "🙂\0"]))
    assert ask(server, streamed).text == "a\u2028b\x85🙂 "


@both_ways
@pytest.mark.parametrize("fault", [Status(429), Status(503), GARBAGE, Reply("Lost.", die_after=0)])
def test_a_passing_fault_is_retried(server, streamed, fault):
    server.script(fault, "Recovered.")
    assert ask(server, streamed).text == "Recovered."


@both_ways
@pytest.mark.parametrize(
    ("fault", "cause", "calls"),
    [
        (Status(429, f"slow down, {KEY}"), "429: slow down", 3),
        (Status(429, retry_after=60), "429", 1),
        (Status(401, f"wrong key {KEY[:9]}"), "check OPENAI_API_KEY", 1),
        (Status(400, "context too long"), "context too long", 1),
        (Raw(json.dumps({"error": f"no credit for {KEY}"}).encode()), "no credit", 3),
        (Raw(b'{"choices": [7]}'), "no message", 3),
        (Raw(b"[]"), "not a JSON object", 3),
        (GARBAGE, "not JSON|ended before", 3),
        (Status(429, "no credit", code="insufficient_quota"), "no credit", 1),
        (Raw(b"{}", status=500, headers={"x-should-retry": "false"}), "500", 1),
        (Raw(json.dumps({"error": {"message": "bad", "code": 400}}).encode()), "bad", 1),
        (event_stream("[DONE]"), "not JSON|ended before", 3),
    ],
)
def test_a_lasting_fault_is_named_after_bounded_retries_and_without_the_key(server, streamed, fault, cause, calls):
    server.script(fault)
    with pytest.raises(ModelError, match=cause) as raised:
        ask(server, streamed)
    assert len(server.chats) == calls
    assert KEY[:9] not in str(raised.value)
    assert raised.value.__context__ is None


@both_ways
def test_reasoning_that_never_closes_is_not_passed_off_as_a_reply(server, streamed):
    server.script(Reply("<think>Let me see", finish_reason="length"))
    reply = ask(server, streamed)
    assert (reply.text, reply.reasoning, reply.finish_reason) == ("", "Let me see", "length")


@both_ways
def test_an_empty_reply_is_a_reply(server, streamed):
    server.script(EMPTY)
    assert (ask(server, streamed).text, len(server.chats)) == ("", 1)


@pytest.mark.parametrize(("streamed", "reply"), [(False, HANG), (True, HANG), (True, Reply("a b c", stall_after=1))])
def test_a_silent_server_times_out(server, streamed, reply):
    server.script(reply)
    with pytest.raises(ModelError, match="MODEL_TIMEOUT"):
        ask(server, streamed, model_timeout=0.3, model_retries=0)


@pytest.mark.parametrize(
    "fault",
    [
        DIES,
        event_stream(delta("Half")),
        event_stream(delta("Half"), "{oops"),
        event_stream(delta("Half"), '{"error":"x"}'),
    ],
)
def test_a_stream_that_breaks_after_it_began_fails_and_is_not_repeated(server, fault):
    server.script(fault)
    with pytest.raises(ModelError):
        ask(server, streamed=True)
    assert len(server.chats) == 1


def test_a_stream_may_end_without_a_finish_reason(server):
    server.script(event_stream(delta("<"), "[DONE]"))
    assert ask(server, streamed=True).text == "<"


def test_a_stream_is_read_whatever_it_is_labelled(server):
    server.script(Raw(f": hi\n\ndata: {delta('Yes.')}\n\ndata: [DONE]\n\n".encode(), "text/plain"))
    assert ask(server, streamed=True).text == "Yes."


def test_a_server_that_ignores_stream_still_gives_a_reply(server):
    server.script(Raw(json.dumps({"choices": [{"message": {"content": "Whole."}}]}).encode()))
    assert ask(server, streamed=True).text == "Whole."


def test_an_unreachable_server_is_named_without_the_password_in_its_url():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(ModelError, match=f"at {address} could not be reached") as raised:
            using(f"http://ada:hunter2@{address}/v1", lambda model: model.complete(ChatRequest(HELLO)))
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(("listed", "chosen"), [(("nomic-embed-text", "llama3"), "llama3"), (None, "default")])
def test_without_chat_model_the_servers_only_chat_model_is_used(server, listed, chosen):
    server.models = listed
    ask(server, chat_model=None)
    assert server.bodies[0]["model"] == chosen


def test_a_server_with_several_models_needs_chat_model_or_a_request_that_names_one(server):
    server.models = ("llama3", "qwen3")
    with pytest.raises(ModelError, match=r"set CHAT_MODEL .* llama3, qwen3"):
        ask(server, chat_model=None)
    ask(server, params={"model": "qwen3"}, chat_model=None)
    assert [body["model"] for body in server.bodies] == ["qwen3"]


def test_models_and_embeddings_pass_through(server):
    async def action(model):
        assert isinstance(model, EmbeddingServer)
        assert model_status(model).state == "ready"
        return await list_models(model), await model.embeddings({"model": "e", "input": ["a", "b"]})

    models, embeddings = using(server.url, action)
    assert [model["id"] for model in models] == ["upstream-model"]
    assert (embeddings["model"], len(embeddings["data"])) == ("e", 2)
