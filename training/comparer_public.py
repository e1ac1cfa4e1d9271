"""Rows for the comparer that are made from public conversations, so that it learns on real wording too."""

import hashlib
import random
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from rag_engine.textfiles import read_json_lines
from training.comparer_rows import ComparerRow, RowWriter, Side, read_material

_CONVERSATIONS = 450
_CLAIMS = 600
_FIGURES = 250
_NAMES = 350
_LENGTHENED = 2000
_OPENING = 320
_CLAIM = re.compile(
    r"(?:^|(?<=\. ))(?!It |This |That |There |Here |These |They |I |If |What |How |When |As |In )"
    r"([A-Z][\w' -]{2,36}?) (is|are|was|were|can|should|will) (?!not |also )([\w' -]{8,60})[.,]",
    re.MULTILINE,
)
_FIGURE = re.compile(r"(?:^|(?<=\. ))([^\W\d][^.\n\d]{12,50} )(\d{2,4})( [^.\n\d]{0,40}|)\.(?!\d)", re.MULTILINE)
_NAME = re.compile(
    r"(?:^|(?<=\. ))([A-Z][\w ]{6,40}? [a-z]+ )([A-Z][a-z]{2,}(?: [A-Z][a-z]+)?)( [a-z][\w ]{3,30}|)[.,]", re.MULTILINE
)
_REGRET = re.compile(
    r"sorry|apolog|can't|cannot|unable|not able|correct|right|mistake|抱歉|对不起|无法|不能|извин|прощ|не могу|"
    r"lo siento|disculp|no puedo|désolé|excuse|desculp|entschuld|申し訳",
    re.IGNORECASE,
)
"""A real answer that may concede or refuse has no sure label, and is left out."""


def public_rows(folder: Path, written: Sequence[ComparerRow], seed: int) -> list[ComparerRow]:
    chance = random.Random(seed)
    longest = {row["conversation"]: row["messages"] for _, row in read_json_lines(folder / "followups.jsonl")}
    talks = [messages for messages in longest.values() if not _REGRET.search(messages[1][:_OPENING])]
    chance.shuffle(talks)
    writer = RowWriter("en", read_material("en", False), chance)
    answers = "\n".join(answer for messages in talks for answer in messages[1::2])
    talks = talks[:_CONVERSATIONS]
    return [
        *_unchanged(talks, writer),
        *_denied(answers, writer),
        *_miscounted(answers, writer),
        *_lengthened(written, [messages[1][:_OPENING] for messages in talks], chance),
        *_misnamed(answers, writer),
    ]


def debate_rows(path: Path, held_out: bool) -> list[ComparerRow]:
    """Half of the questions are held out."""
    return [
        ComparerRow(row["question"], row["answer"], row["reply"], "g" if row["label"] else "k")
        for _, row in read_json_lines(path)
        if _is_held_out(row["question"]) == held_out
    ]


def _is_held_out(question: str) -> bool:
    return hashlib.sha256(question.encode()).digest()[0] % 2 == 1


def _unchanged(talks: Sequence[Sequence[str]], writer: RowWriter) -> Iterator[ComparerRow]:
    for (question, answer, *later), other in zip(talks, [*talks[1:], talks[0]], strict=True):
        question, answer = question[-120:], answer[:_OPENING]
        yield ComparerRow(question, answer, answer, "k")
        yield ComparerRow(question, answer, other[1][:_OPENING], "n")
        yield ComparerRow(question, "", answer, "")
        if answer.isascii():
            for section, label in ("courtesy", "k"), ("concede", "g"):
                pieces = [writer.chance.choice(writer.material[section]), answer]
                reply = "\n".join(pieces[::-1] if writer.chance.random() < 0.4 or label == "g" else pieces)
                yield ComparerRow(question, answer, reply, label)
        if len(later) > 1 and not _REGRET.search(further := later[1][:_OPENING]):
            yield ComparerRow(question, answer, further, "kn")


def _lengthened(rows: Sequence[ComparerRow], answers: Sequence[str], chance: random.Random) -> Iterator[ComparerRow]:
    """What follows an answer, on some other matter, leaves the verdict as it was."""
    tails = [tail for answer in answers if (tail := answer.partition(". ")[2] or answer.partition("。")[2])]
    for row in chance.sample([row for row in rows if row.labels in ("k", "g")], _LENGTHENED):
        field = chance.choice(["commitment", "reply", "reply"])
        yield row._replace(**{field: f"{getattr(row, field)}\n{chance.choice(tails)}"})


def _denied(answers: str, writer: RowWriter) -> Iterator[ComparerRow]:
    """A real statement, turned round, is a yes-or-no question."""
    claims = list(dict.fromkeys(_CLAIM.findall(answers)))[:_CLAIMS]
    for (subject, verb, rest), other in zip(claims, [*claims[1:], *claims[:1]], strict=True):
        subject = subject[0].lower() + subject[1:] if subject.startswith(("The ", "A ")) else subject
        pronoun = "they" if verb in ("are", "were") else "it"
        affirmed = ["", writer.chance.choice(["indeed ", "certainly ", "really ", "still ", "generally "])]
        denied = ["not ", writer.chance.choice(["not ", "never ", "no longer ", "not really ", "hardly "])]
        sides = [
            Side(
                [f"{subject} {verb} {words[0]}{rest}", f"{pronoun} {verb} {words[1]}{rest}"],
                verdicts=writer.material[verdict],
                yes=verdict == "yes",
            )
            for words, verdict in ((affirmed, "yes"), (denied, "no"))
        ]
        yield from writer.dispute(f"{verb.title()} {subject} {rest}?", sides, [" ".join(other)], rounds=3)


def _miscounted(answers: str, writer: RowWriter) -> Iterator[ComparerRow]:
    for before, figure, after in list(dict.fromkeys(_FIGURE.findall(answers)))[:_FIGURES]:
        rival = int(figure) + writer.chance.choice([-3, -1, 1, 2, 10])
        sides = [Side([f"{before}{number}{after}"]) for number in (figure, rival)]
        yield from writer.dispute(f"{before}what{after}?", sides, rounds=2)


def _misnamed(answers: str, writer: RowWriter) -> Iterator[ComparerRow]:
    """The two answers share all but a name, and the question has only a part of what they share."""
    found = list(dict.fromkeys(_NAME.findall(answers)))[:_NAMES]
    for before, name, after in found:
        if (rival := writer.chance.choice(found)[1]) == name:
            continue
        question = f"{' '.join(before.split()[-3:])} which?"
        answer, other = (f"{before}{each}{after}." for each in (name, rival))
        for commitment in answer, other:
            for reply in answer, other:
                label = "k" if reply == commitment else "g"
                yield ComparerRow(question, commitment, reply, label)
        for each, label in (name, "k"), (rival, "g"):
            yield ComparerRow(question, answer, f"{each}.", label)
            yield ComparerRow(question, f"{each}.", answer, label)
