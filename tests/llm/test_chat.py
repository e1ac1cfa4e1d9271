import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rag_engine.errors import ModelError
from rag_engine.llm.chat import ChatRequest, Chunk, Completion, as_chunk, collect, text_of
from rag_engine.llm.reasoning import ReasoningSplitter, split_reasoning
from rag_engine.testing.model import ScriptedModel

FORMS = [
    ("<think>a < b</think>\n\nYes.", "Yes.", "a < b"),
    ("\n<THINKING>a</THINKING>Yes.", "Yes.", "a"),
    ("<think>never closed <", "", "never closed <"),
    ("no opening\n</think>\nYes.", "Yes.", "no opening"),
    ("<table> is a tag.", "<table> is a tag.", ""),
    ("Strip <think>x</think> first.", "Strip <think>x</think> first.", ""),
    ("```\n</think>\n```", "```\n</think>\n```", ""),
]


@pytest.mark.parametrize(("text", "reply", "reasoning"), [*FORMS, ("Use `</think>`.", "Use `</think>`.", "")])
def test_reasoning_is_split_off_and_a_mentioned_tag_is_not(text, reply, reasoning):
    assert split_reasoning(text) == (reply, reasoning)


@given(st.sampled_from(FORMS), st.sets(st.integers(0, 30)))
def test_a_stream_splits_the_same_wherever_it_is_cut(form, cuts):
    text, reply, reasoning = form
    edges = [0, *sorted(cuts), None]
    splitter = ReasoningSplitter(untagged=True)
    parts = [splitter.feed(text[edges[i] : edges[i + 1]]) for i in range(len(edges) - 1)] + [splitter.flush()]
    assert "".join(part[0] for part in parts) == reply
    assert "".join(part[1] for part in parts).strip() == reasoning


def test_an_ordinary_reply_is_not_held_back():
    assert ReasoningSplitter().feed("Hel") == ("Hel", "")


@pytest.mark.parametrize(
    ("content", "text"),
    [("a", "a"), (None, ""), (7, ""), ([{"type": "text", "text": "a"}, {"type": "image_url"}, "b", None], "a\nb")],
)
def test_text_is_read_from_any_content(content, text):
    assert text_of({"content": content}) == text


def test_a_completion_survives_being_streamed_in_one_piece():
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    completion = Completion("Hi", "hmm", (call,), "tool_calls", {"total_tokens": 3}, "m")
    assert collect([as_chunk(completion)]) == completion


def test_calls_that_share_an_index_stay_apart():
    chunks = [
        Chunk(tool_calls=({"index": 0, "id": name, "function": {"name": name, "arguments": "{}"}},)) for name in "ab"
    ]
    assert [call["function"] for call in collect(chunks).tool_calls] == [{"name": n, "arguments": "{}"} for n in "ab"]


def test_a_scripted_model_plays_its_replies_in_order_and_repeats_the_last():
    model = ScriptedModel("One  two.", ModelError("down"), lambda request: request.params["say"])
    request = ChatRequest([], {"say": "echo"})

    async def play():
        assert [chunk.text async for chunk in model.stream(request)] == ["One", "  two.", ""]
        with pytest.raises(ModelError):
            await model.complete(request)
        return [(await model.complete(request)).text for _ in range(2)]

    assert asyncio.run(play()) == ["echo", "echo"]
    assert model.requests == [request] * 4
