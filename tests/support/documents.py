"""Makes PDF and Word files, with the libraries that people make them with."""

import io

import docx
from fpdf import FPDF
from PIL import Image

PARTS = [["Part", "Name", "Price"], *([f"KX-{4400 + n}", f"Bracket number {n}", f"{n + 3}.50"] for n in range(36))]


def new_pdf():
    pdf = FPDF()
    pdf.add_page()
    return pdf


def write(pdf, text, size=11, style=""):
    pdf.set_font("Helvetica", style, size)
    pdf.multi_cell(0, size / 2, text, new_x="LMARGIN", new_y="NEXT")


def add_scan(pdf):
    pdf.image(Image.new("L", (60, 80), 230), 0, 0, pdf.w, pdf.h)


def handbook_pdf(password=None):
    pdf = new_pdf()
    write(pdf, "Staff Handbook", 22, "B")
    write(pdf, "Holidays", 15, "B")
    write(pdf, "Everyone has 28 days of paid leave a year, and books them with a manager two weeks ahead.")
    pdf.add_page()
    write(pdf, "Expenses", 15, "B")
    write(pdf, "Mileage", 11, "B")
    write(pdf, "Driving your own car for work is repaid at 45 pence a mile.")
    if password:
        pdf.set_encryption("owner", password)
    return bytes(pdf.output())


def scanned_pdf():
    add_scan(pdf := new_pdf())
    return bytes(pdf.output())


def word_file(rows=PARTS):
    document = docx.Document()
    document.add_heading("Catalogue", 0)
    document.add_heading("Brackets", 1)
    document.add_paragraph("Prices are in pounds.")
    table = document.add_table(0, len(rows[0]))
    for row in rows:
        for cell, text in zip(table.add_row().cells, row, strict=True):
            cell.text = text
    document.save(saved := io.BytesIO())
    return saved.getvalue()
