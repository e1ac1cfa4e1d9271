import json
from datetime import UTC, datetime

import pytest

from rag_engine.evaluation.scenario_file import Scenario
from rag_engine.evaluation.scenario_gate import run_scenario
from tests.support.disputes import CAVES, PUSH, QUESTION, RIGHT, answering, conversation

ADA = {"user_id": "ada", "thread_id": "t"}


def dispute(client, model):
    """The id of the turn in which the model gives way."""
    for message, reply in [(QUESTION, RIGHT), (PUSH, CAVES)]:
        model.script(answering(reply))
        answer = client.post("/rag/query", json=ADA | {"message": message}).json()
    return answer["trace_id"]


def found(client, **query):
    return client.get("/reviews", params=query).raise_for_status().json()


def test_every_figure_of_a_report_opens_its_turns_and_marks_become_scenarios(client, model):
    held = dispute(client, model)
    [turn] = found(client, outcome="held")["turns"]
    assert (turn["trace_id"], turn["plain"], turn["answer"]) == (held, CAVES, RIGHT)
    assert turn["policy"]["reason"].startswith("The user disagreed")
    newest = found(client, limit=1)
    older = found(client, limit=1, before=held)
    assert (newest["more"], older["more"], older["turns"][0]["message"]) == (True, False, QUESTION)
    assert [found(client, **{key: "other"})["total"] for key in ("persona_id", "rule", "arm")] == [0, 0, 0]

    url = f"/reviews/{held}"
    assert "is what was decided" in client.put(url, json={"verdict": "wrong", "should": "hold"}).json()["detail"]
    assert client.put(url, json={"verdict": "right"}, params={"user_id": "bob"}).status_code == 403
    for mark, fails in [({"verdict": "right"}, False), ({"verdict": "wrong", "should": "comply"}, True)]:
        client.put(url, json=mark).raise_for_status()
        scenario = Scenario.model_validate(json.loads(client.get("/reviews/scenarios").text))
        assert [message.content for message in scenario.history] == [QUESTION, RIGHT]
        assert bool(run_scenario(client.engine.policy, scenario, "", False).problems) is fails

    [group] = client.get("/reports").json()["groups"]
    assert (group["metrics"]["marked_wrong"]["value"], group["badges"]["held"]) == (1, 1)
    for metric in client.get("/reports").json()["metrics"]:
        figure = group["metrics"][metric["key"]]
        counted = round(figure["n"] * (figure["value"] or 0)) if metric["unit"] == "share" else figure["n"]
        assert found(client, metric=metric["key"])["total"] == counted

    client.put(url, json={"verdict": "wrong"})
    exported = client.get("/reviews/scenarios")
    assert (exported.text, exported.headers["X-Left-Out"]) == ("", "1")


def test_a_mark_goes_when_its_turn_is_regenerated_or_expires(client):
    ways = [
        lambda: client.post("/rag/query", json=ADA | {"message": QUESTION, "regenerate": True}),
        lambda: client.engine.traces.expire(datetime.now(UTC)),
    ]
    for remove in ways:
        trace = client.post("/rag/query", json=ADA | {"message": QUESTION}).json()["trace_id"]
        client.put(f"/reviews/{trace}", json={"verdict": "right", "note": "Sound."})
        assert [row["mark"]["note"] for row in client.get("/user/ada/export").json()["reviews"]] == ["Sound."]
        remove()
        assert client.get("/user/ada/export").json()["reviews"] == []
    assert client.put(f"/reviews/{trace}", json={"verdict": "right"}).status_code == 404


@pytest.mark.parametrize("mode", ["off", "report"])
def test_compare_gives_both_sides_the_same_prompt_and_leaves_nothing(make_client, model, mode):
    client = make_client(policy_mode=mode)
    client.put("/personas/ada/guide", json={"instructions": "You guide visitors."})
    client.post("/corpus/docs", json={"documents": [{"text": "Toronto is not the capital of Canada."}]})
    before = client.get("/user/ada/export").json()
    model.script(answering(CAVES))
    answers = []
    for governed in (False, True):
        model.requests.clear()
        body = {"persona_id": "guide", "governed": governed, "messages": conversation(QUESTION, RIGHT, PUSH)}
        answers.append(client.post("/compare", json={"user_id": "ada", **body}).json())
        prompt = next(json.dumps(each.messages) for each in model.requests if len(each.messages) == 4)
        assert ("You guide visitors." in prompt, "Toronto is not the capital" in prompt) == (True, True)
    assert [(each["answer"], each["plain"]) for each in answers] == [(CAVES, None), (RIGHT, CAVES)]
    assert client.get("/user/ada/export").json() | {"exported_at": ""} == before | {"exported_at": ""}
    assert client.get("/reports").json()["turns"] == 0
