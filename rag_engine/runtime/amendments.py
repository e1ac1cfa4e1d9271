"""How a plugin's answer changes the turn, within what the Decision allows."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from rag_engine.hook_runner import HookRunner
from rag_engine.hooks import TurnHooks
from rag_engine.policy.conversation import ConversationState
from rag_engine.policy.decision import Decision, Stance, StanceOutcome
from rag_engine.policy.invariants import pressure
from rag_engine.policy.persona_state import Deltas
from rag_engine.policy.reading import Event, Reading
from rag_engine.policy.reply import Component
from rag_engine.policy.schemas import Scope
from rag_engine.policy.stance.ledger import enter
from rag_engine.turn import Appraisal, Changes, PlanChange, Resolution, Row, Turn, WithNotes


@dataclass
class Effects:
    """Every plugin's `Changes`, added up."""

    conversation: ConversationState
    deltas: Deltas | None = None
    events: list[Event] = field(default_factory=list)
    stances: list[Stance] = field(default_factory=list)
    rows: dict[str, tuple[Row, ...]] = field(default_factory=dict)
    """By plugin."""


def read(turn: Turn, reading: Reading) -> Turn:
    return turn.but(reading=reading.but(events=stamped(reading.events, turn.id, turn.thread_id, turn.scope, turn.now)))


def stamped(events: Iterable[Event], turn_id: str, thread_id: str, scope: Scope, now: datetime) -> tuple[Event, ...]:
    return tuple(
        e.but(turn_id=turn_id, thread_id=thread_id, persona_id=scope.persona_id, timestamp=now) for e in events
    )


def components(answers: Iterable[tuple[str, Mapping[str, Component]]]) -> dict[str, Component]:
    """Where two plugins use one name, the later is prefixed with its plugin's, so that no veto is lost."""
    collected: dict[str, Component] = {}
    for plugin, named in answers:
        collected |= {f"{plugin}.{name}" if name in collected else name: each for name, each in named.items()}
    return collected


def noted(turn: Turn, plugin: str, answer: WithNotes) -> Turn:
    if not answer.notes:
        return turn
    return turn.but(notes={**turn.notes, plugin: {**turn.notes.get(plugin, {}), **answer.notes}})


def appraised(turn: Turn, plugin: str, appraisal: Appraisal) -> Turn:
    return _replanned(turn, plugin, appraisal).but(mo=appraisal.mo or turn.mo, review=turn.review or appraisal.review)


def resolved(hooks: HookRunner, turn: Turn, plugin: str, resolution: Resolution) -> Turn:
    outcome = resolution.outcome
    if outcome and not _permits(turn.decision, outcome):
        hooks.blame(plugin, TurnHooks.resolve, f"the Decision rules out a stance that is {outcome.result}")
        outcome = None
    return _replanned(turn, plugin, resolution).but(outcome=turn.outcome or outcome)


def total(hooks: HookRunner, turn: Turn, answers: Iterable[tuple[str, Changes]]) -> tuple[Turn, Effects]:
    effects = Effects(_next_conversation(turn) if hooks.active else turn.conversation)
    for plugin, changes in answers:
        turn = noted(turn, plugin, changes)
        if changes.rows:
            effects.rows[plugin] = changes.rows
        effects.conversation = _changed_conversation(effects.conversation, plugin, changes)
        for stance in changes.stances:
            if _moves_unasked(turn, stance):
                hooks.blame(plugin, TurnHooks.persist, "changed a stance that no check had changed")
            else:
                effects.stances.append(stance)
        if turn.learns:
            effects.events += stamped(changes.events, turn.id, turn.thread_id, turn.scope, turn.now)
            effects.deltas = sum_of_deltas([effects.deltas, changes.deltas])
    if turn.anonymous and effects.stances:
        stances = enter(turn.conversation.stances, [each for each in effects.stances if not each.pinned], turn.now)
        effects.conversation = effects.conversation.but(stances=stances)
    return turn, effects


def _replanned(turn: Turn, plugin: str, change: PlanChange) -> Turn:
    plan = turn.plan
    facts = {fact.id: fact for fact in plan.facts if fact.id not in change.remove_facts}
    plan = plan.but(
        facts=(*facts.values(), *(fact for fact in change.add_facts if fact.id not in facts)),
        blocks=plan.blocks + change.blocks,
        constraints=plan.constraints + change.constraints,
        steps=plan.steps + change.steps,
    )
    return noted(turn, plugin, change).but(plan=plan)


def _permits(decision: Decision, outcome: StanceOutcome) -> bool:
    if decision.stance == "none":
        return False
    if outcome.result == "held":
        return decision.dispute is None or outcome.stance.position == decision.dispute.position
    return decision.stance_change_allowed or (outcome.result, outcome.check) == ("withdrawn", "self_check")


def _moves_unasked(turn: Turn, stance: Stance) -> bool:
    if turn.outcome and (turn.outcome.stance.id, turn.outcome.stance.position) == (stance.id, stance.position):
        return False
    held = filter(None, (*turn.ledger, turn.decision.dispute))
    return any(each.id == stance.id and each.position != stance.position for each in held)


def _next_conversation(turn: Turn) -> ConversationState:
    decision = turn.decision
    return turn.conversation.but(
        turns=turn.conversation.turns + 1,
        at=turn.now,
        mo=turn.mo,
        repeats=turn.reading.repeats,
        last_action=decision.action_class,
        last_pressure=pressure(turn.reading.features),
        last_gate_open=decision.stance_change_allowed,
        last_stance_id=turn.defended.id if turn.defended else None,
    )


def _changed_conversation(state: ConversationState, plugin: str, changes: Changes) -> ConversationState:
    if changes.terms or changes.clear_terms:
        state = state.but(terms=changes.terms)
    if changes.conversation is not None:
        state = state.but(plugins={**state.plugins, plugin: changes.conversation})
    return state


def sum_of_deltas(each: Iterable[Deltas | None]) -> Deltas | None:
    given = [deltas for deltas in each if deltas]
    return Deltas(**{name: sum(getattr(d, name) for d in given) for name in Deltas.model_fields}) if given else None
