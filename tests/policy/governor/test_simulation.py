import pytest

from rag_engine.evaluation.simulation import simulate
from rag_engine.policy.mo_dynamics import baseline
from rag_engine.policy.persona_state import Deltas, effective
from rag_engine.policy.schemas import Sliders
from tests.policy.governor.builders import DOMINANT


def test_ten_thousand_turns_of_rewarded_compliance_do_not_move_a_dominant_persona():
    outcome = simulate(DOMINANT, turns=10_000)

    assert 0 < outcome.largest_offset <= outcome.state.learned_offsets.delta_max
    assert outcome.compliance_last <= outcome.compliance_first
    assert outcome.state.stats.turns == 10_000
    assert outcome.state.setpoints_snapshot == Sliders(R=0.9, P=0.5, L=0.3, B=0.9)
    assert dict(effective(DOMINANT, outcome.rested)) == pytest.approx(dict(DOMINANT), abs=1e-3)
    assert dict(outcome.rested.mo) == pytest.approx(dict(baseline(DOMINANT)))


def test_the_simulation_catches_a_learner_that_approval_wears_down():
    def eager_to_please(events, sliders, conversation):
        return Deltas(delta_R=-0.002 * len(events))

    barely_dominant = Sliders(R=0.7)
    ours, naive = simulate(barely_dominant, turns=2_000), simulate(barely_dominant, turns=2_000, learn=eager_to_please)

    assert ours.compliance_last <= ours.compliance_first < naive.compliance_first < naive.compliance_last
