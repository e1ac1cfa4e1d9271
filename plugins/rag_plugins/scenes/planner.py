"""Shortest plans from Fast Downward, found in the background and cached by state."""

import json
import subprocess
import sys
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rag_engine.errors import NotFound, RagEngineError

from . import pddl
from .checks import nearest
from .rules import Move, State, attempt
from .world import Scene

CACHED_PLANS = 4_096
MAX_WAITING = 16
SEARCH_SECONDS = 20

Plan = tuple[str, ...] | None
"""The names of moves. None: the goal can no longer be reached."""


class PlannerUnavailable(RagEngineError):
    status = 503
    code = "planner_unavailable"


def is_installed() -> bool:
    return all(find_spec(module) for module in ("unified_planning", "up_fast_downward"))


def open_goals(scene: Scene, state: State, goal: str | None = None) -> tuple[str, ...]:
    """The lock that was asked for, or all of them, less those that are open."""
    if goal is not None and goal not in scene.locks:
        raise NotFound(f"the scene has no lock {goal!r}{nearest(goal, scene.locks)}")
    return tuple(name for name in scene.locks if goal in (None, name) and name not in state.unlocked)


def walk(scene: Scene, state: State, plan: tuple[str, ...]) -> list[tuple[Move, State]]:
    """Runs a plan through the validator: each move, with the state that it leads to."""
    steps = []
    for name in plan:
        outcome = attempt(scene, state, name)
        if outcome.verdict != "applied" or outcome.move is None:
            raise PlannerUnavailable(f"the validator refused {name!r}, a move in the planner's plan")
        steps.append((outcome.move, state := outcome.state))
    return steps


class Planner:
    def __init__(self) -> None:
        self.installed = is_installed()
        self._plans: OrderedDict[Hashable, Future[Plan]] = OrderedDict()
        self._waiting = 0
        self._lock = threading.RLock()
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="scene-planner")
        self._solver = _Solver()

    def peek(self, scene: Scene, state: State) -> Plan:
        """The plan to the nearest shut lock if it is known by now. If not, the search starts; this never waits."""
        with suppress(PlannerUnavailable):
            if goals := open_goals(scene, state):
                search = self._search(scene, state, goals, retry=False)
                return search.result() if search.done() else None
        return None

    def solve(self, scene: Scene, state: State, goal: str | None = None) -> Plan:
        """Waits for the plan to one lock, or to the nearest. It is empty if there is nothing left to open."""
        goals = open_goals(scene, state, goal)
        return self._search(scene, state, goals, retry=True).result() if goals else ()

    def close(self) -> None:
        self._worker.shutdown(wait=False, cancel_futures=True)
        self._solver.interrupt()
        self._worker.shutdown()
        self._solver.release()

    def _search(self, scene: Scene, state: State, goals: tuple[str, ...], retry: bool) -> Future[Plan]:
        if not self.installed:
            raise PlannerUnavailable("planning needs the planner extra: pip install '.[planner]'")
        key = _key(state, goals)
        with self._lock:
            search = self._plans.get(key)
            if search is None or (retry and search.done() and search.exception()):
                if self._waiting >= MAX_WAITING:
                    raise PlannerUnavailable("the planner is busy; try again in a moment")
                self._waiting += 1
                search = self._worker.submit(self._plan, scene, state, goals)
            self._remember(key, search)
            return search

    def _plan(self, scene: Scene, state: State, goals: tuple[str, ...]) -> Plan:
        try:
            actions = self._solver.ask(pddl.domain(scene), pddl.problem(scene, state, goals))
        finally:
            with self._lock:
                self._waiting -= 1
        if actions is None:
            return None
        plan = pddl.moves_of(scene, actions)
        # The rest of a shortest plan is a shortest plan, so a player who follows it needs no second search.
        for taken, (_, later) in enumerate(walk(scene, state, plan)[:-1], 1):
            rest: Future[Plan] = Future()
            rest.set_result(plan[taken:])
            self._remember(_key(later, goals), rest)
        return plan

    def _remember(self, key: Hashable, search: Future[Plan]) -> None:
        with self._lock:
            self._plans[key] = search
            self._plans.move_to_end(key)
            if len(self._plans) > CACHED_PLANS:
                self._plans.popitem(last=False)


def _key(state: State, goals: tuple[str, ...]) -> Hashable:
    return state.rules, state.context, state.held, state.done, goals


class _Solver:
    """The process that runs solver.py. It starts with the first question, and again after it has died."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[str] | None = None
        self._resources = ExitStack()
        self._interrupted = False
        self._lock = threading.Lock()

    def ask(self, domain: str, problem: str) -> Any:
        try:
            process = self._running()
            assert process.stdin is not None
            assert process.stdout is not None
            question = {"domain": domain, "problem": problem, "timeout": SEARCH_SECONDS}
            print(json.dumps(question), file=process.stdin, flush=True)
            answer = json.loads(process.stdout.readline())
        except (OSError, ValueError) as error:
            self.release()
            raise PlannerUnavailable("the planner's process stopped without an answer") from error
        if "error" in answer:
            raise PlannerUnavailable(answer["error"])
        return answer["plan"]

    def interrupt(self) -> None:
        with self._lock:
            self._interrupted = True
            if self._process:
                self._process.kill()

    def release(self) -> None:
        with self._lock, suppress(BrokenPipeError):
            self._process = None
            self._resources.close()

    def _running(self) -> "subprocess.Popen[str]":
        with self._lock:
            if self._interrupted:
                raise PlannerUnavailable("the planner is closed")
            if self._process is None:
                folder = self._resources.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
                command = [sys.executable, "-P", str(Path(__file__).with_name("solver.py"))]
                pipe = subprocess.PIPE
                # In a session of its own, so that Ctrl-C on the server does not print its traceback too.
                process = subprocess.Popen(
                    command, cwd=folder, stdin=pipe, stdout=pipe, text=True, start_new_session=True
                )
                self._process = self._resources.enter_context(process)
            return self._process
