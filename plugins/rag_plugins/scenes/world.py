"""What a scene is made of. Nothing here changes during play."""

import hashlib
import re
from functools import cached_property
from typing import Annotated, TypeVar

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from rag_engine.policy.schemas import Frozen

from .document import fold

MAX_ENTRIES = 200
GO = "go-"
"""With a context's name, the name of the move that leads there."""


def _name(value: str) -> str:
    if not re.fullmatch(r"\w[\w-]{0,59}", name := fold(value)):
        raise ValueError("a name has up to 60 letters, digits, spaces and hyphens")
    return name


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _split(value: object) -> object:
    return value.split(",") if isinstance(value, str) else value


def _keyed(value: object) -> object:
    """A list of names stands for names with no description."""
    if isinstance(value, list) and all(isinstance(name, str) for name in value):
        return dict.fromkeys(value)
    return value


def _prose(value: object) -> object:
    return " ".join((value or "").split()) if isinstance(value, str | None) else value


def spoken(name: str) -> str:
    return name.replace("-", " ")


T = TypeVar("T")
Name = Annotated[str, AfterValidator(_name)]
Names = Annotated[tuple[Name, ...], BeforeValidator(_split), Field(max_length=MAX_ENTRIES)]
Text = Annotated[str, Field(max_length=2_000), BeforeValidator(_prose)]
Line = Annotated[str, Field(max_length=160), BeforeValidator(_prose)]
Lines = Annotated[tuple[Line, ...], BeforeValidator(_listed), Field(max_length=20)]
Section = Annotated[dict[Name, T], BeforeValidator(_keyed), Field(max_length=MAX_ENTRIES)]


class Part(Frozen):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _without_empty_values(cls, data: object) -> object:
        if isinstance(data, dict | None):
            return {key: value for key, value in (data or {}).items() if value not in (None, "")}
        return data


class SceneContext(Part):
    description: Text = ""
    action: Line = ""
    """What a player does to come here. The default is made from the name."""
    examples: Lines = ()
    edges: Names = ()
    """Contexts joined to this one in both directions."""
    exits: Names = ()
    """Contexts that can be entered from this one, with no way back."""


class Trigger(Part):
    """Something that a player can do once, in one context."""

    context: Name
    action: Line = ""
    examples: Lines = ()
    """Other ways in which a player might put the action."""
    needs: Names = ()
    grants: Names = ()
    items: Names = ()
    spends: Names = ()
    mood: Name | None = None
    result: Text = ""
    """What happens. The model does not see it until then."""
    refusal: Text = ""
    """What the character says while something is missing."""
    hint: Line = ""
    tells: Lines = ()
    """Phrases that give the result away."""

    @property
    def requirements(self) -> frozenset[str]:
        return frozenset(self.needs + self.spends)


class Lock(Trigger):
    """A goal of the scene, which opens for one concept or a combination."""

    needs: Names = Field(min_length=1)
    opens: Names = ()
    """Contexts that cannot be entered until then."""


class Scene(Part):
    name: Line = ""
    character: Line = ""
    """The name of a persona that is made for the scene."""
    premise: Text = ""
    start: Name
    mood: Name | None = None
    moods: Section[Text] = Field(default_factory=dict)
    contexts: Section[SceneContext]
    concepts: Section[Text] = Field(default_factory=dict)
    items: Section[Text] = Field(default_factory=dict)
    triggers: Section[Trigger] = Field(default_factory=dict)
    locks: Section[Lock] = Field(default_factory=dict)

    @cached_property
    def deeds(self) -> dict[str, Trigger]:
        """Triggers and locks."""
        return {**self.triggers, **self.locks}

    @cached_property
    def ways(self) -> dict[str, tuple[str, ...]]:
        """For each context, those that are one step away."""
        ways = {name: list(context.edges + context.exits) for name, context in self.contexts.items()}
        for name, context in self.contexts.items():
            for other in context.edges:
                ways[other].append(name)
        return {name: tuple(dict.fromkeys(to for to in others if to != name)) for name, others in ways.items()}

    @cached_property
    def doors(self) -> dict[str, tuple[str, ...]]:
        """For each context, the locks that shut it. Any one of them opens it."""
        return {name: tuple(key for key, lock in self.locks.items() if name in lock.opens) for name in self.contexts}

    @cached_property
    def rules(self) -> str:
        """A digest of all but the wording, so that mending a sentence restarts nobody's game."""
        wording = {"action", "examples", "result", "refusal", "hint", "tells"}
        graph = sorted((name, sorted(ways)) for name, ways in self.ways.items())
        deeds = sorted((name, deed.model_dump_json(exclude=wording)) for name, deed in self.deeds.items())
        return hashlib.sha256(repr((self.start, self.mood, graph, deeds)).encode()).hexdigest()[:16]
