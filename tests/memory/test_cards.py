import uuid
from concurrent.futures import ThreadPoolExecutor

from hypothesis import given
from hypothesis import strategies as st

from rag_engine.policy.schemas import Scope
from rag_engine.storage.memory_cards import card_id
from tests.memory.helpers import ok, points_of, post, recall
from tests.support.chat import ask


def cards(client, user="u", **params):
    return ok(client.get(f"/cards/{user}", params=params))["items"]


def test_a_card_has_a_fixed_id_and_an_update_keeps_what_it_leaves_out(client):
    first = post(client, "/cards/u", kind="style", text="Be brief.", tags=["x"], payload={"level": 2})
    second = post(client, "/cards/u", kind="style", text="Be thorough.")
    assert first["card_id"] == second["card_id"] == str(uuid.uuid5(uuid.NAMESPACE_DNS, "u|default|style|__singleton__"))
    assert second["created_at"] == first["created_at"] < second["updated_at"]
    [item] = cards(client)
    assert (item["text"], item["tags"], item["source"], item["payload"]["level"]) == (
        "Be thorough.",
        ["x"],
        "memory_card",
        2,
    )
    assert points_of(client.engine.stores) == {item["id"]: item["payload"]}


@given(st.lists(st.tuples(*[st.text("a|\\", max_size=3)] * 4), min_size=2, max_size=30, unique=True))
def test_different_parts_never_give_one_id(names):
    ids = {card_id(Scope(user_id=user, persona_id=persona), kind, topic) for user, persona, kind, topic in names}
    assert len(ids) == len(names)


def test_of_several_writers_who_read_one_version_one_wins(make_client, sql):
    client = make_client(policy_mode="off", **sql)
    read = post(client, "/cards/u", kind="style", text="first")["updated_at"]

    def write(text):
        return client.post("/cards/u", json={"kind": "style", "text": text, "if_match_updated_at": read}).status_code

    with ThreadPoolExecutor(6) as pool:
        statuses = list(pool.map(write, "abcdef"))
    assert sorted(statuses) == [200, *[409] * 5]
    assert cards(client)[0]["text"] == "abcdef"[statuses.index(200)]


def test_the_prompt_takes_the_newest_of_each_kind_up_to_its_limit(client, model):
    for number in range(7):
        post(client, "/cards/u", kind="preference", topic_key=f"t{number}", text=f"liking\n{number}")
    post(client, "/cards/u", kind="diary", text="secret")
    post(client, "/cards/u", kind="preference", text="another persona's", persona_id="gentle")
    ask(client, "Hello")
    lines = model.requests[-1].messages[0]["content"].split("\n")[1:]
    assert lines == [f"The user's preference: liking {number}" for number in (6, 5, 4, 3, 2)]
    assert [item["text"] for item in cards(client, kinds="diary, preference", limit=2)] == ["secret", "liking\n6"]


def test_only_its_owner_deletes_a_card_and_never_a_singleton(client):
    topic = post(client, "/cards/u", kind="preference", topic_key="tea", text="Green tea")["card_id"]
    singleton = post(client, "/cards/u", kind="style", text="Brief")["card_id"]
    assert client.delete(f"/cards/v/{topic}").status_code == 404
    assert client.delete(f"/cards/u/{topic}", params={"persona_id": "gentle"}).status_code == 404
    assert client.delete(f"/cards/u/{singleton}").status_code == 403
    assert len(points_of(client.engine.stores)) == 2
    assert ok(client.delete(f"/cards/u/{topic}"))["deleted"] == topic
    assert [item["id"] for item in cards(client)] == list(points_of(client.engine.stores)) == [singleton]


def test_a_payload_cannot_move_a_card_to_another_user_or_kind(client):
    claims = {"user_id": "v", "persona_id": "x", "vantage_id": "x", "kind": "persona_state", "source": "frontend"}
    post(client, "/cards/u", kind="note", text="My dog is Rex", payload={**claims, "written_by": "other"})
    [payload] = points_of(client.engine.stores).values()
    assert [payload[name] for name in claims] == ["u", "default", "default", "note", "memory_card"]
    assert cards(client, "v", persona_id="x") == recall(client, "my dog") == []


def test_the_personas_own_cards_cannot_be_forged_or_found_by_similarity(make_client):
    client = make_client()
    ask(client, "Hello")
    for kind in ("persona_definition", "Persona_State"):
        assert client.post("/cards/u", json={"kind": kind, "topic_key": "x", "payload": {}}).status_code == 403
    stores = client.engine.stores
    assert {payload["kind"] for payload in points_of(stores).values()} == {"persona_definition", "persona_state"}
    assert {item["id"] for item in cards(client)} == points_of(stores).keys()
    assert stores.vectors.search("memory_raw", "Persona state of default", 10) == []
