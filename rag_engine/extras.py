"""The parts of rag-engine that are installed only on request."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from rag_engine.errors import RagEngineError

Extra = Literal["local", "postgres", "pictures", "documents"]


class MissingExtra(RagEngineError):
    status = 501
    code = "missing_extra"


@contextmanager
def needing(extra: Extra, purpose: str) -> Iterator[None]:
    """Turns an import that fails within it into a message that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        how = f"install rag-engine with it, as in `pip install '.[{extra}]'` in its folder"
        raise MissingExtra(f"{purpose} needs the `{extra}` extra ({error.name} is missing): {how}") from error
