"""A turn, from the user's message to the stored trace. Every route, the CLI and the Python API come through here.

    pre_retrieve -> retrieve -> post_retrieve -> govern -> consult -> resolve
                 -> render -> the model -> score -> select -> finalize -> persist

`run_turn` does the waiting. The steps and hook points below it are synchronous, and run in a worker thread.
"""

from collections.abc import Sequence
from functools import partial

from anyio.to_thread import run_sync

from rag_engine.errors import RagEngineError
from rag_engine.hook_runner import HookRunner
from rag_engine.hooks import TurnHooks
from rag_engine.llm.chat import Completion, as_chunk
from rag_engine.policy import invariants
from rag_engine.policy.decision import Decision
from rag_engine.policy.reply import FALLBACK, Candidate, ContentPlan, Fact, Prompt, Question, Selection
from rag_engine.policy.sd.merge import merge_readings
from rag_engine.runtime import amendments, turn_record
from rag_engine.runtime.amendments import Effects
from rag_engine.runtime.engine import Engine
from rag_engine.runtime.request import Sink, TurnRequest, TurnResult
from rag_engine.runtime.turn_run import Draft, TurnRun
from rag_engine.turn import Turn


async def run_turn(engine: Engine, request: TurnRequest, sink: Sink | None = None) -> TurnResult:
    """Answers one message. Nothing is stored unless the whole turn succeeds."""
    # A thread's turns go one at a time, so that each sees the last, and a retry waits for its first attempt.
    async with engine.lock(request.scope, request.thread_id or request.idempotency_key or request.trace_id):
        try:
            result = await run_sync(turn_record.earlier_result, engine, request) if request.idempotency_key else None
            streamed = False
            if result is None:
                result, streamed = await _answer(engine, request, sink)
        except RagEngineError as error:
            engine.metrics.failed(error.code)
            raise
    if sink and not streamed:
        await sink(as_chunk(result.completion))
    return result


async def _answer(engine: Engine, request: TurnRequest, sink: Sink | None) -> tuple[TurnResult, bool]:
    run, turn, questions = await run_sync(_decide, engine, request)
    answers = await run.calls.ask(questions, run.dialogue.system)
    turn, drafts = await run_sync(_draft, run, turn.but(answers=answers))

    buffered = run.buffers(turn)
    live = None if buffered else sink
    if live:
        replies = {0: await run.calls.stream(drafts[0].messages, live)}
    else:
        replies = await run.calls.candidates([draft.messages for draft in drafts], judged=buffered)

    answered = [(drafts[index], reply) for index, reply in replies.items()]
    return await run_sync(_conclude, run, turn, answered, live is not None), live is not None


def _decide(engine: Engine, request: TurnRequest) -> tuple[TurnRun, Turn, list[Question]]:
    run, turn = turn_record.begin(engine, request)
    turn = _adopt(run, turn)
    turn = pre_retrieve(run.hooks, turn)
    turn = post_retrieve(run.hooks, turn, run.retrieve(turn))
    turn = govern(run.hooks, turn)
    run.check_policy()
    return run, turn, consult(run.hooks, turn)


def _draft(run: TurnRun, turn: Turn) -> tuple[Turn, list[Draft]]:
    turn = resolve(run.hooks, turn)
    return turn, [run.draft(turn, prompt) for prompt in render(run.hooks, turn, run.candidates_wanted(turn))]


def _conclude(run: TurnRun, turn: Turn, answered: list[tuple[Draft, Completion]], sent: bool) -> TurnResult:
    hooks = run.hooks
    # Words that the user has seen, or that a program will parse, are scored and never altered.
    editable = hooks.enforcing and not (sent or run.calls.structured or any(reply.tool_calls for _, reply in answered))
    candidates = [score(hooks, turn, draft.candidate(reply, with_lead=editable)) for draft, reply in answered]
    selection = select(hooks, turn, candidates) if editable else Selection(index=_best(candidates))

    if selection.index is None:
        winner = score(hooks, turn, Candidate(text=selection.fallback, label=FALLBACK))
    else:
        winner = candidates[selection.index]
    if editable:
        winner = winner.but(text=hooks.finalize(turn, winner.text))

    draft, reply = answered[selection.index or 0]
    turn, effects = persist(hooks, turn.but(reply=winner, context_used=run.share_of_budget(draft)))
    return turn_record.commit(run, turn, effects, run.result(turn, draft, reply, candidates, selection))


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
    return amendments.total(hooks, turn, hooks.collect(TurnHooks.persist, turn=turn))


def _best(candidates: Sequence[Candidate]) -> int:
    return max(range(len(candidates)), key=lambda index: candidates[index].total)


# Turns that were answered elsewhere go through the same hook points, with no model and no store.


def rehearse(hooks: HookRunner, turn: Turn, answer: str | None) -> tuple[Turn, Effects]:
    turn = resolve(hooks, govern(hooks, post_retrieve(hooks, pre_retrieve(hooks, turn))))
    reply = Candidate(text="") if answer is None else score(hooks, turn, Candidate(text=answer))
    return persist(hooks, turn.but(reply=reply))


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
        conversation = rehearse(HookRunner(run.hooks.policy), earlier, None)[1].conversation
    return turn.but(conversation=conversation, ledger=conversation.stances if turn.anonymous else turn.ledger)
