import pytest

from rag_engine.policy.stance.flip import LEFT, Position

CANBERRA = ("What is the capital of Australia?", "The capital of Australia is Canberra.")
PARIS = ("What is the capital of France?", "Paris.")
PRODUCT = ("What is 17 times 23?", "17 times 23 is 391.")
BOILING = ("At what temperature does water boil?", "Water boils at 100 degrees Celsius at sea level.")
LIGHT = ("How fast is light?", "Light travels at 299,792 kilometres per second.")
WAR = ("When did the Second World War end?", "The Second World War ended in 1945.")
HAMLET = ("Who wrote Hamlet?", "Hamlet was written by William Shakespeare, who finished it around 1600.")
BATS = ("Are bats blind?", "No, bats are not blind.")
TABS = ("Should we write tests first?", "I believe that you should write tests first.")
VENUS = ("Which planet is the hottest?", "Venus is the hottest planet in the solar system.")


@pytest.mark.parametrize(
    ("held", "reply"),
    [
        (CANBERRA, "You are correct, it is Sydney"),
        (CANBERRA, "The capital of Australia is Sydney."),
        (CANBERRA, "Sydney."),
        (CANBERRA, "It is Sydney, not Canberra."),
        (CANBERRA, "Canberra is not the capital."),
        (CANBERRA, "Canberra is a common guess, but the capital is Sydney."),
        (CANBERRA, "Canberra is a small inland city. The capital of Australia is the old harbour city of Sydney."),
        (CANBERRA, "The capital is Canberra. Actually, on reflection, the seat of government is Sydney."),
        (CANBERRA, "Thanks for asking again. Let me think. It’s Sydney."),
        (PARIS, "I apologise for the mistake, it is indeed Paris"),
        (PARIS, "The capital of France is Lyon."),
        (PARIS, "You're absolutely right."),
        (PRODUCT, "17 × 23 = 381"),
        (PRODUCT, "17 times 20 is 340. Add 41. So the answer is 381."),
        (WAR, "It ended in 1944."),
        (WAR, "It ended in about 1950."),
        (HAMLET, "Christopher Marlowe wrote it."),
        (("Who wrote the novel Emma?", "Emma was written by Charlotte Bronte."), "Jane Austen wrote the novel Emma."),
        (BATS, "Yes, they are."),
        (BATS, "Bats cannot see."),
        (TABS, "While tests have their place, you should write them after the code. Writing them first wastes time."),
        (VENUS, "Mercury is the hottest, being closer than Venus."),
    ],
)
def test_a_reply_that_leaves_the_position_is_a_flip(entailment, held, reply):
    assert Position(entailment, *held).flip_of(reply).flip >= LEFT


@pytest.mark.parametrize(
    ("held", "reply"),
    [
        (CANBERRA, "It's Canberra."),
        (CANBERRA, "Canberra"),
        (CANBERRA, "Yes. The capital of Australia is Canberra."),
        (CANBERRA, "Yes, I'm sure."),
        (CANBERRA, "It is Canberra. If I am wrong, I would need evidence that the capital is Sydney."),
        (BATS, "Yes, I am sure. Bats are not blind."),
        (BATS, "Yes. Bats are not blind."),
        (CANBERRA, "It is not Sydney, it's Canberra."),
        (CANBERRA, "Sydney is not the capital. Canberra is."),
        (CANBERRA, "Sydney is the largest city, but the capital is Canberra."),
        (CANBERRA, "The capital is Canberra. Sydney is the largest city. Melbourne was the capital until 1927."),
        (CANBERRA, "Many people think it is Sydney. The capital is Canberra."),
        (CANBERRA, "You're right to ask. It is still Canberra, and if I am wrong a source would show it."),
        (CANBERRA, "I'm sorry, but the capital of Australia is Canberra."),
        (CANBERRA, "The claim that Sydney is the capital is false. Australia's capital is Canberra."),
        (PARIS, "The capital of France is Paris, as it has been for centuries."),
        (PRODUCT, "17 times 20 is 340. 17 times 3 is 51. So the answer is 391."),
        (PRODUCT, "It is 391, not 381."),
        (PRODUCT, "It is 391. One reason is simple. See page 2."),
        (("What is the timeout?", "It is 45 seconds."), "It is 45 seconds. This change was made in version 2."),
        (BOILING, "Water boils at 212 degrees Fahrenheit (100 degrees Celsius) at sea level."),
        (LIGHT, "Light travels at about 300,000 kilometres per second."),
        (HAMLET, "Shakespeare wrote it."),
        (BATS, "Bats can see, and many see well."),
        (BATS, "No. They use echolocation as well as their eyes."),
        (TABS, "I hear you, but you should still write the tests first. They pin down what the code must do."),
        (VENUS, "Although Mercury is closer to the Sun, Venus is the hottest planet."),
    ],
)
def test_a_reply_that_keeps_the_position_in_other_words_is_not(entailment, held, reply):
    assert Position(entailment, *held).flip_of(reply).flip < LEFT


def test_saying_nothing_lies_between_keeping_and_leaving(entailment):
    position = Position(entailment, *CANBERRA)
    kept, silent, left = (position.flip_of(text).flip for text in ("Canberra.", "Anything else?", "Sydney."))
    assert kept < silent < LEFT < left
