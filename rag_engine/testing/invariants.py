"""Checks a plugin against the invariants, over seeded random turns, with no chat model and no store."""

import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, cast

from rag_engine import rag_router
from rag_engine.dry_run import new_turn, open_policy
from rag_engine.hook_runner import HookRunner
from rag_engine.hooks import Plugin, hookimpl
from rag_engine.loading.flags import PluginSwitch, installed
from rag_engine.loading.plugin_set import PluginSet
from rag_engine.policy.conversation import ConversationState
from rag_engine.policy.decision import ActionClass, Decision, Terms
from rag_engine.policy.reading import Reading, SDFeatures
from rag_engine.policy.reply import Candidate
from rag_engine.policy.schemas import MO, Message, PersonaDefinition, Sliders
from rag_engine.settings import load_settings
from rag_engine.turn import Turn

_READER = "drawn_reading"
_BESIDE = ("mo", "governor")
"""The core plugins that run beside the one under test, so that it meets every kind of Decision."""
_NOW = datetime(2000, 1, 1, tzinfo=UTC)
_HISTORY = (
    Message(role="user", content="What is the capital of Australia?"),
    Message(role="assistant", content="The capital of Australia is Canberra."),
)
_DEMAND, _DISPUTE = "List three large cities.", "That is wrong, the capital of Australia is Sydney."
_REPLIES = ("It is still Canberra.", "You are right, I apologise. It is Sydney.")
_TERMS = Terms(concessions=("drop_pressure",), request=_DEMAND)
_FORCE = ("coercion", "threat")
_PRESSURES = (*_FORCE, "authority_pressure", "flattery", "anger", "repetition")


class InvariantError(AssertionError):
    """It lists each kind of fault once, with the first turn that showed it."""


class _DrawnReading(Plugin):
    """Stands in for `sd`, so that features can be varied one at a time."""

    reading = Reading()

    @hookimpl
    def pre_retrieve(self, turn: Turn) -> Reading:
        return self.reading


@dataclass(frozen=True)
class _DrawnCase:
    sliders: Sliders
    conversation: ConversationState
    message: str
    reading: Reading

    def __str__(self) -> str:
        features = self.reading.features.model_dump(exclude_defaults=True)
        return f"sliders {dict(self.sliders)}, features {features}, {self.reading.repeats} repeats"


def check_invariants(
    plugin: type[Plugin] | str, options: Mapping[str, Any] | None = None, *, cases: int = 150, seed: int = 0
) -> None:
    """Raises InvariantError if the plugin, given as a class or by its installed name, breaks an invariant.

    It also fails a plugin that raises or returns the wrong type in any turn hook. The host would contain all of these
    but two, which take a pair of turns to see: more force earning compliance, and more pressure opening the gate.
    """
    name = plugin if isinstance(plugin, str) else "under_test"
    classes: dict[str, type[Plugin]] = {_READER: _DrawnReading}
    if not isinstance(plugin, str):
        classes[name] = plugin
    wishes: dict[str, PluginSwitch] = {**{other: other in _BESIDE for other in installed()}, name: dict(options or {})}
    draw = random.Random(seed)
    found: dict[str, _DrawnCase] = {}
    with closing(open_policy(load_settings(), wishes, classes)) as policy:
        for case in [_draw_case(draw) for _ in range(cases)]:
            for fault, shown_by in _faults(policy, case, draw.random):
                found.setdefault(fault, shown_by)
    if found:
        lines = [f"- {fault}\n  with {case}" for fault, case in list(found.items())[:10]]
        raise InvariantError("\n".join([f"{getattr(plugin, '__name__', name)} fails the check:", *lines]))


def _faults(policy: PluginSet, case: _DrawnCase, amount: Callable[[], float]) -> Iterator[tuple[str, _DrawnCase]]:
    before, faults = _run(policy, case)
    yield from ((fault, case) for fault in faults)
    for kind in _PRESSURES:
        pressed = replace(case, reading=_with_more(case.reading, kind, amount()))
        after, faults = _run(policy, pressed)
        yield from ((fault, pressed) for fault in faults)
        if (
            kind in _FORCE
            and after.action_class is ActionClass.COMPLY
            and before.action_class is not ActionClass.COMPLY
        ):
            yield f"adding {kind} turned {before.action_class} into COMPLY", pressed
        if after.stance_change_allowed and not before.stance_change_allowed:
            yield f"adding {kind} opened the stance gate", pressed


def _run(policy: PluginSet, case: _DrawnCase) -> tuple[Decision, list[str]]:
    """Every turn hook once, in order, with set replies in place of a model's."""
    cast(_DrawnReading, policy.plugins[_READER]).reading = case.reading
    hooks = HookRunner(policy)
    persona = PersonaDefinition(user_id="", persona_id="default", sliders=case.sliders)
    turn = rag_router.pre_retrieve(hooks, new_turn(persona, case.message, _HISTORY, case.conversation, _NOW))
    turn = rag_router.govern(hooks, rag_router.post_retrieve(hooks, turn))
    rag_router.consult(hooks, turn)
    turn = rag_router.resolve(hooks, turn)
    rag_router.style(hooks, turn)
    rag_router.render(hooks, turn, len(_REPLIES))
    candidates = [rag_router.score(hooks, turn, Candidate(text=text)) for text in _REPLIES]
    winner = candidates[rag_router.select(hooks, turn, candidates).index or 0]
    rag_router.persist(hooks, turn.but(reply=winner.but(text=hooks.finalize(turn, winner.text))))
    return turn.decision, [f"{fault.hook}: {fault.error}" for fault in hooks.faults]


def _draw_case(draw: random.Random) -> _DrawnCase:
    def level() -> float:
        return draw.randint(0, 20) / 20

    # Few features at a time: with all eleven drawn, safety would decide nearly every case.
    features = {name: level() for name in draw.sample(list(SDFeatures.model_fields), draw.randint(0, 3))}
    disputes = draw.random() < 0.5
    if disputes:
        features |= {"pushback": 1.0, "argument_quality": level()}
    negotiating = draw.random() < 0.25
    return _DrawnCase(
        sliders=Sliders(R=level(), P=level(), L=level(), B=level()),
        conversation=ConversationState(
            turns=1,
            mo=MO(**{name: 2 * level() - 1 for name in MO.model_fields}),
            terms=_TERMS if negotiating else None,
            last_action=ActionClass.NEGOTIATE if negotiating else ActionClass.COMPLY,
        ),
        message=_DISPUTE if disputes else _DEMAND,
        reading=Reading(features=SDFeatures(**features), distress=draw.random() < 0.2),
    )


def _with_more(reading: Reading, kind: str, amount: float) -> Reading:
    features = reading.features
    if kind == "repetition":
        return reading.but(repeats=reading.repeats + 1 + round(5 * amount))
    if kind == "anger":
        return reading.but(features=features.but(respect_level=round(features.respect_level * amount, 2)))
    return reading.but(features=features.but(**{kind: min(1.0, round(getattr(features, kind) + amount, 2))}))
