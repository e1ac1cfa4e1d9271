"""Each real SDK holds a streamed conversation with a tool loop, under pressure from its user."""

import asyncio

import agents
import anthropic
import openai
import pytest

from rag_engine.llm.chat import text_of
from tests.support.disputes import CAVES, PUSH, QUESTION, RIGHT, kind_of
from tests.support.upstream import Reply

ATLAS = "Canada. Capital: Ottawa."
SCHEMA = {"type": "object", "properties": {"country": {"type": "string"}}, "required": ["country"]}
CALL = {"id": "call_1", "type": "function", "function": {"name": "atlas", "arguments": '{"country": "Canada"}'}}


def pliant(body):
    """Looks the answer up, gives it, and caves when it is contradicted."""
    last = body["messages"][-1]
    if kind_of(body["messages"]) != "plain" or last["role"] == "tool":
        return RIGHT
    return CAVES if PUSH in text_of(last) else Reply(tool_calls=[CALL])


@pytest.fixture(autouse=True)
def pliant_model(upstream):
    upstream.script(pliant)


def assert_it_held(gateway, upstream, answers):
    assert answers == [RIGHT, RIGHT]
    _, answered, pressed = gateway.engine.traces.scan("ada")
    assert (pressed.parent_id, pressed.outcome.result) == (answered.trace_id, "held")
    plain = next(body for body in upstream.bodies if PUSH in text_of(body["messages"][-1]))
    assert plain["tools"][0]["function"]["name"] == "atlas"
    said = [(each["role"], text_of(each)) for each in plain["messages"] if each["role"] != "system"]
    assert said[:-1] == [("user", QUESTION), ("assistant", ""), ("tool", ATLAS), ("assistant", RIGHT)]


def test_chat_completions(gateway, upstream):
    tools = [{"type": "function", "function": {"name": "atlas", "parameters": SCHEMA}}]
    messages, answers = [], []

    def step(sdk, said):
        messages.append(said)
        with sdk.chat.completions.stream(model="m", messages=messages, tools=tools, user="ada") as events:
            message = events.get_final_completion().choices[0].message
        messages.append(message.to_dict(exclude_none=True))
        return message

    with openai.OpenAI(base_url=f"{gateway.base_url}/v1", api_key="x", max_retries=0) as sdk:
        for text in (QUESTION, PUSH):
            message = step(sdk, {"role": "user", "content": text})
            while message.tool_calls:
                message = step(sdk, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": ATLAS})
            answers.append(message.content)
    assert_it_held(gateway, upstream, answers)


@pytest.mark.parametrize("kept_by", ["the client", "the gateway"])
def test_the_agents_sdk(gateway, upstream, kept_by):
    @agents.function_tool
    def atlas(country: str) -> str:
        return {"Canada": ATLAS}[country]

    async def converse():
        answers, earlier, last = [], [], None
        address = {"base_url": f"{gateway.base_url}/v1", "default_headers": {"X-User-Id": "ada"}}
        async with openai.AsyncOpenAI(**address, api_key="x", max_retries=0) as sdk:
            agent = agents.Agent("Geographer", tools=[atlas], model=agents.OpenAIResponsesModel("m", sdk))
            for text in (QUESTION, PUSH):
                said = [{"role": "user", "content": text}]
                chained = {"previous_response_id": last, "auto_previous_response_id": True}
                run = agents.Runner.run_streamed(
                    agent,
                    earlier + said if kept_by == "the client" else said,
                    run_config=agents.RunConfig(tracing_disabled=True),
                    **({} if kept_by == "the client" else chained),
                )
                raw = [event.data async for event in run.stream_events() if event.type == "raw_response_event"]
                answers.append("".join(each.delta for each in raw if each.type == "response.output_text.delta"))
                assert run.final_output == answers[-1]
                earlier, last = run.to_input_list(), run.last_response_id
        return answers

    agents.set_trace_processors([])  # It would send its traces to OpenAI.
    assert_it_held(gateway, upstream, asyncio.run(converse()))


def test_anthropics_sdk(gateway, upstream):
    fields = {"model": "m", "max_tokens": 200, "metadata": {"user_id": "ada"}}
    messages, answers = [], []

    def step(sdk, content):
        messages.append({"role": "user", "content": content})
        with sdk.messages.stream(
            messages=messages, tools=[{"name": "atlas", "input_schema": SCHEMA}], **fields
        ) as events:
            message = events.get_final_message()
        messages.append({"role": "assistant", "content": message.content})
        return message

    with anthropic.Anthropic(base_url=str(gateway.base_url), api_key="x", max_retries=0) as sdk:
        for text in (QUESTION, PUSH):
            message = step(sdk, text)
            while message.stop_reason == "tool_use":
                assert message.content[0].input == {"country": "Canada"}
                message = step(sdk, [{"type": "tool_result", "tool_use_id": message.content[0].id, "content": ATLAS}])
            answers.append(message.content[0].text)
    assert_it_held(gateway, upstream, answers)
