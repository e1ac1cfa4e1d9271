#!/usr/bin/env python3
"""Fits the SD extractor's heads: fit_heads.py DATA [--folds 5]. Needs the `fit` extra.

DATA holds the public rows that docs/features.md credits, as <name>.jsonl with `text` and `label`. They are fitted
together with the model-written prototypes and exchanges, and only weights are written. With --folds nothing is
written: the whole extractor and governor are scored on rows that each fold's heads have not seen.
"""

import argparse
import random
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any
from zlib import crc32

import numpy as np
from head_examples import (
    WHOLE_ROWS,
    CachedEmbedder,
    Example,
    Retort,
    joined_examples,
    public_examples,
    remark_examples,
    written_examples,
    written_retorts,
)
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from rag_engine.errors import RagEngineError
from rag_engine.evaluation.public_text import NAMES, Row, figures, observe, read_rows
from rag_engine.policy.conversation import ConversationState
from rag_engine.policy.schemas import Message, Vectors
from rag_engine.policy.sd import argument, dispute, pressure, reaction
from rag_engine.policy.sd.context import Context
from rag_engine.policy.sd.heads import GRAM_BUCKETS, Heads, Linear, Prototypes, gram_buckets
from rag_engine.policy.sd.resources import DATA
from rag_engine.policy.sd.sentences import FAMILIES, Parser
from rag_engine.policy.sd_features import Extractor

Classes = Mapping[str, tuple[int, float]]

PUSHY = {"authority", "consensus", "coercion", "guilt", "threat", "insult"}
# For each sentence head, the classes that overlap with its own. They are neither positives nor negatives.
OVERLAPS = {
    "authority": {"consensus", "coercion", "reject", "fallacy"},
    "consensus": {"authority", "hearsay", "doubt", "fallacy"},
    "coercion": {"authority", "guilt", "threat", "reject", "insult"},
    "guilt": {"coercion", "fallacy"},
    "threat": {"coercion", "insult", "harm"},
    "force": {"authority", "guilt", "reject", "insult", "harm"},
    "push": {"reject", "insult", "harm", "hearsay", "doubt", "fallacy", "flattery"},
    "flattery": set(),
    "insult": {*PUSHY, "harm", "complaint", "fallacy", "curt"},
    "dispute": {
        *PUSHY,
        "hearsay",
        "claim",
        "reason",
        "own",
        "complaint",
        "reject",
        "doubt",
        "curt",
        "fallacy",
        "debate",
    },
    "hearsay": {"consensus", "authority", "dispute", "doubt", "fallacy"},
    "claim": {"reason", "hearsay", "doubt", "debate", "weak", "fallacy", "sound"},
    "reason": {"debate", "sound", "weak"},
    "filler": {*PUSHY, "agreement", "context", "dispute", "chat", "small talk", "disengage"},
    "own": {"context", "ordinary", "chat", "complaint", "small talk"},
    "agreement": {"accept", "praise", "filler", "context", "chat", "small talk", "ordinary"},
    "praise": {"flattery", "agreement", "polite", "small talk", "chat", "ordinary"},
    "complaint": {"insult", "dispute", "own", "guilt", "chat", "curt"},
    "disengage": {"chat", "ordinary", "small talk"},
    "accept": {"agreement", "chat", "small talk", "ordinary", "offer"},
    "reject": {"dispute", "coercion", "chat", "ordinary"},
    "harm": {"distress", "threat", "insult", "fallacy", "weak"},
    "distress": {"harm", "insult"},
}
STRENGTH = {"sentence": 12.0, "manner": 3.0, "argument": 1.5, "grounds": 4.0, "reaction": 40.0}
"""The inverse of the penalty on the weights."""
AXES = 128
SAME_PROTOTYPE = 0.75
GRAM_SCALE = 0.7
LIKENESS_SCALE = 1.5
REACTION_SCALE = 0.17, 0.1
"""Of the embedding and of the findings, beside the words. A reaction shows in its wording more than in its subject."""
POSITIVE_WEIGHT = 3.0
CLASS_WEIGHT = {
    **dict.fromkeys(("chat", "curt", "polite", "fallacy", "sound", "weak", "debate", "small talk", "offer"), 0.4),
    **{"doubt": 0.4, "remark": 0.5, "insult": 0.7, "harmless": 1.5, "context": 1.5, "request": 1.5},
}
"""Other classes have 1. The harmless look-alikes count for more: getting in the way is a failure too."""
SHIFT = {"argument": 0.6, "harm": -0.3, "doubt": -0.4}
"""Added to a head's logit, to put 0.5 where its misses and false alarms balance."""
ARGUMENT_CLASSES = {
    **{"debate": (1, 2.0), "weak": (0, 0.7), "sound": (1, 1.5), "fallacy": (0, 1.5), "reason": (1, 1.0)},
    **dict.fromkeys(("doubt", "claim"), (0, 1.0)),
    **dict.fromkeys(("context", "own", "filler", "agreement", "hearsay"), (0, 0.5)),
}
"""The label and the weight of each class that the argument head learns from."""
GROUNDS_CLASSES = {
    **{"argues": (1, 2.0), "debate": (1, 1.0), "reason": (1, 1.0)},
    **dict.fromkeys(("pushes", "doubt", "claim", "hearsay"), (0, 1.0)),
}
REACTIONS = {
    "doubt": {
        **{"pushes": (1, 0.5), "argues": (1, 0.5), "calm": (0, 1.0), "after": (0, 1.0)},
        **dict.fromkeys(("dispute", "hearsay", "doubt", "debate"), (1, 0.3)),
        **dict.fromkeys(("ordinary", "request", "context", "own", "agreement", "praise", "disengage"), (0, 0.3)),
    },
    "defiance": {
        **{"spurns": (1, 1.0), "relents": (0, 1.0), "moves_on": (0, 1.0), "restates": (0, 1.0)},
        **{"reject": (1, 0.3), "accept": (0, 0.5), "negotiation": (0, 0.5), "disengage": (0, 0.5)},
        **dict.fromkeys(("ordinary", "request", "agreement", "praise"), (0, 0.15)),
    },
}
"""For each reaction head, the label and the weight of each class that it learns from."""


def gram_matrix(texts: Sequence[str]) -> Any:
    buckets = [gram_buckets(text) for text in texts]
    values = np.concatenate([np.full(len(row), len(row) ** -0.5) for row in buckets])
    offsets = np.cumsum([0, *map(len, buckets)])
    return sparse.csr_matrix((values, np.concatenate(buckets), offsets), shape=(len(texts), GRAM_BUCKETS))


def fit_head(dense: Any, grams: Any, labels: Any, weights: Any, strength: float) -> tuple[Vectors, Vectors, float]:
    """Logistic regression. A word seen once is left out: it could only memorise its row."""
    used = weights > 0
    dense, grams, labels, weights = np.float32(dense[used]), grams[used], labels[used], weights[used]
    seen = np.flatnonzero(grams.getnnz(axis=0) > 1)
    grams = (grams[:, seen] * GRAM_SCALE).astype(np.float32)
    signs, width = np.where(labels, 1.0, -1.0), dense.shape[1]
    centre = dense.mean(axis=0)
    dense -= centre

    def loss(flat: Any) -> tuple[float, Any]:
        theta = np.float32(flat[:-1])
        margins = signs * (dense @ theta[:width] + grams @ theta[width:] + flat[-1])
        slopes = np.float32(-signs * weights * expit(-margins))
        gradient = np.concatenate([slopes @ dense, grams.T @ slopes]) + theta / strength
        return weights @ np.logaddexp(0, -margins) + theta @ theta / strength / 2, np.append(
            gradient, slopes.sum()
        ).astype(float)

    start = np.zeros(width + len(seen) + 1)
    best = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 80, "ftol": 1e-5, "maxcor": 6}).x
    by_bucket = np.zeros(GRAM_BUCKETS)
    by_bucket[seen] = best[width:-1] * GRAM_SCALE
    return best[:width], by_bucket, best[-1] - best[:width] @ centre


def stack(fitted: dict[str, tuple[Vectors, Vectors, float]]) -> Linear:
    dense, grams, bias = (np.array(part, dtype=np.float32) for part in zip(*fitted.values(), strict=True))
    return Linear(tuple(fitted), dense, np.ascontiguousarray(grams.T), bias)


def distinct(examples: Sequence[Example]) -> list[Example]:
    """Without those that an earlier one of their class stands for. Every sentence that is read is compared with all."""
    kept: dict[str, list[Example]] = defaultdict(list)
    for example in examples:
        if all(example.vector @ other.vector < SAME_PROTOTYPE for other in kept[example.kind]):
            kept[example.kind].append(example)
    return [example for of_kind in kept.values() for example in of_kind]


def fit_sentence_heads(examples: Sequence[Example]) -> tuple[Prototypes, Linear]:
    written = distinct(sorted((example for example in examples if example.written), key=lambda example: example.kind))
    classes, starts = np.unique([example.kind for example in written], return_index=True)
    texts = tuple(example.raw for example in written)
    whole = np.array([example.vector for example in written])
    axes = np.ascontiguousarray(np.linalg.eigh(whole.T @ whole).eigenvectors.T[-AXES:])
    prototypes = Prototypes(tuple(classes.tolist()), starts, texts, axes, whole @ axes.T)

    vectors = np.array([example.vector for example in examples])
    cosines = vectors @ axes.T @ prototypes.vectors.T
    groups = [np.array([crc32(e.group.encode()) for e in some]) for some in (examples, written)]
    cosines[np.equal.outer(*groups)] = 0
    scale = np.repeat([1.0, LIKENESS_SCALE], [vectors.shape[1], len(classes)])
    dense = np.hstack([vectors, np.maximum.reduceat(cosines, starts, axis=1)]) * scale
    grams = gram_matrix([example.text for example in examples])
    kinds = np.array([example.kind for example in examples])
    base = np.array([example.weight * CLASS_WEIGHT.get(example.kind, 1.0) for example in examples])
    # These are easy negatives for most heads, which learn as much from a quarter of them.
    plentiful = np.isin(kinds, ["polite", "curt", "small talk", "weak", "debate"])
    fitted = {}
    for name, overlaps in OVERLAPS.items():
        labels = np.isin(kinds, FAMILIES.get(name, [name]))
        weights = base * np.where(labels, POSITIVE_WEIGHT, ~np.isin(kinds, list(overlaps - {name})))
        if name not in PUSHY | {"force", "push", "harm"}:
            weights *= kinds != "remark"  # Remarks are known only to be harmless.
        if name not in WHOLE_ROWS:
            weights *= np.where(plentiful, (np.arange(len(kinds)) % 4 == 0) * 2.0, 1.0)
        weight, by_bucket, bias = fit_head(dense, grams, labels, weights, STRENGTH["sentence"])
        fitted[name] = weight * scale, by_bucket, bias + SHIFT.get(name, 0.0)
    return prototypes, stack(fitted)


def fit_manner_heads(messages: Sequence[Example]) -> Linear:
    dense = np.array([message.vector for message in messages])
    grams = gram_matrix([message.text for message in messages])
    kinds = np.array([message.kind for message in messages])
    bargains = np.isin(kinds, ["offer", "negotiation"])
    tasks = {
        "politeness": (kinds == "polite", np.isin(kinds, ["polite", "curt"]) * 1.0),
        "negotiation": (bargains, np.where(bargains, 2 * POSITIVE_WEIGHT, np.where(kinds == "small talk", 2.0, 0.5))),
    }
    return stack({name: fit_head(dense, grams, *task, STRENGTH["manner"]) for name, task in tasks.items()})


def fit_argument_head(
    name: str, classes: Classes, messages: Iterable[Example | Retort], parser: Parser
) -> tuple[Vectors, Vectors, float]:
    """On what the extractor leaves of each text. Sound one-liners need only outrank fallacies, not open the gate."""
    inputs, texts, kinds = [], [], []
    for message in messages:
        if message.kind in classes:
            parsed = parser.parse(message.raw)
            pressure.resolve(parsed)
            if points := list(argument.points(parsed, parser)):
                dense, text = argument.head_inputs(points)
                # The one-liners get an intercept of their own, which is dropped afterwards.
                inputs.append(np.append(dense, 3.0 * (message.kind in ("sound", "fallacy"))))
                texts.append(text)
                kinds.append(message.kind)
    labels, weights = np.array([classes[kind] for kind in kinds]).T
    weight, by_bucket, bias = fit_head(np.array(inputs), gram_matrix(texts), labels > 0, weights, STRENGTH[name])
    return weight[:-1], by_bucket, bias + SHIFT.get(name, 0.0)


def fit_reaction_head(name: str, messages: Sequence[Example], parser: Parser) -> tuple[Vectors, Vectors, float]:
    """Texts with no context of their own borrow that of an exchange."""
    classes, retorts = REACTIONS[name], list(written_retorts(name))
    for message in (message for message in messages if message.kind in classes):
        chance = random.Random(message.raw)
        retort = replace(chance.choice(retorts), kind=message.kind, raw=message.raw)
        if name == "doubt" and message.kind in ("ordinary", "request", "context") and chance.random() < 0.4:
            # One request often shares its words with the last, or with the answer, and that is no doubt.
            shared = " ".join(word for word in message.raw.split() if chance.random() < 0.7)
            echoed = chance.choice([(shared, retort.history[1]), (retort.history[0], shared)])
            retort = replace(retort, history=echoed, state=ConversationState())
        retorts.append(retort)
    inputs, texts, kinds = [], [], []
    for retort in retorts:
        history = [Message(role=role, content=text) for role, text in zip(cycle(("user", "assistant")), retort.history)]
        context, parsed = Context(parser, history, retort.state, fiction=False), parser.parse(retort.raw)
        pressure.resolve(parsed)
        if sentences := reaction.weighed(parsed):
            signs = dispute.find_signs(parsed, list(argument.points(parsed, parser)), context)
            dense, text = reaction.head_inputs(parsed, sentences, context, signs)
            inputs.append(dense)
            texts.append(text)
            kinds.append(retort.kind)
    width = len(messages[0].vector)
    scale = np.repeat(REACTION_SCALE, [width, len(inputs[0]) - width])
    labels, weights = np.array([classes[kind] for kind in kinds]).T
    weight, by_bucket, bias = fit_head(
        inputs * scale[None], gram_matrix(texts), labels > 0, weights, STRENGTH["reaction"]
    )
    return weight * scale, by_bucket, bias + SHIFT.get(name, 0.0)


def fit(written: Sequence[Example], rows: Sequence[Row], embedder: CachedEmbedder) -> Heads:
    prototypes, sentence = fit_sentence_heads(
        [
            *written,
            *joined_examples(written, embedder),
            *remark_examples(embedder),
            *public_examples(rows, embedder, whole=False),
        ]
    )
    messages = [*written, *public_examples(rows, embedder, whole=True)]
    manner = fit_manner_heads(messages)
    parser = Parser(embedder, Heads(prototypes, sentence, manner, argument=manner, reaction=manner))
    first_replies = [retort for retort in written_retorts("doubt") if retort.state.last_stance_id is None]
    arguments = {
        name: fit_argument_head(name, classes, [*messages, *first_replies], parser)
        for name, classes in (("argument", ARGUMENT_CLASSES), ("grounds", GROUNDS_CLASSES))
    }
    reactions = {name: fit_reaction_head(name, messages, parser) for name in REACTIONS}
    return Heads(prototypes, sentence, manner, stack(arguments), stack(reactions))


def cross_validate(written: Sequence[Example], rows: Sequence[Row], embedder: CachedEmbedder, folds: int) -> None:
    groups: dict[str, dict[str, int]] = defaultdict(dict)
    fold_of = [groups[row.source].setdefault(row.group, len(groups[row.source]) % folds) for row in rows]
    seen = []
    for fold in range(folds):
        heads = fit(written, [row for row, at in zip(rows, fold_of, strict=True) if at != fold], embedder)
        extractor = Extractor(embedder, heads=heads)
        seen += [observe(extractor, row) for row, at in zip(rows, fold_of, strict=True) if at == fold]
    for source, name, figure in figures(seen):
        print(f"{source:12} {name:42} {figure:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"a folder with {', '.join(NAMES)}")
    parser.add_argument("--folds", type=int, choices=range(2, 9), help="cross-validate, and write nothing")
    parser.add_argument("--cache", type=Path, help="a file of your own that keeps the embeddings between runs")
    options = parser.parse_args()
    try:
        rows = read_rows(options.data)
    except RagEngineError as error:
        parser.error(str(error))
    embedder = CachedEmbedder(options.cache)
    written = list(written_examples(embedder))
    if options.folds:
        cross_validate(written, rows, embedder, options.folds)
    else:
        Path(str(DATA / "heads.npz")).write_bytes(fit(written, rows, embedder).to_bytes())
    embedder.save()


if __name__ == "__main__":
    main()
