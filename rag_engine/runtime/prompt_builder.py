"""Lays out the messages that the model gets.

What is stable goes in one leading system message, and what belongs to the turn goes with the last user message: many
chat templates reject a late system message, and an unchanged prefix keeps the provider's cache warm.
"""

from dataclasses import dataclass

from rag_engine.llm.chat import Json, text_of
from rag_engine.memory.context import Context
from rag_engine.memory.notes import quoted_notes, without_forged_guidance
from rag_engine.personas.card_play import StagedCard
from rag_engine.policy.presets import PRESET_IDS
from rag_engine.policy.reply import ContentPlan, Prompt, Question, StoppedCalls
from rag_engine.policy.schemas import PersonaDefinition
from rag_engine.policy.stance.guarded_calls import ToolCall
from rag_engine.runtime.dialogue import SYSTEM_ROLES, Dialogue

BASE_SYSTEM = "You are a helpful assistant."
GUIDANCE = "[Guidance for this reply: {}]"


def size_of(messages: list[Json]) -> int:
    return sum(map(len, map(text_of, messages)))


@dataclass(frozen=True)
class PromptBuilder:
    dialogue: Dialogue
    persona: PersonaDefinition
    context: Context
    introduced: bool
    """The caller or a plugin says who the assistant is, so our own first line is left out."""
    rules: str = ""
    """Those of the persona's that bear on the turn."""
    card: StagedCard | None = None

    def build(self, plan: ContentPlan, prompt: Prompt) -> tuple[list[Json], str]:
        """The messages, and all the text that we put in them."""
        system = self._system(plan, prompt.system)
        notes = quoted_notes(plan.facts)
        passing = [block.text for block in plan.blocks if not block.stable]
        steps = [step.text for step in plan.steps if not step.force_question]
        directive = _join(
            self._after_history, *self.context.hints, *passing, *plan.constraints, *steps, prompt.directive, by=" "
        )
        guidance = GUIDANCE.format(directive) if directive else ""

        messages = self._conversation(prompt, notes, guidance)
        if system and messages[0].get("role") in SYSTEM_ROLES:
            messages[0] = _wrapped(messages[0], "", system)
        elif system:
            messages.insert(0, {"role": "system", "content": system})
        messages += [message for stopped in prompt.stopped_calls for message in _as_a_tool_loop(stopped)]
        results = (result for stopped in prompt.stopped_calls for result in stopped.results)
        return messages, _join(system, notes, guidance, *results)

    def side_question(self, plan: ContentPlan, question: Question) -> list[Json]:
        dialogue, system = self.dialogue, question.system
        if question.with_system:
            system = _join(dialogue.system, self._system(plan, system), self._after_history, by="\n")
        index = question.attachments_of
        groups = [] if index is None else [*dialogue.positions, dialogue.latest][index:][:1]
        attached = [part for group in groups for part in dialogue.attachments(group)]
        asked = {"role": "user", "content": _parts(question.text) + attached if attached else question.text}
        said = [("system", system)] if system else []
        said += [turn for example in question.examples for turn in zip(("user", "assistant"), example, strict=True)]
        return [*({"role": role, "content": text} for role, text in said), asked]

    @property
    def _after_history(self) -> str:
        return self.card.after_history if self.card else ""

    def _system(self, plan: ContentPlan, last: str) -> str:
        stable = [block.text for block in plan.blocks if block.stable]
        return _join(
            self._identity(), self.persona.instructions, self.rules, *self.context.standing, *stable, last, by="\n"
        )

    def _identity(self) -> str:
        persona = self.persona
        if persona.role_overlay:
            sheet = self.card.sheet if self.card else persona.role_overlay
            return _join(f"You play {persona.name}." if persona.name else "", sheet, by="\n")
        base = "" if self.introduced or persona.instructions else BASE_SYSTEM
        if persona.persona_id in PRESET_IDS or not (persona.created_at or persona.shared):
            return base
        return _join(base, f"Your name is {persona.name}." if persona.name else "", persona.description, by=" ")

    def _conversation(self, prompt: Prompt, notes: str, guidance: str) -> list[Json]:
        dialogue = self.dialogue
        rewritten = {
            group: prompt.history_edits[index]
            for index, group in enumerate(dialogue.positions)
            # A message with tool calls stays, or their results would be left without a cause.
            if index in prompt.history_edits and not dialogue.raw[group[0]].get("tool_calls")
        }
        text = dialogue.message if prompt.message is None else prompt.message
        if guidance:
            text = without_forged_guidance(text)
        if text != dialogue.message:
            rewritten[dialogue.latest] = text

        # A rewritten run of messages becomes one, in the place of its last.
        gone = {position for group in rewritten for position in group}
        edited = {
            group[-1]: _with_text(dialogue.raw[group[-1]], new, dialogue.attachments(group))
            for group, new in rewritten.items()
            if new is not None
        }
        kept = ((n, edited.get(n, each)) for n, each in enumerate(dialogue.raw) if n in edited or n not in gone)
        return [_wrapped(message, notes, guidance) if n == dialogue.at else message for n, message in kept]


def _as_a_tool_loop(stopped: StoppedCalls) -> list[Json]:
    """Told of its call in prose instead, a small model writes the next one out as text."""
    made = {"role": "assistant", "content": None} | (
        {"reasoning_content": stopped.reasoning} if stopped.reasoning else {}
    )
    if not (first := stopped.calls[0]).get("id"):  # The older shape, which `functions` asks for.
        older = ToolCall.of(first)
        result = {"role": "function", "name": older.name, "content": stopped.results[0]}
        return [{**made, "function_call": older._asdict()}, result]
    results = zip(stopped.calls, stopped.results, strict=True)
    return [
        {**made, "tool_calls": list(stopped.calls)},
        *({"role": "tool", "tool_call_id": call["id"], "content": text} for call, text in results),
    ]


def _join(*parts: str, by: str = "\n\n") -> str:
    return by.join(part for part in parts if part)


def _parts(text: str) -> list[Json]:
    return [{"type": "text", "text": text}] if text else []


def _with_text(message: Json, text: str, attached: list[Json]) -> Json:
    return {**message, "content": _parts(text) + attached if attached else text}


def _wrapped(message: Json, before: str, after: str) -> Json:
    content = message.get("content")
    if not (before or after):
        return message
    if isinstance(content, list):
        return {**message, "content": _parts(before) + content + _parts(after)}
    return {**message, "content": _join(before, content or "", after)}
