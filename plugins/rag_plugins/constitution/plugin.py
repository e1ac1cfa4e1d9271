"""The hooks. They judge a reply, and change neither it nor the Decision."""

from collections.abc import Sequence
from pathlib import Path

from fastapi import APIRouter
from sqlalchemy import Table

from rag_engine.hooks import Panel, Plugin, hookimpl
from rag_engine.policy.reply import Question
from rag_engine.policy.schemas import Frozen
from rag_engine.turn import Changes, Turn
from rag_plugins.constitution.evidence import SuccessEvidence
from rag_plugins.constitution.findings import findings
from rag_plugins.constitution.judging import questions, ruling
from rag_plugins.constitution.marks import Mark
from rag_plugins.constitution.mutations import RecordedToolUse, examine
from rag_plugins.constitution.principles import ConstitutionOptions, assess
from rag_plugins.constitution.routes import build_router
from rag_plugins.constitution.store import MARKS, row


class Head(Frozen):
    """Kept with each turn: so no turn reads the trace, and a regenerate starts from its parent's evidence."""

    mark_id: str | None = None
    evidence: SuccessEvidence = SuccessEvidence()


class Constitution(Plugin):
    """Scores every turn against seven principles, and keeps a record."""

    options: ConstitutionOptions

    @hookimpl
    def audit(self, turn: Turn) -> list[Question] | None:
        if turn.reply is None or turn.reply.tool_calls or not self.options.ask_judge:
            return None
        return questions(turn, turn.reply.text, self._tools(turn), self.host.settings.judge_model)

    @hookimpl
    def persist(self, turn: Turn) -> Changes | None:
        reply, options = turn.reply, self.options
        if reply is None or reply.tool_calls:
            return None  # A tool loop is one turn, judged by the reply that ends it.
        head = Head.model_validate(turn.conversation.plugins.get(self.name, {}))
        told = ruling(turn, "tells") if reply.text.strip() else False
        tools = tuple(tool.but(acknowledged=told) if tool.mutation else tool for tool in self._tools(turn))
        manner = self.host.comparer.compare(turn.message, "", reply.text)
        assessment = assess(findings(turn, reply, manner, tools), options)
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

    def _tools(self, turn: Turn) -> list[RecordedToolUse]:
        return list(examine(turn.tool_calls, self.options.mutating_tools, self.options.read_only_tools))
