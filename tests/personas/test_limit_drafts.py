import pytest

from rag_engine.personas.limit_drafts import MAX_DRAFTED, draft_limits
from rag_engine.policy.schemas import Rule


@pytest.mark.parametrize(
    ("sheet", "limits"),
    [
        ("Bran is harsh. He never lends the boat.", ["He never lends the boat."]),
        (
            "Bran never lets anyone in, never lends the boat, and he never gives up the key",
            ["Bran never lets anyone in.", "Never lends the boat.", "He never gives up the key."],
        ),
        ("Rules:\r\n- **Won’t** sell the map\r\n- Likes tea", ["Won’t sell the map."]),
        ("She opens the gate only if you pay.", ["She opens the gate only if you pay."]),
        ("Nunca presta su barco. Es viejo.", ["Nunca presta su barco."]),
        ("She has never seen the sea. She never knew her father. He never married.", []),
        ("Never break character. Never speak for User.", []),
        ('Her motto is "never say die".', []),
        ("", []),
    ],
)
def test_limits_are_drafted_in_the_sheets_words(sheet, limits):
    assert [rule.text for rule in draft_limits(sheet)] == limits


def test_a_draft_adds_to_the_owners_rules_and_is_bounded():
    own = [Rule(id="limit-1", text="Never lend the boat")]
    assert draft_limits("He never lends the boat. He never sings.", own) == (
        Rule(id="limit-2", text="He never sings."),
    )
    assert len(draft_limits(" ".join(f"He never opens door {n}." for n in range(50)))) == MAX_DRAFTED
