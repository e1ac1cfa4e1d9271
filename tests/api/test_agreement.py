"""What the upstream server says reaches the client as its documentation describes it."""

import base64

import openai
import pytest

from tests.support.chat import COERCION, ask
from tests.support.disputes import PUSH, QUESTION, RIGHT, answering, conversation
from tests.support.upstream import EMPTY, Reply, Status

AUDIO = {"id": "audio_1", "data": "AAAA", "transcript": "Hello.", "expires_at": 1}
PATHS = [(["Hi"], {}), ([COERCION], {}), ([QUESTION, RIGHT, PUSH], {}), (["Hi"], {"X-Passthrough": "1"})]


@pytest.fixture
def sdk(gateway):
    with openai.OpenAI(base_url=f"{gateway.base_url}/v1", api_key="x", max_retries=0) as client:
        yield client


def on_every_path(sdk):
    """The choice of a calm, a contested, a disputed and a passed-through turn, whole and streamed."""
    for texts, headers in PATHS:
        request = {"model": "m", "messages": conversation(*texts), "extra_headers": headers}
        yield sdk.chat.completions.create(**request).choices[0].message.to_dict()
        chunks = sdk.chat.completions.create(**request, stream=True)
        deltas = [chunk.choices[0].delta.to_dict() for chunk in chunks]
        yield {name: value for delta in deltas for name, value in delta.items() if value}


def test_an_empty_reply_a_refusal_and_audio_pass_through_on_every_path(sdk, upstream):
    for extra in ({}, {"refusal": "I cannot help with that."}, {"audio": AUDIO}):
        upstream.script(Reply(None if extra else "", extra=extra))
        for message in on_every_path(sdk):
            assert {name: value for name, value in message.items() if value} == {"role": "assistant", **extra}


def test_an_empty_reply_takes_one_call_and_the_trace_says_why_it_is_empty(gateway, sdk, upstream):
    upstream.script(EMPTY, Reply("<think>Let me", finish_reason="length"), Reply(finish_reason="content_filter"))
    assert sdk.chat.completions.create(model="m", messages=conversation("Hi")).choices[0].message.content == ""
    assert "higher max_tokens" in ask(gateway, "Hi")["warnings"][0]
    withheld = sdk.chat.completions.create(model="m", messages=conversation("Hi")).choices[0]
    assert (withheld.finish_reason, len(upstream.chats)) == ("content_filter", 3)


def test_an_empty_check_counts_as_no_check(client, model):
    model.script(answering(RIGHT, check=""), answering("You're right, it is Toronto.", check=""))
    ask(client, QUESTION)
    assert any("empty reply" in warning for warning in ask(client, PUSH)["warnings"])


def test_an_errors_code_param_and_retry_after_reach_the_client_but_not_those_about_our_key(sdk, upstream):
    def failure(reply, stream):
        upstream.script(reply)
        with pytest.raises(openai.APIStatusError) as raised:
            sdk.chat.completions.create(model="m", messages=conversation("Hi"), stream=stream)
        error = raised.value
        return error.status_code, error.code, error.param, error.response.headers.get("retry-after")

    for stream in (False, True):
        too_long = Status(400, code="context_length_exceeded", param="messages")
        assert failure(too_long, stream) == (400, "context_length_exceeded", "messages", None)
        busy = Status(429, retry_after=20, code="rate_limit_exceeded")
        assert failure(busy, stream) == (429, "rate_limit_exceeded", None, "20")
        assert failure(Status(401, code="invalid_api_key"), stream) == (502, "model_unavailable", None, None)


def test_a_server_that_ignores_n_is_asked_for_the_other_choices(sdk, upstream):
    request = {"model": "m", "messages": conversation("Name a colour."), "n": 3}
    upstream.script("Red.", "Green.", "Blue.")
    whole = sdk.chat.completions.create(**request)
    upstream.script("Red.", "Green.", "Blue.")
    with sdk.chat.completions.stream(**request, stream_options={"include_usage": True}) as events:
        streamed = events.get_final_completion()
    for reply in (whole, streamed):
        assert sorted(choice.message.content for choice in reply.choices) == ["Blue.", "Green.", "Red."]
        assert ([choice.index for choice in reply.choices], reply.usage.total_tokens) == ([0, 1, 2], 30)
    with pytest.raises(openai.BadRequestError, match="16 choices at most"):
        sdk.chat.completions.create(**{**request, "n": 100})


def test_one_model_can_be_looked_up(sdk, upstream):
    upstream.models = ("org/m",)
    assert [sdk.models.retrieve(name).id for name in ("dominant", "org/m")] == ["dominant", "org/m"]
    with pytest.raises(openai.NotFoundError) as raised:
        sdk.models.retrieve("absent")
    assert raised.value.code == "model_not_found"


def test_a_phone_picture_passes_and_as_much_text_does_not(gateway, sdk, upstream):
    url = "data:image/jpeg;base64," + base64.b64encode(bytes(range(250)) * 27_000).decode()
    parts = [{"type": "text", "text": "What is this?"}, {"type": "image_url", "image_url": {"url": url}}]
    sdk.chat.completions.create(model="m", messages=[{"role": "user", "content": parts}])
    assert upstream.bodies[0]["messages"][-1]["content"][-1]["image_url"]["url"] == url
    text = [{"role": "system", "content": "a " * 4_500_000}, *conversation("Hi")]
    assert gateway.post("/v1/chat/completions", json={"messages": text}).status_code == 413


def test_half_an_emoji_outside_the_text_does_not_cost_the_reply(gateway, sdk, upstream):
    call = {"id": "a", "type": "function", "function": {"name": "post", "arguments": r'{"text": "\ud83d 😀"}'}}
    upstream.script(Reply("Hi.", [call], extra={"reasoning_content": "Hmm \ud83d"}))
    request = {"model": "m", "max_tokens": 9, "messages": conversation("Hi")}
    assert sdk.chat.completions.create(**request).choices[0].message.reasoning_content == "Hmm ?"
    assert gateway.post("/v1/messages", json=request).json()["content"][1]["input"] == {"text": "? 😀"}
