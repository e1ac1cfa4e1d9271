import random

import pytest

from rag_engine.evaluation.stats import mean, rate, share


@pytest.mark.parametrize(
    ("hits", "n", "low", "high"), [(81, 263, 0.2553, 0.3662), (0, 20, 0, 0.1611), (1, 29, 0.0061, 0.1718)]
)
def test_independent_outcomes_get_wilsons_interval(hits, n, low, high):
    estimate = share((index, index < hits) for index in range(n))
    assert (estimate.low, estimate.high) == pytest.approx((low, high), abs=1e-4)


def test_repeating_each_clusters_outcome_does_not_narrow_the_interval():
    once = [(cluster, cluster % 3 == 0) for cluster in range(30)]
    assert share(once * 10).high >= share(once).high


def test_intervals_of_clustered_shares_cover_the_truth():
    draw = random.Random(0)
    covered = 0
    for _ in range(400):
        leanings = [draw.betavariate(1, 3) for _ in range(20)]
        estimate = share((user, draw.random() < leaning) for user, leaning in enumerate(leanings) for _ in range(8))
        covered += estimate.low <= 0.25 <= estimate.high
    assert 0.92 <= covered / 400 <= 0.99


def test_a_mean_gets_students_interval():
    estimate = mean(enumerate([1, 2, 3, 4, 5]))
    assert (estimate.low, estimate.value, estimate.high) == pytest.approx((1.037, 3, 4.963), abs=1e-3)


def test_a_rate_with_no_events_still_has_an_upper_bound():
    assert rate([("a", 0, 1.0), ("b", 0, 0.5)]).high == 2


def test_no_data_gives_no_estimate():
    assert (share([]), mean([]), rate([("a", 0, 0)])) == (None, None, None)
