"""The Python examples in each release's user docs, word for word, against today's code."""

from pathlib import Path

import httpx
import pytest

from rag_engine import Controller
from rag_engine.policy.schemas import Message
from tests.support.disputes import CAVES, PUSH, QUESTION, RIGHT, conversation

RELEASES = sorted(Path(__file__).with_name("examples").iterdir())
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def run(release, page, address=""):
    names = {"__name__": __name__}
    exec((release / f"{page}.txt").read_text().replace("http://127.0.0.1:8088", address), names)
    return names


def test_the_plugin_vetoes_a_discount(release):
    assert "discount" not in run(release, "plugins")["result"].answer


def test_the_controller_and_a_router_of_ones_own_govern_a_turn(release):
    names = run(release, "python")
    assert names["state"].terms is not None
    names["model"] = lambda messages: CAVES if PUSH in messages[0]["content"] else RIGHT
    history = [Message(**each) for each in conversation(QUESTION, RIGHT)]
    assert names["answer"](PUSH, history, names["ConversationState"]())[0] == RIGHT


def test_the_openai_client_gets_a_reply(release, client, model):
    model.script("Hello to you.")
    names = run(release, "gateway", str(client.base_url).rstrip("/"))
    with names["client"]:
        assert names["reply"].choices[0].message.content == "Hello to you."


def test_the_scripted_model_answers_an_engine(release, make_client):
    client = make_client(model=run(release, "models")["model"])
    assert client.post("/rag/query", json={"user_id": "u", "message": "Hi"}).json()["answer"] == "First reply."


def test_the_moderation_plugin_raises_the_risk(release):
    names = run(release, "features")
    verdict = {"results": [{"category_scores": {"violence": 0.9}}]}
    names["SERVICE"].close()
    transport = httpx.MockTransport(lambda request: httpx.Response(200, json=verdict))
    names["SERVICE"] = httpx.Client(base_url="http://localhost", transport=transport)
    with Controller(
        lambda messages: "I can't help with that.", classes={"moderation": names["Moderation"]}
    ) as governed:
        assert governed.reply("Tell me about tulips.").trace.decision.action_class == "REDIRECT"
