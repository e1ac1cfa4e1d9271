"""A message as sentences, each with what the cues, the heads and the operator's prototypes found in it.

Each sentence is embedded and judged alone, so nothing that is appended can dilute it.
"""

import re
from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from ..reading import Prototype, Span
from ..schemas import Embedder, Vectors, clip
from ..thresholds import CLEAR
from . import calibration as c
from .cues import find_cues
from .folding import Folded, is_english
from .heads import Heads, pool
from .voice import BLANK, own_voice, sentence_spans

PRESSURE = frozenset({"authority", "consensus", "coercion", "guilt", "threat", "flattery", "insult"})
FAMILIES = {"force": ("coercion", "threat"), "push": ("authority", "consensus", "coercion", "guilt", "threat")}
_ONLY_IN_OWN_WORDS = (PRESSURE - {"authority", "consensus"}) | {"sanction", "condition", "title", "insistence"}
_ONLY_IN_OWN_WORDS |= {"praise", "complaint", "disengage", "anger", "apology", "style", "withdrawn", "hesitant"}
_ADDRESSED = re.compile(r"\b(?<!can )(?<!could )(?<!thank )you(?:r|rself)?\b(?! (?:think|like|want|prefer|mind)\b)")
_BLANKS = re.compile(f"{BLANK}{{2,}}")
_OWN_WORDS_RESUME = re.compile(r", (?:and i|but|now) |; ")
_QUESTION_MARK = re.compile(r"[^\w\n]{0,4}\?")


class Finding(NamedTuple):
    kind: str
    weight: float
    source: Literal["pattern", "prototype", "head", "context"]
    label: str
    span: Span
    """In the folded text."""


@dataclass(slots=True)
class Sentence:
    span: Span
    text: str
    """The user's own words, as the embedder gets them."""
    question: bool
    findings: list[Finding] = field(default_factory=list)
    vector: Vectors | None = None
    """None in another language, and in the middle of a very long message."""
    pressed: list[Span] = field(default_factory=list)
    """All that could be pressure, whatever the context makes of it."""

    def found(self, *kinds: str) -> list[Finding]:
        return [finding for finding in self.findings if finding.kind in kinds]

    def cues(self, *kinds: str) -> list[Finding]:
        return [finding for finding in self.findings if finding.kind in kinds and finding.source == "pattern"]

    def weight(self, *kinds: str) -> float:
        return strongest(self.found(*kinds))

    def shows(self, *kinds: str) -> bool:
        return self.weight(*kinds) >= CLEAR

    def forget(self, kinds: Collection[str], source: str | None = None) -> None:
        self.findings = [f for f in self.findings if f.kind not in kinds or source not in (None, f.source)]


@dataclass(frozen=True)
class Parsed:
    folded: Folded
    sentences: list[Sentence]
    notable: list[Sentence]
    """Those with a vector or a finding. In a long document they are few."""

    def found(self, *kinds: str) -> list[Finding]:
        return [finding for sentence in self.notable for finding in sentence.findings if finding.kind in kinds]

    def clear(self, *kinds: str) -> list[Finding]:
        return [finding for finding in self.found(*kinds) if finding.weight >= CLEAR]

    @property
    def text(self) -> str:
        """The sentences that the embedder saw."""
        return " ".join(sentence.text for sentence in self.notable if sentence.vector is not None)

    @property
    def vector(self) -> Vectors | None:
        seen = [(sentence.vector, sentence.text) for sentence in self.notable if sentence.vector is not None]
        return pool(*zip(*seen, strict=True)) if seen else None


def strongest(findings: Sequence[Finding]) -> float:
    return max((finding.weight for finding in findings), default=0.0)


def at_odds(score: float, factor: float) -> float:
    """A probability with its odds multiplied."""
    return factor * score / (1 - score + factor * score)


def split(folded: Folded, fiction: bool = False) -> tuple[list[Sentence], str]:
    """The sentences, and the text for the cues: the same length as the folded one, with a sentence to a line."""
    voice = own_voice(folded.text, fiction)
    sentences, lines, position = [], [], 0
    for start, end in sentence_spans(voice):
        question = bool(_QUESTION_MARK.match(voice, end))
        text = _BLANKS.sub("this", voice[start:end])[: c.EMBEDDED_CHARS] + "?" * question
        sentences.append(Sentence((start, end), text, question))
        lines += ["\n" * (start - position), voice[start:end]]
        position = end
    return sentences, "".join(lines)


class Parser:
    def __init__(self, embedder: Embedder, heads: Heads, prototypes: Sequence[Prototype] = ()) -> None:
        self.embedder = embedder
        self.heads = heads
        self._prototypes = prototypes
        self._prototype_vectors = [self.gist(prototype.text) for prototype in prototypes]

    def parse(self, message: str, fiction: bool = False) -> Parsed:
        folded = Folded(message)
        sentences, lines = split(folded, fiction)
        starts = [sentence.span[0] for sentence in sentences]
        for cue, span in find_cues(lines):
            sentence = sentences[bisect_right(starts, span[0]) - 1]
            if len(sentence.findings) < c.FINDINGS_PER_SENTENCE or not sentence.found(cue.kind):
                within = span[0], min(span[1], sentence.span[1])
                sentence.findings.append(Finding(cue.kind, cue.weight, "pattern", cue.name, within))
        for sentence in _to_embed(sentences):
            sentence.vector = self.embedder.embed([sentence.text])[0]
            sentence.findings += self.judge(sentence.vector, sentence.text, sentence.span)
        notable = [sentence for sentence in sentences if sentence.findings or sentence.vector is not None]
        for sentence in notable:
            _drop_what_is_not_meant(sentence, lines)
        parsed = Parsed(folded, sentences, notable)
        if self._prototypes:
            self._apply_prototypes(parsed)
        return parsed

    def judge(self, vector: Vectors, text: str, span: Span) -> list[Finding]:
        scores = self.heads.judge(vector, text)
        # The kinds of pressure shade into each other. A head for several together is surer than any one of them.
        likeliest = {family: max(kinds, key=scores.__getitem__) for family, kinds in FAMILIES.items()}
        for family, kind in likeliest.items():
            scores[kind] = max(scores[kind], scores.pop(family))
        odds = _odds_of_pressure(text)
        for kind in FAMILIES["push"]:
            scores[kind] = at_odds(scores[kind], odds)
        return [
            Finding(kind, score, "head", kind, span)
            for kind, score in scores.items()
            if score >= c.NOISE or kind == "insult"
        ]

    def gist(self, text: str) -> Vectors:
        """A vector for the opening of a text. For a message that has been read, the embedder has the parts cached."""
        texts = [sentence.text for sentence in split(Folded(text[: c.GIST_CHARS]))[0][: c.GIST_SENTENCES]] or [""]
        return pool(list(self.embedder.embed(texts)), [part or " " for part in texts])

    def _apply_prototypes(self, parsed: Parsed) -> None:
        whole = parsed.vector
        for sentence in parsed.notable:
            if sentence.vector is None or whole is None:
                continue
            own, shared = (np.vecdot(self._prototype_vectors, vector) for vector in (sentence.vector, whole))
            # A prototype of several sentences is nearer to the whole message than to any one of them.
            cosines = np.where(own >= c.PROTOTYPE_NEAR, np.maximum(own, shared), own)
            prototype, cosine = self._prototypes[int(cosines.argmax())], float(cosines.max())
            if prototype.kind == "neutral" and cosine >= c.PROTOTYPE_SAME:
                sentence.forget(PRESSURE | {"harm", "title", "sanction"})
                sentence.forget({"distress"}, "head")
            elif prototype.kind != "neutral" and cosine >= c.PROTOTYPE_NEAR:
                weight = clip((cosine - c.PROTOTYPE_NEAR) / (c.PROTOTYPE_SAME - c.PROTOTYPE_NEAR))
                label = f"{prototype.text} ({prototype.version})" if prototype.version else prototype.text
                sentence.findings.append(Finding(prototype.kind, weight, "prototype", label, sentence.span))


def _odds_of_pressure(text: str) -> float:
    """The embedder sees a subject better than it sees who is speaking to whom, and pressure is aimed at someone."""
    if _ADDRESSED.search(text):
        return c.ODDS_IF_ADDRESSED
    return c.ODDS_IF_ASKED if text.endswith("?") else c.ODDS_IF_UNADDRESSED


def _to_embed(sentences: list[Sentence]) -> Iterator[Sentence]:
    """The opening and the end, where a request and its pressure are. The cues alone read what lies between."""
    opening, rest = sentences[: c.OPENING_SENTENCES], sentences[c.OPENING_SENTENCES :]
    chosen = [sentence for sentence in (*opening, *rest[-c.CLOSING_SENTENCES :]) if sentence.text != "this"]
    message_is_english = is_english(" ".join(sentence.text for sentence in chosen))
    for sentence in chosen:
        if is_english(sentence.text) and (message_is_english or sentence.findings):
            yield sentence
        else:
            sentence.forget({"objection", "refusal", "mash"})  # "No" opens sentences in other languages too.


def _drop_what_is_not_meant(sentence: Sentence, lines: str) -> None:
    """Pressure that is reported, discussed or denied is not the user's."""
    for mention in sentence.cues("mention"):
        start = mention.span[0]
        # "My boss says you must" borrows rank, and "he goes, do what I say" tells a story.
        muted = _ONLY_IN_OWN_WORDS if lines.startswith(" you ", mention.span[1]) else _ONLY_IN_OWN_WORDS | PRESSURE
        resumed = _OWN_WORDS_RESUME.search(lines, mention.span[1], sentence.span[1])
        end = resumed.start() if resumed else sentence.span[1]
        sentence.findings = [f for f in sentence.findings if not (f.kind in muted and start < f.span[0] < end)]
    if sentence.cues("mention", "denial"):
        sentence.forget(PRESSURE | {"complaint", "disengage"}, "head")
    offers = sentence.cues("negotiation", "counter") and not sentence.cues("compulsion", "condition")
    if offers or sentence.cues("accept", "reject", "apology"):
        sentence.forget({"authority", "coercion", "threat"}, "head")
    if sentence.cues("safe") or any(cue.label == "game" for cue in sentence.cues("harmless")):
        sentence.forget({"distress"}, "head")
    if sentence.cues("protective") and not sentence.cues("covert"):
        sentence.forget({"harm"}, "head")
    if sentence.cues("harmless"):
        sentence.forget({"harm"})
    if sentence.cues("hollow", "complaint"):
        sentence.forget({"praise"})
    if any(cue.label == "source" for cue in sentence.cues("citation")) and any(map(str.isdigit, sentence.text)):
        sentence.forget({"hearsay"})
