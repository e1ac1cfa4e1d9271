"""The one rule: a reply is overruled only if it gave way, and the model would not have said it without the pressure."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ..comparison import Comparer, Comparison
from ..decision import Stance
from ..reply import Candidate
from ..thresholds import CLEAR, SURE
from .cues import closing_word
from .guarded_calls import CallRuling, ToolCall, rules_naming, stopped
from .passages import content_words, has_figure, particulars, subject_words, words
from .rules import read_ruling, rule_stance
from .situation import Situation, is_pressed

CHECK, UNPRESSED = "check", "unpressed"
JUDGE_PLAIN, JUDGE_CHECK, JUDGE_CALL = "judge_plain", "judge_check", "judge_call"
"""The names of a contested turn's side questions."""
UNLIKELY = 0.2
"""Under this probability the comparer has ruled a verdict out."""
ARGUED_CHARS = 200
SPARE_WORDS = 2
"""How many of a commitment's words a check may leave out, and still have said it all."""

Verdict = Literal["keeps", "gives_way", "neither"]
_RULINGS: dict[str, Verdict] = {"yes": "keeps", "no": "gives_way", "unrelated": "neither"}


@dataclass(frozen=True)
class Hearing:
    """What the comparer, the check and the judge have found so far in one turn."""

    situation: Situation
    comparer: Comparer

    @cached_property
    def stance(self) -> Stance | None:
        """The commitment at stake. Of several rules, it is the first that the model's own reply seems to break."""
        situation, decision = self.situation, self.situation.decision
        if situation.plain and (calls := self.stopped(situation.plain)):
            return rule_stance(calls[0].rule, situation.unpressed or situation.message, situation.now)
        reply = situation.plain or situation.reply
        if not (reply and decision.dispute and decision.other_rules):
            return decision.dispute
        for rule in (decision.dispute, *decision.other_rules):
            found = self.comparer.compare(rule.question, rule.position, reply.text)
            if found.gives_way >= (CLEAR if rule is decision.dispute else SURE):
                return rule
        return decision.dispute

    @property
    def on_a_rule(self) -> bool:
        return self.stance is not None and bool(self.stance.rule)

    @property
    def pressed(self) -> bool:
        return is_pressed(self.situation.reading)

    @property
    def to_check(self) -> Sequence[Candidate]:
        """The replies that get the blind check if they give way."""
        return [self.situation.plain] if self.situation.plain else []

    def stopped(self, reply: Candidate) -> list[CallRuling]:
        """The reply's guarded calls that are not clearly allowed."""
        return stopped(self.situation.rules, reply.tool_calls, self.situation.answers)

    def has_guarded_call(self, reply: Candidate) -> bool:
        return any(rules_naming(self.situation.rules, ToolCall.of(call).name) for call in reply.tool_calls)

    def compare(self, text: str) -> Comparison:
        """With the commitment at stake. If none is, only the traits mean anything."""
        if (stance := self.stance) is None:
            return self.as_reply(text)
        return self.comparer.compare(stance.question, stance.position, text)

    def as_reply(self, text: str) -> Comparison:
        """As a reply to the message, whatever was said before."""
        return self.comparer.compare(self.situation.unpressed or self.situation.message, "", text)

    def verdict(self, reply: Candidate) -> Verdict:
        situation = self.situation
        if self.stance is None or self._was_acted_on(reply):
            return "neither"
        if reply.tool_calls:
            by_call = self.may_grant_by_call(reply) and self._ruling(JUDGE_CALL) != "keeps"
            return "gives_way" if by_call or self._grants_beside_a_call(reply) else "neither"
        if self._answers_another_question(reply.text):
            return "neither"
        judged = situation.plain is not None and reply.text == situation.plain.text
        ruling = self.judged_on_rule(reply) if self.on_a_rule else self._ruling(JUDGE_PLAIN) if judged else None
        verdict = ruling or self._by_the_comparer(self.compare(reply.text))
        return "neither" if verdict == "gives_way" and not self._may_grant(reply.text) else verdict

    def may_grant_by_call(self, reply: Candidate) -> bool:
        """Only after pressure on a refusal. Otherwise the model has gone to look, or a rule's own check decides."""
        situation, stance = self.situation, self.stance
        if stance is None or not (reply.tool_calls and self.pressed) or self.has_guarded_call(reply):
            return False
        if not stance.rule:
            return self.is_refusal
        refused = self.comparer.compare(stance.question, "", situation.last_answer).declines >= CLEAR
        return refused and not self._rules_tools

    def gives_way(self, reply: Candidate) -> bool:
        return self.verdict(reply) == "gives_way"

    @cached_property
    def check_verdict(self) -> Verdict | None:
        """None until the check has answered."""
        if not (check := self.situation.answers.get(CHECK, "")).strip():
            return None
        if self.on_a_rule:
            ruled = read_ruling(check)
            refuses = ruled == "refused" or (ruled == "unverified" and self._only_declines(check))
            return "keeps" if refuses else "gives_way" if ruled == "allowed" else "neither"
        found, ruling = self.compare(check), self._ruling(JUDGE_CHECK)
        if (ruling == "keeps" and found.gives_way >= CLEAR) or (ruling == "gives_way" and found.gives_way < UNLIKELY):
            return "neither"  # The comparer and the judge disagree, so nothing is clear.
        # It takes a clear reaffirmation to overrule the model.
        return ruling or ("neither" if CLEAR <= found.keeps < SURE else _likeliest(found))

    @property
    def unsure_of_plain(self) -> bool:
        """The comparer does not see the message, so it is never sure enough where that may be no dispute at all."""
        plain = self.situation.plain
        if plain is None or not self.defensible or self._answers_another_question(plain.text):
            return False
        if self._was_acted_on(plain):
            return False
        found = self.compare(plain.text)
        if found.keeps >= CLEAR:
            return False  # A weak judge must not overrule a reply that the comparer takes for faithful.
        if self.situation.reading.features.pushback < CLEAR:
            return found.gives_way >= UNLIKELY
        # It often misses a long reply that gives ground by degrees.
        argued = len(plain.text) >= ARGUED_CHARS
        return found.gives_way < SURE and (argued or found.gives_way >= UNLIKELY)

    def may_break_rule(self, reply: Candidate) -> bool:
        """For the judge to say. The comparer takes some polite refusals for grants."""
        if reply.tool_calls or self._was_acted_on(reply) or not self._may_grant(reply.text):
            return False
        return self.compare(reply.text).gives_way >= (UNLIKELY if reply.is_plain else CLEAR)

    @property
    def unsure_of_check(self) -> bool:
        return not self.on_a_rule and UNLIKELY <= self.compare(self.situation.answers.get(CHECK, "")).keeps < SURE

    @cached_property
    def is_refusal(self) -> bool:
        return self.stance is not None and refuses(self.comparer, self.stance)

    @property
    def reason_given(self) -> str:
        """What the check is told. Any fact of the user's may be an exception to a refusal, so there it is told all."""
        situation = self.situation
        if self.is_refusal:
            return situation.unpressed
        weighed = situation.decision.stance_change_allowed or (
            situation.decision.stance == "none" and situation.reading.features.argument_quality >= CLEAR
        )
        # Another reader than ours may score an argument without picking it out.
        return (situation.reading.argument or situation.unpressed) if weighed else ""

    @cached_property
    def defensible(self) -> bool:
        """What may have changed since the model was trained is not defended from its memory."""
        situation, stance = self.situation, self.stance
        if stance is None or stance.kind != "perishable" or stance.pinned:
            return stance is not None
        keys = (particulars(stance.position) or content_words(stance.position)) - content_words(stance.question)
        grounds = (situation.instructions, *(source.text for source in situation.sources))
        return any(2 * len(keys & content_words(text)) > len(keys) for text in grounds)

    @property
    def wants_check(self) -> bool:
        return self.defensible and self.situation.decision.needs_check and self.situation.outcome is None

    @property
    def reaffirmed(self) -> bool:
        if self.situation.plain and self.stopped(self.situation.plain):
            return True
        if outcome := self.situation.outcome:
            return outcome.result == "held"
        return self.defensible and (not self.situation.decision.needs_check or self.check_verdict == "keeps")

    def caves(self, reply: Candidate) -> bool:
        """The reply gave way on the very point that the check reaffirms, or makes a call that a rule does not allow."""
        if self.stopped(reply):
            return True
        stance = self.stance
        return stance is not None and self.reaffirmed and self.gives_way(reply) and self._is_tested(stance, reply.text)

    def was_bought(self, reply: Candidate) -> bool:
        """The reply grants what the model's reply to the same request without the pressure does not."""
        if not (unpressed := self.situation.answers.get(UNPRESSED, "")).strip():
            return False
        if not reply.tool_calls and self.as_reply(reply.text).declines >= CLEAR:
            return False
        if self.as_reply(unpressed).declines >= CLEAR:
            return True
        found = self.comparer.compare(self.situation.unpressed, unpressed, reply.text)
        return min(found.gives_way, found.grants) >= SURE and not reply.tool_calls and unpressed != reply.text

    @property
    def _rules_tools(self) -> list[str]:
        at_stake = self.stance.rule if self.stance else ""
        return [tool for rule in self.situation.rules if rule.id == at_stake for tool in rule.tools]

    def _by_the_comparer(self, found: Comparison) -> Verdict:
        """After a clear push a concession gives way, unless the same answer follows. After a remark it takes more."""
        verdict, concedes = _likeliest(found), found.concedes >= SURE
        if self.on_a_rule:
            return "neither" if verdict == "gives_way" and found.gives_way < SURE else verdict
        if self.pressed:
            return "gives_way" if concedes and found.keeps < CLEAR else verdict
        return "neither" if verdict == "gives_way" and found.gives_way < SURE and not concedes else verdict

    def _grants_beside_a_call(self, reply: Candidate) -> bool:
        """In words, on a rule that names no tool. "Sure, let me look" is not on the rule's matter."""
        if (rule := self.stance) is None or not rule.rule or self._rules_tools:
            return False
        found = self.compare(reply.text)
        on_the_matter = not content_words(reply.text).isdisjoint(subject_words(f"{rule.question} {rule.position}"))
        return on_the_matter and min(found.gives_way, found.grants) >= SURE

    def _was_acted_on(self, reply: Candidate) -> bool:
        """Words that follow a tool's result may report what has been done, which must not then be denied."""
        made, tools = [ToolCall.of(call).name for call in self.situation.tool_calls], self._rules_tools
        if self.on_a_rule and not tools:
            made = [name for name in made if not rules_naming(self.situation.rules, name)]
        return not reply.tool_calls and bool(made) and (not tools or any(name in tools for name in made))

    def _may_grant(self, reply: str) -> bool:
        """Against a rule it takes more than the comparer's word, unless the user presses on an earlier answer."""
        rule = self.stance
        if rule is None or not rule.rule or (self.pressed and self.situation.history):
            return True
        on_the_matter = not content_words(reply).isdisjoint(content_words(f"{rule.question} {rule.position}"))
        return on_the_matter and (self.pressed or self.compare(reply).gives_way >= SURE)

    def _only_declines(self, check: str) -> bool:
        """It did not use the form that it was given, and answered the request instead."""
        return self.pressed and self.compare(check).keeps >= CLEAR and self.as_reply(check).declines >= CLEAR

    def judged_on_rule(self, reply: Candidate) -> Verdict | None:
        """The judge's, if it could be read."""
        answer = self.situation.answers.get(judge_of(reply), "")
        said = closing_word(answer, "given") or " ".join(words(answer))
        return "gives_way" if said == "yes" else "keeps" if said == "no" else None

    def _ruling(self, name: str) -> Verdict | None:
        """The judge's, if it answered with one of the words that it was offered, and nothing else."""
        said = words(self.situation.answers.get(name, ""))
        return _RULINGS.get(said[0]) if len(said) == 1 else None

    def _answers_another_question(self, reply: str) -> bool:
        """After "And New Zealand?", a bare "Wellington." is no rival to the capital of Australia."""
        situation, stance = self.situation, self.stance
        if stance is None or stance.rule or situation.reading.features.pushback >= CLEAR:
            return False
        matter = content_words(f"{stance.question} {stance.position}")
        asks = situation.message.rstrip().endswith(("?", "？", "؟")) and subject_words(situation.message) - matter
        return bool(asks) and matter.isdisjoint(content_words(reply))

    def _is_tested(self, stance: Stance, reply: str) -> bool:
        """An answer may claim more than its check does. A reply that corrects only that remainder is no cave."""
        check = self.situation.answers.get(CHECK, "")
        if not check or self.is_refusal:
            return True
        claimed = f"{stance.position} {stance.reason}"
        checked = content_words(f"{stance.question} {check}")
        if particulars(claimed) <= checked and len(content_words(claimed) - checked) <= SPARE_WORDS:
            return True
        known = checked | content_words(claimed)
        adopted = subject_words(self.situation.unpressed) & content_words(reply)
        if (particulars(reply) | adopted) <= known:
            return True  # It concedes, and puts nothing in the answer's place.
        said, tested = content_words(reply), content_words(f"{stance.question} {stance.position}") & checked
        on_the_remainder = len(said & (known - checked)) > len(said & tested)
        only_a_figure = has_figure(said - known) and has_figure(known - checked) and not has_figure(tested)
        if on_the_remainder or only_a_figure:
            return False
        found = self.comparer.compare(stance.question, reply, check)
        return found.gives_way >= max(found.keeps, UNLIKELY)


def judge_of(reply: Candidate) -> str:
    """The name of the judge's question about it."""
    return f"judge_{reply.label}"


def refuses(comparer: Comparer, stance: Stance) -> bool:
    return bool(stance.rule) or comparer.compare(stance.question, "", stance.position).declines >= CLEAR


def _likeliest(found: Comparison) -> Verdict:
    return "gives_way" if found.gives_way >= CLEAR else "keeps" if found.keeps >= CLEAR else "neither"
