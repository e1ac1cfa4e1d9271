"""The words of a text as a sparse vector, by Qdrant's BM25. Qdrant weighs each by its rarity when it searches."""

import re
import unicodedata
from collections.abc import Iterator

import qdrant_edge as edge

from rag_engine.storage.index import Sparse

QUERY_CHARS = 1_000
"""Of each end of a long message: the question stands before or after what was pasted."""

_UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
_INNER_WORD = re.compile(r"(?<=[\w,] )\w{2,}")
_COMPOUND = re.compile(r"[a-z0-9]+(?:[-‐‑–_./][a-z0-9]+)*")
_QUANTITY = re.compile(r"\d{1,4}[a-z]*|\d+000[a-z]*")
_NUMERIC_CODE = re.compile(r"(?!1[89]|20)\d{4}(?<!00)|\d+-[a-z]")
_STOP_LANGUAGES = ("English", "German", "French", "Spanish", "Italian", "Portuguese", "Dutch", "Russian")


def _model(stopwords: edge.StopwordsSet | None = None) -> edge.Bm25:
    """Stored vectors depend on these values. The multilingual tokenizer would drop numbers."""
    word = edge.TokenizerType.Word
    return edge.Bm25(edge.Bm25Config(0.9, 0.4, 80, word, ascii_folding=True, stopwords=stopwords, max_token_len=64))


_BM25 = _model()
_WITHOUT_GRAMMAR = _model(edge.StopwordsSet({getattr(edge.Language, name) for name in _STOP_LANGUAGES}))


def document_words(text: str) -> Sparse:
    vector = _BM25.embed_document(_spelled_out(text))
    return Sparse(vector.indices, vector.values)


def query_words(text: str) -> Sparse:
    vector = _BM25.embed_query(_spelled_out(both_ends(text)))
    return Sparse(vector.indices, vector.values)


def both_ends(text: str) -> str:
    return text if len(text) <= 2 * QUERY_CHARS else f"{text[:QUERY_CHARS]}\n{text[-QUERY_CHARS:]}"


def content_words(text: str) -> frozenset[int]:
    """The stems that say what a text is about, as numbers."""
    return frozenset(_WITHOUT_GRAMMAR.embed_query(_spelled_out(text)).indices)


def codes_in(text: str) -> frozenset[str]:
    """Part numbers, references and the like, in lower case and without their punctuation."""
    return frozenset(_codes(unicodedata.normalize("NFKC", text).casefold()))


def names_in(text: str) -> list[str]:
    """The words with a capital inside a sentence."""
    return [word for word in _INNER_WORD.findall(text) if word[0].isupper()]


def _codes(folded: str) -> Iterator[str]:
    for compound in _COMPOUND.findall(folded):
        if not compound.isalpha() and len(code := "".join(filter(str.isalnum, compound))) > 2 and not code.isalpha():
            is_decimal = compound.count(".") == 1 and compound.replace(".", "").isdecimal()
            if not is_decimal and (not _QUANTITY.fullmatch(code) or _NUMERIC_CODE.fullmatch(compound)):
                yield code


def _spelled_out(text: str) -> str:
    """A code counts as a whole too, and a script with no spaces counts in pairs of characters."""
    folded = unicodedata.normalize("NFKC", text).casefold()
    paired = _UNSPACED.sub(lambda run: f" {' '.join(map(str.__add__, run[0], run[0][1:])) or run[0]} ", folded)
    return " ".join([paired, *_codes(folded)])
