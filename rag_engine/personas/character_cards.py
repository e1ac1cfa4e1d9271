"""Turns a character card into a persona, and a persona into a card."""

import re
import textwrap
import unicodedata
from collections.abc import Collection
from itertools import count

from pydantic import Field, ValidationError

from rag_engine.errors import BadInput, TooLarge, describe
from rag_engine.limits import MAX_ID_CHARS, MAX_MESSAGE_CHARS
from rag_engine.personas.card_format import CharacterCard
from rag_engine.policy.schemas import Frozen, JsonObject, PersonaDefinition, Scope, Sliders

SECTION = "character_card"
"""The section of a persona's `extensions` that keeps the card it came from."""
OUR_KEY = "rag_engine"
"""Our key in a card's `extensions`."""
SUMMARY_CHARS = 160
SLUG_CHARS = 48

HEADINGS = {
    "system_prompt": "",
    "description": "",
    "personality": "Personality: ",
    "scenario": "Scenario: ",
    "mes_example": "Example dialogue:\n",
    "first_mes": "The scene opened with:\n",
    "post_history_instructions": "In every reply: ",
}
"""The only fields that reach a prompt, in their order in the role overlay."""
MACRO = re.compile(r"\{\{\s*(char|user|original)\s*\}\}|<(bot|char|user|start)>|\{\{(?://|comment:)[^{}]*\}\}", re.I)


class Ours(Frozen):
    """What a card has no field for."""

    sliders: Sliders = Sliders()
    description: str | None = None
    role_play: bool = True
    collections: tuple[str, ...] | None = None
    extensions: dict[str, JsonObject] = Field(default_factory=dict)


def to_persona(card: CharacterCard, scope: Scope) -> PersonaDefinition:
    name = card.text("name").strip()
    if max(len(name), len(card.text("nickname"))) > MAX_ID_CHARS:
        raise TooLarge(f"the card's name is too long: it may have {MAX_ID_CHARS} characters")
    try:
        ours = Ours.model_validate(card.section("extensions").get(OUR_KEY) or {})
    except ValidationError as error:
        raise BadInput(f"the card is broken: in extensions.{OUR_KEY}, {describe(error)}") from error
    overlay = _overlay(card)
    if len(overlay) > MAX_MESSAGE_CHARS:
        raise TooLarge(f"the card is too large: its prompt text may have {MAX_MESSAGE_CHARS:,} characters")
    theirs = {key: value for key, value in card.section("extensions").items() if key != OUR_KEY}
    kept = card.but(data=card.data | {"extensions": theirs})
    return PersonaDefinition(
        user_id=scope.user_id,
        persona_id=scope.persona_id,
        name=name,
        description=_summary(card) if ours.description is None else ours.description,
        sliders=ours.sliders,
        role_overlay=overlay if overlay and ours.role_play else None,
        collections=ours.collections,
        extensions=ours.extensions | {SECTION: kept.model_dump(mode="json", exclude_none=True)},
    )


def to_card(persona: PersonaDefinition) -> CharacterCard:
    try:
        card = CharacterCard.model_validate(persona.extensions.get(SECTION, {}))
    except ValidationError as error:
        raise BadInput(f"cannot export: in extensions.{SECTION}, {describe(error)}") from error
    ours = Ours(
        sliders=persona.sliders,
        description=persona.description,
        role_play=bool(persona.role_overlay),
        collections=persona.collections,
        extensions={plugin: section for plugin, section in persona.extensions.items() if plugin != SECTION},
    )
    extensions = card.section("extensions") | {OUR_KEY: ours.model_dump(mode="json")}
    edits = _edits(card, persona.role_overlay or persona.description)
    return card.but(data=card.data | edits | {"name": persona.name, "extensions": extensions})


def free_id(name: str, taken: Collection[str]) -> str:
    """An id made from the name, numbered if need be, so that an import replaces nobody."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    slug = "-".join(re.findall(r"[a-z0-9]+", plain))[:SLUG_CHARS].rstrip("-") or "character"
    candidates = (slug if number == 1 else f"{slug}-{number}" for number in count(1))
    return next(candidate for candidate in candidates if candidate not in taken)


def _fill(card: CharacterCard, text: str) -> str:
    """One pass, so that a name that looks like a macro stays a name."""
    character = card.text("nickname").strip() or card.text("name").strip() or "the character"
    # {{original}} stands for the host's own prompt, which is sent in any case.
    values = {"char": character, "bot": character, "user": "User"}
    return MACRO.sub(lambda macro: values.get((macro[1] or macro[2] or "").lower(), ""), text).strip()


def _passages(card: CharacterCard) -> dict[str, str]:
    """Each field's part of the role overlay."""
    filled = {field: _fill(card, card.text(field)) for field in HEADINGS}
    return {field: HEADINGS[field] + text for field, text in filled.items() if text}


def _lore(card: CharacterCard) -> list[str]:
    """The lorebook's constant entries. Those that wait for a keyword are kept for export, and not used."""
    entries = card.section("character_book").get("entries")
    return [
        _fill(card, content)
        for entry in (entries if isinstance(entries, list) else [])
        if isinstance(entry, dict) and entry.get("constant") and entry.get("enabled", True)
        if isinstance(content := entry.get("content"), str)
    ]


def _overlay(card: CharacterCard) -> str:
    return "\n\n".join(filter(None, [*_passages(card).values(), *_lore(card)]))


def _summary(card: CharacterCard) -> str:
    opening = _fill(card, card.text("description") or card.text("personality"))[: 2 * SUMMARY_CHARS]
    return textwrap.shorten(opening, SUMMARY_CHARS, placeholder="…")


def _edits(card: CharacterCard, overlay: str) -> JsonObject:
    """The fields to change so that the card says what the overlay now says.

    A field whose passage still stands in the overlay is kept as its author wrote it. The rest is the description.
    """
    if overlay == _overlay(card):
        return {}
    passages = {field: text for field, text in _passages(card).items() if field != "description"}
    rest = f"\n\n{overlay}\n\n"
    edits: JsonObject = {field: "" for field, text in passages.items() if f"\n\n{text}\n\n" not in rest}
    for text in [*passages.values(), *_lore(card)]:
        rest = rest.replace(f"\n\n{text}\n\n", "\n\n", 1)
    return edits | {"description": rest.strip()}
