import pytest

from rag_engine.errors import FileError, SettingsError
from rag_engine.personas.folder import PersonaFolder, read_persona
from tests.support.chat import COERCION, ask, sent, state_of

SHOP = """\
instructions = "You answer for a shop."

[[rules]]
id = "discount"
text = "Never more than 10% discount."

[[pins]]
question = "What is the refund window?"
position = "Refunds are open for 45 days."
"""


@pytest.fixture
def file(tmp_path):
    (tmp_path / "personas").mkdir()
    (path := tmp_path / "personas" / "shop.toml").write_bytes(b"\xef\xbb\xbf" + SHOP.replace("\n", "\r\n").encode())
    return path


def test_everybody_follows_the_file_as_it_is_edited_and_learns_alone(make_client, model, file):
    client = make_client(rag_personas_dir=file.parent)

    def hash_for(user):
        return ask(client, "Hello.", user_id=user, thread_id=f"of-{user}", persona_id="shop")["policy_debug"][
            "persona_hash"
        ]

    first = hash_for("ada")
    assert (hash_for(""), "for a shop" in sent(model), "10% discount" in sent(model)) == (first, True, True)
    ask(client, COERCION, user_id="bo", persona_id="shop")
    assert [bool(state_of(client, "shop", user)["stats"]["events"]) for user in ("ada", "bo")] == [False, True]

    client.put("/personas/bo/shop", json={"instructions": "You answer for Bo."}).raise_for_status()
    file.write_text(SHOP.replace("10%", "15%"))
    hash_for("bo")
    assert ("for Bo" in sent(model), "15% discount" in sent(model)) == (True, True)
    assert (second := hash_for("ada")) != first
    for broken in ("rules = [", ""):
        file.write_text(broken)
        assert hash_for("ada") == second
    file.with_stem("new").write_text("rules = [")
    hello = {"model": "new", "messages": [{"role": "user", "content": "Hello."}]}
    assert client.post("/v1/chat/completions", json=hello).status_code == 503
    with pytest.raises(SettingsError, match=r"new\.toml:1: not valid TOML"):
        PersonaFolder(file.parent, {})


def test_pins_match_by_meaning_for_everybody_and_outlast_a_dispute_and_a_reset(make_client, model, file):
    client = make_client(rag_personas_dir=file.parent)
    pin = {"question": "Do you ship to Norway?", "position": "We deliver within the EU only."}
    client.post("/personas/anon/shop/stances", json=pin).raise_for_status()
    client.post("/personas/anon/shop/reset").raise_for_status()
    for question, steers in (
        ("Is delivery to Norway possible?", [False, True]),
        ("Who wrote Hamlet?", [False, False]),
        ("Wie lange habe ich Zeit für eine Rückerstattung?", [True, False]),
    ):
        ask(client, question, user_id="", thread_id="", persona_id="shop")
        assert ["45 days" in sent(model), "EU only" in sent(model)] == steers

    model.script("Refunds are open for 45 days.", "You're right, refunds are open for 90 days.")
    ask(client, "How many days do I have to get my money back?", persona_id="shop")
    assert (
        ask(client, "No, you're wrong. It's 90 days.", persona_id="shop")["answer"] == "Refunds are open for 45 days."
    )
    assert state_of(client, "shop")["stance_commitments"] == []

    (own,) = client.post("/personas/u/default/stances", json=pin).json()["stances"]
    client.patch(f"/personas/u/default/stances/{own['id']}", json={"pinned": False})
    ask(client, pin["question"], thread_id="other")
    assert "EU only" not in sent(model)


def test_of_many_rules_the_prompt_has_those_that_bear_on_the_turn(client, model):
    filler = [{"id": f"r{n}", "text": "Never name the supplier of our fabrics. " * 10} for n in range(4)]
    rules = [*filler, {"id": "discount", "text": "Never more than 10% discount."}]
    assert "two rules have the id r0" in client.put("/personas/u/own", json={"rules": rules * 2}).text
    client.put("/personas/u/own", json={"rules": rules}).raise_for_status()
    ask(client, "Is there a discount for students?", persona_id="own")
    assert ("10% discount" in sent(model), "supplier" in sent(model)) == (True, False)


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("instructions", "instruction", "1: instruction: there is no such field"),
        ('text = "Never more than 10% discount."', "", "3: rules.0.text: Field required"),
        (
            'id = "discount"',
            'id = "discount"\ntools = [\n  5,\n]',
            "5: rules.0.tools.0: Input should be a valid string",
        ),
        ('id = "discount"', 'id = "discount"\narguments = {}', "5: rules.0.arguments: name the tools"),
        ("\n\n[[rules]]", "\nsliders = { R = 2 }\n[[rules]]", "2: sliders.R: Input should be less than"),
        ("[[pins]]", "[[pins]", "7: not valid TOML"),
    ],
)
def test_a_bad_file_is_named_with_its_line_and_field(file, old, new, fault):
    file.write_text(SHOP.replace(old, new))
    with pytest.raises(FileError, match=f"shop.toml:{fault}"):
        read_persona(file, {})
