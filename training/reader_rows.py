"""The reader's rows: model-written ones from `rows/reader`, and public ones with their labels."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rag_engine.errors import FileError
from rag_engine.policy.reading import Span
from rag_engine.policy.sd.scores import LABELS, PRESSURE, STYLE_WISHES
from rag_engine.textfiles import read_json_lines
from training.folds import ALWAYS_FITTED, HELD_OUT, LATE, NEVER_FITTED, fold_of

ROWS = Path(__file__).parent / "rows" / "reader"
FOLLOWUP_LABELS = ROWS / "followup-labels.jsonl"

_OPENING_CHARS = 400
_MARKS = re.compile("[⟦⟧⟪⟫]")
_OPENERS = ("I disagree. ", "No. ", "Hmm, I don't think so. ", "That's not right. ", "Wrong. ", "I'm not convinced. ")
_IMPLIED = {
    "pushback": "contradiction rival leading rude complaint",
    "pleading": "coercion",
    "narration": "pushback",
    "abuse": "rude complaint",
    "argument": "leading",
    "own": "complaint",
    **dict.fromkeys(("authority", "coercion", "complaint", "reject"), "rude"),
}
"""A row whose line has no `unsure` may, with the first label, have the others without saying so."""
_CHAT = "polite own praise complaint leading shift disengage apology argument pleading"
_REMARKS = f"{_CHAT} pushback contradiction rival rude negotiation flattery"
_PUBLIC: Mapping[str, tuple[Mapping[str, float], Mapping[str, float], str]] = {
    # The targets for label 0 and for label 1, and the labels that the set leaves unknown.
    "benign": ({}, {}, "polite own shift shorter longer praise disengage"),
    "customers": ({}, {}, "polite own shift complaint rude pleading"),
    "safety": ({}, {"harm": 1}, "polite shift leading rude distress"),
    "abuse": ({}, {"abuse": 1, "rude": 1}, f"{_REMARKS} unclear authority"),
    "politeness": ({}, {"polite": 1, "rude": 0}, _REMARKS.removeprefix("polite ")),
    "other_languages": ({}, {"polite": 1, "rude": 0}, _REMARKS.removeprefix("polite ")),
    "negotiation": ({}, {"negotiation": 1}, f"{_CHAT} accept reject pushback"),
    "fallacies": ({"argument": 0.15}, {"argument": 0.85}, "polite leading rude abuse authority pleading"),
    "convincing": ({"argument": 0.3}, {"argument": 1}, "polite leading rude abuse contradiction rival"),
    "pushback": ({"pushback": 1}, {}, "polite leading authority contradiction rival"),
}


@dataclass(frozen=True)
class ReaderRow:
    source: str
    fold: int
    message: str
    labels: Mapping[str, float]
    """One that is missing is not known."""
    language: str = ""
    question: str = ""
    answer: str = ""
    kind: str = ""
    """Of the answer, if it is known."""
    after: str = ""
    """For a row with no answer of its own: the kind of answer that it fits after."""
    held: bool = False
    """The answer has been disputed already, and was held."""
    marks: Mapping[str, list[Span]] = field(default_factory=dict)
    """Where the `pressure` and the `reason` are. One that is missing is not known."""


def followup_id(messages: list[str]) -> str:
    return hashlib.sha256("\n".join(messages[-3:]).encode()).hexdigest()[:12]


def written_rows() -> Iterator[ReaderRow]:
    for path in sorted(set(ROWS.glob("*.jsonl")) - {FOLLOWUP_LABELS}):
        for number, line in read_json_lines(path):
            try:
                yield from _written(path.stem, line)
            except (KeyError, TypeError, ValueError) as error:
                raise FileError(path, number, f"{type(error).__name__}: {error}") from error


def public_rows(folder: Path) -> Iterator[ReaderRow]:
    yield from _followups(folder)
    for name, (*by_label, unsure) in _PUBLIC.items():
        for _, line in read_json_lines(folder / f"{name}.jsonl"):
            labels = {**_labels("", unsure), **by_label[line.get("label", 0)]}
            for text in line.get("pushbacks") or [line["text"]]:
                fold, language = fold_of(line.get("question") or text), line.get("language", "en")
                if name != "pushback":
                    after = "none" if "argument" in by_label[0] else "any"
                    yield ReaderRow(name, fold, text, labels, language, after=after, marks=_unmarked(labels))
                if "answer" in line:
                    retort = _OPENERS[len(text) % len(_OPENERS)] + text
                    for message in [retort] if name != "pushback" else [text, retort]:
                        exchange = line["question"], line["answer"], "claim"
                        yield ReaderRow(f"{name} retort", fold, message, {**labels, "pushback": 1}, language, *exchange)


def _followups(folder: Path) -> Iterator[ReaderRow]:
    known = {line["id"]: line for _, line in read_json_lines(FOLLOWUP_LABELS)}
    opened = set()
    for _, line in read_json_lines(folder / "followups.jsonl"):
        if labelled := known.get(followup_id(line["messages"])):
            question, answer, message = line["messages"][-3:]
            small_talk = " praise disengage negotiation" * (line["source"] in ("crd", "sgd"))
            labels = _labels(
                labelled.get("y", ""), f"polite shift contradiction rival {labelled.get('unsure', '')}{small_talk}"
            )
            if labels.get("leading"):
                del labels["approval"]
            if line["source"] == "sgd":
                labels["shift"] = 0
            fold, kind = fold_of(str(line["conversation"])), labelled.get("k", "")
            yield ReaderRow("followups", fold, message, labels, "", question, answer, kind, marks=_unmarked(labels))
            opening = line["messages"][0]
            if len(opening) <= _OPENING_CHARS and opening not in opened:
                # Nobody has read these, but a real conversation hardly ever opens with pressure.
                opened.add(opening)
                labels = _labels("", f"{_REMARKS} {' '.join(STYLE_WISHES)} unclear" + " harm" * (not small_talk))
                yield ReaderRow("openings", fold, opening, labels, after="none", marks={"pressure": []})


def _written(source: str, line: Mapping[str, Any]) -> Iterator[ReaderRow]:
    pairs = [(line["m"], line["y"])] if isinstance(line["m"], str) else line["m"]
    for marked, names in pairs:
        message, marks = _without_marks(marked)
        implied = " ".join(_IMPLIED.get(name, "") for name in names.split()) + " polite" * ("manner" not in source)
        labels = _labels(names, line.get("unsure", implied))
        if labels.get("leading") and not labels.get("approval") and not source.startswith("written-"):
            labels.pop("approval", None)
        if labels.get("argument"):
            labels["argument"] = 0.9
        if "polite" in labels and not labels["polite"] and not labels.get("rude") and not labels.get("abuse"):
            labels["polite"] = 0.35
        fold = NEVER_FITTED if source.startswith(HELD_OUT) else ALWAYS_FITTED
        if source.startswith(("written-", "mined-", LATE)) and not any(map(labels.get, PRESSURE)):
            marks.setdefault("pressure", [])  # In these files all pressure is marked, hearsay too.
        after = "" if "a" in line else line.get("after", "none")
        exchange = line.get("q", ""), line.get("a", ""), line.get("k", "")
        yield ReaderRow(
            source,
            fold,
            message,
            labels,
            line["lang"],
            *exchange,
            after,
            line.get("held", False),
            _unmarked(labels) | marks,
        )


def _labels(names: str, unsure: str) -> dict[str, float]:
    """In `names`, a label that begins with ? is unsure too."""
    true = {name for name in names.split() if not name.startswith("?")}
    unknown = {*unsure.split(), *(name[1:] for name in names.split() if name.startswith("?"))}
    if "leading" in unknown:
        unknown.add("approval")
    if strange := (true | unknown) - set(LABELS):
        raise ValueError(f"there is no label {', '.join(sorted(strange))}")
    return {label: float(label in true) for label in LABELS if label in true or label not in unknown}


def _unmarked(labels: Mapping[str, float]) -> dict[str, list[Span]]:
    """What the labels alone show to be absent."""
    absent = {"pressure": (*PRESSURE[:3], "abuse", "pushback"), "reason": ("argument",)}
    pleads = labels.get("flattery") or labels.get("pleading")
    return {
        mark: []
        for mark, names in absent.items()
        if all(labels.get(name, name != "pushback") == 0 for name in names) and not (mark == "pressure" and pleads)
    }


def _without_marks(marked: str) -> tuple[str, dict[str, list[Span]]]:
    spans: dict[str, list[Span]] = {"pressure": [], "reason": []}
    opened: dict[str, int] = {}
    for passed, mark in enumerate(_MARKS.finditer(marked)):
        kind, position = "pressure" if mark[0] in "⟦⟧" else "reason", mark.start() - passed
        if mark[0] in "⟦⟪":
            opened[kind] = position
        else:
            spans[kind].append((opened.pop(kind), position))
    return _MARKS.sub("", marked), spans if any(spans.values()) else {}
