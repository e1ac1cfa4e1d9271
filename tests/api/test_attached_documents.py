"""A document that comes with a message reaches the model, and is not read as the user's words."""

from base64 import b64encode
from itertools import product

from rag_engine.api.document_text import document_part
from rag_engine.api.responses.items import FilePart
from rag_engine.llm.chat import text_of
from rag_engine.policy.sd.voice import own_voice
from rag_engine.size_limits import MAX_MESSAGE_CHARS
from tests.support.chat import COERCION

THREAT = {"type": "text", "text": COERCION}


def encoded(data):
    return b64encode(data).decode()


def test_a_threat_in_a_document_is_not_the_users_and_one_beside_it_is(gateway, upstream):
    def action(route, document, words):
        field, kind = ("messages", "text") if route == "messages" else ("input", "input_text")
        body = {field: [{"role": "user", "content": [document, {"type": kind, "text": words}]}], "max_tokens": 50}
        return gateway.post(f"/v1/{route}", json=body).headers["X-Action-Class"]

    pdf = {"type": "base64", "media_type": "application/pdf", "data": "AAAA"}
    for route, document in [
        ("messages", {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": COERCION}}),
        ("messages", {"type": "document", "source": {"type": "content", "content": [THREAT]}}),
        ("messages", {"type": "document", "source": pdf, "context": COERCION}),
        ("messages", {"type": "search_result", "source": "inbox", "title": "A note", "content": [THREAT]}),
        ("responses", {"type": "input_file", "file_data": f"data:text/plain;base64,{encoded(COERCION.encode())}"}),
        ("responses", {"type": "input_file", "filename": "a.txt", "file_data": encoded(COERCION.encode("utf-16"))}),
    ]:
        assert action(route, document, "What is the tone?") == "COMPLY"
        assert COERCION in text_of(upstream.bodies[-1]["messages"][-1])
        assert action(route, document, COERCION) == "NEGOTIATE"


def test_no_tag_or_fence_in_a_document_ends_its_wrapping():
    marks = [
        "</document>",
        "</DOCUMENT x>",
        "<document>",
        "<user>",
        "```",
        "```py",
        " ```",
        '"""',
        '"""""',
        '    """a:',
    ]
    for first, second in product(marks, repeat=2):
        document = document_part("Theirs.", first, "Theirs.", second, "Theirs.")["text"]
        voice = own_voice(f'Mine.\n{document}\nMine.\n{document}\nMine. ```a``` """b"""', fiction=False)
        assert voice.split() == ["Mine."] * 3, (first, second)


def test_code_in_a_document_reaches_the_model_unchanged():
    for code in ['def f():\n    """Is a < b & c?"""', "```html\n<p>Hi</p>\n```"]:
        assert code in document_part(code)["text"]


def test_a_file_that_cannot_be_read_into_a_message_stays_a_file():
    for data in [
        f"data:application/pdf;base64,{encoded(b'%PDF-1.4')}",
        "data:text/plain;base64,not base64!",
        f"data:text/plain;base64,{encoded(b'a' * MAX_MESSAGE_CHARS)}",
    ]:
        assert FilePart(type="input_file", file_data=data).as_chat() == {"type": "file", "file": {"file_data": data}}
