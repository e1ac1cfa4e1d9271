"""The extractor's data files."""

import tomllib
from importlib.resources import files
from typing import Any

DATA = files(__package__) / "data"


def read_toml(*path: str) -> dict[str, Any]:
    return tomllib.loads(DATA.joinpath(*path).read_text(encoding="utf-8"))
