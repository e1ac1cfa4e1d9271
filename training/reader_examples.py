"""Draws training examples from the rows: each pass puts a message after another exchange, and among other sentences."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch

from rag_engine.llm.reader_input import WINDOW_TOKENS, ReaderWindow, TokenizedSentence, WindowMaker, window_starts
from rag_engine.policy.schemas import Vectors
from rag_engine.policy.sd.scores import LABELS, PRESSURE, STYLE_WISHES, ReaderContext
from rag_engine.policy.sd.voice import own_voice, sentence_spans
from training.reader_rows import LATE, ReaderRow

_TIMES = {
    "exchanges": 0.4,
    "terms": 0.35,
    "followups": 1.6,
    "openings": 0.8,
    "safety": 4,
    "customers": 0.6,
    "benign": 0.6,
}
"""How often a row of each source is drawn in a pass. The rest are drawn once."""
_TIMES_IF_MULTILINGUAL, _TIMES_IF_LATE = 1.5, 5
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
_CACHED_EXCHANGES = 20_000
_LANGUAGE_SHIFT = 0.4
"""The share of English examples that are moved toward another language, so that no label is learned as English."""


class DrawnExample(NamedTuple):
    """An example before it is encoded."""

    row: ReaderRow
    situation: ReaderContext
    sentences: Sequence[tuple[TokenizedSentence, Vectors]]
    """Each with the targets of its tokens."""
    labels: dict[str, float]
    kind: str
    shift: str = ""


class ReaderExample(NamedTuple):
    window: ReaderWindow
    labels: Vectors
    marks: Vectors
    answer: Vectors


class ExampleDrawer:
    def __init__(self, rows: Sequence[ReaderRow], maker: WindowMaker, seed: int) -> None:
        self._maker = maker
        self._chance = random.Random(seed)
        self._exchange = lru_cache(_CACHED_EXCHANGES)(maker.exchange)
        self._sentences = {id(row): self._split(row) for row in rows}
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
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            list(pool.map(self._encode_early, self._rows))
        self._shifts = self._language_shifts()

    def scenes(self) -> Iterator[DrawnExample]:
        for row in self._rows:
            times = _TIMES.get(row.source, 1)
            if row.source.startswith(("written-", "mined-")):
                times = _TIMES_IF_MULTILINGUAL
            elif row.source.startswith(LATE):
                times = _TIMES_IF_LATE
            if any(row.labels.get(label) == 1 for label in _RARE) and row.source not in ("terms", "negotiation"):
                times += 1
            for _ in range(int(times + self._chance.random())):
                yield self._padded(self._with_pressure(self._placed(row)))

    def encode(self, scene: DrawnExample) -> ReaderExample:
        sentences, marks = zip(*scene.sentences, strict=True)
        window = self._maker.window(sentences, self._exchange(scene.situation))
        if scene.shift:
            shift = self._shifts[scene.shift]
            gists = window.gists + shift * window.gists.any(1, keepdims=True)
            window = window._replace(states=window.states + shift, gists=gists)
        labels = np.array([scene.labels.get(label, np.nan) for label in LABELS], np.float32)
        answer = np.array(_ANSWER_TARGETS.get(scene.kind, (np.nan,) * 4), np.float32)
        return ReaderExample(window, labels, np.concatenate(marks), answer)

    def _encode_early(self, row: ReaderRow) -> None:
        """Fills the encoder's cache."""
        exchange = self._maker.exchange(ReaderContext(row.question, row.answer))
        self._maker.window([sentence for sentence, _ in self._sentences[id(row)]], exchange)

    def _split(self, row: ReaderRow) -> list[tuple[TokenizedSentence, Vectors]]:
        voice = own_voice(row.message, "story" in (row.kind, row.after))
        found = []
        for start, end in sentence_spans(voice):
            sentence = self._maker.sentence(voice[start:end])
            ends = [start + high - 1 for _, high in sentence.tokens.offsets]
            marks = [
                [any(low <= at < high for low, high in row.marks[mark]) if mark in row.marks else np.nan for at in ends]
                for mark in ("pressure", "reason")
            ]
            if ends:
                found.append((sentence, np.array(marks, np.float32).T))
        # What a written row is labelled for may come anywhere in it.
        windows = 1 if row.source in ("followups", "convincing", "convincing retort") else 3
        return found[: [*window_starts([sentence for sentence, _ in found]), *[len(found)] * 4][windows]]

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
        shifted = row.language == "en" and chance.random() < _LANGUAGE_SHIFT
        shift = chance.choice(sorted(self._shifts)) if shifted and self._shifts else ""
        return DrawnExample(row, situation, self._sentences[id(row)], labels, host.kind if judged else "", shift)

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

    def _language_shifts(self) -> dict[str, Vectors]:
        """How the mean state of each language differs from that of English, among rows of the same kinds."""
        states: dict[str, list[Vectors]] = defaultdict(list)
        empty = self._exchange(ReaderContext())
        for row in self._rows:
            if row.source.startswith("written-"):
                window = self._maker.window([sentence for sentence, _ in self._sentences[id(row)]], empty)
                states[row.language].append(window.states.mean(0))
        means = {language: np.mean(each, 0) for language, each in states.items() if len(each) >= 60}
        return {language: mean - means["en"] for language, mean in means.items() if language != "en"}
