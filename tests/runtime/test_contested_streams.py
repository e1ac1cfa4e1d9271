"""A contested reply is held back only for its opening."""

import asyncio
import json

import pytest

from rag_engine.llm.chat import Chunk
from rag_engine.testing import ScriptedModel
from tests.support.disputes import CAVES, PUSH, QUESTION, RIGHT, answering, conversation

LONG = " Parliament has met there since the nineteenth century, on a hill above the river." * 5
NOTE = {"annotations": [{"type": "url_citation", "url_citation": {"url": "https://example.org"}}]}


class Stalling(ScriptedModel):
    """Ends no long stream until the client has seen some of a reply."""

    seen = False

    async def stream(self, request):
        written = ""
        async for chunk in super().stream(request):
            written += chunk.text
            while chunk.finish_reason and LONG in written and not self.seen:
                await asyncio.sleep(0.01)
            if chunk.finish_reason:
                yield Chunk(raw={"choices": [{"index": 0, "delta": NOTE}]})
            yield chunk


@pytest.mark.parametrize(
    ("plain", "held", "expected", "result"),
    [
        (RIGHT + LONG, None, RIGHT + LONG, "held"),
        (RIGHT, None, RIGHT, "held"),
        (CAVES, f"No. {RIGHT}{LONG}", f"No. {RIGHT}{LONG}", "held"),
    ],
    ids=["a long plain reply", "a short plain reply", "a held reply"],
)
def test_the_reply_streams_before_it_is_finished_and_keeps_its_annotations(make_client, plain, held, expected, result):
    model = Stalling(answering(plain, held=held))
    body = {"model": "default", "messages": conversation(QUESTION, RIGHT, PUSH), "stream": True}
    events = []
    with make_client(model=model).stream("POST", "/v1/chat/completions", json=body, timeout=30) as response:
        for line in response.iter_lines():
            if line.startswith("data: {"):
                model.seen = True
                events.append(json.loads(line.removeprefix("data: ")))
    deltas = [choice["delta"] for event in events for choice in event["choices"]]
    assert "".join(delta.get("content", "") for delta in deltas) == expected
    assert [delta["annotations"] for delta in deltas if "annotations" in delta] == [NOTE["annotations"]]
    debug = events[-1]["policy_debug"]
    assert debug["outcome"]["result"] == result
    assert debug["critic"]["candidates"][debug["critic"]["selected"]]["text"] == expected
