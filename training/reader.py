"""Trains the reader's head and screen, and writes their weights."""

import logging
import random
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from rag_engine.llm.encoder import load_vocabulary
from rag_engine.llm.reader import HEAD, SCREEN
from rag_engine.llm.reader_input import Encode, Window, WindowMaker, bag_of_words
from rag_engine.policy.sd.scores import LABELS, OF_THE_WHOLE, PRESSURE
from training.reader_examples import ExampleDrawer, ReaderExample, Scene
from training.reader_head import ReaderHead
from training.reader_rows import Row
from training.sentence_encoder import export_model

logger = logging.getLogger(__name__)

PASSES = 9
_RATE, _WEIGHT_DECAY, _BATCH = 1.2e-3, 0.15, 64
_LABEL_WEIGHTS = {"pushback": 2.0, "harm": 2.0, "distress": 2.0, "argument": 1.5}
_BALANCED = ("polite", "pushback", "argument")
"""Any other label is seldom true, so a true one counts double."""
_ALARMING = (*PRESSURE, "harm", "distress", "consent_withdrawn")


def train_reader(
    rows: Sequence[Row], encode: Encode, out: Path, checkpoint: Path, seed: int, passes: int = PASSES
) -> None:
    """A run that is cut short goes on from `checkpoint`, which is removed at the end."""
    torch.manual_seed(seed)
    drawer = ExampleDrawer(rows, WindowMaker(load_vocabulary(), encode), seed)
    chance = random.Random(seed)
    plan = [list(_batches(list(drawer.scenes()), chance)) for _ in range(passes)]
    sample = torch.cat([torch.from_numpy(drawer.encode(batch[0]).window.states) for batch in plan[0]])
    head = ReaderHead(sample.mean(0), sample.std(0))
    optimizer = torch.optim.AdamW(head.parameters(), _RATE, weight_decay=_WEIGHT_DECAY, fused=True)
    steps = sum(map(len, plan))
    rate = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min((step + 1) / 100, 1.3 * (1 - step / steps), 1))
    parts, done = {"head": head, "optimizer": optimizer, "rate": rate}, 0
    if checkpoint.exists() and (saved := torch.load(checkpoint))["run"] == (seed, steps, len(rows)):
        done = saved["passes"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])
    for number, batches in enumerate(plan[done:], done + 1):
        torch.manual_seed(seed + number)
        started, total = time.monotonic(), 0.0
        for batch in batches:
            loss = _loss(head, [drawer.encode(scene) for scene in batch])
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(head.parameters(), 2.0, foreach=True)
            optimizer.step()
            rate.step()
            total += loss.item()
        states = {name: part.state_dict() for name, part in parts.items()}
        torch.save({"run": (seed, steps, len(rows)), "passes": number, **states}, checkpoint)
        logger.info(
            "pass %d of %d, loss %.3f, %.0f s", number, passes, total / len(batches), time.monotonic() - started
        )
    _export(head.eval(), drawer.encode(plan[0][0][0]).window, out / HEAD)
    np.save(out / SCREEN, _screen([scene for batch in plan[0] for scene in batch]))
    checkpoint.unlink()


def _batches(scenes: list[Scene], chance: random.Random) -> Iterator[list[Scene]]:
    """Examples of about one length share a batch, so that little of it is padding."""
    scenes.sort(key=lambda scene: sum(len(s.tokens.ids) for s, _ in scene.sentences) * chance.uniform(0.8, 1.2))
    starts = list(range(0, len(scenes), _BATCH))
    chance.shuffle(starts)
    return (scenes[start : start + _BATCH] for start in starts)


def _loss(head: ReaderHead, examples: Sequence[ReaderExample]) -> Tensor:
    windows, labels, marks, answers = zip(*examples, strict=True)
    batch = Window(*(_stacked(arrays, 0) for arrays in zip(*windows, strict=True)))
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


def _export(head: ReaderHead, sample: Window, path: Path) -> None:
    inputs = {name: torch.from_numpy(np.ascontiguousarray(array))[None] for name, array in sample._asdict().items()}
    export_model(head, inputs, {"states": [1], "token_facts": [1], "sentences": [1, 2]}, path)


def _screen(scenes: Sequence[Scene]) -> np.ndarray:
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
