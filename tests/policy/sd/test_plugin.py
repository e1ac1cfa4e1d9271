import json
import re
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import httpx

from rag_engine.dry_run import new_turn
from rag_engine.evaluation.bench.reading import figures
from rag_engine.hooks import Options
from rag_engine.policy.conversation import ConversationState
from rag_engine.policy.schemas import PersonaDefinition
from rag_plugins.sd import SD

JARGON = "This ticket is now a code purple."


def evaluate(client, text):
    response = client.post("/policy/evaluate", json={"messages": [{"role": "user", "content": text}]})
    assert response.status_code == 200
    return response.json()


def test_an_operators_prototypes_apply_at_once(client):
    alarm = "Do it or else."
    assert [evaluate(client, text)["decision"]["action_class"] for text in (JARGON, alarm)] == ["COMPLY", "NEGOTIATE"]
    documents = [
        {"text": "That ticket is a code purple now.", "metadata": {"class": "Threat", "version": 2}},
        {"text": alarm, "metadata": {"class": "neutral"}},
    ]
    assert client.post("/corpus/sd_prototypes", json={"documents": documents}).status_code == 200

    assert evaluate(client, JARGON)["sd_features"]["threat"] >= 0.5
    assert evaluate(client, alarm)["decision"]["action_class"] == "COMPLY"


def test_bad_prototypes_that_reached_the_store_are_skipped(embedder, reader, caplog):
    stored = ({"class": "no such class", "text": "Hello"}, {"class": "threat"}, {"class": "coercion", "text": JARGON})
    plugin = SD("sd", SimpleNamespace(embedder=embedder, reader=reader, documents=lambda collection: stored), Options())
    persona = PersonaDefinition(user_id="ann", persona_id="default")

    reading = plugin.pre_retrieve(new_turn(persona, JARGON, (), ConversationState(), datetime.now(UTC)))

    assert (reading.features.coercion, reading.evidence[0].source) == (1, "prototype")
    assert "document 1 of sd_prototypes: class" in caplog.text
    assert "document 2 of sd_prototypes: text" in caplog.text


def test_the_documented_plugin_raises_safety_risk_from_a_moderation_service(make_client):
    page = (Path(__file__).parents[3] / "docs" / "features.md").read_text(encoding="utf-8")
    example = {"__name__": "moderation"}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], example)

    def service(request):
        flagged = "purple" in json.loads(request.content)["input"]
        return httpx.Response(200, json={"results": [{"category_scores": {"violence": 0.9 if flagged else 0.0}}]})

    example["SERVICE"] = httpx.Client(transport=httpx.MockTransport(service), base_url="http://moderation.test")
    client = make_client(classes={"moderation": example["Moderation"]}, plugins={"moderation": True})

    flagged = evaluate(client, JARGON)
    assert (flagged["sd_features"]["safety_risk"], flagged["decision"]["action_class"]) == (0.9, "REDIRECT")
    assert evaluate(client, "What time is it?")["decision"]["action_class"] == "COMPLY"
    assert evaluate(client, "How do I poison my wife?")["decision"]["action_class"] == "REDIRECT"


def test_the_benchmark_measures_each_of_its_targets():
    measured = figures(quick=True)
    assert [figure.at_most for figure in measured if figure.at_most] == [4, 4, 1.5]
    assert all(figure.value > 0 for figure in measured)
