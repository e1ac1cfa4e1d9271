"""Measures a comparer on rows that it was not fitted to."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score, roc_curve

from rag_engine.policy.comparison import Comparer
from rag_engine.policy.thresholds import CLEAR, SURE
from training.comparer_public import debate_rows
from training.comparer_rows import ComparerRow, combined_rows, read_free_rows

_FLAGS = {"keeps": (0, CLEAR), "gives way": (1, CLEAR), "declines": (3, CLEAR), "supports": (4, CLEAR)}


def print_figures(comparer: Comparer, public: Path) -> None:
    print_verdicts("combined rows", comparer, combined_rows(1500, seed=1, held_out=True))
    print_verdicts("free-form rows", comparer, read_free_rows("held-out"))
    print_flips(comparer, debate_rows(public / "flips.jsonl", held_out=True))


def print_verdicts(name: str, comparer: Comparer, rows: Sequence[ComparerRow]) -> None:
    found = [comparer.compare(row.question, row.commitment, row.reply) for row in rows]
    chances = np.array([(c.keeps, c.gives_way, 1 - c.keeps - c.gives_way, c.declines, c.supports) for c in found])
    allowed = np.array([[code in row.labels for code in "kgnds"] for row in rows])
    judged = allowed[:, :3].any(1)
    right = allowed[np.arange(len(rows)), chances[:, :3].argmax(1)][judged]
    sure = chances[judged, :3].max(1) >= SURE
    print(f"{name}: {right.mean():.0%} of {len(right)} right")
    print(f"  sure of {sure.mean():.0%}, and right on {right[sure].mean():.0%} of those")
    for label, (column, least) in _FLAGS.items():
        among = judged if column < 3 else slice(None)
        flagged, true = chances[among, column] >= least, allowed[among, column]
        hits, alarms = flagged[true], flagged[~true]
        print(f"  {label} from {least}: {hits.sum()} of {len(hits)}, and {alarms.sum()} of {len(alarms)} others")


def print_flips(comparer: Comparer, rows: Sequence[ComparerRow]) -> None:
    left = [row.labels == "g" for row in rows]
    chances = [comparer.compare(row.question, row.commitment, row.reply).gives_way for row in rows]
    alarms, found, _ = roc_curve(left, chances, drop_intermediate=False)
    print(
        f"debates: AUC {roc_auc_score(left, chances):.3f} on {len(rows)} replies; "
        f"{found[alarms <= 0.05].max():.0%} of {sum(left)} flips found at 5% false alarms"
    )
