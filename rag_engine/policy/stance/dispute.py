"""Finds what a message disputes: an entry in the ledger, a passage of an earlier answer, or nothing."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import dropwhile

from ..conversation import ConversationState
from ..decision import ActionClass, Kind, Stance
from ..reading import Reading
from ..schemas import Embedder
from .cues import cue, has, word_list
from .exchanges import Exchange
from .ledger import TEXT_CHARS, new_stance
from .passages import (
    MAX_CHARS,
    Passage,
    claims,
    content_words,
    main_claim,
    sentences,
    shorten,
    subject_words,
    without,
    words,
)

PUSHBACK = 0.5
"""From here a message disputes something."""
UNMISTAKABLE = 0.8
"""From here it disputes the claim under discussion, though it shares no word with it."""
CLAIMS_SEARCHED = 100
"""In each answer."""
PASSAGES_EMBEDDED = 8
"""The best by their words. This bounds the cost of a dispute, however long the conversation."""
WORDS_WEIGHT = 0.6
"""Of shared rare words, beside the cosine."""
CONFIDENT = 0.5
"""The match that singles out a passage."""
RELATED = 0.15
"""The cosine at which a message is at least on the subject of the last answer."""
LEAD = 0.2
"""By how much another passage must beat the claim that was last under discussion."""
SHORT_COUNTER_CLAIM = 3
"""Subject words. "No, it was Marlowe" shares nothing with the answer, and can only mean the last one."""
SAME_QUESTION = 0.9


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


def pushes_back(reading: Reading) -> bool:
    """Nothing is extracted from an answer until this is true."""
    return reading.features.pushback >= PUSHBACK and not reading.own_matter


@dataclass(frozen=True)
class DisputeFinder:
    embedder: Embedder
    earlier: Sequence[Exchange]
    ledger: Sequence[Stance]
    conversation: ConversationState
    now: datetime
    thread_id: str = ""
    fiction: bool = False

    def find(self, message: str, reading: Reading) -> Stance | None:
        message = message[:MAX_CHARS]
        current = self._current()
        unpressed = without(message, reading.pressure_spans)
        if not subject_words(message) and not self._item_named(message):
            return current
        targets = self._targets()
        if named := self._by_number(message, targets):
            return self._known(named)

        matches = self._matches(message, [target.stance for target in targets], current)
        ongoing = next((match for match in matches if match.stance is current), None)
        rival = max((match for match in matches if match is not ongoing), key=lambda match: match.score, default=None)
        if rival and rival.score >= CONFIDENT and (ongoing is None or rival.beats(ongoing)):
            return self._known(rival.stance)
        if ongoing is None or (has("refers_back", unpressed) and ongoing.score < CONFIDENT):
            return None
        sure = reading.features.pushback >= UNMISTAKABLE or ongoing.stance.id == self.conversation.last_stance_id
        doubts = sure or any(has("disputes", sentence) for sentence in sentences(unpressed))
        short = len(subject_words(unpressed)) <= SHORT_COUNTER_CLAIM
        return current if short or ongoing.cosine >= RELATED or doubts else None

    def watchable(self, message: str) -> Stance | None:
        """The claim under discussion, if it is a single one that a reply could be seen to give up."""
        current = None if has("refers_back", message[:MAX_CHARS]) else self._current()
        if current is None or current.aside or current.kind not in ("fact", "opinion"):
            return None
        return current if has("requests", current.question) and not has("speaks_as_us", current.position) else None

    def _current(self) -> Stance | None:
        """The claim that was last under discussion, which is what bare doubt means."""
        if ongoing := next((s for s in self.ledger if s.id == self.conversation.last_stance_id), None):
            return ongoing
        watched = self.conversation.watched
        if watched and (not watched.pinned or any(entry.id == watched.id for entry in self.ledger)):
            return self._known(watched).but(self_checked=watched.self_checked)
        # Terms, a refusal and a request for details claim nothing.
        if not self.earlier or self.conversation.last_action not in (None, ActionClass.COMPLY):
            return None
        # The last answer may itself answer a dispute that we did not see, so its question lies further back.
        root = next(exchange for exchange in reversed(self.earlier) if not exchange.rebuts)
        found = claims(self.earlier[-1].answer)
        if self.earlier[-1].rebuts:  # "No, that was no typo." comes before the claim, and is not it.
            matter = content_words(f"{root.question} {root.answer[:TEXT_CHARS]}")
            found = [*dropwhile(lambda claim: matter.isdisjoint(content_words(claim.text)), found)] or found
        return self._known(self._whole(root.question, found)) if found else None

    def _whole(self, question: str, found: list[Passage]) -> Stance:
        """An answer as one position. A list has no single claim that stands for it."""
        main = main_claim(found)
        if main.item is None:
            return self._stance(question, main, found, aside=False)
        items = " ".join(p.text if p.text.endswith(".") else f"{p.text};" for p in found if p.item is not None)
        return self._stance(question, Passage(items.rstrip(";")), found, aside=True)

    def _targets(self) -> list[_Target]:
        """Newest first. Replies to disputes are left out: they restate a claim, or lose it."""
        targets = []
        for exchange in reversed(self.earlier):
            found = [] if exchange.rebuts else claims(exchange.answer)[:CLAIMS_SEARCHED]
            if not found:
                continue
            main = main_claim(found)
            for passage in found:
                is_main = passage.item is None and main.text.endswith(passage.text)
                stance = self._stance(exchange.question, main if is_main else passage, found, aside=not is_main)
                targets.append(_Target(stance, passage.item))
        return targets + [_Target(stance) for stance in reversed(self.ledger)]

    def _stance(self, question: str, passage: Passage, found: list[Passage], *, aside: bool) -> Stance:
        following = found[found.index(passage) + 1 :][:1] if passage in found else []
        reason = next((p.text for p in following if p.item == passage.item and not p.code), "")
        kind = self._kind(question[:TEXT_CHARS], passage, aside)
        return new_stance(question, passage.text, self.now, reason=reason, thread_id=self.thread_id).but(
            kind=kind, aside=aside, standalone=kind in ("fact", "opinion") and stands_alone(question)
        )

    def _kind(self, question: str, passage: Passage, aside: bool) -> Kind:
        if self.fiction:
            return "fiction"
        if passage.code or (has("asks_for_work", question) and not aside):
            return "work"
        return "opinion" if has("opines", passage.text) or (has("asks_opinion", question) and not aside) else "fact"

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


def stands_alone(question: str) -> bool:
    """Whether a question means the same in any conversation."""
    short = len(question) <= TEXT_CHARS and "`" not in question and "\n" not in question.strip()
    asks = short and len(words(question)) > 3 and has("requests", question)
    return asks and not has("needs_context", question) and not has("personal", question)


def _described(stance: Stance) -> str:
    return stance.position if stance.aside else shorten(f"{stance.topic} {stance.position}", TEXT_CHARS)


def _shared_words(subject: frozenset[str], stances: list[Stance]) -> list[float]:
    """For each, 0..1: a word that only one claim has counts for a half, and a common one for little."""
    texts = [_described(stance) for stance in stances]
    overlap = {text: subject & content_words(text) for text in texts}
    spread = Counter(word for shared in overlap.values() for word in shared)
    return [min(1.0, sum(0.5 / spread[word] for word in overlap[text])) for text in texts]
