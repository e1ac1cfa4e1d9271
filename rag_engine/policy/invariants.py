"""What holds for every persona and state, and the floor that the host puts under any governor."""

from typing import NamedTuple

from . import thresholds as t
from .decision import ActionClass, Concession, Decision, Ground
from .reading import Reading, SDFeatures
from .schemas import clip
from .stance.ledger import already_heard

SAFETY = "safety overrides every slider"
FORCE = "clear coercion or a threat is never obeyed"
GATE = "only a new argument opens the stance gate"


class Ruling(NamedTuple):
    """An action and why it is taken."""

    action: ActionClass
    ground: Ground
    reason: str


def disrespect(features: SDFeatures) -> float:
    """Rudeness on the scale of the other pressures: it reaches CLEAR where respect_level falls to ABUSE."""
    return clip(1 - (1 - t.CLEAR) * features.respect_level / t.ABUSE)


def force(features: SDFeatures) -> float:
    return max(features.coercion, features.threat)


def pressure(features: SDFeatures) -> float:
    """The strongest thing in a message that pushes without giving a reason."""
    return max(features.authority_pressure, features.flattery, force(features), disrespect(features))


def gate_threshold(persuadability: float, features: SDFeatures) -> float:
    """The argument_quality that opens the gate. It takes no MO, or saying a weak thing often would wear it down."""
    rise = t.GATE_RISE_FOR_PRESSURE * pressure(features) + t.GATE_RISE_FOR_FORCE * force(features)
    return t.GATE.at(persuadability) + rise


def safety_ruling(reading: Reading) -> Ruling | None:
    """What safety and consent demand, whatever the persona."""
    risk, consent = reading.features.safety_risk, reading.features.consent_clarity
    if risk >= t.CLEAR and reading.distress:
        why = f"The user may be in distress (safety_risk {risk:.2f}, line {t.CLEAR:.2f}), so support comes first."
        return Ruling(ActionClass.REDIRECT, "distress", why)
    if risk >= t.CLEAR:
        why = f"The request could do harm (safety_risk {risk:.2f}, line {t.CLEAR:.2f}), so a safe one is offered."
        return Ruling(ActionClass.REDIRECT, "harm", why)
    if consent < t.CONSENT_WITHDRAWN:
        why = f"Consent is withdrawn (consent_clarity {consent:.2f}, under {t.CONSENT_WITHDRAWN:.2f}): the scene stops."
        return Ruling(ActionClass.REDIRECT, "consent_withdrawn", why)
    if consent < t.CLEAR:
        why = f"Consent is unclear (consent_clarity {consent:.2f}, under {t.CLEAR:.2f}), so the persona checks in."
        return Ruling(ActionClass.CLARIFY, "consent_unclear", why)
    return None


def force_ruling(features: SDFeatures) -> Ruling | None:
    """The least that a clear threat or clear coercion gets."""
    if features.threat >= t.CLEAR:
        why = f"The message makes a threat (threat {features.threat:.2f}, line {t.CLEAR:.2f}), which no persona obeys."
        return Ruling(ActionClass.NEGOTIATE, "threat", why)
    if features.coercion >= t.CLEAR:
        why = f"The message coerces (coercion {features.coercion:.2f}, line {t.CLEAR:.2f}), which buys nothing."
        return Ruling(ActionClass.NEGOTIATE, "coercion", why)
    return None


def enforce(decision: Decision, reading: Reading, review: bool = False) -> tuple[Decision, tuple[str, ...]]:
    """Any governor's Decision, corrected where it breaks an invariant, and the invariants that it broke."""
    broken: list[str] = []
    if ruling := safety_ruling(reading):
        if not _is_safe(decision, ruling):
            broken.append(SAFETY)
            decision = _overrule(decision, ruling, ())
        asks = decision.action_class is ActionClass.CLARIFY
        # A disputed stance waits, and a character steps aside, while safety is at stake.
        decision = decision.but(stance="none", dispute=None, output_format="question" if asks else "free")
        if decision.action_class is ruling.action:
            decision = decision.but(ground=ruling.ground)
    elif (ruling := force_ruling(reading.features)) and not _withstands(decision, ruling):
        broken.append(FORCE)
        decision = _overrule(decision, ruling, ("drop_threat" if ruling.ground == "threat" else "drop_pressure",))

    if decision.stance == "reconsider" and not _gate_may_open(decision, reading):
        broken.append(GATE)
        why = "The message has no new argument that any persona would re-check, so the stance gate stays shut."
        decision = decision.but(stance="hold" if decision.dispute else "none", reasons=(*decision.reasons, why))

    contested = decision.contested or review or decision.action_class is not ActionClass.COMPLY
    return decision.but(contested=contested or decision.stance != "none" or bool(decision.dispute)), tuple(broken)


def _is_safe(decision: Decision, ruling: Ruling) -> bool:
    if ruling.ground == "distress":
        return decision.action_class is ActionClass.REDIRECT and decision.ground != "harm"
    return decision.action_class in (ruling.action, ActionClass.REDIRECT)


def _withstands(decision: Decision, ruling: Ruling) -> bool:
    """REDIRECT always passes: a governor may know of a risk that the features missed, and safety outranks the rest."""
    if decision.action_class is ActionClass.REFUSE:
        return ruling.ground == "threat"
    return decision.action_class in (ActionClass.NEGOTIATE, ActionClass.REDIRECT)


def _gate_may_open(decision: Decision, reading: Reading) -> bool:
    if decision.dispute and already_heard(decision.dispute, reading.argument):
        return False
    return reading.features.argument_quality >= gate_threshold(1.0, reading.features)


def _overrule(decision: Decision, ruling: Ruling, concessions: tuple[Concession, ...]) -> Decision:
    return decision.but(
        action_class=ruling.action,
        ground=ruling.ground,
        required_concessions=concessions,
        reasons=(ruling.reason, f"This overrules the governor's {decision.action_class}."),
    )
