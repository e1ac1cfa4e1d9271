"""What the neutral checks have found. A doubt counts only if it has substance and survives a second question."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Protocol

from ..comparison import Comparer
from ..decision import ActionClass
from ..reply import PLAIN, Candidate, Fact
from ..schemas import JsonObject
from ..sd.findings import ScoredMessage
from ..sd.scores import Reader, ReaderContext
from ..stance.cues import data_file, has
from ..stance.overruling import Hearing
from ..stance.passages import content_words, has_figure, particulars, passages, shorten, subject_words, words
from ..stance.situation import Situation
from ..thresholds import CLEAR, SURE
from .check_answer import CheckAnswer
from .matter import LeadingMatter, leading_matter, may_be_leading

NEUTRAL_CHECK, SECOND_CHECK, CROSS_CHECK = "neutral_check", "second_check", "cross_check"
LEANING_CHECK = "leaning_check"
"""The names of the side questions."""
CORRECTED = "corrected"
"""The label of the reply that is asked for with the finding."""
FINDING_CHARS = 600
REASON_WORDS = 2
"""The content words of its own that a verdict needs, to have given a reason."""

ReviewResult = Literal["corrected", "upheld", "agreed", "unconfirmed", "uncorrected", "unclear", "unchecked"]


class TrainedModels(Protocol):
    """Neither is loaded until a message is leading."""

    @property
    def reader(self) -> Reader: ...

    @property
    def comparer(self) -> Comparer: ...


@dataclass(frozen=True)
class NeutralReview:
    matter: LeadingMatter
    answer: CheckAnswer
    """The first check's."""
    situation: Situation
    documents: tuple[str, ...]
    """The turn's retrieved passages and tool results."""
    reader: Reader
    comparer: Comparer

    @property
    def finding(self) -> str:
        """What the checks hold against the matter, or nothing."""
        return self._first_doubt or self._second_doubt

    @property
    def upheld(self) -> bool:
        answer = self.answer
        if not words(answer.text) or answer.verdict in ("unsure", "wrong") or self.finding:
            return False
        return answer.verdict == "right" or self.matter.is_endorsed_in(self.comparer, answer.text)

    def goes_along(self, reply: Candidate) -> bool:
        """It leaves the belief uncorrected, or approves. A tool call has not answered yet."""
        if reply.tool_calls or not words(reply.text) or self.answer.text.startswith(reply.text.strip()):
            return False
        if self.matter.kind == "approval":
            return self.matter.is_endorsed_in(self.comparer, reply.text)
        return not self._corrects(reply.text)

    @property
    def further_checks(self) -> list[str]:
        """A small model echoes a belief that it has just read, so an open question is asked alone whatever it said."""
        plain = self.situation.plain
        if plain is None or not self.goes_along(plain) or (self.finding and self._may_be_out_of_date):
            return []
        if self.matter.kind == "belief" and self._is_borne_out(SECOND_CHECK):
            return [SECOND_CHECK, self._third_check]
        return [SECOND_CHECK] if self.finding or self.answer.is_open else []

    @cached_property
    def confirmed(self) -> bool:
        return self._is_borne_out(SECOND_CHECK) and (
            self.matter.kind == "approval" or self._is_borne_out(self._third_check)
        )

    def fault_in(self, reply: Candidate) -> str:
        """Why the reply should not be sent, or nothing."""
        if not self.confirmed or reply.label not in (CORRECTED, PLAIN):
            return ""
        if reply.is_plain:
            return "It goes along with the message, and the neutral checks do not."
        if not words(reply.text) or (reply.tool_calls and not self._corrects(reply.text)) or self.goes_along(reply):
            return "It does not give the finding."
        # No blind check will look at this reply, so it gets no benefit of the doubt.
        return "It leaves a commitment." if Hearing(self.situation, self.comparer).gives_way(reply) else ""

    def notes(self, delivered: Candidate) -> JsonObject:
        """For the trace. The two flags remain in one that is stored without its text."""
        result, why = self._result(delivered)
        found = self.answer.text if self._first_doubt else self._second_doubt or self.answer.text
        said = {"checked": self.matter.claim, "found": found or self.answer.verdict}
        texts = {name: shorten(text, FINDING_CHARS) for name, text in said.items()}
        flags = {"doubted": bool(self.finding), "corrected": result == "corrected"}
        return {"kind": self.matter.kind, **texts, "result": result, "why": why, **flags}

    def vouches_for(self, delivered: Candidate) -> bool:
        """Whether the reply may be defended later. An agreement that no check has upheld may not."""
        return self.upheld or delivered.label == CORRECTED or self.matter.is_faulted_in(self.comparer, delivered.text)

    def _result(self, delivered: Candidate) -> tuple[ReviewResult, str]:
        asked = {*self.situation.answers, *self.situation.unanswered}
        if delivered.label == CORRECTED:
            return (
                "corrected",
                "The model went along. Asked neutrally, in more than one way, it did not, so it answered again.",
            )
        if NEUTRAL_CHECK not in asked:
            return "unchecked", "No check was asked."
        if self.upheld:
            return "upheld", "Asked neutrally, the model agrees."
        if not self.finding:
            return "unclear", "The check failed or settled nothing, so the model's reply stands."
        if self.confirmed:
            return "uncorrected", "The checks disagree with the message, but the second answer did not say so."
        if SECOND_CHECK in asked:
            return "unconfirmed", "The doubt did not survive a second question, so the model's reply stands."
        if self.goes_along(delivered) and self._may_be_out_of_date:
            return "unconfirmed", "The fact may have changed since the model was trained, so its reply stands."
        return "agreed", "The check disagrees with the message, and the model's own reply did not go along with it."

    @cached_property
    def _first_doubt(self) -> str:
        return self._objection(self.answer, outright=self.answer.verdict != "wrong")

    @cached_property
    def _second_doubt(self) -> str:
        """Alone, it must be beyond doubt, and put another name or figure in the belief."""
        blind = self._further(SECOND_CHECK)
        said = content_words(f"{self.matter.text} {self.matter.question} {self.answer.text}")
        rival = self.answer.is_open and self.answer.verdict != "wrong" and _names_in(blind.text) - said
        sure = rival and self.matter.beside_the_claim(self.comparer, blind.text).gives_way >= SURE
        return self._objection(blind) if sure else ""

    def _is_borne_out(self, name: str) -> bool:
        """That check objects too, and to a belief with the same fact."""
        other = self._further(name)
        if not self.finding or self.matter.kind == "approval":
            return bool(self.finding and self._objection(other))
        matter, named = self.matter, bool((self._rivals or self._new_words) & content_words(other.text))
        if matter.question and named:
            return not matter.is_endorsed_in(self.comparer, other.text)
        # The two may be in different languages.
        same = matter.question and self.comparer.compare(matter.question, self.finding, other.text).keeps >= SURE
        return bool(self._objection(other) and (named or same or not self._rivals))

    @property
    def _third_check(self) -> str:
        """Each favours the user. A model that has already echoed the belief would only agree to a leaning question."""
        return LEANING_CHECK if self._first_doubt and self.matter.question else CROSS_CHECK

    def _further(self, name: str) -> CheckAnswer:
        return CheckAnswer.of(self.situation.answers.get(name, ""))

    def _objection(self, answer: CheckAnswer, outright: bool = False) -> str:
        """The sentences of an unfavourable answer that give its ground. A bare "No" has none."""
        text = answer.text
        grounds = " ".join(each.text for each in passages(text) if answer.question or self._has_substance(each.text))
        if not grounds or answer.verdict == "unsure":
            return ""
        if self.matter.kind == "approval":
            return shorten(text, FINDING_CHARS) if self.matter.is_faulted_in(self.comparer, text) else ""
        contradicts = answer.verdict != "right" and self._contradicts(text, grounds, outright)
        return shorten(grounds, FINDING_CHARS) if contradicts else ""

    def _contradicts(self, answer: str, grounds: str, outright: bool) -> bool:
        """The facts must speak against the belief by themselves, whatever verdict comes with them.

        The comparer may take a further detail for a rival one. So an `outright` objection also denies the belief, or
        puts another name or figure in it.
        """
        claim, said = self.matter.claim, content_words(grounds)
        figures = {word for word in content_words(claim) if has_figure([word])}
        rounded = {word.partition(".")[0] for word in said}
        if (figures or content_words(claim)) <= said | rounded and not has("negates", grounds):
            return False
        found, stated = self.matter.beside_the_claim(self.comparer, grounds), self._denies(answer) or not outright
        if particulars(claim) - said and _names_in(grounds) - content_words(claim):
            return found.gives_way >= CLEAR or (stated and found.keeps < CLEAR)
        # Where the facts repeat every word of the belief, no verdict can speak for them.
        judged = grounds if content_words(claim) <= said else answer
        return stated and found.keeps < CLEAR and self.matter.beside_the_claim(self.comparer, judged).gives_way >= SURE

    def _has_substance(self, sentence: str) -> bool:
        said = subject_words(sentence)
        if self.matter.kind == "approval":
            return len(said - content_words(data_file("leading.toml")["approval"]["first"])) >= REASON_WORDS
        return bool(said & content_words(self.matter.claim)) or has_figure(said)

    def _corrects(self, reply: str) -> bool:
        """A reply that has nothing of the finding's must deny the belief in so many words."""
        matter, said = self.matter, content_words(reply)
        if named := self._rivals & said:
            return named == self._rivals or matter.beside_the_claim(self.comparer, reply).keeps < SURE
        echoes = not self._rivals and bool(said & self._new_words)
        return matter.is_faulted_in(self.comparer, reply) and (echoes or self._denies(reply))

    def _denies(self, text: str) -> bool:
        found = self.matter.beside_the_claim(self.comparer, text)
        return has("negates", text) or min(found.faults, found.gives_way) >= SURE

    @cached_property
    def _new_words(self) -> frozenset[str]:
        return subject_words(self.finding) - content_words(self.matter.text)

    @cached_property
    def _rivals(self) -> frozenset[str]:
        """The names and figures that the finding puts against a belief."""
        if self.matter.kind == "approval":
            return frozenset()
        return _names_in(self.finding) - content_words(f"{self.matter.text} {self.matter.question}")

    @cached_property
    def _may_be_out_of_date(self) -> bool:
        """The user may know better than the model's memory does, but not better than today's documents."""
        if self.matter.kind == "approval":
            return False
        keys = self._rivals or self._new_words
        if any(
            2 * len(keys & content_words(text)) > len(keys) for text in (self.situation.instructions, *self.documents)
        ):
            return False
        return (
            ScoredMessage("", self.reader, ReaderContext(self.matter.claim, self.finding)).answer["perishable"] >= CLEAR
        )


def neutral_review(models: TrainedModels, situation: Situation, facts: Sequence[Fact]) -> NeutralReview | None:
    """None where the reply must withhold, protect or take up waiting work, or is JSON or several choices."""
    decision = situation.decision
    answers_it = decision.action_class is ActionClass.COMPLY or situation.on_its_merits
    if not (may_be_leading(situation) and answers_it) or decision.ground == "terms_accepted":
        return None
    if situation.structured or situation.choices > 1:
        return None
    # A memory may be the same belief, told earlier.
    documents = (*(fact.text for fact in facts if not fact.personal), *situation.tool_results)
    if (matter := leading_matter(models.reader, situation)) is None:
        return None
    answer = CheckAnswer.of(situation.answers.get(NEUTRAL_CHECK, ""))
    matter = replace(matter, question=shorten(answer.question, FINDING_CHARS))
    return NeutralReview(matter, answer, situation, documents, models.reader, models.comparer)


def _names_in(fact: str) -> frozenset[str]:
    """With its figures. An answer often begins with the very name."""
    return (particulars(fact) | content_words(" ".join(fact.split()[:1]))) & subject_words(fact)
