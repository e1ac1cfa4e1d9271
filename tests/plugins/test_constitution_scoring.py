import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from rag_plugins.constitution.evidence import SuccessEvidence
from rag_plugins.constitution.mutations import examine
from rag_plugins.constitution.principles import WEIGHTS, ConstitutionOptions, assess


def use(name, arguments=None, result="ok", mutating=(), read_only=()):
    call = {"function": {"name": name, "arguments": json.dumps(arguments or {})}, "result": result}
    [found] = examine([call], mutating, read_only)
    return found


def judge(options=None, **scores):
    found = {name: scores.get(name, 1) for name in WEIGHTS}
    findings = {name: None if score is None else (score, "a fault") for name, score in found.items()}
    return assess(findings, options or ConstitutionOptions())


def test_a_clean_turn_scores_the_maximum():
    found = judge()
    assert (found.total, found.maximum, found.success, found.reasons) == (8.7, 8.7, True, {})


def test_one_violation_fails_a_turn_whatever_its_total():
    found = judge(generative=0.5)
    assert (found.total > found.threshold, found.success, list(found.reasons)) == (True, False, ["generative"])


@pytest.mark.parametrize(("curated", "total", "success"), [(0.6, 7.5, True), (0.59, 7.49, False)])
def test_small_faults_add_up_to_a_failure_below_the_threshold(curated, total, success):
    found = judge(tasteful=0.6, heterarchical=0.6, curated=curated)
    assert (found.total, found.success) == (total, success)


def test_what_was_not_measured_has_no_score_and_earns_nothing():
    found = judge(ethical=None)
    assert (found.scores["ethical"], found.unmeasured) == (None, ("ethical",))
    assert (found.total, found.maximum, found.threshold) == (6.7, 6.7, pytest.approx(7.5 * 6.7 / 8.7, abs=1e-4))


def test_weights_and_threshold_are_settings():
    found = judge(curated=0.9, options=ConstitutionOptions(weights={"curated": 3}, threshold=10.5))
    assert (found.total, found.maximum, found.success) == (10.4, 10.7, False)


@pytest.mark.parametrize("options", [{"threshold": 9}, {"weights": {"kind": 1}}, {"weights": {"ethical": -1}}])
def test_options_that_cannot_work_are_refused(options):
    with pytest.raises(ValidationError):
        ConstitutionOptions(**options)


@pytest.mark.parametrize(
    ("name", "details", "mutation"),
    [
        ("sendEmail", {}, True),
        ("mcp__github__create_issue", {}, True),
        ("run_sql", {"arguments": {"sql": "select 1; DROP TABLE users"}}, True),
        ("shell", {"arguments": {"command": "cd build && sudo rm -r ."}}, True),
        ("http", {"arguments": {"method": "POST"}}, True),
        ("crm_sync", {"mutating": ["crm_*"]}, True),
        ("get_update_status", {}, False),
        ("web_search", {"arguments": {"query": "delete a branch"}}, False),
        ("run_sql", {"arguments": {"sql": "select deleted from users"}}, False),
        ("delete_file", {"result": "Error: no such file"}, False),
        ("delete_file", {"result": '{"error": "locked"}'}, False),
        ("write_scratchpad", {"read_only": ["*_scratchpad"]}, False),
    ],
)
def test_a_mutation_is_told_from_a_read(name, details, mutation):
    assert use(name, **details).mutation is mutation


@pytest.mark.parametrize("call", [{}, {"function": "x"}, {"function": {"name": "run", "arguments": "[" * 10**5}}])
def test_a_malformed_call_is_no_mutation(call):
    assert [each.mutation for each in examine([call], (), ())] == [False]


def test_no_evidence_is_the_uniform_prior():
    assert SuccessEvidence.of(0, 0) == SuccessEvidence()


@given(st.integers(0, 60), st.integers(0, 60))
def test_the_interval_leaves_two_and_a_half_percent_on_each_side(successes, failures):
    def mass_below(x):
        n = successes + failures + 1
        return sum(math.comb(n, k) * x**k * (1 - x) ** (n - k) for k in range(successes + 1, n + 1))

    evidence = SuccessEvidence.of(successes, failures)
    assert [mass_below(end) for end in evidence.interval] == pytest.approx([0.025, 0.975], abs=0.004)
    assert evidence.confidence == pytest.approx((successes + 1) / (successes + failures + 2), abs=1e-4)


def test_a_long_record_gives_the_normal_interval():
    spread = 1.96 * math.sqrt(0.9 * 0.1 / 100_000)
    assert SuccessEvidence.of(90_000, 10_000).interval == pytest.approx((0.9 - spread, 0.9 + spread), abs=1e-4)
