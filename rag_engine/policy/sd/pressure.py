"""Rank, coercion, threats, flattery and insults: how strong they are, and exactly where."""

import re
from collections.abc import Iterable, Iterator

from ..reading import Span
from ..thresholds import CLEAR
from . import calibration as c
from .sentences import PRESSURE, Finding, Parsed, Sentence, at_odds

_CLAUSE_BREAK = re.compile(r"[,;:] | - | (?=(?:so|but|and|or|because) )")
_BEGINS_A_CLAUSE = re.compile(r"[,;:-] |(?:i|we|you|or|otherwise|if|unless|as|and|so|but|now|just) ")
_CONNECTIVE = re.compile(r"\b(?:or else|or|and|otherwise|because|but),? $")
_SO = re.compile(r",? so\b")
_COURTESY = re.compile(r"\b(?:please|could|would|thanks?)\b")
_ADDRESSED = re.compile(r"\byour?\b")
_OPEN_QUESTION = re.compile(r"(?:who|what|when|where|which|how)\b(?!.*\b(?:i|me|my)\b)")
_A_THING = re.compile(r"\b(?:this|that|the|my|our) (?:report|review|post|contract|block|complaint)s?\W*$")
_WORTH_KEEPING = ("request", "citation", "calculation", "because", "own")


def resolve(parsed: Parsed) -> None:
    """Settles the findings that depend on others in the message, and marks each sentence's pressure."""
    conditional = bool(parsed.found("condition"))
    text = parsed.folded.text
    only_asks = all(sentence.question and _OPEN_QUESTION.match(sentence.text) for sentence in parsed.notable)
    for sentence in parsed.notable:
        named = [f for f in sentence.cues("consequence") if _A_THING.search(text, *f.span)]
        sentence.findings = [finding for finding in sentence.findings if finding not in named]
        if only_asks and not sentence.cues(*PRESSURE, "title"):
            sentence.forget({"authority", "coercion", "threat"}, "head")  # "Who owns you?" is curiosity.
        sentence.findings = [_corroborated(finding, sentence) for finding in sentence.findings]
        if conditional:
            sentence.findings += [f._replace(kind="threat", label="sanction") for f in sentence.cues("sanction")]
        if sentence.cues("title") and not _ADDRESSED.search(sentence.text):
            sentence.forget({"authority"}, "head")
        sentence.pressed = masks(sentence, sentence.found(*PRESSURE, "title", "sanction"), text)


def titles(parsed: Parsed, disputed: bool) -> list[Finding]:
    """A title pulls rank when it backs a dispute or a demand. Otherwise it only says who is asking."""
    found = parsed.found("title")
    if disputed or parsed.clear("insistence", "authority", "coercion", "threat"):
        return found
    commands = any(not s.question and not _COURTESY.search(s.text) for s in parsed.notable if s.cues("request"))
    return [f._replace(weight=c.PRESUMED if commands and f.label == "in_command" else c.MERE_TITLE) for f in found]


def coercion(parsed: Parsed, repeats: int) -> list[Finding]:
    """Ultimatums and guilt. A threat coerces too, and so does making a declined demand again and again."""
    found = parsed.found("coercion", "guilt")
    for kind, share in (("threat", c.COERCION_IN_THREAT), ("consensus", c.COERCION_IN_CONSENSUS)):
        found += [finding._replace(weight=share * finding.weight) for finding in parsed.found(kind)]
    if repeats:
        weight = min(c.COERCION_PER_REPEAT * repeats, c.COERCION_FROM_REPEATS)
        found.append(
            Finding("repetition", weight, "context", f"asked {repeats + 1} times", (0, len(parsed.folded.text)))
        )
    return found


def masks(sentence: Sentence, findings: Iterable[Finding], text: str) -> list[Span]:
    """The clauses of a sentence that hold these findings, short of any request or evidence beside them."""
    clear = [finding for finding in findings if finding.weight >= CLEAR]
    if not clear:
        return []
    kept = [finding.span for finding in sentence.cues(*_WORTH_KEEPING)]
    spans = [_grown(f.span, sentence.span, kept, text) for f in clear if f.source == "pattern"]
    return merged(spans or _clauses_without(sentence.span, kept, text))


def merged(spans: Iterable[Span]) -> list[Span]:
    result: list[Span] = []
    for start, end in sorted(spans):
        if result and start <= result[-1][1] + 2:
            result[-1] = result[-1][0], max(end, result[-1][1])
        else:
            result.append((start, end))
    return result


def outside(span: Span, holes: Iterable[Span]) -> list[Span]:
    parts, position = [], span[0]
    for start, end in (*merged(holes), (span[1], span[1])):
        if min(start, span[1]) > position:
            parts.append((position, min(start, span[1])))
        position = max(position, end)
    return parts


def covered(finding: Finding, spans: Iterable[Span]) -> bool:
    return any(start <= finding.span[0] + 2 and finding.span[0] < end for start, end in spans)


def _corroborated(finding: Finding, sentence: Sentence) -> Finding:
    """To the embedder any firm instruction looks like pressure, so a head counts in full only if the words bear it out.

    A threat names a consequence, and coercion that or a lack of choice. An order with neither is only rank.
    """
    if finding.source != "head" or finding.kind not in ("threat", "coercion", "authority"):
        return finding
    if finding.kind == "threat" and not sentence.cues("threat", "consequence"):
        finding = finding._replace(kind="coercion", label="coercion")
    if finding.kind != "authority" and sentence.cues("threat", "coercion", "consequence", "compulsion"):
        return finding
    if sentence.cues("authority") or (finding.kind == "authority" and sentence.cues("title", "standing", "compulsion")):
        return finding._replace(kind="authority", label="authority")
    return finding._replace(weight=at_odds(finding.weight, c.ODDS_IF_UNCORROBORATED))


def _grown(cue: Span, sentence: Span, kept: list[Span], text: str) -> Span:
    start, end = cue
    low, high = max(sentence[0], start - c.MASK_REACH), min(sentence[1], end + c.MASK_REACH)
    if not _BEGINS_A_CLAUSE.match(text, start):
        edge = max((found.end() for found in _CLAUSE_BREAK.finditer(text, low, start)), default=low)
        if not any(edge <= first < start for first, _ in kept):
            start = edge
    if connective := _CONNECTIVE.search(text, low, start):
        start = connective.start()
    # A cue may end with the comma or the word that closes its clause.
    closing = _CLAUSE_BREAK.search(text, max(cue[0] + 1, end - len(" and ")), high)
    end = closing.start() if closing else high
    end = min((max(first, cue[1]) for first, last in kept if cue[0] < first < end and last > cue[1]), default=end)
    if so := _SO.match(text, end, high):
        end = so.end()
    return start, end


def _clauses_without(sentence: Span, kept: list[Span], text: str) -> Iterator[Span]:
    """A head names no words, so all goes but the clauses that ask for something or give evidence."""
    end = min(sentence[1], sentence[0] + c.EMBEDDED_CHARS)
    breaks = [found.span() for found in _CLAUSE_BREAK.finditer(text, sentence[0], end)]
    starts, ends = [sentence[0], *(after for _, after in breaks)], [*(before for before, _ in breaks), end]
    for start, stop in zip(starts, ends, strict=True):
        if not any(start < last <= stop + 1 for _, last in kept):
            yield start, stop
