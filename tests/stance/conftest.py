import pytest

from rag_engine.llm.entailment import load_entailment
from rag_engine.settings import Settings


@pytest.fixture(scope="session")
def entailment():
    return load_entailment(Settings().rag_cache_dir)
