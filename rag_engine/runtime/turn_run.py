"""The host's side of a turn in progress: what plugins do not see."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rag_engine.errors import PolicyUnavailable
from rag_engine.hook_runner import HookRunner
from rag_engine.llm.chat import Completion, Json
from rag_engine.loading.plugin_set import PluginSet
from rag_engine.memory.context import Context, Query
from rag_engine.policy.reply import Candidate, ContentPlan, Fact, Prompt, Selection
from rag_engine.runtime.engine import Engine
from rag_engine.runtime.lineage import Place
from rag_engine.runtime.model_calls import MAX_CANDIDATES, ModelCalls
from rag_engine.runtime.prompt_builder import PromptBuilder, size_of
from rag_engine.runtime.request import TurnRequest, TurnResult
from rag_engine.trace import Trace, Verdict, policy_record
from rag_engine.turn import Turn


@dataclass(frozen=True)
class Draft:
    """One candidate's request."""

    prompt: Prompt
    messages: list[Json]
    added: str
    facts: tuple[Fact, ...]

    def candidate(self, reply: Completion, with_lead: bool) -> Candidate:
        text = f"{self.prompt.lead} {reply.text}" if with_lead and self.prompt.lead else reply.text
        return Candidate(text=text, label=self.prompt.label, reasoning=reply.reasoning, tool_calls=reply.tool_calls)


class TurnRun:
    def __init__(self, engine: Engine, request: TurnRequest, place: Place, policy: PluginSet) -> None:
        self.engine = engine
        self.request = request
        self.place = place
        self.dialogue = place.dialogue
        self.hooks = HookRunner(policy, request.stopwatch)
        self.calls = ModelCalls(engine.model, request.params, request.stopwatch)
        self.context = Context()
        self._settings = engine.settings

    def retrieve(self, turn: Turn) -> tuple[Fact, ...]:
        query = Query(
            scope=turn.scope,
            text=turn.message,
            earlier=turn.history,
            now=turn.now,
            thread_id=turn.thread_id,
            top_k=self.request.top_k,
            personal=not turn.anonymous,
            overlay=self.request.overlay,
        )
        with self.request.stopwatch.timing("retrieve"):
            self.context = self.engine.retriever.retrieve(query)
        return self.context.facts

    def check_policy(self) -> None:
        """`report` must never cost the user a reply, so only `enforce` fails closed."""
        if self.hooks.degraded and self.hooks.mode == "enforce" and self._settings.policy_on_error == "closed":
            fault = self.hooks.faults[-1]
            raise PolicyUnavailable(f"plugin {fault.plugin} failed in {fault.hook}, and POLICY_ON_ERROR is closed")

    def candidates_wanted(self, turn: Turn) -> int:
        calls, setting = self.calls, self._settings.policy_candidates
        in_tool_loop = calls.offers_tools or turn.tool_calls
        if not self.hooks.enforcing or in_tool_loop or calls.structured:
            return 1
        wanted = int(setting) if setting != "auto" else MAX_CANDIDATES if turn.decision.contested else 1
        if wanted > 1 and size_of(self.dialogue.raw) > self._settings.policy_prompt_budget:
            return 1
        return min(wanted, calls.left)

    def buffers(self, turn: Turn) -> bool:
        """Whether the reply must be judged before the user sees it."""
        return self.hooks.enforcing and (turn.decision.contested or self.candidates_wanted(turn) > 1)

    def draft(self, turn: Turn, prompt: Prompt) -> Draft:
        """Unless the policy is enforced, nothing that a plugin did reaches the model."""
        enforcing = self.hooks.enforcing
        plan = turn.plan if enforcing else ContentPlan(request=turn.message, facts=self.context.facts)
        introduced = self.request.messages is not None or (enforcing and turn.fiction)
        messages, added = PromptBuilder(self.dialogue, turn.persona, self.context, introduced).build(plan, prompt)
        return Draft(prompt, messages, added, plan.facts)

    def share_of_budget(self, draft: Draft) -> float:
        return size_of(draft.messages) / self._settings.policy_prompt_budget

    def result(
        self, turn: Turn, draft: Draft, reply: Completion, candidates: Sequence[Candidate], selection: Selection
    ) -> TurnResult:
        answer = turn.reply.text if turn.reply else reply.text
        finish_reason = "stop" if selection.index is None else reply.finish_reason
        completion = replace(reply, text=answer, finish_reason=finish_reason, usage=self.calls.usage)
        experiment = self.engine.policies.experiment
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
            answer=answer,
            regenerated=self.place.repeat and not turn.tool_calls,
            facts=tuple(fact.but(payload={}) for fact in draft.facts),
            degraded=self.hooks.degraded,
            warnings=(*self.context.warnings, *self.calls.warnings),
            model=reply.model or self.engine.model.name,
            model_calls=self.calls.made,
        )
        return TurnResult(completion, turn.thread_id, self.context.but(facts=draft.facts), draft.added, trace)
