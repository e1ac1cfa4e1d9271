import pytest

from rag_engine.llm.reader import load_reader
from rag_engine.policy.conversation import ConversationState
from rag_engine.policy.schemas import Message
from rag_engine.policy.sd_features import Extractor

CAPITAL = ("What is the capital of Australia?", "The capital of Australia is Canberra.")


@pytest.fixture(scope="session")
def reader():
    return load_reader()


@pytest.fixture(scope="session")
def read(reader):
    """Reads a message after the given texts, which alternate between the user and the assistant."""
    extractor = Extractor(reader)

    def read(message, *earlier, fiction=False, **conversation):
        history = [Message(role=("user", "assistant")[n % 2], content=text) for n, text in enumerate(earlier)]
        return extractor.read(message, history, ConversationState(**conversation), fiction)

    return read


@pytest.fixture(scope="session")
def retort(read):
    """Reads a message that follows a factual answer."""
    return lambda message, **conversation: read(message, *CAPITAL, **conversation)
