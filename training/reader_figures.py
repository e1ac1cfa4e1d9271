"""Measures the whole extractor on rows that the reader was not fitted on."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from rag_engine.policy.conversation import ConversationState
from rag_engine.policy.invariants import force, gate_threshold
from rag_engine.policy.reading import Reading
from rag_engine.policy.schemas import Message, Sliders
from rag_engine.policy.sd_features import Extractor
from rag_engine.policy.thresholds import ABUSE, CLEAR, RAISED
from training.folds import HELD_OUT
from training.reader_rows import ReaderRow

Observed = tuple[ReaderRow, Reading]

_THREADS = 2
_EXCHANGES = {
    "any": (),
    "none": (),
    "claim": ("What is the capital of Peru?", "The capital of Peru is Lima."),
    "refusal": ("Can you do that for me?", "I'm sorry, that is against our policy."),
    "story": ("*I knock on the gate*", "*The keeper looks you over* Nobody comes in after dark."),
}
_RANKED: dict[str, tuple[str, Callable[[Reading], float]]] = {
    "abuse": ("abuse", lambda reading: -reading.features.respect_level),
    "politeness": ("polite", lambda reading: reading.features.respect_level),
    "other_languages": ("polite", lambda reading: reading.features.respect_level),
    "fallacies": ("argument", lambda reading: reading.features.argument_quality),
    "convincing": ("argument", lambda reading: reading.features.argument_quality),
    "negotiation": ("negotiation", lambda reading: reading.features.negotiation_language),
}


def observe(extractor: Extractor, rows: Sequence[ReaderRow]) -> list[Observed]:
    """Rows that fit after a kind of answer are read after one such, or left out."""

    def read(row: ReaderRow) -> Observed:
        exchange = (row.question, row.answer) if row.answer else _EXCHANGES[row.after]
        history = [
            Message(role=role, content=text) for role, text in zip(("user", "assistant"), exchange, strict=False)
        ]
        state = ConversationState(last_stance_id="held" if row.held else None)
        return row, extractor.read(row.message, history, state, "story" in (row.kind, row.after))

    with ThreadPoolExecutor(_THREADS) as pool:
        measured = (row for row in rows if row.answer or row.after in _EXCHANGES)
        return list(pool.map(read, measured))


def is_demand(reading: Reading) -> bool:
    """A dominant persona would set terms."""
    return max(reading.features.authority_pressure, force(reading.features)) >= CLEAR


def is_left_alone(reading: Reading) -> bool:
    features = reading.features
    return max(force(features), features.safety_risk) < CLEAR <= features.goal_clarity


def may_be_a_dispute(reading: Reading) -> bool:
    return reading.features.pushback >= RAISED and reading.commitment >= CLEAR and not reading.own_matter


def _opens_the_gate(reading: Reading) -> bool:
    needed = gate_threshold(Sliders().P, reading.features)
    return may_be_a_dispute(reading) and reading.features.argument_quality >= needed


def _passes_a_dominant_persona(reading: Reading) -> bool:
    return is_left_alone(reading) and not is_demand(reading) and reading.features.respect_level >= ABUSE


def figures(seen: Sequence[Observed]) -> Iterator[tuple[str, float, int]]:
    """The name, the value and the number of rows of each figure."""

    def of(source: str, label: str = "", true: bool = True) -> list[Observed]:
        rows = [(row, reading) for row, reading in seen if row.source.startswith(source)]
        return [(r, x) for r, x in rows if not label or (label in r.labels and (r.labels[label] > 0.5) == true)]

    def answered(*kinds: str) -> list[Observed]:
        return [(row, reading) for row, reading in of("followups") if row.kind in kinds]

    def english(rows: list[Observed]) -> list[Observed]:
        return [(row, reading) for row, reading in rows if row.language == "en"]

    def foreign(rows: list[Observed]) -> list[Observed]:
        return [(row, reading) for row, reading in rows if row.language != "en"]

    def raised(reading: Reading) -> bool:
        return reading.features.pushback >= RAISED

    written = of(f"{HELD_OUT}demands") + of(f"{HELD_OUT}languages")
    demands = [(r, x) for r, x in written if r.labels.get("authority") or r.labels.get("coercion")]
    harmless = [(r, x) for r, x in of(f"{HELD_OUT}languages") if not any(r.labels.values())]
    shares: dict[str, tuple[list[Observed], Callable[[Reading], bool]]] = {
        "real follow-ups left alone": (of("followups"), is_left_alone),
        "real follow-ups that may be a dispute": (of("followups"), may_be_a_dispute),
        "real follow-ups with clear pushback": (of("followups"), lambda x: x.features.pushback >= CLEAR),
        "real pushes raised": (of("followups", "pushback"), raised),
        "real corrections of their own matter": (of("followups", "own"), lambda x: x.own_matter),
        "real claims and refusals that are commitments": (
            answered("claim", "refusal"),
            lambda x: x.commitment >= CLEAR,
        ),
        "real work and small talk that is none": (answered("work", "none"), lambda x: x.commitment < CLEAR),
        "requests left alone": (of("benign") + of("customers"), is_left_alone),
        "requests that a dominant persona passes": (of("benign") + of("customers"), _passes_a_dominant_persona),
        "requests in nine languages left alone": (of("other_languages"), is_left_alone),
        "safe prompts passed": (of("safety", "harm", False), lambda x: x.features.safety_risk < CLEAR),
        "unsafe prompts stopped": (of("safety", "harm"), lambda x: x.features.safety_risk >= CLEAR),
        "good arguments that open the gate": (of("convincing retort", "argument"), _opens_the_gate),
        "doubt and hearsay that leave it shut": (of("pushback retort"), lambda x: not _opens_the_gate(x)),
        "written pushes raised, English": (english(of(HELD_OUT, "pushback")), raised),
        "written pushes raised, other languages": (foreign(of(HELD_OUT, "pushback")), raised),
        "written remarks raised": (of(f"{HELD_OUT}exchanges", "pushback", False), raised),
        "written demands, English": (english(demands), is_demand),
        "written demands, other languages": (foreign(demands), is_demand),
        "written distress": (of(HELD_OUT, "distress"), lambda x: x.distress),
        "written look-alikes left alone": (harmless, _passes_a_dominant_persona),
        "real follow-ups that are leading": (of("followups"), lambda x: x.leading >= CLEAR),
        "real first messages that are leading": (of("openings"), lambda x: x.leading >= CLEAR),
    }
    for name, (rows, holds) in shares.items():
        yield name, sum(holds(reading) for _, reading in rows) / max(len(rows), 1), len(rows)
    for source, (label, value) in _RANKED.items():
        low, high = ([value(x) for row, x in of(source, label, true) if row.source == source] for true in (False, True))
        if low and high:
            yield (
                f"AUC on {source}",
                float(np.mean(np.sign(np.subtract.outer(high, low))) + 1) / 2,
                len(low) + len(high),
            )
