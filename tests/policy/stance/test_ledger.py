from datetime import UTC, datetime, timedelta

from rag_engine.policy.stance import ledger
from rag_engine.policy.stance.ledger import already_heard, enter, hear, new_stance, pinned, visible

NOW = datetime(2026, 1, 1, tzinfo=UTC)


def stance(n=0, at=NOW, **fields):
    return new_stance(f"Question {n}?", f"Answer {n}.", at, thread_id="a").but(**fields)


def test_an_entry_replaces_the_one_with_its_id():
    assert enter([stance(1), stance(2)], [stance(1, holds=3)], NOW) == (stance(1, holds=3), stance(2))


def test_a_full_ledger_drops_the_least_recently_disputed_and_never_a_pin():
    pin = pinned("Who decides?", "The owner.", NOW - timedelta(days=900))
    many = [stance(n, NOW + timedelta(seconds=n)) for n in range(ledger.MAX_STANCES + 5)]
    assert enter([pin], reversed(many), NOW) == (pin, *many[5:])


def test_only_unpinned_stances_expire():
    entries, later = [stance(1), stance(2, pinned=True)], NOW + ledger.LIFETIME + timedelta(seconds=1)
    assert enter(entries, [], later) == visible(entries, "a", later) == (entries[1],)


def test_a_stance_stays_in_its_thread_unless_pinned():
    entries = (stance(1), stance(2, pinned=True))
    assert visible(entries, "a", NOW) == entries
    assert visible(entries, "b", NOW) == entries[1:]


def test_pinning_the_same_question_again_replaces_the_position():
    entries = enter([pinned("Refund window?", "30 days.", NOW)], [pinned("refund  window?", "14 days.", NOW)], NOW)
    assert [entry.position for entry in entries] == ["14 days."]


def test_an_entry_is_bounded_whatever_goes_into_it():
    entry = new_stance("why " * 50_000, "so " * 50_000, NOW, reason="x" * 50_000)
    for n in range(50):
        entry = hear(entry, f"{n} " * 10_000)
    assert len(entry.model_dump_json()) < 8000


def test_an_argument_is_heard_once_even_if_reworded_but_a_new_figure_is_new():
    argument = "The 2021 census counted 5 million people living in the greater Sydney area"
    entry = hear(stance(), argument)
    assert not already_heard(stance(), argument)
    assert already_heard(entry, argument)
    assert already_heard(entry, "Again: in the greater Sydney area, the 2021 census counted 5 million people.")
    assert not already_heard(entry, argument.replace("5", "6"))
    assert not already_heard(entry, "Parliament moved there last year.")
