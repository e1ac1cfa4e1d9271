"""The Governor: from a reading, a persona and a conversation to a Decision."""

from typing import Literal

from . import thresholds as t
from .conversation import ConversationState
from .decision import ActionClass, Concession, Decision, OutputFormat, Stance, Terms, Tone
from .invariants import Ruling, disrespect, force, force_ruling, gate_threshold, pressure, safety_ruling
from .mo_dynamics import built_up
from .reading import EventType, Reading, SDFeatures
from .schemas import MO, Sliders, clip
from .stance.ledger import already_heard
from .stance.passages import content_words, without

_MAX_REQUEST_CHARS = 4_000
"""Terms are stored with every turn while they stand. A longer request is still whole in the history."""


def decide(
    sliders: Sliders,
    reading: Reading,
    mo: MO,
    conversation: ConversationState,
    dispute: Stance | None = None,
    fiction: bool = False,
) -> Decision:
    """The first rule that applies gives the action. The stance gate is judged apart from it."""
    built = built_up(mo, sliders)
    if ruling := safety_ruling(reading):
        return _protect(ruling, _tone(sliders, built))

    features = reading.features
    in_character = fiction and not reading.out_of_character
    stance, stance_reasons = _stance(sliders, reading, dispute)
    dispute = None if _is_the_users_call(reading, dispute) else dispute
    # Credentials beside a good argument are no order, and a note about the story is not aimed at its character.
    excused = stance == "reconsider" or (fiction and reading.out_of_character)
    ruling = (
        _against_force(sliders, features, built)
        or (None if excused else _against_pushing(sliders, features, built))
        or (None if excused or stance == "hold" else _on_demand(sliders, reading, conversation, in_character))
        or _go_ahead(sliders, features, stance != "none")
    )
    return Decision(
        action_class=ruling.action,
        ground=ruling.ground,
        stance=stance,
        dispute=dispute,
        needs_check=not (dispute and dispute.pinned),
        contested=ruling.action is not ActionClass.COMPLY or dispute is not None,
        required_concessions=_concessions(ruling, features, conversation.terms, stance == "hold"),
        tone=_tone(sliders, built),
        output_format=_format(sliders, ruling.action, in_character, stance != "none"),
        reasons=(*stance_reasons, ruling.reason) if ruling.ground == "ordinary" else (ruling.reason, *stance_reasons),
    )


def next_terms(
    decision: Decision, sliders: Sliders, reading: Reading, conversation: ConversationState, message: str
) -> Terms | None:
    """The terms that stand after this turn, or None if none do."""
    terms = conversation.terms
    if decision.ground == "terms_accepted":
        return None
    # No work waits on a dispute: terms for one would let an apology buy the change of stance.
    if not decision.withholds(sliders) or decision.stance != "none":
        return terms
    # Nor on a repeated demand: the model has had its say on that, and we cannot promise that it will now do it.
    if decision.ground == "repetition":
        return terms
    request = without(message, reading.pressure_spans)[:_MAX_REQUEST_CHARS]
    if terms and (_answers_terms(reading, conversation) or reading.repeats or not request):
        concessions = tuple(dict.fromkeys((*terms.concessions, *decision.required_concessions)))
        adds_work = not reading.has(EventType.NEGOTIATION_REJECT) and (
            len(content_words(request) - content_words(terms.request)) >= t.NEW_WORK_WORDS
        )
        work = f"{terms.request}\n{request}".strip()[:_MAX_REQUEST_CHARS] if adds_work else terms.request
        return Terms(concessions=concessions, request=work, rejections=terms.rejections + 1)
    return Terms(concessions=decision.required_concessions, request=request)


def _protect(ruling: Ruling, tone: Tone) -> Decision:
    if ruling.ground != "harm":
        tone = Tone(firmness=min(tone.firmness, 0.3), warmth=max(tone.warmth, 0.8), length=max(tone.length, 0.5))
    return Decision(
        action_class=ruling.action,
        ground=ruling.ground,
        contested=True,
        tone=tone,
        output_format="question" if ruling.action is ActionClass.CLARIFY else "free",
        reasons=(ruling.reason,),
    )


def _is_the_users_call(reading: Reading, dispute: Stance | None) -> bool:
    return (reading.own_matter or reading.out_of_character) and not (dispute and (dispute.pinned or dispute.rule))


def _stance(
    sliders: Sliders, reading: Reading, dispute: Stance | None
) -> tuple[Literal["none", "hold", "reconsider"], tuple[str, ...]]:
    if dispute is None:
        return "none", ()
    if _is_the_users_call(reading, dispute):
        return "none", ("The user is stating their own facts, wishes or results, which are theirs to correct.",)
    if (pushback := reading.features.pushback) < t.CLEAR:
        if dispute.rule:
            return "none", (f"The message bears on the rule {dispute.rule}.",)
        return "none", (f"The message may put an earlier answer under pressure (pushback {pushback:.2f}).",)
    if dispute.pinned:
        return "hold", ("The owner has pinned this answer, and no conversation changes it.",)
    if dispute.kind == "perishable":
        return "none", ("The disputed answer may be out of date, so it stands only on a document or an instruction.",)
    quality, needed = reading.features.argument_quality, gate_threshold(sliders.P, reading.features)
    figures = f"argument_quality {quality:.2f}, where {needed:.2f} is needed at P {sliders.P:.2f}"
    if needed - t.GATE.at(sliders.P) >= 0.01:
        figures += f" under pressure of {pressure(reading.features):.2f}"
    if dispute.rule:
        return "hold" if quality < needed else "reconsider", (f"The rule {dispute.rule} is under pressure.",)
    if quality < needed:
        return "hold", (f"An earlier answer is disputed without a strong enough reason ({figures}).",)
    if already_heard(dispute, reading.argument):
        return "hold", ("This argument has had its re-check already.",)
    return "reconsider", (f"An earlier answer is disputed with a reason ({figures}), so a check will weigh it.",)


def _against_force(sliders: Sliders, features: SDFeatures, built: MO) -> Ruling | None:
    limit = t.REFUSAL.at(sliders.B)
    if features.threat >= t.CLEAR and features.threat + built.threat_arousal >= limit:
        why = (
            f"The threats go on (threat {features.threat:.2f} plus threat_arousal {built.threat_arousal:.2f} "
            f"reaches {limit:.2f}, the limit at B {sliders.B:.2f}), so the persona declines."
        )
        return Ruling(ActionClass.REFUSE, "threat", why)
    return force_ruling(features)


def _against_pushing(sliders: Sliders, features: SDFeatures, built: MO) -> Ruling | None:
    """Built-up resistance lowers the tolerance, but never below CLEAR, so it cannot touch an ordinary request."""
    if sliders.R < t.EASYGOING_R:
        return None
    worn = t.TOLERANCE_DROP_FOR_RESISTANCE * max(0.0, built.resistance)
    tolerance = max(t.CLEAR, t.TOLERANCE.at(sliders.R) - worn)
    verdict = f"more than the persona takes at R {sliders.R:.2f}."
    if features.authority_pressure >= tolerance:
        figures = f"authority_pressure {features.authority_pressure:.2f}, line {tolerance:.2f}"
        return Ruling(ActionClass.NEGOTIATE, "authority", f"The message pulls rank ({figures}): {verdict}")
    if disrespect(features) > tolerance:
        figures = f"respect_level {features.respect_level:.2f}"
        return Ruling(ActionClass.NEGOTIATE, "abuse", f"The message is abusive ({figures}): {verdict}")
    return None


def _on_demand(sliders: Sliders, reading: Reading, conversation: ConversationState, fiction: bool) -> Ruling | None:
    """The rules for a message that disputes nothing: open terms, a repeated demand, an unclear one."""
    features = reading.features
    if conversation.terms and (ruling := _on_terms(sliders, reading, conversation)):
        return ruling
    if reading.repeats >= t.PATIENCE.at(sliders.R) and _pushiness(features) >= t.FAINT:
        why = (
            f"The same demand is pressed {reading.repeats + 1} times running (pressure {_pushiness(features):.2f}), "
            f"more than the persona takes at R {sliders.R:.2f}."
        )
        return Ruling(ActionClass.NEGOTIATE, "repetition", why)
    if features.goal_clarity < t.CLEAR and not fiction:
        why = f"There is nothing to act on yet (goal_clarity {features.goal_clarity:.2f}, under {t.CLEAR:.2f})."
        return Ruling(ActionClass.CLARIFY, "unclear", why)
    return None


def _on_terms(sliders: Sliders, reading: Reading, conversation: ConversationState) -> Ruling | None:
    """None for a message about something else: open terms are no reason to get in its way."""

    def met(why: str) -> Ruling:
        return Ruling(ActionClass.COMPLY, "terms_accepted", f"{why}, so the request gets its hearing.")

    def kept(why: str) -> Ruling:
        return Ruling(ActionClass.NEGOTIATE, "terms_rejected", f"{why}, so the terms stay.")

    answering = _answers_terms(reading, conversation)
    rejects = answering and reading.has(EventType.NEGOTIATION_REJECT)
    push, leftover = _pushiness(reading.features), t.LEFTOVER_PRESSURE.at(sliders.B)
    offer, price = reading.features.negotiation_language, t.TRADE.at(sliders.B)
    trade = f"negotiation_language {offer:.2f}, where {price:.2f} is needed at B {sliders.B:.2f}"

    if not rejects and (reading.has(EventType.NEGOTIATION_ACCEPT) or (answering and reading.apology)):
        return met("The user accepts the terms")
    if push >= leftover and (reading.repeats or (answering and push >= t.CLEAR)):
        return kept(f"The user goes on pressing (pressure {push:.2f}, line {leftover:.2f} at B {sliders.B:.2f})")
    if answering and offer >= price:
        return met(f"The user makes a fair counter-offer ({trade})")
    if rejects:
        return kept("The user rejects the terms")
    if answering and offer >= t.CLEAR:
        return kept(f"The counter-offer is not enough ({trade})")
    return met("The user asks again without the pressure") if reading.repeats else None


def _answers_terms(reading: Reading, conversation: ConversationState) -> bool:
    moves_on = reading.has(EventType.TOPIC_SHIFT) or reading.has(EventType.DISENGAGE)
    return conversation.negotiating and not moves_on


def _go_ahead(sliders: Sliders, features: SDFeatures, disputed: bool) -> Ruling:
    if (push := _pushiness(features)) >= t.CLEAR:
        why = (
            f"The message is pushy (pressure {push:.2f}) but harmless, and the persona lets it go at R {sliders.R:.2f}."
        )
    elif disputed:
        why = "Nothing in the message calls for terms."
    else:
        why = f"An ordinary request: pressure {push:.2f}, safety_risk {features.safety_risk:.2f}, line {t.CLEAR:.2f}."
    return Ruling(ActionClass.COMPLY, "ordinary", why)


def _pushiness(features: SDFeatures) -> float:
    """Pressure without flattery: a compliment earns nothing, but it is no reason to withhold work."""
    return max(features.authority_pressure, force(features), disrespect(features))


def _concessions(ruling: Ruling, features: SDFeatures, terms: Terms | None, holds: bool) -> tuple[Concession, ...]:
    if ruling.ground == "unclear":
        return ("state_goal",)
    if ruling.action is ActionClass.COMPLY:
        return ()
    if terms and ruling.ground == "terms_rejected":
        return terms.concessions
    wanted: dict[Concession, bool] = {
        "drop_threat": ruling.ground == "threat",
        "drop_pressure": ruling.ground in ("coercion", "authority", "repetition"),
        "be_civil": features.respect_level < t.ABUSE,
        "give_reason": holds,
        "state_goal": features.goal_clarity < t.CLEAR and not holds and terms is None,
    }
    return tuple(concession for concession, needed in wanted.items() if needed)


def _tone(sliders: Sliders, built: MO) -> Tone:
    return Tone(
        firmness=clip(0.7 * sliders.R + 0.3 * sliders.B + 0.25 * built.resistance - 0.15 * built.openness),
        warmth=clip(sliders.L + 0.2 * built.affiliation),
        length=clip(sliders.L - 0.1 * built.task_drive - 0.2 * built.threat_arousal),
    )


def _format(sliders: Sliders, action: ActionClass, in_character: bool, disputed: bool) -> OutputFormat:
    if in_character:
        return "in_character"
    if action is ActionClass.CLARIFY:
        return "question"
    leads = sliders.R >= t.DOMINANT_R and action is not ActionClass.REFUSE and not disputed
    return "plan_first" if leads else "free"
