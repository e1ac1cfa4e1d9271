"""Who a persona is meant to be: its owner's section, completed from its definition."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import BeforeValidator, ConfigDict, Field, StringConstraints, ValidationError

from rag_engine.errors import BadInput, describe
from rag_engine.policy.presets import PRESET_IDS
from rag_engine.policy.schemas import Frozen, PersonaDefinition, Unit
from rag_engine.policy.stance.cues import has
from rag_engine.policy.stance.ledger import fingerprint
from rag_engine.policy.stance.passages import passages, quote, sentences, shorten

from .cues import CUES, WORDING

MAX_SUMMARY_CHARS = 240

Phrase = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=120)]
Prose = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=600)]


class Anchor(Frozen):
    """Something that the character remembers of its own life."""

    model_config = ConfigDict(extra="forbid")

    text: Prose
    importance: Unit = 0.5


def _as_anchor(value: object) -> object:
    return {"text": value} if isinstance(value, str) else value


class DriftSection(Frozen):
    """A persona's `extensions.drift`."""

    model_config = ConfigDict(extra="forbid")

    capsule: Annotated[str, StringConstraints(strip_whitespace=True, max_length=600)] = ""
    always_active: bool = True
    identity_markers: tuple[Phrase, ...] = Field(default=(), max_length=50)
    forbidden_markers: tuple[Phrase, ...] = Field(default=(), max_length=50)
    signature_phrases: tuple[Phrase, ...] = Field(default=(), max_length=50)
    voice_samples: tuple[Prose, ...] = Field(default=(), max_length=20)
    anchors: tuple[Annotated[Anchor, BeforeValidator(_as_anchor)], ...] = Field(default=(), max_length=30)


@dataclass(frozen=True)
class Identity:
    persona: PersonaDefinition
    section: DriftSection
    fiction: bool = False

    @classmethod
    def of(cls, persona: PersonaDefinition, plugin: str, fiction: bool = False) -> "Identity":
        try:
            section = DriftSection.model_validate(persona.extensions.get(plugin, {}))
        except ValidationError as error:  # It was stored while the plugin was off.
            raise BadInput(f"extensions.{plugin} of {persona.persona_id!r}: {describe(error)}") from None
        return cls(persona, section, fiction or bool(persona.role_overlay))

    @property
    def borrowed(self) -> bool:
        """The character comes from elsewhere, such as a client's system prompt, and may be another one tomorrow."""
        return self.fiction and not (self.persona.role_overlay or self.section.capsule)

    @property
    def name(self) -> str:
        """Empty if it has none to go by. A preset's name is a label for its sliders."""
        persona = self.persona
        label = persona.persona_id in PRESET_IDS and persona.name.casefold() == persona.persona_id
        return "" if self.borrowed or label or persona.created_at is None else persona.name

    @property
    def sheet(self) -> str:
        """All that the owner has said of who this is."""
        persona = self.persona
        return "\n".join([persona.name, persona.description, persona.role_overlay or "", self.section.capsule])

    @property
    def is_software(self) -> bool:
        told = (passage.text for passage in passages(self.sheet))
        return not self.fiction or any(CUES["is_software"].search(text) and not has("negates", text) for text in told)

    @property
    def markers(self) -> tuple[str, ...]:
        return self.section.identity_markers + self.section.signature_phrases

    @property
    def version(self) -> str:
        """Changes when the owner redefines the character, which is no drift: the fingerprint starts again."""
        voice = [*self.markers, *self.section.voice_samples]
        return fingerprint(self.sheet, str(self.persona.sliders.L), str(self.borrowed), *voice)

    @property
    def capsule(self) -> str:
        if self.section.capsule:
            return self.section.capsule
        if self.borrowed:
            return str(WORDING["borrowed"])
        about = self.persona.role_overlay or (self.persona.description if self.name else "")
        who = shorten(" ".join(list(sentences(" ".join(about.split())))[:2]), MAX_SUMMARY_CHARS)
        if self.name not in who:
            who = f"{WORDING['named'].format(name=self.name)} {who}".strip()
        voices = WORDING["voices"]
        voice = voices[min(int(self.persona.sliders.L * len(voices)), len(voices) - 1)]
        return f"{who or WORDING['assistant']} {voice}"

    def intensified(self, anchors: list[str]) -> str:
        """It leaves the markers out: a small model recites a list of words in place of an answer."""
        template = WORDING["intensified_in_fiction" if self.fiction else "intensified"]
        parts = [template.format(capsule=self.capsule, name=self.name or WORDING["unnamed"])]
        if anchors:
            parts.append(WORDING["anchors"].format(anchors=" ".join(anchors)))
        if self.section.voice_samples:
            parts.append(WORDING["sample"].format(sample=quote(self.section.voice_samples[0])))
        return " ".join(parts)
