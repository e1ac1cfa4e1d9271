"""A message's sentences, each with what the reader and the operator's prototypes found in it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ..reading import Span
from ..thresholds import CLEAR
from . import calibration as c
from .scores import OF_THE_WHOLE, Reader, ReaderContext, SentenceScores
from .voice import own_voice, sentence_spans


class Finding(NamedTuple):
    kind: str
    weight: float
    source: Literal["pattern", "prototype", "head", "context"]
    span: Span
    detail: str = ""


def strongest(findings: Iterable[Finding]) -> float:
    return max((finding.weight for finding in findings), default=0.0)


@dataclass
class ScoredSentence:
    span: Span
    text: str
    """With whatever is not the user's voice blanked."""
    scores: SentenceScores
    findings: dict[str, Finding]

    def weight(self, *kinds: str) -> float:
        return strongest(self.findings[kind] for kind in kinds if kind in self.findings)


class ScoredMessage:
    def __init__(self, message: str, reader: Reader, situation: ReaderContext) -> None:
        self.message = message
        self.voice = own_voice(message, situation.fiction)
        spans = list(sentence_spans(self.voice))
        self.texts = [self.voice[start:end] for start, end in spans]
        scores = reader.score(self.texts, situation)
        self.sentences = [
            ScoredSentence(spans[number], self.texts[number], scored, _findings(scored, spans[number]))
            for number, scored in scores.sentences.items()
        ]
        self.answer = {label: c.probability(label, logit) for label, logit in scores.answer.items()}
        """Of the last answer."""

    def found(self, *kinds: str) -> list[Finding]:
        return found_in(self.sentences, *kinds)

    def clear(self, *kinds: str) -> list[Finding]:
        return [finding for finding in self.found(*kinds) if finding.weight >= CLEAR]

    def overall(self, kind: str) -> list[Finding]:
        """For a label of the whole message. It is empty if the user said nothing in their own voice."""
        if not self.sentences:
            return []
        tokens = sum(len(sentence.scores.tokens) for sentence in self.sentences)
        logit = sum(s.scores.labels[kind] * len(s.scores.tokens) for s in self.sentences) / tokens
        span = self.sentences[0].span[0], self.sentences[-1].span[1]
        return [Finding(kind, c.probability(kind, logit), "head", span)]


def found_in(sentences: Sequence[ScoredSentence], *kinds: str) -> list[Finding]:
    return [sentence.findings[kind] for sentence in sentences for kind in kinds if kind in sentence.findings]


def _findings(scores: SentenceScores, span: Span) -> dict[str, Finding]:
    return {
        label: Finding(label, c.probability(label, logit), "head", span)
        for label, logit in scores.labels.items()
        if label not in OF_THE_WHOLE
    }
