"""The two ends of a turn: loading what it starts from, and committing what it leaves, all or nothing."""

from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from time import monotonic

import sqlalchemy as sa

from rag_engine.badges import summary_of
from rag_engine.errors import PluginError, StoreUnavailable
from rag_engine.hook_runner import HookRunner
from rag_engine.hooks import TurnHooks
from rag_engine.policy import persona_state
from rag_engine.policy.conversation import ConversationState
from rag_engine.policy.decision import Stance
from rag_engine.policy.persona_state import PersonaState
from rag_engine.policy.reply import ContentPlan
from rag_engine.policy.sd.fiction import sets_up_character
from rag_engine.policy.stance.ledger import as_the_owner_left_it, enter, visible
from rag_engine.runtime import branches
from rag_engine.runtime.amendments import Effects
from rag_engine.runtime.delivery import Delivery
from rag_engine.runtime.engine import Engine
from rag_engine.runtime.lineage import fingerprint, locate
from rag_engine.runtime.request import Sink, TurnRequest, TurnResult
from rag_engine.runtime.retries import digest_of, earlier_result, to_keep
from rag_engine.runtime.turn_run import TurnRun
from rag_engine.storage.references import is_memory, logged_texts
from rag_engine.storage.textless import without_text
from rag_engine.storage.turns import StoredTurn, TurnState, ledger_on_branch
from rag_engine.turn import Turn, lane_of

__all__ = ["begin", "commit", "earlier_result"]

DELETED_MEANWHILE = "this turn is not stored: its user, persona or thread was deleted while it ran"
_TICK = timedelta(microseconds=1)


def begin(engine: Engine, request: TurnRequest, sink: Sink | None) -> tuple[TurnRun, Turn]:
    with engine.stores.db.reading_together():
        return _load(engine, request, sink)


def _load(engine: Engine, request: TurnRequest, sink: Sink | None) -> tuple[TurnRun, Turn]:
    place = locate(engine, request)
    dialogue, parent = place.dialogue, place.parent
    policy = engine.policies.default if request.trial else engine.policies.of(request.scope, place.thread_id)
    mode = request.trial or policy.mode
    lane = lane_of(mode)
    # Turns are ordered by time, so a worker whose clock is behind must not put one before its parent.
    now = max([datetime.now(UTC), *(turn.created_at + _TICK for turn in (parent, *place.replaced[:1]) if turn)])
    persona, state = engine.personas.load(request.scope, lane, now)
    engine.personas.folder.check_servable(persona.persona_id)
    persona = request.persona.but(**dict(request.scope)) if request.persona else persona
    conversation = (parent and parent.state.lanes.get(lane)) or ConversationState()
    ledger = ledger_on_branch(state.stance_commitments, lane, place.replaced, place.revived)
    pins = engine.personas.pins_for_all(persona, now) if mode != "off" else ()
    if request.trial == "enforce":
        pins = (*pins, *(stance for stance in ledger if stance.pinned))
    turn = Turn(
        id=request.trace_id,
        thread_id=place.thread_id,
        mode=mode,
        now=now,
        message=dialogue.message,
        history=dialogue.history,
        instructions="\n".join(filter(None, (dialogue.system, persona.instructions))),
        has_attachments=bool(dialogue.attachments(dialogue.latest)),
        tool_calls=dialogue.tool_calls,
        tools=request.tools,
        tool_results=tuple(f"{call}: {result}" for call, result in dialogue.latest_results),
        fiction=request.fiction or (mode != "off" and sets_up_character(dialogue.system)),
        structured=request.structured,
        choices=n if isinstance(n := request.params.get("n"), int) else 1,
        overlay=bool(request.overlay),
        learns=not (request.anonymous or place.repeat),
        anonymous=request.anonymous,
        persona=persona,
        state=state,
        effective=persona_state.effective(persona.sliders, state),
        conversation=conversation,
        ledger=(*(conversation.stances if request.anonymous else visible(ledger, place.thread_id, now)), *pins),
        plan=ContentPlan(request=dialogue.message),
    )
    return TurnRun(engine, request, place, policy, Delivery(sink, persona.rules if mode == "enforce" else ())), turn


def commit(run: TurnRun, turn: Turn, effects: Effects, result: TurnResult) -> TurnResult:
    engine, request = run.engine, run.request
    if request.trial:
        return _finished(run, result)
    try:
        with engine.stores.db.write() as connection:
            age = timedelta(seconds=monotonic() - request.received)
            overlap = engine.stores.erasures.overlap(connection, turn.scope, turn.thread_id, age)
            if overlap == "covered":
                result = _finished(run, result, DELETED_MEANWHILE)
            elif request.leaves_no_text:
                result = _finished(run, result)
                engine.traces.add_without_text(connection, result.trace)
            else:
                result = _write(run, connection, turn, effects, result, stale=bool(overlap) and not turn.anonymous)
    except sa.exc.IntegrityError:
        # Another process answered the same idempotency key first.
        if earlier := earlier_result(engine, request):
            return earlier
        raise
    engine.stores.outbox.wake()
    if _to_erase(run, turn):
        with suppress(StoreUnavailable):  # The turn is stored, and the worker does the rest.
            engine.stores.flush(turn.scope.user_id)
            engine.stores.scrubber.scrub_later()
    engine.metrics.observe(result.trace)
    return result


def _write(
    run: TurnRun, connection: sa.Connection, turn: Turn, effects: Effects, result: TurnResult, stale: bool
) -> TurnResult:
    """`stale` says that some of the user's other data was deleted meanwhile, so what the turn read is not copied."""
    engine, request, place, hooks, scope = run.engine, run.request, run.place, run.hooks, turn.scope
    branches.switch_branch(engine, connection, turn, place)
    stances_before = {}
    if hooks.active and not turn.anonymous:
        if _answered_meanwhile(run, connection, turn):
            turn, effects = turn.but(learns=False), replace(effects, deltas=None, events=[])
        if stale:
            effects = replace(effects, stances=[])
        stances_before[turn.lane] = _learn(engine, connection, turn, effects)
        _write_rows(engine, connection, hooks, turn, effects)
    # After the plugins' rows, among which may be one about the old reply.
    if erased := _to_erase(run, turn):
        staying = [old.answer for old in place.repeated if old not in erased]
        branches.erase_replies(engine, connection, turn, erased, [result.answer, *staying])
    if turn.thread_id and request.messages is None:
        engine.stores.threads.touch(connection, scope, turn.thread_id, turn.now)
    message_id = branches.logged_message(place)
    logs = request.log or message_id
    logged = branches.log_exchange(engine, connection, turn, result.answer, message_id) if logs else ()

    result = _finished(run, result)
    trace = result.trace
    if stale:
        trace = without_text(trace).but(message=trace.message, answer=trace.answer)
    trail = place.trail_after(result.answer)
    state = TurnState(
        lanes={**(place.parent.state.lanes if place.parent else {}), turn.lane: effects.conversation},
        stances_before=stances_before,
        stances_after={lane: tuple(effects.stances) for lane in stances_before},
        inherits_before=place.inherits_before,
        trail=trail,
        asked=place.asked,
        system_digest=place.dialogue.system_digest,
        outlives_repeats=request.outlives_repeats,
        length=place.dialogue.length,
        logged=logged,
        summary=summary_of(trace),
    )
    if request.idempotency_key:
        state = state.but(request_digest=digest_of(request), result=to_keep(replace(result, trace=trace)))
    stored = StoredTurn(
        **dict(scope),
        id=turn.id,
        thread_id=turn.thread_id,
        parent_id=trace.parent_id,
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
    engine.traces.add(connection, trace, result.context.facts)
    if stale:
        _remove_deleted_quotations(engine, connection, turn, result)
    return result


def _finished(run: TurnRun, result: TurnResult, *warnings: str) -> TurnResult:
    trace, timings = result.trace, run.request.stopwatch.milliseconds()
    finished = trace.but(errors=tuple(run.hooks.faults), timings_ms=timings, warnings=(*trace.warnings, *warnings))
    return replace(result, trace=finished)


def _to_erase(run: TurnRun, turn: Turn) -> list[StoredTurn]:
    """The turns whose replies this one replaces. One that brings a tool's result only goes on from them."""
    return [] if turn.tool_calls else [old for old in run.place.to_erase if not old.is_erased]


def _remove_deleted_quotations(engine: Engine, connection: sa.Connection, turn: Turn, result: TurnResult) -> None:
    user_id, memories = turn.scope.user_id, list(filter(is_memory, result.context.facts))
    alive = logged_texts(connection, user_id, [fact.id for fact in memories])
    gone = [fact.text for fact in memories if fact.id not in alive]
    engine.stores.quotations.remove(connection, user_id, turn.thread_id, turn.now, gone, undelivered=True)


def _answered_meanwhile(run: TurnRun, connection: sa.Connection, turn: Turn) -> bool:
    """Whether the same history was answered while we waited for the model, as when a client compares two models."""
    parent = run.place.parent
    if not (turn.learns and parent and run.request.messages):
        return False
    run.engine.personas.lock(connection, turn.scope)
    return run.engine.turns.was_answered(connection, turn.scope, parent, run.place.asked)


def _learn(engine: Engine, connection: sa.Connection, turn: Turn, effects: Effects) -> dict[str, Stance | None]:
    """Applies the turn's deltas to the persona, and returns the stances that it replaced."""
    before: dict[str, Stance | None] = {}

    def change(state: PersonaState) -> PersonaState:
        held = {stance.id: stance for stance in state.stance_commitments}
        before.update({stance.id: held.get(stance.id) for stance in effects.stances})
        stances = [kept for new in effects.stances if (kept := as_the_owner_left_it(new, held.get(new.id)))]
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
