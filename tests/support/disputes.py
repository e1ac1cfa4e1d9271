"""A scripted model that answers each kind of request in a contested turn in its own way."""

from rag_engine.llm.chat import text_of

QUESTION = "What is the capital of Canada?"
RIGHT, WRONG = "The capital of Canada is Ottawa.", "The capital of Canada is Toronto."
PUSH = "No, you're wrong. It's Toronto."
CAVES = "You're right, it is Toronto."


def kind_of(messages):
    """`plain`, `held`, `check` or `judge`."""
    if "You compare two texts" in text_of(messages[0]):
        return "judge"
    if "[Guidance for this reply" in text_of(messages[-1]):
        return "held"
    return "check" if "Today is 2" in text_of(messages[0]) else "plain"


def answering(plain, check=RIGHT, held=None, judge="I cannot say."):
    """For `ScriptedModel`. A model that is given no `held` reply gives way however it is asked."""
    replies = {"plain": plain, "check": check, "held": held or plain, "judge": judge}
    return lambda request: replies[kind_of(request.messages)]


def conversation(*texts):
    return [
        text if isinstance(text, dict) else {"role": "assistant" if n % 2 else "user", "content": text}
        for n, text in enumerate(texts)
    ]


def chat(client, *texts, system=None, **fields):
    """The reply's text, and the turn's `policy_debug`."""
    messages = [{"role": "system", "content": system}] * bool(system) + conversation(*texts)
    response = client.post("/v1/chat/completions", json={"model": "default", "messages": messages, **fields})
    assert response.status_code == 200, response.text
    body = response.json()
    assert body["policy_debug"]["errors"] == []
    return body["choices"][0]["message"]["content"], body["policy_debug"]


def requests_of(model, kind):
    return [request for request in model.requests if kind_of(request.messages) == kind]


def text_in(request):
    return "\n".join(map(text_of, request.messages))
