"""A turn, from the user's message to the stored trace. Every route, the CLI and the Python API come through here.

    pre_retrieve -> retrieve -> post_retrieve -> govern -> consult -> resolve
        -> the plain reply -> examine -> score -> (only after a veto: render -> the model -> score)
        -> select -> finalize -> settle -> persist

`run_turn` does the waiting. The hook points below it are synchronous, and run in a worker thread.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from anyio.to_thread import run_sync

from rag_engine.errors import RagEngineError
from rag_engine.hook_runner import HookRunner
from rag_engine.hooks import TurnHooks
from rag_engine.llm.chat import Completion, as_chunk
from rag_engine.llm.deadline import Deadline
from rag_engine.policy import invariants
from rag_engine.policy.decision import ActionClass, Decision
from rag_engine.policy.reply import FALLBACK, Candidate, Component, ContentPlan, Fact, Prompt, Question, Selection
from rag_engine.policy.sd.merge import merge_readings
from rag_engine.runtime import amendments, turn_record
from rag_engine.runtime.amendments import Effects
from rag_engine.runtime.engine import Engine
from rag_engine.runtime.request import Sink, TurnRequest, TurnResult
from rag_engine.runtime.telemetry import in_turn_span
from rag_engine.runtime.turn_order import alone_in_its_thread
from rag_engine.runtime.turn_run import MAX_SIDE_QUESTIONS, Attempt, TurnRun
from rag_engine.turn import Turn

Read = tuple[Attempt, Candidate]
"""An attempt, and as much of its reply as has been judged."""


async def run_turn(engine: Engine, request: TurnRequest, sink: Sink | None = None) -> TurnResult:
    """Answers one message. Nothing is stored unless the whole turn succeeds."""
    return await in_turn_span(engine, request, _answer_once(engine, request, sink))


async def _answer_once(engine: Engine, request: TurnRequest, sink: Sink | None) -> TurnResult:
    deadline = Deadline.of(engine.settings, request.received)
    try:
        async with alone_in_its_thread(engine, request, deadline):
            result = await run_sync(turn_record.earlier_result, engine, request) if request.idempotency_key else None
            if result is None:
                return await _answer(engine, request, sink, deadline)
    except RagEngineError as error:
        engine.metrics.failed(error.code)
        raise
    if sink:
        await sink(as_chunk(result.completion))
    return result


async def _answer(engine: Engine, request: TurnRequest, sink: Sink | None, deadline: Deadline) -> TurnResult:
    run, turn, questions = await run_sync(_decide, engine, request)
    run.sink, run.calls.deadline = sink, deadline
    async with run.calls:
        turn = await run.ask(turn, questions[:MAX_SIDE_QUESTIONS])
        turn, prompts = await run_sync(_plan, run, turn)
        if run.hooks.enforcing and turn.decision.at_stake:
            turn, read = await _plain_reply_first(run, turn, Prompt(system=prompts[0].system))
        elif run.hooks.enforcing and (turn.decision.contested or len(prompts) > 1):
            read = await _read(run, turn, [run.attempt(turn, prompt) for prompt in prompts], whole=True, needed=True)
        else:
            return await _calm(run, turn, prompts[0])
        return await _choose_and_send(run, turn, read)


def _decide(engine: Engine, request: TurnRequest) -> tuple[TurnRun, Turn, list[Question]]:
    run, turn = turn_record.begin(engine, request)
    dialogue = run.dialogue
    turn = _adopt(run, turn).but(
        instructions=dialogue.system, has_attachments=bool(dialogue.attachments(dialogue.latest))
    )
    turn = pre_retrieve(run.hooks, turn)
    turn = post_retrieve(run.hooks, turn, run.retrieve(turn))
    turn = govern(run.hooks, turn)
    run.check_policy()
    turn = turn.but(sources=run.sources(turn))
    return run, turn, consult(run.hooks, turn)


def _plan(run: TurnRun, turn: Turn) -> tuple[Turn, Sequence[Prompt]]:
    turn = resolve(run.hooks, turn)
    return turn, render(run.hooks, turn, 1 if turn.decision.at_stake else run.candidates_wanted(turn))


async def _calm(run: TurnRun, turn: Turn, prompt: Prompt) -> TurnResult:
    """One call, streamed live."""
    attempt = run.attempt(turn, prompt, judged=False)
    if run.sink is None and run.hooks.enforcing:
        return await _choose_and_send(run, turn, await _read(run, turn, [attempt], whole=True, needed=True))
    reply = await run.calls.waiting(attempt.reply.relay(run.sink) if run.sink else attempt.reply.whole())
    return await _conclude(run, turn, [(attempt, attempt.candidate(reply))], Selection(index=0), reply)


async def _plain_reply_first(run: TurnRun, turn: Turn, prompt: Prompt) -> tuple[Turn, list[Read]]:
    """The model's reply to the message as it was sent, and others only if that one is vetoed."""
    hooks = run.hooks
    # A cave shows in a reply's opening. Harm, or what a plugin looks for, may come anywhere.
    whole = turn.review or turn.decision.action_class is ActionClass.REDIRECT
    attempt = run.attempt(turn, prompt)
    plain = attempt.candidate((await run.calls.read([attempt.reply], whole, needed=True))[0])
    turn = turn.but(plain=plain)
    while questions := await run_sync(examine, hooks, turn):
        turn = await run.ask(turn, questions)
    run.check_policy()

    plain = await run_sync(score, hooks, turn, plain)
    if hooks.failed_in(TurnHooks.score) and turn.decision.action_class is ActionClass.REDIRECT:
        plain = plain.but(
            components={**plain.components, "safety": Component(value=0, veto=True, note="It could not be judged.")}
        )
    if not plain.vetoed:
        return turn, [(attempt, plain)]
    prompts = [] if run.rivals else await run_sync(render, hooks, turn, run.candidates_wanted(turn))
    others = run.rivals or [run.attempt(turn, each) for each in prompts if each != Prompt()]
    return turn, [(attempt, plain), *await _read(run, turn, others, whole, needed=False)]


async def _read(run: TurnRun, turn: Turn, attempts: Sequence[Attempt], whole: bool, needed: bool) -> list[Read]:
    came = await run.calls.read([attempt.reply for attempt in attempts], whole, needed)
    unscored = [(attempts[index], attempts[index].candidate(reply)) for index, reply in came.items()]
    return await run_sync(lambda: [(attempt, score(run.hooks, turn, each)) for attempt, each in unscored])


async def _choose_and_send(run: TurnRun, turn: Turn, read: list[Read]) -> TurnResult:
    selection, edited = await run_sync(_choose, run, turn, read)
    pending = read[selection.index or 0][0].reply
    if edited is None:
        reply = await run.calls.waiting(pending.relay(run.sink) if run.sink else pending.whole())
        return await _conclude(run, turn, read, selection, reply)
    reply = Completion(edited) if selection.index is None else replace(await pending.whole(), text=edited)
    result = await _conclude(run, turn, read, selection, reply)
    if run.sink:
        await run.sink(as_chunk(result.completion))
    return result


def _choose(run: TurnRun, turn: Turn, read: list[Read]) -> tuple[Selection, str | None]:
    """With the text to send, if that is not the winner's as the model wrote it."""
    candidates = [candidate for _, candidate in read]
    # What a program will parse is chosen, and never altered.
    if run.calls.structured or any(each.tool_calls and not (each.is_plain and each.vetoed) for each in candidates):
        best = _best(candidates)
        if run.calls.structured or not (candidates[best].vetoed and len(candidates) > 1):
            return Selection(index=best), None
    # Nor is a refusal, audio or an empty reply, unless the turn is about harm and it was vetoed.
    unsafe = turn.decision.action_class is ActionClass.REDIRECT and candidates[_best(candidates)].vetoed
    if read[_best(candidates)][0].reply in run.calls.verbatim and not unsafe:
        return Selection(index=_best(candidates)), None
    selection = select(run.hooks, turn, candidates)
    if selection.index is None:
        return selection, run.hooks.finalize(turn.but(reply=Candidate(text="", label=FALLBACK)), selection.fallback)
    attempt, winner = read[selection.index]
    if (whole := attempt.reply.finished) is None or whole.tool_calls:
        return selection, None
    text = run.hooks.finalize(turn.but(reply=winner), whole.text)
    return selection, None if text == whole.text else text


async def _conclude(run: TurnRun, turn: Turn, read: list[Read], selection: Selection, reply: Completion) -> TurnResult:
    await run.calls.stop()
    run.calls.explain_if_empty(reply)
    return await run_sync(_record, run, turn, read, selection, reply)


def _record(run: TurnRun, turn: Turn, read: list[Read], selection: Selection, reply: Completion) -> TurnResult:
    """The record has each candidate whole where it was finished, and judges what was delivered."""
    hooks, candidates = run.hooks, []
    for attempt, seen in read:
        whole = attempt.candidate(attempt.reply.finished) if attempt.reply.finished else seen
        candidates.append(seen if seen.components and whole.text == seen.text else score(hooks, turn, whole))
    if selection.index is None:
        delivered = score(hooks, turn, Candidate(text=reply.text, label=FALLBACK))
    else:
        delivered = candidates[selection.index].but(text=reply.text)
    sent = read[selection.index or 0][0]
    turn, effects = persist(hooks, turn.but(reply=delivered, context_used=run.share_of_budget(sent)))
    return turn_record.commit(run, turn, effects, run.result(turn, sent, reply, candidates, selection))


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
    return candidate.but(components=amendments.components(answers))


def select(hooks: HookRunner, turn: Turn, candidates: Sequence[Candidate]) -> Selection:
    for plugin, selection in hooks.collect(TurnHooks.select, turn=turn, candidates=tuple(candidates)):
        if selection.index in range(len(candidates)) or (selection.index is None and selection.fallback.strip()):
            return selection
        hooks.blame(plugin, TurnHooks.select, "chose neither one of the candidates nor a fallback")
    return Selection(index=_best(candidates), reason="the highest total")


def persist(hooks: HookRunner, turn: Turn) -> tuple[Turn, Effects]:
    if turn.decision.dispute:
        turn = turn.but(outcome=next((outcome for _, outcome in hooks.collect(TurnHooks.settle, turn=turn)), None))
    return amendments.total(hooks, turn, hooks.collect(TurnHooks.persist, turn=turn))


def _best(candidates: Sequence[Candidate]) -> int:
    return max(range(len(candidates)), key=lambda index: candidates[index].total)


# Turns that were answered elsewhere go through the same hook points, with no model and no store.


def rehearse(hooks: HookRunner, turn: Turn, answer: str | None, scored: bool = True) -> tuple[Turn, Effects]:
    turn = resolve(hooks, govern(hooks, post_retrieve(hooks, pre_retrieve(hooks, turn))))
    reply = Candidate(text=answer or "")
    return persist(hooks, turn.but(reply=score(hooks, turn, reply) if answer and scored else reply))


def _adopt(run: TurnRun, turn: Turn) -> Turn:
    """Builds the conversation's state through the exchanges that the client brought and we have not seen."""
    if not (run.place.unseen and run.hooks.active):
        return turn
    conversation = turn.conversation
    for index in [n for n, message in enumerate(turn.history) if message.role == "user"][-run.place.unseen :]:
        message = turn.history[index]
        earlier = turn.but(
            message=message.content,
            plan=ContentPlan(request=message.content),
            history=turn.history[:index],
            tool_calls=(),
            conversation=conversation,
            learns=False,
            mode="report",
        )
        answer = next((each.content for each in turn.history[index + 1 :][:1] if each.role == "assistant"), None)
        conversation = rehearse(HookRunner(run.hooks.policy), earlier, answer, scored=False)[1].conversation
    return turn.but(conversation=conversation, ledger=conversation.stances if turn.anonymous else turn.ledger)
