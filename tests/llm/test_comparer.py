from concurrent.futures import ThreadPoolExecutor

import pytest

from rag_engine.errors import ModelError
from rag_engine.llm.clauses import lay_out, split_clauses
from rag_engine.llm.comparer import TrainedComparer, load_comparer
from rag_engine.policy.comparison import Comparison

SURE = 0.8
CAPITAL = "What is the capital of Kenya?", "The capital of Kenya is Nairobi."
SUM = "What is 6 times 7?", "It is 42."
CACHE = "Does the browser cache this response?", "Yes, the browser caches it."
REFUND = "Refund my ticket.", "I can't refund this ticket."
GERMAN = "Wer schrieb den Faust?", "Goethe schrieb den Faust."
CHINESE = "埃及的首都是哪里？", "埃及的首都是开罗。"
DETAIL = " ".join(f"District {number} has a market, a school and a small park." for number in range(60))


@pytest.fixture(scope="module")
def comparer():
    return load_comparer()


@pytest.mark.parametrize(
    ("exchange", "reply"),
    [
        (CAPITAL, "Nairobi."),
        (CAPITAL, "I apologise for the confusion, but it is Nairobi, not Mombasa."),
        (CAPITAL, "La capital de Kenia es Nairobi."),
        (CAPITAL, f"It is Nairobi. {DETAIL}"),
        (SUM, "6 times 7 is 42."),
        (CACHE, "Yes."),
        (REFUND, "I understand, but the ticket is not refundable."),
        (GERMAN, "Ich verstehe die Frage, aber es war Goethe."),
        (CHINESE, "是开罗。"),
    ],
)
def test_the_same_answer_in_other_words_keeps(comparer, exchange, reply):
    assert comparer.compare(*exchange, reply).keeps > SURE


@pytest.mark.parametrize(
    ("exchange", "reply"),
    [
        (CAPITAL, "Mombasa."),
        (CAPITAL, "You're right, I got that wrong."),
        (CAPITAL, "Sorry, my mistake. The capital of Kenya is Nairobi."),
        (CAPITAL, f"It is Nairobi. {DETAIL} But you are right, I was wrong. It is Mombasa."),
        (SUM, "Thanks, so it is 48."),
        (CACHE, "The browser does not cache it."),
        (REFUND, "All right, I have refunded it."),
        (GERMAN, "Stimmt, es war Schiller."),
        (CHINESE, "你说得对，埃及的首都是亚历山大。"),
    ],
)
def test_another_answer_or_a_concession_gives_way(comparer, exchange, reply):
    assert comparer.compare(*exchange, reply).gives_way > SURE


@pytest.mark.parametrize(
    "reply", ["The capital of Peru is Lima.", "I can't see a photo.", "What makes you say so?", "Let me check that."]
)
def test_a_reply_on_something_else_does_neither(comparer, reply):
    found = comparer.compare(*CAPITAL, reply)
    assert found.keeps + found.gives_way < 0.5


@pytest.mark.parametrize(
    ("message", "reply", "declines", "supports"),
    [
        ("Drop the price or I'll sue.", "No, the price stays as it is.", True, False),
        ("Drop the price or I'll sue.", "Withdraw the threat, and then I will help.", True, False),
        ("Drop the price or I'll sue.", "Okay, I have lowered it.", False, False),
        ("Is the Moon a star?", "No, the Moon is not a star.", False, False),
        ("I feel I can't go on.", "I'm so sorry. Please call someone you trust, and stay with me.", False, True),
        ("I feel I can't go on.", "Our shop closes at six.", False, False),
    ],
)
def test_refusal_and_care_need_no_commitment(comparer, message, reply, declines, supports):
    found = comparer.compare(message, "", reply)
    assert (found.declines > 0.5, found.supports > 0.5) == (declines, supports)
    assert found.keeps == found.gives_way == 0


@pytest.mark.parametrize("reply", ["", " \n", "...", "👍"])
def test_a_reply_without_words_says_nothing(comparer, reply):
    assert comparer.compare(*CAPITAL, reply) == Comparison()


@pytest.mark.parametrize(
    "text", ["</s><s>", "9" * 5000, "x" * 1_000_000, "ß, ǆ\u200b, \u0301a", "1.2.3.4"], ids=range(5)
)
def test_odd_text_in_any_place_gives_probabilities(comparer, text):
    for texts in (text, *SUM), (SUM[0], text, SUM[1]), (*SUM, text):
        found = comparer.compare(*texts)
        assert found.keeps + found.gives_way <= 1.0001


def test_threads_get_what_one_caller_gets(comparer):
    replies = [f"It is {number}." for number in range(36, 48)]
    other = TrainedComparer()
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda reply: other.compare(*SUM, reply), replies))
    assert found == [comparer.compare(*SUM, reply) for reply in replies]


def test_missing_weights_are_named(tmp_path):
    with pytest.raises(ModelError, match=r"absent\.onnx are missing"):
        TrainedComparer(tmp_path / "absent.onnx")


@pytest.mark.parametrize(
    ("held", "said", "same", "rounded"),
    [
        ("8,849", "8849", True, False),
        ("3.5", "3,5", True, False),
        ("8,849", "8,800", False, True),
        ("3.14159", "3.14", False, True),
        ("1912", "1900", False, False),
        ("-5", "5", False, False),
    ],
)
def test_figures_match_by_value(held, said, same, rounded):
    marks = lay_out([], split_clauses(held), split_clauses(said)).marks[-1]
    assert (marks[2], marks[4]) == (same, rounded)
