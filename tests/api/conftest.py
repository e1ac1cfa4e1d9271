import pytest

from tests.support.upstream import Upstream


@pytest.fixture
def upstream():
    with Upstream() as server:
        yield server


@pytest.fixture
def gateway(make_client, upstream):
    return make_client(openai_base_url=upstream.url, chat_model="m", model_retries=0)
