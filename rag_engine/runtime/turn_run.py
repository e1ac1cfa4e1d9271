"""The host's side of a turn in progress: what plugins do not see."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import replace
from functools import partial

from rag_engine.errors import PolicyUnavailable
from rag_engine.hook_runner import HookRunner
from rag_engine.llm.chat import Completion
from rag_engine.loading.plugin_set import PluginSet
from rag_engine.memory.context import Context, Query
from rag_engine.personas.card_play import StagedCard
from rag_engine.policy.decision import ActionClass
from rag_engine.policy.reply import ContentPlan, Fact, Prompt, Question, Selection
from rag_engine.policy.schemas import Message
from rag_engine.policy.stance.guarded_calls import CALL_CHECK
from rag_engine.policy.stance.rule_attempts import rule_attempts
from rag_engine.policy.stance.rules import rules_shown
from rag_engine.policy.stance.topics import Topics
from rag_engine.runtime.delivery import Delivery
from rag_engine.runtime.dispute_sources import DisputeSources
from rag_engine.runtime.draft import Draft
from rag_engine.runtime.engine import Engine
from rag_engine.runtime.lineage import ConversationPosition
from rag_engine.runtime.model_calls import MAX_CALLS, MAX_CANDIDATES, USUAL_CALLS, ModelCalls
from rag_engine.runtime.pending_reply import PendingReply
from rag_engine.runtime.prompt_builder import PromptBuilder, size_of
from rag_engine.runtime.request import TurnRequest, TurnResult
from rag_engine.runtime.staging import staged_card
from rag_engine.trace import Trace, Verdict, policy_record
from rag_engine.turn import Turn

MAX_SIDE_QUESTIONS = 3
"""Before the reply. The other calls are kept for the reply and its examination."""
MAX_CALL_CHECKS = 24
"""Beside MAX_CALLS, since a reply may make many guarded calls at once. Any further ones stay unverified."""
MAX_CALLS_VETOED = 3
"""After so many replies with a vetoed tool call, the model is not asked again."""
MAX_STORY_REPLIES = 3
"""A story has no fixed wording to fall back on, so a vetoed second reply gets a third."""


class TurnRun:
    def __init__(
        self, engine: Engine, request: TurnRequest, place: ConversationPosition, policy: PluginSet, delivery: Delivery
    ) -> None:
        self.engine = engine
        self.request = request
        self.place = place
        self.dialogue = place.dialogue
        self.delivery = delivery
        self.hooks = HookRunner(policy, request.stopwatch, request.trial)
        self.calls = ModelCalls(engine, request, delivery.guards if delivery.rules else None)
        self.context = Context()
        self.drafts: list[Draft] = []
        """Those that have been read, in the order of the trace's candidates."""
        self._rivals: list[Draft] = []
        """Answers to side questions that are whole replies, and so may be sent."""
        self._rules = ""
        self._settings = engine.settings
        self._asked: dict[str, PendingReply] = {}
        self._card: StagedCard | None = None
        self._failed_check = ""
        self._passed_check = False

    @contextmanager
    def retrieving(self, turn: Turn) -> Iterator[None]:
        """Has `context` ready when the block ends. The reader and the embedder release the GIL, so they run abreast."""
        if not self.hooks.active:
            yield
            self._gather(turn)
            return
        with ThreadPoolExecutor(1, "rag-retrieval") as beside:
            gathered = beside.submit(copy_context().run, self._gather, turn)
            yield
        gathered.result()

    def sources(self, turn: Turn) -> Sequence[Fact]:
        if (stance := turn.decision.dispute) is None or not self.hooks.enforcing:
            return ()
        return DisputeSources(stance, self.dialogue, partial(self._retrieve, turn))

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
        if not self.hooks.enforcing or turn.tools or turn.tool_calls or turn.structured:
            return 1
        wanted = int(setting) if setting != "auto" else MAX_CANDIDATES if turn.decision.contested else 1
        if wanted > 1 and size_of(self.dialogue.raw) > self._settings.policy_prompt_budget:
            return 1
        return max(1, min(wanted, USUAL_CALLS - calls.made))

    def draft(self, turn: Turn, prompt: Prompt, judged: bool = True) -> Draft:
        plan = self._plan(turn)
        messages, added = self._builder(turn).build(plan, prompt)
        again = any(draft.candidate.tool_calls for draft in self.drafts)
        reply = self.calls.reply(prompt, messages, self.delivery.sink is not None, judged, again)
        return Draft(prompt.label, added, plan.facts, reply)

    async def read(self, turn: Turn, drafts: Sequence[Draft], whole: bool) -> Turn:
        """Waits for as much of each as it takes to judge it. The turn fails if it has no reply at all."""
        # A cave shows in a reply's opening. Harm, a grant or what a plugin looks for may come anywhere.
        whole |= turn.review or turn.decision.judged_whole or turn.decision.action_class is ActionClass.REDIRECT
        whole |= self.delivery.has_begun or any(draft.candidate.tool_calls for draft in self.drafts)
        needed = not self.drafts or drafts[0] in self.drafts
        for index, reply in (await self.calls.read([draft.reply for draft in drafts], whole, needed)).items():
            drafts[index].take(reply)
            self.drafts += [] if drafts[index] in self.drafts else [drafts[index]]
        return self.with_candidates(turn)

    def with_candidates(self, turn: Turn) -> Turn:
        candidates = tuple(draft.candidate for draft in self.drafts)
        return turn.but(candidates=candidates, plain=turn.plain and candidates[0])

    def has_guarded_call(self, drafts: Sequence[Draft]) -> bool:
        return any(self.delivery.guards(call) for draft in drafts for call in draft.candidate.tool_calls)

    def take_rivals(self) -> list[Draft]:
        rivals, self._rivals = self._rivals, []
        return rivals

    def may_ask_again(self, turn: Turn, latest: Sequence[Draft], first: bool) -> bool:
        """Once after the plain reply, and again in a story, or after a tool call that was vetoed as well."""
        if not all(draft.candidate.vetoed for draft in self.drafts):
            return False
        if turn.decision.role and latest and len(self.drafts) < MAX_STORY_REPLIES:
            return True
        calling = [draft for draft in self.drafts if draft.candidate.tool_calls]
        return first or (len(calling) < MAX_CALLS_VETOED and any(draft in calling for draft in latest))

    def must_not_edit(self, turn: Turn, draft: Draft) -> bool:
        """What a program will parse is chosen and never altered. Nor is a refusal, audio or an empty reply.

        But a vetoed tool call is not sent, nor a vetoed reply to a turn about harm.
        """
        candidate, reply = draft.candidate, draft.reply.finished
        if candidate.tool_calls or (reply and reply.tool_calls):
            return not candidate.vetoed
        unsafe = candidate.vetoed and turn.decision.action_class is ActionClass.REDIRECT
        return self.request.structured or not (draft.is_prose or unsafe)

    async def relay(self, draft: Draft) -> Completion | None:
        return await self.calls.waiting(self.delivery.relay(draft))

    def patched(self, turn: Turn, selection: Selection, edited: str | None) -> Completion | None:
        """The reply to send, unless that is the winner as the model wrote it."""
        winner = None if selection.index is None else self.drafts[selection.index]
        if winner and edited is None and not self.delivery.is_patched(turn, self.drafts, winner):
            return None
        reply = self.delivery.patched(turn, self.drafts, winner, edited)
        # A program that expects JSON is told that it gets none.
        return replace(reply, text_field="refusal") if self.request.structured and winner is None else reply

    async def ask(self, turn: Turn, questions: Sequence[Question]) -> Turn:
        """Asks them all at once, and waits for those that are not asked `beside`. Calls are kept for the reply."""
        for question in questions:
            if question.name not in self._asked and self._has_room_for(question):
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

    def share_of_budget(self, draft: Draft) -> float:
        return size_of(draft.reply.request.messages) / self._settings.policy_prompt_budget

    def result(self, turn: Turn, sent: Draft, reply: Completion, selection: Selection) -> TurnResult:
        attempts = rule_attempts(turn.situation, turn.reply) if turn.rules and turn.reply and turn.mode != "off" else ()
        unverified = turn.mode == "enforce" and any(each.result == "unverified" for each in attempts)
        experiment, calls = self.engine.policies.experiment, self.calls.record
        trace = Trace(
            **dict(turn.scope),
            **(policy_record(turn, Verdict.of(turn.candidates, selection)) if self.hooks.active else {}),
            trace_id=turn.id,
            persona_hash=turn.persona.hash,
            rules=attempts,
            thread_id=turn.thread_id,
            parent_id=self.place.parent.id if self.place.parent else None,
            created_at=turn.now,
            mode=turn.mode,
            experiment=experiment.name if experiment else None,
            arm=self.hooks.policy.arm,
            message=turn.message,
            answer=reply.text,
            regenerated=bool(self.place.regenerated) and not turn.tool_calls,
            facts=tuple(fact.but(payload={}) for fact in sent.facts),
            degraded=bool(self.failure or unverified or (turn.outcome and turn.outcome.result == "unverified")),
            warnings=(*self.context.warnings, *self.calls.warnings),
            model=reply.model or self.engine.model.name,
            model_calls=len(calls),
            calls=calls,
        )
        completion = replace(reply, usage=self.calls.usage)
        return TurnResult(completion, turn.thread_id, self.context.but(facts=sent.facts), sent.added, trace)

    def _has_room_for(self, question: Question) -> bool:
        checks = sum(name.startswith(CALL_CHECK) for name in self._asked)
        if question.name.startswith(CALL_CHECK):
            return checks < MAX_CALL_CHECKS
        return self.calls.made - checks < MAX_CALLS - 1

    def _gather(self, turn: Turn) -> None:
        """What the prompt needs: the facts, the card, and the rules that bear on the turn."""
        host, said = self.engine.host, (*turn.history, Message(role="user", content=turn.message))
        self._rules = rules_shown(lambda: Topics(host.embedder, host.reader), turn.rules, said, turn.tools)
        self._card = staged_card(self.engine.stores, self.request, self.place, turn)
        self.context = self._retrieve(turn, turn.message, len(turn.history))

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
            self._rivals.append(self.draft(turn, question.prompt))
            self._asked[question.name] = self._rivals[-1].reply
        else:
            self._asked[question.name] = self.calls.ask(
                question, self._builder(turn).side_question(turn.plan, question)
            )

    def _plan(self, turn: Turn) -> ContentPlan:
        """Unless the policy is enforced, nothing that a plugin did reaches the model."""
        return turn.plan if self.hooks.enforcing else ContentPlan(request=turn.message, facts=self.context.facts)

    def _builder(self, turn: Turn) -> PromptBuilder:
        introduced = self.request.messages is not None or (self.hooks.enforcing and turn.fiction)
        return PromptBuilder(self.dialogue, turn.persona, self.context, introduced, self._rules, self._card)
