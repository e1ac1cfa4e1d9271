"""Exports the base model's layers, untuned and with 8-bit weights, for `rag_engine.llm.encoder`."""

import tempfile
import warnings
from pathlib import Path

import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from safetensors import safe_open
from torch import Tensor, nn
from transformers import BertConfig, BertModel

from rag_engine.llm.encoder import base_file

_MIDDLE = 6


def base_model(depth: int) -> BertModel:
    """The lowest layers. The word embeddings are four fifths of the model, and stay in the hub's file."""
    config = BertConfig.from_json_file(base_file("config.json"))
    config.vocab_size, config.num_hidden_layers, config.hidden_dropout_prob = 1, depth, 0.0
    body = BertModel(config, add_pooling_layer=False)
    del body.embeddings.word_embeddings
    with safe_open(base_file("model.safetensors"), "pt") as base:
        body.load_state_dict({name: base.get_tensor(name) for name in body.state_dict()})
    return body


class _TokenStates(nn.Module):
    """The middle layer keeps a token's wording and grammar, and the last its meaning in any language."""

    def __init__(self) -> None:
        super().__init__()
        self.body = base_model(12)

    def forward(self, embeddings: Tensor) -> Tensor:
        types = torch.zeros_like(embeddings[..., 0], dtype=torch.long)
        states = [self.body.embeddings(inputs_embeds=embeddings, token_type_ids=types)]
        for layer in self.body.encoder.layer:
            states.append(layer(states[-1]))
        return torch.cat([states[_MIDDLE], states[-1]], -1)


def export_sentence_encoder(path: Path) -> None:
    model = _TokenStates().eval()
    with tempfile.TemporaryDirectory() as folder:
        full = Path(folder) / "full.onnx"
        export_model(model, {"embeddings": torch.zeros(1, 5, model.body.config.hidden_size)}, {"embeddings": [1]}, full)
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


def export_model(
    model: nn.Module, sample: dict[str, Tensor], varying: dict[str, list[int]], path: Path, fold: bool = True
) -> None:
    """Writes an ONNX file. `varying` has, by input, the axes that may have any length."""
    with warnings.catch_warnings(action="ignore"):
        # The tracing exporter, since the newer one records the paths of source files in the graph.
        inputs = tuple(sample.values())
        torch.onnx.export(
            model,
            inputs,
            path,
            input_names=list(sample),
            dynamic_axes=varying,
            do_constant_folding=fold,
            dynamo=False,
            opset_version=20,
        )
