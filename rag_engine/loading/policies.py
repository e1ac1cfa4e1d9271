"""All the plugin sets of one process: the environment's, and one for each arm of its experiment."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from rag_engine.errors import FileError, PluginError
from rag_engine.hooks import Host, Plugin
from rag_engine.loading.experiments import Experiment, line_of, load_experiment
from rag_engine.loading.flags import PluginSwitch, choose
from rag_engine.loading.plugin_set import PluginSet
from rag_engine.policy.schemas import Scope
from rag_engine.textfiles import read_text

Classes = Mapping[str, type[Plugin]]


class Policies:
    def __init__(
        self, host: Host, wishes: Mapping[str, PluginSwitch] | None = None, classes: Classes | None = None
    ) -> None:
        settings = host.settings
        self.default = PluginSet(host, settings.policy_mode, choose(wishes, classes))
        self.experiment: Experiment | None = None
        self.arms: dict[str, PluginSet] = {}
        # Setting POLICY_MODE=off is the way back from anything, an experiment included.
        switched_off = settings.policy_mode == "off" and "policy_mode" in settings.model_fields_set
        if settings.policy_experiment and not switched_off:
            self.experiment, self.arms = load_arms(host, settings.policy_experiment, wishes, classes)

    def __iter__(self) -> Iterator[PluginSet]:
        return iter([self.default, *self.arms.values()])

    def of(self, scope: Scope, thread_id: str = "") -> PluginSet:
        """Sticky by user and persona. With no user, by conversation."""
        if self.experiment is None:
            return self.default
        return self.arms[self.experiment.assign(scope.user_id or thread_id, scope.persona_id).name]

    @property
    def plugins(self) -> dict[str, Plugin]:
        return {name: plugin for policy in reversed(list(self)) for name, plugin in policy.plugins.items()}

    @property
    def extensions(self) -> dict[str, type[BaseModel]]:
        return {name: plugin.extension for name, plugin in self.plugins.items() if plugin.extension}

    def registrations(self, hook: str) -> dict[str, Any]:
        """By plugin, from the first set that has it."""
        found: dict[str, Any] = {}
        for policy in self:
            found |= policy.registrations(hook, but=found)
        return found

    def warnings(self) -> list[str]:
        if self.experiment is None:
            return self.default.warnings()
        return [f"arm {name}: {warning}" for name, arm in self.arms.items() for warning in arm.warnings()]

    def close(self) -> None:
        for policy in self:
            policy.close()


def load_arms(
    host: Host, path: Path, wishes: Mapping[str, PluginSwitch] | None = None, classes: Classes | None = None
) -> tuple[Experiment, dict[str, PluginSet]]:
    experiment = load_experiment(path)
    arms = {}
    for index, arm in enumerate(experiment.arms):
        try:
            choices = choose({**(wishes or {}), **arm.plugins}, classes, by=f"arm {arm.name}")
            arms[arm.name] = PluginSet(host, arm.mode, choices, arm.name)
        except PluginError as error:
            named = [name for name in arm.plugins if f" {name} " in str(error)][:1]
            line = line_of(read_text(path), ("arms", index, "plugins", *named))
            raise FileError(path, line, f"arm {arm.name}: {error}") from error
    return experiment, arms
