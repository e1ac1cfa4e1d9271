"""What the policy would do, without a model call and without storing anything."""

from collections import deque
from typing import Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field, field_validator

from rag_engine import rag_router
from rag_engine.api.deps import EngineDep, Text
from rag_engine.api.key_scopes import CHAT
from rag_engine.dry_run import dry_run
from rag_engine.errors import PolicyUnavailable
from rag_engine.hook_runner import HookRunner
from rag_engine.llm.chat import Json, text_of
from rag_engine.policy.presets import default_definition
from rag_engine.policy.reply import Candidate
from rag_engine.policy.schemas import Message, Scope, Sliders
from rag_engine.runtime.engine import Engine
from rag_engine.size_limits import MAX_HISTORY_MESSAGES
from rag_engine.trace import ScoredCandidate
from rag_engine.turn import Turn

MAX_CANDIDATES_TO_SCORE = 16

router = APIRouter(prefix="/policy", tags=["policy"])


class PolicyMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: Text

    @field_validator("content", mode="before")
    @classmethod
    def _as_text(cls, content: Any) -> Any:
        return text_of({"content": content}) if content is None or isinstance(content, list) else content


class EvaluateBody(BaseModel):
    messages: list[PolicyMessage] = Field(max_length=MAX_HISTORY_MESSAGES)
    sliders: Sliders | None = None
    role_overlay: Text | None = None

    @field_validator("messages")
    @classmethod
    def _has_a_user(cls, messages: list[PolicyMessage]) -> list[PolicyMessage]:
        if all(message.role != "user" for message in messages):
            raise ValueError("there is no user message")
        return messages


class ScoreBody(EvaluateBody):
    candidates: list[Text] = Field(min_length=1, max_length=MAX_CANDIDATES_TO_SCORE)


@router.post("/evaluate", openapi_extra=CHAT)
def evaluate(body: EvaluateBody, engine: EngineDep) -> Json:
    hooks, turn = _last_turn(engine, body)
    return {
        "sd_features": turn.reading.features,
        "evidence": turn.reading.evidence,
        "mo": turn.mo,
        "events": turn.reading.events,
        "decision": turn.decision,
        "errors": hooks.faults,
    }


@router.post("/score", openapi_extra=CHAT)
def score(body: ScoreBody, engine: EngineDep) -> Json:
    hooks, turn = _last_turn(engine, body)
    turn = turn.but(review=True, decision=turn.decision.but(needs_check=turn.decision.stance_change_allowed))
    candidates = [rag_router.score(hooks, turn, Candidate(text=text)) for text in body.candidates]
    selection = rag_router.select(hooks, turn, candidates)
    return {
        "decision": turn.decision,
        "selected": selection.index,
        "fallback": selection.fallback or None,
        "candidates": [ScoredCandidate.of(candidate) for candidate in candidates],
        "errors": hooks.faults,
    }


def _last_turn(engine: Engine, body: EvaluateBody) -> tuple[HookRunner, Turn]:
    persona = default_definition(Scope(user_id=""))
    persona = persona.but(sliders=body.sliders or persona.sliders, role_overlay=body.role_overlay)
    messages = [Message(role="system" if m.role == "developer" else m.role, content=m.content) for m in body.messages]
    hooks = HookRunner(engine.policy, mode="enforce")
    turn = deque(dry_run(hooks, messages, persona, scored=False), maxlen=1)[0]
    if hooks.degraded:
        fault = hooks.faults[-1]
        raise PolicyUnavailable(f"plugin {fault.plugin} failed in {fault.hook}: {fault.error}")
    return hooks, turn
