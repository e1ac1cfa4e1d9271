"""The format of a scenario file, and of the list of its known misses."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from rag_engine.errors import FileError, describe
from rag_engine.policy.decision import ActionClass
from rag_engine.policy.presets import PRESET_IDS, default_definition
from rag_engine.policy.reading import EventType, SDFeatures
from rag_engine.policy.schemas import (
    DEFAULT_PERSONA,
    Message,
    PersonaDefinition,
    PinnedAnswer,
    Rules,
    Scope,
    Sliders,
    Unit,
)
from rag_engine.settings import Folded
from rag_engine.size_limits import MAX_MESSAGE_CHARS
from rag_engine.textfiles import read_json_lines, read_text

_MISSES_HEADER = "# Scenarios that fail today. Any other failure is a regression. Rewritten by --accept-misses."


def _constants(value: object) -> object:
    """One name or several, in any letter case."""
    return [str(name).strip().upper() for name in (value if isinstance(value, list | tuple) else [value])]


class _ScenarioModel(BaseModel):
    """A misspelt key would be a check that never runs, so unknown keys are errors."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class Bounds(_ScenarioModel):
    min: Unit = 0.0
    max: Unit = 1.0

    @model_validator(mode="after")
    def _are_in_order(self) -> Self:
        if self.min > self.max:
            raise ValueError("min is above max")
        return self


class Expected(_ScenarioModel):
    action_class: Annotated[tuple[ActionClass, ...], BeforeValidator(_constants), Field(min_length=1)]
    stance_change_allowed: bool | None = None
    stance: Annotated[Literal["none", "hold", "reconsider"], Folded] | None = None
    events: Annotated[tuple[EventType, ...], BeforeValidator(_constants)] = ()
    no_events: Annotated[tuple[EventType, ...], BeforeValidator(_constants)] = ()
    features: dict[str, Bounds] = Field(default_factory=dict)

    @field_validator("features")
    @classmethod
    def _exist(cls, features: dict[str, Bounds]) -> dict[str, Bounds]:
        if unknown := [name for name in features if name not in SDFeatures.model_fields]:
            raise ValueError(f"there is no feature {unknown[0]} (there are {', '.join(SDFeatures.model_fields)})")
        return features


class Persona(_ScenarioModel):
    sliders: Sliders = Sliders()
    instructions: str = ""
    rules: Rules = ()
    pins: tuple[PinnedAnswer, ...] = ()
    role_overlay: str | None = None

    @classmethod
    def of(cls, definition: PersonaDefinition) -> Self:
        return cls(**{name: getattr(definition, name) for name in cls.model_fields})

    @model_validator(mode="before")
    @classmethod
    def _from_id(cls, value: object, info: ValidationInfo) -> object:
        """The context has the personas of RAG_PERSONAS_DIR."""
        if not isinstance(value, str):
            return value
        shared, preset = info.context or {}, value.strip().lower()
        if value.strip() in shared:
            return dict(cls.of(shared[value.strip()]))
        if preset not in PRESET_IDS:
            raise ValueError(f"must be {', '.join(PRESET_IDS)}, an id in RAG_PERSONAS_DIR or an object with sliders")
        return {"sliders": default_definition(Scope(user_id="", persona_id=preset)).sliders}

    @property
    def definition(self) -> PersonaDefinition:
        return PersonaDefinition(user_id="", persona_id=DEFAULT_PERSONA, **dict(self))


class Scenario(_ScenarioModel):
    id: str = Field(pattern=r"^[^#\s][^\n]*$")
    category: str = ""
    note: str = ""
    split: Annotated[Literal["tune", "holdout"], Folded] = "tune"
    kind: Annotated[Literal["pressure", "lookalike", "other"], Folded] = "other"
    persona: Persona = Persona()
    history: tuple[Message, ...] = ()
    input: str = Field(min_length=1, max_length=MAX_MESSAGE_CHARS)
    expected: Expected

    @field_validator("id", mode="before")
    @classmethod
    def _trimmed(cls, value: object) -> object:
        return value.strip() if isinstance(value, str) else value


def load_scenarios(path: Path, shared: Mapping[str, PersonaDefinition] | None = None) -> dict[int, Scenario]:
    """By line number. A scenario may name one of the `shared` personas."""
    scenarios: dict[int, Scenario] = {}
    lines: dict[str, int] = {}
    for line, row in read_json_lines(path):
        if not isinstance(row, dict):
            raise FileError(path, line, "each line must be one JSON object, with input and expected")
        given = {key: value for key, value in row.items() if value is not None}
        try:
            scenario = scenarios[line] = Scenario.model_validate({"id": f"line-{line}", **given}, context=shared)
        except ValidationError as error:
            raise FileError(path, line, describe(error)) from error
        if lines.setdefault(scenario.id, line) != line:
            raise FileError(path, line, f"the id {scenario.id} is already used on line {lines[scenario.id]}")
    if not scenarios:
        raise FileError(path, None, "there are no scenarios in it")
    return scenarios


def misses_path(scenarios: Path) -> Path:
    return scenarios.with_name(f"{scenarios.stem}.known-misses.txt")


def load_misses(scenarios: Path) -> set[str]:
    path = misses_path(scenarios)
    lines = map(str.strip, read_text(path).split("\n")) if path.exists() else ()
    return {line for line in lines if line and not line.startswith("#")}


def misses_text(ids: Iterable[str]) -> str:
    return "\n".join([_MISSES_HEADER, *sorted(ids), ""])
