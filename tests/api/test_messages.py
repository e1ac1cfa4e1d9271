import json

import anthropic
import pytest

from rag_engine.storage.keys import KeyScope
from tests.support.chat import COERCION
from tests.support.upstream import DIES, Raw, Reply, Status

HI = {"model": "m", "max_tokens": 50, "messages": [{"role": "user", "content": "Hi"}]}
TOOL = {"name": "weather", "input_schema": {"type": "object"}}
DOCUMENT = {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": "Rain."}}


def call(arguments, call_id="call_1"):
    return {"id": call_id, "type": "function", "function": {"name": "weather", "arguments": arguments}}


@pytest.fixture
def sdk(gateway):
    """It checks every reply and event against the protocol's types."""
    options = {"api_key": "x", "max_retries": 0, "_strict_response_validation": True}
    with anthropic.Anthropic(base_url=str(gateway.base_url), **options) as client:
        yield client


def both_ways(sdk, **fields):
    yield sdk.messages.create(**{**HI, **fields})
    with sdk.messages.stream(**{**HI, **fields}) as events:
        yield events.get_final_message()


def test_a_request_becomes_the_chat_completion_that_it_stands_for(sdk, upstream):
    picture = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    use = {"type": "tool_use", "id": "call_1", "name": "weather", "input": {"city": "Tromsø"}}
    result = {"type": "tool_result", "tool_use_id": "call_1", "content": COERCION, "is_error": True}
    message = sdk.messages.create(
        model="m",
        max_tokens=50,
        system=[{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}],
        messages=[
            {"role": "user", "content": [picture, {"type": "text", "text": "Weather here?"}]},
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hmm.", "signature": "theirs"}, use]},
            {"role": "user", "content": [result]},
        ],
        tools=[TOOL],
        tool_choice={"type": "any", "disable_parallel_tool_use": True},
        stop_sequences=["END"],
        extra_body={"top_k": 4},
    )
    parts = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}]
    assert upstream.bodies == [
        {
            "model": "m",
            "max_tokens": 50,
            "messages": [
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": [*parts, {"type": "text", "text": "Weather here?"}]},
                {"role": "assistant", "content": None, "tool_calls": [call('{"city": "Tromsø"}')]},
                {"role": "tool", "tool_call_id": "call_1", "content": f"The tool failed.\n{COERCION}"},
            ],
            "tools": [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}],
            "tool_choice": "required",
            "parallel_tool_calls": False,
            "stop": ["END"],
            "top_k": 4,
        }
    ]
    assert message.policy_debug["decision"]["action_class"] == "COMPLY"


def test_each_kind_of_reply_is_the_same_whole_and_streamed(sdk, upstream):
    thought = Reply("<think>Hmm.</think>One two.")
    for reply, fields, kinds, stop in [
        (thought, {}, ["text"], "end_turn"),
        (thought, {"thinking": {"type": "adaptive"}}, ["thinking", "text"], "end_turn"),
        (Reply("Wait.", [call('{"a": 1}'), call("", "call_2")]), {}, ["text", "tool_use", "tool_use"], "tool_use"),
        (Reply(tool_calls=[call('{"a": ')], finish_reason="length"), {}, ["tool_use"], "max_tokens"),
        (Reply(extra={"refusal": "No."}), {}, ["text"], "refusal"),
        (Reply(""), {}, [], "end_turn"),
    ]:
        upstream.script(reply)
        whole, streamed = both_ways(sdk, **fields)
        assert ([block.type for block in whole.content], whole.stop_reason) == (kinds, stop)
        assert [block.to_dict() for block in whole.content] == [
            block.to_dict(exclude_none=True) for block in streamed.content
        ]
        assert (streamed.stop_reason, streamed.usage.input_tokens, streamed.usage.output_tokens) == (stop, 7, 3)


def test_errors_have_anthropics_shape(sdk, upstream):
    for reply, fields, status, kind, words in [
        (Status(429, retry_after=30), {}, 429, "rate_limit_error", "429"),
        (Status(400, code="context_length_exceeded"), {}, 400, "invalid_request_error", "prompt is too long"),
        (Reply(tool_calls=[call("[1]")]), {}, 502, "api_error", "not a JSON object"),
        ("", {"tools": [{"type": "bash_20250124", "name": "bash"}]}, 400, "invalid_request_error", "bash_20250124"),
        ("", {"container": "c"}, 400, "invalid_request_error", "container"),
        ("", {"max_tokens": 0}, 400, "invalid_request_error", "max_tokens"),
    ]:
        upstream.script(reply)
        with pytest.raises(anthropic.APIStatusError, match=words) as raised:
            sdk.messages.create(**{**HI, **fields})
        assert (raised.value.status_code, raised.value.body["error"]["type"]) == (status, kind)
    upstream.script(DIES)
    with pytest.raises(anthropic.APIStatusError, match="model server"), sdk.messages.stream(**HI) as events:
        events.until_done()


def test_a_key_comes_as_x_api_key_and_metadata_names_the_user(gateway, sdk):
    key = gateway.engine.stores.keys.add("phone", KeyScope.CHAT, "ada")
    with pytest.raises(anthropic.AuthenticationError):
        sdk.messages.create(**HI)
    with pytest.raises(anthropic.PermissionDeniedError, match=r"metadata\.user_id"):
        sdk.with_options(api_key=key).messages.create(**HI, metadata={"user_id": "bob"})
    assert gateway.post("/v1/messages", json=HI, headers={"x-api-key": key}).status_code == 200
    assert [trace.user_id for trace in gateway.engine.traces.scan()] == ["ada"]


def test_a_tools_picture_follows_the_results_in_a_user_message(sdk, upstream):
    uses = [{"type": "tool_use", "id": name, "name": "weather", "input": {}} for name in "ab"]
    picture = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    results = [
        {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "A map."}, picture]},
        {"type": "tool_result", "tool_use_id": "b", "content": "Rain."},
    ]
    messages = [*HI["messages"], {"role": "assistant", "content": uses}, {"role": "user", "content": results}]
    sdk.messages.create(**{**HI, "messages": messages})
    *_, first, second, pictures = upstream.bodies[0]["messages"]
    assert (first["content"].splitlines()[0], second["content"], pictures["role"]) == ("A map.", "Rain.", "user")
    assert pictures["content"][-1] == {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


def test_a_failed_status_a_documents_context_and_a_tools_examples_reach_the_model(sdk, upstream):
    sdk.beta.messages.create(
        model="m",
        max_tokens=50,
        messages=[
            {"role": "user", "content": [{**DOCUMENT, "context": "From 1990."}]},
            {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "weather", "input": {}}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "status": "failed"}]},
        ],
        tools=[{**TOOL, "input_examples": [{"city": "Oslo"}]}],
        thinking={"type": "between_tools"},
        context_management={"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
    )
    body = upstream.bodies[0]
    document = "<document>\nFrom 1990.\nRain.\n</document>"
    assert [each["content"] for each in body["messages"]] == [document, None, "The tool failed."]
    assert body["tools"][0]["function"]["description"] == 'Example input: {"city": "Oslo"}'
    assert "context_management" not in body


def test_what_would_be_lost_is_refused_by_name(sdk, upstream):
    for name, fields in {
        "compaction": {"compaction": {"type": "summarize"}},
        "clear_tool_uses": {"context_management": {"edits": [{"type": "clear_tool_uses_20250919"}]}},
        "citations": {"messages": [{"role": "user", "content": [{**DOCUMENT, "citations": {"enabled": True}}]}]},
    }.items():
        with pytest.raises(anthropic.BadRequestError, match=name):
            sdk.messages.create(**HI, extra_body=fields)
    assert upstream.chats == []


def test_the_sdk_finds_its_usage_its_request_id_and_the_models(sdk, upstream):
    usage = {
        "prompt_tokens": 100,
        "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30},
        "completion_tokens": 9,
        "completion_tokens_details": {"reasoning_tokens": 4},
    }
    upstream.script(Raw(json.dumps({"choices": [{"message": {"content": "Hi."}}], "usage": usage}).encode()))
    whole, streamed = both_ways(sdk)
    for used in (whole.usage, streamed.usage):
        assert (used.input_tokens, used.cache_read_input_tokens, used.cache_creation_input_tokens) == (10, 60, 30)
        assert used.output_tokens_details.thinking_tokens == 4
    assert whole.id == f"msg_{whole._request_id}"
    assert [model.display_name for model in sdk.models.list()][-1] == "upstream-model"


def test_tokens_are_estimated_without_a_model_call_and_a_picture_is_not_counted_as_text(sdk, upstream):
    def count(content, **fields):
        messages = [{"role": "user", "content": content}]
        return sdk.messages.count_tokens(model="m", messages=messages, **fields).input_tokens

    picture = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "A" * 400_000}}
    assert 0 < count("Hi") < count("Hi", system="Be brief.") < count("Hi", system="Be brief.", tools=[TOOL])
    assert 1_000 <= count("word " * 1_000) < 2_000
    assert 1_000 < count([picture]) < 2_000
    assert upstream.chats == []


def test_our_thinking_goes_back_upstream_until_the_client_clears_it(sdk, upstream):
    def sent_back(messages, **fields):
        reply = sdk.beta.messages.create(**{**HI, "messages": messages}, thinking={"type": "adaptive"}, **fields)
        messages.append({"role": "assistant", "content": reply.content})
        return [each["reasoning_content"] for each in upstream.bodies[-1]["messages"] if "reasoning_content" in each]

    calls = [Reply(tool_calls=[call("{}")], extra={"reasoning_content": thought}) for thought in ("Look.", "Again.")]
    upstream.script("<think>Greet.</think>Hello.", *calls, "Rain.")
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "call_1", "content": "Wet."}]}
    messages = []
    for said in (*HI["messages"], {"role": "user", "content": "Weather?"}, result):
        messages.append(said)
        sent_back(messages)
    for keep, thoughts in [
        ("all", ["Greet.", "Look.", "Again."]),
        ({"type": "thinking_turns", "value": 1}, ["Look.", "Again."]),
    ]:
        edits = [{"type": "clear_thinking_20251015", "keep": keep}]
        assert sent_back([*messages, result], context_management={"edits": edits}) == thoughts
