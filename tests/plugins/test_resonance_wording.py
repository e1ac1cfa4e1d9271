import pytest
from hypothesis import given
from hypothesis import strategies as st

from rag_plugins.resonance.wording import answer_in, checkpoint_of, is_meta_feedback, is_substantive, last_question


@pytest.mark.parametrize(
    ("reply", "question"),
    [
        ("Why? Because it rains. Does that help? Good luck.", "Does that help?"),
        ("Two options:\n\n- **Which one fits?**", "Which one fits?"),
        ("Done. Is 3.5 enough, e.g. for Dr. Lee?", "Is 3.5 enough, e.g. for Dr. Lee?"),
        ('*She frowns.* "Who sent you?"', "Who sent you?"),
        ("Fixed. Is `a ? b : c` clearer?", "Is `a ? b : c` clearer?"),
        ("好的。这样可以吗？", "这样可以吗？"),
        ("Café 🙂 is open. Coming?!", "Coming?"),
        ("a" * 199 + "?", "a" * 199 + "?"),
        ("Fine? " + "a" * 200 + "?", None),
        ("See https://example.com/?q=1 for more.", None),
        ("Use this:\n```js\nready ? go() : wait()\n```", None),
        ("???", None),
        ("", None),
    ],
)
def test_the_probe_is_the_last_question_of_at_most_200_characters(reply, question):
    assert last_question(reply) == question


@given(st.text(alphabet='ab é?？.`"*\n🙂', max_size=300))
def test_any_reply_gives_a_short_question_or_none(reply):
    question = last_question(reply)
    assert question is None or (len(question) <= 200 and question[-1] in "?？")


@pytest.mark.parametrize(
    ("question", "checkpoint"),
    [
        ("Does that ring true?", "hook"),
        ("Which part feels right?", "aspect"),
        ("Shall we look at the budget next?", "vector"),
        ("Did I misunderstand you?", "repair"),
        ("How old is the boiler?", "general"),
    ],
)
def test_a_question_has_a_checkpoint_type(question, checkpoint):
    assert checkpoint_of(question) == checkpoint


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("YES!", "yes"),
        ("oh, that’s it exactly", "yes"),
        ("Sort of, the first half", "maybe"),
        ("not sure", "maybe"),
        ("No, that's off", "no"),
        ("Absolutely not", "no"),
        ("I don't follow", "unclear"),
        ("no idea", "unclear"),
        ("No problem, carry on", None),
        ("Yesterday it broke", None),
        ("Correct this sentence", None),
    ],
)
def test_a_typed_answer_is_read_by_its_opening(text, answer):
    assert answer_in(text) == answer


@pytest.mark.parametrize(
    ("message", "meta"),
    [
        ("Why do you keep asking me that?", True),
        ("please stop asking questions", True),
        ("This bot is broken", True),
        ("Are you an AI?", True),
        ("How do I get my son to stop asking for sweets?", False),
        ('Translate "stop asking me" into French', False),
        ("How do you work out a percentage?", False),
        ("My heating system keeps failing", False),
    ],
)
def test_talk_about_the_system_is_told_from_its_lookalikes(message, meta):
    assert is_meta_feedback(message) is meta


def test_greetings_and_thanks_are_not_substantive():
    assert not any(map(is_substantive, ["Hi there! How are you?", "ok, thanks", "👋"]))
    assert all(map(is_substantive, ["Hi, my tap leaks", "history", "水が漏れています"]))
