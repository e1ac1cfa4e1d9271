"""Cuts a document into passages that follow its headings, pages and tables."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from markdown_it import MarkdownIt
from semantic_text_splitter import TextSplitter

PASSAGE_CHARS = 800
"""With the headings and the table's header that a passage starts with."""
SHORT_CHARS = 160
"""The most for a heading, and for a paragraph that stays with what follows it, such as a caption."""

_MARKDOWN = MarkdownIt("zero").enable(["code", "fence", "heading", "hr", "lheading"]).disable(["inline", "text_join"])
_FRONT_MATTER = re.compile(r"\A---\n((?:[\w-]+:.*\n)(?:.+\n){0,50}?)---\n")
_TITLE_FIELD = re.compile(r"^title:(.*)", re.I | re.M)
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[\s|:-]+")
_CELL_EDGE = re.compile(r"(?<!\\)\|")
_WRAPPED_LINE = re.compile(r"(?<=[^\n.!?:])\n(?=[^\W\dA-Z_])")
_SHORT_PARAGRAPH = re.compile(rf"(?:\A|(?<=\n\n))[^\n]{{1,{SHORT_CHARS}}}\n\n")
_INVISIBLE = str.maketrans({"\xa0": " ", "\0": " ", "\ufeff": "", "\xad": "", "\u200b": ""})


class Heading(NamedTuple):
    level: int
    text: str
    page: int | None = None


class Prose(NamedTuple):
    text: str
    page: int | None = None


class MarkdownTable(NamedTuple):
    """Its header and rows are lines of Markdown."""

    header: str
    rows: list[str]
    page: int | None = None


Block = Heading | Prose | MarkdownTable


class DocumentPassage(NamedTuple):
    text: str
    heading: str = ""
    page: int | None = None


class Outline(NamedTuple):
    """A document as every format's reader gives it."""

    title: str
    blocks: list[Block]
    warnings: Sequence[str] = ()


def tidy(text: str) -> str:
    """The same words give the same passages, whether they were typed on macOS or copied from a web page."""
    return unicodedata.normalize("NFC", text).translate(_INVISIBLE)


def table_row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", r"\|") for cell in cells) + " |"


def rows_in(passage: str) -> str:
    """The part below a table's header, if it has one."""
    return passage.partition("\n|---|")[2]


def read_markdown(text: str, title: str = "") -> Outline:
    """Plain text too. With no title given or stated, a top heading or a short first paragraph is the title."""
    text = tidy(text)
    lines = [line.rstrip() for line in text.splitlines()]
    source, blocks = "\n".join([*lines, ""]), list[Block]()
    if front := _FRONT_MATTER.match(source):
        stated = _TITLE_FIELD.search(front[1])
        title = title or (stated[1].strip(" \"'") if stated else "")
        blocks.append(Prose(front[1].strip()))
        source, lines = source[front.end() :], lines[front[0].count("\n") :]
    tokens = _MARKDOWN.parse(source)
    for at, token in enumerate(tokens):
        if token.level or not token.map or token.type == "hr":
            continue
        own = lines[token.map[0] : token.map[1]]
        name = tokens[at + 1].content if token.type == "heading_open" else ""
        if name and len(name) <= SHORT_CHARS and "\n" not in name:
            blocks.append(Heading(int(token.tag[1]), name))
        else:
            blocks += [Prose("\n".join(own))] if token.type == "fence" else _prose_and_table(own)
    return Outline(title or title_of(blocks), blocks)


def title_of(blocks: Sequence[Block]) -> str:
    match blocks[:2]:
        case [Heading(level, text), *_] if sum(isinstance(b, Heading) and b.level <= level for b in blocks) == 1:
            return text
        case [Prose(text), _] if len(text) <= 2 * SHORT_CHARS and "\n" not in text and text[-1] not in ".,:!。":
            return text.strip()
    return ""


def passages(blocks: Iterable[Block]) -> Iterator[DocumentPassage]:
    """Each starts with the headings that it is under, and none spans two sections or pages."""
    for headings, section in _sections(blocks):
        path = [each.text for each in headings]
        heading = " > ".join(path)
        while len(" > ".join(path)) > SHORT_CHARS and len(path) > 1:
            path = path[1:]
        lead = " > ".join(path) + "\n" if path else ""
        for text, page in _section_texts(section, PASSAGE_CHARS - len(lead)):
            yield DocumentPassage(lead + text, heading, page)
        if path and not section:
            yield DocumentPassage(lead.strip(), heading, headings[-1].page)


def split_text(text: str, size: int) -> list[tuple[int, int]]:
    """Where each piece of up to `size` characters starts and ends: at paragraphs, else lines, sentences or words."""
    # The splitter prefers any line's end to a sentence's, so it is shown a copy with the weak breaks made weaker.
    shown = _SHORT_PARAGRAPH.sub(lambda short: short[0][:-2] + " \u2029", _WRAPPED_LINE.sub(" ", text))
    return [(start, start + len(piece)) for start, piece in TextSplitter(size).chunk_indices(shown)]


def _prose_and_table(lines: list[str]) -> Iterator[Block]:
    """The parser's own table rule takes a kilobyte for each cell, and only the rows are needed."""
    rule = next((at for at in range(1, len(lines)) if _TABLE_RULE.fullmatch(lines[at]) and "|" in lines[at - 1]), 0)
    if before := "\n".join(lines[: rule - 1] if rule else lines):
        yield Prose(before)
    if rule:
        header, *rows = (" ".join(line.split()) for line in [lines[rule - 1], *lines[rule + 1 :]])
        yield MarkdownTable(header, rows)


def _sections(blocks: Iterable[Block]) -> Iterator[tuple[list[Heading], list[Prose | MarkdownTable]]]:
    path: dict[int, Heading] = {}
    section: list[Prose | MarkdownTable] = []
    for block in blocks:
        if not isinstance(block, Heading):
            section.append(block)
            continue
        # A heading with only subheadings beneath it lives on in theirs.
        if section or (path and block.level <= max(path)):
            yield [*path.values()], section
        path = {level: above for level, above in path.items() if level < block.level} | {block.level: block}
        section = []
    yield [*path.values()], section


def _section_texts(section: Sequence[Prose | MarkdownTable], room: int) -> Iterator[tuple[str, int | None]]:
    paragraphs: list[str] = []
    for block, following in zip_longest(section, section[1:]):
        if isinstance(block, MarkdownTable):
            yield from ((text, block.page) for text in _table_texts(block, "".join(paragraphs), room))
            paragraphs = []
            continue
        paragraphs.append(block.text)
        same_page = following is not None and following.page == block.page
        if not (same_page and isinstance(following, Prose)):
            caption = [paragraphs.pop()] if same_page and len(block.text) <= SHORT_CHARS else []
            yield from ((text, block.page) for text in _pieces("\n\n".join(paragraphs), room))
            paragraphs = caption


def _table_texts(table: MarkdownTable, caption: str, room: int) -> Iterator[str]:
    """Whole rows under the caption and the header."""
    names = _cells(table.header)
    top = "\n".join(filter(None, [caption, table.header, "|" + "---|" * len(names)]))
    if not table.rows or len(top) > room:
        yield from _pieces(f"{caption}\n{table.header}", room)
    text = top
    for row in table.rows:
        if len(top) + 1 + len(row) > room:
            yield from _long_row(names, _cells(row), room)
        elif len(text) + 1 + len(row) > room:
            yield text
            text = f"{top}\n{row}"
        else:
            text += f"\n{row}"
    if text != top:
        yield text


def _long_row(names: Sequence[str], cells: Sequence[str], room: int) -> Iterator[str]:
    """Each value goes beside its column's name, and each piece starts with the row's first."""
    pairs = zip_longest(names, cells, fillvalue="")
    fields = [f"{name[:SHORT_CHARS]}: {cell}" if name else cell for name, cell in pairs if cell]
    key = "".join(fields[:1])[:SHORT_CHARS]
    for number, piece in enumerate(_pieces("\n".join(fields), room - len(key) - 1)):
        yield f"{key}\n{piece}" if number else piece


def _cells(row: str) -> list[str]:
    return [cell.strip() for cell in _CELL_EDGE.split(row.removeprefix("|").removesuffix("|"))]


def _pieces(text: str, size: int) -> Iterator[str]:
    return (text[start:end] for start, end in split_text(text, size))
