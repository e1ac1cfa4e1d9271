"""Ids for new personas."""

import re
import unicodedata
from collections.abc import Collection
from itertools import count

from rag_engine.errors import Conflict
from rag_engine.personas.store import Personas
from rag_engine.policy.schemas import PersonaDefinition

SLUG_CHARS = 48


def free_id(name: str, taken: Collection[str]) -> str:
    """An id made from the name, and numbered if need be."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    slug = "-".join(re.findall(r"[a-z0-9]+", plain))[:SLUG_CHARS].rstrip("-") or "character"
    candidates = (slug if number == 1 else f"{slug}-{number}" for number in count(1))
    return next(candidate for candidate in candidates if candidate not in taken)


def add_new(personas: Personas, persona: PersonaDefinition) -> PersonaDefinition:
    """Stores it under a free id, so that it replaces nobody, even one who is added at the same moment."""
    taken = {each.persona_id for each in personas.definitions(persona.user_id)}

    def create(old: PersonaDefinition) -> PersonaDefinition:
        if old.created_at:
            raise Conflict(f"there is a persona {old.persona_id} already")
        return persona.but(persona_id=old.persona_id)

    while True:
        scope = persona.scope.but(persona_id=free_id(persona.name, taken))
        try:
            return personas.edit(scope, create)
        except Conflict:
            taken.add(scope.persona_id)
