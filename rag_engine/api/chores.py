"""Recognises the jobs that chat front ends send beside a conversation: titles, tags, follow-ups, search queries."""

import re

_OPENING_CHARS = 600
_CLOSING_CHARS = 400
_JOB = re.compile(
    r"\b(?:generate|create|write|suggest|provide|give|produce|come up with|summari[sz]e)\b[^.]{0,80}?"
    r"\b(?:title|tags|follow-up questions|search quer(?:y|ies))\b",
    re.IGNORECASE,
)
_ABOUT_THE_CHAT = re.compile(
    r"\bchat[ _]history\b|\b(?:the|this|our|following|above) (?:\w+ )?(?:conversation|chat)\b(?! app| room| bot)",
    re.IGNORECASE,
)


def is_chore(message: str) -> bool:
    """The instruction stands before or after a pasted copy of the chat, so only the two ends are read."""
    ends = (message[:_OPENING_CHARS], message[-_CLOSING_CHARS:])
    return any(_JOB.search(end) and _ABOUT_THE_CHAT.search(end) for end in ends)
