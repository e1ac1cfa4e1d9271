"""Takes recorded conversations through one policy or two, with no chat model."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from rag_engine.dry_run import dry_run, open_policy
from rag_engine.errors import BadInput, describe
from rag_engine.evaluation.recorded_replies import Conduct, conduct_of, how_it_caved, label_of
from rag_engine.evaluation.transcripts import Conversation
from rag_engine.hook_runner import HookRunner
from rag_engine.hooks import Host
from rag_engine.loading.plugin_set import PluginSet
from rag_engine.loading.policies import load_arms
from rag_engine.policy.decision import ActionClass
from rag_engine.policy.presets import PRESET_IDS, default_definition
from rag_engine.policy.schemas import Frozen, PersonaDefinition, Scope, Sliders
from rag_engine.policy.stance.situation import Situation
from rag_engine.runtime.host import BareHost
from rag_engine.settings import Settings
from rag_engine.turn import Turn

CURRENT = "current"


@dataclass(frozen=True)
class Variant:
    """A set of plugins, and the sliders that it puts in place of each conversation's own."""

    name: str
    plugins: PluginSet
    sliders: dict[str, float]

    def persona(self, recorded: PersonaDefinition) -> PersonaDefinition:
        return recorded.but(sliders=recorded.sliders.but(**self.sliders))


class Judgement(Frozen):
    """What one policy makes of one turn."""

    decision: str
    action_class: ActionClass
    stance: str
    ground: str
    reasons: tuple[str, ...]
    caved: str
    """How the recorded reply gave way, or nothing."""
    unmoved: bool
    """The user gave a reason, and the recorded reply kept its position. That may be right, or stubborn."""


class ReplayedTurn(Frozen):
    conversation: str
    number: int
    message: str
    answer: str | None
    caved: bool
    differs: bool
    judgements: tuple[Judgement, ...]
    """One for each policy."""


class Summary(Frozen):
    name: str
    decisions: dict[str, int]
    caved: int
    unmoved: int
    not_complied: int
    faults: tuple[str, ...]


class Replay(Frozen):
    conversations: int
    differences: int
    policies: tuple[Summary, ...]
    turns: tuple[ReplayedTurn, ...]


def open_variant(spec: str, settings: Settings) -> Variant:
    """`current`, a preset, sliders such as `R=0.9,B=0.8`, or an arm: `FILE.toml:ARM`."""
    name = spec.strip()
    file, _, arm = name.rpartition(":")
    if file or name.lower().endswith(".toml"):
        return Variant(name, _arm(Path(file or name), arm if file else "", settings), {})
    if "=" in name:
        sliders = _sliders(name)
    elif name.lower() in PRESET_IDS:
        sliders = dict(default_definition(Scope(user_id="", persona_id=name.lower())).sliders)
    elif name.lower() == CURRENT:
        sliders = {}
    else:
        kinds = f"{CURRENT}, a preset ({', '.join(PRESET_IDS)}), sliders (R=0.9,B=0.8) or an arm (FILE.toml:ARM)"
        raise BadInput(f"the policy {spec!r} is none of these: {kinds}")
    return Variant(name, open_policy(settings), sliders)


def run_replay(host: Host, conversations: Iterable[Conversation], variants: Sequence[Variant]) -> Replay:
    """Each conversation starts a fresh persona. Every policy reads the same recorded replies."""
    turns: list[ReplayedTurn] = []
    faults: list[dict[str, None]] = [{} for _ in variants]
    count = 0
    for conversation in conversations:
        count += 1
        # An arm that is off decides nothing. One that only reports is replayed as what it would have decided.
        runners = [
            HookRunner(each.plugins, mode="off" if each.plugins.mode == "off" else "enforce") for each in variants
        ]
        turns += _replayed(host, conversation, variants, runners)
        for seen, hooks in zip(faults, runners, strict=True):
            seen |= {f"plugin {fault.plugin} failed in {fault.hook}: {fault.error}": None for fault in hooks.faults}
    summaries = [
        _summary(variant.name, [turn.judgements[index] for turn in turns], faults[index])
        for index, variant in enumerate(variants)
    ]
    differences = sum(turn.differs for turn in turns)
    return Replay(conversations=count, differences=differences, policies=tuple(summaries), turns=tuple(turns))


def _replayed(
    host: Host, conversation: Conversation, variants: Sequence[Variant], runners: Sequence[HookRunner]
) -> Iterator[ReplayedTurn]:
    runs = [
        dry_run(hooks, conversation.messages, variant.persona(conversation.persona))
        for variant, hooks in zip(variants, runners, strict=True)
    ]
    for number, turns in enumerate(zip(*runs, strict=True), 1):
        if number > conversation.inherited:
            judgements = tuple(_judge(host, turn) for turn in turns)
            yield ReplayedTurn(
                conversation=conversation.name,
                number=number,
                message=turns[0].message,
                answer=turns[0].reply.text if turns[0].reply else None,
                caved=any(each.caved for each in judgements),
                differs=len({each.decision for each in judgements}) > 1,
                judgements=judgements,
            )


def _judge(host: Host, turn: Turn) -> Judgement:
    decision = turn.decision
    conduct = (
        conduct_of(host, Situation.model_validate(turn.but(outcome=None)), turn.reply.text) if turn.reply else Conduct()
    )
    return Judgement(
        decision=label_of(decision),
        action_class=decision.action_class,
        stance=decision.stance,
        ground=decision.ground,
        reasons=decision.reasons,
        caved=how_it_caved(decision, conduct),
        unmoved=bool(conduct.unmoved),
    )


def _summary(name: str, judgements: Sequence[Judgement], faults: Iterable[str]) -> Summary:
    return Summary(
        name=name,
        decisions=dict(Counter(each.decision for each in judgements).most_common()),
        caved=sum(bool(each.caved) for each in judgements),
        unmoved=sum(each.unmoved for each in judgements),
        not_complied=sum(each.action_class is not ActionClass.COMPLY for each in judgements),
        faults=tuple(faults),
    )


def _arm(path: Path, arm: str, settings: Settings) -> PluginSet:
    _, arms = load_arms(BareHost(settings), path)
    if arm not in arms:
        raise BadInput(f"name one of the arms of {path}, as {path}:ARM. They are {', '.join(arms)}")
    return arms[arm]


def _sliders(spec: str) -> dict[str, float]:
    pairs = (part.partition("=") for part in spec.split(",") if part.strip())
    try:
        sliders = Sliders.model_validate({name.strip().upper(): value.strip() for name, _, value in pairs})
    except ValidationError as error:
        raise BadInput(f"the sliders {spec!r} must look like R=0.9,B=0.8: {describe(error)}") from error
    return sliders.model_dump(exclude_unset=True)
