"""Reads JSON Lines: one document to a line."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from rag_engine.errors import FileError, TooLarge, describe
from rag_engine.memory.documents.worker import TOO_MANY
from rag_engine.size_limits import MAX_BODY_BYTES, MAX_DOCUMENT_PASSAGES
from rag_engine.storage.corpus import Document, digest, document_points, fault_of, passage_text
from rag_engine.storage.index import Point
from rag_engine.textfiles import decode, json_lines

_KNOWN_FIELDS = ("text", "content", "question", "answer", "id", "title", "metadata", "class", "version", "notes")


def read_records(name: str, data: bytes, origin: Mapping[str, str], collection: str) -> list[Point]:
    seen: dict[str | None, tuple[int, str]] = {}
    found: list[Point] = []
    for line, record in json_lines(decode(data, name), name):
        try:
            document = _document(record, origin)
        except ValidationError as error:
            raise FileError(name, line, describe(error)) from error
        except ValueError as error:
            raise FileError(name, line, str(error)) from error
        if fault := fault_of(document, collection):
            raise FileError(name, line, fault)
        content = digest(document.text, document.metadata)
        first_line, first = seen.setdefault(document.id, (line, content))
        if first != content:
            raise FileError(name, line, f"its id is already used on line {first_line}")
        if first_line == line:
            found += document_points(document, collection)[1]
        if len(found) > MAX_DOCUMENT_PASSAGES:
            raise TooLarge(f"{name}: {TOO_MANY}")
    return found


def _document(record: Any, origin: Mapping[str, str]) -> Document:
    """Fields other than the text and the id become metadata."""
    key = origin["ingested_from"]
    if isinstance(record, str):
        record = {"text": record}
    if not isinstance(record, dict):
        raise ValueError('each line must be an object such as {"text": "..."}')
    _check_storable(record)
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


def _check_storable(record: dict[str, Any]) -> None:
    try:
        encoded = json.dumps(record, allow_nan=False, ensure_ascii=False).encode()
    except ValueError as error:
        raise ValueError("holds NaN, an infinity or a lone surrogate, which cannot be stored") from error
    if b"\\u0000" in encoded.replace(b"\\\\", b""):
        raise ValueError("holds NUL, which cannot be stored")
    if len(encoded) > MAX_BODY_BYTES // 2:
        raise ValueError(f"larger than {MAX_BODY_BYTES // 2**21} MB: split the record, or save it as a text file")
