"""Uploading documents, seeing them as sources, and keeping a persona to its collections."""

import pytest
from playwright.sync_api import expect

from tests.support.documents import handbook_pdf, scanned_pdf

pytestmark = pytest.mark.browser


def test_an_upload_is_quoted_with_its_source_until_it_is_removed(client, visit):
    page = visit(client, "#/documents")
    files = {"<b>staff.pdf": handbook_pdf(), "scan.pdf": scanned_pdf()}
    chosen = [{"name": name, "mimeType": "application/pdf", "buffer": data} for name, data in files.items()]
    page.locator("input[type=file]").set_input_files(chosen)
    expect(page.get_by_text("is in: 2 passages added")).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text("Skipped scan.pdf: scanned")

    page.get_by_role("link", name="Chat").click()
    page.get_by_role("textbox").fill("What is the mileage rate?")
    page.keyboard.press("Enter")
    page.get_by_text("Sources (").click()
    expect(page.get_by_text("<b>staff.pdf · Staff Handbook > Expenses > Mileage · page 2")).to_be_visible()

    page.goto(page.url.partition("#")[0] + "#/personas/gentle")
    page.get_by_label("Every collection").uncheck()
    page.get_by_label("docs").check()
    with page.expect_response(lambda response: response.request.method == "PUT") as saved:
        page.get_by_role("button", name="Save").click()
    assert saved.value.json()["definition"]["collections"] == ["docs"]

    page.get_by_role("link", name="Documents").click()
    page.get_by_role("button", name="Remove <b>staff.pdf").click()
    page.get_by_role("button", name="Delete").click()
    expect(page.get_by_text("No files yet")).to_be_visible()
