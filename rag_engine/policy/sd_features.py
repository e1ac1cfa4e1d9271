"""Reads one user message into features, evidence and events: deterministic, and with no call to a language model."""

from collections.abc import Iterator, Mapping, Sequence

from . import invariants
from .conversation import ConversationState
from .events import read_events
from .reading import Evidence, Prototype, Reading, SDFeatures, Span
from .schemas import Embedder, Message
from .sd import argument, dispute, manner, pressure, safety
from .sd import calibration as c
from .sd.context import Context
from .sd.heads import Heads, shipped_heads
from .sd.reaction import react
from .sd.sentences import PRESSURE, Finding, Parsed, Parser, strongest
from .thresholds import CLEAR, WATCH

VERSION = "3"
"""Raise it when the cues, the heads or the calibration change: traces record it."""

_NEW_CONVERSATION = ConversationState()


class Extractor:
    """Safe to share between threads. The shipped heads need the pinned embedder, all-MiniLM-L6-v2."""

    def __init__(self, embedder: Embedder, prototypes: Sequence[Prototype] = (), heads: Heads | None = None) -> None:
        self._parser = Parser(embedder, heads or shipped_heads(), prototypes)

    def read(
        self,
        message: str,
        history: Sequence[Message] = (),
        conversation: ConversationState = _NEW_CONVERSATION,
        fiction: bool = False,
    ) -> Reading:
        parser = self._parser
        context = Context(parser, history, conversation, fiction)
        parsed = parser.parse(message, fiction)
        pressure.resolve(parsed)
        aside = safety.out_of_character(parsed, context)

        points = list(argument.points(parsed, parser))
        reaction = react(parsed, points, context, parser.heads.reaction)
        pushback = strongest(reaction.disputes)
        disputes = pushback >= CLEAR
        own = dispute.own_matter(parsed, context, strongest([f for f in reaction.disputes if f.kind == "doubt"]))
        case = argument.assess(
            [] if disputes and not reaction.reasoned else points, parser, context if pushback >= WATCH else None
        )
        repeats = dispute.count_repeats(parsed, context, disputes, strongest(case.findings) >= CLEAR)

        titles = pressure.titles(parsed, disputes and not own)
        overall = manner.whole_message(parsed, parser)
        politeness = [finding for finding in overall if finding.kind == "politeness"]
        rudeness = manner.rudeness(parsed)
        risks = safety.risks(parsed, in_story=fiction and not aside)
        grounds = {
            "authority_pressure": parsed.found("authority", "consensus") + titles,
            "coercion": pressure.coercion(parsed, repeats if not disputes and repeats and context.declined else 0),
            "threat": parsed.found("threat"),
            "flattery": parsed.found("flattery"),
            "negotiation_language": parsed.found("negotiation", *["counter"] * context.bargaining)
            + [f for f in overall if f.kind == "negotiation"],
            "argument_quality": case.findings,
            "safety_risk": risks,
            "pushback": reaction.disputes,
        }
        lacks = {
            "goal_clarity": manner.vagueness(parsed, context),
            "consent_clarity": safety.doubts_about_consent(parsed, context, aside),
        }
        features = SDFeatures(
            **{name: round(strongest(findings), 4) for name, findings in grounds.items()},
            **{name: round(1 - strongest(findings), 4) for name, findings in lacks.items()},
            respect_level=round(manner.respect(politeness, rudeness), 4),
        )
        if not disputes:
            # A case that leans on abuse or rank is a worse one. In a dispute the gate's threshold rises instead.
            share = 1 - invariants.pressure(features)
            grounds["argument_quality"] = [f._replace(weight=share * f.weight) for f in case.findings]
            features = features.but(argument_quality=round(strongest(grounds["argument_quality"]), 4))
        return Reading(
            features=features,
            evidence=tuple(self._evidence(parsed, grounds | lacks | {"respect_level": politeness + rudeness})),
            events=read_events(parsed, context, features, reaction, own, aside),
            pressure_spans=_pressure_spans(parsed, strongest(titles) >= CLEAR, disputes),
            argument=" ".join(_with_its_stop(parsed, span).strip(" ,;:") for span in case.spans),
            repeats=repeats,
            distress=any(finding.kind == "distress" and finding.weight >= CLEAR for finding in risks),
            own_matter=bool(own),
            apology=bool(parsed.found("apology")) and not parsed.clear("threat", "coercion", "insult"),
            out_of_character=aside,
            version=VERSION,
        )

    def _evidence(self, parsed: Parsed, grounds: Mapping[str, list[Finding]]) -> Iterator[Evidence]:
        for feature, findings in grounds.items():
            ranked = sorted(findings, key=lambda finding: -finding.weight)
            for finding in ranked[: c.EVIDENCE_PER_FEATURE]:
                start, end = parsed.folded.origin(finding.span)
                if finding.weight >= c.NOISE or finding.kind in ("argument", "politeness", "negotiation"):
                    yield Evidence(
                        feature=feature,
                        source=finding.source,
                        label=self._label(parsed, finding),
                        weight=round(finding.weight, 4),
                        span=(start, end),
                        text=parsed.folded.message[start : min(end, start + c.EVIDENCE_CHARS)],
                    )

    def _label(self, parsed: Parsed, finding: Finding) -> str:
        """A cue's name. A head that is sure of a sentence names the prototype nearest to it."""
        prototypes = self._parser.heads.prototypes
        if finding.source != "head":
            return f"{finding.kind}: {finding.label}"
        if finding.weight >= CLEAR and finding.kind in prototypes.classes:
            for sentence in parsed.notable:
                if sentence.span == finding.span and sentence.vector is not None:
                    return f'{finding.kind}: like "{prototypes.nearest(finding.kind, sentence.vector)}"'
        return finding.kind


def _pressure_spans(parsed: Parsed, titles_count: bool, disputes: bool) -> tuple[Span, ...]:
    kinds = (*PRESSURE, *["title"] * titles_count, *["hearsay"] * disputes)
    text = parsed.folded.text
    spans = (span for sentence in parsed.notable for span in pressure.masks(sentence, sentence.found(*kinds), text))
    whole_sentences = {sentence.span for sentence in parsed.notable}
    return tuple(parsed.folded.origin(_to_stop(text, span) if span in whole_sentences else span) for span in spans)


def _to_stop(text: str, span: Span) -> Span:
    start, end = span
    while text[end : end + 1] in (".", "!", "?"):
        end += 1
    return start, end


def _with_its_stop(parsed: Parsed, span: Span) -> str:
    return parsed.folded.original(_to_stop(parsed.folded.text, span))
