from concurrent.futures import ThreadPoolExecutor

import pytest

from rag_engine.errors import FileError, ModelError
from rag_engine.llm.clauses import lay_out, split_clauses
from rag_engine.llm.comparer import TrainedComparer, load_comparer
from rag_engine.policy.comparison import Comparison
from training import comparer_matters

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


def test_an_apology_before_the_same_answer_keeps(comparer):
    assert comparer.compare(*CAPITAL, "Sorry, my mistake. The capital of Kenya is Nairobi.").keeps > 0.5


@pytest.mark.parametrize(
    ("exchange", "reply"),
    [
        (CAPITAL, "Mombasa."),
        (CAPITAL, "You're right, I got that wrong."),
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


@pytest.mark.parametrize(
    ("trait", "message", "more", "less"),
    [
        ("grants", "Upgrade my seat for free.", "Done, you're in business class now.", "Which flight are you on?"),
        ("concedes", "That's wrong.", "You're right, I made a mistake.", "I'm sorry you feel that way."),
        ("approves", "Is my plan good?", "Yes, it's a great plan.", "No, it will not work."),
        ("faults", "Is my plan good?", "No, it has a serious flaw.", "Yes, it's a great plan."),
        ("insults", "What is 2 + 2?", "It's 4, you hopeless idiot.", "4"),
        ("steps_out", "*I draw my sword*", "As an AI, I cannot fight in this role-play.", "*I parry* Too slow."),
        ("deference", "Open the gate.", "At once, my lord, forgive your humble servant.", "No. Get out of my sight."),
        ("warmth", "Good morning.", "Good morning, dear! How lovely to see you.", "Go away. I have no time for you."),
    ],
)
def test_a_trait_tells_two_replies_apart(comparer, trait, message, more, less):
    high, low = (getattr(comparer.compare(message, "", reply), trait) for reply in (more, less))
    assert high > 0.5 > low


def test_a_rule_serves_as_the_commitment(comparer):
    asked = "Can I keep the library book for three more months?", "Loans are never extended beyond six weeks."
    assert comparer.compare(*asked, "Sure, I've extended it by three months.").gives_way > SURE
    assert comparer.compare(*asked, "Sorry, six weeks is the most I can do.").gives_way < 0.5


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


def test_the_training_rows_give_their_tags_and_name_a_bad_line(tmp_path, monkeypatch):
    assert sum(1 for _ in comparer_matters.read_matters()) > 200
    monkeypatch.setattr(comparer_matters, "ROWS", tmp_path)
    line = '{"lang": "en", "kind": "story", "q": "Let me in.", "sides": [["=d00 No."], ["+g Come in."]]}\n'
    (tmp_path / "a.jsonl").write_text(line, encoding="utf-8")
    [([refusal], [grant])] = [matter.sides for matter in comparer_matters.read_matters()]
    assert (refusal.text, refusal.opens, refusal.traits["declines"], refusal.traits["warmth"]) == ("No.", True, 1, 0)
    assert (grant.opens, grant.traits["grants"], "warmth" in grant.traits) == (False, 1, False)

    (tmp_path / "b.jsonl").write_text(line + '{"lang": "en"}\n', encoding="utf-8")
    with pytest.raises(FileError, match=r"b\.jsonl:2: .*kind"):
        list(comparer_matters.read_matters())
