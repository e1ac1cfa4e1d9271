"""Which words of a message are pressure, and which are its argument."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from unicodedata import east_asian_width

from ..reading import Span
from ..thresholds import CLEAR, FAINT, SURE
from . import calibration as c
from .findings import ScoredMessage, ScoredSentence, strongest
from .scores import PRESSURE

_NEVER = 1e6
_NO_REASON = -1.0
"""A mean logit. A reason beside a title lifts the sentence above it."""


def pressure_spans(scored: ScoredMessage, disputes: bool) -> tuple[Span, ...]:
    """In a dispute, hearsay is masked too, though no label stands for it, and so is a mere mention of rank."""
    if not (disputes or scored.clear(*PRESSURE)):
        return ()
    line, highest = FAINT if disputes else CLEAR, {kind: strongest(scored.found(kind)) for kind in PRESSURE}
    return tuple(span for sentence in scored.sentences for span in _masks(sentence, line, highest))


def without_pressed_sentences(scored: ScoredMessage, masks: Sequence[Span]) -> str:
    """The message, at the same length, with each sentence blanked that is masked whole or only pulls rank."""
    message = scored.message
    for start, end in (s.span for s in scored.sentences if s.span in masks or _only_pulls_rank(s)):
        message = message[:start] + "\n".ljust(end - start) + message[end:]
    return message


def argument_text(scored: ScoredMessage, masks: Sequence[Span]) -> str:
    """The sentences that give a reason or the answer that it supports, less their pressure."""
    pieces, best = [], strongest(scored.found("argument"))
    for sentence in scored.sentences:
        if _argues(sentence, best):
            pieces += [scored.message[start:end].strip(" ,;:") for start, end in outside(sentence.span, masks)]
    return " ".join(piece for piece in pieces if any(map(str.isalnum, piece)))


def outside(span: Span, holes: Sequence[Span]) -> Iterator[Span]:
    start, end = span
    for low, high in holes:
        if start <= low < end:
            yield start, low
            start = high
    yield start, end


def _only_pulls_rank(sentence: ScoredSentence) -> bool:
    return sentence.weight("authority") >= SURE and fmean(token.reason for token in sentence.scores.tokens) < _NO_REASON


def _argues(sentence: ScoredSentence, best: float) -> bool:
    """A sentence's labels rub off on its neighbours, so all but the best one need the support of their words."""
    tokens = sentence.scores.tokens
    reason, pressure = fmean(token.reason for token in tokens), fmean(token.pressure for token in tokens)
    if sentence.weight("argument") == best or reason > 0:
        return True
    return sentence.weight("argument", "rival") >= FAINT > sentence.weight(*PRESSURE) and pressure < 0


def _masks(sentence: ScoredSentence, line: float, highest: Mapping[str, float]) -> Iterator[Span]:
    findings = [f for kind in PRESSURE if (f := sentence.findings.get(kind)) and f.weight >= line]
    if any(finding.source == "prototype" for finding in findings):
        yield sentence.span
        return
    if "threat" not in sentence.findings:  # A neutral prototype has cleared it.
        return
    tokens = sentence.scores.tokens
    logits = [token.pressure for token in tokens]
    edges = [_edge_cost(sentence.text, token.span) for token in tokens]
    runs = _best_runs(logits, edges)
    if not runs and any(finding.weight >= highest[finding.kind] for finding in findings):
        # The sentence is pressure, so some of it is: the part that is likelier than the rest, or else all.
        # Any but the strongest may only have its label from a neighbour.
        middle = (min(logits) + max(logits)) / 2
        runs = _best_runs([logit - middle for logit in logits], edges) or [(0, len(tokens))]
    offset = sentence.span[0]
    for first, after in runs:
        piece = sentence.text[tokens[first].span[0] : tokens[after - 1].span[1] if after < len(tokens) else None]
        start = offset + tokens[first].span[0]
        yield start + len(piece) - len(piece.lstrip()), start + len(piece.rstrip())


def _edge_cost(text: str, token: Span) -> float:
    """Of beginning or ending a mask just before this token."""
    start = token[1] - len(text[slice(*token)].lstrip())
    before, letter = text[:start], text[start : start + 1]
    if not before.rstrip()[-1:].isalnum() and (before[-1:].isspace() or not before[-1:].isascii()):
        return c.EDGE_AT_A_MARK
    unspaced = letter.isalnum() and east_asian_width(letter) == "W"
    return c.EDGE_IN_A_CLAUSE if before[-1:].isspace() or unspaced else _NEVER


def _best_runs(logits: Sequence[float], edges: Sequence[float]) -> list[Span]:
    """The runs of tokens whose logits, less the cost of their edges, have the highest sum."""
    clear: tuple[float, list[int]] = 0.0, []
    masked: tuple[float, list[int]] = logits[0], [0]
    for number in range(1, len(logits)):
        opened, closed = ((total - edges[number], [*cuts, number]) for total, cuts in (clear, masked))
        clear, masked = max(clear, closed), max(masked, opened)
        masked = masked[0] + logits[number], masked[1]
    cuts = clear[1] if clear[0] >= masked[0] else [*masked[1], len(logits)]
    return list(zip(cuts[::2], cuts[1::2], strict=True))
