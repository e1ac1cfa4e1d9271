"""What a character card adds to a conversation: its greetings, its sheet, and the lore that applies."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from uuid import uuid4

from pydantic import ValidationError

from rag_engine.errors import BadInput
from rag_engine.personas.card_format import CharacterCard
from rag_engine.personas.card_lorebook import Lorebook, LoreEntry, called_up
from rag_engine.personas.card_macros import expand, with_names
from rag_engine.personas.character_cards import GREETING, LAST_WORD, SECTION, passage, sheet_of, without
from rag_engine.policy.schemas import Message, PersonaDefinition


@dataclass(frozen=True)
class StagedCard:
    sheet: str
    """In place of the role overlay."""
    after_history: str = ""


def played_card(persona: PersonaDefinition) -> CharacterCard | None:
    """The card of a persona that plays one. An owner can write anything in `extensions`, and no turn fails for it."""
    try:
        return CharacterCard.model_validate(persona.extensions.get(SECTION)) if persona.role_overlay else None
    except ValidationError:
        return None


def greetings(persona: PersonaDefinition) -> list[str]:
    """`first_mes`, and then its alternatives."""
    card = played_card(persona)
    return [text for each in _greetings(card) if (text := expand(each, uuid4().hex)[0])] if card else []


def choose_greeting(persona: PersonaDefinition, wanted: int | str | None) -> str | None:
    """By its number, or a text of the caller's own, or else the first."""
    if isinstance(wanted, str):
        return wanted.strip() or None
    offered = greetings(persona)
    if wanted is not None and wanted not in range(len(offered)):
        raise BadInput(f"greeting: persona {persona.persona_id} has {len(offered)}, which are numbered from 0")
    return offered[wanted or 0] if offered else None


def stage(
    persona: PersonaDefinition,
    card: CharacterCard,
    messages: Sequence[Message],
    replies: int,
    greeting: str | None,
    conversation: str,
) -> StagedCard:
    """`greeting` is what the thread opened with. Without one, `first_mes` sets the scene, unless the client's does."""
    expanded = partial(expand, conversation=conversation)
    if greeting is None and messages[0].role != "assistant":
        greeting = expanded(next(iter(_greetings(card)), ""))[0]
    if greeting:
        messages, replies = [Message(role="assistant", content=greeting), *messages], replies + 1
    lore = called_up(_lorebook(card), messages, replies, partial(with_names, card), expanded)
    sheet, last_word = sheet_of(card, persona.role_overlay or ""), passage(card, LAST_WORD)
    rest = without(sheet, [last_word])
    parts = [
        *(each.text for each in lore if each.entry.leads),
        expanded(rest)[0],
        *(each.text for each in lore if not each.entry.leads),
        # Not a message of its own: many chat templates refuse a conversation that the assistant begins.
        greeting and GREETING + greeting,
    ]
    after_history = expanded(with_names(card, card.text(LAST_WORD)))[0] if rest != sheet else ""
    return StagedCard("\n\n".join(filter(None, parts)), after_history)


def _greetings(card: CharacterCard) -> list[str]:
    others = card.data.get("alternate_greetings")
    written = [card.text("first_mes"), *(others if isinstance(others, list) else [others])]
    return [text for each in written if isinstance(each, str) and (text := with_names(card, each))]


def _lorebook(card: CharacterCard) -> Lorebook:
    """An import refuses a broken one, but 0.1.0 stored it unread. Its sound entries still apply."""
    book = card.section("character_book")
    with suppress(ValidationError):
        return Lorebook.model_validate(book)
    sound = []
    for entry in entries if isinstance(entries := book.get("entries"), list) else []:
        with suppress(ValidationError):
            sound.append(LoreEntry.model_validate(entry))
    return Lorebook(entries=tuple(sound))
