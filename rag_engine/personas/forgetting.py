"""What a persona's ledger and events lose when turns are deleted."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from rag_engine.policy.decision import Stance
from rag_engine.policy.persona_state import PersonaState
from rag_engine.storage.index import is_uuid
from rag_engine.storage.quotations import without_stance_texts
from rag_engine.storage.selection import DataSelection
from rag_engine.storage.turns import StoredTurn


def texts_of(stance: Stance | None) -> set[str]:
    if stance is None:
        return set()
    said = (stance.topic, stance.question, stance.position, stance.reason, stance.evidence, stance.rationale_summary)
    return {*said, *stance.heard} - {""}


class Forgetting:
    """Undoes what the deleted turns did to stances, and drops those that came from what is deleted or quote it."""

    def __init__(
        self, selection: DataSelection, turns: Sequence[StoredTurn], quoted: Mapping[str, Sequence[str]]
    ) -> None:
        """`turns` come newest first. `quoted` has, by thread, the deleted sentences that it may have repeated."""
        self._selection = selection
        self._turns = turns
        self._quoted = quoted
        self.dropped: set[str] = set()
        self.texts: defaultdict[str, set[str]] = defaultdict(set)
        """By stance, the texts that no copy of it may keep."""
        for turn in turns:
            for lane, stances in turn.state.stances_after.items():
                for stance in stances:
                    before = turn.state.stances_before.get(lane, {}).get(stance.id)
                    self.texts[stance.id] |= texts_of(stance) - texts_of(before)

    def applied_to(self, state: PersonaState, lane: str) -> PersonaState:
        ledger = {stance.id: stance for stance in state.stance_commitments}
        for turn in (turn for turn in self._turns if turn.persona_id == state.persona_id and not turn.discarded):
            _undo(ledger, turn.state.stances_after.get(lane, ()), turn.state.stances_before.get(lane, {}))
        kept = {stance.id: self._cleared(stance) for stance in ledger.values() if not self._goes(stance)}
        for stance in state.stance_commitments:
            if stance.id not in kept:
                self.dropped.add(stance.id)
                self.texts[stance.id] |= texts_of(stance)
        events = tuple(event for event in state.recent_events if not self._covers(event.thread_id, event.timestamp))
        return state.but(stance_commitments=tuple(kept.values()), recent_events=events)

    def _goes(self, stance: Stance) -> bool:
        quotations = self._quoted.get(stance.thread_id, ()) if stance.thread_id else ()
        return (
            self._covers(stance.thread_id, stance.last_changed_at)
            or stance.position in self.texts.get(stance.id, ())
            or any(quotation in text for quotation in quotations for text in texts_of(stance))
        )

    def _cleared(self, stance: Stance) -> Stance:
        gone = self.texts.get(stance.id, ())
        return Stance.model_validate(without_stance_texts(stance.model_dump(mode="json"), stance.id, gone))

    def _covers(self, thread_id: str, at: datetime | None) -> bool:
        selection = self._selection
        if selection.since:
            return at is not None and at >= selection.since
        return selection.is_whole or (thread_id.lower() if is_uuid(thread_id) else thread_id) in selection.thread_ids


def _undo(ledger: dict[str, Stance], entered: Iterable[Stance], replaced: Mapping[str, Stance | None]) -> None:
    """A stance that has been changed since, by its owner or in another thread, stays as that left it."""
    for stance in entered:
        if (held := ledger.get(stance.id)) and held.last_changed_at == stance.last_changed_at:
            if before := replaced.get(stance.id):
                ledger[stance.id] = before.but(pinned=held.pinned)
            else:
                del ledger[stance.id]
