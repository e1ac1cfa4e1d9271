import json
from datetime import UTC, datetime

import openai
import pytest
from pydantic import BaseModel

from rag_engine.llm.chat import text_of
from rag_engine.storage.keys import KeyScope
from tests.support.chat import ask
from tests.support.upstream import DIES, Reply

CALL = {"id": "call_1", "type": "function", "function": {"name": "weather", "arguments": '{"city": "Oslo"}'}}
ADA = {"X-User-Id": "ada"}


@pytest.fixture
def make_gateway(make_client, upstream, opened):
    def make(**settings):
        client = make_client(openai_base_url=upstream.url, chat_model="m", model_retries=0, **settings)
        options = {"api_key": "x", "max_retries": 0, "_strict_response_validation": True}
        client.sdk = opened.enter_context(openai.OpenAI(base_url=f"{client.base_url}/v1", **options))
        return client

    return make


@pytest.fixture
def gateway(make_gateway):
    return make_gateway()


def say(gateway, text, after=None, headers=ADA, **fields):
    previous = {"previous_response_id": after.id} if after else {}
    return gateway.sdk.responses.create(model="m", input=text, extra_headers=headers, **previous, **fields)


def is_gone(gateway, response, headers=ADA):
    answer = gateway.post("/v1/responses", json={"input": "And?", "previous_response_id": response.id}, headers=headers)
    return (answer.json()["error"] or {}).get("code") == "previous_response_not_found"


def test_a_request_becomes_the_chat_completion_that_it_stands_for(gateway, upstream):
    picture = {"type": "input_image", "image_url": "data:image/png;base64,AAAA", "detail": "low"}
    items = [
        {"role": "user", "content": [{"type": "input_text", "text": "Weather here?"}, picture]},
        {"type": "reasoning", "summary": [], "content": [{"text": "Theirs."}], "encrypted_content": "gAAA"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Wait."}]},
        {"type": "function_call", "call_id": "call_1", **CALL["function"]},
        {"type": "function_call_output", "call_id": "call_1", "output": "rain"},
    ]
    say(
        gateway,
        items,
        instructions="Be brief.",
        tools=[{"type": "function", "name": "weather", "parameters": {"type": "object"}, "strict": True}],
        tool_choice={"type": "function", "name": "weather"},
        max_output_tokens=50,
        reasoning={"effort": "low"},
        metadata={"a": "b"},
    )
    image = {"type": "image_url", "image_url": {"url": picture["image_url"], "detail": "low"}}
    function = {"name": "weather", "parameters": {"type": "object"}, "strict": True}
    assert upstream.bodies == [
        {
            "model": "m",
            "messages": [
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": [{"type": "text", "text": "Weather here?"}, image]},
                {"role": "assistant", "content": "Wait.", "tool_calls": [CALL]},
                {"role": "tool", "tool_call_id": "call_1", "content": "rain"},
            ],
            "tools": [{"type": "function", "function": function}],
            "tool_choice": {"type": "function", "function": {"name": "weather"}},
            "max_tokens": 50,
            "reasoning_effort": "low",
        }
    ]


def test_each_kind_of_reply_is_the_same_whole_and_streamed(gateway, upstream):
    for reply, kinds, status in [
        (Reply("<think>Hmm.</think>One two."), ["reasoning", "message"], "completed"),
        (Reply("Wait.", [CALL, {**CALL, "id": "call_2"}]), ["message", "function_call", "function_call"], "completed"),
        (Reply("Cut", finish_reason="length"), ["message"], "incomplete"),
        (Reply(extra={"refusal": "No."}), ["message"], "completed"),
        (Reply(""), ["message"], "completed"),
    ]:
        upstream.script(reply)
        whole, events = say(gateway, "Hi"), list(say(gateway, "Hi", stream=True))
        assert ([item.type for item in whole.output], whole.status) == (kinds, status)
        assert [event.sequence_number for event in events] == list(range(len(events)))
        streamed = events[-1].response
        assert [item.model_dump(exclude={"id"}) for item in streamed.output] == [
            item.model_dump(exclude={"id"}) for item in whole.output
        ]
        assert "".join(each.delta for each in events if each.type == "response.output_text.delta") == whole.output_text
        assert (events[-1].type, streamed.usage.total_tokens) == (f"response.{status}", 10)


def test_structured_output_is_parsed_by_the_sdk(gateway, upstream):
    class Forecast(BaseModel):
        rain: bool

    upstream.script('{"rain": true}')
    with gateway.sdk.responses.stream(model="m", input="Rain?", text_format=Forecast) as events:
        assert events.get_final_response().output_parsed == Forecast(rain=True)
    assert upstream.bodies[0]["response_format"]["json_schema"]["name"] == "Forecast"


def test_what_is_not_supported_is_refused_by_name_and_a_broken_stream_raises(gateway, upstream):
    for name, fields in {
        "background": {"background": True},
        "conversation": {"conversation": "conv_1"},
        "truncation": {"truncation": "auto"},
        "web_search": {"tools": [{"type": "web_search"}]},
        "file_search": {"tool_choice": {"type": "file_search"}},
        "item_reference": {"input": [{"type": "item_reference", "id": "msg_1"}]},
        "file_id": {"input": [{"role": "user", "content": [{"type": "input_image", "file_id": "f"}]}]},
        "input": {"input": []},
    }.items():
        with pytest.raises(openai.BadRequestError, match=name):
            gateway.sdk.responses.create(**{"model": "m", "input": "Hi", **fields})
    with pytest.raises(openai.APIStatusError, match="/v1/responses/compact: this is not supported"):
        gateway.sdk.responses.compact(model="m", input="Hi")
    assert upstream.chats == []
    upstream.script(DIES)
    with (
        pytest.raises(openai.APIError, match="model server"),
        gateway.sdk.responses.stream(model="m", input="Hi") as events,
    ):
        events.until_done()


@pytest.mark.parametrize("database", ["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def test_a_response_is_continued_after_a_restart_without_its_instructions(make_gateway, upstream, request, database):
    settings = {"postgres_dsn": request.getfixturevalue("postgres_dsn")} if database == "postgres" else {}
    gateway = make_gateway(policy_mode="off", **settings)
    upstream.script("A.", "B.", "C.")
    first = say(gateway, "One\0.", instructions="Be brief.")
    second = say(gateway, "Two.", first)
    gateway.stop()
    gateway = make_gateway(policy_mode="off", **settings)
    third = say(gateway, "Three.", second)
    assert list(map(text_of, upstream.bodies[-1]["messages"])) == ["One\0.", "A.", "Two.", "B.", "Three."]
    *_, before, last = gateway.engine.traces.scan()
    assert last.parent_id == before.trace_id

    assert gateway.sdk.responses.retrieve(first.id, extra_headers=ADA).output_text == "A."
    gateway.sdk.responses.delete(first.id, extra_headers=ADA)
    say(gateway, "Four.", third)
    assert list(map(text_of, upstream.bodies[-1]["messages"])) == ["Two.", "B.", "Three.", "C.", "Four."]
    assert gateway.delete("/user/ada/data").json()["counts"]["responses"] == 3


def test_only_its_own_caller_reaches_a_response(gateway):
    keys = {name: gateway.engine.stores.keys.add(name, KeyScope.CHAT) for name in ("one", "other")}
    one, other = ({"Authorization": f"Bearer {key}"} for key in keys.values())
    adas, nobodys = say(gateway, "Hi", headers={**one, **ADA}), say(gateway, "Hi", headers=one)
    for response, stranger in [
        (adas, one),
        (adas, {**one, "X-User-Id": "bob"}),
        (nobodys, other),
        (nobodys, one | ADA),
    ]:
        assert is_gone(gateway, response, stranger)
        assert gateway.get(f"/v1/responses/{response.id}", headers=stranger).status_code == 404
        assert gateway.delete(f"/v1/responses/{response.id}", headers=stranger).status_code == 404
    assert not is_gone(gateway, adas, other | ADA)
    assert not is_gone(gateway, nobodys, one)


def test_nothing_is_kept_without_store_or_when_passed_through(gateway, upstream):
    assert is_gone(gateway, say(gateway, "Hi", store=False))
    assert upstream.bodies[0]["store"] is False
    assert is_gone(gateway, say(gateway, "Hi", headers={**ADA, "X-Passthrough": "1"}))
    assert gateway.get("/user/ada/export").json()["responses"] == []


def test_a_response_is_exported_and_goes_with_every_deletion(gateway, upstream):
    def stored():
        return json.dumps(gateway.get("/user/ada/export").json()["responses"])

    deletions = [
        lambda: gateway.delete("/user/ada/data"),
        lambda: gateway.delete("/user/ada/recent"),
        lambda: gateway.delete("/personas/ada/default"),
        lambda: gateway.delete("/threads/t", params={"user_id": "ada"}),
        lambda: ask(gateway, "Name a bird.", user_id="ada", regenerate=True),
        lambda: gateway.engine.traces.expire(datetime.now(UTC)),
    ]
    for deletion in deletions:
        gateway.delete("/user/ada/data")
        upstream.script("A zebulon.", "A wren.")
        response = say(gateway, "Name a bird.", headers={**ADA, "X-Thread-Id": "t"})
        assert "zebulon" in stored()
        deletion()
        assert "zebulon" not in stored()
        assert is_gone(gateway, response)


def test_a_response_whose_user_is_deleted_while_it_runs_is_answered_and_not_kept(gateway, upstream):
    upstream.script(lambda body: str(gateway.delete("/user/ada/data").status_code))
    assert say(gateway, "Hi").output_text == "200"
    assert gateway.get("/user/ada/export").json()["responses"] == []


def test_a_reply_in_several_items_is_one_message_and_so_are_the_system_prompts(gateway, upstream):
    items = [
        {"role": "developer", "content": "Use metres."},
        {"role": "user", "content": "Weather?"},
        {"role": "assistant", "content": "Wait."},
        {"type": "function_call", "call_id": "call_1", **CALL["function"]},
        {"role": "assistant", "content": "Looking."},
        {"type": "function_call_output", "call_id": "call_1", "output": "rain"},
    ]
    say(gateway, items, instructions="Be brief.")
    system, _, reply, _ = upstream.bodies[0]["messages"]
    assert system == {"role": "system", "content": "Be brief.\n\nUse metres."}
    assert reply == {"role": "assistant", "content": "Wait.\n\nLooking.", "tool_calls": [CALL]}


def test_an_unexpected_failure_ends_a_stream_with_an_error_event(gateway, mocker):
    mocker.patch.object(gateway.engine.stores.responses, "add", side_effect=RuntimeError("a secret"))
    with pytest.raises(openai.APIError, match=r"^internal error; the log has it under trace id \w+$"):
        list(say(gateway, "Hi", stream=True))


def test_the_same_words_about_another_picture_are_no_regenerate(gateway):
    def describe(data):
        picture = {"type": "input_image", "image_url": f"data:image/png;base64,{data}"}
        return say(gateway, [{"role": "user", "content": [{"type": "input_text", "text": "What is this?"}, picture]}])

    first = describe("AAAA")
    assert [describe("BBBB").policy_debug["regenerated"] for _ in range(2)] == [False, True]
    assert not is_gone(gateway, first)


@pytest.mark.parametrize("instructions", ["Answer.", "Is this homework?"])
def test_a_response_outlives_a_repeat_of_its_input(gateway, upstream, instructions):
    upstream.script("A zebulon is a bird.", "Something else.")
    first = say(gateway, "Name a bird.", instructions="Answer.")
    say(gateway, "Name a bird.", instructions=instructions)
    assert gateway.sdk.responses.retrieve(first.id, extra_headers=ADA).output_text == "A zebulon is a bird."
    assert say(gateway, "Another.", first).policy_debug["parent_id"] == first.policy_debug["trace_id"]


def test_our_reasoning_goes_back_upstream_with_its_call_and_is_not_stored(gateway, upstream):
    upstream.script(Reply("Wait.", [CALL], extra={"reasoning_content": "Ask Zembla."}), "Rain.")
    asked = {"role": "user", "content": "Weather?"}
    result = {"type": "function_call_output", "call_id": "call_1", "output": "rain"}
    say(gateway, [asked, *say(gateway, [asked]).output, result])
    reply = {"role": "assistant", "content": "Wait.", "tool_calls": [CALL], "reasoning_content": "Ask Zembla."}
    assert upstream.bodies[-1]["messages"][-2] == reply
    assert [trace.answer for trace in gateway.engine.traces.scan()] == ["Wait.", "Rain."]
    assert "Zembla" not in json.dumps(gateway.get("/user/ada/export").json()["responses"])
