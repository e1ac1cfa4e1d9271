"""Fine-tunes the multilingual encoder under a head of the caller's, and exports it for `rag_engine.llm.encoder`."""

import hashlib
import logging
import random
import tempfile
import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from safetensors import safe_open
from torch import Tensor, nn
from transformers import BertConfig, BertModel

from rag_engine.llm.encoder import MAX_PARTS, WORD_EMBEDDINGS, EncoderInput, base_file, load_vocabulary
from rag_engine.policy.schemas import Vectors

logger = logging.getLogger(__name__)

WIDTH = 384
PADDING = -1
"""The part of a token that only fills a batch."""
_STEPS_PER_CHECKPOINT = 100


class Example(NamedTuple):
    row: EncoderInput
    targets: tuple[Vectors, ...]
    """One array for each output of the head, in which NaN is a label that is not known. An array with two axes has a
    line for each token."""
    weight: float = 1.0


class Head(nn.Module):
    """Subclasses define `forward(hidden, parts)`, which returns a tuple of logits, each with the batch first."""

    def loss(self, outputs: Sequence[Tensor], targets: Sequence[Tensor]) -> Tensor:
        """One figure for each row. By default, every output is a set of independent labels."""
        return sum(known_label_loss(*pair).flatten(1).sum(1) for pair in zip(outputs, targets, strict=True))


def known_label_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Binary cross-entropy for each label, and 0 where the target is NaN."""
    return nn.functional.binary_cross_entropy_with_logits(logits, targets.nan_to_num(), reduction="none") * (
        ~targets.isnan()
    )


def mean_of_part(hidden: Tensor, parts: Tensor, part: int) -> Tensor:
    """Zeros for a row that lacks the part."""
    inside = (parts == part).unsqueeze(-1).to(hidden.dtype)
    return (hidden * inside).sum(1) / inside.sum(1).clamp(min=1)


class Network(nn.Module):
    """The lowest `layers` of the base model, without its word embeddings, under a head."""

    def __init__(self, head: Head, layers: int) -> None:
        super().__init__()
        config = BertConfig.from_json_file(base_file("config.json"))
        # Dropout takes a fifth of a CPU's time, and a run of one or two passes gains little from it.
        config.update(
            {"num_hidden_layers": layers, "vocab_size": 1, "hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
        )
        self.body = BertModel(config, add_pooling_layer=False)
        with safe_open(base_file("model.safetensors"), "pt") as base:
            names = self.body.state_dict().keys() - {WORD_EMBEDDINGS}
            self.body.load_state_dict({name: base.get_tensor(name) for name in names}, strict=False)
        self.body.embeddings.requires_grad_(False)
        self.part = nn.Embedding.from_pretrained(torch.zeros(MAX_PARTS, WIDTH), freeze=False)
        self.echo = nn.Embedding.from_pretrained(torch.zeros(1 << MAX_PARTS, WIDTH), freeze=False)
        self.head = head

    def forward(self, embeddings: Tensor, parts: Tensor, echoes: Tensor) -> tuple[Tensor, ...]:
        marked = embeddings + self.part(parts.clamp(min=0)) + self.echo(echoes)
        hidden = self.body.embeddings(inputs_embeds=marked, token_type_ids=torch.zeros_like(parts))
        mask = (parts == PADDING)[:, None, None, :] * -1e4 if self.training else None
        return self.head(self.body.encoder(hidden, attention_mask=mask).last_hidden_state, parts)


@dataclass(frozen=True)
class Schedule:
    passes: int = 1
    rate: float = 1e-4
    new_rate: float = 1e-3
    """For the weights that the base model lacks."""
    batch_tokens: int = 1024
    batch_rows: int = 32
    seed: int = 0


def train(network: Network, examples: Sequence[Example], schedule: Schedule, checkpoint: Path) -> None:
    """Tunes `network` in place. A run with the same examples and schedule goes on from `checkpoint`, or just loads it.

    Call `torch.manual_seed` before making the head, whose first weights are random.
    """
    body = [p for p in network.body.parameters() if p.requires_grad]
    new = [p for name, p in network.named_parameters() if not name.startswith("body.")]
    optimizer = torch.optim.AdamW([{"params": body}, {"params": new}], fused=True)
    batches = list(_batches(examples, schedule))
    run, done = _fingerprint(examples, schedule), 0
    if checkpoint.exists() and (saved := torch.load(checkpoint))["run"] == run:
        network.load_state_dict(saved["network"])
        optimizer.load_state_dict(saved["optimizer"])
        done = saved["step"]
    checkpoint.parent.mkdir(parents=True, exist_ok=True)
    network.train()
    started, losses = time.monotonic(), []
    for step, batch in enumerate(batches[done:], done + 1):
        share = min(step / (0.05 * len(batches)), (len(batches) + 1 - step) / (0.7 * len(batches)), 1)
        for group, rate in zip(optimizer.param_groups, (schedule.rate, schedule.new_rate), strict=True):
            group["lr"] = share * rate
        torch.manual_seed(schedule.seed + step)
        targets = [_padded(column, np.nan) for column in zip(*(example.targets for example in batch), strict=True)]
        each = network.head.loss(network(*_inputs([example.row for example in batch])), targets)
        loss = (each * torch.tensor([example.weight for example in batch])).sum() * len(batches)
        loss = loss / (len(examples) * schedule.passes)
        optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(body + new, 5.0, foreach=True)
        optimizer.step()
        losses.append(loss.item())
        if step % _STEPS_PER_CHECKPOINT == 0 or step == len(batches):
            state = {"run": run, "step": step, "network": network.state_dict(), "optimizer": optimizer.state_dict()}
            torch.save(state, partial := checkpoint.with_suffix(".partial"))
            partial.replace(checkpoint)
            logger.info(
                "step %d of %d, loss %.3f, %.0f s", step, len(batches), np.mean(losses), time.monotonic() - started
            )
            losses.clear()
    network.eval()


def export(network: Network, path: Path) -> None:
    """Writes the network with 8-bit weights, for one row of any length."""
    network.eval()
    names = ["embeddings", "parts", "echoes"]
    sample = _inputs([load_vocabulary().join([[10, 11, 12], [11, 13], [14]])])
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        full = Path(folder) / "full.onnx"
        # The tracing exporter, since the newer one records the paths of this machine's source files in the graph.
        axes = {name: {1: "tokens"} for name in names}
        torch.onnx.export(network, sample, full, input_names=names, dynamic_axes=axes, dynamo=False, opset_version=20)
        # Seven bits of range: without VNNI, eight overflow, and results would differ from one CPU to the next.
        quantize_dynamic(
            full,
            path,
            ["MatMul"],
            per_channel=True,
            reduce_range=True,
            weight_type=QuantType.QInt8,
            extra_options={"MatMulConstBOnly": True},
        )


def _batches(examples: Sequence[Example], schedule: Schedule) -> Iterator[list[Example]]:
    """Rows of about one length share a batch, so that little of it is padding."""
    chance = random.Random(schedule.seed)
    for _ in range(schedule.passes):
        batches: list[list[Example]] = [[]]
        longest = 0
        for example in sorted(examples, key=lambda example: len(example.row.ids) * chance.uniform(0.93, 1.07)):
            longest = max(longest, len(example.row.ids))
            if len(batches[-1]) == schedule.batch_rows or longest * len(batches[-1]) >= schedule.batch_tokens:
                batches.append([])
                longest = len(example.row.ids)
            batches[-1].append(example)
        chance.shuffle(batches)
        yield from batches


def _inputs(rows: Sequence[EncoderInput]) -> tuple[Tensor, Tensor, Tensor]:
    ids, parts, echoes = zip(*rows, strict=True)
    embeddings = torch.from_numpy(load_vocabulary().embed(_padded(ids, 0).numpy()))
    return embeddings, _padded(parts, PADDING), _padded(echoes, 0)


def _padded(arrays: Sequence[np.ndarray], filler: float) -> Tensor:
    return nn.utils.rnn.pad_sequence([torch.from_numpy(array) for array in arrays], True, filler)


def _fingerprint(examples: Sequence[Example], schedule: Schedule) -> str:
    digest = hashlib.sha256(repr(schedule).encode())
    for example in examples:
        for array in (*example.row, *example.targets, np.array(example.weight)):
            digest.update(array.tobytes())
    return digest.hexdigest()
