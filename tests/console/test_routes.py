import json
from concurrent.futures import ThreadPoolExecutor

from rag_engine.size_limits import MAX_UPLOAD_BYTES
from tests.support.cards import DATA, png, text_chunk, v2


def import_card(client, file, user="ada", **params):
    return client.post(f"/personas/{user}/import", content=file, params=params)


def test_the_console_needs_no_key_and_serves_only_its_own_files(make_client):
    client = make_client(rag_api_key="open-sesame")
    policy = client.get("/").headers["Content-Security-Policy"]
    assert "default-src 'none'; script-src 'self';" in policy
    assert "unsafe" not in policy
    assert client.get("/console/js/main.js").headers["Content-Type"].startswith("text/javascript")
    for path in ["/console/%2e%2e/settings.py", "/console/js", "/console/panels/nobody.js"]:
        assert client.get(path).status_code == 404
    browsing = {"Accept": "text/html", "Authorization": "Bearer open-sesame"}
    assert '<a href="/">' in client.get("/nowhere", headers=browsing).text
    assert import_card(client, v2()).status_code == 401
    assert client.get("/personas/ada/default/export").status_code == 401


def test_an_imported_character_reaches_the_model_without_its_creator_notes(client, model):
    persona = import_card(client, png(text_chunk(v2()))).json()["definition"]["persona_id"]
    client.post("/rag/query", json={"user_id": "ada", "persona_id": persona, "message": "Who keeps this place?"})
    prompt = json.dumps(model.requests[0].messages, ensure_ascii=False)
    assert "Maren Øst keeps the lighthouse" in prompt
    assert DATA["creator_notes"] not in prompt


def test_sliders_travel_to_another_user_in_an_exported_card(client):
    import_card(client, v2(), persona_id="灯台")
    edited = client.put("/personas/ada/灯台", json={"sliders": {"R": 0.95}}).json()["definition"]
    for kind, media_type in [("json", "application/json"), ("PNG", "image/png")]:
        card = client.get("/personas/ada/灯台/export", params={"format": kind})
        assert card.headers["Content-Type"] == media_type
        copy = import_card(client, card.content, "bob").json()["definition"]
        assert (copy["user_id"], copy["sliders"]["R"], copy["role_overlay"]) == ("bob", 0.95, edited["role_overlay"])
    assert client.get("/personas/bob/灯台/export").status_code == 404


def test_imports_replace_nobody_even_at_the_same_moment(client):
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda _: import_card(client, v2(name="Default")).json(), range(4))
    assert {each["definition"]["persona_id"] for each in answers} == {f"default-{number}" for number in range(2, 6)}
    assert client.get("/personas/ada/default").json()["definition"]["role_overlay"] is None


def test_a_refused_file_stores_nothing(client):
    before = client.get("/personas/ada").json()
    answers = [import_card(client, file) for file in (b"{", png(), bytes(MAX_UPLOAD_BYTES + 1))]
    assert [answer.status_code for answer in answers] == [422, 422, 413]
    assert client.get("/personas/ada").json() == before
