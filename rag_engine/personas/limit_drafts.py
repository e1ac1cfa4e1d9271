"""Drafts a character's limits from its sheet, for the owner to edit. It asks no model, so an import never waits."""

from collections.abc import Iterator, Sequence
from functools import cache

import re2

from rag_engine.policy.schemas import MAX_RULES, Rule
from rag_engine.policy.stance.passages import content_words, passages, words
from rag_engine.wordlists import Matcher, data, plain

MAX_DRAFTED = 12
MAX_LIMIT_CHARS = 300
_QUOTED = re2.compile(r'"[^"]*"|“[^”]*”')


def draft_limits(sheet: str, existing: Sequence[Rule] = ()) -> tuple[Rule, ...]:
    """In the sheet's own words, and only those that `existing` does not have."""
    said, ids = [content_words(rule.text) for rule in existing], {rule.id for rule in existing}
    free_ids = (name for number in range(1, 2 * MAX_RULES) if (name := f"limit-{number}") not in ids)
    drafted: list[Rule] = []
    for text in _statements(sheet):
        if len(drafted) >= min(MAX_DRAFTED, MAX_RULES - len(existing)):
            break
        if _wording().names(plain(_QUOTED.sub(" ", text))) == ["limit"] and content_words(text) not in said:
            said.append(content_words(text))
            drafted.append(Rule(id=next(free_ids), text=text))
    return tuple(drafted)


@cache
def _wording() -> Matcher:
    return Matcher({name: data("limits")[name] for name in ("limit", "no_limit")})


def _statements(sheet: str) -> Iterator[str]:
    """The sentences, with each "never" of a series apart."""
    for passage in passages(sheet):
        if passage.code or passage.text.endswith("?"):
            continue
        marked = re2.sub(data("limits")["further"], lambda match: f"\n{match[1]}", passage.text)
        for part in marked.splitlines():
            if len(words(part)) > 1 and len(part) <= MAX_LIMIT_CHARS:
                yield part[0].upper() + part[1:] + ("." if part[-1].isalnum() else "")
