"""Shared personas: the `ID.toml` files in RAG_PERSONAS_DIR, which every user has."""

import logging
import re
import threading
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from rag_engine.errors import BadInput, FileError, PolicyUnavailable, SettingsError
from rag_engine.policy.presets import default_definition
from rag_engine.policy.schemas import JsonObject, Name, PersonaDefinition, PinnedAnswer, Rules, Scope, Sliders
from rag_engine.policy.stance.ledger import MAX_PINNED
from rag_engine.size_limits import MAX_MESSAGE_CHARS
from rag_engine.storage.scoping import checked_id
from rag_engine.textfiles import read_text, storable

logger = logging.getLogger(__name__)

Extensions = Mapping[str, type[BaseModel]]
FileText = Annotated[str, StringConstraints(strip_whitespace=True, max_length=MAX_MESSAGE_CHARS)]
_WHERE = re.compile(r" \(at (?:line (\d+), column \d+|end of document)\)$")


class FilePin(PinnedAnswer):
    model_config = ConfigDict(extra="forbid")


class PersonaFile(BaseModel):
    """A misspelt field is a fault, since its rule would silently not hold."""

    model_config = ConfigDict(extra="forbid")

    name: Annotated[str, StringConstraints(max_length=200)] = ""
    description: FileText = ""
    sliders: Sliders = Sliders()
    instructions: FileText = ""
    rules: Rules = ()
    pins: tuple[FilePin, ...] = Field(default=(), max_length=MAX_PINNED)
    role_overlay: FileText | None = None
    collections: tuple[Name, ...] | None = None
    extensions: dict[str, JsonObject] = Field(default_factory=dict)


class PersonaFolder:
    """Follows the folder as it is edited. A broken edit leaves the last good version, and is logged."""

    def __init__(self, path: Path | None, extensions: Extensions) -> None:
        """Raises for a bad file, since there is no good version yet to serve in its place."""
        self.faults: dict[str, str] = {}
        """By the id of a bad file."""
        self._path, self._extensions = path, extensions
        self._reading = threading.Lock()
        self._stamps: object = None
        self._personas: dict[str, PersonaDefinition] = {}
        self.personas()
        if self.faults:
            raise SettingsError("\n".join(self.faults.values()))

    def personas(self) -> Mapping[str, PersonaDefinition]:
        """By id. Files are read again only when the folder has changed."""
        if self._path is None:
            return self._personas
        with self._reading:
            if (stamps := _stamps(self._path)) != self._stamps:
                first, self._stamps = self._stamps is None, stamps
                self._personas, self.faults = read_folder(self._path, self._extensions, self._personas)
                for fault in () if first else self.faults.values():
                    logger.error("%s; the last good version stays in use", fault)
            return self._personas

    def check_servable(self, persona_id: str) -> None:
        """Raises for a file that has never been good, since the persona would otherwise answer without its rules."""
        if persona_id not in self._personas and persona_id in self.faults:
            raise PolicyUnavailable(f"the file of persona {persona_id} has a fault; run `rag-engine persona check`")


def read_folder(
    folder: Path, extensions: Extensions, last_good: Mapping[str, PersonaDefinition]
) -> tuple[dict[str, PersonaDefinition], dict[str, str]]:
    """The personas and the faults, by id."""
    try:
        files = _files(folder)
    except OSError as error:
        return dict(last_good), {"": f"RAG_PERSONAS_DIR: {folder}: {error.strerror}"}
    personas, faults = {}, {}
    for file in files:
        try:
            personas[file.stem] = read_persona(file, extensions)
        except FileError as error:
            faults[file.stem] = str(error)
            personas |= {file.stem: last_good[file.stem]} if file.stem in last_good else {}
    return personas, faults


def read_persona(file: Path, extensions: Extensions) -> PersonaDefinition:
    text = storable(read_text(file))
    try:
        if checked_id("the file's name", file.stem) != file.stem:
            raise BadInput("the file's name must not begin or end with a space")
        if not (table := tomllib.loads(text)):
            raise BadInput("it is empty")  # As an editor leaves it for a moment while it saves.
    except tomllib.TOMLDecodeError as error:
        where = _WHERE.search(str(error))
        line = int(where[1]) if where and where[1] else len(text.splitlines())
        raise FileError(file, line, f"not valid TOML: {_WHERE.sub('', str(error))}") from None
    except (BadInput, RecursionError) as error:
        raise FileError(file, None, str(error)) from None

    within: tuple[str, ...] = ()
    try:
        given = PersonaFile.model_validate(table)
        for plugin in given.extensions.keys() & extensions.keys():
            within = ("extensions", plugin)
            extensions[plugin].model_validate(given.extensions[plugin])
    except ValidationError as error:
        first = error.errors()[0]
        field = (*within, *first["loc"])
        cause = "there is no such field" if first["type"] == "extra_forbidden" else first["msg"]
        named = f"{'.'.join(map(str, field))}: {cause.removeprefix('Value error, ')}"
        raise FileError(file, _line_of(text, table, field), named) from None
    preset = default_definition(Scope(user_id="", persona_id=file.stem))
    fields = {**given.model_dump(exclude_unset=True), "shared": True}
    return PersonaDefinition.model_validate({**preset.model_dump(), "name": "", **fields})


def _files(folder: Path) -> list[Path]:
    """Without hidden ones, which editors leave beside a file."""
    return sorted(each for each in folder.iterdir() if each.suffix.lower() == ".toml" and each.name[0] not in ".#~")


def _stamps(folder: Path) -> object:
    try:
        stats = [(each.name, each.stat()) for each in _files(folder)]
    except OSError as error:
        return str(error)
    return [(name, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size, stat.st_ino) for name, stat in stats]


def _line_of(text: str, table: dict[str, Any], field: Sequence[str | int]) -> int:
    """Where the field, or the table that lacks it, begins. tomllib keeps no positions, so it reads more and more."""
    lines, depth, begins = text.split("\n"), _depth(table, field), 1
    for end in range(1, len(lines) + 1):
        with suppress(tomllib.TOMLDecodeError):
            if _depth(tomllib.loads("\n".join(lines[:end])), field) >= depth:
                break
            begins = end + 1
    return begins


def _depth(value: Any, field: Sequence[str | int]) -> int:
    try:
        return 1 + _depth(value[field[0]], field[1:])
    except (LookupError, TypeError):
        return 0
