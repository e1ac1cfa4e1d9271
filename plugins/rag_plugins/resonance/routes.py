"""The routes under /plugins/resonance."""

from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from fastapi import APIRouter, Depends, Query
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, Field, field_validator, model_validator

from rag_engine.errors import Forbidden
from rag_engine.hooks import Host
from rag_engine.policy.schemas import Frozen
from rag_engine.turn import LIVE, lane_of
from rag_plugins.resonance.containers import Container, ContainerAddress
from rag_plugins.resonance.digest import Correlation, DigestLine, rolling_correlation, serialise
from rag_plugins.resonance.probes import Probe, Queue
from rag_plugins.resonance.reporting import Reporter, days_until
from rag_plugins.resonance.store import Store
from rag_plugins.resonance.tally import MAX_NOTE_CHARS, ProbeScores, Response
from rag_plugins.resonance.wording import Answer, answer_in

Lane = Literal["live", "shadow"]
Days = Annotated[int, Query(ge=1, le=366)]


class ResonanceCaller(BaseModel):
    user_id: str = ""
    persona_id: str | None = None


class AnswerBody(ResonanceCaller):
    thread_id: str | None = None
    answer: Answer | None = None
    text: str = Field(default="", max_length=MAX_NOTE_CHARS)

    @field_validator("answer", "text", mode="before")
    @classmethod
    def _trimmed(cls, value: object) -> object:
        return value.strip() if isinstance(value, str) else value

    @model_validator(mode="after")
    def _says_something(self) -> Self:
        if not (self.answer or self.text):
            raise ValueError("give an answer (yes, maybe, no or unclear), a text, or both")
        return self


class ThreadView(Frozen):
    lane: str
    shown: Probe | None
    """The one probe to put to the user now."""
    guard: str | None
    probes: list[Probe]
    containers: list[Container]
    scores: ProbeScores


class Digest(Frozen):
    enabled: bool
    lines: list[DigestLine]
    correlation: list[Correlation]


def build_router(name: str, host: Host, store: Store, reporter: Reporter) -> APIRouter:
    router = APIRouter()

    def place_of(
        thread_id: str, user_id: str = "", persona_id: str | None = None, lane: Lane | None = None
    ) -> ContainerAddress:
        scope = host.scope(user_id, persona_id, thread_id)
        return ContainerAddress(scope=scope, thread_id=thread_id, lane=lane or host.lane(scope))

    def digest_lines(days: int, lane: Lane | None) -> list[DigestLine]:
        period = days_until(datetime.now(UTC).date(), days)
        return [line for day in period for line in reporter.lines(day, lane or lane_of(host.settings.policy_mode))]

    @router.get("/threads/{thread_id}", openapi_extra={"x-key-scope": "chat"})
    def read_thread(
        place: Annotated[ContainerAddress, Depends(place_of)], limit: Annotated[int, Query(ge=1, le=1000)] = 50
    ) -> ThreadView:
        """The probe to show, the latest probes, the containers and the thread's scores."""
        containers = store.containers(place)
        responses = [response for container in containers for response in container.responses]
        visible = place.lane == host.lane(place.scope) == LIVE
        state = host.conversation_state(place.scope, place.thread_id, name) if visible else None
        queue = Queue.model_validate(state or {})
        answered = queue.shown is not None and any(response.id == queue.shown.id for response in responses)
        return ThreadView(
            lane=place.lane,
            shown=None if answered else queue.shown,
            guard=queue.guard,
            probes=[probe.at(datetime.now(UTC)) for probe in store.probes(place, limit)],
            containers=containers,
            scores=ProbeScores.of(responses),
        )

    @router.post("/probes/{probe_id}/answer", openapi_extra={"x-key-scope": "chat"})
    def answer_probe(probe_id: str, body: AnswerBody) -> Response:
        """Answers by button, in free text, or both. Text that gives no answer counts as unclear."""
        scope = host.scope(body.user_id, body.persona_id, body.thread_id)
        answer = body.answer or answer_in(body.text) or "unclear"
        return store.answer(scope, probe_id, answer, body.text, datetime.now(UTC))

    @router.post("/threads/{thread_id}/seal", openapi_extra={"x-key-scope": "chat"})
    def seal_container(thread_id: str, body: ResonanceCaller) -> Container:
        """Closes the thread's open container for good. Later answers go into a new one."""
        return store.seal(place_of(thread_id, body.user_id, body.persona_id), datetime.now(UTC))

    @router.get("/scores", openapi_extra={"x-key-scope": "chat"})
    def read_scores(user_id: str = "", persona_id: str | None = None, lane: Lane | None = None) -> ProbeScores:
        """Accuracy and clarity over all of a persona's threads."""
        scope = host.scope(user_id, persona_id)
        return ProbeScores.of(store.responses(scope, lane or host.lane(scope)))

    @router.get("/digest", openapi_extra={"x-key-scope": "admin"})
    def read_digest(days: Days = 30, lane: Lane | None = None) -> Digest:
        """The digest up to this moment, and its rolling correlation. It is empty while reporting is off."""
        lines = digest_lines(days, lane) if reporter.enabled else []
        return Digest(enabled=reporter.enabled, lines=lines, correlation=rolling_correlation(lines))

    @router.get("/digest.csv", response_class=PlainTextResponse, openapi_extra={"x-key-scope": "admin"})
    def download_digest(days: Days = 30, lane: Lane | None = None) -> PlainTextResponse:
        """The same lines as CSV."""
        if not reporter.enabled:
            raise Forbidden("reporting is off: start the server with REPORTING_ENABLED=1 and REPORT_MODE=daily")
        return PlainTextResponse(serialise(digest_lines(days, lane), "csv"), media_type="text/csv")

    return router
