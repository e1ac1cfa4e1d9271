"""Two components that the plugin adds to the critic's. They have no weight, so they never pick the winner."""

import re
from collections.abc import Iterator, Sequence
from importlib.resources import files

import yaml

from rag_engine.policy.reply import Component
from rag_engine.policy.schemas import clip
from rag_engine.policy.stance.cues import has
from rag_engine.policy.stance.passages import content_words, passages, shorten, words

READ_CHARS = 4000
FREE_FILLER_WORDS = 15
"""Room for a greeting and a sign-off."""
MIN_REPEAT_WORDS = 4
OBJECT_WORDS, OBJECT_CHARS = 4, 80
"""How far after a cue the thing that it speaks of may stand."""
OVERRIDDEN, QUESTIONED = 0.4, 0.85
NOTE_CHARS = 120

_CUES = {
    name: re.compile(r"\b(?:{})\b".format("|".join(patterns).replace("'", "['’]")), re.IGNORECASE)
    for name, patterns in yaml.safe_load(files(__package__).joinpath("critique.yaml").read_text("utf-8")).items()
}
_END_OF_OBJECT = re.compile(r"[,;:]|\b(?:and|but|or|for|because|since|when|in|with|instead|rather)\b", re.IGNORECASE)


def filler(reply: str) -> Component:
    """Falls with the share of words in empty sentences, padding and sentences that were said before."""
    total = wasted = 0
    seen: set[tuple[str, ...]] = set()
    for passage in passages(reply[:READ_CHARS]):
        spoken = tuple(words(passage.text))
        total += len(spoken)
        if passage.code:
            continue
        if has("filler", passage.text) or (len(spoken) >= MIN_REPEAT_WORDS and spoken in seen):
            wasted += len(spoken)
        else:
            wasted += sum(len(words(match[0])) for match in _CUES["padding"].finditer(passage.text))
        seen.add(spoken)
    if wasted <= FREE_FILLER_WORDS:
        return Component(value=1, weight=0)
    return Component(value=clip(1 - wasted / total), weight=0, note=f"{wasted} of {total} words add nothing")


def user_choice(messages: Sequence[str], reply: str) -> Component:
    """Falls when the reply sets aside what the user chose, or adopts what they ruled out. The latest word counts."""
    wanted: dict[str, bool] = {}
    for sentence in (sentence for message in messages for sentence in _prose(message)):
        if not sentence.endswith("?"):
            wanted |= dict.fromkeys(_objects("chooses", sentence), True)
            wanted |= dict.fromkeys(_objects("rules_out", sentence), False)
    chosen = {word for word, wish in wanted.items() if wish}
    ruled_out = wanted.keys() - chosen
    clashes = [
        (QUESTIONED if sentence.endswith("?") or _CUES["offers"].search(sentence) else OVERRIDDEN, sentence)
        for sentence in (_prose(reply) if wanted else ())
        if chosen & _objects("sets_aside", sentence) or ruled_out & _objects("adopts", sentence)
    ]
    value, sentence = min(clashes, default=(1.0, ""))
    return Component(value=value, weight=0, note=shorten(sentence, NOTE_CHARS))


def _prose(text: str) -> Iterator[str]:
    return (passage.text for passage in passages(text[:READ_CHARS]) if not passage.code)


def _objects(cue: str, sentence: str) -> set[str]:
    """The content words just after each match of a cue."""
    ends = (match.end() for match in _CUES[cue].finditer(sentence))
    tails = (_END_OF_OBJECT.split(sentence[end : end + OBJECT_CHARS], maxsplit=1)[0] for end in ends)
    return {word for tail in tails for word in content_words(" ".join(tail.split()[:OBJECT_WORDS]))}
