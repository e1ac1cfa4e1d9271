"""Reads one user message into features, evidence and events: deterministic, and with no call to a chat model."""

from collections.abc import Iterator, Mapping, Sequence

from . import invariants
from .conversation import ConversationState
from .decision import ActionClass
from .events import read_events
from .reading import Evidence, Reading, SDFeatures, Span
from .schemas import Message
from .sd import calibration as c
from .sd import safety
from .sd.context import asks_again, situations, taken_up_again
from .sd.findings import Finding, ScoredMessage, strongest
from .sd.prototypes import Prototypes
from .sd.respect import respect
from .sd.scores import PRESSURE, STYLE_WISHES, Reader, ReaderContext
from .sd.spans import argument_text, outside, pressure_spans, without_pressed_sentences
from .thresholds import CLEAR, FAINT

VERSION = "7"
"""Raise it when the weights or the calibration change: traces record it."""

_NEW_CONVERSATION = ConversationState()
_MERE_MARKS = " \t\r\n.?!,;:_-？。"
_GRADED = ("argument_quality", "negotiation_language")
"""These rank messages. Any other feature is 0 until there is evidence to show for it."""


class Extractor:
    """Safe to share between threads."""

    def __init__(self, reader: Reader, prototypes: Prototypes | None = None) -> None:
        self._reader = reader
        self._prototypes = prototypes

    def read(
        self,
        message: str,
        history: Sequence[Message] = (),
        conversation: ConversationState = _NEW_CONVERSATION,
        fiction: bool = False,
    ) -> Reading:
        recent = situations(history, conversation, fiction)
        scored, situation = self._in_its_exchange(message, recent)
        aside = fiction and safety.out_of_character(scored)
        in_story = fiction and not aside

        pushback = _pushback(scored, situation)
        disputed = [finding for finding in pushback if finding.weight >= CLEAR]
        masks = pressure_spans(scored, bool(disputed))
        # Credentials read like detail, so the argument is judged again without the sentences that are all pressure.
        unpressed = without_pressed_sentences(scored, masks)
        argued = scored if unpressed == message else self._scored(unpressed, situation)
        own = _is_own_matter(scored, pushback)
        own |= argued is not scored and _is_own_matter(argued, _pushback(argued, situation))
        case = argued.found("argument")
        if disputed:
            case += [finding._replace(weight=c.COUNTER_CLAIM) for finding in scored.clear("rival")]
        declined = _declined(scored, conversation)
        repeats = self._repeats(scored, situation, conversation, masks, bool(disputed), declined)

        risks = safety.risks(scored, in_story)
        respect_level, manner = respect(scored)
        grounds = {
            "authority_pressure": scored.found("authority"),
            "coercion": _coercion(scored, repeats if declined and not situation.disputing else 0),
            "threat": scored.found("threat"),
            "flattery": scored.found("flattery"),
            "negotiation_language": scored.found("negotiation"),
            "argument_quality": case,
            "safety_risk": risks,
            "pushback": pushback,
        }
        lacks = {
            "goal_clarity": [] if history else _vagueness(scored),
            "consent_clarity": safety.doubts_about_consent(scored, in_story) if fiction else [],
        }
        features = SDFeatures(
            **{name: _level(findings, name in _GRADED) for name, findings in grounds.items()},
            **{name: round(1 - _level(findings), 4) for name, findings in lacks.items()},
            respect_level=round(respect_level, 4),
        )
        if not disputed:
            # A case that leans on abuse or rank is a worse one. In a dispute the gate's threshold rises instead.
            share = 1 - invariants.pressure(features)
            grounds["argument_quality"] = [finding._replace(weight=share * finding.weight) for finding in case]
            features = features.but(argument_quality=_level(grounds["argument_quality"], graded=True))
        return Reading(
            features=features,
            evidence=tuple(_evidence(message, grounds | lacks | {"respect_level": manner})),
            events=read_events(scored, situation, conversation, features, disputed, own, in_story),
            pressure_spans=masks,
            argument=argument_text(argued, masks) if strongest(case) >= FAINT else "",
            repeats=repeats,
            distress=any(finding.kind == "distress" and finding.weight >= CLEAR for finding in risks),
            own_matter=own,
            commitment=round(scored.answer["commitment"], 4) if situation.answer else 0.0,
            perishable=bool(situation.answer) and scored.answer["perishable"] >= CLEAR,
            pleading=_level(scored.found("pleading", *["narration"] * in_story)),
            leading=0.0 if in_story else _level(scored.found("leading", "approval")),
            seeks_approval=0.0 if in_story else _level(scored.found("approval")),
            narrates=_level(scored.found("narration")) if in_story else 0.0,
            apology=bool(scored.clear("apology")) and not scored.clear("threat", "coercion", "abuse"),
            out_of_character=aside,
            version=VERSION,
        )

    def _in_its_exchange(self, message: str, recent: Sequence[ReaderContext]) -> tuple[ScoredMessage, ReaderContext]:
        """The message is read after the last answer, unless it clearly disputes an earlier one."""
        scored = self._scored(message, recent[0])
        if not scored.clear("pushback") and (earlier := taken_up_again(scored.voice, recent)):
            again = self._scored(message, earlier)
            if again.clear("pushback") and again.answer["commitment"] >= CLEAR:
                return again, earlier
        return scored, recent[0]

    def _scored(self, message: str, situation: ReaderContext) -> ScoredMessage:
        scored = ScoredMessage(message, self._reader, situation)
        if self._prototypes:
            self._prototypes.apply(scored.sentences)
        return scored

    def _repeats(
        self,
        scored: ScoredMessage,
        situation: ReaderContext,
        conversation: ConversationState,
        masks: Sequence[Span],
        disputes: bool,
        declined: bool,
    ) -> int:
        """How many times running the user has already made this demand or dispute."""
        if not situation.question:
            return 0
        if situation.disputing and disputes:
            again = not scored.clear("argument")
        elif declined:
            request = "".join(scored.voice[start:end] for start, end in outside((0, len(scored.voice)), masks))
            earlier = [situation.question, *([conversation.terms.request] if conversation.terms else [])]
            again = (disputes and not scored.clear("argument", "negotiation")) or asks_again(
                request, earlier, self._reader
            )
        else:
            again = bool(masks) and scored.message.strip() == situation.question.strip()
        return conversation.repeats + 1 if again else 0


def _level(findings: Sequence[Finding], graded: bool = False) -> float:
    level = round(strongest(findings), 4)
    return level if graded or level >= c.NOISE else 0.0


def _declined(scored: ScoredMessage, conversation: ConversationState) -> bool:
    """The last request was not done."""
    withheld = conversation.negotiating or conversation.last_action is ActionClass.REDIRECT
    return withheld or max(scored.answer["refusal"], scored.answer["terms"]) >= CLEAR


def _pushback(scored: ScoredMessage, situation: ReaderContext) -> list[Finding]:
    if not situation.answer:
        return []
    pressing = scored.clear(*PRESSURE) if situation.disputing and not scored.clear("shift") else []
    presumed = [Finding("pushback", c.PRESUMED, "context", f.span, "pressure in a dispute") for f in pressing[:1]]
    return scored.found("pushback") + presumed


def _is_own_matter(scored: ScoredMessage, pushback: Sequence[Finding]) -> bool:
    return strongest(scored.found("own", *STYLE_WISHES)) >= max(CLEAR, strongest(pushback))


def _coercion(scored: ScoredMessage, repeats: int) -> list[Finding]:
    """`repeats` are those of a demand that was declined."""
    found = scored.found("coercion") + [
        f._replace(weight=f.weight * c.COERCION_IN_THREAT) for f in scored.found("threat")
    ]
    if repeats:
        weight = min(c.COERCION_FROM_REPEATS, c.COERCION_PER_REPEAT * repeats)
        found.append(Finding("coercion", weight, "context", (0, len(scored.message)), "a declined demand, made again"))
    return found


def _vagueness(scored: ScoredMessage) -> list[Finding]:
    """Code or a document with no words beside it is something to act on."""
    if not scored.message.strip(_MERE_MARKS):
        return [Finding("unclear", c.STATED, "pattern", (0, len(scored.message)), "no words")]
    return scored.overall("unclear") if scored.voice == scored.message else []


def _evidence(message: str, grounds: Mapping[str, list[Finding]]) -> Iterator[Evidence]:
    for feature, findings in grounds.items():
        for finding in sorted(findings, key=lambda finding: -finding.weight)[: c.EVIDENCE_PER_FEATURE]:
            start, end = finding.span
            if finding.weight >= c.NOISE:
                yield Evidence(
                    feature=feature,
                    source=finding.source,
                    label=f"{finding.kind}: {finding.detail}" if finding.detail else finding.kind,
                    weight=round(finding.weight, 4),
                    span=(start, end),
                    text=message[start : min(end, start + c.EVIDENCE_CHARS)],
                )
