"""The lines of a PDF's page, with what their look says: size, weight and the gaps between columns."""

import ctypes
import math
import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

import pypdfium2 as pdfium
import pypdfium2.raw as raw

COLUMN_GAP = 0.9
"""In font sizes. A space is about a quarter of one."""
MARGIN = 0.05
"""Of the page's height, at its top and its bottom."""

_BOLD = re.compile(rb"bold|black|heavy|cmbx", re.I)
_BROKEN_WORD = re.compile("[\x02\ufffe](.?)")
_UNKNOWN = "\ufffd"


class Line(NamedTuple):
    cells: list[str]
    size: float
    bold: bool
    x: float
    y: float
    in_margin: bool

    @property
    def text(self) -> str:
        return " ".join(self.cells)


def read_lines(page: pdfium.PdfPage) -> list[Line] | None:
    """None if the page's fonts do not say which letters they draw, so that its text would be nonsense."""
    text_page = page.get_textpage()
    characters = "".join(_characters(text_page))
    if characters.count(_UNKNOWN) > 0.3 * len("".join(characters.split())):
        return None
    _, page_bottom, _, page_top = page.get_bbox()
    lines = []
    for line in re.finditer(rf"[^\s{_UNKNOWN}](?:[^\r\n]*[^\s{_UNKNOWN}])?", characters):
        first, last = line.start(), line.end() - 1
        size = min(_size(text_page, first), _size(text_page, last))
        gaps = [
            gap.end()
            for gap in re.compile(r"\s+").finditer(characters, first, last)
            if _box(text_page, gap.end())[0] - _box(text_page, gap.start() - 1)[2] > COLUMN_GAP * size
        ]
        cells = [_cleaned(characters[start:end]) for start, end in zip([first, *gaps], [*gaps, last + 1], strict=True)]
        left, bottom, right, top = _box(text_page, first)
        bold = _is_bold(text_page, first) and _is_bold(text_page, last)
        in_margin = not MARGIN < (bottom - page_bottom) / ((page_top - page_bottom) or 1) < 1 - MARGIN
        lines.append(Line(cells, size, bold, (left + right) / 2, (bottom + top) / 2, in_margin))
    return lines


def _characters(text_page: pdfium.PdfTextPage) -> Iterator[str]:
    """One for each of the page's indexes, which its text as a whole does not promise."""
    for index in range(text_page.count_chars()):
        character = chr(min(raw.FPDFText_GetUnicode(text_page, index), 0x10FFFF))
        unmapped = raw.FPDFText_HasUnicodeMapError(text_page, index) == 1
        undefined = unicodedata.category(character) in ("Co", "Cc") and character not in "\r\n\t\x02"
        yield _UNKNOWN if unmapped or undefined else character


def _cleaned(text: str) -> str:
    joined = _BROKEN_WORD.sub(lambda end: end[1] if end[1].islower() else f"-{end[1]}", text.replace(_UNKNOWN, ""))
    return joined.encode("utf-16", "surrogatepass").decode("utf-16", "ignore").strip()


def _box(text_page: pdfium.PdfTextPage, index: int) -> tuple[float, float, float, float]:
    left, bottom, right, top = text_page.get_charbox(index, loose=True)
    return left, bottom, right, top


def _size(text_page: pdfium.PdfTextPage, index: int) -> float:
    matrix = raw.FS_MATRIX()
    raw.FPDFText_GetMatrix(text_page, index, matrix)
    return round(float(raw.FPDFText_GetFontSize(text_page, index)) * math.hypot(matrix.c, matrix.d) * 2) / 2


def _is_bold(text_page: pdfium.PdfTextPage, index: int) -> bool:
    name = ctypes.create_string_buffer(256)
    raw.FPDFText_GetFontInfo(text_page, index, name, len(name), None)
    return bool(_BOLD.search(name.value))
