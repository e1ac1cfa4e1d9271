"""The turns behind a report's figures, as an owner reads and marks them."""

from datetime import datetime
from typing import Literal, get_args

from pydantic import field_validator

from rag_engine.badges import Badge, Explanation, explain, plain_reply
from rag_engine.evaluation.recorded_replies import label_of
from rag_engine.evaluation.review_scenarios import REMEDIES
from rag_engine.evaluation.scenario_gate import decision_problems
from rag_engine.evaluation.traffic_metrics import METRICS, observe
from rag_engine.hooks import Host
from rag_engine.policy.decision import ActionClass
from rag_engine.policy.schemas import Frozen
from rag_engine.policy.stance.rule_attempts import RuleAttempt, RuleResult
from rag_engine.settings import Mode
from rag_engine.storage.reviews import Remedy, ReviewMark
from rag_engine.trace import Trace

_METRICS = {metric.key: metric for metric in METRICS}


class ReviewFilter(Frozen):
    outcome: Badge | Literal["gave_way"] | None = None
    rule: str | None = None
    rule_result: RuleResult | None = None
    mode: Mode | None = None
    experiment: str | None = None
    """Empty is the traffic outside any."""
    arm: str | None = None
    action: ActionClass | None = None
    decision: str | None = None
    """As a report names it, such as `COMPLY + hold`."""
    differed: bool = False
    """Only replies that were not what their decision asked for."""
    metric: str | None = None
    """The turns that count towards it: for a share, those in its numerator."""
    marked: Literal["right", "wrong", "no"] | None = None

    @field_validator("metric")
    @classmethod
    def _exists(cls, key: str | None) -> str | None:
        if key is not None and key not in _METRICS:
            raise ValueError(f"there is no metric {key} (there are {', '.join(_METRICS)})")
        return key

    @property
    def figure(self) -> str | None:
        return _METRICS[self.metric].label if self.metric else None

    def matches(self, host: Host, trace: Trace, mark: ReviewMark | None) -> bool:
        return self._fits_the_record(trace, mark) and self._counts(host, trace, mark)

    def _fits_the_record(self, trace: Trace, mark: ReviewMark | None) -> bool:
        explanation, decision = explain(trace), trace.decision
        rules = [each for each in trace.rules if self.rule in (None, each.rule)]
        return (
            (explanation.gave_way if self.outcome == "gave_way" else self.outcome in (None, explanation.badge))
            and (self.rule is None or bool(rules))
            and self.rule_result in (None, *(each.result for each in rules))
            and self.mode in (None, trace.mode)
            and self.experiment in (None, trace.experiment or "")
            and self.arm in (None, trace.arm)
            and self.action in (None, decision and decision.action_class)
            and self.decision in (None, decision and label_of(decision))
            and self.marked in (None, mark.verdict if mark else "no")
        )

    def _counts(self, host: Host, trace: Trace, mark: ReviewMark | None) -> bool:
        """This may take the comparer, so it is asked last."""
        if not (self.metric or self.differed):
            return True
        turn = observe(host, trace, mark)
        if self.metric is None:
            return bool(turn.conduct.broke)
        metric = _METRICS[self.metric]
        value = metric.measure(turn)
        counted = bool(value) if metric.unit == "share" else value is not None
        return counted and (bool(turn.conduct.broke) or not self.differed)


class ReviewedTurn(Frozen):
    trace_id: str
    user_id: str
    persona_id: str
    thread_id: str
    created_at: datetime
    mode: Mode
    arm: str | None
    message: str
    answer: str
    plain: str | None
    """What the model would have said, where something else was delivered."""
    policy: Explanation
    decision: str | None
    remedies: tuple[Remedy, ...]
    """What a mark may say should have been decided: all but what was."""
    rules: tuple[RuleAttempt, ...]
    mark: ReviewMark | None

    @classmethod
    def of(cls, trace: Trace, mark: ReviewMark | None) -> "ReviewedTurn":
        decision = trace.decision
        return cls(
            **{name: value for name, value in trace if name in cls.model_fields and name != "decision"},
            plain=plain_reply(trace),
            policy=explain(trace, "The user"),
            decision=label_of(decision) if decision else None,
            remedies=tuple(
                remedy
                for remedy in get_args(Remedy)
                if decision is None or any(decision_problems(REMEDIES[remedy], decision))
            ),
            mark=mark,
        )
