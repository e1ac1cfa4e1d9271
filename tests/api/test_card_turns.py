import pytest

from tests.support.cards import v2

MAREN = {"user_id": "ada", "persona_id": "maren"}
BOOK = {"entries": [{"keys": ["cellar"], "content": "The cellar floods at high tide."}]}


def import_card(client):
    card = v2(alternate_greetings=["{{char}} is out on the gallery."], character_book=BOOK)
    client.post("/personas/ada/import?persona_id=maren", content=card).raise_for_status()


@pytest.mark.parametrize("mode", ["enforce", "off"])
def test_a_thread_opens_with_the_chosen_greeting_and_its_turns_get_the_lore(make_client, model, mode):
    client = make_client(policy_mode=mode)
    import_card(client)
    first, second = client.get("/personas/ada/maren/greetings").json()["greetings"]
    assert client.post("/threads/new", json=MAREN).json()["greeting"] == first
    assert "has 2" in client.post("/threads/new", json=MAREN | {"greeting": 2}).json()["detail"]
    thread = client.post("/threads/new", json=MAREN | {"greeting": 1}).json()["thread_id"]
    for message in ["Good evening.", "What is in the cellar?"]:
        client.post("/rag/query", json=MAREN | {"thread_id": thread, "message": message, "log": True})
    lines = client.get(f"/threads/{thread}/messages").json()
    assert (lines[0]["role"], lines[0]["content"]) == ("assistant", "Maren Øst is out on the gallery.")
    prompts = [request.messages for request in model.requests]
    assert [(second in each[0]["content"], first in each[0]["content"]) for each in prompts] == [(True, False)] * 2
    assert ["floods" in each[0]["content"] for each in prompts] == [False, True]
    assert ["Stay as Maren Øst." in each["content"] for each in prompts[1]] == [False, False, False, True]

    for opening in ([], [{"role": "assistant", "content": "My own greeting."}]):
        messages = [*opening, {"role": "user", "content": "And the cellar?"}]
        client.post("/v1/chat/completions", json={"model": "maren", "user": "ada", "messages": messages})
        system = model.requests[-1].messages[0]["content"]
        assert ("floods" in system, first in system) == (True, not opening)


def test_a_save_that_has_not_seen_the_latest_one_is_refused(client):
    def save(seen, **fields):
        return client.put("/personas/ada/maren", json={"if_match_updated_at": seen, **fields})

    seen = save(None, card={"data": {"name": "Maren", "personality": "Dry"}}).json()["definition"]["updated_at"]
    latest = save(seen, description="Newer").json()["definition"]
    assert (latest["name"], latest["role_overlay"]) == ("Maren", "Personality: Dry")
    assert [save(stale, description="Older").status_code for stale in (seen, None)] == [409, 409]
    assert client.get("/personas/ada/maren").json()["definition"] == latest
    client.delete("/personas/ada/maren")
    assert "was deleted" in save(latest["updated_at"]).json()["detail"]
