import pytest

from rag_engine.llm.comparer import load_comparer
from rag_engine.settings import Settings


@pytest.fixture(scope="session")
def comparer():
    return load_comparer(Settings().rag_cache_dir)
