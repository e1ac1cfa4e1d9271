"""A character card's fields: read from a V1, V2 or V3 file, and written to one."""

import json
import math
from typing import Any, Literal

from pydantic import Field, JsonValue

from rag_engine.errors import BadInput, FileError, TooLarge
from rag_engine.personas import card_png, card_zip
from rag_engine.policy.schemas import Frozen, JsonObject
from rag_engine.size_limits import MAX_NESTING, MAX_UPLOAD_BYTES
from rag_engine.textfiles import decode

MAX_CARD_BYTES = 4 * 1024 * 1024
"""The JSON alone. The largest real cards are lorebooks of a megabyte or two."""

V1_FIELDS = ("name", "description", "personality", "scenario", "first_mes", "mes_example")
TEXT_FIELDS = (
    *V1_FIELDS,
    "system_prompt",
    "post_history_instructions",
    "creator_notes",
    "creator",
    "character_version",
)
KNOWN_KEYS = (*TEXT_FIELDS, "nickname", "alternate_greetings", "extensions", "character_book", "spec", "data")
OLDER_NAMES = {
    "char_name": "name",
    "char_persona": "description",
    "world_scenario": "scenario",
    "char_greeting": "first_mes",
    "example_dialogue": "mes_example",
}

Version = Literal[2, 3]
SPECS: dict[str, Version] = {"chara_card_v1": 2, "chara_card_v2": 2, "chara_card_v3": 3}
"""The version in which a card of each spec is exported."""


class CharacterCard(Frozen):
    version: Version = 2
    data: JsonObject = Field(default_factory=dict)
    """The card's fields as its author wrote them, unknown ones included."""
    portrait: str | None = None
    user_name: str = ""
    """What `{{user}}` stands for. It is the player's, so it is not exported."""

    def text(self, field: str) -> str:
        value = self.data.get(field)
        return value if isinstance(value, str) else ""

    def section(self, field: str) -> JsonObject:
        value = self.data.get(field)
        return value if isinstance(value, dict) else {}

    def to_json(self, version: Version | None = None) -> bytes:
        version = version or self.version
        required: JsonObject = {**dict.fromkeys(TEXT_FIELDS, ""), "alternate_greetings": [], "tags": []}
        if version == 3:
            required["group_only_greetings"] = []
        card = {"spec": f"chara_card_v{version}", "spec_version": f"{version}.0", "data": required | self.data}
        return json.dumps(card, ensure_ascii=False, indent=2).encode()

    def to_png(self) -> bytes:
        # Applications that predate V3 look for `chara` alone.
        cards = {"chara": self.to_json(2)} | ({"ccv3": self.to_json(3)} if self.version == 3 else {})
        return card_png.write(cards, self.portrait, self.text("name"))


def read_card(file: bytes) -> CharacterCard:
    """Raises BadInput with a message that says whether the file is broken, too large or no card."""
    if len(file) > MAX_UPLOAD_BYTES:
        raise TooLarge(f"the file is too large: a character card may have {MAX_UPLOAD_BYTES >> 20} MB")
    if not file.strip():
        raise BadInput("the file is empty")
    if file.startswith(card_png.SIGNATURE):
        return _card(_parse(card_png.read_card(file, MAX_CARD_BYTES))).but(portrait=card_png.read_portrait(file))
    if card_zip.is_charx(file):
        card = _card(_parse(card_zip.read_card(file, MAX_CARD_BYTES)))
        return card.but(portrait=card_zip.read_portrait(file, card.data.get("assets")))
    return _card(_parse(file))


def with_fields(card: CharacterCard, fields: JsonObject) -> CharacterCard:
    """Checked like a file. None removes a field."""
    data = {key: value for key, value in (card.data | fields).items() if fields.get(key, "") is not None}
    document = {"spec": f"chara_card_v{card.version}", "data": {"name": ""} | data}
    if len(json.dumps(document, ensure_ascii=False)) > MAX_CARD_BYTES:
        raise TooLarge(f"the card is too large: its JSON may have {MAX_CARD_BYTES >> 20} MB")
    return card.but(data=_card(_storable(document, MAX_NESTING)).data)


def _parse(file: bytes) -> Any:
    if len(file) > MAX_CARD_BYTES:
        raise TooLarge(f"the card is too large: its JSON may have {MAX_CARD_BYTES >> 20} MB")
    try:
        text = decode(file, "card").lstrip("\ufeff")
    except FileError:
        text = ""
    if "{" not in text and not text.lstrip().startswith("["):
        raise BadInput("this file has no character card in it: a card is a JSON, PNG or CHARX file")
    try:
        return _storable(json.loads(text, strict=False), MAX_NESTING)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise BadInput(f"the card is broken: it is not valid JSON at {place} ({error.msg})") from error
    except (RecursionError, ValueError) as error:
        raise BadInput("the card is broken: it is nested too deeply, or has a number too long to read") from error


def _storable(value: Any, depth: int) -> Any:
    """Without what JSON columns refuse. Editors that cut text in the middle of an emoji leave lone surrogates."""
    if depth < 0:
        raise BadInput(f"the card is broken: it is nested more than {MAX_NESTING} levels deep")
    match value:
        case str():
            return value.replace("\0", "").encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        case float() if not math.isfinite(value):
            raise BadInput("the card is broken: it has a number that is not finite")
        case list():
            return [_storable(item, depth - 1) for item in value]
        case dict():
            return {_storable(key, depth): _storable(item, depth - 1) for key, item in value.items()}
    return value


def _card(document: Any) -> CharacterCard:
    top = _fields(document)
    spec = str(top.pop("spec", None) or "chara_card_v1").strip().lower()
    if spec not in SPECS:
        raise BadInput("this file has no character card in it: its `spec` is not chara_card_v2 or chara_card_v3")
    nested = isinstance(top.get("data"), dict)
    if spec != "chara_card_v1" and not nested:
        raise BadInput(f"the card is broken: a {spec} card keeps its fields in an object named `data`")
    data = _fields(top["data"]) if nested else top
    if not data.keys() & V1_FIELDS:
        raise BadInput(f"this file has no character card in it: it has none of {', '.join(V1_FIELDS)}")
    for field in (*V1_FIELDS, "system_prompt", "post_history_instructions"):
        if not isinstance(data.get(field, ""), str):
            raise BadInput(f"the card is broken: `{field}` must be text")
    # PHP writes an empty object as [].
    if not isinstance(data.get("extensions") or {}, dict):
        raise BadInput("the card is broken: `extensions` must be an object")
    return CharacterCard(version=SPECS[spec], data=data)


def _fields(document: Any) -> dict[str, JsonValue]:
    """An object's members, the known ones under their usual names, and null read as absent."""
    if not isinstance(document, dict):
        raise BadInput("this file has no character card in it: a card is one JSON object, not a list")
    fields = {}
    for key, value in document.items():
        usual = OLDER_NAMES.get(key.strip().lower(), key.strip().lower())
        if usual not in KNOWN_KEYS:
            fields[key] = value
        elif value is not None and not fields.get(usual):
            fields[usual] = value
    return fields
