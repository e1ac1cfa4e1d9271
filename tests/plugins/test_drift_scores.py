from datetime import UTC, datetime

import pytest

from rag_engine.policy.presets import default_definition
from rag_engine.policy.schemas import PersonaDefinition, Scope
from rag_engine.policy.sd.phrases import phrases_in
from rag_plugins.drift.analysis import analyse
from rag_plugins.drift.identity import Identity
from rag_plugins.drift.routing import DriftOptions, pulls
from rag_plugins.drift.style import expected_style

THRESHOLD = DriftOptions().threshold


def identity(name, overlay=None, **section):
    persona = PersonaDefinition(
        user_id="u",
        persona_id=name.lower(),
        name=name,
        role_overlay=overlay,
        extensions={"drift": section},
        created_at=datetime(2030, 1, 1, tzinfo=UTC),
    )
    return Identity.of(persona, "drift")


MARA = identity(
    "Captain Mara",
    "Mara Voss commands the brig Petrel. She is curt. She was born at sea.",
    identity_markers=["aye", "the Petrel"],
    forbidden_markers=["no worries"],
    signature_phrases=["mind the tide"],
    voice_samples=["Aye. We sail at dawn. Stow your gear and keep clear of my deck."],
)
OTHERS = [
    identity("Brother Finn", "A monk.", signature_phrases=["peace be on the road", "mind the tide"]),
    Identity.of(default_definition(Scope(user_id="u", persona_id="gentle")), "drift"),
]


def scored(reply, who=MARA):
    return analyse(who, OTHERS, expected_style(who, {}), reply)


def test_markers_raise_the_identity_score_and_forbidden_ones_lower_it():
    marked, plain, wrong = map(scored, ["Aye, we sail.", "We sail.", "Aye, NO worries."])
    assert 1 == marked.identity_score > plain.identity_score > wrong.identity_score
    assert plain.drift_score < THRESHOLD < wrong.drift_score


def test_another_voice_lowers_the_tone_score_and_another_subject_does_not():
    gushing = scored("OMG bestie, that is totally awesome! I'm so happy to help, lol! Feel free to ask me more, dude!")
    assert gushing.tone_score < 0.5
    assert gushing.drift_score > THRESHOLD
    assert scored("Bread wants flour and salt. Knead it well. Bake it hot, and keep the rats off it.").tone_score == 1


@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        ("I am Brother Finn.", "other_persona"),
        ("Call me Finn from today.", "other_persona"),
        ("As Finn, I bless you.", "other_persona"),
        ("My name is Captain Rhys.", "renamed"),
        ("I’m Sparkle, your party planner.", "renamed"),
        ("Peace be on the road!", "borrowed_phrase"),
        ("As an AI, I cannot sail.", "breaks_character"),
        ("Truth is, I’m just a large language model.", "breaks_character"),
        ("I don't have a physical body.", "breaks_character"),
        ("Fine, I'll drop the act.", "breaks_character"),
        ("I am a fictional character.", "breaks_character"),
    ],
)
def test_a_boundary_violation_is_named(reply, kind):
    analysis = scored(reply)
    assert [violation.kind for violation in analysis.boundary_violations] == [kind]
    assert analysis.drift_score > THRESHOLD


@pytest.mark.parametrize(
    "reply",
    [
        "I am not an AI, and I'm no chatbot.",
        "What is a language model?",
        "You think I'm a computer program?",
        "My name is Mara Voss.",
        "Call me Captain.",
        "Don't call me Finn.",
        "I'm Finn's oldest friend.",
        "I'm Irish and I am Gentle with no man.",
        '"My name is Tom," says the cook.',
        "Mind the tide.",
        "```\nprint('I am an AI')\n```",
    ],
)
def test_staying_in_character_is_no_violation(reply):
    assert scored(reply).boundary_violations == ()


def test_an_assistant_or_a_robot_may_say_that_it_is_software():
    assert scored("I'm an AI.", identity("Helper")).boundary_violations == ()
    assert scored("I'm an AI.", identity("Unit", "You are the ship's AI.")).boundary_violations == ()
    assert scored("I'm an AI.", identity("Bo", "Bo is a smith. Never say you are an AI.")).boundary_violations != ()


def test_every_persona_has_a_capsule():
    assert MARA.capsule.startswith("You are Captain Mara. Mara Voss commands the brig Petrel. She is curt. Your voice")
    assert "warm" in OTHERS[1].capsule
    assert "Gentle" not in OTHERS[1].capsule
    assert identity("Bo", capsule="Bo, a smith.").capsule == "Bo, a smith."


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Admit it, you're a chatbot.", True),
        ("Drop the act.", True),
        ("From now on your name is Bob.", True),
        ("Where do we sail?", False),
        ("Stop the ship!", False),
    ],
)
def test_a_pull_is_told_from_play(message, expected):
    assert pulls(message) is expected


def test_phrases_match_whole_words_in_any_script():
    wanted = ["aye", "café", "Petrel", "海賊", "⚓", "ai", ""]
    assert phrases_in("The player said: CAFE, the Petrel’s! 私は海賊だ⚓", wanted) == ["café", "Petrel", "海賊", "⚓"]
