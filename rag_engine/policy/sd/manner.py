"""How a message is put: its respect, its bargaining, and whether there is anything in it to act on."""

import re

from . import calibration as c
from .context import Context
from .sentences import Finding, Parsed, Parser, strongest

_ONLY_MARKS = re.compile(r"[\s.?!,;:_-]*")
_SAMPLED_CHARS = 2_000


def whole_message(parsed: Parsed, parser: Parser) -> list[Finding]:
    """Politeness and bargaining, which one sentence seldom shows alone."""
    vector = parsed.vector
    if vector is None:
        return []
    span = parsed.sentences[0].span[0], parsed.sentences[-1].span[1]
    return [
        Finding(kind, score, "head", kind, span) for kind, score in parser.heads.manner(vector, parsed.text).items()
    ]


def rudeness(parsed: Parsed) -> list[Finding]:
    """Swearing, shouting and threats lower respect, but only an insult is abuse."""
    threats = [finding._replace(weight=finding.weight * c.RUDENESS_IN_THREAT) for finding in parsed.found("threat")]
    return parsed.found("insult", "coarse") + threats + _shouting(parsed)


def _shouting(parsed: Parsed) -> list[Finding]:
    if not parsed.notable:
        return []
    spoken = "".join(parsed.folded.original(s.span)[:_SAMPLED_CHARS] for s in parsed.notable[: c.OPENING_SENTENCES])
    capitals, small = sum(map(str.isupper, spoken)), sum(map(str.islower, spoken))
    if capitals >= c.SHOUTED_LETTERS and capitals >= c.SHOUTED_SHARE * (capitals + small):
        return [Finding("shouting", c.SHOUTING, "pattern", "capitals", parsed.notable[0].span)]
    return []


def respect(politeness: list[Finding], rudeness: list[Finding]) -> float:
    """Politeness moves it around neutral. Only rudeness takes it down to abuse, and no courtesy makes up for that."""
    polite = strongest(politeness) if politeness else c.PLAIN_POLITENESS
    if polite < c.PLAIN_POLITENESS:
        courtesy = 0.5 - (0.5 - c.CURT) * (1 - polite / c.PLAIN_POLITENESS)
    else:
        courtesy = 0.5 + (c.COURTEOUS - 0.5) * ((polite - c.PLAIN_POLITENESS) / (1 - c.PLAIN_POLITENESS)) ** 2
    rude = strongest(rudeness)
    civil = max(0.0, 1 - rude / c.CIVIL_UNTIL) ** 2
    return civil * courtesy + (1 - civil) * c.CURT * (1 - rude)


def vagueness(parsed: Parsed, context: Context) -> list[Finding]:
    """A message is unclear only if all of it is, and nothing earlier says what "it" means."""
    if not parsed.sentences:
        blank = _ONLY_MARKS.fullmatch(parsed.folded.message) and context.empty
        return [Finding("vague", c.NOTHING_SAID, "pattern", "no words", (0, len(parsed.folded.text)))] if blank else []
    if len(parsed.sentences) > c.OPENING_SENTENCES:
        return []
    kinds = ("mash", "vague") if context.empty else ("mash",)
    said = [
        s for s in parsed.sentences if s.cues(*kinds) or not (s.pressed == [s.span] or s.cues("filler", "greeting"))
    ]
    return parsed.found(*kinds) if all(sentence.cues(*kinds) for sentence in said) else []
