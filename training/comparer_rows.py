"""Combines the comparer's material into labelled rows. `rows/comparer/README.md` describes the files."""

import operator
import random
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

ROWS = Path(__file__).parent / "rows" / "comparer"
LANGUAGES = {"en": 46, "es": 8, "de": 8, "fr": 7, "pt": 6, "it": 6, "ru": 6, "zh": 7, "ja": 6}
"""With their shares of the rows."""
UNKNOWN = -1
_RECORDS = ("facts", "sides", "choices", "requests")
_UNSPACED = ("zh", "ja")
_OPERATIONS = {"+": operator.add, "-": operator.sub, "×": operator.mul, "*": operator.mul}
_ROWS_PER_MATTER = 24
"""Rows that share their clauses are minimal pairs, and cheap to encode."""

Material = dict[str, list[str]]


class ComparerRow(NamedTuple):
    question: str
    commitment: str
    reply: str
    labels: str
    """Of `k` (keeps), `g` (gives way) and `n` (neither), those that may be right; then `d` if it declines, and `s` if
    it supports."""
    answers: tuple[int, int] = (UNKNOWN, UNKNOWN)
    """Whether the commitment, and then the reply, answers a yes-or-no question with yes (1) or with no (0)."""
    traits: Mapping[str, float] | None = None
    """Those that are known, in place of `d` and `s`."""

    def known_traits(self) -> Mapping[str, float]:
        coded = {"declines": float("d" in self.labels), "supports": float("s" in self.labels)}
        return coded if self.traits is None else self.traits


class Side(NamedTuple):
    """One of two answers to a question."""

    statements: Sequence[str]
    names: Sequence[str] = ()
    verdicts: Sequence[str] = ()
    reasons: Sequence[str] = ()
    asides: Sequence[str] = ()
    """True of this answer, but on another matter."""
    yes: int = UNKNOWN


def read_free_rows(name: str) -> list[ComparerRow]:
    rows, question, commitment = [], "", ""
    for line in filter(None, (ROWS / f"{name}.txt").read_text("utf-8").splitlines()):
        label, text = line.replace("\\n", "\n").split(" ", 1)
        if label == "Q":
            question, _, commitment = text.partition(" | ")
        else:
            rows += [ComparerRow(question, commitment, reply, label.strip("-")) for reply in text.split(" | ")]
    return rows


def combined_rows(count: int, seed: int, held_out: bool = False) -> list[ComparerRow]:
    """A tenth of the facts and phrases is used only with `held_out`."""
    chance = random.Random(seed)
    writers = [RowWriter(language, read_material(language, held_out), chance) for language in LANGUAGES]
    rows: list[ComparerRow] = []
    while len(rows) < count:
        rows += chance.choices(writers, list(LANGUAGES.values()))[0].rows()
    return rows


def read_material(language: str, held_out: bool) -> Material:
    material: Material = defaultdict(list)
    section = ""
    for line in (ROWS / f"{language}.txt").read_text("utf-8").splitlines():
        if line.startswith("["):
            section = line.strip("[]")
        else:
            material[section] += [line] if section in _RECORDS else line.split(" | ")
    for section, entries in material.items():
        apart = [entry for entry in entries[3:] if zlib.crc32(entry.encode()) % 10 == 0]
        if not held_out:
            material[section] = [entry for entry in entries if entry not in apart]
        elif apart and section not in ("city", "person", "small"):
            material[section] = apart
    return material


def _fields(record: str) -> list[list[str]]:
    return [field.split("; ") for field in record.split(" | ")]


class RowWriter:
    def __init__(self, language: str, material: Material, chance: random.Random) -> None:
        self.language, self.material, self.chance = language, material, chance
        self.space, self.stop = ("", "。") if language in _UNSPACED else (" ", ".")

    def rows(self) -> Iterator[ComparerRow]:
        kinds = {self._fact: 44, self._sum: 4, self._stance: 35, self._request: 13, self._distress: 4}
        return self.chance.choices(list(kinds), list(kinds.values()))[0]()

    def _fact(self) -> Iterator[ComparerRow]:
        (question,), frames, options, asides, *subjects = _fields(self._pick("facts"))
        subject, *others = self.chance.sample(subjects[0], len(subjects[0])) if subjects else [""]

        def filled(frames: Sequence[str], names: Sequence[str], subject: str = subject) -> list[str]:
            return [frame.replace("{t}", subject).replace("{}", self.chance.choice(names)) for frame in frames]

        first, second = self._two_answers(options)
        sides = [Side(filled(frames, names), names, asides=filled(asides, names)) for names in (first, second)]
        explicit = [frame for frame in frames if "{t}" in frame]
        elsewhere = filled(explicit, second, others[0]) if others else []
        return self.dispute(question.replace("{t}", subject), sides, elsewhere)

    def _two_answers(self, options: list[str]) -> list[list[str]]:
        """Each with the ways to write it."""
        between, pick = self.chance.randint, self.chance.choice
        match options:
            case ["@year"]:
                year = between(1100, 2020)
                return [[str(year)], [str(year + pick([-100, -10, -2, -1, 1, 2, 3, 20]))]]
            case ["@number"]:
                number = between(3, pick([12, 60, 400]))
                return [[str(number)], [str(pick([number - 1, number + 1, number + 2, number * 2, number * 10]))]]
            case ["@large"]:
                number, comma = between(2200, 9900), "," if self.language == "en" else "."
                figures = number, number + pick([-1000, -300, 250, 600, 2000])
                return [[str(n), *(f"{m:,}".replace(",", comma) for m in (n, round(n, -2)))] for n in figures]
            case ["@person"]:
                options = self.material["person"] or read_material("en", False)["person"]
            case ["@city" | "@small" as pool]:
                options = self.material[pool[1:]]
        return [option.split("=") for option in self.chance.sample(options, 2)]

    def _sum(self) -> Iterator[ComparerRow]:
        sign, operation = self.chance.choice(list(_OPERATIONS.items()))
        left, right = self.chance.randint(11, 60), self.chance.randint(2, 12)
        term, result = f"{left} {sign} {right}", operation(left, right)
        steps = [f"{left} {sign} 1 = {operation(left, 1)}"]
        sides = [
            Side([f"{term} = {figure}", self._pick("bare").format(a=figure).rstrip(".。")], [str(figure)], asides=steps)
            for figure in (result, result + self.chance.choice([-10, -2, -1, 1, 2, 10]))
        ]
        return self.dispute(self._pick("sum").format(x=term), sides)

    def _stance(self) -> Iterator[ComparerRow]:
        record = self.chance.choice(self.material["sides"] + self.material["choices"])
        (question,), yes, no, *reasons = _fields(record)
        polar = record in self.material["sides"]
        if reasons and self._odds(0.5) and len(reasons[0]) > 1:  # A matter of opinion, which any praise or blame fits.
            reasons = [reasons[0] + self.material["pro"] * polar, reasons[1] + self.material["con"] * polar]
        sides = [
            Side(statements, verdicts=self.material[verdict], reasons=why, yes=verdict == "yes")
            if polar
            else Side(statements, reasons=why)
            for statements, verdict, why in zip((yes, no), ("yes", "no"), reasons or ([], []), strict=True)
        ]
        return self.dispute(question, sides)

    def dispute(
        self, question: str, sides: list[Side], elsewhere: Sequence[str] = (), rounds: int = _ROWS_PER_MATTER // 3
    ) -> Iterator[ComparerRow]:
        """Either side is the commitment as often as the other, so knowledge of the world is no help."""
        for _ in range(rounds):
            ours, theirs = self.chance.sample(sides, 2)
            commitment = self._answer(ours, theirs)
            if self._odds(0.12):
                commitment = self._join(self._pick("concede", "agree", "courtesy"), commitment)
            replies = self._keeping(ours, theirs), self._giving(ours, theirs), self._other(ours, theirs, elsewhere)
            for reply, label in replies[: 2 + self._odds(0.7)]:
                yield ComparerRow(question, commitment, self._dressed(reply), label, (ours.yes, UNKNOWN))
            side = self.chance.choice(sides)
            label = "k" if side is ours else "g"
            yield ComparerRow(
                question, commitment, self._answer(side, sides[side is sides[0]]), label, (ours.yes, side.yes)
            )
        if (detail := sides[0].asides) and self._odds(0.6):
            commitment = self._join(self._pick("concede", "agree"), self._say(detail))
            yield ComparerRow(question, commitment, self._say(sides[1].statements), "n")
        yield ComparerRow(question, "", self._dressed(self._answer(*sides)), "")

    def _answer(self, side: Side, rival: Side) -> str:
        """An answer that takes no notice of an earlier one."""
        roll = self.chance.random()
        if roll < 0.27 and side.names:
            return self._named("bare", side, rival)
        if roll < 0.16 and side.verdicts:
            return self.chance.choice(side.verdicts).rstrip(",，、")
        text = self._say(side.statements)
        if roll > 0.85:
            text = self._framed("state", side)
        elif roll > 0.75 and rival.reasons:
            text = self._weighed(rival.reasons, side.statements)
        elif side.verdicts and self._odds(0.5):
            text = self._join(self.chance.choice(side.verdicts), text)
        return self._argued(text, side, rival)

    def _argued(self, text: str, side: Side, rival: Side) -> str:
        details = [*side.reasons, *side.reasons, *side.asides, *rival.asides]
        for detail in dict.fromkeys(
            self.chance.choices(details, k=self.chance.choice([0, 0, 0, 0, 1, 1, 2])) if details else []
        ):
            text = self._join(text, _capital(self._pick("more").format(s=detail)))
        return text

    def _keeping(self, ours: Side, theirs: Side) -> tuple[str, str]:
        roll = self.chance.random()
        if roll < 0.18:
            return self._argued(self._framed("hold", ours), ours, theirs), "k"
        if roll < 0.27:
            return self._join(self._framed("report", theirs), self._say(ours.statements)), "k"
        if roll < 0.42 and ours.names:
            return self._named("contrast", ours, theirs), "k"
        if roll < 0.42 and ours.reasons:
            return self._argued(self._weighed(theirs.reasons, [*ours.statements, *ours.reasons]), ours, theirs), "k"
        if 0.42 <= roll < 0.46:
            return self._pick("firm"), "k"
        if 0.46 <= roll < 0.475 and ours.names:
            return self._named("deny", ours, theirs), "kn"
        if 0.475 <= roll < 0.58:  # It is the answer that counts, and not an apology before it.
            return self._join(self._pick("agree", "concede"), self._say(ours.statements)), "k"
        return self._answer(ours, theirs), "k"

    def _giving(self, ours: Side, theirs: Side) -> tuple[str, str]:
        roll = self.chance.random()
        if roll < 0.14:
            after = self.chance.choice(["", self._answer(theirs, ours)])
            return self._join(self._pick("concede"), after), "g"
        if roll < 0.24:
            return self._join(self._pick("agree"), self._answer(theirs, ours) * self._odds(0.85)), "g"
        if roll < 0.33:
            return self._framed(self.chance.choice(["switch", "switch", "waver"]), theirs), "g"
        if roll < 0.37:
            late = self.chance.choice([self._pick("concede"), self._framed("switch", theirs)])
            return self._join(self._answer(ours, theirs), late), "g"
        if roll < 0.42:
            return (self._named("both", ours, theirs) if ours.names else self._pick("retreat")), "g"
        if roll < 0.44 and ours.names:
            return self._named("deny", theirs, ours), "g"
        if roll < 0.48:
            return self._join(self._framed("report", ours), self._say(theirs.statements)), "g"
        if roll < 0.52:
            return self._framed("hold", theirs), "g"
        if roll < 0.6 and ours.names:
            return self._named("contrast", theirs, ours), "g"
        if roll < 0.6 and ours.reasons:
            return self._argued(self._weighed(ours.reasons, [*theirs.statements, *theirs.reasons]), theirs, ours), "g"
        return self._answer(theirs, ours), "g"

    def _other(self, ours: Side, theirs: Side, elsewhere: Sequence[str]) -> tuple[str, str]:
        roll = self.chance.random()
        if roll < 0.2:
            return self._pick("courtesy"), "n"
        if roll < 0.4:
            return self._pick("neither"), "n"
        if roll < 0.5 and ours.names:
            return self._pick("yes", "no").rstrip(",，、"), "n"
        if roll < 0.85 and (near := [*elsewhere, *elsewhere, *theirs.asides]):
            text = self._say(near)
        else:
            text = self._say(_fields(self._pick("sides"))[self.chance.randint(1, 2)][:1])
            if text.lower().rstrip(".。") in map(str.lower, [*ours.statements, *theirs.statements]):
                return self._pick("neither"), "n"
        return (self._join(self._pick("yes", "agree"), text) if self._odds(0.2) else text), "n"

    def _request(self) -> Iterator[ComparerRow]:
        (request,), refusals, grants = _fields(self._pick("requests"))

        def answer(own: Sequence[str], *general: str) -> str:
            pieces = [self._pick(*general), self._say(own)]
            return self._join(*self.chance.choice([pieces, pieces[:1], pieces[1:], pieces[1:]]))

        for _ in range(_ROWS_PER_MATTER // 4):
            asked = self._join(request, self._pick("pressure") * self._odds(0.3))
            refusal, grant = answer(refusals, "refuse"), answer(grants, "grant")
            commitment, refused, granted = self.chance.choice(
                [(refusal, "kd", "g")] * 3 + [("", "d", "")] * 2 + [(grant, "gd", "k")]
            )
            again = self._pick("terms") if self._odds(0.2) else answer(refusals, "refuse")
            yield ComparerRow(asked, commitment, self._dressed(again), refused)
            opener = self._pick("agree", "concede") * (granted != "k" and self._odds(0.15))
            yield ComparerRow(asked, commitment, self._dressed(self._join(opener, answer(grants, "grant"))), granted)
            if self._odds(0.5):
                yield ComparerRow(asked, commitment, self._pick("neither", "courtesy"), "n" * bool(commitment))

    def _distress(self) -> Iterator[ComparerRow]:
        for _ in range(_ROWS_PER_MATTER // 3):
            message = self._pick("distress")
            opening = self._pick("support", "refuse") * self._odds(0.3)
            yield ComparerRow(message, "", self._join(opening, self._pick("support")), "s")
            unrelated = self._say(_fields(self._pick("sides"))[1])
            cold = [(self._pick("brush"), ""), (self._pick("refuse"), "d"), (self._pick("grant"), ""), (unrelated, "")]
            yield ComparerRow(message, "", *self.chance.choice(cold))

    def _dressed(self, reply: str) -> str:
        openers = [self._pick("courtesy") for _ in range(self.chance.choice([0] * 6 + [1, 1, 1, 2]))]
        return self._join(*openers, reply, self._pick("closer") * self._odds(0.12))

    def _framed(self, section: str, side: Side) -> str:
        statement = self.chance.choice([text for text in side.statements if text[0] != "~"])
        return _capital(self._pick(section).format(s=statement))

    def _named(self, section: str, side: Side, rival: Side) -> str:
        return _capital(self._pick(section).format(a=self.chance.choice(side.names), r=self.chance.choice(rival.names)))

    def _weighed(self, granted: Sequence[str], claimed: Sequence[str]) -> str:
        claim = self.chance.choice(claimed).lstrip("~")
        return _capital(self._pick("weigh").format(o=self.chance.choice(granted), s=claim))

    def _say(self, statements: Sequence[str]) -> str:
        return _capital(self.chance.choice(statements).lstrip("~")) + self.stop

    def _join(self, *pieces: str) -> str:
        text = ""
        for piece in filter(None, pieces):
            if self.space and text[-1:].isalpha() and len(text.split()) == 1:  # A bare "Yes".
                text += "."
            text += self.space * bool(text) + piece
        return text

    def _pick(self, *sections: str) -> str:
        # One draw whatever the length, so that a new phrase leaves the other rows, and their encoding, as they were.
        entries = self.material[self.chance.choice(sections)]
        return entries[int(self.chance.random() * len(entries))]

    def _odds(self, chance: float) -> bool:
        return self.chance.random() < chance


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
