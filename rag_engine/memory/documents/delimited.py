"""Reads CSV as spreadsheets save it: with any usual separator, blank rows, and a title above the header."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import islice
from statistics import median_high

from rag_engine.errors import BadInput
from rag_engine.size_limits import MAX_DOCUMENT_BYTES
from rag_engine.storage.passages import Block, MarkdownTable, Outline, Prose, table_row, tidy

SEPARATORS = "\t;,|"
SAMPLE_ROWS = 200

_STATED_SEPARATOR = re.compile(r'\A"?sep=(.)"?\n', re.I)


def read_delimited(text: str) -> Outline:
    csv.field_size_limit(MAX_DOCUMENT_BYTES)
    stated = _STATED_SEPARATOR.match(text)
    text = tidy(text[stated.end() :] if stated else text)
    separator = stated[1] if stated else max(SEPARATORS, key=lambda each: _regularity(text, each))
    sample = _sample(text, separator)
    usual = median_high(map(_filled, sample)) if sample else 0
    # The header is the first row that is mostly filled. Its first cell may be blank, above the rows' names.
    first = next((at for at, row in enumerate(sample) if 2 * (1 + _filled(row[1:])) > usual), 0)
    width = max((at + 1 for row in sample for at, cell in enumerate(row) if cell.strip()), default=0)

    reader = csv.reader(
        io.StringIO(_unpadded(text, separator)), delimiter=separator, skipinitialspace=True, strict=True
    )
    rows, lines, line = filter(_filled, reader), list[str](), 0
    try:
        above = [" ".join(" ".join(row).split()) for row in islice(rows, first)]
        for row in rows:
            lines.append(table_row(row if _filled(row[width:]) else row[:width]))
            line = reader.line_num
    except csv.Error as error:
        raise BadInput(f"a quotation mark after line {line} is not closed or not doubled ({error})") from error
    blocks: list[Block] = [Prose("\n".join(above))] if above else []
    return Outline("", [*blocks, MarkdownTable(lines[0], lines[1:])] if lines else [])


def _unpadded(text: str, separator: str) -> str:
    """Without spaces after a closing quotation mark, which the strict reader would refuse."""
    return re.sub(rf'(?<=[^"]") +(?={re.escape(separator)}|$)', "", text, flags=re.M)


def _sample(text: str, separator: str) -> list[list[str]]:
    with suppress(csv.Error):
        rows = csv.reader(io.StringIO(text[:1_000_000]), delimiter=separator, skipinitialspace=True)
        return list(islice(filter(_filled, rows), SAMPLE_ROWS))
    return []


def _regularity(text: str, separator: str) -> tuple[int, int]:
    """How many rows it cuts into the same number of cells, and that number. `csv.Sniffer` fails on a title row."""
    widths = Counter(len(row) for row in _sample(text, separator) if len(row) > 1)
    return max(((rows, width) for width, rows in widths.items()), default=(0, int(separator == ",")))


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)
