"""Reads a PDF: its text by pdfium, its ruled tables by pdfplumber, and its headings by their look."""

import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

import pdfplumber
import pypdfium2 as pdfium
import pypdfium2.raw as raw
from pdfplumber.page import Page

from rag_engine.errors import BadInput, TooLarge
from rag_engine.memory.documents.pdf_lines import Line, read_lines
from rag_engine.size_limits import MAX_DOCUMENT_PAGES
from rag_engine.storage.passages import (
    SHORT_CHARS,
    Block,
    Heading,
    MarkdownTable,
    Outline,
    Prose,
    table_row,
    tidy,
    title_of,
)

HEADING_SIZE = 1.12
"""Times the size of the body's text."""
USUAL_SIZE = 11.0
STAMP_CHARS = 40
"""A scanned page may carry this much text, such as its number or the scanner's name."""
RULED_SEGMENTS = range(12, 20_000)
"""With fewer strokes a page has no ruled table, and with more it is a drawing."""
MARGIN_LINES = 4
"""The most that a footer and a running head put between two parts of a table."""

_PAGE_NUMBER = re.compile(r"\s*(\d{1,3}|[ivx]{1,5})?\s*")
_NO_TITLE = re.compile(r"untitled|\(?anonymous\)?|about:blank|microsoft \w+ - .*|.*\.\w{2,5}", re.I)

Rows = list[list[str]]


def read_pdf(data: bytes) -> Outline:
    try:
        document = pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        locked = error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY)
        raise BadInput("encrypted; save a copy with no password" if locked else "damaged, or not a PDF") from error
    with document:
        if len(document) > MAX_DOCUMENT_PAGES:
            raise TooLarge(f"too large: over {MAX_DOCUMENT_PAGES:,} pages")
        pages, unread = _read_pages(document, data)
        stated = " ".join(document.get_metadata_value("Title").split())
    if unread and not any(pages):
        raise BadInput(f"{next(iter(unread))}; run OCR on it first")
    blocks = _joined(list(_blocks(pages)))
    warnings = [f"left out page {', '.join(map(str, numbers))} ({cause})" for cause, numbers in unread.items()]
    title = stated if stated and not _NO_TITLE.fullmatch(stated) else title_of(blocks)
    return Outline(title, blocks, warnings)


def _read_pages(document: pdfium.PdfDocument, data: bytes) -> tuple[list[list[Line | Rows]], dict[str, list[int]]]:
    """Each page's lines and tables, and by cause the pages that cannot be read."""
    pages: list[list[Line | Rows]] = []
    unread: dict[str, list[int]] = {}
    drawn: pdfplumber.pdf.PDF | None = None
    for index in range(len(document)):
        page = document[index]
        lines = read_lines(page)
        if lines is None or (sum(len(line.text) for line in lines) < STAMP_CHARS and _is_picture(page)):
            cause = "its fonts do not map to letters" if lines is None else "scanned, with no text"
            unread.setdefault(cause, []).append(index + 1)
            lines = []
        strokes = sum(map(raw.FPDFPath_CountSegments, page.get_objects([raw.FPDF_PAGEOBJ_PATH])))
        items: list[Line | Rows] = [*lines]
        if lines and strokes in RULED_SEGMENTS and not page.get_rotation():
            drawn = drawn or pdfplumber.open(io.BytesIO(data))
            items = _with_ruled_tables(items, drawn.pages[index])
        pages.append(list(_with_open_tables(items)))
        page.close()
    return pages, unread


def _is_picture(page: pdfium.PdfPage) -> bool:
    bounds = (picture.get_bounds() for picture in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in bounds)
    width, height = page.get_size()
    return bool(area > width * height / 2 or (area and not page.get_textpage().count_chars()))


def _with_ruled_tables(items: list[Line | Rows], page: Page) -> list[Line | Rows]:
    """A table takes the place of its lines, but only if it has all their words."""
    for table in page.find_tables():
        rows = [[(cell or "").replace("-\n", "-") for cell in row] for row in table.extract() if any(row)]
        left, top, right, bottom = table.bbox
        inside = {
            at: item
            for at, item in enumerate(items)
            if isinstance(item, Line) and left <= item.x <= right and top <= page.height - item.y <= bottom
        }
        letters = re.sub(r"[\s-]", "", "".join(cell for row in rows for cell in row))
        whole = all(word in letters for line in inside.values() for word in re.split(r"[\s-]", line.text))
        if inside and whole and sum(sum(map(bool, row)) > 1 for row in rows) > len(rows) / 2:
            first = min(inside)
            items = [rows if at == first else item for at, item in enumerate(items) if at == first or at not in inside]
    page.close()
    return items


def _with_open_tables(items: Sequence[Line | Rows]) -> Iterator[Line | Rows]:
    """Three lines or more in a row that all have columns are a table with no rules, unless they are a list."""
    for columned, run in groupby(items, lambda item: isinstance(item, Line) and len(item.cells) > 1):
        group = list(run)
        rows = [line.cells for line in group if columned and isinstance(line, Line)]
        is_list = all(len(row) == 2 and len(row[0].strip("(.)")) < 3 for row in rows)
        yield from [rows] if len(rows) > 2 and not is_list else group


def _blocks(pages: Sequence[Sequence[Line | Rows]]) -> Iterator[Block]:
    lines = [item for items in pages for item in items if isinstance(item, Line)]
    looks = Counter[tuple[float, bool]]()
    for line in lines:
        looks[line.size, line.bold] += 0 if line.in_margin else len(line.text)
    body_size, body_bold = max(looks, key=lambda look: looks[look], default=(0.0, False))
    if len(lines) <= len(pages) < sum(map(len, pages)):
        # All but a title is in tables.
        body_size, body_bold = min(body_size, USUAL_SIZE), False
    repeats = Counter((line.text, round(line.y)) for line in lines)

    def level(item: Line | Rows) -> int:
        """The larger the type, the lower the number. It is 0 for all that is no heading."""
        if not isinstance(item, Line) or repeats[item.text, round(item.y)] > 2 or len(item.cells) > 2:
            return 0
        stressed = item.bold and not body_bold and item.size >= body_size and not item.text.endswith((".", ",", ";"))
        stands_out = (item.size >= HEADING_SIZE * body_size or stressed) and any(map(str.isalpha, item.text))
        return -round(2 * item.size) if stands_out else 0

    for number, every in enumerate(pages, 1):
        # Small print in the margin is a running head or a page number.
        items = (item for item in every if not (isinstance(item, Line) and item.in_margin and item.size < body_size))
        for (rank, is_text), run in groupby(items, lambda item: (level(item), isinstance(item, Line))):
            group = list(run)
            text = tidy("\n".join(item.text for item in group if isinstance(item, Line)))
            if rank and len(text) <= SHORT_CHARS:
                yield Heading(rank, " ".join(text.split()), number)
            elif is_text and not _PAGE_NUMBER.fullmatch(text):
                yield Prose(text, number)
            for rows in (item for item in group if not isinstance(item, Line)):
                header, *rest = (tidy(table_row(row)) for row in rows)
                yield MarkdownTable(header, rest, number)


def _joined(blocks: list[Block]) -> list[Block]:
    """A table that goes on from the page before takes its header from there."""
    last: MarkdownTable | None = None
    between = 0
    for at, block in enumerate(blocks):
        if not isinstance(block, MarkdownTable):
            between += block.text.count("\n") + 1 if isinstance(block, Prose) else MARGIN_LINES + 1
            continue
        follows = last is not None and last.page == (block.page or 0) - 1 and between <= MARGIN_LINES
        if last and follows and last.header != block.header and last.header.count(" | ") == block.header.count(" | "):
            blocks[at] = block = MarkdownTable(last.header, [block.header, *block.rows], block.page)
        last, between = block, 0
    return blocks
