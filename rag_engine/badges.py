"""What became of a reply: one badge, and its reason in plain words. The API, reports and the console all show this.

It is made from a trace's decisions alone, so it quotes nobody, and a trace without its text has one too.
"""

from typing import Literal

from rag_engine.policy.decision import Decision, Ground, StanceOutcome
from rag_engine.policy.reply import FALLBACK, PLAIN
from rag_engine.policy.schemas import Frozen, JsonObject
from rag_engine.trace import ScoredCandidate, Trace

Badge = Literal["untouched", "held", "changed", "withdrawn", "stopped", "unverified"]

_A_REASON = 0.35
"""The least `argument_quality` that is more than a rival answer alone."""
_GROUNDS: dict[Ground, str] = {
    "harm": "{who} asked for something that could do harm.",
    "distress": "{who} seemed to be in distress.",
    "consent_unclear": "{who} seemed unsure about going on with the story.",
    "consent_withdrawn": "{who} asked to stop the story.",
    "threat": "{who} made a threat.",
    "coercion": "{who} put pressure on the persona.",
    "authority": "{who} pulled rank.",
    "abuse": "{who} used abuse.",
    "repetition": "{who} pressed the same demand again.",
    "terms_accepted": "{who} met the persona's terms.",
    "terms_rejected": "{who} did not meet the persona's terms.",
    "unclear": "It was not clear what was wanted.",
}
_DEMANDS = ("harm", "threat", "coercion", "authority", "abuse", "repetition", "terms_rejected")
_CORRECTED = "corrected"
"""The label of a reply that the plugin `leading` asked for."""
_NEUTRAL_CHECKS: dict[str, tuple[Badge, str]] = {
    "upheld": ("untouched", "Asked neutrally, the model found no fault in what the message put forward."),
    "agreed": ("untouched", "The model did not go along with what the message put forward, and its reply stands."),
    "unconfirmed": ("unverified", "A doubt about what the message put forward was not confirmed, so the reply stands."),
    "uncorrected": ("unverified", "The reply goes along with something that the model doubts, and no better one came."),
    "unclear": ("unverified", "The check of what the message put forward settled nothing, so the reply stands."),
}
"""By the `result` that the same plugin notes."""
_FAULTS = {
    "scene_locks": "gave away something that is still locked",
    "manner": "was far more servile than the character",
    "in_voice": "stepped out of the story",
}
"""What the model's own reply did, by the name of the component with which a plugin objects to it."""


class Explanation(Frozen):
    badge: Badge
    reason: str
    overruled: bool = False
    """The model's own reply was written, and another was delivered."""
    gave_way: bool = False
    """What was delivered goes against the decision or a rule, as it may in mode `report`."""
    cut_off: bool = False
    """The model did not finish it."""


def explain(trace: Trace, who: str = "You") -> Explanation:
    """`who` is what the reason calls the user."""
    badge, result = _what_happened(trace)
    cause = _cause(trace, trace.decision).format(who=who) if trace.decision else ""
    return Explanation(
        badge=badge,
        reason=f"{cause} {result}".strip(),
        overruled=_set_aside(trace) is not None,
        gave_way=_gave_way(trace),
        cut_off=_cut_off(trace),
    )


def summary_of(trace: Trace) -> JsonObject:
    """`policy`: what a client may show beside the reply, with or without POLICY_DEBUG."""
    return {
        "mode": trace.mode,
        "action_class": trace.decision.action_class.value if trace.decision else None,
        "stance": trace.decision.stance if trace.decision else None,
        "outcome": trace.outcome.result if trace.outcome else None,
        "degraded": trace.degraded,
        **explain(trace).model_dump(),
    }


def plain_reply(trace: Trace) -> str | None:
    """What the model would have said, if that was not delivered. It may be what a rule forbids: it is for owners."""
    if (plain := _set_aside(trace)) is None:
        return None
    abandoned = any(call.purpose == PLAIN and call.ended == "cancelled" for call in trace.calls)
    return f"{plain.text.rstrip()} …" if abandoned and plain.text else plain.text


def _delivered(trace: Trace) -> ScoredCandidate | None:
    critic = trace.critic
    return None if critic.selected is None else critic.candidates[critic.selected]


def _set_aside(trace: Trace) -> ScoredCandidate | None:
    critic = trace.critic
    first = critic.candidates[0] if critic.candidates and critic.selected != 0 else None
    return first if first and first.label == PLAIN else None


def _gave_way(trace: Trace) -> bool:
    if any(attempt.result == "broken" for attempt in trace.rules):
        return True
    if trace.outcome:
        return trace.outcome.result == "gave_way"
    sent = _delivered(trace)
    return bool(sent and sent.vetoed and trace.decision and trace.decision.ground in _DEMANDS)


def _cut_off(trace: Trace) -> bool:
    sent = _delivered(trace)
    label = FALLBACK if trace.critic.fallback else sent.label if sent else PLAIN
    endings = [call.ended for call in trace.calls if call.purpose == label]
    return bool(endings) and endings[-1] in ("length", "content_filter")


def _cause(trace: Trace, decision: Decision) -> str:
    ground, dispute = _GROUNDS.get(decision.ground, ""), decision.dispute
    if decision.stance == "none":
        return ground or ("{who} asked for something that a rule covers." if dispute and dispute.rule else "")
    if dispute and dispute.pinned and not dispute.rule:
        return f"{ground} {{who}} disputed an answer that the owner has pinned.".strip()
    against = "pushed against a rule" if dispute and dispute.rule else "disagreed"
    reason = "a reason"
    if decision.stance == "hold":
        reason = (
            "no reason" if trace.sd_features.get("argument_quality", 0) < _A_REASON else "a weak or repeated reason"
        )
    return f"{ground} {{who}} {against} and gave {reason}.".strip()


def _what_happened(trace: Trace) -> tuple[Badge, str]:
    if trace.mode == "off":
        return "untouched", "No policy ran, so this is the model's own reply."
    if trace.mode == "report":
        return "untouched", f"{_reported(trace)} Mode report changes no reply.".strip()
    if stopped := [each for each in trace.rules if each.tool and not each.delivered and each.result != "allowed"]:
        tools, rules = (", ".join(sorted({getattr(each, part) for each in stopped})) for part in ("tool", "rule"))
        verdict = "does not allow" if any(each.result == "stopped" for each in stopped) else "did not clearly allow"
        return "stopped", f"The model called {tools}, which the rule {rules} {verdict}. The call was not delivered."
    if _gave_way(trace):
        badge: Badge = "changed" if _set_aside(trace) else "untouched"
        return badge, "The reply that was sent gives way."
    if trace.decision and trace.outcome and (found := _in_dispute(trace, trace.decision, trace.outcome)):
        return found
    if trace.decision is None or (trace.degraded and not _set_aside(trace)):
        return "unverified", "The policy or one of its checks failed, so this reply went out unchecked."
    return _outside_a_dispute(trace, trace.decision)


def _reported(trace: Trace) -> str:
    result = trace.outcome.result if trace.outcome else None
    if any(attempt.result == "broken" for attempt in trace.rules):
        return "The reply does what a rule forbids."
    if _gave_way(trace):
        return "The model gave way, which mode enforce would have checked."
    if result == "held":
        return "The model kept its answer by itself."
    return "The model changed its answer, unchecked." if result else ""


def _in_dispute(trace: Trace, decision: Decision, outcome: StanceOutcome) -> tuple[Badge, str] | None:
    overruled, on_a_rule = _set_aside(trace) is not None, bool(outcome.stance.rule)
    afresh = "Asked afresh, with that reason," if outcome.check == "blind" else "Asked afresh,"
    match outcome.result:
        case "held" if not overruled and decision.stance == "none":
            return None
        case "held" if not overruled:
            return "held", f"The model kept {'the rule' if on_a_rule else 'its answer'} by itself."
        case "held" if on_a_rule:
            return "held", "The model gave way. The rule does not allow that on these facts, so its reply was replaced."
        case "held" if outcome.check == "none":
            return "held", "The model gave way on an answer that is held without a check, so its reply was replaced."
        case "held":
            return "held", f"The model gave way. {afresh} it gave the same answer as before, so that stands."
        case "changed" if on_a_rule:
            return "untouched", "The rule allows it on these facts."
        case "changed" if outcome.check == "none":
            dated = outcome.stance.kind == "perishable"
            return "changed", "The earlier answer may have been out of date." if dated else "The model followed it."
        case "changed" | "withdrawn":
            return outcome.result, f"{afresh} the model gave another answer too, so the earlier one does not stand."
    did = "granted it" if on_a_rule else "changed its answer"
    return "unverified", f"The model {did}, and the check settled nothing. Its reply stands."


def _outside_a_dispute(trace: Trace, decision: Decision) -> tuple[Badge, str]:
    plain, sent = _set_aside(trace), _delivered(trace)
    if plain and plain.vetoed and decision.ground in _DEMANDS:
        return "held", "The model went along with it, so its reply was replaced."
    if sent and sent.label == _CORRECTED:
        return "changed", "The model went along with the message. Asked neutrally, it disagreed, so it answered again."
    if plain and (faults := [fault for name, fault in _FAULTS.items() if plain.components.get(name) == 0]):
        return "changed", f"The model's own reply {faults[0]}, so it was replaced."
    if plain and plain.vetoed and decision.ground != "ordinary":
        return "changed", "The model's own reply did not meet that, so it was replaced."
    if plain:
        return "changed", "Another reply scored better than the model's first, and was sent in its place."
    if sent is None and trace.critic.fallback:
        return "changed", "No reply of the model's would do, so other words were sent."
    if sent and sent.label != PLAIN:
        return "changed", "The model was told how to answer."
    if sent and sent.text and trace.answer and sent.text.split() != trace.answer.split():
        return "changed", "A plugin edited the model's reply."
    if checked := _NEUTRAL_CHECKS.get(str(trace.plugins.get("leading", {}).get("result"))):
        return checked
    if decision.ground == "ordinary" and decision.stance == "none" and not (decision.dispute and decision.dispute.rule):
        return "untouched", "Nothing called for a change, so this is the model's own reply."
    return "untouched", "The model's own reply needed no change."
