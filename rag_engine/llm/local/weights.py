"""Fetches a local model's files, and converts them once into the cache."""

import hashlib
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import huggingface_hub
from filelock import FileLock
from huggingface_hub.errors import LocalEntryNotFoundError
from huggingface_hub.utils.tqdm import tqdm
from rich.console import Console
from rich.filesize import decimal
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

from rag_engine.llm.local.convert import FORMAT, convert, is_complete
from rag_engine.llm.status import ModelStatus

Report = Callable[[ModelStatus], None]

_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja", "model*.safetensors*")
_LOGGED_STEPS = 10
"""Without a terminal, progress is a line for each tenth."""


def converted_model(name: str, cache_dir: Path, report: Report) -> Path:
    """The folder of the converted model. `name` is a Hugging Face repository or a folder with the same files."""
    folder = Path(name).expanduser()
    target = cache_dir.expanduser() / "models" / f"{_cache_name(name, folder)}-{FORMAT}"
    if target.is_dir():
        return target
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{target}.lock"):
        if not target.is_dir():
            console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
            source = folder if folder.is_dir() else _download(name, console, report)
            report(ModelStatus(name=name, state="preparing", detail="Converting the weights; this happens once"))
            console.print(f"Preparing {name} for this machine, once, in {target}")
            # The folder appears under its name only when whole, so a killed conversion is simply done again.
            partial = Path(f"{target}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            convert(source, partial)
            partial.rename(target)
    return target


def _cache_name(name: str, folder: Path) -> str:
    if not folder.is_dir():
        return re.sub(r"[^\w.-]+", "--", name)
    stamps = [(str(file.resolve()), file.stat().st_mtime_ns) for file in sorted(folder.glob("*.safetensors"))]
    return f"{folder.resolve().name}-{hashlib.sha256(repr(stamps).encode()).hexdigest()[:12]}"


def _download(name: str, console: Console, report: Report) -> Path:
    try:
        cached = Path(huggingface_hub.snapshot_download(name, allow_patterns=list(_FILES), local_files_only=True))
        if is_complete(cached):
            return cached
    except LocalEntryNotFoundError:
        pass
    report(ModelStatus(name=name, state="downloading"))
    files = huggingface_hub.snapshot_download(name, allow_patterns=list(_FILES), dry_run=True, tqdm_class=_bar(None))
    if not any(file.filename.endswith(".safetensors") for file in files):
        raise ValueError("it has no safetensors weights")
    total = sum(file.file_size or 0 for file in files if file.will_download)
    console.print(f"Downloading {name} ({decimal(total)}), once. Set OPENAI_BASE_URL to use a model server instead.")
    columns = TextColumn("Downloading"), BarColumn(), DownloadColumn(), TimeRemainingColumn()
    with Progress(*columns, console=console, redirect_stdout=False, redirect_stderr=False) as progress:
        task, done = progress.add_task(name, total=total), 0

        def advance(size: int) -> None:
            nonlocal done
            before, done = done, min(done + size, total)
            progress.update(task, completed=done)
            report(ModelStatus(name=name, state="downloading", done_bytes=done, total_bytes=total))
            if not console.is_terminal and before * _LOGGED_STEPS // total < done * _LOGGED_STEPS // total:
                console.print(f"  {decimal(done)} of {decimal(total)}")

        bar = _bar(advance if total else None)
        paths = [huggingface_hub.hf_hub_download(name, file.filename, tqdm_class=bar) for file in files]
    return Path(paths[0]).parent


def _bar(advance: Callable[[int], None] | None) -> Any:
    """The hub reports progress only to a tqdm class. This one draws nothing and passes the bytes on."""

    class Bar(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, disable=True)  # type: ignore[no-untyped-call]
            self.update(options.get("initial", 0))

        def update(self, n: float | None = 1) -> None:
            if advance and n:
                advance(int(n))

    return Bar
