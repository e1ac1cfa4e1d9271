"""Reads the words of a turn: the reply's last question, and what kind of message the user sent."""

import unicodedata
from collections.abc import Iterable
from importlib.resources import files
from typing import Any, Literal

import re2
import yaml

Checkpoint = Literal["repair", "hook", "aspect", "vector", "general"]
"""In order of priority."""
Answer = Literal["yes", "maybe", "no", "unclear"]

MAX_PROBE_CHARS = 200
READ_CHARS = 4000
"""How much of a text is searched for cues: the start of a message, the end of a reply."""


def _any_of(patterns: Iterable[str], frame: str = "{}") -> Any:
    return re2.compile(frame.format("|".join(f"(?:{pattern})" for pattern in patterns)))


_CUES = yaml.safe_load(files(__package__).joinpath("cues.yaml").read_text(encoding="utf-8"))
_SMALL_TALK = _any_of(_CUES["small_talk"], r"[^\pL\pN]*(?:(?:{})\b[^\pL\pN]*)*")
_META = _any_of(_CUES["meta_feedback"])
_CHECKPOINTS: dict[Checkpoint, Any] = {name: _any_of(cues) for name, cues in _CUES["checkpoints"].items()}
_ANSWERS: dict[Answer, Any] = {
    name: _any_of(cues, r"^\W*(?:(?:hm+|um+|oh|well|honestly)\W+)?(?:{})(?:\b|\W|$)")
    for name, cues in _CUES["answers"].items()
}

_CODE = re2.compile(r"(?s)```.*?(?:```|$)|~~~.*?(?:~~~|$)")
_QUOTED = re2.compile(r'(?m)`[^`\n]*`|"[^"\n]*"|“[^”\n]*”|^>.*$')
_INLINE_CODE = re2.compile(r"`[^`\n]*`")
_QUESTION_END = re2.compile(r"""[?؟][?!]*(?:["”'’*_)\]]*(?:\s|$))|？""")
_SENTENCE_END = re2.compile(r"""[.!?…]["”'’*_)\]]*\s+|[。！？\n]""")
_ABBREVIATION = re2.compile(r"(?i)\b(?:e\.g|i\.e|vs|mrs?|ms|dr|st)\.")
_LEADING_MARKUP = re2.compile(r"""^[\s>#*_"“(•-]+""")


def last_question(reply: str) -> str | None:
    """The reply's last question outside code, unless it is too long to be a probe."""
    prose = _CODE.sub("\n", reply)[-READ_CHARS:]
    masked = _INLINE_CODE.sub(_masked, prose)
    ends = [match.start() for match in _QUESTION_END.finditer(masked)]
    if not ends:
        return None
    before = _ABBREVIATION.sub(_masked, masked[: ends[-1]])
    start = max((match.end() for match in _SENTENCE_END.finditer(before)), default=0)
    question: str = _LEADING_MARKUP.sub("", prose[start : ends[-1] + 1]).replace("**", "")
    return question if len(question) <= MAX_PROBE_CHARS and any(map(str.isalpha, question)) else None


def checkpoint_of(question: str) -> Checkpoint:
    text = _plain(question)
    return next((name for name, cues in _CHECKPOINTS.items() if cues.search(text)), "general")


def is_meta_feedback(message: str) -> bool:
    """Code and quotations are not the user's voice."""
    return bool(_META.search(_plain(_QUOTED.sub(" ", _CODE.sub(" ", message[:READ_CHARS])))))


def is_substantive(message: str) -> bool:
    return not _SMALL_TALK.fullmatch(_plain(message)) and not is_meta_feedback(message)


def answer_in(message: str) -> Answer | None:
    text = _plain(message)
    return next((name for name, cues in _ANSWERS.items() if cues.search(text)), None)


def _masked(match: Any) -> str:
    """Of the same length, so that offsets still fit the original."""
    return "x" * len(match.group())


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text[:READ_CHARS]).casefold().replace("’", "'").split())
