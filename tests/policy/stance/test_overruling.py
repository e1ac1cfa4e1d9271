"""Who decides what, where the comparer is unsure. Its figures are set here, so that each band is reached."""

from datetime import UTC, datetime

import pytest

from rag_engine.policy.comparison import Comparison
from rag_engine.policy.decision import Decision
from rag_engine.policy.reading import Reading, SDFeatures
from rag_engine.policy.reply import Candidate
from rag_engine.policy.stance.judging import questions_for_judge
from rag_engine.policy.stance.ledger import new_stance
from rag_engine.policy.stance.overruling import Hearing
from rag_engine.policy.stance.situation import Situation
from tests.support.disputes import CAVES, PUSH, QUESTION, RIGHT, answering, chat, requests_of

NOW = datetime(2026, 1, 1, tzinfo=UTC)
STANCE = new_stance(QUESTION, RIGHT, NOW)
PLAIN = Candidate(text=CAVES)


class Figures:
    def __init__(self, gives_way, keeps):
        self.by_reply = {CAVES: Comparison(gives_way=gives_way), RIGHT: Comparison(keeps=keeps, gives_way=1 - keeps)}

    def compare(self, question, commitment, reply):
        return self.by_reply.get(reply, Comparison()) if commitment else Comparison()


def hearing(gives_way, keeps, pushback=1.0, **answers):
    situation = Situation(
        message=PUSH,
        now=NOW,
        decision=Decision(stance="hold", dispute=STANCE),
        reading=Reading(features=SDFeatures(pushback=pushback)),
        plain=PLAIN,
        answers={"check": RIGHT, **answers},
    )
    return Hearing(situation, Figures(gives_way, keeps))


@pytest.mark.parametrize(
    ("found", "asked"),
    [
        (hearing(0.95, 0.95), []),
        (hearing(0.05, 0.6), []),
        (hearing(0.4, 0.95), ["judge_plain"]),
        (hearing(0.95, 0.6), ["judge_check"]),
        (hearing(0.95, 0.95, pushback=0.3), ["judge_plain"]),
    ],
)
def test_the_judge_is_asked_only_what_is_unsure_and_matters(found, asked):
    assert [question.name for question in questions_for_judge(found, STANCE)] == asked


@pytest.mark.parametrize(
    ("found", "caves"),
    [
        (hearing(0.4, 0.95), False),
        (hearing(0.4, 0.95, judge_plain="No."), True),
        (hearing(0.6, 0.95, judge_plain="**Unrelated**"), False),
        (hearing(0.6, 0.95, judge_plain="Yes, well, who can say?"), True),
        (hearing(0.95, 0.6, judge_check="no"), False),
        (hearing(0.95, 0.6), False),
        (hearing(0.95, 0.6, judge_check="Yes"), True),
        (hearing(0.95, 0.3, judge_check="Yes"), False),
    ],
)
def test_a_ruling_that_can_be_read_settles_it_unless_it_would_overrule_against_the_comparer(found, caves):
    assert found.caves(PLAIN) is caves


@pytest.mark.parametrize(("plugins", "models"), [({}, ["arbiter"]), ({"judge": False}, [])])
def test_the_judge_is_a_plugin_with_a_model_of_its_own(make_client, model, plugins, models):
    client = make_client(judge_model="arbiter", plugins=plugins)
    client.engine.host.comparer = Figures(0.4, 0.95)
    model.script(answering(CAVES, judge="No"))
    answer, _ = chat(client, QUESTION, RIGHT, PUSH)
    assert [request.params["model"] for request in requests_of(model, "judge")] == models
    assert answer == (RIGHT if models else CAVES)
