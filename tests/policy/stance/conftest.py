import pytest

from rag_engine.llm.entailment import load_entailment
from rag_engine.settings import Settings
from tests.support.chat import ask


@pytest.fixture(scope="session")
def entailment():
    return load_entailment(Settings().rag_cache_dir)


def text_of(request):
    return "\n".join(str(message["content"]) for message in request.messages)


@pytest.fixture
def turn(client, model):
    """Sends a message, with the model's replies to it. The result has that turn's requests under `calls`."""

    def send(message, *replies, **fields):
        model.script(*replies)
        model.requests.clear()
        body = ask(client, message, **fields)
        assert body["policy_debug"]["errors"] == []
        return {**body["policy_debug"], "answer": body["answer"], "calls": [*map(text_of, model.requests)]}

    return send
