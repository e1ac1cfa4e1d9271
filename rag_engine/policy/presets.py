"""The personas that exist before anyone defines one."""

import tomllib
from importlib.resources import files

from .schemas import PersonaDefinition, Scope

_PRESETS = tomllib.loads((files(__package__) / "data" / "presets.toml").read_text(encoding="utf-8"))

PRESET_IDS: tuple[str, ...] = tuple(_PRESETS)


def default_definition(scope: Scope) -> PersonaDefinition:
    """The preset with that id, or else a persona with the default sliders."""
    fields = _PRESETS.get(scope.persona_id, {"name": scope.persona_id})
    return PersonaDefinition(user_id=scope.user_id, persona_id=scope.persona_id, **fields)
