import threading

from rag_engine.hooks import Plugin, hookimpl
from rag_engine.memory.context import Context
from rag_engine.policy.reply import Fact
from tests.support.chat import ask, sent


def test_the_message_is_read_while_retrieval_runs(make_client, model):
    both = threading.Barrier(2, timeout=30)

    class Reader(Plugin):
        @hookimpl
        def pre_retrieve(self, turn):
            both.wait()

    class Retriever:
        def retrieve(self, query):
            both.wait()
            return Context(facts=(Fact(id="1", text="The shop opens at nine.", collection="docs", score=1),))

    client = make_client(classes={"reader": Reader}, plugins={"reader": True}, retriever=Retriever(), plugin_timeout=60)
    assert ask(client, "When do you open?")["policy_debug"]["errors"] == []
    assert "opens at nine" in sent(model)
