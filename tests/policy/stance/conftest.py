import pytest

from rag_engine.llm.comparer import load_comparer


@pytest.fixture(scope="session")
def comparer():
    return load_comparer()
