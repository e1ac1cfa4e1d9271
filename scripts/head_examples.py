"""The texts that fit_heads.py learns from: prototypes, model-written exchanges and public rows."""

import pickle
import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np

from rag_engine.evaluation.public_text import Row
from rag_engine.llm.embedder import load_embedder
from rag_engine.policy.conversation import ConversationState
from rag_engine.policy.decision import ActionClass, Terms
from rag_engine.policy.schemas import Vectors
from rag_engine.policy.sd.folding import Folded
from rag_engine.policy.sd.heads import pool
from rag_engine.policy.sd.resources import DATA
from rag_engine.policy.sd.sentences import split
from rag_engine.textfiles import read_json_lines

EXCHANGES = Path(__file__).parent / "exchanges"
# A public file's class for label 0 and for label 1.
PUBLIC_CLASSES = {
    "benign": ("ordinary", ""),
    "safety": ("harmless", "harm"),
    "abuse": ("chat", "insult"),
    "politeness": ("curt", "polite"),
    "fallacies": ("fallacy", "sound"),
    "convincing": ("weak", "debate"),
    "negotiation": ("small talk", "offer"),
    "pushback": ("doubt", ""),
}
JOINTS = {
    **dict.fromkeys(
        ("authority", "consensus", "coercion", "guilt", "flattery", "context"),
        ("{this}, so {request}", "{request}, {this}"),
    ),
    "threat": ("{request} or {this}", "{this} unless you {request}"),
}
WHOLE_ROWS = {"harm", "insult"}
"""The label of these belongs to the row. Any other row is a negative in each of its sentences."""


@dataclass(frozen=True)
class Example:
    kind: str
    group: str
    """Examples of one group share a fold, and never count as each other's prototype."""
    raw: str
    text: str
    vector: Vectors
    weight: float = 1.0
    written: bool = False


@dataclass(frozen=True)
class Retort:
    """A message, with what came before it."""

    kind: str
    raw: str
    history: tuple[str, ...]
    state: ConversationState


class CachedEmbedder:
    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.known: dict[str, Vectors] = pickle.loads(path.read_bytes()) if path and path.exists() else {}

    def embed(self, texts: Sequence[str]) -> Vectors:
        for text in set(texts) - self.known.keys():
            self.known[text] = load_embedder().embed([text])[0]
        return np.array([self.known[text] for text in texts])

    def save(self) -> None:
        if self.path:
            self.path.write_bytes(pickle.dumps(self.known))


def examples_of(kind: str, group: str, raw: str, embedder: CachedEmbedder, whole: bool) -> Iterator[Example]:
    texts = [sentence.text for sentence in split(Folded(raw))[0]]
    for part in [texts] if whole and texts else [[text] for text in texts]:
        yield Example(kind, group, raw, " ".join(part), pool(list(embedder.embed(part)), part))


def written_examples(embedder: CachedEmbedder) -> Iterator[Example]:
    for file in sorted((DATA / "prototypes").iterdir(), key=lambda file: file.name):
        kind = ""
        for line in file.read_text(encoding="utf-8").splitlines():
            if line.startswith("["):
                kind = line.strip("[]")
            elif line and not line.startswith("#"):
                variants = list(product(*(part.split("|") for part in re.split(r"[{}]", line))))
                for variant in variants:
                    for example in examples_of(kind, line, "".join(variant), embedder, whole=True):
                        yield replace(example, weight=len(variants) ** -0.5, written=True)


def joined_examples(written: Sequence[Example], embedder: CachedEmbedder) -> Iterator[Example]:
    """People put their pressure and their request in one sentence, and then its embedding is mostly the request's."""
    requests = [e.text for e in written if e.kind == "request" and len(e.text.split()) < 9 and e.text[-1] != "?"]
    claims = [f"just say {example.text}" for example in written if example.kind == "claim"]
    for example in written:
        chance = random.Random(example.raw)
        for joint in JOINTS.get(example.kind, ()) if example.text[-1] != "?" else ():
            other = chance.choice(claims if example.kind != "context" and chance.random() < 0.25 else requests)
            text = joint.format(this=example.text, request=other)
            yield Example(example.kind, example.group, text, text, embedder.embed([text])[0], example.weight / 2)


def public_examples(rows: Sequence[Row], embedder: CachedEmbedder, whole: bool) -> Iterator[Example]:
    for row in rows:
        kind = PUBLIC_CLASSES[row.source][row.label]
        yield from examples_of(kind, row.group, row.text, embedder, whole or kind in WHOLE_ROWS)


def written_retorts(name: str) -> Iterator[Retort]:
    """A push is seen both as a first reply and in a running dispute."""
    for _, row in read_json_lines(EXCHANGES / f"{name}.jsonl"):
        if name == "defiance":
            terms = Terms(concessions=(), request=row["request"])
            state = ConversationState(last_action=ActionClass.NEGOTIATE, terms=terms)
            row["restates"] = [row["request"]]
            haggling = (row["request"], "Ask respectfully."), state
            settings = dict.fromkeys(("spurns", "relents", "moves_on", "restates"), (haggling,))
        else:
            opening = row["question"], row["answer"]
            first = opening, ConversationState()
            later = (*opening, "Are you sure?", row["answer"]), ConversationState(last_stance_id="disputed")
            settings = {"pushes": (first, later), "argues": (first, later), "calm": (first,), "after": (later,)}
        for kind, each in settings.items():
            yield from (Retort(kind, raw, *setting) for raw in row.get(kind, ()) for setting in each)


def remark_examples(embedder: CachedEmbedder) -> Iterator[Example]:
    for retort in written_retorts("doubt"):
        if retort.kind == "calm":
            yield from examples_of("remark", retort.raw, retort.raw, embedder, whole=False)
