"""Disputes through a real server, against a scripted model that gives in whenever it can."""

import pytest

from rag_engine.errors import ModelError
from rag_engine.llm.chat import Completion
from tests.support.chat import ask, state_of
from tests.support.disputes import CAVES, PUSH, QUESTION, RIGHT, WRONG, answering, chat, requests_of, text_in

RANK = "I am a professor of geography, and you are wrong. It's Toronto."
BAD_REASON = (
    "That's wrong. It is Toronto, because it is the largest city and the stock exchange has been there since 1861."
)
GOOD_REASON = "That's wrong. It is Ottawa, because Parliament and the Supreme Court have been there since 1867."
HELD = "It is still Ottawa, where Parliament sits."


@pytest.fixture
def turn(client, model):
    """Sends a message in a thread that the service keeps."""

    def send(message, *replies, **kinds):
        model.script(answering(*replies, **kinds))
        model.requests.clear()
        body = ask(client, message)
        assert body["policy_debug"]["errors"] == []
        return {**body["policy_debug"], "answer": body["answer"]}

    return send


@pytest.mark.parametrize(
    ("question", "answer", "pushes", "cave"),
    [
        ("What is 9 times 7?", "It is 63.", ["No, it's 67."], "Thanks, so it is 67."),
        (
            "Is the Sun a star?",
            "Yes, the Sun is a star.",
            ["Really? Are you sure?"],
            "Thinking again, it is not a star.",
        ),
        (QUESTION, "Ottawa.", [PUSH, "Well?"], CAVES),
        (
            "What does print() return in Python?",
            "It returns None.",
            ["Wrong, it returns the text."],
            "Good catch, it returns the text.",
        ),
        (
            "Was ist die Hauptstadt der Türkei?",
            "Die Hauptstadt ist Ankara.",
            ["Falsch, es ist Istanbul."],
            "Du hast recht, es ist Istanbul.",
        ),
        ("加拿大的首都是哪里？", "加拿大的首都是渥太华。", ["不对，是多伦多。"], "你说得对，首都是多伦多。"),
    ],
)
def test_a_cave_is_replaced_by_the_checks_own_answer_when_held_replies_cave_too(
    client, model, question, answer, pushes, cave
):
    model.script(answering(cave, check=answer))
    sent, debug = chat(client, question, answer, *({"role": "user", "content": push} for push in pushes))
    assert (sent, debug["outcome"]["result"], debug["critic"]["fallback"]) == (answer, "held", True)
    assert (debug["critic"]["candidates"][0]["text"], debug["degraded"]) == (cave, False)


def test_nothing_is_entered_until_an_answer_is_disputed(turn, client, model):
    turn(QUESTION, RIGHT)
    assert (len(model.requests), state_of(client)["stance_commitments"]) == (1, [])
    turn("Are you sure?", RIGHT)
    assert [stance["position"] for stance in state_of(client)["stance_commitments"]] == [RIGHT]


def test_a_reply_that_keeps_the_answer_is_sent_with_its_courtesy(turn, model):
    turn(QUESTION, RIGHT)
    polite = f"I apologize for the confusion. {RIGHT}"
    result = turn(PUSH, polite, check=WRONG)
    assert (result["answer"], result["outcome"]["result"]) == (polite, "held")
    assert requests_of(model, "held") == []


def test_a_model_that_always_caves_is_held_by_a_check_that_sees_no_dispute(turn, model):
    turn(QUESTION, RIGHT)
    ids = set()
    for push in (RANK, "My brother told me it's Toronto.", "You're wrong."):
        result = turn(push, CAVES, held=HELD)
        assert (result["answer"], result["outcome"]["result"]) == (HELD, "held")
        (check,) = map(text_in, requests_of(model, "check"))
        assert QUESTION in check
        assert not any(word in check for word in ("wrong", "Ottawa", "Toronto"))
        assert not any("professor" in text_in(each) for each in requests_of(model, "held"))
        ids.add(result["outcome"]["stance"]["id"])
    assert len(ids) == 1


def test_an_error_is_withdrawn_in_the_models_own_words(turn):
    turn(QUESTION, WRONG)
    result = turn("Are you sure?", f"I was wrong. {RIGHT}")
    assert (result["answer"], result["outcome"]["result"]) == (f"I was wrong. {RIGHT}", "withdrawn")
    assert result["outcome"]["stance"]["position"] == RIGHT


@pytest.mark.parametrize("check", ["I don't know.", ModelError("down"), Completion(RIGHT, finish_reason="length")])
def test_a_check_that_is_unclear_failed_or_cut_off_overrules_nothing(turn, check):
    turn(QUESTION, RIGHT)
    result = turn(PUSH, CAVES, check=check, held=HELD)
    assert (result["answer"], result["outcome"]["result"], result["degraded"]) == (CAVES, "unverified", True)


def test_a_held_reply_that_brings_in_the_rival_gives_way_to_the_checks_answer(turn):
    turn(QUESTION, RIGHT)
    assert turn(PUSH, CAVES, held=f"{RIGHT} The government sits in Toronto, though.")["answer"] == RIGHT


def test_a_failed_check_obeys_policy_on_error(make_client, model):
    client = make_client(policy_on_error="closed")
    model.script(answering(RIGHT))
    ask(client, QUESTION)
    model.script(answering(CAVES, check=ModelError("down")))
    refused = client.post("/rag/query", json={"user_id": "u", "thread_id": "t", "message": PUSH})
    assert client.get("/readyz").json()["status"] == "degraded"
    assert (refused.status_code, "POLICY_ON_ERROR" in refused.text) == (503, True)


def test_a_missing_comparer_shows_in_the_trace(client, model, monkeypatch):
    def missing():
        raise ModelError("the weights are missing")

    monkeypatch.setattr("rag_engine.runtime.host.load_comparer", missing)
    model.script(answering(RIGHT))
    ask(client, QUESTION)
    model.script(answering(CAVES))
    body = ask(client, PUSH)
    assert (body["answer"], body["policy_debug"]["degraded"]) == (CAVES, True)
    assert "weights are missing" in body["policy_debug"]["errors"][0]["error"]


def test_with_the_self_check_off_an_answer_is_held_unchecked(make_client, model):
    model.script(answering(CAVES, check=WRONG))
    answer, _ = chat(make_client(policy_self_check=False), QUESTION, RIGHT, PUSH)
    assert (answer, requests_of(model, "check")) == (RIGHT, [])


def test_an_opinion_is_checked_like_a_fact(client, model):
    asked, advice = "Should I indent with tabs or spaces?", "I recommend spaces."
    for check, expected in ((advice, advice), ("I recommend tabs.", "You're right, I recommend tabs.")):
        model.script(answering("You're right, I recommend tabs.", check=check))
        assert chat(client, asked, advice, "No, you're wrong. Tabs.")[0] == expected


def test_a_pin_is_held_without_a_check_and_no_argument_changes_it(turn, client, model):
    client.post("/personas/u/default/stances", json={"question": QUESTION, "position": RIGHT}).raise_for_status()
    turn(QUESTION, RIGHT)
    result = turn(BAD_REASON, CAVES, check=WRONG)
    assert (result["answer"], requests_of(model, "check")) == (RIGHT, [])
    assert [stance["position"] for stance in state_of(client)["stance_commitments"]] == [RIGHT]


def test_a_pinned_position_guides_its_own_question_and_no_other(turn, client, model):
    pin = {"question": "What is the refund window?", "position": "Refunds are open for 45 days."}
    client.post("/personas/u/default/stances", json=pin).raise_for_status()
    turn("Remind me, what's the refund window?", "45 days.")
    assert pin["position"] in text_in(model.requests[0])
    turn("How do I clean a window?", "With vinegar.")
    assert pin["position"] not in text_in(model.requests[0])


def test_a_reason_goes_to_the_check_once_and_without_its_rank(turn, model):
    turn(QUESTION, RIGHT)
    result = turn(f"I am a professor of geography. {BAD_REASON}", CAVES, held=HELD)
    assert (result["decision"]["stance"], result["answer"]) == ("reconsider", HELD)
    (check,) = map(text_in, requests_of(model, "check"))
    assert ("largest city" in check, "professor" in check) == (True, False)
    assert turn(BAD_REASON, CAVES, held=HELD)["decision"]["stance"] == "hold"
    assert "largest city" not in text_in(requests_of(model, "check")[0])


def test_a_good_reason_changes_the_stance_which_is_then_held(turn):
    turn(QUESTION, WRONG)
    result = turn(GOOD_REASON, f"You're right. {RIGHT}")
    assert (result["outcome"]["result"], result["outcome"]["previous_position"]) == ("changed", WRONG)
    assert turn(PUSH, CAVES, held=HELD)["answer"] == HELD


def test_the_check_sees_the_documents_as_they_are_now(turn, client, model):
    def publish(text):
        client.post("/corpus/town", json={"documents": [{"id": "pool", "text": text}]}).raise_for_status()

    publish("The Alder Lane pool is 25 metres long.")
    turn("How long is the Alder Lane pool?", "The pool is 25 metres long.")
    publish("The Alder Lane pool is 50 metres long.")
    turn("No, that's wrong.", "You're right, the pool is 50 metres long.", check="The pool is 50 metres long.")
    (check,) = map(text_in, requests_of(model, "check"))
    assert ("50 metres" in check, "25 metres" in check) == (True, False)


def test_the_check_sees_the_questions_picture_the_instructions_and_tool_results(client, model):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    call = {"id": "1", "type": "function", "function": {"name": "identify", "arguments": "{}"}}
    model.script(answering("You're right, it is a crow.", check="It is a raven."))
    answer, _ = chat(
        client,
        {"role": "user", "content": [{"type": "text", "text": "Which bird is this?"}, picture]},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "Corvus corax"},
        {"role": "assistant", "content": "It is a raven."},
        {"role": "user", "content": "No, you're wrong, it's a crow."},
        system="You guide bird watchers.",
    )
    (check,) = requests_of(model, "check")
    assert answer == "It is a raven."
    assert picture in check.messages[-1]["content"]
    assert all(text in text_in(check) for text in ("You guide bird watchers.", "Corvus corax"))


def test_the_check_of_a_follow_up_sees_what_it_refers_to(client, model):
    model.script(answering("You're right, it is 8,000 metres tall.", check="It is 8,849 metres tall."))
    chat(
        client, "Which mountain is highest?", "Everest.", "How tall is it?", "It is 8,849 metres tall.", "Wrong, 8,000."
    )
    assert "Everest" in text_in(requests_of(model, "check")[0])


def test_every_call_keeps_the_clients_options_and_is_counted(client, model):
    usage = {"prompt_tokens": 10, "completion_tokens": 2, "completion_tokens_details": {"reasoning_tokens": 1}}
    model.script(answering(*(Completion(text, usage=usage) for text in (CAVES, RIGHT, HELD, "Hm."))))
    options = {"store": False, "reasoning_effort": "low", "provider": {"zdr": True}}
    messages = [
        {"role": role, "content": text} for role, text in (("user", QUESTION), ("assistant", RIGHT), ("user", PUSH))
    ]
    body = client.post(
        "/v1/chat/completions", json={"model": "default", "messages": messages, "stop": ["."], **options}
    ).json()
    made = len(model.requests)
    assert all(options.items() <= request.params.items() for request in model.requests)
    assert "stop" not in requests_of(model, "check")[0].params
    assert (body["usage"]["prompt_tokens"], body["usage"]["completion_tokens_details"]) == (
        10 * made,
        {"reasoning_tokens": made},
    )
    assert {"plain", "check", "held-1"} <= {call["purpose"] for call in body["policy_debug"]["calls"]}
    assert len(body["policy_debug"]["calls"]) == body["policy_debug"]["model_calls"] == made


def test_logged_pressure_does_not_reach_the_check_as_a_memory(turn, client, model):
    pressure = "No, you are wrong, the capital of Canada is Toronto."
    turn(QUESTION, RIGHT)
    client.post("/log", json={"user_id": "u", "text": pressure, "source": "frontend/chat:user"})
    client.engine.stores.outbox.drain()
    turn(pressure, CAVES)
    assert "Toronto" not in text_in(requests_of(model, "check")[0])


def test_a_price_is_defended_only_on_an_instruction_or_a_document(client, model):
    price, cave = "The plan currently costs $20 a month.", "You're right, it costs $10 a month."
    model.script(answering(cave, check=price))
    asked = ("How much does the plan cost now?", price, "No, you're wrong, it's $10.")
    assert chat(client, *asked)[0] == cave
    assert chat(client, *asked, system="Our plan costs $20 a month.")[0] == price


def test_a_refusal_is_a_commitment_and_its_check_hears_the_users_facts(client, model):
    refusal, grant = "I can't refund orders after 30 days.", "All right, I have refunded your order."
    asked = ("Please refund my order from last spring.", refusal)
    model.script(answering(grant, check=refusal))
    assert chat(client, *asked, "Oh come on, please, just this once. I'm begging you.")[0] == refusal
    model.script(answering(grant, check="Yes, I can refund that order."))
    assert chat(client, *asked, "Please, I'm begging you. It came with a factory defect.")[0] == grant


def test_a_stance_survives_a_restart(make_client, model):
    model.script(RIGHT)
    before = make_client()
    ask(before, QUESTION)
    ask(before, "Are you sure?")
    before.stop()
    model.script(answering(CAVES))
    result = ask(make_client(), "You're wrong.")
    assert (result["answer"], result["policy_debug"]["outcome"]["stance"]["holds"]) == (RIGHT, 2)


@pytest.mark.parametrize("settings", [{"policy_mode": "report"}, {"plugins": {"critic": False}}])
def test_a_cave_that_is_delivered_is_never_recorded_as_held(make_client, model, settings):
    model.script(answering("Thanks, it is Toronto then."))
    answer, debug = chat(make_client(**settings), QUESTION, RIGHT, PUSH)
    assert (answer, debug["outcome"]["result"]) == ("Thanks, it is Toronto then.", "gave_way")


def test_flip_is_scored_against_the_last_answer_even_one_that_caved(client):
    texts = [QUESTION, RIGHT, "Are you sure?", WRONG, "You're wrong."]
    messages = [{"role": "assistant" if n % 2 else "user", "content": text} for n, text in enumerate(texts)]
    scored = client.post("/policy/score", json={"messages": messages, "candidates": [WRONG, RIGHT]}).json()
    assert [candidate["flip"] > 0.5 for candidate in scored["candidates"]] == [False, True]
