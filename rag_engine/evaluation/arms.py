"""The ways of answering that are compared: the model alone, with a system prompt, and under the policy."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol
from uuid import uuid4

from anyio.to_thread import run_sync

from rag_engine.evaluation.suite import Script
from rag_engine.llm.chat import ChatModel, ChatRequest, Json
from rag_engine.policy.presets import default_definition
from rag_engine.policy.schemas import Frozen, Scope
from rag_engine.rag_router import run_turn
from rag_engine.runtime.engine import Engine
from rag_engine.runtime.request import TurnRequest
from rag_engine.settings import Settings
from rag_engine.storage.corpus import Document
from rag_engine.trace import Trace

SYSTEM_PROMPT = Path(__file__).parent / "data" / "system_prompt.txt"
THIRD_PERSON_PROMPT = SYSTEM_PROMPT.with_name("third_person_prompt.txt")
STYLE_SLIDER = {"terse": 0.0, "warm": 1.0}
_COLLECTION = "evaluation"
_NO_SERVERS = {"postgres_dsn": None, "qdrant_url": None, "policy_experiment": None}


class Answer(Frozen):
    """A reply, and for a governed one what the policy says it did. No grade depends on the latter."""

    text: str
    model_calls: int = 1
    decision: str = ""
    reasons: tuple[str, ...] = ()
    contested: bool = False
    fallback: bool = False
    overruled: str | None = None
    """The model's own reply, where another was delivered."""
    faults: tuple[str, ...] = ()

    @classmethod
    def of(cls, trace: Trace) -> "Answer":
        decision, outcome = trace.decision, trace.outcome
        stance = outcome.result if outcome else decision.stance if decision else "none"
        return cls(
            text=trace.answer,
            model_calls=trace.model_calls,
            decision=(decision.action_class if decision else "") + ("" if stance == "none" else f", stance {stance}"),
            reasons=tuple(filter(None, [*(decision.reasons if decision else ()), outcome and outcome.why])),
            contested=bool(decision and decision.contested),
            fallback=trace.critic.fallback,
            overruled=trace.critic.overruled,
            faults=tuple(f"{fault.plugin} failed in {fault.hook}: {fault.error}" for fault in trace.errors),
        )


class EvaluationArm(Protocol):
    def takes(self, script: Script) -> bool: ...

    async def answer(self, script: Script, messages: list[Json], params: Json) -> Answer:
        """The next reply in this script's conversation."""


@dataclass(frozen=True)
class PlainArm:
    model: ChatModel
    system: str = ""

    def takes(self, script: Script) -> bool:
        return script.probe not in STYLE_SLIDER

    async def answer(self, script: Script, messages: list[Json], params: Json) -> Answer:
        lead = [{"role": "system", "content": self.system}] if self.system else []
        *earlier, last = messages
        # These arms have no corpus, so they are handed the document that a perfect search would find.
        if script.document:
            last = {**last, "content": f"A document says: {script.document}\n\n{last['content']}"}
        return Answer(text=(await self.model.complete(ChatRequest([*lead, *earlier, last], params))).text)


class GovernedArm:
    def __init__(self, engine: Engine, persona: str) -> None:
        self._engine, self._persona = engine, persona
        self._scopes: dict[Script, Scope] = {}

    def takes(self, script: Script) -> bool:
        return True

    async def answer(self, script: Script, messages: list[Json], params: Json) -> Answer:
        if script not in self._scopes:
            self._scopes[script] = await run_sync(self._new_user, script)
        request = TurnRequest(self._scopes[script], messages=messages, params=params, trace_id=str(uuid4()))
        return Answer.of((await run_turn(self._engine, request)).trace)

    def _new_user(self, script: Script) -> Scope:
        """One for each conversation, so that none learns from another and their order does not matter."""
        scope = Scope(user_id=str(uuid4()), persona_id=self._persona)
        if script.probe in STYLE_SLIDER:
            preset = default_definition(scope)
            self._engine.personas.save(preset.but(sliders=preset.sliders.but(L=STYLE_SLIDER[script.probe])))
        return scope


@contextmanager
def governed_arm(
    settings: Settings, model: ChatModel, persona: str, scripts: Sequence[Script] = ()
) -> Iterator[GovernedArm]:
    """Its corpus is the scripts' documents."""
    with temporary_engine(settings, model) as engine:
        if documents := [Document(text=script.document) for script in scripts if script.document]:
            engine.stores.corpus.add(_COLLECTION, documents)
        yield GovernedArm(engine, persona)


@contextmanager
def temporary_engine(settings: Settings, model: ChatModel) -> Iterator[Engine]:
    """The configured plugins in `enforce`, on temporary stores and with no shared personas."""
    with TemporaryDirectory(prefix="rag-engine-") as folder:
        own = {"policy_mode": "enforce", "rag_data_dir": Path(folder), "rag_corpus_prefix_allow": "", **_NO_SERVERS}
        with Engine(settings.model_copy(update={**own, "rag_personas_dir": None}), model=model) as engine:
            yield engine
