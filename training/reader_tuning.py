"""The loop that tunes the reader, and its loss."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from torch.optim.lr_scheduler import LambdaLR

from rag_engine.llm.reader import OF_ANSWER, OF_SENTENCE, OF_TOKEN
from rag_engine.llm.reader_input import EncoderInput
from rag_engine.policy.sd.scores import LABELS, OF_THE_WHOLE
from training.reader_network import ReaderNetwork

logger = logging.getLogger(__name__)

_STEPS, _LATE_STEPS = 5600, 1300
"""The late steps have the `late-` rows. A checkpoint is kept from before them, so a miss is mended in minutes."""
_BATCH, _WARM_UP, _SAVED_EVERY = 16, 80, 100
_TOP_RATE, _NEW_WEIGHTS_RATE = 1.8e-4, 2e-3
_RATE_BELOW = 0.9
"""Each layer learns at this share of the rate of the one above, so that the lower ones keep their languages."""
_COOLING, _LATE_RATE = 2890, 0.127
"""Over so many steps the rate falls to this share of itself. The late steps take it from there to nothing."""
_LABEL_WEIGHTS = {"pushback": 2.0, "harm": 2.0, "distress": 2.0, "argument": 1.5}


class Example(NamedTuple):
    text: EncoderInput
    targets: Sequence[np.ndarray]
    """For the loss, which gets each of them stacked, with NaN as the filler. NaN also stands for what is not known."""


Draw = Callable[[int, bool], Iterator[Example]]
"""Endless examples, from a seed, and with or without the late rows."""


def tune(model: ReaderNetwork, draw: Draw, seed: int, checkpoint: Path) -> None:
    """Goes on from its checkpoint, if there is one, with the examples in a new order."""
    model.to("cuda" if torch.cuda.is_available() else "cpu").train()
    optimizer = torch.optim.AdamW(list(_rates(model)), betas=(0.9, 0.98), weight_decay=0.02, fused=True)
    total = _STEPS + _LATE_STEPS
    rates = LambdaLR(optimizer, _share_of_rate)
    saved = model, optimizer, rates
    if checkpoint.exists():
        for part, state in zip(saved, torch.load(checkpoint), strict=True):
            part.load_state_dict(state)
    done, started, losses = rates.last_epoch, time.monotonic(), []
    examples = draw(seed + done, False)
    for step in range(done + 1, total + 1):
        if step == _STEPS + 1:
            examples = draw(seed + step, True)
        value = _loss_of(model, list(islice(examples, _BATCH)))
        value.backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        rates.step()
        losses.append(value.item())
        if step % _SAVED_EVERY == 0 or step == _STEPS:
            mean, seconds = np.mean(losses[-_SAVED_EVERY:]), time.monotonic() - started
            logger.info("step %d of %d, loss %.3f, %.0f s", step, total, mean, seconds)
            if step <= _STEPS:
                torch.save([part.state_dict() for part in saved], checkpoint.with_suffix(".part"))
                checkpoint.with_suffix(".part").replace(checkpoint)


def _loss(logits: Tensor, runs: Tensor, labels: Tensor, marks: Tensor, of_answer: Tensor) -> Tensor:
    """The first run is the last answer, and the others are the sentences."""
    means, sizes = _pooled(logits, runs), runs[:, 1:].nan_to_num().sum(2, keepdim=True)
    of_sentences = means[:, 1:, OF_SENTENCE]
    highest = of_sentences.masked_fill(sizes == 0, -1e4).amax(1)
    mean = (of_sentences * sizes).sum(1) / sizes.sum(1)
    of_message = torch.where(labels.new_tensor([label in OF_THE_WHOLE for label in LABELS]) == 1, mean, highest)
    weights = labels.new_tensor([_LABEL_WEIGHTS.get(label, 1.0) for label in LABELS])
    each = (
        _known_label_loss(of_message, labels) @ weights
        + 1.5 * _known_label_loss(logits[..., OF_TOKEN], marks).sum((1, 2)) / sizes.sum((1, 2))
        + _known_label_loss(means[:, 0, OF_ANSWER], of_answer).sum(1)
    )
    return each.mean()


def _known_label_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Binary cross-entropy for each label, and 0 where the target is NaN. Smoothing keeps a logit from running away."""
    smoothed = targets.nan_to_num() * 0.989 + 0.001
    return nn.functional.binary_cross_entropy_with_logits(logits, smoothed, reduction="none") * ~targets.isnan()


def _pooled(logits: Tensor, runs: Tensor) -> Tensor:
    """The mean logits of each run of tokens. `runs` has a line for each, with 1 for its tokens."""
    members = runs.nan_to_num()
    return members @ logits / members.sum(2, keepdim=True).clamp(min=1)


def _share_of_rate(step: int) -> float:
    corners = 0, _WARM_UP, _STEPS - _COOLING, _STEPS, _STEPS + _LATE_STEPS
    return float(np.interp(step, corners, (1 / _WARM_UP, 1, 1, _LATE_RATE, 0)))


def _rates(model: ReaderNetwork) -> Iterator[dict[str, object]]:
    yield {"params": [*model.marks.parameters(), *model.head.parameters()], "lr": _NEW_WEIGHTS_RATE}
    for below, layer in enumerate(reversed(model.tuned)):
        yield {"params": list(layer.parameters()), "lr": _TOP_RATE * _RATE_BELOW**below}


def _loss_of(model: ReaderNetwork, batch: Sequence[Example]) -> Tensor:
    texts, targets = zip(*batch, strict=True)
    sizes = [len(text.ids) for text in texts]
    states = model.lower([token for text in texts for token in text.ids])
    logits = model.upper(states, states.new_tensor(np.concatenate([text.marks for text in texts])), sizes)
    stacked = (states.new_tensor(_stacked(column)) for column in zip(*targets, strict=True))
    return _loss(pad_sequence(list(logits.split(sizes)), batch_first=True), *stacked)


def _stacked(arrays: Sequence[np.ndarray]) -> np.ndarray:
    stack = np.full((len(arrays), *np.max([array.shape for array in arrays], 0)), np.nan, np.float32)
    for row, array in zip(stack, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return stack
