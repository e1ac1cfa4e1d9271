"""Recognises the jobs that chat front ends send beside a conversation: titles, tags, follow-ups, search queries."""

import re

from rag_engine.runtime.dialogue import Dialogue

_OPENING_CHARS = 600
_CLOSING_CHARS = 400
_MAKE = r"\b(?:generate|create|write|suggest|provide|give|produce|come up with|summari[sz]e)\b[^.]{0,80}?"
_LABEL = r"\b(?:title|tags|follow-up questions|search quer(?:y|ies))\b"
_CHAT = (
    r"(?:\bchat[ _]history\b|\b(?:first|user's) message\b"
    r"|\b(?:the|this|our|following|above) (?:\w+ )?(?:conversation|chat)\b(?! app| room| bot))"
)
_LABEL_OF_THE_CHAT = re.compile(rf"{_MAKE}(?:{_LABEL}[^.]{{0,160}}?{_CHAT}|{_CHAT}[^.,]{{0,40}}?{_LABEL})", re.I)
_JOB = re.compile(_MAKE + _LABEL, re.I)
_NAMES_THE_CHAT = re.compile(_CHAT, re.I)
_PASTED_CHAT = re.compile(r"<chat_history>|^\W*(?:user|human)\W*:", re.I | re.M)


def pastes_a_chat(message: str) -> bool:
    return bool(_PASTED_CHAT.search(message))


def is_chore(dialogue: Dialogue) -> bool:
    """The instruction stands before or after a pasted copy of the chat, or is a short system prompt of its own."""
    message, system = dialogue.message, dialogue.system
    places = [message[:_OPENING_CHARS], message[-_CLOSING_CHARS:]]
    if not dialogue.history and len(system) <= _OPENING_CHARS:
        places.append(system)
    return any(
        _LABEL_OF_THE_CHAT.search(text)
        or (_JOB.search(text) and _NAMES_THE_CHAT.search(text) and pastes_a_chat(message))
        for text in places
    )
