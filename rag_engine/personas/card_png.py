"""The PNG around a character card: its text chunks, and its picture.

Chunks are walked here because Pillow decodes the whole picture to reach text that follows it, and caps compressed text
below the size of real cards.
"""

import base64
import binascii
import struct
import zlib
from collections.abc import Iterator, Mapping

from rag_engine.errors import BadInput, TooLarge
from rag_engine.extras import needing

SIGNATURE = b"\x89PNG\r\n\x1a\n"
KEYWORDS = (b"ccv3", b"chara")
"""In order of precedence."""
TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
PICTURE_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
MAX_CHUNKS = 100_000


def read_card(png: bytes, limit: int) -> bytes:
    """The card's JSON. Compressed text is unpacked only as far as a card of `limit` bytes can need."""
    found = {}
    for kind, body, whole in _chunks(png):
        if kind in TEXT_CHUNKS:
            keyword, _, rest = body.partition(b"\0")
            # An editor that appends its card and leaves the old one in place means the last.
            found[keyword.lower()] = (kind, rest, whole == _pack(kind, body))
    cards = [found[keyword] for keyword in KEYWORDS if keyword in found]
    if not cards:
        raise BadInput("this PNG has no character card in it: it has no `chara` or `ccv3` text chunk")
    kind, rest, intact = cards[0]
    if not intact:
        raise BadInput("the PNG is broken: the card in it fails its checksum")
    text = b"".join(_text(kind, rest, 2 * limit).split()).rstrip(b"=")
    try:
        return base64.b64decode(text + b"=" * (-len(text) % 4), b"-_", validate=True)
    except binascii.Error as error:
        raise BadInput("the card in this PNG is broken: it is not valid base64") from error


def read_portrait(png: bytes) -> str | None:
    """A small copy of the picture as a data URL, or None if it cannot be shown. The card is good without it."""
    with needing("pictures", "reading a character card's picture"):
        from rag_engine.personas.portraits import shrink

    return shrink(SIGNATURE + b"".join(whole for kind, _, whole in _chunks(png) if kind in PICTURE_CHUNKS))


def write(cards: Mapping[str, bytes], portrait: str | None, name: str) -> bytes:
    """A PNG with each card under its keyword. Its picture is the portrait, or else the name's initial."""
    with needing("pictures", "writing a character card as PNG"):
        from rag_engine.personas.portraits import to_png

    return to_png(cards, portrait, name)


def _chunks(png: bytes) -> Iterator[tuple[bytes, bytes, bytes]]:
    """Each chunk's type, its body, and its bytes as they stand in the file."""
    start = len(SIGNATURE)
    for _ in range(MAX_CHUNKS):
        end = start + 12 + int.from_bytes(png[start : start + 4])
        if end > len(png):
            raise BadInput("the PNG is broken: it is cut short")
        kind = png[start + 4 : start + 8]
        yield kind, png[start + 8 : end - 4], png[start:end]
        if kind == b"IEND":
            return
        start = end
    raise BadInput(f"the PNG is broken: it has no end within {MAX_CHUNKS:,} chunks")


def _pack(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def _text(kind: bytes, rest: bytes, limit: int) -> bytes:
    """The text of a chunk, from what follows its keyword."""
    if kind == b"tEXt":
        return rest
    if kind == b"zTXt":
        return _inflate(rest[1:], limit)
    # iTXt has a compression flag and method, then a language and a translated keyword.
    text = rest[2:].split(b"\0", 2)[-1]
    return _inflate(text, limit) if rest.startswith(b"\1") else text


def _inflate(packed: bytes, limit: int) -> bytes:
    inflater = zlib.decompressobj()
    try:
        text = inflater.decompress(packed, limit)
    except zlib.error as error:
        raise BadInput("the card in this PNG is broken: it cannot be decompressed") from error
    if len(text) == limit:
        raise TooLarge(f"the card in this PNG is too large: it unpacks to over {limit >> 20} MB")
    return text
