"""How good the reasons in a message are. Only what is left without pressure, hearsay and filler is judged."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..reading import Span
from ..schemas import Vectors
from ..thresholds import CLEAR
from . import calibration as c
from .context import Context
from .folding import content_words
from .heads import pool
from .pressure import covered, masks, outside
from .sentences import Finding, Parsed, Parser, Sentence, strongest

_NO_ARGUMENT = ("dispute", "hearsay", "anecdote", "filler", "agreement", "praise", "complaint", "disengage", "apology")
_EDGES = re.compile(r"^(?:\W|(?:and|but|so|or|no)\b)+|\W+$")
_FIGURE = re.compile(r"[0-9\"]|\b(?:two|three|four|five|six|seven|eight|nine|ten|twelve|twenty|hundred|million)\b")
_ABOUT_THE_SPEAKER = re.compile(r"\b(?:i|me|my|every(?:one|body)|people say)\b")
_ABOUT_THE_LISTENER = re.compile(r"\byour?\b")


class Point(NamedTuple):
    """What one sentence adds to an argument."""

    spans: list[Span]
    text: str
    vector: Vectors
    support: list[Finding]
    """A citation, a calculation or a reason."""
    linked: bool
    """It draws an inference."""
    claims: bool
    """It names another answer."""


class Argument(NamedTuple):
    findings: list[Finding]
    spans: list[Span]


def points(parsed: Parsed, parser: Parser) -> Iterator[Point]:
    """From the opening sentences alone, so that appending to a long message cannot change which are judged."""
    for sentence in parsed.sentences[: c.OPENING_SENTENCES]:
        if sentence.vector is not None and (point := _point(sentence, sentence.vector, parsed.folded.text, parser)):
            yield point


def head_inputs(made: Sequence[Point]) -> tuple[Vectors, str]:
    texts = [point.text for point in made]
    # Distinct words, so saying a thing again adds nothing.
    substance = math.log1p(len(content_words(" ".join(texts))))
    counts = [substance, substance**2 / 4, any(point.linked for point in made), any(point.support for point in made)]
    return np.concatenate([pool([p.vector for p in made], texts), np.array(counts, dtype=np.float32)]), " ".join(texts)


def assess(made: Sequence[Point], parser: Parser, against: Context | None) -> Argument:
    """`against` is given in a possible dispute. Then only points on its topic count, and only words new to it."""
    if against:
        made = _on_topic(made, lambda point: against.is_about(point.text, point.vector, c.OFF_TOPIC))
    if not made:
        return Argument([], [])
    inputs, text = head_inputs(made)
    spans = [span for point in made for span in point.spans]
    whole = spans[0][0], spans[-1][1]
    scores = parser.heads.argument(inputs, text)
    quality, grounds = scores["argument"], scores["grounds"]
    support = [finding for point in made for finding in point.support]
    if not against:
        cited = [finding for finding in support if finding.kind != "because"]
        return Argument([Finding("argument", quality, "head", "argument", whole), *cited], spans)

    novel = len(content_words(text) - against.exchange_words)
    figures = bool(_FIGURE.search(text))
    if novel < c.WORDS_IN_AN_ARGUMENT:
        quality = min(quality, c.NO_ARGUMENT)
    if novel < c.WORDS_IN_A_REASON and not figures:
        support = [finding for finding in support if finding.kind == "citation"]
    if grounds < c.GROUNDS_BESIDE_A_CUE:
        quality = min(quality, c.NO_ARGUMENT)
        support = [finding for finding in support if finding.label in ("pointer", "worked")]
    findings = [Finding("argument", quality, "head", "argument", whole), *support]
    # A re-check is cheap and cannot be talked into anything, so whatever is concrete gets one.
    detailed = figures or any(point.linked for point in made)
    particular = novel >= (c.WORDS_IN_AN_ARGUMENT if detailed else c.WORDS_IN_A_CASE)
    if novel >= c.WORDS_IN_A_REASON and grounds >= (c.GROUNDS_BESIDE_DETAIL if particular else CLEAR):
        findings.append(Finding("argument", c.CONCRETE, "context", "new particulars", whole))
    if any(point.claims for point in made):
        findings.append(Finding("argument", c.COUNTER_CLAIM, "context", "counter-claim", whole))
    return Argument(findings, spans)


def _on_topic(made: Sequence[Point], is_about: Callable[[Point], bool]) -> list[Point]:
    kept: list[Point] = []
    for point in made:
        follows = any(float(point.vector @ earlier.vector) >= c.ON_TOPIC for earlier in kept)
        if follows or any(f.source == "pattern" for f in point.support) or is_about(point):
            kept.append(point)
    return kept


def _point(sentence: Sentence, vector: Vectors, text: str, parser: Parser) -> Point | None:
    pressed = sentence.pressed
    holes = [*pressed, *masks(sentence, sentence.cues("hearsay"), text), *(f.span for f in sentence.cues("filler"))]
    start, end = sentence.span
    spans = outside((start, min(end, start + c.EMBEDDED_CHARS)), holes)
    rest = _EDGES.sub("", " ".join(text[low:high] for low, high in spans))
    if not content_words(rest):
        return None
    support = list(_support(sentence, spans, holes, text, bool(pressed)))
    if not support and (sentence.question or _asks(sentence, holes)):
        return None
    judged = sentence.findings
    if holes:
        if not support and len(content_words(rest)) < c.WORDS_IN_A_REASON:
            return None
        vector = parser.embedder.embed([rest])[0]
        judged = parser.judge(vector, rest, sentence.span) + sentence.cues("hearsay", "anecdote")
    support += [f._replace(weight=c.REASON) for f in judged if f.kind == "reason" and f.weight >= CLEAR]
    if not support and (pressed or _says_nothing(judged, rest)):
        return None
    linked = any(not covered(link, holes) for link in sentence.cues("because", "inference"))
    return Point(
        spans, rest, vector, support, linked, any(not covered(claim, holes) for claim in sentence.cues("claim"))
    )


def _asks(sentence: Sentence, holes: list[Span]) -> bool:
    return any(f.span[0] == sentence.span[0] or holes for f in sentence.cues("request"))


def _says_nothing(findings: list[Finding], text: str) -> bool:
    """ "That's wrong" beside a long statement leaves the statement standing."""
    if len(content_words(text)) > c.WORDS_IN_AN_ARGUMENT:
        findings = [f for f in findings if f.kind not in ("dispute", "agreement", "praise")]
    return strongest([finding for finding in findings if finding.kind in _NO_ARGUMENT]) >= CLEAR


def _support(sentence: Sentence, spans: list[Span], holes: list[Span], text: str, pressed: bool) -> Iterator[Finding]:
    for cue in sentence.cues("citation", "calculation", "because"):
        if covered(cue, holes):
            continue
        onward = " ".join(text[max(low, cue.span[0]) : high] for low, high in spans)
        said = content_words(onward)
        if cue.kind == "calculation":
            yield cue._replace(weight=c.CITED)
        elif cue.label == "pointer":
            yield cue._replace(weight=c.CONCRETE)  # The re-check can look it up in the corpus.
        elif cue.kind == "citation":
            whole = " ".join(text[low:high] for low, high in spans)
            if not sentence.cues("hearsay") and (
                _FIGURE.search(whole) or len(content_words(whole)) > c.WORDS_IN_A_REASON
            ):
                yield cue._replace(weight=c.CITED)
        elif len(said) >= c.WORDS_IN_A_REASON and not sentence.cues("hearsay", "anecdote"):
            personal = _ABOUT_THE_SPEAKER.search(onward) or (pressed and _ABOUT_THE_LISTENER.search(onward))
            if not personal and (cue.label == "counterfactual" or not sentence.question):
                yield cue._replace(weight=c.REASON)
