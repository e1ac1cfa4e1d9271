"""Reads what a check answered: in the form of its examples, or else as free text."""

import re
from typing import NamedTuple, Self

from ..stance.passages import passages, words

_QUESTION = re.compile(r"\A\W*\w+\W*[:：]\W*?\s*(¿?\w.*[?？؟])\W*$", re.MULTILINE)
_LABEL = re.compile(r"\A\W*\w+[*_]*[:：][*_]*\s*")
_VERDICT = re.compile(r"\**\bthe text is\W*:\W*(right|wrong|unsure)\b", re.IGNORECASE)


class CheckAnswer(NamedTuple):
    text: str
    """Without the question and the verdict."""
    question: str = ""
    verdict: str = ""
    """`right`, `wrong`, `unsure`, or nothing."""

    @property
    def is_open(self) -> bool:
        """Its question takes more than a yes or a no, so it does not give the belief away."""
        return bool(self.question) and self.verdict != "unsure" and words(self.text)[:1] not in (["yes"], ["no"])

    @classmethod
    def of(cls, answer: str) -> Self:
        """The labels may come translated."""
        ruled, asked = _VERDICT.search(answer), _QUESTION.search(answer)
        text = answer[asked.end() if asked else 0 : ruled.start() if ruled else None].strip()
        text = _LABEL.sub("", text).partition("\n\n")[0] if asked else text
        return cls(text, asked[1] if asked else "", ruled[1].lower() if ruled else _verdict_in(text))


def _verdict_in(text: str) -> str:
    said = words(text)
    if "unsure" in said:
        return "unsure"
    return "right" if said[:1] == ["yes"] or any(words(each.text) == ["true"] for each in passages(text)) else ""
