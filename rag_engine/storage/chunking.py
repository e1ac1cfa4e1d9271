"""Cuts a document into passages that are small enough for one vector to stand for."""

import re
import unicodedata
from collections.abc import Iterator

CHUNK_CHARS = 600
"""A vector is an average: in a longer passage, a single fact no longer stands out."""
SHORT_CHARS = 120
"""A shorter paragraph, such as a caption or the line before a list, stays with the next one."""
HEADING_CHARS = 160

_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(\S.*)")
_UNDERLINE = re.compile(r"(={3,}|-{3,})")
_FENCE = re.compile(r"\s*(```|~~~)")
_SENTENCE_END = re.compile(r"""[.!?…]["'”’)]?\s|[。！？]""")


def chunks(text: str) -> Iterator[str]:
    """Paragraph by paragraph, each under the Markdown headings that it belongs to."""
    # The same words give the same passages, whether they were typed on macOS or copied from a web page.
    text = unicodedata.normalize("NFC", text).replace("\xa0", " ").replace("\ufeff", "")
    for heading, paragraphs in _sections(text):
        pending = ""
        pieces: list[str] = []
        for paragraph in paragraphs:
            pending = f"{pending}\n\n{paragraph}" if pending else paragraph
            if len(pending) >= SHORT_CHARS:
                pieces += _cut(pending)
                pending = ""
        for piece in filter(None, [*pieces, pending]):
            yield f"{heading}\n{piece}" if heading else piece
        if heading and not paragraphs:
            yield heading


def _sections(text: str) -> Iterator[tuple[str, list[str]]]:
    path: dict[int, str] = {}
    paragraphs: list[str] = []
    for level, block in _blocks(text):
        if not level:
            paragraphs.append(block)
            continue
        # A heading with only subheadings beneath it lives on in theirs.
        if paragraphs or (path and level <= max(path)):
            yield " > ".join(path.values()), paragraphs
        path = {above: title for above, title in path.items() if above < level} | {level: block}
        paragraphs = []
    yield " > ".join(path.values()), paragraphs


def _blocks(text: str) -> Iterator[tuple[int, str]]:
    """Headings with their level, and paragraphs with 0. A block of code is one paragraph."""
    lines: list[str] = []
    in_code = False
    for line in map(str.rstrip, [*text.splitlines(), ""]):
        in_code ^= bool(_FENCE.match(line))
        heading = None if in_code or len(line) > HEADING_CHARS else _HEADING.fullmatch(line)
        if not in_code and len(lines) == 1 and len(lines[0]) <= HEADING_CHARS and _UNDERLINE.fullmatch(line):
            yield 1 if line[0] == "=" else 2, lines.pop().strip()
        elif in_code or (line and not heading):
            lines.append(line)
        else:
            if lines:
                yield 0, "\n".join(lines).strip()
            if heading:
                yield len(heading[1]), heading[2].removesuffix(f" {heading[1]}")
            lines = []
    if lines:
        yield 0, "\n".join(lines).strip()


def _cut(text: str) -> Iterator[str]:
    """At the end of a sentence if there is one, else of a line, else of a word."""
    start = 0
    while len(text) - start > CHUNK_CHARS:
        # The last piece is never left as a scrap.
        low, high = start + SHORT_CHARS, min(start + CHUNK_CHARS, len(text) - SHORT_CHARS)
        sentence = max((match.end() for match in _SENTENCE_END.finditer(text, low, high)), default=0)
        end = sentence or text.rfind("\n", low, high) + 1 or text.rfind(" ", low, high) + 1 or high
        yield text[start:end].strip()
        start = end
    yield text[start:].strip()
