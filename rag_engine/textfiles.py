"""Reads text files as people really save them."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import chardet

from rag_engine.errors import FileError

_ERAS = chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO
_RARE = ("iso8859-3", "iso8859-4", "iso8859-10", "iso8859-14", "iso8859-15")
"""A short Windows-1252 file is easily taken for one of these."""


def decode(data: bytes, name: Path | str) -> str:
    """The text in whatever encoding it was saved, with every line ending as a newline."""
    data = data.removesuffix(b"\x1a")  # The end-of-file mark of DOS.
    found = chardet.detect(
        data, encoding_era=_ERAS, exclude_encodings=_RARE, max_bytes=len(data) + 1, no_match_encoding=None
    )
    if not (encoding := found["encoding"]):
        raise FileError(name, None, "not a text file; save it as UTF-8")
    try:
        return data.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        raise FileError(name, None, f"not valid {encoding} at byte {error.start}; save it as UTF-8") from error


def read_text(path: Path) -> str:
    try:
        return decode(path.read_bytes(), path)
    except OSError as error:
        raise FileError(path, None, error.strerror or "cannot be read") from error


def read_json_lines(path: Path) -> Iterator[tuple[int, Any]]:
    return json_lines(read_text(path), path)


def json_lines(text: str, path: Path | str) -> Iterator[tuple[int, Any]]:
    """Each value with its line number. Blank lines are skipped."""
    for number, line in enumerate(text.split("\n"), 1):
        if record := line.lstrip("\ufeff").strip():
            try:
                yield number, json.loads(record)
            except json.JSONDecodeError as error:
                raise FileError(path, number, f"not valid JSON: {error.msg} at column {error.colno}") from error
            except RecursionError as error:
                raise FileError(path, number, "nested too deeply") from error


def storable(text: str) -> str:
    """The text without what SQL and UTF-8 cannot hold: NUL and lone surrogates.

    It is called where text comes in: a conversation, a model's reply, a retriever's passages, a plugin's error.
    """
    return text.replace("\0", " ").encode(errors="replace").decode()
