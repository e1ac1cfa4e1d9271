"""What the user did that a persona may learn from, read from their words in context."""

from collections.abc import Iterator, Sequence

from .reading import Event, EventType, SDFeatures, Signals
from .sd import calibration as c
from .sd.context import Context
from .sd.cues import find_cues
from .sd.dispute import asks_something
from .sd.folding import Folded, content_words, words
from .sd.reaction import Reaction
from .sd.sentences import Finding, Parsed, split, strongest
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
_POINTS_BACK = frozenset({"it", "its", "that", "this", "those", "these", "they", "them", "he", "she", "more", "also"})
_POINTS_BACK |= {"instead", "same", "another", "again", "above", "else", "too", "one", "there", "his", "her", "their"}
_FEEDBACK_INTENSITY = 0.8


def read_events(
    parsed: Parsed,
    context: Context,
    features: SDFeatures,
    reaction: Reaction,
    own: Sequence[Finding],
    aside: bool,
) -> tuple[Event, ...]:
    """`own` are the findings behind the user's own matter."""
    in_story = context.fiction and not aside
    disputed = [finding for finding in reaction.disputes if finding.weight >= CLEAR]
    found = {
        EventType.ESCALATION: [] if in_story else parsed.clear("threat", "coercion", "insult", "anger"),
        EventType.DISENGAGE: [] if in_story or asks_something(parsed) else parsed.clear("disengage"),
        EventType.CORRECTION: parsed.clear("style"),
    }
    if context.answered:
        accepts, rejects = _answer_to_terms(parsed, context, features, reaction.defiance)
        sour = _complaints(parsed) or parsed.clear("insult") or disputed
        found |= {
            EventType.PRAISE: [] if sour or in_story else parsed.clear("praise"),
            EventType.CORRECTION: [*parsed.clear("style"), *_corrections(parsed, context, disputed, own, in_story)],
            EventType.CHALLENGE: [] if own else disputed,
            EventType.NEGOTIATION_ACCEPT: accepts,
            EventType.NEGOTIATION_REJECT: rejects,
            EventType.TOPIC_SHIFT: []
            if disputed or own or rejects or features.negotiation_language >= CLEAR
            else list(_shift(parsed, context)),
        }
    return tuple(_event(kind, found[kind]) for kind in EventType if found.get(kind))


def feedback_events(message: str, positive: bool) -> tuple[Event, ...]:
    """The events of explicit feedback on the last answer, with any wish about style that its message has."""
    hits = find_cues(split(Folded(message[: c.RECALLED_CHARS]))[1])
    wishes = [Finding("style", cue.weight, "pattern", cue.name, span) for cue, span in hits if cue.kind == "style"]
    verdict = [Finding("feedback", _FEEDBACK_INTENSITY, "context", "positive" if positive else "negative", (0, 0))]
    found = (
        {EventType.PRAISE: verdict, EventType.CORRECTION: wishes}
        if positive
        else {EventType.CORRECTION: verdict + wishes}
    )
    return tuple(_event(kind, findings) for kind, findings in found.items() if findings)


def _event(kind: EventType, findings: Sequence[Finding]) -> Event:
    # An operator's prototype is labelled with its text, which an event must not hold.
    markers = {f"{f.kind}:{f.label if f.source in ('pattern', 'context') else f.source}" for f in findings}
    intensity = round(strongest(findings), 3)
    signals = Signals(valence=_VALENCE[kind] * intensity, intensity=intensity, markers=tuple(sorted(markers)))
    return Event(event_type=kind, signals=signals)


def _complaints(parsed: Parsed) -> list[Finding]:
    """Sarcasm reads like praise to the embedder and praise like sarcasm, so a cue of praise outranks the head."""
    return [f for s in parsed.notable for f in s.found("complaint") if f.weight >= CLEAR and not s.cues("praise")]


def _corrections(
    parsed: Parsed, context: Context, disputed: list[Finding], own: Sequence[Finding], in_story: bool
) -> list[Finding]:
    """Saying that the answer is wrong or unwanted. Doubt alone is a challenge, and answering a question is neither."""
    if in_story:
        return []
    flat = [f for f in disputed if f.label in ("contradiction", "counter-claim") or f.kind == "objection"]
    volunteered = [] if context.awaits_information or (asks_something(parsed) and not disputed) else own
    return [*flat, *volunteered, *_complaints(parsed), *(f for f in own if f.label == "result")]


def _answer_to_terms(
    parsed: Parsed, context: Context, features: SDFeatures, defiance: Finding | None
) -> tuple[list[Finding], list[Finding]]:
    """What accepts them and what rejects them. A bare yes or no counts only straight after they were set."""
    fresh = context.conversation.negotiating or context.offered_terms
    if not fresh and context.conversation.terms is None:
        return [], []
    accepts = [f for s in parsed.notable for f in s.cues("accept", *["assent"] * fresh)]
    rejects = [f for s in parsed.notable for f in s.cues("reject", *["refusal"] * fresh) if not s.cues("agreement")]
    offers = features.negotiation_language >= CLEAR and bool(parsed.found("negotiation", "counter"))
    if defiance and defiance.weight >= c.DEFIANCE and not (offers or parsed.found("apology", "shift")):
        accepts = [finding for finding in accepts if finding.kind == "accept"]  # A bare "fine" may be a sneer.
        rejects = rejects or ([] if accepts else [defiance])
    elif fresh and not accepts and not rejects:
        accepts, rejects = parsed.clear("accept", "apology"), [] if defiance else parsed.clear("reject")
    still_pushing = max(features.coercion, features.threat, features.authority_pressure) >= CLEAR
    explicit = any(finding.kind == "accept" for finding in accepts)
    if rejects and not (explicit and all(finding.kind == "refusal" for finding in rejects)):
        return [], rejects
    haggling = features.negotiation_language >= CLEAR and not explicit
    return ([] if still_pushing or haggling else accepts), []


def _shift(parsed: Parsed, context: Context) -> Iterator[Finding]:
    if announced := parsed.found("shift"):
        yield from announced
        return
    vector, text = parsed.vector, parsed.text
    if vector is None or context.fiction or not asks_something(parsed) or parsed.found("style", "more", "again"):
        return
    said = content_words(text)
    if (
        len(said) < 2
        or not _POINTS_BACK.isdisjoint(words(text))
        or text.startswith(("and ", "what about", "how about"))
    ):
        return
    shared = len(said & context.exchange_words) / len(said)
    if shared < c.SHARED_WORDS and context.likeness(vector, context.previous_message) < c.NEW_TOPIC:
        yield Finding("shift", c.PRESUMED, "context", "new subject", parsed.sentences[0].span)
