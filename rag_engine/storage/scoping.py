"""Whose data a request is about, and what an id may be."""

import unicodedata
from typing import Annotated

from pydantic import AfterValidator, StringConstraints, TypeAdapter, ValidationError

from rag_engine.errors import BadInput, describe
from rag_engine.policy.schemas import DEFAULT_PERSONA, Scope
from rag_engine.size_limits import MAX_ID_CHARS
from rag_engine.storage.stores import Stores

ANON = "anon"
"""The user whose personas serve callers who name nobody."""


def _printable(value: str) -> str:
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in value):
        raise ValueError("must not contain control characters")
    return value


Id = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_ID_CHARS), AfterValidator(_printable)]

_ID: TypeAdapter[str] = TypeAdapter(Id)


def checked_id(name: str, value: str | None) -> str:
    try:
        return _ID.validate_python(value or "")
    except ValidationError as error:
        raise BadInput(f"{name}: {describe(error)}") from error


def scope_of(stores: Stores, user_id: str | None, persona_id: str | None = None, thread_id: str | None = None) -> Scope:
    """An empty user is nobody. With no persona named, it is the thread's, or else `default`."""
    user = checked_id("user_id", user_id)
    persona, thread = checked_id("persona_id", persona_id), checked_id("thread_id", thread_id)
    if thread and not persona:
        persona = stores.threads.persona_of(user, thread) or ""
    return Scope(user_id=user, persona_id=persona or DEFAULT_PERSONA)
