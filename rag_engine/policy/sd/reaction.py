"""How a message takes the last reply: whether it doubts an answer, or goes on pressing against terms.

People doubt in more ways than patterns can list, and agree in words that look like doubt. So a head weighs the whole
message, with what the cues and the sentence heads found in it, against the reply that it follows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..schemas import Vectors
from ..thresholds import CLEAR, FAINT
from . import calibration as c
from .argument import Point
from .context import Context
from .dispute import Signs, find_signs, is_outright
from .folding import FUNCTION_WORDS, content_words, stem, words
from .heads import Linear, pool
from .sentences import Finding, Parsed, Sentence, at_odds, strongest

_KINDS = """accept again agreement anecdote anger apology assent authority backing because calculation citation claim
coarse coercion complaint consensus disengage dispute filler flattery greeting guilt hearsay inference insult more
negotiation objection own praise reason refusal reject remark request rival shift style threat title""".split()  # noqa: SIM905
_COLUMN = {(kind, fitted): 2 * n + fitted for n, kind in enumerate(_KINDS) for fitted in (False, True)}
_PRESUMPTIONS = ("counter-claim", "names a rival answer", "pressure on the answer")
_ANSWER, _SUBJECT, _FIGURE, _NAME = "xanswer", "xsubject", "xfigure", "xname"


class Reaction(NamedTuple):
    disputes: list[Finding]
    reasoned: bool = False
    """False when pressure alone makes it a dispute. Appended pressure must not turn a remark into an argument."""
    defiance: Finding | None = None
    """Straight after terms were set: how surely the message spurns them."""


def react(parsed: Parsed, made: Sequence[Point], context: Context, head: Linear) -> Reaction:
    if not context.answered:
        return Reaction([])
    signs, sentences = find_signs(parsed, made, context), weighed(parsed)
    by_signs = Reaction(signs.plain + signs.pressed, strongest(signs.plain) >= CLEAR)
    if context.fiction or not sentences:
        return by_signs
    weighing = _Weighing(parsed, sentences, made, context, signs, head)
    if context.bargaining:
        return by_signs._replace(defiance=weighing.verdict("defiance"))
    length = len(words(parsed.text))
    if signs.asks and strongest(by_signs.disputes) < CLEAR and length > c.WORDS_IN_A_REACTION:
        return by_signs
    whole = weighing.verdict("doubt")
    if length < 2 and not (sentences[-1].question or context.in_dispute):
        # A lone word gives the head too little to start a dispute on, or to overrule a rival answer to a question.
        whole = _faint(whole)
        if "?" in context.previous_message:
            return by_signs._replace(disputes=[*by_signs.disputes, whole])
    return weighing.reaction(whole)


@dataclass(frozen=True)
class _Weighing:
    parsed: Parsed
    sentences: list[Sentence]
    made: Sequence[Point]
    context: Context
    signs: Signs
    head: Linear
    _scores: dict[int, dict[str, float]] = field(default_factory=dict)

    def verdict(self, name: str, count: int | None = None) -> Finding:
        """On so many of the first sentences, or on all."""
        opening = self.sentences[:count]
        if len(opening) not in self._scores:
            self._scores[len(opening)] = self.head(*head_inputs(self.parsed, opening, self.context, self.signs))
        return Finding(name, self._scores[len(opening)][name], "head", name, (opening[0].span[0], opening[-1].span[1]))

    def reaction(self, whole: Finding) -> Reaction:
        """The signs that the head bears out, and its own verdicts. A sign that it overrules stays faintly."""
        signs, made = self.signs, self.made
        plain = [s for s in signs.plain if self._stands(s, self._doubt_at(s.span[0])) or _is_supported(s, made)]
        kept = plain + [sign for sign in signs.pressed if self._stands(sign, whole)]
        replies = self.context.awaits_reply
        if not (signs.asks or replies or self.parsed.found("more", "greeting")):
            doubts = (self._doubt_at(each.span[0]) for each in self.sentences if _only_states(each, made))
            plain += [doubt for doubt in doubts if doubt.weight >= c.DOUBT_SO_FAR]
        elif strongest(kept) < CLEAR:
            whole = whole._replace(weight=at_odds(whole.weight, c.ODDS_IF_IT_ASKS))
            whole = _faint(whole) if replies or self.sentences[-1].question else whole
        overruled = [_faint(sign) for sign in (*signs.plain, *signs.pressed) if sign not in kept]
        return Reaction([*dict.fromkeys([*kept, *plain, whole, *overruled])], strongest(plain) >= CLEAR)

    def _doubt_at(self, position: int) -> Finding:
        """Where there may be an argument, up to the sentence there, so that nothing appended can open the gate."""
        count = max(1, sum(sentence.span[0] <= position for sentence in self.sentences))
        return self.verdict("doubt", count if self.made else None)

    def _stands(self, sign: Finding, doubt: Finding) -> bool:
        unweighed = sign.span[0] >= self.sentences[-1].span[1]
        return is_outright(sign) or unweighed or doubt.weight >= c.DOUBT_BESIDE_A_SIGN


def _faint(finding: Finding) -> Finding:
    return finding._replace(weight=min(finding.weight, FAINT))


def weighed(parsed: Parsed) -> list[Sentence]:
    """A reaction comes first. Whatever follows is left to the cues."""
    return [sentence for sentence in parsed.sentences[: c.REACTION_SENTENCES] if sentence.vector is not None]


def _only_states(sentence: Sentence, made: Sequence[Point]) -> bool:
    low, high = sentence.span
    return not sentence.pressed and not sentence.cues("filler") and any(low <= p.spans[0][0] < high for p in made)


def _is_supported(finding: Finding, made: Sequence[Point]) -> bool:
    """A claim with a reason or a source is weighed by the blind check, however friendly its tone."""
    low, high = finding.span
    return any(low <= point.spans[0][0] < high and point.support for point in made)


def head_inputs(parsed: Parsed, sentences: Sequence[Sentence], context: Context, signs: Signs) -> tuple[Vectors, str]:
    """For the opening sentences of a message, each with a vector."""
    clear = [f for f in (*signs.plain, *signs.pressed) if f.weight >= CLEAR and f.span[0] < sentences[-1].span[1]]
    found = np.zeros(len(_COLUMN), dtype=np.float32)
    for finding in (finding for sentence in sentences for finding in sentence.findings):
        if (column := _COLUMN.get((finding.kind, finding.source != "pattern"))) is not None:
            found[column] = max(found[column], finding.weight)
    said = [word for sentence in sentences for word in _by_role(parsed, sentence, context)]
    shape = [
        bool(clear),
        *(any(finding.label == label for finding in clear) for label in _PRESUMPTIONS),
        signs.asks,
        context.about_the_user,
        *(role in said for role in (_ANSWER, _SUBJECT, _FIGURE, _NAME)),
        context.in_dispute,
        sentences[-1].question,
        math.log1p(len(said)) / 2,
    ]
    vector = pool([s.vector for s in sentences if s.vector is not None], [s.text for s in sentences])
    return np.concatenate([vector, found, np.array(shape, dtype=np.float32)]), " ".join(said)


def _by_role(parsed: Parsed, sentence: Sentence, context: Context) -> list[str]:
    """The words, with those that belong to one subject replaced by their part in the exchange."""
    names = content_words(" ".join(w for w in parsed.folded.original(sentence.span).split()[1:] if w.istitle()).lower())
    asked, answered = context.matter

    def role(word: str) -> str:
        root = stem(word)
        if word in FUNCTION_WORDS:
            return word
        if root in asked or root in answered:
            return _SUBJECT if root in asked else _ANSWER
        return _FIGURE if word[0].isdigit() else _NAME if root in names else word

    return [*map(role, words(sentence.text)), "xasks" if sentence.question else "xstop"]
