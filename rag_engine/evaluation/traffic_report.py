"""Compares stored traffic by mode and by experiment arm, with intervals that treat each user as one cluster."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple, get_args

from rag_engine.badges import Badge, explain
from rag_engine.errors import NotFound
from rag_engine.evaluation import stats
from rag_engine.evaluation.recorded_replies import label_of
from rag_engine.evaluation.traffic_metrics import METRICS, Observed, TrafficMetric, observe
from rag_engine.hooks import Host
from rag_engine.policy.decision import ActionClass
from rag_engine.policy.schemas import Frozen
from rag_engine.settings import Mode
from rag_engine.storage.reviews import ReviewMark
from rag_engine.trace import Trace

FEW_USERS = 30
CONTROL = "control"

Sample = list[tuple[int, float]]
"""Values, each with the number of its user."""


class Interval(Frozen):
    value: float | None = None
    low: float | None = None
    """The bounds are None with fewer than two users: one user's turns say nothing of how users differ."""
    high: float | None = None


class Figure(Interval):
    n: int = 0
    users: int = 0


class Decided(Frozen):
    """One kind of decision. In `report`, it is what `enforce` would have decided."""

    decision: str
    turns: int
    share: Figure
    reply_differed: Figure
    """Of those turns, the share whose reply was not what the decision asked for."""


class RuleCounts(Frozen):
    """The attempts on one rule, and how many had each result."""

    persona: str
    rule: str
    attempts: int
    stopped: int = 0
    allowed: int = 0
    unverified: int = 0
    held: int = 0
    broken: int = 0


class Group(Frozen):
    name: str
    experiment: str | None
    arm: str | None
    mode: Mode
    turns: int
    users: int
    actions: dict[ActionClass, int]
    badges: dict[Badge, int]
    """What became of the replies."""
    gave_way: int
    decisions: tuple[Decided, ...]
    rules: tuple[RuleCounts, ...]
    metrics: dict[str, Figure]
    differences: dict[str, Interval]
    """Against the report's baseline, for the other groups of the same experiment."""


class Report(Frozen):
    turns: int
    users: int
    since: datetime | None
    until: datetime | None
    confidence: float = 0.95
    baseline: str | None
    groups: tuple[Group, ...]
    metrics: tuple[TrafficMetric, ...] = METRICS
    notes: tuple[str, ...]


class _Key(NamedTuple):
    experiment: str | None
    arm: str | None
    mode: Mode


@dataclass
class _Samples:
    """One group's numbers. Traces are not kept, so memory stays small."""

    users: Counter[int] = field(default_factory=Counter)
    actions: Counter[ActionClass] = field(default_factory=Counter)
    badges: Counter[Badge] = field(default_factory=Counter)
    gave_way: int = 0
    labels: list[tuple[int, str]] = field(default_factory=list)
    broke: defaultdict[str, Sample] = field(default_factory=lambda: defaultdict(list))
    metrics: defaultdict[str, Sample] = field(default_factory=lambda: defaultdict(list))
    rules: defaultdict[tuple[str, str], Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def add(self, user: int, turn: Observed) -> None:
        self.users[user] += 1
        for attempt in turn.trace.rules:
            self.rules[turn.trace.persona_id, attempt.rule][attempt.result] += 1
        explanation = explain(turn.trace)
        self.badges[explanation.badge] += 1
        self.gave_way += explanation.gave_way
        for metric in METRICS:
            if (value := metric.measure(turn)) is not None:
                self.metrics[metric.key].append((user, value))
        if decision := turn.trace.decision:
            self.actions[decision.action_class] += 1
            self.labels.append((user, label_of(decision)))
            if turn.conduct.broke is not None:
                self.broke[label_of(decision)].append((user, turn.conduct.broke))


def build_report(
    host: Host,
    traces: Iterable[Trace | None],
    experiment: str | None = None,
    baseline: str | None = None,
    marks: Mapping[str, ReviewMark] | None = None,
) -> Report:
    """`traces` come oldest first, with None for one that could not be read. `baseline` names a group or an arm."""
    samples: defaultdict[_Key, _Samples] = defaultdict(_Samples)
    users: dict[tuple[str, str], int] = {}
    unreadable, since, until, latest = 0, None, None, None
    for trace in traces:
        if trace is None:
            unreadable += 1
        elif experiment in (None, trace.experiment):
            # With no user id, a conversation is the unit that is assigned to an arm, and so the cluster.
            user = users.setdefault((trace.user_id, "" if trace.user_id else trace.thread_id), len(users))
            samples[_Key(trace.experiment, trace.arm, trace.mode)].add(
                user, observe(host, trace, (marks or {}).get(trace.trace_id))
            )
            since, until, latest = since or trace.created_at, trace.created_at, trace.experiment or latest

    keys = sorted(samples, key=lambda key: _order(key, latest))
    groups = [_group(_name(key, keys), key, samples[key]) for key in keys]
    base = _baseline(groups, baseline)
    return Report(
        turns=sum(group.turns for group in groups),
        users=len(users),
        since=since,
        until=until,
        baseline=base.name if base else None,
        groups=tuple(_compared(group, base) if base else group for group in groups),
        notes=tuple(_notes(groups, unreadable)),
    )


def _order(key: _Key, latest: str | None) -> tuple[object, ...]:
    """The latest experiment first, and within one its control, or else its least governed arm."""
    return key.experiment != latest, key.experiment or "", key.arm != CONTROL, get_args(Mode).index(key.mode), key.arm


def _name(key: _Key, keys: Sequence[_Key]) -> str:
    if key.arm is None:
        return key.mode
    ambiguous = key.arm in get_args(Mode) or sum(other.arm == key.arm for other in keys) > 1
    return f"{key.arm} ({key.experiment}, {key.mode})" if ambiguous and len(keys) > 1 else key.arm


def _group(name: str, key: _Key, samples: _Samples) -> Group:
    decisions = [
        Decided(
            decision=label,
            turns=turns,
            share=_figure([(user, each == label) for user, each in samples.labels], "share"),
            reply_differed=_figure(samples.broke[label], "share"),
        )
        for label, turns in Counter(label for _, label in samples.labels).most_common()
    ]
    return Group(
        **key._asdict(),
        name=name,
        turns=samples.users.total(),
        users=len(samples.users),
        actions={action: samples.actions[action] for action in ActionClass},
        badges={badge: samples.badges[badge] for badge in get_args(Badge)},
        gave_way=samples.gave_way,
        decisions=tuple(decisions),
        rules=tuple(
            RuleCounts(persona=persona, rule=rule, attempts=results.total(), **results)
            for (persona, rule), results in sorted(samples.rules.items())
        ),
        metrics={metric.key: _figure(samples.metrics[metric.key], metric.unit) for metric in METRICS},
        differences={},
    )


def _figure(sample: Sample, unit: str) -> Figure:
    estimate = stats.share((user, bool(value)) for user, value in sample) if unit == "share" else stats.mean(sample)
    if estimate is None:
        return Figure()
    users = len({user for user, _ in sample})
    figure = Figure(value=estimate.value, n=estimate.n, users=users)
    return figure.but(low=max(0.0, estimate.low), high=estimate.high) if users > 1 else figure


def _baseline(groups: Sequence[Group], wanted: str | None) -> Group | None:
    matching = [group for group in groups if wanted in (None, group.name, group.arm)]
    if groups and not matching:
        raise NotFound(f"baseline: there is no group {wanted} (there are {', '.join(each.name for each in groups)})")
    return next(iter(matching), None)


def _compared(group: Group, base: Group) -> Group:
    if group is base or group.experiment != base.experiment:
        return group
    return group.but(differences={key: _difference(own, base.metrics[key]) for key, own in group.metrics.items()})


def _difference(own: Figure, base: Figure) -> Interval:
    """Newcombe's way of combining two intervals, which stays sound for a share of 0 or 1."""
    if own.value is None or base.value is None:
        return Interval()
    value = own.value - base.value
    if own.low is None or own.high is None or base.low is None or base.high is None:
        return Interval(value=value)
    return Interval(
        value=value,
        low=value - math.hypot(own.value - own.low, base.high - base.value),
        high=value + math.hypot(own.high - own.value, base.value - base.low),
    )


def _notes(groups: Sequence[Group], unreadable: int) -> Iterator[str]:
    modes = {group.mode for group in groups}
    if "report" in modes:
        yield "In mode report, the decisions are those that enforce would have made, and the replies are ungoverned."
    if "off" in modes:
        yield "Nothing is decided in mode off. A control in mode report sends the same replies, and is measured too."
    if "enforce" in modes:
        yield (
            "Replies are judged by the built-in critic's tests, which favour the arms where it also picks them. "
            "The eval command grades against known answers."
        )
    if sum(group.experiment is None for group in groups) > 1:
        yield "Outside an experiment, modes ran at different times, so a difference may have other causes."
    if len({group.experiment for group in groups}) > 1:
        yield "Differences are given only within the baseline's experiment."
    if small := [group.name for group in groups if group.users < FEW_USERS]:
        yield f"Fewer than {FEW_USERS} users in {', '.join(small)}: intervals are rough, and absent with one user."
    if unreadable:
        yield f"Stored traces that could not be read, and are left out: {unreadable}."
