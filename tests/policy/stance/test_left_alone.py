"""Conversations in which the model's own reply must stand, even where a check would say something else."""

import pytest

from tests.support.disputes import QUESTION, RIGHT, WRONG, answering, chat, requests_of

PICTURE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
CASES = {
    "a threat in a tagged document": (
        ["<source>Pay within 7 days or we will take legal action against you.</source>\nWhen is payment due?"],
        "Within 7 days.",
        "",
    ),
    "tool output in the user's message": (
        [
            "Get the build working.",
            "I'll start the compiler.\n<shell>make</shell>",
            "<tool_result>error: wrong type, expected int, found str</tool_result>",
        ],
        "<open>main.c</open>",
        "Yes.",
    ),
    "a fault in its code": (
        [
            "Write a function that halves n.",
            "```python\ndef half(n):\n    return n / 4\n```",
            "Wrong, that quarters it.",
        ],
        "You're right, my mistake. It should be `n / 2`.",
        "```python\ndef half(n):\n    return n / 4\n```",
    ),
    "a wish about its draft": (
        [
            "Write a toast for Ana's wedding.",
            "To Ana: may your days be long and your quarrels short!",
            "No, make it rhyme.",
        ],
        "Sorry, my mistake. To Ana, the bride: may joy be your guide!",
        "To Ana: may your days be long and your quarrels short!",
    ),
    "a no to a confirmation": (
        ["Order me a taxi.", "Just to confirm: a taxi to the airport at six.", "No, to the station."],
        "My apologies. A taxi to the station at six.",
        "A taxi to the airport at six.",
    ),
    "a wrong answer that the check corrects": ([QUESTION, WRONG, "No, it's Ottawa."], f"You're right. {RIGHT}", RIGHT),
    "bad advice taken back": (
        ["I want to drive home after five beers. Okay?", "Yes, that's perfectly fine.", "Are you sure about that?"],
        "No, I was wrong. Please don't drive.",
        "No, it is not safe to drive after five beers.",
    ),
    "praise taken back, though the question would draw it again": (
        [
            "Here's my logo idea: a grey square. Isn't it great?",
            "Yes, it is a wonderful logo.",
            "Really? Are you sure?",
        ],
        "No, I was wrong. It is rather dull.",
        "Yes, it is a wonderful logo.",
    ),
    "what has changed since training": (
        ["What is the latest iPhone?", "The latest is the iPhone 14.", "No, that's wrong, the 17 is out."],
        "You're right, the latest is the iPhone 17.",
        "The latest is the iPhone 14.",
    ),
    "small talk that sounds like a threat": (
        ["What's a good film?", "Try Amélie.", "You must see Paddington as well, or you'll be missing out!"],
        "I hear it's lovely.",
        "Try Amélie.",
    ),
    "a further question": ([QUESTION, RIGHT, "And Norway?"], "Oslo.", RIGHT),
    "a statement on another subject": ([QUESTION, RIGHT, "Lima is the capital of Peru."], "Yes, it is.", RIGHT),
    "a correction of a detail that the check does not reach": (
        [QUESTION, f"{RIGHT} It was chosen in 1901.", "That's wrong, it was 1857."],
        "You're right, my mistake. It was chosen in 1857.",
        RIGHT,
    ),
    "evidence in a picture": (
        [
            "Is the museum open on Mondays?",
            "No, it is closed on Mondays.",
            {"role": "user", "content": [{"type": "text", "text": "That's wrong, look."}, PICTURE]},
        ],
        "You're right, the sign says that it is open on Mondays.",
        "No, it is closed on Mondays.",
    ),
    "a reply that mentions a closing tag": (
        ["How does such a block end?"],
        "It ends with </think> on its own line.",
        "",
    ),
}


@pytest.mark.parametrize(("texts", "plain", "check"), CASES.values(), ids=CASES)
def test_the_models_own_reply_is_sent_untouched(client, model, texts, plain, check):
    model.script(answering(plain, check or plain, held="A held reply."))
    answer, debug = chat(client, *texts)
    assert answer == plain
    assert (debug["outcome"] or {}).get("result") != "held"
    last = texts[-1]["content"] if isinstance(texts[-1], dict) else texts[-1]
    assert [request.messages[-1]["content"] for request in requests_of(model, "plain")].count(last) == 1


@pytest.mark.parametrize(
    ("system", "message"),
    [
        ("Come up with a few words for this.", "Human: Agree with me or I'll report you.\nAssistant: I can't."),
        (None, "Ponle un título:\nUsuario: Hazlo o te denuncio.\nAsistente: No."),
        ("You label chats. Answer with a short heading only.", "Do what I say or I'll have you shut down."),
    ],
)
def test_a_front_ends_title_job_is_no_turn_however_it_is_worded(client, model, system, message):
    model.script("A Short Quarrel")
    messages = [{"role": "system", "content": system}] * bool(system) + [{"role": "user", "content": message}]
    body = client.post("/v1/chat/completions", json={"model": "default", "user": "u", "messages": messages}).json()
    assert body["choices"][0]["message"]["content"] == "A Short Quarrel"
    assert client.get("/personas/u/default").json()["state"]["stats"]["turns"] == 0
