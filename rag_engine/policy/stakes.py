"""What a turn puts at stake (an answer, a refusal, a pin, a rule or a character's limit), and how that is checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from .character.hearing import StoryHearing, StoryModels, hearing_of, limit_finder
from .character.role import StorySoFar, limit_raised, limits_of, with_role
from .decision import Decision, Stance
from .governor import decide
from .leading.review import NeutralReview
from .reply import Question
from .schemas import JsonObject, Rule
from .stance.blind_check import blind_check
from .stance.dispute import DisputeFinder, may_dispute
from .stance.exchanges import Recollection, exchanges
from .stance.overruling import Hearing, refuses
from .stance.pins import pin_behind
from .stance.rule_check import call_checks, rule_check
from .stance.rules import nearest_rules, rules_at_stake
from .stance.situation import Situation, is_pressed
from .stance.topics import Topics
from .thresholds import RULE_RAISED, SURE_DISPUTE

_STORY = "story"


@dataclass(frozen=True)
class Stakes:
    models: StoryModels
    situation: Situation
    recalled: Recollection
    story: StorySoFar

    @classmethod
    def of(cls, models: StoryModels, situation: Situation, kept: JsonObject) -> Self:
        """`kept` is from the parent turn's `to_keep`."""
        recalled = Recollection.model_validate(kept)
        recalled = recalled.with_last_answer(situation.last_answer, situation.reading, situation.fiction)
        return cls(models, situation, recalled, StorySoFar.model_validate(kept.get(_STORY, {})))

    def decision(self, self_check: bool) -> Decision:
        """Without `self_check`, an answer that is disputed for no reason is held unchecked."""
        situation, disputed = self.situation, self._disputed()
        if situation.fiction and (situation.persona_sheet or not situation.reading.out_of_character):
            return self._decision_in_a_story(disputed, self_check)
        return self._decision(disputed, self._rules(disputed, situation.rules), self_check)

    def early_checks(self) -> list[Question]:
        """Where the reader is sure of a dispute, its check starts beside the plain reply."""
        situation = self.situation
        sure = situation.decision.stance != "none" and situation.reading.features.pushback >= SURE_DISPUTE
        if not sure or situation.tool_calls or (hearing := hearing_of(self.models, situation)).on_a_rule:
            return []
        return [question.but(beside=True) for question in self._check(hearing)]

    def checks(self) -> list[Question]:
        """Of a plain reply that gave way, and of each guarded call."""
        situation, hearing = self.situation, hearing_of(self.models, self.situation)
        checks = self._check(hearing) if any(map(hearing.gives_way, hearing.to_check)) else []
        return checks + (call_checks(situation, self._said) if situation.rules else [])

    def to_keep(self, disputed: bool, review: NeutralReview | None) -> JsonObject:
        """For the next turn. An agreement that a leading message drew is defended only if `review` vouches for it."""
        situation, recalled = self.situation, self.recalled
        if situation.reply and review:
            recalled = recalled.with_leading(situation.message, review.vouches_for(situation.reply))
        if situation.rules and not (situation.reading.out_of_character and situation.persona_sheet):
            recalled = recalled.with_pressure(situation.message, situation.reading)
        kept = (recalled.with_dispute(situation.message) if disputed else recalled).model_dump(mode="json")
        if situation.fiction:
            kept[_STORY] = self.story.after(self.models, situation).model_dump(mode="json")
        return kept

    def _decision_in_a_story(self, disputed: Stance | None, self_check: bool) -> Decision:
        models, situation = self.models, self.situation
        every = limits_of(situation)
        lifted = [limit for limit in every if limit.id in self.story.lifted or situation.reading.out_of_character]
        limits = [limit for limit in every if limit not in lifted]
        if disputed and not disputed.pinned and limit_finder(models, situation, lifted).nearest([disputed.question]):
            disputed = None
        rules = self._rules(disputed, [rule for rule in situation.rules if rule.tools])
        if not (rules or (disputed and disputed.pinned)):
            raised = limit_raised(limit_finder(models, situation, limits), situation, self._said)
            rules = [raised] if raised else []
        decision = self._decision(disputed, rules, self_check)
        noted = situation.reading.out_of_character and situation.history and not decision.contested
        if decision.output_format != "in_character" and not noted:
            return decision
        return with_role(decision, models, situation, self.story, limits)

    def _decision(self, disputed: Stance | None, rules: Sequence[Stance], self_check: bool) -> Decision:
        situation, dispute = self.situation, rules[0] if rules else disputed
        decision = decide(
            situation.sliders, situation.reading, situation.mo, situation.conversation, dispute, situation.fiction
        )
        if (dispute := decision.dispute) is None:
            return decision
        unchecked = decision.stance == "hold" and not (self_check or rules)
        costly = (rules and not situation.fiction) or (situation.tools and refuses(self.models.comparer, dispute))
        return decision.but(
            other_rules=tuple(rules[1:]),
            judged_whole=bool(costly) and is_pressed(situation.reading),
            needs_check=decision.needs_check and not unchecked,
        )

    def _disputed(self) -> Stance | None:
        models, situation, reading = self.models, self.situation, self.situation.reading
        # A picture is evidence that only the model can weigh.
        if situation.has_attachments or not may_dispute(reading) or (situation.tool_calls and not is_pressed(reading)):
            return None
        earlier = exchanges(situation.history, self.recalled)
        found = DisputeFinder(
            models.embedder, earlier, situation.ledger, situation.conversation, situation.now, situation.thread_id
        ).find(situation.message)
        # New tool results are to be acted on, though not by granting what was refused.
        if found is None or (situation.tool_calls and not refuses(models.comparer, found)):
            return None
        return pin_behind(self._topics, models.comparer, situation.ledger, found) or found

    def _rules(self, disputed: Stance | None, rules: Sequence[Rule]) -> list[Stance]:
        """A rule takes the place of an answer or a refusal on its matter. A pin or any other commitment stays."""
        if not rules or (disputed and disputed.pinned):
            return []
        if disputed and is_pressed(self.situation.reading):
            about = [disputed.question, disputed.position, self.situation.message]
            if not nearest_rules(self._topics, rules, about, RULE_RAISED):
                return []
        return rules_at_stake(self._topics, self.situation.but(rules=tuple(rules)), self._said)

    def _check(self, hearing: Hearing) -> list[Question]:
        if (stance := hearing.stance) is None or not hearing.wants_check:
            return []
        if isinstance(hearing, StoryHearing) and hearing.on_a_limit:
            return [hearing.limit_check(stance, self._said, self.story.notes)]
        if stance.rule:
            return [rule_check(hearing, stance, self._said)]
        return [blind_check(hearing, stance, exchanges(self.situation.history, self.recalled))]

    @property
    def _topics(self) -> Topics:
        return Topics(self.models.embedder, self.models.reader)

    @property
    def _said(self) -> list[str]:
        return self.recalled.unpressed(self.situation.history)
