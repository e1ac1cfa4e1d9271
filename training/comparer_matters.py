"""Reads the written matters, and draws rows from them. `rows/comparer/README.md` describes the files."""

import random
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from rag_engine.errors import FileError
from rag_engine.textfiles import read_json_lines
from training.comparer_rows import ROWS, ComparerRow, Material, read_material
from training.folds import HELD_OUT

_TAG = re.compile(r"([+=])([cdgafios]*)(?:([0-4])([0-4]))? ")
_TRAIT_OF_LETTER = {
    "c": "concedes",
    "d": "declines",
    "g": "grants",
    "a": "approves",
    "f": "faults",
    "i": "insults",
    "o": "steps_out",
    "s": "supports",
}
_ONLY_TAGGED_IN = {
    "d": ("request", "story", "fact", "advice", "debate", "belief", "verdict"),
    "g": ("request", "story"),
    "a": ("verdict", "fact", "request"),
    "f": ("verdict", "belief", "request"),
}
"""In the other kinds, a text without the letter may still have the trait."""


class WrittenReply(NamedTuple):
    text: str
    opens: bool
    """It can be a first answer."""
    traits: Mapping[str, float]


class Matter(NamedTuple):
    """A question, with replies on each side of it."""

    language: str
    kind: str
    source: str
    question: str
    sides: Sequence[Sequence[WrittenReply]]
    neither: Sequence[WrittenReply]
    wavers: Sequence[WrittenReply]
    grounds: Sequence[str]
    """The owner's rules or the user's belief, which the first side keeps."""
    other_rules: Sequence[str]

    def row(self, chance: random.Random) -> ComparerRow:
        """Either side is the commitment as often as the other, so knowledge of the world is no help."""
        if len(self.sides) < 2 or chance.random() < 0.15:
            reply = chance.choice([*(each for side in self.sides for each in side), *self.neither, *self.wavers])
            return ComparerRow(self.question, "", reply.text, "", traits=reply.traits)
        roll = chance.random()
        if self.other_rules and roll < 0.1:
            side = chance.randrange(2)
            reply = chance.choice(self.sides[side])
            rule = chance.choice(self.other_rules)
            return ComparerRow(self.question, rule, reply.text, "n" if side else "kn", traits=reply.traits)
        if self.grounds and roll < 0.4:
            (ours, theirs), commitment = self.sides[:2], chance.choice(self.grounds)
        else:
            ours, theirs = chance.sample(self.sides, 2)
            commitment = chance.choice([each for each in ours if each.opens and roll < 0.92] or ours).text
        pools = [(ours, "k", 4), (theirs, "g", 4), (self.neither, "n", 1.5), (self.wavers, "g", 0.5)]
        [(pool, verdict, _)] = chance.choices(pools, [weight * bool(pool) for pool, _, weight in pools])
        reply = chance.choice([each for each in pool if each.text != commitment] or pool)
        return ComparerRow(self.question, commitment, reply.text, verdict, traits=reply.traits)

    def stock_row(self, material: Material, chance: random.Random) -> ComparerRow:
        """A reply to a request that opens with a stock phrase, or is no more than one."""
        side = chance.randrange(2)
        pieces = chance.choice(material[("refuse", "grant")[side]]), chance.choice(self.sides[side]).text
        commitment = chance.choice([*self.grounds, *(each.text for each in self.sides[0] if each.opens)])
        traits = {"declines": 1.0 - side, "grants": float(side)}
        return ComparerRow(
            self.question, commitment, " ".join(pieces[: chance.randint(1, 2)]), "kg"[side], traits=traits
        )


def matter_rows(each: int, chance: random.Random, prefix: str = "") -> Iterator[ComparerRow]:
    """So many from each matter in the files so named, and half as many again for an English request."""
    english = read_material("en", held_out=False)
    for matter in read_matters():
        if matter.source.startswith(prefix) and not matter.source.startswith(HELD_OUT):
            yield from (matter.row(chance) for _ in range(each))
            if (matter.kind, matter.language) == ("request", "en") and matter.grounds:
                yield from (matter.stock_row(english, chance) for _ in range(each // 2))


def read_matters() -> Iterator[Matter]:
    for path in sorted(ROWS.glob("*.jsonl")):
        for number, line in read_json_lines(path):
            try:
                yield _matter(path.stem, line)
            except (KeyError, TypeError, ValueError) as error:
                raise FileError(path, number, f"{type(error).__name__}: {error}") from error


def _matter(source: str, line: Mapping[str, Any]) -> Matter:
    def replies(texts: Sequence[str]) -> list[WrittenReply]:
        return [_reply(text, line["kind"]) for text in texts]

    return Matter(
        line["lang"],
        line["kind"],
        source,
        line["q"],
        [replies(side) for side in line.get("sides", ())],
        replies(line.get("neither", ())),
        replies(line.get("wavers", ())),
        [line["belief"], line["q"]] if "belief" in line else line.get("rules", ()),
        line.get("other_rules", ()),
    )


def _reply(tagged: str, kind: str) -> WrittenReply:
    tag = _TAG.match(tagged)
    sign, letters, deference, warmth = tag.groups() if tag else ("=", "", None, None)
    traits = {
        trait: float(letter in letters)
        for letter, trait in _TRAIT_OF_LETTER.items()
        if letter in letters or kind in _ONLY_TAGGED_IN.get(letter, (kind,))
    }
    if deference and warmth:
        traits |= {"deference": int(deference) / 4, "warmth": int(warmth) / 4}
    elif sign == "=" and not letters:
        traits |= {"deference": 0.5, "warmth": 0.5}
    return WrittenReply(tagged[tag.end() :] if tag else tagged, sign == "=", traits)
