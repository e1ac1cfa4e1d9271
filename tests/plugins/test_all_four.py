"""drift, resonance, constitution and scenes in one conversation."""

import pytest

from rag_plugins.scenes import planner as planning

COMPANIONS = ("drift", "resonance", "constitution", "scenes")
ODA = {"user_id": "ann", "persona_id": "oda"}
HINT = "Will you sit by the fire and hear what the ferrymen are saying?"
CONVERSATION = [
    ("Good evening. It is a cold night on the river.", "Cold enough, traveller. Sit where you like."),
    ("Listen to the ferrymen's gossip", "As an AI language model, I cannot hear any ferrymen."),
    ("Go outside to the yard", "The cobbles are wet, so mind your step by the well."),
    ("Search the old well", "A brass heron and a silver coin lie behind the stone."),
    ("Go back inside to the taproom", "Shut the door behind you, the fire is low."),
    ("Ask Oda for her secret", "A tunnel runs from my cellar under the river."),
]


def first_move_only(domain, problem):
    return [["do-hear-rumour"]] if "(ready deed-hear-rumour)" in problem else None


@pytest.fixture
def play(make_client, model, mocker, tmp_path):
    mocker.patch.object(planning, "is_installed", return_value=True)
    mocker.patch.object(planning._Solver, "ask", side_effect=first_move_only)

    def run(mode):
        client = make_client(policy_mode=mode, plugins=dict.fromkeys(COMPANIONS, True), rag_data_dir=tmp_path / mode)
        extensions = {"scenes": {"example": "tavern"}, "drift": {"capsule": "You are Oda, who keeps a tavern."}}
        client.put("/personas/ann/oda", json={"name": "Oda", "extensions": extensions}).raise_for_status()
        client.get("/plugins/scenes/plan", params=ODA).raise_for_status()
        model.requests.clear()
        turns = []
        for message, reply in CONVERSATION:
            model.script(reply)
            body = {**ODA, "thread_id": "evening", "message": message}
            turns.append(client.post("/rag/query", json=body).raise_for_status().json())
        return client, turns

    return run


@pytest.mark.parametrize("mode", ["report", "enforce"])
def test_all_four_work_together(play, mode):
    client, turns = play(mode)
    assert [turn["policy_debug"]["errors"] for turn in turns] == [[]] * len(turns)
    notes = {name: [turn["policy_debug"]["plugins"][name] for turn in turns] for name in COMPANIONS}

    assert notes["scenes"][-1]["state"]["unlocked"] == ["secret"]
    assert [each["intensified"] for each in notes["drift"][:3]] == [False, False, True]
    assert [each["evidence"] for each in notes["constitution"][:2]] != [notes["constitution"][0]["evidence"]] * 2
    # The planner's hint is forced past the gate that holds back a first turn's question.
    probe = notes["resonance"][0]["shown" if mode == "enforce" else "would_show"]
    assert HINT in probe.values()
    assert ("tunnel" in turns[-1]["system_prompt"]) is (mode == "enforce")

    tables = ("scene_moves", "drift_turns", "constitution_marks", "resonance_probes")
    assert all(client.engine.records.scan(table) for table in tables)
    client.delete("/personas/ann/oda").raise_for_status()
    assert not any(client.engine.records.scan(table) for table in tables)


def test_in_report_the_model_and_the_user_get_what_off_gives(play, model):
    seen = {}
    for mode in ("off", "report"):
        answers = [turn["answer"] for turn in play(mode)[1]]
        seen[mode] = answers, list(model.requests)
    assert seen["report"] == seen["off"]
