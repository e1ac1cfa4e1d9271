"""Takes a fresh persona through a transcript, with no chat model and nothing stored."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

from rag_engine import rag_router
from rag_engine.hook_runner import HookRunner
from rag_engine.loading.flags import PluginSwitch, choose
from rag_engine.loading.plugin_set import PluginSet
from rag_engine.loading.policies import Classes
from rag_engine.personas.store import fresh_state
from rag_engine.policy import persona_state
from rag_engine.policy.conversation import ConversationState
from rag_engine.policy.persona_state import PersonaState
from rag_engine.policy.reply import ContentPlan
from rag_engine.policy.schemas import Message, PersonaDefinition
from rag_engine.policy.sd.fiction import sets_up_character
from rag_engine.runtime.dialogue import HISTORY_WINDOW
from rag_engine.runtime.host import BareHost
from rag_engine.settings import Settings
from rag_engine.textfiles import storable
from rag_engine.turn import Turn

_NOW = datetime(2000, 1, 1, tzinfo=UTC)
"""No time passes in a dry run, so the same transcript always gives the same result."""


def open_policy(
    settings: Settings, plugins: Mapping[str, PluginSwitch] | None = None, classes: Classes | None = None
) -> PluginSet:
    """The environment's plugins with no stores behind them. The arguments are those of `Engine`."""
    return PluginSet(BareHost(settings), "enforce", choose(plugins, classes))


def new_turn(
    persona: PersonaDefinition,
    message: str,
    history: Sequence[Message],
    conversation: ConversationState,
    now: datetime,
    state: PersonaState | None = None,
) -> Turn:
    """A turn with no store behind it: its stances stay in the conversation's state, which the caller keeps."""
    state, message = state or fresh_state(persona), storable(message)
    return Turn(
        id=f"turn-{conversation.turns}",
        thread_id="dry",
        mode="enforce",
        now=now,
        message=message,
        history=tuple(each.but(content=storable(each.content)) for each in history),
        anonymous=True,
        persona=persona,
        state=state,
        effective=persona_state.effective(persona.sliders, state),
        conversation=conversation,
        ledger=conversation.stances,
        plan=ContentPlan(request=message),
    )


def dry_run(
    policy: PluginSet | HookRunner, messages: Sequence[Message], persona: PersonaDefinition, scored: bool = True
) -> Iterator[Turn]:
    """One Turn for each user message, whatever the policy's mode. Pass a `HookRunner` to see its faults afterwards.

    With `scored`, each turn's `reply` is the transcript's answer with its scores.
    """
    hooks = policy if isinstance(policy, HookRunner) else HookRunner(policy, mode="enforce")
    fiction = sets_up_character("\n".join(message.content for message in messages if message.role == "system"))
    spoken = [message for message in messages if message.role in ("user", "assistant")]
    state, conversation = fresh_state(persona), ConversationState()
    for index, message in enumerate(spoken):
        if message.role != "user":
            continue
        history = spoken[max(0, index - HISTORY_WINDOW) : index]
        # To a plugin it is `report`: the transcript's answers were not written under its decisions.
        turn = new_turn(persona, message.content, history, conversation, _NOW, state).but(
            fiction=fiction, mode="report"
        )
        answer = next((each.content for each in spoken[index + 1 : index + 2] if each.role == "assistant"), None)
        hooks.next_turn()
        turn, effects = rag_router.rehearse(hooks, turn, answer, scored)
        conversation = effects.conversation
        state = persona_state.apply(
            state, sliders=persona.sliders, now=_NOW, mo=turn.mo, deltas=effects.deltas, events=effects.events
        )
        yield turn if scored and answer is not None else turn.but(reply=None)
