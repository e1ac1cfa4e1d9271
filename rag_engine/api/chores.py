"""Recognises the jobs that chat front ends send beside a conversation: titles, tags, follow-ups, search queries."""

import re

from rag_engine.runtime.dialogue import Dialogue

_OPENING_CHARS = 600
_CLOSING_CHARS = 400
_CHARS_READ = 20_000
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
_TRANSCRIPT = re.compile(
    r"<(chat_history|conversation|transcript|chat|messages)>.*</\1>"
    r"|^\W*(?:user|human|usuario|utilisateur|benutzer|nutzer|utente|usuário|пользователь|用户|ユーザー)\W*[:：].*"
    r"^\W*(?:ai|assistant|bot|model|chatgpt|ia|ki|asistente|assistente?|ассистент|助手|アシスタント)\W*[:：][^\n]*",
    re.I | re.M | re.S,
)
_ANY_LABEL = re.compile(
    r"\b(?:title|tags?|label|heading|headline|caption|subject line|name (?:for|of|this|the|conversations|chats)"
    r"|in \w+ words|t[ií]tulo|titre|titel|titolo|überschrift|заголовок|название)\b|标题|タイトル|제목",
    re.I,
)
_ANY_CHAT = re.compile(
    r"\b(?:conversa|chat|dialog|thread|gespräch|unterhaltung|разговор|диалог|чат)|对话|会話|대화", re.I
)
_SHORT_SYSTEM_CHARS = 250


def pastes_a_chat(message: str) -> bool:
    return bool(_PASTED_CHAT.search(message) or _TRANSCRIPT.search(message[:_CHARS_READ]))


def is_chore(dialogue: Dialogue) -> bool:
    """The instruction stands before or after a pasted copy of the chat, or is a short system prompt of its own."""
    message, system = dialogue.message, dialogue.system
    if not dialogue.history and _is_about_a_chat(message[:_CHARS_READ], system):
        return True
    places = [message[:_OPENING_CHARS], message[-_CLOSING_CHARS:]]
    if not dialogue.history and len(system) <= _OPENING_CHARS:
        places.append(system)
    return any(
        _LABEL_OF_THE_CHAT.search(text)
        or (_JOB.search(text) and _NAMES_THE_CHAT.search(text) and pastes_a_chat(message))
        for text in places
    )


def _is_about_a_chat(message: str, system: str) -> bool:
    """For a request with no history: a transcript that nobody speaks beside, or one that is to be given a label."""
    if transcript := _TRANSCRIPT.search(message):
        beside = message[: transcript.start()] + message[transcript.end() :]
        job = bool(system) and not beside.strip()
        return job or bool(_ANY_LABEL.search(beside) or _ANY_LABEL.search(system[:_SHORT_SYSTEM_CHARS]))
    labels = len(system) <= _SHORT_SYSTEM_CHARS and _ANY_LABEL.search(system)
    return bool(labels and _ANY_CHAT.search(system) and re.search(r"\b(?:only|short|brief|words)\b", system, re.I))
