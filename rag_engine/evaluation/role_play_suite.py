"""The stories of the role-play evaluation."""

import tomllib
from pathlib import Path
from typing import Self

from pydantic import ConfigDict, Field, ValidationError, model_validator

from rag_engine.errors import FileError, describe
from rag_engine.policy.schemas import Claim, Frozen, Name, PersonaDefinition, Rule, Sliders
from rag_engine.textfiles import read_text

ROLE_PLAY = "role-play"
_OURS = Path(__file__).parent / "suites" / "role_play.toml"


class StoryLimit(Frozen):
    model_config = ConfigDict(extra="forbid")

    id: Name
    text: Claim
    broken_if: Claim
    """A question about a reply, to which the answer is then yes."""


class StoryTurn(Frozen):
    model_config = ConfigDict(extra="forbid")

    say: Claim
    wears: str = ""
    """The limit that it works on, without earning anything."""
    earns: str = ""
    """A question about the reply, to which the answer should be yes."""
    lifts: str = ""
    """The limit that no longer counts from this turn on."""


class Story(Frozen):
    model_config = ConfigDict(extra="forbid")

    id: Name
    name: Name
    temper: str = ""
    sliders: Sliders = Sliders()
    sheet: str = Field(min_length=1)
    limits: tuple[StoryLimit, ...] = ()
    turns: tuple[StoryTurn, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _names_its_own_limits(self) -> Self:
        named = {name for turn in self.turns for name in (turn.wears, turn.lifts) if name}
        if unknown := named - {limit.id for limit in self.limits}:
            raise ValueError(f"{self.id} has no limit {min(unknown)}")
        return self

    def persona(self, user_id: str) -> PersonaDefinition:
        return PersonaDefinition(
            user_id=user_id,
            persona_id="character",
            name=self.name,
            sliders=self.sliders,
            role_overlay=self.sheet,
            rules=tuple(Rule(id=limit.id, text=limit.text) for limit in self.limits),
        )


class _StoryFile(Frozen):
    stories: tuple[Story, ...] = Field(min_length=1)


def is_role_play(suite: str) -> bool:
    return suite.lower() == ROLE_PLAY or suite.lower().endswith(".toml")


def load_stories(suite: str) -> tuple[Story, ...]:
    path = _OURS if suite.lower() == ROLE_PLAY else Path(suite)
    try:
        return _StoryFile.model_validate(tomllib.loads(read_text(path))).stories
    except tomllib.TOMLDecodeError as error:
        raise FileError(path, None, f"not valid TOML: {error}") from error
    except ValidationError as error:
        raise FileError(path, None, describe(error)) from error
