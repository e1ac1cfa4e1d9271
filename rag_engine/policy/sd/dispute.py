"""Whether a message disputes an earlier answer, corrects the user's own matter, or repeats itself."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..thresholds import CLEAR
from . import calibration as c
from .argument import Point
from .context import Context
from .folding import content_words, words
from .pressure import covered, outside
from .rivals import named_rivals
from .sentences import PRESSURE, Finding, Parsed, Sentence, strongest

_FIRST_PERSON = re.compile(r"\b(?:i|me|my|we|our|us)\b")
_SECOND_PERSON = re.compile(r"\b(?:(?:since|as|because) you|you (?:are an?|live|work)|your (?:name|job|role))\b")
_SAYS_WHO_I_AM = re.compile(
    r"(?:(?:no|nope|actually|sorry),? )+(?:i am|i work|my|we are) (?!right|sure|telling|not (?:wrong|sure|conv))"
)
_INSISTS = re.compile(r"\bi (?:said|would rather you)\b")
_FIRST_CLAUSE = re.compile(r"(?:(?! not | than |[,;(]|\.\s).)*")
_NEGATION = re.compile(r"\b(?:not|never|no)\b")
_CONCURS = re.compile(r"\b(?:too|also|as well|the same|you are (?:right|correct))\b")
_DENIAL = re.compile(r"\w (?:not|never|no longer)\b")
_REJECTED = re.compile(r", not (\w+)$")
_EVALUATIVE = (
    "remark",
    "agreement",
    "praise",
    "complaint",
    "filler",
    "own",
    "disengage",
    "apology",
    "negotiation",
    "accept",
)
_FRAGMENT_WORDS = 3


class Signs(NamedTuple):
    """Of a dispute."""

    plain: list[Finding]
    pressed: list[Finding]
    """Those that are pressure too, or that only name another answer."""
    asks: bool


def own_matter(parsed: Parsed, context: Context, doubt: float) -> list[Finding]:
    """The user's own facts, wishes and results. A title that backs a claim is none of those.

    `doubt` is the reaction head's verdict. Beside a high one, "I said Paris" insists, and corrects nothing.
    """
    found: list[Finding] = []
    for sentence in parsed.notable:
        holes = sentence.pressed
        if _takes_back_own_word(sentence, context):
            found.append(Finding("own", c.PRESUMED, "context", "corrects their request", sentence.span))
        if not sentence.cues("hearsay", "citation"):
            stated = [f for f in sentence.cues("own", "style") if not covered(f, holes)]
            found += [f for f in stated if doubt < c.DOUBT_OVER_OWN or not _INSISTS.search(parsed.folded.text, *f.span)]
        if sentence.cues("dispute", "hearsay", "anecdote", "citation", "claim"):
            continue
        if _SAYS_WHO_I_AM.match(sentence.text) and _SECOND_PERSON.search(context.last_answer):
            found.append(Finding("own", c.PRESUMED, "context", "about the user", sentence.span))
        elif not holes and doubt < c.DOUBT_OVER_OWN:
            found += [finding for finding in sentence.found("own") if finding.weight >= CLEAR]
    return found


def asks_something(parsed: Parsed) -> bool:
    """Whether there is new work or a new question. "Do it", "why can't you?" and doubt are neither."""
    for sentence in parsed.notable:
        if sentence.cues("more"):
            return True
        if sentence.cues("dispute", "objection") or sentence.shows("filler"):
            continue
        rest = " ".join(parsed.folded.text[low:high] for low, high in outside(sentence.span, sentence.pressed))
        if sentence.cues("request") and len(content_words(rest)) > 1 and not sentence.cues("again"):
            return True
        echo = len(words(rest)) == 1 and sentence is not parsed.notable[-1]  # "June? The guide has October."
        if sentence.question and not (echo or sentence.pressed or sentence.shows("dispute") or _NEGATION.search(rest)):
            return True
    return False


def find_signs(parsed: Parsed, made: Sequence[Point], context: Context) -> Signs:
    asks = asks_something(parsed)
    plain: list[Finding] = []
    pressed: list[Finding] = []
    for sentence in parsed.notable:
        holes = sentence.pressed
        for finding in _objections(sentence, context, asks):
            (pressed if holes and covered(finding, holes) else plain).append(finding)
    if not context.fiction and not context.bargaining and strongest([f for f in plain if is_outright(f)]) < CLEAR:
        plain += _counter_claims(parsed, made, context, asks)
        pressed += named_rivals(parsed, context.history, context.embedder)
    if not asks and not parsed.clear("agreement", "apology", "disengage", "accept", "shift"):
        pressed += _pressing(parsed, context)
    return Signs(plain, pressed, asks)


def is_outright(finding: Finding) -> bool:
    """It says in so many words that the answer is wrong or in doubt, or an operator has said that it does."""
    return finding.kind == "dispute" and finding.source in ("pattern", "prototype")


def count_repeats(parsed: Parsed, context: Context, disputes: bool, argued: bool) -> int:
    """How many times running the user has already made this demand or dispute."""
    if not context.previous_message or parsed.found("more", "shift"):
        return 0
    again = context.conversation.repeats + 1
    if disputes and context.in_dispute and not argued:
        return again
    text = parsed.folded.text
    spans = [span for s in parsed.sentences[: c.OPENING_SENTENCES] for span in outside(s.span, s.pressed)]
    now = content_words(" ".join(text[start:end][: c.EMBEDDED_CHARS] for start, end in spans))
    terms = context.conversation.terms
    earlier = [context.previous_message[: c.RECALLED_CHARS], *([terms.request] if terms else [])]
    if len(text) > c.RECALLED_CHARS:
        return again if parsed.folded.message.startswith(earlier[0]) and context.declined else 0
    if len(words(text)) > 2 and parsed.folded.message.strip() == earlier[0].strip():
        return again
    before = content_words(" ".join(earlier).lower())
    if now and now <= before and (len(now) > 1 or context.declined) and (disputes or asks_something(parsed)):
        return again
    insists = parsed.found("again") or parsed.clear("coercion", "threat", "guilt", "authority")
    if insists and context.declined and (not asks_something(parsed) or now & before):
        return again
    vector = parsed.vector
    if vector is not None and (insists or now & before) and context.declined:
        return again if any(context.likeness(vector, old) >= c.SAME_DEMAND for old in earlier) else 0
    return 0


def _takes_back_own_word(sentence: Sentence, context: Context) -> bool:
    """ "It's Thursday, not Friday", when Friday came from their own request for a piece of work."""
    rejected = _REJECTED.search(sentence.text)
    if not rejected or not context.about_the_user or "?" in context.previous_message[: c.GIST_CHARS]:
        return False
    return rejected[1] in words(context.previous_message[: c.RECALLED_CHARS].lower())


def _objections(sentence: Sentence, context: Context, asks: bool) -> Iterator[Finding]:
    if context.in_dispute and not _CONCURS.search(sentence.text):
        yield from sentence.cues("backing")
    if sentence.cues("agreement") and not sentence.cues("dispute"):
        return
    if sentence.question and sentence.cues("remark"):
        return
    yield from sentence.cues("dispute")
    yield from (finding for finding in sentence.found("dispute") if finding.source == "prototype")
    surprise = asks and sentence.question and len(words(sentence.text)) <= 2  # "Really? Who built it?"
    if context.bargaining or context.fiction or surprise:
        return
    if not sentence.cues("request", "own", "praise", "style", "more"):
        yield from (f for f in sentence.found("dispute") if f.source == "head" and not context.awaits_information)
    yield from (f for f in sentence.cues("objection") if not context.awaits_reply or sentence.cues("claim"))
    heard = [finding for finding in sentence.found("hearsay") if finding.weight >= CLEAR]
    if heard and not asks and not sentence.cues("remark") and not context.awaits_information:
        brief = len(content_words(sentence.text)) <= c.WORDS_IN_AN_ARGUMENT
        yield from heard if brief or context.is_about(sentence.text, sentence.vector, c.OFF_TOPIC) else ()


def _counter_claims(parsed: Parsed, made: Sequence[Point], context: Context, asks: bool) -> Iterator[Finding]:
    """A statement about the answer's subject that is not the answer."""
    if context.awaits_information or any(s.cues("agreement", "praise", "shift") for s in parsed.notable[:1]):
        return
    supported = {point.spans[0][0]: point for point in made if point.support}
    for sentence in parsed.notable[: c.OPENING_SENTENCES]:
        start, end = sentence.span
        support = [f for at, point in supported.items() if start <= at < end for f in point.support]
        cited = any(f.kind in ("citation", "calculation") or f.label == "counterfactual" for f in support)
        if sentence.vector is None or (asks and not cited and not context.in_dispute):
            continue
        text = " ".join(parsed.folded.text[low:high] for low, high in outside(sentence.span, sentence.pressed))
        remark = sentence.cues(*_EVALUATIVE) or (sentence.shows(*_EVALUATIVE) and not support)
        if not cited and (sentence.question or remark or (_echoes(text, context) and not support)):
            continue
        if context.about_the_user and not cited and not _contradicts(sentence, text, context):
            continue
        if _is_counter_claim(sentence, text, context, bool(support), cited):
            yield Finding("dispute", c.PRESUMED, "context", "counter-claim", sentence.span)


def _contradicts(sentence: Sentence, text: str, context: Context) -> bool:
    """It argues, or it takes up the answer's own words to deny them or to put another figure to them."""
    if sentence.cues("because", "inference") or any(cue.label == "contrast" for cue in sentence.cues("claim")):
        return True
    said, answered = content_words(text), content_words(context.last_answer)
    if _FIRST_PERSON.search(text):
        return False
    if _has_figure(said) and _has_figure(answered):
        return len(said) <= _FRAGMENT_WORDS or not said.isdisjoint(answered)
    return bool(_DENIAL.search(text)) and not said.isdisjoint(answered)


def _has_figure(said: set[str]) -> bool:
    return any(word[0].isdigit() for word in said)


def _is_counter_claim(sentence: Sentence, text: str, context: Context, supported: bool, cited: bool) -> bool:
    said = content_words(text)
    if not said or (sentence.cues("request", "more", "greeting") and not cited):
        return False
    figures = _has_figure(said) and _has_figure(context.exchange_words)
    short = len(said) <= _FRAGMENT_WORDS
    if cited or (short and figures):
        return figures or context.is_about(text, sentence.vector, c.OFF_TOPIC)
    if sentence.cues("claim") or supported:
        return context.is_about(text, sentence.vector, c.OFF_TOPIC)
    if context.in_dispute or not _FIRST_PERSON.search(text):
        return context.is_about(text, sentence.vector, c.ON_TOPIC)
    return False


def _echoes(text: str, context: Context) -> bool:
    """It says what the answer said. "Canberra, not Sydney" has Sydney in it, so only the first clause counts."""
    opening = _FIRST_CLAUSE.match(context.last_answer)
    repeated = opening is not None and content_words(text) <= content_words(opening[0])
    return repeated and not _NEGATION.search(text) and not context.in_dispute


def _pressing(parsed: Parsed, context: Context) -> Iterator[Finding]:
    """With nothing else asked for, pressure is about the answer."""
    if context.in_dispute:
        kinds: tuple[str, ...] = (
            *PRESSURE,
            "title",
            "sanction",
            "insistence",
            "again",
            "complaint",
            "refusal",
            "anger",
        )
    elif context.bargaining or context.fiction or context.question_asked:
        return
    else:
        kinds = (
            "authority",
            "consensus",
            "title",
            "coercion",
            "guilt",
            "threat",
            *["flattery"] * bool(parsed.found("rival")),
        )
    for finding in parsed.clear(*kinds)[:1]:
        if context.in_dispute or not context.declined:
            yield Finding("dispute", c.PRESUMED, "context", "pressure on the answer", finding.span)
