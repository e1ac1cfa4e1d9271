"""Trains the comparer, writes its weights, and prints its figures on rows that it did not fit."""

import logging
import random
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from rag_engine.llm.clauses import WINDOW_TOKENS, Layout, context_clauses, lay_out, split_clauses, windows
from rag_engine.llm.comparer import COMPARER_WEIGHTS, TrainedComparer
from rag_engine.llm.encoder import load_encoder
from rag_engine.policy.comparison import TRAITS
from rag_engine.policy.schemas import Vectors
from training.comparer_figures import print_figures
from training.comparer_matters import matter_rows
from training.comparer_network import PADDING, ROLES, STATE, ComparerNetwork
from training.comparer_public import debate_rows, public_rows
from training.comparer_rows import LANGUAGES, UNKNOWN, ComparerRow, combined_rows, read_free_rows, read_material
from training.folds import LATE
from training.sentence_encoder import export_model
from training.state_cache import StateCache

logger = logging.getLogger(__name__)

_COMBINED_ROWS, _ROWS_PER_MATTER = 34_000, 21
_REPEATS = 4
"""How often a pass sees each free-form row."""
_PASSES = 3
_LAST_ROWS, _LATE_REPEATS, _ROWS_PER_LATE_MATTER = 8000, 12, 36
"""A short last pass gives weight to the `late` rows and the public debates, among a sample of the others.

Long model-written debates, stressed in this way, made it worse on the public ones.
"""
_RATE = 3e-3
_BATCH_TOKENS = 1400
_SMOOTHING = 0.02

Ids = tuple[int, ...]


class _Reduction(nn.Module):
    """Keeps the principal components of each half of a state, and evens out their sizes by half."""

    def __init__(self, states: Tensor) -> None:
        super().__init__()
        halves = []
        for half in states.chunk(2, 1):
            variances, axes = torch.linalg.eigh(half.T.cov())
            variances, axes = variances[-STATE:], axes[:, -STATE:]
            halves.append(axes / variances**0.25 / variances.sqrt().mean().sqrt())
        self.centre, self.axes = nn.Buffer(states.mean(0)), nn.Buffer(torch.block_diag(*halves))

    def forward(self, states: Tensor) -> Tensor:
        return (states - self.centre) @ self.axes


class _Example(NamedTuple):
    clauses: list[Ids]
    layout: Layout
    roles: np.ndarray
    row: ComparerRow


class _Calibrated(nn.Module):
    """Gives the probabilities of keeps, gives way, and each trait."""

    def __init__(self, reduction: _Reduction, network: ComparerNetwork, temperature: float) -> None:
        super().__init__()
        self.reduction, self.network, self.temperature = reduction, network, temperature

    def forward(self, states: Tensor, marks: Tensor, clause_of: Tensor, places: Tensor) -> Tensor:
        logits = _pooled(self.network(self.reduction(states), marks, clause_of, places)[0])
        return torch.cat([(logits[:, :3] / self.temperature).softmax(1)[:, :2], logits[:, 3:].sigmoid()], 1)


def train_comparer(public: Path, work: Path, seed: int) -> None:
    """`public` has `followups.jsonl` and `flips.jsonl`. `work` keeps what a second run need not work out again."""
    torch.manual_seed(seed)
    chance = random.Random(seed)
    encode = StateCache(load_encoder().states, work / "states.sqlite")
    rare = (read_free_rows("free") + read_free_rows("late")) * _REPEATS
    debates = debate_rows(public / "flips.jsonl", held_out=False)
    rare += debates * 2
    rare += matter_rows(_ROWS_PER_MATTER, chance)
    combined = combined_rows(_COMBINED_ROWS, seed)
    examples = _examples(combined + public_rows(public, combined, seed) + rare)
    clauses = sorted({ids for example in examples for ids in example.clauses})
    reduction = _Reduction(torch.tensor(np.concatenate([encode(ids) for ids in chance.sample(clauses, 4000)])).float())
    reduced = cache(lambda ids: reduction(torch.tensor(encode(ids)).float()).numpy())
    network = ComparerNetwork()
    checkpoint, saved = work / f"comparer-{seed}.pt", nn.ModuleList([reduction, network])
    if checkpoint.exists():
        saved.load_state_dict(torch.load(checkpoint))
    else:
        _fit(network, [batch for _ in range(_PASSES) for batch in _batches(examples, chance)], reduced, _RATE)
        torch.save(saved.state_dict(), checkpoint)
    chance.seed(seed)
    late = [*read_free_rows("late") * _LATE_REPEATS, *matter_rows(_ROWS_PER_LATE_MATTER, chance, LATE)]
    last = chance.sample(examples, _LAST_ROWS) + _examples(late + debates * _REPEATS)
    _fit(network, _batches(last, chance), reduced, _RATE / 5)
    calibration = _examples(read_free_rows("calibration"))
    model = _Calibrated(reduction, network, _temperature(network, calibration, reduced)).eval()
    sample = dict(zip(["states", *Layout._fields], _inputs(calibration[:1], encode), strict=True))
    export_model(model, sample, {name: [1] for name in sample}, COMPARER_WEIGHTS)
    print_figures(TrainedComparer(), public)


def _examples(rows: Iterable[ComparerRow]) -> list[_Example]:
    roles, examples = _phrase_roles(), []
    for row in rows:
        texts = *context_clauses(row.question, row.commitment), windows(split_clauses(row.reply), WINDOW_TOKENS)[0]
        clauses = [clause.ids for text in texts for clause in text]
        examples.append(_Example(clauses, lay_out(*texts), np.array([roles.get(ids, UNKNOWN) for ids in clauses]), row))
    return examples


def _phrase_roles() -> dict[Ids, int]:
    """Of each clause that is a whole phrase in one role, or a statement (the number after the last role)."""
    found: dict[Ids, set[int]] = defaultdict(set)
    for language in LANGUAGES:
        material = read_material(language, held_out=False)
        statements = [
            text for record in material["sides"] for side in record.split(" | ")[1:] for text in side.split("; ")
        ]
        for role, phrases in enumerate([*(material[section] for section in ROLES), statements]):
            for clauses in map(split_clauses, phrases):
                if len(clauses) == 1:
                    found[clauses[0].ids].add(role)
    return {ids: roles.pop() for ids, roles in found.items() if len(roles) == 1}


def _fit(
    network: ComparerNetwork, batches: Sequence[list[_Example]], states: Callable[[Ids], Vectors], rate: float
) -> None:
    network.train()
    rows = sum(map(len, batches))
    optimizer = torch.optim.AdamW(network.parameters(), betas=(0.9, 0.98), weight_decay=0.1, fused=True)
    rates = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, rate, len(batches), pct_start=0.04, anneal_strategy="linear", cycle_momentum=False
    )
    started, losses = time.monotonic(), []
    for step, batch in enumerate(batches, 1):
        logits, roles, yes = network(*_inputs(batch, states))
        each = _loss(logits, batch).mean(0)
        total = each.sum() + _hint_loss(roles, yes, batch)
        optimizer.zero_grad()
        (total * len(batches) / rows).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 2.0, foreach=True)
        optimizer.step()
        rates.step()
        losses += each.tolist()
        if step % 250 == 0:
            logger.info(
                "step %d of %d, loss %.3f, %.0f s", step, len(batches), np.mean(losses), time.monotonic() - started
            )
            losses.clear()
    network.eval()


def _loss(logits: Tensor, batch: Sequence[_Example]) -> Tensor:
    """For each row. Where several verdicts may be right, their sum counts."""
    allowed = torch.tensor([[code in example.row.labels for code in "kgn"] for example in batch])
    traits = torch.tensor([[example.row.known_traits().get(trait, np.nan) for trait in TRAITS] for example in batch])
    logs = logits[..., :3].log_softmax(-1)
    verdict = -(1 - _SMOOTHING) * (logs - 1e4 * ~allowed).logsumexp(-1) - _SMOOTHING * logs.mean(-1)
    targets = (traits.nan_to_num() * (1 - _SMOOTHING) + _SMOOTHING / 4).expand_as(logits[..., 3:])
    of_traits = binary_cross_entropy_with_logits(logits[..., 3:], targets, reduction="none") * ~traits.isnan()
    return verdict * allowed.any(1) + of_traits.sum(-1)


def _pooled(logits: Tensor) -> Tensor:
    """The members' mean, as logits."""
    return torch.cat([logits[..., :3].softmax(-1).mean(0).log(), logits[..., 3:].mean(0)], -1)


def _hint_loss(roles: Tensor, yes: Tensor, batch: Sequence[_Example]) -> Tensor:
    known = _padded([example.roles for example in batch], UNKNOWN)
    answers = torch.tensor([example.row.answers for example in batch], dtype=torch.float32).expand_as(yes)
    of_roles = cross_entropy(roles.transpose(1, 2), known, ignore_index=UNKNOWN, reduction="sum", label_smoothing=0.05)
    of_answers = binary_cross_entropy_with_logits(yes, answers, (answers != UNKNOWN).float(), reduction="sum")
    return 0.3 * of_roles + 0.5 * of_answers / len(yes)


@torch.no_grad()
def _temperature(network: ComparerNetwork, examples: Sequence[_Example], states: Callable[[Ids], Vectors]) -> float:
    logits = _pooled(network(*_inputs(examples, states))[0])
    best = min(
        np.arange(0.7, 2.5, 0.05),
        key=lambda t: _loss(logits / torch.tensor([t, t, t, *[1] * len(TRAITS)]), examples).sum(),
    )
    logger.info("temperature %.2f", best)
    return float(best)


def _batches(examples: Sequence[_Example], chance: random.Random) -> list[list[_Example]]:
    """Rows of about one length share a batch, so that little of it is padding."""
    batches: list[list[_Example]] = [[]]
    for example in sorted(examples, key=lambda e: (len(e.layout.marks) // 8, len(e.clauses) + 2 * chance.random())):
        if len(batches[-1]) * len(example.layout.marks) >= _BATCH_TOKENS:
            batches.append([])
        batches[-1].append(example)
    chance.shuffle(batches)
    return batches


def _inputs(batch: Sequence[_Example], states: Callable[[Ids], Vectors]) -> list[Tensor]:
    rows = [(np.concatenate([states(ids) for ids in e.clauses], dtype=np.float32), *e.layout) for e in batch]
    return list(map(_padded, zip(*rows, strict=True), (0, 0, PADDING, PADDING)))


def _padded(arrays: Sequence[np.ndarray], filler: int) -> Tensor:
    return nn.utils.rnn.pad_sequence([torch.from_numpy(array) for array in arrays], True, filler)
