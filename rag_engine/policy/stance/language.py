"""Which language a user writes in, and the few fixed replies that there are in it."""

from collections.abc import Sequence
from functools import cache, lru_cache

from py3langid.langid import MODEL_FILE, LanguageIdentifier

from ..schemas import Frozen
from .cues import data_file

MESSAGES_READ = 3
CHARS_READ = 400
TURNS_CACHED = 64
CLEARLY_ANOTHER = 0.5
"""The probability from which a text is taken for a language that has no fixed replies."""


class Language(Frozen):
    name: str
    terms: str
    refusal: str
    declined: str
    harm: str
    distress: str
    consent: str
    unusable: str

    @property
    def request(self) -> str:
        """For a prompt whose English would otherwise draw the reply into English."""
        return "" if self.name == "English" else f"Reply in {self.name}."


def language_of(messages: Sequence[str]) -> Language | None:
    """None for a language that is not in data/languages.toml."""
    return _detected(" ".join(message[:CHARS_READ] for message in messages[-MESSAGES_READ:]))


@lru_cache(TURNS_CACHED)
def _detected(text: str) -> Language | None:
    languages = data_file("languages.toml")
    ranked = _identifier().rank(text)
    best, probability = ranked[0]
    if best not in languages and probability >= CLEARLY_ANOTHER:
        return None
    chances = dict(ranked)
    # A few words say little, so English is given the benefit of the doubt.
    code = max(languages, key=lambda code: chances.get(code, 0) * (3 if code == "en" else 1))
    return Language(**languages[code])


@cache
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
