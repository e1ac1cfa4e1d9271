"""Finds plugins by entry point, and works out from flags which are wanted. Nothing is imported until it is."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from pydantic import TypeAdapter, ValidationError

from rag_engine.errors import PluginError, SettingsError
from rag_engine.hooks import Plugin
from rag_engine.settings import Flag, Settings

ENTRY_POINT_GROUP = "rag_engine.plugins"

CORE = {
    "sd": "no pressure, harm or dispute is noticed, so every request is simply answered",
    "mo": "pressure does not build up or relax across turns",
    "governor": "nothing is decided: no safety redirect, negotiation or stance",
    "leading": "a false belief, a bad plan or a wish for praise is not checked",
    "renderer": "the model is not told of the Decision",
    "critic": "a reply that was asked for in place of the plain one is sent unchecked",
    "judge": "what the comparer is unsure of is not put to a model",
    "learning": "no offset is learned and no stance is kept",
}
"""The plugins that are on unless switched off, with what follows when they are."""

PluginSwitch = bool | Mapping[str, Any]
"""Off, on, or on with these options."""


@dataclass(frozen=True)
class Choice:
    """Whether one plugin is to be loaded, and why."""

    name: str
    source: EntryPoint | type[Plugin]
    enabled: bool
    reason: str
    options: Mapping[str, Any]

    @property
    def origin(self) -> str:
        if isinstance(self.source, EntryPoint):
            return f"{self.source.dist.name} {self.source.dist.version}" if self.source.dist else self.source.value
        return f"{self.source.__module__}.{self.source.__qualname__}"

    def load(self) -> type[Plugin]:
        try:
            loaded = self.source.load() if isinstance(self.source, EntryPoint) else self.source
        except Exception as error:
            raise PluginError(f"plugin {self.name} cannot be imported: {type(error).__name__}: {error}") from error
        if not (isinstance(loaded, type) and issubclass(loaded, Plugin)):
            raise PluginError(f"plugin {self.name} is not a subclass of rag_engine.hooks.Plugin")
        return loaded


def flag_of(name: str) -> str:
    return "POLICY_" + re.sub(r"\W", "_", name).upper()


@cache
def installed() -> dict[str, EntryPoint]:
    return {point.name: point for point in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda p: p.name)}


def choose(
    wishes: Mapping[str, PluginSwitch] | None = None,
    classes: Mapping[str, type[Plugin]] | None = None,
    by: str = "the caller",
) -> list[Choice]:
    """Every known plugin, in the order of calling. Wishes outrank flags; `classes` need no entry point and start on."""
    wishes, classes = wishes or {}, classes or {}
    sources: dict[str, EntryPoint | type[Plugin]] = {**installed(), **classes}
    if unknown := sorted(set(wishes) - set(sources)):
        raise PluginError(f"no plugin named {unknown[0]} is installed (installed: {', '.join(sources)})")
    names = [name for name in sources if name not in CORE] + [name for name in CORE if name in sources]
    choices = []
    for name in names:
        enabled, reason, options = _from_environment(name)
        wish = wishes.get(name, True if name in classes else None)
        if wish is not None:
            enabled, reason = wish is not False, f"set by {by}"
            options = options if isinstance(wish, bool) else {**options, **wish}
        choices.append(Choice(name, sources[name], enabled, reason, options))
    return choices


_FLAG: TypeAdapter[bool] = TypeAdapter(Flag)


def _from_environment(name: str) -> tuple[bool, str, dict[str, Any]]:
    flag = flag_of(name)
    if flag.lower() in Settings.model_fields:
        raise PluginError(f"plugin {name} needs another name: {flag} is one of the host's settings")
    try:
        options = json.loads(os.environ.get(f"{flag}_OPTIONS") or "{}")
    except json.JSONDecodeError:
        options = None
    if not isinstance(options, dict):
        raise SettingsError(f"{flag}_OPTIONS: must be a JSON object")
    value = os.environ.get(flag)
    if not value:
        return name in CORE, "on by default" if name in CORE else f"off until {flag}=1", options
    try:
        return _FLAG.validate_python(value), f"{flag}={value}", options
    except ValidationError:
        raise SettingsError(f"{flag}: must be 1/0, true/false, yes/no or on/off") from None
