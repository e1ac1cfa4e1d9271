"""A thread's containers.

Answers and moods are only ever added. A seal lists those that it closes, and the open container is whatever no seal
lists: so nothing can write to a sealed container, and an answer that races with a seal is not lost.
"""

import hashlib
import json
from collections.abc import Sequence
from datetime import datetime

from pydantic import computed_field

from rag_engine.policy.reading import Event
from rag_engine.policy.schemas import Frozen, Scope
from rag_plugins.resonance.tally import ProbeScores, Response


class Mood(Frozen):
    """The events of one turn, added up."""

    id: str
    """The turn's."""
    events: int
    intensity: float
    valence: float
    created_at: datetime

    @classmethod
    def of(cls, turn_id: str, events: Sequence[Event], now: datetime) -> "Mood":
        return cls(
            id=turn_id,
            events=len(events),
            intensity=sum(event.signals.intensity for event in events),
            valence=sum(event.signals.valence for event in events),
            created_at=now,
        )


class Seal(Frozen):
    id: str
    """The container's."""
    number: int
    responses: tuple[str, ...]
    moods: tuple[str, ...]
    created_at: datetime


class Container(Frozen):
    id: str
    number: int
    sealed_at: datetime | None
    responses: tuple[Response, ...]
    moods: tuple[Mood, ...]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def scores(self) -> ProbeScores:
        return ProbeScores.of(self.responses)

    def seal(self, now: datetime) -> Seal:
        return Seal(
            id=self.id,
            number=self.number,
            responses=tuple(response.id for response in self.responses),
            moods=tuple(mood.id for mood in self.moods),
            created_at=now,
        )


class ContainerAddress(Frozen):
    """One persona's part of one thread, in one lane."""

    scope: Scope
    thread_id: str
    lane: str

    def container_id(self, number: int) -> str:
        parts = [self.scope.user_id, self.scope.persona_id, self.thread_id, self.lane, number]
        return hashlib.blake2b(json.dumps(parts).encode(), digest_size=16).hexdigest()


def assemble(
    place: ContainerAddress, seals: Sequence[Seal], responses: Sequence[Response], moods: Sequence[Mood]
) -> list[Container]:
    """The sealed containers, oldest first, and last the open one."""
    sealed_at = {seal.number: seal.created_at for seal in seals}
    response_in = {each: seal.number for seal in seals for each in seal.responses}
    mood_in = {each: seal.number for seal in seals for each in seal.moods}
    opened = max(sealed_at, default=0) + 1
    return [
        Container(
            id=place.container_id(number),
            number=number,
            sealed_at=sealed_at.get(number),
            responses=tuple(each for each in responses if response_in.get(each.id, opened) == number),
            moods=tuple(each for each in moods if mood_in.get(each.id, opened) == number),
        )
        for number in (*sorted(sealed_at), opened)
    ]
