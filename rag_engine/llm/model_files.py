"""Gets a model's files from the hub, and opens ONNX files."""

import os
from pathlib import Path
from typing import Any

from rag_engine.errors import ModelError


def hub_file(repository: str, revision: str, name: str, size: str) -> str:
    """The path of one of a model's files. It is downloaded once; after that no request is made."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import httpx2
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(repository, name, revision=revision), str):
        return cached
    try:
        return hf_hub_download(repository, name, revision=revision)
    except (OSError, httpx2.HTTPError) as error:
        raise ModelError(
            f"cannot download {repository} ({size}, needed once): check the network, or point HF_HOME "
            f"at a cache that has it ({type(error).__name__})"
        ) from error


def open_session(path: Path, threads: int = 1) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    if not path.is_file():
        raise ModelError(f"the weights {path} are missing: install rag-engine again")
    options = onnxruntime.SessionOptions()
    # Spinning threads would starve other turns, and a local chat model.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
