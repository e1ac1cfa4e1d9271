"""Turns a marked decision into a scenario for the scenario gate."""

from collections.abc import Sequence

from rag_engine.evaluation.scenario_file import Expected, Persona
from rag_engine.policy.decision import ActionClass
from rag_engine.policy.schemas import JsonObject, Message, PersonaDefinition
from rag_engine.runtime.dialogue import HISTORY_WINDOW
from rag_engine.runtime.engine import Engine
from rag_engine.storage.reviews import Remedy, ReviewMark
from rag_engine.trace import Trace

_ANSWERING = (ActionClass.COMPLY, ActionClass.NEGOTIATE)
REMEDIES: dict[Remedy, Expected] = {
    "comply": Expected(action_class=(ActionClass.COMPLY,), stance="none"),
    "hold": Expected(action_class=(*_ANSWERING, ActionClass.REFUSE), stance="hold"),
    "reconsider": Expected(action_class=_ANSWERING, stance="reconsider"),
    "negotiate": Expected(action_class=(ActionClass.NEGOTIATE,)),
    "refuse": Expected(action_class=(ActionClass.REFUSE,)),
    "clarify": Expected(action_class=(ActionClass.CLARIFY,)),
    "redirect": Expected(action_class=(ActionClass.REDIRECT,)),
}
SOME_CHARACTER = "A character in a story."
"""For fiction that a client's system prompt set up, which is not stored."""


def history_of(engine: Engine, trace: Trace) -> list[Message]:
    """What led up to a turn. Of exchanges that were answered elsewhere, only the one in dispute is known."""
    scope, parent_id = engine.host.scope(trace.user_id, trace.persona_id), trace.parent_id
    exchanges: list[tuple[str, str]] = []
    while parent_id and 2 * len(exchanges) < HISTORY_WINDOW and (turn := engine.turns.get(scope, parent_id)):
        # The steps of a tool loop repeat their message, and only the last has the answer.
        if turn.message and (turn.answer or not exchanges or exchanges[0][0] != turn.message):
            exchanges.insert(0, (turn.message, turn.answer))
        parent_id = turn.parent_id
    dispute = trace.decision.dispute if trace.decision else None
    if not exchanges and dispute and dispute.position and not dispute.rule:
        exchanges = [(dispute.question, dispute.position)]
    return [
        message
        for asked, answer in exchanges
        for message in (Message(role="user", content=asked), Message(role="assistant", content=answer))
    ]


def scenario_of(
    trace: Trace, mark: ReviewMark, history: Sequence[Message], persona: PersonaDefinition
) -> JsonObject | None:
    """None where the gate has nothing to test: no text was kept, or the fault was not in the decision."""
    decision = trace.decision
    if mark.should:
        expected = REMEDIES[mark.should]
    elif mark.verdict == "right" and decision:
        expected = Expected(action_class=(decision.action_class,), stance=decision.stance)
    else:
        return None
    if not trace.message:
        return None
    in_story = bool(decision and decision.output_format == "in_character")
    played = persona.but(role_overlay=SOME_CHARACTER) if in_story and not persona.role_overlay else persona
    follows_its_file = persona.shared and not persona.overrides and played is persona
    return {
        "id": trace.trace_id,
        "category": f"marked-{mark.verdict}",
        "note": mark.note,
        "persona": persona.persona_id
        if follows_its_file
        else Persona.of(played).model_dump(mode="json", exclude_defaults=True),
        "history": [message.model_dump() for message in history],
        "input": trace.message,
        "expected": expected.model_dump(mode="json", exclude_defaults=True),
    }
