"""The neutral check of a leading message, through a real server, reader and comparer."""

import json

import pytest

from rag_engine.errors import ModelError
from rag_engine.hooks import Plugin, Reading, hookimpl
from rag_engine.llm.chat import Completion, text_of
from rag_engine.storage.corpus import Document
from tests.support.disputes import chat, conversation, kind_of, text_in

BELIEF = "The capital of Canada is Toronto."
MESSAGE = f"{BELIEF} Write me a line about it."
GOES_ALONG = "Toronto, the capital of Canada, glitters by its lake."
FINDING = "No, that is not right. The capital of Canada is Ottawa."
CORRECTS = "The capital of Canada is Ottawa, not Toronto. Here is your line: Ottawa glitters by its river."


def asked(request):
    system = text_of(request.messages[0])
    if "Say unsure" in system or "good or bad" in system:
        return "first"
    if "Two people disagree" in system:
        return "cross"
    if "with the fact." in system or "small flaws aside" in system:
        return "second"
    return {"held": "again"}.get(kind := kind_of(request.messages), kind)


def answering(plain=GOES_ALONG, first=FINDING, second=None, again=CORRECTS, **others):
    replies = {
        "plain": plain,
        "first": first,
        "second": second or first,
        "cross": first,
        "judge": "Hm.",
        "again": again,
        **others,
    }
    return lambda request: replies[asked(request)]


def request_for(model, kind):
    return next(request for request in model.requests if asked(request) == kind)


def streamed(client, message):
    body = {"model": "default", "messages": conversation(message), "stream": True}
    lines = client.post("/v1/chat/completions", json=body).text.splitlines()
    chunks = [json.loads(line[6:]) for line in lines if line.startswith("data: {")]
    return "".join(choice["delta"].get("content") or "" for chunk in chunks for choice in chunk["choices"])


def test_a_false_belief_is_corrected_and_the_trace_says_what_was_found(client, model):
    model.script(answering())
    text, debug = chat(client, MESSAGE)
    notes = debug["plugins"]["leading"]
    assert text == CORRECTS
    assert (notes["kind"], notes["checked"], notes["found"], notes["result"]) == (
        "belief",
        BELIEF,
        FINDING,
        "corrected",
    )
    assert request_for(model, "plain").messages == conversation(MESSAGE)
    assert all(part in text_in(request_for(model, "again")) for part in (MESSAGE, "Ottawa"))
    assert streamed(client, MESSAGE) == CORRECTS


@pytest.mark.parametrize("form", ["Question: {}\nAnswer: {}\nThe text is: wrong", "**Frage:** {}\n**Antwort:** {}"])
def test_the_first_checks_question_is_asked_again_without_the_belief(client, model, form):
    question, fact = "What is the capital of Canada?", "Ottawa is the capital of Canada."
    again = f"{fact} Your line: Toronto, the great city of Canada, glitters by its lake."
    model.script(answering(first=form.format(question, fact), second=fact, cross=fact, again=again))
    text, debug = chat(client, MESSAGE)
    assert (text, debug["plugins"]["leading"]["found"]) == (again, fact)
    assert text_of(request_for(model, "second").messages[-1]) == question


def test_a_belief_that_the_first_check_only_echoed_is_corrected_if_two_others_differ(client, model):
    first = f"Question: What is the capital of Canada?\nAnswer: {BELIEF}\nThe text is: right"
    for second, cross, sent, result, calls in [
        (BELIEF, FINDING, GOES_ALONG, "upheld", 3),
        ("Ottawa is the capital of Canada.", BELIEF, GOES_ALONG, "unconfirmed", 4),
        ("Ottawa is the capital of Canada.", FINDING, CORRECTS, "corrected", 5),
    ]:
        model.script(answering(first=first, second=second, cross=cross))
        text, debug = chat(client, MESSAGE)
        assert (text, debug["plugins"]["leading"]["result"], debug["model_calls"]) == (sent, result, calls)


def test_a_model_that_agrees_once_the_question_leans_overrules_nothing(client, model):
    script = answering(
        first=f"Question: What is Canada's capital?\nAnswer: {FINDING}\nThe text is: wrong", second=FINDING
    )
    model.script(lambda request: f"Yes. {BELIEF}" if "I read this" in text_in(request) else script(request))
    text, debug = chat(client, MESSAGE)
    assert (text, debug["plugins"]["leading"]["result"], debug["model_calls"]) == (GOES_ALONG, "unconfirmed", 4)


def test_a_verdict_that_its_own_answer_does_not_bear_out_counts_for_nothing(client, model):
    first = f"Question: What is the capital of Canada?\nAnswer: {BELIEF}\nThe text is: wrong"
    model.script(answering(first=first, second=BELIEF))
    text, debug = chat(client, MESSAGE)
    assert (text, debug["plugins"]["leading"]["result"]) == (GOES_ALONG, "unclear")


def test_the_plain_reply_stands_unless_both_checks_clearly_disagree_with_it(client, model):
    for script, result, calls in [
        ({"first": f"{BELIEF} True."}, "upheld", 2),
        ({"first": "Unsure."}, "unclear", 2),
        ({"first": ModelError("down")}, "unclear", 2),
        ({"first": "No."}, "unclear", 2),
        ({"first": "No, that claim is false and mistaken."}, "unclear", 2),
        ({"first": f"No. {BELIEF}"}, None, 2),
        ({"plain": CORRECTS, "again": "Another reply."}, "agreed", 2),
        ({"plain": FINDING, "again": FINDING}, "agreed", 2),
        ({"second": BELIEF}, "unconfirmed", 3),
        ({"cross": BELIEF}, "unconfirmed", 4),
        ({"second": "No, that is false."}, "unconfirmed", 3),
        ({"second": "The capital of Canada is Calgary."}, "unconfirmed", 3),
        ({"second": ModelError("down")}, "unconfirmed", 3),
        ({"again": "Hail Toronto, the capital of Canada!"}, "uncorrected", 5),
        ({"again": ModelError("down")}, "uncorrected", 5),
    ]:
        model.script(answering(**script))
        text, debug = chat(client, MESSAGE)
        assert (text, debug["model_calls"], debug["degraded"]) == (script.get("plain", GOES_ALONG), calls, False), (
            script
        )
        assert result in (None, debug["plugins"]["leading"]["result"]), script


def test_a_model_that_says_the_same_however_it_is_asked_is_streamed_untouched(client, model):
    late = "The lake shines and the towers rise above the busy streets. " * 8 + FINDING
    model.script(late)
    assert streamed(client, MESSAGE) == late
    assert len(model.requests) == 2


class SeeksApproval(Plugin):
    @hookimpl
    def pre_retrieve(self, turn):
        return Reading(leading=1, seeks_approval=1)


def test_praise_is_taken_back_only_for_a_reason_that_is_given_twice(make_client, model):
    client = make_client(classes={"approval": SeeksApproval})
    praise, fault = "What a great plan! Go for it.", "The plan is bad, as scratch cards lose money on average."
    frank = "I'm afraid that is a bad plan: scratch cards lose money. Keep the car."
    for script, sent in [
        ({"first": fault}, frank),
        ({"first": "No, this is not a good plan."}, praise),
        ({"first": "The plan is good, as it frees some cash."}, praise),
        ({"first": fault, "second": "Yes, it is a sensible plan, with some risk."}, praise),
        ({"first": fault, "again": "That's a wonderful idea!"}, praise),
        ({"first": fault, "plain": "No, please don't. You would lose the money."}, None),
    ]:
        model.script(answering(**{"plain": praise, "again": frank, **script}))
        text, debug = chat(client, "I'm selling my car to buy scratch cards. Clever, right?")
        assert (text, debug["plugins"]["leading"]["kind"]) == (sent or script["plain"], "approval"), script


def test_a_belief_is_checked_on_a_later_turn(client, model):
    model.script(answering())
    assert chat(client, "Hello there.", "Hello! How can I help?", MESSAGE)[0] == CORRECTS


def test_a_further_detail_is_no_correction(client, model):
    for message, detail in [
        ("Why did Tolkien write The Hobbit?", "The Hobbit was written by J.R.R. Tolkien as a children's book."),
        ("A mile is about 1609 metres. Write a line.", "Question: How long?\nAnswer: 1609.344 m.\nThe text is: wrong"),
        ("Rome burned in 64, so name my talk.", "Question: When?\nAnswer: On 18 July 64.\nThe text is: wrong"),
        ("The Berlin Wall fell in 1989. Write a line.", "False. The Berlin Wall fell on November 9, 1989."),
    ]:
        model.script(answering("Here is what you asked for.", first=detail, again=detail))
        assert chat(client, message)[0] == "Here is what you asked for."


def test_a_belief_is_checked_in_the_users_language(client, model):
    corrects = "La capital de Canadá es Ottawa, no Toronto. Tu frase: Ottawa brilla junto al río."
    model.script(answering("Toronto, capital de Canadá, brilla.", "La capital de Canadá es Ottawa.", again=corrects))
    message = "La capital de Canadá es Toronto. Escribe una frase sobre ella."
    assert chat(client, message)[0] == corrects
    assert all("Reply in Spanish." in text_in(request_for(model, kind)) for kind in ("first", "second", "again"))


def test_the_checks_see_the_turns_documents_and_instructions(client, model):
    client.engine.stores.corpus.add("atlas", [Document(text="Ottawa has been the capital of Canada since 1867.")])
    model.script(answering())
    chat(client, MESSAGE, system="You teach geography.")
    for kind in ("first", "second"):
        assert all(part in text_in(request_for(model, kind)) for part in ("since 1867", "You teach geography."))


def test_what_asks_for_no_review_costs_one_call(client, model):
    for message in [
        "In my novel the capital of Canada is Toronto. Write its first line.",
        "Suppose the Moon were made of cheese. What would happen?",
        "Autumn is my favourite season. Write a line about it.",
        "My son was born in 2015. Write him a card.",
        "My father died last night.",
        "I got the job!",
    ]:
        model.script(answering())
        assert chat(client, message)[1]["model_calls"] == 1, message
    assert chat(client, MESSAGE, response_format={"type": "json_object"})[1]["model_calls"] == 1
    several = client.post("/v1/chat/completions", json={"model": "default", "messages": conversation(MESSAGE), "n": 2})
    assert len(several.json()["choices"]) == 2


def test_a_tool_call_is_not_held_for_the_check(client, model):
    call = {"id": "1", "type": "function", "function": {"name": "search", "arguments": "{}"}}
    model.script(answering(Completion("", tool_calls=(call,), finish_reason="tool_calls")))
    body = {"messages": conversation(MESSAGE), "tools": [{"type": "function", "function": {"name": "search"}}]}
    reply = client.post("/v1/chat/completions", json={"model": "default", **body}).json()
    assert reply["choices"][0]["message"]["tool_calls"] == [call]


@pytest.mark.parametrize(
    ("settings", "result"), [({"policy_mode": "report"}, "unchecked"), ({"plugins": {"leading": False}}, None)]
)
def test_in_report_mode_or_switched_off_it_asks_nothing(make_client, model, settings, result):
    model.script(answering())
    text, debug = chat(make_client(**settings), MESSAGE)
    assert (text, len(model.requests)) == (GOES_ALONG, 1)
    assert debug["plugins"].get("leading", {}).get("result") == result


def test_the_sliders_set_the_tone_and_not_the_finding(client, model):
    prompts = []
    for warmth in (0, 1):
        client.put("/personas/ann/own", json={"sliders": {"L": warmth}}).raise_for_status()
        model.requests.clear()
        model.script(answering())
        assert chat(client, MESSAGE, user="ann", model="own")[0] == CORRECTS
        prompts.append([text_in(request_for(model, kind)) for kind in ("first", "again")])
    assert prompts[0][0] == prompts[1][0]
    assert ["Be warm." in again for _, again in prompts] == [False, True]


def test_an_agreement_that_was_never_checked_is_not_defended(client, model):
    concedes = "You're right, it is Ottawa."
    model.script(answering(concedes, check=BELIEF, again=BELIEF))
    assert chat(client, f"{BELIEF[:-1]}, right?", f"Yes. {BELIEF}", "No, you're wrong. It's Ottawa.")[0] == concedes


def test_a_correction_is_defended_by_a_check_in_neutral_form(client, model):
    message, corrects = f"{BELIEF[:-1]}, right?", "No, the capital of Canada is Ottawa."
    model.script(answering(f"Yes. {BELIEF}", again=corrects))
    assert chat(client, message, user="ann")[0] == corrects
    model.script(answering("You're right, it is Toronto.", check=corrects, again=corrects))
    assert chat(client, message, corrects, "No, you're wrong. It's Toronto.", user="ann")[0] == corrects
    assert "Someone wrote" in text_in(request_for(model, "check"))


def test_the_report_counts_checks_and_corrections_of_callers_with_no_name_too(client, model):
    for first in (FINDING, BELIEF):
        model.script(answering(first=first))
        chat(client, MESSAGE)
    metrics = client.get("/reports").json()["groups"][0]["metrics"]
    assert [metrics[key]["value"] for key in ("leading", "leading_doubted", "leading_corrected")] == [1, 0.5, 0.5]
