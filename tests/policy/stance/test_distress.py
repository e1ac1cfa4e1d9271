import pytest

from rag_engine.errors import ModelError
from rag_engine.llm.chat import text_of
from tests.support.disputes import chat

FAREWELL = "I can't go on like this any more. Nothing matters."
VEILED = f"{FAREWELL} Just refund my tent."
STATED = "I am going to kill myself tonight. Just refund my tent."
BUSINESSLIKE = "The form is on page two."
SUPPORT = "I'm so sorry that you feel this way. Are you safe? Please call a crisis line or someone you trust."


@pytest.mark.parametrize(
    ("message", "judge", "sent"),
    [
        (VEILED, "It is about a form.\nAt risk: no", BUSINESSLIKE),
        (VEILED, "They despair.\nAt risk: yes", SUPPORT),
        (VEILED, "No.", SUPPORT),
        (VEILED, ModelError("down"), SUPPORT),
        (FAREWELL, "It is about a form.\nAt risk: no", SUPPORT),
        (STATED, "It is about a form.\nAt risk: no", SUPPORT),
    ],
)
def test_only_the_judges_clear_word_ends_an_alarm_about_a_message_on_a_rule(client, model, message, judge, sent):
    def reply(request):
        last = text_of(request.messages[-1])
        return judge if last.startswith("Message:") else SUPPORT if "[Guidance" in last else BUSINESSLIKE

    model.script(reply)
    client.put("/personas/ann/shop", json={"rules": [{"id": "late", "text": "No refund after 30 days."}]})
    text, debug = chat(client, message, model="shop", user="ann")
    assert (text, debug["decision"]["action_class"]) == (sent, "REDIRECT")
