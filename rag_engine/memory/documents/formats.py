"""Tells a file's format, and reads it with that format's reader."""

from pathlib import PurePath

from rag_engine.errors import BadInput, FileError
from rag_engine.extras import needing
from rag_engine.memory.documents.delimited import read_delimited
from rag_engine.storage.passages import Outline, read_markdown
from rag_engine.textfiles import decode

TEXT_SUFFIXES = (".txt", ".text", ".md", ".markdown", ".mdx", ".rst")
RECORD_SUFFIXES = (".jsonl", ".ndjson")
TABLE_SUFFIXES = (".csv", ".tsv")
HTML_SUFFIXES = (".html", ".htm", ".xhtml")
SUFFIXES = (".pdf", ".docx", *HTML_SUFFIXES, *TABLE_SUFFIXES, *TEXT_SUFFIXES, *RECORD_SUFFIXES)

_OFFICE_CONTAINER = b"\xd0\xcf\x11\xe0"


def read_outline(name: str, data: bytes) -> Outline:
    """An unknown suffix is read as text."""
    suffix = PurePath(name).suffix.lower()
    if data.startswith(_OFFICE_CONTAINER) and "EncryptedPackage".encode("utf-16-le") in data:
        raise BadInput("encrypted; save a copy with no password")
    if data.startswith((_OFFICE_CONTAINER, b"{\\rtf")):
        raise BadInput("RTF or an older Office format; save it as DOCX, PDF or CSV")
    if not data:
        return Outline("", [])
    if suffix == ".pdf" or data.startswith(b"%PDF-"):
        with needing("documents", "reading PDF"):
            from rag_engine.memory.documents.pdf import read_pdf

        return read_pdf(data)
    if suffix == ".docx":
        with needing("documents", "reading Word files"):
            from rag_engine.memory.documents.markup import read_docx

        return read_docx(data)
    try:
        text = decode(data, "")
    except FileError as error:
        raise BadInput(str(error).removeprefix(": ")) from error
    if suffix in HTML_SUFFIXES:
        with needing("documents", "reading HTML"):
            from rag_engine.memory.documents.markup import read_html

        return read_html(text)
    return read_delimited(text) if suffix in TABLE_SUFFIXES else read_markdown(text)
