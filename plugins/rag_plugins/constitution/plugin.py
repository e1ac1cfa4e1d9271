"""The hooks. They judge a reply, and change neither it nor the Decision."""

from collections.abc import Sequence
from pathlib import Path

from fastapi import APIRouter
from sqlalchemy import Table

from rag_engine.hooks import Panel, Plugin, hookimpl
from rag_engine.policy.reply import Candidate, Component
from rag_engine.policy.schemas import Frozen
from rag_engine.turn import Changes, Turn
from rag_plugins.constitution.critique import filler, user_choice
from rag_plugins.constitution.evidence import SuccessEvidence
from rag_plugins.constitution.marks import Mark
from rag_plugins.constitution.mutations import examine
from rag_plugins.constitution.principles import ConstitutionOptions, assess
from rag_plugins.constitution.routes import build_router
from rag_plugins.constitution.store import MARKS, row

CHOICE_MESSAGES = 6
"""How many earlier messages are searched for the user's choices."""


class Head(Frozen):
    """Kept with each turn: so no turn reads the trace, and a regenerate starts from its parent's evidence."""

    mark_id: str | None = None
    evidence: SuccessEvidence = SuccessEvidence()


class Constitution(Plugin):
    """Scores every turn against seven principles, and keeps a record."""

    options: ConstitutionOptions

    @hookimpl
    def score(self, turn: Turn, candidate: Candidate) -> dict[str, Component]:
        # A character may contradict the user, and so may a persona that is holding its ground.
        free_to_differ = turn.fiction or turn.decision.contested
        earlier = [past.content for past in turn.history[-CHOICE_MESSAGES:] if past.role == "user"]
        messages = [] if free_to_differ else [*earlier, turn.message]
        return {"filler": filler(candidate.text), "user_choice": user_choice(messages, candidate.text)}

    @hookimpl
    def persist(self, turn: Turn) -> Changes | None:
        reply, options = turn.reply, self.options
        if reply is None or reply.tool_calls:
            return None  # A tool loop is one turn, judged by the reply that ends it.
        head = Head.model_validate(turn.conversation.plugins.get(self.name, {}))
        tools = tuple(
            examine(turn.tool_calls, turn.message, reply.text, options.mutating_tools, options.read_only_tools)
        )
        assessment = assess(reply, tools, turn.context_used, options)
        evidence = head.evidence.after(assessment.success)
        mark = Mark(
            id=turn.id,
            parent_id=head.mark_id,
            turn=evidence.turns,
            created_at=turn.now,
            message=turn.message,
            reply=reply.text,
            reasoning=reply.reasoning,
            action_class=turn.decision.action_class,
            tools=tools,
            assessment=assessment,
            evidence=evidence,
        )
        return Changes(
            notes={**assessment.model_dump(mode="json"), **mark.model_dump(mode="json", include={"turn", "evidence"})},
            conversation=Head(mark_id=mark.id, evidence=evidence).model_dump(mode="json"),
            rows=() if turn.anonymous else (row(mark),),
        )

    @hookimpl
    def register_tables(self) -> Sequence[Table]:
        return (MARKS,)

    @hookimpl
    def register_routes(self) -> APIRouter:
        return build_router(self.host)

    @hookimpl
    def register_panel(self) -> Panel:
        return Panel(title="Constitution", script=Path(__file__).with_name("panel.js"))
