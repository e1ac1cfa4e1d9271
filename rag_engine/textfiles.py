"""Reads text files as people really save them."""

import codecs
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from rag_engine.errors import FileError

_MARKS = ((codecs.BOM_UTF32_LE, "utf-32"), (codecs.BOM_UTF16_LE, "utf-16"), (codecs.BOM_UTF16_BE, "utf-16"))


def decode(data: bytes, name: Path | str) -> str:
    """UTF-8, UTF-16 with a byte order mark, or Windows-1252, with every line ending as a newline."""
    marked = [encoding for mark, encoding in _MARKS if data.startswith(mark)]
    for encoding in marked[:1] or ["utf-8-sig", "cp1252"]:
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")
    raise FileError(name, None, "not a text file; save it as UTF-8")


def read_text(path: Path) -> str:
    try:
        return decode(path.read_bytes(), path)
    except OSError as error:
        raise FileError(path, None, error.strerror or "cannot be read") from error


def read_json_lines(path: Path) -> Iterator[tuple[int, Any]]:
    """Each value with its line number. Blank lines are skipped."""
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if record := line.lstrip("\ufeff").strip():
            try:
                yield number, json.loads(record)
            except json.JSONDecodeError as error:
                raise FileError(path, number, f"not valid JSON: {error.msg} at column {error.colno}") from error
            except RecursionError as error:
                raise FileError(path, number, "nested too deeply") from error


def storable(text: str) -> str:
    """The text without what SQL and UTF-8 cannot hold: NUL and lone surrogates."""
    return text.replace("\0", " ").encode(errors="replace").decode()
