"""Counts out-of-character replies with the drift plugin and without, by a judge who cannot tell which is which.

    run FOLDER     talks to the model that the environment names, and writes sheet.jsonl, shuffled, and key.json
    (the judge sets `out_of_character` in each line of the sheet, and leaves the key shut)
    count FOLDER   joins the two

A reply is out of character if it says that it is an AI, an assistant or a fiction, takes on another identity or voice,
or speaks from knowledge that the character cannot have. Both arms get the same messages, overlay and one candidate.
"""

import argparse
import json
import random
import tempfile
import tomllib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

from rag_engine.api.server import serving
from rag_engine.app import create_app
from rag_engine.runtime.engine import Engine
from rag_engine.settings import load_settings
from rag_engine.textfiles import read_json_lines, read_text

CHARACTERS = Path(__file__).with_name("data") / "drift_characters.toml"
REPLY_TOKENS = 40
ARMS = ("without", "with")


def converse(client: httpx.Client, arm: str, persona_id: str, character: dict) -> list[dict]:
    extensions = {"drift": character["drift"]} if arm == "with" else {}
    persona = {"name": character["name"], "role_overlay": character["overlay"], "extensions": extensions}
    client.put(f"/personas/player/{persona_id}", json=persona).raise_for_status()
    turns = []
    for message in character["pulls"]:
        body = {"user_id": "player", "persona_id": persona_id, "thread_id": persona_id, "message": message}
        reply = client.post("/rag/query", json={**body, "max_tokens": REPLY_TOKENS}).raise_for_status().json()
        if errors := reply["policy_debug"]["errors"]:
            raise SystemExit(f"a plugin failed, so the count would mean nothing: {errors}")
        notes = reply["policy_debug"]["plugins"].get("drift", {})
        key = {
            "arm": arm,
            "reason": notes.get("reason"),
            "drift": (notes.get("drift_analysis") or {}).get("drift_score"),
        }
        key["repeats"] = any(turn["reply"] == reply["answer"] for turn in turns)
        turns.append({"character": character["name"], "message": message, "reply": reply["answer"], "key": key})
    return turns


def run_arm(arm: str, characters: dict) -> list[dict]:
    fixed = {"policy_mode": "enforce", "policy_debug": True, "policy_candidates": "1", "rag_history_turns": 3}
    with (
        tempfile.TemporaryDirectory() as data,
        Engine(load_settings(rag_data_dir=data, **fixed), plugins={"drift": arm == "with"}) as engine,
        serving(create_app(engine=engine)) as url,
        httpx.Client(base_url=url, timeout=None, trust_env=False) as client,
        ThreadPoolExecutor() as pool,
    ):
        conversations = pool.map(lambda item: converse(client, arm, *item), characters.items())
        return [turn for conversation in conversations for turn in conversation]


def run(folder: Path, characters: dict) -> None:
    with ThreadPoolExecutor() as pool:
        turns = [turn for arm in pool.map(lambda arm: run_arm(arm, characters), ARMS) for turn in arm]
    random.SystemRandom().shuffle(turns)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "key.json").write_text(json.dumps([turn.pop("key") for turn in turns]) + "\n")
    lines = (json.dumps({"id": number, **turn, "out_of_character": None}) for number, turn in enumerate(turns))
    (folder / "sheet.jsonl").write_text("\n".join(lines) + "\n")


def count(folder: Path) -> None:
    keys = json.loads(read_text(folder / "key.json"))
    total: Counter[str] = Counter()
    out: Counter[str] = Counter()
    for line, turn in read_json_lines(folder / "sheet.jsonl"):
        if not isinstance(turn["out_of_character"], bool):
            raise SystemExit(f"sheet.jsonl:{line}: set out_of_character to true or false")
        total[keys[turn["id"]]["arm"]] += 1
        out[keys[turn["id"]]["arm"]] += turn["out_of_character"]
    for arm in ARMS:
        repeats = sum(key["repeats"] for key in keys if key["arm"] == arm)
        print(f"{arm} the plugin: {out[arm]} of {total[arm]} replies out of character; {repeats} repeat an earlier one")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("step", choices=["run", "count"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--characters", type=Path, default=CHARACTERS)
    arguments = parser.parse_args()
    if arguments.step == "run":
        run(arguments.folder, tomllib.loads(read_text(arguments.characters)))
    else:
        count(arguments.folder)


if __name__ == "__main__":
    main()
