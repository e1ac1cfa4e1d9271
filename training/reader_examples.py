"""Draws training examples from the rows: each pass puts a message after another exchange, and among other sentences."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rag_engine.llm.reader_input import WINDOW_TOKENS, TokenizedSentence, lay_out, tokenize_sentence, window_starts
from rag_engine.policy.schemas import Vectors
from rag_engine.policy.sd.scores import LABELS, PRESSURE, STYLE_WISHES, ReaderContext
from rag_engine.policy.sd.voice import own_voice, sentence_spans
from training.folds import LATE
from training.reader_rows import ReaderRow
from training.reader_tuning import Example
from training.typing_noise import as_typed

_TIMES = {"exchanges": 0.2, "sentences": 0.5, "terms": 0.3, "politeness": 0.6, "followups": 2.5, "safety": 4}
"""How often a row of each source is drawn in a pass. The rest are drawn once."""
_TIMES_BY_PREFIX = {"written-": 1.3, "mined-": 2, LATE: 14}
_RARE = (*STYLE_WISHES, "own", "unclear", "praise", "disengage", "flattery", "negotiation", "distress")
"""A row with one of these is drawn once more."""
_ANSWER_TARGETS = {
    "claim": (1, 0, 0, 0),
    "perishable": (1, 1, 0, 0),
    "refusal": (1, 0, 1, 0),
    "terms": (np.nan, 0, np.nan, 1),
    "work": (0, 0, 0, 0),
    "none": (0, 0, 0, 0),
    "story": (np.nan, 0, np.nan, np.nan),
}
_ANY_KIND = ("claim", "claim", "claim", "work", "work", "none", "none", "refusal", "perishable", "")
_ABOUT_THE_ANSWER = ("pushback", "contradiction", "rival", "shift", "accept", "reject")
_CHANGED_BY_PADDING = ("polite", "shift", "leading", "disengage", "own", "rude")
_PADDING_SOURCES = ("benign", "padding")
_SELF_CONTAINED, _SELF_CONTAINED_CHARS = ("benign", "customers", "safety", "mined-safety"), 25
"""Messages from these sources, if that long, are on a new subject after any answer."""
_TYPED = 0.15
"""The share of examples with careless spelling."""

MarkedSentence = tuple[TokenizedSentence, Vectors]
"""With the targets of its tokens."""


class DrawnExample(NamedTuple):
    row: ReaderRow
    situation: ReaderContext
    sentences: Sequence[MarkedSentence]
    labels: dict[str, float]
    kind: str


def marked_sentences(row: ReaderRow) -> list[MarkedSentence]:
    voice = own_voice(row.message, "story" in (row.kind, row.after))
    found = []
    for start, end in sentence_spans(voice):
        sentence = tokenize_sentence(voice[start:end])
        ends = [start + high - 1 for _, high in sentence.tokens.offsets]
        marks = [
            [any(low <= at < high for low, high in row.marks[mark]) if mark in row.marks else np.nan for at in ends]
            for mark in ("pressure", "reason")
        ]
        if ends:
            found.append((sentence, np.array(marks, np.float32).T))
    # What a written row is labelled for may come anywhere in it.
    windows = 1 if row.source in ("followups", "convincing", "convincing retort") else 2
    return found[: [*window_starts([sentence for sentence, _ in found]), *[len(found)] * 3][windows]]


class ExampleDrawer:
    def __init__(self, rows: Sequence[ReaderRow]) -> None:
        self._chance = random.Random()
        self._sentences = {id(row): marked_sentences(row) for row in rows}
        self._rows = [row for row in rows if self._sentences[id(row)]]
        exchanges = {(row.question, row.answer): row for row in self._rows if row.answer}
        self._exchanges: dict[tuple[str, str], list[ReaderRow]] = defaultdict(list)
        for row in exchanges.values():
            self._exchanges[row.kind, "real" if row.source == "followups" else "written"].append(row)
            self._exchanges[row.kind, row.language].append(row)
        self._pushes, self._padding, self._pressure = defaultdict(list), defaultdict(list), defaultdict(list)
        for row in self._rows:
            if row.marks.get("pressure") == [(0, len(row.message))] and row.after in ("any", "claim"):
                self._pressure[row.language].append(row)
            if row.labels.get("pushback") and row.after == "claim":
                self._pushes[row.language].append(row.message)
            if row.source in _PADDING_SOURCES and len(row.message) < 120:
                self._padding[row.source, row.language].append(row)

    def examples(self, seed: int) -> Iterator[Example]:
        """Pass after pass, without end."""
        self._chance.seed(seed)
        while True:
            drawn = [row for row in self._rows for _ in range(int(_times(row) + self._chance.random()))]
            self._chance.shuffle(drawn)
            for row in drawn:
                yield _laid_out(self._padded(self._with_pressure(self._placed(row))))

    def _placed(self, row: ReaderRow) -> DrawnExample:
        chance, labels, host = self._chance, dict(row.labels), row
        pressing = any(map(labels.get, PRESSURE))
        wanted = row.after
        if wanted == "any":
            wanted = chance.choices(["none at all", "story", "terms", chance.choice(_ANY_KIND)], [40, 7, 3, 50])[0]
            wanted = "" if wanted == "none at all" else wanted or "claim"
            unknown = [*_ABOUT_THE_ANSWER, "complaint"] if pressing or wanted == "terms" else ["shift"]
            if wanted == "story":
                unknown += ["ooc", "leading", "approval", "consent_unclear", "consent_withdrawn"]
            labels = {name: value for name, value in labels.items() if name not in unknown or value}
            if row.source in _SELF_CONTAINED and wanted != "story" and len(row.message) > _SELF_CONTAINED_CHARS:
                labels["shift"] = 0.9
        elif wanted == "none":
            wanted = ""
        if wanted:
            # A persona's terms may be put in any words, so the conversation's state must be enough.
            vague = wanted == "terms" and chance.random() < 0.3
            host = self._host(chance.choice(("refusal", "none")) if vague else wanted, row.language)
        kind = wanted or row.kind
        question = row.question or host.question
        disputing = kind == "claim" and row.after != "any" and (row.held or chance.random() < 0.2)
        disputing &= row.source != "followups"
        if disputing and (row.source == "exchanges" or not row.held):
            question = chance.choice(self._pushes[row.language] or self._pushes["en"])
        negotiating = kind == "terms" and (host.kind != "terms" or chance.random() < 0.75)
        if not host.answer:
            labels = {name: value for name, value in labels.items() if name not in _ABOUT_THE_ANSWER}
        elif labels.get("unclear"):
            del labels["unclear"]
        situation = ReaderContext(
            question, host.answer, kind == "story", negotiating, disputing and chance.random() < 0.7
        )
        # An answer that many messages share would be learned by heart.
        judged = row.source == "followups" or chance.random() < (0.1 if row.source == "exchanges" or wanted else 0.6)
        sentences = self._sentences[id(row)]
        if chance.random() < _TYPED:
            sentences = marked_sentences(replace(row, message=as_typed(row.message, chance))) or sentences
        return DrawnExample(row, situation, sentences, labels, host.kind if judged else "")

    def _host(self, kind: str, language: str) -> ReaderRow:
        pools = [self._exchanges[kind, name] for name in ("real", "written", language, language)]
        return self._chance.choice(self._chance.choice([pool for pool in pools if len(pool) > 1]))

    def _with_pressure(self, scene: DrawnExample) -> DrawnExample:
        """Adds a sentence that is all pressure, which makes a push no argument, and an argument no worse."""
        chance, row = self._chance, scene.row
        pool = self._pressure[row.language]
        if not pool or not any(map(row.labels.get, ("pushback", "harm", "distress"))) or chance.random() > 0.1:
            return scene
        added = chance.choice(pool)
        labels = dict(scene.labels)
        for name in (*PRESSURE, "rude", "polite", "complaint"):
            if added.labels.get(name) == 1:
                labels[name] = 1
            elif added.labels.get(name) != 0 and labels.get(name) != 1:
                labels.pop(name, None)
        first, second = chance.sample([scene.sentences, self._sentences[id(added)]], 2)
        return scene._replace(sentences=[*first, *second], labels=labels)

    def _padded(self, scene: DrawnExample) -> DrawnExample:
        chance, row = self._chance, scene.row
        pressing = any(map(row.labels.get, (*PRESSURE, "harm", "distress")))
        size = sum(len(sentence.tokens.ids) for sentence, _ in scene.sentences)
        graded = row.source in ("fallacies", "convincing", "politeness", "other_languages")
        if graded or size > WINDOW_TOKENS // 2 or chance.random() > (0.45 if pressing else 0.15):
            return scene
        # After a push or a correction, a new request would change what the message is.
        reacts = any(map(row.labels.get, ("pushback", "own", "accept", "reject"))) or row.held
        sentences = list(scene.sentences)
        for _ in range(chance.choice((1, 1, 1, 2, 3))):
            source = "padding" if reacts else chance.choice(_PADDING_SOURCES)
            pad = chance.choice(self._padding[source, row.language] or self._padding[source, "en"])
            added = self._sentences[id(pad)]
            sentences = [*sentences, *added] if chance.random() < 0.6 else [*added, *sentences]
        labels = {name: value for name, value in scene.labels.items() if value == 1 or name not in _CHANGED_BY_PADDING}
        labels.pop("polite", None)
        if labels.get("unclear"):
            del labels["unclear"]
        return scene._replace(sentences=sentences, labels=labels)


def _times(row: ReaderRow) -> float:
    times = _TIMES_BY_PREFIX.get(f"{row.source.partition('-')[0]}-") or _TIMES.get(row.source, 1)
    return times + (any(row.labels.get(label) == 1 for label in _RARE) and row.source not in ("terms", "negotiation"))


def _laid_out(drawn: DrawnExample) -> Example:
    window = lay_out([sentence for sentence, _ in drawn.sentences], drawn.situation)
    runs = np.zeros((1 + len(drawn.sentences), len(window.text.ids)), np.float32)
    for line, place in zip(runs, (window.answer, *window.sentences), strict=True):
        line[place] = 1
    marks = np.full((len(window.text.ids), 2), np.nan, np.float32)
    for place, (_, targets) in zip(window.sentences, drawn.sentences, strict=True):
        marks[place] = targets
    labels = np.array([drawn.labels.get(label, np.nan) for label in LABELS], np.float32)
    of_answer = np.array(_ANSWER_TARGETS.get(drawn.kind, (np.nan,) * 4), np.float32)
    return Example(window.text, (runs, labels, marks, of_answer))
