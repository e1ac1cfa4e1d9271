import json

import pytest
from typer.testing import CliRunner

from rag_engine.cli.main import app
from rag_engine.errors import RagEngineError
from tests.support.cards import png, text_chunk, v2


@pytest.fixture
def persona(client):
    """Runs the command, which finds the server that holds the data folder."""

    def run(*arguments, answer=None, exit_code=0):
        result = CliRunner().invoke(app, ["persona", *map(str, arguments)], input=answer, catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result.output

    return run


def test_set_changes_only_what_is_given(persona, client, tmp_path):
    (tmp_path / "role.txt").write_bytes(b"\xef\xbb\xbfA pilot.\r\nIn fog.\r\n")
    persona("set", "pilot", "--name", "Pilot", "-R", 0.9, "--overlay-file", tmp_path / "role.txt", "--user", "ada")
    persona("set", "pilot", "--language", 0, "--user", "ada")
    definition = client.get("/personas/ada/pilot").json()["definition"]
    assert (definition["name"], definition["role_overlay"]) == ("Pilot", "A pilot.\nIn fog.")
    assert definition["sliders"] == {"R": 0.9, "P": 0.5, "L": 0, "B": 0.5}
    assert "pilot Pilot 0.90 0.50 0.00 0.50" in " ".join(persona("list", "--user", "ada").split())
    assert "pilot" not in persona("list")


@pytest.mark.parametrize("name", ["out.PNG", "out.json"])
def test_a_card_goes_in_and_out_with_its_sliders(persona, tmp_path, name):
    (tmp_path / "in.png").write_bytes(png(text_chunk(v2(name="Maren\x1b[2J [bold]"))))
    persona("import", tmp_path / "in.png", "--as", "maren")
    assert "Maren[2J [bold] (maren)" in persona("set", "maren", "-B", 0.85)
    persona("export", "maren", tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(b"\x89PNG" if "PNG" in name else b"{")
    assert json.loads(persona("import", tmp_path / name, "--json"))["definition"]["sliders"]["B"] == 0.85
    with pytest.raises(RagEngineError, match="add --force"):
        persona("export", "maren", tmp_path / name)


def test_reset_clears_the_named_part_and_delete_asks_first(persona, client):
    persona("set", "pilot")
    client.post("/personas/anon/pilot/stances", json={"question": "Tabs?", "position": "Spaces."})
    (pin,) = client.get("/personas/anon/pilot/stances").json()["stances"]
    assert "Spaces." in persona("reset", "pilot")
    client.patch(f"/personas/anon/pilot/stances/{pin['id']}", json={"pinned": False})
    assert "Spaces." in persona("reset", "pilot", "--part", "offsets")
    assert "Spaces." not in persona("reset", "pilot")
    persona("delete", "pilot", answer="n\n", exit_code=1)
    assert "(pilot)" in persona("show", "pilot")
    persona("delete", "pilot", "--yes")
    with pytest.raises(RagEngineError, match="no persona pilot; there are default, dominant, gentle"):
        persona("show", "pilot")


def test_a_file_that_cannot_be_imported_is_named_with_the_cause(persona, tmp_path):
    (tmp_path / "photo.png").write_bytes(png())
    with pytest.raises(RagEngineError, match=r"photo\.png: this PNG has no character card"):
        persona("import", tmp_path / "photo.png")
    with pytest.raises(RagEngineError, match=r"absent\.png: No such file"):
        persona("import", tmp_path / "absent.png")
