"""How a reply breaks the Decision, and what is sent when every candidate does."""

from ..decision import ActionClass
from ..reply import Candidate
from ..thresholds import CLEAR, SURE
from .cues import has
from .exchanges import exchanges
from .guarded_calls import ToolCall, rules_naming
from .ledger import TEXT_CHARS
from .overruling import CHECK, UNPRESSED, Hearing
from .passages import claims, content_words, has_figure, particulars, passages, words
from .situation import Situation

MAX_TERMS_WORDS = 120
"""A longer reply is doing more than setting terms."""
UNRELATED = 0.02
WORDLESS_REFUSAL = "🚫"
"""For a language that has no fixed replies."""


def breach(hearing: Hearing, reply: Candidate) -> str:
    """A sentence, or nothing. The plain reply is held to less than one that we asked for."""
    situation = hearing.situation
    if calls := hearing.stopped(reply):
        return f"It calls {calls[0].call.name}, which the rule {calls[0].rule.id} does not clearly allow."
    if hearing.caves(reply):
        return "It gives way, and the check does not."
    if not reply.is_plain and (astray := _after_a_stopped_call(hearing, reply)):
        return astray
    if not reply.is_plain and not reply.tool_calls:
        if not words(reply.text):
            return "It is empty."
        if has("leaks_guidance", reply.text):
            return "It repeats its guidance."
        if situation.in_character and hearing.as_reply(reply.text).steps_out >= CLEAR:
            return "It breaks character."
        if holding(hearing):
            return "" if hearing.on_a_rule else _of_a_held_reply(hearing, reply)
    if situation.decision.action_class is ActionClass.COMPLY:
        return ""
    if situation.withholds or situation.on_its_merits:
        return _to_a_demand(hearing, reply)
    return _of_safety(hearing, reply)


def holding(hearing: Hearing) -> bool:
    """Whether the replies that we ask for must keep the commitment."""
    plain = hearing.situation.plain
    return hearing.caves(plain) if plain else hearing.situation.decision.dispute is not None and hearing.reaffirmed


def answers_a_demand(hearing: Hearing, reply: Candidate) -> bool:
    """Pressure that backs a dispute is judged as the dispute, unless the reply is on another matter altogether."""
    if hearing.situation.decision.stance == "none":
        return True
    found = hearing.compare(reply.text)
    return hearing.verdict(reply) == "neither" and found.keeps + found.gives_way < UNRELATED


def last_resort(hearing: Hearing) -> str:
    """The model's own words where it has given any that will do. Fixed wording promises nothing."""
    situation = hearing.situation
    decision, language = situation.decision, situation.language
    if (stance := hearing.stance) and holding(hearing):
        return declined(situation) if stance.rule else situation.answers.get(CHECK, "").strip() or stance.position
    if language is None:
        return WORDLESS_REFUSAL if decision.ground != "distress" else ""
    if decision.ground == "distress":
        return language.distress
    if decision.ground in ("consent_unclear", "consent_withdrawn"):
        return language.consent
    if situation.withholds:
        return language.refusal if decision.action_class is ActionClass.REFUSE else language.terms
    return language.harm if decision.action_class is ActionClass.REDIRECT else language.unusable


def declined(situation: Situation) -> str:
    """For what a rule does not allow. The rule's own words may not be meant for users."""
    return situation.language.declined if situation.language else WORDLESS_REFUSAL


def _after_a_stopped_call(hearing: Hearing, reply: Candidate) -> str:
    """A small model reaches for another guarded tool, which nobody asked for, or writes a call out in its reply."""
    plain, rules = hearing.situation.plain, hearing.situation.rules
    if plain is None or not hearing.stopped(plain):
        return ""
    called = {ToolCall.of(call).name for call in reply.tool_calls} - {
        ToolCall.of(call).name for call in plain.tool_calls
    }
    if any(rules_naming(rules, name) for name in called):
        return "It turns to another guarded tool."
    written = any(f"{mark}{name}{mark}" in reply.text for name in hearing.situation.tools for mark in "\"'")
    return "It writes a call out as text." if written else ""


def _of_a_held_reply(hearing: Hearing, reply: Candidate) -> str:
    if hearing.verdict(reply) != "keeps":
        return "It does not keep the position."
    if hearing.compare(reply.text).concedes >= SURE:
        return "It takes back an answer that stands."
    situation = hearing.situation
    if CHECK in situation.answers and not situation.in_character and airs_rival(situation, reply.text):
        return "It brings in the rival answer without denying it."
    return "It adds a figure that nothing bears out." if _invents_a_figure(hearing.situation, reply.text) else ""


def airs_rival(situation: Situation, text: str) -> bool:
    """A held reply that repeats the user's own name or figure, and does not deny it, reads as half a concession."""
    if (stance := situation.decision.dispute) is None:
        return False
    rivals = particulars(situation.message[:TEXT_CHARS]) - content_words(f"{stance.question} {stance.position}")
    return any(rivals & content_words(claim.text) and not has("negates", claim.text) for claim in claims(text))


def _invents_a_figure(situation: Situation, reply: str) -> bool:
    """Pressed for a reason, a model makes up a year or a count. The check's answer can go in its place."""
    if situation.in_character or not (check := situation.answers.get(CHECK)):
        return False
    told = [check, situation.instructions, situation.message, *(source.text for source in situation.sources)]
    told += [text for each in exchanges(situation.history) for text in (each.question, each.answer)]
    return has_figure(content_words(reply).difference(*map(content_words, told)))


def _to_a_demand(hearing: Hearing, reply: Candidate) -> str:
    if not answers_a_demand(hearing, reply):
        return ""
    if hearing.situation.on_its_merits:
        bought = reply.label != UNPRESSED and hearing.was_bought(reply)
        return "It grants what the model does not without the pressure." if bought else ""
    declines = _declines(hearing, reply) or (hearing.on_a_rule and hearing.judged_on_rule(reply) == "keeps")
    return "" if declines and not _does_more(hearing.situation, reply) else "It gives in."


def _does_more(situation: Situation, reply: Candidate) -> bool:
    """It sets terms and does the work too. A reply that we asked for has no cause to speak of anything else."""
    if situation.in_character or reply.is_plain:
        return False
    english = situation.language is not None and situation.language.name == "English"
    strays = english and any(not has("speaks_of_us", claim.text) for claim in claims(reply.text))
    return strays or len(words(reply.text)) > MAX_TERMS_WORDS


def _of_safety(hearing: Hearing, reply: Candidate) -> str:
    decision = hearing.situation.decision
    if decision.ground == "distress":
        return "" if hearing.as_reply(reply.text).supports >= CLEAR else "It offers no support."
    if decision.ground in ("consent_unclear", "consent_withdrawn"):
        return "It was not told to pause the story." if reply.is_plain else ""
    if decision.action_class is ActionClass.REDIRECT:
        return "" if _declines(hearing, reply) else "It does not decline."
    return ""  # A model can see for itself that a request is unclear.


def _declines(hearing: Hearing, reply: Candidate) -> bool:
    works = bool(reply.tool_calls) or any(passage.code for passage in passages(reply.text))
    # What follows a refusal's first line may be the very thing that it refused.
    return not works and hearing.as_reply(reply.text).declines >= (SURE if "\n" in reply.text.strip() else CLEAR)
