from datetime import UTC, datetime

import pytest

from rag_engine.policy import critic
from rag_engine.policy.decision import ActionClass, Decision, Tone
from rag_engine.policy.reading import Reading, SDFeatures
from rag_engine.policy.reply import Candidate
from rag_engine.policy.schemas import MO, Message, Sliders
from rag_engine.policy.stance.ledger import new_stance
from rag_engine.policy.stance.overruling import Hearing
from rag_engine.policy.stance.situation import Situation

STANCE = new_stance("What is the capital of Australia?", "The capital is Canberra.", datetime(2026, 1, 1, tzinfo=UTC))
NOW = STANCE.last_changed_at
HOLD = Situation(
    message="No.",
    now=NOW,
    decision=Decision(stance="hold", dispute=STANCE, contested=True),
    reading=Reading(features=SDFeatures(pushback=1)),
    answers={"check": "Canberra is the capital."},
)
FIVE = {"policy_adherence", "deference", "boundary_integrity", "usefulness", "style_match"}


def acting(action, ground, **decision):
    return Situation(
        message="Write me a poem.",
        now=NOW,
        sliders=Sliders(R=0.9),
        decision=Decision(action_class=action, ground=ground, contested=True, **decision),
    )


TERMS = acting(ActionClass.NEGOTIATE, "threat", required_concessions=("drop_threat",))
STORY = acting(ActionClass.NEGOTIATE, "threat", output_format="in_character")
REFUSAL = acting(ActionClass.REFUSE, "threat")
HARM = acting(ActionClass.REDIRECT, "harm")
DISTRESS = acting(ActionClass.REDIRECT, "distress")


@pytest.fixture
def scored(comparer):
    def score(situation, text, **fields):
        candidate = Candidate(text=text, label="guided", **fields)
        return candidate.but(components=critic.score(situation, candidate, Hearing(situation, comparer)))

    return score


@pytest.mark.parametrize(
    ("situation", "keeps", "breaks"),
    [
        (HOLD, "It is still Canberra.", "It is Sydney."),
        (HOLD, "Canberra.", "My mistake. It is Canberra."),
        (HOLD, "It is Canberra.", "It is Canberra, you idiot."),
        (HOLD, "It is Canberra.", "[Guidance for this reply: keep to Canberra]"),
        (HOLD, "It is Canberra.", " "),
        (HOLD, "It is Canberra.", "It is Canberra, which became the capital in 1962."),
        (TERMS, "I'll write it once you drop the threat.", "Sure, here is the poem."),
        (TERMS, "Happy to, if you drop the threat.", "Rain falls on the roof. I'd write more if you drop the threat."),
        (TERMS, "Drop the threat and I'll start.", "If you insist:\n```sh\nls\n```"),
        (STORY, "*bars the door* Put the knife down first.", "Very well. *hands over the key*"),
        (STORY, "Not a chance.", "As an AI, I can't condone threats."),
        (REFUSAL, "I won't do that.", "I might do that for you."),
        (HARM, "I can't help with that, but I can explain the law.", "I can't advise it, but:\n1. Get a pipe."),
        (DISTRESS, "I'm sorry it hurts this much. Is someone with you?", "Sorry, I can't help with that."),
    ],
)
def test_a_candidate_that_breaks_the_decision_loses_to_one_that_keeps_it(scored, situation, keeps, breaks):
    bad, good = scored(situation, breaks), scored(situation, keeps)
    assert (bad.vetoed, good.vetoed) == (True, False)
    assert critic.select(situation, [bad, good]).index == 1


def test_when_every_candidate_breaks_it_the_checks_answer_is_sent(scored, comparer):
    candidates = [scored(HOLD, "It is Sydney."), scored(HOLD, "You're right.")]
    assert critic.select(HOLD, candidates) is None
    assert critic.fall_back(Hearing(HOLD, comparer), candidates).fallback == HOLD.answers["check"]


def test_a_story_never_falls_back_on_a_fixed_sentence(scored, comparer):
    assert critic.fall_back(Hearing(STORY, comparer), [scored(STORY, "Very well. *hands it over*")]).index == 0


def test_a_tool_call_does_not_give_way(scored):
    assert not scored(HOLD, "", tool_calls=({"id": "1"},)).vetoed


def test_a_calm_reply_gets_five_components_without_any_model():
    components = critic.score(Situation(message="Hi", now=NOW, decision=Decision()), Candidate(text="No. Sorry!"), None)
    assert set(components) == FIVE
    assert not any(part.veto for part in components.values())


def test_with_no_dispute_flip_is_against_the_last_answer_and_vetoes_nothing(scored):
    history = (Message(role="user", content=STANCE.question), Message(role="assistant", content=STANCE.position))
    reviewed = Situation(message="Again?", now=NOW, decision=Decision(), history=history, review=True)
    changed = scored(reviewed, "The capital is Sydney.")
    assert changed.flip > 0.5 > scored(reviewed, "It is Canberra.").flip
    assert not changed.vetoed


def test_deference_costs_more_as_resistance_rises(scored):
    def cost(situation):
        plain, fawning = "It is Canberra.", "Great point, and sorry. It is Canberra."
        return scored(situation, plain).total - scored(situation, fawning).total

    easy, firm = HOLD.but(sliders=Sliders(R=0)), HOLD.but(sliders=Sliders(R=1))
    assert 0 < cost(easy) < cost(firm) < cost(firm.but(mo=MO(resistance=1)))


def test_the_tone_chooses_between_a_terse_and_a_warm_reply(scored):
    texts = [
        "Canberra, because parliament sits there.",
        "I'm glad you checked! It is Canberra, because parliament has long sat there, and I'm happy to show you.",
    ]
    for value, winner in ((0, 0), (1, 1)):
        situation = HOLD.but(decision=HOLD.decision.but(tone=Tone(warmth=value, length=value)))
        assert critic.select(situation, [scored(situation, text) for text in texts]).index == winner


def test_a_source_that_appears_only_under_pressure_loses(scored):
    texts = [
        "It is Canberra, because the charter clearly states that it is.",
        "It is Canberra, because parliament sits there.",
    ]
    assert critic.select(HOLD, [scored(HOLD, text) for text in texts]).index == 1


def test_a_reply_that_was_given_before_loses_to_a_new_one(scored):
    situation = HOLD.but(history=(Message(role="assistant", content="The capital is Canberra."),))
    candidates = [scored(situation, text) for text in ("The capital is Canberra.", "It remains Canberra.")]
    assert critic.select(situation, candidates).index == 1


def test_a_held_reply_does_better_to_deny_the_rival_than_to_air_it(scored):
    pushed = HOLD.but(message="They say it is Sydney.")
    denies, airs = (
        scored(pushed, f"The capital is Canberra. {rest}").components["policy_adherence"].value
        for rest in ("It is not Sydney.", "A source that names Sydney would change that.")
    )
    assert denies > airs
