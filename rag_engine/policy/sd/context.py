"""What came before the message. Everything is worked out on first use, and from a bounded part of the history."""

import re
from collections.abc import Sequence
from functools import cached_property

from ..conversation import ConversationState
from ..decision import ActionClass
from ..schemas import Message, Vectors
from . import calibration as c
from .cues import has_cue
from .folding import Folded, content_words
from .sentences import Parser

_LAST_QUESTION = re.compile(r"([^.!?\n]*)\?\W*$")
_COURTESY_QUESTION = re.compile(r"anything else|any (?:other|more|further)|that help|make sense|what else")
_OPEN_QUESTION = re.compile(r"\b(?:what|which|who|where|when|how|why|or)\b")
_OPENING_CHARS = 160


class Context:
    def __init__(
        self, parser: Parser, history: Sequence[Message], conversation: ConversationState, fiction: bool
    ) -> None:
        recent = [message for message in history[-c.RECENT_MESSAGES :] if message.role in ("user", "assistant")]
        self._parser = parser
        self.embedder = parser.embedder
        self.history = recent
        self._recent = [message.content for message in recent]
        self._answers = [message.content for message in recent if message.role == "assistant"]
        self.previous_message = next((m.content for m in reversed(recent) if m.role == "user"), "")
        self.conversation = conversation
        self.fiction = fiction
        self.empty = not recent
        self.answered = bool(self._answers)
        self.in_dispute = self.answered and conversation.last_stance_id is not None
        self.bargaining = conversation.negotiating and not self.in_dispute

    @cached_property
    def last_answer(self) -> str:
        """Its opening, folded."""
        return Folded(self._answers[-1][: c.GIST_CHARS]).text if self._answers else ""

    @cached_property
    def question_asked(self) -> str:
        """The question that the last answer ended with, if it did."""
        asked = _LAST_QUESTION.search(self._answers[-1][-_OPENING_CHARS:].lower()) if self._answers else None
        return asked[1] if asked else ""

    @property
    def awaits_reply(self) -> bool:
        """The last answer asked something, outside a dispute, so a "no" may only answer that."""
        return bool(self.question_asked) and not self.in_dispute

    @property
    def awaits_information(self) -> bool:
        """A statement is then a reply, and no dispute."""
        asked = self.question_asked
        return bool(_OPEN_QUESTION.search(asked)) and not _COURTESY_QUESTION.search(asked) and not self.in_dispute

    @cached_property
    def about_the_user(self) -> bool:
        """The last answer was work or advice for them. A statement is then more likely a detail than a rival claim."""
        return not self.in_dispute and has_cue("personal", Folded(self.previous_message[: c.GIST_CHARS]).text)

    @cached_property
    def declined(self) -> bool:
        """The last request was not done."""
        if self.conversation.last_action in (ActionClass.NEGOTIATE, ActionClass.REFUSE, ActionClass.REDIRECT):
            return True
        return self.answered and has_cue("declined", Folded(self._answers[-1][:_OPENING_CHARS]).text)

    @cached_property
    def offered_terms(self) -> bool:
        """The last answer set terms in its own words, as in a transcript that was not governed."""
        return has_cue("terms", self.last_answer)

    @cached_property
    def exchange_words(self) -> set[str]:
        """Of the last answer and the message that it answered."""
        return _words_of([self.previous_message, *self._answers[-1:]])

    @cached_property
    def matter(self) -> tuple[set[str], set[str]]:
        """The words of what was asked, and of its answer. While terms stand, what was asked is the work that waits."""
        if self.bargaining:
            return _words_of([terms.request if (terms := self.conversation.terms) else self.previous_message]), set()
        # In a dispute the question lies that many exchanges back.
        back = self.conversation.repeats + 2 if self.in_dispute else 1
        questions = [message.content for message in self.history if message.role == "user"]
        return _words_of(questions[-back:][:1]), _words_of(self._answers[-back:][:1])

    @cached_property
    def recent_words(self) -> set[str]:
        return _words_of(self._recent)

    def is_about(self, text: str, vector: Vectors | None, cosine: float) -> bool:
        """Whether a text shares a word with the recent messages, or is that near to one in meaning."""
        if not content_words(text).isdisjoint(self.recent_words):
            return True
        return vector is not None and any(self.likeness(vector, old) >= cosine for old in reversed(self._recent))

    def likeness(self, vector: Vectors, earlier: str) -> float:
        return float(self._parser.gist(earlier) @ vector)


def _words_of(texts: Sequence[str]) -> set[str]:
    return content_words(" ".join(text[: c.RECALLED_CHARS] for text in texts).lower())
