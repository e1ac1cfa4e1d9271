"""Reads a text file that came in a request. A chat completion's file part is for PDFs."""

from base64 import b64decode
from mimetypes import guess_type

from rag_engine.errors import FileError
from rag_engine.size_limits import MAX_MESSAGE_CHARS
from rag_engine.textfiles import decode

_TEXT_SUBTYPES = ("json", "xml", "yaml", "toml", "javascript", "sql", "x-sh")
_ROOM_FOR_THE_MESSAGE = 16_000


def text_of_file(file_data: str, filename: str) -> str | None:
    """`file_data` is base64, bare or in a data URL. None if it is not text, or is too long to be part of a message."""
    header, _, encoded = file_data.rpartition(",")
    media_type = header.lower().removeprefix("data:").partition(";")[0]
    if media_type in ("", "application/octet-stream"):
        media_type = guess_type(filename)[0] or ""
    if not (media_type.startswith("text/") or media_type.endswith(_TEXT_SUBTYPES)):
        return None
    try:
        data = b64decode("".join(encoded.split()), validate=True)
        return _decoded(data) if len(data) <= MAX_MESSAGE_CHARS - _ROOM_FOR_THE_MESSAGE else None
    except (ValueError, FileError):
        return None


def _decoded(data: bytes) -> str:
    """Detecting an encoding is slow, and a conversation's files are read again with each request."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return decode(data, "file_data")
