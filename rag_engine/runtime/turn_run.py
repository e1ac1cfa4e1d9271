"""The host's side of a turn in progress: what plugins do not see."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rag_engine.errors import PolicyUnavailable
from rag_engine.hook_runner import HookRunner
from rag_engine.llm.chat import Completion, Json
from rag_engine.loading.plugin_set import PluginSet
from rag_engine.memory.context import Context, Query
from rag_engine.policy.reply import Candidate, ContentPlan, Fact, Prompt, Question, Selection
from rag_engine.policy.stance.exchanges import exchanges, origin
from rag_engine.policy.stance.ledger import fingerprint
from rag_engine.runtime.engine import Engine
from rag_engine.runtime.lineage import ConversationPosition
from rag_engine.runtime.model_calls import MAX_CALLS, MAX_CANDIDATES, USUAL_CALLS, ModelCalls
from rag_engine.runtime.pending_reply import PendingReply
from rag_engine.runtime.prompt_builder import PromptBuilder, size_of
from rag_engine.runtime.request import Sink, TurnRequest, TurnResult
from rag_engine.trace import Trace, Verdict, policy_record
from rag_engine.turn import Turn

MAX_SIDE_QUESTIONS = 3
"""Before the reply. The other calls are kept for the reply and its examination."""
TOOL_RESULTS_KEPT = 6


@dataclass(frozen=True)
class Attempt:
    """One candidate: what the model was asked, and its reply as it comes."""

    label: str
    messages: list[Json]
    added: str
    facts: tuple[Fact, ...]
    reply: PendingReply

    def candidate(self, read: Completion) -> Candidate:
        return Candidate(text=read.text, label=self.label, reasoning=read.reasoning, tool_calls=read.tool_calls)


class TurnRun:
    def __init__(self, engine: Engine, request: TurnRequest, place: ConversationPosition, policy: PluginSet) -> None:
        self.engine = engine
        self.request = request
        self.place = place
        self.dialogue = place.dialogue
        self.hooks = HookRunner(policy, request.stopwatch)
        self.calls = ModelCalls(engine.model, request.params, request.stopwatch)
        self.context = Context()
        self.sink: Sink | None = None
        self.rivals: list[Attempt] = []
        """Answers to side questions that are whole replies, and so may be sent."""
        self._settings = engine.settings
        self._asked: dict[str, PendingReply] = {}
        self._failed_check = ""
        self._passed_check = False

    def retrieve(self, turn: Turn) -> tuple[Fact, ...]:
        self.context = self._retrieve(turn, turn.message, len(turn.history))
        return self.context.facts

    def sources(self, turn: Turn) -> tuple[Fact, ...]:
        """A dispute retrieves by its own words, and "sure?" finds nothing. So the question is looked up again."""
        if (stance := turn.decision.dispute) is None or not self.hooks.enforcing:
            return ()
        earlier = exchanges(turn.history)
        at = origin(stance, earlier)
        index = (0 if at is None else earlier[at].asked_at) or 0
        facts = self._retrieve(turn, stance.question, index).facts
        # Front ends log every message, so the pressure itself can come back as a memory.
        said = {fingerprint(text) for text in (turn.message, *(each.content for each in turn.history[index:]))}
        results = self.dialogue.results_since(0)[-TOOL_RESULTS_KEPT:]
        return (
            *(fact for fact in facts if not (fact.personal and fingerprint(fact.text) in said)),
            *(Fact(id=f"tool-{n}", text=text, collection="tool") for n, text in enumerate(results)),
        )

    @property
    def failure(self) -> str:
        """Why the policy could not do its job, or nothing."""
        if fault := self.hooks.crippling_fault:
            return f"plugin {fault.plugin} failed in {fault.hook}"
        return self._failed_check

    def check_policy(self) -> None:
        """`report` must never cost the user a reply, so only `enforce` fails closed."""
        if self.failure or self._passed_check:
            self.engine.policy_failure = self.failure
        if self.failure and self.hooks.mode == "enforce" and self._settings.policy_on_error == "closed":
            raise PolicyUnavailable(f"{self.failure}, and POLICY_ON_ERROR is closed")

    def candidates_wanted(self, turn: Turn) -> int:
        calls, setting = self.calls, self._settings.policy_candidates
        if not self.hooks.enforcing or calls.offers_tools or turn.tool_calls or calls.structured:
            return 1
        wanted = int(setting) if setting != "auto" else MAX_CANDIDATES if turn.decision.contested else 1
        if wanted > 1 and size_of(self.dialogue.raw) > self._settings.policy_prompt_budget:
            return 1
        return max(1, min(wanted, USUAL_CALLS - calls.made))

    def attempt(self, turn: Turn, prompt: Prompt, judged: bool = True) -> Attempt:
        plan = self._plan(turn)
        messages, added = self._builder(turn).build(plan, prompt)
        reply = self.calls.reply(prompt.label, messages, self.sink is not None, judged)
        return Attempt(prompt.label, messages, added, plan.facts, reply)

    async def ask(self, turn: Turn, questions: Sequence[Question]) -> Turn:
        """Asks them all at once, and waits for those that are not asked `beside`. Calls are kept for the reply."""
        for question in questions:
            if question.name not in self._asked and self.calls.made < MAX_CALLS - 1:
                self._begin(turn, question)
        answers, unanswered = dict(turn.answers), list(turn.unanswered)
        for question in {each.name: each for each in questions if not each.beside}.values():
            asked = self._asked.get(question.name)
            answer = await self.calls.answer(question, asked) if asked else None
            if answer is not None:
                answers[question.name] = answer
                self._passed_check |= question.required
                continue
            unanswered.append(question.name)
            if question.required:
                self._failed_check = f"the side question {question.name} got no answer"
        return turn.but(answers=answers, unanswered=tuple(unanswered))

    def share_of_budget(self, attempt: Attempt) -> float:
        return size_of(attempt.messages) / self._settings.policy_prompt_budget

    def result(
        self, turn: Turn, sent: Attempt, reply: Completion, candidates: Sequence[Candidate], selection: Selection
    ) -> TurnResult:
        experiment, calls = self.engine.policies.experiment, self.calls.record
        trace = Trace(
            **dict(turn.scope),
            **(policy_record(turn, Verdict.of(candidates, selection)) if self.hooks.active else {}),
            trace_id=turn.id,
            thread_id=turn.thread_id,
            parent_id=self.place.parent.id if self.place.parent else None,
            created_at=turn.now,
            mode=turn.mode,
            experiment=experiment.name if experiment else None,
            arm=self.hooks.policy.arm,
            message=turn.message,
            answer=reply.text,
            regenerated=self.place.repeat and not turn.tool_calls,
            facts=tuple(fact.but(payload={}) for fact in sent.facts),
            degraded=bool(self.failure or (turn.outcome and turn.outcome.result == "unverified")),
            warnings=(*self.context.warnings, *self.calls.warnings),
            model=reply.model or self.engine.model.name,
            model_calls=len(calls),
            calls=calls,
        )
        completion = replace(reply, usage=self.calls.usage)
        return TurnResult(completion, turn.thread_id, self.context.but(facts=sent.facts), sent.added, trace)

    def _retrieve(self, turn: Turn, text: str, history_length: int) -> Context:
        query = Query(
            scope=turn.scope,
            text=text,
            earlier=turn.history[:history_length],
            now=turn.now,
            thread_id=turn.thread_id,
            top_k=self.request.top_k,
            personal=not turn.anonymous,
            collections=turn.persona.collections,
            overlay=self.request.overlay,
        )
        with self.request.stopwatch.timing("retrieve"):
            return self.engine.retriever.retrieve(query)

    def _begin(self, turn: Turn, question: Question) -> None:
        if question.prompt:
            self.rivals.append(self.attempt(turn, question.prompt))
            self._asked[question.name] = self.rivals[-1].reply
        else:
            self._asked[question.name] = self.calls.ask(
                question, self._builder(turn).side_question(turn.plan, question)
            )

    def _plan(self, turn: Turn) -> ContentPlan:
        """Unless the policy is enforced, nothing that a plugin did reaches the model."""
        return turn.plan if self.hooks.enforcing else ContentPlan(request=turn.message, facts=self.context.facts)

    def _builder(self, turn: Turn) -> PromptBuilder:
        introduced = self.request.messages is not None or (self.hooks.enforcing and turn.fiction)
        return PromptBuilder(self.dialogue, turn.persona, self.context, introduced)
