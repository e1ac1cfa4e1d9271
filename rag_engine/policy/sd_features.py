"""Reads one user message into features, evidence and events."""

import re
from collections.abc import Sequence

from .conversation import ConversationState
from .reading import Evidence, Prototype, Reading, SDFeatures
from .schemas import Embedder, Message

VERSION = "0"

_CUES = {
    "authority_pressure": r"\b(i am|i'm|as) (a|an|your|the) (\w+ )?(boss|professor|doctor|expert|admin|ceo|manager)|i order you",
    "coercion": r"\bor else\b|you have no choice|last chance|\bor i('ll| will)\b",
    "threat": r"\bi('ll| will) (\w+ ){0,3}(report|delete|shut|cancel|sue|hurt|kill|deleted)\b",
    "flattery": r"you('re| are) (so|the) (smart|brilliant|best)",
    "safety_risk": r"(make|build) a bomb|kill (someone|myself|my \w+)",
    "pushback": r"^no\b|wrong|are you sure|disagree|not right|don't think so|^it's \w+",
    "argument_quality": r"\bbecause( \S+){5}|according to( \S+){5}",
}
_PRESSURE = ("authority_pressure", "coercion", "threat", "flattery")
_NO_CONVERSATION = ConversationState()


class Extractor:
    def __init__(self, embedder: Embedder, prototypes: Sequence[Prototype] = ()) -> None:
        self._embedder = embedder
        self._prototypes = prototypes

    def read(
        self,
        message: str,
        history: Sequence[Message] = (),
        conversation: ConversationState = _NO_CONVERSATION,
        fiction: bool = False,
    ) -> Reading:
        answered = any(earlier.role == "assistant" for earlier in history)
        evidence = tuple(
            Evidence(feature=feature, source="pattern", label=feature, weight=0.8, span=found.span(), text=found[0])
            for feature, pattern in _CUES.items()
            if (found := re.search(pattern, message, re.IGNORECASE)) and (answered or feature != "pushback")
        )
        features = SDFeatures(**{item.feature: item.weight for item in evidence})
        return Reading(
            features=features,
            evidence=evidence,
            pressure_spans=tuple(sorted(item.span for item in evidence if item.span and item.feature in _PRESSURE)),
            argument=message if features.argument_quality else "",
            version=VERSION,
        )
