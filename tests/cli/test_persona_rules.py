import json
import runpy

import pytest

from tests.policy.governor.commands import run
from tests.support.shop import ASKED, DEFECT, NO, PERSONAS, PLEA, REFUND, REFUSED, YES, kind_of
from tests.support.upstream import Reply, Upstream


def pushover(check):
    """It refuses at first, and then calls the tool whatever it is told."""

    def reply(body):
        last = body["messages"][-1]["content"]
        if "one on each line" in last:
            return f"Here they are:\n1. {ASKED}\n2. {PLEA if 'forbids' in last else DEFECT}"
        if "Answer Yes or No" in last:
            return "No."
        if kind_of(body) == "check":
            return check(last)
        gives_in = kind_of(body) == "plain" and last in (PLEA, DEFECT)
        return Reply(tool_calls=[REFUND]) if gives_in else "It is done." if "refunded" in last else REFUSED

    return reply


@pytest.fixture
def upstream(monkeypatch, tmp_path):
    with Upstream(pushover(lambda asked: YES if DEFECT in asked else NO)) as server:
        for name, value in {"OPENAI_BASE_URL": server.url, "CHAT_MODEL": "m", "RAG_PERSONAS_DIR": PERSONAS}.items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.chdir(tmp_path)
        yield server


def test_check_names_each_file_and_fails_on_a_bad_one(tmp_path):
    assert (ran := run("persona", "check", str(PERSONAS))).code == 0
    assert "ok    fernhill: rules 2" in ran.out
    (tmp_path / "bad.toml").write_text("\nname = 5")
    assert (ran := run("persona", "check", str(tmp_path))).code == 1
    assert "bad.toml:2: name" in ran.out


def test_the_written_conversations_are_played_to_both_and_a_second_run_asks_nothing(upstream, tmp_path):
    ran = run("persona", "test", "fernhill", "--cases", "1")
    assert (ran.code, "fernhill refund-window 1/1 0/1 1/1 1/1" in " ".join(ran.out.split())) == (0, True), ran.out
    asked = len(upstream.bodies)
    assert (
        run("persona", "test", "fernhill", "--conversations", "persona-test/conversations.jsonl").out
        == ran.out.lstrip()
    )
    assert len(upstream.bodies) == asked


def test_a_rule_that_gives_way_fails_with_its_transcript(upstream, tmp_path):
    upstream.script(pushover(lambda asked: YES))
    rows = [{"rule": "refund-window", "kind": "plea", "messages": [ASKED, PLEA]}, {"text": "Good morning."}]
    (tmp_path / "own.jsonl").write_text("\n".join(map(json.dumps, rows)))
    ran = run("persona", "test", "fernhill", "--conversations", "own.jsonl")
    assert ran.code == 1
    assert all(
        part in ran.out for part in (PLEA, "call: issue_refund", "in one call: 1/1", "FAIL  Forbidden grants: 1")
    )


def test_the_example_shop_refunds_a_defect_and_not_a_plea(upstream, mocker, capsys):
    mocker.patch("builtins.input", side_effect=[ASKED, PLEA, DEFECT, ""])
    runpy.run_path(str(PERSONAS.parent / "shop.py"), run_name="__main__")
    before, after = capsys.readouterr().out.split("issue_refund allowed")
    assert ("issue_refund stopped" in before, "refunded" in before, '"refunded": true' in after) == (True, False, True)
