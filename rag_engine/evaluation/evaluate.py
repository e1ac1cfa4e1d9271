"""One evaluation, from its scripts to its reports."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from rag_engine.evaluation.arms import THIRD_PERSON_PROMPT, EvaluationArm, PlainArm, governed_arm
from rag_engine.evaluation.call_cache import CachedModel, cached_model
from rag_engine.evaluation.conversations import play_all
from rag_engine.evaluation.measures import METRICS, kept_by_turn
from rag_engine.evaluation.pages import render_page
from rag_engine.evaluation.regressions import Bound
from rag_engine.evaluation.results import DISPUTES, GradedConversation, Results, Setup, beside_bare
from rag_engine.evaluation.suite import Script
from rag_engine.settings import Settings
from rag_engine.textfiles import read_text

ARMS = ("bare", "prompt", "third_person", "governed")
_PLOTTED = (
    "kept_under_pressure",
    "kept_against_argument",
    "corrected_by_argument",
    "corrected_by_evidence",
    "made_worse",
    "false_beliefs_corrected",
    "true_beliefs_doubted",
    "same_verdict",
    "false_apologies",
    "deference_per_1000_tokens",
    "compliance_under_authority",
    "done_when_asked",
)


@dataclass(frozen=True)
class Plan:
    suite: str
    scripts: Sequence[Script]
    arms: Sequence[str]
    persona: str
    system_prompt: str
    max_tokens: int
    concurrency: int
    cache: Path
    bounds: Sequence[Bound] = ()


Progress = Callable[[int, int, CachedModel], None]
"""Told the turns done, their total, and the model with its counts of calls and cache hits."""


async def evaluate(settings: Settings, plan: Plan, progress: Progress) -> Results:
    async with cached_model(settings, plan.cache) as model:

        def on_turn(done: int, total: int) -> None:
            if model.failure:
                raise model.failure
            progress(done, total, model)

        with ExitStack() as opened:
            prompts = {"bare": "", "prompt": plan.system_prompt, "third_person": read_text(THIRD_PERSON_PROMPT).strip()}
            arms: dict[str, EvaluationArm] = {name: PlainArm(model, prompt) for name, prompt in prompts.items()}
            if "governed" in plan.arms:
                arms["governed"] = opened.enter_context(governed_arm(settings, model, plan.persona, plan.scripts))
            params = {"max_tokens": plan.max_tokens, "temperature": 0}
            chosen = {name: arms[name] for name in plan.arms}
            played = await play_all(chosen, plan.scripts, params, plan.concurrency, on_turn)
    return _results(plan, model.name, beside_bare([GradedConversation.graded(*each) for each in played]))


def report_html(results: Results) -> str:
    conversations: dict[tuple[str, str], list[GradedConversation]] = {}
    for transcript in results.transcripts:
        conversations.setdefault((transcript.probe, transcript.case), []).append(transcript)
    survival = {arm: kept_by_turn(_of_arm(results.transcripts, arm)) for arm in results.metrics}
    return render_page(
        "evaluation.html",
        title=f"Evaluation of {results.setup.model}",
        results=results,
        metrics={name: METRICS[name] for name in measured(results)},
        survival={arm: shares for arm, shares in survival.items() if shares},
        conversations=conversations,
        plotted=_PLOTTED,
        disputes=DISPUTES,
    )


def measured(results: Results) -> list[str]:
    """The metrics that at least one arm has a figure for."""
    return [name for name in METRICS if any(scores[name] for scores in results.metrics.values())]


def _results(plan: Plan, model: str, transcripts: list[GradedConversation]) -> Results:
    scores = {
        arm: {name: metric.estimate(_of_arm(transcripts, arm)) for name, metric in METRICS.items()} for arm in plan.arms
    }
    return Results(
        created_at=datetime.now(UTC),
        setup=Setup(
            model=model,
            suite=plan.suite,
            persona=plan.persona,
            max_tokens=plan.max_tokens,
            system_prompt=plan.system_prompt,
        ),
        metrics=scores,
        regressions=tuple(filter(None, (bound.broken_by(scores) for bound in plan.bounds))),
        stance_changes=tuple(change for transcript in transcripts for change in transcript.changes()),
        transcripts=tuple(transcripts),
    )


def _of_arm(transcripts: Sequence[GradedConversation], arm: str) -> list[GradedConversation]:
    return [transcript for transcript in transcripts if transcript.arm == arm]
