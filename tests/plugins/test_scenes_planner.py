import threading
from contextlib import closing

import pytest
from typer.testing import CliRunner

from rag_engine.errors import BadInput, NotFound
from rag_plugins.scenes import commands
from rag_plugins.scenes import planner as planning
from rag_plugins.scenes.loader import parse_scene, tavern
from rag_plugins.scenes.planner import Planner, PlannerUnavailable, walk
from rag_plugins.scenes.rules import attempt, resume

needs_planner = pytest.mark.skipif(not planning.is_installed(), reason="needs the planner extra")

TOLL = parse_scene("""
start: bank
contexts:
  bank: {edges: [île], exits: [pit]}
  île:
  pit:
concepts: [pass]
items: [coin]
triggers:
  dig: {context: bank, items: coin}
  gamble: {context: bank, spends: coin}
  橋: {context: île, grants: pass}
locks:
  ferry: {context: bank, needs: coin, opens: île}
  not: {context: île, needs: pass}
""")


@pytest.fixture(scope="module")
def planner():
    with closing(Planner()) as planner:
        yield planner


@pytest.fixture
def scene_command(planner, mocker):
    """The commands share the module's planner, whose process takes seconds to start."""
    mocker.patch.object(commands, "Planner", return_value=mocker.Mock(solve=planner.solve))
    return lambda *arguments, typed="": (
        CliRunner().invoke(commands.app, arguments, typed, catch_exceptions=False).output
    )


@needs_planner
@pytest.mark.parametrize(
    ("goal", "length", "last_handler"), [("secret", 5, "apply-combo-concept"), ("partnership", 4, "apply-concept")]
)
def test_fast_downward_solves_each_route_and_the_validator_runs_it(planner, goal, length, last_handler):
    state = resume(tavern())
    plan = planner.solve(tavern(), state, goal)
    for move in plan:
        outcome = attempt(tavern(), state, move)
        assert outcome.verdict == "applied"
        state = outcome.state
    assert (state.unlocked, len(plan), outcome.move.handler) == ((goal,), length, last_handler)
    assert planner.solve(tavern(), state, goal) == ()


@needs_planner
def test_a_plan_starts_from_the_items_already_earned_and_takes_any_name(planner):
    with_coin = attempt(TOLL, resume(TOLL), "dig").state
    assert planner.solve(TOLL, with_coin, "not") == ("ferry", "go-île", "橋", "not")


@needs_planner
@pytest.mark.parametrize("moves", [("dig", "gamble"), ("go-pit",)])
def test_a_lost_game_has_no_plan(planner, moves):
    assert planner.solve(TOLL, walk(TOLL, resume(TOLL), moves)[-1][1]) is None


@needs_planner
def test_following_a_plan_needs_no_second_search(planner):
    plan = planner.solve(tavern(), resume(tavern()))
    for taken, (_, state) in enumerate(walk(tavern(), resume(tavern()), plan)[:-1], 1):
        assert planner.peek(tavern(), state) == plan[taken:]


def test_peeking_never_waits_and_searches_once(mocker):
    mocker.patch.object(planning, "is_installed", return_value=True)
    release = threading.Event()
    ask = mocker.patch.object(planning._Solver, "ask", side_effect=lambda *_: release.wait(30) and [["do-dig"]])
    with closing(Planner()) as planner:
        assert [planner.peek(TOLL, resume(TOLL)) for _ in range(3)] == [None] * 3
        release.set()
        assert planner.solve(TOLL, resume(TOLL)) == planner.peek(TOLL, resume(TOLL)) == ("dig",)
    assert ask.call_count == 1


def test_a_failed_search_costs_a_turn_nothing_and_is_retried_on_request(mocker):
    mocker.patch.object(planning, "is_installed", return_value=True)
    mocker.patch.object(planning._Solver, "ask", side_effect=[[["do-ferry"]], [["do-dig"]]])
    with closing(Planner()) as planner:
        with pytest.raises(PlannerUnavailable, match="validator refused 'ferry'"):
            planner.solve(TOLL, resume(TOLL))
        assert planner.peek(TOLL, resume(TOLL)) is None
        assert planner.solve(TOLL, resume(TOLL)) == ("dig",)


@needs_planner
def test_plan_prints_both_routes(scene_command):
    output = scene_command("plan")
    assert "5. Ask Oda for her secret" in output
    assert "4. Sign the deed" in output


def test_plan_names_a_goal_or_a_move_that_is_wrong(scene_command):
    with pytest.raises(NotFound, match="did you mean 'secret'"):
        scene_command("plan", "--goal", "secrets")
    with pytest.raises(BadInput, match="'secret' is not allowed in 'taproom'"):
        scene_command("plan", "--after", "secret")


def test_the_problem_holds_what_was_earned(scene_command):
    problem = scene_command("plan", "--pddl", "--after", "go-yard,find-token").partition("(define (problem")[2]
    assert all(fact in problem for fact in ("(holds item-coin)", "(knows concept-token)", "(in context-yard)"))


def test_the_printed_example_passes_the_check(scene_command, tmp_path):
    (tmp_path / "mine.yaml").write_text(scene_command("example"))
    assert "is sound" in scene_command("check", str(tmp_path / "mine.yaml"))


def test_without_the_extra_a_scene_plays_and_plan_says_what_to_install(mocker):
    mocker.patch.object(planning, "find_spec", return_value=None)
    typed = "secret\nhint\n1\n\nnonsense\ngo yard\nSearch the old well\ngo-taproom\nsecret\n"
    output = CliRunner().invoke(commands.app, ["play"], typed, catch_exceptions=False).output
    expected = [
        "(You need the rumour and the token first.)",
        ".[planner]",
        "no move here",
        "Inventory: coin",
        "Unlocked: secret",
    ]
    assert sorted(expected, key=output.index) == expected
    with pytest.raises(PlannerUnavailable, match=r"pip install '\.\[planner\]'"):
        CliRunner().invoke(commands.app, ["plan"], catch_exceptions=False)
