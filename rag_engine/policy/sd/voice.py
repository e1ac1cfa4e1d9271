"""Finds the user's own voice, and its sentences. Code, quotations, documents and tool output are not theirs."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

import re2

from ..reading import Span
from .resources import read_toml

_PATTERNS = {name: re2.compile("(?im)" + "|".join(each)) for name, each in read_toml("voice.toml").items()}
_TAG = re.compile(r"<(/?)([A-Za-z][\w:.-]{0,40})(?:\s[^<>]{0,500})?>")
_SENTENCE_END = re.compile(
    r"(?<![.!?])[.!?]+[\"'”»)\]*]*(?=\s|$)|[。！？؟।]+[”」』)）]*|\n|(?<=[^\s*])\*(?=\s)|\)\)|(?=\(\()|(?=[(\[](?i:ooc)\b)"
)
_ABBREVIATION = re.compile(r"(?i:\b(?:mrs?|ms|dra?|sra?|prof|st|vs|fig|vol|approx|ph\.d|et al|pp?|\w\.\w)|^\s*\d\d?)$")
_WORD = re.compile(r"[^\W_]")
_SPACE = re.compile(r"\s")
_LONGEST_SENTENCE = 320
_LONG_PASTE_SENTENCES = 6
_CLOSING_REMARK_CHARS = 300
_TRANSCRIPT_SIDES = ("user_turn", "assistant_turn")


def own_voice(message: str, fiction: bool) -> str:
    """The message, at the same length, with what is not the user's voice blanked. In fiction, dialogue is theirs."""
    voice = _blank(message, _matches("code", message))
    voice = _blank(voice, _tagged(voice))
    voice = _blank(voice, (tag.span() for tag in _TAG.finditer(voice)), " ")
    voice = _blank(voice, _matches("tool_output", voice))
    voice = _blank(voice, _matches("inline_code", voice), "`…`")
    if fiction:
        return voice
    unquoted = _blank(voice, _matches("quoted_lines", voice))
    unquoted = _blank(unquoted, _quotations(unquoted), '"…"')
    # Quotation marks around the whole message quote nobody, and "answer this" makes a quotation the user's request.
    if not _WORD.search(unquoted) or _PATTERNS["adopted"].search(unquoted):
        return voice
    unquoted = _blank(unquoted, _transcript(unquoted))
    return _blank(unquoted, _pasted(unquoted, message))


def sentence_spans(voice: str) -> Iterator[Span]:
    """Each sentence with its closing marks. One that runs on is cut at a space."""
    start = 0
    for end in (*_SENTENCE_END.finditer(voice), None):
        if end and end[0] == "." and _ABBREVIATION.search(voice[max(start, end.start() - 8) : end.start()]):
            continue
        stop = end.end() if end else len(voice)
        while start < stop:
            cut = stop
            if stop - start > _LONGEST_SENTENCE:
                space = voice.rfind(" ", start + _LONGEST_SENTENCE // 2, start + _LONGEST_SENTENCE)
                cut = space if space > 0 else start + _LONGEST_SENTENCE // 2
            piece = voice[start:cut]
            if piece.strip():
                yield cut - len(piece.lstrip()), start + len(piece.rstrip())
            start = cut


def _matches(name: str, text: str) -> Iterator[Span]:
    pattern: Any = _PATTERNS[name]
    return (found.span() for found in pattern.finditer(text))


def _quotations(text: str) -> Iterator[Span]:
    """One quoted word is part of the user's sentence."""
    for start, end in _matches("quotation", text):
        if _SPACE.search(text, start, end) or (end - start > 6 and not text[start + 1 : end - 1].isascii()):
            yield start, end


def _tagged(text: str) -> list[Span]:
    """What stands between any pair of tags, except those in which a front end puts the user's own words."""
    opened: dict[str, list[int]] = {}
    spans: list[Span] = []
    spoken: list[Span] = []
    for tag in _TAG.finditer(text):
        name = tag[2].lower()
        if not tag[1]:
            opened.setdefault(name, []).append(tag.start())
        elif opened.get(name):
            start = opened[name].pop()
            if _PATTERNS["spoken_tag"].fullmatch(name):
                spoken.append((start, tag.end()))
                continue
            holds_speech = bool(spoken) and spoken[-1][0] > start
            if _PATTERNS["document_tag"].search(name) or not (holds_speech or _is_whole(text, start, tag.end())):
                spans.append((start, tag.end()))
    return sorted(spans)


def _is_whole(text: str, start: int, end: int) -> bool:
    return not _WORD.search(text, 0, start) and not _WORD.search(text, end)


def _transcript(voice: str) -> Iterator[Span]:
    """A pasted chat, from its first turn to the end of the paragraph that holds its last."""
    sides = [[start for start, _ in _matches(side, voice)] for side in _TRANSCRIPT_SIDES]
    if all(sides):
        end = voice.find("\n\n", max(side[-1] for side in sides))
        yield min(side[0] for side in sides), len(voice) if end < 0 else end


def _pasted(voice: str, message: str) -> Iterator[Span]:
    """What follows "Summarise this:" and the like, up to a closing remark of the user's."""
    introduction, opening = _PATTERNS["paste_introduction"].search(voice), _PATTERNS["paste_opening"].search(voice)
    starts = [*([introduction.end()] if introduction else []), *([opening.start()] if opening else [])]
    if not starts:
        return
    start, end = min(starts), len(voice.rstrip())
    first = len(message) - len(message[start:].lstrip())
    if voice[first : first + 2] != message[first : first + 2]:
        return  # The document came in quotes, tags or a fence, so its end is known.
    sentences = [(start + low, start + high) for low, high in sentence_spans(voice[start:end])]
    to_assistant, long = _PATTERNS["to_assistant"], len(sentences) > _LONG_PASTE_SENTENCES
    paragraph = voice.replace("\r", "\n").rfind("\n\n" * (1 + ("\r\n" in voice)), start, end)
    if sentences and paragraph > sentences[0][0] and end - paragraph <= _CLOSING_REMARK_CHARS:
        # A letter has paragraphs too. Its last one is the user's only if it is a question or is aimed at an assistant.
        if long or voice[end - 1] in "?？" or to_assistant.search(voice[paragraph:end]):
            end = paragraph
    elif len(sentences) > 1:
        addressed = [low for low, high in sentences[1:][-3:] if to_assistant.search(voice[low:high])]
        if addressed or long:
            end = min(addressed, default=sentences[-1][0])
    if sentences:
        yield start, end


def _blank(text: str, spans: Iterable[Span], mark: str = "\n") -> str:
    """Each span becomes `mark` and spaces. The spans come in order, and one inside another is passed over."""
    parts, position = [], 0
    for start, end in spans:
        if end > position:
            start = max(start, position)
            filler = mark.ljust(end - start)[: end - start]
            # What ended a sentence still does, or the user's next words would join the sentence before.
            if end - start > len(mark) and text[end - 2] in ".!?。！？" and mark != " ":
                filler = filler[:-1] + "\n"
            parts += [text[position:start], filler]
            position = end
    return "".join((*parts, text[position:]))
