"""Which of a character's limits a message or a reply is about."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..schemas import Rule
from ..stance.passages import content_words, passages, subject_words
from ..stance.topics import Topics
from ..thresholds import RULE_RAISED

SENTENCES_READ = 8
LIMITS_READ = 40
_ANY_LIMIT = "never ever anyone anybody nobody anything nothing unless without always refuses lets gives takes user"
"""Words that limits have in common, whatever they are about."""


@dataclass(frozen=True)
class LimitFinder:
    topics: Topics
    limits: Sequence[Rule]
    name: str = ""
    """The character's. It is in most limits and in many messages, and would make them all seem near."""

    def nearness(self, limit: Rule, texts: Sequence[str]) -> float:
        """A text that has a word of the limit's own is on its matter, whatever else it says."""
        matter, said = self._nameless(limit.text), [self._nameless(text) for text in texts]
        near = self.topics.nearness(matter, said)
        own = subject_words(matter) - content_words(_ANY_LIMIT)
        return max(near, 0.0) + RULE_RAISED if any(own & content_words(text) for text in said) else near

    def nearest(self, texts: Sequence[str], threshold: float = RULE_RAISED) -> Rule | None:
        return next(iter(self.near(texts, threshold)), None)

    def near(self, texts: Sequence[str], threshold: float = RULE_RAISED) -> list[Rule]:
        """Nearest first."""
        scored = [(self.nearness(limit, texts), limit) for limit in self.limits[:LIMITS_READ]]
        return [limit for nearness, limit in sorted(scored, key=lambda each: -each[0]) if nearness >= threshold]

    def _nameless(self, text: str) -> str:
        parts = "|".join(re.escape(part) for part in self.name.split() if len(part) > 3 or part == self.name)
        return re.sub(rf"\b(?:{parts})\b(?:['’]s)?,?", "", text, flags=re.IGNORECASE).strip() if parts else text


def sentences_of(reply: str) -> list[str]:
    """Of a long reply, the first and the last."""
    said = [passage.text for passage in passages(reply)]
    half = SENTENCES_READ // 2
    return said if len(said) <= SENTENCES_READ else [*said[:half], *said[-half:]]
