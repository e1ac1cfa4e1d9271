"""A character card's picture. Pillow is an extra, so import this module only where it is needed."""

import base64
import io
from collections.abc import Mapping

from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

MAX_PIXELS = 25_000_000
PORTRAIT_SIZE = (320, 480)
"""The portrait is stored in the persona's definition, which every turn reads, so it is kept small."""
PORTRAIT_PREFIX = "data:image/webp;base64,"
BLANK_COLOUR = "#1f5c58"


def shrink(picture: bytes) -> str | None:
    small = io.BytesIO()
    try:
        with Image.open(io.BytesIO(picture), formats=["PNG", "JPEG", "WEBP"]) as image:
            if image.width * image.height > MAX_PIXELS:
                return None
            image.thumbnail(PORTRAIT_SIZE)
            image.convert("RGBA").save(small, "WEBP", quality=80)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError, Image.DecompressionBombWarning):
        return None
    return PORTRAIT_PREFIX + base64.b64encode(small.getvalue()).decode()


def to_png(cards: Mapping[str, bytes], portrait: str | None, name: str) -> bytes:
    text = PngImagePlugin.PngInfo()
    for keyword, card in cards.items():
        text.add_text(keyword, base64.b64encode(card).decode())
    png = io.BytesIO()
    (_open_portrait(portrait or "") or _initial(name)).save(png, "PNG", pnginfo=text)
    return png.getvalue()


def _open_portrait(url: str) -> Image.Image | None:
    """An owner can write anything in `extensions`, so a stored portrait is checked like an uploaded one."""
    try:
        with Image.open(io.BytesIO(base64.b64decode(url.removeprefix(PORTRAIT_PREFIX))), formats=["WEBP"]) as image:
            return image.copy() if image.width * image.height <= MAX_PIXELS else None
    except (OSError, ValueError, Image.DecompressionBombError):
        return None


def _initial(name: str) -> Image.Image:
    image = Image.new("RGB", PORTRAIT_SIZE, BLANK_COLOUR)
    # Pillow's own font has little beyond ASCII.
    letter = next((letter for letter in name if letter.isascii() and letter.isalnum()), "").upper()
    font = ImageFont.load_default(image.width // 2)
    ImageDraw.Draw(image).text((image.width / 2, image.height / 2), letter, fill="white", font=font, anchor="mm")
    return image
