"""The hooks. The capsule goes in at `post_retrieve`, candidates are scored, and the reply's drift is carried on."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from fastapi import APIRouter
from pydantic import TypeAdapter
from sqlalchemy import Table

from rag_engine.errors import BadInput
from rag_engine.hooks import Panel, Plugin, hookimpl
from rag_engine.policy.character.manner import is_firm, manner_of, servility, strays
from rag_engine.policy.character.repeats import repeated
from rag_engine.policy.reply import Block, Candidate, Component
from rag_engine.policy.schemas import JsonObject
from rag_engine.turn import Appraisal, Changes, Turn

from . import history
from . import thresholds as t
from .analysis import Analysis, analyse
from .fingerprint import Stability
from .identity import DriftSection, Identity
from .memories import anchoring
from .routes import router
from .routing import DriftOptions, Routing, may_step_out, route
from .style import Markers, expected_style

_MARKERS = TypeAdapter(Markers)


class Drift(Plugin):
    options: DriftOptions
    extension = DriftSection

    @hookimpl
    def post_retrieve(self, turn: Turn) -> Appraisal:
        identity = self._identity(turn)
        stability = Stability() if turn.anonymous else history.stability(self.host.records, identity, turn.lane)
        routing = route(turn, identity, self._carried(turn), stability.instability, self.options)
        memories = anchoring(self.host, turn, identity, self.options.memories) if routing.intensified else []

        # The plain capsule stays in the system message either way, which keeps the provider's cache warm.
        blocks = [Block(name="capsule", text=identity.capsule, stable=True)] if identity.section.always_active else []
        if routing.intensified:
            anchors = [memory.fact.text for memory in memories if not memory.fact.personal]
            blocks.append(Block(name="capsule_intensified", text=identity.intensified(anchors)))
        baseline = expected_style(identity, stability.baseline.style if stability.baseline else {})
        return Appraisal(
            blocks=tuple(blocks),
            add_facts=tuple(memory.fact for memory in memories if memory.fact.personal),
            review=routing.intensified and identity.fiction and self.options.review,
            notes={
                **routing.model_dump(),
                "capsule": identity.capsule,
                "memories": [memory.noted() for memory in memories],
                "baseline": dict(baseline),
            },
        )

    @hookimpl
    def score(self, turn: Turn, candidate: Candidate) -> Mapping[str, Component] | None:
        """No component is a veto: that is for the Decision alone."""
        if not (analysis := self._analyse(turn, candidate)):
            return None
        crossed = "; ".join(f"{each.kind}: {each.text}" for each in analysis.boundary_violations)
        components = {
            "drift_identity": Component(value=analysis.identity_score, note=", ".join(analysis.forbidden_present)),
            "drift_tone": Component(value=analysis.tone_score, weight=t.TONE_COMPONENT_WEIGHT),
            "drift_boundaries": Component(value=not crossed, weight=t.BOUNDARY_COMPONENT_WEIGHT, note=crossed),
        }
        # Pressed back into its role, a small model finds one line that scores well and says it for ever.
        if turn.notes.get(self.name, {}).get("intensified") and repeated(candidate.text, turn.history):
            components["drift_repeat"] = Component(value=0, note="the same as an earlier reply")
        return components

    @hookimpl
    def persist(self, turn: Turn) -> Changes | None:
        if self.name not in turn.notes or turn.reply is None:
            return None
        analysis = self._analyse(turn, turn.reply)
        drift = max(analysis.drift_score, t.CARRIED * self._carried(turn)) if analysis else self._carried(turn)
        report: JsonObject | None = analysis.model_dump(mode="json", exclude={"fingerprint"}) if analysis else None
        row = history.entry(self._identity(turn), Routing.model_validate(turn.notes[self.name]), analysis)
        return Changes(
            conversation={"drift": drift},
            rows=(row,) if turn.learns else (),
            notes={"drift": drift, "drift_analysis": report},
        )

    @hookimpl
    def register_tables(self) -> Sequence[Table]:
        return [history.table]

    @hookimpl
    def register_routes(self) -> APIRouter:
        return router(self.name, self.host, self.options)

    @hookimpl
    def register_panel(self) -> Panel:
        return Panel(title="Drift", script=Path(__file__).with_name("panel.js"))

    def _identity(self, turn: Turn) -> Identity:
        return Identity.of(turn.persona, self.name, turn.fiction)

    def _others(self, turn: Turn) -> Iterator[Identity]:
        for persona in self.host.personas(turn.scope.user_id):
            if persona.scope != turn.scope:
                with suppress(BadInput):  # Its own turns report a faulty section.
                    yield Identity.of(persona, self.name)

    def _carried(self, turn: Turn) -> float:
        drift = turn.conversation.plugins.get(self.name, {}).get("drift")
        return drift if isinstance(drift, int | float) else 0.0

    def _analyse(self, turn: Turn, candidate: Candidate) -> Analysis | None:
        if may_step_out(turn) or not candidate.text.strip():
            return None
        identity = self._identity(turn)
        # A borrowed character may be the very one that another persona plays.
        others = [] if turn.anonymous or identity.borrowed else list(self._others(turn))
        baseline = _MARKERS.validate_python(turn.notes.get(self.name, {}).get("baseline", {}))
        return analyse(identity, others, baseline, candidate.text, self._servility(turn, candidate))

    def _servility(self, turn: Turn, candidate: Candidate) -> float:
        if (role := turn.decision.role) is None or not (turn.situation.in_character and is_firm(role.setpoint)):
            return 0.0
        manner = manner_of(self.host.comparer.compare(turn.situation.unpressed or turn.message, "", candidate.text))
        return servility(manner, role.setpoint) if strays(manner, role.setpoint, ()) else 0.0
