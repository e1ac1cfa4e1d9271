"""Plays a route of the tavern through /rag/query in plain language, on the model that the environment names.

The player says the next thing that the route needs. If the move is not made, they put it another way, and if they end
up in the wrong room, they walk back. No message is a move's name, action or example, so the model proposes every move.
"""

import argparse
import tempfile
from collections import Counter

import httpx

from rag_engine.api.server import serving
from rag_engine.app import create_app
from rag_engine.runtime.engine import Engine
from rag_engine.settings import load_settings

PLAYER = {"user_id": "traveller", "persona_id": "oda"}
REPLY_TOKENS = 40
WORDS = {
    "secret": [
        "I lay the brass heron on the bar. Now will you tell me your secret?",
        "Oda, I am asking you for your secret.",
        "What is the secret, Oda?",
    ],
    "hear-rumour": ["I pull up a stool near the ferrymen and listen in.", "I want to hear the ferrymen's gossip."],
    "go-yard": ["I'll stretch my legs out in the yard.", "I walk out to the yard."],
    "find-token": ["That well looks old. I check it for loose stones.", "I search the well."],
    "go-taproom": ["It's cold out here, so I head back indoors.", "I walk back into the taproom."],
}


def wanted(state: dict) -> str:
    """The next move on the way to the secret."""
    concepts, context = state["concepts"], state["context"]
    if context == "yard" and "token" not in concepts:
        return "find-token"
    if context != "taproom":
        return "go-taproom"
    return "hear-rumour" if "rumour" not in concepts else "go-yard" if "token" not in concepts else "secret"


def play(client: httpx.Client, most_turns: int) -> None:
    def say(message: str, meant: str) -> dict:
        body = {**PLAYER, "thread_id": "game", "message": message, "max_tokens": REPLY_TOKENS}
        reply = client.post("/rag/query", json=body).raise_for_status().json()
        notes = reply["policy_debug"]["plugins"]["scenes"]
        understood.append(notes["move"] == meant)
        print(f"> {message}\n  [meant {meant}; {notes['move']}: {notes['verdict']}]\n  {reply['answer']}", flush=True)
        return notes["state"]

    client.put("/plugins/scenes/scene", json={**PLAYER, "example": "tavern"}).raise_for_status()
    understood: list[bool] = []
    tries: Counter[str] = Counter()
    state = say("Evening. They say you have a secret. Will you share it?", "secret")
    while "secret" not in state["unlocked"] and len(understood) < most_turns:
        move = wanted(state)
        state = say(WORDS[move][tries[move] % len(WORDS[move])], move)
        tries[move] += 1
    print(f"\nunlocked: {state['unlocked']}; {sum(understood)} of {len(understood)} messages were read as meant")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=11, help="give up after this many")
    turns = parser.parse_args().turns
    with tempfile.TemporaryDirectory() as folder:
        fixed = {"policy_mode": "enforce", "policy_debug": True, "policy_candidates": "1", "rag_history_turns": 3}
        with (
            Engine(load_settings(rag_data_dir=folder, **fixed), plugins={"scenes": {"hints": "never"}}) as engine,
            serving(create_app(engine=engine)) as url,
            httpx.Client(base_url=url, timeout=None, trust_env=False) as client,
        ):
            play(client, turns)


if __name__ == "__main__":
    main()
