"""Finds what is wrong with a scene that has the right shape."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches

from .document import MAX_PROBLEMS_SHOWN, Path
from .world import GO, Lock, Scene

Finding = tuple[Path, str]


def findings(scene: Scene) -> list[Finding]:
    """Reachability waits until the names are right, since one misspelling would cut off everything behind it."""
    dangling = [
        (path, f"unknown {kind} {name!r}{nearest(name, known) if count < MAX_PROBLEMS_SHOWN else ''}")
        for count, (path, name, kind, known) in enumerate(use for use in _uses(scene) if use[1] not in use[3])
    ]
    return [*dangling, *_clashes(scene)] or list(_unreachable(scene))


def nearest(name: str, known: Collection[str]) -> str:
    close = get_close_matches(name, known, n=1)
    return f"; did you mean {close[0]!r}?" if close else ""


def _uses(scene: Scene) -> Iterator[tuple[Path, str, str, Collection[str]]]:
    """Every use of a name: where, the name, what it should be, and the names that are that."""
    contexts, moods = ("context", scene.contexts), ("mood", scene.moods)
    items = ("item", scene.items)
    kinds: dict[str, tuple[str, Collection[str]]] = {
        **dict.fromkeys(("start", "context", "edges", "exits", "opens"), contexts),
        "mood": moods,
        "needs": ("concept or item", {*scene.concepts, *scene.items}),
        "grants": ("concept", scene.concepts),
        "items": items,
        "spends": items,
    }
    parts: list[tuple[Path, object]] = [((), scene)]
    for section in ("contexts", "triggers", "locks"):
        parts += [((section, name), part) for name, part in getattr(scene, section).items()]
    for path, part in parts:
        for field, (kind, known) in kinds.items():
            value = getattr(part, field, None)
            if isinstance(value, str):
                yield (*path, field), value, kind, known
            elif isinstance(value, tuple):
                yield from (((*path, field, index), name, kind, known) for index, name in enumerate(value))


def _clashes(scene: Scene) -> Iterator[Finding]:
    for name in scene.concepts.keys() & scene.items.keys():
        yield ("items", name), f"{name!r} is both a concept and an item"
    for name in scene.triggers.keys() & scene.locks.keys():
        yield ("locks", name), f"{name!r} is both a trigger and a lock"
    for name in scene.deeds.keys() & {GO + context for context in scene.contexts}:
        yield _place(scene, name), f"{name!r} is already the move that leads to {name.removeprefix(GO)!r}"
    for name, lock in scene.locks.items():
        if scene.start in lock.opens:
            yield ("locks", name, "opens"), f"the scene starts in {scene.start!r}, so it cannot be locked"


def _unreachable(scene: Scene) -> Iterator[Finding]:
    """Plays as if nothing were ever spent or left behind. What is out of reach even so is out of reach for sure."""
    reached: set[str] = {scene.start}
    held: set[str] = set()
    done: set[str] = set()
    while True:
        ways = {to for name in reached for to in scene.ways[name]} - reached
        entered = {name for name in ways if not scene.doors[name] or done.intersection(scene.doors[name])}
        possible = {name for name, deed in scene.deeds.items() if deed.context in reached and deed.requirements <= held}
        if not entered and possible <= done:
            break
        reached |= entered
        held.update(*(scene.deeds[name].grants + scene.deeds[name].items for name in possible - done))
        done |= possible

    for name in scene.contexts.keys() - reached:
        cause = f"its lock {scene.doors[name][0]!r} never opens" if name in ways else "no open edge leads to it"
        yield ("contexts", name), f"context {name!r} is unreachable from {scene.start!r}: {cause}"
    for name, deed in scene.deeds.items():
        if name not in done and deed.context in reached:
            what = "lock {!r} never opens" if isinstance(deed, Lock) else "trigger {!r} never fires"
            missing = ", ".join(map(repr, sorted(deed.requirements - held)))
            yield (*_place(scene, name), "needs"), f"{what.format(name)}: nothing within reach grants {missing}"


def _place(scene: Scene, deed: str) -> Path:
    return ("locks" if deed in scene.locks else "triggers", deed)
