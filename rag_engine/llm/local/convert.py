"""Turns a Llama-style model's safetensors into an 8-bit CTranslate2 model, with NumPy alone."""

import json
import math
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import common_spec, transformer_spec
from numpy.typing import NDArray
from tokenizers import Tokenizer

from rag_engine.llm.chat import Json

Floats = NDArray[np.float32]

FORMAT = "int8-v3"
"""Part of the cache folder's name: change it when `convert` writes something else."""
_REQUIRED = ("config.json", "tokenizer.json", "tokenizer_config.json")
_DTYPES = {"BF16": "<u2", "F16": "<f2", "F32": "<f4"}
_WEIGHT_RANGE = 63
"""Seven bits: on x86 without VNNI, the sum of two full 8-bit products overflows."""


def is_complete(source: Path) -> bool:
    index = source / "model.safetensors.index.json"
    shards = set(_read(index)["weight_map"].values()) if index.is_file() else {"model.safetensors"}
    return all((source / name).is_file() for name in (*_REQUIRED, *shards))


def convert(source: Path, target: Path) -> None:
    """Writes the model, its tokenizer and `chat.json` (the chat template and the context window) into `target`."""
    if not is_complete(source):
        raise ValueError(f"it needs {', '.join(_REQUIRED)} and safetensors weights")
    config = _read(source / "config.json")
    if config.get("model_type") != "llama" or config.get("rope_scaling") or config.get("attention_bias"):
        raise ValueError("only plain Llama-style models run locally; serve others and set OPENAI_BASE_URL")
    chat = _chat_format(source, config)
    spec = _spec(config, dict(_tensors(source)))
    tokenizer = Tokenizer.from_file(str(source / "tokenizer.json"))
    spec.register_vocabulary([tokenizer.id_to_token(i) or f"<unused{i}>" for i in range(config["vocab_size"])])
    spec.config.eos_token = spec.config.unk_token = chat["eos_token"]
    spec.config.bos_token = chat["bos_token"] or chat["eos_token"]
    spec.config.layer_norm_epsilon = config["rms_norm_eps"]
    spec.validate()
    spec.optimize()
    spec.save(str(target))
    shutil.copyfile(source / "tokenizer.json", target / "tokenizer.json")
    (target / "chat.json").write_text(json.dumps(chat), encoding="utf-8")


def _read(path: Path) -> Json:
    content: Json = json.loads(path.read_bytes())
    return content


def _chat_format(source: Path, config: Json) -> Json:
    settings, file = _read(source / "tokenizer_config.json"), source / "chat_template.jinja"
    template = file.read_text(encoding="utf-8") if file.is_file() else settings.get("chat_template")
    if not isinstance(template, str):
        raise ValueError("it has no chat template; choose an instruction-tuned model")
    marks = {name: settings.get(name) or "" for name in ("bos_token", "eos_token")}
    tokens = {name: mark["content"] if isinstance(mark, dict) else mark for name, mark in marks.items()}
    return {"template": template, "window": config["max_position_embeddings"], **tokens}


def _tensors(source: Path) -> Iterator[tuple[str, NDArray[Any]]]:
    """Mapped, not read. The safetensors package cannot give NumPy bfloat16, so those stay as their 16 bits."""
    for path in sorted(source.glob("model*.safetensors")):
        data = np.memmap(path, dtype=np.uint8, mode="r")
        start = 8 + int.from_bytes(data[:8].tobytes(), "little")
        for name, entry in json.loads(data[8:start].tobytes()).items():
            if entry.get("dtype") in _DTYPES:
                begin, end = entry["data_offsets"]
                yield name, data[start + begin : start + end].view(_DTYPES[entry["dtype"]]).reshape(entry["shape"])


def _floats(tensor: NDArray[Any]) -> Floats:
    if tensor.dtype != np.uint16:
        return np.array(tensor, dtype=np.float32)
    widened = np.array(tensor, dtype=np.uint32)
    widened <<= 16
    return widened.view(np.float32)


def _cosine_basis(size: int) -> Floats:
    basis = np.cos(np.pi * np.outer(np.arange(size), np.arange(size) + 0.5) / size)
    return np.asarray(basis / np.linalg.norm(basis, axis=1, keepdims=True), dtype=np.float32)


def _rotated(weight: Floats) -> Floats:
    """Each row in another orthonormal basis of the hidden state, which leaves the model's function as it is.

    CTranslate2 quantises each token's activations with one scale. A few channels of the default model are a thousand
    times the rest, which would round to nothing, and on some prompts it then writes nonsense. The rotation spreads
    them over all channels (the idea of QuaRot). It is a Kronecker product, so that applying it is cheap.
    """
    rows, width = weight.shape
    inner = max(factor for factor in range(1, math.isqrt(width) + 1) if width % factor == 0)
    mixed = (weight.reshape(-1, inner) @ _cosine_basis(inner)).reshape(rows, -1, inner)
    return np.asarray(_cosine_basis(width // inner).T @ mixed).reshape(rows, width)


def _reads(layer: Any, tensor: NDArray[Any], norm: NDArray[Any] | None = None) -> None:
    """A matrix whose input is the hidden state. It takes over the norm's gains, which do not commute with rotation."""
    weight = _floats(tensor)
    if norm is not None:
        weight *= _floats(norm)
    _quantise(layer, _rotated(weight))


def _writes(layer: Any, tensor: NDArray[Any]) -> None:
    """A matrix whose output is added to the hidden state."""
    _quantise(layer, _rotated(np.ascontiguousarray(_floats(tensor).T)).T)


def _quantise(layer: Any, weight: Floats) -> None:
    """A matrix at a time, so the model is never in memory as floats."""
    layer.weight_scale = _WEIGHT_RANGE / np.maximum(np.abs(weight).max(axis=1), np.float32(1e-12))
    weight *= layer.weight_scale[:, None]
    layer.weight = np.ascontiguousarray(np.rint(weight, out=weight).astype(np.int8))


def _spec(config: Json, tensors: dict[str, NDArray[Any]]) -> Any:
    heads = config["num_attention_heads"]
    shared_heads = config.get("num_key_value_heads", heads)
    spec = transformer_spec.TransformerDecoderModelSpec.from_config(
        config["num_hidden_layers"],
        heads,
        num_heads_kv=shared_heads if shared_heads != heads else None,
        activation=common_spec.Activation.SWISH,
        ffn_glu=True,
        rms_norm=True,
        rotary_dim=0,
        rotary_interleave=False,
        rotary_base=float((config.get("rope_parameters") or config).get("rope_theta", 10_000)),
    )
    decoder, embeddings = spec.decoder, tensors["model.embed_tokens.weight"]
    decoder.scale_embeddings = False
    decoder.layer_norm.gamma = no_gain = np.ones(config["hidden_size"], dtype=np.float32)
    _reads(decoder.embeddings, embeddings)
    _reads(decoder.projection, tensors.get("lm_head.weight", embeddings), tensors["model.norm.weight"])
    for number, layer in enumerate(decoder.layer):
        prefix = f"model.layers.{number}."
        own = {name.removeprefix(prefix).removesuffix(".weight"): tensor for name, tensor in tensors.items()}
        attention, ffn = layer.self_attention, layer.ffn
        attention.layer_norm.gamma = ffn.layer_norm.gamma = no_gain
        projections = np.concatenate([own[f"self_attn.{part}_proj"] for part in "qkv"])
        _reads(attention.linear[0], projections, own["input_layernorm"])
        _writes(attention.linear[1], own["self_attn.o_proj"])
        _reads(ffn.linear_0, own["mlp.gate_proj"], own["post_attention_layernorm"])
        _reads(ffn.linear_0_noact, own["mlp.up_proj"], own["post_attention_layernorm"])
        _writes(ffn.linear_1, own["mlp.down_proj"])
    return spec
