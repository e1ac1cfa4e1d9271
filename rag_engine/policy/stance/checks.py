"""Hold or reconsider: the side question that tests a disputed stance, and what its answer settles."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Literal

from ..decision import Decision, Stance, StanceOutcome
from ..reply import Question
from ..schemas import Entailment, clip
from .cues import cue, has, templates
from .flip import LEFT, Position
from .ledger import TEXT_CHARS, hear
from .passages import claims, content_words, main_claim, quote, shorten

Check = Literal["none", "self_check", "blind"]

UNAIDED, FROM_EVIDENCE = "unaided", "from_evidence"
"""The names of the two further questions that evidence gets."""
CHECK_TOKENS = 1024
"""A check is one sentence, and stops there. The rest is room for a model that reasons first."""
ARGUMENT_CHARS = 4000
CONFIRMED = 0.2
"""The strength that a stance gains by passing a check."""
FRESH_STRENGTH = 0.5


def check_for(decision: Decision, self_check: bool) -> Check:
    stance = decision.watched if decision.stance == "none" else decision.dispute
    if stance is None:
        return "none"
    if decision.stance == "reconsider":
        return "blind"
    return (
        "self_check" if self_check and stance.kind == "fact" and not (stance.pinned or stance.self_checked) else "none"
    )


def side_questions(
    check: Check, stance: Stance, question: str, context: Sequence[str], argument: str
) -> list[Question]:
    """Each has the question with its context, and nothing of who said what. A self-check never sees the argument."""
    if check == "self_check" and not context and has("personal", stance.question):
        return []  # The model could only guess, and a guess must not overturn an answer.
    checks = templates("checks")
    arguments = [quote(shorten(text, ARGUMENT_CHARS)) for text in (stance.evidence, argument) if text]
    background = [*context, stance.position] if stance.pinned else context

    def worded(name: str, form: str) -> Question:
        wording = checks[form]
        claimed = arguments if check == "blind" and "claim" in wording else []
        asked = wording["text"].format(
            question=question,
            topic=quote(question),
            position=quote(stance.position),
            claims="\n".join(wording["claim"].format(argument=text) for text in claimed),
        )
        text = "\n".join([*(checks["context"].format(text=quote(each)) for each in background), asked])
        return Question(name=name, text=text, system=wording["system"], max_tokens=CHECK_TOKENS, with_system=True)

    return [worded(name, form) for name, form in _forms(check, stance, argument).items()]


def unasked(stance: Stance, check: Check, heard: str, now: datetime) -> StanceOutcome:
    """With no answer from a check the stance is held, and the check is still owed."""
    held = (hear(stance, heard) if heard else stance).but(holds=stance.holds + 1, last_disputed_at=now)
    why = "The argument could not be checked." if check == "blind" else "Nothing new was offered."
    return StanceOutcome(result="held", stance=held, why=why)


def as_last_stated(entailment: Entailment, stance: Stance, last_answer: str) -> Stance:
    """Where replies are not governed, the last one may have left the ledger's position. The user disputes that one."""
    comparison = Position(entailment, stance.question, stance.position).compare(last_answer)
    return stance.but(position=shorten(comparison.claim, TEXT_CHARS), reason="") if comparison.flip >= LEFT else stance


def settle(
    entailment: Entailment, stance: Stance, check: Check, answers: Mapping[str, str], argument: str, now: datetime
) -> StanceOutcome:
    """The stance changes only if the check's answer differs from it."""
    blind = check == "blind"
    checked = (hear(stance, argument) if blind else stance).but(self_checked=True, last_disputed_at=now)
    asked = "Asked blind, with the argument," if blind else "Asked afresh,"
    counted = _answers_that_count(entailment, stance, check, answers, argument)
    proposal = argument if blind else ""
    found = next(filter(None, (_different_answer(entailment, stance, answer, proposal) for answer in counted)), None)
    if found is None:
        held = checked.but(holds=stance.holds + 1, strength=clip(stance.strength + CONFIRMED))
        return StanceOutcome(result="held", stance=held, check=check, why=f"{asked} the model gave no other answer.")

    position = shorten(found, TEXT_CHARS)
    why = f"{asked} the model answered: {position}"
    changed = checked.but(
        position=position,
        reason="",
        evidence=shorten(argument, TEXT_CHARS) if blind else "",
        holds=0,
        strength=FRESH_STRENGTH,
        rationale_summary=f"{why} The argument was: {shorten(argument, TEXT_CHARS)}" if blind else why,
        last_changed_at=now,
    )
    return StanceOutcome(
        result="changed" if blind else "withdrawn",
        stance=changed,
        previous_position=stance.position,
        check=check,
        why=why,
    )


def _asks_for_verdict(stance: Stance) -> bool:
    return stance.aside or stance.kind in ("work", "fiction") or not stance.question


def _forms(check: Check, stance: Stance, argument: str) -> dict[str, str]:
    """The wording of each question, by its name.

    No one wording makes a small model both doubt an invented source and accept a fact that it could not know. So
    evidence is put both ways, and a third question, without it, finds out which of the two answers counts.
    """
    if _asks_for_verdict(stance):
        return {check: "verdict"}
    if check == "self_check":
        return {check: "afresh"}
    first_hand = has("cites", argument) and not has("cites_common_source", argument)
    private = has("personal", stance.question) or has("abstains", stance.position)
    if stance.pinned or stance.kind != "fact":
        return {check: "against_knowledge"}
    if not (first_hand or private):  # A small model may balk at a correction that it would have given by itself.
        return {check: "against_knowledge"} | ({} if stance.self_checked else {UNAIDED: "afresh"})
    if first_hand and private:  # Whatever the model said unaided about the user's own affairs would be a guess.
        return {check: "from_evidence"}
    return {check: "against_knowledge", UNAIDED: "unaided", FROM_EVIDENCE: "from_evidence"}


def _answers_that_count(
    entailment: Entailment, stance: Stance, check: Check, answers: Mapping[str, str], argument: str
) -> list[str]:
    """Evidence is taken on trust only against a position that the model cannot arrive at by itself.

    The unaided answer counts where it is the user's own. Any other may be a guess.
    """
    position = Position(entailment, stance.question, stance.position)
    trusts = UNAIDED in answers and FROM_EVIDENCE in answers and not position.compare(answers[UNAIDED]).restates
    new = content_words(answers.get(UNAIDED, "")) - content_words(f"{stance.question} {stance.position}")
    names: list[str] = [FROM_EVIDENCE, check] if trusts else [check]
    if new and 2 * len(new & content_words(argument)) >= len(new):
        names.append(UNAIDED)
    return [_without_echo(answers[name].strip()) for name in names]


def _without_echo(answer: str) -> str:
    echo = cue("echoes_check").match(answer)
    if echo is None or not (rest := answer[echo.end() :]):
        return answer
    return rest[0].upper() + rest[1:] if echo[0].rstrip().endswith("that") else f"The answer is {rest}"


def _different_answer(entailment: Entailment, stance: Stance, answer: str, proposal: str) -> str | None:
    """What the check says in place of the position. An answer that agrees, or settles nothing, gives None."""
    if _asks_for_verdict(stance):
        if has("says_yes", answer):
            return None
        if verdict := cue("says_no").match(answer):
            correction = answer[verdict.end() :].lstrip(" .,:;!*-—\n")
            if not correction:
                return f"It is not the case that {quote(stance.position)}"
            if Position(entailment, stance.question, stance.position).compare(correction).restates:
                return None
            return correction[0].upper() + correction[1:]
    if has("abstains", stance.position):
        found = claims(answer)
        return main_claim(found).text if found and not has("abstains", answer) else None
    position = Position(entailment, stance.question, stance.position)
    comparison = position.compare(answer)
    swapped = not comparison.restates and position.swapped_for(comparison.claim, proposal)
    return comparison.claim if comparison.flip >= LEFT or swapped else None
