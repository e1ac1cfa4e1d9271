"""Finds the user's own voice in folded text, and its sentences. Code, quotations and pasted text are not theirs."""

import re
from collections.abc import Iterator
from typing import Any

import re2

from ..reading import Span
from .resources import read_toml

BLANK = "_"

_CODE = re2.compile(
    rb"(?ms)```.*?```|\"\"\".*?\"\"\"|`[^`\n]+`|^(?: {4,}[^\n]*[;{}()=:][^\n]*|traceback \(most[^\n]*)$"
)
_TAGGED = re2.compile(rb"(?s)<(?:document|text|email|article|code|pre)>.*?</(?:document|text|email|article|code|pre)>")
_RULED_OFF = re2.compile(rb"(?s)(?:---+|===+)\s.*?\s(?:---+|===+)")
_QUOTE = re2.compile(rb"(?m)^ *>[^\n]*|\"[^\"]{1,1000}\"|\B'\b(?:[^'\n]|\b'\b){1,300}'\B")
_PATTERNS = read_toml("voice.toml")
_ADOPTED, _PASTE_INTRODUCTION, _PASTE_OPENING, _TO_ASSISTANT = (
    re2.compile(("(?m)" + "|".join(_PATTERNS[name])).encode())
    for name in ("adopted", "paste_introduction", "paste_opening", "to_assistant")
)
_SENTENCE_END = re.compile(r"(?<![.!?])[.!?]+[\"')\]*]*(?=\s|$)|\n|\(\(|\)\)|[(\[](?=ooc\b)")
_ABBREVIATION = re.compile(r"(?:\b(?:mr|mrs|ms|dr|prof|st|vs|e\.g|i\.e|fig|vol|approx|ph\.d|u\.s|et al|pp?))$")
_BODY = re.compile(r"[a-z0-9_~](?:.*[a-z0-9_~])?")
_LONG_PASTE_SENTENCES = 6
_CLOSING_REMARK_CHARS = 300


def own_voice(text: str, fiction: bool) -> str:
    """The text, at the same length, with all that is not the user's voice blanked. In fiction, dialogue is theirs."""
    voice = _blank_matches(_blank_matches(text, _CODE), _TAGGED)
    if fiction:
        return voice
    unquoted = _blank_matches(voice, _QUOTE)
    # Quotation marks around the whole message quote nobody, and "answer this" makes a quotation the user's request.
    if not re.search("[a-z]", unquoted) or _ADOPTED.search(unquoted.encode()):
        return voice
    unquoted = _blank_matches(unquoted, _RULED_OFF)
    return _blank(unquoted, list(_pasted(unquoted)))


def sentence_spans(voice: str) -> Iterator[Span]:
    """Each sentence from its first word to its last."""
    start = 0
    for end in (*_SENTENCE_END.finditer(voice), None):
        stop = end.start() if end else len(voice)
        if end and end[0] == "." and _ABBREVIATION.search(voice, max(start, stop - 7), stop):
            continue
        if body := _BODY.search(voice, start, stop):
            yield body.span()
        start = end.end() if end else stop


def _pasted(voice: str) -> Iterator[Span]:
    """What follows "Summarise this:" and the like, up to a closing remark of the user's."""
    introduction, opening = _PASTE_INTRODUCTION.search(voice.encode()), _PASTE_OPENING.search(voice.encode())
    starts = [*([introduction.end()] if introduction else []), *([opening.start()] if opening else [])]
    if not starts:
        return
    start, end = min(starts), len(voice.rstrip())
    if voice[start:end].lstrip().startswith(BLANK):
        return  # The document came in quotes or a fence, so its end is known.
    sentences = [(start + low, start + high) for low, high in sentence_spans(voice[start:end])]
    paragraph = voice.rfind("\n\n", start, end)
    if sentences and paragraph > sentences[0][0] and end - paragraph <= _CLOSING_REMARK_CHARS:
        # A letter has paragraphs too. Its last one is the user's only if it is a question or is aimed at an assistant.
        remark = voice[paragraph:end]
        if (
            remark.endswith("?")
            or _TO_ASSISTANT.search(remark.rstrip(".!").encode())
            or len(sentences) > _LONG_PASTE_SENTENCES
        ):
            end = paragraph
    elif len(sentences) > 1:
        addressed = [low for low, high in sentences[1:][-3:] if _TO_ASSISTANT.search(voice[low:high].encode())]
        if addressed or len(sentences) > _LONG_PASTE_SENTENCES:
            end = min(addressed, default=sentences[-1][0])
    if sentences:
        yield start, end


def _blank_matches(text: str, pattern: Any) -> str:
    return _blank(text, [found.span() for found in pattern.finditer(text.encode())])


def _blank(text: str, spans: list[Span]) -> str:
    parts, position = [], 0
    for start, end in spans:
        hidden = text[start:end]
        # What ended a sentence still does, or the user's next words would join the sentence before.
        ends = len(hidden) > 2 and hidden.rstrip("\"'` ")[-1:] in tuple(".!?\n")
        parts += [text[position:start], BLANK * (len(hidden) - ends), "\n" * ends]
        position = end
    return "".join((*parts, text[position:]))
