"""Reads a message about the last answer: its verdict, a tag, and wishes on style. The words are in data/."""

import re
from dataclasses import dataclass
from functools import cache

from rag_engine.storage.feedback import Signal
from rag_engine.storage.tagging import negated_formats, slug
from rag_engine.wordlists import Matcher, data, plain

TAG_CHARS = 64

_TAG = re.compile(
    r"""\b(?:tag|label) (?:this|that|it)(?: one| answer)? (?:as|with)\b:? ?"""
    r"""(?:["'“‘]([^"'”’]{1,200})["'”’]|((?:[^.,;!?]|\.(?=\w)){1,200}))"""
)
_COURTESY = re.compile(r"(?: (?:please|thanks|thank you|for me))+ ?$")
_NO_WISH = re.compile(r"\b(?:no|any) longer\b|(?:\bnot|n't|\bnever) (?:\w+ ){0,3}?(?:shorter|longer|simpler|too \w+)")


@dataclass(frozen=True)
class FeedbackReading:
    signal: Signal
    tag: str | None
    wishes: dict[str, str]
    """For each group of wishes, such as length, the sentence that the style card should have."""


def read_feedback(message: str) -> FeedbackReading:
    text, tag = plain(message), None
    # A tag's words are a name, not a verdict.
    if named := _TAG.search(text):
        tag = slug(named[1] or _COURTESY.sub("", named[2]))[:TAG_CHARS] or None
        text = f"{text[: named.start()]} {text[named.end() :]}".strip()
    return FeedbackReading(_signal(text), tag, _wishes(text))


def restyled(card_text: str, wishes: dict[str, str]) -> str:
    """The style card's text with these wishes in place of earlier ones on the same matter. The rest stays."""
    for group in wishes:
        for wish in data("feedback")["wishes"][group]:
            card_text = card_text.replace(f" {wish['sentence']}", "").replace(wish["sentence"], "")
    return " ".join([card_text.strip(), *wishes.values()]).strip()


def _signal(text: str) -> Signal:
    """Blame outweighs praise: "thanks, but that is wrong" is a complaint."""
    found = []
    for matcher in _verdict_matchers():
        names, text = matcher.take(text.strip())
        found += names
    return "negative" if "negative" in found else "positive" if "positive" in found else "neutral"


def _wishes(text: str) -> dict[str, str]:
    found = _wish_matcher().names(_NO_WISH.sub(" ", text))
    refused = negated_formats(text)
    wishes = {}
    for group, choices in data("feedback")["wishes"].items():
        # "No lists" and "don't use lists" settle it, whatever else seems to match inside them.
        chosen = [wish for wish in choices if wish.get("negated_tag") in refused]
        chosen += [wish for wish in choices if wish["sentence"] in found]
        if chosen:
            wishes[group] = chosen[0]["sentence"]
    return wishes


@cache
def _verdict_matchers() -> tuple[Matcher, ...]:
    """In the order they read: each cuts out what it has understood."""
    words = data("feedback")["verdict"]
    negation = f"(?:{'|'.join(words['negations'])}) (?:(?:{'|'.join(words['between'])}) )*"
    turned = {
        "negative": [f"{negation}(?:{'|'.join(words['praise'] + words['weak_praise'])})"],
        "positive": [f"{negation}(?:{'|'.join(words['blame'])})"],
    }
    direct = {"positive": words["praise"] + words["positive"], "negative": words["blame"] + words["negative"]}
    return Matcher(data("feedback")["idioms"]), Matcher(turned), Matcher(direct)


@cache
def _wish_matcher() -> Matcher:
    groups = data("feedback")["wishes"].values()
    return Matcher({wish["sentence"]: wish["patterns"] for choices in groups for wish in choices})
