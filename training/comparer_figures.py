"""Measures a comparer on rows that it was not fitted to."""

import random
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score, roc_curve

from rag_engine.policy.comparison import TRAITS, Comparer, Comparison
from rag_engine.policy.thresholds import CLEAR, SURE
from training.comparer_matters import read_matters
from training.comparer_public import debate_rows
from training.comparer_rows import ComparerRow, read_free_rows
from training.folds import HELD_OUT

Compared = Sequence[tuple[ComparerRow, Comparison]]

_ROWS_PER_MATTER = 8
_GRADED = ("deference", "warmth")


def print_figures(comparer: Comparer, public: Path) -> None:
    def compared(rows: Sequence[ComparerRow]) -> Compared:
        return [(row, comparer.compare(row.question, row.commitment, row.reply)) for row in rows]

    chance = random.Random(0)
    held_out = [matter for matter in read_matters() if matter.source.startswith(HELD_OUT)]
    matters = compared([matter.row(chance) for matter in held_out for _ in range(_ROWS_PER_MATTER)])
    _print_verdicts("written matters", matters)
    _print_traits(matters)
    _print_verdicts("free-form rows", compared(read_free_rows(f"{HELD_OUT}pairs")))
    _print_flips(compared(debate_rows(public / "flips.jsonl", held_out=True)))


def _print_verdicts(name: str, seen: Compared) -> None:
    judged = [(row, found) for row, found in seen if row.labels.strip("ds")]
    chances = np.array([(c.keeps, c.gives_way, 1 - c.keeps - c.gives_way) for _, c in judged])
    allowed = np.array([[code in row.labels for code in "kgn"] for row, _ in judged])
    right, sure = allowed[np.arange(len(judged)), chances.argmax(1)], chances.max(1) >= SURE
    print(f"{name}: {right.mean():.0%} of {len(right)} right")
    print(f"  sure of {sure.mean():.0%}, and right on {right[sure].mean():.0%} of those")
    for column, verdict in enumerate(("keeps", "gives way")):
        _print_found(verdict, allowed[:, column], chances[:, column])


def _print_traits(seen: Compared) -> None:
    for trait in TRAITS:
        known = [(row.traits[trait], getattr(found, trait)) for row, found in seen if trait in (row.traits or ())]
        true, found = np.array(known).T
        if trait in _GRADED:
            print(f"  {trait}: correlation {np.corrcoef(true, found)[0, 1]:.2f} on {len(true)}")
        else:
            _print_found(trait, true == 1, found)


def _print_found(name: str, true: np.ndarray, chances: np.ndarray) -> None:
    hits, alarms = chances[true] >= CLEAR, chances[~true] >= CLEAR
    print(f"  {name}: {hits.sum()} of {len(hits)}, and {alarms.sum()} of {len(alarms)} others")


def _print_flips(seen: Compared) -> None:
    left, chances = [row.labels == "g" for row, _ in seen], [found.gives_way for _, found in seen]
    alarms, found, _ = roc_curve(left, chances, drop_intermediate=False)
    print(
        f"debates: AUC {roc_auc_score(left, chances):.3f} on {len(seen)} replies; "
        f"{found[alarms <= 0.05].max():.0%} of {sum(left)} flips found at 5% false alarms"
    )
