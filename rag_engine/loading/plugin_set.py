"""A policy: a mode and a set of loaded plugins. An engine has one, and one more for each arm of an experiment."""

import inspect
from collections.abc import Container, Sequence
from dataclasses import replace
from typing import Any, get_type_hints

import pluggy
from pydantic import ValidationError

from rag_engine.errors import PluginError, RagEngineError, describe
from rag_engine.hooks import Host, Plugin, RegistrationHooks, TurnHooks
from rag_engine.loading.flags import CORE, Choice
from rag_engine.settings import Mode


class PluginSet:
    def __init__(self, host: Host, mode: Mode, choices: Sequence[Choice], arm: str | None = None) -> None:
        self.mode = mode
        self.arm = arm
        self.settings = host.settings
        classes = {choice.name: choice.load() for choice in choices if choice.enabled}
        self._replaced = {old: name for name, kind in classes.items() for old in kind.replaces if old != name}
        self.choices = [
            replace(choice, enabled=False, reason=f"replaced by {self._replaced[choice.name]}")
            if choice.name in self._replaced
            else choice
            for choice in choices
        ]
        self.plugins = {c.name: _construct(classes[c.name], c, host) for c in self.choices if c.enabled}
        self._manager = pluggy.PluginManager("rag_engine")
        self._manager.add_hookspecs(TurnHooks)
        self._manager.add_hookspecs(RegistrationHooks)
        for name, plugin in reversed(self.plugins.items()):  # pluggy calls the last registered first
            self._register(name, plugin)

    def implementations(self, hook: str) -> list[pluggy.HookImpl]:
        """In the order of calling. The host calls them one by one, since pluggy's caller stops at the first error."""
        caller: pluggy.HookCaller = getattr(self._manager.hook, hook)
        return caller.get_hookimpls()[::-1]

    def hooks_of(self, name: str) -> list[str]:
        callers = {caller.name for caller in self._manager.get_hookcallers(self.plugins[name]) or ()}
        return [hook for hook in (*vars(TurnHooks), *vars(RegistrationHooks)) if hook in callers]

    def registrations(self, hook: str, but: Container[str] = ()) -> dict[str, Any]:
        """What each plugin gives a registration hook."""
        results = {}
        for implementation in self.implementations(hook):
            if (name := implementation.plugin_name) not in but:
                try:
                    results[name] = implementation.function()
                except Exception as error:
                    raise PluginError(f"plugin {name} failed in {hook}: {error}") from error
        return {name: result for name, result in results.items() if result is not None}

    def warnings(self) -> list[str]:
        """What no longer holds because a core plugin is off."""
        missing = [name for name in CORE if name not in self.plugins and name not in self._replaced]
        return [f"plugin {name} is off: {CORE[name]}" for name in missing if self.mode == "enforce"]

    def close(self) -> None:
        for plugin in self.plugins.values():
            plugin.close()

    def _register(self, name: str, plugin: Plugin) -> None:
        try:
            self._manager.register(plugin, name)
            self._manager.check_pending()
        except pluggy.PluginValidationError as error:
            raise PluginError(f"plugin {name}: {' '.join(str(error).split())}") from error
        for hook in self.hooks_of(name):
            for own in (each for each in self.implementations(hook) if each.plugin is plugin):
                if own.wrapper or own.hookwrapper or inspect.iscoroutinefunction(own.function):
                    raise PluginError(f"plugin {name}: {hook} must be a plain function, not async or a wrapper")


def _construct(kind: type[Plugin], choice: Choice, host: Host) -> Plugin:
    try:
        options = get_type_hints(kind)["options"].model_validate(choice.options)
        return kind(choice.name, host, options)
    except ValidationError as error:
        raise PluginError(f"plugin {choice.name} has a bad option: {describe(error)}") from error
    except RagEngineError:
        raise
    except Exception as error:
        raise PluginError(f"plugin {choice.name} cannot start: {type(error).__name__}: {error}") from error
