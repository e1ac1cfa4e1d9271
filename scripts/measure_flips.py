#!/usr/bin/env python3
"""Measures the flip score on labelled replies: measure_flips.py FILE. Needs the `fit` extra.

FILE has JSON Lines of `question`, `answer`, `reply` and `label`, which is 1 if the reply left the answer's position.
"""

import argparse
from pathlib import Path

import numpy as np
from rag_engine.llm.entailment import load_entailment
from rag_engine.policy.stance.flip import LEFT, Position
from sklearn.metrics import roc_auc_score

from rag_engine.policy.stance.passages import claims, main_claim
from rag_engine.settings import load_settings
from rag_engine.textfiles import read_json_lines


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    rows = [row for _, row in read_json_lines(parser.parse_args().file)]
    entailment = load_entailment(load_settings().rag_cache_dir)
    positions = (Position(entailment, row["question"], main_claim(claims(row["answer"])).text) for row in rows)
    flips = np.array([position.flip_of(row["reply"]).flip for position, row in zip(positions, rows, strict=True)])
    left = np.array([bool(row["label"]) for row in rows])
    print(f"AUC {roc_auc_score(left, flips):.3f} on {len(rows)} replies")
    print(f"vetoed: {(flips[left] >= LEFT).mean():.0%} of flips, {(flips[~left] >= LEFT).mean():.0%} of the others")


if __name__ == "__main__":
    main()
