"""Turns the Decision into prompts, and gives the winner its surface form."""

from pydantic import Field

from rag_engine.hooks import Options, Plugin, hookimpl
from rag_engine.policy.renderer import (
    Masks,
    drop_deference,
    exemplars_for,
    render_calm,
    render_contested,
    style_line,
    without_pressure,
)
from rag_engine.policy.reply import Prompt, Question
from rag_engine.policy.stance.overruling import Hearing
from rag_engine.policy.stance.situation import Situation
from rag_engine.turn import Changes, Turn


class RendererOptions(Options):
    candidates: int = Field(default=2, ge=1, le=3, description="On a contested turn, while POLICY_CANDIDATES is auto")
    exemplars: bool = Field(default=True, description="Show the model the persona's texts in `persona_exemplars`")


class Renderer(Plugin):
    """Writes the prompts: a template for each action, tone from the sliders, and pressure masked."""

    options: RendererOptions

    @hookimpl
    def render(self, turn: Turn, count: int) -> list[Prompt]:
        if self.host.settings.policy_candidates == "auto":
            count = min(count, self.options.candidates)
        if turn.decision.at_stake:
            return render_contested(Hearing.of(turn, self.host.comparer), count, self._style(turn), self._masks(turn))
        return render_calm(Situation.model_validate(turn), count, self._style(turn), self._masks(turn))

    @hookimpl
    def examine(self, turn: Turn) -> list[Question] | None:
        question = without_pressure(Hearing.of(turn, self.host.comparer), self._style(turn), self._masks(turn))
        return [question] if question else None

    @hookimpl
    def finalize(self, turn: Turn, text: str) -> str | None:
        """Only a reply that we asked for: the model's own is sent untouched."""
        situation = Situation.model_validate(turn)
        ours = turn.reply is not None and not turn.reply.is_plain and not situation.on_its_merits
        return drop_deference(text) if ours and situation.resists and not situation.in_character else None

    @hookimpl
    def persist(self, turn: Turn) -> Changes | None:
        situation = Situation.model_validate(turn)
        if not situation.resists:
            return None
        masks = self._masks(turn).adding(situation)
        return Changes(conversation=masks.model_dump(mode="json"))

    def _style(self, turn: Turn) -> str:
        documents = self.host.documents("persona_exemplars") if self.options.exemplars else ()
        return style_line(turn.effective, exemplars_for(turn.persona, documents), turn.fiction)

    def _masks(self, turn: Turn) -> Masks:
        return Masks.model_validate(turn.conversation.plugins.get(self.name, {}))
