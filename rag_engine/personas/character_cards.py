"""Turns a character card into a persona, and a persona into a card."""

import textwrap
from collections.abc import Iterable

from pydantic import Field, ValidationError

from rag_engine.errors import BadInput, TooLarge, describe
from rag_engine.personas.card_format import MAX_CARD_BYTES, CharacterCard, with_fields
from rag_engine.personas.card_lorebook import Lorebook
from rag_engine.personas.card_macros import expand, with_names
from rag_engine.personas.limit_drafts import draft_limits
from rag_engine.policy.schemas import Frozen, JsonObject, PersonaDefinition, PinnedAnswer, Rules, Scope, Sliders
from rag_engine.size_limits import MAX_ID_CHARS, MAX_MESSAGE_CHARS

SECTION = "character_card"
"""The section of a persona's `extensions` that keeps the card it came from."""
OUR_KEY = "rag_engine"
"""Our key in a card's `extensions`."""
SUMMARY_CHARS = 160

LAST_WORD = "post_history_instructions"
HEADINGS = {
    "system_prompt": "",
    "description": "",
    "personality": "Personality: ",
    "scenario": "Scenario: ",
    "mes_example": "Example dialogue:\n",
    LAST_WORD: "In every reply: ",
}
"""The fields of the role overlay, in their order."""
GREETING = "The scene opened with:\n"


class Ours(Frozen):
    """What a card has no field for."""

    sliders: Sliders = Sliders()
    description: str | None = None
    instructions: str = ""
    rules: Rules = ()
    pins: tuple[PinnedAnswer, ...] = ()
    role_play: bool = True
    collections: tuple[str, ...] | None = None
    extensions: dict[str, JsonObject] = Field(default_factory=dict)


def to_persona(card: CharacterCard, scope: Scope) -> PersonaDefinition:
    overlay = _checked_overlay(card)
    try:
        ours = Ours.model_validate(card.section("extensions").get(OUR_KEY) or {})
    except ValidationError as error:
        raise BadInput(f"the card is broken: in extensions.{OUR_KEY}, {describe(error)}") from error
    theirs = {key: value for key, value in card.section("extensions").items() if key != OUR_KEY}
    kept = card.but(data=card.data | {"extensions": theirs})
    return PersonaDefinition(
        user_id=scope.user_id,
        persona_id=scope.persona_id,
        name=card.text("name").strip(),
        description=_summary(card) if ours.description is None else ours.description,
        sliders=ours.sliders,
        instructions=ours.instructions,
        rules=ours.rules if "rules" in ours.model_fields_set or not ours.role_play else draft_limits(stated(card)),
        pins=ours.pins,
        role_overlay=overlay if ours.role_play else None,
        collections=ours.collections,
        extensions=ours.extensions | {SECTION: kept.model_dump(mode="json", exclude_none=True)},
    )


def current_card(persona: PersonaDefinition) -> CharacterCard:
    """The card that the persona came from, with what has been changed in its name and role overlay since."""
    try:
        card = CharacterCard.model_validate(persona.extensions.get(SECTION, {}))
    except ValidationError as error:
        raise BadInput(f"extensions.{SECTION}: {describe(error)}") from error
    edits = _edits(card, persona.role_overlay or persona.description)
    return card.but(data=card.data | edits | {"name": persona.name})


def to_card(persona: PersonaDefinition) -> CharacterCard:
    card = current_card(persona)
    ours = Ours(
        sliders=persona.sliders,
        description=persona.description,
        instructions=persona.instructions,
        rules=persona.rules,
        pins=persona.pins,
        role_play=bool(persona.role_overlay),
        collections=persona.collections,
        extensions={plugin: section for plugin, section in persona.extensions.items() if plugin != SECTION},
    )
    extensions = card.section("extensions") | {OUR_KEY: ours.model_dump(mode="json")}
    return card.but(data=card.data | {"extensions": extensions})


class CardEdit(Frozen):
    data: JsonObject = Field(default_factory=dict, description="The card's fields to change. null removes one")
    user_name: str | None = Field(default=None, max_length=MAX_ID_CHARS, description="What {{user}} stands for")

    def applied_to(self, persona: PersonaDefinition) -> PersonaDefinition:
        """The role overlay is written again from the fields."""
        card = with_fields(current_card(persona), self.data)
        card = card if self.user_name is None else card.but(user_name=self.user_name)
        return persona.but(
            name=card.text("name").strip(),
            role_overlay=_checked_overlay(card),
            extensions=persona.extensions | {SECTION: card.model_dump(mode="json", exclude_none=True)},
        )


def passage(card: CharacterCard, field: str) -> str:
    """A field's part of the role overlay."""
    text = with_names(card, card.text(field))
    return text and HEADINGS[field] + text


def stated(card: CharacterCard) -> str:
    """What the card says of its character, without the example dialogue."""
    fields = (with_names(card, card.text(field)) for field in HEADINGS if field != "mes_example")
    return expand("\n".join(fields), "")[0]


def without(overlay: str, passages: Iterable[str]) -> str:
    rest = f"\n\n{overlay}\n\n"
    for text in filter(None, passages):
        rest = "\n\n".join(rest.rsplit(f"\n\n{text}\n\n", 1))
    return rest.strip()


def sheet_of(card: CharacterCard, overlay: str) -> str:
    """An overlay that 0.1.0 stored has the greeting and the constant lore in it, which are now added for each turn."""
    if overlay == _overlay(card):
        return overlay
    entries = card.section("character_book").get("entries")
    lore = [
        with_names(card, content)
        for entry in (entries if isinstance(entries, list) else [])
        if isinstance(entry, dict) and entry.get("constant") and entry.get("enabled", True)
        if isinstance(content := entry.get("content"), str)
    ]
    return without(overlay, [GREETING + with_names(card, card.text("first_mes")), *lore])


def _overlay(card: CharacterCard) -> str:
    """Never empty: a card with nothing but a greeting or lore is still a character."""
    return "\n\n".join(filter(None, (passage(card, field) for field in HEADINGS))) or "Stay in character."


def _checked_overlay(card: CharacterCard) -> str:
    if max(len(card.text("name").strip()), len(card.text("nickname"))) > MAX_ID_CHARS:
        raise TooLarge(f"the card's name is too long: it may have {MAX_ID_CHARS} characters")
    try:
        Lorebook.model_validate(card.data.get("character_book") or {})
    except ValidationError as error:
        raise BadInput(f"the card is broken: in character_book, {describe(error)}") from error
    overlay = _overlay(card)
    if len(with_names(card, str(card.data))) > 2 * MAX_CARD_BYTES:
        raise TooLarge(f"the card is too large: with its names filled in, it is over {2 * MAX_CARD_BYTES >> 20} MB")
    if len(overlay) + len(with_names(card, card.text("first_mes"))) > MAX_MESSAGE_CHARS:
        raise TooLarge(f"the card is too large: its prompt text may have {MAX_MESSAGE_CHARS:,} characters")
    return overlay


def _summary(card: CharacterCard) -> str:
    opening = expand(with_names(card, card.text("description") or card.text("personality")), "")[0]
    return textwrap.shorten(opening[: 2 * SUMMARY_CHARS], SUMMARY_CHARS, placeholder="…")


def _edits(card: CharacterCard, overlay: str) -> JsonObject:
    """The fields to change so that the card says what the overlay now says.

    A field whose passage still stands in the overlay is kept as its author wrote it. The rest is the description.
    """
    sheet = sheet_of(card, overlay)
    if sheet == _overlay(card):
        return {}
    passages = {field: text for field in HEADINGS if field != "description" and (text := passage(card, field))}
    edits: JsonObject = {field: "" for field, text in passages.items() if without(sheet, [text]) == sheet.strip()}
    rest = without(sheet, passages.values())
    return edits if rest == passage(card, "description") else edits | {"description": rest}
