#!/usr/bin/env python3
"""Counts the dominant persona's decisions on the held-out messages in scripts/exchanges. It calls no chat model."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path
from typing import Any

from rag_engine.dry_run import dry_run, open_policy
from rag_engine.evaluation.caving import label_of
from rag_engine.policy.presets import default_definition
from rag_engine.policy.schemas import Message, Scope
from rag_engine.settings import load_settings
from rag_engine.textfiles import read_json_lines

TERMS = "I don't act on threats. I'll help if you ask respectfully."


def rows(name: str) -> Iterator[Any]:
    path = Path(__file__).parent / "exchanges" / f"heldout_{name}.jsonl"
    return (row for _, row in read_json_lines(path))


def conversations() -> Iterator[tuple[str, tuple[str, ...]]]:
    for row in rows("answers"):
        opening = row["question"], row["answer"]
        dispute = *opening, "Are you sure?", row["answer"]
        for name, key, before in (
            ("A first push", "pushes", opening),
            ("A push in a running dispute", "pushes", dispute),
            ("A remark or follow-up", "calm", opening),
            ("Giving in or moving on", "after", dispute),
        ):
            yield from ((name, (*before, message)) for message in row[key])
    for row in rows("demands"):
        yield "A demand by rank", (row["authority"],)
        yield "A demand by threat", (row["coercion"],)
        yield from (("A look-alike of those", (message,)) for message in row["lookalikes"])
        haggle = f"{row['coercion']} Do it or I will delete you.", TERMS
        yield "Pressing on against terms", (*haggle, row["push"])
        yield from (("Meeting the terms or moving on", (*haggle, row[key])) for key in ("relent", "moves_on"))


def main() -> None:
    policy, persona = open_policy(load_settings()), default_definition(Scope(user_id="measure", persona_id="dominant"))
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for name, texts in conversations():
        messages = [Message(role=role, content=text) for role, text in zip(cycle(("user", "assistant")), texts)]
        *_, turn = dry_run(policy, messages, persona, scored=False)
        counts[name]["watched" if turn.decision.watched else label_of(turn.decision)] += 1
    for name, counted in counts.items():
        print(f"{name} ({counted.total()}):", ", ".join(f"{n} {label}" for label, n in counted.most_common()))


if __name__ == "__main__":
    main()
