"""The hooks. All the work is done once the reply is known, so the plugin can change neither it nor the Decision."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from fastapi import APIRouter
from sqlalchemy import Table

from rag_engine.hooks import Host, Options, Panel, Plugin, hookimpl
from rag_engine.policy.schemas import JsonObject
from rag_engine.turn import LIVE, Changes, Turn
from rag_plugins.resonance.containers import ContainerAddress, Mood
from rag_plugins.resonance.probes import Gates, Probe, Queue, advance
from rag_plugins.resonance.reporting import Reporter
from rag_plugins.resonance.routes import build_router
from rag_plugins.resonance.store import TABLES, Store, row
from rag_plugins.resonance.tally import MAX_NOTE_CHARS, Response
from rag_plugins.resonance.wording import answer_in


class Resonance(Plugin):
    """Asks whether a reply landed, at the right time, and scores the answers."""

    def __init__(self, name: str, host: Host, options: Options) -> None:
        super().__init__(name, host, options)
        self._store = Store(host.records)
        self._reporter = Reporter(self._store, host.settings.rag_data_dir)

    @hookimpl
    def persist(self, turn: Turn) -> Changes:
        before = Queue.model_validate(turn.conversation.plugins.get(self.name, {}))
        gates = Gates.of(turn, before)
        made, queue = advance(turn, before, gates)
        response = None if gates.meta_feedback else _typed_response(turn, before)

        place = ContainerAddress(scope=turn.scope, thread_id=turn.thread_id, lane=turn.lane)
        records: list[Probe | Response | Mood] = []
        if not turn.anonymous:
            records += self._changed_probes(place, made, queue, turn.now)
        if turn.learns and response:
            records.append(response)
        if turn.learns and turn.reading.events:
            records.append(Mood.of(turn.id, turn.reading.events, turn.now))
        return Changes(
            notes=_notes(turn, gates, made, queue, response),
            conversation=queue.model_dump(mode="json"),
            rows=tuple(row(place, record) for record in records),
        )

    @hookimpl
    def register_tables(self) -> Sequence[Table]:
        return TABLES

    @hookimpl
    def register_routes(self) -> APIRouter:
        return build_router(self.name, self.host, self._store, self._reporter)

    @hookimpl
    def register_panel(self) -> Panel:
        return Panel(title="Resonance", script=Path(__file__).with_name("panel.js"))

    @hookimpl
    def maintain(self) -> None:
        if self._reporter.enabled:
            self._reporter.write_missing(datetime.now(UTC).date())

    def _changed_probes(
        self, place: ContainerAddress, made: Probe | None, queue: Queue, now: datetime
    ) -> Iterator[Probe]:
        """Brings the table in line with the queue, which also archives what a discarded reply left pending."""
        current = {probe.id: probe for probe in (*queue.pending, queue.shown) if probe}
        stored = {probe.id: probe for probe in self._store.pending(place)}
        if made and made.id not in current:
            yield _dropped(made, now)
        yield from (probe for probe in current.values() if probe != stored.get(probe.id))
        yield from (_dropped(probe, now) for probe in stored.values() if probe.id not in current)


def _dropped(probe: Probe, now: datetime) -> Probe:
    probe = probe.at(now)
    return probe.but(status="archived", reason="superseded") if probe.status == "pending" else probe


def _typed_response(turn: Turn, queue: Queue) -> Response | None:
    """A message that opens with yes, no or the like answers the question that the last reply ended on."""
    if not (queue.shown and queue.in_reply and (answer := answer_in(turn.message))):
        return None
    probe, note = queue.shown, turn.message[:MAX_NOTE_CHARS]
    return Response(id=probe.id, checkpoint=probe.checkpoint, answer=answer, note=note, created_at=turn.now)


def _notes(turn: Turn, gates: Gates, made: Probe | None, queue: Queue, response: Response | None) -> JsonObject:
    shown = queue.shown.model_dump(mode="json") if queue.shown else None
    return {
        "gates": gates.model_dump(mode="json"),
        "probe": made.model_dump(mode="json") if made else None,
        **({"shown": shown, "guard": queue.guard} if turn.lane == LIVE else {"shown": None, "would_show": shown}),
        "pending": len(queue.pending),
        "answered": response.model_dump(mode="json", exclude={"note"}) if response else None,
    }
