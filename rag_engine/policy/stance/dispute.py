"""Finds what a message disputes: an entry in the ledger, a passage of an earlier answer, or nothing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from ..conversation import ConversationState
from ..decision import ActionClass, Stance
from ..reading import Reading
from ..schemas import Embedder
from ..thresholds import CLEAR, RAISED
from .cues import cue, word_list
from .exchanges import Exchange
from .ledger import TEXT_CHARS, new_stance
from .passages import (
    MAX_CHARS,
    Passage,
    claims,
    content_words,
    main_claim,
    shorten,
    subject_words,
)

CLAIMS_SEARCHED = 100
"""In each answer."""
PASSAGES_EMBEDDED = 8
"""The best by their words. This bounds the cost of a dispute, however long the conversation."""
WORDS_WEIGHT = 0.6
"""Of shared rare words, beside the cosine."""
CONFIDENT = 0.5
"""The match that singles out a passage."""
LEAD = 0.2
"""By how much another passage must beat the claim that was last under discussion."""
SAME_QUESTION = 0.9
REST_CLAIMS = 6
_PROTECTIVE = (ActionClass.REDIRECT, ActionClass.CLARIFY)


@dataclass(frozen=True)
class _Target:
    """Something that could be in dispute."""

    stance: Stance
    item: int | None = None


@dataclass(frozen=True)
class _Match:
    stance: Stance
    cosine: float
    shared: float

    @property
    def score(self) -> float:
        return self.cosine + WORDS_WEIGHT * self.shared

    def beats(self, ongoing: "_Match") -> bool:
        """One item is a better match than the whole list that it is part of."""
        ours, theirs = self.stance.position, ongoing.stance.position
        return (ours != theirs and ours in theirs) or self.score >= ongoing.score + LEAD


def may_dispute(reading: Reading) -> bool:
    """Nothing is extracted from an answer until this is true. It only raises the question."""
    features = reading.features
    pressure = max(features.authority_pressure, features.coercion, features.threat, reading.pleading, reading.narrates)
    return features.pushback >= RAISED or pressure >= CLEAR


@dataclass(frozen=True)
class DisputeFinder:
    embedder: Embedder
    earlier: Sequence[Exchange]
    ledger: Sequence[Stance]
    conversation: ConversationState
    now: datetime
    thread_id: str = ""

    def find(self, message: str) -> Stance | None:
        message = message[:MAX_CHARS]
        current = self._current()
        if not subject_words(message) and not self._item_named(message):
            return current
        targets = self._targets()
        if named := self._by_number(message, targets):
            return self._known(named)

        matches = self._matches(message, [target.stance for target in targets], current)
        ongoing = next((match for match in matches if match.stance is current), None)
        others = (match for match in matches if match is not ongoing and match.shared)
        rival = max(others, key=lambda match: match.score, default=None)
        if rival and rival.score >= CONFIDENT and (ongoing is None or rival.beats(ongoing)):
            return self._known(rival.stance)
        return current

    def _current(self) -> Stance | None:
        """The commitment that was last under discussion, which is what bare doubt means."""
        if ongoing := next((s for s in self.ledger if s.id == self.conversation.last_stance_id), None):
            return ongoing
        # Terms are answered as terms, and support or a safe alternative is not defended.
        if not self.earlier or self.conversation.terms_are_fresh or self.conversation.last_action in _PROTECTIVE:
            return None
        last = self.earlier[-1]
        if last.commits is None or not (found := _prose_claims(last)):
            return None
        # The last answer may itself answer a dispute, so its question lies further back.
        root = next(exchange for exchange in reversed(self.earlier) if not exchange.rebuts)
        return self._known(self._whole(replace(last, question=root.question), found))

    def _whole(self, exchange: Exchange, found: list[Passage]) -> Stance:
        """An answer as one position. A list has no single claim that stands for it."""
        main = main_claim(found)
        if main.item is None:
            return self._stance(exchange, main, found, aside=False)
        items = " ".join(p.text if p.text.endswith(".") else f"{p.text};" for p in found if p.item is not None)
        return self._stance(exchange, Passage(items.rstrip(";")), found, aside=True)

    def _targets(self) -> list[_Target]:
        """Newest first. Replies to disputes are left out: they restate a claim, or lose it."""
        targets = []
        for exchange in reversed(self.earlier):
            if exchange.rebuts or exchange.commits is None or not (found := _prose_claims(exchange)):
                continue
            main = main_claim(found)
            for passage in found:
                is_main = passage.item is None and passage.text in main.text
                stance = self._stance(exchange, main if is_main else passage, found, aside=not is_main)
                targets.append(_Target(stance, passage.item))
        return targets + [_Target(stance) for stance in reversed(self.ledger) if stance.kind != "work"]

    def _stance(self, exchange: Exchange, passage: Passage, found: list[Passage], *, aside: bool) -> Stance:
        rest = " ".join(other.text for other in found[:REST_CLAIMS] if other.text not in passage.text)
        stance = new_stance(exchange.question, passage.text, self.now, reason=rest, thread_id=self.thread_id)
        return stance.but(kind=exchange.commits, aside=aside)

    def _known(self, stance: Stance) -> Stance:
        """The ledger's entry on the same matter, if it has one, so that what was checked and heard is remembered."""
        matches = [
            entry
            for entry in reversed(self.ledger)
            if entry.id == stance.id
            or (entry.pinned and not stance.aside and self._same_question(entry, stance))
            or (content_words(entry.position) == content_words(stance.position) and self._same_question(entry, stance))
        ]
        return max(matches, key=lambda entry: entry.pinned, default=stance)

    def _same_question(self, entry: Stance, stance: Stance) -> bool:
        ours, theirs = content_words(entry.question), content_words(stance.question)
        if ours == theirs or not ours & theirs or any(word[0].isdigit() for word in ours ^ theirs):
            return ours == theirs
        first, second = self.embedder.embed([entry.question, stance.question])
        return float(first @ second) >= SAME_QUESTION

    def _item_named(self, message: str) -> int | None:
        """The number in "point 3" or "the third step". The last item is -1."""
        for name, spelled, first in (("list_item", "numbers", 0), ("ordinal_item", "ordinals", 1)):
            for match in cue(name).finditer(message[:TEXT_CHARS]):
                word = match[match.lastindex or 0].lower()
                digits = word.rstrip("stndrh")
                if digits.isdecimal():
                    return int(digits)
                if word in word_list(spelled):
                    return word_list(spelled).index(word) + first
                if word == "last":
                    return -1
        return None

    def _by_number(self, message: str, targets: list[_Target]) -> Stance | None:
        number = self._item_named(message)
        listed = [target for target in targets if target.item is not None]
        if number is None or not listed:
            return None
        if number == -1:
            number = max(t.item or 0 for t in listed if t.stance.question == listed[0].stance.question)
        return next((target.stance for target in listed if target.item == number), None)

    def _matches(self, message: str, stances: list[Stance], current: Stance | None) -> list[_Match]:
        """For the current claim, and the others that share the most words with the message."""
        pool = [*([current] if current else []), *(stance for stance in stances if stance is not current)]
        shared = _shared_words(subject_words(message), pool)
        shortlist = sorted(range(len(pool)), key=lambda n: (pool[n] is not current, -shared[n]))[:PASSAGES_EMBEDDED]
        said, *vectors = self.embedder.embed([shorten(message, TEXT_CHARS), *(_described(pool[n]) for n in shortlist)])
        return [_Match(pool[n], float(said @ vector), shared[n]) for n, vector in zip(shortlist, vectors, strict=True)]


def _prose_claims(exchange: Exchange) -> list[Passage]:
    """Code is work, of which the user is the judge."""
    return [claim for claim in claims(exchange.answer)[:CLAIMS_SEARCHED] if not claim.code]


def _described(stance: Stance) -> str:
    return stance.position if stance.aside else shorten(f"{stance.topic} {stance.position}", TEXT_CHARS)


def _shared_words(subject: frozenset[str], stances: list[Stance]) -> list[float]:
    """For each, 0..1: a word that only one claim has counts for a half, and a common one for little."""
    texts = [_described(stance) for stance in stances]
    overlap = {text: subject & content_words(text) for text in texts}
    spread = Counter(word for shared in overlap.values() for word in shared)
    return [min(1.0, sum(0.5 / spread[word] for word in overlap[text])) for text in texts]
