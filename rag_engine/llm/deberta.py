"""Writes a DeBERTa-v3 sequence classifier as an ONNX graph, straight from its weights.

The publisher ships safetensors only, and the usual export needs torch. The graph reads one sequence of at most
MAX_TOKENS tokens: up to there DeBERTa's relative positions are plain differences, with no logarithmic buckets.
"""

import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from safetensors.numpy import load_file

MAX_TOKENS = 128

Weights = dict[str, NDArray[Any]]

# Row r of a position table stands for the distance r - MAX_TOKENS. `near` and `far` cut out the rows that n tokens
# need, and `distance[h, i, j]` is the row, within that cut, of i - j.
_GRAPH = """
<ir_version: 9, opset_import: ["": 20]>
classifier (int64[n] tokens) => (float[1, labels] probabilities) {{
    count = Shape(tokens)
    length = Squeeze(count)
    near = Sub(centre, count)
    far = Add(centre, count)
    places = Range(zero, length, one)
    rows = Unsqueeze(places, second_axis)
    differences = Sub(rows, places)
    shifted = Add(differences, length)
    distance = Expand(shifted, per_head)
    reverse = Transpose<perm = [0, 2, 1]>(distance)

    stored = Gather(words, tokens)
    embedded = Cast<to = 1>(stored)
    x0 = LayerNormalization<epsilon = {epsilon}>(embedded, words_gain, words_shift)
    {layers}
    first = Gather(x{depth}, first_row)
    pooled = Gemm(first, pool_w, pool_b)
    active = Gelu(pooled)
    logits = Gemm(active, label_w, label_b)
    probabilities = Softmax(logits)
}}
"""

_LAYER = """
    q_flat{n} = Gemm(x{n}, q{n}_w, q{n}_b)
    k_flat{n} = Gemm(x{n}, k{n}_w, k{n}_b)
    v_flat{n} = Gemm(x{n}, v{n}_w, v{n}_b)
    q_split{n} = Reshape(q_flat{n}, split)
    k_split{n} = Reshape(k_flat{n}, split)
    v_split{n} = Reshape(v_flat{n}, split)
    q{n} = Transpose<perm = [1, 0, 2]>(q_split{n})
    k{n} = Transpose<perm = [1, 0, 2]>(k_split{n})
    v{n} = Transpose<perm = [1, 0, 2]>(v_split{n})
    k_turned{n} = Transpose<perm = [1, 2, 0]>(k_split{n})
    content{n} = MatMul(q{n}, k_turned{n})

    position_k{n} = Slice(k{n}_positions, near, far, last_axis)
    q_by_position{n} = MatMul(q{n}, position_k{n})
    to_position{n} = GatherElements<axis = 2>(q_by_position{n}, distance)
    position_q{n} = Slice(q{n}_positions, near, far, last_axis)
    k_by_position{n} = MatMul(k{n}, position_q{n})
    from_turned{n} = GatherElements<axis = 2>(k_by_position{n}, reverse)
    from_position{n} = Transpose<perm = [0, 2, 1]>(from_turned{n})

    scores{n} = Sum(content{n}, to_position{n}, from_position{n})
    scaled{n} = Mul(scores{n}, scale)
    attention{n} = Softmax(scaled{n})
    mixed{n} = MatMul(attention{n}, v{n})
    by_token{n} = Transpose<perm = [1, 0, 2]>(mixed{n})
    joined{n} = Reshape(by_token{n}, join)
    attended{n} = Gemm(joined{n}, out{n}_w, out{n}_b)
    sum_a{n} = Add(attended{n}, x{n})
    middle{n} = LayerNormalization<epsilon = {epsilon}>(sum_a{n}, out{n}_gain, out{n}_shift)

    wide{n} = Gemm(middle{n}, up{n}_w, up{n}_b)
    active{n} = Gelu(wide{n})
    narrow{n} = Gemm(active{n}, down{n}_w, down{n}_b)
    sum_b{n} = Add(narrow{n}, middle{n})
    x{following} = LayerNormalization<epsilon = {epsilon}>(sum_b{n}, down{n}_gain, down{n}_shift)
"""


def write_graph(source: Path, target: Path) -> None:
    """Converts the model in the folder `source`, which has its config.json and model.safetensors."""
    config = json.loads((source / "config.json").read_text(encoding="utf-8"))
    depth, epsilon = config["num_hidden_layers"], f"{config['layer_norm_eps']:.12f}"
    layers = "".join(_LAYER.format(n=n, following=n + 1, epsilon=epsilon) for n in range(depth))
    model = onnx.parser.parse_model(_GRAPH.format(layers=layers, depth=depth, epsilon=epsilon))
    constants = _constants(load_file(source / "model.safetensors"), config)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in constants.items())
    target.write_bytes(model.SerializeToString())


def _constants(weights: Weights, config: dict[str, Any]) -> Weights:
    heads = config["num_attention_heads"]
    width = config["hidden_size"] // heads
    constants: Weights = {
        "zero": np.array(0, np.int64),
        "one": np.array(1, np.int64),
        "first_row": np.array([0], np.int64),
        "second_axis": np.array([1], np.int64),
        "last_axis": np.array([2], np.int64),
        "centre": np.array([MAX_TOKENS], np.int64),
        "per_head": np.array([heads, 1, 1], np.int64),
        "split": np.array([0, heads, width], np.int64),
        "join": np.array([0, -1], np.int64),
        "scale": np.array(1 / math.sqrt(3 * width), np.float32),  # Three terms are summed, hence the 3.
        "words": weights["deberta.embeddings.word_embeddings.weight"].astype(np.float16),
    }

    def dense(name: str, key: str) -> None:
        constants[f"{name}_w"], constants[f"{name}_b"] = weights[f"{key}.weight"].T, weights[f"{key}.bias"]

    def norm(name: str, key: str) -> None:
        constants[f"{name}_gain"] = weights[f"{key}.LayerNorm.weight"]
        constants[f"{name}_shift"] = weights[f"{key}.LayerNorm.bias"]

    norm("words", "deberta.embeddings")
    dense("pool", "pooler.dense")
    dense("label", "classifier")
    positions = _positions(weights, config)
    for n in range(config["num_hidden_layers"]):
        layer = f"deberta.encoder.layer.{n}"
        for name, key in (("q", "query"), ("k", "key"), ("v", "value")):
            dense(f"{name}{n}", f"{layer}.attention.self.{key}_proj")
        dense(f"up{n}", f"{layer}.intermediate.dense")
        for name, key in (("out", "attention.output"), ("down", "output")):
            dense(f"{name}{n}", f"{layer}.{key}.dense")
            norm(f"{name}{n}", f"{layer}.{key}")
        for name in (f"q{n}", f"k{n}"):
            projected = positions @ constants[f"{name}_w"] + constants[f"{name}_b"]
            constants[f"{name}_positions"] = projected.reshape(-1, heads, width).transpose(1, 2, 0)
    return constants


def _positions(weights: Weights, config: dict[str, Any]) -> NDArray[Any]:
    """The normalised embeddings of the distances from -MAX_TOKENS up. They do not depend on the input."""
    centre = config["position_buckets"]
    rows = weights["deberta.encoder.rel_embeddings.weight"][centre - MAX_TOKENS : centre + MAX_TOKENS]
    spread = np.sqrt(rows.var(axis=1, keepdims=True) + config["layer_norm_eps"])
    standard = (rows - rows.mean(axis=1, keepdims=True)) / spread
    return np.asarray(
        standard * weights["deberta.encoder.LayerNorm.weight"] + weights["deberta.encoder.LayerNorm.bias"]
    )
