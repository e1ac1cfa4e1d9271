"""Turns text, Markdown and JSON Lines files into documents for a corpus."""

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from rag_engine.errors import FileError, describe
from rag_engine.limits import MAX_BODY_BYTES
from rag_engine.storage.corpus import POLICY_COLLECTIONS, Document, digest, fault_of, passage_text
from rag_engine.textfiles import read_json_lines, read_text

TEXT_SUFFIXES = (".txt", ".text", ".md", ".markdown", ".mdx", ".rst")
RECORD_SUFFIXES = (".jsonl", ".ndjson")
PART_CHARS = 60_000
"""A longer file is sent in parts, so that any size fits in a request and the progress bar moves."""

_KNOWN_FIELDS = ("text", "content", "question", "answer", "id", "metadata", "class", "version", "notes")


@dataclass(frozen=True)
class SourceFile:
    path: Path
    key: str
    """Stands for the file's full path, which hits would otherwise show to every user."""
    documents: list[Document]


def find_files(paths: Iterable[Path]) -> list[Path]:
    """A file that is named counts whatever its suffix. In a folder, the known suffixes count, and nothing hidden."""
    found: list[Path] = []
    for path in paths:
        inside = sorted(_walk(path)) if path.is_dir() else [path]
        if not inside:
            raise FileError(path, None, f"no file here ends in {', '.join(TEXT_SUFFIXES + RECORD_SUFFIXES)}")
        found += inside
    return list({path.resolve(): path for path in found}.values())


def read_file(path: Path, collection: str) -> SourceFile:
    key = digest(str(path.resolve()))
    origin = {"source": os.fsencode(path.name).decode(errors="replace"), "ingested_from": key}
    if path.suffix.lower() in RECORD_SUFFIXES:
        return SourceFile(path, key, _records(path, key, origin, collection))
    if collection in POLICY_COLLECTIONS:
        raise FileError(path, None, f"{collection} takes JSON Lines (.jsonl), one example to a line")
    text = read_text(path)
    if text.startswith(("%PDF-", "{\\rtf")):
        raise FileError(path, None, "not a text file; export it as text or Markdown first")
    parts = [part for part in _parts(text) if part.strip()]
    return SourceFile(
        path, key, [Document(id=f"{key}:{n}", text=part, metadata=dict(origin)) for n, part in enumerate(parts)]
    )


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        wanted = (name for name in names if name.lower().endswith(TEXT_SUFFIXES + RECORD_SUFFIXES))
        yield from (Path(parent, name) for name in wanted if not name.startswith("."))


def _parts(text: str) -> Iterator[str]:
    start = 0
    while len(text) - start > PART_CHARS:
        breaks = (text.rfind(mark, start + PART_CHARS // 2, start + PART_CHARS) for mark in ("\n#", "\n\n", "\n", " "))
        end = next((at for at in breaks if at > 0), start + PART_CHARS)
        yield text[start:end]
        start = end
    yield text[start:]


def _records(path: Path, key: str, origin: dict[str, str], collection: str) -> list[Document]:
    documents: dict[str | None, tuple[int, Document]] = {}
    for line, record in read_json_lines(path):
        try:
            document = _document(record, key, origin)
        except ValidationError as error:
            raise FileError(path, line, describe(error)) from error
        except ValueError as error:
            raise FileError(path, line, str(error)) from error
        if fault := fault_of(document, collection):
            raise FileError(path, line, fault)
        first_line, first = documents.setdefault(document.id, (line, document))
        if first != document:
            raise FileError(path, line, f"its id is already used on line {first_line}")
    return [document for _, document in documents.values()]


def _document(record: Any, key: str, origin: dict[str, str]) -> Document:
    """Fields other than the text and the id become metadata."""
    if isinstance(record, str):
        record = {"text": record}
    if not isinstance(record, dict):
        raise ValueError('each line must be an object such as {"text": "..."}')
    _check_sendable(record)
    fields = {
        known if (known := name.strip().lower()) in _KNOWN_FIELDS else name: value for name, value in record.items()
    }
    if not (text := passage_text(fields)):
        raise ValueError("no text: give `text`, `content`, or `question` and `answer`")
    given_id, nested = fields.pop("id", None), fields.pop("metadata", None) or {}
    if not isinstance(nested, dict):
        raise ValueError("metadata: must be an object")
    rest = {name: value for name, value in fields.items() if name not in ("text", "content")} | nested
    # Ids count within their file: many files number their records from 1.
    identity = digest(key, given_id) if given_id not in (None, "") else digest(key, text, rest)
    named = {} if given_id in (None, "") else {"id": given_id}
    return Document(id=identity, text=text, metadata={**origin, **rest, **named, "ingested_from": key})


def _check_sendable(record: dict[str, Any]) -> None:
    try:
        encoded = json.dumps(record, allow_nan=False, ensure_ascii=False).encode()
    except ValueError as error:
        raise ValueError("holds NaN, an infinity or a lone surrogate, which cannot be stored") from error
    if b"\\u0000" in encoded.replace(b"\\\\", b""):
        raise ValueError("holds NUL, which cannot be stored")
    if len(encoded) > MAX_BODY_BYTES // 2:
        raise ValueError(f"larger than {MAX_BODY_BYTES // 2**21} MB: split the record, or save it as a text file")
