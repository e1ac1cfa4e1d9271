"""A/B experiments: the TOML file, and who gets which arm."""

import hashlib
import json
import re
import tomllib
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from rag_engine.errors import FileError, describe
from rag_engine.settings import Folded, Mode
from rag_engine.textfiles import read_text

_HASH_RANGE = 2**64
_ARM_HEADER = re.compile(r"\s*\[\[\s*arms\s*\]\]")


class _ExperimentModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Arm(_ExperimentModel):
    name: str = Field(min_length=1)
    weight: float = Field(default=1, ge=0)
    mode: Annotated[Mode, Folded] = "enforce"
    plugins: dict[str, bool | dict[str, Any]] = Field(default_factory=dict)
    """On top of the environment's flags: false, true, or a table of options."""


class Experiment(_ExperimentModel):
    name: str = Field(min_length=1)
    arms: tuple[Arm, ...] = Field(min_length=1)

    @field_validator("arms")
    @classmethod
    def _are_usable(cls, arms: tuple[Arm, ...]) -> tuple[Arm, ...]:
        names = [arm.name for arm in arms]
        if repeated := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two arms are named {repeated[0]}")
        if not any(arm.weight for arm in arms):
            raise ValueError("at least one arm needs a weight above 0")
        return arms

    def assign(self, *subject: str) -> Arm:
        """A pure function of the experiment's name and the subject, so every process agrees."""
        digest = hashlib.sha256(json.dumps([self.name, *subject]).encode()).digest()
        arms = [arm for arm in self.arms if arm.weight]
        bounds = list(accumulate(arm.weight for arm in arms))
        point = int.from_bytes(digest[:8]) / _HASH_RANGE * bounds[-1]
        return arms[min(bisect_right(bounds, point), len(arms) - 1)]


def load_experiment(path: Path) -> Experiment:
    text = read_text(path)
    try:
        return Experiment.model_validate({"name": path.stem, **tomllib.loads(text)})
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"line (\d+)", str(error))
        raise FileError(path, int(line[1]) if line else text.count("\n") + 1, f"not valid TOML: {error}") from error
    except ValidationError as error:
        raise FileError(path, line_of(text, error.errors()[0]["loc"]), describe(error)) from error


def line_of(text: str, location: Sequence[int | str]) -> int:
    """The line of a key such as ("arms", 1, "mode"), or of the nearest table around it. tomllib keeps no positions."""
    lines = text.split("\n")
    headers = [number for number, line in enumerate(lines) if _ARM_HEADER.match(line)]
    found, end = 0, len(lines)
    for part in location:
        if isinstance(part, str):
            key = re.compile(rf"[^#]*(?<![\w-]){re.escape(part)}[\"']?\s*[=.\]]")
            found = next((number for number in range(found, end) if key.match(lines[number])), found)
        elif part < len(headers):
            found, end = headers[part], [*headers, end][part + 1]
    return found + 1
