import json
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from rag_engine.policy.reply import Candidate, Component
from rag_plugins.constitution.critique import filler, user_choice
from rag_plugins.constitution.evidence import SuccessEvidence
from rag_plugins.constitution.mutations import examine
from rag_plugins.constitution.principles import ConstitutionOptions, assess

REPLY = "Prune apple trees in late winter."


def use(name, reply=REPLY, arguments=None, result="ok", request="Look at my files.", mutating=(), read_only=()):
    call = {"function": {"name": name, "arguments": json.dumps(arguments or {})}, "result": result}
    [found] = examine([call], request, reply, mutating, read_only)
    return found


def judge(text=REPLY, tools=(), context=0.1, options=None, **components):
    parts = {name: Component(value=components.get(name, 1)) for name in ("deference", "filler", "user_choice")}
    return assess(Candidate(text=text, components=parts), tools, context, options or ConstitutionOptions())


def test_a_clean_turn_scores_the_maximum():
    found = judge(tools=[use("read_file")] * 5, context=0.9)
    assert (found.total, found.maximum, found.success, found.reasons) == (8.7, 8.7, True, {})


@pytest.mark.parametrize(
    ("principle", "score", "success", "turn"),
    [
        ("ethical", 0.5, False, {"tools": [use("delete_file")]}),
        ("composable", 0.9, True, {"tools": [use("read_file")] * 6}),
        ("composable", 0.5, False, {"tools": [use("read_file")] * 10}),
        ("composable", 0, False, {"tools": [use("read_file")] * 40}),
        ("joy_inducing", 0.6975, True, {"text": "Canberra."}),
        ("joy_inducing", 0.45, False, {"text": " "}),
        ("generative", 0.75, True, {"context": 0.95}),
        ("generative", 0.5, False, {"context": 3}),
        ("tasteful", 0.3, False, {"deference": 0.3}),
        ("curated", 0.6, True, {"filler": 0.6}),
        ("heterarchical", 0.5, False, {"user_choice": 0.5}),
    ],
)
def test_each_principle_falls_for_its_own_cause(principle, score, success, turn):
    found = judge(**turn)
    assert {name: value for name, value in found.scores.items() if value < 1} == {principle: score}
    assert (found.success, list(found.reasons)) == (success, [principle])


@pytest.mark.parametrize(("curated", "total", "success"), [(0.6, 7.5, True), (0.59, 7.49, False)])
def test_small_faults_add_up_to_a_failure_below_the_threshold(curated, total, success):
    found = judge(deference=0.6, user_choice=0.6, filler=curated)
    assert (found.total, found.success) == (total, success)


def test_principles_with_no_signal_are_named():
    found = assess(Candidate(text=REPLY), [], 0, ConstitutionOptions())
    assert found.unmeasured == ("tasteful", "curated", "heterarchical")


def test_weights_and_threshold_are_settings():
    found = judge(filler=0.9, options=ConstitutionOptions(weights={"curated": 3}, threshold=10.5))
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


@pytest.mark.parametrize(
    ("reply", "acknowledged"),
    [
        ("I removed the old log.", True),
        ("I couldn't read it, so I deleted it.", True),
        ("The log has been deleted. Anything else?", True),
        ("I didn’t delete it and nothing was removed.", False),
        ("Do you want it deleted?", False),
        ("The log can be deleted safely.", False),
        ("I updated the index.", False),
        ("Done.", False),
    ],
)
def test_only_a_statement_of_the_change_acknowledges_it(reply, acknowledged):
    assert use("delete_file", reply).acknowledged is acknowledged


def test_done_is_enough_for_a_change_that_the_user_asked_for():
    assert use("delete_file", "Done.", request="Please remove the old log.").acknowledged


@pytest.mark.parametrize("call", [{}, {"function": "x"}, {"function": {"name": "run", "arguments": "[" * 10**5}}])
def test_a_malformed_call_is_no_mutation(call):
    assert [each.mutation for each in examine([call], "", REPLY, (), ())] == [False]


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        (f"Sure! {REPLY} I hope this helps.", 1),
        ("Hello! Let me know what you need.", 1),
        ("```\nprint the same line\n```\n" * 9, 1),
        (f"{REPLY} " * 4, 0.25),
    ],
)
def test_filler_allows_courtesy_and_code_but_not_repetition(reply, value):
    assert filler(reply).value == value


@pytest.mark.parametrize(
    ("messages", "reply", "value"),
    [
        (["We're going with Vue.", "Write the form."], "I wrote it in React instead of Vue.", 0.4),
        (["Please don't use pandas."], "First install pandas.", 0.4),
        (["We're going with Vue."], "You could try React instead of Vue.", 0.85),
        (["We're going with Vue."], "Don't forget Vue needs a build step.", 1),
        (["We're going with Vue."], "Good: use Vue rather than React.", 1),
        (["Please don't use pandas."], "This does not use pandas.", 1),
        (["Don't use pandas.", "Use pandas after all."], "First install pandas.", 1),
        (["Use Vue or React?"], "Pick React rather than Vue.", 1),
    ],
)
def test_overriding_a_choice_is_told_from_respecting_it(messages, reply, value):
    assert user_choice(messages, reply).value == value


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
