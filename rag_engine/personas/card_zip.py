"""A CHARX file: a zip with `card.json` at its root, and the card's assets beside it."""

import io
import re
import zipfile
import zlib

from pydantic import JsonValue

from rag_engine.errors import BadInput, TooLarge
from rag_engine.extras import needing
from rag_engine.size_limits import MAX_UPLOAD_BYTES

CARD = "card.json"
_EMBEDDED = re.compile(r"embedd?ed://(.+)")
"""The specification spells it with one d."""


def is_charx(file: bytes) -> bool:
    """Some are appended to a JPEG, so that they show as a picture."""
    return file.startswith(b"PK\3\4") or zipfile.is_zipfile(io.BytesIO(file))


def read_card(charx: bytes, limit: int) -> bytes:
    if (card := _member(charx, CARD, limit + 1)) is None:
        raise BadInput(f"this zip has no character card in it: a CHARX file has {CARD} at its root, not in a folder")
    if len(card) > limit:
        raise TooLarge(f"the card in this CHARX file is too large: it unpacks to over {limit >> 20} MB")
    return card


def read_portrait(charx: bytes, assets: JsonValue) -> str | None:
    """A small copy of the main icon, or None if it cannot be shown. The card is good without it."""
    listed = [each for each in (assets if isinstance(assets, list) else []) if isinstance(each, dict)]
    icons = sorted((each for each in listed if each.get("type") == "icon"), key=lambda each: each.get("name") != "main")
    if not (icons and (path := _EMBEDDED.fullmatch(str(icons[0].get("uri"))))):
        return None
    with needing("pictures", "reading a character card's picture"):
        from rag_engine.personas.portraits import shrink

    return shrink(_member(charx, path[1], MAX_UPLOAD_BYTES) or b"")


def _member(charx: bytes, name: str, most: int) -> bytes | None:
    try:
        with zipfile.ZipFile(io.BytesIO(charx)) as archive:
            for member in archive.infolist():
                if member.filename.replace("\\", "/").removeprefix("./").lower() == name.lower():
                    # The other methods are unpacked without regard to how much was asked for.
                    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                        raise BadInput(f"the CHARX file cannot be read: {name} must be stored or deflated")
                    with archive.open(member) as opened:
                        return opened.read(most)
    except (zipfile.BadZipFile, zlib.error, EOFError, OverflowError, RuntimeError, ValueError) as error:
        raise BadInput("the CHARX file is broken: it is cut short, damaged or encrypted") from error
    return None
