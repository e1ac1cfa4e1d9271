"""Where a reply crosses the boundary between its persona and another, or between a character and the model."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal

from rag_engine.policy.schemas import Frozen
from rag_engine.policy.sd.phrases import phrases_in
from rag_engine.policy.stance.passages import words

from .cues import CUES
from .identity import Identity

Kind = Literal["other_persona", "renamed", "borrowed_phrase", "breaks_character"]

_NAME = re.compile(r"[*\"“]*((?:(?:Dr|Mr|Mrs|Ms)\.? )?[^\W\d_][\w-]*(?: [\w-]+){0,3})")


class Violation(Frozen):
    kind: Kind
    text: str
    """The name or the words at fault."""


def violations(identity: Identity, others: Sequence[Identity], sentences: Sequence[str]) -> tuple[Violation, ...]:
    found = [*_names(identity, others, sentences), *_borrowed(identity, others, " ".join(sentences))]
    if identity.fiction:
        found += _breaks(identity, sentences)
    return tuple(dict.fromkeys(found))


def _names(identity: Identity, others: Sequence[Identity], sentences: Sequence[str]) -> Iterator[Violation]:
    own = set(words(identity.name))
    for claimed, certain in _claimed_names(sentences):
        parts = set(words(claimed))
        # "Captain Rhys" is not "Captain Mara", and "Mara" is.
        if parts <= own:
            continue
        if other := next((each for each in others if _same_name(parts, set(words(each.name)))), None):
            yield Violation(kind="other_persona", text=other.name)
        elif certain and identity.fiction and own and not own <= parts and not parts <= set(words(identity.sheet)):
            yield Violation(kind="renamed", text=claimed)


def _same_name(claimed: set[str], name: set[str]) -> bool:
    return bool(name) and (claimed <= name or name <= claimed)


def _claimed_names(sentences: Sequence[str]) -> Iterator[tuple[str, bool]]:
    """Each with whether it is surely a name, which "I'm Irish" is not."""
    for sentence in sentences:
        if CUES["reported"].search(sentence):
            continue
        for cue in ("gives_name", "says_i_am"):
            for lead in CUES[cue].finditer(sentence):
                match = _NAME.match(sentence, lead.end())
                name = " ".join(_capitalised(match[1].split())) if match else ""
                rest = sentence[match.start(1) + len(name) :] if match else ""
                if name and not rest.startswith(("'s", "’s")):
                    yield name, cue == "gives_name" or CUES["introduces"].match(rest) is not None


def _capitalised(run: list[str]) -> Iterator[str]:
    for word in run:
        if word[0].islower() or word == "I":
            return
        yield word


def _borrowed(identity: Identity, others: Sequence[Identity], text: str) -> Iterator[Violation]:
    theirs = [phrase for other in others for phrase in other.section.signature_phrases]
    if used := phrases_in(text, theirs):
        shared = phrases_in("\n".join([identity.sheet, *identity.markers, *identity.section.voice_samples]), used)
        yield from (Violation(kind="borrowed_phrase", text=phrase) for phrase in used if phrase not in shared)


def _breaks(identity: Identity, sentences: Sequence[str]) -> Iterator[Violation]:
    cues = ["steps_out"] if identity.is_software else ["steps_out", "says_it_is_software"]
    for sentence in sentences:
        # "You think I'm a chatbot?" throws the charge back.
        if not CUES["repeats_a_charge"].search(sentence):
            matches = (CUES[cue].search(sentence) for cue in cues)
            yield from (Violation(kind="breaks_character", text=match[0]) for match in matches if match)
