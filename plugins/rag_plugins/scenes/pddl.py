"""Writes a scene as a PDDL domain, and a game's state as a problem in it."""

import re
from collections.abc import Iterable, Sequence

from .rules import State, shut_by
from .world import GO, Lock, Scene, Trigger

_DOMAIN = """\
(define (domain scene)
  (:requirements :strips :typing)
  (:types context concept item deed)
  (:constants
    {constants})
  (:predicates
    (in ?c - context) (edge ?from ?to - context) (open ?c - context)
    (knows ?k - concept) (holds ?i - item) (ready ?d - deed) (unlocked ?d - deed) (wanted ?d - deed) (finished))
  (:action shift-context
    :parameters (?from ?to - context)
    :precondition (and (in ?from) (edge ?from ?to) (open ?to))
    :effect (and (not (in ?from)) (in ?to)))
  (:action finish
    :parameters (?d - deed)
    :precondition (and (wanted ?d) (unlocked ?d))
    :effect (finished)){actions})
"""
_ACTION = """
  (:action {name}
    :parameters ()
    :precondition (and {precondition})
    :effect (and {effect}))"""
_PROBLEM = """\
(define (problem game)
  (:domain scene)
  (:init
    {facts})
  (:goal (finished)))
"""


def domain(scene: Scene) -> str:
    kinds = {"context": [*scene.contexts], "concept": [*scene.concepts], "item": [*scene.items], "deed": [*scene.deeds]}
    constants = [f"{_symbol(kind, name)} - {kind}" for kind, names in kinds.items() for name in names]
    actions = "".join(_action(scene, name, deed) for name, deed in scene.deeds.items())
    return _DOMAIN.format(constants="\n    ".join(constants), actions=actions)


def problem(scene: Scene, state: State, goals: Iterable[str]) -> str:
    """It is solved by opening any one of the locks in `goals`."""
    facts = [
        *_facts("in", "context", [state.context]),
        *_facts("open", "context", [name for name in scene.contexts if not shut_by(scene, state, name)]),
        *_facts("knows", "concept", state.concepts),
        *_facts("holds", "item", state.inventory),
        *_facts("ready", "deed", scene.deeds.keys() - state.done),
        *_facts("unlocked", "deed", state.unlocked),
        *_facts("wanted", "deed", goals),
    ]
    for name, ways in scene.ways.items():
        facts += _facts(f"edge {_symbol('context', name)}", "context", ways)
    return _PROBLEM.format(facts="\n    ".join(facts))


def moves_of(scene: Scene, actions: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """The names of the moves in a plan, whose actions come as a name followed by arguments."""
    deeds = {_symbol("do", name): name for name in scene.deeds}
    contexts = {_symbol("context", name): GO + name for name in scene.contexts}
    return tuple(
        contexts[arguments[-1]] if name == "shift-context" else deeds[name]
        for name, *arguments in actions
        if name != "finish"
    )


def _action(scene: Scene, name: str, deed: Trigger) -> str:
    ready = _facts("ready", "deed", [name])
    precondition = [
        *_facts("in", "context", [deed.context]),
        *ready,
        *_facts("knows", "concept", deed.requirements & scene.concepts.keys()),
        *_facts("holds", "item", deed.requirements & scene.items.keys()),
    ]
    effect = [
        *(f"(not {fact})" for fact in ready + _facts("holds", "item", set(deed.spends) - set(deed.items))),
        *_facts("knows", "concept", deed.grants),
        *_facts("holds", "item", deed.items),
    ]
    if isinstance(deed, Lock):
        effect += _facts("unlocked", "deed", [name]) + _facts("open", "context", deed.opens)
    return _ACTION.format(name=_symbol("do", name), precondition=" ".join(precondition), effect=" ".join(effect))


def _facts(predicate: str, kind: str, names: Iterable[str]) -> list[str]:
    return [f"({predicate} {_symbol(kind, name)})" for name in sorted(set(names))]


def _symbol(kind: str, name: str) -> str:
    """PDDL has one namespace and ASCII alone. Names have no underscores, so the escape cannot collide."""
    return f"{kind}-" + re.sub(r"[^a-z0-9-]", lambda letter: f"_{ord(letter[0]):x}_", name)
