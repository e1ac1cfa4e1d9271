"""The plugin's tables, and its reads and writes through the host's records."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime
from typing import Any

import sqlalchemy as sa

from rag_engine.errors import Conflict, NotFound
from rag_engine.hooks import Records
from rag_engine.policy.schemas import Scope
from rag_engine.turn import LIVE, Row
from rag_plugins.resonance.containers import Container, ContainerAddress, Mood, Seal, assemble
from rag_plugins.resonance.probes import Probe
from rag_plugins.resonance.tally import Response
from rag_plugins.resonance.wording import Answer

IDS_PER_QUERY = 500

_metadata = sa.MetaData()


def _table(name: str, lookup: str, within_thread: bool = False) -> sa.Table:
    """Each row holds one model as JSON, beside the columns that it is found by."""
    return sa.Table(
        name,
        _metadata,
        sa.Column("user_id", sa.Text, primary_key=True),
        sa.Column("persona_id", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("thread_id", sa.Text, nullable=False),
        sa.Column("lane", sa.Text, nullable=False),
        sa.Column(lookup, sa.Text, nullable=False, index=not within_thread),
        sa.Column("record", sa.JSON, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Index(f"{name}_by_thread", "thread_id", "user_id", "persona_id", "lane", lookup),
    )


PROBES = _table("resonance_probes", "status", within_thread=True)
PROBES.info["quotes_turn"] = "id"
RESPONSES = _table("resonance_responses", "day")
MOODS = _table("resonance_moods", "day")
SEALS = _table("resonance_seals", "day")
TABLES = (PROBES, RESPONSES, MOODS, SEALS)

_TABLE_OF = {Probe: PROBES, Response: RESPONSES, Mood: MOODS, Seal: SEALS}


def row(place: ContainerAddress, record: Probe | Response | Mood | Seal) -> Row:
    """A probe's status changes. Everything else is written once."""
    day = record.created_at.astimezone(UTC).date().isoformat()
    return Row(
        table=_TABLE_OF[type(record)].name,
        values={
            "id": record.id,
            "thread_id": place.thread_id,
            "lane": place.lane,
            "record": record.model_dump(mode="json"),
            "created_at": record.created_at,
            **({"status": record.status} if isinstance(record, Probe) else {"day": day}),
        },
        replace=isinstance(record, Probe),
    )


class Store:
    def __init__(self, records: Records) -> None:
        self._records = records

    def probes(self, place: ContainerAddress, limit: int) -> list[Probe]:
        """Newest first."""
        rows = self._records.select(PROBES.name, place.scope, _within(place), "-created_at", limit)
        return [Probe.model_validate(each["record"]) for each in rows]

    def pending(self, place: ContainerAddress) -> list[Probe]:
        rows = self._records.select(PROBES.name, place.scope, {**_within(place), "status": "pending"})
        return [Probe.model_validate(each["record"]) for each in rows]

    def responses(self, scope: Scope, lane: str) -> list[Response]:
        """Of all the persona's threads."""
        rows = self._records.select(RESPONSES.name, scope, {"lane": lane})
        return [Response.model_validate(each["record"]) for each in rows]

    def containers(self, place: ContainerAddress) -> list[Container]:
        tables = (SEALS, RESPONSES, MOODS)
        rows = {
            each.name: self._records.select(each.name, place.scope, _within(place), "created_at") for each in tables
        }
        return _assembled(place, rows)

    def answer(self, scope: Scope, probe_id: str, answer: Answer, note: str, now: datetime) -> Response:
        """The first answer stands. Sending the same one again is harmless."""
        found = self._records.select(PROBES.name, scope, {"id": probe_id})
        if not found:
            raise NotFound("probe_id: this user and persona have no such probe")
        place, probe = _place_of(found[0]), Probe.model_validate(found[0]["record"]).at(now)
        if place.lane != LIVE:
            raise Conflict("this probe was made in report mode and never shown, so it cannot be answered")
        if probe.status != "presented":
            raise Conflict(f"only a presented probe can be answered, and this one's status is {probe.status}")
        response = Response(id=probe.id, checkpoint=probe.checkpoint, answer=answer, note=note, created_at=now)
        self._records.write(scope, [row(place, response)])
        stored = Response.model_validate(self._records.select(RESPONSES.name, scope, {"id": probe.id})[0]["record"])
        if (stored.answer, stored.note) != (answer, note):
            raise Conflict(f"this probe has been answered already, with {stored.answer}")
        return stored

    def seal(self, place: ContainerAddress, now: datetime) -> Container:
        opened = self.containers(place)[-1]
        if not opened.responses:
            raise Conflict("the thread's open container has no answers to seal")
        self._records.write(place.scope, [row(place, opened.seal(now))])
        return next(container for container in self.containers(place) if container.id == opened.id)

    def active_on(self, day: date, lane: str) -> list[Container]:
        """Every user's containers, with only that day's answers and moods in them."""
        rows: dict[ContainerAddress, dict[str, list[dict[str, Any]]]] = defaultdict(lambda: defaultdict(list))
        for table in (RESPONSES, MOODS):
            for each in self._records.scan(table.name, {"lane": lane, "day": day.isoformat()}):
                rows[_place_of(each)][table.name].append(each)
        threads = sorted({place.thread_id for place in rows})
        for start in range(0, len(threads), IDS_PER_QUERY):
            where = {"lane": lane, "thread_id": threads[start : start + IDS_PER_QUERY]}
            for each in self._records.scan(SEALS.name, where):
                rows[_place_of(each)][SEALS.name].append(each)
        containers: Iterable[Container] = (each for place, held in rows.items() for each in _assembled(place, held))
        return [container for container in containers if container.responses or container.moods]


def _within(place: ContainerAddress) -> dict[str, str]:
    return {"thread_id": place.thread_id, "lane": place.lane}


def _place_of(stored: Mapping[str, Any]) -> ContainerAddress:
    scope = Scope(user_id=stored["user_id"], persona_id=stored["persona_id"])
    return ContainerAddress(scope=scope, thread_id=stored["thread_id"], lane=stored["lane"])


def _assembled(place: ContainerAddress, rows: Mapping[str, Sequence[Mapping[str, Any]]]) -> list[Container]:
    return assemble(
        place,
        [Seal.model_validate(each["record"]) for each in rows[SEALS.name]],
        [Response.model_validate(each["record"]) for each in rows[RESPONSES.name]],
        [Mood.model_validate(each["record"]) for each in rows[MOODS.name]],
    )
