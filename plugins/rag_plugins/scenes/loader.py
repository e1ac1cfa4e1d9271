"""From a file, or a persona's section, to a checked scene."""

from functools import lru_cache
from pathlib import Path
from typing import Literal, Self

from pydantic import ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from rag_engine.errors import BadInput, FileError, describe
from rag_engine.policy.schemas import Frozen, JsonObject, PersonaDefinition
from rag_engine.textfiles import read_text

from .checks import findings, nearest
from .document import MAX_CHARS, SceneError, read_document
from .world import Lock, Scene, SceneContext, Trigger

TAVERN = Path(__file__).with_name("data") / "tavern.yaml"
MAX_FILE_BYTES = 4 * MAX_CHARS + 4
"""The longest scene in the widest encoding."""

_FIELDS = {"contexts": SceneContext.model_fields, "triggers": Trigger.model_fields, "locks": Lock.model_fields}
_EXPECTED = {
    "model_type": "expected keys with values",
    "dict_type": "expected names with their entries",
    "tuple_type": "expected a list",
    "string_type": "expected text; put it in quotes if it has a colon or a bracket",
    "too_short": "needs at least one name",
}


@lru_cache(maxsize=256)
def parse_scene(source: str, file: str = "scene.yaml") -> Scene:
    document = read_document(source, file)
    try:
        scene = Scene.model_validate(document.plain())
    except ValidationError as error:
        raise SceneError(file, [(document.line_of(item["loc"]), _cause(item)) for item in error.errors()]) from None
    if found := findings(scene):
        raise SceneError(file, [(document.line_of(path), cause) for path, cause in found])
    return scene


def load_scene(path: Path) -> Scene:
    if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
        raise FileError(path, 1, f"a scene may have {MAX_CHARS:,} characters at most")
    return parse_scene(read_text(path), str(path))


@lru_cache(maxsize=1)
def tavern() -> Scene:
    return load_scene(TAVERN)


def _cause(error: ErrorDetails) -> str:
    *within, key = [str(part)[:60] for part in error["loc"] if part != "[key]"] or ["the scene"]
    where = f" in {'.'.join(within)}" if within else ""
    if error["type"] == "missing":
        return f"{key!r} is missing{where}"
    if error["type"] == "extra_forbidden":
        return f"unknown key {key!r}{where}{nearest(key, _FIELDS[within[0]] if within else Scene.model_fields)}"
    return f"{'.'.join([*within, key])}: {_EXPECTED.get(error['type'], error['msg'].removeprefix('Value error, '))}"


class SceneSection(Frozen):
    """A persona's `extensions.scenes`. It holds the text itself: the server never opens a path that a caller names."""

    model_config = ConfigDict(extra="forbid")

    source: str | None = Field(default=None, description="The scene, in YAML")
    file: str = Field(default="scene.yaml", max_length=200, description="What errors call it")
    example: Literal["tavern"] | None = None

    @model_validator(mode="after")
    def _is_playable(self) -> Self:
        if (self.source is None) == (self.example is None):
            raise ValueError("give either `source`, the scene's YAML, or `example`")
        try:
            self.scene()
        except SceneError as error:
            raise ValueError(str(error)) from None
        return self

    def scene(self) -> Scene:
        return tavern() if self.source is None else parse_scene(self.source, self.file)


def read_section(section: JsonObject) -> SceneSection:
    """Even a stored one may be faulty, if it was stored while the plugin was off."""
    try:
        return SceneSection.model_validate(section)
    except ValidationError as error:
        raise BadInput(describe(error)) from None


def scene_of(persona: PersonaDefinition, plugin: str) -> Scene | None:
    section = persona.extensions.get(plugin)
    return read_section(section).scene() if section else None
