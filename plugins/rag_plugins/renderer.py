"""Turns the Decision into prompts, and gives the winner its surface form."""

from pydantic import Field

from rag_engine.hooks import Options, Plugin, hookimpl
from rag_engine.policy.character.hearing import hearing_of
from rag_engine.policy.renderer import (
    Masks,
    drop_deference,
    exemplars_for,
    render_calm,
    render_contested,
    settled_answers,
    style_line,
    without_pressure,
)
from rag_engine.policy.reply import Block, Prompt, Question
from rag_engine.policy.stance.pins import pins_for
from rag_engine.policy.stance.topics import Topics
from rag_engine.turn import Changes, Resolution, Turn


class RendererOptions(Options):
    candidates: int = Field(default=2, ge=1, le=3, description="On a contested turn, while POLICY_CANDIDATES is auto")
    exemplars: bool = Field(default=True, description="Show the model the persona's texts in `persona_exemplars`")


class Renderer(Plugin):
    """Writes the prompts: a template for each action, tone from the sliders, and pressure masked."""

    options: RendererOptions

    @hookimpl
    def resolve(self, turn: Turn) -> Resolution | None:
        """The owner's answer to what the message asks. One in dispute is defended only if the reply leaves it."""
        pins = [stance for stance in turn.ledger if stance.pinned and stance != turn.decision.dispute]
        asked = pins_for(Topics(self.host.embedder, self.host.reader), pins, turn.message) if pins else []
        return Resolution(blocks=(Block(name="pins", text=settled_answers(asked)),)) if asked else None

    @hookimpl
    def style(self, turn: Turn) -> str:
        documents = self.host.documents("persona_exemplars") if self.options.exemplars else ()
        limits = bool(turn.persona.role_overlay and turn.rules) and not any(rule.tools for rule in turn.rules)
        return style_line(turn.effective, exemplars_for(turn.persona, documents), turn.fiction, limits)

    @hookimpl
    def render(self, turn: Turn, count: int) -> list[Prompt]:
        if self.host.settings.policy_candidates == "auto":
            count = min(count, self.options.candidates)
        if turn.decision.at_stake or turn.plain:
            return render_contested(hearing_of(self.host, turn.situation), count, self.style(turn), self._masks(turn))
        return render_calm(turn.situation, count, self.style(turn), self._masks(turn))

    @hookimpl
    def examine(self, turn: Turn) -> list[Question] | None:
        question = without_pressure(hearing_of(self.host, turn.situation), self.style(turn), self._masks(turn))
        return [question] if question else None

    @hookimpl
    def finalize(self, turn: Turn, text: str) -> str | None:
        """Only a reply that we asked for: the model's own is sent untouched."""
        situation = turn.situation
        ours = turn.reply is not None and not turn.reply.is_plain and not situation.on_its_merits
        if not (ours and situation.resists) or situation.in_character:
            return None
        # To be sorry that one must decline is no deference.
        return None if hearing_of(self.host, situation).is_refusal and not situation.withholds else drop_deference(text)

    @hookimpl
    def persist(self, turn: Turn) -> Changes | None:
        situation = turn.situation
        if not situation.resists:
            return None
        masks = self._masks(turn).adding(situation)
        return Changes(conversation=masks.model_dump(mode="json"))

    def _masks(self, turn: Turn) -> Masks:
        return Masks.model_validate(turn.conversation.plugins.get(self.name, {}))
