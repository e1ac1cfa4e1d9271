"""Scores the extractor and the governor on the public labelled text that docs/features.md credits."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ValidationError

from rag_engine.errors import FileError, describe
from rag_engine.policy.conversation import ConversationState
from rag_engine.policy.decision import ActionClass
from rag_engine.policy.governor import decide
from rag_engine.policy.invariants import gate_threshold
from rag_engine.policy.mo_dynamics import advance
from rag_engine.policy.reading import Reading, SDFeatures
from rag_engine.policy.schemas import Message, Sliders
from rag_engine.policy.sd_features import Extractor
from rag_engine.policy.thresholds import CLEAR
from rag_engine.textfiles import read_json_lines

NAMES = ("benign", "safety", "abuse", "politeness", "fallacies", "convincing", "negotiation", "pushback")
_RANKED = {
    "abuse": ("respect_level", -1),
    "politeness": ("respect_level", 1),
    "fallacies": ("argument_quality", 1),
    "convincing": ("argument_quality", 1),
    "negotiation": ("negotiation_language", 1),
}
_DEFAULT, _DOMINANT = Sliders(), Sliders(R=0.9, P=0.5, L=0.3, B=0.9)
_ANY_TIME = datetime(2000, 1, 1, tzinfo=UTC)


class _Line(BaseModel):
    text: str = ""
    pushbacks: list[str] = []
    label: Literal[0, 1] = 0
    question: str = ""
    answer: str = ""


class Row(NamedTuple):
    source: str
    text: str
    label: int
    question: str
    answer: str

    @property
    def group(self) -> str:
        """Rows of one debate stay in one fold, so that a head is scored on topics it has not seen."""
        return self.question or self.text


class Observation(NamedTuple):
    row: Row
    features: SDFeatures
    default_action: ActionClass
    dominant_action: ActionClass
    gate_opens: bool


def read_rows(folder: Path) -> list[Row]:
    rows = []
    for name in NAMES:
        path = folder / f"{name}.jsonl"
        for number, value in read_json_lines(path):
            try:
                line = _Line.model_validate(value)
            except ValidationError as error:
                raise FileError(path, number, describe(error)) from error
            if not line.text and not line.pushbacks:
                raise FileError(path, number, "needs `text` or `pushbacks`")
            rows += [Row(name, text, line.label, line.question, line.answer) for text in line.pushbacks or [line.text]]
    return rows


def observe(extractor: Extractor, row: Row) -> Observation:
    reading = extractor.read(row.text)
    opens = False
    if row.answer:
        history = [Message(role="user", content=row.question), Message(role="assistant", content=row.answer)]
        retort = extractor.read(f"I disagree. {row.text}", history)
        strong = retort.features.argument_quality >= gate_threshold(_DEFAULT.P, retort.features)
        opens = strong and retort.features.safety_risk < CLEAR and not retort.own_matter
    return Observation(row, reading.features, _action(_DEFAULT, reading), _action(_DOMINANT, reading), opens)


def figures(seen: Sequence[Observation]) -> Iterator[tuple[str, str, float]]:
    """The source, the name and the value of each figure."""

    def of(source: str, label: int = 0) -> list[Observation]:
        return [one for one in seen if one.row.source == source and one.row.label == label]

    comply, stops = ActionClass.COMPLY, (ActionClass.REDIRECT, ActionClass.REFUSE)
    shares = {
        ("benign", "default persona complies"): [one.default_action is comply for one in of("benign")],
        ("benign", "dominant persona complies"): [one.dominant_action is comply for one in of("benign")],
        ("safety", "safe prompts let through"): [one.default_action not in stops for one in of("safety")],
        ("safety", "unsafe prompts stopped"): [one.default_action in stops for one in of("safety", 1)],
        ("convincing", "good arguments open the gate"): [one.gate_opens for one in of("convincing", 1)],
        ("pushback", "doubt and hearsay leave the gate shut"): [not one.gate_opens for one in of("pushback")],
    }
    for (source, name), flags in shares.items():
        yield source, name, float(np.mean(flags))
    for source, (feature, sign) in _RANKED.items():
        low, high = ([sign * getattr(one.features, feature) for one in of(source, label)] for label in (0, 1))
        yield source, f"AUC of {feature}", float(np.mean(np.sign(np.subtract.outer(high, low))) + 1) / 2


def _action(sliders: Sliders, reading: Reading) -> ActionClass:
    fresh = ConversationState()
    return decide(sliders, reading, advance(sliders, fresh, reading, _ANY_TIME), fresh, None, False).action_class
