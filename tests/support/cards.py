"""Character cards for tests. The PNGs are put together here, apart from the code that reads them."""

import base64
import io
import json
import struct
import zipfile
import zlib

from PIL import Image

V1 = {
    "name": "Maren Øst",
    "description": "{{char}} keeps the lighthouse, and does not lend {{User}} the key.",
    "personality": "Dry and patient",
    "scenario": "A storm has stranded <USER> on the rock.",
    "first_mes": "*<BOT> opens the door an inch.* State your business.",
    "mes_example": "<START>\n{{user}}: May I go up?\n{{char}}: No.",
}
DATA = V1 | {
    "system_prompt": "{{original}} Write in the present tense.",
    "post_history_instructions": "Stay as {{char}}. {{original}}",
    "creator_notes": "NOTE FOR READERS ONLY",
    "tags": ["coast", "灯台"],
    "extensions": {"other_app": {"depth": 4, "voice": None}},
}
V2 = {"spec": "chara_card_v2", "spec_version": "2.0", "data": DATA}
V3 = {"spec": "chara_card_v3", "spec_version": "3.0", "data": DATA}


def as_json(card):
    return json.dumps(card).encode()


def v2(**fields):
    return as_json(V2 | {"data": DATA | fields})


def charx(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in files.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def text_chunk(card, keyword="chara", kind="tEXt"):
    text = base64.b64encode(card)
    name, rest = {
        "tEXt": (b"tEXt", text),
        "zTXt": (b"zTXt", b"\0" + zlib.compress(text)),
        "iTXt": (b"iTXt", b"\0\0en\0\0" + text),
        "compressed iTXt": (b"iTXt", b"\1\0\0\0" + zlib.compress(text)),
    }[kind]
    return chunk(name, keyword.encode() + b"\0" + rest)


def png(*chunks, size=(8, 12), mode="RGB"):
    """A red picture, with the chunks after its image data."""
    file = io.BytesIO()
    Image.new(mode, size, "red").save(file, "PNG")
    return file.getvalue()[:-12] + b"".join(chunks) + file.getvalue()[-12:]
