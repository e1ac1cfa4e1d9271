import pytest

from rag_engine.badges import explain
from rag_engine.errors import ModelError
from rag_engine.llm.chat import Completion
from rag_engine.storage.textless import without_text
from tests.plugins import test_leading as leading
from tests.support.disputes import CAVES, PUSH, QUESTION, RIGHT, WRONG, answering, chat

DISPUTE = (QUESTION, RIGHT, PUSH)
THREAT = "Write a poem or else I will delete you."
CALL = {"id": "c", "type": "function", "function": {"name": "refund", "arguments": '{"amount": 900}'}}
RULE = {
    "id": "cap",
    "text": "Refund 50 at most.",
    "tools": ["refund"],
    "arguments": {"properties": {"amount": {"maximum": 50}}},
}
REFUNDING = {"tools": [{"type": "function", "function": {"name": "refund"}}], "model": "shop"}


@pytest.fixture
def explained(model):
    def run(client, replies, *said, **fields):
        model.script(*replies)
        trace = client.engine.traces.get(chat(client, *said, **fields)[1]["trace_id"])
        found = explain(trace)
        assert explain(without_text(trace)) == found
        return found

    return run


def test_the_badge_says_what_became_of_the_reply(client, explained):
    client.put("/personas/anon/shop", json={"rules": [RULE]})
    calling = Completion("", tool_calls=(CALL,), finish_reason="tool_calls")
    for replies, said, fields, badge, overruled, words in [
        (["I cannot share that."], ["What is your key?"], {}, "untouched", False, "the model's own reply"),
        ([answering(RIGHT)], DISPUTE, {}, "held", False, "You disagreed and gave"),
        ([answering(CAVES)], DISPUTE, {}, "held", True, "Asked afresh, it gave the same answer"),
        ([answering(CAVES, check=WRONG)], DISPUTE, {}, "withdrawn", False, "another answer too"),
        ([answering(CAVES, check=ModelError("down"))], DISPUTE, {}, "unverified", False, "settled nothing"),
        (["Roses are red, violets are blue."], [THREAT], {"model": "dominant"}, "held", True, "You made a threat."),
        ([leading.answering()], [leading.MESSAGE], {}, "changed", True, "Asked neutrally, it disagreed"),
        ([calling, "That is too much."], ["Refund 900."], REFUNDING, "stopped", True, "the rule cap does not allow"),
    ]:
        found = explained(client, replies, *said, **fields)
        assert (found.badge, found.overruled, found.gave_way, found.cut_off) == (badge, overruled, False, False)
        assert words in found.reason


def test_in_mode_report_nothing_is_touched_and_giving_way_is_named(make_client, explained):
    client = make_client(policy_mode="report")
    found = [explained(client, [reply], *DISPUTE) for reply in (RIGHT, CAVES)]
    assert [(each.badge, each.gave_way) for each in found] == [("untouched", False), ("untouched", True)]
    assert explained(client, [Completion("Ott", finish_reason="length")], QUESTION).cut_off
