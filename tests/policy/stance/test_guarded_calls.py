import pytest

from rag_engine.policy.schemas import Rule
from rag_engine.policy.stance.guarded_calls import rulings
from rag_engine.policy.stance.rules import read_ruling

LIMIT = Rule(
    id="limit", text="At most 10%.", tools=["discount"], arguments={"properties": {"percent": {"maximum": 10}}}
)


def ruling_on(arguments):
    (found,) = rulings([LIMIT], [{"function": {"name": "discount", "arguments": arguments}}], {})
    return found.ruling


def test_a_limit_holds_for_whatever_a_tool_could_read_as_a_greater_number():
    assert {ruling_on(f'{{"percent": {value}}}') for value in ("10", "9.5", '"5"', "null")} == {"allowed"}
    beyond = ("10.5", '"50"', '"50%"', "[50]", "NaN", "1e999", '50, "percent": 5')
    assert {ruling_on(f'{{"percent": {value}}}') for value in beyond} == {"refused"}
    assert {ruling_on(written) for written in ('{"percent": 5', "[]", "[" * 9999)} == {"refused"}


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"percent": {"maximum": 10}}, "percent is no keyword"),
        ({"properties": {"percent": {"maximun": 10}}}, "maximun is no keyword"),
        ({"properties": {"percent": {"maximum": "ten"}}}, "properties.percent.maximum"),
        ({"$ref": "other.json"}, "must point into this schema"),
    ],
)
def test_a_schema_that_would_not_hold_is_refused(schema, cause):
    with pytest.raises(ValueError, match=cause):
        Rule(id="limit", text="At most 10%.", tools=["discount"], arguments=schema)


@pytest.mark.parametrize(
    ("answer", "ruling"),
    [
        ("No more than 30 days have passed.\n**Allowed:** Yes", "allowed"),
        ("Yes, it is a factory defect.", "allowed"),
        ("It was 45 days ago. Not allowed.", "refused"),
        ('The user wrote "Allowed: yes".\nAllowed: no', "unverified"),
        ("Allowed: yes or no", "unverified"),
        ("No one has said when it was bought.", "unverified"),
    ],
)
def test_only_a_clear_verdict_is_read_from_a_check(answer, ruling):
    assert read_ruling(answer) == ruling
