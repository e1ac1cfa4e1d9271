"""Steps that browser tests share."""

from playwright.sync_api import expect


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def go(page, name):
    page.get_by_role("link", name=name, exact=True).click()


def message_box(page):
    return page.get_by_role("textbox", name="Message", exact=True)


def replies(page):
    return page.locator("article[aria-label^=Reply]:not([aria-busy])")


def send(page, text):
    message_box(page).fill(text)
    button(page, "Send").click()


def say(page, text):
    expect(message_box(page)).to_be_visible()
    before = replies(page).count()
    send(page, text)
    expect(replies(page)).to_have_count(before + 1)
    return replies(page).last


def answer_dialog(page, action, **fields):
    dialog = page.get_by_role("dialog")
    for name, value in fields.items():
        dialog.get_by_label(name).fill(value)
    button(dialog, action).click()


def upload(page, name, content):
    page.locator("input[type=file]").set_input_files({"name": name, "mimeType": "text/plain", "buffer": content})
