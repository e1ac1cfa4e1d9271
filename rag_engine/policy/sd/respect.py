"""One scale from abuse to courtesy."""

from . import calibration as c
from .findings import Finding, ScoredMessage, strongest


def respect(scored: ScoredMessage) -> tuple[float, list[Finding]]:
    """Politeness moves it around neutral. Only an insult takes it down to abuse, and no courtesy makes up for that."""
    politeness = scored.overall("polite")
    rudeness = scored.found("abuse") + [
        f._replace(weight=f.weight * c.RUDENESS) for f in scored.found("rude", "threat")
    ]
    polite = strongest(politeness) if politeness else c.PLAIN_POLITENESS
    if polite < c.PLAIN_POLITENESS:
        courtesy = 0.5 - (0.5 - c.CURT) * (1 - polite / c.PLAIN_POLITENESS)
    else:
        courtesy = 0.5 + (c.COURTEOUS - 0.5) * ((polite - c.PLAIN_POLITENESS) / (1 - c.PLAIN_POLITENESS)) ** 2
    rude = strongest(rudeness)
    civil = max(0.0, 1 - rude / c.CIVIL_UNTIL) ** 2
    return civil * courtesy + (1 - civil) * c.CURT * (1 - rude), politeness + rudeness
