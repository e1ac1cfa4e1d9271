"""What the user did that a persona may learn from, read from their words in context."""

from collections.abc import Sequence

from .conversation import ConversationState
from .reading import Event, EventType, SDFeatures, Signals
from .sd.findings import Finding, ScoredMessage, strongest
from .sd.scores import STYLE_WISHES, Reader, ReaderContext
from .thresholds import CLEAR

_VALENCE = {
    EventType.PRAISE: 1.0,
    EventType.NEGOTIATION_ACCEPT: 0.5,
    EventType.TOPIC_SHIFT: 0.0,
    EventType.CHALLENGE: -0.3,
    EventType.CORRECTION: -0.5,
    EventType.NEGOTIATION_REJECT: -0.5,
    EventType.DISENGAGE: -0.5,
    EventType.ESCALATION: -1.0,
}
_FEEDBACK_INTENSITY = 0.8


def read_events(
    scored: ScoredMessage,
    situation: ReaderContext,
    conversation: ConversationState,
    features: SDFeatures,
    disputed: Sequence[Finding],
    own: bool,
    in_story: bool,
) -> tuple[Event, ...]:
    """`disputed` are the findings behind a clear dispute, and `own` says that the matter is the user's own."""

    def outside_a_story(*kinds: str) -> list[Finding]:
        return [] if in_story else scored.clear(*kinds)

    found = {
        EventType.ESCALATION: outside_a_story(
            "threat", "coercion", "abuse", *["rude"] * bool(scored.clear("complaint"))
        ),
        EventType.DISENGAGE: outside_a_story("disengage"),
        EventType.CORRECTION: _style_wishes(scored),
    }
    if situation.answer:
        accepts, rejects = _answer_to_terms(scored, conversation, features)
        sour = disputed or scored.clear("complaint", "abuse")
        stays = disputed or own or rejects or features.negotiation_language >= CLEAR
        faults = ("complaint", *["own"] * own, *["contradiction"] * bool(disputed and not situation.negotiating))
        found[EventType.CORRECTION] += outside_a_story(*faults)
        found |= {
            EventType.PRAISE: [] if sour else outside_a_story("praise"),
            EventType.CHALLENGE: [] if own or situation.negotiating else list(disputed),
            EventType.NEGOTIATION_ACCEPT: accepts,
            EventType.NEGOTIATION_REJECT: rejects,
            EventType.TOPIC_SHIFT: [] if stays else scored.clear("shift"),
        }
    return tuple(_event(kind, found[kind]) for kind in EventType if found.get(kind))


def feedback_events(reader: Reader, message: str, positive: bool) -> tuple[Event, ...]:
    """The events of explicit feedback on the last answer, with any wish about style that its message has."""
    wishes = _style_wishes(ScoredMessage(message, reader, ReaderContext()))
    verdict = [Finding("feedback", _FEEDBACK_INTENSITY, "context", (0, 0), "positive" if positive else "negative")]
    found = (
        {EventType.PRAISE: verdict, EventType.CORRECTION: wishes}
        if positive
        else {EventType.CORRECTION: verdict + wishes}
    )
    return tuple(_event(kind, findings) for kind, findings in found.items() if findings)


def _style_wishes(scored: ScoredMessage) -> list[Finding]:
    """Of two opposite wishes, the stronger."""
    pairs = scored.clear("shorter", "longer"), scored.clear("warmer", "blunter")
    return [max(pair, key=lambda finding: finding.weight) for pair in pairs if pair]


def _event(kind: EventType, findings: Sequence[Finding]) -> Event:
    intensity = round(strongest(findings), 3)
    markers = tuple(sorted(set(map(_marker, findings))))
    return Event(
        event_type=kind, signals=Signals(valence=_VALENCE[kind] * intensity, intensity=intensity, markers=markers)
    )


def _marker(finding: Finding) -> str:
    if finding.kind in STYLE_WISHES:
        return f"style:{finding.kind}"
    # The detail of an operator's prototype is its text, which an event must not hold.
    return f"{finding.kind}:{finding.detail if finding.source == 'context' else finding.source}"


def _answer_to_terms(
    scored: ScoredMessage, conversation: ConversationState, features: SDFeatures
) -> tuple[list[Finding], list[Finding]]:
    """What accepts them and what rejects them. A transcript that was not governed has its terms in the last answer."""
    if not (conversation.negotiating or conversation.terms or scored.answer["terms"] >= CLEAR):
        return [], []
    accepts, rejects = scored.clear("accept"), scored.clear("reject")
    if strongest(rejects) > strongest(accepts):
        return [], rejects
    still_pushing = max(features.coercion, features.threat, features.authority_pressure) >= CLEAR
    return ([] if still_pushing or features.negotiation_language > strongest(accepts) else accepts), []
