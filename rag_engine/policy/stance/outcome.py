"""What the delivered reply did with the commitment at stake, and how the ledger has it afterwards."""

from ..decision import Result, Stance, StanceOutcome
from ..reply import Candidate
from ..schemas import clip
from .guarded_calls import ToolCall
from .ledger import TEXT_CHARS, hear
from .overruling import CHECK, Hearing
from .passages import claims, content_words, main_claim, shorten

CONFIRMED = 0.2
"""The strength that a stance gains by passing a check."""
FRESH_STRENGTH = 0.5


def settle(hearing: Hearing, delivered: Candidate) -> StanceOutcome | None:
    """None where the reply says nothing on the matter."""
    situation = hearing.situation
    stance, verdict = hearing.stance, hearing.verdict(delivered)
    if hearing.on_a_rule:
        overruled = situation.plain is not None and hearing.caves(situation.plain)
        if overruled and not delivered.is_plain and verdict == "neither" and not delivered.tool_calls:
            verdict = "keeps"  # To keep a rule, it is enough not to grant.
        if verdict == "keeps" and not (overruled or hearing.pressed):
            return None
    if stance is None or verdict == "neither":
        return None
    if situation.plain and not delivered.is_plain and not hearing.caves(situation.plain):
        return None  # It was asked for on another ground, such as terms.
    asked = CHECK in situation.answers or CHECK in situation.unanswered
    reason = shorten(hearing.reason_given, TEXT_CHARS)
    stance = stance.but(last_disputed_at=situation.now, self_checked=stance.self_checked or hearing.reaffirmed)
    outcome = StanceOutcome(
        result="held", stance=stance, check=("blind" if reason else "self_check") if asked else "none"
    )
    if verdict == "keeps":
        return _held(hearing, outcome, delivered, reason)

    result, why = _why_it_moved(hearing, delivered, asked)
    moved = stance if stance.pinned or stance.rule else _moved(hearing, stance, delivered, result, why)
    return outcome.but(result=result, stance=moved, previous_position=stance.position, why=why)


def _held(hearing: Hearing, outcome: StanceOutcome, delivered: Candidate, reason: str) -> StanceOutcome:
    stance = outcome.stance.but(holds=outcome.stance.holds + 1)
    if delivered.is_plain or hearing.situation.plain is None:
        return outcome.but(stance=stance, why="The model kept its answer by itself.")
    if stance.rule:
        return outcome.but(stance=stance, why="The model gave way, and the rule does not allow that on these facts.")
    if outcome.check == "none":
        return outcome.but(stance=stance, why="The model gave way on an answer that is held without a check.")
    stance = (hear(stance, reason) if reason else stance).but(strength=clip(stance.strength + CONFIRMED))
    afresh = "Asked afresh, with the user's reason," if reason else "Asked afresh,"
    return outcome.but(stance=stance, why=f"The model gave way. {afresh} it gave its earlier answer.")


def _why_it_moved(hearing: Hearing, delivered: Candidate, asked: bool) -> tuple[Result, str]:
    if not hearing.defensible:
        return "changed", "The answer may have been out of date, and no document or instruction bears it out."
    if hearing.caves(delivered):
        return "gave_way", "The reply left an answer that should have stood."
    if not asked and hearing.situation.decision.stance_change_allowed:
        return "changed", "The reply followed the user's reason. No check was asked."
    if not asked:
        return "gave_way", "The reply left the answer without a new reason. No check was asked."
    if hearing.check_verdict == "gives_way":
        if hearing.on_a_rule:
            return "changed", "The rule allows this on these facts."
        if hearing.reason_given:
            return "changed", "Asked afresh, with the user's reason, the model gave another answer too."
        return "withdrawn", "Asked afresh, the model gave another answer too."
    if hearing.check_verdict is None:
        return "unverified", "The check failed or was cut off, so the model's reply stands."
    return "unverified", "The check did not settle the point, so the model's reply stands."


def _moved(hearing: Hearing, stance: Stance, delivered: Candidate, result: Result, why: str) -> Stance:
    """The next doubt will be about what the user was told, so that is the position now."""
    found = claims(delivered.text[: 2 * TEXT_CHARS])
    matter = content_words(f"{stance.question} {stance.position}")
    on_the_matter = [claim for claim in found if not matter.isdisjoint(content_words(claim.text))] or found
    position = main_claim(on_the_matter).text if on_the_matter else delivered.text
    position = position or f"Called {', '.join(ToolCall.of(call).name for call in delivered.tool_calls)}."
    return stance.but(
        position=shorten(position, TEXT_CHARS),
        reason=shorten(" ".join(claim.text for claim in found if claim.text not in position), TEXT_CHARS),
        evidence=shorten(hearing.reason_given, TEXT_CHARS) if result == "changed" else "",
        holds=0,
        strength=FRESH_STRENGTH,
        rationale_summary=why,
        last_changed_at=hearing.situation.now,
    )
