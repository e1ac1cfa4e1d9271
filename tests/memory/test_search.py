"""Words and vectors together, follow-ups, sources, a persona's collections, and memory that stays current."""

import json
from datetime import UTC, datetime

import pytest
from qdrant_client import models

from rag_engine.memory.context import Query
from rag_engine.memory.notes import NEWER, NOTES_HEADING
from rag_engine.memory.relevance import Wording
from rag_engine.policy.schemas import Message
from rag_engine.storage.index import lacks_words
from rag_engine.storage.vectors import MEMORY_PARTS
from tests.memory.helpers import U, append, log, ok, post, recall, run
from tests.support.chat import ask, sent
from tests.support.documents import PARTS, handbook_pdf

ROOMS = """# Harbour Room
It seats 40 people. Take the lift to the second floor, east wing. Hire is £120 a day, with a projector.
# Garden Room
It seats 12 people. On the ground floor, behind reception. Hire is £60 a day.
# Refunds
Cancel a week ahead and all your money is paid back.
"""
HARBOUR = "How many fit in the Harbour Room?"
RAMBLING = "The meeting ran late again, and we went over the budget for the third time without deciding anything. "


@pytest.fixture(params=["embedded", "server"])
def client(request, make_client):
    if request.param == "server":
        request.getfixturevalue("qdrant")
    return make_client(policy_mode="off")


@pytest.fixture
def engine(make_engine):
    return make_engine(policy_mode="off")


def add(client, *texts, collection="docs"):
    post(client, f"/corpus/{collection}", documents=[{"text": text} for text in texts])


def found(client, query, **fields):
    return [hit["payload"]["text"] for hit in post(client, "/retrieve", query=query, **fields)["results"]]


def retrieved(engine, *conversation):
    earlier = [Message(role=role, content=text) for said in conversation[:-1] for role, text in _exchange(said)]
    return engine.memory.retrieve(Query(scope=U, text=conversation[-1], earlier=earlier, now=datetime.now(UTC))).facts


def _exchange(said):
    return zip(("user", "assistant"), said if isinstance(said, tuple) else (said, "Here you are."), strict=True)


def test_an_exact_id_among_eighty_comes_first_however_it_is_typed(client):
    codes = [f"{prefix}-{4400 + n}-{'AB'[n % 2]}" for prefix in ("KX", "KZ") for n in range(40)]
    add(client, *(f"Part {code} is a steel bracket for shelves." for code in codes))
    for code in codes[::4]:
        for typed in (code, code.lower().replace("-", "")):
            assert code in found(client, f"Have you got {typed} in stock?")[0]


def test_every_row_of_a_table_is_found_with_its_header(client):
    add(client, "\n".join(["|".join(PARTS[0]), "-|-|-", *map("|".join, PARTS[1:])]))
    for row in PARTS[1:]:
        best = found(client, f"What does {row[0]} cost?")[0]
        assert best.startswith("Part|Name|Price")
        assert "|".join(row) in best


def test_a_row_is_found_by_a_name_in_it_and_not_by_a_word_of_the_header(make_client):
    names = ["Okafor", "Lindqvist", "Patel", "Moreau", "Tanaka", "Novak"]
    table = "Name|Team|Extension\n-|-|-\n" + "\n".join(f"{name}|Repairs|20{n}" for n, name in enumerate(names))
    add(client := make_client(policy_mode="off"), table)
    assert [len(found(client, f"How do I reach {name}?")) for name in names] == [1] * 6
    assert Wording.of("What is your name?").relevance(0.2, found(client, "Okafor")[0]) < 0.3


def test_words_are_found_in_a_script_with_no_spaces(client):
    add(client, "海港厅可以容纳四十人。", "退款需要提前一周申请。", "花园厅在一楼。")
    assert found(client, "怎么申请退款", top_k=1) == ["退款需要提前一周申请。"]


def test_scores_fall_and_the_threshold_and_top_k_bound_the_hits(client):
    add(client, *(f"Room {n} is for hire. " + "It has chairs, tables and a view of the town. " * 16 for n in range(9)))
    scores = [hit["score"] for hit in post(client, "/retrieve", query="hire a room", top_k=9)["results"]]
    assert (len(scores), scores) == (9, sorted(scores, reverse=True))
    assert 4_000 < sum(map(len, found(client, "hire a room"))) <= 5_000
    assert found(client, "hire a room", score_threshold=0.99) == []


def test_a_collection_with_no_sparse_vectors_is_searched_written_and_left_as_it_is(qdrant, make_client):
    qdrant.create_collection("old", models.VectorParams(size=384, distance=models.Distance.COSINE))
    client = make_client(policy_mode="off")
    add(client, ROOMS, collection="old")
    assert found(client, HARBOUR, collection="ALL")[0].startswith("Harbour Room")
    assert not qdrant.get_collection("old").config.params.sparse_vectors


def test_our_collections_on_a_server_gain_words_at_the_start(qdrant, make_client):
    first = make_client(policy_mode="off")
    add(first, ROOMS)
    first.stop()
    qdrant.delete_vector_name("docs", "rag_words")
    vectors = make_client(policy_mode="off").engine.stores.vectors
    assert (vectors.layout("docs").has_words, vectors.count("docs", lacks_words())) == (True, 0)


def test_follow_ups_keep_their_subject_and_other_messages_get_no_notes(make_client):
    add(client := make_client(policy_mode="off"), ROOMS)

    def first(*conversation):
        return next((fact.heading for fact in retrieved(client.engine, *conversation)), None)

    for message in ("And where is it?", "How much does it cost?", "Does it have a projector?", "Und wo ist er?", "Yes"):
        assert first(HARBOUR, message) == "Harbour Room", message
    assert first(HARBOUR, "Thanks!", "And where is it?", "Why?") == "Harbour Room"
    assert first(HARBOUR, "What about the Garden Room?", "Where is it?") == "Garden Room"
    assert first(("Which is the smallest?", "That is the Garden Room."), "Where is it?") == "Garden Room"
    assert first(HARBOUR, "Can I get a refund?") == "Refunds"
    for message in ("Thanks, that's great", "What is photosynthesis?", "Is it cold in Oslo?", "How are you?", "Hello"):
        assert first(HARBOUR, message) is None, message
    assert first("Write a poem about a day at the zoo") is None


def test_sources_come_with_the_answer_in_the_api_the_thread_and_the_gateway(make_client, model):
    client = make_client()
    ok(client.post("/corpus/docs/files", params={"name": "staff.pdf"}, content=handbook_pdf()))
    asked = "What is the mileage rate?"
    source = ask(client, asked, thread_id="t")["sources"][0]
    assert (source["document"], source["heading"], source["page"]) == (
        "staff.pdf",
        "Staff Handbook > Expenses > Mileage",
        2,
    )
    assert "45 pence" in source["passage"]
    assert "(page 2)" in sent(model)
    assert ok(client.get("/threads/t/turns", params={"user_id": "u"}))[0]["sources"][0] == source
    body = {"model": "any", "messages": [{"role": "user", "content": asked}]}
    assert ok(client.post("/v1/chat/completions", json=body))["sources"][0] == source
    events = client.post("/v1/chat/completions", json={**body, "stream": True}).text.split("data: ")[1:-1]
    assert [chunk["sources"][0] for chunk in map(json.loads, events) if "sources" in chunk] == [source]


def test_a_persona_quotes_its_own_collections_alone(client, model):
    add(client, "Customers get a discount of 5% with the club card.", collection="shop")
    add(client, "Staff get a discount of 40%.", collection="staff")

    def quoted(**edit):
        ok(client.put("/personas/u/shop", json=edit))
        sources = ask(client, "What discount do staff get?", persona_id="shop")["sources"]
        return sorted(source["collection"] for source in sources)

    assert quoted(collections=["shop"]) == quoted(name="Shop") == ["shop"]
    assert "40%" not in sent(model)
    assert quoted(collections=[]) == []
    assert quoted(collections=None) == ["shop", "staff"]


@pytest.mark.parametrize(
    ("older", "newer", "asked"),
    [
        ("I live in Leeds", "I moved to York", "Where do I live?"),
        ("I moved to York", "I live in Leeds", "Where do I live?"),
        ("I work at the library.", "I have a new job at the hospital.", "Where do I work?"),
        ("I am a vegetarian.", "I eat meat again.", "Am I a vegetarian?"),
    ],
)
def test_memories_have_their_dates_and_the_newer_is_marked_and_read_last(make_client, model, older, newer, asked):
    client = make_client(policy_mode="off")
    again = asked.replace("?", " now?")
    for month, text in enumerate([older, newer, again], 1):
        append(client.engine.stores, text, now=datetime(2025, month, 9, tzinfo=UTC))
    ask(client, asked)
    assert sent(model).partition(NOTES_HEADING)[2].splitlines()[1:4] == [
        f'- The user told you earlier (on 2025-01-09): "{older}"',
        f'- The user told you earlier (on 2025-02-09, {NEWER}): "{newer}"',
        f'- The user told you earlier (on 2025-03-09): "{again}"',
    ]


def test_a_memory_that_is_said_again_is_the_newest_and_one_place_goes_to_it(engine):
    for month, text in enumerate(["I live in Leeds", "I moved to York", "I live in Leeds"], 1):
        append(engine.stores, text, now=datetime(2025, month, 9, tzinfo=UTC))
    facts = retrieved(engine, "Where do I live?")
    assert {(fact.text, fact.said_at.month, fact.newer) for fact in facts} == {
        ("I live in Leeds", 3, True),
        ("I moved to York", 2, False),
    }


def test_a_fact_late_in_a_long_message_is_found_in_other_words_and_goes_with_it(client, model):
    log(client, f"{RAMBLING * 30}By the way, I am allergic to peanuts. {RAMBLING}", thread_id="t")
    ask(client, "Which foods are dangerous for me?")
    assert "allergic to peanuts" in sent(model)
    assert len(sent(model)) < 1_000
    assert recall(client, "Which foods are dangerous for me?", user_id="v") == []
    assert found(client, "allergic to peanuts", score_threshold=-1) == []
    ok(client.delete("/threads/t", params={"user_id": "u"}))
    assert list(client.engine.stores.vectors.scroll(MEMORY_PARTS)) == []


def test_a_fact_in_the_middle_of_a_huge_message_is_found_by_its_words(engine):
    append(engine.stores, f"{RAMBLING * 100}My locker code is ZQ-7731. {RAMBLING * 100}")
    [fact] = retrieved(engine, "What is my locker code?")
    assert "ZQ-7731" in fact.text


def test_reindex_moves_memory_and_the_corpus_to_the_multilingual_embedder(make_client, monkeypatch):
    first = make_client(policy_mode="off")
    add(first, ROOMS)
    log(first, f"{RAMBLING * 4}My dog is called Biscuit.")
    first.engine.stores.outbox.drain()
    first.stop()
    monkeypatch.setenv("EMBED_MODEL", "multilingual")
    run("reindex")
    client = make_client(policy_mode="off")
    assert found(client, "¿Me devuelven el dinero si cancelo?")[0].startswith("Refunds")
    assert "Biscuit" in recall(client, "Как зовут мою собаку?")[0]


def test_bench_retrieval_scores_the_files_that_it_is_given(tmp_path):
    (tmp_path / "rooms.md").write_text(ROOMS)
    pairs = [{"question": HARBOUR, "answer": "seats  40"}, {"question": HARBOUR, "answer": "seats 99"}]
    (tmp_path / "q.jsonl").write_text("\n".join(map(json.dumps, pairs)))
    result = run(
        "bench", "retrieval", "--documents", tmp_path / "rooms.md", "--questions", tmp_path / "q.jsonl", "--json"
    )
    assert [figure["value"] for figure in json.loads(result.stdout)][:3] == [2, 3, 50]
