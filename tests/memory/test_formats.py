"""Each format becomes passages that follow its structure, or is refused with the cause."""

import io
import sys
import zipfile
import zlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rag_engine.errors import BadInput, FileError, TooLarge
from rag_engine.memory.documents.extraction import read_file
from rag_engine.memory.documents.worker import answer
from rag_engine.storage.passages import PASSAGE_CHARS, passages, read_markdown
from rag_engine.textfiles import decode
from tests.support.documents import PARTS, add_scan, handbook_pdf, new_pdf, scanned_pdf, word_file, write

LINES = ["| " + " | ".join(row) + " |" for row in PARTS]


def read(name, data):
    found, _ = read_file(name, data.encode() if isinstance(data, str) else data, "key", "docs")
    return [point.payload for point in found]


def texts(name, data):
    return [payload["text"] for payload in read(name, data)]


def pdf_table(borders):
    write(pdf := new_pdf(), "Brackets", 16, "B")
    pdf.set_font(size=10, style="")
    with pdf.table(PARTS, borders_layout=borders, repeat_headings=0, line_height=10):
        pass
    return bytes(pdf.output())


def html_table(rows):
    return "<table>" + "".join("<tr>" + "".join(f"<td>{cell}" for cell in row) for row in rows) + "</table>"


def raw_pdf(content, font=b"/Subtype/Type1/BaseFont/Helvetica"):
    return (
        b"%%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
        b"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Contents 4 0 R"
        b"/Resources<</Font<</F<</Type/Font%s>>>>>>>>endobj\n"
        b"4 0 obj<</Filter/FlateDecode/Length %d>>stream\n%s\nendstream endobj\ntrailer<</Root 1 0 R>>"
    ) % (font, len(content), content)


def test_a_pdf_gives_each_passage_its_title_heading_and_page():
    assert [(each["title"], each["heading"], each["page"]) for each in read("h.pdf", handbook_pdf())] == [
        ("Staff Handbook", "Staff Handbook > Holidays", 1),
        ("Staff Handbook", "Staff Handbook > Expenses > Mileage", 2),
    ]


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("a.md", lambda: "\n".join(["# Brackets", LINES[0], "|:--|---|--:|", *LINES[1:]])),
        ("a.csv", lambda: "\n".join(map(",".join, PARTS))),
        ("a.html", lambda: html_table(PARTS)),
        ("a.docx", word_file),
        ("ruled.pdf", lambda: pdf_table("ALL")),
        ("open.pdf", lambda: pdf_table("NONE")),
    ],
)
def test_every_row_of_a_table_is_whole_and_under_its_header(name, make):
    found = texts(name, make())
    assert len(found) > 1
    assert [line for text in found for line in text.partition(f"{LINES[0]}\n|---|---|---|\n")[2].split("\n")] == LINES[
        1:
    ]


def test_a_wrapped_cell_of_a_ruled_pdf_table_stays_in_its_row():
    write(pdf := new_pdf(), "These are the rooms that can be hired by the day.")
    with pdf.table([["Room", "Notes", "Seats"], ["Harbour", long := "Faces the sea and the old pier. " * 3, "40"]]):
        pass
    assert texts("a.pdf", bytes(pdf.output()))[0].endswith(f"| Harbour | {long}| 40 |")


def test_a_row_too_long_for_a_passage_keeps_its_columns_names_and_its_key():
    found = texts("a.csv", f"Part,Story,Price\nKX-1,{'It was made long ago. ' * 80},9\n")
    assert len(found) > 1
    assert all(text.startswith("Part: KX-1") and len(text) <= PASSAGE_CHARS for text in found)
    assert found[-1].endswith("Price: 9")


def test_a_word_file_has_its_title_and_headings():
    assert {(each["title"], each["heading"]) for each in read("a.docx", word_file())} == {("Catalogue", "Brackets")}


def test_a_web_page_loses_its_furniture_and_its_merged_cells_shift_nothing():
    page = """<title>Rooms</title><style>p {}</style><nav>Home</nav><script>track()</script>
        <table><tr><td><h2>Hire &amp; prices</h2><p>Ask for <a href="/x">room_2</a>.</p>
        <table><tr><th colspan=3>Rates</tr><tr><th>Floor<th>Room<th>Seats
        <tr><td rowspan=2>First<td>Harbour<td>40<tr><td>A|B<td>12</table></table><footer>Legal</footer>"""
    assert {each["title"] for each in read("a.HTM", page)} == {"Rooms"}
    assert texts("a.HTM", page) == [
        "Hire & prices\nAsk for room_2.",
        "Hire & prices\nRates\n| Floor | Room | Seats |\n|---|---|---|\n"
        "| First | Harbour | 40 |\n| First | A\\|B | 12 |",
    ]


@pytest.mark.parametrize(
    "saved",
    [
        'Name;Price\r\n\r\nCrème brûlée;4,50 €\r\n;\r\n"Café, large";3\r\n'.encode("cp1252"),
        "Name\tPrice\t\nCrème brûlée\t4,50 €\t\nCafé, large\t3\t\n".encode("utf-16"),
        'sep=,\nName, Price\n"Crème brûlée" , "4,50 €"\n"Café,\nlarge",3'.encode("utf-8-sig"),
    ],
)
def test_a_table_as_spreadsheets_save_it_reads_like_a_clean_one(saved):
    assert texts("a.csv", saved) == ["| Name | Price |\n|---|---|\n| Crème brûlée | 4,50 € |\n| Café, large | 3 |"]


def test_a_title_above_the_header_is_no_header():
    assert texts("a.csv", "Menu, 2026;\n\nName;Price\nTea;2\n") == [
        "Menu, 2026\n| Name | Price |\n|---|---|\n| Tea | 2 |"
    ]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "It’s £40 at the café – “no refunds”."),
        ("utf-16", "café"),
        ("cp1251", "Магазин открыт с девяти до шести."),
        ("koi8-r", "Магазин открыт с девяти до шести."),
        ("gbk", "商店九点开门，六点关门。"),
        ("big5", "商店九點開門，六點關門。"),
        ("cp1250", "Sklep jest otwarty od dziewiątej. Zwrot możliwy w ciągu 30 dni."),
        ("iso8859-2", "Sklep jest otwarty od dziewiątej. Zwrot możliwy w ciągu 30 dni."),
    ],
)
def test_legacy_encodings_are_read_rightly(encoding, text):
    assert decode(text.encode(encoding), "a.txt") == text


def test_the_encoding_is_told_from_the_whole_file():
    assert decode(b"plain words " * 30_000 + "café".encode(), "a.txt").endswith("café")


UNMAPPED_FONT = (
    b"/Subtype/Type0/BaseFont/X/Encoding/Identity-H/DescendantFonts[<</Type/Font/Subtype/CIDFontType2/BaseFont/X"
    b"/CIDSystemInfo<</Registry(Adobe)/Ordering(Identity)/Supplement 0>>>>]"
)


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a.pdf", scanned_pdf, "scanned"),
        ("a.pdf", lambda: handbook_pdf("secret"), "encrypted"),
        ("a.pdf", lambda: handbook_pdf()[:300], "damaged"),
        ("a.pdf", lambda: raw_pdf(zlib.compress(b"BT/F 12 Tf 9 9 Td<0037004b0048>Tj ET"), UNMAPPED_FONT), "its fonts"),
        ("a.docx", lambda: b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "encrypted"),
        ("a.docx", lambda: b"\xd0\xcf\x11\xe0 old", "RTF or an older Office format"),
        ("a.docx", lambda: b"words", "damaged"),
        ("a.txt", lambda: bytes(range(256)), "not a text file"),
        ("a.csv", lambda: b'a,b\n1,2\n3,"4\n5,6\n', "a quotation mark after line 2"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(name, make, cause):
    with pytest.raises(FileError, match=f"^{name}: {cause}"):
        read(name, make())


def test_a_scanned_page_among_others_is_named():
    write(pdf := new_pdf(), "The first page has real text.")
    pdf.add_page()
    add_scan(pdf)
    found, warnings = read_file("a.pdf", bytes(pdf.output()), "key", "docs")
    assert (len(found), warnings) == (1, ["a.pdf: left out page 2 (scanned, with no text)"])


def test_small_files_that_unpack_into_huge_ones_are_stopped_and_the_next_is_read():
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("word/document.xml", b" " * 51 * 2**20)
    packer = zlib.compressobj()
    first, block = (packer.compress(b" " * 2**22) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    for name, data in (("a.docx", packed.getvalue()), ("a.pdf", raw_pdf(first + block * 400))):
        with pytest.raises(TooLarge, match="too large"):
            read(name, data)
    assert texts("a.txt", "Still here.") == ["Still here."]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "rag_engine.memory.documents.pdf", None)
    assert "the `documents` extra" in answer("a.pdf", b"%PDF-1.7")["refused"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{broken", "not valid JSON"),
        ("[1]", "each line must be an object"),
        ('{"title": "x"}', "no text"),
        ('{"text": "x", "n": NaN}', "holds NaN"),
        ('{"text": "x\\u0000"}', "holds NUL"),
        ('{"text": "other", "id": 1}', "its id is already used on line 1"),
    ],
)
def test_a_bad_record_is_named_by_file_and_line(line, cause):
    with pytest.raises(BadInput, match=rf"a\.jsonl:3: {cause}"):
        read("a.jsonl", f'{{"text": "fine", "id": 1}}\n\n{line}\n')


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_records_saved_on_windows_read_like_clean_ones(encoding):
    saved = '\r\n{"Text": "café", "ID": 1}\r\n\r\n'.encode(encoding)
    assert read("a.jsonl", saved) == read("a.jsonl", '{"text": "café", "id": 1}\n')


def test_front_matter_and_a_comment_in_code_are_no_headings():
    outline = read_markdown("---\ntitle: Guide\n---\nSetup\n=====\n\n```\n# install\n\nmake\n```")
    assert outline.title == "Guide"
    assert [each.text for each in passages(outline.blocks)] == ["title: Guide", "Setup\n```\n# install\n\nmake\n```"]


def test_wrapped_text_is_cut_at_a_sentence_and_not_at_a_line():
    found = passages(read_markdown("One sentence that runs\nover two lines. " * 60).blocks)
    assert all(each.text.endswith("lines.") for each in found)


@given(st.lists(st.sampled_from(["word ", "End. ", "\n", "\n\n", "x" * 900, "日本語。", "some more words " * 9])))
def test_passages_are_bounded_and_lose_no_text(parts):
    text = "".join(parts)
    pieces = [each.text for each in passages(read_markdown(text).blocks)]
    assert all(0 < len(piece) <= PASSAGE_CHARS for piece in pieces)
    assert "".join("".join(pieces).split()) == "".join(text.split())
