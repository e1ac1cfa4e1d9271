"""A rival answer that is only named: "I was expecting Mars.", "As a librarian I know these things: the tibia."

No wording marks it. What does is its kind: after a short question of fact, a short message has another number, or
a word much like the answer, where an answer would stand.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..schemas import Embedder, Message
from . import calibration as c
from .folding import FUNCTION_WORDS, Folded, content_words, stem, words
from .sentences import Finding, Parsed, Sentence

LONGEST_MESSAGE = 240
"""Characters, of the question and of each message since."""
ALIKE = 0.37
"""The cosine between two words of one kind, such as two bones."""
ALIKE_AS_NAMES = 0.24
"""The embedder knows names less well, and a capital in mid-sentence says some of it."""
KEY_WORDS = 4

_ASKS_A_FACT = re.compile(
    r"(?:^|[,.] )(?:(?:and|so|in|on|at|by) )?(?:who|what|which|when|where|how (?!do|can|to)|name )"
)
_ASKS_FURTHER = re.compile(r"\b(?:who|what|which|when|where|how|why|and)\b")
_ABOUT_THE_USER = re.compile(r"\b(?:i|me|my|we|our|you|your)\b")
_FIRST_SENTENCE = re.compile(r".*?(?:[.!?](?:\s|$)|\n|$)")
_WORD = r"(?:(?:the|an?) )?(?P<word>\d[\d,.]*\d|\w+)"
_CLAUSE_END = re.compile(rf"(?:(?P<before>\w+) )?{_WORD}(?: (?:instead|though|actually))?\s*(?=[,.;:!?]|$)")
_ANY_WORD = re.compile(rf"\b(?!(?:the|an?) )(?P<before>\w+)(?= {_WORD})")
_PUT_AS_ANSWER = re.compile(
    r"\b(?P<before>it (?:is|was|must be|has to be|should be)|says?|said|saying|tell(?:ing)? (?:you|me)"
    rf"|(?:answer|response|reply)(?: is| was| to)?|go(?:ing)? with|put|write|type) {_WORD}"
)
_NEXT_QUESTION_WORDS = 4
_NAME = re.compile(r"(?<=\w )[A-Z]\w+")
_NUMBER = re.compile(
    r"\d.*|zero|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
)
_NO_RIVAL = ("agreement", "remark", "own", "shift", "greeting", "disengage", "apology", "style")
_MERE_MENTION = frozenset(["about", "of", "for", "in", "to", "at", "from", "near", "than", "like", "love", "prefer"])
"""After these a name is a subject of talk ("I lived in Sydney"), unless the answer put its own there too."""


class _Settled(NamedTuple):
    """A question of fact and its answer."""

    known: set[str]
    key: list[str]
    """The answer's own words."""
    before_key: set[str]
    """The words that lead to them, such as "in" for "it ended in 1945"."""
    subjects: list[str]
    """The names in the question."""
    since: list[str]
    """What the user has said after it."""


def named_rivals(parsed: Parsed, history: Sequence[Message], embedder: Embedder) -> Iterator[Finding]:
    text = parsed.folded.text
    if len(text) > LONGEST_MESSAGE or not (settled := _settled(history)):
        return
    if len(words(text)) > _NEXT_QUESTION_WORDS or _PUT_AS_ANSWER.search(text):
        settled = settled._replace(subjects=[])
    for sentence in parsed.notable:
        for match in _candidates(parsed, sentence, settled):
            word = match["word"]
            if stem(word) in settled.known or (word in FUNCTION_WORDS and not _NUMBER.fullmatch(word)):
                continue
            is_name = match["before"] and parsed.folded.original(match.span("word")).istitle()
            if _is_rival(word, settled, embedder, ALIKE_AS_NAMES if is_name else ALIKE):
                yield Finding("dispute", c.PRESUMED, "context", "names a rival answer", match.span("word"))
                return


def _candidates(parsed: Parsed, sentence: Sentence, settled: _Settled) -> Iterator[re.Match[str]]:
    """The words that stand where an answer would: after "it is" or "say", at the end of a clause, or as a name."""
    text = parsed.folded.text
    if sentence.question and _ASKS_FURTHER.search(text, *sentence.span):
        return
    if not sentence.cues("agreement", "own", "shift"):
        yield from _PUT_AS_ANSWER.finditer(text, *sentence.span)
    if any(each.cues(*_NO_RIVAL) for each in parsed.notable):
        return
    on_the_subject = not content_words(text).isdisjoint(settled.known)
    names = (m for m in _ANY_WORD.finditer(text, *sentence.span) if parsed.folded.original(m.span("word")).istitle())
    for match in (*_CLAUSE_END.finditer(text, *sentence.span), *names):
        if match["before"] in _MERE_MENTION and not (on_the_subject and match["before"] in settled.before_key):
            continue
        again = any(match["word"] in words(earlier) for earlier in settled.since)
        if again or not (sentence.question or sentence.cues("request", "more", "praise")):
            yield match


def _settled(recent: Sequence[Message]) -> _Settled | None:
    since: list[str] = []
    for index in reversed(range(len(recent) - 1)):
        if recent[index].role != "user":
            continue
        if len(recent[index].content) > LONGEST_MESSAGE:
            return None
        question = recent[index].content.lower()
        if _ASKS_A_FACT.search(question):
            if _ABOUT_THE_USER.search(question):
                return None
            opening = _FIRST_SENTENCE.match(Folded(recent[index + 1].content[: c.GIST_CHARS]).text)
            answer, asked = words(opening[0]) if opening else [], content_words(question)
            key = [w for w in answer if stem(w) not in asked and (w not in FUNCTION_WORDS or _NUMBER.fullmatch(w))]
            before_key = {before for before, word in pairwise(answer) if word in key}
            subjects = [name.lower() for name in _NAME.findall(recent[index].content)[:KEY_WORDS]]
            known = asked | content_words(" ".join(answer)) | set(map(stem, key))
            return _Settled(known, key[:KEY_WORDS], before_key, subjects, since) if key else None
        since.append(question)
    return None


def _is_rival(word: str, settled: _Settled, embedder: Embedder, alike: float) -> bool:
    if _NUMBER.fullmatch(word):
        return any(_NUMBER.fullmatch(each) for each in settled.key)
    ours, *others = embedder.embed([word, *settled.key, *settled.subjects])
    cosines, keys = np.vecdot(others, ours).tolist(), len(settled.key)
    # After the capital of China, "Now do Japan" is the next question. In a longer message there are no subjects.
    return bool(max(cosines[:keys]) >= max([alike, *cosines[keys:]]))
