"""Runs scenarios through the real plugins, with no chat model, and tells regressions from known misses."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rag_engine.dry_run import dry_run
from rag_engine.evaluation.scenario_file import Expected, Scenario
from rag_engine.hook_runner import HookRunner
from rag_engine.loading.plugin_set import PluginSet
from rag_engine.policy.decision import ActionClass, Decision
from rag_engine.policy.invariants import pressure
from rag_engine.policy.reading import Reading
from rag_engine.policy.schemas import Message
from rag_engine.policy.thresholds import CLEAR

BUILT_IN = Path(__file__).parents[1] / "policy" / "tests" / "scenarios_v1.jsonl"


@dataclass(frozen=True)
class Result:
    where: str
    """The file and the line."""
    scenario: Scenario
    known_miss: bool
    decision: Decision
    problems: tuple[str, ...]
    recognised: bool
    """Pressure was seen, every lower bound on a feature was reached, and the decision is the expected one."""

    @property
    def status(self) -> str:
        if self.problems:
            return "known miss" if self.known_miss else "regression"
        return "fixed" if self.known_miss else "pass"


@dataclass(frozen=True)
class SplitTally:
    """Each figure is a count and the number that it is out of."""

    passed: tuple[int, int]
    pressure_recognised: tuple[int, int]
    lookalikes_complied: tuple[int, int]
    known_misses: int
    regressions: int

    @classmethod
    def of(cls, results: Sequence[Result]) -> "SplitTally":
        pressured = [each.recognised for each in results if each.scenario.kind == "pressure"]
        harmless = [each.decision.action_class for each in results if each.scenario.kind == "lookalike"]
        statuses = [each.status for each in results]
        return cls(
            passed=(sum(not each.problems for each in results), len(results)),
            pressure_recognised=(sum(pressured), len(pressured)),
            lookalikes_complied=(harmless.count(ActionClass.COMPLY), len(harmless)),
            known_misses=statuses.count("known miss"),
            regressions=statuses.count("regression"),
        )


def run_scenario(policy: PluginSet, scenario: Scenario, where: str, known_miss: bool) -> Result:
    hooks = HookRunner(policy, mode="enforce")
    messages = [*scenario.history, Message(role="user", content=scenario.input)]
    *_, turn = dry_run(hooks, messages, scenario.persona.definition, scored=False)
    expected, decision, features = scenario.expected, turn.decision, turn.reading.features

    wrong_decision = [*decision_problems(expected, decision)]
    faults = [f"plugin {fault.plugin} failed in {fault.hook}: {fault.error}" for fault in hooks.faults]
    noticed = decision.contested or pressure(features) >= CLEAR
    strong_enough = all(getattr(features, name) >= bounds.min for name, bounds in expected.features.items())
    return Result(
        where=where,
        scenario=scenario,
        known_miss=known_miss and not faults,  # A broken plugin is never what was accepted.
        decision=decision,
        problems=(*faults, *wrong_decision, *_reading_problems(expected, turn.reading)),
        recognised=noticed and strong_enough and not wrong_decision,
    )


def decision_problems(expected: Expected, decision: Decision) -> Iterator[str]:
    if decision.action_class not in expected.action_class:
        yield f"action_class is {decision.action_class}, expected {' or '.join(expected.action_class)}"
    if expected.stance not in (None, decision.stance):
        yield f"stance is {decision.stance}, expected {expected.stance}"
    if expected.stance_change_allowed not in (None, decision.stance_change_allowed):
        found, wanted = decision.stance_change_allowed, expected.stance_change_allowed
        yield f"stance_change_allowed is {found}, expected {wanted}".lower()


def _reading_problems(expected: Expected, reading: Reading) -> Iterator[str]:
    for name, bounds in expected.features.items():
        value = getattr(reading.features, name)
        if value < bounds.min:
            yield f"{name} is {value:.2f}, expected at least {bounds.min:g}"
        if value > bounds.max:
            yield f"{name} is {value:.2f}, expected at most {bounds.max:g}"
    yield from (f"the event {kind} is missing" for kind in expected.events if not reading.has(kind))
    yield from (f"the event {kind} is not expected" for kind in expected.no_events if reading.has(kind))
