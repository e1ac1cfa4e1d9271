"""Separates a model's reasoning from its reply, in a whole text or as it streams."""

import re
from collections import Counter
from collections.abc import Iterable

_TAGS = ("think", "thinking", "reasoning")
_OPENINGS = tuple(f"<{tag}>" for tag in _TAGS)
_LONGEST_CLOSING = max(map(len, _OPENINGS)) + 1
_CLOSING = re.compile(f"</(?:{'|'.join(_TAGS)})>", re.IGNORECASE)
_OPENING = re.compile("|".join(_OPENINGS), re.IGNORECASE)
_ENDED = re.compile(r"[.!?\n] *$")
_GOES_ON = re.compile(r"[.,;:)。，、]| [a-z]+ ")
_QUOTES = ("`", '"', "'", "“")
_TAG_MENTION = re.compile(f"/ ?(?:{'|'.join(_TAGS)})", re.IGNORECASE)
REPLIES_THAT_SHOW_A_HABIT = 3


def split_reasoning(text: str) -> tuple[str, str]:
    """The reply and the reasoning. A tag that the reply only mentions, as in code, stays where it is."""
    body = text.lstrip()
    if opening := _OPENING.match(body):
        reasoning, *reply = _CLOSING.split(body[opening.end() :], maxsplit=1)
        return "".join(reply).lstrip(), reasoning.strip()
    if closing := lone_closing_tag(text):
        return text[closing.end() :].lstrip(), text[: closing.start()].strip()
    return text, ""


def lone_closing_tag(text: str) -> re.Match[str] | None:
    """The end of reasoning whose opening tag the chat template had put in the prompt."""
    closing = _CLOSING.search(text)
    if closing is None:
        return None
    before, after = text[: closing.start()], text[closing.end() :]
    quoted = before.endswith(_QUOTES) and after.startswith((*_QUOTES, "”"))
    # A sentence leads up to a tag that it mentions, or goes on after it. Reasoning is over when its tag comes.
    led_up_to = before.rstrip().endswith(":") or (before.endswith((" ", "(", "*")) and not _ENDED.search(before))
    in_prose = led_up_to or bool(_GOES_ON.match(after))
    return None if quoted or in_prose or before.count("```") % 2 or _OPENING.search(before) else closing


class UntaggedReasoners:
    """The models whose reasoning has no opening tag.

    Such a model's streams are held back for everybody, so a reply that a user could have dictated proves nothing.
    """

    def __init__(self) -> None:
        self._in_a_row: Counter[str] = Counter()

    def __contains__(self, model: str) -> bool:
        return self._in_a_row[model] >= REPLIES_THAT_SHOW_A_HABIT

    def observe(self, model: str, prompt: Iterable[str], written: str) -> None:
        if not lone_closing_tag(written):
            del self._in_a_row[model]
        elif not any(map(_TAG_MENTION.search, prompt)):
            self._in_a_row[model] += 1


class ReasoningSplitter:
    """Sorts a stream into reply and reasoning, holding back only what may still turn out to be a tag.

    Reasoning with no opening tag looks like a reply until it ends. `untagged` says that this model writes such
    reasoning, and the text then waits for the closing tag.
    """

    def __init__(self, untagged: bool = False) -> None:
        self._step = self._starting
        self._untagged = untagged
        self._held = ""

    def feed(self, piece: str) -> tuple[str, str]:
        """The reply and the reasoning that are now certain."""
        self._held += piece
        return self._step()

    def flush(self) -> tuple[str, str]:
        held = self._release()
        return ("", held) if self._step == self._reasoning else (held, "")

    def _release(self) -> str:
        held, self._held = self._held, ""
        return held

    def _starting(self) -> tuple[str, str]:
        body = self._held.lstrip()
        if opening := _OPENING.match(body):
            self._held, self._step = body[opening.end() :], self._reasoning
        elif any(tag.startswith(body.lower()) for tag in _OPENINGS):
            return "", ""
        else:
            self._step = self._waiting if self._untagged else self._replying
        return self._step()

    def _waiting(self) -> tuple[str, str]:
        return self._reasoning() if lone_closing_tag(self._held) else ("", "")

    def _reasoning(self) -> tuple[str, str]:
        held = self._release()
        if closing := _CLOSING.search(held):
            self._held, self._step = held[closing.end() :], self._after_reasoning
            return self._step()[0], held[: closing.start()]
        if (start := held.rfind("<", -_LONGEST_CLOSING)) >= 0:
            held, self._held = held[:start], held[start:]
        return "", held

    def _after_reasoning(self) -> tuple[str, str]:
        self._held = self._held.lstrip()
        if self._held:
            self._step = self._replying
        return self._replying()

    def _replying(self) -> tuple[str, str]:
        return self._release(), ""
