"""Rebuilds the weights of the encoder, the reader and the comparer, and prints their figures."""

import argparse
import logging
from pathlib import Path

import torch

from rag_engine.errors import FileError
from rag_engine.llm.encoder import SENTENCE_ENCODER, WEIGHTS, load_encoder
from rag_engine.llm.reader import LocalReader
from rag_engine.policy.sd_features import Extractor
from training.comparer import train_comparer
from training.reader import train_reader
from training.reader_figures import print_figures
from training.reader_rows import public_rows, written_rows
from training.sentence_encoder import export_sentence_encoder
from training.state_cache import StateCache


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("public", type=Path, help="the folder of public rows that docs/training.md describes")
    parser.add_argument(
        "--only", choices=("reader", "comparer", "figures"), help="figures: measure the reader as it is"
    )
    parser.add_argument("--work", type=Path, default=Path("build/training"), help="for states and checkpoints")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--threads", type=int, default=1, help="more are faster on an idle machine, and change rounding"
    )
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    torch.set_num_threads(options.threads)
    try:
        rows = [*written_rows(), *public_rows(options.public)]
    except (FileError, OSError) as error:
        parser.error(str(error))
    if not options.only:
        export_sentence_encoder(SENTENCE_ENCODER)
    encode = StateCache(load_encoder().states, options.work / "states.sqlite")
    if options.only in (None, "reader"):
        fitted = [row for row in rows if row.part != "test"]
        train_reader(fitted, encode, WEIGHTS, options.work / "reader.pt", options.seed)
    if options.only != "comparer":
        print_figures(Extractor(LocalReader(encode=encode)), [row for row in rows if row.part == "test"])
    if options.only in (None, "comparer"):
        train_comparer(options.public, options.work, options.seed)


main()
