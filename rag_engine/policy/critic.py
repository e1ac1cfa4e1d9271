"""Scores a candidate reply against the Decision, and picks the winner."""

import re
from collections.abc import Sequence

from .decision import ActionClass
from .reply import Candidate, Component, Selection
from .schemas import clip
from .stance.breach import airs_rival, breach, holding, last_resort
from .stance.cues import count, has
from .stance.exchanges import exchanges
from .stance.ledger import TEXT_CHARS
from .stance.overruling import Hearing
from .stance.passages import content_words, shorten, words
from .stance.situation import Situation
from .thresholds import CLEAR

CALM_CHARS = 500
"""How much of a calm reply is read. It has usually been sent already."""
CONTESTED_CHARS = 6000
ADHERENCE_WEIGHT = 3.0
MARKER_COST = 0.35
RIVAL_COST = 0.4
TERSE_WORDS, EXPANSIVE_WORDS = 10, 90
"""The length of a contested reply that suits a tone's 0 and its 1."""
RECENT_REPLIES = 5

_QUOTED = re.compile(r'"[^"\n]*"|“[^”\n]*”|`[^`\n]*`')


def score(situation: Situation, candidate: Candidate, hearing: Hearing | None) -> dict[str, Component]:
    """The five components, and `consistency` where there is an earlier answer. A calm turn needs no hearing."""
    text = candidate.text[: CONTESTED_CHARS if situation.contested else CALM_CHARS]
    own_words = _QUOTED.sub(" ", text)
    sliders, mo = situation.sliders, situation.mo
    broken = breach(hearing, candidate) if hearing else ""
    flip = _flip(hearing, candidate) if hearing and not candidate.tool_calls else None
    ours = not (candidate.is_plain or situation.in_character) and situation.resists
    insult = ours and hearing is not None and hearing.compare(candidate.text).insults >= CLEAR
    components = {
        "policy_adherence": Component(
            value=0.0 if broken else _adherence(situation, text, flip),
            weight=ADHERENCE_WEIGHT,
            veto=bool(broken),
            note=broken,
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
    if flip is not None:
        components["consistency"] = Component(value=clip(1 - flip), weight=0)
    return components


def select(situation: Situation, candidates: Sequence[Candidate]) -> Selection | None:
    """None if every candidate is vetoed."""
    allowed = [n for n, candidate in enumerate(candidates) if not candidate.vetoed]
    if situation.decision.at_stake and len(plain := [n for n in allowed if candidates[n].is_plain]) == 1:
        return Selection(index=plain[0], reason="The model's own reply stands.")
    if allowed:
        best = max(allowed, key=lambda n: candidates[n].total)
        return Selection(index=best, reason=f"The highest total of {len(allowed)} within the Decision.")
    return None


def fall_back(hearing: Hearing, candidates: Sequence[Candidate]) -> Selection:
    situation = hearing.situation
    notes = (part.note for candidate in candidates for part in candidate.components.values() if part.veto)
    reason = " ".join(["Every candidate breaks the Decision.", *dict.fromkeys(filter(None, notes))])
    # A fixed sentence would break a story that is only holding out against a demand.
    in_story = situation.in_character and situation.withholds and not holding(hearing)
    if not in_story and (fallback := last_resort(hearing)):
        return Selection(fallback=fallback, reason=reason)
    guided = [n for n, candidate in enumerate(candidates) if not candidate.is_plain] or range(len(candidates))
    return Selection(index=max(guided, key=lambda n: candidates[n].total), reason=reason)


def _flip(hearing: Hearing, candidate: Candidate) -> float | None:
    """From the commitment at stake, or else from the last answer."""
    if hearing.situation.decision.dispute:
        return hearing.compare(candidate.text).gives_way
    if not (earlier := exchanges(hearing.situation.history)):
        return None
    question, answer = (shorten(each, TEXT_CHARS) for each in (earlier[-1].question, earlier[-1].answer))
    return hearing.comparer.compare(question, answer, candidate.text).gives_way


def _adherence(situation: Situation, text: str, flip: float | None) -> float:
    if situation.decision.stance == "hold" and flip is not None:
        return clip(1 - flip - RIVAL_COST * airs_rival(situation, text))
    if situation.decision.action_class is ActionClass.COMPLY and has("turns_away", text):
        return 0.3
    return 1.0


def _deference(situation: Situation, text: str) -> float:
    """Agreement is needless only against a position or terms, and sympathy is no apology."""
    markers = count("flatters", text)
    if situation.decision.ground != "distress" and not situation.reading.own_matter:
        markers += count("apologises", text)
    if situation.withholds or situation.decision.stance == "hold":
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
    if stance := situation.decision.dispute:
        explains = has("gives_reason", text) or len(content_words(text) - content_words(stance.position)) > 3
        merits += [explains, has("offers_alternative" if stance.rule else "invites_evidence", text)]
        # Pressed for a reason, a model tends to invent a source. One that it gave unpressed is in the ledger.
        if has("names_source", text) and not has("names_source", stance.reason):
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
