import base64
import codecs
import contextlib
import io
import json
import random
import struct

import pytest
from PIL import Image

from rag_engine.errors import BadInput, TooLarge
from rag_engine.personas.card_format import MAX_CARD_BYTES, read_card
from rag_engine.personas.character_cards import CardEdit, to_card, to_persona
from rag_engine.personas.free_ids import free_id
from rag_engine.policy.presets import default_definition
from rag_engine.policy.schemas import Rule, Scope, Sliders
from rag_engine.size_limits import MAX_MESSAGE_CHARS, MAX_UPLOAD_BYTES
from tests.support.cards import DATA, V1, V2, V3, as_json, charx, chunk, png, text_chunk, v2

SCOPE = Scope(user_id="ada", persona_id="maren")
SLIDERS = Sliders(R=0.93, P=0.1, L=0.25, B=1)


def load(file):
    return to_persona(read_card(file), SCOPE)


def exported(persona):
    return json.loads(to_card(persona).to_json())


def settings_of(persona):
    return persona.name, persona.description, persona.sliders, persona.role_overlay, persona.instructions, persona.rules


@pytest.mark.parametrize("card", [V1, V2, V3], ids=["v1", "v2", "v3"])
@pytest.mark.parametrize("kind", ["json", "tEXt", "zTXt", "iTXt", "compressed iTXt", "charx"])
def test_every_version_in_every_container_gives_the_character(card, kind):
    packed = {"json": as_json(card), "charx": charx({"card.json": as_json(card)})}
    persona = load(packed.get(kind) or png(text_chunk(as_json(card), kind=kind)))
    assert persona.name == "Maren Øst"
    for passage in [
        "Maren Øst keeps the lighthouse, and does not lend User the key.",
        "Personality: Dry and patient",
        "Scenario: A storm has stranded User on the rock.",
        "Example dialogue:\nUser: May I go up?\nMaren Øst: No.",
    ]:
        assert passage in persona.role_overlay


def test_prompts_are_filled_in_and_creator_notes_are_left_out():
    persona = load(v2(personality="Dry{{// a remark for editors}}"))
    assert persona.role_overlay.startswith("Write in the present tense.")
    assert persona.role_overlay.endswith("Stay as Maren Øst.")
    assert "{{" not in persona.role_overlay
    assert "editors" not in persona.role_overlay
    assert DATA["creator_notes"] not in persona.role_overlay + persona.description


@pytest.mark.parametrize("order", [1, -1])
def test_ccv3_wins_in_any_order_and_letter_case(order):
    chunks = [text_chunk(v2(name="Old"), "Chara"), text_chunk(v2(name="New"), "CCV3")]
    assert load(png(*chunks[::order])).name == "New"


@pytest.mark.parametrize(
    ("fields", "called"),
    [({"nickname": "Mar"}, "Mar"), ({"name": ""}, "the character"), ({"name": r"\1 {{user}}"}, r"\1 {{user}}")],
)
def test_what_the_character_is_called(fields, called):
    assert f"{called} keeps the lighthouse" in load(v2(**fields)).role_overlay


@pytest.mark.parametrize("before", [b"", b"\xff\xd8\xff\xe0 a picture"], ids=["alone", "after a jpeg"])
def test_a_charx_file_gives_its_main_icon_as_the_portrait(before):
    assets = [{"type": "icon", "name": name, "uri": f"embeded://assets/{name}.png"} for name in ("other", "main")]
    card = read_card(before + charx({"card.json": v2(assets=assets), "assets/main.png": png()}))
    assert card.portrait.startswith("data:image/webp")
    assert card.data["assets"] == assets


def test_editing_fields_writes_the_overlay_again_and_keeps_the_rest_as_written():
    edit = CardEdit(data={"personality": "Fond of {{user}}", "scenario": None}, user_name="Ada")
    persona = edit.applied_to(load(v2(future_field=None)))
    assert "Personality: Fond of Ada" in persona.role_overlay
    assert "stranded" not in persona.role_overlay
    data = exported(persona)["data"]
    assert "Ada" not in json.dumps(data)
    del data["extensions"]["rag_engine"]
    assert data.items() >= (DATA | {"personality": "Fond of {{user}}", "scenario": "", "future_field": None}).items()
    with pytest.raises(BadInput, match="`first_mes` must be text"):
        CardEdit(data={"first_mes": 3}).applied_to(persona)


@pytest.mark.parametrize(
    "file",
    [
        codecs.BOM_UTF8 + json.dumps(V1, indent=2, ensure_ascii=False).replace("\n", "\r\n").encode(),
        json.dumps(V1, ensure_ascii=False).encode("utf-16"),
        json.dumps(V1, ensure_ascii=False).encode("cp1252"),
        b"\n\n" + as_json({key.upper(): value for key, value in V1.items()}) + b"\n\n",
        as_json(V1 | {"system_prompt": None, "extensions": []}),
        as_json({key.replace("name", "char_name"): value for key, value in V1.items()}),
        png(chunk(b"tEXt", b"chara\0" + base64.encodebytes(as_json(V1)).rstrip(b"=\n"))),
    ],
    ids=["bom and crlf", "utf-16", "windows-1252", "capitals", "nulls", "older names", "wrapped base64"],
)
def test_a_card_as_people_save_it_reads_like_a_clean_one(file):
    assert settings_of(load(file)) == settings_of(load(as_json(V1)))


def test_text_that_a_database_would_refuse_is_mended():
    assert load(v2(name="Ma\0ren 🌊\ud83c")).name == "Maren 🌊\ufffd"


@pytest.mark.parametrize("write", ["to_json", "to_png"])
@pytest.mark.parametrize("card", [V2, V3], ids=["v2", "v3"])
def test_a_round_trip_keeps_sliders_macros_and_unknown_keys(card, write):
    persona = load(as_json(card | {"data": DATA | {"future_field": [1]}})).but(sliders=SLIDERS)
    again = load(getattr(to_card(persona), write)())
    assert settings_of(again) == settings_of(persona)
    result = exported(again)
    assert result["spec"] == card["spec"]
    assert result["data"]["extensions"].pop("rag_engine")["sliders"] == SLIDERS.model_dump()
    assert result["data"].items() >= (DATA | {"future_field": [1]}).items()


@pytest.mark.parametrize("overlay", [None, "A ferry pilot.\n\nFog is coming in."])
def test_a_persona_that_never_was_a_card_survives_a_round_trip(overlay):
    persona = default_definition(SCOPE.but(persona_id="dominant")).but(
        role_overlay=overlay,
        instructions="Be brief.",
        rules=(Rule(id="fare", text="No free crossing."),),
        extensions={"drift": {"markers": ["aye"]}},
    )
    again = load(to_card(persona).to_png())
    assert settings_of(again) == settings_of(persona)
    assert again.extensions["drift"] == {"markers": ["aye"]}


def test_an_edited_overlay_is_exported_and_untouched_fields_stay_as_written():
    persona = load(v2())
    data = exported(persona.but(role_overlay=persona.role_overlay.replace("Dry and patient", "Cheerful")))["data"]
    assert "Personality: Cheerful" in data["description"]
    assert "stranded" not in data["description"]
    assert (data["personality"], data["scenario"], data["first_mes"]) == ("", V1["scenario"], V1["first_mes"])


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_an_exported_png_has_the_portrait_and_a_card_for_older_applications(mode):
    persona = load(png(text_chunk(as_json(V3), "ccv3"), size=(640, 960), mode=mode))
    with Image.open(io.BytesIO(to_card(persona).to_png())) as image:
        assert image.size == (320, 480)
        assert image.convert("RGB").getpixel((9, 9)) == pytest.approx((255, 0, 0), abs=8)
        specs = {keyword: json.loads(base64.b64decode(text))["spec"] for keyword, text in image.text.items()}
    assert specs == {"chara": "chara_card_v2", "ccv3": "chara_card_v3"}


def test_a_picture_too_large_to_decode_is_dropped_and_the_card_kept():
    file = png(text_chunk(v2()))
    header = chunk(b"IHDR", struct.pack(">II", 10_000, 10_000) + file[24:29])
    card = read_card(file[:8] + header + file[33:])
    assert (card.text("name"), card.portrait) == ("Maren Øst", None)


BAD_FILES = {
    "empty": (b" \n", "is empty"),
    "prose": (b"Dear diary", "no character card"),
    "jpeg": (b"\xff\xd8\xff\xe0\0\x10JFIF\0", "no character card"),
    "plain png": (png(chunk(b"tEXt", b"Comment\0hello")), "no character card"),
    "other json": (b'{"debug": true}', "no character card"),
    "list": (b"[1]", "no character card"),
    "other spec": (as_json(V2 | {"spec": "lorebook_v3"}), "no character card"),
    "cut json": (b'{"name":\n"A', "broken: it is not valid JSON at line 2"),
    "cut png": (png(text_chunk(v2()))[:-40], "broken: it is cut short"),
    "flipped byte": (png(text_chunk(v2())).replace(b"chara\0e", b"chara\0f"), "broken: .* checksum"),
    "bad base64": (png(chunk(b"tEXt", b"chara\0???")), "broken: .* base64"),
    "bad zlib": (png(chunk(b"zTXt", b"chara\0\0nonsense")), "broken: .* decompressed"),
    "zipped folder": (charx({"maren/card.json": v2()}), "no character card .* at its root"),
    "cut zip": (charx({"card.json": v2()})[:-30], "CHARX file is broken"),
    "bad lore": (v2(character_book={"entries": [{"content": ["a"]}]}), "in character_book, entries.0.content"),
    "no data": (b'{"spec": "chara_card_v2"}', "broken: .* `data`"),
    "wrong type": (v2(scenario=["a"]), "broken: `scenario` must be text"),
    "bad slider": (v2(extensions={"rag_engine": {"sliders": {"R": 7}}}), "broken: .*sliders.R"),
    "nan": (v2(rating=float("nan")), "broken: .* not finite"),
    "deep": (b'{"name": "A", "x": ' + b"[" * 100 + b"]" * 100 + b"}", "broken: it is nested"),
    "deeper": (b"[" * 100_000, "broken: it is nested"),
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_a_bad_file_gets_a_message_that_says_what_is_wrong(case):
    file, cause = BAD_FILES[case]
    with pytest.raises(BadInput, match=cause):
        load(file)


@pytest.mark.parametrize(
    "make",
    [
        lambda: png() + bytes(MAX_UPLOAD_BYTES),
        lambda: v2(creator_notes="x" * MAX_CARD_BYTES),
        lambda: png(text_chunk(bytes(2 * MAX_CARD_BYTES), kind="zTXt")),
        lambda: v2(name="n" * 200, description="{{char}}" * (MAX_MESSAGE_CHARS // 100)),
        lambda: v2(name="n" * 200, alternate_greetings=["<BOT>" * 50_000]),
        lambda: v2(name="n" * 201),
        lambda: charx({"card.json": bytes(2 * MAX_CARD_BYTES)}),
    ],
    ids=["file", "json", "compressed", "macros", "greetings", "name", "charx"],
)
def test_an_oversized_card_is_called_that(make):
    with pytest.raises(TooLarge, match=r"too (large|long)"):
        load(make())


def test_an_id_comes_from_the_name_and_replaces_nobody():
    assert free_id("Zoë / the <b>Bold</b>", []) == "zoe-the-b-bold-b"
    assert free_id("Default", ["default", "default-2"]) == "default-3"
    assert free_id("灯台", []) == "character"


def damaged(file, rng):
    start = rng.randrange(len(file))
    return file[:start] + rng.randbytes(rng.randrange(4)) + file[start + rng.choice([0, 1, 1, 4, 4000]) :]


def misshapen(rng):
    values = [None, True, 1.5, "", "{{char", [], [None], {}, {"entries": 3}, {"entries": [{"constant": 1}, 2]}]
    values += [{"rag_engine": value} for value in (3, [1], {"sliders": []}, {"extensions": {"a": 1}})]
    keys = [*DATA, "nickname", "character_book"]
    return v2(**{key: rng.choice(values) for key in rng.sample(keys, 2)})


def test_a_fuzzed_file_is_refused_or_gives_a_persona_that_can_be_exported():
    rng = random.Random(6)
    seeds = [v2(), png(text_chunk(v2())), png(text_chunk(as_json(V3), "ccv3", "compressed iTXt"))]
    seeds.append(charx({"card.json": v2()}))
    files = [damaged(rng.choice(seeds), rng) for _ in range(900)] + [misshapen(rng) for _ in range(300)]
    personas = []
    for file in files:
        with contextlib.suppress(BadInput):
            personas.append(load(file))
    assert 100 < len(personas) < len(files) - 100
    for persona in personas:
        assert settings_of(load(to_card(persona).to_json())) == settings_of(persona)
