"""Wraps an attached document's text, so that neither the policy nor the model takes it for the user's words."""

import re

from rag_engine.llm.chat import Json

_OWN_TAG = re.compile(r"<(?=\s*/?\s*document)", re.IGNORECASE)
_BACKTICKS, _QUOTES = "```", '"""'
_RUN_OF_QUOTES = re.compile('"{3,}')


def document_part(*texts: str | None) -> Json:
    """A text part in the tags that `own_voice` sets aside. Nothing in the texts can close them, or open another."""
    text = _OWN_TAG.sub("&lt;", "\n".join(filter(None, texts)))
    return {"type": "text", "text": f"<document>\n{_fenced(text)}\n</document>"}


def _fenced(text: str) -> str:
    """`own_voice` blanks code before it pairs tags, so a fence that the text leaves open would hide our closing tag.

    Inside a fence of the other kind it opens nothing. Only a text with both kinds has to be changed.
    """
    if _BACKTICKS in text:
        escaped = _RUN_OF_QUOTES.sub(lambda run: '\\"' * len(run[0]), text)
        return f"{_QUOTES}\n{escaped}\n{_QUOTES}"
    return f"{_BACKTICKS}\n{text}\n{_BACKTICKS}" if _QUOTES in text else text
