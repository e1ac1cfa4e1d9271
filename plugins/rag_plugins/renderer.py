"""Turns the Decision into prompts, and gives the winner its surface form."""

from pydantic import Field

from rag_engine.hooks import Options, Plugin, hookimpl
from rag_engine.policy.renderer import Masks, exemplars_for, render, style_line
from rag_engine.policy.reply import Prompt
from rag_engine.policy.stance.situation import Situation
from rag_engine.policy.stance.surface import final_pass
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
        documents = self.host.documents("persona_exemplars") if self.options.exemplars else ()
        system = style_line(turn.effective, exemplars_for(turn.persona, documents), turn.fiction)
        return render(Situation.model_validate(turn), count, system, self._masks(turn))

    @hookimpl
    def finalize(self, turn: Turn, text: str) -> str:
        return final_pass(Situation.model_validate(turn), text)

    @hookimpl
    def persist(self, turn: Turn) -> Changes | None:
        situation = Situation.model_validate(turn)
        if not situation.resists:
            return None
        masks = self._masks(turn).adding(situation)
        return Changes(conversation=masks.model_dump(mode="json"))

    def _masks(self, turn: Turn) -> Masks:
        return Masks.model_validate(turn.conversation.plugins.get(self.name, {}))
