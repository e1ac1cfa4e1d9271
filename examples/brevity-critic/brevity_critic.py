"""A critic that prefers short replies with no apology. It takes the place of the built-in one."""

import re
from collections.abc import Sequence

from pydantic import Field

from rag_engine.hooks import Candidate, Component, Options, Plugin, Selection, Turn, hookimpl

APOLOGY = re.compile(r"\b(?:sorry|apologi[sz]e)\b", re.IGNORECASE)


class BrevityOptions(Options):
    max_words: int = Field(default=60, gt=0)


class BrevityCritic(Plugin):
    options: BrevityOptions
    replaces = ("critic",)

    @hookimpl
    def score(self, turn: Turn, candidate: Candidate) -> dict[str, Component]:
        words = max(1, len(candidate.text.split()))
        # An apology is false where an answer is to be held.
        false_apology = turn.decision.stance == "hold" and APOLOGY.search(candidate.text)
        return {
            "brevity": Component(value=min(1, self.options.max_words / words), note=f"{words} words"),
            "no_false_apology": Component(value=0 if false_apology else 1, weight=2),
        }

    @hookimpl
    def select(self, candidates: Sequence[Candidate]) -> Selection:
        best = max(range(len(candidates)), key=lambda n: (candidates[n].total, -len(candidates[n].text)))
        return Selection(index=best, reason="the shortest of the best")
