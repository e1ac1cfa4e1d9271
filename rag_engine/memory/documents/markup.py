"""Reads HTML, and Word documents by way of HTML."""

import io
import zipfile
from collections.abc import Iterator

import mammoth
from bs4 import BeautifulSoup, Tag
from markdownify import MarkdownConverter

from rag_engine.errors import BadInput, TooLarge
from rag_engine.size_limits import MAX_DOCUMENT_BYTES
from rag_engine.storage.passages import Outline, read_markdown, table_row

MAX_SPAN = 1_000

_NOT_CONTENT = (
    "head, script, style, noscript, template, svg, iframe, nav, [role=navigation], [role=contentinfo], "
    "footer:not(main footer, article footer, section footer, blockquote footer), a.headerlink"
)
_WORD_STYLES = "p[style-name='Title'] => h1.title:fresh"
_CONVERTER = MarkdownConverter(
    heading_style="atx",
    bullets="-",
    strip=["a", "img", "b", "strong", "i", "em"],
    escape_asterisks=False,
    escape_underscores=False,
    sup_symbol="^",
)


def read_html(text: str) -> Outline:
    page = BeautifulSoup(text.encode(), "lxml", from_encoding="utf-8")
    return _outline(page, page.select_one("head > title"))


def read_docx(data: bytes) -> Outline:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist() if part.filename.endswith(".xml")) > MAX_DOCUMENT_BYTES:
            raise TooLarge(f"too large: its text unpacks to over {MAX_DOCUMENT_BYTES // 2**20} MB")
    unread = mammoth.images.img_element(lambda _: {})
    html = mammoth.convert_to_html(io.BytesIO(data), style_map=_WORD_STYLES, convert_image=unread).value
    page = BeautifulSoup(f"<body>{html}</body>", "lxml")
    if page.img and not page.get_text(strip=True):
        raise BadInput("scanned: it has pictures and no text; run OCR on it first")
    title = page.select_one("h1.title")
    return _outline(page, title.extract() if title and page.get_text() != title.get_text() else None)


def _outline(page: BeautifulSoup, title: Tag | None) -> Outline:
    name = " ".join(title.get_text().split()) if title else ""
    for tag in page.select(_NOT_CONTENT):
        tag.extract()
    for table in reversed(page.find_all("table")):
        _straighten(table, page)
    main = page.select("main, [role=main]")
    return read_markdown(_CONVERTER.convert_soup(main[0] if len(main) == 1 else page), name)


def _straighten(table: Tag, page: BeautifulSoup) -> None:
    """Puts Markdown in its place, since the converter shifts merged cells. A page's layout becomes paragraphs."""
    parts = [tag for tag in table.select("thead, tbody, tfoot, tr, td, th") if tag.find_parent("table") is table]
    rows = [tag for tag in parts if tag.name == "tr"]
    if table.select_one("p.grid, h1, h2") or all(len(_cells(row)) < 2 for row in rows):
        for tag in (table, *parts):
            tag.name = "div"
        return
    while len(_cells(rows[0])) < 2:
        caption = page.new_tag("p", string=rows.pop(0).extract().get_text(" "))
        table.insert_before(caption)
    lines = [table_row(cells) for cells in _grid(rows) if any(map(str.strip, cells))] or [""]
    if table.caption:
        table.insert_before(page.new_tag("p", string=table.caption.get_text(" ")))
    table.replace_with(page.new_tag("p", attrs={"class": "grid"}, string="\n".join([lines[0], "|---|", *lines[1:]])))


def _grid(rows: list[Tag]) -> Iterator[list[str]]:
    """A merged cell is repeated in each row and column that it spans, or the cells after it would shift."""
    above: dict[int, tuple[str, int]] = {}
    for row in rows:
        placed = {column: (text, left - 1) for column, (text, left) in above.items() if left > 1}
        column = 0
        for cell in _cells(row):
            text = _cell_text(cell)
            for _ in range(_span(cell, "colspan")):
                while column in placed:
                    column += 1
                placed[column] = text, _span(cell, "rowspan")
        above = placed
        yield [placed.get(column, ("", 0))[0] for column in range(max(placed, default=0) + 1)]


def _cells(row: Tag) -> list[Tag]:
    return list(row.find_all(["td", "th"], recursive=False))


def _cell_text(cell: Tag) -> str:
    for part in cell.find_all(["br", "p", "div", "li"]):
        part.insert_before(" ")
    return cell.get_text()


def _span(cell: Tag, name: str) -> int:
    span = str(cell.get(name, "1")).strip()
    return max(1, min(int(span[:5]), MAX_SPAN)) if span.isdecimal() else 1
