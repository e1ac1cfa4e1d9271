import json
import re

import pytest

from rag_engine.personas.card_format import read_card
from rag_engine.personas.card_macros import expand
from rag_engine.personas.card_play import played_card, stage
from rag_engine.personas.character_cards import to_card, to_persona
from rag_engine.policy.schemas import Message, Scope
from tests.support.cards import DATA, v2

OPENING = "*Maren Øst opens the door an inch.* State your business."


def persona_with(**fields):
    return to_persona(read_card(v2(**fields)), Scope(user_id="ada"))


def staged(persona, *said):
    roles = (["assistant", "user"] * len(said))[-len(said) :]
    messages = [Message(role=role, content=text) for role, text in zip(roles, said, strict=True)]
    return stage(persona, played_card(persona), messages, len(said) // 2, None, "thread")


def lore(entries, *said, **book):
    """The capitals that entries have as their content."""
    sheet = staged(persona_with(character_book={"entries": entries, **book}), *said).sheet
    assert "@@" not in sheet
    assert "{{" not in sheet
    return "".join(re.findall(r"\[([A-Z])", sheet))


@pytest.mark.parametrize(
    ("entry", "said", "applies"),
    [
        ({"constant": True}, ["Hello."], True),
        ({"constant": True, "enabled": False}, ["Hello."], False),
        ({"keys": ["cellar"]}, ["Show me the Cellar."], True),
        ({"keys": ["cellar", ""]}, ["Hello."], False),
        ({"keys": "attic, cellar"}, ["The cellar?"], True),
        ({"keys": ["灯台"]}, ["この灯台は古い"], True),
        ({"keys": ["{{char}}"]}, ["Maren Øst?"], True),
        ({"keys": ["business"]}, ["The greeting has the key."], True),
        ({"keys": ["cellar"]}, ["Hello.", "Mind the cellar.", "Why?"], True),
        ({"keys": ["cellar"]}, ["The cellar?", "No.", "Why?"], False),
        ({"keys": ["Cellar"], "case_sensitive": True}, ["The cellar?"], False),
        ({"keys": ["cellar"], "selective": True, "secondary_keys": ["key"]}, ["The cellar?"], False),
        ({"keys": ["cellar"], "selective": True, "secondary_keys": ["key"]}, ["The cellar key?"], True),
        ({"keys": ["cellar"], "selective": True, "secondary_keys": []}, ["The cellar?"], True),
        ({"keys": ["cellar"], "secondary_keys": ["key"]}, ["The cellar?"], True),
        ({"keys": ["cel+ar"]}, ["The cellar?"], False),
        ({"keys": ["cel+ar"], "use_regex": True}, ["The CELLAR?"], True),
        ({"keys": ["/cel+ar/gi"], "use_regex": True, "case_sensitive": True}, ["The CELLAR?"], True),
        ({"keys": ["oil (lamp"], "use_regex": True}, ["Oil (lamp oil)"], True),
        ({"keys": ["(a+)+$"], "use_regex": True}, ["a" * 5000 + "!"], False),
        ({"content": "@@activate\r\n@@dont_activate\r\n[A]"}, ["Hello."], True),
        ({"content": "@@dont_activate\n[A]", "constant": True}, ["Hello."], False),
        ({"content": "@@unknown 4\n@@@activate\n[A]"}, ["Hello."], True),
        ({"content": "@@scan_depth 1\n@@@activate\n[A]"}, ["Hello."], False),
        ({"content": "@@scan_depth 3\n[A]", "keys": ["cellar"]}, ["The cellar?", "No.", "Why?"], True),
        ({"content": "@@activate_only_after 2\n[A]", "constant": True}, ["Hello."], False),
        ({"content": "@@activate_only_after 2\n[A]", "constant": True}, ["Hello.", "No.", "Why?"], True),
        ({"content": "@@activate_only_every 2\n[A]", "constant": True}, ["Hello."], False),
        ({"content": "@@exclude_keys wine,ale\n[A]", "keys": ["cellar"]}, ["The ale cellar?"], False),
        ({"content": "@@additional_keys wine\n[A]", "keys": ["cellar"]}, ["The ale cellar?"], False),
        ({"content": "@@keep_activate_after_match\n[A]", "keys": ["cellar"]}, ["The cellar?", "No.", "Why?"], True),
        ({"content": "@@dont_activate_after_match\n[A]", "keys": ["cellar"]}, ["Hello.", "No.", "The cellar?"], True),
        ({"content": "@@dont_activate_after_match\n[A]", "keys": ["cellar"]}, ["Cellar?", "No.", "Cellar!"], False),
    ],
)
def test_when_an_entry_applies(entry, said, applies):
    assert lore([{"content": "[A]"} | entry], *said, scan_depth=2) == "A" * applies


def test_entries_come_in_their_order_and_the_lowest_priority_gives_way_to_the_budget():
    entries = [
        {"content": f"[{name}] is a fact.", "constant": True, "insertion_order": order, "priority": priority}
        for name, order, priority in [("C", 30, 9), ("A", 10, 5), ("B", 20, 1)]
    ]
    assert lore(entries, "Hello.") == "ABC"
    assert lore(entries, "Hello.", token_budget=8) == "AC"
    assert lore(entries, "Hello.", token_budget=4) == "C"


def test_entries_call_up_entries_by_text_and_hidden_keys_only_if_the_book_is_recursive():
    entries = [
        {"keys": ["cellar"], "content": "[A] has a tunnel.{{hidden_key:smuggler}}{{comment:ghost}}"},
        {"keys": ["tunnel"], "content": "[B] leads to the cellar."},
        {"keys": ["smuggler"], "content": "[C]"},
        {"keys": ["ghost"], "content": "[D]"},
    ]
    assert lore(entries, "The cellar?") == "A"
    assert lore(entries, "The cellar?", recursive_scanning=True) == "ABC"


def test_lore_stands_before_or_after_the_sheet():
    entries = [{"content": side, "constant": True, "position": side} for side in ("after_char", "before_char")]
    sheet = staged(persona_with(character_book={"entries": entries}), "Hello.").sheet
    assert sheet.index("before_char") < sheet.index("keeps the lighthouse") < sheet.index("after_char")


def test_macros_expand():
    def results(text, conversations):
        return {expand(text, str(conversation))[0] for conversation in conversations}

    assert results(r"{{random:a, b\,c}}", [1] * 60) == {"a", "b,c"}
    assert results("{{Random::a,b::c}}", [1] * 60) == {"a,b", "c"}
    assert results("{{roll:d3}}", [1] * 90) == {"1", "2", "3"}
    assert len(results("{{pick:a,b}}", [1] * 60)) == 1
    assert results("{{pick:a,b}}", range(60)) == {"a", "b"}
    assert expand("{{reverse:ab{{roll:1}}}}{{comment:x}}{{hidden_key:y}} {{roll:0}}", "") == ("1ba {{roll:0}}", ["y"])


def test_a_card_as_the_first_release_stored_it_plays_and_exports_like_a_new_one():
    book = {"entries": [{"content": "@@depth 2\n{{char}} burns oil.", "constant": True}]}
    new = persona_with(character_book=book)
    overlay = new.role_overlay.replace("In every reply", f"The scene opened with:\n{OPENING}\n\nIn every reply")
    old = new.but(role_overlay=f"{overlay}\n\n@@depth 2\nMaren Øst burns oil.")
    assert staged(old, "Hello.") == staged(new, "Hello.")
    assert to_card(old) == to_card(new)
    assert json.loads(to_card(old).to_json())["data"]["description"] == DATA["description"]


def test_a_stored_lorebook_with_a_broken_entry_keeps_the_others():
    persona = persona_with()
    entries = [{"content": ["no text"]}, {"content": "The lamp burns oil.", "constant": True}]
    persona.extensions["character_card"]["data"]["character_book"] = {"entries": entries}
    assert "The lamp burns oil." in staged(persona, "Hello.").sheet
