"""A turn, from the user's message to the stored trace. Every route, the CLI and the Python API come through here.

    pre_retrieve (beside retrieval) -> post_retrieve -> govern -> consult -> resolve
        -> the plain reply -> examine -> score -> (only after a veto: render -> the model -> examine -> score)
        -> select -> finalize -> audit -> settle -> persist

`run_turn` does the waiting. The hook points below it are synchronous, and run in a worker thread.
"""

from collections.abc import Sequence
from functools import partial

from anyio.to_thread import run_sync

from rag_engine.errors import RagEngineError
from rag_engine.hook_runner import HookRunner
from rag_engine.hooks import TurnHooks
from rag_engine.llm.chat import Completion, as_chunk
from rag_engine.llm.deadline import Deadline
from rag_engine.policy import invariants
from rag_engine.policy.decision import ActionClass, Decision
from rag_engine.policy.reply import FALLBACK, Candidate, Component, Fact, Prompt, Question, Selection
from rag_engine.policy.sd.merge import merge_readings
from rag_engine.runtime import adoption, amendments, turn_record
from rag_engine.runtime.amendments import Effects
from rag_engine.runtime.draft import Draft
from rag_engine.runtime.engine import Engine
from rag_engine.runtime.request import Sink, TurnRequest, TurnResult
from rag_engine.runtime.telemetry import in_turn_span
from rag_engine.runtime.turn_order import alone_in_its_thread
from rag_engine.runtime.turn_run import MAX_SIDE_QUESTIONS, TurnRun
from rag_engine.turn import Turn


async def run_turn(engine: Engine, request: TurnRequest, sink: Sink | None = None) -> TurnResult:
    """Answers one message. Nothing is stored unless the whole turn succeeds."""
    return await in_turn_span(engine, request, _answer_once(engine, request, sink))


async def _answer_once(engine: Engine, request: TurnRequest, sink: Sink | None) -> TurnResult:
    try:
        async with alone_in_its_thread(engine, request, Deadline.of(engine.settings, request.received)):
            result = await run_sync(turn_record.earlier_result, engine, request) if request.idempotency_key else None
            if result is None:
                run, turn, questions = await run_sync(_decide, engine, request, sink)
                async with run.calls:
                    return await _answer(run, turn, questions)
    except RagEngineError as error:
        engine.metrics.failed(error.code)
        raise
    if sink:
        await sink(as_chunk(result.completion))
    return result


def _decide(engine: Engine, request: TurnRequest, sink: Sink | None) -> tuple[TurnRun, Turn, list[Question]]:
    run, turn = turn_record.begin(engine, request, sink)
    with run.retrieving(turn):
        turn = pre_retrieve(run.hooks, adoption.adopt(run, turn, partial(rehearse, scored=False)))
    turn = post_retrieve(run.hooks, turn, run.context.facts)
    turn = govern(run.hooks, turn)
    run.check_policy()
    turn = turn.but(sources=run.sources(turn))
    return run, turn, consult(run.hooks, turn)[:MAX_SIDE_QUESTIONS]


async def _answer(run: TurnRun, turn: Turn, questions: Sequence[Question]) -> TurnResult:
    enforcing = run.hooks.enforcing
    plain_first = enforcing and (turn.decision.at_stake or any(question.beside for question in questions))
    prompts: Sequence[Prompt] = [Prompt()]
    if run.hooks.active:
        turn, prompts = await run_sync(_plan, run, await run.ask(turn, questions), plain_first)
    calm = not (plain_first or (enforcing and turn.decision.contested) or len(prompts) > 1)
    drafts = [run.draft(turn, prompt, judged=not calm) for prompt in prompts]

    # A calm turn is one call, streamed live as far as the first call that a rule names.
    if calm and (run.delivery.sink or not enforcing) and (reply := await run.relay(drafts[0])):
        run.drafts += drafts
        return await _conclude(run, turn, Selection(index=0), reply)

    whole = not plain_first
    while True:
        turn = await _judge(run, turn, drafts, whole, examined=plain_first)
        turn = await _replace_vetoed(run, turn, drafts)
        selection, edited = await run_sync(_choose, run, turn)
        if reply := run.patched(turn, selection, edited):
            result = await _conclude(run, turn, selection, reply)
            await run.delivery.send_rest(result.completion)
            return result
        if reply := await run.relay(run.drafts[selection.index or 0]):
            return await _conclude(run, turn, selection, reply)
        # A guarded call came after the opening that was judged.
        drafts, whole = [run.drafts[selection.index or 0]], True


def _plan(run: TurnRun, turn: Turn, plain_first: bool) -> tuple[Turn, Sequence[Prompt]]:
    turn = resolve(run.hooks, turn)
    if plain_first:
        return turn, [Prompt(system=style(run.hooks, turn))]
    return turn, render(run.hooks, turn, run.candidates_wanted(turn))


async def _judge(run: TurnRun, turn: Turn, drafts: Sequence[Draft], whole: bool, examined: bool) -> Turn:
    turn = await run.read(turn, drafts, whole)
    if examined or run.has_guarded_call(drafts):
        turn = turn.but(plain=turn.candidates[0])
        while questions := await run_sync(examine, run.hooks, turn):
            turn = await run.ask(turn, questions)
        run.check_policy()
    return await run_sync(_with_scores, run, turn)


async def _replace_vetoed(run: TurnRun, turn: Turn, latest: Sequence[Draft]) -> Turn:
    """The model is asked again only where its own reply was examined and vetoed."""
    first = len(run.drafts) == 1
    while turn.plain and run.may_ask_again(turn, latest, first):
        if not (latest := run.take_rivals()):
            prompts = await run_sync(render, run.hooks, turn, run.candidates_wanted(turn))
            latest = [run.draft(turn, prompt) for prompt in prompts if prompt != Prompt()]
        if latest:
            turn = await _judge(run, turn, latest, whole=False, examined=True)
        first = False
    return turn


def _with_scores(run: TurnRun, turn: Turn) -> Turn:
    for draft in run.drafts:
        draft.candidate = draft.candidate if draft.candidate.components else score(run.hooks, turn, draft.candidate)
    return run.with_candidates(turn)


def _choose(run: TurnRun, turn: Turn) -> tuple[Selection, str | None]:
    """With the text to send, if that is not the winner's as the model wrote it."""
    if run.must_not_edit(turn, run.drafts[best := _best(turn.candidates)]):
        return Selection(index=best), None
    selection = select(run.hooks, turn, turn.candidates)
    if selection.index is None:
        return selection, run.hooks.finalize(turn.but(reply=Candidate(text="", label=FALLBACK)), selection.fallback)
    winner = run.drafts[selection.index]
    if (whole := winner.reply.finished) is None or run.must_not_edit(turn, winner):
        return selection, None
    text = run.hooks.finalize(turn.but(reply=winner.candidate), whole.text)
    return selection, None if text == whole.text else text


async def _conclude(run: TurnRun, turn: Turn, selection: Selection, reply: Completion) -> TurnResult:
    if run.hooks.enforcing and run.hooks.policy.implementations("audit"):
        turn = await run.ask(turn, await run_sync(audit, run.hooks, turn, reply))
    await run.calls.stop()
    run.calls.explain_if_empty(reply)
    return await run_sync(_record, run, turn, selection, reply)


def _record(run: TurnRun, turn: Turn, selection: Selection, reply: Completion) -> TurnResult:
    """The record has each candidate whole where it was finished, and judges what was delivered."""
    for draft in run.drafts:
        draft.catch_up()
    turn, sent = _with_scores(run, turn), run.drafts[selection.index or 0]
    if selection.index is None:
        delivered = score(run.hooks, turn, Candidate(text=reply.text, label=FALLBACK, tool_calls=reply.tool_calls))
    else:
        delivered = sent.as_delivered(reply)
    turn, effects = persist(run.hooks, turn.but(reply=delivered, context_used=run.share_of_budget(sent)))
    return turn_record.commit(run, turn, effects, run.result(turn, sent, reply, selection))


# The hook points. rag_engine/hooks.py says what each means to a plugin.


def pre_retrieve(hooks: HookRunner, turn: Turn) -> Turn:
    portrayed = any(answer for _, answer in hooks.collect(TurnHooks.portrays, persona=turn.persona))
    turn = turn.but(fiction=turn.fiction or portrayed or bool(turn.persona.role_overlay))
    readings = [reading for _, reading in hooks.collect(TurnHooks.pre_retrieve, turn=turn)]
    if not readings:
        hooks.degrade_if_failed(TurnHooks.pre_retrieve)
        return turn
    return amendments.read(turn, merge_readings(readings))


def post_retrieve(hooks: HookRunner, turn: Turn, facts: Sequence[Fact] = ()) -> Turn:
    turn = turn.but(plan=turn.plan.but(facts=tuple(facts)))
    return hooks.in_order(TurnHooks.post_retrieve, turn, amendments.appraised)


def govern(hooks: HookRunner, turn: Turn) -> Turn:
    answer = next(hooks.collect(TurnHooks.govern, turn=turn), None)
    if answer is None:
        hooks.degrade_if_failed(TurnHooks.govern)
        decision = Decision(contested=turn.review, reasons=("No governor gave a decision.",))
    else:
        plugin, proposed = answer
        decision, broken = invariants.enforce(proposed, turn.reading, turn.review)
        for invariant in broken:
            hooks.blame(plugin, TurnHooks.govern, f"overruled by an invariant: {invariant}")
    hooks.freeze(decision)
    return turn.but(decision=decision)


def consult(hooks: HookRunner, turn: Turn) -> list[Question]:
    if not hooks.enforcing:
        return []
    # The core plugins are called last, and asked first: the blind check must not be crowded out.
    return [question for _, questions in [*hooks.collect(TurnHooks.consult, turn=turn)][::-1] for question in questions]


def resolve(hooks: HookRunner, turn: Turn) -> Turn:
    return hooks.in_order(TurnHooks.resolve, turn, partial(amendments.resolved, hooks))


def style(hooks: HookRunner, turn: Turn) -> str:
    return next((line for _, line in hooks.collect(TurnHooks.style, turn=turn)), "")


def render(hooks: HookRunner, turn: Turn, count: int) -> Sequence[Prompt]:
    if hooks.enforcing:
        for _, prompts in hooks.collect(TurnHooks.render, turn=turn, count=count):
            if prompts:
                return prompts[:count]
    return [Prompt()]


def examine(hooks: HookRunner, turn: Turn) -> list[Question]:
    """The questions that have not been asked yet."""
    named = (question for _, questions in hooks.collect(TurnHooks.examine, turn=turn) for question in questions)
    return [each.but(beside=False) for each in named if each.name not in (*turn.answers, *turn.unanswered)]


def score(hooks: HookRunner, turn: Turn, candidate: Candidate) -> Candidate:
    answers = hooks.collect(TurnHooks.score, turn=turn, candidate=candidate)
    components = amendments.components(answers)
    if candidate.is_plain and turn.decision.action_class is ActionClass.REDIRECT and hooks.failed_in(TurnHooks.score):
        components["safety"] = Component(value=0, veto=True, note="It could not be judged.")
    return candidate.but(components=components)


def select(hooks: HookRunner, turn: Turn, candidates: Sequence[Candidate]) -> Selection:
    for plugin, selection in hooks.collect(TurnHooks.select, turn=turn, candidates=tuple(candidates)):
        if selection.index in range(len(candidates)) or (selection.index is None and selection.fallback.strip()):
            return selection
        hooks.blame(plugin, TurnHooks.select, "chose neither one of the candidates nor a fallback")
    return Selection(index=_best(candidates), reason="the highest total")


def audit(hooks: HookRunner, turn: Turn, reply: Completion) -> list[Question]:
    sent = turn.but(reply=Candidate(text=reply.text, tool_calls=reply.tool_calls))
    return [question for _, questions in hooks.collect(TurnHooks.audit, turn=sent) for question in questions]


def persist(hooks: HookRunner, turn: Turn) -> tuple[Turn, Effects]:
    if turn.decision.dispute or turn.decision.role or turn.plain:
        turn = turn.but(outcome=next((outcome for _, outcome in hooks.collect(TurnHooks.settle, turn=turn)), None))
    return amendments.total(hooks, turn, hooks.collect(TurnHooks.persist, turn=turn))


def _best(candidates: Sequence[Candidate]) -> int:
    return max(range(len(candidates)), key=lambda index: candidates[index].total)


# Turns that were answered elsewhere go through the same hook points, with no model and no store.


def rehearse(hooks: HookRunner, turn: Turn, answer: str | None, scored: bool = True) -> tuple[Turn, Effects]:
    turn = resolve(hooks, govern(hooks, post_retrieve(hooks, pre_retrieve(hooks, turn))))
    reply = Candidate(text=answer or "")
    return persist(hooks, turn.but(reply=score(hooks, turn, reply) if answer and scored else reply))
