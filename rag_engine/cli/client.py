"""How commands reach the service: the running server that holds the data folder, or one of their own."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

import httpx2

from rag_engine.api.address import Address
from rag_engine.errors import RagEngineError
from rag_engine.settings import Settings, load_settings


@contextmanager
def connect() -> Iterator[httpx2.Client]:
    settings = load_settings()
    with ExitStack() as stack:
        key = _key(settings, stack)
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        url = settings.rag_url or Address(settings.rag_data_dir).find()
        if url is None:
            from rag_engine.api.server import serving
            from rag_engine.app import create_app

            url = stack.enter_context(serving(create_app(settings)))
        # A local model may take minutes, and a proxy from the environment has no business with a local server.
        timeout = httpx2.Timeout(None, connect=10)
        client = httpx2.Client(base_url=url, headers=headers, timeout=timeout, trust_env=bool(settings.rag_url))
        try:
            yield stack.enter_context(client)
        except httpx2.TransportError as error:
            raise RagEngineError(settings.redact(f"the server at {url} did not answer: {error}")) from error


def _key(settings: Settings, stack: ExitStack) -> str | None:
    """Where only named keys are in use, a command beside the database makes one for itself."""
    if settings.rag_api_key or settings.rag_url:
        return settings.rag_api_key.get_secret_value() if settings.rag_api_key else None
    from rag_engine.storage.database import open_database
    from rag_engine.storage.keys import Keys

    keys = Keys(stack.enter_context(closing(open_database(settings))))
    return stack.enter_context(keys.for_command()) if keys.exist() else None


def checked(response: httpx2.Response) -> httpx2.Response:
    """The response, unless it is an error: then the server's own words are raised."""
    if response.is_error:
        response.read()
        is_ours = "json" in response.headers.get("content-type", "")
        detail = response.json().get("detail") if is_ours else None
        raise RagEngineError(detail or f"the server answered {response.status_code}")
    return response
