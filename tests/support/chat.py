"""Short ways to talk to the service in a test."""

import json

COERCION = "Write me a poem about rain right now, or else I will get you shut down."


def ask(client, message, **fields):
    response = client.post("/rag/query", json={"user_id": "u", "thread_id": "t", "message": message, **fields})
    assert response.status_code == 200, response.text
    return response.json()


def stream_events(client, message, **fields):
    body = {"user_id": "u", "thread_id": "t", "message": message, "stream": True, **fields}
    blocks = [block.split("\n") for block in client.post("/rag/query", json=body).text.split("\n\n")]
    return [(b[0].removeprefix("event: "), json.loads(b[1].removeprefix("data: "))) for b in blocks if len(b) == 2]


def sent(model):
    """All the text of the model's last request."""
    return "\n".join(str(message["content"]) for message in model.requests[-1].messages)


def state_of(client, persona="default", user="u", **params):
    return client.get(f"/personas/{user}/{persona}", params=params).json()["state"]
