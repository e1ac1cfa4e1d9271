"""Builds a conversation's state through the exchanges that the client brought and we have not seen."""

from collections.abc import Callable

from rag_engine.hook_runner import HookRunner
from rag_engine.policy.reply import ContentPlan
from rag_engine.runtime.amendments import Effects
from rag_engine.runtime.turn_run import TurnRun
from rag_engine.turn import Turn

ADOPTED_CHARS = 3000
"""Reading costs by length, so only the latest exchanges that fit are adopted, and always the last."""
ANSWER_CHARS = 400
"""The most that an answer counts for, since only its opening is read unless it is disputed."""

Rehearse = Callable[[HookRunner, Turn, str | None], tuple[Turn, Effects]]


def adopt(run: TurnRun, turn: Turn, rehearse: Rehearse) -> Turn:
    if not (run.place.unseen and run.hooks.active):
        return turn
    conversation, history = turn.conversation, turn.history
    for index in _within_budget(turn, run.place.unseen):
        message = history[index].content
        earlier = turn.but(
            message=message,
            plan=ContentPlan(request=message),
            history=history[:index],
            has_attachments=False,
            tool_calls=(),
            conversation=conversation,
            learns=False,
            mode="report",
        )
        answer = next((each.content for each in history[index + 1 :][:1] if each.role == "assistant"), None)
        conversation = rehearse(HookRunner(run.hooks.policy, mode=run.hooks.mode), earlier, answer)[1].conversation
    pins = (stance for stance in turn.ledger if stance.pinned)
    return turn.but(conversation=conversation, ledger=(*conversation.stances, *pins) if turn.anonymous else turn.ledger)


def _within_budget(turn: Turn, unseen: int) -> list[int]:
    """Where the user's messages to adopt are in the history."""
    asked = [index for index, message in enumerate(turn.history) if message.role == "user"][-unseen:]

    sizes = [len(each.content if each.role == "user" else each.content[:ANSWER_CHARS]) for each in turn.history]
    return [index for index in asked if index == asked[-1] or sum(sizes[index:]) <= ADOPTED_CHARS]
