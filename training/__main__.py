"""Rebuilds the weights of the reader and the comparer, and prints their figures on rows that they did not fit."""

import argparse
import logging
from pathlib import Path

from rag_engine.errors import FileError
from rag_engine.llm.encoder import SENTENCE_ENCODER
from training.comparer import train_comparer
from training.folds import FOLDS
from training.reader import train_reader
from training.sentence_encoder import export_sentence_encoder


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("public", type=Path, help="the folder of public rows that docs/training.md describes")
    parser.add_argument("--only", choices=("reader", "comparer"))
    parser.add_argument(
        "--folds",
        type=int,
        choices=range(1, FOLDS + 1),
        default=1,
        help="how many fifths of the public rows to measure, each with a reader that did not fit it",
    )
    parser.add_argument("--work", type=Path, default=Path("build/training"), help="for states and checkpoints")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if not options.public.is_dir():
        parser.error(f"{options.public} is not a folder")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("training").setLevel("INFO")
    options.work.mkdir(parents=True, exist_ok=True)
    if not options.only:
        export_sentence_encoder(SENTENCE_ENCODER)
    try:
        if options.only != "comparer":
            train_reader(options.public, options.work, options.seed, options.folds)
        if options.only != "reader":
            train_comparer(options.public, options.work, options.seed)
    except (FileError, OSError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
