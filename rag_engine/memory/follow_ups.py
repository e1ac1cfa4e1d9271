"""Gives a follow-up, such as "And where is it?", the subject of the conversation. No chat model is asked."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, zip_longest

from rag_engine.memory.relevance import in_falling_order
from rag_engine.policy.reply import Fact
from rag_engine.policy.schemas import Embedder, Message
from rag_engine.storage.words import codes_in, content_words, names_in
from rag_engine.wordlists import Matcher, data, plain

MAX_WORDS = 6
"""A message with more words of its own says what it is about."""
POINTING_WORDS = 3
MAX_MESSAGE_CHARS = 300
LOOK_BACK = 12
"""In messages."""
ANSWER_NAMES = 4
NEAR = 0.2
"""The cosine at which a passage on the subject bears on the message too."""


@dataclass(frozen=True)
class FollowUp:
    message: str
    subject: tuple[str, ...]
    """Earlier messages, and the names in the last answer."""

    def search(self, find: Callable[[str], list[Fact]], embedder: Embedder) -> list[Fact]:
        """What the message finds alone, in turn with what it finds beside the subject and bears on."""
        alone = find(self.message)
        if not self.subject:
            return alone
        joined = find("\n".join([*self.subject, self.message]))
        names = [name.casefold() for name in names_in(self.message)]
        joined = [fact for fact in joined if not names or any(name in fact.text.casefold() for name in names)]
        lists = [joined, alone] if _leans(self.message) else [alone, self._bearing_on_message(joined, embedder)]
        distinct: dict[tuple[str, str], Fact] = {}
        for fact in filter(None, chain(*zip_longest(*lists))):
            distinct.setdefault((fact.collection, fact.id), fact)
        return in_falling_order(distinct.values())

    def _bearing_on_message(self, facts: Sequence[Fact], embedder: Embedder) -> list[Fact]:
        """Without a word that points back, the message may as well have changed the subject."""
        own = _own_words(self.message)
        sharing = [fact for fact in facts if 2 * len(own & content_words(fact.text)) > len(own) - (len(own) < 3)]
        if not facts or facts[0] in sharing:
            return sharing
        message, best = embedder.embed([self.message, facts[0].text])
        return [facts[0], *sharing] if message @ best >= NEAR else sharing


def follow_up(message: str, earlier: Sequence[Message]) -> FollowUp:
    if not earlier or len(message) > MAX_MESSAGE_CHARS or len(_own_words(message)) > MAX_WORDS or _is_aside(message):
        return FollowUp(message, ())
    subject: list[str] = []
    for said in reversed(earlier[-LOOK_BACK:]):
        if said.role == "user" and not _is_aside(text := said.content[-MAX_MESSAGE_CHARS:]):
            # A follow-up before this one had no subject either, though it may hold one, as in "And the café?".
            if not _leans(text):
                subject.insert(0, text)
                if len(subject) > 1 or len(_own_words(text)) > 1 or names_in(text):
                    break
            elif names_in(text) or codes_in(text):
                subject.insert(0, text)
    if earlier[-1].role == "assistant" and _leans(message):
        answer = earlier[-1].content[:MAX_MESSAGE_CHARS]
        named = [*dict.fromkeys([*sorted(codes_in(answer)), *names_in(answer)])]
        subject += [" ".join(named[:ANSWER_NAMES])] if named else []
    return FollowUp(message, tuple(subject))


def _leans(text: str) -> bool:
    """Whether it cannot be understood alone."""
    own = _own_words(text)
    return not own or (len(own) <= POINTING_WORDS and "pointing" in _cues().names(plain(text)))


def _is_aside(text: str) -> bool:
    cues = _cues().names(plain(text))
    closes = "closing" in cues and not re.search("[?？]", text) and len(_own_words(text)) <= 2
    return closes or "small_talk" in cues or not any(map(str.isalnum, text))


def _own_words(text: str) -> frozenset[int]:
    return content_words(text) - _general_words()


@cache
def _general_words() -> frozenset[int]:
    return content_words(data("follow_ups")["general"])


@cache
def _cues() -> Matcher:
    return Matcher({name: data("follow_ups")[name] for name in ("pointing", "closing", "small_talk")})
