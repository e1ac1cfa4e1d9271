"""The patterns and the wording in data/drift.toml."""

import re
import tomllib
from pathlib import Path
from typing import Any

_DATA = tomllib.loads((Path(__file__).with_name("data") / "drift.toml").read_text("utf-8"))

WORDING: dict[str, Any] = _DATA["capsule"]
CUES = {
    name: re.compile("|".join(patterns).replace("'", "['’]"), re.IGNORECASE | re.MULTILINE)
    for name, patterns in _DATA["cues"].items()
}
