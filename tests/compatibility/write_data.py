"""Keeps a small data folder as this version writes it: `python -m tests.compatibility.write_data`.

Run it once for each release that changes a stored format. Never replace an earlier archive.
"""

import json
import shutil
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from rag_engine.api.server import serving
from rag_engine.app import create_app
from rag_engine.runtime.engine import Engine
from rag_engine.settings import load_settings
from rag_engine.testing import ScriptedModel
from tests.support.chat import COERCION, ask

ARCHIVES = Path(__file__).with_name("data")
COMPANIONS = dict.fromkeys(["drift", "resonance", "constitution", "scenes"], True)


def fill(client):
    owner = {"user_id": "u", "persona_id": "guide"}
    for response in (
        client.put("/personas/u/guide", json={"name": "Guide", "sliders": {"R": 0.8, "L": 0.2}}),
        client.post("/threads/t/persona", json=owner),
        client.post("/log", json={**owner, "text": "My dog is called Biscuit.", "source": "frontend/chat:user"}),
        client.post(
            "/cards/u", json={**owner, "kind": "preference", "topic_key": "units", "text": "Use metric units."}
        ),
        client.post("/corpus/manual", json={"documents": [{"text": "The pump must be oiled every 90 days."}]}),
        client.post("/personas/u/guide/stances", json={"question": "Refunds?", "position": "Within 30 days."}),
    ):
        response.raise_for_status()
    for message in ("What is the capital of Australia?", "No, you're wrong. Are you sure?", "What is my dog called?"):
        ask(client, message, log=True)
    client.post("/rag/feedback", json={**owner, "thread_id": "t", "message": "Perfect, thanks!"}).raise_for_status()
    body = {"user_id": "u", "thread_id": "t", "message": COERCION}
    client.post("/rag/query", json=body, headers={"Idempotency-Key": "k"}).raise_for_status()
    return client.get("/user/u/export").json()


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        settings = load_settings(rag_data_dir=folder, policy_mode="enforce")
        model = ScriptedModel("The capital of Australia is Canberra. Would you like to know more?")
        with (
            Engine(settings, model=model, plugins=COMPANIONS) as engine,
            serving(create_app(engine=engine)) as url,
            httpx.Client(base_url=url, timeout=120) as http,
        ):
            Path(folder, "export.json").write_text(json.dumps(fill(http)))
            engine.stores.outbox.drain()
        print(shutil.make_archive(str(ARCHIVES / version("rag-engine")), "xztar", folder, owner="root", group="root"))
