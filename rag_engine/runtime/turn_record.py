"""The two ends of a turn: loading what it starts from, and committing what it leaves, all or nothing."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import reduce

import sqlalchemy as sa
from pydantic import TypeAdapter

from rag_engine.errors import Conflict, PluginError
from rag_engine.hook_runner import HookRunner
from rag_engine.hooks import TurnHooks
from rag_engine.policy import persona_state
from rag_engine.policy.conversation import ConversationState
from rag_engine.policy.decision import Stance
from rag_engine.policy.persona_state import PersonaState
from rag_engine.policy.reply import ContentPlan
from rag_engine.policy.sd.fiction import sets_up_character
from rag_engine.policy.stance.ledger import enter, visible
from rag_engine.runtime.amendments import Effects
from rag_engine.runtime.dialogue import digest
from rag_engine.runtime.engine import Engine
from rag_engine.runtime.lineage import fingerprint, locate
from rag_engine.runtime.request import TurnRequest, TurnResult
from rag_engine.runtime.turn_run import TurnRun
from rag_engine.storage.points import ASSISTANT_SOURCE, USER_SOURCE
from rag_engine.storage.turns import StoredTurn, TurnState, ledger_on_branch
from rag_engine.turn import LIVE, SHADOW, Turn, lane_of

_RESULT = TypeAdapter(TurnResult)
_TICK = timedelta(microseconds=1)


def earlier_result(engine: Engine, request: TurnRequest) -> TurnResult | None:
    """What a request with the same idempotency key was answered."""
    earlier = engine.turns.with_key(request.scope, request.idempotency_key) if request.idempotency_key else None
    if earlier is None:
        return None
    if earlier.state.request_digest != _digest_of(request):
        raise Conflict("Idempotency-Key: this key was used for another message")
    return _RESULT.validate_python(earlier.state.result)


def begin(engine: Engine, request: TurnRequest) -> tuple[TurnRun, Turn]:
    place = locate(engine, request)
    dialogue, parent = place.dialogue, place.parent
    policy = engine.policies.of(request.scope, place.thread_id)
    lane = lane_of(policy.mode)
    # Turns are ordered by time, so a worker whose clock is behind must not put one before its parent.
    now = max([datetime.now(UTC), *(turn.created_at + _TICK for turn in (parent, *place.replaced[:1]) if turn)])
    persona, state = engine.personas.load(request.scope, lane, now)
    conversation = (parent and parent.state.lanes.get(lane)) or ConversationState()
    ledger = ledger_on_branch(state.stance_commitments, lane, place.replaced, place.revived)
    turn = Turn(
        id=request.trace_id,
        thread_id=place.thread_id,
        mode=policy.mode,
        now=now,
        message=dialogue.message,
        history=dialogue.history,
        tool_calls=dialogue.tool_calls,
        fiction=request.fiction or (policy.mode != "off" and sets_up_character(dialogue.system)),
        overlay=bool(request.overlay),
        learns=not (request.anonymous or place.repeat),
        anonymous=request.anonymous,
        persona=persona,
        state=state,
        effective=persona_state.effective(persona.sliders, state),
        conversation=conversation,
        ledger=conversation.stances if request.anonymous else visible(ledger, place.thread_id, now),
        plan=ContentPlan(request=dialogue.message),
    )
    return TurnRun(engine, request, place, policy), turn


def commit(run: TurnRun, turn: Turn, effects: Effects, result: TurnResult) -> TurnResult:
    engine = run.engine
    try:
        with engine.stores.db.write() as connection:
            result = _write(run, connection, turn, effects, result)
    except sa.exc.IntegrityError:
        # Another process answered the same idempotency key first.
        if earlier := earlier_result(engine, run.request):
            return earlier
        raise
    engine.stores.outbox.wake()
    engine.metrics.observe(result.trace)
    return result


def _write(run: TurnRun, connection: sa.Connection, turn: Turn, effects: Effects, result: TurnResult) -> TurnResult:
    engine, request, place, hooks, scope = run.engine, run.request, run.place, run.hooks, turn.scope
    discarded = engine.turns.set_discarded(connection, place.replaced, True)
    revived = engine.turns.set_discarded(connection, place.revived, False)
    stances_before = {}
    if not turn.anonymous:
        _switch_branch(engine, connection, turn, discarded, revived)
        if hooks.active and _overtaken(run, connection, turn):
            turn, effects = turn.but(learns=False), replace(effects, deltas=None, events=[])
        if hooks.active:
            stances_before[turn.lane] = _learn(engine, connection, turn, effects)
            _write_rows(engine, connection, hooks, turn, effects)
        if turn.thread_id and request.messages is None:
            engine.stores.threads.touch(connection, scope, turn.thread_id, turn.now)
    logged = _log(engine, connection, turn, result.answer, discarded) if request.log else ()

    trace = result.trace.but(errors=tuple(hooks.faults), timings_ms=request.stopwatch.milliseconds())
    result = replace(result, trace=trace)
    trail = place.trail_after(result.answer)
    state = TurnState(
        lanes={**(place.parent.state.lanes if place.parent else {}), turn.lane: effects.conversation},
        stances_before=stances_before,
        stances_after={lane: tuple(effects.stances) for lane in stances_before},
        inherits_before=place.inherits_before,
        trail=trail,
        asked=place.asked,
        length=place.dialogue.length,
        logged=logged,
        summary=result.trace.summary(),
    )
    if request.idempotency_key:
        state = state.but(request_digest=_digest_of(request), result=_RESULT.dump_python(_to_keep(result), mode="json"))
    stored = StoredTurn(
        **dict(scope),
        id=turn.id,
        thread_id=turn.thread_id,
        parent_id=result.trace.parent_id,
        depth=place.parent.depth + 1 if place.parent else 0,
        fingerprint=fingerprint(trail),
        idempotency_key=request.idempotency_key,
        message=turn.message,
        answer=result.answer,
        memory_ids=tuple(fact.id for fact in result.context.facts if fact.personal),
        state=state,
        created_at=turn.now,
    )
    engine.turns.add(connection, stored)
    engine.traces.add(connection, result.trace)
    return result


def _digest_of(request: TurnRequest) -> str:
    return digest(request.thread_id, request.message, request.messages)


def _to_keep(result: TurnResult) -> TurnResult:
    """Without the hints, since a request's overlay is never stored."""
    prompt = reduce(lambda text, hint: text.replace(hint, ""), result.context.hints, result.system_prompt)
    return replace(result, context=result.context.but(hints=()), system_prompt=prompt)


def _overtaken(run: TurnRun, connection: sa.Connection, turn: Turn) -> bool:
    """Whether the same history was answered while we waited for the model, as when a client compares two models."""
    parent = run.place.parent
    if not (turn.learns and parent and run.request.messages):
        return False
    run.engine.personas.lock(connection, turn.scope)
    return run.engine.turns.was_answered(connection, turn.scope, parent, run.place.asked)


def _switch_branch(
    engine: Engine, connection: sa.Connection, turn: Turn, undone: list[StoredTurn], redone: list[StoredTurn]
) -> None:
    for lane in (LIVE, SHADOW):
        if any(each.state.stances_before.get(lane) for each in (*undone, *redone)):

            def switch(state: PersonaState, lane: str = lane) -> PersonaState:
                return state.but(stance_commitments=ledger_on_branch(state.stance_commitments, lane, undone, redone))

            engine.personas.update(connection, turn.scope, lane, turn.now, switch)


def _learn(engine: Engine, connection: sa.Connection, turn: Turn, effects: Effects) -> dict[str, Stance | None]:
    """Applies the turn's deltas to the persona, and returns the stances that it replaced."""
    before: dict[str, Stance | None] = {}

    def change(state: PersonaState) -> PersonaState:
        held = {stance.id: stance for stance in state.stance_commitments}
        before.update({stance.id: held.get(stance.id) for stance in effects.stances})
        stances = [new.but(pinned=held[new.id].pinned) if new.id in held else new for new in effects.stances]
        return persona_state.apply(
            state.but(stance_commitments=enter(state.stance_commitments, stances, turn.now)),
            sliders=turn.persona.sliders,
            now=turn.now,
            mo=turn.mo,
            deltas=effects.deltas,
            events=effects.events,
            counts_as_turn=turn.learns,
        )

    engine.personas.update(connection, turn.scope, turn.lane, turn.now, change)
    if effects.events:
        engine.traces.add_events(connection, turn.scope, turn.lane, effects.events)
    return before


def _write_rows(engine: Engine, connection: sa.Connection, hooks: HookRunner, turn: Turn, effects: Effects) -> None:
    defaults = {"lane": turn.lane, "thread_id": turn.thread_id, "turn_id": turn.id, "created_at": turn.now}
    for plugin, rows in effects.rows.items():
        try:
            with connection.begin_nested():  # A plugin's bad row costs its rows, not the turn.
                for row in rows:
                    engine.records.put(connection, turn.scope, row, defaults)
        except (PluginError, sa.exc.SQLAlchemyError) as error:
            hooks.blame(plugin, TurnHooks.persist, f"its rows were not stored: {str(error).splitlines()[0]}")


def _log(
    engine: Engine, connection: sa.Connection, turn: Turn, answer: str, discarded: list[StoredTurn]
) -> tuple[str, ...]:
    transcript = engine.stores.transcript
    if replaced := [message_id for each in discarded for message_id in each.state.logged]:
        transcript.remove(connection, turn.scope, replaced)
    return tuple(
        transcript.append(connection, turn.scope, text, source, turn.thread_id, turn.now)
        for text, source in ((turn.message, USER_SOURCE), (answer, ASSISTANT_SOURCE))
    )
