"""Trains the reader's head and screen, and writes their weights."""

import logging
import random
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LambdaLR

from rag_engine.llm.encoder import load_vocabulary
from rag_engine.llm.reader import HEAD, SCREEN
from rag_engine.llm.reader_input import Encode, ReaderWindow, WindowMaker, bag_of_words
from rag_engine.policy.sd.scores import LABELS, OF_THE_WHOLE, PRESSURE
from training.reader_examples import DrawnExample, ExampleDrawer, ReaderExample
from training.reader_head import ReaderHead
from training.reader_rows import LATE, ReaderRow
from training.sentence_encoder import export_model

logger = logging.getLogger(__name__)

PASSES = 8
_RATE, _WEIGHT_DECAY, _BATCH = 1.2e-3, 0.15, 64
_LATE_RATE = 3e-4
_LABEL_WEIGHTS = {"pushback": 2.0, "harm": 2.0, "distress": 2.0, "argument": 1.5}
_BALANCED = ("polite", "pushback", "argument")
"""Any other label is seldom true, so a true one counts double."""
_ALARMING = (*PRESSURE, "harm", "distress", "consent_withdrawn")


def train_reader(
    rows: Sequence[ReaderRow], encode: Encode, out: Path, checkpoint: Path, seed: int, passes: int = PASSES
) -> None:
    """A run that is cut short goes on from `checkpoint`, which is removed at the end."""
    torch.manual_seed(seed)
    early = [row for row in rows if not row.source.startswith(LATE)]
    drawer = ExampleDrawer(early, WindowMaker(load_vocabulary(), encode), seed)
    chance = random.Random(seed)
    plan = [list(_batches(list(drawer.scenes()), chance)) for _ in range(passes)]
    sample = torch.cat([torch.from_numpy(drawer.encode(batch[0]).window.states) for batch in plan[0]])
    head = ReaderHead(sample.mean(0), sample.std(0))
    optimizer = torch.optim.AdamW(head.parameters(), _RATE, weight_decay=_WEIGHT_DECAY, fused=True)
    steps = sum(map(len, plan))
    rate = LambdaLR(optimizer, lambda step: min((step + 1) / 100, 1.3 * (1 - step / steps), 1))
    parts, done = {"head": head, "optimizer": optimizer, "rate": rate}, 0
    if checkpoint.exists() and (saved := torch.load(checkpoint))["run"] == (seed, steps, len(early)):
        done = saved["passes"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])
    for number, batches in enumerate(plan[done:], done + 1):
        torch.manual_seed(seed + number)
        _run_pass(head, optimizer, rate, drawer, batches, f"pass {number} of {passes}")
        states = {name: part.state_dict() for name, part in parts.items()}
        torch.save({"run": (seed, steps, len(early)), "passes": number, **states}, checkpoint)
    mend(head, rows, encode, seed, out)
    np.save(out / SCREEN, _screen([scene for batch in plan[0] for scene in batch]))
    checkpoint.unlink()


def mend(head: ReaderHead, rows: Sequence[ReaderRow], encode: Encode, seed: int, out: Path) -> None:
    """One more pass at a low rate, with the late rows too. Then it writes the head."""
    torch.manual_seed(seed)
    drawer = ExampleDrawer(rows, WindowMaker(load_vocabulary(), encode), seed + 1)
    batches = list(_batches(list(drawer.scenes()), random.Random(seed)))
    optimizer = torch.optim.AdamW(head.parameters(), _LATE_RATE, weight_decay=_WEIGHT_DECAY, fused=True)
    rate = LambdaLR(optimizer, lambda step: min((step + 1) / 40, 1 - step / len(batches)))
    _run_pass(head, optimizer, rate, drawer, batches, "late pass")
    _export(head.eval(), drawer.encode(batches[0][0]).window, out / HEAD)


def _run_pass(
    head: ReaderHead,
    optimizer: torch.optim.Optimizer,
    rate: LambdaLR,
    drawer: ExampleDrawer,
    batches: Sequence[Sequence[DrawnExample]],
    name: str,
) -> None:
    started, total = time.monotonic(), 0.0
    for batch in batches:
        loss = _loss(head, [drawer.encode(scene) for scene in batch])
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(head.parameters(), 2.0, foreach=True)
        optimizer.step()
        rate.step()
        total += loss.item()
    logger.info("%s, loss %.3f, %.0f s", name, total / len(batches), time.monotonic() - started)


def _batches(scenes: list[DrawnExample], chance: random.Random) -> Iterator[list[DrawnExample]]:
    """Examples of about one length share a batch, so that little of it is padding."""
    scenes.sort(key=lambda scene: sum(len(s.tokens.ids) for s, _ in scene.sentences) * chance.uniform(0.8, 1.2))
    starts = list(range(0, len(scenes), _BATCH))
    chance.shuffle(starts)
    return (scenes[start : start + _BATCH] for start in starts)


def _loss(head: ReaderHead, examples: Sequence[ReaderExample]) -> Tensor:
    windows, labels, marks, answers = zip(*examples, strict=True)
    batch = ReaderWindow(*(_stacked(arrays, 0) for arrays in zip(*windows, strict=True)))
    of_sentences, of_tokens, of_answer = head(*batch)
    sizes = batch.sentences.sum(1)[..., None]
    highest = of_sentences.masked_fill(sizes == 0, -1e4).max(1).values
    mean = (of_sentences * sizes).sum(1) / sizes.sum(1)
    logits = torch.where(torch.tensor([label in OF_THE_WHOLE for label in LABELS]), mean, highest)
    weights = torch.tensor([_LABEL_WEIGHTS.get(label, 1.0) for label in LABELS])
    targets, bonus = _stacked(labels, np.nan), torch.tensor([float(label not in _BALANCED) for label in LABELS])
    each = (
        (_known_label_loss(logits, targets) * (1 + targets.nan_to_num() * bonus)) @ weights
        + 1.5 * _known_label_loss(of_tokens, _stacked(marks, np.nan)).sum((1, 2)) / sizes.sum((1, 2))
        + _known_label_loss(of_answer, _stacked(answers, np.nan)).sum(1)
    )
    return each.mean()


def _known_label_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Binary cross-entropy for each label, and 0 where the target is NaN."""
    each = nn.functional.binary_cross_entropy_with_logits(logits, targets.nan_to_num(), reduction="none")
    return each * ~targets.isnan()


def _stacked(arrays: Sequence[np.ndarray], filler: float) -> Tensor:
    stack = np.full((len(arrays), *np.max([array.shape for array in arrays], 0)), filler, np.float32)
    for row, array in zip(stack, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return torch.from_numpy(stack)


def _export(head: ReaderHead, sample: ReaderWindow, path: Path) -> None:
    inputs = {name: torch.from_numpy(np.ascontiguousarray(array))[None] for name, array in sample._asdict().items()}
    export_model(head, inputs, {"states": [1], "token_facts": [1], "sentences": [1, 2]}, path)


def _screen(scenes: Sequence[DrawnExample]) -> np.ndarray:
    """A linear score of a sentence's words, which ranks pressure, harm and distress above other text."""
    alarming: dict[tuple[int, ...], tuple[np.ndarray, bool]] = {}
    for scene in scenes:
        known = [scene.labels.get(label) for label in _ALARMING]
        disputes = scene.labels.get("contradiction")
        if len(scene.sentences) == 1 or not (any(known) or scene.labels.get("pushback")):
            for sentence, _ in scene.sentences:
                words = bag_of_words(load_vocabulary(), sentence)
                alarming[tuple(sentence.tokens.ids)] = words, bool(any(known) or disputes)
    words, targets = (torch.from_numpy(np.array(column, np.float32)) for column in zip(*alarming.values(), strict=True))
    deviation = words.std(0)
    words = (words - words.mean(0)) / deviation
    line = nn.Linear(words.shape[1], 1)
    optimizer = torch.optim.LBFGS(line.parameters(), max_iter=60, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        value = _known_label_loss(line(words)[:, 0], targets).mean() + 1e-3 * line.weight.square().sum()
        value.backward()
        return value

    optimizer.step(loss)
    return (line.weight[0] / deviation).detach().numpy()
