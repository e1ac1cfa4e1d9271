"""Finds a reply that hands over what the player has not earned.

The model never sees a locked result, so this catches what it invents, or agrees to when the player guesses.
"""

import re

from rag_engine.policy.schemas import Embedder
from rag_engine.policy.sd.phrases import phrases_in
from rag_engine.policy.stance.cues import has
from rag_engine.policy.stance.passages import content_words, passages

from .rules import State
from .world import Scene, spoken

SAME_MEANING = 0.7
"""The cosine from which a sentence says what a result says."""
MAX_SENTENCES = 24

_GIVES = re.compile(
    r"\b(hands?|handing|gives?|giving|slides?|sliding|pass(es|ing)?|toss(es|ing)?|take (this|it|the|my)"
    r"|here(['’]s| is| are)|(is|it['’]s) yours|you (now have|find|receive))\b",
    re.IGNORECASE,
)
_ASKS_OR_SUPPOSES = re.compile(r"\?|\b(if|unless|until|once|first|(give|hand|pass|bring) me)\b", re.IGNORECASE)


def handed_over(scene: Scene, state: State, message: str, reply: str, embedder: Embedder) -> list[str]:
    """The triggers and locks, not yet done, whose reward the reply gives."""
    pending = {name: deed for name, deed in scene.deeds.items() if name not in state.done}
    said = [passage.text for passage in passages(reply)]
    asserted = [text for text in said if not has("negates", text) and not _ASKS_OR_SUPPOSES.search(text)]
    asserted = asserted[:MAX_SENTENCES]
    earned = " ".join(_earned(scene, state))
    gifts = " ".join(text for text in asserted if _GIVES.search(text))
    had = {item for name in state.done for item in scene.deeds[name].items}

    found = set()
    for name, deed in pending.items():
        tells = set(deed.tells).difference(phrases_in(earned, deed.tells)) if deed.tells else set()
        # A phrase that the player brought up may be repeated in a denial. Any other is given away even by one.
        if tells and (
            phrases_in(" ".join(asserted), tells) or set(phrases_in(reply, tells)) - set(phrases_in(message, tells))
        ):
            found.add(name)
        if gifts and phrases_in(gifts, (spoken(item) for item in deed.items if item not in had)):
            found.add(name)
    return sorted(found | _paraphrased(scene, state, asserted, embedder))


def is_after_something_locked(scene: Scene, state: State, message: str) -> bool:
    """The message names something that the player cannot have yet, so the reply is worth a look before it is sent."""
    about = content_words(message)
    common = content_words(scene.premise)
    return any(
        about & (content_words(" ".join([spoken(name), *deed.items, *deed.tells, *deed.opens])) - common)
        for name, deed in scene.locks.items()
        if name not in state.unlocked and not (deed.context == state.context and deed.requirements <= state.held)
    )


def _earned(scene: Scene, state: State) -> list[str]:
    known = [scene.premise, *(scene.contexts[name].description for name in state.visited)]
    known += [scene.concepts[name] for name in state.concepts] + [scene.deeds[name].result for name in state.done]
    return [text for text in known if text]


def _paraphrased(scene: Scene, state: State, asserted: list[str], embedder: Embedder) -> set[str]:
    """Locks whose result is nearer to a sentence than anything that the player has been told."""
    results = {name: lock.result for name, lock in scene.locks.items() if lock.result and name not in state.unlocked}
    if not (asserted and results):
        return set()
    names = list(results)
    similarity = embedder.embed(asserted) @ embedder.embed([*results.values(), *_earned(scene, state)]).T
    return {names[row.argmax()] for row in similarity if row.argmax() < len(names) and row.max() >= SAME_MEANING}
