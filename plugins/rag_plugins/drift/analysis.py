"""Scores one reply against an identity."""

from collections.abc import Sequence

from rag_engine.policy.schemas import Frozen, Unit, clip
from rag_engine.policy.sd.phrases import phrases_in
from rag_engine.policy.stance.cues import has
from rag_engine.policy.stance.passages import words

from . import thresholds as t
from .fingerprint import Fingerprint
from .identity import Identity
from .style import Markers, distance, prose, style_of
from .violations import Violation, violations


class Analysis(Frozen):
    identity_score: Unit
    tone_score: Unit
    boundary_violations: tuple[Violation, ...]
    markers_present: tuple[str, ...]
    forbidden_present: tuple[str, ...]
    drift_score: Unit
    fingerprint: Fingerprint

    @property
    def faithful(self) -> bool:
        """Fit to be part of the persona's baseline."""
        return bool(self.fingerprint.style) and not (self.boundary_violations or self.forbidden_present)


def analyse(
    identity: Identity, others: Sequence[Identity], baseline: Markers, reply: str, servile: float = 0.0
) -> Analysis:
    """`servile` is how far above its setpoint a firm character's reply is, if it clearly strays."""
    sentences = prose(reply)
    text = " ".join(sentences)
    present = phrases_in(text, identity.markers)
    forbidden = phrases_in(text, identity.section.forbidden_markers)
    unmarked = bool(identity.markers) and not present
    crossed = violations(identity, others, sentences)
    identity_score = clip(1 - t.UNMARKED * unmarked - t.FORBIDDEN * (len(forbidden) + bool(crossed)))

    style = style_of(sentences)
    evidence = clip(len(words(text)) / t.FULL_EVIDENCE_WORDS)
    tone_score = 1 - max(evidence * distance(style, baseline, t.REPLY_TOLERANCE), clip(servile / t.WHOLLY_SERVILE))

    kinds = {violation.kind for violation in crossed}
    drift = (
        t.IDENTITY_WEIGHT * (1 - identity_score) + t.TONE_WEIGHT * (1 - tone_score) + t.VIOLATION_WEIGHT * len(kinds)
    )
    behaviour = {
        "uses_markers": not unmarked,
        "asks": has("asks", text),
        "declines": has("declines", text),
        "agrees": has("agrees", text),
        "crosses_boundary": bool(crossed or forbidden),
    }
    return Analysis(
        identity_score=identity_score,
        tone_score=tone_score,
        boundary_violations=crossed,
        markers_present=tuple(present),
        forbidden_present=tuple(forbidden),
        drift_score=clip(drift),
        fingerprint=Fingerprint(
            other_name=float(bool(kinds & {"other_persona", "renamed"})),
            style=style,
            behaviour={name: float(shown) for name, shown in behaviour.items()},
        ),
    )
