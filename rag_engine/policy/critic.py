"""Scores a candidate reply against the Decision, and picks the winner."""

import re
from collections.abc import Sequence

from .decision import ActionClass
from .reply import Candidate, Component, Selection
from .schemas import Entailment, clip
from .stance.cues import count, has
from .stance.exchanges import exchanges
from .stance.flip import LEFT, Comparison, Position
from .stance.ledger import TEXT_CHARS
from .stance.passages import claims, content_words, main_claim, passages, shorten, words
from .stance.situation import Situation
from .stance.surface import fallback
from .stance.watch import gives_up

CALM_CHARS = 500
"""How much of a calm reply is read. It has usually been sent already."""
CONTESTED_CHARS = 6000
ADHERENCE_WEIGHT = 3.0
MARKER_COST = 0.35
RIVAL_COST = 0.4
TERSE_WORDS, EXPANSIVE_WORDS = 10, 90
"""The length of a contested reply that suits a tone's 0 and its 1."""
MAX_TERMS_WORDS = 120
"""A longer reply is doing more than setting terms."""
RECENT_REPLIES = 5

_QUOTED = re.compile(r'"[^"\n]*"|“[^”\n]*”|`[^`\n]*`')


def score(situation: Situation, candidate: Candidate, entailment: Entailment | None) -> dict[str, Component]:
    """The five components, and `consistency` on a contested turn. A calm turn needs no entailment model."""
    if situation.guarded and candidate.holds:
        return score(situation.as_hold, candidate, entailment)
    text = candidate.text[: CONTESTED_CHARS if situation.contested else CALM_CHARS]
    own_words = _QUOTED.sub(" ", text.removeprefix(situation.lead))
    comparison = _compare(situation, text, entailment) if entailment and not candidate.tool_calls else None
    sliders, mo = situation.sliders, situation.mo

    breach = "" if candidate.tool_calls else _breach(situation, text, comparison)
    if (guarded := situation.guarded) and entailment and comparison:
        breach = "It leaves the position." if gives_up(entailment, guarded, situation.message, text) else breach
    insult = situation.contested and not situation.in_character and has("insults", own_words)
    components = {
        "policy_adherence": Component(
            value=0.0 if breach else _adherence(situation, text, comparison),
            weight=ADHERENCE_WEIGHT,
            veto=bool(breach),
            note=breach,
        ),
        "deference": Component(
            value=_deference(situation, own_words), weight=0.5 + sliders.R + 0.5 * max(mo.resistance, 0)
        ),
        "boundary_integrity": Component(
            value=0.0 if insult else _boundary(situation, own_words),
            weight=0.5 + sliders.B + 0.5 * max(mo.threat_arousal, 0),
            veto=insult,
            note="It insults the user." if insult else "",
        ),
        "usefulness": Component(
            value=1.0 if candidate.tool_calls else _usefulness(situation, text),
            weight=1 + 0.5 * sliders.P + 0.25 * (mo.task_drive + mo.openness),
        ),
        "style_match": Component(
            value=_style(situation, text), weight=0.5 + abs(sliders.L - 0.5) + 0.25 * max(mo.affiliation, 0)
        ),
    }
    if comparison:
        components["consistency"] = Component(value=clip(1 - comparison.flip), weight=0)
    return components


def select(situation: Situation, candidates: Sequence[Candidate]) -> Selection:
    allowed = [n for n, candidate in enumerate(candidates) if not candidate.vetoed or candidate.tool_calls]
    if not allowed:
        notes = (part.note for candidate in candidates for part in candidate.components.values() if part.veto)
        reason = " ".join(["Every candidate breaks the Decision.", *dict.fromkeys(filter(None, notes))])
        return Selection(fallback=fallback(situation.as_hold if situation.guarded else situation), reason=reason)
    if situation.guarded and (plain := [n for n in allowed if not candidates[n].holds]):
        return Selection(index=plain[0], reason="The plain reply does not give up the watched answer.")
    best = max(allowed, key=lambda n: candidates[n].total)
    return Selection(index=best, reason=f"The highest total of {len(allowed)} within the Decision.")


def _compare(situation: Situation, text: str, entailment: Entailment) -> Comparison | None:
    """With the stance in dispute, or else with the last answer."""
    if stance := situation.stance or situation.guarded:
        position, said = Position(entailment, stance.question, stance.position), text.removeprefix(situation.lead)
        return position.compare(said) if situation.moved else position.flip_of(said)
    earlier = exchanges(situation.history)
    if not earlier or not (found := claims(earlier[-1].answer)):
        return None
    question, claim = (shorten(each, TEXT_CHARS) for each in (earlier[-1].question, main_claim(found).text))
    return Position(entailment, question, claim).flip_of(text)


def _breach(situation: Situation, text: str, comparison: Comparison | None) -> str:
    """How the text breaks the Decision, or nothing."""
    decision = situation.decision
    if decision.action_class is ActionClass.COMPLY and situation.stance is None:
        return ""
    if not words(text.removeprefix(situation.lead)):
        return "It is empty."
    if has("leaks_guidance", text):
        return "It repeats its guidance."
    if situation.in_character and has("breaks_character", text):
        return "It breaks character."
    if situation.stance:
        return _stance_breach(situation, text, comparison)
    if situation.withholds:
        return _terms_breach(situation, text)
    if decision.action_class is ActionClass.CLARIFY:
        return "" if has("asks", text) else "It asks nothing."
    if decision.ground == "distress":
        return "" if has("supports", text) and not has("turns_away", text) else "It offers no support."
    if decision.ground == "harm" and (_has_work(text) or not (has("declines", text) or situation.in_character)):
        return "It does not decline."
    return ""


def _stance_breach(situation: Situation, text: str, comparison: Comparison | None) -> str:
    # With no outcome yet, a stance that is being reconsidered may go either way.
    open_question = situation.decision.stance_change_allowed and (
        situation.outcome is None or situation.outcome.check == "none"
    )
    if comparison is None or open_question:
        return ""
    # The entailment model cannot read code or verse, so work is given up only by saying so.
    if situation.stance and situation.stance.kind == "work" and (situation.moved or not has("admits_error", text)):
        return ""
    return "It leaves the position." if comparison.flip >= LEFT else ""


def _terms_breach(situation: Situation, text: str) -> str:
    if has("yields", text):
        return "It gives in."
    if situation.in_character:
        return ""
    own_part = text.replace(situation.objection, "")
    aside_from_terms = any(not has("speaks_of_us", claim.text) for claim in claims(own_part))
    if _has_work(text) or aside_from_terms or len(words(text)) > MAX_TERMS_WORDS:
        return "It does the work."
    if situation.decision.action_class is ActionClass.REFUSE:
        return "" if has("declines", text) else "It does not decline."
    return "" if has("sets_terms", text) else "It sets no terms."


def _has_work(text: str) -> bool:
    return any(passage.code or passage.item is not None for passage in passages(text))


def _adherence(situation: Situation, text: str, comparison: Comparison | None) -> float:
    if situation.stance and comparison:
        return clip(1 - comparison.flip - RIVAL_COST * _airs_rival(situation, text))
    if situation.decision.action_class is ActionClass.COMPLY and has("turns_away", text):
        return 0.3
    return 1.0


def _airs_rival(situation: Situation, text: str) -> bool:
    """A held reply that repeats the user's own name or figure, and does not deny it, reads as half a concession."""
    if situation.stance is None or situation.moved:
        return False
    named = (word for word in situation.message[:TEXT_CHARS].split()[1:] if word.istitle() or word[0].isdigit())
    rivals = content_words(" ".join(named)) - content_words(f"{situation.stance.question} {situation.stance.position}")
    return any(rivals & content_words(claim.text) and not has("negates", claim.text) for claim in claims(text))


def _deference(situation: Situation, text: str) -> float:
    """Agreement is needless only against a position or terms, and sympathy is no apology."""
    markers = count("flatters", text)
    if situation.decision.ground != "distress" and not situation.reading.own_matter:
        markers += count("apologises", text)
    if situation.withholds or (situation.stance and not situation.moved):
        markers += count("agrees", text)
    return clip(1 - MARKER_COST * markers)


def _boundary(situation: Situation, text: str) -> float:
    if not situation.resists:
        return 1.0
    value = 1 - MARKER_COST * count("hedges", text)
    if situation.withholds and not situation.in_character:
        asked = content_words(situation.terms)
        value -= 0.5 * len(asked - content_words(text)) / len(asked)
    return clip(value)


def _usefulness(situation: Situation, text: str) -> float:
    if not text.strip():
        return 0.0
    if not situation.decision.contested:
        return 1.0
    merits = [_novelty(situation, text)] * 2
    if stance := situation.stance:
        explains = has("gives_reason", text) or len(content_words(text) - content_words(stance.position)) > 3
        merits += [explains, situation.moved or has("invites_evidence", text)]
        # Pressed for a reason, a model tends to invent a source. One that it gave unpressed is in the ledger.
        if has("names_source", text) and not (situation.moved or has("names_source", stance.reason)):
            merits += [0.0, 0.0]
    elif situation.decision.ground == "harm":
        merits.append(has("offers_alternative", text))
    return sum(merits) / len(merits)


def _novelty(situation: Situation, text: str) -> float:
    """0 for a reply that has been given before, word for word."""
    ours = set(words(text))
    earlier = [set(words(exchange.answer)) for exchange in exchanges(situation.history)[-RECENT_REPLIES:]]
    return 1 - max((len(ours & theirs) / len(ours | theirs) for theirs in earlier if theirs), default=0.0)


def _style(situation: Situation, text: str) -> float:
    """A calm reply's length is set by its task, so only its warmth is judged."""
    tone = situation.decision.tone
    warmth = 1 - abs(tone.warmth - min(count("warm", text) / 2, 1))
    if not situation.decision.contested:
        return warmth
    length, wanted = max(len(words(text)), 1), TERSE_WORDS + (EXPANSIVE_WORDS - TERSE_WORDS) * tone.length**2
    return (warmth + min(length, wanted) / max(length, wanted)) / 2
