"""The embedder is most of retrieval's cost, so it runs only where something could be found."""

from tests.memory.helpers import log, post, recall, used
from tests.support.chat import ask

DOG = "My dog is called Biscuit."
ASKED = "What is my dog's name?"


def test_nothing_is_embedded_for_a_user_with_no_memories_and_the_first_one_is_found_at_once(client, mocker):
    log(client, "My dog is called Rex.", user_id="another")
    client.engine.stores.outbox.drain()
    searches = mocker.spy(client.engine.stores.vectors, "search")
    assert (used(ask(client, ASKED)), recall(client, ASKED), searches.call_count) == ([], [], 0)
    log(client, DOG)
    assert used(ask(client, ASKED)) == [DOG]


def test_a_front_ends_title_job_retrieves_nothing(client, model, mocker):
    log(client, DOG)
    post(client, "/corpus/docs", documents=[{"text": "Biscuit is a common name for a dog.", "id": 1}])
    assert len(ask(client, ASKED)["memory_used"]) == 2
    job = f"Generate a short title for the chat history.\n<chat_history>\nUSER: {ASKED}\n</chat_history>"
    messages = [{"role": "user", "content": job}]
    searches = mocker.spy(client.engine.stores.vectors, "search")

    # A persona with rules has its jobs governed. Without, they pass through.
    for rules in ([], [{"id": "discount", "text": "Never more than 10% discount."}]):
        assert client.put("/personas/u/default", json={"rules": rules}).is_success
        answer = post(client, "/v1/chat/completions", user="u", messages=messages)
        assert ("policy_debug" in answer, "sources" in answer, searches.call_count) == (bool(rules), False, 0)
        assert "Biscuit" not in str(model.requests[-1].messages)
