"""The reader's network: the base model's lower layers, with a linear head on each token."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention
from transformers.models.bert.modeling_bert import BertLayer

from rag_engine.llm.encoder import START, load_vocabulary
from rag_engine.llm.reader import OUTPUTS
from rag_engine.llm.reader_input import MARKS, positions_of
from training.sentence_encoder import base_model, export_model

WIDTH, HEADS = 384, 12
FROZEN_LAYERS, TUNED_LAYERS = 2, 4


class ReaderNetwork(nn.Module):
    """Its lower layers are frozen, and read each text by itself. The tuned ones read the texts together.

    In training, a batch is its examples' tokens in one line, so no time goes on padding.
    """

    def __init__(self) -> None:
        super().__init__()
        self.body = base_model(FROZEN_LAYERS + TUNED_LAYERS).requires_grad_(False)
        layers = self.body.encoder.layer
        self.frozen, self.tuned = list(layers[:FROZEN_LAYERS]), list(layers[FROZEN_LAYERS:].requires_grad_())
        self.marks = nn.Linear(MARKS, WIDTH, bias=False)
        nn.init.normal_(self.marks.weight, std=0.03)
        self.head = nn.Linear(WIDTH, OUTPUTS)
        nn.init.constant_(self.head.bias, -3)  # Most labels are rare.
        self._lower: dict[tuple[int, ...], Tensor] = {}

    def forward(self, embeddings: Tensor, positions: Tensor, marks: Tensor) -> Tensor:
        text = (positions == 0).long().cumsum(0)
        apart = (text[:, None] != text) * -1e4
        return self.upper(_through(self.frozen, self._placed(embeddings, positions), mask=apart), marks)

    def lower(self, ids: Sequence[int]) -> Tensor:
        """The frozen layers' states for a batch. Those of each text are kept, since most texts are drawn again."""
        starts = [place for place, token in enumerate(ids) if token == START]
        texts = [tuple(ids[start:end]) for start, end in zip(starts, [*starts[1:], None], strict=True)]
        if new := [text for text in dict.fromkeys(texts) if text not in self._lower]:
            tokens, sizes = [token for text in new for token in text], [len(text) for text in new]
            embeddings, positions = (
                torch.tensor(array, device=self.head.bias.device)
                for array in (load_vocabulary().embed(tokens), positions_of(tokens))
            )
            states = _through(self.frozen, self._placed(embeddings, positions), sizes)
            self._lower |= zip(new, states.half().split(sizes), strict=True)
        return torch.cat([self._lower[text] for text in texts]).float()

    def upper(self, states: Tensor, marks: Tensor, sizes: list[int] | None = None) -> Tensor:
        logits: Tensor = self.head(_through(self.tuned, states + self.marks(marks), sizes))
        return logits

    def _placed(self, embeddings: Tensor, positions: Tensor) -> Tensor:
        parts = self.body.embeddings
        placed = embeddings + parts.position_embeddings(positions) + parts.token_type_embeddings.weight[0]
        states: Tensor = parts.LayerNorm(placed)
        return states


def _through(
    layers: Sequence[BertLayer], states: Tensor, sizes: list[int] | None = None, mask: Tensor | None = None
) -> Tensor:
    """With `sizes`, each run of so many tokens attends to itself alone."""
    for layer in layers:
        own = layer.attention.self
        heads = [
            part(states).view(1, -1, HEADS, WIDTH // HEADS).transpose(1, 2) for part in (own.query, own.key, own.value)
        ]
        if sizes is None:
            query, key, value = heads
            scores = query @ key.transpose(2, 3) * (WIDTH // HEADS) ** -0.5
            mixed = (scores if mask is None else scores + mask).softmax(3) @ value
        else:
            runs = zip(*(each.split(sizes, 2) for each in heads), strict=True)
            mixed = torch.cat([scaled_dot_product_attention(*run) for run in runs], 2)
        attended = layer.attention.output(mixed.transpose(1, 2).reshape(-1, WIDTH), states)
        states = layer.output(layer.intermediate(attended), attended)
    return states


class _EightBitLinear(nn.Module):
    """Stores its weights in 8 bits, which onnxruntime turns into floats as it loads them.

    To compute in 8 bits too would move a logit by up to 0.7, and differently on each kind of CPU.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        weight = linear.weight.detach().cpu()
        self.scale = nn.Buffer(weight.abs().amax(1, keepdim=True) / 127)
        self.levels = nn.Buffer((weight / self.scale).round().to(torch.int8))
        self.bias = linear.bias

    def forward(self, states: Tensor) -> Tensor:
        return nn.functional.linear(states, self.levels.float() * self.scale, self.bias)


def export_tuned(model: ReaderNetwork, path: Path) -> None:
    """The model is left with 8-bit weights."""
    layers = model.body.encoder.layer
    for name, part in list(layers.named_modules()):
        if isinstance(part, nn.Linear):
            layers.set_submodule(name, _EightBitLinear(part))
    sample = {
        "embeddings": torch.zeros(5, WIDTH),
        "positions": torch.arange(5),
        "marks": torch.zeros(5, MARKS),
    }
    export_model(model.cpu().eval(), sample, {name: [0] for name in sample}, path, fold=False)
